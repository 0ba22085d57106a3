"""From a ref to the version that it means."""

import difflib
import re
from typing import Any, NamedTuple

from pfsastore.store.db import Session, fields
from pfsastore.store.registry import events
from pfsastore.store.values import UnknownRefError

_REF = re.compile(r"([^:@~^]+)(?::([0-9]{1,9})|@([^:@~^]+))?((?:[~^][0-9]{0,9}){0,20})")
_FORMS = "A ref is a name, name:7, name@alias, name~2 (steps back) or name^1 (saves back)."
_SUGGESTIONS = 5_000  # names to compare with a misspelt one, in a tenth of a second

_PLACE = """
    SELECT m.name, m.id, v.number, v.run_id, v.step, v.digest
    FROM pfsa_models m JOIN pfsa_versions v ON v.model_id = m.id
    WHERE m.name = :name AND v.number = :number
"""
_ALIAS = "SELECT number FROM pfsa_aliases WHERE model_id = :model AND alias = :alias"
_SAVES_BACK = """
    SELECT last_number FROM pfsa_runs WHERE model_id = :model AND first_number <= :number
    ORDER BY first_number DESC LIMIT 1 OFFSET :back
"""
# The runs from a version back to its root, each with the last of its steps that is on the way.
WITH_LINE = """
    WITH RECURSIVE line(run_id, first_number, base_number, number, step) AS (
        SELECT r.id, r.first_number, r.base_number, v.number, v.step
        FROM pfsa_versions v JOIN pfsa_runs r ON r.id = v.run_id
        WHERE v.model_id = :model AND v.number = :number
        UNION ALL
        SELECT r.id, r.first_number, r.base_number, v.number, v.step
        FROM line
        JOIN pfsa_versions v ON v.model_id = :model AND v.number = line.base_number
        JOIN pfsa_runs r ON r.id = v.run_id
        WHERE line.base_number < line.number
    )
"""


class Place(NamedTuple):
    """Where a version is in the tables."""

    name: str
    model_id: int
    number: int
    run_id: int
    step: int
    digest: str

    @property
    def ref(self) -> str:
        return f"{self.name}:{self.number}"


class Ref(NamedTuple):
    name: str
    number: int | None = None
    alias: str | None = None
    moves: str = ""
    digest: str | None = None
    """That of the version or loaded model that stands for the ref."""

    @classmethod
    def of(cls, ref: Any) -> "Ref":
        """Read a ref, given as text or as a version or loaded model."""
        written = fields.text("The ref", getattr(ref, "ref", None) or ref, 3 * fields.MAX_NAME)
        found = _REF.fullmatch(written.strip())
        if not found:
            raise UnknownRefError(f"{written!r} is not a ref.", _FORMS)
        name, digits, alias, moves = found.groups()
        number = None if digits is None else int(digits)
        return cls(name, number, alias, moves, getattr(ref, "digest", None))


def model_of(session: Session, name: str) -> tuple[int, int | None, int]:
    """A name's id, head and last number. A purged name has no head."""
    sql = "SELECT id, head, last_number FROM pfsa_models WHERE name = :name"
    if rows := session.bulk(sql, name=name):
        return rows[0]
    sql = f"SELECT name FROM pfsa_models WHERE head IS NOT NULL LIMIT {_SUGGESTIONS}"
    close = difflib.get_close_matches(name, session.column(sql), 1)
    hint = f"Did you mean {close[0]!r}?" if close else "`pfsastore list` shows the names."
    raise UnknownRefError(f"The store has no model named {name!r}.", hint)


def resolve(session: Session, ref: Ref, at: str | None = None) -> Place:
    """The version that a ref means now, or meant at the stamp `at`."""
    model, head, last = model_of(session, ref.name)
    if at is not None:
        number = _number_then(events.registries(session, at, model)[model], ref, at)
    elif head is None:
        raise UnknownRefError(f"{ref.name!r} was purged.", "Its `history` remains.")
    elif ref.alias is None:
        number = head if ref.number is None else ref.number
    elif (number := session.value(_ALIAS, model=model, alias=ref.alias)) is None:
        raise UnknownRefError(f"{ref.name!r} has no alias {ref.alias!r}.", "`alias` sets one.")
    if (place := find(session, ref.name, number)) is None:
        gone = ": it was purged or lost" if 1 <= number <= last else ""
        hint = f"Its last is {last}."
        raise UnknownRefError(f"{ref.name!r} has no version {number}{gone}.", hint)
    if ref.digest not in (None, place.digest):
        raise UnknownRefError(
            f"This store's {place.ref} is another model: its digest differs.",
            "`copy` brings a history from another store. A ref as text means this store's own.",
        )
    for mark, count in re.findall(r"([~^])([0-9]*)", ref.moves):
        if back := int(count or 1):
            place = _moved(session, place, mark, back)
    return place


def find(session: Session, name: str, number: int | None) -> Place | None:
    rows = session.bulk(_PLACE, name=name, number=number)
    return Place._make(rows[0]) if rows else None


def find_exactly(session: Session, ref: str, digest: str) -> Place | None:
    """The version with this name, number and digest, if the store holds it."""
    place = find(session, *Ref.of(ref)[:2])
    return place if place and place.digest == digest else None


def line(session: Session, model: int, number: int) -> list[int]:
    """The numbers of the versions from the root to this one."""
    sql = f"{WITH_LINE} SELECT first_number, number FROM line ORDER BY number"
    spans = session.bulk(sql, model=model, number=number)
    return [n for first, last in spans for n in range(first, last + 1)]


def _number_then(then: events.Registry, ref: Ref, at: str) -> int:
    if ref.alias is not None:
        number, what = then.aliases.get(ref.alias), f"no alias {ref.alias!r}"
    elif ref.number is not None:
        number, what = ref.number if then.holds(ref.number) else None, f"no version {ref.number}"
    else:
        number, what = then.head, "no version"
    if number is None:
        raise UnknownRefError(f"At {at}, {ref.name!r} had {what}.", "`history` gives the times.")
    return number


def _moved(session: Session, place: Place, mark: str, back: int) -> Place:
    if mark == "~":
        numbers = line(session, place.model_id, place.number)
        number = numbers[-1 - back] if back < len(numbers) else None
        hint = f"It is {len(numbers) - 1:,} steps from its root. ^1 goes to the save before."
    else:
        number = session.value(_SAVES_BACK, model=place.model_id, number=place.number, back=back)
        hint = "`runs` lists the saves."
    if (moved := find(session, place.name, number)) is None:
        raise UnknownRefError(f"There is no version {place.ref}{mark}{back}.", hint)
    return moved
