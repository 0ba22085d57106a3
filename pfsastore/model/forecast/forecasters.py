"""The ways in which a bank can forecast one channel's values.

A member's machine gives the expected mean of each coming block, or its change from the block or the
period before. Beside them stand medians of the recent values and of the recent periods, which
include the naive and the seasonal naive forecast, so that a machine is used only where it helps.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from pfsastore.arrays import Array, Floats, Ints
from pfsastore.model.bank_reading import DEPTH, completed, filter_of
from pfsastore.symbolize.filtered import HUGE
from pfsastore.symbolize.windows import finite

if TYPE_CHECKING:
    from pfsastore.model.model import Model

Forecaster = Callable[[Ints, Ints], Floats]
"""From the last sample seen by each origin, and some steps ahead, to a value for each pair."""

NAIVE, SEASONAL_NAIVE = "the last value", "the last period"
ORIGINS = 512  # forecasts that are tried, which place the ends of a 90% interval to within 1%
PERIODS = 15  # their median has about a tenth of the variance of one
_RECENT = (4, 16, 64, 256, 1024)  # samples; the error changes little between two of these
_BLOCKS = 512  # by then a machine of depth 4 has forgotten its state, and the forecast is held
_PHASES = 32  # samples of a period, whose mean has a sixth of the noise of one
_REPEATS = 5  # of a period in the data, so that the variogram shows three dips
_GOLDEN = (5**0.5 - 1) / 2


def spread_over(start: int, stop: int, most: int) -> Ints:
    """Whole numbers spread by the golden ratio, which falls in step with no period."""
    if stop - start <= most:
        return np.arange(start, stop)
    return start + np.unique((np.arange(most) * _GOLDEN % 1 * (stop - start)).astype(np.int64))


class Series:
    """One channel's values. A forecast takes a missing one to be the last that was present."""

    def __init__(self, column: Array) -> None:
        self.values = finite(column).clip(-HUGE, HUGE)
        present = np.flatnonzero(~np.isnan(self.values))
        places = np.full(len(self.values), present[0] if len(present) else 0)
        places[present] = present
        self._filled = self.values[np.maximum.accumulate(places)]

    def at(self, samples: Ints) -> Floats:
        """Before the start stands the first value."""
        return self._filled[np.maximum(samples, 0)]

    def windows(self, ends: Ints, length: int) -> Floats:
        return self.at(ends[..., None] - np.arange(length))

    def errors(self, forecaster: Forecaster, origins: Ints, steps: Ints) -> Floats:
        """NaN where the value is missing, or lies past the end."""
        truth = np.append(self.values, np.nan).take(origins[:, None] + steps, mode="clip")
        return np.asarray(truth - forecaster(origins, steps))

    def forecasters(
        self, members: dict[str, Model], period: int | None, horizon: int, known: int
    ) -> dict[str, Forecaster]:
        """Each by name, the plainest first. What a cell means is read from `known` samples."""
        found: dict[str, Forecaster] = {}
        if period:
            found[SEASONAL_NAIVE] = partial(self._seasonal, period, 1)
            for n in (3, PERIODS):
                found[f"the median of {n} periods"] = partial(self._seasonal, period, n)
            found["the season from the last value"] = partial(self._levelled, period)
            found["the last period and its trend"] = partial(self._trending, period)
            found["between the last value and period"] = partial(self._between, period)
        found[NAIVE] = partial(self._recent, 1)
        found |= {f"the median of {n} values": partial(self._recent, n) for n in _RECENT}
        for name, member in members.items():
            reads = filter_of(member)
            if reads.offset + DEPTH * reads.scale < known:
                found[name] = _Member(self, member, horizon, known).forecast
        return found

    def _recent(self, n: int, origins: Ints, steps: Ints) -> Floats:
        return np.median(self.windows(origins, n), axis=1)[:, None] + np.zeros(len(steps))

    def _seasonal(self, period: int, n: int, origins: Ints, steps: Ints) -> Floats:
        """Where there are fewer than `n` periods, they are gone through again."""
        latest = (origins[:, None] + (steps - 1) % period + 1 - period)[..., None]
        back = np.arange(n) % (latest // period + 1)
        return np.asarray(np.median(self.at(latest - back * period), axis=2))

    def _levelled(self, period: int, origins: Ints, steps: Ints) -> Floats:
        season = self._seasonal(period, PERIODS, origins, np.append(period, steps))
        return np.asarray(season[:, 1:] + self.at(origins)[:, None] - season[:, :1])

    def _trending(self, period: int, origins: Ints, steps: Ints) -> Floats:
        recent = origins[:, None] - spread_over(0, _REPEATS * period, _PHASES)
        rise = (self.at(recent) - self.at(recent - period)).mean(axis=1, keepdims=True)
        return np.asarray(self._seasonal(period, 1, origins, steps) + rise * -(-steps // period))

    def _between(self, period: int, origins: Ints, steps: Ints) -> Floats:
        return (self._seasonal(period, 1, origins, steps) + self._recent(1, origins, steps)) / 2

    def faint_period(self, known: int) -> int:
        """The lag at whose multiples the variogram of `known` values clearly dips most, or 0.

        That finds a season on top of a wandering level, for which a bank has no member.
        """
        values = self._filled[:known]
        if known < 4 * _REPEATS or not values.min() < values.max():
            return 0
        values = values.clip(*np.quantile(values, [0.01, 0.99])) - np.median(values)
        values /= np.abs(values).max() or 1
        squares = np.append(0, np.cumsum(values**2))
        products = np.fft.irfft(np.abs(np.fft.rfft(values, 2 * known)) ** 2)[:known]
        sums = squares[:0:-1] + squares[-1] - squares[:-1] - 2 * products
        variogram, lags = sums / np.arange(known, 0, -1) + 1e-9, np.arange(2, known // _REPEATS)
        multiples = lags * np.arange(1, _REPEATS - 1)[:, None]
        around = (variogram[multiples - lags // 2] + variogram[multiples + lags // 2]) / 2
        # A dip at a long lag rests on few repeats, so it must be deeper than noise or wander dips.
        dips = (1 - variogram[multiples] / around).mean(axis=0) - np.sqrt(2 * lags / known)
        return int(lags[dips.argmax()]) if dips.max() > 0 else 0


class _Member:
    def __init__(self, series: Series, member: Model, horizon: int, known: int) -> None:
        self._series, self._reads, self._machine = series, filter_of(member), member.machine
        self._delta, self._known = completed(member.machine), known
        self._blocks = min(-(-horizon // self._reads.scale), _BLOCKS)

    def _means(self, ends: Ints) -> Floats:
        return np.asarray(self._series.windows(ends, self._reads.scale).mean(axis=-1))

    def _filtered(self, ends: Ints) -> Floats:
        means = self._means(ends)
        return means - self._means(ends - self._reads.lag) if self._reads.order else means

    @cached_property
    def _expected(self) -> Floats:
        """The expected filtered value, for each block ahead and each state.

        A cell stands for the median of the series' values in it, or else for its lower edge.
        """
        reads = self._reads
        seen = np.sort(self._filtered(spread_over(reads.offset, self._known, 2 * ORIGINS)))
        bounds = np.concatenate([[0], np.searchsorted(seen, reads.edges), [len(seen)]])
        lower = np.append(reads.edges[:1] if len(reads.edges) else 0.0, reads.edges)
        middles = seen[np.minimum((bounds[:-1] + bounds[1:]) // 2, len(seen) - 1)]
        chances = self._machine.morph
        table = [chances @ np.where(np.diff(bounds) > 0, middles, lower)]
        while len(table) < self._blocks:
            table.append((chances * table[-1][self._delta]).sum(axis=1))
        return np.array(table)

    def forecast(self, origins: Ints, steps: Ints) -> Floats:
        reads, rows = self._reads, np.zeros(len(origins), np.int64)
        for back in reversed(range(DEPTH)):  # so many symbols fix the state, from any start
            rows = self._delta[rows, reads.cut(self._filtered(origins - back * reads.scale))]
        blocks = (steps - 1) // reads.scale
        held = np.minimum(blocks, self._blocks - 1)
        expected = self._expected[held, rows[:, None]]
        if not reads.order:
            return expected
        if not reads.seasonal:
            changes = self._expected.cumsum(axis=0)[held, rows[:, None]]
            return np.asarray(self._means(origins)[:, None] + changes + (blocks - held) * expected)
        periods = (steps - 1) // reads.lag + 1
        centred = np.minimum(steps - periods * reads.lag + reads.scale // 2, 0)
        return self._means(origins[:, None] + centred) + periods * expected
