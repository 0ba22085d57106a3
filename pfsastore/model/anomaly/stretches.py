"""From scores to the stretches that earned them."""

import itertools
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from pfsastore import progress
from pfsastore.arrays import Array, Floats, Ints, spans
from pfsastore.data.dataset import Dataset
from pfsastore.data.symbols import Symbols
from pfsastore.model.anomaly.calibration import LONG, channels_of
from pfsastore.model.anomaly.gauges import Band, Gauge, Means
from pfsastore.model.anomaly.watcher import PIECE, Found, Watcher, within
from pfsastore.symbolize.base import as_signal

_NEAR = 32  # below the threshold, one score in this many is kept


class Rule(NamedTuple):
    channel: int | None
    gauge: Gauge
    kind: str
    band: Band | None


class Hits(NamedTuple):
    """The windows `starts:stops` of a rule's own series, and their scores."""

    starts: Ints
    stops: Ints
    scores: Floats


class Stretch(NamedTuple):
    """Samples `start:stop`. The rule's own series scored worst at `peak`."""

    start: int
    stop: int
    score: float
    rule: Rule
    peak: slice


class Scan:
    """Data under a watcher. It keeps the scores above a threshold, and with `near` some below."""

    def __init__(
        self, watcher: Watcher, dataset: Dataset, symbols: Symbols, threshold: float, near: bool
    ) -> None:
        self.dataset, self.symbols, self.thresholds = dataset, symbols, watcher.thresholds
        self.bits, self.rows = np.empty(len(symbols)), np.empty(len(symbols), np.int32)
        self.channels = list(channels_of(dataset)) if self.thresholds.channels else []
        self._excused = np.empty(len(symbols), bool)
        self._threshold, self._near = threshold, near
        self._lead = int(symbols.origins[0])  # the samples that a symbol sees before its own
        self._pieces: dict[Rule, list[Hits]] = {}
        self._scan(watcher)
        self._hits = {
            rule: Hits(*map(np.concatenate, zip(*pieces, strict=True)))
            for rule, pieces in self._pieces.items()
        }

    def _scan(self, watcher: Watcher) -> None:
        codes, n = self.symbols.codes, len(self.dataset.values) * bool(self.channels)
        values = as_signal(self.dataset).values if n else self.dataset.values
        with progress.task("Scoring", len(codes) + n) as advance:
            for start, stop in spans(len(codes), PIECE):
                breaks = within(self.symbols.starts[1:], start, stop)
                at = slice(start, stop)
                self.bits[at], self.rows[at], self._excused[at], found = watcher.symbols(
                    codes[at], breaks
                )
                self._keep(found, start, self.symbols.starts)
                advance(stop - start)
            for start, stop in spans(n, PIECE):
                breaks = within(self.dataset.offsets[1:], start, stop)
                self._keep(watcher.values(values[start:stop], breaks), start, self.dataset.offsets)
                advance(stop - start)

    def _keep(self, found: Iterable[Found], first: int, sequences: Ints) -> None:
        for channel, gauge, (kind, scores, lengths, band) in found:
            places = np.flatnonzero(scores > self._threshold)
            if self._near:
                places = np.union1d(places, _local_peaks(scores))
            stops = first + places + 1
            starts = stops - (lengths if isinstance(lengths, int) else lengths[places])
            starts = np.maximum(starts, sequences[np.searchsorted(sequences, stops) - 1])
            hits = Hits(starts, stops, scores[places])
            self._pieces.setdefault(Rule(channel, gauge, kind, band), []).append(hits)

    def series(self, rule: Rule, span: slice) -> Floats:
        """The values that a rule judged."""
        if rule.channel is not None:
            return np.asarray(self.channels[rule.channel][span], np.float64)
        return np.where(self._excused[span], np.nan, self.bits[span])

    def flagged(self) -> list[list[Stretch]]:
        """The stretches above the threshold, in groups of those less than a window apart."""
        found = [stretch for item in self._hits.items() for stretch in self._joined(*item)]
        bounds = self.dataset.offsets.tolist()
        reach = self.thresholds.window * self.thresholds.stride
        groups: list[list[Stretch]] = []
        limit = stop = 0
        for stretch in sorted(found, key=lambda stretch: stretch.start):
            if not groups or stretch.start >= min(stop + reach, limit):
                groups.append([])
                stop, limit = 0, bounds[bisect_right(bounds, stretch.start)]
            groups[-1].append(stretch)
            stop = max(stop, stretch.stop)
        return groups

    def runners_up(self, flagged: list[list[Stretch]]) -> Iterator[Stretch]:
        """Stretches below the threshold, worst first, each a long window away from any worse."""
        reach = LONG * self.thresholds.window * self.thresholds.stride
        taken = np.zeros(len(self.dataset.values), bool)
        for stretch in (stretch for group in flagged for stretch in group):
            taken[max(0, stretch.start - reach) : stretch.stop + reach] = True
        rules, hits = list(self._hits), list(self._hits.values())
        if not rules:
            return
        which = np.repeat(np.arange(len(rules)), [len(part.scores) for part in hits])
        every = Hits(*map(np.concatenate, zip(*hits, strict=True)))
        for i in np.argsort(-every.scores, kind="stable").tolist():
            rule, peak = rules[which[i]], slice(int(every.starts[i]), int(every.stops[i]))
            if every.scores[i] <= self._threshold and not taken[self._samples(rule, peak)].any():
                stretch = self._stretch(rule, peak, peak, peak, every.scores[i])
                taken[max(0, stretch.start - reach) : stretch.stop + reach] = True
                yield stretch

    def _joined(self, rule: Rule, hits: Hits) -> Iterator[Stretch]:
        starts, stops, scores = (column[hits.scores > self._threshold] for column in hits)
        if not len(scores):
            return
        sequences = self.symbols.starts if rule.channel is None else self.dataset.offsets
        apart = starts[1:] >= stops[:-1] + (self.thresholds.window if _is_point(rule) else 0)
        apart |= np.diff(np.searchsorted(sequences, stops)) > 0
        cuts = [0, *(np.flatnonzero(apart) + 1).tolist(), len(scores)]
        for first, end in itertools.pairwise(cuts):
            worst = first + int(scores[first:end].argmax())
            opening, peak, closing = (
                slice(int(starts[i]), int(stops[i])) for i in (first, worst, end - 1)
            )
            yield self._stretch(rule, opening, peak, closing, scores[worst])

    def _stretch(
        self, rule: Rule, opening: slice, peak: slice, closing: slice, score: float
    ) -> Stretch:
        """The first and last windows hold normal values too, which are trimmed off."""
        start, stop = opening.start, closing.stop
        if rule.band is not None and not _is_point(rule):
            first, last, slack = _core(self._pull(rule, peak))
            before = slice(start, min(opening.stop - 1, peak.start + first))
            after = slice(max(closing.start + 1, peak.start + last), stop)
            start += _normal_lead(self._pull(rule, before), slack)
            stop -= _normal_lead(self._pull(rule, after)[::-1], slack)
        samples = self._samples(rule, slice(start, stop))
        return Stretch(samples.start, samples.stop, float(score), rule, peak)

    def _pull(self, rule: Rule, span: slice) -> Floats:
        """How far each value pulls its window towards the fence."""
        assert isinstance(rule.gauge, Means)
        assert rule.band is not None
        excess = rule.gauge.excess(self.series(rule, span))
        return excess if rule.band.fence > rule.band.zero else -excess

    def _samples(self, rule: Rule, span: slice) -> slice:
        if rule.channel is not None:
            return span
        first, last = self.symbols.samples(np.array([span.start, span.stop - 1])).tolist()
        bounds = self.dataset.offsets
        start = min(first - self._lead, len(self.dataset.values) - 1)
        return slice(start, min(last + 1, int(bounds[np.searchsorted(bounds, start, "right")])))


def _is_point(rule: Rule) -> bool:
    return rule.band is not None and rule.band.window == 1


def _normal_lead(pull: Floats, slack: float) -> int:
    """How many values come before a fault that follows these, by Page's cumulative sum."""
    return int(np.argmin(np.append(0.0, np.cumsum(pull - slack))))


def _core(pull: Floats) -> tuple[int, int, float]:
    """The start and stop of the part of a window that pulls hardest, and half its mean pull."""
    start, stop = 0, len(pull)
    for _ in range(3):
        slack = max(float(pull[start:stop].mean()), 0.0) / 2
        sums = np.append(0.0, np.cumsum(pull - slack))
        stop = int(np.argmax(sums[1:] - np.minimum.accumulate(sums[:-1]))) + 1
        start = int(np.argmin(sums[:stop]))
    return start, stop, slack


def _local_peaks(scores: Floats) -> Array:
    padded = np.zeros(-(-len(scores) // _NEAR) * _NEAR)
    np.fmax(scores, 0.0, out=padded[: len(scores)])
    places = padded.reshape(-1, _NEAR).argmax(axis=1) + np.arange(0, len(padded), _NEAR)
    return np.asarray(places[padded[places] > 0])
