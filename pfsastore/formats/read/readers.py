"""The table of formats, and which of them a file has.

A reader that needs Polars is imported when it is called, so that plain text is read without.
"""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from pfsastore.data.dataset import Dataset
from pfsastore.errors import DataError, OptionError, option
from pfsastore.formats.read import array_files, json_files, lines, plain, recordings, wide_tables
from pfsastore.formats.read.columns import SMALL
from pfsastore.formats.read.files import File
from pfsastore.formats.read.request import SHAPES, Request
from pfsastore.formats.read.spelling import kind_of
from pfsastore.formats.read.table_layout import NO_SEPARATOR, find_layout

_MATRIX = ("column", "case", "rows", "weight", "labels")


class Format(NamedTuple):
    read: Callable[[File, Request], Dataset]
    suffixes: str = ""
    options: tuple[str, ...] = ()
    signature: bytes | str | None = None
    """A pattern for the first bytes, or for the text from its first line that is not blank."""


def _text_table(file: File, request: Request, plain: bool = True) -> Dataset:
    """`plain` is for a file that is not known to be a table, and may well have no header."""
    if request.rows:
        return wide_tables.read_text_rows(file, request)
    layout = find_layout(file.head, request, plain)
    is_bare = layout.separator == NO_SEPARATOR and not (layout.has_header or layout.passed_over)
    if is_bare and plain and file.path.stat().st_size < SMALL and not request.shapes:
        batch, *more = lines.numbered_lines(file, layout.start, layout.comment)
        texts = batch[1]
        if not more and kind_of(texts[-1].strip()) == layout.kinds[0] and '"' not in "".join(texts):
            return lines.read_values(batch, layout, request)
    from pfsastore.formats.read import rows, tables

    return tables.read_table(rows.text_table(file, layout), request)


def _values(file: File, request: Request) -> Dataset:
    return _text_table(file, replace(request, separator=NO_SEPARATOR))


def _workbook(file: File, request: Request) -> Dataset:
    from pfsastore.formats.read.typed_tables import read_workbook

    return read_workbook(file, request)


def _parquet(file: File, request: Request) -> Dataset:
    from pfsastore.formats.read.typed_tables import read_parquet

    return read_parquet(file, request)


def _xes(file: File, request: Request) -> Dataset:
    from pfsastore.formats.read.xes import read_xes

    return read_xes(file, request)


def _lvm(file: File, request: Request) -> Dataset:
    from pfsastore.formats.read.labview import read_lvm

    return read_lvm(file, request)


_JSON = r'[\[{]\s*("|\{\s*"|$)|\[\s*(\[?\]|\[\s*["\d-]|(-?\d[-+\d.eE]*|true|false|null)\s*(,|\]$))'
_XES = r"(?s)(?:<!--.*?-->\s*|<[?!][^>]*>\s*)*+<(\w+:)?log[\s>]"
FORMATS = {
    "csv": Format(partial(_text_table, plain=False), ".csv .tsv .tab .psv", SHAPES),
    "xlsx": Format(_workbook, ".xlsx .xlsm .xlsb .xls .ods", SHAPES, rb"PK\x03\x04"),
    "parquet": Format(_parquet, ".parquet .pq", SHAPES, rb"PAR1[\x00-\x08\x15]"),
    "json": Format(json_files.read_json, ".json .jsonl .ndjson", SHAPES, "(?m)" + _JSON),
    "xes": Format(_xes, ".xes", ("column", "case", "time"), _XES),
    "lvm": Format(_lvm, ".lvm", ("column", "time"), "LabVIEW Measurement"),
    "npy": Format(array_files.read_npy, ".npy", _MATRIX, rb"\x93NUMPY"),
    "npz": Format(array_files.read_npz, ".npz", _MATRIX),
    "mat": Format(array_files.read_mat, ".mat", _MATRIX, rb"MATLAB \d\.\d MAT"),
    "wav": Format(recordings.read_wav, ".wav", ("column",), rb"RIFF(?s:....)WAVE"),
    "wfdb": Format(recordings.read_wfdb, ".hea", ("column",)),
    "annotations": Format(recordings.read_annotations),
    "edf": Format(recordings.read_edf, ".edf .bdf", ("column",), rb"\xffBIOSEMI"),
    "fasta": Format(lines.read_fasta, ".fa .fasta .fna .faa .ffn .fas", (), r"(;.*\n)*>.*\n"),
    "table": Format(_text_table, options=SHAPES),
    "values": Format(_values, options=SHAPES),
    "characters": Format(lines.read_characters),
    "lines": Format(lines.read_lines, options=("split",)),
    "traces": Format(partial(lines.read_lines, traces=True), options=("split",)),
    "sequences": Format(partial(lines.read_lines, traces=False), options=("split",)),
    "abbadingo": Format(partial(lines.read_counted, labelled=True)),
    "pautomac": Format(partial(lines.read_counted, labelled=False)),
}
_REFUSED = {
    r"(?i)<(\?xml|!doctype|html)": ("XML or HTML", "Save the data as CSV or XES."),
    r"@.+\n.*\n\+": ("FASTQ", "Convert it to FASTA."),
    r"LOCUS +\S+ +\d+ (bp|aa)|ID   \S+;": ("GenBank or EMBL", "Convert it to FASTA."),
    r"(?i)([%#].*\n)*@(relation|problemname)\s": ("ARFF", "Save the rows below @data as CSV."),
}
"""Formats that are not read, and would pass for words."""


def format_of(file: File, request: Request) -> str:
    named = next((n for n, f in FORMATS.items() if file.suffix in f.suffixes.split()), None)
    if named not in (None, "csv"):
        return str(named)
    with file.path.open("rb") as stream:
        start = stream.read(16)
    for name, format in FORMATS.items():
        if isinstance(format.signature, bytes) and re.match(format.signature, start):
            return name
    if recordings.is_annotation(file.path):
        return "annotations"
    first = file.lines
    if named and (request.rows or not plain.holds_sequences(first, request)):
        return named
    text = "\n".join(line[:1000] for line in first)
    for name, format in FORMATS.items():
        if isinstance(format.signature, str) and re.match(format.signature, text):
            return name
    for pattern, (name, advice) in _REFUSED.items():
        if re.match(pattern, text):
            raise DataError(f"This is {name}, which is not read.", advice)
    return "table" if request.rows else plain.guess_format(first, request)


def read_as(format: str, file: File, request: Request) -> Dataset:
    for name in request.shapes:
        if name not in FORMATS[format].options:
            raise OptionError(
                option(name) + f" is for tables, and this was read as {format}.",
                "Leave it out, or give " + option("format", "csv") + ".",
            )
    return FORMATS[format].read(file, request)
