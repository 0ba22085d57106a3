"""From a ref to the version that it means."""

import difflib
import re
from typing import Any, NamedTuple

from sqlalchemy import bindparam, select, text

from pfsastore.store.db import fields
from pfsastore.store.db.schema import aliases, models, runs, versions
from pfsastore.store.db.session import Session
from pfsastore.store.registry import events
from pfsastore.store.values import UnknownRefError

_REF = re.compile(r"([^:@~^]+)(?::([0-9]{1,9})|@([^:@~^]+))?((?:[~^][0-9]{0,9}){0,20})")
_FORMS = "A ref is a name, name:7, name@alias, name~2 (steps back) or name^1 (saves back)."
_SUGGESTIONS = 5_000  # names to compare with a misspelt one, in a tenth of a second

_MODEL = select(models.c.id, models.c.head, models.c.last_number).where(
    models.c.name == bindparam("name")
)
_NAMES = select(models.c.name).where(models.c.head.is_not(None)).limit(_SUGGESTIONS)
_ALIAS = select(aliases.c.number).where(
    aliases.c.model_id == bindparam("model"), aliases.c.alias == bindparam("alias")
)
_VERSION = select(versions.c.run_id, versions.c.step, versions.c.digest).where(
    versions.c.model_id == bindparam("model"), versions.c.number == bindparam("number")
)
_SAVES_BACK = (
    select(runs.c.last_number)
    .where(runs.c.model_id == bindparam("model"), runs.c.first_number <= bindparam("number"))
    .order_by(runs.c.first_number.desc())
    .limit(1)
    .offset(bindparam("back"))
)
# The runs from a version back to its root, each with the last of its steps that is on the way.
LINE = """
    line(run_id, first_number, base_number, number, step) AS (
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
_LINE = text(f"WITH RECURSIVE {LINE} SELECT first_number, number FROM line ORDER BY number")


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


PLACE = models.c.name, *versions.c["model_id", "number", "run_id", "step", "digest"]
"""The columns of a `Place`."""


class Ref(NamedTuple):
    name: str
    number: int | None
    alias: str | None
    moves: str
    digest: str | None = None
    """That of the version or loaded model that stands for the ref."""

    @classmethod
    def of(cls, ref: Any) -> "Ref":
        """Read a ref, given as text or as a version or loaded model."""
        written = fields.text("The ref", getattr(ref, "ref", None) or ref, 3 * fields.MAX_NAME)
        found = _REF.fullmatch(written.strip())
        if not found:
            raise UnknownRefError(f"{written!r} is not a ref.", _FORMS)
        name, number, alias, moves = found.groups()
        return cls(
            name,
            None if number is None else int(number),
            alias,
            moves,
            getattr(ref, "digest", None),
        )


def model_of(session: Session, name: str) -> tuple[int, int | None, int]:
    """A name's id, head and last number. A purged name has no head."""
    row = session.first(_MODEL, name=name)
    if row is None:
        close = difflib.get_close_matches(name, [row[0] for row in session.rows(_NAMES)], 1)
        hint = f"Did you mean {close[0]!r}?" if close else "`pfsastore list` shows the names."
        raise UnknownRefError(f"The store has no model named {name!r}.", hint)
    return row.id, row.head, row.last_number


def resolve(session: Session, ref: Ref, at: str | None = None) -> Place:
    """The version that a ref means now, or meant at the stamp `at`."""
    model, head, last = model_of(session, ref.name)
    if at is not None:
        number = _number_then(events.replayed(events.read_events(session, model, at)), ref, at)
    elif head is None:
        raise UnknownRefError(f"{ref.name!r} was purged.", "Its `history` remains.")
    elif ref.alias is None:
        number = head if ref.number is None else ref.number
    elif row := session.first(_ALIAS, model=model, alias=ref.alias):
        number = row[0]
    else:
        raise UnknownRefError(f"{ref.name!r} has no alias {ref.alias!r}.", "`alias` sets one.")
    place = find(session, ref.name, model, number)
    if place is None:
        gone = ": it was purged or lost" if 1 <= number <= last else ""
        raise UnknownRefError(
            f"{ref.name!r} has no version {number}{gone}.", f"Its last is {last}."
        )
    if ref.digest not in (None, place.digest):
        raise UnknownRefError(
            f"This store's {place.ref} is another model: its digest differs.",
            "`copy` brings a history from another store. A ref as text means this store's own.",
        )
    for mark, count in re.findall(r"([~^])([0-9]*)", ref.moves):
        place = _moved(session, place, mark, int(count or 1))
    return place


def find(session: Session, name: str, model: int, number: int) -> Place | None:
    row = session.first(_VERSION, model=model, number=number)
    return None if row is None else Place(name, model, number, *row)


def find_exactly(session: Session, ref: Ref) -> Place | None:
    """The version with this name, number and digest, if the store holds it."""
    model = session.first(_MODEL, name=ref.name)
    place = find(session, ref.name, model.id, ref.number) if model and ref.number else None
    return place if place and place.digest == ref.digest else None


def line(session: Session, model: int, number: int) -> list[int]:
    """The numbers of the versions from the root to this one."""
    spans = session.rows(_LINE, model=model, number=number)
    return [n for first, last in spans for n in range(first, last + 1)]


def _number_then(then: events.Registry, ref: Ref, at: str) -> int:
    if ref.alias is not None:
        number, what = then.aliases.get(ref.alias), f"no alias {ref.alias!r}"
    elif ref.number is not None:
        number = ref.number if then.holds(ref.number) else None
        what = f"no version {ref.number}"
    else:
        number, what = then.head, "no version"
    if number is None:
        raise UnknownRefError(f"At {at}, {ref.name!r} had {what}.", "`history` gives the times.")
    return number


def _moved(session: Session, place: Place, mark: str, back: int) -> Place:
    if back == 0:
        return place
    if mark == "~":
        numbers = line(session, place.model_id, place.number)
        number = numbers[-1 - back] if back < len(numbers) else None
        hint = f"It is {len(numbers) - 1:,} steps from its root. ^1 goes to the save before."
    else:
        row = session.first(_SAVES_BACK, model=place.model_id, number=place.number, back=back)
        number, hint = row[0] if row else None, "`runs` lists the saves."
    moved = None if number is None else find(session, place.name, place.model_id, number)
    if moved is None:
        raise UnknownRefError(f"There is no version {place.ref}{mark}{back}.", hint)
    return moved
