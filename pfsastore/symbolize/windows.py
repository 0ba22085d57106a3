"""What the symbolizers that look at several samples share."""

from typing import NamedTuple

import numpy as np

from pfsastore.arrays import Array, Floats, Ints, spans
from pfsastore.data.dataset import Dataset
from pfsastore.errors import DataError

_SPECTRUM_SAMPLES = 1 << 16  # holds many of the longest period that a window or wavelet can show


def finite(values: Array) -> Floats:
    """Floats with NaN for whatever is not finite, which arithmetic then carries along quietly."""
    floats = np.asarray(values, np.float64)
    return np.where(np.isfinite(floats), floats, np.nan)


def magnitude(values: Floats) -> Floats:
    """For each channel, a power of two near its size. Dividing by it keeps squares in range."""
    sizes = np.abs(values).reshape(-1, values.shape[-1]).max(axis=0)
    return np.asarray(np.ldexp(0.5, np.frexp(sizes)[1]))


class Intervals(NamedTuple):
    """The parts of a signal that have no gap and lie within one sequence."""

    values: Array
    """(samples, channels)."""
    starts: Ints
    stops: Ints

    @classmethod
    def of(cls, signal: Dataset) -> "Intervals":
        values = signal.values if signal.values.ndim == 2 else signal.values[:, None]
        gaps = [
            start + np.flatnonzero(~np.isfinite(values[start:stop]).all(axis=1))
            for start, stop in spans(len(values))
        ]
        starts = np.sort(np.concatenate([signal.offsets[:-1], *(gap + 1 for gap in gaps)]))
        stops = np.sort(np.concatenate([signal.offsets[1:], *gaps]))
        return cls(values, starts[stops > starts], stops[stops > starts])

    @property
    def longest(self) -> int:
        return int((self.stops - self.starts).max(initial=0))

    def count(self, length: int) -> int:
        """How many windows of this length there are."""
        return int(np.maximum(self.stops - self.starts - length + 1, 0).sum())

    def require(self, length: int) -> None:
        if self.longest < length:
            raise DataError(
                f"The signal's longest stretch without a gap has {self.longest:,} samples, "
                f"which is shorter than the window of {length:,}.",
                "Give a longer signal, or use a shorter window.",
            )

    def places(self, length: int, most: int, seed: int = 0) -> Ints:
        """Where windows start: all, or one at random from each of `most` equal parts."""
        self.require(length)
        ends = np.cumsum(np.maximum(self.stops - self.starts - length + 1, 0))
        ranks = np.arange(min(ends[-1], most))
        if ends[-1] > most:
            parts = np.arange(most + 1) * ends[-1] // most
            ranks = np.random.default_rng(seed).integers(parts[:-1], parts[1:])
        stretch = np.searchsorted(ends, ranks, "right")
        return np.asarray(self.stops[stretch] - length + 1 - (ends[stretch] - ranks))

    def windows(self, length: int, most: int, seed: int = 0) -> Floats:
        """Up to `most` windows, as (windows, length, channels)."""
        rows = self.places(length, most, seed)[:, None] + np.arange(length)
        return np.asarray(self.values[rows], np.float64)

    def spectrum(self) -> Floats:
        """The power of the longest stretch at frequencies from 0 to half a cycle a sample.

        Each channel counts alike. The stretch is padded, so the autocorrelation does not wrap.
        """
        self.require(1)
        start = self.starts[(self.stops - self.starts).argmax()]
        part = np.asarray(self.values[start : start + min(self.longest, _SPECTRUM_SAMPLES)], float)
        part = part / magnitude(part)
        part = part - part[0]
        part -= part.mean(axis=0)
        part /= np.where(part.any(axis=0), part.std(axis=0), 1)
        return np.asarray((np.abs(np.fft.rfft(part, 2 * len(part), axis=0)) ** 2).sum(axis=1))
