"""The Markov chain on a machine's states: its matrix, its closed parts and its long run."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph, linalg

from pfsastore.arrays import Array, Floats

if TYPE_CHECKING:
    from pfsastore.automaton.machine import Machine

_DIRECT = 1_500  # beyond this, factorising a well-mixed chain fills memory
_TRAP_SHARE = 0.99


def transition_matrix(machine: Machine) -> Any:
    """State-to-state probabilities, as a SciPy sparse array."""
    rows, columns = np.nonzero(machine.morph)
    entries = (machine.morph[rows, columns], (rows, machine.delta[rows, columns]))
    return sparse.csr_array(entries, shape=(machine.n_states,) * 2)


def closed_parts(matrix: Any) -> tuple[Array, Array]:
    """The strongly connected part of each state, and for each part whether nothing leaves it."""
    n_parts, part = csgraph.connected_components(matrix, connection="strong")
    sources, targets = matrix.nonzero()
    closed = np.ones(n_parts, bool)
    closed[part[sources[part[sources] != part[targets]]]] = False
    return part, closed


def solve_stationary(machine: Machine) -> tuple[Floats, bool]:
    """The long-run average from a uniform start, and whether every start gives the same.

    Both halves count expected visits, which is exact for periodic chains too: to transient
    states before absorption, and to a closed part's states between two visits to one of them.
    """
    matrix = transition_matrix(machine)
    part, closed = closed_parts(matrix)
    recurrent = closed[part]
    arriving = np.ones(machine.n_states)
    if closed.sum() > 1:
        arriving += _visits(matrix, ~recurrent, arriving) @ matrix
    inflow = matrix.sum(axis=0)
    by_inflow = np.argsort(-inflow, kind="stable")
    anchor = np.zeros(machine.n_states)
    anchor[by_inflow[np.unique(part[by_inflow], return_index=True)[1][closed]]] = 1.0
    visits = anchor + _visits(matrix, recurrent & (anchor == 0), anchor @ matrix)
    scale = np.zeros(len(closed))
    scale[closed] = np.bincount(part, arriving)[closed] / np.bincount(part, visits)[closed]
    vector = visits * scale[part]
    return vector / vector.sum(), bool(closed.sum() == 1)


def _visits(matrix: Any, inside: Array, entering: Floats) -> Floats:
    """Expected visits to each state of `inside` before the chain leaves that set."""
    visits = np.zeros(len(inside))
    if inside.any():
        system = (sparse.eye_array(int(inside.sum())) - matrix[inside][:, inside]).T.tocsc()
        failed = 1
        if inside.sum() > _DIRECT:
            solution, failed = linalg.lgmres(system, entering[inside], rtol=1e-12, maxiter=40)
        if failed:  # a chain that mixes slowly is long and thin, and factorises well
            solution = linalg.spsolve(system, entering[inside])
        visits[inside] = np.maximum(solution, 0)
    return visits


def escapes(machine: Machine) -> tuple[Floats, Floats]:
    """How a learnt chain leaves a part that is closed only because the data ended in it.

    Returns, for each state, the probability of starting afresh on arriving there, and the
    distribution of the fresh start. Sequences ended where more counts arrive than leave, and began
    where more leave, so this keeps the long run at the machine's `stationary`. A closed part with
    nearly all the counts is the process itself, and no trap.
    """
    leak = np.zeros(machine.n_states)
    if machine.counts is None:
        return leak, machine.stationary
    seen = machine.counts > 0
    arriving = np.bincount(machine.delta[seen], machine.counts[seen], machine.n_states)
    surplus = arriving - machine.counts.sum(axis=1)
    if not surplus.any():
        return leak, machine.stationary
    part, closed = closed_parts(transition_matrix(machine))
    entered = np.bincount(part, surplus) > 0
    trap = closed & entered & (np.bincount(part, machine.stationary) < _TRAP_SHARE)
    np.divide(surplus, arriving, out=leak, where=trap[part] & (surplus > 0))
    restart = np.maximum(-surplus, 0)
    return leak, restart / restart.sum()
