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
    if request.weight is not None or request.labels is not None:
        raise DataError(
            "A weight or a label belongs to a whole sequence.",
            "Give " + option("split") + " if a cell holds one, or " + option("rows", True) + ".",
        )
    if request.by is None or request.by is False:
        group = [] if request.case is None else [find(request.case, table.names)]
    else:
        tag, batches = long_tables.with_tags(batches, table.names, request)
        group = [tag]
    taken = group + positions(request.column, table.names)
    time = columns.times(request, taken)
    notes = columns.unread_times(request, taken, time)
    chosen = columns.data(request, group + time)
    table.wanted = sorted({*group, *time, *chosen})
    data, clock, groups = _gathered(table, columns, batches, request, (chosen, time, group))
    took = _choices(
        table.names, chosen, group, time, "cases" if request.case is not None else "channels"
    )
    data = replace(data, rate=table.rate, notes=(took, *notes, *table.notes, *data.notes))
    if request.case is not None:
        ids, cases = _groups(groups, table.names[group[0]])
        if data.times is not None:
            _require(~np.isnan(data.times), groups, listed([table.names[i] for i in time]))
        return timeline.by_case(data, cases, ids, clock)
    if group:
        tags, places = _groups(groups, table.names[group[0]])
        data = long_tables.pivoted(data, tags, places)
    elif request.by is None and columns.kinds[chosen[0]] == "number":
        long_tables.refuse_mixed(columns, columns.free(time + chosen), data.times)
    return timeline.as_series(data, clock)


def _gathered(
    table: Table,
    columns: Columns,
    batches: Iterable[pl.DataFrame],
    request: Request,
    roles: tuple[list[int], list[int], list[int]],
) -> tuple[Dataset, Clock, list[pl.DataFrame]]:
    """The values with their times, what is known of those, and the cells that group the rows."""
    chosen, time, group = roles
    has_text = request.case is not None and any(columns.kinds[i] == "text" for i in chosen)
    is_compound = len(chosen) > 1 and (request.kind == "symbols" or (has_text and not request.kind))
    if (len(chosen) > 1 or table.rate) and not is_compound:
        request = replace(request, kind=request.kind or "signal")
    readers: dict[int, Column] = {}
    clock, groups = _clock(columns, time, request), []
    for batch in batches:
        rows = batch[ROW].to_numpy()
        for i in chosen[:1] if is_compound else dict.fromkeys(chosen):
            cells = (
                compound(batch[[str(i) for i in chosen]]) if is_compound else table.cells(batch, i)
            )
            if i not in readers:
                readers[i] = (
                    Words("", request.fill)
                    if is_compound
                    else _reader(table, columns, i, cells, request)
                )
            readers[i].add(cells, rows)
        if len(time) > 1:
            clock.add(
                joined_parts([batch[str(i)] for i in time], [table.names[i] for i in time]), rows
            )
        elif time:
            clock.add(batch[str(time[0])], rows)
        if group:
            groups.append(batch[[str(group[0]), ROW]])
    read = {i: reader.finish() for i, reader in readers.items()}
    data, reader = read[chosen[0]], readers[chosen[0]]
    if len(chosen) > 1 and not is_compound:
        data = Dataset(stacked([as_floats(read[i]) for i in chosen]))
    elif isinstance(reader, Words) and request.case is None:
        refuse_paths(reader.codes, request, marks=",;|")
    elif getattr(cells, "dtype", None) == pl.Boolean and not data.is_signal:
        data = replace(data, values=data.values.astype(bool))
    names = [table.names[i] for i in chosen] if table.names != ("0",) else []
    data = as_codes(data, request) if table.is_text else data
    times, known = _finished(clock, request) if time else (None, Clock())
    channels = (JOINT.join(names),) if is_compound else tuple(names) or None
    return replace(data, times=times, channels=channels), known, groups


def compound(parts: pl.DataFrame) -> pl.Series:
    """One symbol from the cells of each row that are not empty."""
    cells = pl.all().cast(pl.String).str.strip_chars().replace("", None)
    return parts.select(pl.concat_str(cells, separator=JOINT, ignore_nulls=True)).to_series()


def _reader(table: Table, columns: Columns, i: int, cells: Cells, request: Request) -> Column:
    title, dtype = columns.title(i), pl.String if isinstance(cells, list) else cells.dtype
    if dtype.is_numeric() or dtype == pl.Boolean:
        return Numbers(title, request)
    if table.is_text or (dtype == pl.String and request.kind == "signal"):
        neighbours = list(chain.from_iterable(columns.samples))
        request = replace(request, separator=table.separator)
        return column_for(cells, title, request, neighbours, events=request.case is not None)
    if dtype in (pl.String, pl.Categorical, pl.Enum, pl.Binary, pl.Null):
        return Words(title, request.fill)
    lists = (
        " For a trace in each cell, give " + option("split", ",") + "." if dtype == pl.List else ""
    )
    raise DataError(f"The values{title} are of type {dtype}.", "Choose numbers or text." + lists)


def _clock(columns: Columns, time: list[int], request: Request) -> Times | Numbers:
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
