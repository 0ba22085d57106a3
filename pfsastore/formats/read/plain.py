"""Tell from its first lines what a text file holds."""

import re
from collections import Counter
from itertools import chain, islice

from pfsastore.errors import DataError, option
from pfsastore.formats.read.files import File
from pfsastore.formats.read.request import Request, shown
from pfsastore.formats.read.spelling import kind_of, usual_kind
from pfsastore.formats.read.table_layout import SPACED_COMMENT, Row, find_separator, split

_JSON = re.compile(
    r'[\[{]\s*("|$)|\[\s*(\[?\]|\[["\d-]|(-?\d[-+\d.eE]*|true|false|null)\s*(,|\]$))'
)
_LINES = 1000
_LONG = 20  # characters past which a line without spaces is no name or number
_WRAPS = (50, 60, 64, 70, 72, 75, 76, 78, 79, 80, 100, 120)


def data_lines(file: File) -> list[str]:
    lines = list(islice(filter(None, map(str.strip, file.head)), _LINES))
    if not lines:
        raise DataError("The file is empty.", "Check that it was saved whole.")
    return [line for line in lines if not SPACED_COMMENT.match(line)] or lines[:1]


def word_separator(lines: list[str], request: Request) -> str | None:
    """What separates the symbols on a line; None if each character is one."""
    lines = [line[:2000] for line in lines[:400]]
    if request.separator:
        return request.separator
    characters = request.symbols and all(len(symbol) == 1 for symbol in request.symbols)
    if characters and not request.symbols.isdisjoint(" ,;\t"):
        return None
    are_numbers = all(word.isdecimal() for line in lines for word in line.split())
    for separator in "" if are_numbers else "\t;,":
        having = [line for line in lines if separator in line]
        if separator != request.decimal and 3 * len(having) >= len(lines):
            return separator
    are_words = request.kind == "signal" or (request.symbols and not characters)
    return " " if are_words or any(len(line.split()) > 1 for line in lines) else None


def holds_sequences(lines: list[str], request: Request) -> bool:
    """Whether a file that is named as a table has a sequence in each row instead."""
    if request.names or request.columns:
        return False
    first, *others = split(lines[:50], word_separator(lines, request) or " ")
    if not others:
        return usual_kind(first) == "number" or len(set(first)) < len(first)
    known = request.symbols.union(*others)
    return bool(request.traces) and request.kind != "signal" and not known.isdisjoint(first)


def guess_format(lines: list[str], request: Request) -> str:
    """`lines` are the file's `data_lines`."""
    _refuse_unknown(lines)
    if _JSON.match(lines[0]):
        return "json"
    if lines[0].startswith(">") and len(lines) > 1:
        return "fasta"
    if counted := _counted_format([line.split() for line in lines[:50]]):
        return counted
    if request.names or request.columns or request.header is not None:
        are_strings = len(lines[0]) >= _LONG and all(map(str.isdecimal, lines))
        return _format_by_shape(lines, request) if are_strings else "text table"
    if request.traces:
        return "traces"
    if request.symbols and 2 * sum(line in request.symbols for line in lines) > len(lines):
        return "values"
    return _format_by_shape(lines, request)


def _format_by_shape(lines: list[str], request: Request) -> str:
    if len(lines) == 1:
        is_number = re.fullmatch(r"[-+]?\d*\.\d+", lines[0])
        return "lines" if is_number or word_separator(lines, request) else "characters"
    if usual_kind(lines[:400]) == "number" and not _are_digit_strings(lines, request):
        spaced = any(re.fullmatch(r"\d+( \d+)+", line) for line in lines[:400])
        if not spaced:
            return "text table"
    separator = word_separator(lines, request)
    if separator is None:
        if request.symbols and request.symbols.issuperset(lines[0]):
            return "characters" if len(lines[0]) in _WRAPS else "sequences"
        return _format_of_single_words(lines)
    return _format_of_rows(lines[:400], find_separator(lines, request, spaces=True) or separator)


def _refuse_unknown(lines: list[str]) -> None:
    """Formats that would pass for words."""
    if re.match(r"(?i)<(\?xml|!doctype|html)", lines[0]):
        raise DataError("This is XML or HTML, which is not read.", "Save the data as CSV.")
    if lines[0].startswith("@") and "".join(lines[2:3]).startswith("+") and len(lines[0]) > 1:
        raise DataError("This is FASTQ, which is not read.", "Convert it to FASTA.")


def _counted_format(rows: list[Row]) -> str | None:
    """Abbadingo or PAutomaC, if nearly every line states its own length."""
    if len(rows) < 2 or len(rows[0]) != 2 or not all(map(str.isdecimal, rows[0])):
        return None
    if len(rows) < 6 and rows[0][0] != str(len(rows) - 1):
        return None
    fitting = {
        name: sum(row[place : place + 1] == [str(len(row) - place - 1)] for row in rows[1:])
        for name, place in (("abbadingo", 1), ("pautomac", 0))
    }
    best = max(fitting, key=fitting.__getitem__)
    is_table = {len(row) for row in rows} == {2}
    return best if fitting[best] >= 0.8 * (len(rows) - 1) and not is_table else None


def _are_digit_strings(lines: list[str], request: Request) -> bool:
    """Lines of digits that are too long for numbers, or have zeros in front that pad nothing."""
    if not all(map(str.isdecimal, lines)):
        return False
    if request.symbols and request.symbols.issuperset(lines[0]):
        return all(len(symbol) == 1 for symbol in request.symbols)
    padded = any(line[0] == "0" and len(line) > 1 for line in lines)
    return max(map(len, lines)) >= _LONG or (padded and len(set(map(len, lines))) > 1)


def _format_of_single_words(lines: list[str]) -> str:
    """One symbol a line, one sequence wrapped over lines, or a sequence of characters a line."""
    lengths = [len(line) for line in lines]
    distinct = set(lines)
    letters = set().union(*distinct)
    if max(lengths) >= _LONG and (len(letters) <= 6 or 2 * len(distinct) > len(lines)):
        width = lengths[0]
        if set(lengths[:-1]) == {width} and lengths[-1] <= width:
            wrapped = width in _WRAPS or (lengths[-1] < width and len(lines) > 2)
            return "characters" if wrapped else "sequences"
        return "sequences" if min(lengths) > 200 else "traces"
    are_codes = any(re.search(r"[A-Za-z].*\d|[_.:/-]", line) for line in distinct)
    if are_codes or max(lengths) == 1 or len(distinct) < len(letters):
        return "text table"
    raise _doubt(max(distinct, key=len), "characters")


def _format_of_rows(lines: list[str], separator: str) -> str:
    """A table, or one trace a line."""
    rows = split(lines, separator)
    body = rows[len(rows) // 2 :]
    cells = [cell for row in body for cell in row[:50]]
    kinds = Counter(map(kind_of, cells))
    width, even = Counter(map(len, body)).most_common(1)[0]
    decimals = re.search(r"\d[.,]\d", " ".join(cells))
    later = set().union(*rows[1:])
    has_header = len(rows) > 3 and usual_kind(rows[0]) == "text" and later.isdisjoint(rows[0])
    if kinds["time"] >= len(body) / 2:
        return "text table"
    if even >= 0.8 * len(body) and (decimals or has_header or (separator != " " and width > 1)):
        return "text table"
    phrases = {tuple(row) for row in rows}
    words = Counter(chain.from_iterable(phrases))
    are_names = (
        not kinds["number"] and min(map(len, words), default=0) > 1 and max(map(len, rows)) <= 4
    )
    if separator == " " and are_names and words.total() < 1.5 * len(words) < len(rows):
        raise _doubt(" ".join(sorted(rows, key=len)[-1]), "words")
    return "lines"


def _doubt(line: str, parts: str) -> DataError:
    return DataError(
        f"A line such as {shown(line)} could be one symbol, or a trace of {parts}.",
        (
            "Give "
            + option("format", "values")
            + " for one symbol a line, or "
            + option("format", "traces")
            + "."
        ),
    )
