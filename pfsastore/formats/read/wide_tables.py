"""Tables with a whole sequence in each row or in each cell, and its id, label or weight beside."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, dropwhile
from typing import Any

import numpy as np

from pfsastore.arrays import Ints
from pfsastore.data.dataset import Dataset
from pfsastore.errors import DataError, LimitError, option
from pfsastore.formats.read import columns
from pfsastore.formats.read.columns import Cells, Numbers, text_of
from pfsastore.formats.read.files import no_data
from pfsastore.formats.read.plain import count_up, id_or_label, word_separator
from pfsastore.formats.read.request import Request, doubt, find, folded, positions, shown
from pfsastore.formats.read.spelling import TOTAL, kind_of, number, usual_kind
from pfsastore.formats.read.table_layout import NO_SEPARATOR, Row, is_units, named_header, split

Rows = Sequence[Sequence[Any]]
Numbered = Iterable[tuple[int, Sequence[Any]]]
"""The number of each row, and its cells."""

_JUDGED = 200  # rows that show the header, the ids and the labels
_BATCH = 1 << 18  # cells that are converted at a time
_ROLE_NAME = re.compile(
    r"(?P<id>(.* )?id|case|name|person|subject|participant|patient|user|session)|"
    r"(?P<label>label|class|target)"
)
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
    if len(text := separator.join(filter(None, lines))) < columns.SMALL:
        return text.split(separator) if text else [], lengths
    import polars as pl

    return pl.Series([text]).str.split(separator).explode(), lengths


def _flattened(sequences: Rows) -> tuple[Cells, Ints]:
    return list(chain.from_iterable(sequences)), np.array(list(map(len, sequences)), np.int64)


def beside(request: Request, names: Sequence[str]) -> dict[str, int]:
    """The columns that were named for the id, the label and the weight of each sequence."""
    asked = {"id": request.case, "label": request.labels, "weight": request.weight}
    return {role: find(name, names) for role, name in asked.items() if name is not None}


def read_paths(rows: Numbered, request: Request, place: int, roles: dict[str, int]) -> Dataset:
    """A trace from each cell of one column, which holds its text or a list."""

    def events(rows: Rows) -> tuple[Cells, Ints]:
        cells = [row[place] for row in rows]
        if list in map(type, cells):
            return _flattened([cell or () for cell in cells])
        return split_lines(list(map(text_of, cells)), word_separator([], request))

    return replace(_sequences(rows, request, events, roles), traces=True)


def read_rows(rows: Numbered, request: Request, names: Sequence[str] = ()) -> Dataset:
    """A sequence from each row, without the empty cells at its end. `names` is a known header."""
    request.note("Took each row as a sequence.")
    rows = (pair for pair in rows if names or any(cell is not None for cell in pair[1]))
    batch = next(_batches(rows), [])
    first = {n: _trimmed(list(map(text_of, row))) for n, row in batch[:_JUDGED]}
    rows, titles = chain(batch, rows), list(names)
    if not names and (header := _header(first, request)):
        request.note(f"Took row {header:,} as the header.")
        titles, heading = first[header], dict(batch)[header]
        first = {n: row for n, row in first.items() if n > header and _is_data(row, titles)}
        rows = (pair for pair in rows if pair[0] > header and _is_data(pair[1], heading))
    steps = [i for i, name in enumerate(titles) if re.search(r"\d", name)]
    while titles and _has_units(first, request):
        request.note(f"Skipped row {min(first):,}, which gives the units.")
        del first[min(first)]
    if not any(sample := list(first.values())):
        raise no_data()
    rows = dropwhile(lambda pair: pair[0] < min(first), rows)
    titles += map(str, range(len(titles), max(len(row) for _, row in batch)))
    roles, chosen = beside(request, titles), positions(request.column, titles)
    if not request.column:
        _set_aside(sample, titles, roles, request)
        if len(steps) > 1 and (others := set(range(len(titles))).difference(steps, roles.values())):
            cause = f"Column {shown(titles[min(others)])} may be no part of the sequences."
            span = option("column", f"{titles[steps[0]]}..{titles[steps[-1]]}")
            raise doubt(cause, span, option("column", "*") + " for all")
    # Without a last column, a sequence runs to the end of its row, however long.
    is_open = bool(chosen) and str(request.column[-1]).endswith("..")
    chosen = [i for i in chosen if i not in roles.values()]

    def sequence(row: Sequence[Any]) -> list[Any]:
        if not chosen:
            return _without(row, roles)
        rest = row[len(titles) :] if is_open else ()
        return _trimmed([*(row[i] if i < len(row) else None for i in chosen), *rest])

    cells = [cell for row in sample[-10:] for cell in sequence(row)[:50]]
    are_events = 2 * sum(bool(re.search(r"\d[.,]\d", cell or "")) for cell in cells) <= len(cells)
    data = _sequences(rows, request, lambda x: _flattened([*map(sequence, x)]), roles, are_events)
    return replace(columns.as_codes(data, request), traces=request.traces)


def _is_data(row: Sequence[Any], header: Sequence[Any]) -> bool:
    """No total, nor the header again, as in files that were put end to end."""
    return row != header and not any(re.fullmatch(TOTAL, text_of(c).lower()) for c in row[:1])


def _trimmed(cells: list[Any]) -> list[Any]:
    while cells and text_of(cells[-1]) in ("", "nan", "NaN"):
        cells.pop()
    return cells


def _without(row: Sequence[Any], roles: dict[str, int]) -> list[Any]:
    """The cells of a row that have no role. The place -1 is its last cell that is filled."""
    cells = _trimmed(list(row))[:-1] if -1 in roles.values() else list(row)
    for place in sorted(set(roles.values()) - {-1}, reverse=True):
        del cells[place : place + 1]
    return _trimmed(cells)


def _header(rows: dict[int, Row], request: Request) -> int | None:
    """The row with the names asked for; else the first full one, if its cells are no data."""
    if request.header is False or not rows:
        return None
    if named := named_header(rows, request):
        return named
    widths = list(map(len, rows.values()))
    title = max(widths) - 1 if 2 * widths.count(max(widths)) > len(rows) else 1
    place = next((n for n, row in rows.items() if len(row) > title), min(rows))
    names = rows[place][1:]
    later = {cell for n, row in rows.items() if n > place and row != rows[place] for cell in row}
    if names and all(map(str.isdecimal, names)):
        is_header = count_up(names) and not later.issuperset(names)
    else:
        are_words = all(kind_of(name) in ("text", "time") for name in names)
        is_header = are_words and len(set(names)) == len(names) and later.isdisjoint(names)
    is_full = bool(later) and len(rows[place]) == max(widths)
    return place if request.header or (is_header and is_full) else None


def _has_units(rows: dict[int, Row], request: Request) -> bool:
    """Whether the first row below a header is no data: its words come nowhere else, and are in
    brackets, or stand above numbers, or have no id beside them where every other row has one."""
    first, *others = list(rows.values()) or [[]]
    words = {cell for cell in first[1:] if kind_of(cell) != "missing"}
    if not words or not others or not all(map(words.isdisjoint, others)):
        return False
    places = range(min(len(first), _JUDGED))
    below = {i: usual_kind(row[i] for row in others[:20] if i < len(row)) for i in places}
    typed = {i: kind for i, kind in below.items() if kind == "number"}
    has_no_id = folded(first[0]) in ("", "-", "unit", "units") and all(r[:1] > [""] for r in others)
    are_words = usual_kind(words) == "text" and request.like.isdisjoint(words)
    if is_units(first[1:], {}) or is_units(first, typed) or (are_words and has_no_id):
        return True
    later = [cell for row in others for cell in row[1:_JUDGED]]
    if are_words and not request.kind and len(others) > 4 and 4 * len(set(later)) <= len(later):
        cause = f"Row {min(rows):,} could give units: no other row has {shown(min(words))}."
        raise DataError(cause, "Remove it, or give " + option("kind", "symbols") + " to keep it.")
    return False


def _set_aside(rows: list[Row], names: list[str], roles: dict[str, int], request: Request) -> None:
    """Take the outer columns that look like ids or labels as such, and say so."""
    every = option("column", "*")
    for end, which in [(0, "first")] * 2 + [(-1, "last")] * 2:
        free = [i for i in range(len(names)) if i not in roles.values()]
        cells = [_without(row, roles) for row in rows]
        if len(free) < 2 or not any(cells) or (end and -1 in roles.values()):
            continue
        place, example = free[end], next(filter(None, cells))[end]
        is_ragged = bool(end) and any(len(row) != len(free) for row in cells)
        if named := _ROLE_NAME.fullmatch(folded(names[place])):
            role, is_ragged = named.lastgroup, False
        else:
            role = id_or_label(cells, end)
            is_step = 0 < place < len(names) - 1 and re.search(r"\D.*\d|\d{4}", names[place])
            is_event = is_ragged and role == "id" and not re.search(r"\d", example)
            role = None if is_step or is_event else role  # traces may each end in their own way
        if role is None:
            continue
        if (role := "label" if role in roles else role) in roles:
            cause = f"The {which} cell that is left, such as {shown(example)}, could be no data."
            raise doubt(cause, option("column") + " to choose a range", every + " for all")
        roles[role] = -1 if is_ragged else place
        took = f"Took the {which} cell, such as {shown(example)}, as the {role}; "
        request.note(took + every + " takes every cell as data.")


def _batches(rows: Numbered) -> Iterator[list[tuple[int, Sequence[Any]]]]:
    batch, size = [], 0
    for pair in rows:
        batch.append(pair)
        if (size := size + len(pair[1])) > _BATCH and len(batch) > 9:
            yield batch
            batch, size = [], 0
    yield from [batch] if batch else []


def _sequences(
    rows: Numbered,
    request: Request,
    events: Callable[[Rows], tuple[Cells, Ints]],
    roles: dict[str, int],
    are_events: bool = True,
) -> Dataset:
    """The `events` of each row, with what stands beside them."""
    cells, all_numbers = {role: list[Any]() for role in roles}, list[int]()

    def split_rows(batch: Numbered) -> tuple[Cells, Ints, Ints]:
        numbers, rows = zip(*batch, strict=True)
        all_numbers.extend(numbers)
        for role, i in roles.items():
            filled = rows if i >= 0 else (_trimmed(list(row)) or [None] for row in rows)
            cells[role] += (row[i] if i < len(row) else None for row in filled)
        return *events(rows), np.array(numbers)

    data = columns.gathered(map(split_rows, _batches(rows)), request, are_events)
    ids, labels = _texts(cells.get("id", []), str), _texts(cells.get("label", []), _as_label)
    data = replace(data, case_ids=ids, labels=labels)
    if "weight" in roles:
        return _weighted(data, cells["weight"], np.array(all_numbers), request)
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
    return data if weights.all() else data.take(np.flatnonzero(weights))
