"""Turn whatever users pass as `data` into a Dataset."""

import os
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import replace
from itertools import chain
from numbers import Integral, Real
from typing import Any

import numpy as np

from pfsastore.arrays import Array, scratch, spans
from pfsastore.data.dataset import Dataset, Part
from pfsastore.errors import DataError
from pfsastore.limits import MAX_PLAIN_INTEGERS

_KINDS = "Pass a string, a flat list, an array, a Series, or a list of lists or arrays."
_JUDGED = 1 << 18  # values by which a matrix is judged
_NARROWEST = 5  # fewer columns are far more often a sensor's axes than the steps of a sequence
_SIGMAS = 4  # standard errors that chance reaches once in 15,000 tries


def as_dataset(data: Any, traces: bool = False) -> Dataset:
    """`data` as a Dataset. With `traces`, each item of a list is a trace, a string too."""
    if isinstance(data, Dataset):
        return data
    if isinstance(data, str):
        return Dataset(_characters(data))
    if isinstance(data, bytes | bytearray):
        return Dataset(np.frombuffer(data, np.uint8))
    if isinstance(data, os.PathLike):
        raise DataError("The data is a path.", "Read the file first: ps.read(path).")
    if hasattr(data, "__array__") and np.ndim(data) > 0:
        return _from_array(data, traces)
    if isinstance(data, Mapping | Set | np.ndarray) or not isinstance(data, Iterable):
        raise DataError(f"Data of type {type(data).__name__} is not a sequence.", _KINDS)
    return _from_items(data if isinstance(data, list) else list(data), traces)


def with_rows_of_codes(data: Dataset, told: bool) -> Dataset:
    """A matrix is samples by channels, unless it is a panel of codes with a sequence in each row.

    `told` says that the data is known to be symbols.
    """
    values = data.values
    if values.ndim != 2 or values.dtype.kind not in "biu" or data.bounds is not None:
        return data
    if not told and (data.source or data.channels or not _is_panel(values)):
        return data
    return Dataset(values.ravel(), np.arange(len(values) + 1) * values.shape[1], source=data.source)


def _is_panel(values: Array) -> bool:
    """Whether each row has room for every code, and is no more like the row above than chance.

    Samples resemble those above them. So do the rows of a sorted panel, but their codes last along
    the row at least as well, and then the error asks.
    """
    first, width = values[: _JUDGED // values.shape[1] + 2], values.shape[1]
    if width < _NARROWEST or len(np.unique(first)) > min(width, MAX_PLAIN_INTEGERS):
        return False
    strangers = np.random.default_rng(0).permutation(first)
    down = (first[1:] == first[:-1]).mean(axis=1)
    excess = down - (first[1:] == strangers[1:]).mean(axis=1)
    if not len(excess) or abs(excess.mean()) * len(excess) ** 0.5 <= _SIGMAS * excess.std():
        return True
    if (first[:, 1:] == first[:, :-1]).mean() >= down.mean():
        raise DataError(
            f"{len(values):,} rows of {width:,} whole numbers could be sequences of codes, or "
            "samples by channels.",
            "Pass list(data) for sequences, or data.astype(float) for channels.",
        )
    return False


def joined(parts: Sequence[Dataset]) -> Dataset:
    """Several datasets as one, each keeping its own sequences."""
    parts = [_in_order_of(parts[0].channels, part) for part in parts]
    filled = [part for part in parts if len(part.values)] or parts[:1]
    if len({part.values.shape[1:] for part in filled}) > 1:
        raise DataError("The sequences have different numbers of channels.", "Give all the same.")
    lengths = np.concatenate([np.diff(part.offsets) for part in parts])
    kinds = {part.values.dtype.kind.replace("u", "i") for part in filled}
    if kinds == {"i"}:  # uint64 beside int64 would become floats
        kinds.add(np.result_type(*{part.values.dtype for part in filled}).kind.replace("u", "i"))
    if len(kinds) == 1 and all(part.missing is None for part in filled):
        flat = Dataset(np.concatenate([part.values for part in filled]))
    elif filled[0].values.ndim == 2:
        flat = Dataset(np.concatenate([part.values for part in filled], dtype=np.float64))
    else:
        flat = _flat([x for part in filled for one in part.sequences() for x in one.tolist()])
    times = [part.times for part in filled if part.times is not None]
    timed = len(times) == len(filled) and len({t.dtype.kind for t in times}) == 1
    options = parts[0].read_options
    return Dataset(
        flat.values,
        np.concatenate([[0], np.cumsum(lengths)]),
        missing=flat.missing,
        traces=any(part.traces for part in parts),
        times=np.concatenate(times) if timed else None,
        case_ids=_chained([part.case_ids for part in parts]),
        labels=_chained([part.labels for part in parts]),
        channels=parts[0].channels,
        rate=parts[0].rate if len({part.rate for part in parts}) == 1 else None,
        source=", ".join(part.source for part in parts if part.source) or None,
        notes=tuple(note for part in parts for note in part.notes),
        weights=_weights(parts),
        read_options=options if all(part.read_options == options for part in parts) else None,
        parts=_files(parts),
    )


def _in_order_of(channels: tuple[str, ...] | None, part: Dataset) -> Dataset:
    """The same channels may stand in another order."""
    own = part.channels
    if not own or not channels or own == channels or sorted(set(own)) != sorted(channels):
        return part
    return replace(part, values=part.values[:, list(map(own.index, channels))], channels=channels)


def _chained(pieces: list[tuple[Any, ...] | None]) -> tuple[Any, ...] | None:
    return None if None in pieces else tuple(chain.from_iterable(filter(None, pieces)))


def _weights(parts: Sequence[Dataset]) -> Array | None:
    if all(part.weights is None for part in parts):
        return None
    return np.concatenate(
        [np.ones(len(p.offsets) - 1, np.int64) if p.weights is None else p.weights for p in parts]
    )


def _files(parts: Sequence[Dataset]) -> tuple[Part, ...]:
    """The span of each file, if all the data came from files."""
    files: list[Part] = []
    for part in parts:
        if part.source is None:
            return ()
        before = files[-1].stop if files else 0
        own = part.parts or [Part(part.source, 0, len(part.offsets) - 1)]
        files += [Part(name, before + start, before + stop) for name, start, stop in own]
    return tuple(files)


def as_whole(data: Dataset, most: int | None = None) -> Dataset | None:
    """One series of floats as symbols, if they are whole and have at `most` so many values."""
    floats = data.values
    if floats.ndim == 2:
        return None
    values, missing = scratch(len(floats), np.int64), scratch(len(floats), bool)
    seen: set[int] = set()
    for start, stop in spans(len(floats), 1 << 14):
        absent = np.isnan(floats[start:stop])
        piece = np.where(absent, 0, floats[start:stop])
        if not ((np.abs(piece) < 2**53) & (np.rint(piece) == piece)).all():
            return None
        values[start:stop], missing[start:stop] = piece, absent
        if most is not None:
            seen.update(np.unique(piece[~absent]).tolist())
            if len(seen) > most:
                return None
    return replace(data, values=values, missing=missing if missing.any() else None)


def _characters(text: str) -> Array:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<U1")


def _from_array(data: Any, traces: bool) -> Dataset:
    if isinstance(data, np.ma.MaskedArray) and np.ma.is_masked(data):
        if data.dtype.kind == "f" or data.ndim > 1:
            return _from_array(np.ma.filled(data.astype(np.float64), np.nan), traces)
        return Dataset(np.asarray(data), missing=np.ma.getmaskarray(data))
    columns = list(getattr(data, "columns", ()))
    if len(columns) == 1:
        return replace(_from_array(data[columns[0]], traces), channels=(str(columns[0]),))
    values = np.asarray(data)
    if values.dtype == np.longdouble:
        values = values.astype(np.float64)
    if values.dtype.kind == "S":
        values = np.strings.decode(values, "latin-1")
    if values.ndim == 2 and traces:
        return _from_items(list(values), traces)
    if values.ndim > 2:
        raise DataError(f"The data has {values.ndim} dimensions.", "Give samples by channels.")
    if values.shape[1:] == (0,):
        raise DataError("The data has no columns.", "Give samples by channels.")
    if values.ndim == 2 and values.shape[1] != 1:
        return Dataset(_channels(values), channels=tuple(map(str, columns)) or None)
    values = values.reshape(-1)
    declared = str(getattr(data, "dtype", "")).lower()
    if values.dtype.kind in "fO" and hasattr(data, "to_list") and "float" not in declared:
        # As arrays, pandas and Polars hand over whole numbers with missing values as floats.
        return _from_items(data.to_list(), traces)
    if values.dtype.kind == "f" and hasattr(data, "isna") and data.isna().any():
        # pandas turns whole numbers into floats as soon as one is missing.
        return as_whole(Dataset(values), MAX_PLAIN_INTEGERS) or Dataset(values)
    if values.dtype.kind in "OT":
        return _from_items(values.tolist(), traces)
    if values.dtype.kind not in "biufU":
        raise DataError(f"Values of type {values.dtype} are no symbols or signal.", _KINDS)
    if values.dtype.kind == "U" and traces:
        return _from_items(values.tolist(), traces)
    return Dataset(values)


def _channels(values: Array) -> Array:
    if values.dtype.kind in "biuf":
        return values
    flat = _flat(values.ravel().tolist())
    if flat.values.dtype.kind not in "biuf":
        raise DataError(
            f"The data has {values.shape[1]} columns, and not all hold numbers.",
            "Pass one column of symbols, or only the numeric channels.",
        )
    numbers = flat.values if flat.missing is None else np.where(flat.missing, np.nan, flat.values)
    return numbers.reshape(values.shape)


def _is_sequence(kind: type) -> bool:
    return hasattr(kind, "__len__") and not issubclass(kind, str | bytes | np.generic)


def _from_items(items: list[Any], traces: bool) -> Dataset:
    types = set(map(type, items))
    if np.ndarray in types and all(getattr(item, "ndim", 1) == 0 for item in items):
        return _flat([item.item() for item in items])
    if traces and types and all(issubclass(kind, str) for kind in types):
        return Dataset(_characters("".join(items)), _bounds(items))
    nested = {kind for kind in types if _is_sequence(kind)}
    if not nested:
        return _flat(items, types)
    if any(not issubclass(kind, str) for kind in types - nested):
        raise DataError("The data mixes sequences with single values.", _KINDS)
    if not types <= {list, tuple}:
        return joined([as_dataset(item) for item in items])
    flat = _flat(list(chain.from_iterable(items)))
    if flat.is_signal and not traces and len(items) > 1 and len(set(map(len, items))) == 1:
        raise DataError(
            f"{len(items):,} lists of {len(items[0]):,} floats could be several sequences, "
            "or samples by channels.",
            "Pass a list of arrays for sequences, or one 2-D array for channels.",
        )
    return Dataset(flat.values, _bounds(items), missing=flat.missing)


def _bounds(sequences: list[Any]) -> Array:
    return np.cumsum([0, *map(len, sequences)])


def _is_missing(value: Any) -> bool:
    return value is None or type(value).__name__ in ("NAType", "MaskedConstant") or value != value


def _flat(items: list[Any], types: set[type] | None = None) -> Dataset:
    types = set(map(type, items)) if types is None else types
    if any(map(_is_sequence, types)):
        raise DataError("The data is nested more than two levels deep.", _KINDS)
    missing = None
    if not types <= {int, str, bool} and types != {float}:
        missing = np.fromiter(map(_is_missing, items), bool, len(items))
        present = [item for item, absent in zip(items, missing, strict=True) if not absent]
        types = set(map(type, present))
        filler = present[0] if present else 0
        items = [filler if absent else item for item, absent in zip(items, missing, strict=True)]
    values = _typed(items, types)
    if missing is None or not missing.any():
        return Dataset(values)
    if values.dtype.kind == "f":
        return Dataset(np.where(missing, np.nan, values))
    return Dataset(values, missing=missing)


def _typed(items: list[Any], types: set[type]) -> Array:
    if types and all(issubclass(kind, bool | np.bool_) for kind in types):
        return np.array(items, bool)
    if all(issubclass(kind, Integral) for kind in types):
        try:
            return np.fromiter(items, np.int64, len(items))
        except OverflowError:
            return np.array(items, object)
    if all(issubclass(kind, Real) for kind in types):
        return np.fromiter(items, np.float64, len(items))
    for kind in types:
        if not issubclass(kind, str | Integral):
            raise DataError(
                f"The data has a value of type {kind.__name__} among its symbols.",
                "Symbols are text, whole numbers or booleans; a signal is numbers alone.",
            )
    return np.fromiter(items, object, len(items))
