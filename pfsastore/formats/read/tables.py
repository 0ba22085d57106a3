"""From the rows of a table to a series, or to traces grouped by case."""

import re
from dataclasses import replace
from itertools import chain

import polars as pl

from pfsastore.arrays import Array
from pfsastore.data.dataset import Dataset
from pfsastore.errors import DataError, option
from pfsastore.formats.read import spelling, timeline
from pfsastore.formats.read.columns import (
    Column,
    Flags,
    Numbers,
    Words,
    are_missing,
    as_floats,
    column_for,
    sample_of,
)
from pfsastore.formats.read.request import EVERY, Request, choose, find, folded, listed, shown
from pfsastore.formats.read.rows import ROW, Table
from pfsastore.formats.read.spool import as_whole, stacked
from pfsastore.formats.read.times import Times
from pfsastore.limits import MAX_PLAIN_INTEGERS

_TIME_NAME = re.compile(r"(t|ts|time|.*time ?stamp|date|datetime|seconds|epoch)( ?[(\[].*| m?s)?")
_DURATION_NAME = re.compile(r"(?i)duration|elapsed|wait|length|spent|delay")
_MIDNIGHT = r"[ T]00:00:00(\.0+)?$"  # how a date alone is often saved
_EVENT_NAMES = ("activity", "concept:name", "activity name", "event", "event name", "event type")
_INDEX_NAMES = ("", "index", "unnamed: 0", "index level 0")


class _Columns:
    """What the first rows show of each column."""

    def __init__(self, table: Table, first: pl.DataFrame) -> None:
        self.names, self.is_text, self.separator = table.names, table.is_text, table.separator
        self.cells = [first[str(i)] for i in range(len(self.names))]
        self.samples = [
            [str(cell).strip() for cell in cells.drop_nulls().head(12).to_list()]
            if cells.dtype == pl.String
            else []
            for cells in self.cells
        ]
        self.kinds = [self._kind(i) for i in range(len(self.names))]

    def _kind(self, i: int) -> str:
        dtype = self.cells[i].dtype
        if dtype != pl.String:
            return "time" if dtype.is_temporal() else "number" if dtype.is_numeric() else "text"
        return spelling.usual_kind(self.samples[i])

    def title(self, *chosen: int) -> str:
        if self.names == ("0",):
            return ""
        return f" of column {' and '.join(shown(self.names[i]) for i in chosen)}"

    def times(self, taken: list[int], events: bool) -> list[int]:
        """The time column, or a date column and a column of times of day."""
        free = [i for i in range(len(self.names)) if i not in taken and len(self.names) > 1]
        dates, clocks = self._dates_and_clocks(free)
        if pair := self._day_and_clock(dates, clocks):
            return pair
        found = dates or clocks or [i for i in free if self._counts_time(i, events)]
        if events and len(found) > 1:
            raise DataError(
                f"There are {len(found)} columns that could order the events.",
                (
                    "Choose with "
                    + option("time")
                    + f" from {listed([self.names[i] for i in found])}."
                ),
            )
        return found[:1]

    def completed(self, time: list[int], taken: list[int]) -> list[int]:
        """A date column goes with its column of times of day, whichever of them was named."""
        free = [i for i in range(len(self.names)) if i not in taken and len(time) == 1]
        dates, clocks = self._dates_and_clocks(free)
        clocks = [i for i in clocks if i in time or _TIME_NAME.fullmatch(folded(self.names[i]))]
        pair = self._day_and_clock(dates, clocks)
        return pair if set(time) < set(pair) else time

    def _dates_and_clocks(self, free: list[int]) -> tuple[list[int], list[int]]:
        found = [i for i in free if self.kinds[i] == "time"]
        clocks = [i for i in found if self._is_clock(i) and "dat" not in folded(self.names[i])]
        return [i for i in found if i not in clocks], clocks

    def _day_and_clock(self, dates: list[int], clocks: list[int]) -> list[int]:
        clocks = [i for i in clocks if not _DURATION_NAME.search(self.names[i])]
        return [dates[0], clocks[0]] if dates and clocks and self._is_day(dates[0]) else []

    def _is_clock(self, i: int) -> bool:
        return self.cells[i].dtype == pl.Time or spelling.is_clock("".join(self.samples[i][:1]))

    def _is_day(self, i: int) -> bool:
        texts = self.cells[i].drop_nulls().head(50).cast(pl.String).str.replace(_MIDNIGHT, "")
        return not any("%M" in (spelling.time_format(text.strip()) or "") for text in texts)

    def _counts_time(self, i: int, events: bool) -> bool:
        """Numbers under a name for time. In a series they rise, since T is a temperature too."""
        name = folded(self.names[i])
        if self.kinds[i] != "number" or not _TIME_NAME.fullmatch(name):
            return False
        text = self.cells[i].head(1000).cast(pl.String).str.strip_chars().str.replace(",", ".")
        numbers = text.cast(pl.Float64, strict=False).drop_nulls()
        return self.names[i] != "T" if events else numbers.is_sorted() and numbers.n_unique() > 1

    def likely(self, taken: list[int], events: bool) -> list[int]:
        """The columns that could be the data: not times, row numbers, units or empty."""
        free = [i for i, kind in enumerate(self.kinds) if i not in taken and kind != "time"]
        free = [i for i in free if self.cells[i].null_count() < len(self.cells[i])] or free
        free = [i for i in free if i or folded(self.names[i]) not in _INDEX_NAMES] or free
        for name in _EVENT_NAMES if events else ():
            if found := [i for i in free if folded(self.names[i]) == name]:
                return found
        return [i for i in free if not self._is_label(i)] or free

    def _is_label(self, i: int) -> bool:
        cells = self.cells[i]
        return self.kinds[i] == "text" and not cells.dtype.is_nested() and cells.n_unique() == 1

    def reader(self, i: int, request: Request) -> Column:
        cells, title = self.cells[i], self.title(i)
        if self.is_text or (cells.dtype == pl.String and request.kind == "signal"):
            neighbours = list(chain.from_iterable(self.samples))
            request = replace(request, separator=self.separator)
            return column_for(cells, title, request, neighbours, events=request.case is not None)
        if cells.dtype.is_numeric():
            return Numbers(title, request)
        if cells.dtype == pl.Boolean:
            return Flags()
        if cells.dtype in (pl.String, pl.Categorical, pl.Enum):
            return Words(title, request.fill)
        raise DataError(f"The values{title} are of type {cells.dtype}.", "Choose numbers or text.")


def read_table(table: Table, request: Request) -> Dataset:
    first = next(table.batches, None)
    if first is None:
        raise DataError(
            f"There are no rows of data below {listed(table.names)}.",
            ("Check that the file was saved whole, or give " + option("header", False) + "."),
        )
    columns = _Columns(table, first)
    case, time, chosen = _roles(columns, request)
    if len(chosen) > 1 or table.rate:
        request = replace(request, kind=request.kind or "signal")
    readers = [(str(i), columns.reader(i, request)) for i in chosen]
    clock = _clock(columns, time, request)
    cases: list[pl.DataFrame] = []
    table.wanted = sorted({*case, *time, *chosen})
    for batch in chain([first], table.batches):
        for key, reader in readers:
            reader.add(batch[key], batch[ROW])
        if clock:
            clock.add(_time_cells(batch, time), batch[ROW])
        if case:
            _refuse_absent(batch, case + time, table.names)
            cases.append(batch[[str(case[0]), ROW]])
    data = _together([reader.finish() for _, reader in readers])
    if table.is_text and request.kind is None and data.is_signal:
        data = _as_codes(data)
    data = replace(
        data,
        times=_finished(clock) if clock else None,
        channels=tuple(table.names[i] for i in chosen) if table.names != ("0",) else None,
        rate=table.rate,
        notes=(_choices(table.names, chosen, case, time), *table.notes, *data.notes),
    )
    if not case:
        daily = isinstance(clock, Times) and clock.is_clock
        return timeline.as_series(data, named=bool(request.time), daily=daily)
    ids = Words(columns.title(*case), most=None)
    ids.add(*pl.concat(cases).get_columns())  # all at once, since cases recur from batch to batch
    if ids.any_absent:
        raise DataError("An event has a blank case id.", "Fill it in, or remove the row.")
    return timeline.by_case(data, ids.spool.array(int), list(ids.codes))


def _roles(columns: _Columns, request: Request) -> tuple[list[int], list[int], list[int]]:
    """The positions of the case, time and data columns."""
    names = columns.names
    case = [] if request.case is None else [find(request.case, names)]
    asked = [find(name, names) for name in request.columns if name != EVERY]
    if request.time is None:
        time = columns.times(case + asked, events=bool(case))
    else:
        time = columns.completed([find(name, names) for name in request.time], case + asked)
    likely = columns.likely(case + time, events=bool(case))
    if request.columns == (EVERY,):
        likely = [i for i in likely if columns.kinds[i] == "number"] or likely
    otherwise = ""
    if names[0] == "0":
        otherwise = (
            " For one trace a line give "
            + option("format", "traces")
            + "; for decimal commas, "
            + option("decimal", ",")
            + "."
        )
    elif not case and "text" in columns.kinds:
        otherwise = (
            " For a table of events, name the column of case ids with " + option("case") + "."
        )
    return case, time, choose(request, names, likely=likely, otherwise=otherwise)


def _clock(columns: _Columns, time: list[int], request: Request) -> Times | Numbers | None:
    if not time:
        return None
    if len(time) == 1 and columns.kinds[time[0]] == "number":
        sample = sample_of(columns.cells[time[0]])
        if not sample or not all(map(spelling.COMPACT_DATE.fullmatch, sample)):
            return Numbers(columns.title(*time), Request(decimal=request.decimal))
    return Times(columns.title(*time), request.day_first)


def _time_cells(batch: pl.DataFrame, time: list[int]) -> pl.Series:
    if len(time) == 1:
        return batch[str(time[0])]
    parts = (pl.col(str(i)).cast(pl.String).str.strip_chars() for i in time)
    parts = (part.str.replace(_MIDNIGHT, "") for part in parts)
    return batch.select(pl.concat_str(parts, separator=" ")).to_series()


def _finished(clock: Times | Numbers) -> Array:
    if isinstance(clock, Times):
        return clock.finish()
    return as_floats(clock.finish(narrow=False))


def _refuse_absent(batch: pl.DataFrame, needed: list[int], names: tuple[str, ...]) -> None:
    for place, i in enumerate(needed):
        cells = batch[str(i)]
        absent = cells.is_null()
        if cells.dtype == pl.String:
            cells = cells.str.strip_chars()
            absent |= are_missing(cells, spelling.MISSING if place else [""])
        if absent.any():
            raise DataError(
                f"The event in row {batch[ROW][absent.arg_true()[0]]:,} has no {shown(names[i])}.",
                "Fill it in, or remove the row."
                + (" With " + option("time", False) + " events keep the file's order.")
                * bool(place),
            )


def _together(columns: list[Dataset]) -> Dataset:
    if len(columns) == 1:
        return columns[0]
    if any(column.values.dtype.kind in "OU" for column in columns):
        raise DataError("Several columns must all hold numbers.", "Choose one column of symbols.")
    return Dataset(stacked([as_floats(column) for column in columns]))


def _as_codes(signal: Dataset) -> Dataset:
    """pandas saves codes as 2.0 once one is missing, and NumPy always does."""
    codes = as_whole(signal, most=MAX_PLAIN_INTEGERS)
    note = (
        "The values are all whole, so took them as symbols; for a signal give "
        + option("kind", "signal")
        + "."
    )
    return signal if codes is None else replace(codes, notes=(note,))


def _choices(names: tuple[str, ...], chosen: list[int], case: list[int], time: list[int]) -> str:
    if names == ("0",):
        return "Took each line as one value."
    parts = {"column" + "s" * (len(chosen) > 1): chosen, "cases from": case, "times from": time}
    said = (f"{lead} {listed([names[i] for i in part])}" for lead, part in parts.items() if part)
    return f"Took {'; '.join(said)}."
