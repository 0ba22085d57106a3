"""What searches need of a machine and SQL cannot work out: its depth and stationary vector.

These rows are an index on the result of each run. They are not hashed or copied, and a search
computes what it finds missing, as for the earlier steps of a run.
"""

from contextlib import suppress

import numpy as np

from pfsastore import progress
from pfsastore.automaton.machine import Machine
from pfsastore.errors import LimitError, StoreError
from pfsastore.store.db import Row, Session
from pfsastore.store.db.schema import MEASURES
from pfsastore.store.registry.refs import Place
from pfsastore.store.runs import loading

_MOST_STATES = 200  # finding a depth takes about n_states^2 steps, which a save should not notice
_SOLVER_ERROR = 1e-9  # stationary vectors from two computers agree to this

_UNINDEXED = """
    SELECT m.name, m.id, v.number, v.run_id, v.step, v.digest FROM pfsa_models m
    JOIN pfsa_versions v ON v.model_id = m.id AND v.number = m.head
    JOIN pfsa_runs r ON r.id = v.run_id AND r.last_number = v.number
    WHERE NOT EXISTS (SELECT 1 FROM pfsa_depths WHERE run_id = r.id)
      AND NOT EXISTS (SELECT 1 FROM pfsa_shares WHERE run_id = r.id)
"""


def write(session: Session, run: int, step: int, machine: Machine) -> None:
    """Index the result of a run."""
    for table, rows in zip(MEASURES, _rows(step, machine), strict=True):
        session.insert(table, (run,), rows)


def fill(session: Session, model: int | None = None) -> None:
    """Index the heads that came without these rows, of one model or of all."""
    heads = session.bulk(_UNINDEXED + ("AND m.id = :model" if model else ""), model=model)
    with progress.task("Indexing", len(heads)) as advance:
        for head in map(Place._make, heads):
            with suppress(StoreError):  # a damaged version is for `verify` to report
                write(session, head.run_id, head.step, loading.load_machine(session, head))
            advance(1)


def agree(stored: list[list[Row]], step: int, machine: Machine) -> bool:
    """Whether a run's rows in each of `MEASURES`, if it has any, are those of its result."""
    if not any(stored):
        return True
    (depths, shares), (depth, right) = stored, _rows(step, machine)
    same_size = len(shares) == len(right) and all(type(row[-1]) is float for row in shares)
    return depths == depth and same_size and np.allclose(shares, right, 0, _SOLVER_ERROR)


def _rows(step: int, machine: Machine) -> tuple[list[Row], list[Row]]:
    depths: list[Row] = []
    if machine.n_states <= _MOST_STATES:
        with suppress(LimitError):
            depths = [(step, machine.depth)]
    if machine.edges.counts is not None:  # they give each state's share
        return depths, []
    shares = zip(machine.state_ids, machine.stationary.tolist(), strict=True)
    return depths, [(step, *pair) for pair in shares]
