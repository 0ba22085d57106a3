"""Read a pipe as it arrives: a sample, a symbol or an event on each line."""

import csv
import io
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from pfsastore.data.alphabet import END, are_characters
from pfsastore.errors import DataError, option
from pfsastore.model.model import Model

_BLOCK = 1 << 16  # what a pipe holds
_MISSING = {"", "na", "n/a", "null", "none"}


def arriving(stream: io.BufferedIOBase, encoding: str) -> Iterator[list[str]]:
    """The whole lines that have come, each time that any have."""
    rest = b""
    while block := stream.read1(_BLOCK):
        whole, mark, rest = (rest + block).rpartition(b"\n")
        if mark:
            yield _decoded(whole, encoding)
    if rest:
        yield _decoded(rest, encoding)


def _decoded(lines: bytes, encoding: str) -> list[str]:
    try:
        return [line.strip("\r\ufeff") for line in lines.decode(encoding).split("\n")]
    except (LookupError, UnicodeError) as error:
        raise DataError(
            f"The input is not text ({error}).", "Give " + option("encoding") + "."
        ) from None


class Lines:
    """Turns lines into what a monitor takes. The first may name the columns.

    `columns` are names or positions. Left out, they are the model's channels if the header names
    them, and else all cells, less a first one that is a time.
    """

    def __init__(
        self, model: Model, n_channels: int, columns: Sequence[str], separator: str | None
    ) -> None:
        self._model, self._width = model, max(n_channels, 1)
        self._signal = model.symbolizer is not None
        self._columns, self._places = list(columns), list[int]()
        self._separator = "\t" if separator == "tab" else separator
        self._symbols = {
            str(symbol): symbol for symbol in model.machine.alphabet if symbol is not END
        }
        self._spelt = are_characters(model.machine.alphabet[: len(self._symbols)])

    def pieces(self, lines: list[str]) -> Iterator[Any]:
        """The values of these lines. Those before a line that cannot be read come first."""
        values: list[Any] = []
        try:
            for line in lines:
                values += self._values(line)
        except DataError:
            yield from self._piece(values)
            raise
        yield from self._piece(values)

    def _piece(self, values: list[Any]) -> Iterator[Any]:
        if values and self._signal:
            yield np.array(values) if self._width > 1 else np.array(values)[:, 0]
        elif values:
            yield values

    def _values(self, line: str) -> list[Any]:
        if not line.strip():
            return [END] if self._model.machine.traces else []
        if not self._signal and not self._columns:
            names = (
                list(line.strip())
                if self._spelt and line.strip() not in self._symbols
                else [line.strip()]
            )
            return [self._symbols.get(name, name) for name in names]
        self._separator = self._separator or next((mark for mark in "\t;," if mark in line), None)
        cells = (
            next(csv.reader([line], delimiter=self._separator)) if self._separator else line.split()
        )
        cells = [cell.strip() for cell in cells]
        if not self._places and self._choose(cells):
            return []
        try:
            chosen = [cells[place] for place in self._places]
            if self._signal:
                return [[_number(cell) for cell in chosen]]
        except (IndexError, ValueError):
            raise DataError(
                f"The line {line[:80]!r} is not a sample.",
                "Give numbers in the columns of the first line.",
            ) from None
        return [self._symbols.get(chosen[0], chosen[0] or None)]

    def _choose(self, cells: list[str]) -> bool:
        """Choose the columns by the first line, and say whether it is a header."""
        header = self._signal and not any(map(_is_number, cells))
        own = self._model.calibration.get("signal", {}).get("channels") or []
        names = self._columns or (
            own if header and (len(own) > 1 or set(own) <= set(cells)) else []
        )
        by_name = header or not all(name.isdecimal() for name in names)
        for name in names:
            if not name.isdecimal() and name not in cells:
                raise DataError(
                    f"The first line has no column {name!r}.",
                    "Begin with a header, or give " + option("column") + " a position.",
                )
            self._places.append(cells.index(name) if by_name and name in cells else int(name))
        if not names:
            timed = len(cells) == self._width + 1 and not _is_number(cells[0])
            self._places = list(range(timed, len(cells)))
        if len(self._places) != self._width:
            raise DataError(
                f"The first line has {len(self._places)} values; the model takes {self._width}.",
                "Choose them with " + option("column") + ".",
            )
        return by_name


def _number(cell: str) -> float:
    return math.nan if cell.lower() in _MISSING else float(cell)


def _is_number(cell: str) -> bool:
    try:
        float(cell)
    except ValueError:
        return False
    return True
