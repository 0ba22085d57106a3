"""Forecasts in a signal's own units, and their errors.

With a bank, every forecaster is backtested on the history. The one with the least absolute error
forecasts, and its errors give the interval. Without one, the main machine's cells give both.
"""

from __future__ import annotations

from collections.abc import Iterator
from statistics import NormalDist
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pfsastore import progress
from pfsastore.arrays import Array, Floats, Ints
from pfsastore.automaton.filtering import Walker
from pfsastore.data.dataset import Dataset
from pfsastore.errors import DataError
from pfsastore.model.bank_reading import filter_of, table_of
from pfsastore.model.encoding import encode
from pfsastore.model.forecast.forecasters import (
    NAIVE,
    ORIGINS,
    PERIODS,
    SEASONAL_NAIVE,
    Forecaster,
    Series,
    spread_over,
)
from pfsastore.model.forecast.levels import Levels

if TYPE_CHECKING:
    from pfsastore.model.model import Model

MAIN = "the main machine"
_HISTORY = 1 << 14  # samples that are backtested, unless the period or the horizon needs more
_CHECKED = 1 << 20  # the samples, and the forecast values, that a backtest reads at most
_FEWEST = 64  # origins; fewer errors would not show the ends of a 90% interval
_STEPS = 16  # tried among the near steps, and again among all; errors change smoothly between
_LUCK = 0.1  # by which the naive forecast must be beaten: the least of thirty errors flatters
_LATEST, _RARE = (
    4,
    0.01,
)  # so many errors in a row, each as rare as this, are no chance and no spike


class Values(NamedTuple):
    """One channel's forecast."""

    mean: Floats
    median: Floats
    low: Floats
    high: Floats
    forecaster: str


def by_bank(model: Model) -> bool:
    """Whether the bank forecasts the values. Its steps are samples, so the model's must be too."""
    symbolizer = model.symbolizer
    return bool(model.bank and model.mode == "stream" and symbolizer and symbolizer.stride == 1)


def has_values(model: Model) -> bool:
    return by_bank(model) or "levels" in model.calibration


def from_cells(model: Model, chances: Floats, level: float) -> Values:
    """The mixture of the training values of each of the main machine's cells."""
    levels, shares = Levels.of(model), (0.5, (1 - level) / 2, (1 + level) / 2)
    median, low, high = (levels.quantile(chances, share) for share in shares)
    return Values(chances @ levels.means, median, low, high, MAIN)


def from_bank(model: Model, history: Dataset, chances: Floats, level: float) -> Iterator[Values]:
    """A forecast for each channel. `chances` is the main machine's, for the same steps."""
    horizon = len(chances)
    for column, members in _channels(model, table_of(history), "Forecasting values"):
        period = _period(members, len(column))
        series = Series(column[-max(_HISTORY, (PERIODS + 1) * period, 4 * horizon) :])
        now, period = len(series.values) - 1, period or series.faint_period(len(series.values))
        first = max(period - 1, 0)
        recent = now - _near_and_far(max(now - first, 1))
        origins = np.union1d(spread_over(first, now, ORIGINS), recent[recent >= first])
        origins = origins[~np.isnan(series.values[origins + 1])]
        needed = 2 * min(horizon, period or horizon)  # a whole period shows who follows it
        if len(origins) >= _FEWEST and origins[-1] - origins[0] >= needed:
            forecasters = series.forecasters(members, period, horizon, now + 1)
            yield _best(series, forecasters, origins, horizon, level)
        else:
            yield _untested(model, series, members, period, chances, level)


def _channels(model: Model, table: Array, task: str) -> Iterator[tuple[Array, dict[str, Model]]]:
    """Each channel's values, and the members on its level or first difference, finest first."""
    members: list[dict[str, Model]] = [{} for _ in table.T]
    for name in sorted(model.bank, key=lambda name: (filter_of(model.bank[name]).scale, name)):
        if (reads := filter_of(model.bank[name])).driver is None and reads.order < 2:
            members[reads.channel][name] = model.bank[name]
    with progress.task(task, len(members)) as advance:
        for channel in zip(table.T, members, strict=True):
            yield channel
            advance(1)


def _period(members: dict[str, Model], most: int) -> int:
    """That of the seasonal members, or 0 if there are none or it is longer than `most`."""
    filters = map(filter_of, members.values())
    return next((reads.lag for reads in filters if reads.seasonal and reads.lag <= most), 0)


def _near_and_far(most: int) -> Ints:
    near = np.geomspace(1, most, _STEPS).round().astype(np.int64)
    return np.union1d(near, spread_over(1, most + 1, _STEPS))


class _Trial:
    """The errors of each forecaster from some origins, at some of the steps to a horizon."""

    def __init__(
        self, series: Series, forecasters: dict[str, Forecaster], origins: Ints, horizon: int
    ) -> None:
        self.steps, self._origins = _near_and_far(horizon), origins
        self.errors = {n: series.errors(f, origins, self.steps) for n, f in forecasters.items()}
        sizes = np.nan_to_num(np.abs(list(self.errors.values())))
        sizes[list(forecasters).index(NAIVE)] *= 1 - _LUCK
        self._first_step = sizes[..., 0].copy()
        sizes *= np.diff(self.steps, prepend=0)
        self._up_to_step = np.pad(sizes, ((0, 0), (0, 0), (1, 0))).cumsum(axis=2)

    def best(self, now: int) -> str:
        """The forecaster with the least absolute error, of those that are known at sample `now`.

        Signals change their ways, and nothing says how long ago. So an origin weighs as 1 / age,
        and each doubling of the age counts alike. A shift takes a whole horizon to show in that,
        but it shows at once in the next step's errors. Where the latest of those are all beyond
        nearly all that came before, the record no longer speaks for the forecaster.
        """
        ages, gaps = now - self._origins, np.diff(self._origins, prepend=self._origins[0] - 1)
        known = self._up_to_step[:, np.arange(len(ages)), self.steps.searchsorted(ages, "right")]
        latest = self._first_step[:, ages > 0][:, -_LATEST:].min(axis=1, initial=np.inf)
        before = self._first_step[:, ages > max(self.steps[-1], _LATEST)]
        astray = (before >= latest[:, None]).sum(axis=1) < _RARE * before.shape[1]
        return list(self.errors)[int(np.lexsort((known @ (gaps / ages.clip(1)), astray))[0])]


def _best(
    series: Series, forecasters: dict[str, Forecaster], origins: Ints, horizon: int, level: float
) -> Values:
    """Past the steps that the history can test, the interval widens as a random walk's does."""
    now, span = len(series.values) - 1, int(origins[-1] - origins[0])
    trial = _Trial(series, forecasters, origins, tested := min(horizon, span // 2))
    own = trial.errors[name := trial.best(now)]
    checked = ~np.isnan(own).all(axis=0)
    steps, own = trial.steps[checked], own[:, checked]
    low, middle, high = np.nanquantile(own, [(1 - level) / 2, 0.5, (1 + level) / 2], axis=0)
    # Errors far ahead overlap, and so few independent ones understate their spread.
    wider = 1 + 2 * steps / span
    below, above = (low - middle.clip(0)) * wider, (high - middle.clip(None, 0)) * wider
    size = np.nanmean(np.abs(own), axis=0)
    skew = size * (np.nanmean(own, axis=0) - middle).sum() / (size.sum() or 1)
    ahead = np.arange(1, horizon + 1)
    median = forecasters[name](np.array([now]), ahead)[0]
    growth = np.sqrt(np.maximum(ahead / tested, 1))
    low, high = (median + growth * np.interp(ahead, steps, shift) for shift in (below, above))
    return Values(median + np.interp(ahead, steps, skew), median, low, high, name)


def _untested(
    model: Model,
    series: Series,
    members: dict[str, Model],
    period: int,
    chances: Floats,
    level: float,
) -> Values:
    """For a history too short to backtest: the forecast with the narrowest interval.

    The main machine speaks if its cells hold the last value. The naive and the seasonal naive
    forecast are taken for random walks with normal steps, whose deviation the outer edges of the
    finest members give.
    """
    found, normal, last = [], NormalDist(), series.values[-1:]
    if "levels" in model.calibration:
        seen = Levels.of(model).quantiles
        if not ((last < seen.min()) | (last > seen.max())).any():
            found.append(from_cells(model, chances, level))
    ahead, forecasters = np.arange(1, len(chances) + 1), series.forecasters({}, period, 0, 0)
    for reads in map(filter_of, members.values()) if np.isfinite(series.values).any() else ():
        if reads.scale == reads.order == 1 and reads.lag in (1, period):
            name = SEASONAL_NAIVE if reads.seasonal else NAIVE
            median = forecasters[name](np.array([len(series.values) - 1]), ahead)[0]
            ratio = normal.inv_cdf(max(1 - level, 1e-9) / 2) / normal.inv_cdf(
                1 / max(reads.n_symbols, 3)
            )
            half = ratio * np.abs(reads.edges).max(initial=0) * np.sqrt(np.ceil(ahead / reads.lag))
            found.append(Values(median, median, median - half, median + half, name))
    if not found:
        raise DataError("The history has no value to forecast from.", "Give a longer one.")
    return min(found, key=lambda values: (values.high - values.low).sum())


def backtest_errors(model: Model, dataset: Dataset, horizon: int) -> Floats:
    """The mean absolute errors of the median, the naive and the seasonal naive forecast, or NaN.

    They come as (3, horizon, channels), from origins spread over the longest sequence.
    """
    longest = int(np.diff(dataset.offsets).argmax())
    table = table_of(dataset)[slice(*dataset.offsets[longest : longest + 2])][-_CHECKED:]
    result = np.full((3, horizon, table.shape[1]), np.nan)
    for channel, (column, members) in enumerate(_channels(model, table, "Backtesting values")):
        found = (
            _bank_errors(Series(column), members, horizon)
            if by_bank(model)
            else _cell_errors(model, column, horizon)
        )
        for row, errors in zip(result[..., channel], found, strict=False):
            counts = np.isfinite(errors).sum(axis=0)
            np.divide(np.nansum(np.abs(errors), axis=0), counts, out=row, where=counts > 0)
    return result


def _bank_errors(series: Series, members: dict[str, Model], horizon: int) -> list[Floats]:
    """Each origin chooses by the errors that were known then. The first third is history alone."""
    n, ahead = len(series.values), np.arange(1, horizon + 1)
    period = _period(members, n - horizon) or series.faint_period(n // 3)
    origins = spread_over(max(period - 1, 0), n - horizon, min(ORIGINS, _CHECKED // horizon))
    checked = origins[len(origins) // 3 :]
    if not len(checked):
        return []
    named = series.forecasters(members, period, horizon, int(checked[0]) + 1)
    chosen = np.array(list(map(_Trial(series, named, origins, horizon).best, checked)))
    own = [series.errors(named[name], checked[chosen == name], ahead) for name in np.unique(chosen)]
    plain = [series.errors(named[n], checked, ahead) for n in (NAIVE, SEASONAL_NAIVE) if n in named]
    return [np.concatenate(own), *plain]


def _cell_errors(model: Model, column: Array, horizon: int) -> list[Floats]:
    assert model.symbolizer is not None
    stride, levels, walker = model.symbolizer.stride, Levels.of(model), Walker(model.tables)
    column = column[: len(column) // stride * stride].astype(np.float64)
    series, codes = Series(column.reshape(-1, stride).mean(axis=1)), encode(model, column).codes
    most = _CHECKED // max(horizon, model.machine.n_states)
    origins = spread_over(0, len(codes) - horizon, min(max(most, _STEPS), ORIGINS))
    beliefs = np.empty((len(origins), model.machine.n_states))
    for belief, piece in zip(beliefs, np.split(codes, origins + 1), strict=False):
        walker.feed(piece)
        belief[:] = walker.belief
    tables = model.dynamics.backwards(horizon)
    medians = np.column_stack([levels.quantile(beliefs @ table, 0.5) for table in tables])
    truth = series.values[origins[:, None] + np.arange(1, horizon + 1)]
    return [truth - medians, truth - series.at(origins)[:, None]]
