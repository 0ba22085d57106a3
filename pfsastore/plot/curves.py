"""How size, entropy rate, d and loss moved over a run."""

from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter

from pfsastore.errors import OptionError
from pfsastore.learning import tradeoff as tradeoffs
from pfsastore.lineage.run import Run
from pfsastore.plot.figures import Figure, panels, styled, whole_ticks
from pfsastore.plot.style import INK, LINE, OP_COLOURS
from pfsastore.text import counted

_MARKERS = {"init": "s", "split": "o", "merge": "v", "prune": "X", "recount": "D"}


def as_run(thing: Any) -> Run:
    if not isinstance(thing, Run):
        raise OptionError(
            f"A {type(thing).__name__} has no steps.",
            "Give a run, such as the result of ps.learn or of store.load_run.",
        )
    return thing


@styled
def steps(run: Run) -> Figure:
    """States, entropy rate and, where merges measured it, the metric d, against the step.

    - `run`: A run, from learning or from `store.load_run`.
    """
    history = as_run(run).steps
    series: dict[str, Sequence[float | None]] = {
        "States": [step.n_states for step in history],
        "Entropy rate\n(bits per symbol)": [step.entropy_rate for step in history],
    }
    if against := next((step.against for step in history if step.distance is not None), None):
        series[f"Distance d\nfrom the {against}"] = [step.distance for step in history]
    title = f"{counted(len(run), 'step')} to {counted(run.machine.n_states, 'state')}"
    figure, axes = panels(title, len(series), size=(8, 1 + 1.7 * len(series)), sharex=True)
    for panel, (name, values) in zip(axes, series.items(), strict=True):
        _by_operation(panel, [step.op for step in history], range(len(run)), values)
        panel.set_ylabel(name)
    whole_ticks(axes[0].yaxis)
    axes[-1].set_xlabel("Step")
    figure.align_ylabels()
    return figure


@styled
def tradeoff(run: Run, data: Any = None) -> Figure:
    """Size against loss after each step: on `data`, or without it on the training data.

    - `run`: A run, from learning or from `store.load_run`.
    - `data`: Data to score each step on.
    """
    where = "the training data" if data is None else "the data given"
    figure, (axes,) = panels(f"Size against loss on {where}")
    points = tradeoffs.tradeoff(as_run(run), data)
    sizes, losses = [point.n_states for point in points], [point.loss for point in points]
    _by_operation(axes, [point.op for point in points], sizes, losses)
    result = f"result: {counted(sizes[-1], 'state')}, {losses[-1]:.4f} bits"
    axes.plot(sizes[-1], losses[-1], "o", markersize=12, mfc="none", mec=INK, label=result)
    axes.set(xlabel="States", ylabel="Loss (bits per symbol)")
    if max(sizes) > 20 * min(sizes):
        axes.set_xscale("log")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if max(sizes) < 2000 else (1,)))
        axes.xaxis.set_major_formatter("{x:,g}")
        axes.xaxis.set_minor_formatter(NullFormatter())
    return figure


def _by_operation(
    axes: Axes, ops: Sequence[str], xs: Sequence[int], ys: Sequence[float | None]
) -> None:
    """One line through the steps, with a mark for each that tells its operation."""
    points = [(x, y, op) for x, y, op in zip(xs, ys, ops, strict=True) if y is not None]
    axes.plot([p[0] for p in points], [p[1] for p in points], color=LINE, linewidth=0.8)
    for op, marker in _MARKERS.items():
        if own := [(x, y) for x, y, kind in points if kind == op]:
            size, colour = 5 if len(own) < 100 else 3, OP_COLOURS[op]
            axes.plot(*zip(*own, strict=True), marker, label=op, color=colour, ms=size, mew=0)
    axes.ticklabel_format(axis="y", useOffset=False, style="plain")
