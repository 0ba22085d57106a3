"""What is usual in training data that may hold a few faults of its own.

The data is cut into 32 parts. A value is usual if five parts reach it, so that a daily peak is
usual and up to four faults are not. A fence stands some way past the usual.
"""

import math
from typing import Any

import numpy as np

from pfsastore.arrays import Array, Floats, Ints, readonly
from pfsastore.compiled import kernel

PARTS = 32
ROUTINE = 5
_PAST_USUAL = 1.5
_PAST_USUAL_RUN = (2.5, 4.0)
_SHORTEST_RUN = 16
_PROBES = 1024
_NORMAL = np.array([0.023, 0.159, 0.5, 0.841, 0.977])  # shares below -2 to 2 standard deviations


def part_edges(n: int) -> Ints:
    """Where each part of `n` values starts, and then `n`."""
    parts = min(PARTS, n)
    return np.arange(parts + 1) * n // parts


def routine(highs: Array) -> float:
    """The height that five of these reach, or an eighth of them if they are few."""
    return float(np.sort(highs)[-min(ROUTINE, len(highs) // 8 + 1)])


def fences(sample: Floats, lows: Floats, highs: Floats, means: bool) -> list[float]:
    """The lower fence, the usual low, the median, the usual high and the upper fence.

    `lows` and `highs` are the extremes of the parts. Each fence is half as far again from the
    median as the usual extreme. Short data has not shown its extremes, so a fence is also at least
    four standard deviations away, or five for the `means` of windows, as percentiles give them for
    each side. Single values may lie in clusters, whose distance is no measure of their tails.
    """
    marks = np.sort(sample)[(_NORMAL * len(sample)).astype(int)].tolist()
    median, sides = marks[2], []
    for sign, extremes, (near, far) in ((-1, lows, marks[1::-1]), (1, highs, marks[3:])):
        usual = max(routine(sign * extremes) - sign * median, 0.0)
        deviation, tail = abs(near - median), abs(far - near)
        least = 5 * deviation if means else deviation + 3 * min(deviation, tail)
        sides.append([median + sign * reach for reach in (usual, max(_PAST_USUAL * usual, least))])
    return [*sides[0][::-1], median, *sides[1]]


def run_limits(values: Array, symbols: bool = False) -> dict[str, Any]:
    """How long a value may repeat: `at_rest` for the value `rest`, and `other` for any other.

    A sensor often rests at one value, such as zero by night, which must not excuse the others.
    """
    if values.dtype.char == "e" or not values.dtype.isnative:
        values = values.astype(np.float64)
    places, lengths = _probe_runs(readonly(values), max(1, len(values) // _PROBES))
    repeated = values[places]
    kept = repeated >= 0 if symbols else np.isfinite(repeated)
    repeated, lengths = repeated[kept], lengths[kept]
    if not len(lengths):
        return {"rest": None, "at_rest": _SHORTEST_RUN, "other": _SHORTEST_RUN}
    longest = repeated[np.argsort(lengths, kind="stable")[::-1][:PARTS]].tolist()
    rest = max(longest, key=longest.count)
    other = _run_limit(lengths[repeated != rest])
    return {"rest": float(rest) + 0.0, "at_rest": max(_run_limit(lengths), other), "other": other}


def _run_limit(lengths: Ints) -> int:
    """Runs are usual if five are as long, or if they hold half of the data.

    Of n runs with a geometric tail, n (5 / n)^f pass f times the usual length. Where the runs are
    few, f grows to keep that at a fiftieth.
    """
    if not len(lengths):
        return _SHORTEST_RUN
    ordered = np.sort(lengths)
    usual = ordered[-min(ROUTINE, len(ordered))]
    if len(ordered) < _PROBES // 8:  # so each run was probed, and their lengths add up to the data
        usual = max(usual, ordered[np.searchsorted(ordered.cumsum(), ordered.sum() / 2)])
    held = np.minimum(ordered, usual).astype(np.float64)
    n = max(held.sum() ** 2 / (held @ held), 2.0 * ROUTINE)
    factor = np.clip(math.log(50 * n) / math.log(n / ROUTINE), *_PAST_USUAL_RUN)
    return max(_SHORTEST_RUN, int(factor * usual))


@kernel
def _probe_runs(values: Array, step: int) -> tuple[Ints, Ints]:
    """The start and length of each run of equal values that holds a multiple of `step`."""
    starts = np.empty(len(values) // step + 1, np.int64)
    lengths = np.empty_like(starts)
    found, at = 0, 0
    while at < len(values):
        start, stop = at, at + 1
        while start > 0 and values[start - 1] == values[at]:
            start -= 1
        while stop < len(values) and values[stop] == values[at]:
            stop += 1
        starts[found], lengths[found] = start, stop - start
        found, at = found + 1, (stop + step - 1) // step * step
    return starts[:found], lengths[:found]
