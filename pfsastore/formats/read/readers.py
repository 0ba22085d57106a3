"""The table of formats, and which of them a file has."""

import re
from dataclasses import replace
from importlib import import_module
from typing import NamedTuple

from pfsastore.data.dataset import Dataset
from pfsastore.errors import DataError, OptionError, option
from pfsastore.formats.read import plain
from pfsastore.formats.read.files import File
from pfsastore.formats.read.request import EVERY, SHAPES, Request


class Format(NamedTuple):
    reader: str
    """Its module is imported when it is needed, so that plain text is read without Polars."""
    suffixes: str = ""
    options: tuple[str, ...] = ()
    signature: bytes | str | None = None
    """A pattern for the first bytes, or for the text from its first line that is not blank."""


_MATRIX = ("column", "case", "rows", "weight", "labels")
_JSON = r'[\[{]\s*("|\{\s*"|$)|\[\s*(\[?\]|\[\s*["\d-]|(-?\d[-+\d.eE]*|true|false|null)\s*(,|\]$))'
_XES = r"(?s)(?:<!--.*?-->\s*|<[?!][^>]*>\s*)*+<(\w+:)?log[\s>]"
FORMATS = {
    "csv": Format("lines.read_columns", ".csv .tsv .tab .psv", SHAPES),
    "xlsx": Format("typed_tables.read_workbook", ".xlsx .xlsm .xlsb .xls .ods", SHAPES, b"PK\3\4"),
    "parquet": Format("typed_tables.read_parquet", ".parquet .pq", SHAPES, rb"PAR1[\0-\x08\x15]"),
    "json": Format("array_files.read_json", ".json .jsonl .ndjson", SHAPES, "(?m)" + _JSON),
    "xes": Format("xes.read_xes", ".xes", ("column", "case", "time"), _XES),
    "lvm": Format("text_tables.read_lvm", ".lvm", ("column", "time"), "LabVIEW Measurement"),
    "npy": Format("array_files.read_npy", ".npy", _MATRIX, rb"\x93NUMPY"),
    "npz": Format("array_files.read_npz", ".npz", _MATRIX),
    "mat": Format("array_files.read_mat", ".mat", _MATRIX, rb"MATLAB \d\.\d MAT"),
    "wav": Format("recordings.read_wav", ".wav", ("column",), rb"RIFF(?s:....)WAVE"),
    "wfdb": Format("recordings.read_wfdb", ".hea", ("column",)),
    "annotations": Format("recordings.read_annotations"),
    "edf": Format("recordings.read_edf", ".edf .bdf", ("column",), rb"\xffBIOSEMI"),
    "fasta": Format("lines.read_fasta", ".fa .fasta .fna .faa .ffn .fas", (), r"(;.*\n)*>.*\n"),
    "table": Format("lines.read_columns", options=SHAPES),
    "values": Format("lines.read_columns", options=SHAPES),
    "characters": Format("lines.read_characters"),
    "lines": Format("lines.read_lines", options=("split",)),
    "traces": Format("lines.read_lines", options=("split",)),
    "sequences": Format("lines.read_lines", options=("split",)),
    "abbadingo": Format("lines.read_counted"),
    "pautomac": Format("lines.read_counted"),
}
_REFUSED = {
    r"(?i)<(\?xml|!doctype|html)": ("XML or HTML", "Save the data as CSV or XES."),
    r"@.+\n.*\n\+": ("FASTQ", "Convert it to FASTA."),
    r"LOCUS +\S+ +\d+ (bp|aa)|ID   \S+;": ("GenBank or EMBL", "Convert it to FASTA."),
    r"(?i)([%#].*\n)*@(relation|problemname)\s": ("ARFF", "Save the rows below @data as CSV."),
}
"""Formats that are not read, and would pass for words."""


def _format_of(file: File, request: Request) -> str:
    """The format that was asked for, or that the name, the first bytes or the first lines show."""
    named = next((n for n, f in FORMATS.items() if file.suffix in f.suffixes.split()), None)
    if request.format or named not in (None, "csv"):
        return request.format or str(named)
    if found := _signed(file.start):
        return found
    if _is_annotation(file):
        return "annotations"
    if named and not plain.holds_sequences(file.lines, request):
        return named
    text = "\n".join(line[:1000] for line in file.lines)
    if found := _signed(text):
        return found
    for pattern, (name, advice) in _REFUSED.items():
        if re.match(pattern, text):
            raise DataError(f"This is {name}, which is not read.", advice)
    return "table" if request.rows else plain.guess_format(file.lines, request)


def _signed(start: bytes | str) -> str | None:
    fitting = {n: f.signature for n, f in FORMATS.items() if type(f.signature) is type(start)}
    return next((n for n, s in fitting.items() if re.match(s, start)), None)  # type: ignore[arg-type]


def _is_annotation(file: File) -> bool:
    """WFDB annotations lie beside their record's header, and end with two zero bytes."""
    if not file.path.with_suffix(".hea").is_file():
        return False
    with file.path.open("rb") as stream:
        stream.seek(max(file.size - 2, 0))
        return stream.read() == b"\0\0"


def read_file(file: File, request: Request) -> tuple[Dataset, Request]:
    """The data, and the request that gives it again."""
    format = _format_of(file, request)
    for name in request.shapes:
        if name not in FORMATS[format].options and getattr(request, name) != (EVERY,):
            cause = option(name) + f" is for tables, and this was read as {format}."
            raise OptionError(cause, "Leave it out, or give " + option("format", "csv") + ".")
    module, function = FORMATS[format].reader.split(".")
    reader = getattr(import_module(f"{__package__}.{module}"), function)
    data, bare = reader(file, replace(request, format=format)), replace(request, like=frozenset())
    return data, request if request.like and _needs_symbols(file, format, request, bare) else bare


def _needs_symbols(file: File, format: str, request: Request, bare: Request) -> bool:
    """Whether reading the file again needs the model's symbols, which may be thousands."""
    if format not in ("lines", "traces", "sequences", "characters", "values", "table"):
        return False
    try:
        found = _format_of(file, bare)
    except DataError:
        return True
    separator, alone = (plain.word_separator(file.lines, r) for r in (request, bare))
    if {found, format} <= {"values", "table"}:
        return found != format and bool(alone)
    return found != format or not separator or separator != alone
