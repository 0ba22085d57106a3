"""The statistics of one series in a block of samples, and their scores."""

import math
from typing import Any

import numpy as np

from pfsastore.arrays import Floats, Ints
from pfsastore.compiled import kernel
from pfsastore.model.anomaly.series import clipped
from pfsastore.model.anomaly.workspace import FILTERED, RUN, SEASONAL, Workspace

SCORES, BEGINS, LEADERS, VALUES = 0, 2, 3, 5
"""Rows of a series' verdicts. For the low and the high side: the highest score, the statistic that
gave it, and its value. And where the last to begin of the windows past the threshold begins.
Column 0 holds the verdict that stood before the block."""
_TERM, _PRESENT, _SEEN, _DEVIATION, _SHORTER, _SCORE, WORK = range(7)
"""Rows to work in, for each value: its term in a window, and how many values in a row are present;
a statistic, its deviation from the centre, that of the next shorter window, and its score."""

_CATCHING_UP = 16  # samples in which a recent mean follows a value that has left it
_FAR = 4  # a score; a value further off would take the mean too long to reach, or to forget
_HIGHEST = 1e9  # a score whose eighth power is still finite
_NOTABLE = 0.7  # of the usual extreme; less adds under a tenth to the evidence


@kernel(inline=True)
def judge(
    series: Any,
    workspace: Workspace,
    values: Floats,
    places: Ints,
    evidence: Floats,
    work: Floats,
    verdicts: Floats,
) -> bool:
    """Add values to the windows of their series, and score them. A missing one counts as usual.

    Return whether any score passes the threshold or 1. The loops are kept apart and simple, so that
    the processor takes several values at once.
    """
    statistics, rings, clock = workspace.statistics, workspace.rings, workspace.clock[0]
    low, high, present = series["bounds"][0], series["bounds"][1], series["present"]
    usual, sized = series["usual"], series["sized"]
    for k in range(len(values)):
        term, missing = clipped(values[k], low, high), math.isnan(values[k])
        present = 0 if missing else present + 1
        work[_TERM, k] = usual if missing else abs(term) if sized else term
        work[_PRESENT, k], work[_SHORTER, k] = present, math.nan
    for row in range(BEGINS + 1):
        for k in range(len(values)):
            verdicts[row, k + 1] = 0.0
    raised = False
    for j in range(series["first"], series["last"]):
        _measure(series, statistics[j], rings, values, work)
        for side in range(2):
            if statistics[j]["scale"][side]:
                _score(statistics[j], side, len(values), work)
                if _lead(j, side, len(values), min(clock["threshold"], 1.0), work, verdicts):
                    _date(series, statistics[j], places, clock, work, verdicts)
                    raised = True
        for k in range(len(values) if statistics[j]["terms"] > 1 else 0):
            work[_SHORTER, k] = work[_DEVIATION, k]
        if len(evidence):
            _weigh(series, statistics[j], places, clock["now"], work, evidence)
    for k in range(max(len(values) - series["mask"], 0), len(values)):
        rings[series["ring"] + ((series["cursor"] + k) & series["mask"])] = work[_TERM, k]
    series["cursor"], series["present"] = series["cursor"] + len(values), present
    return raised


@kernel(inline=True)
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


@kernel(inline=True)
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


@kernel(inline=True)
def _score(statistic: Any, side: int, n: int, work: Floats) -> None:
    """A window whose newest quarter is back to normal holds a fault that is over, so it counts for
    no more than twice that quarter's deviation."""
    scale, least = statistic["scale"][side] * (2 * side - 1), float(statistic["gated"])
    for k in range(n):
        score, newest = work[_DEVIATION, k] * scale, 2 * work[_SHORTER, k] * scale
        score = newest if newest < score else score
        work[_SCORE, k] = (score if score < _HIGHEST else _HIGHEST) if score > least else 0.0


@kernel(inline=True)
def _lead(j: int, side: int, n: int, bound: float, work: Floats, verdicts: Floats) -> int:
    """Make statistic `j` the verdict where it scores highest. Count its scores past the bound."""
    scores, leaders = verdicts[SCORES + side, 1:], verdicts[LEADERS + side, 1:]
    values, past = verdicts[VALUES + side, 1:], 0
    for k in range(n):
        new, old = work[_SEEN, k], values[k]
        values[k] = new if work[_SCORE, k] > scores[k] else old
    for k in range(n):
        score, best, leader = work[_SCORE, k], scores[k], leaders[k]
        scores[k], leaders[k] = score if score > best else best, j if score > best else leader
        past += score > bound
    return past


@kernel(inline=True)
def _date(
    series: Any, statistic: Any, places: Ints, clock: Any, work: Floats, verdicts: Floats
) -> None:
    """Note where the windows that pass the threshold begin."""
    now, threshold = clock["now"], clock["threshold"]
    for k in range(len(places)):
        if work[_SCORE, k] > threshold:
            span = statistic["span"] * (work[_SEEN, k] if series["type"] == RUN else 1.0)
            verdicts[BEGINS, k + 1] = max(verdicts[BEGINS, k + 1], now + places[k] + 1 - span)


@kernel(inline=True)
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
