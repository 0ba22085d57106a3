"""Build arrays of any length in bounded memory."""

import tempfile
from collections.abc import Callable, Iterator
from typing import IO

import numpy as np
from numpy.typing import DTypeLike

from pfsastore.arrays import Array, scratch, spans

HELD = 1 << 26  # bytes kept in memory before the pieces go to a temporary file


class Spool:
    """Pieces of one array, in order. They may differ in type."""

    def __init__(self) -> None:
        self.length = self.size = 0
        self.types: list[np.dtype] = []
        self._held: list[Array] = []
        self._file: IO[bytes] | None = None

    def add(self, piece: Array) -> None:
        self.length, self.size = self.length + len(piece), self.size + piece.nbytes
        self.types.append(piece.dtype)
        if self.size <= HELD:
            self._held.append(piece)
        else:
            self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
            np.save(self._file, piece)

    def array(self, dtype: DTypeLike | None = None, table: Array | None = None) -> Array:
        """All the pieces, memory-mapped if large. With `table`, they are positions in it."""
        if dtype is None:
            dtype = np.result_type(*set(self.types) or [np.int8]) if table is None else table.dtype
        whole = np.empty(self.length, object) if dtype == "O" else scratch(self.length, dtype)
        start = 0
        for piece in self._pieces():
            whole[start : start + len(piece)] = piece if table is None else table[piece]
            start += len(piece)
        return whole

    def _pieces(self) -> Iterator[Array]:
        yield from self._held
        if self._file is not None:
            with self._file as file:
                file.seek(0)
                yield from (np.load(file) for _ in self.types[len(self._held) :])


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
