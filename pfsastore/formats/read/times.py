"""Read a column of dates and times."""

import numpy as np
import polars as pl

from pfsastore.arrays import Array, spans
from pfsastore.errors import DataError, option
from pfsastore.formats.read import spelling
from pfsastore.formats.read.columns import are_missing
from pfsastore.formats.read.request import shown
from pfsastore.formats.read.spool import Spool

_MOST_FORMATS = 12


class Times:
    """Both orders of day and month are followed, until a date rules one out.

    Times with an offset become UTC, and a time of day alone becomes seconds.
    """

    def __init__(self, title: str, day_first: bool | None) -> None:
        self.title = title
        self.orders = {first: Spool() for first in (True, False) if day_first in (None, first)}
        self.doubtful: str | None = None
        self.is_clock = self.assumed = False

    def add(self, cells: pl.Series, rows: pl.Series) -> None:
        cells = cells.cast(pl.String) if cells.dtype.is_integer() else cells
        if cells.dtype != pl.String:
            self.is_clock = cells.dtype in (pl.Time, pl.Duration)
            typed = cells.cast(pl.Duration("us") if self.is_clock else pl.Datetime("us"))
            self._keep(dict.fromkeys(self.orders, typed.to_numpy().view("M8[us]")))
            return
        read: dict[bool, Array] = {}
        wrong = 0
        for day_first in self.orders:
            if day_first or self.doubtful or not read:
                stamps, unread = self._parsed(cells, day_first)
            if unread is None:
                read[day_first] = stamps
            else:
                wrong = max(wrong, unread)
        if not read:
            raise DataError(
                f"Row {rows[wrong]:,} has {shown(cells[wrong])} among the times{self.title}.",
                (
                    "Write it as 2024-01-31 18:00:00, or give "
                    + option("time", False)
                    + " to do without times."
                ),
            )
        self._keep(read)

    def _keep(self, read: dict[bool, Array]) -> None:
        if len(read) == 2 and not self.doubtful and not np.isnat(read[True]).all():
            del read[False]  # these dates leave no doubt, so one copy is enough
            self.assumed = True
        for first in self.orders.keys() - read.keys():
            self.orders.pop(first).close()
        for first, stamps in read.items():
            self.orders[first].add(stamps)

    def _parsed(self, cells: pl.Series, day_first: bool) -> tuple[Array, int | None]:
        """The times, and the position of the first cell that is none. Formats may be mixed."""
        stamps = self._in_format_of_first(cells, day_first)
        left = np.flatnonzero(np.isnat(stamps))
        if not len(left):
            return stamps, None
        stamps, cells = stamps.copy(), cells.fill_null("")
        for _ in range(_MOST_FORMATS):
            rest = cells.gather(left).str.strip_chars()
            present = ~are_missing(rest, [*spelling.MISSING, "nat"])
            rest, left = rest.filter(present), left[present.to_numpy()]
            if not len(left):
                break
            stamps[left] = found = self._in_format_of_first(rest, day_first)
            left = left[np.isnat(found)]
            if np.isnat(found[0]):
                break
        return stamps, int(left[0]) if len(left) else None

    def _in_format_of_first(self, cells: pl.Series, day_first: bool) -> Array:
        form = spelling.time_format(cells[0] or "", day_first)
        if form is None:
            return np.full(len(cells), "NaT", "M8[us]")
        if form != spelling.time_format(cells[0], not day_first):
            self.doubtful = self.doubtful or cells[0]
        if "%m" not in form and "%d" not in form:
            self.is_clock, cells, form = True, "1970-01-01 " + cells, "%Y-%m-%d " + form
        if form.endswith("f") and "," in cells[0][-10:]:
            cells = cells.str.replace(r",(\d+)$", ".$1")
        stamps = cells.str.to_datetime(form, time_unit="us", strict=False, cache=False)
        return stamps.to_numpy()

    def finish(self) -> Array:
        spools = list(self.orders.values())
        stamps = spools[0].array("M8[us]")
        differ = self.assumed
        if len(spools) == 2:
            one, other = stamps.view(np.int64), spools[1].array("M8[us]").view(np.int64)
            differ = any((one[a:b] != other[a:b]).any() for a, b in spans(len(other)))
        if self.doubtful and differ:
            raise DataError(
                f"The dates{self.title}, such as {shown(self.doubtful)}, could have the day or "
                "the month first.",
                ("Give " + option("day_first", True) + " or " + option("day_first", False) + "."),
            )
        return stamps.view("m8[us]") / np.timedelta64(1, "s") if self.is_clock else stamps
