"""How unusual each whole trace is to a model of traces.

An event's rarity is the mean of its bits given the state and given only the event before it. A
step that is new to a deep state but common after that event, as when parallel tasks interleave,
thus counts about half. Among n events one of log2(n) bits is to be expected, so only the bits
beyond that count, and long traces do not rank high for their length. A trace has the sum of those
excesses or, if it has none, its rarest event's shortfall.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from pfsastore.arrays import Array, Floats, Ints, spans
from pfsastore.automaton.filtering import Walker
from pfsastore.data.alphabet import END, Symbol
from pfsastore.data.dataset import Dataset
from pfsastore.data.symbols import GAP, UNKNOWN, Symbols
from pfsastore.model.anomaly.alarms import Anomaly
from pfsastore.model.anomaly.calibration import DROPPED, imagined, longest_traces
from pfsastore.model.anomaly.explaining import case_of, costliest, times_of
from pfsastore.model.anomaly.statistics import edges_at
from pfsastore.model.anomaly.thresholds import fresh_bits
from pfsastore.model.model import Model

FALSE_ALARMS = 0.005
"""The share of a machine's own traces that would be flagged as new data."""
_PAST_LONGEST = 2.5  # times the usual longest trace; a geometric tail seldom reaches so far
_UNSEEN_PAIR = 0.05  # the count that a pair of events gets for never having been seen
_UNCOUNTED = 2.0**30  # the counts that a machine without any is trusted with
_LEAST_LIMIT = 1.0  # bit, for a machine whose traces are all alike
_FEW = 64  # symbols, up to which pricing every pair is faster than finding those that occur
_TRACES, _EVENTS = 50_000, 1 << 20  # the most that are drawn to find the limit


class Verdicts(NamedTuple):
    """The judgement of some traces. Places are those of the codes, which include each END."""

    surprise: Floats
    long: Floats
    worst: Ints
    """The place of each trace's rarest event."""
    events: Floats
    """The score of each place. The rarest event has that of its whole trace."""
    bits: Floats
    rows: Array

    def scores(self, kinds: tuple[str, ...] = ("surprise", "long")) -> Floats:
        """Each trace's score. Length counts only once it is past its limit."""
        long = np.where(self.long > 1, self.long, 0.0) if "surprise" in kinds else self.long
        return np.maximum(self.surprise * ("surprise" in kinds), long * ("long" in kinds))


class CaseJudge:
    """Its limit is what one in 200 of the machine's own traces would pass as new data."""

    def __init__(self, model: Model) -> None:
        self._model = model
        machine = model.machine
        (rows, codes, targets, chances, counts), k = machine.edges, len(machine.alphabet)
        flows, shape = (
            machine.edge_flows * (_UNCOUNTED if counts is None else 1.0),
            (k, machine.n_states),
        )
        self._arrivals = sparse.csr_array((flows, (codes, targets)), shape)
        self._emissions = sparse.csr_array((chances, (codes, rows)), shape)
        self._totals = np.bincount(codes, flows, k)
        self.mean_length = float(self._totals.sum() / max(self._totals[-1], 1.0))
        longest = longest_traces(model)  # an eighth of them, up to four, may be faults
        dropped = DROPPED if counts is None else min(DROPPED, int(self._totals[-1]) // 8)
        self.longest = _PAST_LONGEST * max(longest[: dropped + 1][-1], 1)
        self.limit = self._limit()

    def _limit(self) -> float:
        symbols = imagined(self._model.machine, int(min(_TRACES * self.mean_length, _EVENTS)))
        rows = Walker(self._model.tables).feed(symbols.codes).rows
        bits = fresh_bits(self._model)[edges_at(self._model, rows, symbols.codes)]
        lengths = np.diff(symbols.starts, append=len(symbols))
        rarity = self.rarity(symbols.codes, bits, left_out=1) - np.repeat(np.log2(lengths), lengths)
        scores = totals(rarity, symbols.starts)
        return max(float(np.quantile(scores, 1 - FALSE_ALARMS, method="higher")), _LEAST_LIMIT)

    def rarity(self, codes: Array, bits: Floats, left_out: int = 0) -> Floats:
        """That of each event of some traces, before their length is allowed for."""
        return np.where(codes == GAP, -np.inf, (bits + self._pair_bits(codes, bits, left_out)) / 2)

    def excess(self, codes: Array, rarity: Floats, lengths: Array) -> Floats:
        """The rarity beyond what these lengths explain. An unknown event passes the limit."""
        excess = rarity - np.log2(lengths)
        return np.where(codes == UNKNOWN, np.maximum(excess, self.limit + 1), excess)

    def _pair_bits(self, codes: Array, bits: Floats, left_out: int) -> Floats:
        """The bits of each event given the one before, or `bits` where either is not known."""
        k = len(self._totals)
        before = np.append(k - 1, codes[:-1]).astype(np.int64)
        known = (before >= 0) & (codes >= 0)
        which = (before * k + codes)[known]
        pairs = np.arange(min(k, _FEW) ** 2)
        if k > _FEW:  # too many pairs to price them all
            pairs, which = np.unique(which, return_inverse=True)
        counts = np.empty(len(pairs))
        for start, stop in spans(len(pairs), 1024):
            first, second = np.divmod(pairs[start:stop], k)
            counts[start:stop] = (self._arrivals[first] * self._emissions[second]).sum(axis=1)
        chances = (np.maximum(counts - left_out, 0) + _UNSEEN_PAIR) / (self._totals[pairs // k] + 1)
        result = bits.copy()
        result[known] = -np.log2(chances)[which]
        return result

    def judge(self, symbols: Symbols, running: bool = False) -> Verdicts:
        """`symbols` are in the machine's alphabet.

        `running` cases have not ended. They are not charged for their end, and are expected to grow
        to the mean length at least.
        """
        bits, rows, _ = Walker(self._model.tables).feed(symbols.codes)
        lengths = np.diff(symbols.starts, append=len(symbols))
        expected = np.maximum(lengths, self.mean_length) if running else lengths
        rarity = self.rarity(symbols.codes, bits)
        rarity = self.excess(symbols.codes, rarity, np.repeat(expected, lengths))
        if running:
            ends = symbols.starts + lengths - 1
            rarity[ends], bits[ends] = -np.inf, 0.0
        rarest = np.maximum.reduceat(rarity, symbols.starts)
        places = np.flatnonzero(rarity == np.repeat(rarest, lengths))
        worst = places[np.searchsorted(places, symbols.starts)]
        rarity[worst] = totals(rarity, symbols.starts)
        events = self.scaled(rarity)
        return Verdicts(events[worst], lengths / self.longest, worst, events, bits, rows)

    def scaled(self, rarity: Floats) -> Floats:
        """1 at the limit, and above 0 however ordinary, so that ordinary traces rank too."""
        return np.asarray(np.logaddexp2(0, rarity) / np.logaddexp2(0, self.limit))

    def anomalies(
        self,
        dataset: Dataset,
        symbols: Symbols,
        top: int | None,
        threshold: float,
        kinds: tuple[str, ...],
        running: bool,
    ) -> list[Anomaly]:
        """`symbols` are in the data's own alphabet."""
        verdicts = self.judge(symbols.recoded(self._model.machine.alphabet), running)
        scores = verdicts.scores(kinds)
        order = np.argsort(-scores, kind="stable")
        order = order[: np.count_nonzero(scores > threshold) if top is None else top]
        order = order[scores[order] > 0]
        stops = np.append(symbols.starts[1:], len(symbols))[order] - running
        transitions = costliest(
            self._model.machine,
            symbols,
            lambda places: (verdicts.bits[places], verdicts.rows[places]),
            symbols.starts[order],
            stops,
        )
        found = []
        for i, steps in zip(order.tolist(), transitions, strict=True):
            start, stop = dataset.offsets[i : i + 2].tolist()
            own = {"surprise": verdicts.surprise[i], "long": verdicts.long[i]}
            raised = tuple(k for k in own if k in kinds and own[k] >= min(scores[i], threshold))
            anomaly = Anomaly(
                start,
                stop,
                float(scores[i]),
                raised[0],
                raised,
                self._detail(raised[0], symbols, verdicts, i),
                peak=max(start, min(stop - 1, int(symbols.samples(verdicts.worst[i : i + 1])[0]))),
                **times_of(dataset, start, stop),
                case=case_of(dataset, i),
                transitions=steps,
                ref=self._model.ref,
                digest=self._model.digest,
            )
            found.append(anomaly)
        return found

    def _detail(self, kind: str, symbols: Symbols, verdicts: Verdicts, trace: int) -> str:
        if kind == "long":
            return self.length_detail(verdicts.long[trace])
        worst = int(verdicts.worst[trace])
        event, before = event_at(symbols, worst), event_at(symbols, worst - 1)
        return event_detail(event, before, verdicts.bits[worst])

    def length_detail(self, score: float) -> str:
        events, limit = round(score * self.longest) - 1, int(self.longest) - 1
        return f"The trace has {events:,} events; the limit is {limit:,}."


def event_detail(event: Symbol | None, before: Symbol | None, bits: float) -> str:
    """None stands for an event that is missing, or that the model does not know."""
    what = "The end" if event is END else f"Event {event!r}"
    where = "at the start" if before is END else f"after {before!r}"
    what = "An unknown event" if event is None else what
    where = "after an unknown event" if before is None else where
    return f"{what} {where} costs {bits:.3g} bits."


def totals(rarity: Floats, starts: Ints) -> Floats:
    rarest = np.maximum.reduceat(rarity, starts)
    return np.where(rarest > 0, np.add.reduceat(np.maximum(rarity, 0), starts), rarest)


def event_at(symbols: Symbols, place: int) -> Symbol | None:
    """The symbol at a place among traces, or None if it is missing. END precedes each trace."""
    code = symbols.codes[place]
    return None if code == GAP else symbols.alphabet[code]
