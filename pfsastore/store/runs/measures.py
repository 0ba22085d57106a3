"""What searches need of a machine and SQL cannot work out: its depth and stationary vector.

These rows are an index on the result of each run. They are not hashed or copied, and a search
computes what it finds missing, as for the earlier steps of a run.
"""

from __future__ import annotations

from contextlib import suppress
from math import isclose
from typing import TYPE_CHECKING

from sqlalchemy import Table, bindparam, exists, select

from pfsastore import progress
from pfsastore.errors import LimitError, StoreError
from pfsastore.store.db.schema import MEASURES, depths, models, runs, shares, versions
from pfsastore.store.db.session import Row, Session
from pfsastore.store.registry.refs import Place

if TYPE_CHECKING:
    from pfsastore.automaton.machine import Machine

_MOST_STATES = 200  # finding a depth takes about n_states^2 steps, which a save should not notice
_SOLVER_ERROR = 1e-9  # stationary vectors from two computers agree to this

_STORED = {
    table: select(table).where(table.c.run_id == bindparam("run")).order_by(*table.primary_key)
    for table in MEASURES
}


def write(session: Session, place: Place, machine: Machine) -> None:
    """Index the machine at `place`, which is the result of its run."""
    for table, rows in _rows(place, machine).items():
        if rows:
            session.insert(table, rows)


def fill(session: Session, model: int | None = None) -> None:
    """Index the heads that came without these rows, of one model or of all."""
    from pfsastore.store.runs import loading

    v = versions.c
    query = select(models.c.name, v.model_id, v.number, v.run_id, v.step, v.digest).where(
        v.model_id == models.c.id,
        v.number == models.c.head,
        v.run_id == runs.c.id,
        v.number == runs.c.last_number,
        *(~exists().where(table.c.run_id == v.run_id) for table in MEASURES),
    )
    heads = session.query(query if model is None else query.where(v.model_id == model))
    with progress.task("Indexing", len(heads)) as advance:
        for place in map(Place._make, heads):
            with suppress(StoreError):  # a damaged version is for `verify` to report
                write(session, place, loading.load(session, place).machine)
            advance(1)


def are_wrong(session: Session, place: Place, machine: Machine) -> bool:
    """Whether a run has rows here that are not those of its result, the machine at `place`."""
    stored = {table: session.rows(query, run=place.run_id) for table, query in _STORED.items()}
    if not any(stored.values()):
        return False
    return not all(_agree(stored[table], rows) for table, rows in _rows(place, machine).items())


def _agree(stored: list[Row], right: list[Row]) -> bool:
    return len(stored) == len(right) and all(
        a == b or (isinstance(a, float) and isclose(a, b or 0, abs_tol=_SOLVER_ERROR))
        for row, other in zip(stored, right, strict=True)
        for a, b in zip(row, other, strict=True)
    )


def _rows(place: Place, machine: Machine) -> dict[Table, list[Row]]:
    key = place.run_id, place.step
    rows: dict[Table, list[Row]] = {depths: [], shares: []}
    if machine.n_states <= _MOST_STATES:
        with suppress(LimitError):
            rows[depths] = [(*key, machine.depth)]
    if machine.counts is None:  # otherwise the counts give each state's share
        pairs = zip(machine.state_ids, machine.stationary.tolist(), strict=True)
        rows[shares] = [(*key, *pair) for pair in pairs]
    return rows
