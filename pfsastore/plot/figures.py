"""The figure that every plot starts from. Nothing here touches pyplot or its global state."""

import io
from collections.abc import Callable
from functools import cache, wraps
from typing import Any, ParamSpec

import matplotlib
from matplotlib import figure as mpl
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.font_manager import fontManager
from matplotlib.ticker import MaxNLocator

from pfsastore.plot.style import GRID, INK, LINE, MUTED

_STYLE: dict[Any, Any] = {
    "axes.axisbelow": True,
    "axes.edgecolor": LINE,
    "axes.grid": True,
    "axes.labelcolor": INK,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 11,
    "figure.titlesize": 12,
    "font.size": 10,
    "grid.color": GRID,
    "legend.fontsize": 9,
    "legend.frameon": False,
    "text.color": INK,
    "text.parse_math": False,  # a symbol with dollar signs is text
    "text.usetex": False,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
}
# For Chinese, Japanese, Korean and emoji, which Matplotlib's own fonts lack: Linux, macOS, Windows.
_OTHER_SCRIPTS = (
    *("Noto Sans CJK JP", "Noto Emoji", "Symbola"),
    *("Hiragino Sans", "Arial Unicode MS"),
    *("Microsoft YaHei", "Yu Gothic", "Malgun Gothic", "Segoe UI Emoji"),
)

P = ParamSpec("P")


class Figure(mpl.Figure):
    """A Matplotlib figure that shows in a notebook, whether or not pyplot is in use."""

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png")
        return buffer.getvalue()


@cache
def other_scripts() -> list[str]:
    """The fonts that the computer has for the characters that Matplotlib's own lack."""
    names = set(fontManager.get_font_names())
    return [name for name in _OTHER_SCRIPTS if name in names]


def styled(plot: Callable[P, Figure]) -> Callable[P, Figure]:
    """Build a plot and its legend in the house style. The user's settings stay as they were."""

    @wraps(plot)
    def build(*args: P.args, **kwargs: P.kwargs) -> Figure:
        fonts = [*matplotlib.rcParams["font.family"], *other_scripts()]
        with matplotlib.rc_context(_STYLE | {"font.family": fonts}):
            figure = plot(*args, **kwargs)
            _legend(figure)
            figure.draw_without_rendering()  # ticks are made, and styled, when first drawn
        return figure

    return build


def _legend(figure: Figure) -> None:
    """Of all that has a label, under the figure, where it can hide no data."""
    handles = {
        label: handle
        for axes in figure.axes
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    if widths := [0.6 + 0.075 * len(label) for label in handles]:
        room = figure.get_figwidth()
        columns = len(widths) if sum(widths) <= room else max(1, int(room / max(widths)))
        figure.legend(handles.values(), handles, loc="outside lower center", ncols=columns)


def panels(
    title: str, rows: int = 1, columns: int = 1, size: tuple[float, float] = (8, 4), **options: Any
) -> tuple[Figure, list[Axes]]:
    """Their x axes have whole numbers, until they are given a scale."""
    figure = Figure(size, dpi=110, layout="constrained")
    figure.suptitle(title, x=0.01, ha="left", fontweight="bold")
    figure.subplots(rows, columns, **options)
    for axes in figure.axes:
        whole_ticks(axes.xaxis)
    return figure, figure.axes


def whole_ticks(axis: Axis) -> None:
    axis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    axis.set_major_formatter("{x:,.0f}")
