"""Files in which each character is a symbol: plain text and FASTA."""

import unicodedata
from dataclasses import replace

import numpy as np

from pfsastore.arrays import Array, scratch, spans
from pfsastore.data.dataset import Dataset
from pfsastore.errors import DataError, option
from pfsastore.formats.read.files import UNDECODED, File, undecoded
from pfsastore.formats.read.spool import Spool
from pfsastore.formats.read.table_layout import SPACED_COMMENT
from pfsastore.text import counted


def _points(text: str) -> Array:
    """The code points of a text."""
    if text.isascii():
        return np.frombuffer(text.encode(), np.uint8)
    if UNDECODED in text:
        raise undecoded("The text")
    return np.frombuffer(unicodedata.normalize("NFC", text).encode("utf-32-le"), "<u4")


def read_characters(file: File, by_line: bool = False) -> Dataset:
    """One sequence whatever the line breaks, or with `by_line` one sequence a line."""
    spool, bounds = Spool(), [0]
    several_lines = sum(bool(line.strip()) for line in file.head) > 1
    for block in file.blocks(whole_lines=several_lines):
        text = SPACED_COMMENT.sub("", block) if several_lines and "#" in block else block
        if not several_lines:  # a block may end in the middle of the line, and at a space
            spool.add(_points(text.replace("\n", "") if len(text) > 1 << 20 else text.strip()))
            continue
        lines = [unicodedata.normalize("NFC", line.strip()) for line in text.split("\n")]
        if by_line:
            bounds += (spool.length + np.cumsum([len(x) for x in lines if x], dtype=int)).tolist()
        spool.add(_points("".join(lines)))
    values = spool.array("<u4").view("<U1")
    if len(bounds) > 2:
        note = "Took each character as a symbol, and each line as a sequence."
        return Dataset(values, np.array(bounds), notes=(note,))
    return Dataset(
        values, notes=(f"Took each character as a symbol{', across lines' * several_lines}.",)
    )


def read_fasta(file: File) -> Dataset:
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
            spool.add(_points("".join(record.split()).upper()))
    if starts[:1] != [0]:
        raise DataError(
            "This is not FASTA, which starts with a line that begins with '>'.",
            ("For the letters alone, give " + option("format", "characters") + "."),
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
