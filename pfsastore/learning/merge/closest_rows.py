"""Algorithm 4: merge the two states whose rows are closest, as long as d allows."""

import heapq
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pfsastore import progress
from pfsastore.arrays import Floats, Ints
from pfsastore.automaton.depth import depth
from pfsastore.automaton.machine import Machine
from pfsastore.compiled import kernel
from pfsastore.learning.merge.greedy import Neighbours
from pfsastore.learning.merge.least_loss import chains
from pfsastore.learning.merge.merger import Reference, Tolerance, out_of_reach, record
from pfsastore.learning.merge.partition import Pairs, Partition
from pfsastore.learning.merge.screen import Screen
from pfsastore.lineage.recorder import Recorder

_GROWTH = 4  # of a state's list of partners, and of the batches of pairs that follow a merge
_FIRST_BATCH = 16
_LISTING = 1 << 25  # differences of probabilities in one call, which bounds the wait for Ctrl-C
_OVERSHOOTS = 1_000_000  # pairs times transitions tried for a last merge: tens of milliseconds
_NEXT, _STOP, _OFFERED = range(3)
_TOO_FEW = "would leave too few states"


def merge_closest_rows(
    recorder: Recorder,
    reference: Reference,
    *,
    eta: float | None = None,
    max_states: int | None = None,
    apart: Pairs = (),
) -> None:
    """Merge down to `max_states`, by merges that leave d below `eta` and the memory no longer.

    A merge that would leave fewer than `max_states` is turned down while another would not.
    Closeness ignores what the forced merges lose, so the path may end worse than the first-order
    chain. It is then followed again, without the merges that join two states of that chain.
    """
    machine, goal = recorder.machine, max_states or 1
    tolerance = Tolerance(machine, reference, eta)
    path = _Path(machine, tolerance, goal, apart, np.zeros(machine.n_states, np.int64))
    chain = next(chains(machine, apart), None) if goal > 1 else None
    if chain and chain.size <= goal and path.merit > (goal, chain.loss):
        within = _Path(machine, tolerance, goal, apart, chain.classes())
        path = min(path, within, key=lambda each: each.merit)
    size = path.partition.size
    if max_states is not None and size > goal:
        raise out_of_reach(goal, size, path.refusal)
    record(recorder, reference, path.partition)
    met = f"max_states {max_states} is met" if max_states else "one state is left"
    recorder.stop_reason = met if size <= goal else path.refusal


class _Path:
    """The merges towards `goal` states, each between two states of one group."""

    def __init__(
        self, machine: Machine, tolerance: Tolerance, goal: int, apart: Pairs, groups: Ints
    ) -> None:
        self.partition = partition = Partition.of(machine, apart)
        self._tolerance, self._goal, self._groups = tolerance, goal, groups
        # A machine with all its transitions cannot get deeper.
        self._deepest = None if (machine.delta >= 0).all() else machine.depth
        self._screen = screen = Screen(partition, self._deepest)
        queue = _Queue(screen.morph, groups)
        with progress.task("Merging") as advance:
            while partition.size > goal and any(map(self._take_closest, queue.batches())):
                screen.merged()
                queue.replace(screen.morph, screen.rows, screen.classes)
                advance(1)
        self.refusal = ""
        """Why the closest pair may not merge, if the goal was not met."""
        if partition.size > goal:
            partition.merge(*next(queue.batches())[0, :2].tolist())
            objection = tolerance.objection(partition) or self._too_deep()
            self.refusal = f"no pair may merge; the closest {objection or _TOO_FEW}"
            partition.undo()
            if screen.fewest > 1:
                self._overshoot()
        self.merit = max(partition.size, goal), partition.loss

    def _too_deep(self) -> str:
        if self._deepest is None or depth(self.partition.laid_out()[0], self._deepest) is not None:
            return ""
        return f"would need a memory longer than {self._deepest} symbols"

    def _take(self, pairs: Ints, why: str, fewest: int) -> bool:
        """Merge the first pair of rows that may merge and leaves `fewest` states, if any does."""
        partition, screen, tolerance = self.partition, self._screen, self._tolerance
        while len(pairs := pairs[screen.refused(pairs) :]):
            partition.merge(pairs.item(0, 0), pairs.item(0, 1), why)
            if self._too_deep():
                screen.missed_depth()
            elif tolerance.objection(partition, True):
                if tolerance.eta is not None:
                    screen.missed_distance(tolerance.words, tolerance.eta)
            elif partition.size < fewest:
                screen.fewest = fewest
            else:
                return True
            partition.undo()
            pairs = pairs[1:]
        return False

    def _take_closest(self, pairs: Ints) -> bool:
        return self._take(pairs, "have the closest rows that may merge", self._goal)

    def _overshoot(self) -> None:
        """Make the merge to fewer states than the goal that loses least, if any is allowed."""
        partition, self._screen = self.partition, Screen(self.partition, self._deepest)
        a, b = Neighbours(partition, _OVERSHOOTS).pairs()
        removed, losses = partition.try_pairs(a, b)
        within = self._groups[a] == self._groups[b]
        below = np.flatnonzero(within & (partition.size - removed < self._goal))
        order = below[np.unique(losses[below], return_index=True)[1]]
        pairs = np.column_stack([a[order], b[order], order + 1])
        self._take(pairs, "lose least of those that reach the size", 1)


class _States(NamedTuple):
    """All states that there have been, in order of birth. The last is never born."""

    morph: Floats
    rows: Ints
    """-1 for a state that is gone."""
    groups: Ints
    lists: Ints
    """Where its list of partners goes on and stops in a pool, and how many it has offered."""


class _Queue:
    """The pairs of current states by the distance of their rows; ties by the newer, then the older.

    Each state lists its nearest older states, and more of them once those are used up; an infinite
    distance ends the last list. A merge only adds newer states, so the lists stay in order. A pair
    that was offered is due again after every merge, so it waits in one sorted array.
    """

    def __init__(self, morph: Floats, groups: Ints) -> None:
        self._born = n = len(morph)
        rows, lists = np.append(np.arange(n), np.full(n, -1)), np.tile([0, 1, 0], (2 * n, 1))
        self._states = _States(np.vstack([morph, morph]), rows, np.tile(groups, 2), lists)
        # At first every list is the pool's first entry: the unborn state, nearer than any other.
        self._pool, self._used = np.array([[-1.0, 2 * n - 1]]), 1
        self._waiting = [np.empty((0, 4))]

    def batches(self) -> Iterator[Ints]:
        """All pairs of rows, the closest first, each with the ticket that `Screen` knows it by."""
        states, size = self._states, _FIRST_BATCH
        self._waiting = [np.concatenate(self._waiting)]
        while size:
            if len(self._pool) < self._used + len(states.rows):
                self._pool = np.resize(self._pool, (2 * self._used + 2 * len(states.rows), 2))
            due, pairs = self._waiting.pop(), np.empty((size, 4))
            n, done, self._used, more = _next_pairs(states, self._pool, self._used, due, pairs)
            self._waiting += [pairs[:n], due[done:]]
            if n:
                newer, older, tickets = pairs[:n, 1:].astype(np.int64).T
                yield np.column_stack([states.rows[older], states.rows[newer], tickets])
            size = min(size * _GROWTH, _GROWTH * len(states.rows)) if more else 0

    def replace(self, morph: Floats, rows: Ints, classes: Ints) -> None:
        """Follow a merge, given its machine. New states are born in the order of their members."""
        own = self._states
        alive = np.flatnonzero(own.rows >= 0)
        states = classes[own.rows[alive]]
        merged = np.bincount(states)[states] > 1
        alive, states = alive[merged], states[merged]
        firsts = np.sort(np.unique(states, return_index=True)[1])
        new, made = self._born + np.arange(len(firsts)), states[firsts]
        own.morph[new], own.groups[new] = morph[made], own.groups[rows[made]]
        for state in np.flatnonzero(~morph[made].any(axis=1)):  # without flow, the mean of its rows
            own.morph[new[state]] = own.morph[alive[states == made[state]]].mean(axis=0)
        own.rows[alive], own.rows[new] = -1, rows[made]
        self._born += len(new)


@kernel(steps=lambda states, pool, used, due, pairs: 2 * len(states.rows) + 8 * len(pairs))
def _next_pairs(
    states: _States, pool: Floats, used: int, due: Floats, pairs: Floats
) -> tuple[int, int, int, bool]:
    """Fill `pairs` with distances, newer states, older states and tickets, from the lists and from
    `due`; or stop short for lack of time or of room in the pool.

    Returns how many there are, how much of `due` and of the pool is used, and whether more follow.
    """
    rows, lists, heap = states.rows, states.lists, [(np.inf, 0)]
    for state in range(len(rows)):  # beside a comprehension, Numba would drop writes to `lists`
        if rows[state] >= 0:
            heap.append((pool[lists[state, _NEXT], 0], state))
    heapq.heapify(heap)
    n, done, effort, tickets = 0, 0, 0, lists[:, _OFFERED].sum()
    while n < len(pairs) and effort < _LISTING and used + len(rows) <= len(pool):
        gap, newer = heap[0]
        if done < len(due) and (due[done, 0], int(due[done, 1])) <= (gap, newer):
            gap, newer, older = due[done, 0], int(due[done, 1]), int(due[done, 2])
            pairs[n, 3], done = due[done, 3], done + 1
        elif gap == np.inf:
            return n, done, used, False
        else:
            older = int(pool[lists[newer, _NEXT], 1])
            lists[newer, _NEXT] += 1
            lists[newer, _OFFERED] += rows[older] >= 0
            pairs[n, 3] = tickets = tickets + (rows[older] >= 0)
            if lists[newer, _NEXT] == lists[newer, _STOP]:
                size = min((_GROWTH - 1) * (lists[newer, _OFFERED] + 1), newer + 1)
                _list_nearest(states, newer, (gap, older), pool[used : used + size])
                lists[newer, _NEXT], lists[newer, _STOP] = used, used + size
                used, effort = used + size, effort + states.morph.size
            heapq.heapreplace(heap, (pool[lists[newer, _NEXT], 0], newer))
        if rows[newer] >= 0 and rows[older] >= 0:
            pairs[n, 0], pairs[n, 1], pairs[n, 2], n = gap, newer, older, n + 1
    return n, done, used, True


@kernel
def _list_nearest(states: _States, state: int, last: tuple[float, int], found: Floats) -> None:
    """The distances and the older states that come after `last`."""
    morph, rows, groups, _ = states
    nearest = [(-np.inf, 1 - len(rows))] * len(found)  # negated, so that the furthest is on top
    for other in range(state):
        if rows[other] >= 0 and groups[other] == groups[state]:
            gap = 0.0
            for symbol in range(morph.shape[1]):
                gap += abs(morph[state, symbol] - morph[other, symbol])
            if -gap > nearest[0][0] and (gap, other) > last:
                heapq.heapreplace(nearest, (-gap, -other))
    for place in range(len(found) - 1, -1, -1):
        gap, other = heapq.heappop(nearest)
        found[place, 0], found[place, 1] = -gap, -other
