"""Build arrays of any length in bounded memory."""

import tempfile
from collections.abc import Callable
from typing import IO

import numpy as np
from numpy.typing import DTypeLike

from pfsastore.arrays import Array, scratch, spans

HELD = 1 << 26  # bytes kept in memory before they go to a temporary file


class Spool:
    """An array that grows by pieces, and takes the widest of their types."""

    def __init__(self, dtype: DTypeLike = np.int8) -> None:
        self.dtype, self.length, self._held = np.dtype(dtype), 0, bytearray()
        self._file: IO[bytes] | None = None

    def add(self, piece: Array) -> None:
        if (wider := np.promote_types(self.dtype, piece.dtype)) != self.dtype:
            earlier = self.array()
            self.dtype, self.length, self._held, self._file = wider, 0, bytearray(), None
            for start, stop in spans(len(earlier)):
                self.add(earlier[start:stop])
        self.length += len(piece)
        raw = np.ascontiguousarray(piece, self.dtype).view(np.uint8).data
        if self._file is None and self.length * self.dtype.itemsize > HELD:
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
            self._file.write(self._held)
            self._held = bytearray()
        (self._file.write if self._file else self._held.extend)(raw)

    def array(self) -> Array:
        """All the pieces, memory-mapped if large. Ask once, after the last."""
        if self._file is None:
            return np.frombuffer(self._held, self.dtype)
        with self._file as file:
            return np.asarray(np.memmap(file, self.dtype, "r+"))


def mapped(function: Callable[..., Array], dtype: DTypeLike, first: Array, *more: Array) -> Array:
    """`function` of these arrays, worked out a piece at a time."""
    whole = scratch(first.size, dtype).reshape(first.shape)
    for start, stop in spans(len(first)):
        whole[start:stop] = function(*(array[start:stop] for array in (first, *more)))
    return whole


def narrowed(integers: Array) -> Array:
    """Whole numbers in the smallest signed type that holds them."""
    reach = max(int(integers.max(initial=0)), -int(integers.min(initial=0)))
    return integers.astype(np.min_scalar_type(-reach - 1) if reach < 2**31 else np.int64)


def stacked(columns: list[Array]) -> Array:
    """One signal as it is, or several as samples by channels."""
    if len(columns) == 1:
        return columns[0]
    whole = scratch(len(columns) * len(columns[0]), np.float64).reshape(-1, len(columns))
    for position, column in enumerate(columns):
        whole[:, position] = column
    return whole
