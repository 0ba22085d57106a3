"""Machines, context trees and steps as figures."""

import textwrap
from collections.abc import Sequence
from functools import partial
from typing import Any

from matplotlib.axes import Axes
from matplotlib.patches import FancyBboxPatch, PathPatch, Polygon
from matplotlib.path import Path
from matplotlib.transforms import Affine2D

from pfsastore import limits
from pfsastore.automaton.machine import Machine
from pfsastore.errors import OptionError
from pfsastore.lineage.run import Run
from pfsastore.plot import drawings
from pfsastore.plot.contexts import tree_drawing
from pfsastore.plot.curves import as_run
from pfsastore.plot.figures import Figure, other_scripts, styled
from pfsastore.plot.layout import FONT, LEADING, Drawing, Point
from pfsastore.plot.style import FILL, INK, LINE, MUTED, colour, tint
from pfsastore.text import counted, isolated, visible

_KEY = "A box is a state, with its id and share of visits. An arrow is symbol: probability."
_FONTS = ["monospace", "DejaVu Sans"]  # the second has Hebrew, which its fixed-width sibling lacks
_GAP = 40.0  # points between two drawings
_LEAST_WIDTH = 440.0  # points, which keep the key to two lines


@styled
def automaton(model: Any, state: int | str | None = None, max_states: int | None = None) -> Figure:
    """The machine as a graph, in which each state's likeliest transition is dark.

    - `model`: A model, a run or a machine.
    - `state`: An id or a label. Of a large machine, the states round this one are drawn.
    - `max_states`: The most states to draw, the likeliest first. By default what fits, up to 16.
    """
    machine = Run.of(model).machine
    groups = {} if state is None else {machine.state_ids[machine.row(state)]: 0}
    most = None if max_states is None else _checked(max_states)
    drawing = drawings.machine_drawing(machine, groups, most)
    title = f"{counted(machine.n_states, 'state')}, {machine.entropy_rate:.4f} bits per symbol"
    return _sheet(title, [("", drawing)], _KEY)


@styled
def context_tree(run: Any, max_states: int = 24) -> Figure:
    """The tree of contexts: of a run when its splitting ended, or of an unmerged model.

    - `run`: A run that split contexts, or a model whose states are contexts.
    - `max_states`: The most leaves to draw.
    """
    run = Run.of(run)
    grown = max((k for k, s in enumerate(run.steps) if s.op in ("init", "split")), default=0)
    machine = run[grown]
    if None in machine.contexts:
        raise OptionError(
            "The states of this machine are not single contexts, so it has no context tree.",
            "Give a run that split contexts, or one of its machines from before the merges.",
        )
    drawing = tree_drawing(machine, _checked(max_states))
    return _sheet(f"Context tree of {counted(machine.n_states, 'state')}", [("", drawing)])


@styled
def step(run: Run, k: int = -1, max_states: int = drawings.STEP_STATES) -> Figure:
    """The machine before and after step k, with one colour for each equivalence class.

    - `run`: A run, from learning or from `store.load_run`.
    - `k`: The step, counted from the end if negative.
    - `max_states`: The most states on each side.
    """
    after = as_run(run)[k]
    k %= len(run)
    done, most = run.steps[k], _checked(max_states)
    old, new = drawings.step_groups(done)
    sides = [(_heading("After", after), drawings.excerpt(after, new, most, None))]
    if k:
        before = run[k - 1]
        sides.insert(0, (_heading("Before", before), drawings.excerpt(before, old, most, None)))
    return _sheet(f"Step {k}, {done.op}: {visible(done.reason)}", sides, _KEY)


@styled
def reduction(run: Run, max_states: int = drawings.STATES) -> Figure:
    """The machine before a run's last series of merges, and the result.

    Each state of the result has one colour, and so have the states that were merged into it.

    - `run`: A run, from learning or from `store.load_run`.
    - `max_states`: The most states on each side.
    """
    merges = [k for k, done in enumerate(as_run(run).steps) if done.op == "merge"]
    if not merges:
        raise OptionError("This run has no merges.", "Plot its context tree or its steps.")
    start = max(k for k in range(merges[-1]) if run.steps[k].op != "merge")
    before, after = run[start], run[merges[-1]]
    likeliest = [after.state_ids[row] for row in (-after.stationary).argsort(kind="stable")]
    made = [state for state in likeliest if state not in before.state_ids]
    groups = {state: group for group, state in enumerate(made)}
    for done in reversed(run.steps[start + 1 : merges[-1] + 1]):
        groups |= {s: groups[c] for c, fine in done.classes.items() if c is not None for s in fine}
    draw = partial(drawings.machine_drawing, groups=groups, max_states=_checked(max_states))
    pairs = ("Before", before), ("After", after)
    sides = [(_heading(name, one), draw(one, frame=(600, 640))) for name, one in pairs]
    key = f"{_KEY} States of one colour and letter were merged."
    return _sheet(f"A reduction in {counted(merges[-1] - start, 'merge')}", sides, key)


def _heading(name: str, machine: Machine) -> str:
    return f"{name}: {counted(machine.n_states, 'state')}, {machine.entropy_rate:.4f} bits"


def _checked(max_states: int) -> int:
    return limits.whole("max_states", max_states, 1, drawings.MAX_STATES)


def _sheet(title: str, sides: Sequence[tuple[str, Drawing]], key: str = "") -> Figure:
    """Drawings side by side at their natural size: one unit is one point."""
    widths = [max(drawing.width, _LEAST_WIDTH / len(sides)) for _, drawing in sides]
    width = sum(widths) + _GAP * (len(sides) - 1)
    figure = Figure(dpi=90)
    axes = figure.add_axes((0, 0, 1, 1))
    axes.set_axis_off()
    top = _paragraph(axes, title, 0, 0, width, 13, fontweight="bold") + 8
    left = bottom = 0.0
    for (heading, drawing), room in zip(sides, widths, strict=True):
        y = _paragraph(axes, heading, left, top, room, 12)
        _draw(axes, drawing, Affine2D().translate(left + (room - drawing.width) / 2, y))
        y = _paragraph(axes, drawing.note, left, y + drawing.height + 6, room, 10, color=MUTED)
        left, bottom = left + room + _GAP, max(bottom, y)
    names = {short: whole for _, drawing in sides for short, whole in drawing.key}
    for line in key, *(f"{short} = {whole}" for short, whole in names.items()):
        bottom = _paragraph(axes, line, 0, bottom + 2, width, 10, color=MUTED)
    axes.set(xlim=(-12, width + 12), ylim=(bottom + 8, -12))
    figure.set_size_inches((width + 24) / 72, (bottom + 20) / 72)
    return figure


def _paragraph(
    axes: Axes, text: str, x: float, y: float, width: float, size: float, **style: Any
) -> float:
    """Write wrapped text, and return where it ends."""
    advance = size * (0.68 if "fontweight" in style else 0.55)
    lines = textwrap.wrap(text, int(width / advance), max_lines=4, placeholder="…")
    if lines:
        axes.text(x, y, "\n".join(map(_left_to_right, lines)), size=size, va="top", **style)
    return y + 1.35 * size * len(lines)


def _left_to_right(line: str) -> str:
    """Matplotlib's fonts lack the marks that isolate, but have the left-to-right mark."""
    return isolated(line, "\u200e", "\u200e")


def _draw(axes: Axes, drawing: Drawing, shift: Affine2D) -> None:
    moved: Any = {"transform": shift + axes.transData}
    font: Any = {"size": FONT, "family": [*_FONTS, *other_scripts()], "ha": "center", **moved}

    def write(lines: Sequence[str], at: Point, ink: str, last_ink: str, **style: Any) -> None:
        for k, line in enumerate(lines, 1):
            y = at[1] + LEADING * (k - (len(lines) + 1) / 2) + 0.35 * FONT
            shade = ink if k < len(lines) else last_ink
            axes.text(at[0], y, _left_to_right(line), color=shade, **font, **style)

    backing = {"fc": "white", "lw": 0, "pad": 0, "alpha": 0.85}  # another arrow may pass behind
    for arrow in drawing.arrows:
        shade, ink = (INK, INK) if arrow.likeliest else (LINE, MUTED)
        path = Path(arrow.curve, [Path.MOVETO] + [Path.CURVE4] * (len(arrow.curve) - 1))
        axes.add_artist(PathPatch(path, fill=False, ec=shade, lw=arrow.thickness, **moved))
        axes.add_artist(Polygon(arrow.head, fc=shade, lw=0, **moved))
        write(arrow.lines, arrow.label_at, ink, ink, bbox=backing)
    for box in drawing.boxes:
        (width, height), shape = box.size, f"round,pad=0,rounding_size={box.radius}"
        patch = FancyBboxPatch((box.x - width / 2, box.y - height / 2), width, height, shape)
        patch.set(fc=FILL, ec=LINE, ls=(0, (3, 2)) if box.partial else "-", **moved)
        if box.group is not None:
            patch.set(fc=tint(box.group), ec=colour(box.group), lw=2)
        axes.add_artist(patch)
        write(box.lines, (box.x, box.y), INK, MUTED)
