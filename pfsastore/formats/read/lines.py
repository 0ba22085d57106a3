"""Text with a symbol in each character, word or line: plain, FASTA, Abbadingo and PAutomaC."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from pfsastore.arrays import Array, Ints, scratch, spans
from pfsastore.data.dataset import Dataset
from pfsastore.errors import DataError, option
from pfsastore.formats.read.columns import Cells, Column, as_codes, column_for, split_cells
from pfsastore.formats.read.files import SPACED_COMMENT, UNDECODED, File, no_data, undecoded
from pfsastore.formats.read.plain import either, word_separator
from pfsastore.formats.read.request import Request, listed, shown
from pfsastore.formats.read.spool import Spool
from pfsastore.formats.read.table_layout import NO_SEPARATOR, Layout, split
from pfsastore.text import counted

Lines = tuple[Ints, list[str]]
"""The numbers of some lines, and their text."""


def numbered_lines(
    file: File, start: int = 0, comment: re.Pattern[str] = SPACED_COMMENT
) -> Iterator[Lines]:
    """Batches of the lines from `start` on that are neither blank nor comments."""
    row = 1
    for block in file.blocks():
        text = comment.sub("", block) if "#" in block or "`" in block else block
        lines = list(map(str.rstrip, text.removesuffix("\n").split("\n")))
        rows = row + np.flatnonzero(np.fromiter(map(bool, lines), bool, len(lines)))
        row += len(lines)
        skipped = int(np.count_nonzero(rows <= start))
        if skipped < len(rows):
            yield rows[skipped:], list(filter(None, lines))[skipped:]


def split_lines(lines: list[str], separator: str) -> tuple[Cells, Ints]:
    """The words of all these lines, and how many each line has."""
    text = "\n".join(lines)
    if not separator:
        return list("".join(lines)), np.array(list(map(len, lines)), np.int64)
    if '"' in text and len(separator) == 1:
        lines, separator = list(map(NO_SEPARATOR.join, split(lines, separator))), NO_SEPARATOR
    elif separator == " ":
        if any(blank in text for blank in ("  ", "\t", "\u00a0", "\n ")) or text[:1] == " ":
            lines = [" ".join(line.split()) for line in lines]
    elif len(separator) == 1:
        lines = [line.rstrip(separator + " ") for line in lines]
    lengths = [line.count(separator) + 1 if line else 0 for line in lines]
    return split_cells(separator.join(filter(None, lines)), separator), np.array(lengths, np.int64)


class Sequences:
    """Gathers sequences of any lengths, a batch at a time."""

    def __init__(self, request: Request, title: str = "") -> None:
        self.request, self.title = request, title
        self.column: Column | None = None
        self.lengths = [np.zeros(1, np.int64)]

    def add(self, cells: Cells, lengths: Ints, rows: Ints) -> None:
        self.lengths.append(lengths)
        if len(cells):
            self.column = self.column or column_for(cells, self.title, self.request, events=True)
            self.column.add(cells, np.repeat(rows, lengths))

    def finish(self) -> Dataset:
        data = self.column.finish() if self.column else Dataset(np.empty(0, np.int64))
        return replace(data, bounds=np.cumsum(np.concatenate(self.lengths)))


def read_lines(file: File, request: Request, traces: bool | None = None) -> Dataset:
    """Unless `traces` says, one line is a series, and several lines of symbols are traces."""
    separator = word_separator(file.lines, request)
    traces = True if traces is None and request.split is not None else traces
    if not separator:
        return _characters_by_line(file, request, traces)
    sequences, header = Sequences(request), int(bool(request.header))
    for rows, lines in numbered_lines(file):
        sequences.add(*split_lines(lines[header:], separator), rows[header:])
        header = 0
    data, between = sequences.finish(), "spaces" if separator == " " else shown(separator)
    if not len(data):
        raise no_data()
    if len(data) == 1 and not traces:
        return replace(data, bounds=None, notes=(f"Split the line at {between}.", *data.notes))
    traces = not data.is_signal if traces is None else traces
    note = f"Took each line as a {'trace' if traces else 'sequence'}, split at {between}."
    if any(map(SPACED_COMMENT.match, file.head)):
        note += " Skipped the comments."
    return replace(data, traces=traces, notes=(note, *data.notes))


def read_values(batch: Lines, layout: Layout, request: Request) -> Dataset:
    """A value on each line, and nothing else."""
    request = replace(request, kind=request.kind or ("signal" if layout.rate else None))
    rows, lines = batch
    column = column_for(lines, "", request)
    column.add(lines, rows)
    data = as_codes(column.finish(), request)
    return replace(data, rate=layout.rate, notes=("Took each line as one value.", *data.notes))


def read_counted(file: File, request: Request, labelled: bool) -> Dataset:
    """A first line gives the number of traces and of symbols. Each other line has a length and
    then its symbols; in Abbadingo, a label comes first. FlexFringe adds attributes after colons."""
    stated = re.fullmatch(r"(\d{1,18})\s+\d+(:.*)?", file.lines[0])
    if not stated:
        raise DataError(
            "The first line does not give the number of traces and of symbols.",
            "For one trace a line and nothing else, give " + option("format", "traces") + ".",
        )
    sequences, labels = Sequences(request), list[str]()
    start = next(i for i, line in enumerate(file.head, 1) if line.strip() == stated[0])
    for rows, lines in numbered_lines(file, start):
        lines = [re.sub(r"[:/]\S*", "", line) for line in lines] if stated[2] else lines
        parts = [[*line.split(None, 1 + labelled), "", ""] for line in lines]
        words, lengths = split_lines([part[1 + labelled] for part in parts], " ")
        for row, part, length in zip(rows, parts, lengths.tolist(), strict=True):
            if part[labelled].lstrip("0") != str(length).lstrip("0") or not part[labelled]:
                raise DataError(
                    f"Line {row:,} has {counted(length, 'symbol')}, not the length that it states.",
                    "Correct it, or give " + option("format", "traces") + " if lines state none.",
                )
        labels += (part[0] for part in parts if labelled)
        sequences.add(words, lengths, rows)
    data = sequences.finish()
    if len(data) != (promised := int(stated[1])):
        raise DataError(
            f"The first line promises {counted(promised, 'trace')}, but {len(data):,} follow.",
            "Check that the file is whole, or correct that line.",
        )
    notes = [f"Took it as {'Abbadingo' if labelled else 'PAutomaC'} traces."]
    if stated[2]:
        notes.append("Left out the attributes.")
    if len(set(labels)) > 1:
        notes.append(f"Took the traces of all labels together: {listed(sorted(set(labels)))}.")
    return replace(data, traces=True, labels=tuple(labels) or None, notes=(*notes, *data.notes))


def _code_points(text: str) -> Array:
    if text.isascii():
        return np.frombuffer(text.encode(), np.uint8)
    if UNDECODED in text:
        raise undecoded("The text")
    return np.frombuffer(unicodedata.normalize("NFC", text).encode("utf-32-le"), "<u4")


def _characters(batches: Iterable[list[str]]) -> Dataset:
    """The characters of these pieces of text, each piece a sequence."""
    spool, lengths = Spool(), [np.zeros(1, np.int64)]
    for pieces in batches:
        pieces = [unicodedata.normalize("NFC", piece) for piece in pieces]
        lengths.append(np.fromiter(map(len, pieces), np.int64, len(pieces)))
        spool.add(_code_points("".join(pieces)))
    return Dataset(spool.array("<u4").view("<U1"), np.cumsum(np.concatenate(lengths)))


def _stripped_lines(file: File) -> Iterator[list[str]]:
    return (list(map(str.strip, lines)) for _, lines in numbered_lines(file))


def read_characters(file: File, request: Request) -> Dataset:
    """One series, whatever the line breaks."""
    if sum(bool(line.strip()) for line in file.head) > 1:
        data, across = _characters(_stripped_lines(file)), ", across lines"
    else:  # a block may end in the middle of the line, and at a space
        blocks = file.blocks(whole_lines=False)
        pieces = (
            text.replace("\n", "") if len(text) > 1 << 20 else text.strip() for text in blocks
        )
        data, across = _characters([piece] for piece in pieces), ""
    return Dataset(data.values, notes=(f"Took each character as a symbol{across}.",))


def _characters_by_line(file: File, request: Request, traces: bool | None) -> Dataset:
    """Unless `traces` says, lines of one width and a shorter last one are a wrapped series."""
    data = _characters(_stripped_lines(file))
    *widths, last = np.diff(data.offsets).tolist() or [0]
    if not widths and not traces:
        return Dataset(data.values, notes=("Took each character as a symbol.",))
    if traces is None and len(set(widths)) == 1 and last <= widths[0]:
        if last == widths[0] or len(widths) == 1:
            raise DataError(
                f"Lines of {widths[0]:,} characters could be one series that is wrapped, or "
                "a sequence each.",
                either("characters", "for one series", "sequences"),
            )
        return Dataset(data.values, notes=("Took each character as a symbol, across lines.",))
    traces = not request.like if traces is None else traces
    note = (
        f"Took each character as a symbol, and each line as a {'trace' if traces else 'sequence'}."
    )
    return replace(data, traces=traces, notes=(note,))


def read_fasta(file: File, request: Request) -> Dataset:
    """Each record is a sequence. Lower case only marks repeats, so it is the same symbol."""
    spool, starts, names = Spool(), [], []
    for block in file.blocks():
        for place, record in enumerate(("\n" + block).split("\n>")):
            if place:
                title, _, record = record.partition("\n")
                starts.append(spool.length)
                names.append(next(iter(title.split()), ""))
            if ";" in record or "#" in record:
                record = "".join(x for x in record.split("\n") if not x.startswith((";", "#")))
            spool.add(_code_points("".join(record.split()).upper()))
    if starts[:1] != [0]:
        raise DataError(
            "This is not FASTA, which starts with a line that begins with '>'.",
            "For the letters alone, give " + option("format", "characters") + ".",
        )
    data = Dataset(spool.array("<u4").view("<U1"))
    if len(names) > 1:
        data = replace(data, bounds=np.array([*starts, spool.length]), case_ids=tuple(names))
    return _without_unknown_bases(data)


def _without_unknown_bases(data: Dataset) -> Dataset:
    """N is a missing value among nucleotides, and asparagine in a protein."""
    points = data.values.view("<u4")
    probe = np.bincount(np.minimum(points[:: len(points) // 4096 + 1], 127), minlength=128)
    if probe[list(b"ACGTUN-")].sum() < 0.9 * probe.sum():
        return data
    missing = scratch(len(points), bool)
    for start, stop in spans(len(points)):
        missing[start:stop] = points[start:stop] == ord("N")
    if not (unknown := np.count_nonzero(missing)):
        return data
    return replace(data, missing=missing, notes=(f"Took {counted(int(unknown), 'N')} as unknown.",))
