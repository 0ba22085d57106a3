"""What times do to data: the order of events, and the holes in a regular series."""

from dataclasses import replace

import numpy as np

from pfsastore.arrays import Array, Floats, Ints, scratch, spans
from pfsastore.data.dataset import Dataset
from pfsastore.errors import option
from pfsastore.text import counted

_IRREGULAR = 0.1  # the share of odd steps past which a series has no regular step
_CACHED = 1 << 15  # steps that fit the processor's cache


def _steps(times: Array) -> Floats:
    """The time from each row to the next: seconds for dates, and NaN beside a missing time."""
    if times.dtype.kind != "M":
        with np.errstate(invalid="ignore"):
            return np.asarray(np.diff(times), float)
    steps, absent = np.asarray(np.diff(times.view(np.int64)) / 1e6, float), np.isnat(times)
    steps[absent[1:] | absent[:-1]] = np.nan
    return steps


def _taken(data: Dataset, rows: Ints | slice) -> Dataset:
    missing = None if data.missing is None else data.missing[rows]
    times = None if data.times is None else data.times[rows]
    return replace(data, values=data.values[rows], missing=missing, times=times)


def _noted(data: Dataset, *notes: str) -> Dataset:
    return replace(data, notes=(*data.notes, *notes))


def by_case(data: Dataset, cases: Ints, ids: list[str]) -> Dataset:
    """Traces, in the order in which their cases first appear. Ties keep the file's order."""
    n = len(cases)
    order = np.sort(cases * n + np.arange(n)) % n  # a stable argsort, several times faster
    notes = []
    if data.times is not None:
        same_case, steps = np.diff(cases[order]) == 0, _steps(data.times[order])
        if late := int((same_case & (steps < 0)).sum()):
            order = np.lexsort((data.times, cases))
            steps = _steps(data.times[order])
            notes.append(
                f"Put events in order of time: the clock ran back {counted(late, 'time')}."
            )
        if ties := int((same_case & (steps == 0)).sum()):
            notes.append(f"Kept the file's order for {counted(ties, 'event')} tied in time.")
    bounds = np.concatenate([[0], np.cumsum(np.bincount(cases, minlength=len(ids)))])
    grouped = replace(_taken(data, order), bounds=bounds, case_ids=tuple(ids), traces=True)
    return _noted(grouped, *notes)


def as_series(data: Dataset, named: bool, daily: bool = False) -> Dataset:
    """One series with its times examined. A time column that was `named` may add gaps.

    `daily` times start again at midnight, so sorting by them would mix the days.
    """
    times = data.times
    if times is None or len(times) < 2:
        return data
    probe = _steps(times[: 1 << 16])
    step = float(np.median(probe[probe > 0])) if (probe > 0).any() else np.inf
    ties = back = forward = usual = 0
    for start, stop in spans(len(times) - 1, _CACHED):
        steps = _steps(times[start : stop + 1])
        ties += int(np.count_nonzero(steps == 0))
        back += int(np.count_nonzero(steps < 0))
        forward += int(np.count_nonzero(steps > 0))
        usual += int(np.count_nonzero((steps > 0.5 * step) & (steps < 1.5 * step)))
    allowed = max(2, _IRREGULAR * len(times))
    if back > ties and not forward:
        turned = _taken(data, slice(None, None, -1))
        return as_series(_noted(turned, "Reversed the rows, which had the newest first."), named)
    if named and back > allowed and not daily:
        ordered = _taken(data, np.argsort(times, kind="stable"))
        return as_series(_noted(ordered, "Put the rows in order of time."), named)
    if ties:
        data = _noted(data, f"Kept the file's order for {counted(ties, 'row')} tied in time.")
    if back:
        data = _noted(data, f"The clock runs back {counted(back, 'time')}; kept the file's order.")
    if forward - usual > allowed or 2 * usual <= len(times) - 1:
        return data
    if times.dtype.kind == "M" and step < 86_400 * 28:
        data = replace(data, rate=1 / step)
    return data if usual == forward else _with_holes(data, times, step, named)


def _with_holes(data: Dataset, times: Array, step: float, named: bool) -> Dataset:
    holes = np.concatenate(
        [
            start + 1 + np.flatnonzero(_steps(times[start : stop + 1]) >= 1.5 * step)
            for start, stop in spans(len(times) - 1)
        ]
    )
    if not len(holes):
        return data
    is_date, before = times.dtype.kind == "M", times[holes - 1]
    first = before[0].item() if is_date else f"{before[0]:.15g}"
    found = f"The times have {counted(len(holes), 'hole')}, the first after {first}"
    if not named:
        return _noted(
            data, (f"{found}. Name the column with " + option("time") + " to make each a gap.")
        )
    due = before + (np.timedelta64(round(step * 1e6), "us") if is_date else step)
    missing = data.missing
    if not data.is_signal:
        missing = np.broadcast_to(False, len(times)) if missing is None else missing
        missing = _inserted(missing, holes, np.ones(len(holes), bool))
    fillers = data.values[holes] * np.nan if data.is_signal else data.values[holes]
    data = replace(
        data,
        values=_inserted(data.values, holes, fillers),
        missing=missing,
        times=_inserted(times, holes, due),
    )
    return _noted(data, f"{found}; each is a gap of one missing value.")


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
