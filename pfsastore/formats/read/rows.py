"""The rows of a table in a text file, a batch at a time."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from pfsastore.errors import DataError, option
from pfsastore.formats.read.columns import Cells
from pfsastore.formats.read.files import BLOCK, File
from pfsastore.formats.read.request import shown
from pfsastore.formats.read.spelling import TOTAL, kind_of
from pfsastore.formats.read.table_layout import Layout
from pfsastore.text import counted

ROW = "row"
"""The column of a batch that numbers its rows as a spreadsheet does. The rest are "0", "1"..."""
_FOOTER = 20  # the most rows that totals and remarks take
_OR_ROWS = ". For a sequence in each row, give " + option("rows", True) + "."
_SENTENCE = re.compile(r"[^\W\d]: |[^\W\d]{2} [^\W\d]{2}|\d rows?\b")
_SUMMARY = re.compile(rf"(?i){TOTAL}|(sum|summe|gesamt|mean|average|count|m[ia][nx])\W*")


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
    cells: Callable[[pl.DataFrame, int], Cells] = lambda batch, i: batch[str(i)]
    """The values of one column of a batch."""


def laid_out(layout: Layout, batches: Callable[[Table], Iterable[pl.DataFrame]]) -> Table:
    """The table whose rows, from the first row of data on, `batches` gives."""
    table = Table(layout.names, iter(()), separator=layout.separator, rate=layout.rate)
    if layout.passed_over:
        table.notes.append(f"Skipped {counted(layout.passed_over, 'line')} above the data.")
    table.batches = _data_batches(batches(table), layout, table.notes)
    return table


def text_batches(file: File, layout: Layout, table: Table) -> Iterator[pl.DataFrame]:
    to_skip, row = layout.start, layout.start + 1
    # A batch costs the same for each column, so a block must hold many rows of a wide table too.
    for block in file.blocks(quoted=True, least=len(layout.names) // 512 * BLOCK):
        if to_skip:
            *above, rest = block.split("\n", to_skip)
            block, to_skip = rest if len(above) == to_skip else "", to_skip - len(above)
        if "#" in block or "`" in block:
            block = layout.comment.sub("", block)
        # Only whole rows can show a footer, an empty row or a header that comes again.
        wanted = table.wanted if _ends_in_data(block, layout) else None
        batch = _cells(block, layout, row, wanted)
        if wanted is not None and _may_have_no_data(batch["0"], layout):
            batch = _cells(block, layout, row, None)
        yield batch.insert_column(0, pl.Series(ROW, np.arange(row, row + len(batch))))
        row += len(batch)


def _data_batches(
    batches: Iterable[pl.DataFrame], layout: Layout, notes: list[str]
) -> Iterator[pl.DataFrame]:
    """The rows of data. A batch is held back until it is known not to end in the footer."""
    held, rows = None, 0
    for batch in batches:
        batch = _data_rows(batch, layout) if _may_have_no_data(batch["0"], layout) else batch
        if held is not None and len(batch) > 2 * _FOOTER:
            yield _within_header(held, layout)
        elif held is not None:
            rows, batch = rows - len(held), pl.concat([held, batch])
        held, rows = batch if len(batch) else None, rows + len(batch)
    if held is None:
        return
    if skipped := held[ROW][-1] - layout.start - rows:
        notes.append(f"Skipped {counted(skipped, 'line')} without data between the rows.")
    end = len(held)
    while end > max(1, len(held) - _FOOTER) and _is_footer(held, end - 1, layout):
        end -= 1
    if end < len(held):
        text = next(cell for cell in held.row(end)[1:] if cell and cell.strip())
        notes.append(f"Skipped a footer of {counted(len(held) - end, 'row')}: {shown(text)}.")
    yield _within_header(held[:end], layout)


def _ends_in_data(block: str, layout: Layout) -> bool:
    """Whether the last line starts with a number or a time, as no footer does."""
    last = block[block.rfind("\n", 0, -1) + 1 :]
    first = last.partition(layout.separator)[0].strip()
    return '"' not in last and kind_of(first) in ("number", "time")


def _may_have_no_data(first: pl.Series, layout: Layout) -> bool:
    """Whether any row starts as an empty row or the header does."""
    return first.has_nulls() or str(first.min()) < "!" or (first == layout.names[0]).any()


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
        cause = f"Row {row:,} opens a quote that does not close at the end of a cell."
        raise DataError(cause, "Close the quote, and write a quote inside it twice.") from None


def _data_rows(batch: pl.DataFrame, layout: Layout) -> pl.DataFrame:
    """Without empty rows and repeats of the header."""
    width = len(layout.names)
    cells = [pl.col(str(i)) for i in range(width + 1)]
    if width > 1:
        blank = [cell.str.strip_chars(" \t,;").fill_null("") == "" for cell in cells]
    else:  # "" is how a missing value is told from an empty line
        blank = [cell.str.contains(r"^\s+$").fill_null(True) for cell in cells]
    batch = batch.filter(~pl.all_horizontal(blank))
    is_telling = width > 1 or (layout.kinds[0] != "text" and layout.names[0][1:])
    if layout.has_header and is_telling:
        names = enumerate([*layout.names, ""])
        same = (cells[i].fill_null("").str.strip_chars() == name for i, name in names)
        batch = batch.filter(~pl.all_horizontal(same))
        for number, *row in batch.filter(cells[0] == layout.names[0]).head(1).rows():
            pairs = zip(row, layout.kinds, strict=False)
            if any(kind_of(cell or "") == "text" != kind for cell, kind in pairs):
                raise second_table(number)
    return batch


def second_table(row: int) -> DataError:
    return DataError(f"A second table starts in row {row:,}.", "Save each table as its own file.")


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
                "Quote a cell that holds the separator, or give " + option("separator") + _OR_ROWS,
            )
    return batch.drop(beyond)
