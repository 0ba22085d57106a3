"""One panel for each symbol: its shape, how long it lasts, and what follows it."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from pfsastore import limits
from pfsastore.arrays import Array, Floats, Ints
from pfsastore.data.alphabet import END
from pfsastore.errors import OptionError
from pfsastore.learning.dwell.stays import Stays
from pfsastore.model.encoding import dataset_for, encode, own_symbols
from pfsastore.model.model import Model, as_model
from pfsastore.plot.axes import channel, symbol_colours
from pfsastore.plot.figures import Figure, panels, styled, whole_ticks
from pfsastore.plot.style import INK, LINE, SYMBOL_WIDTH, colour, percent
from pfsastore.symbolize.mixture import as_mixture
from pfsastore.text import shortened

_PANELS = 8  # one for each colour of the palette
_EXAMPLES = 30  # more lines would hide their mean
_AVERAGED = 2000  # windows, which settle a mean to within a line's width
_BINS = 40  # each is then some pixels wide in a panel
_DASHES, _MARKERS = ("-", "--", "-.", ":"), "os^vDPX<*"


@styled
def shapes(model: Any, data: Any, length: int | None = None) -> Figure:
    """For each symbol, some windows of the signal that end in it, and their mean.

    - `model`: A model, a run or a machine.
    - `data`: Data that the model can read.
    - `length`: The samples in a window. By default the symbolizer's own, or 20 if it has none.
    """
    model = as_model(model)
    if (symbolizer := model.symbolizer) is None:
        raise OptionError("This model takes symbols, so they have no shapes.", "Plot its signal.")
    dataset = dataset_for(model, data)
    symbols, (values, name) = own_symbols(dataset, symbolizer, False), channel(dataset)
    own = symbolizer.offset + 1 if symbolizer.offset else 20
    lags = np.arange(1 - limits.whole("length", own if length is None else length, 2, 5000), 1)
    normalized = bool(symbolizer.params.get("normalize"))
    unit = "Standard deviations" if normalized else name.replace("\n", " ")
    figure, shown = _grid(model, "Shapes of the symbols", "Samples before it", unit, shared=True)
    rng, colours = np.random.default_rng(0), symbol_colours(symbolizer.n_symbols)
    for code, panel in shown.items():
        places = np.flatnonzero(symbols.codes == code)
        ends = symbols.samples(rng.permutation(places)[:_AVERAGED])
        first = dataset.offsets[np.searchsorted(dataset.offsets, ends, "right") - 1]
        windows = _windows(values, ends[ends + lags[0] >= first, None] + lags, normalized)
        if len(windows):
            panel.plot(lags, windows[:_EXAMPLES].T, color=colours[code], linewidth=0.5, alpha=0.5)
            panel.plot(lags, windows.mean(axis=0), color=INK, linewidth=1.8, label="mean")
        panel.set_title(f"{panel.get_title('left')}: {percent(len(places) / max(len(symbols), 1))}")
    return figure


def _windows(values: Array, places: Ints, normalized: bool) -> Floats:
    windows: Floats = np.asarray(values[places], float)
    windows = windows[np.isfinite(windows).all(axis=1)]
    if normalized:
        spread = windows.std(axis=1, keepdims=True)
        windows = (windows - windows.mean(axis=1, keepdims=True)) / np.where(spread, spread, 1)
    return windows


@styled
def distinctness(model: Any, data: Any) -> Figure:
    """The classes of a mixture on the windows' principal axes, and the distances between them.

    - `model`: A model or a run whose symbolizer is `GmmWindows`.
    - `data`: Data that the model can read.
    """
    model = as_model(model)
    mixture = as_mixture(model.symbolizer)
    points, codes = mixture.principal_components(dataset_for(model, data))
    figure, (left, right) = panels("How distinct the classes are", 1, 2, (10, 4.4))
    for code, shade in enumerate(symbol_colours(mixture.n_symbols)):
        label = f"class {code}" if code < _PANELS else ""
        marker = _MARKERS[code % len(_MARKERS)]
        x, y = points[codes == code].T
        left.scatter(x, y, 8, color=shade, marker=marker, lw=0, label=label)
    left.set_xscale("linear")
    left.set(title="Windows", xlabel="First principal axis", ylabel="Second principal axis")
    distances = mixture.separation()
    image = right.imshow(distances, cmap="Blues", vmin=0, vmax=2 * distances.max() or 1)
    if mixture.n_symbols <= _PANELS:
        for (a, b), distance in np.ndenumerate(distances):
            right.text(b, a, f"{distance:.3g}", ha="center", va="center", color=INK, size=8)
    else:
        figure.colorbar(image, ax=right)
    right.set(title="Bhattacharyya distance (nats)", xlabel="Class", ylabel="Class")
    right.grid(False)
    whole_ticks(right.yaxis)
    return figure


@styled
def transitions(model: Any, horizon: int | None = None) -> Figure:
    """For each symbol, the probability of a change to each other against the time it has lasted.

    - `model`: A model, a run or a machine.
    - `horizon`: The longest elapsed time. By default that of `Model.transition_curve`.
    """
    model = _with_stays(model)
    texts = "Probability of a change", "Time elapsed (symbols)", "Probability at the next step"
    figure, shown = _grid(model, *texts)
    alphabet = model.machine.alphabet
    targets = [*shown, *[len(alphabet) - 1] * (model.machine.traces)]
    for code, panel in shown.items():
        curve = model.transition_curve(alphabet[code], horizon)
        elapsed = np.arange(1, len(curve) + 1)
        for index, target in enumerate(targets):
            panel.plot(
                elapsed,
                curve[:, target] * (np.nan if target == code else 1),
                color=INK if alphabet[target] is END else colour(index),
                linestyle=_DASHES[index % len(_DASHES)],
                marker=_MARKERS[index] * (len(curve) < 15),
                markersize=4,
                linewidth=1.2,
                label=f"to {shortened(alphabet, SYMBOL_WIDTH)[target]}",
            )
        panel.set_ylim(bottom=0)
    return figure


@styled
def durations(model: Any, data: Any, seed: int = 0) -> Figure:
    """For each symbol, how long its stays last in the data and in a sample from the machine.

    - `model`: A model, a run or a machine.
    - `data`: Data that the model can read.
    - `seed`: The seed of the sample.
    """
    model = _with_stays(model)
    real = encode(model, data)
    size = 10_000 if real.traces else int(np.clip(len(real), 200_000, 1_000_000))
    simulated = encode(Model(model.machine), model.machine.sample(size, seed))
    texts = "Real and simulated durations", "Duration (symbols)", "Share of stays"
    figure, shown = _grid(model, *texts)
    both = Stays.of(real), Stays.of(simulated)
    for code, panel in shown.items():
        _compare(panel, *(stays.lengths[stays.whole & (stays.codes == code)] for stays in both))
    return figure


def _compare(axes: Axes, real: Ints, simulated: Ints) -> None:
    longest = max((np.quantile(one, 0.999) for one in (real, simulated) if len(one)), default=1)
    width = int(np.ceil(longest / _BINS))
    edges = np.arange(0, longest + width, width) + 0.5
    shares = [np.histogram(one, edges)[0] / max(len(one), 1) for one in (real, simulated)]
    axes.stairs(shares[0], edges, fill=True, color=LINE, alpha=0.55, label="real")
    axes.stairs(shares[1], edges, color=INK, linewidth=1.3, label="simulated")


def _with_stays(thing: Any) -> Model:
    model = as_model(thing)
    if model.mode == "jumps":
        raise OptionError(
            "A jump chain does not know how long a symbol lasts.",
            "Learn with the method dwell or runs.",
        )
    return model


def _grid(
    model: Model, title: str, xlabel: str, ylabel: str, shared: bool = False
) -> tuple[Figure, dict[int, Axes]]:
    """A panel for the code of each of the commonest symbols."""
    machine, alphabet = model.machine, model.machine.alphabet
    use = np.bincount(machine.edges.codes, machine.edge_flows)
    used = [code for code in np.flatnonzero(use).tolist() if alphabet[code] is not END]
    if not used:
        raise OptionError("This model emits no symbol.", "Learn from traces that have events.")
    shown = sorted(sorted(used, key=lambda code: -use[code])[:_PANELS])
    if len(shown) < len(used):
        title += f": the {len(shown)} commonest of {len(used):,} symbols"
    rows = 1 + (len(shown) > 4)
    columns = -(-len(shown) // rows)
    size = max(6.0, 0.6 + 2.8 * columns), 0.9 + 2.5 * rows
    figure, axes = panels(title, rows, columns, size, sharex=shared, sharey=shared)
    figure.supylabel(ylabel, size=10)
    for code, panel in zip(shown, axes, strict=False):
        panel.set(title=f"Symbol {shortened(alphabet, SYMBOL_WIDTH)[code]}", xlabel=xlabel)
    for spare in axes[len(shown) :]:
        spare.remove()
    return figure, dict(zip(shown, axes, strict=False))
