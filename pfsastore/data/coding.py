"""Find the symbols that a dataset holds, and give each its code."""

import hashlib
import json
from typing import Any

import numpy as np

from pfsastore.arrays import Array, scratch, spans
from pfsastore.data.alphabet import END, Alphabet, in_order, to_plain
from pfsastore.data.dataset import Dataset
from pfsastore.data.symbols import GAP, Symbols, code_type
from pfsastore.errors import DataError, option
from pfsastore.limits import MAX_PLAIN_INTEGERS, MAX_SYMBOLS, check_alphabet_size

_CACHED = 1 << 16  # values that stay in the processor's cache over a few passes


def to_symbols(dataset: Dataset, traces: bool = False) -> Symbols:
    """The dataset in its own sorted alphabet. Floats are taken only if they are whole."""
    codes, alphabet = _factorize(dataset)
    alphabet = (*alphabet, END) if traces else alphabet
    return Symbols.join(codes, dataset.offsets, alphabet, weights=dataset.weights)


def digest(dataset: Dataset, symbols: Symbols | None = None) -> str:
    """SHA-256 of the values, the breaks between sequences and any weights, whatever held them.

    `symbols` is `to_symbols(dataset)`, for a caller that has it. Without it the values are
    hashed as a signal.
    """
    sha = hashlib.sha256(dataset.offsets.astype("<i8").tobytes())
    if dataset.weights is not None:
        sha.update(b"weights" + dataset.weights.astype("<i8").tobytes())
    if symbols is not None:
        sha.update(json.dumps(to_plain(symbols.alphabet)).encode())
        for start, stop in spans(len(symbols)):
            sha.update(symbols.codes[start:stop].data)
        return sha.hexdigest()
    sha.update(str(dataset.values.shape[1:]).encode())
    for start, stop in spans(len(dataset.values), _CACHED):
        piece = dataset.values[start:stop].astype("<f8", order="C")
        piece += 0.0  # one spelling for zero, and below for NaN
        piece[np.isnan(piece)] = np.nan
        if dataset.missing is not None:
            piece[dataset.missing[start:stop]] = np.nan
        sha.update(piece.data)
    return sha.hexdigest()


def ambiguous_integers() -> DataError:
    return DataError(
        f"The data has more than {MAX_PLAIN_INTEGERS} different whole numbers, which could be a "
        "sensor's raw counts or symbols.",
        (
            "For a signal give "
            + option("symbolizer")
            + ", such as quantile cells. For symbols list them in "
            + option("alphabet")
            + f", up to the limit of {MAX_SYMBOLS:,}."
        ),
    )


def _factorize(dataset: Dataset) -> tuple[Array, Alphabet]:
    values, missing = dataset.values, dataset.missing
    if dataset.is_signal:
        values, missing = _whole_numbers(values)
    if missing is not None and missing.any():
        present, alphabet = _factorize(Dataset(values[~missing]))
        codes = np.full(len(values), GAP, present.dtype)
        codes[~missing] = present
        return codes, alphabet
    if not len(values):
        return np.empty(0, np.int8), ()
    if values.dtype.kind == "b":
        codes, numbers = _integers(values.view(np.uint8))
        return codes, tuple(map(bool, numbers))
    if values.dtype == "<U1":
        codes, numbers = _integers(values.view(np.uint32))
        return codes, tuple(chr(number) if number else "" for number in numbers)
    if values.dtype.kind in "iu":
        codes, numbers = _integers(values)
        return codes, tuple(numbers)
    return _objects(values)


def _whole_numbers(values: Array) -> tuple[Array, Array]:
    missing = np.isnan(values)
    filled = np.where(missing, 0, values)
    if values.ndim == 2 or not (np.abs(filled) < 2**53).all() or (filled % 1).any():
        raise DataError(
            "The data is a signal, where symbols are needed.",
            "Give symbols, or use a model that has a symbolizer.",
        )
    return filled.astype(np.int64), missing


def _objects(values: Array) -> tuple[Array, Alphabet]:
    distinct: set[Any] = set()
    for start, stop in spans(len(values), _CACHED):
        distinct.update(values[start:stop].tolist())
        check_alphabet_size(len(distinct))
    alphabet = in_order(s.item() if isinstance(s, np.generic) else s for s in distinct)
    code_of = {symbol: code for code, symbol in enumerate(alphabet)}.__getitem__
    codes = scratch(len(values), code_type(len(alphabet)))
    for start, stop in spans(len(values), _CACHED):
        piece = values[start:stop].tolist()
        codes[start:stop] = np.fromiter(map(code_of, piece), codes.dtype, len(piece))
    return codes, alphabet


def _integers(values: Array) -> tuple[Array, list[int]]:
    """Codes and distinct values. Values within a range of 64, the usual case, take one pass."""
    from pfsastore.data.narrowing import narrow

    found = narrow(values)
    if found is not None:
        return found
    distinct = values[:0]
    for start, stop in spans(len(values), _CACHED):
        distinct = np.union1d(distinct, values[start:stop])
        if len(distinct) > MAX_SYMBOLS:
            raise ambiguous_integers()
    codes = scratch(len(values), code_type(len(distinct)))
    for start, stop in spans(len(values), _CACHED):
        codes[start:stop] = np.searchsorted(distinct, values[start:stop])
    return codes, distinct.tolist()
