"""What times do to data: the order of events, and the holes in a regular series."""

from dataclasses import replace

import numpy as np
import polars as pl

from pfsastore.arrays import Array, Floats, Ints, scratch, spans
from pfsastore.data.dataset import Dataset
from pfsastore.errors import option
from pfsastore.formats.read.request import Request, doubt
from pfsastore.formats.read.times import Times, usual_step
from pfsastore.text import counted

_IRREGULAR = 0.1  # the share of odd steps past which a series has no regular step
_NO_TIME = np.iinfo(np.int64).min  # NaT
_CACHED = 1 << 15  # steps that fit the processor's cache
_ZONES = ["Europe/London", "Europe/Berlin", "Europe/Athens", "America/New_York"]
_ZONES += ["Australia/Sydney", "Pacific/Auckland"]  # each stands for all that change when it does


def _steps(times: Array) -> Floats:
    """The time from each row to the next: seconds for dates, and NaN beside a missing time."""
    if times.dtype.kind != "M":
        with np.errstate(invalid="ignore"):
            return np.diff(times).astype(float, copy=False)
    ticks = times.view(np.int64)  # whose arithmetic is several times faster than that of dates
    steps: Floats = np.diff(ticks) / (1e9 if times.dtype == "M8[ns]" else 1e6)
    if ticks.min() == _NO_TIME:
        steps[np.isnat(times[1:]) | np.isnat(times[:-1])] = np.nan
    return steps


def _taken(data: Dataset, rows: Ints | slice) -> Dataset:
    missing = None if data.missing is None else data.missing[rows]
    times = None if data.times is None else data.times[rows]
    return replace(data, values=data.values[rows], missing=missing, times=times)


def by_case(data: Dataset, cases: Ints, ids: list[str], clock: Times) -> Dataset:
    """Traces, in the order in which their cases first appear. Ties keep the file's order."""
    n = len(cases)
    order = np.sort(cases * n + np.arange(n)) % n  # a stable argsort, several times faster
    if (times := data.times) is not None:
        order = _in_time(order, cases, times, clock)
        data = replace(data, times=times.astype("M8[us]") if times.dtype == "M8[ns]" else times)
    bounds = np.concatenate([[0], np.cumsum(np.bincount(cases, minlength=len(ids)))])
    return replace(_taken(data, order), bounds=bounds, case_ids=tuple(ids), traces=True)


def _in_time(order: Ints, cases: Ints, times: Array, clock: Times) -> Ints:
    """`order` groups the events by case; the result orders each case by time too."""
    same_case, note = np.diff(cases[order]) == 0, clock.request.note
    back = np.flatnonzero(same_case & (_steps(times[order]) < 0))
    if len(back) and clock.is_partial and not clock.request.time:
        cause = "The times have no date or no year, and run back within a case: either they start "
        cause += "again, or the events are out of order."
        raise doubt(cause, option("time") + " to sort by them", option("time", False))
    if len(back) and clock.are_local:
        repeated = _in_repeated_hour(times[order[back + 1]], times[order[back]])
        repeated &= ~np.isin(cases[order[back]], cases[order[back[~repeated]]])
        if repeated.any():
            note("Kept the file's order in the hour that comes twice as summer time ends.")
        back = back[~repeated]
    if len(back):
        is_late = np.isin(cases, cases[order[back]])
        keys = pl.DataFrame({"case": cases, "time": np.where(is_late, times, times[0])})
        order = keys.with_row_index().sort("case", "time", "index")["index"].cast(int).to_numpy()
        note(f"Put events in order of time: the clock ran back {counted(len(back), 'time')}.")
    if ties := int((same_case & (_steps(times[order]) == 0)).sum()):
        note(f"Kept the file's order for {counted(ties, 'event')} tied in time.")
    return order


def _in_repeated_hour(early: Array, late: Array) -> Array:
    """Whether both times of each pair lie in an hour that some zone has twice."""
    close = np.flatnonzero(late - early < np.timedelta64(1, "h"))
    found, both = np.zeros(len(early), bool), pl.Series(np.concatenate([early[close], late[close]]))
    for zone in _ZONES:
        first, second = (
            both.dt.replace_time_zone(zone, ambiguous=which, non_existent="null")
            for which in ("earliest", "latest")
        )
        found[close] |= (first != second).fill_null(False).to_numpy().reshape(2, -1).all(axis=0)
    return found


def as_series(data: Dataset, clock: Times) -> Dataset:
    """One series with its times examined. A time column that was named may sort, and add gaps."""
    times, request = data.times, clock.request
    if times is None or len(times) < 2:
        return data
    step = usual_step(_steps(times[: 2 * _CACHED]))
    ties = back = forward = usual = 0
    holes, allowed = [], max(2, _IRREGULAR * len(times))
    for start, stop in spans(len(times) - 1, _CACHED):
        steps = _steps(times[start : stop + 1])
        ties += int(np.count_nonzero(steps == 0))
        back += int(np.count_nonzero(steps < 0))
        forward += int(np.count_nonzero(steps > 0))
        usual += int(np.count_nonzero((steps > 0.5 * step) & (steps < 1.5 * step)))
        if forward - usual <= allowed:
            holes.append(start + 1 + np.flatnonzero(steps >= 1.5 * step))
    if back > ties and not forward:
        request.note("Reversed the rows, which had the newest first.")
        return as_series(_taken(data, slice(None, None, -1)), clock)
    if back and request.time and not clock.is_partial and (back > allowed or _in_blocks(times)):
        request.note("Put the rows in order of time.")
        return as_series(_taken(data, np.argsort(times, kind="stable")), clock)
    if ties:
        request.note(f"Kept the file's order for {counted(ties, 'row')} tied in time.")
    if back:
        request.note(f"The clock runs back {counted(back, 'time')}; kept the file's order.")
    if forward - usual > allowed or 2 * usual <= len(times) - 1:
        return data
    if times.dtype.kind == "M" and step < 86_400 * 28:
        data = replace(data, rate=1 / step)
    return _with_holes(data, times, np.concatenate(holes), step, request)


def _in_blocks(times: Array) -> bool:
    """Whether the rising stretches do not overlap, as they would after a clock was set back."""
    ends = np.flatnonzero(_steps(times) < 0)
    firsts, lasts = np.sort(times[[0, *ends + 1]]), np.sort(times[[*ends, -1]])
    return bool((lasts[:-1] < firsts[1:]).all())


def _with_holes(data: Dataset, times: Array, holes: Ints, step: float, request: Request) -> Dataset:
    if not len(holes):
        return data
    is_date, before = times.dtype.kind == "M", times[holes - 1]
    first = before[0].item() if is_date else f"{before[0]:.15g}"
    found = f"The times have {counted(len(holes), 'hole')}, the first after {first}"
    if not request.time:
        request.note(f"{found}. Name the column with " + option("time") + " for gaps.")
        return data
    request.note(f"{found}; each is a gap of one missing value.")
    due = before + (np.timedelta64(round(step * 1e6), "us") if is_date else step)
    missing = data.missing
    if not data.is_signal:
        missing = np.broadcast_to(False, len(times)) if missing is None else missing
        missing = _inserted(missing, holes, np.ones(len(holes), bool))
    fillers = data.values[holes] * np.nan if data.is_signal else data.values[holes]
    values, times = _inserted(data.values, holes, fillers), _inserted(times, holes, due)
    return replace(data, values=values, missing=missing, times=times)


def _inserted(array: Array, before: Ints, fillers: Array) -> Array:
    """`np.insert`, a piece at a time."""
    if array.dtype == object:
        return np.insert(array, before, fillers)
    shape = len(array) + len(before), *array.shape[1:]
    longer = scratch(int(np.prod(shape)), array.dtype).reshape(shape)
    for start, stop in spans(len(array)):
        a, b = np.searchsorted(before, [start, stop])
        piece = np.insert(array[start:stop], before[a:b] - start, fillers[a:b], axis=0)
        longer[start + a : stop + b] = piece
    return longer
