"""Read a column of dates and times: Polars parses the times of day, and dateutil the dates."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime

import numpy as np
import polars as pl

from pfsastore.arrays import Array, Ints, spans
from pfsastore.errors import DataError, option
from pfsastore.formats.read import spelling
from pfsastore.formats.read.columns import Numbers, as_floats, factorized
from pfsastore.formats.read.request import Request, doubt, folded, shown
from pfsastore.formats.read.spelling import NO_YEAR
from pfsastore.formats.read.spool import Spool, mapped, narrowed

MIDNIGHT = r"[ T]00:00:00(\.0+)?$"  # how a date alone is often saved
PARTS = {"year": "year|yr|yy|yyyy", "month": "month|mon?", "day": "day|dd|date", "time": "time"}
PARTS |= {"hour": "hour|hr|hh", "minute": "minute|min", "second": "second|sec|ss"}
"""The names of the columns over which a time may be spread, in order."""
REWRITE = "Write it as 2024-01-31 18:00:00, or give " + option("time", False) + " to use none."
_ISO = re.compile(r"\d{4}-\d\d-\d\d([T ])\d\d:\d\d(:\d\d)?(\.\d{3}|\.\d{6})?(Z|[-+]\d\d:\d\d)?")
_CLOCKS = ("%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f %p", "%I:%M %p", "%H%M%S%.f")
_EPOCH = datetime(1970, 1, 1)
_NANOSECOND_YEARS = range(1678, 2262)  # those that 64 bits of nanoseconds reach
_HALF_YEAR = np.timedelta64(183, "D")  # dates without a year that lie closer do not start again
_JUDGED = 1 << 16  # times by which two readings are compared


def part_named(name: str) -> str | None:
    return next((part for part, known in PARTS.items() if re.fullmatch(known, folded(name))), None)


def joined_parts(columns: Sequence[tuple[str, pl.Series]]) -> pl.Series:
    """One text for a time that is spread over these named columns."""
    pairs = [(part_named(name), cells) for name, cells in columns]
    if len(pairs) == 1:
        return pairs[0][1]
    if all(part for part, _ in pairs):
        pairs.sort(key=lambda pair: list(PARTS).index(str(pair[0])))
    text = pl.Series([str(NO_YEAR) if pairs[0][0] == "month" else ""])
    for place, (part, cells) in enumerate(pairs):
        cells = cells.cast(pl.String).str.strip_chars().str.replace(MIDNIGHT + r"|^(\d+)\.0$", "$2")
        if part in ("minute", "second"):
            cells = cells.str.replace(r"^\d\b", "0$0")
        elif part in ("time", None) and place and cells.str.contains(r"^\d+$").all():
            width = 6 if cells.str.len_bytes().gt(4).any() else 4  # as 221000, or as 2210
            cells = cells.str.zfill(width).str.pad_end(6, "0")
        joint = "-" if part in ("month", "day") else ":" if part in ("minute", "second") else " "
        text = (text + joint + cells).str.strip_chars_start("- ")
    return text + ":00" if pairs[-1][0] == "hour" and not text.str.contains(":").any() else text


class Times:
    """Every order of day, month and year is followed, until a date rules it out.

    A time is kept as its time of day and the position of its date among the distinct ones. Times
    with a zone become UTC, and a time of day alone becomes seconds.
    """

    def __init__(self, title: str, request: Request, is_count: bool = False) -> None:
        """With `is_count`, the times are numbers and stay so."""
        self.title, self.request = title, request
        self.counts = Numbers(title, Request(decimal=request.decimal)) if is_count else None
        told = {True: ["dmy"], False: ["mdy", "ymd"], None: spelling.ORDERS}[request.day_first]
        self.days = {order: [_EPOCH] for order in (["ymd"] if request.year_first else told)}
        """Each date, by each order that is left. The first adds nothing."""
        self.dates, self.zones = {"": 0}, set[str]()
        self.places, self.clocks = Spool(), Spool("m8[us]")
        self.is_clock = self.is_elapsed = False
        self.is_partial = False
        """Whether they start again each day or year, which sorting would mix."""
        self._iso: pl.Expr | None = None

    @property
    def parser(self) -> pl.Expr | type:
        """How Polars may parse the next cells, if they are written as the last were."""
        return self.counts.parser if self.counts else str if self._iso is None else self._iso

    @property
    def are_local(self) -> bool:
        """Whether they are dates without a zone."""
        return not (self.counts or self.is_clock or self.is_elapsed or "UTC" in self.zones)

    def add(self, cells: pl.Series, rows: Ints) -> None:
        if self.counts:
            return self.counts.add(cells, rows)
        if not cells.dtype.is_temporal():
            cells, self._iso = _iso(cells.cast(pl.String))
        places = np.zeros(len(cells), np.int8)
        if cells.dtype == pl.String:
            places, cells = self._dates_and_clocks(cells, rows)
        else:
            self.is_clock, self.is_elapsed = cells.dtype == pl.Time, cells.dtype == pl.Duration
            self.zones.add("UTC" if getattr(cells.dtype, "time_zone", None) else "")
            cells = cells.cast(pl.Duration("ns")) if cells.dtype == pl.Time else cells
        stamps = cells.to_numpy()
        stamps = stamps.view(stamps.dtype.str.replace("M8", "m8"))
        micro = stamps.astype("m8[us]", copy=False)
        are_finer = self.request.case is not None and (stamps > micro).any()
        self.clocks.add(stamps if are_finer else micro)  # nanoseconds only where they order events
        return self.places.add(places)

    def _dates_and_clocks(self, written: pl.Series, rows: Ints) -> tuple[Array, pl.Series]:
        cells = written.str.strip_chars().fill_null("")
        first = cells.filter(cells.str.contains(":", literal=True)).head(1)
        has_colon = first.str.contains(spelling.CLOCK).any()
        if not has_colon:
            cells = cells.str.replace(r"^(\d{12})$", "${1}00")
            cells = cells.str.replace(r"^(\d{8})(\d{6})", "$1 $2")
        pattern = spelling.CLOCK if has_colon else spelling.BARE_CLOCK
        texts = cells.str.extract(pattern, 0).str.strip_chars_start("T_: \t\u00a0")
        texts = texts.str.replace(",", ".", literal=True).fill_null("0:00")
        if texts.str.contains_any(["m", "M"]).any():
            texts = texts.str.replace(spelling.HALF_DAY, " ${1}M")
        if not has_colon:
            texts = texts.str.replace(r"^(\d\d?)\.", "$1:").str.replace(r"^(\d+:\d\d)\.", "$1:")
        clocks = pl.Series(dtype=pl.Time).clear(len(texts))
        for form in _CLOCKS:
            if clocks.has_nulls():
                clocks = clocks.fill_null(texts.str.to_time(form, strict=False, cache=False))
        dates, places = factorized(cells.str.replace(pattern, spelling.MIDNIGHT))
        absent = np.array([date.lower() in spelling.MISSING or date == "NaT" for date in dates])
        codes = [0 if gone else self._code(date) for date, gone in zip(dates, absent, strict=True)]
        coded = narrowed(np.array(codes, np.int64))[places]
        if len(wrong := np.flatnonzero((coded < 0) | clocks.is_null().to_numpy())):
            row, text = rows[wrong[0]], shown(written[int(wrong[0])])
            raise DataError(f"Row {row:,} has {text} among the times{self.title}.", REWRITE)
        return coded, clocks.cast(pl.Duration("ns")).scatter(np.flatnonzero(absent[places]), None)

    def _code(self, date: str) -> int:
        """The date's position among the distinct ones; -1 if no order that is left reads it."""
        if date not in self.dates:
            was_clock = self.is_clock
            self.is_clock = date.startswith(spelling.MIDNIGHT) and not re.search(r"\d[-/.]", date)
            moments, zone = spelling.reading(f"1970-01-01{date}" if self.is_clock else date)
            self.zones.add(zone)
            is_mixed = len(self.zones) > 1 and not self.zones <= {"", "UTC"}
            is_mixed |= len(self.dates) > 1 and self.is_clock != was_clock
            is_partial = not re.search(r"\d{4}|\d\D+\d", date)
            if is_mixed or is_partial or moments.keys().isdisjoint(self.days):
                return -1
            self.days = {order: days for order, days in self.days.items() if order in moments}
            for order, days in self.days.items():
                days.append(moments[order])
            self.dates[date] = len(self.dates)
        return self.dates[date]

    def finish(self) -> Array:
        if self.counts:
            return as_floats(self.counts.finish())
        stamps, places = self.clocks.array(), self.places.array()
        if any(day.year not in _NANOSECOND_YEARS for days in self.days.values() for day in days):
            stamps = mapped(np.asarray, "m8[us]", stamps)
        orders = {o: np.array(days, "M8[us]").view("m8[us]") for o, days in self.days.items()}
        order = self._order(orders, stamps[:_JUDGED], places[:_JUDGED])
        for start, stop in spans(len(stamps) if len(self.dates) > 1 else 0):
            stamps[start:stop] += orders[order][places[start:stop]]
        self.is_partial = self.is_clock
        if self.is_clock or self.is_elapsed:
            return np.asarray(stamps / np.timedelta64(1, "s"))
        if {day.year for day in self.days[order][1:]} == {NO_YEAR}:
            self.request.note(f"The dates have no year, so took {NO_YEAR}.")
            self.is_partial = np.ptp(orders[order][1:]) > _HALF_YEAR
        return stamps.view(stamps.dtype.str.replace("m8", "M8"))

    def _order(self, days: dict[str, Array], clocks: Array, places: Array) -> str:
        """The customary order for such dates, unless there is none or another fits better."""
        usual = next(iter(days))
        differs = np.any([dates != days[usual] for dates in days.values()], axis=0)
        if self.request.day_first is not None or not differs.any():
            return usual
        date = list(self.dates)[differs.argmax()]
        usual = "ymd" if re.match(r"\d{6}\b", date) and "ymd" in days else usual
        breaks = {order: _breaks(dates[places] + clocks) for order, dates in days.items()}
        for order in days.keys() - {usual}:
            if "ymd" in (order, usual):  # a year that is taken for a day spreads a log over years
                is_rival = 2 * np.ptp(days[order][1:]) < np.ptp(days[usual][1:])
            else:  # only with points is the day customarily first
                is_rival = "." not in date or breaks[order] < breaks[usual]
            if is_rival and (days[order] != days[usual]).any():
                year = [option("year_first", True)] if "ymd" in days else []
                example = shown(date.split(spelling.MIDNIGHT)[0])
                cause = f"The dates{self.title}, such as {example}, "
                cause += f"could have the day or the month{' or the year' if year else ''} first."
                raise doubt(cause, option("day_first", True), option("day_first", False), *year)
        return usual


def _iso(cells: pl.Series) -> tuple[pl.Series, pl.Expr | None]:
    """The times and their parser, if every cell is written as the first, by ISO 8601; otherwise
    the cells. This is the usual case, and several times faster."""
    if first := _ISO.fullmatch(cells[0] or ""):
        joint, seconds, fraction, zone = first.groups("")
        form = f"%Y-%m-%d{joint}%H:%M{':%S' if seconds else ''}"
        form += f"%.{len(fraction) - 1}f" if fraction else ""
        form += "%:z" if zone[1:] else zone
        parser = pl.col(cells.name).str.to_datetime(form, time_unit="us", cache=False)
        parser = parser.dt.replace_time_zone("UTC") if zone == "Z" else parser
        with suppress(pl.exceptions.InvalidOperationError):
            return cells.to_frame().select(parser).to_series(), parser
    return cells, None


def usual_step(steps: Array) -> float:
    """The median of those that go forward. `np.median` would import masked arrays."""
    steps = np.sort(steps[steps > 0])
    return float(steps[len(steps) // 2] + steps[~(len(steps) // 2)]) / 2 if len(steps) else np.inf


def _breaks(times: Array) -> int:
    """How many steps run back, or leave a hole."""
    steps = np.diff(times[~np.isnat(times)]).astype(float)
    return int(np.count_nonzero((steps < 0) | (steps >= 1.5 * usual_step(steps))))
