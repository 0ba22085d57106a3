"""The one pass over a stream that scores it and opens its alarms, for batches and live data alike.

It goes sample by sample and keeps all that it knows in a few arrays, so its numbers do not depend
on how the stream is cut into pieces. `workspace.py` says what the arrays hold.
"""

import math
from typing import Any

from pfsastore.arrays import Array, Floats
from pfsastore.compiled import kernel
from pfsastore.data.symbols import GAP, UNKNOWN
from pfsastore.model.anomaly.statistics import LONGEST
from pfsastore.model.anomaly.workspace import (
    BITS,
    CODE,
    FILTERED,
    MACHINE_BITS,
    MEMBER_BITS,
    N_KINDS,
    RUN,
    SEASONAL,
    SURE,
    VALUE,
    Workspace,
)
from pfsastore.model.bank_reading import DEPTH
from pfsastore.symbolize.filtered import HUGE, filter_at, response_at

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
_CATCHING_UP = 16  # samples in which a recent mean follows a value that has left it
_FAR = 4  # a score; a value further off would take the mean too long to reach, or to forget
_HIGHEST = 1e9  # a score whose eighth power is still finite
_PATIENCE = 1024  # symbols for which the main machine's state may be unknown before its bits count
_NOTABLE = 0.5  # of the usual extreme; less adds under a hundredth to the evidence


@kernel(steps=lambda workspace, inputs, *rest: 10 * len(inputs) * len(workspace.series))
def detect(
    workspace: Workspace, inputs: Floats, threshold: float, result: Floats, evidence: Array
) -> None:
    """Take the next rows of `inputs`: a column for each channel, and the main machine's four.

    `evidence`, unless empty, has a place for each sample of the stream. Each window adds the eighth
    power of its deviation at its middle, so that the sum peaks where a fault lies.
    """
    clock, history = workspace.clock[0], workspace.history
    numbers, following, ranges = workspace.numbers, workspace.following, workspace.ranges
    every_series, statistics, rings = workspace.series, workspace.statistics, workspace.rings
    for t in range(len(inputs)):
        if clock["cursor"] == history.shape[1]:
            clock["cursor"] = kept = history.shape[1] // 2
            for channel in range(len(history)):
                for i in range(kept):
                    history[channel, i] = history[channel, kept + i]
        for channel in range(len(ranges)):
            history[len(ranges) + channel, clock["cursor"]] = 0.0
            low, high = ranges[channel, 0], ranges[channel, 1]
            history[channel, clock["cursor"]] = _clipped(inputs[t, channel], low, high)
        for column in range(COLUMNS):
            result[t, column] = 0.0
        result[t, LATEST] = -1.0
        for i in range(len(every_series)):
            series = every_series[i]
            if series["step"] == 0:
                due = not math.isnan(inputs[t, CODE])
            else:
                due = clock["now"] == series["due"]
            if due:
                series["due"] += series["step"]
                value = _next_value(series, numbers, following, history, clock["cursor"], inputs, t)
                _judge(series, statistics, rings, value, clock["now"], threshold, evidence)
            for side in range(2):
                score, kind = series["score"][side], series["kind"][side]
                if series["group"] < len(ranges):
                    score = _steadied(series, side, clock["now"])
                if score > result[t, SCORE + kind]:
                    result[t, SCORE + kind] = score
                    result[t, LEADER + kind] = series["leader"][side]
                    result[t, SEEN + kind] = series["seen"][side]
                if score > threshold:
                    result[t, LATEST] = max(result[t, LATEST], series["latest"])
                    if series["group"] < len(ranges):
                        history[len(ranges) + series["group"], clock["cursor"]] = 1.0
        if result[t, LATEST] >= 0 or clock["open"]:
            _alarm(clock, every_series, workspace.reported, threshold, result, t)
        clock["now"] += 1
        clock["cursor"] += 1


@kernel
def _steadied(series: Any, side: int, now: int) -> float:
    """The score of one side. One that passes its limit again and again stays flagged between."""
    score = float(series["score"][side])
    if score <= 1:
        return _JUST_PAST if now < series["until"][side] else score
    if 1 < now - series["passed"][side] <= _CHATTER:
        series["until"][side] = now + _CHATTER
    series["passed"][side] = now
    return score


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
def _clipped(value: float, low: float, high: float) -> float:
    """NaN stays NaN."""
    return low if value < low else high if value > high else value


@kernel
def _next_value(
    series: Any,
    numbers: Floats,
    following: Array,
    history: Floats,
    end: int,
    inputs: Floats,
    t: int,
) -> float:
    channel, scale, order, lag = series["channel"], series["scale"], series["order"], series["lag"]
    if series["type"] == VALUE:
        return _clipped(inputs[t, channel], -HUGE, HUGE)
    if series["type"] == RUN:
        value = inputs[t, channel]
        if channel == CODE and value < 0:
            value = math.nan
        series["count"] = series["count"] + 1 if value == series["previous"] else 1
        series["previous"] = value
        return float(series["count"]) if (value == series["rest"]) == series["resting"] else 1.0
    if series["type"] == MACHINE_BITS:
        # The bits that go to finding the state, at the start or after a gap, are no surprise.
        if inputs[t, CODE] == GAP:
            series["count"] = 0
        else:
            series["count"] = _PATIENCE if inputs[t, SURE] == 1 else series["count"] + 1
        finding = series["count"] < _PATIENCE and inputs[t, CODE] != UNKNOWN
        return (
            math.nan if finding and inputs[t, BITS] <= series["finding"] else float(inputs[t, BITS])
        )
    value = filter_at(history[channel], end, scale, order, lag)
    if series["driver"] >= 0:
        cause = filter_at(history[series["driver"]], end - series["delay"], scale, order, lag)
        first, n = series["knots"], series["n_knots"]
        value -= response_at(cause, numbers[first : first + n], numbers[first + n : first + 2 * n])
    if series["type"] == SEASONAL:
        flags = history[len(history) // 2 + channel]
        if flags[end - lag] == 1 and flags[end - 2 * lag] == 1:
            return math.nan  # neither period before was normal
        further = value + filter_at(history[channel], end - lag, scale, order, lag)
        return further if abs(further) < abs(value) else value
    if series["type"] == FILTERED:
        return value
    if math.isnan(value):
        series["count"] = 0
        return value
    phases = scale // series["step"]
    transition = series["state"][series["cursor"] % phases]
    for edge in range(series["edges"], series["edges"] + series["n_edges"]):
        transition += 1 if value >= numbers[edge] else 0
    series["state"][series["cursor"] % phases] = following[transition]
    series["count"] += 1
    return float(numbers[transition]) if series["count"] > DEPTH * phases else math.nan


@kernel
def _judge(
    series: Any,
    statistics: Array,
    rings: Floats,
    value: float,
    now: int,
    threshold: float,
    evidence: Array,
) -> None:
    """Add a value to the windows of its series, and score them. A missing one counts as usual."""
    term = _clipped(value, series["bounds"][0], series["bounds"][1])
    term = series["usual"] if math.isnan(value) else abs(term) if series["sized"] else term
    ring, mask = series["ring"], series["mask"]
    series["cursor"] += 1
    series["present"] = 0 if math.isnan(value) else series["present"] + 1
    series["score"][0] = series["score"][1] = series["latest"] = 0
    shorter = math.nan
    for j in range(series["first"], series["last"]):
        statistic, seen = statistics[j], value
        if statistic["memory"]:
            seen = _departure(statistic, value)
        elif statistic["terms"] > 1:
            statistic["total"] += (
                term - rings[ring + ((series["cursor"] - statistic["terms"]) & mask)]
            )
            seen = statistic["total"] / statistic["terms"]
        # Values that swing about their mean cancel only in a window that has them all.
        partial = series["type"] >= FILTERED and series["present"] < statistic["terms"]
        if math.isnan(seen) or (partial and series["type"] != MEMBER_BITS):
            continue
        offset = statistic["offset"]
        deviation = (math.log(max(seen, 0.0) + offset) if offset else seen) - statistic["centre"]
        side = int(deviation > 0)
        span = statistic["span"] * (series["count"] if series["type"] == RUN else 1)
        size = abs(deviation) * statistic["rank"][side]
        if size > _NOTABLE and len(evidence) > 0:
            size = min(size, _HIGHEST) * min(size, _HIGHEST)
            middle = now if series["type"] == RUN else now - span // 2 - series["step"] // 2
            for sample in range(
                max(middle, 0), min(middle + max(series["step"], 1), len(evidence))
            ):
                evidence[sample] += (size * size) * (size * size)
        # A window whose newest quarter is back to normal holds a fault that is over.
        held = abs(deviation)
        if statistic["terms"] > 1:
            if not math.isnan(shorter):
                held = min(held, max(2 * (shorter if side else -shorter), 0.0))
            shorter = deviation
        score = min(held * statistic["scale"][side], _HIGHEST)
        if score <= 1 and statistic["gated"]:
            continue
        if score > threshold:
            series["latest"] = max(series["latest"], now + 1 - span)
        if score > series["score"][side]:
            series["score"][side], series["leader"][side], series["seen"][side] = score, j, seen
    rings[ring + (series["cursor"] & mask)] = term


@kernel
def _alarm(
    clock: Any, every_series: Array, reported: Floats, threshold: float, result: Floats, t: int
) -> None:
    """A condition is one side of one series. It opens an alarm unless it was reported lately, and
    is not much worse now. An open alarm takes in all that follows; it opens anew only if, after a
    time of no change, some channel is much worse than the alarm has `reported` of it.
    """
    now, was_open = clock["now"], clock["open"]
    settling = was_open and now - clock["worsened"] <= QUIET
    worse = False
    for step in range(2):  # first compare all with what was reported, and then report them
        for i in range(len(every_series)):
            series = every_series[i]
            for side in range(2):
                score, channel = series["score"][side], series["group"]
                if score <= threshold:
                    continue
                if series["type"] == RUN:  # one that goes on is no worse
                    score = min(score, _WORSE * threshold)
                if step == 0:
                    if now - series["raised"][side] > _FORGOTTEN:
                        series["reported"][side] = 0.0
                    series["raised"][side] = clock["flagged"] = now
                    known = reported[channel] if was_open else series["reported"][side]
                    fresh = was_open or series["latest"] >= clock["ended"]
                    worse = worse or (fresh and score > _WORSE * known)
                elif was_open or worse:
                    series["reported"][side] = max(series["reported"][side], score)
                    if settling or worse:
                        reported[channel] = max(reported[channel], score)
    if worse:
        if not settling:
            result[t, OPENED], result[t, CLOSED] = 1.0, was_open
        clock["open"], clock["worsened"] = 1, now
    elif was_open and now - clock["flagged"] >= QUIET:
        clock["open"], result[t, CLOSED] = 0, 1.0
        clock["ended"] = clock["flagged"] + 1  # a window that begins before holds the same fault
        for channel in range(len(reported)):
            reported[channel] = 0.0
