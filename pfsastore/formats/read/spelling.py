"""How people write numbers, times and missing values. The patterns suit `re` and Polars alike."""

import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from datetime import datetime, timedelta
from functools import lru_cache
from typing import NamedTuple

MISSING = frozenset(
    {"", "-", "--", "?", ".", "na", "n/a", "n.a.", "<na>", "nan", "-nan", "null", "none", "\\n"}
    | {"#n/a", "#na", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
)
"""What stands for a missing value among numbers, in lower case. Among text it is text."""

TOTAL = r"(grand |sub)?totals?\W*"

_SPACES = " '\u00a0\u202f\u2009\u2019"  # between thousands
_NUMBER = {
    mark: re.compile(
        f"[-+\u2212]?(([0-9]+|[1-9][0-9]{{0,2}}([{_SPACES}{other}][0-9]{{3}})+)([{mark}][0-9]*)?"
        f"|[{mark}][0-9]+)([eE][-+]?[0-9]+)?|[-+]?(?i:inf|infinity)"
    )
    for mark, other in (".,", ",.")
}
_PLAIN = {m: str.maketrans(dict.fromkeys(_SPACES + ".,") | {m: ".", "\u2212": "-"}) for m in ".,"}
_SHAPE = str.maketrans("023456789", "1" * 9)

HALF_DAY = r"\s?([AaPp])\.?\s?[Mm]\b\.?"
CLOCK = rf"(?:^|[T\s_:])[0-9][0-9]?:[0-9][0-9](?::[0-9][0-9](?:[.,][0-9]+)?)?(?:{HALF_DAY})?"
BARE_CLOCK = rf"[T\s_:](?:\d\d?(?:\.\d\d){{1,2}}|\d{{6}})(?:[.,][0-9]+)?(?:{HALF_DAY})?"
"""A time of day without colons, as in 18.00.00. Only a date before it tells it from a number."""
MIDNIGHT = " 00:00 "
COMPACT_DATE = re.compile(r"(19|20)\d\d(0[1-9]|1[012])(0[1-9]|[12]\d|3[01])(\d{4}|\d{6})?")
"""As 20240131 or 202401311800. It is a number, except in a time column."""
NO_YEAR = 1972  # the year of dates without one: the first leap year of the Unix clock
ORDERS = ("dmy", "mdy", "ymd")
NUMERIC_DATE = re.compile(
    r"(?<![\d.])(\d{4}|\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d?)(?![\d.])|^(\d{4}|\d\d)()(\d\d)(\d\d)\b"
)
_DATE_HINT = re.compile(
    r"(?i)1111([-/.])11?\1|1([-/.])11?\2(11)+\b|^[1-].* 00:00 |^1{8}T?\s|"
    r"(?=.*\d\D+\d).*(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
)
_ZONES = {"WET": 0, "WEST": 1, "BST": 1, "CET": 1, "CEST": 2, "MEZ": 1, "MESZ": 2, "EET": 2}
_ZONES |= {"EEST": 3, "MSK": 3, "JST": 9, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13}
_ZONES |= {"EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}


def number(cell: str, mark: str) -> int | float | None:
    """The value of a cell under this decimal mark; None if it is no number."""
    if not _NUMBER[mark].fullmatch(cell):
        return None
    plain = cell.translate(_PLAIN[mark])
    is_whole = len(plain) <= 20 and plain.lstrip("+-").isdecimal() and abs(int(plain)) < 2**63
    return int(plain) if is_whole else float(plain)


def decimal_marks(cell: str) -> set[str]:
    """The decimal marks under which a cell is a number."""
    return {mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(cell)}


def evident_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark of most of the cells that allow only one."""
    sure = [marks.pop() for marks in map(decimal_marks, cells) if len(marks) == 1]
    return max(".,", key=sure.count) if sure else None


class Reading(NamedTuple):
    """What a date says."""

    moments: dict[str, datetime]
    """For each of `ORDERS` in which it is a date; in UTC if it has a known zone."""
    zone: str = ""
    """`UTC` if it was converted, or the name of an unknown zone."""


@lru_cache(maxsize=1 << 12)
def _parsed(text: str, year_first: bool) -> tuple[datetime, str]:
    with suppress(ValueError):  # the usual case does without dateutil, which is slow to import
        return datetime.strptime(" ".join(text.split()), "%Y-%m-%d %H:%M"), ""
    from dateutil import parser

    place = re.search(r" [A-Z]\w+/[A-Z]\w+$", text)  # as Europe/Berlin, whose times stay local
    text = text[: place.start()] if place else text
    zones = [""]

    def offset(name: str | None, seconds: int | None) -> int | None:
        seconds = _ZONES[name] * 3600 if seconds is None and name in _ZONES else seconds
        zones.append("UTC" if seconds is not None else name or "")
        return seconds

    # dateutil takes GMT+2 as POSIX does, for two hours behind.
    text = re.sub(r"(GMT|UTC)(?=[-+])|(?<=\d) ?[(\[].*[)\]]$|[\[\]]", "", text)
    day_first = not year_first and not text[:4].isdecimal()
    default = datetime(NO_YEAR, 1, 1)
    moment = parser.parse(
        text, default=default, tzinfos=offset, dayfirst=day_first, yearfirst=year_first
    )
    zone = zones[-1] or (place[0] if place else "")
    return moment.replace(tzinfo=None) - (moment.utcoffset() or timedelta()), zone


def reading(text: str) -> Reading:
    """A date, whose time of day may have been replaced by `MIDNIGHT`.

    dateutil swaps day and month to make a date fit, so it is not shown those of a numeric date.
    """
    moments, zone, found = {}, "", NUMERIC_DATE.search(text)
    for order in ORDERS:
        with suppress(ValueError, OverflowError):
            if not found:
                moments[order], zone = _parsed(text, order == "ymd" and ":" not in text[:4])
                continue
            first, _, second, third = (part for part in found.groups() if part is not None)
            parts = dict(
                zip("ymd" if len(first) == 4 else order, (first, second, third), strict=True)
            )
            year = "%y" if len(parts["y"]) < 4 else "%Y"
            day = datetime.strptime("{y} {m} {d}".format(**parts), f"{year} %m %d")
            rest, zone = _parsed(text.replace(found[0], f"{NO_YEAR}-01-01", 1), False)
            moments[order] = day + (rest - datetime(NO_YEAR, 1, 1))
    return Reading(moments, zone)


def is_clock(cell: str) -> bool:
    """Whether a time has no date."""
    return bool(re.match(r"\d\d?:\d\d\b\S*( \S+)?$|\d\d?\.\d\d\.\d\d$", cell))


@lru_cache(maxsize=1 << 10)
def kind_of(cell: str) -> str:
    """`missing`, `number`, `time` or `text`."""
    if cell.lower() in MISSING:
        return "missing"
    is_month = len(cell) == 7 and re.fullmatch(r"(19|20)\d\d-(0\d|1[012])", cell)
    return "time" if is_month else _kind_of_shape(cell.translate(_SHAPE))


@lru_cache(maxsize=1 << 12)
def _kind_of_shape(shape: str) -> str:
    """Every digit of a shape is 1, so a column has few shapes, and each of its dates exists."""
    if decimal_marks(shape):
        return "number"
    if len(shape) > 80 or "1" not in shape:  # no time is that long, and a line may be far longer
        return "text"
    date = re.sub(CLOCK if re.search(CLOCK, shape) else BARE_CLOCK, MIDNIGHT, shape, count=1)
    # dateutil passes over separators, and would take the minutes of 01:30.5 for hours.
    is_cut = re.search(f"[;|\t]|{MIDNIGHT}([.:]1|.*,)", date)
    if is_cut or not (date.startswith(MIDNIGHT) or _DATE_HINT.search(date)):
        return "text"
    moments, zone = reading(date)
    return "time" if moments and re.fullmatch("|UTC|..?.?T|.*/.*", zone) else "text"


def usual_kind(cells: Iterable[str]) -> str:
    """The kind of most of the cells that are not missing."""
    kinds = [kind for kind in map(kind_of, cells) if kind != "missing"]
    return max(("text", "number", "time"), key=kinds.count) if kinds else "missing"


def path_mark(texts: Collection[str], marks: Iterable[str] = ()) -> str | None:
    """What joins the steps, if most of these texts are paths such as `ad > shop > pay`.

    An arrow is enough. One of the other `marks` must join varying numbers of recurring steps.
    """
    for mark in ("->", "=>", ">>", ">", "→", *marks):
        paths = [text for text in texts if mark in text]
        joint = re.compile(rf"[\w)] ?{re.escape(mark)} ?\w" if len(texts) > 1 else f" {mark} ")
        if 2 * sum(bool(joint.search(text)) for text in paths) > len(texts):
            steps = [step.strip() for text in texts for step in text.split(mark)]
            uneven = len({text.count(mark) for text in paths}) > 1
            if mark not in marks or (uneven and len(steps) > 2 * len(set(steps))):
                return mark
    return None
