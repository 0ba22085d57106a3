"""One pass of a model's gauges over a stream. Whole files and live streams both take it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pfsastore.arrays import Array, Floats, Ints
from pfsastore.automaton.filtering import Walker
from pfsastore.data.symbols import GAP, UNKNOWN
from pfsastore.model.anomaly.gauges import Gauge, Reading
from pfsastore.model.anomaly.thresholds import Thresholds
from pfsastore.model.model import Model

PIECE = 1 << 15
_PATIENCE = 1024  # symbols for which a state may stay unknown before their bits count


class Found(NamedTuple):
    """A gauge's reading of one channel, or of the symbols if `channel` is None."""

    channel: int | None
    gauge: Gauge
    reading: Reading


class Walked(NamedTuple):
    bits: Floats
    rows: Array
    """As `Walker.feed` gives them."""
    excused: Array
    """Whether each code's bits only went to finding the state, and so were not judged."""
    found: list[Found]


class Watcher:
    """`breaks` are the places in a piece at which a new sequence begins."""

    def __init__(self, model: Model, kinds: tuple[str, ...]) -> None:
        self.thresholds = Thresholds(model)
        self._walker = Walker(model.tables)
        self._kinds = kinds
        self._lost_for = 0

    @property
    def kinds(self) -> list[str]:
        """The chosen kinds that this model can raise."""
        own = ["surprise", "predictable", self.thresholds.codes.kind]
        if any(self.thresholds.channels):
            own += ["stuck", "range", "level"]
        return [kind for kind in self._kinds if kind in own]

    def symbols(self, codes: Array, breaks: Ints) -> Walked:
        """The readings of a piece of the symbols, which are in the machine's alphabet."""
        bits, rows = self._walker.feed(codes)
        excused = self._finding(codes, rows) & (bits <= self.thresholds.finding)
        found = [
            *self._read(None, self.thresholds.bits, np.where(excused, np.nan, bits), breaks),
            *self._read(None, self.thresholds.codes, np.where(codes < 0, np.nan, codes), breaks),
        ]
        return Walked(bits, rows, excused, found)

    def _finding(self, codes: Array, rows: Array) -> Array:
        """Whether the state has stayed unknown since the start or a recent gap."""
        gaps: Array = codes == GAP
        if self._lost_for >= _PATIENCE and not gaps.any():
            return gaps
        places = np.arange(len(codes))
        marks = np.where(gaps | (rows >= 0), places, -1)
        last = np.maximum.accumulate(marks)  # the latest gap or known state, else -1
        lost_for = np.where(gaps[last], places - last, _PATIENCE)
        lost_for = np.where(last < 0, self._lost_for + places + 1, lost_for)
        self._lost_for = int(lost_for[-1])
        return np.asarray((lost_for < _PATIENCE) & (codes != UNKNOWN))

    def values(self, values: Array, breaks: Ints) -> Iterator[Found]:
        """The readings of a piece of the signal."""
        columns = values.reshape(len(values), -1).T
        for channel, gauges in enumerate(self.thresholds.channels[: len(columns)]):
            column = np.asarray(columns[channel], np.float64)
            for gauge in gauges:
                yield from self._read(channel, gauge, column, breaks)

    def _read(
        self, channel: int | None, gauge: Gauge, values: Floats, breaks: Ints
    ) -> Iterator[Found]:
        for reading in gauge.feed(values, breaks):
            if reading.kind in self._kinds:
                yield Found(channel, gauge, reading)


def within(places: Ints, start: int, stop: int) -> Ints:
    """Those of the rising `places` that lie in `start:stop`, counted from its start."""
    return places[np.searchsorted(places, start) : np.searchsorted(places, stop)] - start
