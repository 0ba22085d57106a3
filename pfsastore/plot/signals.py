"""Data as a model sees it: the symbols, and the anomalies."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from pfsastore import limits
from pfsastore.arrays import Array, Floats, Ints
from pfsastore.data.alphabet import END, Alphabet
from pfsastore.data.dataset import Dataset
from pfsastore.errors import OptionError
from pfsastore.model.encoding import dataset_for, own_symbols
from pfsastore.model.model import as_model
from pfsastore.plot import axes as ax
from pfsastore.plot.figures import Figure, legend, panels, styled
from pfsastore.plot.style import BLUE, INK, LINE, MUTED, RED
from pfsastore.text import counted

MAX_SAMPLES = 100_000  # each is a coloured segment, and more take Matplotlib many seconds
_SAMPLES, _CHANGES = 5000, 50  # the default window ends at whichever comes first, to stay legible
_FEW = 400  # samples whose dots do not touch
_RANKED = 5  # the anomalies whose kinds fit in the title
_HIGHEST = 5.0  # a frozen sensor scores so high that the threshold would be lost on the axis


@styled
def signal(model: Any, data: Any, start: int = 0, stop: int | None = None) -> Figure:
    """The signal coloured by symbol, above the symbols. Data that is symbols has only those.

    - `model`: A model, a run or a machine.
    - `data`: Data that the model can read.
    - `start`: The first sample.
    - `stop`: The sample to stop before. By default about fifty changes of symbol are shown.
    """
    model = as_model(model)
    dataset = dataset_for(model, data)
    symbols = own_symbols(dataset, model.symbolizer, traces=False)
    codes, known = np.full(len(dataset.values), -1, np.int16), np.flatnonzero(symbols.codes >= 0)
    ends = symbols.samples(known)
    for back in range(symbols.stride):
        codes[ends - back] = symbols.codes[known]
    window = _window(codes, start, stop)
    alphabet = tuple(symbol for symbol in symbols.alphabet if symbol is not END)
    heights = [ax.symbol_height(alphabet)]
    if model.symbolizer is not None:
        heights.insert(0, 2.4)
    title = f"Symbols of samples {window[0]:,} to {window[-1]:,} of {len(codes):,}"
    size = 9, 1 + sum(heights)
    figure, axes = panels(title, len(heights), size=size, sharex=True, height_ratios=heights)
    x = ax.time_axis(axes[-1], dataset, window)
    _draw_symbols(axes[-1], x, codes[window], alphabet)
    if model.symbolizer is not None:
        values, name = ax.channel(dataset)
        _draw_coloured(axes[0], x, values[window], codes[window], len(alphabet))
        axes[0].set_ylabel(name)
    return figure


def _window(codes: Array, start: int, stop: int | None) -> Ints:
    if limits.whole("start", start) >= len(codes):
        raise OptionError(
            f"start is {start:,}, but the data has {counted(len(codes), 'sample')}.", "Give less."
        )
    if stop is None:
        changes = np.flatnonzero(np.diff(codes[start : start + _SAMPLES]))
        stop = start + (int(changes[_CHANGES]) + 1 if len(changes) > _CHANGES else _SAMPLES)
    stop = min(limits.whole("stop", stop, start + 1), len(codes))
    limits.whole("stop less start", stop - start, 1, MAX_SAMPLES)
    return np.arange(start, stop)


def _dots(axes: Axes, x: Floats, y: Array, codes: Array, n_symbols: int, size: float) -> None:
    colours, known = ax.symbol_colours(n_symbols), codes >= 0
    shades = [colours[code] for code in codes[known].tolist()]
    axes.scatter(x[known], y[known], size, shades or None, linewidths=0, zorder=3)


def _draw_symbols(axes: Axes, x: Floats, codes: Array, alphabet: Alphabet) -> None:
    axes.step(x, np.where(codes < 0, np.nan, codes), where="mid", color=LINE, linewidth=0.5)
    _dots(axes, x, codes, codes, len(alphabet), 22 if len(x) <= _FEW else 10)
    ax.symbol_axis(axes, alphabet)


def _draw_coloured(axes: Axes, x: Floats, values: Array, codes: Array, n_symbols: int) -> None:
    axes.plot(x, values, color=LINE, linewidth=0.6)
    if len(x) <= _FEW:
        _dots(axes, x, values, codes, n_symbols, 22)
        return
    points, colours = np.column_stack([x, values]), [*ax.symbol_colours(n_symbols), LINE]
    pieces = list(np.stack([points[:-1], points[1:]], axis=1))
    shades = [colours[code] for code in codes[1:].tolist()]
    axes.add_collection(LineCollection(pieces, colors=shades, linewidths=1.4, zorder=3))


@styled
def anomalies(model: Any, data: Any) -> Figure:
    """The data above its anomaly scores. Anomalies are shaded, and the worst are numbered.

    Of several channels, that of the worst anomaly is drawn.

    - `model`: A model, a run or a machine.
    - `data`: Data that the model can read.
    """
    model = as_model(model)
    dataset = dataset_for(model, data)
    scores, found = model.anomaly_scores(dataset), model.anomalies(dataset)
    n, count = len(dataset.values), f"{len(found):,} anomal{'y' if len(found) == 1 else 'ies'}"
    rows = 1 + (model.symbolizer is not None)
    kinds = ", ".join(f"({rank}) {one.kind}" for rank, one in enumerate(found[:_RANKED], 1))
    title = f"{count} in {counted(n, 'sample')}" + (f". Worst: {kinds}" if found else "")
    figure, axes = panels(title, rows, size=(11, 1.4 + 1.9 * rows), sharex=True)
    starts = ax.bins(n)
    x = ax.time_axis(axes[-1], dataset, starts)
    if model.symbolizer is not None:
        _draw_whole(axes[0], x, dataset, found[0].channel if found else None)
    worst = np.minimum(np.fmax.reduceat(scores.worst, starts), 0.98 * _HIGHEST)
    axes[-1].plot(x, worst, color=BLUE, linewidth=0.9, label="highest score of any kind")
    axes[-1].axhline(1.0, color=INK, linestyle="--", linewidth=1, label="threshold")
    axes[-1].set_ylabel(f"Score (in thresholds,\ncut off at {_HIGHEST:g})")
    axes[-1].set_ylim(0, min(axes[-1].get_ylim()[1], _HIGHEST))
    spans = np.interp([(anomaly.start, anomaly.stop) for anomaly in found], starts, x)
    _shade(axes, spans.reshape(-1, 2), x[-1] - x[0])
    legend(figure, axes[-1])
    return figure


def _draw_whole(axes: Axes, x: Floats, dataset: Dataset, channel: str | None) -> None:
    """An anomaly names its channel, or where channels have no names gives its position."""
    index = 0
    if channel is not None:
        index = dataset.channels.index(channel) if dataset.channels else int(channel)
    values, name = ax.channel(dataset, index)
    ax.envelope(axes, x, values, color=MUTED, linewidth=0.6)
    axes.set_ylabel(name)


def _shade(axes: list[Axes], spans: Floats, extent: float) -> None:
    bars = [(left, right - left) for left, right in spans.tolist()]
    for panel in axes if bars else ():
        style: Any = {"color": RED, "alpha": 0.22, "linewidth": 1.5, "label": "anomaly"}
        panel.broken_barh(bars, (0, 1), transform=panel.get_xaxis_transform(), **style)
    taken: list[float] = []
    for rank, middle in enumerate(spans[:_RANKED].mean(axis=1).tolist(), 1):
        if all(abs(middle - other) > 0.015 * extent for other in taken):
            place = axes[0].get_xaxis_transform()
            axes[0].text(middle, 1.02, str(rank), transform=place, ha="center", weight="bold")
            taken.append(middle)
