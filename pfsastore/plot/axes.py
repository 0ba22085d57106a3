"""Axes of time, of symbols and of signal values."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num

from pfsastore.arrays import Array, Floats, Ints
from pfsastore.data.alphabet import Alphabet
from pfsastore.data.dataset import Dataset
from pfsastore.model.model import Model
from pfsastore.plot.figures import Figure, panels
from pfsastore.plot.style import PALETTE, SYMBOL_WIDTH
from pfsastore.text import shortened

_TICKS = 32  # the symbols that an axis names, in 6.4 inches


def under_signal(title: str, model: Model, height: float) -> tuple[Figure, list[Axes]]:
    """A panel of this height in inches, under one for the signal if the model takes a signal."""
    heights = [height] if model.symbolizer is None else [2.2, height]
    size = 10, 1.2 + sum(heights)
    return panels(title, len(heights), size=size, sharex=True, height_ratios=heights)


def time_axis(axes: Axes, dataset: Dataset, samples: Ints) -> Floats:
    """Where these samples lie: at their times if they are in order, else at their positions."""
    times = None if dataset.times is None else dataset.times[samples]
    if times is None or times.dtype.kind not in "Mif" or not _mostly_rising(times):
        if dataset.rate:
            axes.set(xscale="linear", xlabel="Time (s)")
        else:
            axes.set_xlabel("Position (samples)")
        return np.asarray(samples / (dataset.rate or 1))
    if times.dtype.kind != "M":
        axes.set(xscale="linear", xlabel="Time (as in the data)")
        return np.asarray(times, float)
    axes.xaxis.set_major_locator(locator := AutoDateLocator())  # type: ignore[no-untyped-call]
    axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    axes.set_xlabel("Time")
    return np.asarray(date2num(times))  # type: ignore[no-untyped-call]


def _mostly_rising(times: Array) -> bool:
    """A clock that was once set back is still an axis; the times of many cases are none."""
    return bool(np.count_nonzero(~(times[1:] >= times[:-1])) <= len(times) // 1000)


def symbol_axis(axes: Axes, alphabet: Alphabet) -> None:
    codes = range(0, len(alphabet), -(-len(alphabet) // _TICKS))
    axes.set_yticks(codes, shortened(alphabet, SYMBOL_WIDTH)[:: codes.step])
    axes.set(ylabel="Symbol", ylim=(-0.5, len(alphabet) - 0.5))


def symbol_height(alphabet: Alphabet) -> float:
    """Inches in which the names of the symbols do not touch."""
    return max(1.0, 0.2 * min(len(alphabet), _TICKS))


def symbol_colours(n_symbols: int) -> Sequence[Any]:
    """Distinct colours for a few symbols, and an ordered ramp for many."""
    if n_symbols <= len(PALETTE):
        return PALETTE[:n_symbols]
    return list(map(tuple, colormaps["viridis"](np.linspace(0, 0.92, n_symbols))))


def channel(dataset: Dataset, index: int = 0) -> tuple[Array, str]:
    """The values to draw, and their name."""
    several = dataset.values.ndim == 2
    values = dataset.values[:, index] if several else dataset.values
    if dataset.missing is not None:
        values = np.where(dataset.missing, np.nan, values)
    name = shortened(dataset.channels, SYMBOL_WIDTH)[index] if dataset.channels else "Signal"
    which = f"channel {index + 1} of {dataset.values.shape[1]}" if several else "units of the data"
    return values, f"{name}\n({which})"
