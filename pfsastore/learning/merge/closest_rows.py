"""Algorithm 4: merge the two states whose rows are closest, as long as d allows."""

import heapq
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pfsastore import progress
from pfsastore.arrays import Array, Floats, Ints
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
_START, _NEXT, _STOP = range(3)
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
    record(recorder, reference, path.partition.merges)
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
            partition.merge(*next(queue.batches())[0].tolist())
            objection = tolerance.objection(partition) or self._too_deep()
            self.refusal = f"no pair may merge; the closest {objection or _TOO_FEW}"
            partition.undo()
            if screen.fewest > 1:
                self._overshoot()
        self.merit = max(partition.size, goal), partition.loss

    def _too_deep(self) -> str:
        if self._deepest is None or depth(self.partition.tables()[0], self._deepest) is not None:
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
        self._take(np.column_stack([a, b])[order], "lose least of those that reach the size", 1)


class _States(NamedTuple):
    """All states that there have been, in order of birth. The last is never born."""

    morph: Floats
    rows: Ints
    """-1 for a state that is gone."""
    groups: Ints
    lists: Ints
    """Where its list of partners starts, goes on and stops, in a pool that all share."""


class _Queue:
    """The pairs of current states by the distance of their rows; ties by the newer, then the older.

    Each state lists its nearest older states, and more of them once those are used up. A merge only
    adds newer states, so the lists stay in order. An infinite distance ends a complete one.
    """

    def __init__(self, morph: Floats, groups: Ints) -> None:
        self._born = n = len(morph)
        rows, lists = np.append(np.arange(n), np.full(n, -1)), np.tile([0, 0, 1], (2 * n, 1))
        self._states = _States(np.vstack([morph, morph]), rows, np.tile(groups, 2), lists)
        # At first every list is the pool's first entry: the unborn state, nearer than any other.
        self._gaps, self._partners = np.full(1, -1.0), np.full(1, 2 * n - 1, np.int32)
        self._used = 1

    def batches(self) -> Iterator[Ints]:
        """All pairs of rows, the closest first."""
        lists, size = self._states.lists, _FIRST_BATCH
        lists[:, _NEXT], more = lists[:, _START], True
        while more:
            if len(self._gaps) < self._used + 2 * _GROWTH * len(lists):
                room = 2 * self._used + 2 * _GROWTH * len(lists)
                self._gaps = np.resize(self._gaps, room)
                self._partners = np.resize(self._partners, room)
            pairs = np.empty((size, 2), np.int64)
            pool = self._gaps, self._partners, self._used
            n, self._used, more = _next_pairs(self._states, *pool, pairs)
            if n:
                yield pairs[:n]
                size = min(size * _GROWTH, len(lists))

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


@kernel(steps=lambda states, gaps, partners, used, pairs: 2 * len(states.rows) + 8 * len(pairs))
def _next_pairs(
    states: _States, gaps: Floats, partners: Array, used: int, pairs: Ints
) -> tuple[int, int, bool]:
    """Fill `pairs`, or stop short for lack of time or of room in the pool.

    Returns how many there are, how much of the pool is used, and whether more may follow.
    """
    morph, rows, lists = states.morph, states.rows, states.lists
    heap = [(np.inf, 0)]
    for state in range(len(rows)):  # beside a comprehension, Numba would drop writes to `lists`
        if rows[state] >= 0:
            heap.append((gaps[lists[state, _NEXT]], state))
    heapq.heapify(heap)
    n = effort = 0
    while heap[0][0] < np.inf and n < len(pairs):
        if effort > _LISTING or len(gaps) < used + _GROWTH * len(rows):
            break
        state = heap[0][1]
        place = lists[state, _NEXT]
        if rows[partners[place]] >= 0:
            pairs[n, 0], pairs[n, 1], n = rows[partners[place]], rows[state], n + 1
        elif place == lists[state, _START]:
            lists[state, _START] += 1
        lists[state, _NEXT] += 1
        if place + 1 == lists[state, _STOP]:
            used, effort = _extend(states, state, gaps, partners, used), effort + morph.size
        heapq.heapreplace(heap, (gaps[lists[state, _NEXT]], state))
    return n, used, heap[0][0] < np.inf


@kernel
def _extend(states: _States, state: int, gaps: Floats, partners: Array, used: int) -> int:
    """Move a state's list to the end of the pool, and add its next partners. Returns that end."""
    morph, rows, groups, lists = states
    start, stop = lists[state, _START], lists[state, _STOP]
    lists[state, _START] = used
    for place in range(start, stop):
        if rows[partners[place]] >= 0:
            gaps[used], partners[used], used = gaps[place], partners[place], used + 1
    size = min((_GROWTH - 1) * (used - lists[state, _START] + 1), state + 1)
    last = gaps[stop - 1], np.int64(partners[stop - 1])
    nearest = [(-np.inf, 1 - len(rows))] * size  # negated, so the furthest is on top
    for other in range(state):
        if rows[other] >= 0 and groups[other] == groups[state]:
            gap = 0.0
            for symbol in range(morph.shape[1]):
                gap += abs(morph[state, symbol] - morph[other, symbol])
            if -gap > nearest[0][0] and (gap, other) > last:
                heapq.heapreplace(nearest, (-gap, -other))
    for place in range(used + size - 1, used - 1, -1):
        gap, other = heapq.heappop(nearest)
        gaps[place], partners[place] = -gap, -other
    lists[state, _NEXT], lists[state, _STOP] = used, used + size
    return used + size
