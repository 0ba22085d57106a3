"""The greedy merge loop: the least likelihood lost for each state removed, forced merges included.

Each state offers its best partner. An offer may go stale, so it is checked again when it is due.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from pfsastore import progress
from pfsastore.arrays import Floats, Ints
from pfsastore.compiled import ZERO, kernel
from pfsastore.learning.description import count_bits, size_bits
from pfsastore.learning.merge import closure
from pfsastore.learning.merge.closure import EMITTED, FLOW, PARENT, REMOVED, WIDTH, X_LOG_X, Forest
from pfsastore.learning.merge.partition import Partition

_EXACT = 32  # up to this many states, a scan is so quick that each merge gets a new one
_SCAN = 70_000  # pairs times transitions in one scan; fifteen times as many predicted no better
_LEAST_PARTNERS = 4  # on a million characters of code, six times as many predicted no better
_REFUSALS = 200  # in a row; offers come best first, so the rest would hardly fare better
_WORTH_A_SCAN = 0.03  # of a large machine's states; each scan finds far fewer than the last
_STALE = 2.0  # where not all pairs are tried anyway, an offer stands until its rate has doubled
_HASTE = 2_000_000  # unions in a hasty scan
_LEAST_UNIONS = 64  # for one state; on source code, five hundred times as many changed nothing
_PATIENCE = 1024  # unions that one state's trials may take, beyond two total collapses
_ROUNDING = 1e-13  # bits a symbol; a loss this small is none
_MARGIN = 4.0  # bits; a merge may save a little more than the price of one of its rows
_GRACE = 8  # a costly first union may be made up for by about this many cheap ones that it forces
_AT_ONCE = 256  # offers made in one call of the kernel, which bounds the wait for Ctrl-C

Objection = Callable[[Partition, bool], str]
"""Says what is wrong with the latest merge, if anything. The flag allows a rough answer."""


class Neighbours:
    """Which states to try together: all, or in a large machine those whose rows are alike."""

    rows: Ints
    partners: Ints
    """For each of `rows`, the rows to try it with. A negative number is none."""
    complete: bool
    """Whether every pair is tried."""

    def __init__(self, partition: Partition, work: int = _SCAN) -> None:
        rows = partition.rows()
        size = partition.forest.links[rows, WIDTH].sum() + 2 * len(rows)
        reach = min(max(work // size, _LEAST_PARTNERS), len(rows) // 2)
        self.complete = bool(reach == len(rows) // 2)
        if not self.complete:  # by the likeliest symbol, its target and its probability
            edges = partition.edges()
            order = np.lexsort((edges.symbols, -edges.flows, edges.sources))
            best = order[np.searchsorted(edges.sources, np.arange(len(rows)))]
            share = edges.flows[best] / np.maximum(partition.visits(rows), 1e-300)
            rows = rows[np.lexsort((share, edges.targets[best], edges.symbols[best]))]
        later = np.arange(len(rows))[:, None] + np.arange(1, reach + 1)
        self.rows, self.partners = rows, rows.take(later, mode="wrap")

    def pairs(self) -> tuple[Ints, Ints]:
        return self.rows.repeat(self.partners.shape[1]), self.partners.ravel()


class _Offers(NamedTuple):
    """Each state's best merge, in the order of some `Neighbours`."""

    rows: Ints
    partners: Ints
    complete: bool
    places: Ints
    """Where each row of the partition stands in `rows`."""
    best: Ints
    """The column of the best partner."""
    rates: Floats
    """A tournament tree, whose second half holds each offer's loss for each state removed. That is
    infinite for no offer, and minus infinity for one that is yet to be made."""


class Greedy:
    """Merges a partition, as far as `objection` allows, among the pairs that `neighbours` gives."""

    def __init__(
        self,
        partition: Partition,
        objection: Objection = lambda *_: "",
        neighbours: Callable[[Partition], Neighbours] = Neighbours,
    ) -> None:
        self._partition, self._objection, self._neighbours = partition, objection, neighbours
        self._refused: list[tuple[int, int]] = []
        self.refusal = ""
        """What was wrong with the best merge since the last that was taken."""

    def run(self, goal: int | None) -> None:
        """Merge down to `goal` states or, without one, while that shortens the description.

        A machine without counts has no description length: there a merge pays if it loses nothing.
        A large machine is scanned in haste, without its long closures, unless a goal needs them.
        """
        partition, patient = self._partition, _PATIENCE + 2 * len(self._partition.forest.links)
        with progress.task("Merging") as advance:
            while partition.size > (goal or 1):
                hasty = min(max(_HASTE // partition.size, _LEAST_UNIONS), patient)
                if self._scan(goal, hasty, advance):
                    continue
                needed = goal is not None and partition.size > goal and not self.refusal
                if not (needed and hasty < patient and self._scan(goal, patient, advance)):
                    return

    def peek(self) -> tuple[int, int] | None:
        """The two rows whose merge loses least, whether or not it pays, where all can be tried."""
        offers, budget = self._offers(), _LEAST_UNIONS + 2 * self._partition.size
        return self._next(offers, 1, budget, 1.0, 0) if offers.complete else None

    def _scan(self, goal: int | None, budget: int, advance: progress.Advance) -> bool:
        """Take the offers of one scan, best first. Returns whether to scan again."""
        partition, offers = self._partition, self._offers()
        before, refusals, joined = partition.size, 0, 0
        complete = offers.complete
        while refusals < _REFUSALS and partition.size > (goal or 1):
            pair = self._next(offers, goal, budget, 1.0 if complete else _STALE, joined)
            if pair is None:
                break
            joined = partition.merge(*pair, "lose least").removed
            if objection := self._objection(partition, bool(self.refusal)):
                partition.undo()
                self._refused.append(pair)
                _strike_out(offers, *pair)
                self.refusal = self.refusal or f"the best merge {objection}"
                refusals, joined = refusals + 1, 0
                continue
            self.refusal, refusals = "", 0
            advance(1)
            if partition.size <= _EXACT:
                if not complete:
                    return True
                offers.rates[:] = -np.inf
        if complete and partition.size <= _EXACT and not refusals:
            return False  # every offer was fresh
        if not complete and (goal is None or refusals == _REFUSALS):
            return partition.size < (1 - _WORTH_A_SCAN) * before
        return partition.size < before

    def _offers(self) -> _Offers:
        neighbours = self._neighbours(self._partition)
        rows, places = neighbours.rows, np.full(len(self._partition.forest.links), -1)
        places[rows] = np.arange(len(rows))
        best, rates = np.zeros_like(rows), np.full(2 * len(rows), -np.inf)
        offers = _Offers(rows, neighbours.partners, neighbours.complete, places, best, rates)
        for a, b in self._refused:
            _strike_out(offers, a, b)
        return offers

    def _next(
        self, offers: _Offers, goal: int | None, budget: int, leeway: float, joined: int
    ) -> tuple[int, int] | None:
        partition, free = self._partition, goal is None
        ceiling = _ROUNDING if free and not partition.counted else math.inf
        wanted = partition.size - (goal or 0)  # removing more than these earns nothing
        terms = ceiling, wanted, free and partition.counted, budget
        state = partition.forest, partition.unions, offers
        while offers.rates[1] < math.inf or joined:
            a, b = _best_offer(*state, joined, terms, leeway, _ROUNDING * partition.total)
            if b >= 0:
                return int(a), int(b)
            joined = 0
        return None


def _strike_out(offers: _Offers, a: int, b: int) -> None:
    for row, other in (a, b), (b, a):
        partners = offers.partners[offers.places[row]]
        partners[(partners == other) & (offers.places[row] >= 0)] = -1


_Terms = tuple[float, int, bool, int]
"""The most that a merge may lose for each state removed; how many of those count; whether it must
shorten the description; and the unions that one state's trials may take."""


def _steps(forest: Forest, done: int, offers: _Offers, *_: Any) -> int:
    due = np.count_nonzero(offers.rates[len(offers.rows) :] == -np.inf)
    return int(min(due + 3, _AT_ONCE) * offers.partners.shape[1]) * closure.steps(forest)


@kernel(steps=_steps, inline=True)
def _best_offer(
    forest: Forest,
    done: int,
    offers: _Offers,
    joined: int,
    terms: _Terms,
    leeway: float,
    rounding: float,
) -> tuple[int, int]:
    """The best offer that still stands, or -1 if none is left or it is time to pause.

    The classes that the last `joined` unions made offer anew, as does a state whose offer is stale.
    """
    links, (rows, partners, _, places, best, rates) = forest.links, offers
    n = len(rows)
    for entry in range(done - joined, done):
        _post(rates, places[closure.find(links, links[entry, REMOVED])], -np.inf)
    for _turn in range(min(_AT_ONCE, 1 + _HASTE // terms[3])):
        if rates[1] == np.inf:
            break
        node = 1
        while node < n:
            node = 2 * node + (rates[2 * node + 1] < rates[2 * node])
        place, rate = node - n, np.inf
        a, own = rows[place], partners[place]
        if links[a, PARENT] == a:
            _follow_merges(links, own)
            if rates[node] > -np.inf:
                offered = own[best[place] : best[place] + 1]
                now = _best_partner(forest, done, a, offered, terms)[0]
                if now <= rates[node] * leeway + rounding:
                    return a, offered[0]
            rate, best[place] = _best_partner(forest, done, a, own, terms)
        _post(rates, place, rate)
    return -1, -1


@kernel(inline=True)
def _post(rates: Floats, place: int, rate: float) -> None:
    node = len(rates) // 2 + place
    rates[node] = rate
    while node > 1:
        node //= 2
        rates[node] = min(rates[2 * node], rates[2 * node + 1])


@kernel(inline=True)
def _follow_merges(links: Ints, partners: Ints) -> None:
    """Replace each partner that has been merged by its class, unless that is listed already."""
    for i in range(len(partners)):
        if partners[i] >= 0 and links[partners[i], PARENT] != partners[i]:
            root = closure.find(links, partners[i])
            for other in partners:
                root = -1 if other == root else root
            partners[i] = root


@kernel(inline=True)
def _best_partner(
    forest: Forest, done: int, a: int, partners: Ints, terms: _Terms
) -> tuple[float, int]:
    """The least loss for each state removed by a merge with `a`, and which partner gives it.

    Most long closures collapse the machine, so past the budget of unions none is followed.
    """
    links, flows, (ceiling, most, must_pay, budget) = forest.links, forest.flows, terms
    if must_pay:  # a merge saves about what it costs to state a row, beyond the row's likelihood
        price = size_bits(flows[a, FLOW], links[a, EMITTED], forest.prices) - flows[a, X_LOG_X]
        for i in range(links[a, WIDTH]):
            cell = forest.cells[a, forest.symbols[a, i]]
            if flows[cell, FLOW] > 0:
                price += count_bits(flows[cell, FLOW], forest.prices) + flows[cell, X_LOG_X]
        ceiling = price + _MARGIN
    least, best = np.inf, 0
    grace = 1 if must_pay else _GRACE  # with more, those that pay gave no shorter machines
    for i in range(len(partners)):
        b, longest = partners[i], max(budget, _GRACE)
        if b < 0 or b == a:
            continue
        unions, loss, _ = closure.close(
            forest, done, a, b, ceiling, ceiling * grace, longest, closure.UNPRICED
        )
        closure.undo(forest, done, unions)
        budget -= unions
        rate = loss / max(min(unions, most), 1)
        better = rate <= ceiling and rate < least
        if better and must_pay:
            better = closure.close(forest, done, a, b, 0.0, np.inf, ZERO, must_pay)[2] > 0
            closure.undo(forest, done, unions)
        if better:
            least, ceiling, best = rate, rate, i
    return least, best
