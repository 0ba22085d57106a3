"""Read a pipe as it arrives: a sample, a symbol or an event on each line."""

import io
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from pfsastore.data.alphabet import END, are_characters
from pfsastore.errors import DataError, option
from pfsastore.formats.read.files import REENCODE
from pfsastore.formats.read.request import Request, find, shown
from pfsastore.formats.read.spelling import MISSING, kind_of
from pfsastore.formats.read.table_layout import NO_SEPARATOR, find_separator, split
from pfsastore.model.model import Model

_BLOCK = 1 << 16  # what a pipe holds


def arriving(stream: io.BufferedIOBase, encoding: str) -> Iterator[list[str]]:
    """The whole lines that have come, each time that any have."""
    rest = b""
    while (block := stream.read1(_BLOCK)) or rest:
        whole, mark, rest = (rest + (block or b"\n")).rpartition(b"\n")
        try:
            lines = whole.decode(encoding).removeprefix("\ufeff").split("\n")
        except (LookupError, UnicodeError):
            raise DataError("The input is in another encoding.", REENCODE) from None
        if mark:
            yield lines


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
        self._symbols = {str(s): s for s in model.machine.alphabet if s is not END}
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
        if not (text := line.strip()):
            return [END] if self._model.machine.traces else []
        if not self._signal and not self._columns:
            names = list(text) if self._spelt and text not in self._symbols else [text]
            return [self._symbols.get(name, name) for name in names]
        self._separator = self._separator or find_separator([line], Request(), spaces=True)
        cells = split([line], self._separator or NO_SEPARATOR, trim=False)[0]
        if not self._places and self._choose(cells):
            return []
        try:
            chosen = [cells[place] for place in self._places]
            if self._signal:
                return [[np.nan if cell.lower() in MISSING else float(cell) for cell in chosen]]
        except (IndexError, ValueError):
            hint = "Give numbers in the columns of the first line."
            raise DataError(f"The line {shown(text)} is not a sample.", hint) from None
        return [self._symbols.get(chosen[0], chosen[0] or None)]

    def _choose(self, cells: list[str]) -> bool:
        """Choose the columns by the first line, and say whether it is a header."""
        are_numbers = [kind_of(cell) == "number" or cell.lower() == "nan" for cell in cells]
        header, names = self._signal and not any(are_numbers), self._columns
        own = self._model.calibration.get("signal", {}).get("channels") or []
        if not names and header and (len(own) > 1 or set(own) <= set(cells)):
            names = own
        header = header or not all(name.isdecimal() for name in names)
        timed = len(cells) == self._width + 1 and not are_numbers[0]
        places = [find(name, cells) if header else int(name) for name in names]
        self._places = places or list(range(timed, len(cells)))
        if len(self._places) != self._width:
            cause = f"The first line has {len(self._places)} values; the model takes {self._width}."
            raise DataError(cause, "Choose them with " + option("column") + ".")
        return header
