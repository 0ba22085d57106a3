"""Scores for each sample: of whole data, or of a live stream that comes in pieces."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from pfsastore import limits, progress
from pfsastore.arrays import Array, Floats, Ints, spans
from pfsastore.automaton.filtering import Walker
from pfsastore.data.dataset import Dataset
from pfsastore.data.symbols import GAP, Symbols, code_type
from pfsastore.errors import DataError
from pfsastore.model.anomaly.alarms import KINDS, Scores, chosen_kinds
from pfsastore.model.anomaly.detector import CLOSED, COLUMNS, LEADER, OPENED, SCORE, SEEN, detect
from pfsastore.model.anomaly.explaining import detail_of, name_of
from pfsastore.model.anomaly.snapshots import identity, packed, unpacked
from pfsastore.model.anomaly.statistics import MACHINE, MISFIT, misfit_of
from pfsastore.model.anomaly.thresholds import Thresholds
from pfsastore.model.anomaly.workspace import BITS, CODE, FIT, N_KINDS, ROW, SURE, workspace_for
from pfsastore.model.bank_reading import table_of
from pfsastore.model.encoding import dataset_for, symbols_for
from pfsastore.model.model import Model
from pfsastore.symbolize.base import as_signal
from pfsastore.symbolize.cells import Cells
from pfsastore.symbolize.mixture import GmmWindows

_PIECE = 1 << 13  # samples whose results fit a processor's cache
_MODERATE = 1e100  # a value whose square is still finite, after scaling
_NO_EVIDENCE = np.zeros(0)


class Detector:
    """The detector's pass for one model, with the main machine's walk beside it."""

    def __init__(self, model: Model, threshold: float, kinds: tuple[str, ...]) -> None:
        self.model, self.threshold = model, threshold
        self.thresholds = Thresholds(model)
        self.workspace = workspace_for(model, self.thresholds, threshold, kinds)
        self.n_channels = len(self.workspace.ranges)
        raised = {KINDS[kind] for kind in self.workspace.series["kind"].ravel().tolist()}
        self.columns = {k: SCORE + KINDS.index(k) for k in kinds if k in raised}
        """Where the result holds each of the chosen kinds that this model can raise."""
        self.walker = Walker(model.tables)
        self._classes = MISFIT in self.thresholds.calibration.statistics

    def inputs(
        self, n: int, table: Array | None, codes: Array, samples: Ints, before: Array | None
    ) -> Floats:
        """The next `n` samples, with the codes that belong to some of them, which are walked.

        `before` has the samples just before them, which the first windows reach back to.
        """
        if table is not None and table.shape[1] != self.n_channels:
            raise DataError(
                f"The data has {table.shape[1]} channels, and the model {self.n_channels}.",
                "Give the channels that it was learnt from.",
            )
        inputs = np.full((n, self.n_channels - FIT), np.nan)
        if table is not None:
            inputs[:, :FIT] = table
            if self._classes and before is not None:
                reach = np.concatenate([before.reshape(-1, self.n_channels), table])
                inputs[:, FIT] = misfit_of(self.model, Dataset(reach))[len(before) :]
        for column, values in zip((BITS, ROW, SURE), self.walker.feed(codes), strict=True):
            inputs[samples, column] = values
        inputs[samples, CODE] = codes
        return inputs

    def take(self, inputs: Floats, evidence: Floats = _NO_EVIDENCE) -> Floats:
        result = np.zeros((COLUMNS, len(inputs)))
        detect(self.workspace, inputs, result, evidence)
        return result.T

    def whole(
        self, dataset: Dataset, symbols: Symbols, evidence: Floats = _NO_EVIDENCE
    ) -> Iterator[tuple[int, int, Floats, Floats]]:
        """For each piece: where its sequence begins, where it does, its inputs and its result."""
        fresh = [array.copy() for array in self.workspace.state]
        table = table_of(dataset) if self.n_channels else None
        lead = self.model.symbolizer.offset if self.model.symbolizer else 0
        with progress.task("Scoring", len(dataset.values)) as advance:
            for sequence, (origin, end) in enumerate(pairwise(dataset.offsets.tolist())):
                for array, start_value in zip(self.workspace.state, fresh, strict=True):
                    array[...] = start_value
                self.walker = Walker(self.model.tables)
                for start, stop in (
                    (origin + a, origin + b) for a, b in spans(end - origin, _PIECE)
                ):
                    places = np.arange(*(first_code(symbols, sequence, t) for t in (start, stop)))
                    values = None if table is None else table[start:stop]
                    codes, samples = symbols.codes[places], symbols.samples(places) - start
                    before = None if table is None else table[max(origin, start - lead) : start]
                    inputs = self.inputs(stop - start, values, codes, samples, before)
                    yield origin, start, inputs, self.take(inputs, evidence[origin:end])
                    advance(stop - start)


def first_code(symbols: Symbols, sequence: int, sample: int) -> int:
    """The first code of a sequence of a stream that belongs to this sample or a later one."""
    first, last = int(symbols.starts[sequence]), len(symbols)
    if sequence + 1 < len(symbols.starts):
        last = int(symbols.starts[sequence + 1]) - 1
    if symbols.kept is not None:
        return first + int(np.searchsorted(symbols.kept[first:last], sample))
    return min(last, first + max(0, -((int(symbols.origins[sequence]) - sample) // symbols.stride)))


def scores(model: Model, data: Any) -> Scores:
    """The scores of all the data. Several sequences come end to end."""
    if model.machine.traces:
        from pfsastore.model.anomaly.running import CaseMonitor

        return CaseMonitor(model).whole(dataset_for(model, data))
    dataset, detector = dataset_for(model, data), Detector(model, 1.0, KINDS)
    symbols = symbols_for(model, dataset).recoded(model.machine.alphabet)
    table = np.empty((N_KINDS + 1, len(dataset.values)))
    events = np.empty((2, len(dataset.values)), bool)
    for _, start, inputs, result in detector.whole(dataset, symbols):
        at = slice(start, start + len(result))
        table[:-1, at], table[-1, at] = result[:, SCORE : SCORE + N_KINDS].T, inputs[:, BITS]
        events[:, at] = result[:, [OPENED, CLOSED]].T
    return Scores(0, table[-1], 1.0, model.ref, model.digest, table, detector.columns, events)


class Monitor:
    """Scores a stream as it arrives, in constant memory, with the numbers of `anomaly_scores`.

    >>> from pfsastore import learn
    >>> monitor = Monitor(learn("abc" * 100).model)
    >>> monitor.feed("abcab").kinds, monitor.feed("b").opened
    ((), [5])
    """

    def __init__(
        self,
        model: Model,
        *,
        threshold: float = 1.0,
        kinds: Iterable[str] | None = None,
        state: bytes | None = None,
    ) -> None:
        self.model = model
        self.threshold = limits.real("threshold", threshold)
        self.position = 0
        """How many samples have been fed."""
        self._detector = Detector(model, self.threshold, chosen_kinds(kinds))
        self.n_channels = self._detector.n_channels
        self._latest = np.zeros((0, -FIT)), np.zeros((0, COLUMNS))
        self._next = 0  # the first sample of the next symbol's window
        self._held = np.zeros((0, self._detector.n_channels))  # the samples from there on
        self._last: Any = None  # the last symbol, whose repeats a model of jumps ignores
        symbolizer, alphabet = model.symbolizer, model.machine.alphabet
        plain = model.mode == "stream"
        self._coder = None
        if plain and isinstance(symbolizer, GmmWindows) and self.n_channels > 1:
            self._coder = symbolizer.sample_coder()
        self._edges: list[float] | None = None
        if plain and isinstance(symbolizer, Cells) and symbolizer.offset + symbolizer.stride == 1:
            self._edges = symbolizer.edges.tolist()
        self._codes = {s: c for c, s in enumerate(alphabet)} if plain and not symbolizer else {}
        self._code = np.zeros(1, code_type(len(alphabet)))
        self._identity = identity(*self._detector.workspace, model.tables.bits)
        if state is not None:
            self._resume(state)

    def feed(self, data: Any) -> Scores:
        """The scores of `data`, the next piece, which may be a single value.

        After a break in a stream, feed a missing value.
        """
        detector = self._detector
        inputs = self._one(data)
        if inputs is None:
            dataset = self._piece(data)
            n, before = len(dataset.values), self._held
            table = table_of(dataset) if detector.n_channels and n else None
            codes, samples = (
                self._new_codes(dataset) if n else (np.zeros(0, np.int8), np.zeros(0, int))
            )
            inputs = detector.inputs(n, table, codes, samples, before)
        result = detector.take(inputs)
        self._latest = inputs, result
        start, self.position = self.position, self.position + len(inputs)
        named = self.threshold, self.model.ref, self.model.digest
        return Scores(start, inputs[:, BITS], *named, result.T, detector.columns, result.T[OPENED:])

    def _one(self, value: Any) -> Floats | None:
        """The inputs for one number, row or known symbol, without the cost of reading data."""
        if self._edges is not None and isinstance(value, float) and value == value:
            row, code = [value], bisect_right(self._edges, value)
            self._next += 1
        elif self._coder is not None and (row := _plain_row(value, self.n_channels)):
            code = self._coder(np.array(row))
            self._next += 1
        elif type(value) in (str, int) and value in self._codes:
            row, code = [], self._codes[value]
        else:
            return None
        self._code[0] = code
        bits, rows, sure = self._detector.walker.feed(self._code)
        return np.array([[*row, np.nan, rows.item(), sure.item(), bits.item(), code]], np.float64)

    def cause(self, sample: int) -> dict[str, Any]:
        """The `channel` and `detail` of the highest score at a `sample` of the last piece."""
        (inputs, result), thresholds = self._latest, self._detector.thresholds
        first = self.position - len(result)
        row = limits.whole("sample", sample, first, self.position - 1) - first
        kind = int(result[row, SCORE : SCORE + N_KINDS].argmax())
        leader, seen = int(result[row, LEADER + kind]), result[row, SEEN + kind]
        channel = thresholds.calibration.statistics[leader].channel
        value: Any = inputs[row, channel]
        if channel == MACHINE:
            value = self.model.machine.alphabet[int(value)] if value >= 0 else None
        names = self.model.calibration.get("signal", {}).get("channels")
        detail = detail_of(self.model, thresholds, leader, seen, value, names)
        return {"channel": name_of(channel, names), "detail": detail}

    def state(self) -> bytes:
        """All that the monitor remembers. `model.monitor(state=...)` goes on from there."""
        walker = {name: getattr(self._detector.walker, name) for name in Walker.POSITION}
        arrays = {f"detector{i}": array for i, array in enumerate(self._detector.workspace.state)}
        alphabet = self.model.machine.alphabet
        last = alphabet.index(self._last) if self._last in alphabet else -1
        own = {"place": [self.position, self._next, last], "held": self._held}
        return packed(self._identity, arrays | own | walker)

    def _resume(self, state: bytes) -> None:
        saved, walker = unpacked(self._identity, state), self._detector.walker
        for i, array in enumerate(self._detector.workspace.state):
            array[...] = saved[f"detector{i}"]
        for name in Walker.POSITION:
            setattr(walker, name, saved[name] if saved[name].ndim else saved[name].item())
        (self.position, self._next, last), self._held = saved["place"].tolist(), saved["held"]
        self._last = None if last < 0 else self.model.machine.alphabet[last]

    def _piece(self, data: Any) -> Dataset:
        word = isinstance(data, str) and any(len(str(s)) > 1 for s in self.model.machine.alphabet)
        single = word or not isinstance(data, Iterable) or getattr(data, "ndim", 1) == 0
        data = [np.asarray(data).item()] if single else data
        if self.n_channels > 1 and (row := as_signal(data)).values.shape == (self.n_channels,):
            # One sample. A row of a frame names its channels by its index.
            labels = list(data.keys()) if hasattr(data, "keys") else []
            names = tuple(labels) if labels and all(isinstance(n, str) for n in labels) else None
            data = Dataset(row.values[None], channels=names)
        dataset = dataset_for(self.model, data)
        if len(dataset.offsets) > 2:
            raise DataError(
                f"This piece is {len(dataset):,} sequences, and a monitor follows one stream.",
                "Feed each in turn. For several channels, give a 2-D array of samples by channels.",
            )
        return dataset

    def _new_codes(self, dataset: Dataset) -> tuple[Array, Ints]:
        """The codes that this piece completes, and the sample of the piece that each belongs to."""
        model, shift = self.model, 0
        if model.symbolizer is None:
            symbols = symbols_for(replace(model, mode="stream"), dataset)
        else:
            values = as_signal(dataset).values[max(0, self._next - self.position) :]
            if len(self._held):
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


def _plain_row(data: Any, width: int) -> list[float]:
    """The floats of one sample, or none if it is anything else or has a gap."""
    row = data.tolist() if type(data) is np.ndarray and data.ndim == 1 else data
    if type(row) not in (list, tuple) or len(row) != width:
        return []
    return list(row) if all(isinstance(v, float) and abs(v) < _MODERATE for v in row) else []
