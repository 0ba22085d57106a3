"""Sound and physiological recordings: WAV, WFDB and EDF. They always give floats."""

import re
import shutil
import tempfile
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pfsastore.arrays import Array
from pfsastore.data.dataset import Dataset
from pfsastore.errors import DataError, MissingExtraError
from pfsastore.formats.read.files import File, damaged_if_failing
from pfsastore.formats.read.request import Request, choose, listed
from pfsastore.formats.read.spool import mapped, stacked


def _signal(columns: list[Array], names: Sequence[str], rates: Sequence[float]) -> Dataset:
    if len(set(rates)) > 1:
        each = ", ".join(f"{name!r} {rate:g} Hz" for name, rate in zip(names, rates, strict=True))
        raise DataError(f"The channels differ in rate: {each}.", "Choose channels of one rate.")
    rate = rates[0]
    note = f"Took {'channels' if len(names) > 1 else 'channel'} {listed(names)}, at {rate:g} Hz."
    return Dataset(stacked(columns), channels=tuple(names), rate=float(rate), notes=(note,))


def read_wav(file: File, request: Request) -> Dataset:
    """Full scale is 1, so that recordings of different bit depths compare."""
    from scipy.io import wavfile

    with damaged_if_failing("WAV"), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        rate, samples = wavfile.read(file.path)
    samples = samples[:, None] if samples.ndim == 1 else samples
    names = ["left", "right"] if samples.shape[1] == 2 else list(map(str, range(samples.shape[1])))
    chosen = choose(request, names, "channel")
    data = _signal([_scaled(samples[:, i]) for i in chosen], [names[i] for i in chosen], [rate])
    if any("EOF" in str(warning.message) for warning in caught):
        return replace(data, notes=(*data.notes, "The file ends before its header says it should."))
    return data


def _scaled(samples: Array) -> Array:
    full = 1.0 if samples.dtype.kind == "f" else 2.0 ** (8 * samples.itemsize - 1)
    middle = full if samples.dtype.kind == "u" else 0.0
    return mapped(lambda piece: (piece - middle) / full, float, samples)


def wfdb_header(path: Path) -> Path | None:
    """The header of the WFDB record that a path names: the header, its signal file, or neither."""
    if path.suffix.lower() == ".hea":
        return path
    if not path.exists():
        header = path.parent / f"{path.name}.hea"
        return header if header.is_file() else None
    header = path.parent / f"{path.stem}.hea"
    return header if path.suffix.lower() in (".dat", ".mat") and header.is_file() else None


def _wfdb() -> Any:
    try:
        import wfdb
    except ImportError:
        raise MissingExtraError.of("Reading WFDB", "wfdb") from None
    return wfdb


def is_annotation(path: Path) -> bool:
    """WFDB annotations lie beside their record's header, and end with two zero bytes."""
    if not path.with_suffix(".hea").is_file():
        return False
    with path.open("rb") as stream:
        stream.seek(max(path.stat().st_size - 2, 0))
        return stream.read() == b"\0\0"


def read_annotations(file: File, request: Request) -> Dataset:
    """The labels, such as one for each beat, with their times in seconds."""
    wfdb = _wfdb()
    with damaged_if_failing("WFDB annotations"):
        marks = wfdb.read_annotations(file.path.absolute())
        times = marks.sample / marks.fs
    comments = [text.strip("\0 ") for text in marks.aux_note]
    # A comment (") says nothing but its text, as with sleep stages.
    pairs = zip(marks.symbol, comments, strict=True)
    labels = [text if mark == '"' and text else mark for mark, text in pairs]
    note = "Took the label of each WFDB annotation as a symbol."
    return Dataset(np.array(labels, str), times=times, notes=(note,))


def read_wfdb(file: File, request: Request) -> Dataset:
    """In physical units, with invalid samples as gaps."""
    wfdb = _wfdb()
    record = str(file.path.absolute().with_suffix(""))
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
    return _signal(columns, [names[i] for i in chosen], rates)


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
    try:
        import edfio
    except ImportError:
        raise MissingExtraError.of("Reading an EDF file", "edf") from None

    with damaged_if_failing("EDF"), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        read = edfio.read_bdf if file.start.startswith(b"\xff") else edfio.read_edf
        edf = read(file.path, header_encoding="latin-1")
        if not edf.signals:
            raise DataError(
                "This EDF file has no signal, only annotations.", "Read their recording."
            )
        if edf.reserved.startswith(("EDF+D", "BDF+D")) and not edf.is_continuous:
            cause = "This EDF+D recording has interruptions."
            raise DataError(cause, "Save each unbroken part as its own file.")
    signals = [edf.signals[i] for i in choose(request, edf.labels, "channel")]
    with damaged_if_failing("EDF"), warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)  # edfio only warns of a missing calibration
        columns = [signal.data for signal in signals]
    data = _signal(columns, [s.label for s in signals], [s.sampling_frequency for s in signals])
    return replace(data, notes=(*data.notes, *(str(warning.message) for warning in caught)))
