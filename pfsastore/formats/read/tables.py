"""From the rows of a table to a series, to channels, or to traces grouped by case."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np
import polars as pl

from pfsastore.arrays import Array, Ints
from pfsastore.data.dataset import Dataset
from pfsastore.errors import DataError, option
from pfsastore.formats.read import long_tables, spelling, timeline, wide_tables
from pfsastore.formats.read.columns import (
    Cells,
    Column,
    Numbers,
    Words,
    as_codes,
    as_floats,
    column_for,
    words_of,
)
from pfsastore.formats.read.plain import refuse_paths
from pfsastore.formats.read.request import Request, find, listed, positions, shown
from pfsastore.formats.read.roles import Columns
from pfsastore.formats.read.rows import ROW, Table
from pfsastore.formats.read.spool import stacked
from pfsastore.formats.read.timeline import Clock
from pfsastore.formats.read.times import Times, joined_parts

JOINT = "+"  # between the parts of an activity, as in XES


def read_table(table: Table, request: Request) -> Dataset:
    first = next(table.batches, None)
    if first is None:
        raise DataError(
            f"There are no rows of data below {listed(table.names)}.",
            "Check that the file was saved whole, or give " + option("header", False) + ".",
        )
    columns = Columns(table.names, first)
    batches: Iterable[pl.DataFrame] = chain([first], table.batches)
    if request.rows:
        rows = ((batch[ROW].to_numpy(), batch.drop(ROW).rows()) for batch in batches)
        return wide_tables.read_rows(rows, request, table.names)
    if request.split is not None:
        return _traces_in_cells(table, columns, batches, request)
    return _series_or_events(table, columns, batches, request)


def _series_or_events(
    table: Table, columns: Columns, batches: Iterable[pl.DataFrame], request: Request
) -> Dataset:
    names, group = table.names, [] if request.case is None else [find(request.case, table.names)]
    if request.by is not None and request.by is not False:
        tag, batches = long_tables.with_tags(batches, names, request.by)
        group = [tag]
    taken = group + positions(request.column, names)
    time = columns.times(request, taken)
    unread = columns.unread_times(request, taken, time)
    chosen = columns.data(request, group + time)
    table.wanted = sorted({*group, *time, *chosen})

    values, times = _Values(table, columns, chosen, request), _time_reader(columns, time, request)
    groups = []
    for batch in batches:
        rows = batch[ROW].to_numpy()
        values.add(batch, rows)
        if time:
            times.add(joined_parts([(names[i], batch[str(i)]) for i in time]), rows)
        if group:
            groups.append(batch[[str(group[0]), ROW]])
    data, (stamps, clock) = values.finish(), _finished(times, request) if time else (None, Clock())
    took = _choices(names, chosen, group, time, "channels" if request.case is None else "cases")
    notes = (took, *unread, *clock.notes, *table.notes, *data.notes)
    data = replace(data, times=stamps, rate=table.rate, notes=notes)

    if request.case is not None:
        ids, cases = _groups(groups, names[group[0]])
        if stamps is not None:
            _require(~np.isnan(stamps), groups, listed([names[i] for i in time]))
        return timeline.by_case(data, cases, ids, clock)
    if group:
        data = long_tables.pivoted(data, *_groups(groups, names[group[0]]), names[group[0]])
    elif request.by is None and columns.kinds[chosen[0]] == "number":
        long_tables.refuse_mixed(columns, columns.free(time + chosen), stamps)
    return timeline.as_series(data, clock)


class _Values:
    """The chosen columns: one as it is, numbers as channels, and text joined into one symbol."""

    def __init__(self, table: Table, columns: Columns, chosen: list[int], request: Request) -> None:
        self.table, self.columns, self.chosen = table, columns, chosen
        are_events = request.case is not None and any(columns.kinds[i] == "text" for i in chosen)
        kind = request.kind or ("symbols" if are_events else "signal")
        self.is_compound = len(chosen) > 1 and kind == "symbols"
        self.request = replace(request, kind=kind) if len(chosen) > 1 or table.rate else request
        self.readers: dict[int, Column] = {}
        self.is_boolean = False

    def add(self, batch: pl.DataFrame, rows: Ints) -> None:
        for i in self.chosen[:1] if self.is_compound else dict.fromkeys(self.chosen):
            cells = self.table.cells(batch, i)
            if self.is_compound:
                cells = compound(batch[list(map(str, dict.fromkeys(self.chosen)))])
            if i not in self.readers:
                self.readers[i] = self._reader(i, cells)
            self.readers[i].add(cells, rows)

    def _reader(self, i: int, cells: Cells) -> Column:
        title = self.columns.title(i)
        request = replace(self.request, separator=self.table.separator)
        dtype = pl.String if isinstance(cells, list) else cells.dtype
        self.is_boolean = dtype == pl.Boolean
        if dtype.is_numeric() or self.is_boolean:
            return Numbers(title, request)
        if self.table.is_text or (dtype == pl.String and request.kind == "signal"):
            return column_for(cells, title, request, self.columns.marks, request.case is not None)
        if dtype in (pl.String, pl.Categorical, pl.Enum, pl.Binary, pl.Null):
            return Words(title, request.fill)
        raise DataError(
            f"The values{title} are of type {dtype}.",
            "Choose numbers or text. For a trace in each list, give " + option("split", ",") + ".",
        )

    def finish(self) -> Dataset:
        read = {i: reader.finish() for i, reader in self.readers.items()}
        data, reader = read[self.chosen[0]], self.readers[self.chosen[0]]
        names = tuple(self.table.names[i] for i in self.chosen)
        if self.is_compound:
            names = (JOINT.join(names),)
        elif len(names) > 1:
            data = Dataset(stacked([as_floats(read[i]) for i in self.chosen]))
        elif isinstance(reader, Words) and self.request.case is None:
            refuse_paths(reader.codes, self.request, marks=",;|")
        elif self.is_boolean and not data.is_signal:
            data = replace(data, values=data.values.astype(bool))
        elif self.table.is_text:
            data = as_codes(data, self.request)
        return replace(data, channels=None if self.table.names == ("0",) else names)


def compound(parts: pl.DataFrame) -> pl.Series:
    """One symbol from the cells of each row that are not empty."""
    cells = pl.all().cast(pl.String).str.strip_chars().replace("", None)
    return parts.select(pl.concat_str(cells, separator=JOINT, ignore_nulls=True)).to_series()


def _time_reader(columns: Columns, time: list[int], request: Request) -> Times | Numbers:
    is_number = len(time) == 1 and columns.kinds[time[0]] == "number"
    if is_number and not columns.all_match(time[0], spelling.COMPACT_DATE):
        return Numbers(columns.title(*time), Request(decimal=request.decimal))
    return Times(columns.title(*time), request)


def _finished(clock: Times | Numbers, request: Request) -> tuple[Array, Clock]:
    if isinstance(clock, Times):
        return clock.finish()
    return as_floats(clock.finish(narrow=False)), Clock(is_named=bool(request.time))


def _groups(groups: list[pl.DataFrame], name: str) -> tuple[list[str], Ints]:
    """The distinct ids, and each row's position among them. Ids recur from batch to batch."""
    cells, rows = pl.concat(groups).get_columns()
    words, places = words_of(cells, rows.to_numpy())
    ids: dict[str, int] = {}
    codes = np.array([ids.setdefault(word, len(ids)) for word in words], np.int64)[places]
    _require(codes != ids.get("", -1), groups, shown(name))
    return list(ids), codes


def _require(present: Array, groups: list[pl.DataFrame], what: str) -> None:
    if not present.all():
        raise DataError(
            f"The entry in row {pl.concat(groups)[ROW][int(present.argmin())]:,} has no {what}.",
            "Fill it in, or remove the row.",
        )


def _traces_in_cells(
    table: Table, columns: Columns, batches: Iterable[pl.DataFrame], request: Request
) -> Dataset:
    beside = wide_tables.Beside(request, table.names)
    chosen = columns.data(request, list(beside.places.values()))
    if len(chosen) > 1:
        raise DataError(
            "The traces are in several columns.", "Choose one with " + option("column") + "."
        )
    traces = wide_tables.Paths(request, columns.title(*chosen))
    for batch in batches:
        rows = batch[ROW].to_numpy()
        traces.add_cells(batch[str(chosen[0])].to_list(), rows)
        beside.add(partial(table.cells, batch), rows)
    notes = [f"Took each cell of column {shown(table.names[chosen[0]])} as a trace.", *table.notes]
    others = columns.free(chosen + list(beside.places.values()))
    counts = [table.names[i] for i in others if columns.all_match(i, r"\d+")]
    if counts and request.weight is None:
        notes.append(
            f"Counted each once; if {listed(counts)} says how often, give " + option("weight") + "."
        )
    data = traces.finish()
    return beside.finish(replace(data, traces=True, notes=(*notes, *data.notes)))


def _choices(
    names: Sequence[str], chosen: list[int], group: list[int], time: list[int], groups: str
) -> str:
    if names == ("0",):
        return "Took each line as one value."
    columns = "columns" if len(chosen) > 1 else "column"
    parts = {columns: chosen, f"{groups} from": group, "times from": time}
    said = (f"{lead} {listed([names[i] for i in part])}" for lead, part in parts.items() if part)
    return f"Took {'; '.join(said)}."
