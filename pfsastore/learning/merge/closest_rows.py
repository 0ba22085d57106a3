"""Algorithm 4: merge the two states whose rows are closest, as long as d allows."""

import heapq
import math
from collections.abc import Callable
from itertools import takewhile

import numpy as np

from pfsastore import progress
from pfsastore.arrays import Floats, Ints
from pfsastore.compiled import kernel
from pfsastore.learning.merge.depth_bound import OPEN, TOO_DEEP, DepthBound
from pfsastore.learning.merge.greedy import Neighbours
from pfsastore.learning.merge.least_loss import chains
from pfsastore.learning.merge.merger import Reference, Tolerance, out_of_reach, record
from pfsastore.learning.merge.partition import Pairs, Partition
from pfsastore.lineage.recorder import Recorder

_FIRST_PARTNERS = 4  # listed for a state at first; each later list is this many times as long
_FAR_BETTER = 0.1  # of the entropy rate; within that, users of this method want the paper's result
_BATCH = 512  # pairs screened at once; the first that passes may make the rest needless

Pair = tuple[float, int, int]
"""The distance of two rows, then the newer state and the older, numbered in order of birth."""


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
    Closest rows ignore what the forced merges lose, so a chain of fixed order that fits is taken
    instead if it is far better, or if it is better at all once the paper's order has been left.
    """
    machine, goal = recorder.machine, max_states or 1
    partition = Partition.of(machine, apart)
    rule = _Rule(partition, Tolerance(machine, reference, eta), DepthBound(machine), goal)
    refusal = rule.merge_in_order()
    if rule.turned_down and partition.size > goal:
        rule.overshoot()
    if goal > 1:
        to_beat = partition.loss if partition.size <= goal else math.inf
        to_beat -= 0 if rule.turned_down else _FAR_BETTER * machine.entropy_rate * partition.total
        fitting = takewhile(lambda chain: chain.size <= goal, chains(machine, apart))
        better = [chain for chain in fitting if chain.loss < to_beat and rule.allows(chain)]
        partition = better[-1] if better else partition
    if max_states is not None and partition.size > goal:
        raise out_of_reach(goal, partition.size, refusal)
    record(recorder, reference, partition.merges)
    met = f"max_states {max_states} is met" if max_states else "one state is left"
    recorder.stop_reason = met if partition.size <= goal else refusal


class _Rule:
    def __init__(
        self, partition: Partition, tolerance: Tolerance, bound: DepthBound, goal: int
    ) -> None:
        self._partition, self._tolerance, self._bound = partition, tolerance, bound
        self._queue, self._goal = _Queue(partition, bound), goal
        self.turned_down = False
        """Whether a merge was turned down only because it would overshoot."""

    def allows(self, partition: Partition) -> bool:
        return not (self._bound.objection(partition) or self._tolerance.objection(partition, True))

    def merge_in_order(self) -> str:
        """Merge until the goal is met or no pair may merge. Returns why the closest may not."""
        partition = self._partition
        with progress.task("Merging") as advance:
            while partition.size > self._goal and self._queue.offer(self._take):
                self._queue.replace(partition.joined())
                advance(1)
        if partition.size <= self._goal:
            return ""
        partition.merge(*self._queue.closest())
        objection = self._tolerance.objection(partition) or self._bound.objection(partition)
        partition.undo()
        return f"no pair may merge; the closest {objection or 'would leave too few states'}"

    def _take(self, a: int, b: int) -> bool:
        self._partition.merge(a, b, "have the closest rows that may merge")
        if self.allows(self._partition):
            if self._partition.size >= self._goal:
                return True
            self.turned_down, self._queue.fewest = True, self._goal
        self._partition.undo()
        return False

    def overshoot(self) -> None:
        """Make the merge to fewer states than the goal that loses least, if any is allowed."""
        partition = self._partition
        a, b = Neighbours(partition).pairs()
        removed, losses = partition.try_pairs(a, b)
        below = np.flatnonzero(partition.size - removed < self._goal)
        for i in below[np.unique(losses[below], return_index=True)[1]].tolist():
            partition.merge(a.item(i), b.item(i), "lose least of those that reach the size")
            if self.allows(partition):
                return
            partition.undo()


class _Queue:
    """The pairs of current states by the distance of their rows; ties by the newer, then the older.

    Each state lists its nearest older states, and more of them once those are used up. A pair that
    was turned down is due again after every merge. There are very many, so they wait in an array,
    and only those that pass the screen of the depth bound enter the heap.
    """

    def __init__(self, partition: Partition, bound: DepthBound) -> None:
        self._partition, self._bound = partition, bound
        self.fewest = 1
        """A pair that would leave fewer states is dropped: later merges only make it worse."""
        n = partition.size
        self._morph = np.empty((2 * n, partition.n_symbols))
        self._morph[:n] = partition.tables()[1]
        self._row = np.concatenate([np.arange(n), np.full(n, -1)])  # by birth; -1 once merged away
        self._birth, self._born = list(range(n)), n
        self._heap: list[Pair] = []
        self._lists = [((-1.0, state, -1), _FIRST_PARTNERS) for state in range(n)]
        """A heap of the pair after which each state's list goes on, with its next length."""
        self._waiting = [np.empty((0, 3))]

    def offer(self, take: Callable[[int, int], bool]) -> bool:
        """Offer the rows of pairs, closest first, until one is taken. Returns whether one was."""
        due, self._waiting = np.concatenate(self._waiting), []
        due = due[np.argsort(due[:, 0], kind="stable")]
        gaps, screened = due[:, 0].copy(), 0
        while True:
            first = self._heap[0] if self._heap else (math.inf, 0, 0)
            listing = bool(self._lists) and self._lists[0][0] < first
            upto = int(gaps.searchsorted((self._lists[0][0] if listing else first)[0], "right"))
            if screened < upto:
                start, screened = screened, min(upto, screened + _BATCH)
                self._screen(due[start:screened])
            elif listing:
                self._extend(*heapq.heappop(self._lists))
            elif not self._heap:
                return False
            elif min(rows := self._rows(heapq.heappop(self._heap))) >= 0:
                if take(*rows):
                    self._waiting.append(due[screened:])
                    return True
                self._waiting.append(np.array([first]))

    def closest(self) -> tuple[int, int]:
        states = np.flatnonzero(self._row >= 0)[1:].tolist()
        gap, newer, older = min(self._nearest((-1.0, state, -1), 1)[0].tolist() for state in states)
        return self._rows((gap, int(newer), int(older)))

    def replace(self, groups: dict[int, list[int]]) -> None:
        """Let each group of rows be one new state. They are born in the order of their ids."""
        for members, root in sorted(
            (sorted(self._birth[row] for row in rows), root) for root, rows in groups.items()
        ):
            morph = self._partition.morph(root)
            self._morph[self._born] = morph if morph.any() else self._morph[members].mean(axis=0)
            self._row[members], self._row[self._born], self._birth[root] = -1, root, self._born
            heapq.heappush(self._lists, ((-1.0, self._born, -1), _FIRST_PARTNERS))
            self._born += 1

    def _rows(self, pair: Pair) -> tuple[int, int]:
        return self._row.item(pair[2]), self._row.item(pair[1])

    def _extend(self, last: Pair, length: int) -> None:
        if self._row[last[1]] >= 0:
            pairs = self._nearest(last, length)
            self._screen(pairs)
            if len(pairs) == length:
                last = pairs.item(-1, 0), last[1], int(pairs[-1, 2])
                heapq.heappush(self._lists, (last, length * _FIRST_PARTNERS))

    def _nearest(self, last: Pair, length: int) -> Floats:
        """The next pairs of a state with older ones, a row each."""
        gap, state, older = last
        gaps = _gaps(self._morph, self._row, state)
        later = (gaps > gap) | ((gaps == gap) & (np.arange(state) > older))
        others = np.flatnonzero(later & (gaps < math.inf))
        if len(others) > length:
            others = others[gaps[others] <= np.partition(gaps[others], length)[length]]
        others = others[np.argsort(gaps[others], kind="stable")[:length]]
        return np.column_stack([gaps[others], np.full(len(others), state), others])

    def _screen(self, pairs: Floats) -> None:
        rows = self._row[pairs[:, 1:].astype(np.int64)]
        alive = rows.min(axis=1) >= 0
        pairs, verdicts = (
            pairs[alive],
            self._bound.screen(self._partition, rows[alive], self.fewest),
        )
        self._waiting.append(pairs[verdicts == TOO_DEEP])
        for gap, newer, older in pairs[verdicts == OPEN].tolist():
            heapq.heappush(self._heap, (gap, int(newer), int(older)))


@kernel(steps=lambda morph, row, state: state * morph.shape[1])
def _gaps(morph: Floats, row: Ints, state: int) -> Floats:
    """The distance of a state's row from that of each older one; infinite for those now gone."""
    gaps = np.full(state, np.inf)
    for other in range(state):
        if row[other] >= 0:
            gap = 0.0
            for symbol in range(morph.shape[1]):
                gap += abs(morph[state, symbol] - morph[other, symbol])
            gaps[other] = gap
    return gaps
