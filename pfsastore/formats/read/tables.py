"""From the rows of a table to a series, to channels, or to traces grouped by case."""

import re
from collections.abc import Iterable
from dataclasses import replace
from itertools import chain

import numpy as np
import polars as pl

from pfsastore.arrays import Array, Ints
from pfsastore.data.dataset import Dataset
from pfsastore.errors import DataError, option
from pfsastore.formats.read import long_tables, spelling, timeline, wide_tables
from pfsastore.formats.read.columns import (
    Cells,
    Numbers,
    Words,
    as_codes,
    as_floats,
    column_for,
    words_of,
)
from pfsastore.formats.read.files import SPACED_COMMENT, File
from pfsastore.formats.read.plain import refuse_paths
from pfsastore.formats.read.request import Request, doubt, find, listed, positions, shown
from pfsastore.formats.read.roles import Columns
from pfsastore.formats.read.rows import ROW, Table, laid_out, second_table, text_batches
from pfsastore.formats.read.spool import stacked
from pfsastore.formats.read.table_layout import Layout, split
from pfsastore.formats.read.times import Times, joined_parts

Batches = Iterable[pl.DataFrame]
JOINT = "+"  # between the parts of an activity, as in XES


def read_text_table(file: File, layout: Layout, request: Request) -> Dataset:
    return read_table(laid_out(layout, lambda table: text_batches(file, layout, table)), request)


def read_lvm(file: File, request: Request) -> Dataset:
    """LabVIEW's header states how the table is written. X_Value is empty if Delta_X is the step."""
    headers = [re.match(r'"?X_Value"? *([\t,;]?)', line) for line in file.head]
    if not (start := next((i for i, found in enumerate(headers, 1) if found), 0)):
        cause = "This LabVIEW file has no row of names that starts with X_Value."
        raise DataError(cause, "Save it with headers.")
    separator = request.separator or next(filter(None, headers))[1] or "\t"
    *above, names = split(file.head[:start], separator)
    stated = {row[0]: row[1] for row in above if len(set(row[1:])) == 1}
    decimal = request.decimal or {".": ".", ",": ","}.get(stated.get("Decimal_Separator", ""))
    step = spelling.number(stated.get("Delta_X", "").replace(",", "."), ".")
    kinds, rate = ("number",) * len(names), 1 / step if step else None
    layout = Layout(separator, tuple(names), True, start, kinds, SPACED_COMMENT, 0, rate)

    def batches(table: Table) -> Batches:
        for batch in text_batches(file, layout, table):
            if len(again := batch.filter(pl.col("0") == "Channels")):
                raise second_table(again[ROW][0])
            yield batch

    request = replace(request, decimal=decimal, kind=request.kind or "signal")
    return read_table(laid_out(layout, batches), request)


def read_table(table: Table, request: Request) -> Dataset:
    group, rest = [], table.batches
    if request.by is not None and request.by is not False:
        tag, rest = long_tables.with_tags(rest, table.names, request.by)
        group = [tag]
    if (first := next(rest, None)) is None:
        hint = "Check that the file was saved whole, or give " + option("header", False) + "."
        raise DataError(f"There are no rows of data below {listed(table.names)}.", hint)
    columns, batches = Columns(table.names, first), chain([first], rest)
    rows = ((batch[ROW].to_numpy(), batch.drop(ROW).rows()) for batch in batches)
    if request.rows:
        return wide_tables.read_rows(rows, request, table.names)
    if request.split is not None:
        data = _paths(columns, rows, request)
        return replace(data, notes=(*data.notes, *table.notes))
    group = group if request.case is None else [find(request.case, table.names)]
    return _series_or_events(table, columns, batches, group, request)


def _paths(columns: Columns, rows: wide_tables.Batches, request: Request) -> Dataset:
    names, roles = columns.names, wide_tables.beside(request, columns.names)
    place, *more = columns.data(request, list(roles.values()))
    if more:
        raise doubt("The traces are in several columns.", option("column") + " to choose one")
    note = f"Took each cell of column {shown(names[place])} as a trace."
    counts = [i for i in columns.free([place, *roles.values()]) if columns.all_match(i, r"\d+")]
    if counts and request.weight is None:
        note += f" Counted each once; if {listed([names[i] for i in counts])} says how often, "
        note += "give " + option("weight") + "."
    return wide_tables.read_paths(rows, request, place, roles).noting(note)


def _series_or_events(
    table: Table, columns: Columns, batches: Batches, group: list[int], request: Request
) -> Dataset:
    """`group` is the column of case ids or of tags, if there is one."""
    names, taken = table.names, group + positions(request.column, table.names)
    time = columns.times(request, taken)
    unread = columns.unread_times(request, taken, time)
    chosen = columns.data(request, group + time)
    table.wanted = sorted({*group, *time, *chosen})

    values, times, groups = _Values(table, columns, chosen, request), None, []
    if time:
        is_count = len(time) == 1 and columns.kinds[time[0]] == "number"
        is_count = is_count and not columns.all_match(time[0], spelling.COMPACT_DATE)
        times = Times(columns.title(*time), request, is_count)
    for batch in batches:
        rows = batch[ROW].to_numpy()
        values.add(batch, rows)
        if times:
            times.add(joined_parts([(names[i], batch[str(i)]) for i in time]), rows)
        if group:
            groups.append(batch[[str(group[0]), ROW]])
    data, (stamps, clock) = values.finish(), times.finish() if times else (None, timeline.Clock())

    source = "channels from" if request.case is None else "cases from"
    parts = {"columns" if len(chosen) > 1 else "column": chosen, source: group, "times from": time}
    took = "; ".join(f"{k} {listed([names[i] for i in part])}" for k, part in parts.items() if part)
    took = "each line as one value" if names == ("0",) else took
    data = data.noting(f"Took {took}.", *unread, *clock.notes, *table.notes)
    data = replace(data, times=stamps, rate=table.rate)
    if not group:
        if request.by is None and columns.kinds[chosen[0]] == "number":
            long_tables.refuse_mixed(columns, columns.free(time + chosen), stamps)
        return timeline.as_series(data, clock)
    cells, row_numbers = pl.concat(groups).get_columns()
    ids, places = _groups(cells, row_numbers, names[group[0]])
    if request.case is None:
        return timeline.as_series(long_tables.pivoted(data, ids, places, names[group[0]]), clock)
    if stamps is not None:
        _require(~np.isnan(stamps), row_numbers, listed([names[i] for i in time]))
    return timeline.by_case(data, places, ids, clock)


class _Values:
    """The chosen columns: one as it is, numbers as channels, and text joined into one symbol."""

    def __init__(self, table: Table, columns: Columns, chosen: list[int], request: Request) -> None:
        self.table, self.columns, self.chosen = table, columns, chosen
        are_events = request.case is not None and any(columns.kinds[i] == "text" for i in chosen)
        kind = request.kind or ("symbols" if are_events else "signal")
        self.is_compound = len(chosen) > 1 and kind == "symbols"
        self.request = replace(request, kind=kind) if len(chosen) > 1 or table.rate else request
        self.readers = {i: self._reader(i) for i in (chosen[:1] if self.is_compound else chosen)}

    def _cells(self, batch: pl.DataFrame, i: int) -> Cells:
        if not self.is_compound:
            return self.table.cells(batch, i)
        parts = pl.col(map(str, dict.fromkeys(self.chosen))).cast(pl.String)
        parts = parts.str.strip_chars().replace("", None)
        return batch.select(pl.concat_str(parts, separator=JOINT, ignore_nulls=True)).to_series()

    def _reader(self, i: int) -> Numbers | Words:
        title, cells = self.columns.title(i), self._cells(self.columns.first, i)
        request = replace(self.request, separator=self.table.separator)
        dtype = pl.String if isinstance(cells, list) else cells.dtype
        self.is_boolean = dtype == pl.Boolean
        if dtype.is_numeric() or self.is_boolean:
            return Numbers(title, request)
        if self.table.is_text or (dtype == pl.String and request.kind == "signal"):
            return column_for(cells, title, request, self.columns.marks, request.case is not None)
        if dtype in (pl.String, pl.Categorical, pl.Enum, pl.Binary, pl.Null):
            return Words(title, request.fill)
        hint = "Choose numbers or text. For a trace in each list, give " + option("split", ",")
        raise DataError(f"The values{title} are of type {dtype}.", hint + ".")

    def add(self, batch: pl.DataFrame, rows: Ints) -> None:
        for i, reader in self.readers.items():
            reader.add(self._cells(batch, i), rows)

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


def _groups(cells: pl.Series, rows: pl.Series, name: str) -> tuple[list[str], Ints]:
    """The distinct ids, and each row's position among them."""
    (words, places), ids = words_of(cells), dict[str, int]()
    codes = np.array([ids.setdefault(word, len(ids)) for word in words], np.int64)[places]
    _require(codes != ids.get("", -1), rows, shown(name))
    return list(ids), codes


def _require(present: Array, rows: pl.Series, what: str) -> None:
    if not present.all():
        cause = f"The entry in row {rows[int(present.argmin())]:,} has no {what}."
        raise DataError(cause, "Fill it in, or remove the row.")
