"""Forecasts, and how often they were right."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap

from pfsastore import limits
from pfsastore.arrays import Array, Floats, Ints
from pfsastore.automaton.filtering import Walker
from pfsastore.data.dataset import Dataset
from pfsastore.data.symbols import GAP
from pfsastore.errors import DataError, OptionError
from pfsastore.model.encoding import dataset_for, symbols_for
from pfsastore.model.forecast.forecasting import Origin
from pfsastore.model.forecast.results import ValueForecast
from pfsastore.model.forecast.value_forecasts import has_values
from pfsastore.model.model import Model, as_model
from pfsastore.plot.axes import channel, symbol_axis, symbol_height, under_signal
from pfsastore.plot.figures import Figure, panels, styled
from pfsastore.plot.style import BLUE, INK, LINE, MUTED, RED, SKY
from pfsastore.text import counted

MAX_STEPS = 10_000  # already several to a pixel
_MAX_CELLS = 2_000_000  # steps times symbols that Matplotlib shades in about a second
_CURVES = ("model", "-", BLUE), ("persistence", "--", MUTED), ("the last period", ":", RED)
_RIGHT = {"ylabel": "Right (%)", "ylim": (0, 102)}
_PANELS: tuple[dict[str, Any], ...] = (
    {"title": "At that step", "xlabel": "Steps ahead (symbols)", **_RIGHT},
    {"title": "Over all steps between observations", "xlabel": "Steps between them", **_RIGHT},
    {"title": "Values", "xlabel": "Steps ahead", "ylabel": "Mean absolute error", "ylim": 0},
)
_SHADES = LinearSegmentedColormap.from_list("probability", ["white", SKY])


@styled
def forecast(
    model: Any, data: Any, horizon: int = 50, start: int | None = None, repeats: int = 1
) -> Figure:
    """The probability of each symbol from sample `start` on, beside what really came.

    - `model`: A model, a run or a machine.
    - `data`: One sequence.
    - `horizon`: The steps in each forecast.
    - `start`: The first sample to forecast. By default the one after the data.
    - `repeats`: How many forecasts follow each other. The model observes the data before each.
    """
    model = as_model(model)
    dataset = dataset_for(model, data)
    if len(dataset.offsets) > 2:
        raise DataError(f"The data is {len(dataset):,} sequences.", "Give one of them.")
    symbols = symbols_for(model, dataset).recoded(model.machine.alphabet)
    codes = symbols.codes[: len(symbols) - symbols.traces]
    samples = symbols.samples(np.arange(len(codes)))
    n = len(dataset.values)
    if limits.whole("start", start := n if start is None else start) > n:
        raise OptionError(
            f"start is {start:,}, but the data has {counted(n, 'sample')}.", "Give less."
        )
    now = int(np.searchsorted(samples, start))
    steps = limits.whole("horizon", horizon, 1) * limits.whole("repeats", repeats, 1)
    most = min(MAX_STEPS, _MAX_CELLS // len(model.machine.alphabet))
    limits.whole("horizon times repeats", steps, 1, most)
    places = range(now, min(now + steps, len(codes) + 1), horizon)
    origins = list(_origins(model, dataset, codes, samples, places))
    chances = np.concatenate([origin.forecast(horizon) for origin in origins])
    seen = np.arange(max(now - max(horizon // 2, 10), 0), min(now + len(chances), len(codes)))

    alphabet = model.machine.alphabet
    title = f"Forecast of {counted(horizon, 'step')} after {counted(start, 'sample')}"
    if len(chances) > horizon:
        title += f", renewed {counted(len(chances) // horizon - 1, 'time')}"
    figure, axes = under_signal(title, model, 0.6 + symbol_height(alphabet))
    _draw_chances(figure, axes[-1], chances, seen - now + 1, codes[seen])
    symbol_axis(axes[-1], alphabet)
    if model.symbolizer is not None:
        values, name = channel(dataset)
        axes[0].plot(seen - now + 1, values[samples[seen]], color=INK, linewidth=1)
        axes[0].set_ylabel(name)
        if has_values(model) and (now or "levels" in model.calibration):
            _draw_values(axes[0], [origin.values(horizon, 0.9) for origin in origins])
    for panel in axes:
        style: Any = {
            "transform": panel.get_xaxis_transform(),
            "ls": ":",
            "lw": 0.8,
            "color": MUTED,
        }
        panel.vlines(np.arange(0.5, len(chances), horizon), 0, 1, label="observation", **style)
    return figure


def _origins(
    model: Model, dataset: Dataset, codes: Array, samples: Ints, places: range
) -> Iterator[Origin]:
    """The origin before each of these codes. `samples` has the sample of each code."""
    walker, fed = Walker(model.tables), 0
    for place in places:
        walker.feed(codes[fed:place])
        fed, seen = place, samples[place - 1] + 1 if place else 0
        yield Origin(model, walker.belief.copy(), GAP, Dataset(dataset.values[:seen]))


def _draw_chances(figure: Figure, axes: Axes, chances: Floats, steps: Ints, codes: Array) -> None:
    edges = np.arange(len(chances) + 1) + 0.5, np.arange(chances.shape[1] + 1) - 0.5
    mesh = axes.pcolormesh(*edges, chances.T, cmap=_SHADES, vmin=0, vmax=1, rasterized=True)
    figure.colorbar(mesh, ax=axes, label="Probability", pad=0.01, aspect=12)
    real = np.where(codes < 0, np.nan, codes)
    axes.step(steps, real, where="mid", color=INK, linewidth=1, label="real")
    ahead, size = np.arange(1, len(chances) + 1), 4 if len(chances) < 150 else 2
    axes.plot(ahead, chances.argmax(axis=1), "o", color=RED, markersize=size, label="likeliest")
    axes.set_xlabel("Steps ahead (symbols)")
    axes.grid(False)


def _draw_values(axes: Axes, forecasts: list[ValueForecast]) -> None:
    """Those of the first channel."""
    mean, low, high = (
        np.concatenate([np.atleast_2d(getattr(one, name).T)[0] for one in forecasts])
        for name in ("mean", "low", "high")
    )
    ahead = np.arange(1, len(mean) + 1)
    axes.fill_between(ahead, low, high, color=LINE, alpha=0.3, lw=0, label="90% interval")
    axes.plot(ahead, mean, "--", color=BLUE, label="mean")


@styled
def accuracy(model: Any, data: Any, horizon: int = 50) -> Figure:
    """How often the likeliest symbol was right, beside saying that the last symbol repeats.

    Where the model forecasts values, a third panel has the first channel's errors.

    - `model`: A model, a run or a machine.
    - `data`: Data that the model can read.
    - `horizon`: The most steps ahead.
    """
    result = as_model(model).backtest(data, horizon)
    columns = 2 if result.error is None else 3
    figure, axes = panels("Accuracy by horizon", 1, columns, (4.5 * columns, 3.8))
    series = (
        (100 * result.accuracy, 100 * result.persistence),
        (100 * result.observed_every, 100 * result.persistence_every),
        (result.error, result.naive_error, result.seasonal_error),
    )
    steps, marker = np.arange(1, horizon + 1), "o" if horizon < 25 else ""
    for panel, curves, texts in zip(axes, series, _PANELS, strict=False):
        for curve, (label, dashes, colour) in zip(curves, _CURVES, strict=False):
            if curve is not None:
                first = np.atleast_2d(curve.T)[0]
                panel.plot(steps, first, dashes, marker=marker, color=colour, label=label)
        panel.set(**texts)
    return figure
