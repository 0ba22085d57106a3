"""Tables with a whole sequence in each row or in each cell, and its id, label or weight beside."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from pfsastore.arrays import Ints
from pfsastore.data.dataset import Dataset
from pfsastore.errors import DataError, LimitError, option
from pfsastore.formats.read import columns
from pfsastore.formats.read.columns import Cells, Numbers, text_of
from pfsastore.formats.read.files import no_data
from pfsastore.formats.read.plain import id_or_label, word_separator
from pfsastore.formats.read.request import Request, doubt, find, folded, positions, shown
from pfsastore.formats.read.spelling import TOTAL, kind_of, number
from pfsastore.formats.read.table_layout import NO_SEPARATOR, Row, named_header, split

Rows = Sequence[Sequence[Any]]
Batches = Iterable[tuple[Ints, Rows]]
"""The numbers of some rows, and their cells."""

_JUDGED = 200  # rows that show the header, the ids and the labels
_ROLE_NAME = re.compile(r"(?P<id>(.* )?id|case)|(?P<label>label|class)")
_MOST_EVENTS = 2**53  # counts are added as floats, which are exact up to here


def split_lines(lines: list[str], separator: str) -> tuple[Cells, Ints]:
    """The words of all these lines, and how many each line has."""
    if not separator:
        return _flattened(lines)
    text = "\n".join(lines)
    if '"' in text and len(separator) == 1:
        lines, separator = list(map(NO_SEPARATOR.join, split(lines, separator))), NO_SEPARATOR
    elif separator == " ":
        if any(blank in text for blank in ("  ", "\t", "\u00a0", "\n ")) or text[:1] == " ":
            lines = [" ".join(line.split()) for line in lines]
    elif len(separator) == 1:
        lines = [line.rstrip(separator + " ") for line in lines]
    lengths = np.array([line.count(separator) + 1 if line else 0 for line in lines], np.int64)
    return columns.split_cells(separator.join(filter(None, lines)), separator), lengths


def _flattened(sequences: Rows) -> tuple[Cells, Ints]:
    return list(chain.from_iterable(sequences)), np.array(list(map(len, sequences)), np.int64)


def beside(request: Request, names: Sequence[str]) -> dict[str, int]:
    """The columns that were named for the id, the label and the weight of each sequence."""
    asked = {"id": request.case, "label": request.labels, "weight": request.weight}
    return {role: find(name, names) for role, name in asked.items() if name is not None}


def read_paths(batches: Batches, request: Request, place: int, roles: dict[str, int]) -> Dataset:
    """A trace from each cell of one column, which holds its text or a list."""

    def events(rows: Rows) -> tuple[Cells, Ints]:
        cells = [row[place] for row in rows]
        if list in map(type, cells):
            return _flattened([cell or () for cell in cells])
        return split_lines(list(map(text_of, cells)), word_separator([], request))

    return replace(_sequences(batches, request, events, roles), traces=True)


def read_rows(batches: Batches, request: Request, names: Sequence[str] = ()) -> Dataset:
    """A sequence from each row, without the empty cells at its end. `names` is a known header."""
    batches = iter(batches) if names else (_kept(*batch, _has_cells) for batch in batches)
    numbers, rows = next(batches, (np.empty(0, np.int64), []))
    first = [_trimmed(list(map(text_of, row))) for row in rows[:_JUDGED]]
    batches, notes = chain([(numbers, rows)], batches), ["Took each row as a sequence."]
    if not names and (header := _header(first, request)) is not None:
        notes.append(f"Took row {numbers[header]:,} as the header.")
        heading, names, first = rows[header], first[header], first[header + 1 :]
        next(batches)
        batches = chain([(numbers[header:], rows := rows[header:])], batches)
        batches = (_kept(*batch, lambda row: _is_data(row, heading)) for batch in batches)
    if not any(first):
        raise no_data()
    width = max(map(len, rows))
    steps = [i for i, name in enumerate(names) if re.search(r"\d", name)]
    names = [*names, *map(str, range(len(names), width))]
    roles, chosen = beside(request, names), positions(request.column, names)
    if not request.column:
        notes += _set_aside(first, names[:width], roles)
        if len(steps) > 1 and (others := set(range(len(names))).difference(steps, roles.values())):
            cause = f"Column {shown(names[min(others)])} may be no part of the sequences."
            span = option("column", f"{names[steps[0]]}..{names[steps[-1]]}")
            raise doubt(cause, span, option("column", "*") + " for all")
    # Without a last column, a sequence runs to the end of its row, however long.
    is_open = not chosen or str(request.column[-1]).endswith("..")
    chosen = [i for i in chosen or range(len(names)) if i not in roles.values()]

    def sequence(row: Sequence[Any]) -> list[Any]:
        if is_open:
            return [*(row[i] for i in chosen[: len(row)] if i < len(row)), *row[len(names) :]]
        return [row[i] if i < len(row) else None for i in chosen]

    def events(rows: Rows) -> tuple[Cells, Ints]:
        return _flattened([_trimmed(sequence(row)) for row in rows])

    data = columns.as_codes(_sequences(batches, request, events, roles), request)
    return replace(data, traces=request.traces).noting(*notes)


def _kept(numbers: Ints, rows: Rows, keep: Callable[[Sequence[Any]], bool]) -> tuple[Ints, Rows]:
    kept = [i for i, row in enumerate(rows) if keep(row)]
    return numbers[kept], [rows[i] for i in kept]


def _has_cells(row: Sequence[Any]) -> bool:
    return any(cell is not None for cell in row)


def _is_data(row: Sequence[Any], header: Sequence[Any]) -> bool:
    """No total, nor the header again, as in files that were put end to end."""
    return row != header and not re.fullmatch(TOTAL, text_of(row[0]).lower())


def _trimmed(cells: list[Any]) -> list[Any]:
    while cells and text_of(cells[-1]) in ("", "nan", "NaN"):
        cells.pop()
    return cells


def _header(rows: list[Row], request: Request) -> int | None:
    """The row with the names asked for; else the first full one, if its cells are no data."""
    if request.header is False or not rows:
        return None
    if (named := named_header(dict(enumerate(rows)), request)) is not None:
        return named
    widths = list(map(len, rows))
    title = max(widths) - 1 if 2 * widths.count(max(widths)) > len(rows) else 1
    place = next((i for i, width in enumerate(widths) if width > title), 0)
    names, later = rows[place][1:], {c for row in rows[place:] if row != rows[place] for c in row}
    if names and all(map(str.isdecimal, names)):  # years, or positions
        is_header = set(np.diff(list(map(int, names)))) == {1} and not later.issuperset(names)
    else:
        are_words = all(kind_of(name) in ("text", "time") for name in names)
        is_header = are_words and len(set(names)) == len(names) and later.isdisjoint(names)
    is_full = bool(later) and widths[place] == max(widths)
    return place if request.header or (is_header and is_full) else None


def _set_aside(rows: list[Row], names: list[str], roles: dict[str, int]) -> Iterator[str]:
    """Take a first or last column that looks like ids or labels as that, and say so."""
    for place, end, which in ((0, 0, "first"), (len(names) - 1, -1, "last")):
        is_even = place == 0 or all(len(row) == len(names) for row in rows)
        named = _ROLE_NAME.fullmatch(folded(names[place]))
        role = named.lastgroup if named else id_or_label(rows, end)
        if role is not None and is_even and role not in roles and place not in roles.values():
            roles[role] = place
            advice = "; " + option("column", "*") + " takes every cell as data."
            example = shown(next(filter(None, rows))[end])
            yield f"Took the {which} cell, such as {example}, as the {role}" + advice


def _sequences(
    batches: Batches,
    request: Request,
    events: Callable[[Rows], tuple[Cells, Ints]],
    roles: dict[str, int],
) -> Dataset:
    """The `events` of each row, with what stands beside them."""
    cells, all_numbers = {role: list[Any]() for role in roles}, []

    def split_rows(numbers: Ints, rows: Rows) -> tuple[Cells, Ints, Ints]:
        all_numbers.append(numbers)
        for role, i in roles.items():
            cells[role] += (row[i] if i < len(row) else None for row in rows)
        return *events(rows), numbers

    data = columns.gathered((split_rows(*batch) for batch in batches), request, "")
    ids, labels = _texts(cells.get("id", []), str), _texts(cells.get("label", []), _as_label)
    data = replace(data, case_ids=ids, labels=labels)
    if "weight" in roles:
        return _weighted(data, cells["weight"], np.concatenate(all_numbers), request)
    return data


def _texts(cells: list[Any], spelt: Callable[[str], str]) -> tuple[str, ...] | None:
    words, places = columns.words_of(cells)
    return tuple(np.array(list(map(spelt, words)), object)[places]) or None


def _as_label(word: str) -> str:
    """NumPy saves the class 2 as 2.000e+00."""
    value = number(word, ".")
    return f"{value:.0f}" if isinstance(value, float) and value.is_integer() else word


def _weighted(data: Dataset, cells: list[Any], rows: Ints, request: Request) -> Dataset:
    column = Numbers(" that give the weights", Request(decimal=request.decimal))
    column.add(cells, rows)
    weights = columns.as_floats(column.finish())
    if len(wrong := np.flatnonzero(~((weights >= 0) & (np.floor(weights) == weights)))):
        cause = f"The weight in row {rows[wrong[0]]:,} is no count."
        raise DataError(cause, "Give how often each sequence occurred: a whole number, from 0.")
    if weights @ (np.diff(data.offsets) + 1.0) > _MOST_EVENTS:
        raise LimitError(f"The weights make more than {_MOST_EVENTS:,} events.", "Scale them down.")
    if not weights.any():
        raise DataError("Every weight is 0.", "Check the column of weights.")
    data = replace(data, weights=weights.astype(np.int64))
    return data if weights.all() else data.take(np.flatnonzero(weights)).noting(*data.notes)
