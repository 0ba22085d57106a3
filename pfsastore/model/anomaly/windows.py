"""The statistics of one series in a block of samples, and their scores."""

import math
from typing import Any

import numpy as np

from pfsastore.arrays import Array, Floats, Ints
from pfsastore.compiled import kernel
from pfsastore.model.anomaly.series import clipped
from pfsastore.model.anomaly.workspace import FILTERED, RUN, SEASONAL

SCORES, BEGINS, LEADERS, VALUES, VERDICT = 0, 2, 3, 5, 7
"""Rows of a series' verdicts. For the low and the high side: the highest score, the statistic that
gave it, and its value. And where the last to begin of the windows past the threshold begins."""
_TERM, _PRESENT, _SEEN, _DEVIATION, _SHORTER, WORK = range(6)
"""Rows to work in, for each value: its term in a window, and how many values in a row are present;
a statistic, its deviation from the centre, and that of the next shorter window."""

_CATCHING_UP = 16  # samples in which a recent mean follows a value that has left it
_FAR = 4  # a score; a value further off would take the mean too long to reach, or to forget
_HIGHEST = 1e9  # a score whose eighth power is still finite
_NOTABLE = 0.5  # of the usual extreme; less adds under a hundredth to the evidence


@kernel
def judge(
    series: Any,
    statistics: Array,
    rings: Floats,
    values: Floats,
    places: Ints,
    now: int,
    threshold: float,
    evidence: Floats,
    work: Floats,
    verdicts: Floats,
) -> None:
    """Add values to the windows of their series, and score them. A missing one counts as usual."""
    low, high, present = series["bounds"][0], series["bounds"][1], series["present"]
    usual, sized = series["usual"], series["sized"]
    for k in range(len(values)):
        term, missing = clipped(values[k], low, high), math.isnan(values[k])
        present = 0 if missing else present + 1
        work[_TERM, k] = usual if missing else abs(term) if sized else term
        work[_PRESENT, k], work[_SHORTER, k] = present, math.nan
        verdicts[SCORES, k] = verdicts[SCORES + 1, k] = verdicts[BEGINS, k] = 0.0
    for j in range(series["first"], series["last"]):
        _measure(series, statistics[j], rings, values, work)
        _score(series, statistics[j], j, places, now, threshold, work, verdicts)
        if len(evidence):
            _weigh(series, statistics[j], places, now, work, evidence)
    for k in range(max(len(values) - series["mask"], 0), len(values)):
        rings[series["ring"] + ((series["cursor"] + k) & series["mask"])] = work[_TERM, k]
    series["cursor"], series["present"] = series["cursor"] + len(values), present


@kernel
def _measure(series: Any, statistic: Any, rings: Floats, values: Floats, work: Floats) -> None:
    n, terms, total = len(values), statistic["terms"], statistic["total"]
    if statistic["memory"]:
        for k in range(n):
            work[_SEEN, k] = _departure(statistic, values[k])
    elif terms == 1:
        for k in range(n):
            work[_SEEN, k] = values[k]
    else:
        ring, first, mask = series["ring"], series["cursor"] - terms, series["mask"]
        # Values that swing about their mean cancel only in a window that has them all.
        needed = terms if series["type"] == FILTERED or series["type"] == SEASONAL else 0
        for k in range(n):
            if k < terms:
                total += work[_TERM, k] - rings[np.uint64(ring + ((first + k) & mask))]
            else:
                total += work[_TERM, k] - work[_TERM, np.uint64(k - terms)]
            work[_SEEN, k] = total * (1 / terms) if work[_PRESENT, k] >= needed else math.nan
        statistic["total"] = total
    centre, offset = statistic["centre"], statistic["offset"]
    if offset:
        for k in range(n):
            work[_DEVIATION, k] = math.log(clipped(work[_SEEN, k], 0.0, math.inf) + offset) - centre
    else:
        for k in range(n):
            work[_DEVIATION, k] = work[_SEEN, k] - centre


@kernel
def _departure(statistic: Any, value: float) -> float:
    """How far a value lies from the recent mean, which starts afresh after a gap or a leap."""
    if math.isnan(value):
        statistic["count"] = 0
        return value
    departure = value - statistic["recent"] if statistic["count"] else 0.0
    score = abs(departure) * statistic["scale"][0]
    memory = 1 if score > _FAR else _CATCHING_UP if score > 1 else statistic["memory"]
    statistic["count"] = min(statistic["count"] + 1, memory)
    statistic["recent"] = value - departure * (1 - 1 / statistic["count"])
    return float(departure)


@kernel
def _score(
    series: Any,
    statistic: Any,
    j: int,
    places: Ints,
    now: int,
    threshold: float,
    work: Floats,
    verdicts: Floats,
) -> None:
    """A window whose newest quarter is back to normal holds a fault that is over, so it counts for
    no more than twice that quarter's deviation."""
    windowed, least = statistic["terms"] > 1, 1.0 if statistic["gated"] else 0.0
    span, run = float(statistic["span"]), series["type"] == RUN
    for side in range(2):
        sign, scale = 2.0 * side - 1, statistic["scale"][side]
        for k in range(len(places) if scale else 0):
            held, newest = sign * work[_DEVIATION, k], 2 * sign * work[_SHORTER, k]
            score = clipped((newest if newest < held else held) * scale, 0.0, _HIGHEST)
            score = score if score > least else 0.0
            if score > threshold:
                begins = now + places[k] + 1 - span * (work[_SEEN, k] if run else 1.0)
                verdicts[BEGINS, k] = max(verdicts[BEGINS, k], begins)
            if score > verdicts[SCORES + side, k]:
                verdicts[SCORES + side, k], verdicts[LEADERS + side, k] = score, j
                verdicts[VALUES + side, k] = work[_SEEN, k]
    for k in range(len(places) if windowed else 0):
        work[_SHORTER, k] = work[_DEVIATION, k]


@kernel
def _weigh(
    series: Any, statistic: Any, places: Ints, now: int, work: Floats, evidence: Floats
) -> None:
    """Each window adds the eighth power of its deviation at its middle, so that the sum peaks where
    a fault lies."""
    below, above, step = statistic["rank"][0], statistic["rank"][1], max(series["step"], 1)
    first = now if series["type"] == RUN else now - statistic["span"] // 2 - step // 2
    for k in range(len(places)):
        size = max(work[_DEVIATION, k] * above, -work[_DEVIATION, k] * below)
        if size > _NOTABLE:
            size, middle = min(size, _HIGHEST) * min(size, _HIGHEST), first + places[k]
            for sample in range(max(middle, 0), min(middle + step, len(evidence))):
                evidence[np.uint64(sample)] += (size * size) * (size * size)
