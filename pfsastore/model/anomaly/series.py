"""The values that each of the detector's series takes in a block of samples."""

import math
from typing import Any

from pfsastore.arrays import Array, Floats, Ints
from pfsastore.compiled import kernel
from pfsastore.data.symbols import GAP, UNKNOWN
from pfsastore.model.anomaly.statistics import UNRIVALLED
from pfsastore.model.anomaly.workspace import (
    BITS,
    CODE,
    MACHINE_BITS,
    MEMBER_BITS,
    RUN,
    SEASONAL,
    SURE,
    VALUE,
    Workspace,
)
from pfsastore.model.bank_reading import follow
from pfsastore.symbolize.filtered import HUGE, filter_into, subtract_response

_PATIENCE = 1024  # symbols for which the main machine's state may be unknown before its bits count


@kernel(inline=True)
def clipped(value: float, low: float, high: float) -> float:
    """NaN stays NaN."""
    return low if value < low else high if value > high else value


@kernel(inline=True)
def remember(clock: Any, history: Floats, ranges: Floats, inputs: Floats) -> None:
    """Put a block in the history at its cursor, as not yet flagged."""
    if clock["cursor"] + len(inputs) > history.shape[1]:
        for row in range(len(history)):
            for i in range(clock["past"]):
                history[row, i] = history[row, clock["cursor"] - clock["past"] + i]
        clock["cursor"] = clock["past"]
    for channel in range(len(ranges)):
        low, high = ranges[channel, 0], ranges[channel, 1]
        for t in range(len(inputs)):
            history[channel, clock["cursor"] + t] = clipped(inputs[t, channel], low, high)
            history[len(ranges) + channel, clock["cursor"] + t] = 0.0


@kernel(inline=True)
def due_in(series: Any, inputs: Floats, now: int, places: Ints, latest: Array) -> int:
    """Count the samples of a block at which the series has a value. Fill `places` with them, and
    `latest` with how many have come by each sample."""
    n, due, step = 0, series["due"] - now, series["step"]
    for t in range(len(inputs)):
        if t == due if step else not math.isnan(inputs[t, CODE]):
            places[n], n, due = t, n + 1, due + step
        latest[t] = n
    series["due"] = due + now
    return n


@kernel(inline=True)
def read(
    series: Any,
    workspace: Workspace,
    inputs: Floats,
    places: Ints,
    values: Floats,
    spare: Floats,
    taken: Ints,
) -> None:
    """Fill `values`. A series that `shares` the filter of the one before finds its values there."""
    if series["type"] == VALUE:
        for k in range(len(places)):
            values[k] = clipped(inputs[places[k], series["channel"]], -HUGE, HUGE)
    elif series["type"] == RUN:
        _runs(series, inputs, places, values)
    elif series["type"] == MACHINE_BITS:
        _machine_bits(series, inputs, places, values)
    elif not series["shares"]:
        cursor = workspace.clock[0]["cursor"]
        _filtered(series, workspace.history, cursor, workspace.numbers, places, values, spare)
    if series["type"] == MEMBER_BITS:
        numbers, first = workspace.numbers, series["transitions"]
        edges = numbers[series["edges"] : series["edges"] + series["n_edges"]]
        phases = series["scale"] // series["step"]
        follow(values, edges, workspace.following[first:], phases, series["chains"], taken)
        for k in range(len(places)):
            values[k] = numbers[first + taken[k]] if taken[k] >= 0 else math.nan


@kernel(inline=True)
def _runs(series: Any, inputs: Floats, places: Ints, values: Floats) -> None:
    for k in range(len(places)):
        value = inputs[places[k], series["channel"]]
        if series["channel"] == CODE and value < 0:
            value = math.nan
        series["count"] = series["count"] + 1 if value == series["previous"] else 1
        series["previous"] = value
        values[k] = series["count"] if (value == series["rest"]) == series["resting"] else 1


@kernel(inline=True)
def _machine_bits(series: Any, inputs: Floats, places: Ints, values: Floats) -> None:
    """The bits that go to finding the state, at the start or after a gap, are no surprise."""
    for k in range(len(places)):
        code, bits = inputs[places[k], CODE], inputs[places[k], BITS]
        if code == GAP:
            series["count"] = 0
        else:
            series["count"] = _PATIENCE if inputs[places[k], SURE] == 1 else series["count"] + 1
        finding = series["count"] < _PATIENCE and code != UNKNOWN
        values[k] = math.nan if finding and bits <= series["finding"] else bits


@kernel(inline=True)
def _filtered(
    series: Any,
    history: Floats,
    cursor: int,
    numbers: Floats,
    places: Ints,
    values: Floats,
    spare: Floats,
) -> None:
    channel, scale, order, lag = series["channel"], series["scale"], series["order"], series["lag"]
    filter_into(values, history[channel], places, cursor, scale, order, lag)
    if series["driver"] >= 0:
        cause, first, n = history[series["driver"]], series["knots"], series["n_knots"]
        filter_into(spare, cause, places, cursor - series["delay"], scale, order, lag)
        subtract_response(
            values, spare, numbers[first : first + n], numbers[first + n : first + 2 * n]
        )
    if series["type"] == SEASONAL:  # the nearer of two periods before, unless neither was normal
        flags = history[len(history) // 2 + channel]
        filter_into(spare, history[channel], places, cursor - lag, scale, order, lag)
        for k in range(len(places)):
            before, further = cursor + places[k] - lag, values[k] + spare[k]
            nearer, other = values[k], before - lag
            if abs(further) < abs(nearer):
                nearer, other = further, before
            nearer *= UNRIVALLED if math.isnan(further) or flags[other] == 1 else 1.0
            values[k] = math.nan if flags[before] == flags[before - lag] == 1 else nearer
