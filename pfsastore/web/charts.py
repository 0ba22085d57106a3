"""The small charts of a history. They are plain SVG, so that a page can move a cursor on them."""

import math
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple, Protocol

from pfsastore.plot.layout import Point

LEFT, RIGHT, TOP, BOTTOM = 54, 332, 10, 130  # the plot inside an SVG of 352 by 166
_STATES, _RATE = "States", "Entropy rate (bits per symbol)"


class Measured(Protocol):
    """A step or a version."""

    @property
    def op(self) -> str: ...
    @property
    def n_states(self) -> int: ...
    @property
    def entropy_rate(self) -> float: ...
    @property
    def distance(self) -> float | None: ...


class Chart(NamedTuple):
    title: str
    segments: list[tuple[str, list[Point]]]
    """Each series of one operation, with the point that it starts from."""
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    xs: list[float]
    """Where each step lies."""
    frame: tuple[int, int, int, int] = (LEFT, RIGHT, TOP, BOTTOM)


def charts(steps: Sequence[Measured], numbers: Sequence[int]) -> list[Chart]:
    """States, entropy rate and d over consecutive steps, which the axis calls by `numbers`."""
    series: dict[str, list[float | None]] = {
        _STATES: [step.n_states for step in steps],
        _RATE: [step.entropy_rate for step in steps],
        "Distance d": [step.distance for step in steps],
    }
    last = len(steps) - 1
    if last < 1:
        return []
    xs = [round(LEFT + (RIGHT - LEFT) * k / last, 2) for k in range(len(steps))]
    places = sorted({round(last * part / 4) for part in range(5)})
    x_ticks = [(xs[k], str(numbers[k])) for k in places]
    return [
        _chart(title, [step.op for step in steps], xs, values, x_ticks)
        for title, values in series.items()
        if any(value is not None for value in values)
    ]


def _chart(
    title: str,
    ops: list[str],
    xs: list[float],
    values: list[float | None],
    x_ticks: list[tuple[float, str]],
) -> Chart:
    known = [value for value in values if value is not None]
    low = min(known) if title == _RATE else 0.0
    ticks, digits = _ticks(low, max(known), 1 if title == _STATES else 1e-4)

    def y(value: float) -> float:
        return round(BOTTOM - (BOTTOM - TOP) * (value - ticks[0]) / (ticks[-1] - ticks[0]), 1)

    points = {k: (xs[k], y(value)) for k, value in enumerate(values) if value is not None}
    segments = []
    for (op, _), group in groupby(range(len(ops)), key=lambda k: (ops[k], k in points)):
        own = list(group)
        if own[0] in points:
            segments.append((op, [points[k] for k in [own[0] - 1, *own] if k in points]))
    return Chart(title, segments, x_ticks, [(y(t), f"{t:z,.{digits}f}") for t in ticks], xs)


def _ticks(low: float, high: float, finest: float) -> tuple[list[float], int]:
    """Round values that span the range, and the decimals that tell them apart."""
    rough = max((high - low) / 5, finest)
    power = math.floor(math.log10(rough))
    size = next(m * 10.0**power for m in (1, 2, 5, 10) if m * 10.0**power >= rough)
    first = math.floor(low / size)
    last = max(math.ceil(high / size), first + 1)
    return [k * size for k in range(first, last + 1)], max(0, -math.floor(math.log10(size)))
