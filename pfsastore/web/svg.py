"""A drawing as SVG. A report holds thousands, for which a template would be five times slower."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from html import escape

from markupsafe import Markup

from pfsastore.plot import style
from pfsastore.plot.layout import LEADING, Arrow, Box, Drawing, Point
from pfsastore.text import isolated


def shapes(drawing: Drawing, link: Callable[[int], str] | None = None) -> Markup:
    """What goes inside the `svg` element. `link` gives the address of a state."""
    # Graphviz routes arrows through the text of a loop, so loops go on top.
    arrows = sorted(drawing.arrows, key=lambda arrow: arrow.source == arrow.target)
    parts = [_arrow(arrow, drawing.boxes) for arrow in arrows]
    for box in drawing.boxes:
        if link and box.state is not None:
            parts.append(f'<a href="{escape(link(box.state))}">{_box(box)}</a>')
        else:
            parts.append(_box(box))
    return Markup("\n".join(parts))


@lru_cache(maxsize=4096)
def _text(text: str) -> str:
    return escape(isolated(text))


def _points(points: Sequence[Point]) -> str:
    return " ".join([f"{x:g},{y:g}" for x, y in points])


def _lines(lines: Sequence[str], x: float, y: float) -> str:
    top = y + 4 - LEADING * (len(lines) - 1) / 2
    return "".join(
        [
            f'<text x="{x:g}" y="{top + LEADING * k:g}">{_text(line)}</text>'
            for k, line in enumerate(lines)
        ]
    )


def _arrow(arrow: Arrow, boxes: Sequence[Box]) -> str:
    ends = f"{boxes[arrow.source].title}\n→ {boxes[arrow.target].title}"
    return (
        f'<g class="arrow{" likeliest" if arrow.likeliest else ""}">'
        f"<title>{_text(ends)}\n{_text(arrow.title)}</title>"
        f'<path d="M{_points(arrow.curve[:1])}C{_points(arrow.curve[1:])}" '
        f'stroke-width="{arrow.thickness}"/><polygon points="{_points(arrow.head)}"/>'
        f"{_lines(arrow.lines, *arrow.label_at)}</g>"
    )


def _box(box: Box) -> str:
    width, height = box.size
    fill, stroke, kind = style.FILL, style.LINE, "state partial" if box.partial else "state"
    if box.group is not None:
        fill, stroke, kind = style.tint(box.group), style.colour(box.group), f"{kind} marked"
    state = "" if box.state is None else f' data-state="{box.state}"'
    return (
        f'<g class="{kind}"{state}><title>{_text(box.title)}</title>'
        f'<rect x="{box.x - width / 2:g}" y="{box.y - height / 2:g}" width="{width:g}" '
        f'height="{height:g}" rx="{box.radius:g}" fill="{fill}" stroke="{stroke}"/>'
        f"{_lines(box.lines, box.x, box.y)}</g>"
    )
