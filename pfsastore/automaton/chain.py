"""The Markov chain on a machine's states: its long run, its hitting times and its paths."""

from __future__ import annotations

import math
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pfsastore.arrays import Array, Floats
from pfsastore.automaton.components import closed_parts
from pfsastore.automaton.elimination import DENSE, solve
from pfsastore.data.alphabet import Symbol

if TYPE_CHECKING:
    from pfsastore.automaton.machine import Machine

_STEP_BITS = 1e-13  # added to each transition, so that of equally likely paths the shortest wins


class Path(NamedTuple):
    """The likeliest word from one state to another."""

    word: tuple[Symbol, ...]
    probability: float
    """That of the word, given the first state."""
    states: tuple[int, ...]
    """The ids of the states passed, both ends included."""


def transition_matrix(machine: Machine, chances: Floats | None = None) -> Any:
    """State-to-state probabilities as a SciPy sparse array, from `morph` or some of its cells."""
    from scipy import sparse

    chances = machine.morph if chances is None else chances
    rows, columns = np.nonzero(chances)
    entries = (chances[rows, columns], (rows, machine.delta[rows, columns]))
    return sparse.csr_array(entries, shape=(machine.n_states,) * 2)


def solve_stationary(machine: Machine) -> Floats:
    """The long-run average from a uniform start.

    Both halves count expected visits, which is exact for periodic chains too: to transient
    states before absorption, and to a closed part's states between two visits to one of them.
    """
    matrix = _dense_matrix(machine) if machine.n_states <= DENSE else transition_matrix(machine)
    part, closed = closed_parts(machine)
    recurrent = closed[part]
    arriving = np.ones(machine.n_states)
    if closed.sum() > 1:
        arriving += _visits(matrix, ~recurrent, arriving) @ matrix
    by_inflow = np.argsort(-matrix.sum(axis=0), kind="stable")
    anchor = np.zeros(machine.n_states)
    anchor[by_inflow[np.unique(part[by_inflow], return_index=True)[1][closed]]] = 1.0
    visits = anchor + _visits(matrix, recurrent & (anchor == 0), anchor @ matrix)
    scale = np.zeros(len(closed))
    scale[closed] = np.bincount(part, arriving)[closed] / np.bincount(part, visits)[closed]
    vector = visits * scale[part]
    return np.asarray(vector / vector.sum())


def _dense_matrix(machine: Machine) -> Floats:
    """`transition_matrix` as a plain array. SciPy takes longer to import than a small job takes."""
    matrix, (rows, columns) = np.zeros((machine.n_states,) * 2), np.nonzero(machine.morph)
    np.add.at(matrix, (rows, machine.delta[rows, columns]), machine.morph[rows, columns])
    return matrix


def _visits(matrix: Any, inside: Array, entering: Floats) -> Floats:
    """Expected visits to each state of `inside` before the chain leaves that set."""
    visits, rows = np.zeros(len(inside)), matrix[inside]
    exits = rows @ (~inside).astype(float)
    visits[inside] = np.maximum(solve(rows[:, inside], exits, entering[inside], forwards=True), 0)
    return visits


def hitting_time(machine: Machine, code: int) -> Floats:
    """For each state, the expected steps up to and including the first with this symbol."""
    others, hit = machine.morph.copy(), machine.morph[:, code]
    others[:, code] = 0
    ends = others[:, -1] > 0 if machine.traces else np.zeros(machine.n_states, bool)
    others[ends, -1] = 0
    matrix = transition_matrix(machine, others)
    sure = ~_leading_to(matrix, ends | ~_leading_to(matrix, hit > 0))
    times = np.full(machine.n_states, np.inf)
    times[sure] = solve(matrix[sure][:, sure], hit[sure], np.ones(sure.sum()), forwards=False)
    return times


def _leading_to(matrix: Any, goals: Array) -> Array:
    from scipy.sparse import csgraph

    if not goals.any():
        return goals
    steps = csgraph.dijkstra(matrix.T, indices=np.flatnonzero(goals), min_only=True)
    return np.asarray(np.isfinite(steps))


def likeliest_path(machine: Machine, first: int, last: int) -> Path | None:
    """Dijkstra's algorithm on the bits of the transitions, between two rows."""
    from scipy import sparse
    from scipy.sparse import csgraph

    chances = machine.morph[:, : len(machine.alphabet) - machine.traces]
    rows, codes = np.nonzero(chances)
    order = np.argsort(-chances[rows, codes], kind="stable")
    rows, codes = rows[order], codes[order]
    targets = machine.delta[rows, codes]
    best = np.unique(rows * machine.n_states + targets, return_index=True)[1]
    bits = _STEP_BITS - np.log2(np.minimum(chances[rows, codes][best], 1))
    graph = sparse.csr_array((bits, (rows[best], targets[best])), shape=(machine.n_states,) * 2)
    total, previous = csgraph.dijkstra(graph, indices=first, return_predecessors=True)
    if np.isinf(total[last]):
        return None
    passed = [last]
    while passed[-1] != first:
        passed.append(int(previous[passed[-1]]))
    passed.reverse()
    taken = [
        (a, int((chances[a] * (machine.delta[a, : chances.shape[1]] == b)).argmax()))
        for a, b in pairwise(passed)
    ]
    return Path(
        tuple(machine.alphabet[code] for _, code in taken),
        math.prod((float(chances[cell]) for cell in taken), start=1.0),
        tuple(machine.state_ids[row] for row in passed),
    )
