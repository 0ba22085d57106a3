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
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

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


def with_other_scripts(*families: str) -> list[str]:
    """These fonts, and then those that the computer has for the characters that they lack."""
    return [*families, *_installed()]


@cache
def _installed() -> list[str]:
    names = set(fontManager.get_font_names())
    return [name for name in _OTHER_SCRIPTS if name in names]


def styled(plot: Callable[P, Figure]) -> Callable[P, Figure]:
    """Build a plot in the house style, and leave the user's settings as they were."""

    @wraps(plot)
    def build(*args: P.args, **kwargs: P.kwargs) -> Figure:
        fonts = with_other_scripts(*matplotlib.rcParams["font.family"])
        with matplotlib.rc_context(_STYLE | {"font.family": fonts}):
            figure = plot(*args, **kwargs)
            figure.draw_without_rendering()  # ticks are made, and styled, when first drawn
        return figure

    return build


def panels(
    title: str, rows: int = 1, columns: int = 1, size: tuple[float, float] = (8, 4), **options: Any
) -> tuple[Figure, list[Axes]]:
    figure = Figure(size, dpi=110, layout="constrained")
    figure.suptitle(title, x=0.01, ha="left", fontweight="bold")
    return figure, list(figure.subplots(rows, columns, squeeze=False, **options).flat)


def legend(figure: Figure, *axes: Axes) -> None:
    """The legend of these panels, under the figure, where it can hide no data."""
    handles = [handle for panel in axes for handle in panel.get_legend_handles_labels()[0]]
    labels = [str(handle.get_label()) for handle in handles]
    widths = [0.6 + 0.075 * len(label) for label in labels]
    room = figure.get_figwidth()
    columns = len(labels) if sum(widths) <= room else max(1, int(room / max(widths)))
    figure.legend(handles, labels, loc="outside lower center", ncols=columns)


def whole_ticks(axis: Axis) -> None:
    axis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    axis.set_major_formatter("{x:,.0f}")


def plain_log_ticks(axis: Axis) -> None:
    low, high = axis.get_view_interval()
    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high / low < 3000 else (1,)))
    axis.set_major_formatter("{x:,g}")
    axis.set_minor_formatter(NullFormatter())
