"""Text with a symbol in each character, word or line: plain, FASTA, Abbadingo and PAutomaC."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, starmap

import numpy as np

from pfsastore.arrays import Array, Ints
from pfsastore.data.dataset import Dataset
from pfsastore.errors import DataError, option
from pfsastore.formats.read.columns import SMALL, Cells, as_codes, column_for, gathered
from pfsastore.formats.read.files import SPACED_COMMENT, File, no_data
from pfsastore.formats.read.plain import word_separator
from pfsastore.formats.read.request import Request, doubt, listed, shown
from pfsastore.formats.read.spelling import kind_of
from pfsastore.formats.read.spool import Spool, mapped
from pfsastore.formats.read.table_layout import NO_SEPARATOR, find_layout, find_separator, split
from pfsastore.formats.read.wide_tables import read_rows, split_lines
from pfsastore.text import counted


def _numbered(
    file: File, start: int = 0, comment: re.Pattern[str] = SPACED_COMMENT
) -> Iterator[tuple[Ints, list[str]]]:
    """Batches of the lines from `start` on that are neither blank nor comments, with their rows."""
    row = 1
    for block in file.blocks():
        text = comment.sub("", block) if "#" in block or "`" in block else block
        lines = list(map(str.rstrip, text.removesuffix("\n").split("\n")))
        rows = row + np.flatnonzero(np.fromiter(map(bool, lines), bool, len(lines)))
        row += len(lines)
        skipped = int(np.count_nonzero(rows <= start))
        if skipped < len(rows):
            yield rows[skipped:], list(filter(None, lines))[skipped:]


def _after_first_line(file: File) -> int:
    return next((i for i, line in enumerate(file.head, 1) if line.strip() == file.lines[0]), 0)


def read_columns(file: File, request: Request) -> Dataset:
    """A table, or a value on each line. A small file of bare values does without Polars."""
    if request.format == "values":
        request = replace(request, separator=NO_SEPARATOR)
    if request.rows:
        separator = find_separator(file.lines, request, spaces=True) or " "
        rows = (zip(rows, split(lines, separator), strict=True) for rows, lines in _numbered(file))
        return read_rows(chain.from_iterable(rows), replace(request, separator=separator))
    plain = request.format != "csv"
    layout = find_layout(file.head, request, plain)
    is_bare = layout.separator == NO_SEPARATOR and not (layout.has_header or layout.passed_over)
    is_small = plain and file.size < SMALL
    if is_bare and is_small and not (request.shapes or layout.rate):
        (numbers, lines), *more = _numbered(file, layout.start, layout.comment)
        if not more and kind_of(lines[-1].strip()) == layout.kinds[0] and '"' not in "".join(lines):
            request.note("Took each line as one value.")
            column = column_for(lines, "", request)
            column.add(lines, numbers)
            return as_codes(column.finish(), request)
    from pfsastore.formats.read.text_tables import read_text

    return read_text(file, layout, request)


def read_lines(file: File, request: Request) -> Dataset:
    """Unless the format says, one line is a series, and several lines of symbols are traces."""
    separator = word_separator(file.lines, request)
    is_open = request.format == "lines" and request.split is None
    if separator:
        numbered = _numbered(file, _after_first_line(file) if request.header else 0)
        data = gathered(((*split_lines(x, separator), rows) for rows, x in numbered), request)
        how = f"split at {'spaces' if separator == ' ' else shown(separator)}"
    else:
        data, how = _characters(_stripped_lines(file)), "with a symbol in each character"
    if not len(data):
        raise no_data()
    traces = request.format != "sequences"
    if is_open:
        traces = not data.is_signal if separator else not request.like
        if not separator and _is_wrapped(np.diff(data.offsets).tolist()):
            request.note("Took each character as a symbol, across lines.")
            return Dataset(data.values)
    if len(data) == 1 and (is_open or not traces):
        request.note(f"Took the line as one series, {how}.", first=True)
        return replace(data, bounds=None)
    skipped = " Skipped the comments." if any(map(SPACED_COMMENT.match, file.head)) else ""
    what = "trace" if traces else "sequence"
    request.note(f"Took each line as a {what}, {how}.{skipped}", first=True)
    return replace(data, traces=traces)


def _is_wrapped(widths: list[int]) -> bool:
    """Lines of one width and a shorter last one are one series."""
    *full, last = widths
    if len(set(full)) != 1 or last > full[0]:
        return False
    if last == full[0] or len(full) == 1:
        cause = f"Lines of {full[0]:,} characters could be one series, wrapped, or a sequence each."
        one = option("format", "characters") + " for one series"
        raise doubt(cause, one, option("format", "sequences"))
    return True


def read_counted(file: File, request: Request) -> Dataset:
    """A first line gives the number of traces and of symbols. Each other line has a length and
    then its symbols; in Abbadingo, a label comes first. FlexFringe adds attributes after colons."""
    otherwise = option("format", "traces") + " for one trace a line and nothing else"
    if not (stated := re.fullmatch(r"(\d{1,18})\s+\d+(:.*)?", file.lines[0])):
        raise doubt("The first line does not give the number of traces and of symbols.", otherwise)
    labelled, labels = request.format == "abbadingo", list[str]()

    def checked(rows: Ints, lines: list[str]) -> tuple[Cells, Ints, Ints]:
        lines = [re.sub(r"[:/]\S*", "", line) for line in lines] if stated[2] else lines
        parts = [[*line.split(None, 1 + labelled), "", ""] for line in lines]
        words, lengths = split_lines([part[1 + labelled] for part in parts], " ")
        for row, part, length in zip(rows, parts, lengths.tolist(), strict=True):
            if part[labelled].lstrip("0") != str(length).lstrip("0") or not part[labelled]:
                cause = f"Line {row:,} has {counted(length, 'symbol')}, not the length it states."
                raise DataError(cause, "Correct it, or give " + otherwise + ".")
        labels.extend(part[0] for part in parts if labelled)
        return words, lengths, rows

    request.note(f"Took it as {'Abbadingo' if labelled else 'PAutomaC'} traces.")
    if stated[2]:
        request.note("Left out the attributes.")
    data = gathered(starmap(checked, _numbered(file, _after_first_line(file))), request)
    if len(data) != (promised := int(stated[1])):
        cause = f"The first line promises {counted(promised, 'trace')}, but {len(data):,} follow."
        raise DataError(cause, "Check that the file is whole, or correct that line.")
    if len(set(labels)) > 1:
        request.note(f"Took the traces of all labels together: {listed(sorted(set(labels)))}.")
    return replace(data, traces=True, labels=tuple(labels) or None)


def _code_points(text: str) -> Array:
    return np.frombuffer(text.encode("utf-32-le"), "<u4")


def _characters(batches: Iterable[list[str]]) -> Dataset:
    """The characters of these pieces of text, each piece a sequence."""
    spool, lengths = Spool("<u4"), [np.zeros(1, np.int64)]
    for pieces in batches:
        pieces = [unicodedata.normalize("NFC", piece) for piece in pieces]
        lengths.append(np.fromiter(map(len, pieces), np.int64, len(pieces)))
        spool.add(_code_points("".join(pieces)))
    return Dataset(spool.array().view("<U1"), np.cumsum(np.concatenate(lengths)))


def _stripped_lines(file: File) -> Iterator[list[str]]:
    return (list(map(str.strip, lines)) for _, lines in _numbered(file))


def read_characters(file: File, request: Request) -> Dataset:
    """One series, whatever the line breaks."""
    if len(file.head) > 1 or len(file.head[0]) < SMALL:
        data = _characters(_stripped_lines(file))
    else:  # the line may be too long to hold
        blocks = (text.split("\n") for text in file.blocks(whole_lines=False))
        data = _characters([*map(str.rstrip, ended), rest] for *ended, rest in blocks)
    request.note(f"Took each character as a symbol{', across lines' if file.lines[1:] else ''}.")
    return Dataset(data.values)


def read_fasta(file: File, request: Request) -> Dataset:
    """Each record is a sequence. Lower case only marks repeats, so it is the same symbol."""
    spool, starts, names = Spool("<u4"), [], []
    for block in file.blocks():
        for place, record in enumerate(("\n" + block).split("\n>")):
            if place:
                title, _, record = record.partition("\n")
                starts.append(spool.length)
                names.append(next(iter(title.split()), ""))
            record = re.sub("(?m)^[;#].*", "", record) if ";" in record or "#" in record else record
            spool.add(_code_points("".join(record.split()).upper()))
    if starts[:1] != [0]:
        cause = "This is not FASTA, which starts with a line that begins with '>'."
        raise doubt(cause, option("format", "characters") + " for the letters alone")
    points = spool.array()
    data = Dataset(points.view("<U1"))
    if len(names) > 1:
        data = replace(data, bounds=np.array([*starts, spool.length]), case_ids=tuple(names))
    # N is a missing value among nucleotides, and asparagine in a protein.
    if len(points) and np.isin(points[:: len(points) // 4096 + 1], list(b"ACGTUN-")).mean() >= 0.9:
        missing = mapped(lambda piece: piece == ord("N"), bool, points)
        if missing.any():
            request.note("Took each N as unknown.")
            return replace(data, missing=missing)
    return data
