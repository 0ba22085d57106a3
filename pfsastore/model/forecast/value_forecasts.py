"""Forecasts in a signal's own units, and their errors.

With a bank, every forecaster is backtested on the history. The one with the least absolute error
forecasts, and its errors give the interval. Without one, the main machine's cells give both.
"""

from __future__ import annotations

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
    Series,
    members_of,
    spread_over,
)
from pfsastore.model.forecast.levels import Levels

if TYPE_CHECKING:
    from pfsastore.model.model import Model

MAIN = "the main machine"
_HISTORY = 1 << 14  # samples that are backtested, unless the period or the horizon needs more
_CHECKED = 1 << 20  # the samples, and the forecast values, that a backtest reads at most
_FEWEST = 64  # origins; fewer errors would not show the ends of a 90% interval
_CHOICES = 64  # in a backtest; each weighs all the errors so far
_STEPS = 16  # tried among the near steps, and again among all; errors change smoothly between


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


def from_bank(model: Model, history: Dataset, chances: Floats, level: float) -> list[Values]:
    """A forecast for each channel. `chances` is the main machine's, for the same steps."""
    main = from_cells(model, chances, level) if "levels" in model.calibration else None
    found, table, horizon = [], table_of(history), len(chances)
    with progress.task("Forecasting values", table.shape[1]) as advance:
        for channel, column in enumerate(table.T):
            members = members_of(model, channel)
            period = _period(members, len(column))
            series = Series(column[-max(_HISTORY, (PERIODS + 1) * period, 4 * horizon) :])
            period = period or series.faint_period(len(series.values))
            origins = spread_over(max(period - 1, 0), len(series.values) - 1, ORIGINS)
            origins = origins[~np.isnan(series.values[origins + 1])]
            needed = 2 * min(horizon, period or horizon)  # a whole period shows who follows it
            if len(origins) >= _FEWEST and origins[-1] - origins[0] >= needed:
                found.append(_best(series, members, period, origins, horizon, level))
            else:
                own = main if main and _within_training(model, series) else None
                found.append(_untested(series, members, period, horizon, level, own))
            advance(1)
    return found


def _period(members: dict[str, Model], most: int) -> int:
    """That of the seasonal members, or 0 if there are none or it is longer than `most`."""
    filters = map(filter_of, members.values())
    return next((reads.lag for reads in filters if reads.seasonal and reads.lag <= most), 0)


def _tried_steps(horizon: int) -> Ints:
    near = np.geomspace(1, horizon, _STEPS).round().astype(np.int64)
    return np.union1d(near, spread_over(1, horizon + 1, _STEPS))


def _choose(errors: list[Floats], origins: Ints, horizon: int, now: int) -> int:
    """Which of these errors at the tried steps are least, of those that are known at sample `now`.

    Signals change their ways, so an error's weight falls as 1 / age, from an eighth of the history.
    """
    steps = _tried_steps(horizon)
    ages = now - (origins[:, None] + steps)
    weights = (ages >= 0) * np.diff(steps, prepend=0) / (np.abs(ages) + now // 8 + 1)
    return int(np.nansum(np.abs(errors) * weights, axis=(1, 2)).argmin())


def _best(
    series: Series,
    members: dict[str, Model],
    period: int,
    origins: Ints,
    horizon: int,
    level: float,
) -> Values:
    """Past the steps that the history can test, the interval widens as a random walk's does."""
    n, span = len(series.values), int(origins[-1] - origins[0])
    tested = min(horizon, span // 2)
    steps = _tried_steps(tested)
    forecasters = series.forecasters(members, period, horizon, n)
    errors = {name: series.errors(one, origins, steps) for name, one in forecasters.items()}
    name = list(errors)[_choose(list(errors.values()), origins, tested, n - 1)]
    checked = ~np.isnan(errors[name]).all(axis=0)
    steps, own = steps[checked], errors[name][:, checked]
    low, middle, high = np.nanquantile(own, [(1 - level) / 2, 0.5, (1 + level) / 2], axis=0)
    # Errors far ahead overlap, and so few independent ones understate their spread.
    wider = 1 + 2 * steps / span
    below, above = (low - middle.clip(0)) * wider, (high - middle.clip(None, 0)) * wider
    size = np.nanmean(np.abs(own), axis=0)
    skew = size * (np.nanmean(own, axis=0) - middle).sum() / (size.sum() or 1)
    ahead = np.arange(1, horizon + 1)
    median = forecasters[name](np.array([n - 1]), ahead)[0]
    growth = np.sqrt(np.maximum(ahead / tested, 1))
    low, high = (median + growth * np.interp(ahead, steps, shift) for shift in (below, above))
    mean = median + np.interp(ahead, steps, skew)
    return Values(mean, median, low, high, name)


def _within_training(model: Model, series: Series) -> bool:
    """Whether the main machine's cells can speak of the last value, if there is one."""
    quantiles, last = Levels.of(model).quantiles, series.values[-1:]
    return not ((last < quantiles.min()) | (last > quantiles.max())).any()


def _untested(
    series: Series,
    members: dict[str, Model],
    period: int,
    horizon: int,
    level: float,
    main: Values | None,
) -> Values:
    """For a history too short to backtest: the forecast with the narrowest interval.

    The naive and the seasonal naive forecast are taken for random walks with normal steps, whose
    deviation the outer edges of the finest members give.
    """
    found, normal, n = [] if main is None else [main], NormalDist(), len(series.values)
    ahead, filters = np.arange(1, horizon + 1), map(filter_of, members.values())
    forecasters = series.forecasters({}, period, horizon, n)
    for reads in filters if np.isfinite(series.values).any() else ():
        if reads.scale == reads.order == 1 and reads.lag in (1, period):
            name = SEASONAL_NAIVE if reads.seasonal else NAIVE
            median = forecasters[name](np.array([n - 1]), ahead)[0]
            outer = -normal.inv_cdf(1 / max(reads.n_symbols, 3))
            deviation = np.abs(reads.edges).max(initial=0) / outer
            half = deviation * np.sqrt(np.ceil(ahead / reads.lag))
            half *= -normal.inv_cdf(max((1 - level) / 2, 1e-9))
            found.append(Values(median, median, median - half, median + half, name))
    if not found:
        raise DataError("The history has no value to forecast from.", "Give a longer one.")
    return min(found, key=lambda values: (values.high - values.low).sum())


def backtest_errors(model: Model, dataset: Dataset, horizon: int) -> Floats:
    """The mean absolute errors of the median, the naive and the seasonal naive forecast.

    They come as (3, horizon, channels), from origins spread over the longest sequence.
    """
    longest = int(np.diff(dataset.offsets).argmax())
    table = table_of(dataset)[slice(*dataset.offsets[longest : longest + 2])][-_CHECKED:]
    if not by_bank(model):
        return _cell_errors(model, table[:, 0], horizon)[..., None]
    found = []
    with progress.task("Backtesting values", table.shape[1]) as advance:
        for channel, column in enumerate(table.T):
            found.append(_bank_errors(Series(column), members_of(model, channel), horizon))
            advance(1)
    return np.stack(found, axis=2)


def _bank_errors(series: Series, members: dict[str, Model], horizon: int) -> Floats:
    """The forecaster is chosen anew from time to time, by the errors that were known then.

    The first third of the data is history alone.
    """
    n, steps = len(series.values), _tried_steps(horizon)
    period = _period(members, n - horizon) or series.faint_period(n // 3)
    ahead = np.arange(1, horizon + 1)
    origins = spread_over(max(period - 1, 0), n - horizon, min(ORIGINS, _CHECKED // horizon))
    checked = origins[len(origins) // 3 :]
    if not len(checked):
        return np.full((3, horizon), np.nan)
    named = series.forecasters(members, period, horizon, int(checked[0]) + 1)
    forecasters = list(named.values())
    errors = [series.errors(one, origins, steps) for one in forecasters]
    groups = np.array_split(checked, min(_CHOICES, len(checked)))
    chosen = np.concatenate([[_choose(errors, origins, horizon, g[0])] * len(g) for g in groups])
    own = [series.errors(forecasters[i], checked[chosen == i], ahead) for i in np.unique(chosen)]
    plain = [series.errors(named[n], checked, ahead) for n in (NAIVE, SEASONAL_NAIVE) if n in named]
    return _mean_sizes([np.concatenate(own), *plain])


def _cell_errors(model: Model, column: Array, horizon: int) -> Floats:
    assert model.symbolizer is not None
    stride, levels, walker = model.symbolizer.stride, Levels.of(model), Walker(model.tables)
    column = column[: len(column) // stride * stride].astype(np.float64)
    series, codes = Series(column.reshape(-1, stride).mean(axis=1)), encode(model, column).codes
    most = _CHECKED * _FEWEST // (horizon * model.machine.delta.size)
    origins = spread_over(0, len(codes) - horizon, min(max(most, _STEPS), ORIGINS))
    medians = np.empty((len(origins), horizon))
    for row, piece in zip(medians, np.split(codes, origins + 1), strict=False):
        walker.feed(piece)
        row[:] = levels.quantile(model.dynamics.forwards(walker.belief, horizon), 0.5)
    truth = series.values[origins[:, None] + np.arange(1, horizon + 1)]
    return _mean_sizes([truth - medians, truth - series.at(origins)[:, None]])


def _mean_sizes(errors: list[Floats]) -> Floats:
    """Three rows of mean absolute errors by step, with NaN for any that is lacking."""
    result = np.full((3, errors[0].shape[1]), np.nan)
    for row, own in zip(result, errors, strict=False):
        counts = np.isfinite(own).sum(axis=0)
        np.divide(np.nansum(np.abs(own), axis=0), counts, out=row, where=counts > 0)
    return result
