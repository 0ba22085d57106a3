"""Scores for each sample: of whole data, or of a live stream that comes in pieces."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from pfsastore import limits, progress
from pfsastore.arrays import Array, Ints, spans
from pfsastore.data.dataset import Dataset
from pfsastore.data.symbols import GAP, Symbols
from pfsastore.errors import DataError
from pfsastore.model.anomaly.alarms import Scores, chosen_kinds
from pfsastore.model.anomaly.cases import CaseJudge
from pfsastore.model.anomaly.watcher import PIECE, Watcher, within
from pfsastore.model.encoding import dataset_for, symbols_for
from pfsastore.model.model import Model
from pfsastore.symbolize.base import as_signal

_NONE = np.empty(0, np.int64)


def scores(model: Model, data: Any) -> Scores:
    """The scores of all the data. Several sequences come end to end."""
    return Monitor(model)._whole(dataset_for(model, data))


class Monitor:
    """Scores a stream as it arrives, in constant memory, with the numbers of `anomaly_scores`.

    >>> from pfsastore import learn
    >>> monitor = Monitor(learn("abc" * 100).model)
    >>> monitor.feed("abcab").kinds, monitor.feed("b").kinds
    ((), ('surprise',))
    """

    def __init__(
        self, model: Model, *, threshold: float = 1.0, kinds: Iterable[str] | None = None
    ) -> None:
        self.model = model
        self.threshold = limits.real("threshold", threshold)
        self.position = 0
        """How many samples have been fed."""
        self._kinds = chosen_kinds(kinds)
        self._judge = CaseJudge(model) if model.mode == "traces" else Watcher(model, self._kinds)
        self._next = 0  # the first sample of the next symbol's window
        self._held: Array | None = None  # the samples from there on
        self._last: Any = None  # the last symbol, whose repeats a model of jumps ignores

    def feed(self, data: Any) -> Scores:
        """The scores of the next piece, which may be a single value.

        A model of traces takes whole traces. After a break in a stream, feed a missing value.
        """
        if isinstance(self._judge, CaseJudge):
            return self._whole(dataset_for(self.model, data))
        dataset = self._piece(data)
        if not len(dataset.values):
            return self._score(dataset, np.empty(0, np.int8), _NONE, _NONE)
        codes, samples = self._new_codes(dataset)
        return self._score(dataset, codes, samples, _NONE)

    def _piece(self, data: Any) -> Dataset:
        assert isinstance(self._judge, Watcher)
        word = isinstance(data, str) and any(len(str(s)) > 1 for s in self.model.machine.alphabet)
        single = word or not isinstance(data, Iterable) or getattr(data, "ndim", 1) == 0
        dataset = dataset_for(self.model, [np.asarray(data).item()] if single else data)
        if len(dataset.offsets) > 2:
            raise DataError(
                f"This piece is {len(dataset):,} sequences, and a monitor follows one stream.",
                "Feed each in turn. For several channels, give a 2-D array of samples by channels.",
            )
        channels = len(self._judge.thresholds.channels)
        if channels > 1 and dataset.values.shape == (channels,):
            return Dataset(as_signal(dataset).values[None])
        return dataset

    def _new_codes(self, dataset: Dataset) -> tuple[Array, Ints]:
        """The codes that this piece completes, and the sample of the piece that each belongs to."""
        model, shift = self.model, 0
        if model.symbolizer is None:
            symbols = symbols_for(replace(model, mode="stream"), dataset)
        else:
            values = as_signal(dataset).values[max(0, self._next - self.position) :]
            if self._held is not None:
                if self._held.shape[1:] != values.shape[1:]:
                    raise DataError("The number of channels has changed.", "Feed the same ones.")
                values = np.concatenate([self._held, values])
            symbols, shift = model.symbolizer.symbols(Dataset(values)), self._next - self.position
            self._held = values[len(symbols) * symbols.stride :].copy()
            self._next += len(symbols) * symbols.stride
        if model.mode == "jumps" and len(symbols):
            symbols = self._jumps(symbols)
        return symbols.recoded(model.machine.alphabet).codes, symbols.samples() + shift

    def _jumps(self, symbols: Symbols) -> Symbols:
        symbols = symbols.without_repeats()
        first, last = (None if c == GAP else symbols.alphabet[c] for c in symbols.codes[[0, -1]])
        repeats, self._last = first is not None and first == self._last, last
        if repeats:
            return replace(symbols, codes=symbols.codes[1:], kept=symbols.samples()[1:])
        return symbols

    def _whole(self, dataset: Dataset) -> Scores:
        symbols = symbols_for(self.model, dataset).recoded(self.model.machine.alphabet)
        if isinstance(self._judge, CaseJudge):
            by_kind, bits = self._judge.by_sample(dataset, symbols)
            return self._result({k: v for k, v in by_kind.items() if k in self._kinds}, bits)
        samples = symbols.samples()
        samples[symbols.starts[1:] - 1] = len(dataset.values)  # a separator has no sample
        return self._score(dataset, symbols.codes, samples, symbols.starts[1:])

    def _score(self, dataset: Dataset, codes: Array, samples: Ints, breaks: Ints) -> Scores:
        assert isinstance(self._judge, Watcher)
        n = len(dataset.values)
        by_kind = {kind: np.full(n + 1, np.nan) for kind in self._judge.kinds}
        bits = np.full(n + 1, np.nan)
        with progress.task("Scoring", len(codes)) as advance:
            for start, stop in spans(len(codes), PIECE):
                at, new = samples[start:stop], within(breaks, start, stop)
                bits[at], *_, found = self._judge.symbols(codes[start:stop], new)
                for _, _, reading in found:
                    by_kind[reading.kind][at] = np.fmax(by_kind[reading.kind][at], reading.scores)
                advance(stop - start)
        if self.model.symbolizer is not None and n:
            values = as_signal(dataset).values
            for start, stop in spans(n, PIECE):
                new = within(dataset.offsets[1:], start, stop)
                for _, _, reading in self._judge.values(values[start:stop], new):
                    worst = by_kind[reading.kind][start:stop]
                    np.fmax(worst, reading.scores, out=worst)
        return self._result({kind: values[:n] for kind, values in by_kind.items()}, bits[:n])

    def _result(self, by_kind: dict[str, Array], bits: Array) -> Scores:
        start, self.position = self.position, self.position + len(bits)
        return Scores(start, by_kind, bits, self.threshold, self.model.ref, self.model.digest)
