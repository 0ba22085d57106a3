"""`model.anomalies`: the stretches of data that do not look like the training data."""

from bisect import insort
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from pfsastore import limits
from pfsastore.arrays import Array, Floats, Ints
from pfsastore.data.dataset import Dataset
from pfsastore.data.symbols import GAP, Symbols
from pfsastore.errors import DataError, OptionError, option
from pfsastore.model.anomaly.alarms import KINDS, Anomaly, chosen_kinds
from pfsastore.model.anomaly.calibration import DROPPED
from pfsastore.model.anomaly.detector import COLUMNS, LATEST, LEADER, QUIET, SCORE, SEEN
from pfsastore.model.anomaly.explaining import case_of, costliest, detail_of, name_of, times_of
from pfsastore.model.anomaly.monitor import Detector, first_code
from pfsastore.model.anomaly.statistics import LONGEST, MACHINE
from pfsastore.model.anomaly.workspace import BITS, N_KINDS, ROW
from pfsastore.model.encoding import dataset_for, symbols_for
from pfsastore.model.model import Model

_NEAR = 16  # below the threshold, the highest score of every so many samples is kept
_BITS_WEIGHT = 1.2  # a surprisal is bounded, so a fault takes it less far than it takes a size
_DISCOUNT = 0.8  # under 1, so that a fault which fills much of a batch still ranks above a blip
_GROSS = 2  # a score; what lies further out is a fault, however much of a batch it fills


class Stretch(NamedTuple):
    start: int
    stop: int
    peak: int
    rows: slice
    """Those of the scan's results that raised it."""


def anomalies(
    model: Model,
    data: Any,
    *,
    top: int | None = None,
    threshold: float = 1.0,
    kinds: Iterable[str] | None = None,
    running: bool = False,
) -> list[Anomaly]:
    """The stretches that score above `threshold`, or the `top` that stand out most; worst first.

    >>> from pfsastore import learn
    >>> (found,) = anomalies(learn("abc" * 100).model, "abcabcabbcabc")
    >>> found.start, found.stop, found.kind
    (8, 9, 'surprise')
    """
    top = None if top is None else limits.whole("top", top, 1)
    threshold, kinds = limits.real("threshold", threshold), chosen_kinds(kinds)
    dataset = dataset_for(model, data)
    symbols = symbols_for(model, dataset)
    if not len(dataset) or symbols.codes.max(initial=GAP) == GAP:
        raise DataError(
            "The data holds no symbol to judge.",
            "It is empty, all missing, or shorter than the symbolizer's window.",
        )
    if model.machine.traces:
        from pfsastore.model.anomaly.cases import CaseJudge

        return CaseJudge(model).anomalies(dataset, symbols, top, threshold, kinds, running)
    if running:
        raise OptionError(
            "The model is one of a stream, which has no cases that could be running.",
            "Leave out " + option("running") + ".",
        )
    scan = Scan(Detector(model, threshold, kinds), dataset, symbols, top)
    stretches = list(scan.flagged())
    found = scan.described(stretches if top is None else scan.standing_out(stretches, top))
    return sorted(found, key=lambda anomaly: -anomaly.score)


class Scan:
    """Data under the detector. It keeps the results above the threshold and, if the `top` are
    asked for, some below."""

    def __init__(
        self, detector: Detector, dataset: Dataset, symbols: Symbols, top: int | None
    ) -> None:
        self._detector, self._dataset, self._symbols = detector, dataset, symbols
        coded, n = symbols.recoded(detector.model.machine.alphabet), len(dataset.values)
        self._weigh_evidence(coded, top or DROPPED)
        self._evidence, self._bits, self._rows = np.zeros(n), np.empty(n), np.empty(n, np.int32)
        samples, results = [np.zeros(0, np.int64)], [np.zeros((0, COLUMNS))]
        for origin, start, inputs, result in detector.whole(dataset, coded, self._evidence):
            at = slice(start, start + len(inputs))
            self._bits[at], self._rows[at] = inputs[:, BITS], np.nan_to_num(inputs[:, ROW])
            kept = result[:, LATEST] >= 0
            result[kept, LATEST] += origin
            if top:
                worst = np.append(_worst(result), np.zeros(-len(result) % _NEAR))
                kept[worst.reshape(-1, _NEAR).argmax(axis=1) + np.arange(0, len(kept), _NEAR)] = (
                    True
                )
            samples.append(start + np.flatnonzero(kept))
            results.append(result[kept])
        self._samples, self._results = np.concatenate(samples), np.concatenate(results)
        self._channels = np.array([s.channel for s in detector.thresholds.calibration.statistics])
        self._spans = detector.workspace.statistics["span"]

    def _weigh_evidence(self, batch: Symbols, faults: int) -> None:
        """Evidence is in units of each statistic's usual extreme, which is better known than its
        limit. That is widened towards what the statistic reaches in the batch, but for as many
        `faults` as are looked for."""
        detector = self._detector
        thresholds, statistics = detector.thresholds, detector.workspace.statistics
        usual, listed = thresholds.usual, thresholds.calibration.statistics
        measured = thresholds.calibration.of_batch(detector.model, self._dataset, batch)
        common = np.fmax(usual.deviations(measured.without_worst(faults)) / usual.reach, 1)
        common = np.fmin(common, _GROSS * usual.factor)
        reach = usual.reach * np.where(usual.follows[:, None], 1, common) ** _DISCOUNT
        # A limit that is no multiple of a usual extreme stands for one at twice that.
        apart = [s.channel == MACHINE or s.series in ("rest", "repeats") for s in listed]
        rank = np.where(np.array(apart)[:, None], 2 * statistics["scale"], 1 / reach)
        rank[[bool(s.member) and s.series == "surprisal" for s in listed]] *= _BITS_WEIGHT
        statistics["rank"] *= np.nan_to_num(rank)

    def flagged(self) -> Iterator[Stretch]:
        """Flagged samples that lie close together in one sequence are one stretch."""
        rows = np.flatnonzero(self._results[:, LATEST] >= 0)
        samples = self._samples[rows]
        sequences = np.searchsorted(self._dataset.offsets, samples, "right")
        # A long window may pass its limit late, for a fault that was flagged already.
        apart = (np.diff(samples) > QUIET) & (self._results[rows[1:], LATEST] > samples[:-1])
        apart |= np.diff(sequences) > 0
        cuts = [0, *(np.flatnonzero(apart) + 1).tolist(), len(rows)] if len(rows) else []
        stop = 0
        for first, last in pairwise(cuts):
            earliest = max(stop, self._sequence_at(int(samples[first]))[0])
            start, stop = self._extent(samples[first:last], self._results[rows[first:last]])
            start = max(start, earliest)
            peak = start + int(self._evidence[start:stop].argmax())
            yield Stretch(start, stop, peak, slice(rows[first], rows[last - 1] + 1))

    def _extent(self, samples: Ints, results: Floats) -> tuple[int, int]:
        """Each flagged window holds some of the fault, which therefore reaches from the first end
        of a window to the last beginning, give or take half of the shortest. A run is all fault."""
        latest = results[:, LATEST].astype(np.int64)
        half = int((samples - latest).min() + 1) // 2
        first, last = sorted((int(samples[0]) - half, int(latest.max()) + half))
        start, stop = first, min(last, int(samples[-1])) + 1
        for kind in range(N_KINDS):
            leaders = results[:, LEADER + kind].astype(np.int64)
            runs = self._detector.thresholds.usual.runs[leaders]
            runs &= results[:, SCORE + kind] > self._detector.threshold
            if runs.any():
                lengths = results[runs, SEEN + kind] * self._spans[leaders[runs]]
                start = min(start, int((samples[runs] + 1 - lengths).min()))
                stop = max(stop, int(samples[runs][-1]) + 1)
        return start, stop

    def _sequence_at(self, sample: int) -> tuple[int, int]:
        sequence = int(np.searchsorted(self._dataset.offsets, sample, "right"))
        start, stop = self._dataset.offsets[sequence - 1 : sequence + 1].tolist()
        return start, stop

    def standing_out(self, flagged: list[Stretch], top: int) -> list[Stretch]:
        """The flagged stretches with most evidence, and then other peaks. Unless there is a gross
        fault, the one with most of all comes first, flagged or not.

        A peak whose window touches a stretch shows the same fault, and joins it if it is higher.
        """
        evidence, left = self._evidence, self._evidence.copy()
        for stretch in flagged:
            left[stretch.start : stretch.stop] = 0
        found = sorted(flagged, key=lambda stretch: -evidence[stretch.peak])
        while left[peak := int(left.argmax())] > (
            evidence[found[top - 1].peak] if len(found) >= top else 0
        ):
            near = self._around(peak)
            start, stop = near[:2] if near else (peak, peak + 1)
            left[max(start - QUIET, 0) : stop + QUIET] = 0
            low, high = self._sequence_at(peak)
            same = [
                s for s in found if s.start <= stop and start <= s.stop and low <= s.peak < high
            ]
            if near and all(evidence[s.peak] < evidence[peak] for s in same):
                starts, stops, _, rows = zip(near, *same, strict=True)
                joined = slice(min(r.start for r in rows), max(r.stop for r in rows))
                found = [s for s in found if s not in same]
                near = Stretch(min(starts), max(stops), peak, joined)
                insort(found, near, key=lambda stretch: -evidence[stretch.peak])
        kept = int(_worst(self._results).max(initial=0) <= _GROSS)
        found[kept:] = sorted(found[kept:], key=lambda s: self._results[s.rows, LATEST].max() < 0)
        return found[:top]

    def _around(self, peak: int) -> Stretch | None:
        """The window of the highest score below the threshold that holds a peak of the evidence."""
        low, high = self._sequence_at(peak)
        first, last = np.searchsorted(self._samples, [peak - _NEAR, min(peak + LONGEST, high)])
        results, ends = self._results[first:last], self._samples[first:last] + 1
        kinds, scores = results[:, SCORE : SCORE + N_KINDS].argmax(axis=1), _worst(results)
        leaders = results[np.arange(len(results)), LEADER + kinds].astype(np.int64)
        starts = ends - self._spans[leaders]
        scores[(starts > peak + _NEAR) | (ends <= low) | (results[:, LATEST] >= 0)] = 0
        if not scores.any():
            return None
        row = int(scores.argmax())
        start, stop = max(min(int(starts[row]), peak), low), max(int(ends[row]), peak + 1)
        return Stretch(start, stop, peak, slice(first + row, first + row + 1))

    def described(self, stretches: list[Stretch]) -> list[Anomaly]:
        model, dataset, symbols = self._detector.model, self._dataset, self._symbols
        sequences = np.searchsorted(dataset.offsets, [s.start for s in stretches], "right") - 1
        codes = np.zeros((2, len(stretches)), np.int64)
        for i, stretch in enumerate(stretches):
            codes[:, i] = [first_code(symbols, sequences[i], sample) for sample in stretch[:2]]

        def walked(places: Ints) -> tuple[Floats, Array]:
            samples = symbols.samples(places)
            return self._bits[samples], self._rows[samples]

        transitions = costliest(model.machine, symbols, walked, *codes)
        return [
            Anomaly(
                stretch.start,
                stretch.stop,
                peak=stretch.peak,
                **self._cause(stretch, int(sequence)),
                **times_of(dataset, stretch.start, stretch.stop),
                case=case_of(dataset, int(sequence)),
                transitions=steps,
                ref=model.ref,
                digest=model.digest,
            )
            for stretch, sequence, steps in zip(stretches, sequences, transitions, strict=True)
        ]

    def _cause(self, stretch: Stretch, sequence: int) -> dict[str, Any]:
        """The score and kinds of a stretch, and the statistics that raised it."""
        detector, results = self._detector, self._results[stretch.rows]
        listed = detector.thresholds.calibration.statistics
        scores = results[:, SCORE : SCORE + N_KINDS]
        raised = (scores > detector.threshold) | (scores == scores.max())
        kinds = np.flatnonzero(raised.any(axis=0)).tolist()
        leaders = results[:, LEADER : LEADER + N_KINDS].astype(np.int64)
        # The channel that scores highest is described, by the first kind that it raised.
        channels = self._channels[leaders]
        own = raised & (channels == channels.flat[scores.argmax()])
        kind = int(own.any(axis=0).argmax())
        row = int(np.where(own[:, kind], scores[:, kind], -1).argmax())
        leader, seen = int(leaders[row, kind]), results[row, SEEN + kind]
        leaders = leaders[raised][np.argsort(-scores[raised])]
        members = (listed[int(i)].member for i in dict.fromkeys(leaders.tolist()))
        channel, sample = listed[leader].channel, int(self._samples[stretch.rows][row])
        repeated = None
        if channel != MACHINE:
            repeated = self._dataset.values.reshape(len(self._bits), -1)[sample, channel]
        elif place := first_code(self._symbols, sequence, sample + 1):
            repeated = self._symbols.alphabet[max(self._symbols.codes[place - 1], 0)]
        names = self._dataset.channels or detector.model.calibration.get("signal", {}).get(
            "channels"
        )
        return {
            "score": float(scores.max()),
            "kind": KINDS[kinds[0]],
            "kinds": tuple(KINDS[kind] for kind in kinds),
            "detail": detail_of(detector.model, detector.thresholds, leader, seen, repeated, names),
            "channel": name_of(channel, names),
            "members": tuple(dict.fromkeys(filter(None, members))),
        }


def _worst(results: Floats) -> Floats:
    return np.asarray(results[:, SCORE : SCORE + N_KINDS].max(axis=1))
