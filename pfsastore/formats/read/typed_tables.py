"""Tables whose cells have types: workbooks, Parquet files, and pandas and Polars frames."""

import datetime
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import zip_longest
from typing import Any

import numpy as np
import polars as pl

from pfsastore import progress
from pfsastore.arrays import spans
from pfsastore.data.dataset import Dataset
from pfsastore.errors import DataError, option
from pfsastore.formats.read.columns import Cells, text_of
from pfsastore.formats.read.files import File, damaged_if_failing
from pfsastore.formats.read.request import Request, find, listed
from pfsastore.formats.read.rows import ROW, Table, laid_out
from pfsastore.formats.read.table_layout import (
    NO_SEPARATOR,
    layout_of,
    named_header,
    without_empty_end,
)
from pfsastore.formats.read.tables import read_table
from pfsastore.formats.read.wide_tables import read_rows

_FIRST = 1000  # rows that are read in every column, to see what each holds
_BATCH = 1 << 21  # rows at a time: 16 MB for each column of numbers

Part = Callable[[int, int, Sequence[int]], Sequence[pl.Series]]
"""Gives some columns of a table, from one row to another."""


def _sliced(names: Sequence[str], length: int, part: Part) -> Table:

    def batches() -> Iterator[pl.DataFrame]:
        first = min(length, _FIRST)
        pieces = [(0, first), *((first + a, first + b) for a, b in spans(length - first, _BATCH))]
        with progress.task("Reading", length) as advance:
            for start, stop in pieces if length and names else ():
                wanted = range(len(names)) if table.wanted is None else table.wanted
                cells = zip(map(str, wanted), map(_stored, part(start, stop, wanted)), strict=True)
                yield pl.DataFrame({ROW: np.arange(start, stop) + 1} | dict(cells))
                advance(stop - start)

    table = Table(tuple(names), batches(), is_text=False)
    return table


def _stored(cells: pl.Series) -> pl.Series:
    return cells.ext.storage() if isinstance(cells.dtype, pl.BaseExtension) else cells


def read_parquet(file: File, request: Request) -> Dataset:
    with damaged_if_failing("Parquet"):
        frame = pl.scan_parquet(file.path.resolve(), glob=False)
        names, length = list(frame.collect_schema()), frame.select(pl.len()).collect().item()

    def cells(start: int, stop: int, wanted: Sequence[int]) -> list[pl.Series]:
        with damaged_if_failing("Parquet"):
            return frame.select(pl.nth(wanted)).slice(start, stop - start).collect().get_columns()

    return read_table(_sliced(names, length, cells), request)


def read_frame(frame: Any, request: Request) -> Dataset:
    frame = frame.collect() if isinstance(frame, pl.LazyFrame) else frame
    is_polars = isinstance(frame, pl.DataFrame)
    if not is_polars and (any(frame.index.names) or frame.index.dtype.kind in "mM"):
        frame = frame.reset_index(allow_duplicates=True)

    def cells(a: int, b: int, wanted: Sequence[int]) -> list[pl.Series]:
        return [frame[a:b, i] if is_polars else _from_pandas(frame.iloc[a:b, i]) for i in wanted]

    return read_table(_sliced(list(map(str, frame.columns)), len(frame), cells), request)


def _from_pandas(cells: Any) -> pl.Series:
    """Polars' own conversion needs PyArrow, and refuses a column of mixed types."""
    if getattr(cells.dtype, "tz", None) is not None:
        return _from_pandas(cells.dt.tz_convert(None)).dt.replace_time_zone("UTC")
    if isinstance(cells.dtype, np.dtype) and cells.dtype.kind != "O":
        is_coarse = cells.dtype.name.endswith("[s]")  # Polars has no unit of seconds
        cells = cells.dt.as_unit("ms") if is_coarse else cells
        return pl.Series(cells.to_numpy(), nan_to_null=True)
    values = cells.astype(object).to_numpy(na_value=None).tolist()
    with suppress(TypeError, ValueError, OverflowError):
        if (series := pl.Series(values)).dtype != pl.Object:
            return series
    return pl.Series([None if value is None else str(value) for value in values])


def read_workbook(file: File, request: Request) -> Dataset:
    """A sheet has titles, units and totals as a text file does, which its cells' text shows.
    The values then come from the cells themselves."""
    rows = _sheet(file, request)
    if request.rows:
        return read_rows([(np.arange(len(rows)) + 1, rows)], request)
    first = [without_empty_end(list(map(text_of, row))) for row in rows[:400]]
    layout = layout_of(first, [" ".join(row) for row in first], NO_SEPARATOR, request)
    columns = list(zip_longest(*rows[layout.start :], [None] * (len(layout.names) + 1)))
    texts = {ROW: pl.Series(np.arange(layout.start, len(rows) + 1) + 1)}
    for i, cells in enumerate(columns[: len(layout.names) + 1]):
        texts[str(i)] = pl.Series([None if c is None else str(c) for c in cells], dtype=pl.String)

    def values(batch: pl.DataFrame, i: int) -> Cells:
        cells = [columns[i][row] for row in (batch[ROW] - layout.start - 1).to_list()]
        return pl.Series(cells) if set(map(type, cells)) - {type(None)} == {bool} else cells

    table = laid_out(layout, lambda _: [pl.DataFrame(texts)])
    table.cells = values
    return read_table(table, request)


def _sheet(file: File, request: Request) -> list[list[Any]]:
    from python_calamine import CalamineWorkbook, MergedCellsNotSupported

    with damaged_if_failing("a workbook"), file.path.open("rb") as stream:
        book = CalamineWorkbook.from_filelike(stream)
        sheets = {n: book.get_sheet_by_name(n, load_merged_cells=True) for n in book.sheet_names}
    names = [name for name, sheet in sheets.items() if sheet.height] or list(sheets)
    if request.sheet is not None:
        names = [list(sheets)[find(request.sheet, list(sheets), "sheet")]]
    if len(names) > 1 and request.names:
        names = [name for name in names if _has_names(sheets[name], request)] or names
    if len(names) > 1:
        hint = "Choose with " + option("sheet") + f" from {listed(names)}."
        raise DataError(f"There are {len(names)} sheets.", hint)
    sheet = sheets[names[0]]
    top, left = sheet.start or (0, 0)
    cells = sheet.to_python(preserve_errors=True, empty_as_none=True)
    rows = [list(map(_sheet_cell, row)) for row in [*[[]] * top, *cells]]
    with suppress(MergedCellsNotSupported):
        for (first, column), (last, _) in sheet.merged_cell_ranges:
            for row in rows[first + 1 : last + 1] if first >= top else ():
                if 0 <= column - left < len(row):  # a merged cell holds for each row that it spans
                    row[column - left] = rows[first][column - left]
    return rows


def _has_names(sheet: Any, request: Request) -> bool:
    rows = (list(map(str, row)) for row in sheet.to_python(nrows=200))
    return named_header(dict(enumerate(rows)), request) is not None


def _sheet_cell(cell: Any) -> Any:
    if isinstance(cell, float):  # a workbook keeps whole numbers as floats too
        return int(cell) if cell.is_integer() and abs(cell) < 2**53 else cell
    if isinstance(cell, str):
        return cell.replace("\n", " ") or None
    if isinstance(cell, datetime.timedelta):
        return cell.total_seconds()
    return getattr(cell, "value", cell)  # an error such as #N/A
