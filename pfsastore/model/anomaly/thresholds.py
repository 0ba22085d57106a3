"""The gauges of a model, set from its calibration and from the machine in hand."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from pfsastore.arrays import Floats
from pfsastore.automaton.machine import Machine
from pfsastore.automaton.sampling import Sampler
from pfsastore.data.symbols import Symbols, code_type
from pfsastore.errors import DataError
from pfsastore.model.anomaly import calibration
from pfsastore.model.anomaly.calibration import LONG, Record
from pfsastore.model.anomaly.gauges import Band, Gauge, Means, Repeats
from pfsastore.model.model import Model

_IMAGINED = 1 << 18
_CHANCE = 1e-7  # of one window passing a fence, were its transitions independent
_TILTS = 2.0 ** np.arange(-8, 10, 0.25)
_MOST_BITS = 128.0
_ONE_SYMBOL = 16.0  # bits past its limit at which one symbol scores 2


def imagined(machine: Machine, n: int = _IMAGINED) -> Symbols:
    """Data from the machine itself, the same each time."""
    start = int(machine.stationary.argmax()) if machine.start is None else machine.start
    codes = Sampler.of(machine).draw(start, n, np.random.default_rng(0))[0]
    starts = np.zeros(1, np.int64)
    if machine.start is not None:
        codes[-1] = end = len(machine.alphabet) - 1
        starts = np.append(starts, np.flatnonzero(codes[:-1] == end) + 1)
    codes = codes.astype(code_type(len(machine.alphabet)))
    return Symbols(codes, machine.alphabet, starts, starts - np.arange(len(starts)))


@contextmanager
def record_of(model: Model) -> Iterator[Record]:
    """The model's calibration. One that has none is calibrated on data from its own machine."""
    record = model.calibration.get(calibration.KEY)
    if record is None:
        window = calibration.window_for(model.machine, _IMAGINED)
        record = calibration.measure(model, None, imagined(model.machine), window)
    try:
        yield record
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise DataError(
            f"The model's anomaly calibration cannot be read ({error!r}).",
            "It is damaged, or comes from a newer pfsastore. Learn the model again.",
        ) from None


def fresh_bits(model: Model) -> Floats:
    """What each transition would have cost had it been left out of the counts once.

    The training data flatters its own machine; new data costs about this much. A transition that
    was counted once is priced as one that its state never took.
    """
    bits, counts = calibration.bits_table(model.machine, model.tables), model.machine.counts
    if counts is None:
        return bits
    totals = counts.sum(axis=1, keepdims=True)
    unseen = counts == 0
    never = (bits * unseen).sum(axis=1) / np.maximum(unseen.sum(axis=1), 1)
    odds = np.maximum(counts, 1) * np.maximum(totals - 1, 1) / (np.maximum(counts - 1, 1) * totals)
    once = np.maximum(bits + 1, never[:, None])
    return np.asarray(np.where(counts == 1, once, bits + np.log2(odds)))


def chernoff(costs: Floats, shares: Floats, window: int) -> float:
    """A mean that `window` independent costs exceed with a chance below one in ten million.

    It is the least of (log E[exp(t cost)] - log(chance) / window) / t over t > 0.
    """
    top = costs.max()
    tilted = np.log(np.exp(_TILTS[:, None] * (costs - top)) @ shares) - math.log(_CHANCE) / window
    return float(top + min((tilted / _TILTS).min(), 0.0))


def _histogram(machine: Machine, bits: Floats) -> tuple[Floats, Floats]:
    """The distinct costs, to a 256th of a bit, and the share of the flow that has each."""
    used = machine.flows > 0
    _costs, which = np.unique(np.round(bits[used] * 256), return_inverse=True)
    shares = np.bincount(which, machine.flows[used])
    return np.bincount(which, (machine.flows * bits)[used]) / shares, shares / shares.sum()


def _band(kind: str, window: int, centre: float, fence: float) -> Band:
    """Scores start a third of the way to the fence, which puts the usual extreme at one half."""
    return Band(kind, window, centre + (fence - centre) / 3, fence)


class Thresholds:
    """`bits` and `codes` gauge a stream's symbols, and `channels` each channel of its signal."""

    def __init__(self, model: Model) -> None:
        machine = model.machine
        self._fresh = fresh_bits(model)
        self._costliest = float(self._fresh[machine.morph > 0].max()) + 0.5
        rarest_state = machine.stationary[machine.stationary > 0].min()
        self.finding = self._costliest - math.log2(rarest_state)
        """The most that a normal symbol costs while the state is not known."""
        self.stride = 1 if model.symbolizer is None else model.symbolizer.stride
        with record_of(model) as record:
            self.window = int(record["window"])
            if not 1 < self.window <= calibration.MAX_WINDOW:
                raise ValueError(f"a window of {self.window}")
            self.bits = self._surprisal(model, record["bits"])
            kind = "stuck" if model.symbolizer is None else "predictable"
            codes = {symbol: code for code, symbol in enumerate(machine.alphabet)}
            self.codes = _repeats(kind, record["runs"], codes.get(record["runs"]["rest"]))
            self.channels = [self._channel(channel) for channel in record["channels"]]

    def _surprisal(self, model: Model, measured: Mapping[str, Any]) -> Means:
        """Each fence is the further of what the training data showed and Chernoff's bound."""
        machine = model.machine
        seen = calibration.bits_table(machine, model.tables)
        centre, deviation = calibration.moments(machine, seen)
        fresh_centre, fresh_deviation = calibration.moments(machine, self._fresh)
        cheap, dear = _histogram(machine, -seen), _histogram(machine, self._fresh)
        bands = [Band("surprise", 1, self._costliest - _ONE_SYMBOL, self._costliest, gated=True)]
        windows = (self.window, LONG * self.window)
        for window, (below, above) in zip(windows, measured["spreads"], strict=True):
            # A machine coarser than the calibrated one leaves the symbols' persistence in its bits.
            wider = math.sqrt(1 + _lost(machine, measured) * min(measured["persistence"], window))
            down = max(wider * (centre + chernoff(*cheap, window)), below * deviation)
            up = max(wider * (chernoff(*dear, window) - fresh_centre), above * fresh_deviation)
            bands.append(_band("surprise", window, centre, fresh_centre + up + 1 / window))
            bands.append(_band("predictable", window, centre, centre - down - 1 / window))
        return Means(bands, centre, (0.0, _MOST_BITS))

    def _channel(self, channel: Record | None) -> list[Gauge]:
        if channel is None:
            return []
        (low, high), centre = channel["range"], channel["fences"][2]
        # Normal noise passes this margin once in about four lengths of the training data.
        margin = (high - low) / (2 * math.log(max(channel["samples"], 3)))
        margin = max(margin, 1e-9 * abs(centre), 1e-100)
        bands = _sides("range", 1, channel["fences"], margin, (low - margin, high + margin))
        bounds = bands[0].fence, bands[1].fence
        for windows, marks in zip((1, LONG), channel["levels"], strict=True):
            if marks is not None:
                bands += _sides("level", windows * self.window * self.stride, marks, margin / 2)
                centre = marks[2]  # a gap counts as the usual level, not the median value
        runs = channel["runs"]
        return [Means(bands, centre, bounds), _repeats("stuck", runs, runs["rest"])]


def _sides(
    kind: str,
    window: int,
    marks: list[float],
    margin: float,
    furthest: tuple[float, float] = (-math.inf, math.inf),
) -> list[Band]:
    """A band for each side, from the marks of `usual.fences`. The usual extreme scores one half."""
    below, low, centre, high, above = marks
    below = max(min(below, low - margin), furthest[0])
    above = min(max(above, high + margin), furthest[1])
    return [
        Band(kind, window, min(centre, 2 * low - below), below),
        Band(kind, window, max(centre, 2 * high - above), above),
    ]


def _repeats(kind: str, runs: Record, rest: float | None) -> Repeats:
    return Repeats(kind, rest, max(2, int(runs["at_rest"])), max(2, int(runs["other"])))


def _lost(machine: Machine, measured: Mapping[str, Any]) -> float:
    """The share of what the calibrated machine knew of the past that this one does not."""
    known = calibration.memoryless_rate(machine) - measured["entropy_rate"]
    lost = machine.entropy_rate - measured["entropy_rate"]
    return float(min(lost / known, 1.0)) if min(lost, known) > 1e-9 else 0.0
