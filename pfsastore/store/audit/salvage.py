"""A name's verdict together with all of its history that can still be read."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

from sqlalchemy import Select, select

from pfsastore.errors import StoreError
from pfsastore.store.audit import verification
from pfsastore.store.db import fields
from pfsastore.store.db.database import Database
from pfsastore.store.db.schema import content, events, models, versions
from pfsastore.store.db.session import Row
from pfsastore.store.query import listing
from pfsastore.store.registry.events import as_event
from pfsastore.store.values import Audit, Event, Version, well_formed

T = TypeVar("T")


def audit(database: Database, name: str) -> Audit:
    problems = verification.verify(database, name, ())
    bad = {number: problem.message for problem in problems for number in problem.versions}
    model = select(models.c.id).where(models.c.name == name).scalar_subquery()
    numbered = select(versions.c.model_id, versions.c.number).where(versions.c.model_id == model)
    logged = select(*content(events)).where(events.c.model_id == model)

    def rows(query: Select[Any]) -> Sequence[Row]:
        with database.reading(diagnose=False) as session:
            return session.query(query)

    def described(keys: Sequence[Row], annotated: bool = True) -> list[Version]:
        with database.reading(diagnose=False) as session:
            return list(filter(well_formed, listing.describe(session, keys, annotated)))

    def events_at(places: Sequence[Row]) -> list[Event]:
        own = logged.where(events.c.sequence.between(places[0][0], places[-1][0]))
        return [as_event(name, *row) for row in rows(own.order_by(events.c.sequence))]

    keys = rows(numbered)
    found = {version.number: version for version in _readable(keys, described)}
    # A version is sound whatever has become of its tags, aliases and note.
    lost = [key for key in keys if key[1] not in found]
    found |= {one.number: one for one in _readable(lost, partial(described, annotated=False))}
    places = rows(logged.with_only_columns(events.c.sequence).order_by(events.c.sequence))
    return Audit(
        name, problems, bad, [found[n] for n in sorted(found)], _readable(places, events_at)
    )


def _readable(rows: Sequence[Any], convert: Callable[[Sequence[Any]], Sequence[T]]) -> list[T]:
    """All the rows are converted at once, or else each half, down to those that are damaged."""
    try:
        return list(convert(rows)) if rows else []
    except fields.DAMAGE as error:
        if type(error) is StoreError:  # a lock or a lost connection is no damage
            raise
    half = len(rows) // 2
    return _readable(rows[:half], convert) + _readable(rows[half:], convert) if half else []
