"""Files that hold arrays or lists: NumPy, MATLAB and JSON."""

import io
import json
import re
import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from pfsastore.arrays import Array
from pfsastore.data.dataset import Dataset
from pfsastore.data.intake import as_dataset
from pfsastore.errors import DataError, option
from pfsastore.formats.read.files import File, damaged_if_failing, interruptibly
from pfsastore.formats.read.request import EVERY, Request, choose, doubt, find, listed
from pfsastore.formats.read.spool import stacked
from pfsastore.formats.read.wide_tables import read_rows


def read_npy(file: File, request: Request) -> Dataset:
    """The file is memory-mapped, and nothing in it is unpickled."""
    with damaged_if_failing("a NumPy array of numbers or text"):
        array = np.lib.format.open_memmap(file.path, mode="r")
    if array.dtype.names:
        return _from_named({name: array[name] for name in array.dtype.names}, request, "field")
    return _from_array(np.asarray(array), request)


def read_npz(file: File, request: Request) -> Dataset:
    with (
        damaged_if_failing("NumPy arrays of numbers or text"),
        file.path.open("rb") as stream,
        np.lib.npyio.NpzFile(stream, allow_pickle=False) as archive,
    ):
        wanted = [name for name in archive if name in request.column]
        exact = len(wanted) == len(request.column) > 0
        arrays = {name: np.asarray(archive[name]) for name in (wanted if exact else archive)}
    return _from_named(arrays, request, "array")


def read_mat(file: File, request: Request) -> Dataset:
    from scipy.io import matlab

    def load(as_declared: bool) -> dict[str, Array]:
        with damaged_if_failing("a MATLAB file"), file.path.open("rb") as stream:
            if matlab.matfile_version(stream)[0] == 2:
                raise DataError("This is a MATLAB 7.3 file, which is HDF5.", "Save it with -v7.")
            variables = matlab.loadmat(stream, simplify_cells=True, mat_dtype=as_declared)
        return _flattened(variables, request.rows)

    # MATLAB stores whole doubles as integers. Restoring their type drops any imaginary part.
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", np.exceptions.ComplexWarning)
        arrays = load(as_declared=True)
    if caught:
        arrays |= {name: a for name, a in load(as_declared=False).items() if a.dtype.kind == "c"}
    return _from_named(arrays, request, "variable")


def _flattened(variables: Mapping[str, Any], rows: bool, prefix: str = "") -> dict[str, Array]:
    """The arrays, with a struct's fields as `name.field`. MATLAB often puts channels in rows."""
    arrays: dict[str, Array] = {}
    for name, value in variables.items():
        if isinstance(value, dict):
            arrays |= _flattened(value, rows, f"{prefix}{name}.")
        elif isinstance(value, np.ndarray) and not name.startswith("__"):
            wide = value.ndim == 2 and value.shape[0] < value.shape[1] and not rows
            arrays[prefix + name] = value.T if wide else value
        elif isinstance(value, str) and not name.startswith("__"):
            arrays[prefix + name] = np.array(list(value))
    return arrays


def _from_named(arrays: dict[str, Array], request: Request, what: str) -> Dataset:
    names = list(arrays)
    if not names:
        raise DataError(f"There is no {what} with a series of values.", "Save a vector or matrix.")
    series = [i for i, name in enumerate(names) if arrays[name].size > 1]
    likely = [i for i in series if arrays[names[i]].dtype.kind in "biuf"] or series
    by_position = all(re.fullmatch(r"[\d.]+", str(name)) for name in request.column)
    if by_position and len(likely) == 1 and arrays[names[likely[0]]].ndim == 2:
        chosen, inner = [names[likely[0]]], request.column
    elif len(request.column) == 1 and ":" in str(request.column[0]):
        name, _, column = str(request.column[0]).rpartition(":")
        chosen, inner = [names[find(name, names, what)]], (column,)
    else:
        chosen, inner = [names[i] for i in choose(request, names, what, likely)], ()
    request.note(f"Took {what}{'s' if len(chosen) > 1 else ''} {listed(chosen)}.")
    parts = [arrays[name] for name in chosen]
    if len(parts) == 1:
        data = _from_array(parts[0], replace(request, column=inner))
        return data if data.channels or data.values.ndim > 1 else replace(data, channels=(*chosen,))
    if any(p.shape != parts[0].shape[:1] or p.dtype.kind not in "biuf" for p in parts):
        cause = f"The {what}s {listed(chosen)} are not vectors of numbers of one length."
        raise DataError(cause, "Choose one of them.")
    return Dataset(stacked(parts), channels=tuple(chosen))


def _from_array(array: Array, request: Request) -> Dataset:
    if request.rows:
        if (matrix := np.atleast_2d(array)).ndim > 2:
            cause = f"The array has {array.ndim} dimensions."
            raise DataError(cause, "Give a sequence in each row.")
        rows = enumerate(map(np.ndarray.tolist, matrix), 1)
        return read_rows(rows, request, list(map(str, range(matrix.shape[1]))))
    if request.case is not None:
        raise doubt("An array's ids belong to its rows.", option("rows", True))
    if array.ndim == 2 and len(array) == 1:
        array = array[0]
    if array.ndim == 2 and request.column and request.column != (EVERY,):
        chosen = choose(request, list(map(str, range(array.shape[1]))))
        data = as_dataset(stacked([array[:, i] for i in chosen]))
        return replace(data, channels=tuple(map(str, chosen)))
    if array.ndim == 1 and request.column:
        choose(request, ["0"])
    if array.ndim == 2 and array.shape[1] > len(array):
        raise DataError(
            f"The array has {len(array):,} rows of {array.shape[1]:,} values, which could be "
            "channels or sequences; rows are read as samples.",
            "Save it transposed, or give " + option("rows", True) + " for sequences.",
        )
    return as_dataset(np.atleast_1d(array))


def read_json(file: File, request: Request) -> Dataset:
    """A list of values, of lists (which are traces) or of records; or one of those a line."""
    text = "".join(file.blocks(whole_lines=False)).strip()
    if re.match(r"\[\s*\{", text):
        return _read_records(text, False, request)
    with damaged_if_failing("JSON"):
        value, end = json.JSONDecoder().raw_decode(text)
        if isinstance(value, dict) and (end < len(text) or file.suffix in (".jsonl", ".ndjson")):
            return _read_records(text, True, request)
        if end < len(text):
            value = [json.loads(line) for line in text.split("\n") if line.strip()]
    if not isinstance(value, list):
        cause = "This JSON holds one object or value, not a list of values, lists or records."
        raise DataError(cause, "Save the list alone. For an exported model, use import.")
    if request.names:
        raise DataError("This JSON has no named fields.", "Leave out " + option("column") + ".")
    data = as_dataset(value)
    return replace(data, traces=data.bounds is not None and not data.is_signal and not request.rows)


def _read_records(text: str, by_line: bool, request: Request) -> Dataset:
    """A field of a nested record is the column `outer.inner`."""
    import polars as pl

    from pfsastore.formats.read.typed_tables import read_frame

    with damaged_if_failing("JSON", (Exception, pl.exceptions.PanicException)):
        read = pl.read_ndjson if by_line else pl.read_json
        frame = interruptibly(lambda: read(io.BytesIO(text.encode()), infer_schema_length=None))
        while pl.Struct in frame.dtypes:
            frame = frame.unnest(pl.selectors.struct(), separator=".")
    return read_frame(frame, request)
