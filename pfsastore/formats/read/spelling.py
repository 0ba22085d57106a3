"""How people write numbers, times and missing values. The patterns suit `re` and Polars alike."""

import re
from collections.abc import Iterable
from functools import lru_cache

MISSING = frozenset(
    {"", "-", "--", "?", ".", "na", "n/a", "n.a.", "<na>", "nan", "-nan", "null", "none", "\\n"}
    | {"#n/a", "#na", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
)
"""What stands for a missing value among numbers, in lower case. Among text it is text."""

SPACES = " '\u00a0\u202f\u2009\u2019"  # between thousands


def number_pattern(decimal: str) -> str:
    thousands = f"[{SPACES}{',' if decimal == '.' else '.'}]"
    whole = f"([0-9]+|[1-9][0-9]{{0,2}}({thousands}[0-9]{{3}})+)"
    return f"^[-+\u2212]?({whole}([{decimal}][0-9]*)?|[{decimal}][0-9]+)([eE][-+]?[0-9]+)?$"


_NUMBER = {mark: re.compile(number_pattern(mark)) for mark in ".,"}
_NOT_FINITE = re.compile(r"[-+]?inf(inity)?", re.IGNORECASE)
_DATES = [
    (r"\d{4}(?P<s>[-/.])\d\d?(?P=s)\d\d?", "%Y{s}%m{s}%d"),
    (r"\d\d?\.\d\d?\.(?P<y>\d{4}|\d\d)", "%d.%m.{y}"),
    (r"\d\d?(?P<s>[-/])\d\d?(?P=s)(?P<y>\d{4}|\d\d)", "{first}{s}{second}{s}{y}"),
    (r"\d\d?(?P<s>[-/ ])(?P<b>{months})(?P=s)(?P<y>\d{4}|\d\d)", "%d{s}{b}{s}{y}"),
    (r"(?P<b>{months}) \d\d?(?P<s>,? )\d{4}", "{b} %d{s}%Y"),
    (r"(19|20)\d\d-(0\d|1[012])", "%Y-%m"),
]
_MONTHS = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[A-Za-z]{0,6}"
_DATE_FORMS = [(re.compile(p.replace("{months}", _MONTHS)), form) for p, form in _DATES]
COMPACT_DATE = re.compile(r"(19|20)\d\d(0[1-9]|1[012])(0[1-9]|[12]\d|3[01])(\d{4}|\d{6})?")
"""As 20240131 or 202401311800. It is a number, except in a time column."""
_CLOCK = re.compile(
    r"(?P<lead>T|,? +|_|)\d\d?(?P<s>[:.])\d\d(?P<seconds>(?P=s)\d\d(?P<fraction>[.,]\d+)?)?"
    r"(?P<half> ?[AaPp][Mm])?(?P<zone> ?(Z|UTC|GMT|[-+]\d\d(:?\d\d)?))?"
)


def decimal_marks(cell: str) -> set[str]:
    """The decimal marks under which a cell is a number."""
    return {mark for mark, pattern in _NUMBER.items() if pattern.match(cell)}


def evident_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark of most of the cells that allow only one."""
    sure = [marks.pop() for marks in map(decimal_marks, cells) if len(marks) == 1]
    return max(".,", key=sure.count) if sure else None


def is_clock(cell: str) -> bool:
    match = _CLOCK.fullmatch(cell)
    return bool(match and not match["lead"] and (match["s"] == ":" or match["seconds"]))


def time_format(cell: str, day_first: bool = True) -> str | None:
    """The strftime format of a date, a date and time, or a time of day; None for anything else."""
    if COMPACT_DATE.fullmatch(cell):
        return "%Y%m%d%H%M%S"[: len(cell) - 2]
    for pattern, form in _DATE_FORMS:
        if match := pattern.match(cell):
            parts = match.groupdict()
            rest = _clock_format(cell[match.end() :])
            first, second = ("%d", "%m") if day_first else ("%m", "%d")
            year = "%y" if len(parts.get("y", "")) == 2 else "%Y"
            month = "%b" if len(parts.get("b", "")) == 3 else "%B"
            date = form.format(s=parts.get("s"), y=year, b=month, first=first, second=second)
            return None if rest is None else date + rest
    return _clock_format(cell) if is_clock(cell) else None


def _clock_format(text: str) -> str | None:
    match = _CLOCK.fullmatch(text)
    if not match:
        return None if text else ""
    half, zone = match["half"] or "", match["zone"] or ""
    form = f"{match['lead']}{'%I' if half else '%H'}{match['s']}%M"
    form += f"{match['s']}%S" if match["seconds"] else ""
    if match["fraction"]:  # Polars is several times faster when it knows the number of digits
        digits = len(match["fraction"]) - 1
        form += f"%.{digits}f" if digits in (3, 6, 9) else "%.f"
    return form + re.sub("[A-Za-z]+", "%p", half) + re.sub("[-+].*", "%#z", zone)


@lru_cache(maxsize=1 << 12)
def kind_of(cell: str) -> str:
    """`missing`, `number`, `time` or `text`."""
    if cell.lower() in MISSING:
        return "missing"
    if _NUMBER["."].match(cell) or _NUMBER[","].match(cell) or _NOT_FINITE.fullmatch(cell):
        return "number"
    return "time" if time_format(cell) else "text"


def usual_kind(cells: Iterable[str]) -> str:
    """The kind of most of the cells that are not missing."""
    kinds = [kind for kind in map(kind_of, cells) if kind != "missing"]
    return max(("text", "number", "time"), key=kinds.count) if kinds else "missing"
