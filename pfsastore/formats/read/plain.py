"""Tell from its first lines what a text file holds, or ask."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import chain, pairwise

from pfsastore.errors import DataError, option
from pfsastore.formats.read.request import Request, doubt, shown
from pfsastore.formats.read.spelling import kind_of, number, path_mark, usual_kind
from pfsastore.formats.read.table_layout import USUAL_NAMES, Row, find_separator, split

_LONG = 20  # characters past which a line without spaces is no name or number
_JUDGED = 200  # lines, or words of a line, that are looked at


def word_separator(lines: list[str], request: Request) -> str:
    """What separates the symbols on a line; empty if each character is one."""
    if request.split is not None:
        return request.split.strip() or request.split
    lines = [line[: 10 * _JUDGED] for line in lines[:_JUDGED]]
    if request.separator:
        return request.separator
    characters = request.like and all(len(symbol) == 1 for symbol in request.like)
    if characters and not request.like.isdisjoint(" ,;\t"):
        return ""
    are_numbers = "".join("".join(lines).split()).isdecimal()
    for separator in "" if are_numbers else "\t;,":
        if separator != request.decimal and 3 * sum(separator in x for x in lines) >= len(lines):
            return separator
    are_words = request.kind == "signal" or (request.like and not characters)
    return " " if are_words or any(len(line.split()) > 1 for line in lines) else ""


def holds_sequences(lines: list[str], request: Request) -> bool:
    """Whether a file that is named as a table has a sequence in each row instead."""
    if request.names or request.column or request.rows:
        return False
    if request.split is not None:
        return request.split in lines[0] and guess_format(lines, request) == "lines"
    first, *others = split(lines[:50], word_separator(lines, request) or " ")
    if not others:
        return usual_kind(first) == "number" or len(set(first)) < len(first)
    known = request.like.union(*others)
    return request.traces and request.kind != "signal" and not known.isdisjoint(first)


def guess_format(lines: list[str], request: Request) -> str:
    """The format of a file's first `lines`. `lines` and `table` leave the rest to their readers."""
    if counted := _counted_format([line.split() for line in lines[:50]]):
        return counted
    if request.names or request.column or request.header is not None:
        is_string = len(lines[0]) >= _LONG and all(map(str.isdecimal, lines))
        return _format_by_shape(lines, request) if is_string else "table"
    if request.split is not None:
        separator = find_separator(lines, request, spaces=False)
        is_even = (
            separator and separator not in request.split and all(separator in x for x in lines)
        )
        return "table" if is_even or lines[0].lower() in USUAL_NAMES else "lines"
    refuse_paths(set(lines[:_JUDGED]), request)
    if not request.traces and 2 * sum(line in request.like for line in lines) > len(lines):
        return "values"
    found = "traces" if request.traces else _format_by_shape(lines, request)
    if found in ("lines", "traces"):
        rows = split(lines[:_JUDGED], word_separator(lines, request) or " ")
        if (beside := id_or_label(rows, 0)) and rows[0][0] not in request.like:
            cause = f"Each line starts with what could be its {beside}, such as "
            aside = option("rows", True) + " to set it aside"
            raise doubt(f"{cause}{shown(rows[0][0])}.", aside, option("format", "traces"))
    return found


def refuse_paths(texts: Collection[str], request: Request, marks: str = "") -> None:
    mark = path_mark(texts, marks)
    is_settled = request.kind == "symbols" or request.format == "values"
    is_settled = is_settled or not request.like.isdisjoint([mark, *texts])
    if mark and mark != request.separator and not is_settled:
        example = min(text for text in texts if mark in text)
        cause = f"A text such as {shown(example)} could be a whole trace."
        raise doubt(cause, option("split", mark) + " if it is", option("kind", "symbols"))


def id_or_label(rows: Sequence[Row], end: int) -> str | None:
    """`id` or `label`, if that is what the first (0) or last (-1) cells of the rows look like.

    Ids differ from row to row, and count the rows, or are not the symbols, or far outnumber them.
    A label is text or a whole number beside decimals.
    """
    own = [row[end] for row in rows if row]
    rest = [cell for row in rows for cell in (row[:-1] if end else row[1:])[:_JUDGED]]
    if len(own) < 2 or not rest:
        return None
    are_unique, sample = len(set(own)) == len(own), rest[:: len(rest) // _JUDGED + 1]
    may_be_labels = len(set(own)) > 1 or kind_of(own[0]) == "text"  # a signal may start at 0
    if may_be_labels and not any(map(_is_fraction, own)) and _are_fractions(sample):
        return "id" if are_unique and (not end or len(own) > 2) else "label"
    recur = len(own) > 2 and 2 * len(set(rest)) <= len(rest)
    stand_out = set(own).isdisjoint(rest) or len(own) > 2 * len(set(rest))
    inner = [row[-2 if end else 1] for row in rows if len(row) > 1]
    is_count = len(own) > 4 and count_up(own) and not count_up(inner)
    return "id" if is_count or (are_unique and recur and stand_out) else None


def count_up(cells: Row) -> bool:
    """Whether each is a whole number, one above the last: years, positions, or numbered rows."""
    are_whole = all(cell.isdecimal() and len(cell) < _LONG for cell in cells)
    return are_whole and {int(b) - int(a) for a, b in pairwise(cells)} == {1}


def _is_fraction(cell: str) -> bool:
    return kind_of(cell) == "number" and (number(cell.replace(",", "."), ".") or 0) % 1 > 0


def _are_fractions(cells: list[str]) -> bool:
    return 2 * sum(map(_is_fraction, cells)) > len(cells)


def _format_by_shape(lines: list[str], request: Request) -> str:
    separator = word_separator(lines, request)
    if len(lines) == 1:
        if re.fullmatch(r"[-+]?\d*\.\d+", lines[0]):
            return "table"
        return "lines" if separator else "characters"
    first = lines[:_JUDGED]
    is_spaced = any(re.fullmatch(r"\d+( \d+)+", line) for line in first)
    if usual_kind(first) == "number" and not is_spaced and not _are_digit_strings(lines, request):
        return "table"
    if separator:
        return _format_of_rows(lines[:400], find_separator(lines, request, True) or separator)
    return "lines" if request.like.issuperset(lines[0]) else _format_of_single_words(lines)


def _counted_format(rows: list[Row]) -> str | None:
    """Abbadingo or PAutomaC, if most lines state their own length. Its reader judges the rest."""
    if len(rows) < 2 or not re.fullmatch(r"\d+ \d+(:\S*)?", " ".join(rows[0])):
        return None
    is_counted = rows[0][0] == str(len(rows) - 1)
    if (len(rows) < 6 and not is_counted) or {len(row) for row in rows} == {2}:
        return None
    fitting = {
        name: sum(row[place : place + 1] == [str(len(row) - place - 1)] for row in rows[1:])
        for name, place in (("abbadingo", 1), ("pautomac", 0))
    }
    best = max(fitting, key=fitting.__getitem__)
    return best if 2 * fitting[best] > len(rows) - 1 or ":" in rows[0][1] else None


def _are_digit_strings(lines: list[str], request: Request) -> bool:
    """Lines of digits that are too long for numbers, or have zeros in front that pad nothing."""
    if not all(map(str.isdecimal, lines)):
        return False
    if request.like.issuperset(lines[0]):
        return all(len(symbol) == 1 for symbol in request.like)
    padded = any(line[0] == "0" and len(line) > 1 for line in lines)
    return max(map(len, lines)) >= _LONG or (padded and len(set(map(len, lines))) > 1)


def _format_of_single_words(lines: list[str]) -> str:
    """One symbol a line, or a symbol in each character."""
    distinct = set(lines)
    letters, longest = set().union(*distinct), max(distinct, key=len)
    if len(longest) >= _LONG and (len(letters) <= 6 or 2 * len(distinct) > len(lines)):
        return "lines"
    are_codes = any(re.search(r"[A-Za-z].*\d|[_.:/-]", line) for line in distinct)
    if are_codes or len(longest) == 1 or len(distinct) < len(letters):
        return "table"
    raise _symbol_or_trace(longest, "characters")


def _format_of_rows(lines: list[str], separator: str) -> str:
    """A table, or one trace a line."""
    rows = split(lines, separator)
    body = rows[len(rows) // 2 :][-30:]
    cells = [cell for row in body for cell in row[:50]]
    kinds = Counter(map(kind_of, cells))
    width, even = Counter(map(len, body)).most_common(1)[0]
    decimals = re.search(r"\d[.,]\d", " ".join(cells))
    has_header = len(rows) > 3 and usual_kind(rows[0]) == "text"
    has_header = has_header and all(map(set(rows[0]).isdisjoint, rows[1:]))
    has_title = decimals and usual_kind(rows[0]) == "text" and _are_fractions(cells)
    if kinds["time"] >= len(body) / 2 or has_title:
        return "table"
    if even >= 0.8 * len(body) and (decimals or has_header or (separator != " " and width > 1)):
        return "table"
    if not kinds["number"] and separator == " " and max(map(len, rows)) <= 4:
        words = Counter(chain.from_iterable(set(map(tuple, rows))))
        if min(map(len, words), default=0) > 1 and words.total() < 1.5 * len(words) < len(rows):
            raise _symbol_or_trace(max(lines, key=len), "words")
    return "lines"


def _symbol_or_trace(line: str, parts: str) -> DataError:
    cause = f"A line such as {shown(line)} could be one symbol, or a trace of {parts}."
    values, traces = option("format", "values"), option("format", "traces")
    return doubt(cause, values + " for one symbol a line", traces)
