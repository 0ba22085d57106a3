"""Tables with a whole sequence in each row or in each cell, and its id, label or weight beside."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from pfsastore.arrays import Array, Ints, spans
from pfsastore.data.dataset import Dataset
from pfsastore.errors import DataError, LimitError, option
from pfsastore.formats.read.columns import Cells, Numbers, as_codes, text_of, words_of
from pfsastore.formats.read.files import File, no_data
from pfsastore.formats.read.lines import Sequences, numbered_lines, split_lines
from pfsastore.formats.read.plain import id_or_label, word_separator
from pfsastore.formats.read.request import Request, find, folded, positions, shown
from pfsastore.formats.read.spelling import kind_of, number
from pfsastore.formats.read.table_layout import Row, find_separator, split

Rows = tuple[Ints, Sequence[Sequence[Any]]]
"""The numbers of some rows, and their cells."""

_JUDGED = 200  # rows that show the header, the ids and the labels
_MOST_EVENTS = 2**53  # counts are added as floats, which are exact up to here


class Beside:
    """The id, label and weight of each sequence."""

    def __init__(self, request: Request, names: Sequence[str]) -> None:
        asked = {"id": request.case, "label": request.labels, "weight": request.weight}
        self.places = {role: find(name, names) for role, name in asked.items() if name is not None}
        self.texts: dict[str, list[str]] = {}
        self.weights = Numbers(" that give the weights", Request(decimal=request.decimal))
        self.rows: list[Ints] = []

    def add(self, cells_at: Callable[[int], Cells], rows: Ints) -> None:
        self.rows.append(rows)
        for role, place in self.places.items():
            if role == "weight":
                self.weights.add(cells_at(place), rows)
            else:
                words, codes = words_of(cells_at(place), rows)
                words = list(map(_as_label, words)) if role == "label" else words
                self.texts.setdefault(role, []).extend(words[code] for code in codes.tolist())

    def finish(self, data: Dataset) -> Dataset:
        ids, labels = (tuple(self.texts.get(role, ())) or None for role in ("id", "label"))
        data = replace(data, case_ids=ids, labels=labels)
        if "weight" not in self.places:
            return data
        read = self.weights.finish(narrow=False)
        weights = read.values if read.missing is None else np.where(read.missing, -1, read.values)
        if len(wrong := np.flatnonzero(~((weights >= 0) & (np.floor(weights) == weights)))):
            raise DataError(
                f"The weight in row {np.concatenate(self.rows)[wrong[0]]:,} is no count.",
                "Give how often each sequence occurred: a whole number, from 0.",
            )
        if weights @ (np.diff(data.offsets) + 1.0) > _MOST_EVENTS:
            raise LimitError(
                f"The weights make more than {_MOST_EVENTS:,} events.", "Scale them down."
            )
        if not weights.any():
            raise DataError("Every weight is 0.", "Check the column of weights.")
        data = replace(data, weights=weights.astype(np.int64))
        return (
            data if weights.all() else replace(data.take(np.flatnonzero(weights)), notes=data.notes)
        )


def _as_label(word: str) -> str:
    """NumPy saves the class 2 as 2.000e+00."""
    value = number(word, ".")
    return f"{value:.0f}" if isinstance(value, float) and value.is_integer() else word


class Paths(Sequences):
    """Gathers a trace from each cell, which holds its text or a list."""

    def add_cells(self, cells: list[Any], rows: Ints) -> None:
        if any(isinstance(cell, list) for cell in cells):
            lengths = np.array([len(cell or ()) for cell in cells], np.int64)
            self.add(list(chain.from_iterable(filter(None, cells))), lengths, rows)
        else:
            separator = word_separator([], self.request)
            self.add(*split_lines(list(map(text_of, cells)), separator), rows)


def read_text_rows(file: File, request: Request) -> Dataset:
    lines = file.lines
    separator = find_separator(lines, request, spaces=True) or " "
    batches = (with_cells(rows, split(lines, separator)) for rows, lines in numbered_lines(file))
    return read_rows(batches, replace(request, separator=separator))


def with_cells(numbers: Ints, rows: Sequence[Sequence[Any]]) -> Rows:
    filled = [i for i, row in enumerate(rows) if any(cell is not None for cell in row)]
    return numbers[filled], [rows[i] for i in filled]


def read_matrix(matrix: Array, request: Request) -> Dataset:
    if matrix.ndim > 2:
        raise DataError(f"The array has {matrix.ndim} dimensions.", "Give a sequence in each row.")
    pieces = spans(len(matrix), (1 << 20) // max(matrix.shape[1], 1) + 1)
    batches = ((np.arange(a, b) + 1, matrix[a:b].tolist()) for a, b in pieces)
    return read_rows(batches, request, list(map(str, range(matrix.shape[1]))))


def read_rows(batches: Iterable[Rows], request: Request, names: Sequence[str] = ()) -> Dataset:
    """A sequence from each row, without the empty cells at its end. `names` is a known header."""
    batches = iter(batches)
    numbers, rows = next(batches, (np.empty(0, np.int64), []))
    first = [_trimmed(list(map(text_of, row))) for row in rows[:_JUDGED]]
    notes = ["Took each row as a sequence."]
    header = None if names else _header(first, request)
    if header is not None:
        heading = list(rows[header])
        notes.append(f"Took row {numbers[header]:,} as the header.")
        names, first = first[header], first[header + 1 :]
        numbers, rows = numbers[header + 1 :], rows[header + 1 :]
    if not any(first):
        raise no_data()
    width = max(map(len, rows))
    numbered = [i for i, name in enumerate(names) if re.search(r"\d", name)]
    names = [*names, *map(str, range(len(names), width))]
    beside, chosen = Beside(request, names), positions(request.column, names)
    if not request.column:
        notes += _set_aside(first, beside, width)
        others = set(range(len(names))).difference(numbered, beside.places.values())
        if len(numbered) > 1 and others:
            span = f"{names[numbered[0]]}..{names[numbered[-1]]}"
            raise DataError(
                f"Column {shown(names[min(others)])} may be no part of the sequences.",
                "Give " + option("column", span) + ", or " + option("column", "*") + " for all.",
            )
    # Without a last column, a sequence runs to the end of its row, however long.
    is_open = not chosen or str(request.column[-1]).endswith("..")
    chosen = [i for i in chosen or range(len(names)) if i not in beside.places.values()]
    sequences = Sequences(request)
    for numbers, rows in chain([(numbers, rows)], batches):  # noqa: B020
        if header is not None:  # it may come again, as in files that were put end to end
            kept = [i for i, row in enumerate(rows) if list(row) != heading]
            numbers, rows = numbers[kept], [rows[i] for i in kept]
        picked = [_trimmed(_picked(row, chosen, len(names) if is_open else None)) for row in rows]
        lengths = np.array(list(map(len, picked)), np.int64)
        sequences.add(list(chain.from_iterable(picked)), lengths, numbers)
        beside.add(partial(_column, rows), numbers)
    data = as_codes(sequences.finish(), request)
    return beside.finish(replace(data, traces=request.traces, notes=(*notes, *data.notes)))


def _column(rows: Sequence[Sequence[Any]], i: int) -> list[Any]:
    return [row[i] if i < len(row) else None for row in rows]


def _picked(row: Sequence[Any], chosen: list[int], rest: int | None) -> list[Any]:
    """The chosen cells, and all from `rest` on."""
    if rest is None:
        return [row[i] if i < len(row) else None for i in chosen]
    return [*(row[i] for i in chosen[: len(row)] if i < len(row)), *row[rest:]]


def _trimmed(cells: list[Any]) -> list[Any]:
    while cells and text_of(cells[-1]) in ("", "nan", "NaN"):
        cells.pop()
    return cells


def _header(rows: list[Row], request: Request) -> int | None:
    """The row with the names asked for; else the first full one, if its cells are no data."""
    if request.header is False or not rows:
        return None
    asked = (part for name in request.names for part in str(name).split(".."))
    wanted = {folded(part) for part in asked if part and not part.isdecimal()}
    for i, row in enumerate(rows if wanted else ()):
        if wanted <= set(map(folded, row)):
            return i
    place = next((i for i, row in enumerate(rows) if len(row) > 1), 0)  # past any title
    names, later = rows[place][1:], {c for row in rows[place:] if row != rows[place] for c in row}
    if names and all(map(str.isdecimal, names)):  # years, or positions
        is_header = set(np.diff(list(map(int, names)))) == {1} and not later.issuperset(names)
    else:
        are_words = all(kind_of(name) in ("text", "time") for name in names)
        is_header = are_words and len(set(names)) == len(names) and later.isdisjoint(names)
    is_full = bool(later) and len(names) + 1 >= max(map(len, rows))
    return place if request.header or (is_header and is_full) else None


def _set_aside(rows: list[Row], beside: Beside, width: int) -> list[str]:
    """Take a first or last column that looks like ids or labels as that, and say so."""
    notes: list[str] = []
    for place, end in ((0, 0), (width - 1, -1)):
        is_even = place == 0 or all(len(row) == width for row in rows)
        role = id_or_label(rows, end) if is_even and place not in beside.places.values() else None
        if role is not None and role not in beside.places:
            beside.places[role] = place
            which = "last" if end else "first"
            advice = "; " + option("column", "*") + " takes every cell as data."
            notes.append(
                f"Took the {which} cell, such as {shown(rows[0][end])}, as the {role}" + advice
            )
    return notes
