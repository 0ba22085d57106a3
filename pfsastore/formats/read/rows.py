"""The rows of a text table, a workbook or a Parquet file, a batch at a time."""

import csv
import datetime
import io
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from pfsastore import progress
from pfsastore.arrays import spans
from pfsastore.errors import DataError, option
from pfsastore.formats.read.files import File, damaged_if_failing
from pfsastore.formats.read.request import Request, find, folded, listed, shown
from pfsastore.formats.read.spelling import kind_of
from pfsastore.formats.read.table_layout import Layout, find_layout
from pfsastore.text import counted

ROW = "row"
"""The column of a batch that numbers its rows as a spreadsheet does. The rest are "0", "1"..."""
_FOOTER = 20
_SENTENCE = re.compile(r"[^\W\d]: |[^\W\d]{2} [^\W\d]{2}|\d rows?\b")
_SUMMARY = re.compile(
    r"(?i)(grand |sub)?(totals?|sum|summe|gesamt|mean|average|count|m[ia][nx])\W*"
)


@dataclass
class Table:
    names: tuple[str, ...]
    batches: Iterator[pl.DataFrame]
    is_text: bool = True
    """Whether the cells are text as typed, and not values of stated types."""
    separator: str = ""
    rate: float | None = None
    notes: list[str] = field(default_factory=list)
    """Complete once the batches have been read."""
    wanted: list[int] | None = None
    """Set this after the first batch, and later ones may leave out the other columns."""


def text_table(file: File, request: Request, plain: bool = False) -> Table:
    layout = find_layout(file.head, request, plain)
    table = Table(layout.names, iter(()), separator=layout.separator, rate=layout.rate)
    if layout.passed_over:
        table.notes.append(f"Skipped {counted(layout.passed_over, 'line')} above the data.")
    table.batches = _without_footer(_text_batches(file, layout, table), layout, table.notes)
    return table


def _text_batches(file: File, layout: Layout, table: Table) -> Iterator[pl.DataFrame]:
    to_skip, row, empty, filled_to = layout.start, layout.start + 1, 0, layout.start
    for block in file.blocks(quoted=True):
        if to_skip:
            *above, block = block.split("\n", to_skip)
            block, to_skip = block * (len(above) == to_skip), to_skip - len(above)
        if "#" in block or "`" in block:
            block = layout.comment.sub("", block)
        # Only whole rows can show a footer, an empty row or a header that comes again.
        wanted = table.wanted if _ends_in_data(block, layout) else None
        batch = _cells(block, layout, row, wanted)
        if doubtful := _may_have_no_data(batch["0"], layout):
            batch = batch if wanted is None else _cells(block, layout, row, None)
        batch.insert_column(0, pl.Series(ROW, np.arange(row, row + len(batch))))
        row += len(batch)
        batch = _data_rows(batch, layout) if doubtful else batch
        if len(batch):
            empty += batch[ROW][-1] - filled_to - len(batch)
            filled_to = batch[ROW][-1]
            yield batch
    if empty:
        table.notes.append(f"Skipped {counted(empty, 'line')} without data between the rows.")


def _ends_in_data(block: str, layout: Layout) -> bool:
    """Whether the last line starts with a number or a time, as no footer does."""
    last = block[block.rfind("\n", 0, -1) + 1 :]
    first = last.partition(layout.separator)[0].strip()
    return '"' not in last and kind_of(first) in ("number", "time")


def _may_have_no_data(first: pl.Series, layout: Layout) -> bool:
    """Whether any row starts as an empty row or the header does."""
    return first.has_nulls() or (first < "!").any() or (first == layout.names[0]).any()


def _cells(block: str, layout: Layout, row: int, wanted: list[int] | None) -> pl.DataFrame:
    """One row a record, with a last column for whatever lies beyond the header's.

    The inner columns that are not `wanted` may be left empty.
    """
    width, separator = len(layout.names) + 1, layout.separator
    schema = dict.fromkeys(map(str, range(width)), pl.String)
    if separator == " ":
        lines = pl.Series([block.removesuffix("\n")]).str.split("\n").explode()
        block = lines.str.strip_chars().str.replace_all(r"[ \t]+", " ").str.join("\n")[0] + "\n"
    if '"' in block and not _plainly_quoted(block, separator):
        return pl.DataFrame(list(_records(block, separator, width, row)), schema, orient="row")
    # A first row of the full width lets every other row be short.
    text = separator.join(schema) + "\n" + block
    cells = pl.read_csv(
        text.encode(),
        columns=None if wanted is None else sorted({0, *wanted, width - 1}),
        separator=separator,
        quote_char='"' if '"' in block else None,
        schema=schema,
        truncate_ragged_lines=True,
    )
    if wanted is None:
        return cells
    empty = cells["0"].clear(len(cells))
    return pl.DataFrame({key: cells.get_column(key, default=empty) for key in schema})


def _plainly_quoted(block: str, separator: str) -> bool:
    """Whether all quotes enclose whole cells. Polars would read others wrongly."""
    mark = f"\\x{{{ord(separator):x}}}"
    cell = f'(?:"(?:[^"]|"")*"|[^"\\n{mark}]*)'
    return bool(pl.Series([block]).str.contains(f"^{cell}(?:[\\n{mark}]{cell})*$")[0])


def _records(block: str, separator: str, width: int, row: int) -> Iterator[list[str | None]]:
    text = io.StringIO(re.sub(r'" +$', '"', block, flags=re.MULTILINE))
    try:
        for cells in csv.reader(text, delimiter=separator, skipinitialspace=True, strict=True):
            row += 1
            yield [cell or None for cell in cells[:width]] + [None] * (width - len(cells))
    except csv.Error:
        raise DataError(
            f"Row {row:,} opens a quote that does not close at the end of a cell.",
            "Close the quote, and write a quote inside it twice.",
        ) from None


def _data_rows(batch: pl.DataFrame, layout: Layout) -> pl.DataFrame:
    """Without empty rows and repeats of the header."""
    width = len(layout.names)
    cells = [pl.col(str(i)) for i in range(width + 1)]
    if width > 1:
        blank = [cell.str.strip_chars(" \t,;").fill_null("") == "" for cell in cells]
    else:  # "" is how a missing value is told from an empty line
        blank = [cell.str.contains(r"^\s+$").fill_null(True) for cell in cells]
    batch = batch.filter(~pl.all_horizontal(blank))
    is_telling = layout.has_header and (
        width > 1 or (layout.kinds[0] != "text" and layout.names[0][1:])
    )
    if is_telling:
        same = (cells[i].fill_null("") == name for i, name in enumerate(layout.names))
        batch = batch.filter(~pl.all_horizontal(same))
    return batch


def _without_footer(
    batches: Iterator[pl.DataFrame], layout: Layout, notes: list[str]
) -> Iterator[pl.DataFrame]:
    held = next(batches, None)
    if held is None:
        return
    for batch in batches:
        if len(batch) <= 2 * _FOOTER:
            held = pl.concat([held, batch])
        else:
            yield _within_header(held, layout)
            held = batch
    end = len(held)
    while end > max(1, len(held) - _FOOTER) and _is_footer(held, end - 1, layout):
        end -= 1
    if end < len(held):
        text = next(cell for cell in held.row(end)[1:] if cell and cell.strip())
        notes.append(f"Skipped a footer of {counted(len(held) - end, 'row')}: {shown(text)}.")
    yield _within_header(held[:end], layout)


def _is_footer(batch: pl.DataFrame, index: int, layout: Layout) -> bool:
    """Whether a last row is a total, or words where the rows above have a number or a time."""
    number, *row = batch.row(index)
    cells = {i: cell.strip() for i, cell in enumerate(row) if cell and cell.strip()}
    if not cells:
        return False
    place, first = next(iter(cells.items()))
    is_new = (batch[str(place)] == row[place]).sum() == 1
    typed = [i for i, kind in enumerate(layout.kinds) if kind in ("number", "time")]
    if _SUMMARY.fullmatch(first) and is_new:
        is_total = "total" in first.lower() and len(layout.names) > 1
        return is_total or place in typed or len(cells) < len(layout.kinds)
    if kind_of(first) != "text" or not is_new:
        return False
    set_apart = number - batch[ROW][max(index - _FOOTER, 0)] > min(index, _FOOTER)
    if len(cells) == 1 and len(layout.names) > 1:
        return place == 0 and (place in typed or set_apart or " " in first)
    return place in typed and (set_apart or bool(_SENTENCE.search(first)))


def _within_header(batch: pl.DataFrame, layout: Layout) -> pl.DataFrame:
    beyond = str(len(layout.names))
    if batch[beyond].null_count() < len(batch):
        long = batch.filter(pl.col(beyond).str.contains(r"[^\s,;]"))
        if len(long):
            raise DataError(
                f"Row {long[ROW][0]:,} has more cells than the {len(layout.names)} columns: "
                f"{shown(long[beyond][0])} is left over.",
                (
                    "Put quotes around a cell that holds the separator, or give "
                    + option("separator")
                    + ". For one trace a line, give "
                    + option("format", "traces")
                    + "."
                ),
            )
    return batch.drop(beyond)


@contextmanager
def workbook_table(file: File, request: Request) -> Iterator[Table]:
    """A sheet is written out as text, since it has titles, units and totals as text files do."""
    from python_calamine import CalamineWorkbook

    with damaged_if_failing("a workbook"), file.path.open("rb") as stream:
        book = CalamineWorkbook.from_filelike(stream)
        sheets = {
            name: book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names
        }
    names = [name for name, sheet in sheets.items() if sheet.height] or list(sheets)
    if request.sheet is not None:
        names = [list(sheets)[find(request.sheet, list(sheets), "sheet")]]
    if len(names) > 1 and request.names:
        names = [name for name in names if _has_names(sheets[name], request)] or names
    if len(names) > 1:
        raise DataError(
            f"There are {len(names)} sheets.",
            ("Choose with " + option("sheet") + f" from {listed(names)}."),
        )
    with tempfile.TemporaryDirectory() as folder:
        copy = File(Path(folder, "sheet"), file.name)
        with copy.path.open("w", encoding="utf-8", newline="") as target:
            rows = sheets[names[0]].iter_rows() if sheets[names[0]].height else ()
            csv.writer(target).writerows(_sheet_row(row) for row in rows)
        yield text_table(copy, replace(request, separator=","))


def _has_names(sheet: Any, request: Request) -> bool:
    wanted = {folded(str(name)) for name in request.names}
    return any(wanted <= {folded(str(cell)) for cell in row} for row in sheet.to_python(nrows=200))


def _sheet_row(row: list[Any]) -> list[Any]:
    return [_sheet_cell(cell) for cell in row] if any(cell != "" for cell in row) else []


def _sheet_cell(cell: Any) -> Any:
    if isinstance(cell, float):
        # An exponent keeps 1.234 from being taken for thousands beside text such as 2,5.
        return int(cell) if cell.is_integer() and abs(cell) < 2**53 else f"{cell:.17e}"
    if isinstance(cell, datetime.timedelta):
        return cell.total_seconds()
    return cell.replace("\n", " ") if isinstance(cell, str) else cell


def parquet_table(file: File) -> Table:
    with damaged_if_failing("Parquet"):
        frame = pl.scan_parquet(file.path.resolve(), glob=False)
        names = tuple(frame.collect_schema())
        length = frame.select(pl.len()).collect().item()
    frame = frame.rename({name: str(i) for i, name in enumerate(names)})

    def batches() -> Iterator[pl.DataFrame]:
        first = min(length, 1000)
        pieces = [(0, first), *((first + a, first + b) for a, b in spans(length - first, 1 << 21))]
        with progress.task("Reading", length) as advance:
            for start, stop in pieces if length else ():
                wanted = frame if table.wanted is None else frame.select(map(str, table.wanted))
                with damaged_if_failing("Parquet"):
                    batch = wanted.slice(start, stop - start).collect()
                yield batch.with_columns(pl.int_range(start + 1, stop + 1).alias(ROW))
                advance(stop - start)

    table = Table(names, batches(), is_text=False)
    return table
