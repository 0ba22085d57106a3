"""The machines of many versions at once, without their ids and labels.

Loading a small model costs far more in checks, names and statements than in rows. Here a batch of
versions shares three statements and one set of checks.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import pairwise, starmap
from typing import Any

import numpy as np

from pfsastore.arrays import Array, readonly
from pfsastore.automaton.checks import TOLERANCE, rows_of
from pfsastore.automaton.machine import Edges, Machine
from pfsastore.store.db import Session
from pfsastore.store.runs.digests import grouped
from pfsastore.store.runs.loading import as_alphabet

_ALIVE = "t WHERE t.run_id = k.a AND t.last_step >= k.b AND t.first_step <= k.b"
_SHARE = "SELECT share FROM pfsa_shares WHERE run_id = k.a AND step = k.b AND state = t.state"
_STATE = f"t.state, t.node, t.context IS NULL, COALESCE(({_SHARE}), -1)"
_TRANSITION = "t.source, t.code, t.target_node, COALESCE(t.count, -1), t.probability"


def machines(session: Session, versions: Sequence[Any]) -> Iterator[Machine]:
    """The machine of each row with a `run_id`, `step` and `n_symbols`. The states of all are
    numbered together, and their edges laid end to end. Damage raises one of `fields.DAMAGE`."""
    keys = [(version.run_id, version.step) for version in versions]
    symbols = session.for_each(keys, "code, kind, symbol", "pfsa_symbols WHERE run_id = k.a")
    states = _records(session.for_each(keys, _STATE, f"pfsa_states {_ALIVE}"), "qqq?d")
    edges = _records(session.for_each(keys, _TRANSITION, f"pfsa_transitions {_ALIVE}"), "qqqqqd")
    order, edge_order = np.lexsort(states[1::-1]), np.lexsort(edges[2::-1])
    owner, ids, nodes, merged, shares = (column[order] for column in states)
    machine, sources, codes, targets, counts, chances = (column[edge_order] for column in edges)
    first_row, first_edge = (of.searchsorted(np.arange(len(keys) + 1)) for of in (owner, machine))
    rows = rows_of((machine << 32) + sources, (owner << 32) + ids)
    targets = rows_of((machine << 32) + targets, (owner << 32) + nodes) - first_row[machine]
    widths = np.array([version.n_symbols for version in versions])
    inside = (codes >= 0) & (codes < widths[machine]) & (chances >= 0)
    sum_to_one = np.abs(np.bincount(rows, chances, len(owner)) - 1) <= TOLERANCE
    if not (inside.all() and sum_to_one.all()):
        raise ValueError("the rows are no machine's")
    every = Edges(rows - first_row[machine], codes, targets, chances, counts)
    visits = np.bincount(rows, counts, len(owner))
    shares = readonly(np.where(visits > 0, visits / np.bincount(owner, visits)[owner], shares))
    spelt, alphabet_of = grouped(sorted(symbols), 0), cache(as_alphabet)  # most share theirs
    has_merged = np.bincount(owner, merged).tolist()
    spans = (starmap(slice, pairwise(first.tolist())) for first in (first_row, first_edge))
    for k, (own_rows, own) in enumerate(zip(*spans, strict=True)):
        alphabet = alphabet_of(tuple([row[1:] for row in spelt[k]]), versions[k].n_symbols)
        own_edges = (every if counts[own.start] >= 0 else every._replace(counts=None)).take(own)
        contexts = (None if has_merged[k] else (),) * (own_rows.stop - own_rows.start)
        bare = Machine.of_edges(alphabet, own_edges, contexts=contexts)
        if shares[own_rows.start] >= 0:
            vars(bare)["stationary"] = shares[own_rows]
        yield bare


def _records(rows: list[Any], types: str) -> list[Array]:
    table = np.fromiter(rows, ",".join(types), len(rows))
    return [table[name] for name in table.dtype.names or ()]
