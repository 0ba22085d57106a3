"""One pass of a model's gauges over a stream. Whole files and live streams both take it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pfsastore.arrays import Array, Floats, Ints
from pfsastore.model.gauges import Gauge, Reading
from pfsastore.model.model import Model
from pfsastore.model.thresholds import Thresholds
from pfsastore.model.walker import Walker

PIECE = 1 << 15


class Found(NamedTuple):
    """A gauge's reading of one channel, or of the symbols if `channel` is None."""

    channel: int | None
    gauge: Gauge
    reading: Reading


class Watcher:
    """`breaks` are the places in a piece at which a new sequence begins."""

    def __init__(self, model: Model, kinds: tuple[str, ...]) -> None:
        self.thresholds = Thresholds(model)
        self._walker = Walker(model.tables)
        self._kinds = kinds

    @property
    def kinds(self) -> list[str]:
        """The chosen kinds that this model can raise."""
        own = ["surprise", "predictable", self.thresholds.codes.kind]
        if any(self.thresholds.channels):
            own += ["stuck", "range", "level"]
        return [kind for kind in self._kinds if kind in own]

    def symbols(self, codes: Array, breaks: Ints) -> tuple[Floats, Array, list[Found]]:
        """The bits of each code, the row of the state that emitted it, and the readings."""
        bits, rows = self._walker.feed(codes)
        found = [
            *self._read(
                None, self.thresholds.bits, self.thresholds.judged(bits, rows, codes), breaks
            ),
            *self._read(None, self.thresholds.codes, np.where(codes < 0, np.nan, codes), breaks),
        ]
        return bits, rows, found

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
