"""The Markov chain on a machine's states: its long run, its hitting times and its paths."""

import math
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from pfsastore.arrays import Array, Floats
from pfsastore.automaton.components import closed_parts
from pfsastore.automaton.elimination import DENSE, solve
from pfsastore.automaton.machine import Machine
from pfsastore.data.alphabet import Symbol

_STEP_BITS = 1e-13  # added to each transition, so that of equally likely paths the shortest wins


class Path(NamedTuple):
    """The likeliest word from one state to another."""

    word: tuple[Symbol, ...]
    probability: float
    """That of the word, given the first state."""
    states: tuple[int, ...]
    """The ids of the states passed, both ends included."""


def transition_matrix(machine: Machine, kept: Array | slice = slice(None)) -> Any:
    """State-to-state probabilities as a SciPy sparse array, from the `kept` edges."""
    from scipy import sparse

    sources, _, targets, chances, _ = machine.edges.take(kept).possible()
    return sparse.csr_array((chances, (sources, targets)), shape=(machine.n_states,) * 2)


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
    matrix, edges = np.zeros((machine.n_states,) * 2), machine.edges
    np.add.at(matrix, (edges.sources, edges.targets), edges.probabilities)
    return matrix


def _visits(matrix: Any, inside: Array, entering: Floats) -> Floats:
    """Expected visits to each state of `inside` before the chain leaves that set."""
    visits, rows = np.zeros(len(inside)), matrix[inside]
    exits = rows @ (~inside).astype(float)
    visits[inside] = np.maximum(solve(rows[:, inside], exits, entering[inside], forwards=True), 0)
    return visits


def hitting_time(machine: Machine, code: int) -> Floats:
    """For each state, the expected steps up to and including the first with this symbol."""
    sources, codes, _, chances, _ = machine.edges
    ending = (codes == len(machine.alphabet) - 1) & (codes != code) & machine.traces
    hit: Array = np.bincount(sources, chances * (codes == code))
    ends = np.bincount(sources, chances * ending) > 0
    matrix = transition_matrix(machine, (codes != code) & ~ending)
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

    n, edges = machine.n_states, machine.edges.possible()
    edges = edges.take(edges.codes < len(machine.alphabet) - machine.traces)
    edges = edges.take(np.argsort(-edges.probabilities, kind="stable"))
    pairs, best = np.unique(edges.sources * n + edges.targets, return_index=True)
    sources, codes, targets, chances, _ = edges.take(best)
    bits = _STEP_BITS - np.log2(np.minimum(chances, 1))
    graph = sparse.csr_array((bits, (sources, targets)), shape=(n, n))
    total, previous = csgraph.dijkstra(graph, indices=first, return_predecessors=True)
    if np.isinf(total[last]):
        return None
    passed = [last]
    while passed[-1] != first:
        passed.append(int(previous[passed[-1]]))
    passed.reverse()
    taken = pairs.searchsorted([a * n + b for a, b in pairwise(passed)])
    return Path(
        tuple(machine.alphabet[code] for code in codes[taken]),
        math.prod(chances[taken].tolist(), start=1.0),
        tuple(machine.state_ids[row] for row in passed),
    )
