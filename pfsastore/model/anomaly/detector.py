"""The one pass over a stream that scores it and opens its alarms, for batches and live data alike.

It takes a block of samples through each series in turn, and then through the alarms. All that it
knows is in a few arrays, so its numbers do not depend on how the stream is cut into pieces.
`workspace.py` says what the arrays hold.
"""

import math
from typing import Any

import numpy as np

from pfsastore.arrays import Array, Floats, Ints
from pfsastore.compiled import kernel
from pfsastore.model.anomaly.series import due_in, read, remember
from pfsastore.model.anomaly.statistics import LONGEST
from pfsastore.model.anomaly.windows import BEGINS, LEADERS, SCORES, VALUES, VERDICT, WORK, judge
from pfsastore.model.anomaly.workspace import N_KINDS, RUN, Workspace

SCORE, LEADER, SEEN = 0, N_KINDS, 2 * N_KINDS
"""Columns of the result: for each kind its score, the statistic that gave it, and its value."""
LATEST, OPENED, CLOSED = 3 * N_KINDS, 3 * N_KINDS + 1, 3 * N_KINDS + 2
"""Where the last to begin of the windows past their limit begins; and whether an alarm did."""
COLUMNS = CLOSED + 1

QUIET = 64
"""Samples without a flag after which an alarm closes."""
_WORSE = 1.25  # how many times its reported score a condition must reach to be reported again
_FORGOTTEN = 2 * LONGEST  # samples of absence after which a condition is new again
_CHATTER = 8  # samples; one in so many past a limit is far more than chance gives
_JUST_PAST = math.nextafter(1, 2)


@kernel(steps=lambda workspace, inputs, *rest: 10 * len(inputs) * len(workspace.series))
def detect(
    workspace: Workspace, inputs: Floats, threshold: float, result: Floats, evidence: Floats
) -> None:
    """Take the next rows of `inputs`: a column for each channel, and the main machine's five.

    `result` is zeros, with a row for each of its columns. `evidence`, unless empty, has a place for
    each sample of the stream.
    """
    clock, every_series = workspace.clock[0], workspace.series
    history, n_channels = workspace.history, len(workspace.ranges)
    size = max(min(clock["block"], len(inputs)), 1)
    places, taken = np.empty(size + 1, np.int64), np.empty(size, np.int64)
    values, spare = np.empty(size), np.empty(size)
    work, verdicts = np.empty((WORK, size)), np.empty((VERDICT, size))
    standing = np.empty((len(every_series), BEGINS + 1, size))
    for start in range(0, len(inputs), size):
        block, now = inputs[start : start + size], clock["now"]
        remember(clock, history, workspace.ranges, block)
        for t in range(start, start + len(block)):
            result[LATEST, t] = -1.0
        for i in range(len(every_series)):
            series = every_series[i]
            n = due_in(series, block, now, places)
            if n:
                due, own = places[:n], values[:n]
                read(series, workspace, block, due, own, spare, taken)
                statistics, rings = workspace.statistics, workspace.rings
                judge(series, statistics, rings, own, due, now, threshold, evidence, work, verdicts)
            places[n] = len(block)
            for side in range(2):
                _report(
                    series,
                    side,
                    clock,
                    places,
                    n,
                    verdicts,
                    standing[i],
                    threshold,
                    result,
                    start,
                    history,
                    n_channels,
                )
        for t in range(len(block)):
            if result[LATEST, start + t] >= 0 or clock["open"]:
                events = _alarm(clock, every_series, standing, t, workspace.reported, threshold)
                result[OPENED, start + t], result[CLOSED, start + t] = events
            clock["now"] += 1
        clock["cursor"] += len(block)


@kernel
def _report(
    series: Any,
    side: int,
    clock: Any,
    places: Ints,
    n: int,
    verdicts: Floats,
    standing: Floats,
    threshold: float,
    result: Floats,
    start: int,
    history: Floats,
    n_channels: int,
) -> None:
    """Each of a side's `n` verdicts stands until the next. A kind's result is its highest."""
    own, leader, seen = series["score"][side], series["leader"][side], series["seen"][side]
    begins, until, kind = series["begins"][side], series["until"][side], series["kind"][side]
    of_channel, now, k = series["group"] < n_channels, clock["now"], 0
    for t in range(places[n]):
        if t == places[k]:
            own, begins = verdicts[SCORES + side, k], verdicts[BEGINS, k]
            leader = verdicts[LEADERS + side, k] if own else leader
            seen, k = verdicts[VALUES + side, k] if own else seen, k + 1
        standing[SCORES + side, t], standing[BEGINS, t] = own, begins
        score, at = own, np.uint64(start + t)
        if (own > 1 or now + t < until) and of_channel:
            score = _steadied(series, side, own, now + t)
            until = series["until"][side]
        if score > result[SCORE + kind, at]:
            result[SCORE + kind, at], result[LEADER + kind, at] = score, leader
            result[SEEN + kind, at] = seen
        if score > threshold:
            result[LATEST, at] = max(result[LATEST, at], begins)
            if of_channel:
                history[n_channels + series["group"], clock["cursor"] + t] = 1.0
    series["score"][side], series["leader"][side], series["seen"][side] = own, leader, seen
    series["begins"][side] = begins


@kernel
def _steadied(series: Any, side: int, score: float, now: int) -> float:
    """A side that passes its limit again and again stays flagged between."""
    if score <= 1:
        return _JUST_PAST
    if 1 < now - series["passed"][side] <= _CHATTER:
        series["until"][side] = now + _CHATTER
    series["passed"][side] = now
    return score


@kernel
def _alarm(
    clock: Any, every_series: Array, standing: Floats, t: int, reported: Floats, threshold: float
) -> tuple[bool, bool]:
    """Whether an alarm opens, and whether one closes.

    A condition is one side of one series. It opens an alarm unless it was reported lately, and
    is not much worse now. An open alarm takes in all that follows; it opens anew only if, after a
    time of no change, some channel is much worse than the alarm has `reported` of it.
    """
    now, was_open = clock["now"], clock["open"] == 1
    settling = was_open and now - clock["worsened"] <= QUIET
    worse = False
    for step in range(2):  # first compare all with what was reported, and then report them
        for i in range(len(every_series)):
            series = every_series[i]
            for side in range(2):
                score, channel = standing[i, SCORES + side, t], series["group"]
                if score <= threshold:
                    continue
                if series["type"] == RUN:  # one that goes on is no worse
                    score = min(score, _WORSE * threshold)
                if step == 0:
                    if now - series["raised"][side] > _FORGOTTEN:
                        series["reported"][side] = 0.0
                    series["raised"][side] = clock["flagged"] = now
                    known = reported[channel] if was_open else series["reported"][side]
                    fresh = was_open or standing[i, BEGINS, t] >= clock["ended"]
                    worse = worse or (fresh and score > _WORSE * known)
                elif was_open or worse:
                    series["reported"][side] = max(series["reported"][side], score)
                    if settling or worse:
                        reported[channel] = max(reported[channel], score)
    if worse:
        clock["open"], clock["worsened"] = 1, now
        return not settling, was_open and not settling
    if was_open and now - clock["flagged"] >= QUIET:
        clock["open"] = 0
        clock["ended"] = clock["flagged"] + 1  # a window that begins before holds the same fault
        for channel in range(len(reported)):
            reported[channel] = 0.0
        return False, True
    return False, False
