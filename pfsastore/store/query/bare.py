"""The machines of many versions at once, as bare tables for scoring.

Loading a small model costs far more in checks, names and statements than in rows. Here a batch of
versions shares three statements and one set of checks.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import pairwise, starmap
from typing import Any

import numpy as np

from pfsastore.arrays import Array
from pfsastore.automaton.checks import TOLERANCE
from pfsastore.automaton.machine import Edges, Machine
from pfsastore.data.alphabet import Alphabet
from pfsastore.store.db.session import Session
from pfsastore.store.runs.digests import grouped
from pfsastore.store.runs.loading import as_alphabet

_BATCH_CELLS = 1 << 18  # transitions in a batch, whose rows take some tens of megabytes

_ALIVE = "t.run_id = k.a AND t.last_step >= k.b AND t.first_step <= k.b"
_SHARE = "SELECT share FROM pfsa_shares WHERE run_id = k.a AND step = k.b AND state = t.state"
_STATE = f"t.state, t.node, t.context IS NULL, COALESCE(({_SHARE}), -1)"
_TRANSITION = "t.source, t.code, t.target_node, COALESCE(t.count, -1), t.probability"


def batches(versions: Sequence[Any]) -> Iterator[list[Any]]:
    """Rows with `n_states` and `n_symbols`, in lists of bounded size."""
    batch, cells = [], 0
    for version in versions:
        batch.append(version)
        cells += version.n_states * version.n_symbols
        if cells >= _BATCH_CELLS:
            yield batch
            batch, cells = [], 0
    if batch:
        yield batch


def machines(session: Session, versions: Sequence[Any]) -> list[Machine]:
    """The machine of each row with a `run_id` and `step`. Damage raises one of `fields.DAMAGE`."""
    keys = [(version.run_id, version.step) for version in versions]
    symbols = session.for_each(keys, "code, kind, symbol", "pfsa_symbols WHERE run_id = k.a")
    state_rows = session.for_each(keys, _STATE, f"pfsa_states t WHERE {_ALIVE}")
    edge_rows = session.for_each(keys, _TRANSITION, f"pfsa_transitions t WHERE {_ALIVE}")
    by_version, alphabet_of = grouped(sorted(symbols), 0), cache(as_alphabet)  # most share theirs
    alphabets = [
        alphabet_of(tuple(row[1:] for row in by_version[k]), version.n_symbols)
        for k, version in enumerate(versions)
    ]
    return list(_assembled(alphabets, _records(state_rows, "iii?d"), _records(edge_rows, "iiiiqd")))


def _records(rows: list[Any], types: str) -> list[Array]:
    table = np.fromiter(rows, ",".join(types), len(rows))
    return [table[name] for name in table.dtype.names or ()]


def _assembled(
    alphabets: list[Alphabet], states: list[Array], edges: list[Array]
) -> Iterator[Machine]:
    """The states of all machines are numbered together, and their edges laid end to end."""
    order = np.lexsort((states[1], states[0]))
    owner, ids, nodes, merged, shares = (column[order] for column in states)
    machine, sources, codes, targets, counts, probabilities = edges
    sizes = np.bincount(owner, minlength=len(alphabets))
    widths = np.array(list(map(len, alphabets)))
    first_row = np.append(0, np.cumsum(sizes))
    rows = _positions((machine, sources), (owner, ids))
    totals = np.bincount(rows, probabilities, len(owner))
    inside = (codes >= 0) & (codes < widths[machine]) & (probabilities >= 0)
    if not (sizes.all() and inside.all() and (np.abs(totals - 1) <= TOLERANCE).all()):
        raise ValueError("the rows are no machine's")
    targets = _positions((machine, targets), (owner, nodes)) - first_row[machine]
    every = Edges(rows - first_row[machine], codes.astype(np.int64), targets, probabilities, counts)
    every = every.take(np.lexsort((codes, rows)))
    first_edge = np.append(0, np.bincount(machine).cumsum())
    visits = np.bincount(rows, counts, len(owner))
    shares = np.where(visits > 0, visits / np.bincount(owner, visits)[owner], shares)
    shares.flags.writeable = False
    counted, has_merged = (
        np.bincount(*pair).tolist() for pair in ((machine, counts >= 0), (owner, merged))
    )
    spans = (starmap(slice, pairwise(first.tolist())) for first in (first_row, first_edge))
    for k, (alphabet, own_rows, own) in enumerate(zip(alphabets, *spans, strict=True)):
        own_edges = every.take(own) if counted[k] else every.take(own)._replace(counts=None)
        contexts = (None if has_merged[k] else (),) * sizes[k]
        bare = Machine.of_edges(alphabet, own_edges, contexts=contexts)
        if shares[own_rows.start] >= 0:
            vars(bare)["stationary"] = shares[own_rows]
        yield bare


def _positions(wanted: tuple[Array, Array], held: tuple[Array, Array]) -> Array:
    """Where each wanted pair of a machine and a number stands among those held."""
    keys, known = ((machine.astype(np.int64) << 32) + number for machine, number in (wanted, held))
    order = np.argsort(known)
    places: Array = order[np.searchsorted(known, keys, sorter=order)]
    if (known[places] != keys).any():
        raise LookupError("a transition names a state that is absent")
    return places
