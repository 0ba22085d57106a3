"""The greedy merge loop: the least likelihood lost for each state removed, forced merges included.

Each state offers its best partner. An offer may go stale, so it is checked again when it is due.
"""

import heapq
import math
from collections import defaultdict
from collections.abc import Callable

import numpy as np

from pfsastore import progress
from pfsastore.arrays import Ints
from pfsastore.learning.merge.partition import Partition, Terms

_EXACT = 32  # up to this many states, a scan is so quick that each merge gets a new one
_SCAN = 1_000_000  # pairs times transitions in one scan: some tens of milliseconds
_LEAST_PARTNERS = 8  # on a million characters of code, three times as many predicted no better
_REFUSALS = 200  # in a row; offers come best first, so the rest would hardly fare better
_WORTH_A_SCAN = 0.03  # of a large machine's states; each scan finds far fewer than the last
_STALE = 2.0  # where not all pairs are tried anyway, an offer stands until its rate has doubled
_PATIENCE = 1024  # unions that one state's trials may take, beyond two total collapses
_HASTE = 2_000_000  # unions in a hasty scan; this binds from about 750 states
_LEAST_UNIONS = 64  # for one state; on source code, five hundred times as many changed nothing
_ROUNDING = 1e-13  # bits a symbol; a loss this small is none

Offer = tuple[float, int, int]
Objection = Callable[[Partition, bool], str]
"""Says what is wrong with the latest merge, if anything. The flag allows a rough answer."""


def patience(partition: Partition) -> int:
    """The unions that one state's trials may take, if all kinds of merge are to be seen."""
    return _PATIENCE + 2 * len(partition.forest.links)


class Neighbours:
    """Which states to try together: all, or in a large machine those whose rows are alike."""

    def __init__(self, partition: Partition, work: int = _SCAN) -> None:
        self.rows, edges = partition.rows(), partition.edges()
        self._reach = max(work // (len(edges.flows) + 2 * len(self.rows)), _LEAST_PARTNERS)
        if self._reach < len(self.rows):  # by the likeliest symbol, its target and its probability
            order = np.lexsort((edges.symbols, -edges.flows, edges.sources))
            best = order[np.searchsorted(edges.sources, self.rows)]
            share = edges.flows[best] / np.maximum(partition.visits(self.rows), 1e-300)
            self.rows = self.rows[np.lexsort((share, edges.targets[best], edges.symbols[best]))]
        self.complete = self._reach >= len(self.rows)
        """Whether every pair is tried."""
        self._place = {row: place for place, row in enumerate(self.rows.tolist())}

    def spans(self) -> tuple[Ints, Ints]:
        """Each state with the start and stop of its partners in a pool, such that each pair comes
        once; and that pool."""
        starts = np.arange(len(self.rows)) + 1
        stops = np.minimum(starts + self._reach, len(self.rows))
        return np.column_stack([self.rows, starts, stops]), self.rows

    def around(self, row: int) -> Ints:
        """All the partners of a state."""
        place = self._place[row]
        return self.rows[max(place - self._reach, 0) : place + self._reach + 1]

    def pairs(self) -> tuple[Ints, Ints]:
        spans, pool = self.spans()
        partners = [pool[start:stop] for _, start, stop in spans.tolist()]
        return np.repeat(spans[:, 0], spans[:, 2] - spans[:, 1]), np.concatenate(partners)


class Greedy:
    """Merges a partition, as far as `objection` allows, among the pairs that `neighbours` gives."""

    def __init__(
        self,
        partition: Partition,
        objection: Objection,
        neighbours: Callable[[Partition], Neighbours] = Neighbours,
    ) -> None:
        self._partition, self._objection, self._neighbours = partition, objection, neighbours
        self._refused: defaultdict[int, list[int]] = defaultdict(list)
        self._goal: int | None = None
        self._budget = 0
        self.refusal = ""
        """What was wrong with the best merge since the last that was taken."""

    def run(self, goal: int | None) -> None:
        """Merge down to `goal` states or, without one, while that shortens the description.

        A machine without counts has no description length: there a merge pays if it loses nothing.
        """
        self._goal = goal
        with progress.task("Merging") as advance:
            while not self._done() and self._scan(advance):
                pass

    def _scan(self, advance: progress.Advance) -> bool:
        """A large machine is scanned in haste, without its long closures, unless a goal needs them.

        Returns whether to scan again.
        """
        patient = patience(self._partition)
        self._budget = min(max(_HASTE // self._partition.size, _LEAST_UNIONS), patient)
        if self._scan_and_merge(advance):
            return True
        if self._goal is None or self._done() or self.refusal or self._budget == patient:
            return False
        self._budget = patient
        return self._scan_and_merge(advance)

    def _done(self) -> bool:
        return self._partition.size <= (self._goal or 1)

    def _scan_and_merge(self, advance: progress.Advance) -> bool:
        """Take the offers of one scan, best first. Returns whether to scan again."""
        partition = self._partition
        neighbours = self._neighbours(partition)
        spans, pool = neighbours.spans()
        offers = partition.offers(spans, pool, self._terms())
        before, refusals = partition.size, 0
        leeway = 1.0 if neighbours.complete else _STALE
        while offers and refusals < _REFUSALS and not self._done():
            rate, a, b = heapq.heappop(offers)
            if partition.find(a) != a:
                continue
            now, b = self._best(a, np.array([partition.find(b)]))
            renewed = [a]
            if b >= 0 and now <= rate * leeway + _ROUNDING * partition.total:
                if self._merge(a, b):
                    advance(1)
                    if partition.size <= _EXACT or self._done():
                        break
                    renewed, refusals = list(partition.joined()), 0
                else:
                    refusals += 1
            for row in renewed:
                self._offer(offers, row, neighbours.around(row))
        if not neighbours.complete and (self._goal is None or refusals == _REFUSALS):
            return partition.size < (1 - _WORTH_A_SCAN) * before
        return partition.size < before

    def _offer(self, offers: list[Offer], row: int, partners: Ints) -> None:
        rate, partner = self._best(row, partners)
        if partner >= 0:
            heapq.heappush(offers, (rate, row, partner))

    def _best(self, row: int, partners: Ints) -> tuple[float, int]:
        if row in self._refused:
            partners = partners[~np.isin(partners, self._refused[row])]
        return self._partition.best_partner(row, partners, self._terms())

    def _terms(self) -> Terms:
        partition, free = self._partition, self._goal is None
        rate = _ROUNDING if free and not partition.counted else math.inf
        wanted = partition.size - (self._goal or 0)  # removing more than these earns nothing
        return Terms(rate, wanted, free and partition.counted, self._budget)

    def _merge(self, a: int, b: int) -> bool:
        self._partition.merge(a, b, "lose least")
        objection = self._objection(self._partition, bool(self.refusal))
        if not objection:
            self.refusal = ""
            return True
        self._partition.undo()
        self._refused[a].append(b)
        self._refused[b].append(a)
        self.refusal = self.refusal or f"the best merge {objection}"
        return False
