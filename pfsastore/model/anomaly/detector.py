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
from pfsastore.model.anomaly.windows import BEGINS, LEADERS, SCORES, VALUES, WORK, judge
from pfsastore.model.anomaly.workspace import N_KINDS, RUN, VERDICT, Workspace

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
def detect(workspace: Workspace, inputs: Floats, result: Floats, evidence: Floats) -> None:
    """Take the next rows of `inputs`: a column for each channel, and the main machine's five.

    `result` is zeros, with a row for each of its columns. `evidence`, unless empty, has a place for
    each sample of the stream.
    """
    clock, every_series = workspace.clock[0], workspace.series
    size = max(min(clock["block"], len(inputs)), 1)
    places, taken = np.empty(size, np.int64), np.empty(size, np.int64)
    values, spare, counted = np.empty(size), np.empty(size), np.empty(size, np.uint64)
    work, verdicts = np.empty((WORK, size)), np.zeros((VERDICT, size + 1))
    flagged = np.empty(len(every_series), np.int64)
    standing = np.empty((len(every_series), BEGINS + 1, size))
    for start in range(0, len(inputs), size):
        block, n_flagged = inputs[start : start + size], 0
        latest = counted[: len(block)]
        remember(clock, workspace.history, workspace.ranges, block)
        for t in range(start, start + len(block)):
            result[LATEST, t] = -1.0
        for i in range(len(every_series)):
            series = every_series[i]
            n = due_in(series, block, clock["now"], places, latest)
            for row in range(VERDICT):
                verdicts[row, 0] = series["verdict"][row]
            high = max(verdicts[SCORES, 0], verdicts[SCORES + 1, 0]) > min(clock["threshold"], 1.0)
            if n:
                read(series, workspace, block, places[:n], values[:n], spare, taken)
                high |= judge(series, workspace, values[:n], places[:n], evidence, work, verdicts)
            for row in range(VERDICT):
                series["verdict"][row] = verdicts[row, n]
            _report(series, verdicts, latest, result, start)
            if high or clock["now"] < max(series["until"][0], series["until"][1]):
                _flag(series, workspace, verdicts, latest, result, start, standing[n_flagged])
                flagged[n_flagged], n_flagged = i, n_flagged + 1
        for t in range(len(block)):
            if result[LATEST, start + t] >= 0 or clock["open"]:
                opens, closes = _alarm(workspace, flagged[:n_flagged], standing, t)
                result[OPENED, start + t], result[CLOSED, start + t] = opens, closes
            clock["now"] += 1
        clock["cursor"] += len(block)


@kernel(inline=True)
def _report(series: Any, verdicts: Floats, latest: Array, result: Floats, start: int) -> None:
    """The result of a kind at each sample is the highest of the `latest` verdicts of that kind."""
    for side in range(2):
        kind, scores = series["kind"][side], verdicts[SCORES + side]
        best = result[SCORE + kind, start:]
        for t in range(len(latest)):
            if scores[latest[t]] > best[t]:
                best[t], at = scores[latest[t]], np.uint64(start + t)
                result[LEADER + kind, at] = verdicts[LEADERS + side, latest[t]]
                result[SEEN + kind, at] = verdicts[VALUES + side, latest[t]]


@kernel(inline=True)
def _flag(
    series: Any,
    workspace: Workspace,
    verdicts: Floats,
    latest: Array,
    result: Floats,
    start: int,
    standing: Floats,
) -> None:
    """Flag the samples at which a series passes the threshold, and note its verdict at each.

    A side of a channel that passes its limit again and again stays flagged between.
    """
    clock, n_channels = workspace.clock[0], len(workspace.ranges)
    of_channel = series["group"] < n_channels
    for side in range(2):
        kind = series["kind"][side]
        for t in range(len(latest)):
            k, now, at = latest[t], clock["now"] + t, start + t
            score = standing[SCORES + side, t] = verdicts[SCORES + side, k]
            standing[BEGINS, t] = verdicts[BEGINS, k]
            if score > 1 and of_channel:
                if 1 < now - series["passed"][side] <= _CHATTER:
                    series["until"][side] = now + _CHATTER
                series["passed"][side], series["leader"][side] = now, verdicts[LEADERS + side, k]
                series["seen"][side] = verdicts[VALUES + side, k]
            elif now < series["until"][side]:
                score = _JUST_PAST
                if score > result[SCORE + kind, at]:
                    result[SCORE + kind, at] = score
                    result[LEADER + kind, at] = series["leader"][side]
                    result[SEEN + kind, at] = series["seen"][side]
            if score > clock["threshold"]:
                result[LATEST, at] = max(result[LATEST, at], verdicts[BEGINS, k])
            if score > 1 and of_channel:
                workspace.history[n_channels + series["group"], clock["cursor"] + t] = 1.0


@kernel(inline=True)
def _alarm(workspace: Workspace, flagged: Ints, standing: Floats, t: int) -> tuple[bool, bool]:
    """Whether an alarm opens, and whether one closes.

    A condition is one side of one series. It opens an alarm unless it was reported lately, and
    is not much worse now. An open alarm takes in all that follows; it opens anew only if, after a
    time of no change, some channel is much worse than the alarm has `reported` of it.
    """
    clock, reported = workspace.clock[0], workspace.reported
    now, threshold, was_open = clock["now"], clock["threshold"], clock["open"] == 1
    settling = was_open and now - clock["worsened"] <= QUIET
    worse = False
    for step in range(2):  # first compare all with what was reported, and then report them
        for i in range(len(flagged)):
            series = workspace.series[flagged[i]]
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
