"""Merge by the least likelihood lost for each state removed, forced merges included."""

import heapq
import math

import numpy as np

from pfsastore import progress
from pfsastore.arrays import Ints
from pfsastore.learning.description import prices
from pfsastore.learning.merge import closure
from pfsastore.learning.merge.merger import Merger, Yardstick
from pfsastore.lineage.recorder import Recorder

_EXACT = 32  # up to this many states, every pair is tried again after every merge
_SCAN = 1_500_000  # pairs times symbols in one scan; past it, only similar states are paired
_LEAST_PARTNERS = 24
_NO_LOSS = 1e-13


def merge_least_loss(
    recorder: Recorder,
    yardstick: Yardstick | None,
    *,
    eta: float | None = None,
    max_states: int | None = None,
) -> None:
    """Take the merges that shorten the description; then go on down to `max_states`, or, without
    it, as far as `eta` allows. No merge may take d to `eta`.

    A machine without counts has no description length: there the merges that lose nothing are free.
    """
    merger = Merger(recorder, yardstick)
    with progress.task("Merging") as advance:
        search = _Search(merger, eta, advance)
        search.run(None)
        if max_states is not None and len(merger.state_of) > max_states:
            search.run(max_states)
            merger.require(max_states, search.refusal)
            search.run(None)
            return merger.finish(f"max_states {max_states} is met{search.next_best()}")
        if eta is not None and max_states is None:
            search.run(1)
    if len(merger.state_of) == 1:
        return merger.finish("one state is left")
    return merger.finish(search.refusal or f"no merge pays for itself{search.next_best()}")


class _Search:
    """Greedy merging. Each state offers its best partner; an offer is checked when it is due."""

    def __init__(self, merger: Merger, eta: float | None, advance: progress.Advance) -> None:
        self._merger, self._eta, self._advance = merger, eta, advance
        self._n_symbols = len(merger.start.alphabet)
        self._prices = prices(self._n_symbols)
        self._total = float(merger.start.flows.sum())
        self._goal: int | None = None
        self._order = np.arange(merger.start.n_states)
        self._place = self._order.copy()
        self._reach = 0
        self.refusal = ""

    def run(self, goal: int | None) -> None:
        """Merge down to `goal` states or, without one, while merging pays."""
        self._goal = goal
        while len(self._merger.state_of) > (goal or 1) and self._take(self._scan()):
            pass

    def _scan(self) -> list[tuple[float, int, int]]:
        rows = np.array(list(self._merger.state_of))
        self._reach = max(_SCAN // (len(rows) * (self._n_symbols + 2)), _LEAST_PARTNERS)
        self._order = rows if self._reach >= len(rows) else self._alike(rows)
        self._place[self._order] = np.arange(len(rows))
        offers = [
            self._offer(row, self._order[i + 1 : i + 1 + self._reach])
            for i, row in enumerate(self._order.tolist())
        ]
        return sorted(offer for offer in offers if offer[2] >= 0)

    def _alike(self, rows: Ints) -> Ints:
        """An order in which states with the same likeliest symbol and target are neighbours."""
        flows, delta, links, _ = self._merger.arrays
        likeliest = flows[rows, :-1].argmax(axis=1)
        targets = np.maximum(delta[rows, likeliest], 0)
        while (links[targets, 0] != targets).any():
            targets = links[targets, 0]
        share = flows[rows, likeliest] / np.maximum(flows[rows, -1], 1e-300)
        return rows[np.lexsort((share, targets, likeliest))]

    def _offer(self, row: int, partners: Ints) -> tuple[float, int, int]:
        size = len(self._merger.state_of)
        free = self._goal is None
        must_pay = free and self._merger.start.counts is not None
        rate, partner = closure.best_partner(
            *self._merger.arrays,
            row,
            partners,
            _NO_LOSS if free and not must_pay else math.inf,
            size - (self._goal or 0),
            self._prices,
            must_pay,
        )
        return rate, row, partner

    def _near(self, row: int) -> Ints:
        place = self._place[row]
        return self._order[max(place - self._reach, 0) : place + self._reach + 1]

    def _take(self, offers: list[tuple[float, int, int]]) -> bool:
        """Take offers, best first. Returns whether any was taken."""
        merger, taken, self.refusal = self._merger, False, ""
        while offers and len(merger.state_of) > (self._goal or 1):
            rate, a, b = heapq.heappop(offers)
            if a not in merger.state_of:
                continue
            now = self._offer(a, np.array([merger.find(b)]))
            if now[2] < 0 or now[0] > rate + _NO_LOSS * self._total:
                renewed = [a]
            elif renewed := self._merge(a, now[2]):
                taken = True
                if len(merger.state_of) <= _EXACT:
                    break
            if len(merger.state_of) > (self._goal or 1):
                for offer in (self._offer(row, self._near(row)) for row in renewed):
                    if offer[2] >= 0:
                        heapq.heappush(offers, offer)
        return taken

    def _merge(self, a: int, b: int) -> list[int]:
        """Merge unless d forbids it. Returns the rows of the new states."""
        merger = self._merger
        merger.attempt(a, b)
        distance, fault = merger.check(self._eta, quickly=bool(self.refusal))
        if fault:
            self.refusal = self.refusal or f"the best merge, of {merger.pair()}, {fault}"
            merger.undo()
            return []
        loss = merger.loss / self._total
        self._advance(1)
        return list(
            merger.keep(f"lose least: {loss:.3g} bits a symbol", distance, loss=round(loss, 10))
        )

    def next_best(self) -> str:
        """The best merge that was not taken, for the stop reason."""
        merger = self._merger
        rows, rate, pair = np.array(list(merger.state_of)), math.inf, None
        if self._reach < len(rows):
            rows = self._alike(rows)
        for i, row in enumerate(rows.tolist()):
            partners = rows[i + 1 : i + 1 + self._reach]
            found = closure.best_partner(
                *merger.arrays, row, partners, rate, len(rows), self._prices, False
            )
            if found[1] >= 0:
                rate, pair = found[0], (row, found[1])
        if pair is None:
            return ""
        merger.attempt(*pair)
        text = (
            f"; the best, of {merger.pair()}, would remove {merger.unions} and lose "
            f"{merger.loss / self._total:.3g} bits a symbol"
        )
        merger.undo()
        return text
