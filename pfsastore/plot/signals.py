"""Data as a model sees it: the symbols, and the anomalies."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba_array

from pfsastore import limits
from pfsastore.arrays import Array, Floats, Ints
from pfsastore.data.alphabet import END
from pfsastore.errors import OptionError
from pfsastore.model.encoding import dataset_for, own_symbols
from pfsastore.model.model import as_model
from pfsastore.plot import axes as ax
from pfsastore.plot.figures import Figure, styled
from pfsastore.plot.style import BLUE, INK, LINE, MUTED, RED
from pfsastore.text import counted

MAX_SAMPLES = 100_000  # each is a coloured segment, and more take Matplotlib many seconds
_SAMPLES, _CHANGES = 5000, 50  # the default window ends at whichever comes first, to stay legible
_FEW = 400  # samples whose dots do not touch
_COLUMNS = 2000  # about the pixels across a wide figure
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
    title = f"Symbols of samples {window[0]:,} to {window[-1]:,} of {len(codes):,}"
    figure, axes = ax.under_signal(title, model, ax.symbol_height(alphabet))
    x, codes = ax.time_axis(axes[-1], dataset, window), codes[window]
    colours = to_rgba_array([*ax.symbol_colours(len(alphabet)), LINE])[codes]
    levels, few = np.where(codes < 0, np.nan, codes), len(x) <= _FEW
    axes[-1].step(x, levels, where="mid", color=LINE, linewidth=0.5)
    axes[-1].scatter(x, levels, 22 if few else 10, colours, linewidths=0, zorder=3)
    ax.symbol_axis(axes[-1], alphabet)
    if model.symbolizer is not None:
        values, name = ax.channel(dataset)
        _draw_coloured(axes[0], x, values[window], colours, codes >= 0)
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


def _draw_coloured(axes: Axes, x: Floats, values: Array, colours: Array, known: Array) -> None:
    axes.plot(x, values, color=LINE, linewidth=0.6)
    if len(x) <= _FEW:
        axes.scatter(x[known], values[known], 22, colours[known], linewidths=0, zorder=3)
    else:
        points = np.column_stack([x, values])
        pieces = list(np.stack([points[:-1], points[1:]], axis=1))
        axes.add_collection(LineCollection(pieces, colors=colours[1:], linewidths=1.4, zorder=3))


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
    kinds = ", ".join(f"({rank}) {one.kind}" for rank, one in enumerate(found[:_RANKED], 1))
    title = f"{count} in {counted(n, 'sample')}" + (f". Worst: {kinds}" if found else "")
    figure, axes = ax.under_signal(title, model, 2.0)
    starts = np.arange(0, n, -(-n // _COLUMNS))
    x = ax.time_axis(axes[-1], dataset, starts)
    if model.symbolizer is not None:
        # An anomaly names its channel, or where channels have no names gives its position.
        names, chosen = dataset.channels or (), found[0].channel if found else None
        index = names.index(chosen) if chosen in names else int(chosen or 0)
        values, name = ax.channel(dataset, index)
        # Each column has its least and greatest value, so that no spike is lost.
        extremes = np.column_stack([f.reduceat(values, starts) for f in (np.fmin, np.fmax)])
        axes[0].plot(np.repeat(x, 2), extremes.ravel(), color=MUTED, linewidth=0.6)
        axes[0].set_ylabel(name)
    worst = np.minimum(np.fmax.reduceat(scores.worst, starts), 0.98 * _HIGHEST)
    axes[-1].plot(x, worst, color=BLUE, linewidth=0.9, label="highest score of any kind")
    axes[-1].axhline(1.0, color=INK, linestyle="--", linewidth=1, label="threshold")
    axes[-1].set_ylabel(f"Score (in thresholds,\ncut off at {_HIGHEST:g})")
    axes[-1].set_ylim(0, min(axes[-1].get_ylim()[1], _HIGHEST))
    spans = np.interp([(anomaly.start, anomaly.stop) for anomaly in found], starts, x)
    _shade(axes, spans.reshape(-1, 2), x[-1] - x[0])
    return figure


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
