"""`ps.read`: a file as `learn` takes it."""

import errno
import os
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np

from pfsastore import progress
from pfsastore.arrays import spans
from pfsastore.data.alphabet import END
from pfsastore.data.dataset import Dataset
from pfsastore.data.intake import as_whole, joined
from pfsastore.errors import DataError, OptionError, PfsaError, option
from pfsastore.formats.read import columns, files, readers
from pfsastore.formats.read.request import Name, Request, require_choice, several
from pfsastore.formats.read.spelling import kind_of, number
from pfsastore.formats.read.spool import mapped
from pfsastore.text import counted
from pfsastore.threads import with_threads_of

_LEFT_ON_DISK = 1 << 24  # values of a mapped file past which counting its gaps would be felt


def read(
    path: Any,
    column: Name | Iterable[Name] | None = None,
    case: Name | None = None,
    time: Name | Iterable[Name] | Literal[False] | None = None,
    *,
    by: Name | Literal[False] | None = None,
    rows: bool = False,
    split: str | None = None,
    weight: Name | None = None,
    labels: Name | None = None,
    format: str | None = None,
    fill: float | str | Iterable[float | str] | None = None,
    kind: str | None = None,
    traces: bool = False,
    like: Any = None,
    sheet: Name | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    day_first: bool | None = None,
    year_first: bool = False,
    header: bool | None = None,
    encoding: str = "utf-8",
) -> Dataset:
    """Read a file or a pandas or Polars frame. The result's `notes` say what was chosen.

    `path` may be a list, which gives several sequences, or "-" for standard input.

    `column` names the columns or channels, or gives their positions from 0; "*" takes them all,
    and "a..b" a range. `case` names the column that groups events into traces. `time` names the
    columns that order them, or whose holes are gaps in a series. `by` names the column that says
    to which channel a row belongs. With `rows` each row is a sequence, and with `split` each cell
    or line is a trace whose events that text separates; `case`, `labels` and `weight` then name
    the columns with its id, its class and how often it occurred.

    `fill` is a value that stands for a missing one. `kind` is "signal" or "symbols". `traces`
    says that plain text has a trace on each line. `like` gives the model that the data is for, or
    its symbols, which show how to read it. `format`, `sheet`, `separator`, `decimal`,
    `day_first`, `year_first`, `header` and `encoding` settle what a file leaves in doubt, and an
    error says when one is needed.
    """
    options = dict(locals())
    del options["path"]
    options |= {"like": frozenset(), "format": "csv" if format == "tsv" else format}
    require_choice("format", options["format"], list(readers.FORMATS))
    request = Request.checked(**options)
    request = request if like is None else _for_model(request, like)
    sources = [path] if _is_frame(path) else several(path)
    if not sources or not all(isinstance(s, str | os.PathLike) or _is_frame(s) for s in sources):
        raise OptionError("That is no path or frame.", "Give a file's name, a frame, or a list.")
    parts = []
    with progress.task("Loading the data", None if len(sources) == 1 else len(sources)) as advance:
        for source in sources:
            # Whole numbers do for a model of a signal, which spares a copy of a large array.
            parts.append(_read_one(source, replace(request, notes=[]), kind == "signal"))
            advance(1)
        return parts[0] if len(parts) == 1 else _joined_files(parts)


def _is_frame(source: Any) -> bool:
    return type(source).__name__.endswith("Frame") and hasattr(type(source), "columns")


def _for_model(request: Request, like: Any) -> Request:
    if not isinstance(like, list | tuple):
        from pfsastore.model.model import as_model

        model = as_model(like)
        request = replace(request, traces=request.traces or model.machine.traces)
        if model.symbolizer is not None:
            channels = tuple(model.calibration.get("signal", {}).get("channels") or ())
            return replace(request, kind=request.kind or "signal", channels=channels)
        like = model.machine.alphabet
    symbols = frozenset(str(symbol) for symbol in like if symbol is not END)
    has_numerals = any(kind_of(symbol) == "number" for symbol in symbols)
    is_mixed = has_numerals and not all(symbol.lstrip("-").isdecimal() for symbol in symbols)
    return replace(request, like=symbols, kind=request.kind or ("symbols" if is_mixed else None))


def _read_one(source: Any, request: Request, as_floats: bool) -> Dataset:
    if _is_frame(source):
        from pfsastore.formats.read.typed_tables import read_frame

        return _finished(read_frame(source, request), replace(request, like=frozenset()), as_floats)
    call = partial(_read_file, source, request, as_floats)
    return call() if source == files.STANDARD_INPUT else with_threads_of("polars", call)


def _read_file(path: str | os.PathLike[str], request: Request, as_floats: bool) -> Dataset:
    name = "standard input" if path == files.STANDARD_INPUT else os.fspath(path)
    try:
        with files.opened(path, request.encoding, request.format in (None, "wfdb")) as file:
            data, request = readers.read_file(file, request)
        if file.has_stray_bytes:
            symbols = set(data.values) if data.values.dtype.kind in "OU" else ()
            texts = [*symbols, *(data.case_ids or ()), *(data.labels or ())]
            if any(files.UNDECODED in str(text) for text in texts):
                raise UnicodeError
        return replace(_finished(data, request, as_floats), source=file.name)
    except PfsaError as error:
        if files.UNDECODED in str(error):
            hint = files.REENCODE + " " + error.message + " " + error.hint
            raise DataError(f"{name}: The text is in another encoding.", hint) from None
        raise type(error)(f"{name}: " + error.message, error.hint) from None
    except UnicodeError:
        raise DataError(f"{name}: The text is in another encoding.", files.REENCODE) from None
    except OSError as error:
        is_full = error.errno == errno.ENOSPC
        fix = "Set TMPDIR to a folder with room." if is_full else "Check the path of the file."
        raise DataError(f"{name} cannot be read: {error.strerror or error}.", fix) from None


def _finished(data: Dataset, request: Request, as_floats: bool) -> Dataset:
    if not len(data.values) and not data.traces:
        raise files.no_data()
    if not request.column and request.by is None and data.channels == request.channels:
        request = replace(request, column=request.channels)
    data = _with_gaps(data, request.fill) if request.fill else data
    data = _as_kind(data, request.kind, as_floats)
    absent = 0 if data.missing is None else int(np.count_nonzero(data.missing))
    is_on_disk = not data.values.flags.writeable and data.values.size > _LEFT_ON_DISK
    if data.values.dtype.kind == "f" and not is_on_disk:
        pieces = (data.values[start:stop] for start, stop in spans(len(data.values)))
        absent = sum(int(np.count_nonzero(np.isnan(piece))) for piece in pieces)
    if absent and absent == data.values.size:
        raise DataError("All the values are missing.", "Check the column, and any fill value.")
    if absent:
        request.note(f"Found {counted(absent, 'missing value')}; nothing is counted across a gap.")
    return replace(data, notes=tuple(request.notes), read_options=request.given())


def _with_gaps(data: Dataset, fill: Iterable[Any]) -> Dataset:
    """The data with each fill value made a missing one."""
    if (old := data.values).dtype.kind not in "OU":
        fill = [x for x in (number(text.replace(",", "."), ".") for text in fill) if x is not None]
    wanted = np.array(fill, old.dtype if old.dtype.kind in "fO" else None)
    if data.is_signal:
        dtype = old.dtype if old.dtype.kind == "f" else float
        values = mapped(lambda piece: np.where(np.isin(piece, wanted), np.nan, piece), dtype, old)
        return replace(data, values=values)
    missing = mapped(lambda piece: np.isin(piece, wanted), bool, old)
    if data.missing is not None:
        missing |= data.missing
    return replace(data, missing=missing if missing.any() else None)


def _as_kind(data: Dataset, kind: str | None, as_floats: bool) -> Dataset:
    leave_out = "Leave out " + option("kind") + "."
    if as_floats and not data.is_signal:
        if data.values.dtype.kind in "OU":
            raise DataError("The values are text, and no signal.", leave_out)
        return replace(data, values=columns.as_floats(data, every=True), missing=None)
    result = as_whole(data) if kind == "symbols" and data.is_signal else data
    if result is None:
        raise DataError("The values are not one series of whole numbers.", leave_out)
    return result


def _joined_files(parts: list[Dataset]) -> Dataset:
    """Each file keeps its own sequences. Whole numbers beside text are text too."""
    are_text = [part.values.dtype.kind in "OU" for part in parts]
    if any(are_text) and any(part.is_signal for part in parts):
        words, numbers = parts[are_text.index(True)], next(p for p in parts if p.is_signal)
        cause = f"{words.source} holds text, and {numbers.source} a signal."
        raise DataError(cause, "Give files of one kind.")
    if any(are_text) and not all(are_text):
        parts = [replace(part, values=part.values.astype(str).astype(object)) for part in parts]
    if len({part.rate for part in parts} - {None}) > 1:
        rates = ", ".join(f"{part.source} {part.rate:g} Hz" for part in parts if part.rate)
        parts[0] = replace(parts[0], notes=(*parts[0].notes, f"The rates differ: {rates}."))
    leads = [f"{part.source or 'A frame'}: " for part in parts]
    pairs = zip(leads, parts, strict=True)
    return joined([replace(p, notes=tuple(lead + n for n in p.notes)) for lead, p in pairs])
