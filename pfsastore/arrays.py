"""Array types and small helpers that every layer shares."""

import os
import tempfile
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from pfsastore.errors import LimitError

Array = NDArray[Any]
Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

PIECE = 1 << 22  # values handled at a time, which bounds temporary arrays and the wait for Ctrl-C
_IN_MEMORY = 1 << 27  # bytes; a few vectors of this size leave a billion symbols within 1 GB


def frozen(values: Any, dtype: DTypeLike) -> Array:
    """A copy that cannot be made writable again, since its memory is a bytes object."""
    array = np.asarray(values, dtype=dtype)
    return np.frombuffer(array.tobytes(), dtype=dtype).reshape(array.shape)


def spans(length: int, size: int = PIECE) -> Iterator[tuple[int, int]]:
    """Start and stop of each consecutive piece of a range."""
    return ((start, min(start + size, length)) for start in range(0, length, size))


def scratch(length: int, dtype: DTypeLike) -> Array:
    """An uninitialised vector. A large one lives in an unnamed temporary file, not in memory."""
    if length * np.dtype(dtype).itemsize <= _IN_MEMORY:
        return np.empty(length, dtype)
    size = length * np.dtype(dtype).itemsize
    with tempfile.TemporaryFile() as file:
        try:  # A mapped page that finds the disk full kills the process, so take the room first.
            for start, stop in spans(size):
                _reserve(file.fileno(), start, stop - start)
        except OSError as error:
            raise LimitError(
                f"The data needs {size >> 20:,} MB in {tempfile.gettempdir()}: {error.strerror}.",
                "Make room there, or set TMPDIR to a folder that has it.",
            ) from None
        return np.asarray(np.memmap(file, dtype=dtype, mode="w+", shape=(length,)))


def _write_zeros(descriptor: int, start: int, size: int) -> None:
    os.write(descriptor, bytes(size))


_reserve = getattr(os, "posix_fallocate", _write_zeros)


def readonly(array: Array) -> Array:
    """A contiguous read-only view. Numba compiles anew for each mix of array flags."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view
