"""Reduce a `dwell` or `runs` machine while its forecasts stay as good.

The metric d looks eight symbols ahead and is blind to long stays, so here it is only a further
bound. Merging two states of one chain folds the rest of the chain into a loop, and merging states
of two chains zips the chains together. The merges tried are therefore of two kinds: a state with
the next in its chain, which starts the pool earlier, and two states with the same symbol and time,
which forgets a difference in their contexts.
"""

import heapq
import math

import numpy as np

from pfsastore import progress
from pfsastore.arrays import Ints
from pfsastore.automaton.machine import Machine
from pfsastore.data.symbols import Symbols
from pfsastore.learning.dwell.shrink_accuracy import ALLOWED, HORIZON, Accuracy
from pfsastore.learning.merge import closure
from pfsastore.learning.merge.least_loss import merge_least_loss
from pfsastore.learning.merge.merger import Merger, Yardstick
from pfsastore.lineage.recorder import Recorder
from pfsastore.model.model import Model

_ENTROPY = 0.1  # the share by which the entropy rate may rise, beyond _STATE_BITS a state removed
_STATE_BITS = 4.0
_PARTNERS = 32
_FOLDS = 2_000  # tried in one scan, since each may run the length of a chain
_REFUSALS = 200

Offer = tuple[float, int, int]


def shrink(
    recorder: Recorder,
    model: Model,
    symbols: Symbols | None,
    *,
    eta: float | None,
    max_states: int | None,
    against: Yardstick,
) -> None:
    """Merge by least likelihood lost for each state removed, as far as the accuracy allows.

    With `max_states`, merging ends as soon as that is met, and goes on at any cost until it is.
    """
    merger = Merger(recorder, against)
    search = _Search(merger, Accuracy(model, symbols), eta, max_states or 1)
    with progress.task("Merging") as advance:
        while not search.done and search.take(search.offers(), advance):
            pass
    if max_states is None:
        merger.finish(search.refusal or "no two states are left that could merge")
    elif search.done:
        merger.finish(f"max_states {max_states} is met")
    else:
        merger.finish()
        merge_least_loss(recorder, against, eta=eta, max_states=max_states)


def _places(machine: Machine) -> tuple[Ints, Ints]:
    """Each state's symbol, and the least time in it: the way in that most of its flow takes."""
    rows, codes = np.nonzero(machine.delta >= 0)
    arriving = np.zeros(machine.delta.shape)
    np.add.at(arriving, (machine.delta[rows, codes], codes), machine.flows[rows, codes] + 1e-12)
    symbol, elapsed = arriving.argmax(axis=1), np.zeros(machine.n_states, np.int64)
    changes = codes != symbol[rows]
    reached, time = np.unique(machine.delta[rows[changes], codes[changes]]), 1
    while len(reached):
        elapsed[reached], time = time, time + 1
        reached = np.unique(machine.delta[reached, symbol[reached]])
        reached = reached[(reached >= 0) & (elapsed[reached] == 0)]
    return symbol, elapsed


class _Search:
    def __init__(self, merger: Merger, accuracy: Accuracy, eta: float | None, goal: int) -> None:
        self._merger, self._accuracy, self._eta, self._goal = merger, accuracy, eta, goal
        self._symbol, self._elapsed = _places(merger.start)
        self._total = float(merger.start.flows.sum())
        self._spare_bits = _ENTROPY * merger.start.entropy_rate * self._total
        self._state_bits = 0.0 if merger.start.counts is None else _STATE_BITS
        self._refused: set[tuple[int, int]] = set()
        self.refusal = ""

    @property
    def done(self) -> bool:
        return len(self._merger.state_of) <= self._goal

    def _rate(self, a: int, b: int) -> float:
        """The bits lost for each state removed; infinite if that is more than may be lost."""
        merger, n = self._merger, len(self._merger.state_of)
        most = self._spare_bits + self._state_bits * n
        flows, delta, links, pending = merger.arrays
        unions, loss = closure.close(flows, delta, links, pending, a, b, most, 1, -1)
        merger.unions = unions
        merger.undo()
        affordable = unions and loss <= self._spare_bits + self._state_bits * unions
        return loss / min(unions, n - self._goal) if affordable else math.inf

    def offers(self) -> list[Offer]:
        """Chains are zipped from times 1, 2, 4, ... on, each with the most visited others."""
        merger = self._merger
        rows = np.array(list(merger.state_of))
        rows = rows[np.argsort(-merger.flows[rows, -1], kind="stable")]
        following = merger.start.delta[rows, self._symbol[rows]]
        pairs = [(a, b) for a, b in zip(rows.tolist(), following.tolist(), strict=True) if b >= 0]
        pairs = pairs[:: -1 - len(pairs) // _FOLDS]
        twins: dict[tuple[int, int], list[int]] = {}
        for row in rows[self._elapsed[rows] & (self._elapsed[rows] - 1) == 0].tolist():
            others = twins.setdefault((self._symbol[row], self._elapsed[row]), [])
            pairs += [(row, other) for other in others[:_PARTNERS]]
            others.append(row)
        offers = [(self._rate(a, b), a, b) for a, b in pairs if (a, b) not in self._refused]
        return sorted(offer for offer in offers if offer[0] < math.inf)

    def take(self, offers: list[Offer], advance: progress.Advance) -> bool:
        """Take offers, best first, until many in a row fail. Returns whether any was taken."""
        taken, refusals = False, 0
        while offers and not self.done and refusals < _REFUSALS:
            _, a, b = heapq.heappop(offers)
            rate = self._rate(a, b)
            if rate == math.inf:
                continue
            if offers and rate > offers[0][0] * 1.05 + 1e-9:
                heapq.heappush(offers, (rate, a, b))
            elif self._merge(self._merger.find(a), self._merger.find(b)):
                taken, refusals, self.refusal = True, 0, ""
                advance(1)
            else:
                self._refused.add((a, b))
                refusals += 1
        if not self.refusal and not self.done:
            self.refusal = "every other merge loses too much accuracy or likelihood"
        return taken

    def _merge(self, a: int, b: int) -> bool:
        merger = self._merger
        merger.attempt(a, b)
        lost = self._accuracy.lost(*merger.tables()[:2], self._merged_rows())
        distance, fault = None, f"would cost too much accuracy within {HORIZON} steps"
        if lost <= ALLOWED:
            distance, fault = merger.check(self._eta, quickly=bool(self.refusal))
        if fault:
            self.refusal = self.refusal or f"the best merge, of {merger.pair()}, {fault}"
            merger.undo()
            return False
        self._spare_bits += self._state_bits * merger.unions - merger.loss
        loss = merger.loss / self._total
        merger.keep(f"lose {loss:.3g} bits a symbol and keep the accuracy", distance, loss=loss)
        return True

    def _merged_rows(self) -> Ints:
        parents = self._merger.links[: self._merger.start.n_states, 0]
        roots = parents
        while (parents[roots] != roots).any():
            roots = parents[roots]
        return np.asarray((np.cumsum(parents == np.arange(len(parents))) - 1)[roots])
