"""A name's verdict together with all of its history that can still be read."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

from sqlalchemy import select

from pfsastore.errors import StoreError
from pfsastore.lineage.step import OPS
from pfsastore.store.db import fields
from pfsastore.store.db.schema import content, events, models, versions
from pfsastore.store.query import listing
from pfsastore.store.reader import Reader
from pfsastore.store.registry.events import as_event
from pfsastore.store.values import Event, Problem, Version

T = TypeVar("T")


class Audit(NamedTuple):
    name: str
    problems: list[Problem]
    bad: dict[int, str]
    """The number of each version that is damaged or missing, with the problem of its run."""
    versions: list[Version]
    events: list[Event]
    """Those that can be read, oldest first."""


def audit(store: Reader, name: str) -> Audit:
    problems = store.verify(name)
    bad = {number: problem.message for problem in problems for number in problem.versions}
    model = select(models.c.id).where(models.c.name == name).scalar_subquery()
    keys = select(versions.c.model_id, versions.c.number).where(versions.c.model_id == model)
    logged = select(*content(events)).where(events.c.model_id == model).order_by(events.c.sequence)

    def read(ask: Callable[[Any], Sequence[T]]) -> Sequence[T]:
        with store._database.reading(diagnose=False) as session:
            return ask(session)

    found = _readable(
        read(lambda session: session.query(keys.order_by(versions.c.number))),
        lambda some: read(lambda session: listing.describe(session, some)),
    )
    rows = read(lambda session: session.query(logged))
    history = _readable(rows, lambda some: [as_event(name, *row) for row in some])
    return Audit(name, problems, bad, well_formed(found), history)


def well_formed(found: Iterable[Version]) -> list[Version]:
    """The versions whose fields have their types. SQLite lets any column hold anything."""
    return [
        version
        for version in found
        if version.op in OPS
        and all(isinstance(n, int) for n in (version.number, version.step, version.n_states))
        and isinstance(version.parent, int | None)
        and isinstance(version.entropy_rate, float)
        and isinstance(version.distance, float | None)
        and isinstance(version.reason, str)
        and isinstance(version.facts, dict)
    ]


def _readable(rows: Sequence[Any], convert: Callable[[Sequence[Any]], Sequence[T]]) -> list[T]:
    """All the rows are converted at once, or else each half, down to those that are damaged."""
    try:
        return list(convert(rows))
    except fields.DAMAGE as error:
        if type(error) is StoreError:  # a lock or a lost connection is no damage
            raise
    half = len(rows) // 2
    return _readable(rows[:half], convert) + _readable(rows[half:], convert) if half else []
