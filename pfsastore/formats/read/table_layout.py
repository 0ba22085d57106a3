"""Where the table is in a text file: its separator, its header and its first row of data."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice, takewhile

from pfsastore.errors import LimitError, option
from pfsastore.formats.read.files import SPACED_COMMENT, no_data, uncommented
from pfsastore.formats.read.request import Request, doubt, folded
from pfsastore.formats.read.spelling import decimal_marks, kind_of, usual_kind

Row = list[str]
COMMENT = re.compile(r"^(?:#(?!N/?A\b|[A-Z/0]+[!?])|```).*", re.MULTILINE)
NO_SEPARATOR = "\x1f"
"""ASCII's unit separator, which no text holds: the separator of a single column."""
MAX_COLUMNS = 20_000
_LINES = 400  # the data must be well under way within these
_UNIT = re.compile(
    r"|-|[(\[].*[)\]]|.*[°%/µ²³].{0,4}|[pnumckMG]?(s|m|g|V|A|W|Wh|Hz|N|Nm|Pa|l|L|bar)|[CFKh#]|hPa|"
    r"(?i:units?|deg.*|[hmy]{2,4}[-:/].*|sec|min|max|avg|smp|tot|ts|rn|utc|rpm|ppm|psi|db|volts)"
)
_FLAWED_NUMBER = re.compile(r"(\w+ )?\W*\d+[.,]\d+\W*( \w+)?|[\W\d]*\d[\W\d]*")
USUAL_NAMES = ("symbol", "state", "value", "event", "activity", "label", "status", "path", "trace")
_RATE = re.compile(
    r"(?i)sampl\w*[ _](?:rate|freq\w*)\W*?(?:hz\W*(\d+(?:\.\d+)?)|(\d+(?:\.\d+)?)\W*hz)"
)


@dataclass(frozen=True)
class Layout:
    separator: str
    """A space stands for any run of spaces and tabs."""
    names: tuple[str, ...]
    """The header's cells, or the positions if there is no header."""
    has_header: bool
    start: int
    """The number of lines above the data."""
    kinds: tuple[str, ...]
    comment: re.Pattern[str] = SPACED_COMMENT
    passed_over: int = 0
    """The lines above the data that are not blank, comments or the header."""
    rate: float | None = None
    section: str | None = None
    """How a further table starts, where that is not as the header does."""


def split(lines: Iterable[str], separator: str, trim: bool = True) -> list[Row]:
    """Each line's cells; with `trim`, without the empty ones at its end."""
    rows = []
    for line in lines:
        line = line.replace("\t", " ").strip() if separator == " " else line
        if '"' in line and len(line) < csv.field_size_limit():
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        else:
            cells = line.split(None if separator == " " else separator)
        rows.append(list(map(str.strip, cells)))
    return list(map(trimmed, rows)) if trim else rows


def trimmed(row: Row) -> Row:
    while row and (not row[-1] or (row[-2:-1] == [""] and not row[-1].strip(",;"))):
        row.pop()
    return row


def find_separator(lines: Sequence[str], request: Request, spaces: bool) -> str | None:
    """The separator that gives the most numbers and times, then the most even rows.

    Runs of spaces separate words only if `spaces` says so. None means a single column.
    """
    if request.separator:
        return request.separator
    if lines and (told := re.match(r'"?sep=(.)', lines[0])):
        return told[1]
    lines = list(filter(str.strip, uncommented(lines)))
    lines = lines[:_LINES] if len(lines) < 50 else lines[:2] + lines[:_LINES][-30:]
    scores: dict[str, tuple[float, int]] = {}
    for separator in "\t;|, ":
        rows = split((line for line in lines if separator in line.strip(" ")), separator)
        if not rows or 2 * len(rows) < len(lines) or separator == request.decimal:
            continue
        cells = [cell for row in rows[len(rows) // 2 :] for cell in row[:50] if cell]
        typed = sum(kind_of(cell) != "text" for cell in cells) / max(len(cells), 1)
        if separator != " " or typed >= 0.9 or (spaces and not scores):
            even = Counter(map(len, rows)).most_common(1)[0][1]
            scores[separator] = (round(typed, 1), even) if separator != " " else (typed - 0.45, 0)
    best = max(scores, key=scores.__getitem__, default=None)
    return None if best == "," and _is_one_column_with_commas(lines) else best


def _is_one_column_with_commas(lines: Sequence[str]) -> bool:
    """Whether the lines are numbers such as 12,5. Without a header they could be two columns."""
    cells = [line.strip() for line in lines]
    if not all(decimal_marks(cell) or kind_of(cell) == "missing" for cell in cells[1:]):
        return False
    if "," not in cells[0] and kind_of(cells[0]) == "text":
        return True
    if decimal_marks(cells[0]) and not all("," in cell for cell in cells):
        cause = "The commas could be decimal marks or separators."
        raise doubt(cause, option("decimal", ","), option("separator", ","))
    return False


def find_layout(lines: Sequence[str], request: Request, plain: bool = False) -> Layout:
    """`plain` is for a text file that is not known to be a table, and may well have no header."""
    others = (i for i, line in enumerate(lines) if line[:1] != "#")
    lines = lines[: next(islice(others, _LINES, None), None)]
    separator = find_separator(lines, request, plain and request.split is None) or NO_SEPARATOR
    rows = split(uncommented(lines), separator)
    return layout_of(rows, lines, separator, request, plain)


def layout_of(
    rows: list[Row], lines: Sequence[str], separator: str, request: Request, plain: bool = False
) -> Layout:
    """The layout of these first rows. Comments and a stated rate are looked for in `lines`."""
    firsts = [row[0] for row in rows[-50:] if row and not row[0].startswith("#")]
    may_start_data = request.case is not None or usual_kind(firsts) in ("text", "missing")
    comment = SPACED_COMMENT if may_start_data else COMMENT
    filled = {i: rows[i] for i, line in enumerate(uncommented(lines, comment)) if line and rows[i]}
    if lines and re.match(r'"?sep=.', lines[0]):
        filled.pop(0, None)
    if not filled:
        raise no_data()
    body = list(filled.values())[len(filled) // 2 :][-30:]
    width = max(map(len, body))
    if width > MAX_COLUMNS:
        cause = f"The table has more than {MAX_COLUMNS:,} columns, which is the limit."
        raise LimitError(cause, "For a sequence in each row, give " + option("rows", True) + ".")
    kinds = [usual_kind(row[i] for row in body if i < len(row)) for i in range(width)]
    if width == 1 and request.kind == "symbols" and plain:
        kinds = ["text"]
    header, start = _header_and_start(filled, kinds, request, plain)
    names = [] if header is None else filled[header]
    if not names and request.header is not False and (width > 1 or request.names):
        names = _commented(lines[:start], separator, width, request)
    if not names:
        width = max(len(row) for i, row in filled.items() if i >= start)
    elif separator == " " and len(names) == width - 1 and lines[start].startswith('"'):
        names = ["", *names]  # R gives no name to its row names
    rate = _RATE.search("\n".join(lines[:start]))
    hertz = (float(rate[1] or rate[2]) or None) if rate else None
    passed_over, cells = sum(i < start and i != header for i in filled), names or range(width)
    titles = tuple(map(str, cells))
    return Layout(separator, titles, bool(names), start, tuple(kinds), comment, passed_over, hertz)


def _commented(lines: Sequence[str], separator: str, width: int, request: Request) -> Row:
    """The names in a last comment, as NumPy writes them, or in the one above a row of units."""
    comments = takewhile(lambda line: line.startswith("#"), lines[:-3:-1])
    rows = dict(enumerate(split((line.lstrip("# ") for line in comments), separator)))
    rows = {i: row for i, row in rows.items() if len(row) == width and usual_kind(row) == "text"}
    return rows.get(named_header(rows, request) or 0, [])


def _header_and_start(
    rows: dict[int, Row], kinds: list[str], request: Request, plain: bool
) -> tuple[int | None, int]:
    """The line of the header, if there is one, and the first line of data."""
    lines = list(rows)
    typed = {i: kind for i, kind in enumerate(kinds) if kind in ("number", "time")}
    first = _first_data(list(rows.values()), typed, len(kinds)) if typed else 0
    if request.header is False:
        return None, lines[first]
    header = named_header({i: rows[i] for i in lines[: first + 1]} if typed else rows, request)
    is_told = request.header or _counts_columns(rows[lines[0]], rows[lines[-1]])
    if header is None and not typed:
        header = _text_header(rows, len(kinds), plain, bool(request.header))
    elif header is None and is_told and not first:
        header = lines[first]
    elif header is None:
        header = _header_above({line: rows[line] for line in lines[:first]}, len(kinds))
    if header is None:
        return None, lines[first]
    units = takewhile(lambda line: is_units(rows[line], typed), (i for i in lines if i > header))
    return header, max(units, default=header) + 1


def _fits(row: Row, typed: dict[int, str]) -> list[bool]:
    """For each cell in a column of numbers or times that is not missing, whether it is one."""
    found = ((kind_of(row[i]), kind) for i, kind in typed.items() if i < len(row))
    return [kind == usual for kind, usual in found if kind != "missing"]


def _first_data(rows: list[Row], typed: dict[int, str], width: int) -> int:
    """The first of a few rows that fit their columns, or of the flawed rows just above."""
    first = 0
    for first, row in enumerate(rows):
        fits = _fits(row, typed)
        below = [any(_fits(other, typed) or [True]) for other in rows[first + 1 : first + 3]]
        # A full row of nothing but values is no title, even if a flawed row follows it.
        is_sure = len(fits) == len(row) == width and (first > 0 or any(below[:1]))
        if fits and all(fits) and 2 * len(row) > min(width, 4) and (is_sure or all(below)):
            break
    while first and _is_flawed_data(rows[first - 1], typed, width):
        first -= 1
    return first


def _is_flawed_data(row: Row, typed: dict[int, str], width: int) -> bool:
    """Whether a row just above the data is data too, and must not pass for a header."""
    if all(kind_of(cell) == "missing" for cell in row):
        return True
    if len(row) != width or ":" in row[0].replace(":", "", 2 * (kind_of(row[0]) == "time")):
        return False
    return any(
        kind_of(row[i]) == "time" if kind == "time" else _FLAWED_NUMBER.fullmatch(row[i])
        for i, kind in typed.items()
    ) and (width == 1 or any(_fits(row, typed)[:1]))


def named_header(rows: dict[int, Row], request: Request) -> int | None:
    """The fullest row that has the names asked for, or the ends of a range of them."""
    asked = (part for name in request.names for part in str(name).split(".."))
    wanted = {folded(part) for part in asked if part and not part.isdecimal()}
    whole = {folded(str(name)) for name in request.names}
    cells = {i: set(map(folded, row)) for i, row in rows.items() if wanted}
    found = [i for i in cells if wanted <= cells[i] or whole <= cells[i]]
    return max(found, key=lambda i: len(cells[i]), default=None)


def _counts_columns(row: Row, last: Row) -> bool:
    """Whether this is the header that pandas gives to columns without names."""
    numbers = row if row[0] else row[1:]
    stands_out = not row[0] or all("." in cell for cell in last)
    return len(row) > 1 and stands_out and numbers == list(map(str, range(len(numbers))))


def _header_above(rows: dict[int, Row], width: int) -> int | None:
    """The nearest line above the data that is wide enough and holds names, not units or values."""
    wide = [i for i, row in rows.items() if 2 * len(row) > width]
    kinds = {i: set(map(kind_of, rows[i])) - {"missing"} for i in wide}
    names = ([i for i in wide if kinds[i] == {"text"}] or wide)[-3:]
    near = [i for i in names if 2 * len(list(filter(_UNIT.fullmatch, rows[i]))) <= len(rows[i])]
    return near[-1] if near else max(names, key=lambda i: len(set(rows[i])), default=None)


def is_units(row: Row, typed: dict[int, str]) -> bool:
    """Whether a row just below the header is no data."""
    if all(re.fullmatch(r"[(\[](?!\d*[.,]\d).*[)\]]|[-=:]+|", cell) for cell in row):
        return bool(typed) or len(row) > 1
    fits = _fits(row, typed)
    has_digits = any(re.search(r"(?<![\w^/])\d", row[i]) for i in typed if i < len(row))
    return bool(fits) and not any(fits) and not has_digits


def _text_header(rows: dict[int, Row], width: int, plain: bool, told: bool) -> int | None:
    """Among text alone: the first full row, unless its cells come again in their columns."""
    full = [i for i, row in rows.items() if len(set(row) - {""}) == width] or list(rows)
    titles = [i for i in full[:4] if i + 1 not in rows and i != full[-1]]
    if width == 1 and titles and not plain:
        counts = Counter(row[0] for row in rows.values())
        below = [i for i in full if i > titles[0]]
        if all(counts[rows[i][0]] == 1 for i in full if i <= below[0]):
            full = below
    first, others = rows[full[0]], [row for i, row in rows.items() if i > full[0]]
    if width > 1:
        others = [row for row in others if row != first]
    again = any(a == b for row in others for a, b in zip(first, row, strict=False))
    are_letters = all(len(row[0]) == 1 for row in rows.values())
    is_symbol = width == 1 and (plain or are_letters) and folded(first[0]) not in USUAL_NAMES
    return None if (again or is_symbol) and not told else full[0]
