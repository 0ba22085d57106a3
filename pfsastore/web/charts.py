"""The small charts of a history. They are plain SVG, so that a page can move a cursor on them."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

FRAME = LEFT, RIGHT, TOP, BOTTOM = 54, 332, 10, 130  # the plot inside an SVG of 352 by 166
_MEASURES = (  # each with its title and its finest tick
    ("n_states", "States", 1),
    ("entropy_rate", "Entropy rate (bits per symbol)", 1e-4),
    ("distance", "Distance d", 1e-4),
)
_DOTTED = 60  # steps whose dots do not touch; of more, only the last of each series has one


def place(k: int, n: int) -> float:
    """Where the kth of n steps lies."""
    return round(LEFT + (RIGHT - LEFT) * k / (n - 1), 2)


def named(n: int) -> list[int]:
    """Which of n steps the axis names."""
    return sorted({round((n - 1) * part / 4) for part in range(5)})


def charts(steps: Sequence[Any]) -> Iterator[tuple[str, dict[str, float], dict[str, list[str]]]]:
    """For each measure of two or more consecutive steps or versions: its title, the height of each
    tick, and for each operation a path of lines and a path of dots."""
    for field, title, finest in _MEASURES:
        values = {k: v for k, step in enumerate(steps) if (v := getattr(step, field)) is not None}
        if not values:
            continue
        least = min(values.values()) if field == "entropy_rate" else 0
        ticks, digits = _ticks(least, max(values.values()), finest)
        scale = (BOTTOM - TOP) / (ticks[-1] - ticks[0])
        y = {v: round(BOTTOM - scale * (v - ticks[0]), 1) for v in (*ticks, *values.values())}
        points = {k: f"{place(k, len(steps)):g},{y[value]:g}" for k, value in values.items()}
        paths: dict[str, list[str]] = defaultdict(lambda: ["", ""])
        for k, point in points.items():
            path = paths[steps[k].op]
            path[0] += f"M{points.get(k - 1, point)} {point}"
            if len(steps) <= _DOTTED or k + 1 not in points or steps[k + 1].op != steps[k].op:
                path[1] += f"M{point}h0"
        yield title, {f"{tick:z,.{digits}f}": y[tick] for tick in ticks}, paths


def _ticks(low: float, high: float, finest: float) -> tuple[list[float], int]:
    """Round values that span the range, and the decimals that tell them apart."""
    rough = max((high - low) / 5, finest)
    power = math.floor(math.log10(rough))
    size = next(m * 10.0**power for m in (1, 2, 5, 10) if m * 10.0**power >= rough)
    first = math.floor(low / size)
    last = max(math.ceil(high / size), first + 1)
    return [k * size for k in range(first, last + 1)], max(0, -math.floor(math.log10(size)))
