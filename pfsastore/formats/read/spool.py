"""Collect an array of unknown length in bounded memory."""

import tempfile
from collections.abc import Iterator
from typing import IO

import numpy as np
from numpy.typing import DTypeLike

from pfsastore.arrays import Array, scratch

HELD = 1 << 26  # bytes kept in memory before the pieces go to a temporary file


class Spool:
    """Pieces of one array, in order. They may differ in type."""

    def __init__(self) -> None:
        self.length = self._bytes = 0
        self._held: list[Array] = []
        self._file: IO[bytes] | None = None
        self._written: list[tuple[np.dtype, int]] = []

    @property
    def is_large(self) -> bool:
        return self._file is not None

    @property
    def dtype(self) -> np.dtype:
        """The type that holds every piece."""
        types = {dtype for dtype, _ in self._written} | {piece.dtype for piece in self._held}
        return np.result_type(*types or [np.int8])

    def add(self, piece: Array) -> None:
        self.length += len(piece)
        self._held.append(piece)
        self._bytes += piece.nbytes
        if self._bytes > HELD:
            self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
            for held in self._held:
                self._file.write(np.ascontiguousarray(held).view(np.uint8).data)
                self._written.append((held.dtype, held.nbytes))
            self._held, self._bytes = [], 0

    def array(self, dtype: DTypeLike | None = None, table: Array | None = None) -> Array:
        """All the pieces, memory-mapped if large. With `table`, they are positions in it."""
        dtype = table.dtype if table is not None else self.dtype if dtype is None else dtype
        whole = np.empty(self.length, object) if dtype == "O" else scratch(self.length, dtype)
        start = 0
        for piece in self._pieces():
            whole[start : start + len(piece)] = piece if table is None else table[piece]
            start += len(piece)
        return whole

    def close(self) -> None:
        if self._file is not None:
            self._file.close()

    def _pieces(self) -> Iterator[Array]:
        if self._file is not None:
            with self._file as file:
                file.seek(0)
                yield from (np.frombuffer(file.read(size), dtype) for dtype, size in self._written)
        yield from self._held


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
