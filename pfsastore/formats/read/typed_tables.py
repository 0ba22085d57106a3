"""Tables whose cells have types: workbooks, Parquet files, and pandas and Polars frames."""

import datetime
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import pairwise, zip_longest
from typing import Any

import numpy as np
import polars as pl

from pfsastore import progress
from pfsastore.data.dataset import Dataset
from pfsastore.errors import DataError, option
from pfsastore.formats.read.columns import Cells, text_of
from pfsastore.formats.read.files import File, damaged_if_failing, interruptibly
from pfsastore.formats.read.request import Request, find, listed
from pfsastore.formats.read.roles import ROW, Table, Wanted
from pfsastore.formats.read.table_layout import NO_SEPARATOR, layout_of, named_header, trimmed
from pfsastore.formats.read.tables import read_table
from pfsastore.formats.read.text_tables import data_batches
from pfsastore.formats.read.wide_tables import read_rows

_FIRST = 1 << 16  # cells, or 1,000 rows, that are read in every column to see what each holds
_BATCH = 1 << 21  # rows at a time: 16 MB for each column of numbers

Part = Callable[[slice, list[int]], Sequence[pl.Series]]
"""Gives some rows of some columns of a table."""


def _read_sliced(names: Sequence[str], length: int, part: Part, request: Request) -> Dataset:
    wanted: Wanted = {}
    first = max(1000, _FIRST // max(len(names), 1))

    def batches() -> Iterator[pl.DataFrame]:
        with progress.task("Reading", length) as advance:
            for start, stop in pairwise([0, *range(first, length, _BATCH), length]):
                places = list(map(int, wanted or range(len(names))))
                cells = map(_stored, part(slice(start, stop), places))
                columns = dict(zip(map(str, places), cells, strict=True))
                yield pl.DataFrame({ROW: np.arange(start + 1, stop + 1), **columns})
                advance(stop - start)

    table = Table(tuple(names), batches() if length and names else iter(()), request, wanted)
    return read_table(table, request)


def _stored(cells: pl.Series) -> pl.Series:
    return cells.ext.storage() if isinstance(cells.dtype, pl.BaseExtension) else cells


def read_parquet(file: File, request: Request) -> Dataset:
    with damaged_if_failing("Parquet"):
        frame = pl.scan_parquet(file.path.resolve(), glob=False)
        names, length = list(frame.collect_schema()), frame.select(pl.len()).collect().item()

    def cells(rows: slice, places: list[int]) -> list[pl.Series]:
        with damaged_if_failing("Parquet"):
            return frame.select(pl.nth(places))[rows].collect().get_columns()

    return _read_sliced(names, length, cells, request)


def read_frame(frame: Any, request: Request) -> Dataset:
    frame = frame.collect() if isinstance(frame, pl.LazyFrame) else frame
    is_polars = isinstance(frame, pl.DataFrame)
    if not is_polars and (any(frame.index.names) or frame.index.dtype.kind in "mM"):
        frame = frame.reset_index(allow_duplicates=True)

    def cells(rows: slice, places: list[int]) -> list[pl.Series]:
        return [frame[rows, i] if is_polars else _from_pandas(frame.iloc[rows, i]) for i in places]

    return _read_sliced(list(map(str, frame.columns)), len(frame), cells, request)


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
        return read_rows(enumerate(rows, 1), request)
    first = [trimmed(list(map(text_of, row))) for row in rows[:400]]
    layout = layout_of(first, [" ".join(row) for row in first], NO_SEPARATOR, request)
    columns = list(zip_longest(*rows[layout.start :], [None] * (len(layout.names) + 1)))
    texts = {ROW: pl.Series(np.arange(layout.start, len(rows) + 1) + 1)}
    for i, cells in enumerate(columns[: len(layout.names) + 1]):
        texts[str(i)] = pl.Series([None if c is None else str(c) for c in cells], dtype=pl.String)

    def values(batch: pl.DataFrame, i: int) -> Cells:
        cells = [columns[i][row] for row in (batch[ROW] - layout.start - 1).to_list()]
        return pl.Series(cells) if set(map(type, cells)) - {type(None)} == {bool} else cells

    batches = data_batches([(pl.DataFrame(texts), True)], layout, request)
    return read_table(Table(layout.names, batches, request, {}, layout, values), request)


def _sheet(file: File, request: Request) -> list[list[Any]]:
    from python_calamine import CalamineWorkbook, MergedCellsNotSupported

    with damaged_if_failing("a workbook"), file.path.open("rb") as stream:
        book = CalamineWorkbook.from_filelike(stream)
        names = book.sheet_names
        names = names if request.sheet is None else [names[find(request.sheet, names, "sheet")]]
        load = partial(book.get_sheet_by_name, load_merged_cells=True)
        sheets = interruptibly(lambda: {name: load(name) for name in names})
    names = [name for name in names if sheets[name].height] or names
    if len(names) > 1 and request.names:
        names = [name for name in names if _has_names(sheets[name], request)] or names
    if len(names) > 1:
        hint = "Choose with " + option("sheet") + f" from {listed(names)}."
        raise DataError(f"There are {len(names)} sheets.", hint)
    sheet = sheets[names[0]]
    _, left = sheet.start or (0, 0)
    cells = sheet.iter_rows(preserve_errors=True, empty_as_none=True)
    rows = [list(map(_sheet_cell, row)) for row in cells]
    with suppress(MergedCellsNotSupported):
        for (first, column), (last, _) in sheet.merged_cell_ranges:
            for row in rows[first + 1 : last + 1]:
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
