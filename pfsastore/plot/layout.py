"""Where boxes and arrows go. Graphviz is told only their sizes, so no user's text reaches it."""

import json
import math
import threading
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from rich.cells import cell_len

FONT = 11.0
"""The size of all text, in points. It is monospaced, so its width is known without the font."""
LEADING = 13.0
_ADVANCE = 0.61 * FONT
_MARGIN = 6.0
_BEND = 26.0  # the room in which the arrows of a fan part
_MANY_ARROWS = 100  # beyond these, routing curves round the boxes can take Graphviz seconds
_SPACER = (
    '<<table border="0" cellpadding="0" cellspacing="0" fixedsize="true" width="{:.0f}" '
    'height="{:.0f}"><tr><td></td></tr></table>>'
)
_graphviz = threading.Lock()  # it keeps its state in globals

Point = tuple[float, float]


class Box(NamedTuple):
    lines: tuple[str, ...]
    """The name, on one line or more, and then a line of smaller facts."""
    state: int | None = None
    title: str = ""
    group: int | None = None
    """The colour of a highlighted box."""
    partial: bool = False
    """Whether some of its transitions are not drawn."""
    round: bool = False
    """Whether a trace starts or ends here."""
    x: float = 0.0
    y: float = 0.0

    @property
    def size(self) -> Point:
        width, height = _extent(self.lines)
        return max(width + 14, 40), height + 9

    @property
    def radius(self) -> float:
        return min(14, self.size[1] / 2) if self.round else 5


class Arrow(NamedTuple):
    source: int
    target: int
    """Positions in the list of boxes."""
    lines: tuple[str, ...] = ()
    title: str = ""
    use: float = 0.0
    """From 0 to 1, for its thickness."""
    likeliest: bool = False
    curve: tuple[Point, ...] = ()
    """A start, and then three points for each cubic piece."""
    head: tuple[Point, ...] = ()
    label_at: Point = (0.0, 0.0)

    @property
    def thickness(self) -> float:
        return round(0.7 + 2.3 * self.use, 1)


class Drawing(NamedTuple):
    """Placed boxes and arrows, in points from the top left."""

    width: float
    height: float
    boxes: list[Box]
    arrows: list[Arrow]
    note: str = ""
    """What was left out."""
    key: Sequence[tuple[str, str]] = ()
    """Each shortened symbol, with its whole name."""

    def overflow(self, frame: Point) -> float:
        """By what factor it has to shrink to fit the frame."""
        return max(self.width / frame[0], self.height / frame[1], 1.0)


class Fan(NamedTuple):
    """A box, with the boxes whose arrows enter it and those that its arrows reach."""

    sources: list[tuple[Box, Arrow]]
    centre: Box
    targets: list[tuple[Box, Arrow]]


def stacked(fans: Sequence[Fan]) -> Drawing:
    """Fans one below another, in three columns. Each text lies above the level part of its arrow,
    beside the outer box, so nothing crosses."""
    left, left_text = _widths([pair for fan in fans for pair in fan.sources])
    right, right_text = _widths([pair for fan in fans for pair in fan.targets])
    reach = max(fan.centre.size[0] for fan in fans) / 2 + _BEND
    x, top = _MARGIN + left + left_text + reach, _MARGIN
    boxes: list[Box] = []
    arrows: list[Arrow] = []
    for sources, centre, targets in fans:
        pitch = 6 + max(max(b.size[1], 2 * _extent(a.lines)[1]) for b, a in (*sources, *targets))
        height = max(pitch * max(len(sources), len(targets)), centre.size[1] + 6)
        middle, y = len(boxes), top + height / 2
        boxes.append(centre._replace(x=x, y=y))
        for way, pairs, text in (-1, sources, left_text), (1, targets, right_text):
            bend, edge = x + way * reach, x + way * (reach + text)
            for k, (box, arrow) in enumerate(pairs):
                offset = k - (len(pairs) - 1) / 2
                port, level = (x + way * centre.size[0] / 2, y + 7 * offset), y + pitch * offset
                ends = (middle, len(boxes)) if way > 0 else (len(boxes), middle)
                arrows.append(_spoke(arrow, ends, port, bend, (edge, level)))
                boxes.append(box._replace(x=edge + way * box.size[0] / 2, y=level))
        top += height + 10
    width = x + reach + right_text + right + _MARGIN
    return Drawing(round(width), round(top - 10 + _MARGIN), boxes, arrows)


def _widths(pairs: Sequence[tuple[Box, Arrow]]) -> Point:
    """The room that these boxes need, and that the texts of their arrows need."""
    texts = (_extent(arrow.lines)[0] + 14 for _, arrow in pairs)
    return max((box.size[0] for box, _ in pairs), default=0), max(texts, default=0)


def _spoke(arrow: Arrow, ends: tuple[int, int], port: Point, bend: float, outer: Point) -> Arrow:
    """An arrow that curves between a fan's centre and `bend`, and is level from there outwards.
    It points to the right."""
    level, turn = outer[1], bend + math.copysign(_BEND / 2, port[0] - bend)
    curve = [port, (turn, port[1]), (turn, level), *[(bend, level)] * 3, outer]
    *curve, tip = curve if outer[0] > port[0] else reversed(curve)
    base = tip[0] - 7, tip[1]
    return arrow._replace(
        source=ends[0],
        target=ends[1],
        curve=(*curve, base),
        head=_head(base, tip),
        label_at=((bend + outer[0]) / 2, level - _extent(arrow.lines)[1] / 2 - 2),
    )


def lay_out(boxes: Sequence[Box], arrows: Sequence[Arrow], across: bool) -> Drawing:
    """Place the boxes in ranks, from left to right if `across`, and else downwards."""
    graph = _placed(_source(boxes, arrows, across))
    left, bottom, right, top = map(float, graph["bb"].split(","))

    def point(text: str) -> Point:
        x, y = map(float, text.split(",")[-2:])
        return round(x - left + _MARGIN), round(top - y + _MARGIN)

    centres = [point(node["pos"]) for node in graph["objects"]]
    routed = list(arrows)
    for edge in graph.get("edges", []):
        tip, *curve = map(point, edge["pos"].split())
        routed[int(edge["id"])] = arrows[int(edge["id"])]._replace(
            curve=tuple(curve), head=_head(curve[-1], tip), label_at=point(edge.get("lp", "0,0"))
        )
    return Drawing(
        round(right - left + 2 * _MARGIN),
        round(top - bottom + 2 * _MARGIN),
        [box._replace(x=x, y=y) for box, (x, y) in zip(boxes, centres, strict=True)],
        routed,
    )


def fitted(boxes: Sequence[Box], arrows: Sequence[Arrow], frame: Point) -> Drawing:
    """Across or downwards, whichever has to shrink less to fit the frame."""
    drawings = lay_out(boxes, arrows, across=True), lay_out(boxes, arrows, across=False)
    return min(drawings, key=lambda drawing: drawing.overflow(frame))


@lru_cache(maxsize=1024)
def _extent(lines: tuple[str, ...]) -> Point:
    return round(_ADVANCE * max(map(cell_len, lines))), LEADING * len(lines)


def _source(boxes: Sequence[Box], arrows: Sequence[Arrow], across: bool) -> str:
    lines = [
        f"rankdir={'LR' if across else 'TB'}; nodesep=0.22; ranksep=0.28",
        'node [shape=box, fixedsize=true, label=""]; edge [arrowsize=0.7]',
    ]
    if len(arrows) > _MANY_ARROWS:
        # Most of the time goes on passes that uncross arrows, so a larger picture gets fewer.
        passes = 0.2 * _MANY_ARROWS / len(arrows)
        lines.append(f"nslimit=0.2; nslimit1=1; mclimit={passes:.2f}; splines=line")
    for index, box in enumerate(boxes):
        lines.append(f"{index} [width={box.size[0] / 72:.2f}, height={box.size[1] / 72:.2f}]")
    for index, arrow in enumerate(arrows):
        options = f"id={index}, weight={1 + 2 * arrow.likeliest + round(4 * arrow.use)}"
        if arrow.lines:
            width, height = _extent(arrow.lines)
            options += f", label={_SPACER.format(width + 8, height + 5)}"
        lines.append(f"{arrow.source} -> {arrow.target} [{options}]")
    return "digraph {" + "\n".join(lines) + "}"


@lru_cache(maxsize=64)  # the steps of a small machine repeat a few shapes
def _placed(source: str) -> Any:
    import pygraphviz

    with _graphviz:
        graph = pygraphviz.AGraph(string=source)
        try:
            return json.loads(graph.draw(format="json0", prog="dot"))
        finally:
            graph.close()


def _head(base: Point, tip: Point) -> tuple[Point, ...]:
    dx, dy = tip[0] - base[0], tip[1] - base[1]
    scale = 3.0 / (math.hypot(dx, dy) or 1.0)
    wings = [(base[0] + s * dy, base[1] - s * dx) for s in (scale, -scale)]
    return (tip, *((round(x, 1), round(y, 1)) for x, y in wings))
