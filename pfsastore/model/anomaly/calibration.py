"""What anomaly detection keeps of a model's training data, and how that is stored.

The data is cut into at most 32 parts, and each statistic's least, mean and greatest value is kept
for each. That is enough to tell what is usual from a few faults, and new data only adds parts, so
an updated model has the limits of one that was learnt from all of the data.
"""

import base64
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pfsastore.arrays import Array, Floats, Ints
from pfsastore.automaton.machine import Machine
from pfsastore.automaton.sampling import Sampler
from pfsastore.data.dataset import Dataset
from pfsastore.data.symbols import Symbols, code_type
from pfsastore.errors import DataError
from pfsastore.model.anomaly.statistics import (
    LONG,
    LONGEST,
    MACHINE,
    MISFIT,
    Statistic,
    Summary,
    has_classes,
    statistics_for,
)
from pfsastore.model.bank_reading import part_edges, table_of
from pfsastore.model.model import Model

KEY = "anomalies"
VERSION = 2
PARTS = 32
DROPPED = 4
"""Of that many parts, the most extreme that may be faults: an eighth."""
_MIN_WINDOW, _MAX_WINDOW = 16, LONGEST // LONG  # a mean of fewer symbols is mostly one of them
_WINDOW_BITS = 32  # a window of surprisal should hold enough to tell one pattern from billions
_IMAGINED = 1 << 18  # symbols, which fill the sample of every part
_WIDEST = 1 << 20  # samples in a window, all of which the detector must hold
_SERIES = {"value", "level", "filtered", "surprisal", "rest", "repeats", "misfit"}


@dataclass(frozen=True, eq=False)
class Calibration:
    """That of a stream."""

    statistics: tuple[Statistic, ...]
    parts: Floats
    """The least, mean and greatest value, as (statistics, 3, parts). NaN where there is none."""
    sizes: Ints
    """The samples in each part."""
    samples: Ints
    """For each statistic, the samples on which it was measured."""
    rests: Mapping[int, Any]
    """The value at which each channel rests; for the main machine, the symbol."""
    entropy_rate: float
    """That of the main machine that was measured."""
    persistence: float
    """How many times more its symbols' counts vary between windows than if independent."""

    @property
    def n_channels(self) -> int:
        return 1 + max(statistic.channel for statistic in self.statistics)

    @classmethod
    def of(cls, model: Model) -> "Calibration":
        """The model's own. One that has none is calibrated on data from its machine."""
        record = model.calibration.get(KEY)
        if record is None:
            return cls.measured(replace(model, bank={}), None, imagined(model.machine), False)
        try:
            read = cls._parsed(record) if "version" in record else _converted(record, model)
            return read._checked(model)
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            raise unreadable(error) from None

    @classmethod
    def measured(
        cls, model: Model, dataset: Dataset | None, symbols: Symbols, counted: bool
    ) -> "Calibration":
        signal = None if model.symbolizer is None else dataset
        informative = _WINDOW_BITS / max(model.machine.entropy_rate, 1e-9)
        window = max(_MIN_WINDOW, int(min(informative, len(symbols) / (4 * PARTS), _MAX_WINDOW)))
        statistics = statistics_for(
            model, 0 if signal is None else table_of(signal).shape[1], window
        )
        nothing = (
            np.zeros((len(statistics), 3, 0)),
            np.zeros(0, np.int64),
            np.zeros(len(statistics), np.int64),
        )
        persistence = _persistence(symbols.codes, LONG * window)
        empty = cls(tuple(statistics), *nothing, {}, model.machine.entropy_rate, persistence)
        return empty.extended(model, signal, symbols, counted)

    def extended(
        self, model: Model, dataset: Dataset | None, symbols: Symbols, counted: bool = True
    ) -> "Calibration":
        """With the parts of more data. `counted` says that the model's machines hold it."""
        n = len(symbols) if dataset is None else len(dataset.values)
        n_parts = max(1, min(n, math.ceil(PARTS * n / max(n + self.sizes.sum(), 1))))
        alphabet, rests = model.machine.alphabet, dict(self.rests)
        if MACHINE in rests:
            rests[MACHINE] = alphabet.index(rests[MACHINE]) if rests[MACHINE] in alphabet else -1
        summary = Summary(model, n_parts, rests, counted)
        parts, samples = summary.of(self.statistics, dataset, symbols)
        if MACHINE in rests:
            rests[MACHINE] = self.rests.get(MACHINE, alphabet[int(rests[MACHINE])])
        sizes = np.append(self.sizes, np.diff(part_edges(n, n_parts)))
        parts, sizes = _joined(np.concatenate([self.parts, parts], axis=2), sizes)
        return replace(self, parts=parts, sizes=sizes, samples=self.samples + samples, rests=rests)

    def of_batch(self, model: Model, dataset: Dataset, symbols: Symbols) -> "Calibration":
        """The same statistics, measured on this data alone."""
        empty = replace(
            self, parts=self.parts[..., :0], sizes=self.sizes[:0], samples=0 * self.samples
        )
        return empty.extended(model, dataset if self.n_channels else None, symbols, counted=False)

    def without_worst(self, faults: int) -> Floats:
        """Each statistic's low and high, but for the parts that so many of its windows can fill."""
        spans = np.array([statistic.span for statistic in self.statistics])
        ordered, last = np.sort(self.parts[:, ::2] * [[1], [-1]]), len(self.sizes) - 1
        filled = np.minimum(faults * np.ceil(spans / self.sizes.mean()), last).astype(np.int64)
        return np.asarray(ordered[np.arange(len(spans)), :, filled] * [1, -1])

    def to_record(self) -> dict[str, Any]:
        return {
            "version": VERSION,
            "type": "stream",
            "statistics": [list(statistic) for statistic in self.statistics],
            "parts": _packed(self.parts),
            "sizes": self.sizes.tolist(),
            "samples": self.samples.tolist(),
            "rests": [list(item) for item in sorted(self.rests.items())],
            "entropy_rate": self.entropy_rate,
            "persistence": self.persistence,
        }

    @classmethod
    def _parsed(cls, record: Mapping[str, Any]) -> "Calibration":
        if (record["version"], record["type"]) != (VERSION, "stream"):
            raise ValueError(f"version {record['version']} of type {record['type']}")
        statistics = tuple(Statistic(*entry) for entry in record["statistics"])
        return cls(
            statistics,
            _unpacked(record["parts"], len(statistics), len(record["sizes"])),
            np.array(record["sizes"], np.int64),
            np.array(record["samples"], np.int64).reshape(len(statistics)),
            dict(record["rests"]),
            float(record["entropy_rate"]),
            float(record["persistence"]),
        )

    def _checked(self, model: Model) -> "Calibration":
        """A record may come from any file, and the detector indexes arrays by what it says."""
        n_channels = self.n_channels
        if not 0 < len(self.sizes) <= PARTS or n_channels > len(self.statistics):
            raise ValueError(f"{len(self.sizes)} parts of {n_channels} channels")
        if [s.channel for s in self.statistics if s.series == "value"] != list(range(n_channels)):
            raise ValueError("a channel has no values, or several")
        for statistic in self.statistics:
            series, channel, member, scale, window = statistic
            sound = (
                series in _SERIES
                and all(type(number) is int for number in (channel, scale, window))
                and channel
                >= (MACHINE if series in ("surprisal", "rest", "repeats", "misfit") else 0)
                and min(scale, window) >= 1
                and statistic.span <= _WIDEST
                and bool(member) == (series in ("filtered", "surprisal") and channel != MACHINE)
            )
            if series == "misfit":
                sound &= statistic == MISFIT and has_classes(model) and n_channels > 0
            if sound and member:
                reads: Any = model.bank[member].symbolizer
                sound = (reads.channel, reads.scale) == (channel, scale)
                sound &= (reads.driver or 0) < n_channels
                sound &= model.bank[member].machine.alphabet == tuple(range(reads.n_symbols))
            if not sound:
                raise ValueError(statistic)
        return self


def calibrate(model: Model, dataset: Dataset, symbols: Symbols) -> dict[str, Any]:
    """The calibration of a model that was just learnt from this data."""
    if symbols.traces:
        return {KEY: _trace_record(_lengths(symbols))}
    return {KEY: Calibration.measured(model, dataset, symbols, counted=True).to_record()}


def extend(model: Model, dataset: Dataset, symbols: Symbols) -> dict[str, Any]:
    """The calibration of a model that has just counted this data too."""
    if KEY not in model.calibration:  # the new data alone would give too narrow a range
        return {}
    if symbols.traces:
        return {KEY: _trace_record([*longest_traces(model), *_lengths(symbols)])}
    old = Calibration.of(model)
    return {KEY: old.extended(model, dataset if old.n_channels else None, symbols).to_record()}


def unreadable(error: Exception) -> DataError:
    return DataError(
        f"The model's anomaly calibration cannot be read ({error!r}).",
        "It is damaged, or comes from a newer pfsastore. Learn the model again.",
    )


def longest_traces(model: Model) -> list[int]:
    """The lengths of the longest training traces, longest first, with their ends."""
    record = model.calibration.get(KEY)
    if record is None:
        return _lengths(imagined(model.machine))
    try:
        if "version" not in record:  # format 1 kept the usual one alone
            return [int(record["longest"])] * (DROPPED + 1)
        if (record["version"], record["type"]) != (VERSION, "traces"):
            raise ValueError(f"version {record['version']} of type {record['type']}")
        return [int(record["longest"][0]), *map(int, record["longest"][1:])]
    except (ArithmeticError, LookupError, TypeError, ValueError) as error:
        raise unreadable(error) from None


def _lengths(symbols: Symbols) -> list[int]:
    lengths = np.diff(symbols.starts, append=len(symbols))
    longest = np.argsort(lengths)[::-1][: DROPPED + 1]
    times = 1 if symbols.weights is None else np.minimum(symbols.weights[longest], DROPPED + 1)
    return list(np.repeat(lengths[longest], times).tolist())


def _trace_record(lengths: list[int]) -> dict[str, Any]:
    longest = sorted(lengths, reverse=True)[: DROPPED + 1]
    return {"version": VERSION, "type": "traces", "longest": longest}


def imagined(machine: Machine, n: int = _IMAGINED) -> Symbols:
    """Data from the machine itself, the same each time."""
    start = int(machine.stationary.argmax()) if machine.start is None else machine.start
    codes = Sampler.of(machine).draw(np.array([start]), n, np.random.default_rng(0))[0]
    starts = np.zeros(1, np.int64)
    if machine.traces:
        codes[-1] = end = len(machine.alphabet) - 1
        starts = np.append(starts, np.flatnonzero(codes[:-1] == end) + 1)
    codes = codes.astype(code_type(len(machine.alphabet)))
    return Symbols(codes, machine.alphabet, starts, starts - np.arange(len(starts)))


def pooled(parts: Floats, sizes: Ints, starts: Ints) -> Floats:
    """The parts, with those from each of `starts` to the next as one."""
    weights = np.where(np.isnan(parts[:, 1]), 0, sizes)
    with np.errstate(invalid="ignore"):
        sums = np.add.reduceat(np.nan_to_num(parts[:, 1]) * weights, starts, axis=1)
        means = sums / np.add.reduceat(weights, starts, axis=1)
    lows, highs = np.fmin.reduceat(parts[:, 0], starts, 1), np.fmax.reduceat(parts[:, 2], starts, 1)
    return np.stack([lows, means, highs], axis=1)


def _joined(parts: Floats, sizes: Ints) -> tuple[Floats, Ints]:
    """Join the two smallest neighbours until few enough parts are left."""
    starts = np.arange(len(sizes))
    while len(starts) > PARTS:
        joined = np.add.reduceat(sizes, starts)
        starts = np.delete(starts, (joined[1:] + joined[:-1]).argmin() + 1)
    if len(starts) == len(sizes):
        return parts, sizes
    return pooled(parts, sizes, starts), np.add.reduceat(sizes, starts)


def _packed(parts: Floats) -> str:
    """Base64 of each statistic's median as a double, and then of each value's distance from that as
    the upper three bytes of one, which is right to a part in 8,000."""
    means = np.sort(parts[:, 1], axis=1)
    middles = np.count_nonzero(~np.isnan(means), axis=1) // 2
    medians = np.nan_to_num(means[np.arange(len(means)), middles]) + 0.0
    distances = np.where(np.isnan(parts), np.nan, parts - medians[:, None, None] + 0.0)
    rounded = (distances.ravel().view(np.uint64) + (1 << 39)).astype(">u8").view(np.uint8)
    upper = rounded.reshape(-1, 8)[:, :3]
    return base64.b64encode(medians.astype(">f8").tobytes() + upper.tobytes()).decode()


def _unpacked(text: str, n: int, n_parts: int) -> Floats:
    packed, doubles = base64.b64decode(text), np.zeros((n, 3, n_parts, 8), np.uint8)
    doubles[..., :3] = np.frombuffer(packed, np.uint8, offset=8 * n).reshape(n, 3, n_parts, 3)
    medians = np.frombuffer(packed, ">f8", n)[:, None, None]
    return np.asarray(medians + doubles.view(">f8")[..., 0], np.float64)


def _persistence(codes: Array, length: int) -> float:
    n_windows = min(len(codes) // length, PARTS)
    if n_windows < 2:
        return 1.0
    windows = codes[: len(codes) // length * length].reshape(-1, length)
    windows = windows[np.arange(n_windows) * len(windows) // n_windows]
    cells = (windows & 15) + 16 * np.arange(n_windows)[:, None]  # large alphabets are pooled
    counts = np.bincount(cells.ravel(), minlength=16 * n_windows).reshape(-1, 16)
    means = counts.mean(axis=0)
    return float(counts.var(axis=0).sum() / max((means * (1 - means / length)).sum(), 1e-9))


def _converted(record: Mapping[str, Any], model: Model) -> Calibration:
    """Format 1 kept only the usual extremes, or limits at a known multiple of them. Every part
    gets those."""
    window, bits = record["window"], record["bits"]
    span = window * (model.symbolizer.stride if model.symbolizer else 1)
    usual = {Statistic("surprisal", MACHINE): [np.nan] * 3}
    rests = {}
    for w, (below, above) in zip((window, LONG * window), bits["spreads"], strict=True):
        usual[Statistic("surprisal", MACHINE, window=w)] = [-below / 1.5, 0.0, above / 1.5]
    for channel, own in enumerate([record, *record["channels"]], MACHINE):
        if own is None:
            usual[Statistic("value", channel)] = [np.nan] * 3  # it had no values
            continue
        if channel != MACHINE:
            usual[Statistic("value", channel)] = own["fences"][1:4]
            for scale, marks in zip((span, LONG * span), own["levels"], strict=True):
                if marks and scale <= _WIDEST:
                    usual[Statistic("level", channel, window=scale)] = marks[1:4]
        for series, name in (("rest", "at_rest"), ("repeats", "other")):
            usual[Statistic(series, channel)] = [1.0, 1.0, own["runs"][name] / 2.5]
        if own["runs"]["rest"] is not None:
            rests[channel] = own["runs"]["rest"]
    n = max((own["samples"] for own in record["channels"] if own), default=4 * PARTS * window)
    return Calibration(
        tuple(usual),
        np.repeat(np.array(list(usual.values()), np.float64)[..., None], PARTS, axis=2),
        np.full(PARTS, max(n // PARTS, 1)),
        np.full(len(usual), n),
        rests,
        float(bits["entropy_rate"]),
        float(bits["persistence"]),
    )
