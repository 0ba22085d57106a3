"""The rows of a table in a text file, a batch at a time."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, pairwise

import numpy as np
import polars as pl

from pfsastore.data.dataset import Dataset
from pfsastore.errors import DataError, option
from pfsastore.formats.read.files import File
from pfsastore.formats.read.request import Request, shown
from pfsastore.formats.read.roles import ROW, Table, Wanted
from pfsastore.formats.read.spelling import TOTAL, kind_of, number
from pfsastore.formats.read.table_layout import Layout, split
from pfsastore.formats.read.tables import read_table
from pfsastore.text import counted

_FOOTER = 20  # the most rows that totals and remarks take
_EMPTY_END = 1000  # empty rows after which no more data is expected, as in a spreadsheet's export
_TOO_LONG = "Quote a cell that holds the separator, or give " + option("separator")
_TOO_LONG += ". For a sequence in each row, give " + option("rows", True) + "."
_SENTENCE = re.compile(r"[^\W\d]: |[^\W\d]{2} [^\W\d]{2}|\d rows?\b")
_SUMMARY = re.compile(rf"(?i){TOTAL}|(sum|summe|gesamt|mean|average|count|m[ia][nx])\W*")


def read_text(file: File, layout: Layout, request: Request) -> Dataset:
    wanted: Wanted = {}
    batches = data_batches(_batches(file, layout, wanted), layout, request)
    return read_table(Table(layout.names, batches, request, wanted, layout), request)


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
    step = number(stated.get("Delta_X", "").replace(",", "."), ".")
    kinds, rate = ("number",) * len(names), 1 / step if step else None
    layout = Layout(separator, tuple(names), True, start, kinds, rate=rate, section="Channels")
    return read_text(file, layout, replace(request, decimal=decimal, kind=request.kind or "signal"))


def _batches(file: File, layout: Layout, wanted: Wanted) -> Iterator[tuple[pl.DataFrame, bool]]:
    """The rows of each block, and whether it is the last, in which a footer needs every column."""
    to_skip, row = layout.start, layout.start + 1
    # A batch costs the same for each column, so a block must hold many rows of a wide table too.
    blocks = file.blocks(quoted=True, n=len(layout.names) // 512 + 1)
    for block, following in pairwise(chain(blocks, [""])):
        if to_skip:
            *above, rest = block.split("\n", to_skip)
            block, to_skip = rest if len(above) == to_skip else "", to_skip - len(above)
        if "#" in block or "`" in block:
            block = layout.comment.sub("", block)
        if layout.section and (found := re.search(f'(?m)^"?{layout.section}', block)):
            raise _second_table(row + block.count("\n", 0, found.start()))
        batch = _cells(block, layout, row, wanted if following else {})
        yield (
            batch.insert_column(0, pl.Series(ROW, np.arange(row, row + len(batch)))),
            not following,
        )
        row += len(batch)


def _cells(block: str, layout: Layout, row: int, wanted: Wanted) -> pl.DataFrame:
    """One row a record, with a last column for whatever lies beyond the header's.

    If all the rows are plainly data, only the `wanted` columns are taken, and parsed as they are
    split. Otherwise every cell is text.
    """
    keys, separator = list(map(str, range(len(layout.names) + 1))), layout.separator
    if separator == " ":
        lines = pl.Series([block.removesuffix("\n")]).str.split("\n").explode()
        block = lines.str.strip_chars().str.replace_all(r"[ \t]+", " ").str.join("\n")[0] + "\n"
    if '"' in block and not _plainly_quoted(block, separator):
        records = list(_records(block, separator, len(keys), row))
        return pl.DataFrame(records, dict.fromkeys(keys, pl.String), orient="row")
    texts = dict.fromkeys(keys, str)
    scan = partial(
        pl.scan_csv,
        block.encode(),
        has_header=False,
        separator=separator,
        quote_char='"' if '"' in block else None,
        truncate_ragged_lines=True,
        missing_columns="insert",
        extra_columns="ignore",
        raise_if_empty=False,
    )
    if wanted:
        types = {key: how for key, how in wanted.items() if isinstance(how, type)}
        parsed = {key: how for key, how in wanted.items() if key not in types}
        frame = scan(schema=pl.Schema(texts | types)).with_columns(**parsed)
        try:
            batch = frame.select(sorted({"0", *wanted, keys[-1]})).collect()
            if not _may_have_odd_rows(batch, layout):
                return batch
        except (pl.exceptions.ComputeError, pl.exceptions.InvalidOperationError):
            wanted |= dict.fromkeys(wanted, str)  # such cells will come again
    return scan(schema=pl.Schema(texts)).collect()


def _plainly_quoted(block: str, separator: str) -> bool:
    """Whether all quotes enclose whole cells. Polars would read others wrongly."""
    mark = f"\\x{{{ord(separator):x}}}"
    cell = f'(?:"(?:[^"]|"")*"|[^"\\n{mark}]*)'
    return bool(pl.Series([block]).str.contains(f"^{cell}(?:[\\n{mark}]{cell})*$")[0])


def _records(block: str, separator: str, width: int, row: int) -> Iterator[list[str | None]]:
    text = io.StringIO(re.sub(r'(?m)" +$', '"', block))
    try:
        for cells in csv.reader(text, delimiter=separator, skipinitialspace=True, strict=True):
            row += 1
            yield [cell or None for cell in cells[:width]] + [None] * (width - len(cells))
    except csv.Error:
        cause = f"Row {row:,} opens a quote that does not close at the end of a cell."
        raise DataError(cause, "Close the quote, and write a quote inside it twice.") from None


def data_batches(
    batches: Iterable[tuple[pl.DataFrame, bool]], layout: Layout, request: Request
) -> Iterator[pl.DataFrame]:
    """The rows of data, without the column beyond the header's, which must be empty."""
    beyond, n_rows, last = str(len(layout.names)), 0, layout.start
    if layout.passed_over:
        request.note(f"Skipped {counted(layout.passed_over, 'line')} above the data.")
    for whole, is_last in batches:
        batch = _data_rows(whole, layout) if _may_have_odd_rows(whole, layout) else whole
        if batch.is_empty():
            continue
        n_rows, last = n_rows + len(batch), batch[ROW][-1]
        if is_last or whole[ROW][-1] - last > _EMPTY_END:
            batch = _without_footer(batch, layout, request)
        rest = batch.drop_in_place(beyond)
        if rest.null_count() < len(rest) and len(long := rest.str.contains(r"[^\s,;]").arg_true()):
            cause = f"Row {batch[ROW][long[0]]:,} has more cells than the {beyond} columns: "
            raise DataError(f"{cause}{shown(rest[long[0]])} is left over.", _TOO_LONG)
        yield batch
    if skipped := last - layout.start - n_rows:
        request.note(f"Skipped {counted(skipped, 'line')} without data between the rows.")


def _may_have_odd_rows(batch: pl.DataFrame, layout: Layout) -> bool:
    """Whether any row starts as an empty row or the header does. None is either, if a column was
    parsed without a gap and its name would not have been."""
    parsed = (c.name for c in batch if c.dtype != pl.String and c.name != ROW and not c.has_nulls())
    if any(not layout.has_header or kind_of(layout.names[int(key)]) == "text" for key in parsed):
        return False
    if (first := batch["0"]).dtype != pl.String or first.has_nulls():
        return True
    return str(first.min()) < "!" or (first == layout.names[0]).any()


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
        for row, *texts in batch.filter(cells[0] == layout.names[0]).head(1).rows():
            pairs = zip(texts, layout.kinds, strict=False)
            if any(kind_of(cell or "") == "text" != kind for cell, kind in pairs):
                raise _second_table(row)
    return batch


def _second_table(row: int) -> DataError:
    return DataError(f"A second table starts in row {row:,}.", "Save each table as its own file.")


def _without_footer(batch: pl.DataFrame, layout: Layout, request: Request) -> pl.DataFrame:
    end = len(batch)
    while end > max(1, len(batch) - _FOOTER) and _is_footer(batch, end - 1, layout):
        end -= 1
    if end < len(batch):
        text = next(cell for cell in batch.row(end)[1:] if cell and cell.strip())
        request.note(f"Skipped a footer of {counted(len(batch) - end, 'row')}: {shown(text)}.")
    return batch.head(end)


def _is_footer(batch: pl.DataFrame, index: int, layout: Layout) -> bool:
    """Whether a last row is a total, or words where the rows above have a number or a time."""
    line, *row = batch.row(index)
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
    set_apart = line - batch[ROW][max(index - _FOOTER, 0)] > min(index, _FOOTER)
    if len(cells) == 1 and len(layout.names) > 1:
        return place == 0 and (place in typed or set_apart or " " in first)
    return place in typed and (set_apart or bool(_SENTENCE.search(first)))
