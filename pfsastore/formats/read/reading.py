"""`ps.read`: a file as `learn` takes it."""

import os
import re
from collections.abc import Iterable
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Any, Literal

import numpy as np

from pfsastore.arrays import scratch, spans
from pfsastore.data.alphabet import END
from pfsastore.data.dataset import Dataset
from pfsastore.data.intake import joined
from pfsastore.errors import DataError, OptionError, PfsaError, option
from pfsastore.formats.read import array_files, characters, lists, plain, recordings
from pfsastore.formats.read.files import STANDARD_INPUT, File, opened, undecoded
from pfsastore.formats.read.request import Name, Request, listed
from pfsastore.formats.read.spelling import kind_of
from pfsastore.formats.read.spool import as_whole
from pfsastore.text import counted

PathLike = str | os.PathLike[str]

_SUFFIXES = {
    "csv": ".csv .tsv .tab .psv",
    "xlsx": ".xlsx .xlsm .xlsb .xls .ods",
    "parquet": ".parquet .pq",
    "npy": ".npy",
    "npz": ".npz",
    "mat": ".mat",
    "wav": ".wav",
    "wfdb": ".hea",
    "edf": ".edf",
    "json": ".json .jsonl .ndjson",
    "fasta": ".fa .fasta .fna .faa .ffn .fas",
}
_SIGNATURES = {
    rb"\x93NUMPY": "npy",
    rb"PAR1[\x00-\x08\x15]": "parquet",
    rb"RIFF(?s:....)WAVE": "wav",
    rb"MATLAB \d\.\d MAT": "mat",
    rb"PK\x03\x04": "xlsx",
}
_BINARY = {
    "npy": array_files.read_npy,
    "npz": array_files.read_npz,
    "mat": array_files.read_mat,
    "wav": recordings.read_wav,
    "wfdb": recordings.read_wfdb,
    "annotations": recordings.read_annotations,
    "edf": recordings.read_edf,
    "json": lists.read_json,
}
_TABLES = ("csv", "xlsx", "parquet", "values", "text table")
FORMATS = (*_SUFFIXES, "values", "characters", "traces", "sequences", "abbadingo", "pautomac")


def read(
    path: PathLike | Iterable[PathLike],
    column: Name | Iterable[Name] | None = None,
    case: Name | None = None,
    time: Name | Iterable[Name] | Literal[False] | None = None,
    *,
    format: str | None = None,
    fill: float | str | Iterable[float | str] | None = None,
    kind: str | None = None,
    traces: bool = False,
    like: Any = None,
    sheet: Name | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    day_first: bool | None = None,
    header: bool | None = None,
    encoding: str = "utf-8",
) -> Dataset:
    """Read a file, several files as several sequences, or standard input for "-".

    `column` names the columns or channels, or gives their positions from 0; "*" takes them all.
    `case` names the column that groups events into traces. `time` names the column that orders
    them, or whose holes are gaps in a series. `fill` is a value that stands for a missing one.
    `kind` is "signal" or "symbols". `traces` says that plain text has a trace on each line, and
    `like` gives the model that the data is for, whose symbols and mode show how to read it.
    The other options settle what a file leaves in doubt, and an error says when one is needed.
    The result's `notes` say what was chosen and noticed.
    """
    separator = "\t" if separator in ("\\t", "tab") else separator
    format = "csv" if format == "tsv" else format
    _check(format, kind, separator, decimal, encoding)
    request = Request(
        columns=_names("column", column),
        case=None if case is None else _names("case", [case])[0],
        time=None if time is None else () if time is False else _names("time", time),
        fill=tuple(map(str, _several(fill))),
        kind=kind,
        sheet=sheet,
        separator=separator,
        decimal=decimal,
        day_first=day_first,
        header=header,
        traces=traces or None,
    )
    if like is not None:
        request = _for_model(request, like)
    paths = _several(path)
    if not paths or not all(isinstance(one, str | os.PathLike) for one in paths):
        raise OptionError("That is no path.", "Give the name of a file, or a list of names.")
    parts = [_read_one(one, format, request, encoding) for one in paths]
    options = {
        "column": list(request.columns) or None,
        "case": request.case,
        "time": False if time is False else list(request.time or ()) or None,
        "format": format,
        "fill": list(request.fill) or None,
        "kind": request.kind,
        "traces": request.traces or None,
        "sheet": sheet,
        "separator": separator,
        "decimal": decimal,
        "day_first": day_first,
        "header": header,
        "encoding": None if encoding == "utf-8" else encoding,
    }
    data = parts[0] if len(parts) == 1 else _joined_files(parts)
    return replace(data, read_options={k: v for k, v in options.items() if v is not None})


def _for_model(request: Request, like: Any) -> Request:
    from pfsastore.model.model import as_model

    model = as_model(like)
    request = replace(request, traces=request.traces or model.mode == "traces")
    if model.symbolizer is not None:
        return replace(request, kind=request.kind or "signal", keep_whole=request.kind is None)
    symbols = frozenset(str(s) for s in model.machine.alphabet if s is not END)
    numerals = [kind_of(symbol) == "number" for symbol in symbols]
    is_mixed = any(numerals) and not all(symbol.lstrip("-").isdecimal() for symbol in symbols)
    return replace(request, symbols=symbols, kind=request.kind or ("symbols" if is_mixed else None))


def _several(value: Any) -> list[Any]:
    if isinstance(value, Iterable) and not isinstance(value, str | bytes):
        return list(value)
    return [] if value is None else [value]


def _names(option: str, value: Any) -> tuple[Name, ...]:
    names = _several(value)
    if not all(isinstance(name, str | Integral) and not isinstance(name, bool) for name in names):
        raise OptionError(f"{option} is {value!r}.", "Give a name, or a position from 0.")
    return tuple(name if isinstance(name, str) else int(name) for name in names)


def _check(format: Any, kind: Any, separator: Any, decimal: Any, encoding: str) -> None:
    for name, value, choices in (
        ("format", format, FORMATS),
        ("kind", kind, ("symbols", "signal")),
        ("decimal", decimal, (".", ",")),
    ):
        if value is not None and value not in choices:
            raise OptionError(
                option(name) + f" is {value!r}.", f"The choices are {listed(choices)}."
            )
    if separator is not None and not re.fullmatch(r"[\t !#-~]", str(separator)):
        raise OptionError(f"separator is {separator!r}.", "Give one character, such as ';'.")
    try:
        "".encode(encoding)
    except LookupError:
        raise OptionError(f"{encoding!r} is no encoding.", "Give one such as 'cp1252'.") from None


def _read_one(path: PathLike, format: str | None, request: Request, encoding: str) -> Dataset:
    name = "standard input" if path == STANDARD_INPUT else os.fspath(path)
    try:
        if format in (None, "wfdb") and (header := recordings.wfdb_header(Path(path).expanduser())):
            path = header
        with opened(path, encoding) as file:
            data = _parsed(file, format or _format_of(file, request), request)
        if not len(data.values) and not data.traces:
            raise DataError("There is no data.", "Check that the file was saved whole.")
        return _described(_as_kind(_with_gaps(data, request), request), file.name)
    except PfsaError as error:
        raise type(error)(f"{name}: {error.message}", error.hint) from None
    except UnicodeError:
        raise undecoded(f"{name}: The text") from None
    except OSError as error:
        cause = error.strerror or str(error)
        raise DataError(f"{name} cannot be read: {cause}.", "Check the path of the file.") from None


def _format_of(file: File, request: Request) -> str:
    by_suffix = next((f for f, known in _SUFFIXES.items() if file.suffix in known.split()), None)
    if by_suffix not in (None, "csv"):
        return str(by_suffix)
    with file.path.open("rb") as stream:
        start = stream.read(16)
    for signature, format in _SIGNATURES.items():
        if re.match(signature, start):
            return format
    if recordings.is_annotation(file.path):
        return "annotations"
    lines = plain.data_lines(file)
    is_table = by_suffix == "csv" and not plain.holds_sequences(lines, request)
    return "csv" if is_table else plain.guess_format(lines, request)


def _parsed(file: File, format: str, request: Request) -> Dataset:
    if format in _TABLES:
        return _table(file, format, request)
    unused = ["case"] * (request.case is not None) + ["time"] * bool(request.time)
    unused += ["column"] * (bool(request.columns) and format not in _BINARY)
    if unused:
        raise OptionError(
            f"{unused[0]}= is for tables, and this was read as {format}.",
            ("Leave it out, or give " + option("format", "csv") + "."),
        )
    if format in _BINARY:
        return _BINARY[format](file, request)
    separator = plain.word_separator(plain.data_lines(file), request)
    if format == "fasta":
        return characters.read_fasta(file)
    if format == "characters" or (format in ("traces", "sequences") and separator is None):
        data = characters.read_characters(file, by_line=format != "characters")
        return replace(data, bounds=data.offsets, traces=True) if format == "traces" else data
    from pfsastore.formats.read import traces

    if format in ("abbadingo", "pautomac"):
        return traces.read_counted(file, request, labelled=format == "abbadingo")
    are_traces = request.traces if format == "lines" else format == "traces"
    return traces.read_lines(file, request, separator or " ", are_traces)


def _table(file: File, format: str, request: Request) -> Dataset:
    from pfsastore.formats.read import rows
    from pfsastore.formats.read.tables import read_table

    if format == "xlsx":
        with rows.workbook_table(file, request) as table:
            return read_table(table, request)
    if format == "parquet":
        return read_table(rows.parquet_table(file), request)
    if format == "values":
        request = replace(request, separator="\x1f")
    return read_table(rows.text_table(file, request, plain=format != "csv"), request)


def _with_gaps(data: Dataset, request: Request) -> Dataset:
    """The data with each fill value made a missing one."""
    if not request.fill:
        return data
    old = data.values
    fill = list(request.fill) if old.dtype.kind in "OU" else request.fill_numbers
    wanted = np.array(fill, old.dtype if old.dtype.kind in "fO" else None)
    if data.is_signal:
        values = scratch(old.size, old.dtype if old.dtype.kind == "f" else float).reshape(old.shape)
        for start, stop in spans(len(old)):
            values[start:stop] = np.where(np.isin(old[start:stop], wanted), np.nan, old[start:stop])
        return replace(data, values=values)
    missing = scratch(len(old), bool)
    for start, stop in spans(len(old)):
        missing[start:stop] = np.isin(old[start:stop], wanted)
    if data.missing is not None:
        missing |= data.missing
    return replace(data, missing=missing if missing.any() else None)


def _as_kind(data: Dataset, request: Request) -> Dataset:
    old = data.values
    if request.kind == "signal" and not data.is_signal and not request.keep_whole:
        if old.dtype.kind in "OU":
            raise DataError(
                "The values are text, and no signal.", ("Leave out " + option("kind") + ".")
            )
        values = scratch(len(old), np.float64)
        values[:] = old
        if data.missing is not None:
            values[data.missing] = np.nan
        return replace(data, values=values, missing=None)
    if request.kind == "symbols" and data.is_signal:
        if (symbols := as_whole(data)) is None:
            raise DataError(
                "The values are not one series of whole numbers.",
                ("Leave out " + option("kind") + "."),
            )
        return symbols
    return data


def _described(data: Dataset, name: str) -> Dataset:
    absent = 0 if data.missing is None else int(np.count_nonzero(data.missing))
    is_left_on_disk = not data.values.flags.writeable and data.values.size > 1 << 24
    if data.values.dtype.kind == "f" and not is_left_on_disk:
        pieces = (data.values[start:stop] for start, stop in spans(len(data.values)))
        absent = sum(int(np.count_nonzero(np.isnan(piece))) for piece in pieces)
    if absent and absent == data.values.size:
        raise DataError("All the values are missing.", "Check the column, and any fill value.")
    notes = (f"Found {counted(absent, 'missing value')}; nothing is counted across a gap.",)
    return replace(data, source=name, notes=data.notes + notes * bool(absent))


def _joined_files(parts: list[Dataset]) -> Dataset:
    """Each file keeps its own sequences. Whole numbers beside text are text too."""
    are_text = [part.values.dtype.kind in "OU" for part in parts]
    if any(are_text) and any(part.is_signal for part in parts):
        words, numbers = parts[are_text.index(True)], next(p for p in parts if p.is_signal)
        raise DataError(
            f"{words.source} holds text, and {numbers.source} a signal.", "Give files of one kind."
        )
    if any(are_text) and not all(are_text):
        parts = [replace(part, values=part.values.astype(str).astype(object)) for part in parts]
    if len({part.rate for part in parts} - {None}) > 1:
        rates = ", ".join(f"{part.source} {part.rate:g} Hz" for part in parts if part.rate)
        parts[0] = replace(parts[0], notes=(*parts[0].notes, f"The rates differ: {rates}."))
    return joined([replace(p, notes=tuple(f"{p.source}: {n}" for n in p.notes)) for p in parts])
