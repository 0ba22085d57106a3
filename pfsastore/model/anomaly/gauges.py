"""Gauges turn a series into scores, a piece at a time, whatever the pieces."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pfsastore.arrays import Array, Floats, Ints

_STEPS = 2.0**32
_HIGHEST = 1e9


class Band(NamedTuple):
    """A mean of `window` values scores 0 at `zero` and 1 at `fence`, on either side of it."""

    kind: str
    window: int
    zero: float
    fence: float
    gated: bool = False
    """Whether all within the fence scores 0, since coming near it is routine."""

    def score(self, means: Floats) -> Floats:
        with np.errstate(over="ignore"):
            scores: Floats = (means - self.zero) / (self.fence - self.zero)
        if self.gated:
            scores[scores <= 1] = 0.0
        return scores.clip(0.0, _HIGHEST, out=scores)


class Reading(NamedTuple):
    """The scores of one rule, each of which judges the `lengths` values that end there."""

    kind: str
    scores: Floats
    lengths: Ints | int
    band: Band | None = None


class Means:
    """Scores the means of windows.

    Sums are kept in whole numbers, which add up alike in any order. A missing value, and one from
    before the sequence began, counts as `centre`. In a window, values are held within `bounds`.
    """

    def __init__(self, bands: Sequence[Band], centre: float, bounds: tuple[float, float]) -> None:
        self.bands, self.centre, self.bounds = bands, centre, bounds
        self._unit = (bounds[1] - bounds[0]) / _STEPS
        self._recent = np.zeros(max(band.window for band in bands), np.int64)

    def excess(self, values: Floats) -> Floats:
        """What each value adds to a window, beyond the centre."""
        held: Floats = values.clip(*self.bounds) - self.centre
        held[np.isnan(held)] = 0.0
        return held

    def feed(self, values: Floats, breaks: Ints) -> Iterator[Reading]:
        """`breaks` are the places in this piece at which a new sequence begins."""
        past = len(self._recent)
        steps = np.concatenate([self._recent, (self.excess(values) / self._unit).astype(np.int64)])
        sums = steps.cumsum()
        self._recent = steps[-past:].copy()
        if len(breaks):
            self._recent[: max(0, past + int(breaks[-1]) - len(values))] = 0
            before = np.zeros(len(values), np.int64)
            before[breaks] = breaks + past - 1
            np.maximum.accumulate(before, out=before)
        means = {1: values}
        for window in {band.window for band in self.bands} - {1}:
            earlier = sums[past - window : len(sums) - window]
            if len(breaks):
                earlier = sums[np.maximum(np.arange(len(values)) + past - window, before)]
            means[window] = (sums[past:] - earlier) * (self._unit / window) + self.centre
        for band in self.bands:
            yield Reading(band.kind, band.score(means[band.window]), band.window, band)


class Repeats:
    """Scores how long a value has repeated, against `at_rest` for `rest`, and else `other`."""

    def __init__(self, kind: str, rest: float | None, at_rest: int, other: int) -> None:
        self.kind, self.rest, self.at_rest, self.other = kind, rest, at_rest, other
        self._value, self._length = np.nan, 0

    def limit(self, values: Array) -> Ints:
        return np.where(values == self.rest, self.at_rest, self.other)

    def feed(self, values: Floats, breaks: Ints) -> Iterator[Reading]:
        changes = values != np.concatenate([[self._value], values[:-1]])
        changes[breaks] = True
        places = np.arange(1, len(values) + 1)
        lengths = places - np.maximum.accumulate(np.where(changes, places - 1, -self._length))
        self._value, self._length = values[-1], int(lengths[-1])
        yield Reading(self.kind, (lengths - 1) / (self.limit(values) - 1), lengths)


Gauge = Means | Repeats
