"""Algorithm 4: merge the two states whose rows are closest, as long as d allows."""

import heapq
import math
from collections.abc import Callable

import numpy as np

from pfsastore import progress
from pfsastore.arrays import Floats, Ints
from pfsastore.automaton.machine import Machine
from pfsastore.compiled import kernel
from pfsastore.learning.merge.depth_bound import OPEN, TOO_DEEP, DepthBound
from pfsastore.learning.merge.greedy import Neighbours
from pfsastore.learning.merge.least_loss import chains
from pfsastore.learning.merge.merger import Reference, Tolerance, out_of_reach, record
from pfsastore.learning.merge.partition import Pairs, Partition
from pfsastore.lineage.recorder import Recorder

_FIRST_PARTNERS = 4  # listed for a state at first; each later list is this many times as long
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
        self.partition, self._bound = Partition.of(machine, apart), DepthBound(machine)
        self._tolerance, self._goal, self._groups = tolerance, goal, groups
        self._queue = _Queue(self.partition, self._bound, groups)
        self.refusal = self._merge_in_order()
        """Why the closest pair may not merge, if the goal was not met."""
        if self._queue.fewest > 1 and self.partition.size > goal:
            self._overshoot()
        self.merit = max(self.partition.size, goal), self.partition.loss

    def _allowed(self) -> bool:
        partition = self.partition
        return not (self._bound.objection(partition) or self._tolerance.objection(partition, True))

    def _merge_in_order(self) -> str:
        """Merge until the goal is met or no pair may merge. Returns why the closest may not."""
        partition = self.partition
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
        self.partition.merge(a, b, "have the closest rows that may merge")
        if self._allowed():
            if self.partition.size >= self._goal:
                return True
            self._queue.fewest = self._goal
        self.partition.undo()
        return False

    def _overshoot(self) -> None:
        """Make the merge to fewer states than the goal that loses least, if any is allowed."""
        partition = self.partition
        a, b = Neighbours(partition).pairs()
        removed, losses = partition.try_pairs(a, b)
        within = self._groups[a] == self._groups[b]
        below = np.flatnonzero(within & (partition.size - removed < self._goal))
        for i in below[np.unique(losses[below], return_index=True)[1]].tolist():
            partition.merge(a.item(i), b.item(i), "lose least of those that reach the size")
            if self._allowed():
                return
            partition.undo()


class _Queue:
    """The pairs of current states by the distance of their rows; ties by the newer, then the older.

    Each state lists its nearest older states, and more of them once those are used up. A pair that
    was turned down is due again after every merge. There are very many, so they wait in an array,
    and only those that pass the screen of the depth bound enter the heap.
    """

    def __init__(self, partition: Partition, bound: DepthBound, groups: Ints) -> None:
        self._partition, self._bound, self._groups = partition, bound, groups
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
        nearest = (self._nearest((-1.0, state, -1), 1).tolist() for state in states)
        gap, newer, older = min(pair for found in nearest for pair in found)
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
        pairs = np.empty((min(length, state), 3))
        return pairs[: _next_pairs(self._morph, self._row, self._groups, state, gap, older, pairs)]

    def _screen(self, pairs: Floats) -> None:
        if self._bound.can_refuse(self._partition, self.fewest):
            rows = self._row[pairs[:, 1:].astype(np.int64)]
            alive = rows.min(axis=1) >= 0
            verdicts = self._bound.screen(self._partition, rows[alive], self.fewest)
            self._waiting.append(pairs[alive][verdicts == TOO_DEEP])
            pairs = pairs[alive][verdicts == OPEN]
        for gap, newer, older in pairs.tolist():
            heapq.heappush(self._heap, (gap, int(newer), int(older)))


@kernel(steps=lambda morph, row, groups, state, *_: state * morph.shape[1])
def _next_pairs(
    morph: Floats, row: Ints, groups: Ints, state: int, floor: float, older: int, pairs: Floats
) -> int:
    """Fill `pairs` with the nearest older states of the same group that come after the one at
    distance `floor`, which is `older`. Returns how many there are."""
    size = 0
    for other in range(state):
        if row[other] < 0 or groups[row[other]] != groups[row[state]]:
            continue
        gap = 0.0
        for symbol in range(morph.shape[1]):
            gap += abs(morph[state, symbol] - morph[other, symbol])
        if gap < floor or (gap == floor and other <= older):
            continue
        place, size = size, min(size + 1, len(pairs))
        while place and pairs[place - 1, 0] > gap:
            if place < size:
                pairs[place, 0], pairs[place, 2] = pairs[place - 1, 0], pairs[place - 1, 2]
            place -= 1
        if place < size:
            pairs[place, 0], pairs[place, 2] = gap, other
    for place in range(size):
        pairs[place, 1] = state
    return size
