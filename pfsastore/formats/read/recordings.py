"""Sound and physiological recordings: WAV, WFDB and EDF. They always give floats."""

import re
import shutil
import tempfile
import warnings
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from pfsastore.arrays import Array
from pfsastore.data.dataset import Dataset
from pfsastore.errors import DataError, MissingExtraError
from pfsastore.formats.read.files import File, damaged_if_failing
from pfsastore.formats.read.request import Request, choose, listed
from pfsastore.formats.read.spool import mapped, stacked


def _signal(
    columns: list[Array], names: Sequence[str], rates: Sequence[float], request: Request
) -> Dataset:
    if len(set(rates)) > 1:
        each = ", ".join(f"{name!r} {rate:g} Hz" for name, rate in zip(names, rates, strict=True))
        raise DataError(f"The channels differ in rate: {each}.", "Choose channels of one rate.")
    what = "channels" if len(names) > 1 else "channel"
    request.note(f"Took {what} {listed(names)}, at {rates[0]:g} Hz.", first=True)
    return Dataset(stacked(columns), channels=tuple(names), rate=float(rates[0]))


def read_wav(file: File, request: Request) -> Dataset:
    """Full scale is 1, so that recordings of different bit depths compare."""
    from scipy.io import wavfile

    with damaged_if_failing("WAV"), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        rate, samples = wavfile.read(file.path)
    samples = samples[:, None] if samples.ndim == 1 else samples
    names = ["left", "right"] if samples.shape[1] == 2 else list(map(str, range(samples.shape[1])))
    chosen = choose(request, names, "channel")
    if any("EOF" in str(warning.message) for warning in caught):
        request.note("The file ends before its header says it should.")
    columns = [_scaled(samples[:, i]) for i in chosen]
    return _signal(columns, [names[i] for i in chosen], [rate], request)


def _scaled(samples: Array) -> Array:
    full = 1.0 if samples.dtype.kind == "f" else 2.0 ** (8 * samples.itemsize - 1)
    middle = full if samples.dtype.kind == "u" else 0.0
    return mapped(lambda piece: (piece - middle) / full, float, samples)


def _library(name: str, extra: str) -> Any:
    try:
        return import_module(name)
    except ImportError:
        raise MissingExtraError.of(f"Reading {extra.upper()}", extra) from None


def read_annotations(file: File, request: Request) -> Dataset:
    """The labels, such as one for each beat, with their times in seconds."""
    with damaged_if_failing("WFDB annotations"):
        marks = _library("wfdb", "wfdb").read_annotations(file.path.absolute())
        times = marks.sample / marks.fs
    comments = [text.strip("\0 ") for text in marks.aux_note]
    # A comment (") says nothing but its text, as with sleep stages.
    pairs = zip(marks.symbol, comments, strict=True)
    labels = [text if mark == '"' and text else mark for mark, text in pairs]
    request.note("Took the label of each WFDB annotation as a symbol.")
    return Dataset(np.array(labels, str), times=times)


def read_wfdb(file: File, request: Request) -> Dataset:
    """In physical units, with invalid samples as gaps."""
    wfdb, record = _library("wfdb", "wfdb"), str(file.path.absolute().with_suffix(""))
    with damaged_if_failing("a WFDB record"):
        header = wfdb.rdheader(record, rd_segments=True)
    names = [name or str(i) for i, name in enumerate(header.sig_name or ())]
    if not names:
        raise DataError("This WFDB record has no signal.", "Choose a record with signals.")
    chosen = choose(request, names, "channel")
    with damaged_if_failing("a WFDB record"), tempfile.TemporaryDirectory() as folder:
        if header.sig_len == 0:
            record = _without_length(file.path, header.file_name, Path(folder))
        read = wfdb.read_record(record, layout="expanded", channels=chosen)
        columns = [np.ascontiguousarray(column) for column in read.signals.values]
        rates = [header.fs * len(column) / read.metadata.n_frames for column in columns]
    return _signal(columns, [names[i] for i in chosen], rates, request)


def _without_length(header: Path, signal_files: list[str], folder: Path) -> str:
    """A copy of a record whose header leaves out its length. By the format's rules a length of 0
    means the same, but wfdb takes it for an empty record."""
    for name in set(signal_files):
        shutil.copyfile(header.parent / name, folder / Path(name).name)
    text = re.sub(rb"(?m)^([^#\s]+ +\S+ +\S+) +0\b.*", rb"\1", header.read_bytes(), count=1)
    (folder / header.name).write_bytes(text)
    return str(folder / header.stem)


def read_edf(file: File, request: Request) -> Dataset:
    """EDF, or its 24-bit form BDF, in physical units."""
    edfio = _library("edfio", "edf")
    with damaged_if_failing("EDF"), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        read = edfio.read_bdf if file.start.startswith(b"\xff") else edfio.read_edf
        edf = read(file.path, header_encoding="latin-1")
        if not edf.signals:
            cause = "This EDF file has no signal, only annotations."
            raise DataError(cause, "Read their recording.")
        if edf.reserved.startswith(("EDF+D", "BDF+D")) and not edf.is_continuous:
            cause = "This EDF+D recording has interruptions."
            raise DataError(cause, "Save each unbroken part as its own file.")
    signals = [edf.signals[i] for i in choose(request, edf.labels, "channel")]
    with damaged_if_failing("EDF"), warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)  # edfio only warns of a missing calibration
        columns = [signal.data for signal in signals]
    request.notes.extend(str(warning.message) for warning in caught)
    rates = [signal.sampling_frequency for signal in signals]
    return _signal(columns, [signal.label for signal in signals], rates, request)
