"""The strongly connected parts of a machine, over the transitions that can occur."""

import numpy as np

from pfsastore.arrays import Array, Ints
from pfsastore.automaton.machine import Machine
from pfsastore.compiled import kernel


def closed_parts(machine: Machine) -> tuple[Ints, Array]:
    """The part of each state, and for each part whether nothing leaves it."""
    sources, _, targets, *_ = machine.edges.possible()
    part = _tarjan(np.searchsorted(sources, np.arange(machine.n_states + 1)), targets)
    closed = np.ones(part.max() + 1, bool)
    closed[part[sources[part[sources] != part[targets]]]] = False
    return part, closed


@kernel(steps=lambda first, targets: 2 * (len(first) + len(targets)))
def _tarjan(first: Ints, targets: Ints) -> Ints:
    """Tarjan's algorithm with a stack of its own. SciPy has one too, but takes longer to import
    than a small model takes to load and sample."""
    n = len(first) - 1
    part, order, low = np.full(n, -1), np.full(n, -1), np.zeros(n, np.int64)
    path, waiting, edge = np.zeros(n, np.int64), np.zeros(n, np.int64), first[:n].copy()
    n_parts = n_seen = n_waiting = 0
    for root in range(n):
        top = 0 if order[root] < 0 else -1
        path[0] = root
        while top >= 0:
            state = path[top]
            if order[state] < 0:
                order[state], low[state], waiting[n_waiting] = n_seen, n_seen, state
                n_seen, n_waiting = n_seen + 1, n_waiting + 1
            if edge[state] == first[state + 1]:
                top -= 1
                if low[state] == order[state]:
                    while part[state] < 0:
                        n_waiting -= 1
                        part[waiting[n_waiting]] = n_parts
                    n_parts += 1
                continue
            target = targets[edge[state]]
            if order[target] < 0:  # this edge is looked at again on the way back
                top += 1
                path[top] = target
                continue
            if part[target] < 0:
                low[state] = min(low[state], low[target])
            edge[state] += 1
    return part
