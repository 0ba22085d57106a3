"""Forecasts, and how often they were right."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap

from pfsastore import limits
from pfsastore.arrays import Array, Floats, Ints
from pfsastore.automaton.filtering import Walker
from pfsastore.errors import DataError, OptionError
from pfsastore.model.encoding import dataset_for, symbols_for
from pfsastore.model.forecast.levels import Levels
from pfsastore.model.model import Model, as_model
from pfsastore.plot.axes import channel, symbol_axis, symbol_height
from pfsastore.plot.figures import Figure, legend, panels, styled, whole_ticks
from pfsastore.plot.style import BLUE, INK, LINE, MUTED, RED, SKY
from pfsastore.text import counted

MAX_STEPS = 10_000  # already several to a pixel
_MAX_CELLS = 2_000_000  # steps times symbols that Matplotlib shades in about a second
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
    chances = _chances(model, codes, now, horizon, repeats)
    seen = np.arange(max(now - max(horizon // 2, 10), 0), min(now + len(chances), len(codes)))

    alphabet = model.machine.alphabet
    heights = [0.6 + symbol_height(alphabet)]
    if model.symbolizer is not None:
        heights.insert(0, 2.0)
    title = f"Forecast of {counted(horizon, 'step')} after {counted(start, 'sample')}"
    if len(chances) > horizon:
        title += f", renewed {counted(len(chances) // horizon - 1, 'time')}"
    size = 9, 1.3 + sum(heights)
    figure, axes = panels(title, len(heights), size=size, sharex=True, height_ratios=heights)
    _draw_chances(figure, axes[-1], chances, seen - now + 1, codes[seen])
    symbol_axis(axes[-1], alphabet)
    if model.symbolizer is not None:
        values, name = channel(dataset)
        axes[0].plot(seen - now + 1, values[samples[seen]], color=INK, linewidth=1)
        axes[0].set_ylabel(name)
        if "levels" in model.calibration and model.mode != "traces":
            _draw_values(axes[0], Levels.of(model), chances)
    for panel in axes:
        style: Any = {"transform": panel.get_xaxis_transform(), "linestyles": ":", "color": MUTED}
        label = "observation" if panel is axes[-1] else ""
        panel.vlines(np.arange(0.5, len(chances), horizon), 0, 1, lw=0.8, label=label, **style)
    legend(figure, *reversed(axes))
    return figure


def _chances(model: Model, codes: Array, now: int, horizon: int, repeats: int) -> Floats:
    steps = limits.whole("horizon", horizon, 1) * limits.whole("repeats", repeats, 1)
    most = min(MAX_STEPS, _MAX_CELLS // len(model.machine.alphabet))
    limits.whole("horizon times repeats", steps, 1, most)
    walker, fed, parts = Walker(model.tables), 0, []
    for origin in range(now, min(now + steps, len(codes) + 1), horizon):
        walker.feed(codes[fed:origin])
        parts.append(model.dynamics.forwards(walker.belief, horizon))
        fed = origin
    return np.concatenate(parts)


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
    whole_ticks(axes.xaxis)


def _draw_values(axes: Axes, levels: Levels, chances: Floats) -> None:
    ahead = np.arange(1, len(chances) + 1)
    low, high = levels.quantile(chances, 0.05), levels.quantile(chances, 0.95)
    axes.fill_between(ahead, low, high, color=LINE, alpha=0.3, lw=0, label="90% interval")
    axes.plot(ahead, chances @ levels.means, "--", color=BLUE, label="mean")


@styled
def accuracy(model: Any, data: Any, horizon: int = 50) -> Figure:
    """How often the likeliest symbol was right, beside saying that the last symbol repeats.

    - `model`: A model, a run or a machine.
    - `data`: Data that the model can read.
    - `horizon`: The most steps ahead.
    """
    result = as_model(model).backtest(data, horizon)
    figure, axes = panels("Accuracy by horizon", 1, 2, (9, 3.8), sharey=True)
    series = {
        "Steps ahead (symbols)": (result.accuracy, result.persistence),
        "Steps between observations (symbols)": (result.observed_every, result.persistence_every),
    }
    steps, marker = np.arange(1, horizon + 1), "o" if horizon < 25 else ""
    for panel, (name, (own, naive)) in zip(axes, series.items(), strict=True):
        panel.plot(steps, 100 * own, marker=marker, color=BLUE, label="model")
        panel.plot(steps, 100 * naive, "--", marker=marker, color=MUTED, lw=1, label="persistence")
        panel.set(xlabel=name, ylim=(0, 102))
        whole_ticks(panel.xaxis)
    axes[0].set(title="At that step", ylabel="Right (%)")
    axes[1].set_title("Over all steps between observations")
    legend(figure, axes[0])
    return figure
