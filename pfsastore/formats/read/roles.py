"""A table from any source, and which of its columns hold the times, the tags and the data."""

import re
from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any

import polars as pl

from pfsastore.errors import DataError, option
from pfsastore.formats.read import spelling
from pfsastore.formats.read.columns import Cells, text_of
from pfsastore.formats.read.request import (
    EVERY,
    Request,
    choose,
    find,
    folded,
    listed,
    positions,
    shown,
)
from pfsastore.formats.read.table_layout import Layout
from pfsastore.formats.read.times import MIDNIGHT, PARTS, REWRITE, part_named

ROW = "row"
"""The column of a batch that numbers its rows as a spreadsheet does. The rest are "0", "1"..."""
Wanted = dict[str, Any]
"""The columns that batches after the first must have, each with the type or the expression by which
a source of text may parse it. Empty for all columns."""

_TIME_NAME = re.compile(
    r"(t|ts|time|.*time ?stamp|date|date ?time|seconds|epoch|x value)( ?[(\[].*| m?s)?"
)
_TIME_WORD = re.compile(r"time|date|\b(ts|when|at|epoch)\b")
_DURATION_NAME = re.compile(r"(?i)duration|elapsed|wait|length|spent|delay")
_EVENT_NAMES = ("activity", "concept:name", "activity name", "event", "event name", "event type")
_INDEX_NAMES = ("", "index", "unnamed: 0", "index level 0")
_HAS_TIME = r".{0,30}(\b\d\d?:\d\d|\d[-/.]\d\d?[-/.]\d{4}|\d{4}-\d\d-\d).{0,30}"
_BARE_CLOCK = r"[012]?\d[0-5]\d([0-5]\d)?"  # as 2210, or 221000
_SAMPLE = 12  # cells by which a column's kind is judged


class Table:
    """Batches of rows, and what the first shows of each column.

    With a `layout`, the cells are text as it was typed, and not values of stated types. `cells`
    gives the values of one column of a batch.
    """

    def __init__(
        self,
        names: tuple[str, ...],
        batches: Iterator[pl.DataFrame],
        request: Request,
        wanted: Wanted,
        layout: Layout | None = None,
        cells: Callable[[pl.DataFrame, int], Cells] = lambda batch, i: batch[str(i)],
    ) -> None:
        self.names, self.wanted, self.layout, self.cells = names, wanted, layout, cells
        self.rate, self.folded = layout.rate if layout else None, list(map(folded, names))
        self.tags: list[int] = []
        if (by := request.by) is not None and by is not False:
            name, _, tags = str(by).partition("=")
            is_whole = by in names or not tags
            self.tags = [find(by if is_whole else name.strip(), names)]
            batches = batches if is_whole else _with_tags(batches, str(self.tags[0]), tags)
        if (first := next(batches, None)) is None:
            hint = "Check that the file was saved whole, or give " + option("header", False) + "."
            raise DataError(f"There are no rows of data below {listed(names)}.", hint)
        self.first, self.batches = first, chain([first], batches)
        self.columns = [first[str(i)] for i in range(len(names))]
        filled = (c.drop_nulls() if c.has_nulls() else c for c in self.columns)
        self.samples = [list(map(text_of, cells.slice(0, _SAMPLE).to_list())) for cells in filled]
        self.kinds = list(map(self._kind, range(len(names))))

    def _kind(self, i: int) -> str:
        dtype = self.columns[i].dtype
        if dtype != pl.String:
            return "time" if dtype.is_temporal() else "number" if dtype.is_numeric() else "text"
        return spelling.usual_kind(self.samples[i])

    def listed(self, chosen: list[int]) -> str:
        return listed([self.names[i] for i in chosen])

    def title(self, *chosen: int) -> str:
        if self.names == ("0",):
            return ""
        return f" of column {' and '.join(shown(self.names[i]) for i in chosen)}"

    def free(self, taken: list[int]) -> list[int]:
        return sorted(set(range(len(self.names))).difference(taken))

    def all_match(self, i: int, pattern: str | re.Pattern[str]) -> bool:
        return bool(self.samples[i]) and all(re.fullmatch(pattern, c) for c in self.samples[i])

    def times(self, request: Request, taken: list[int]) -> list[int]:
        """The time column, or those over which a time is spread, even if only one is named.

        One that looks like a time and is not understood gets a note. Events could then be in any
        order, so for them it is an error.
        """
        time = self._times(request, taken)
        for i in self.free(taken + time) if request.time == () else ():
            name = self.folded[i]
            is_hinted = _TIME_WORD.search(name) or self.all_match(i, _HAS_TIME)
            is_likely = _TIME_NAME.fullmatch(name) or (is_hinted and not time)
            is_likely = is_likely and not _DURATION_NAME.search(name)
            if is_likely and self.kinds[i] == "text" and self.all_match(i, r".*\d\D*\d.*"):
                cause = f"{shown(self.samples[i][0])}{self.title(i)} is not understood as a time."
                if request.case is not None:
                    raise DataError(cause, REWRITE)
                request.note(cause)
        return time

    def _times(self, request: Request, taken: list[int]) -> list[int]:
        if request.time is False or (len(self.names) == 1 and not request.time):
            return []
        free, named = self.free(taken), positions(request.time, self.names)
        if standard := [i for i in free if self.folded[i] == "time:timestamp" and not named]:
            return standard
        found = [i for i in free if self.kinds[i] == "time"]
        clocks = [i for i in found if self._is_clock(i) and "dat" not in self.folded[i]]
        spread = self._spread(free, [i for i in found if i not in clocks], clocks, named)
        if named:
            return spread if len(named) == 1 and named[0] in spread else named
        events = request.case is not None
        found = [i for i in found if i not in clocks] or clocks
        counts = [i for i in free if self._counts_time(i, events)] if events or not found else []
        if not found:
            found, spread = counts, spread if set(counts) <= set(spread) else []
        elif self._is_day(found[0]):  # a number beside it may say more
            found += counts
        if events and len(found) > 1 and not spread:
            hint = "Choose with " + option("time") + f" from {self.listed(found)}."
            raise DataError(f"There are {len(found)} columns that could order the events.", hint)
        return spread or found[:1]

    def _spread(
        self, free: list[int], dates: list[int], clocks: list[int], named: list[int]
    ) -> list[int]:
        """A date in one column or by its parts, and then its time of day likewise."""
        parts = {part_named(self.names[i]): i for i in free if self.samples[i]}
        small = {part: i for part, i in parts.items() if self.all_match(i, r"\d\d?(\.\d+)?")}
        day = [i for i in dates[:1] if self._is_day(i)]
        if not dates and "month" in parts and "day" in small:
            day = [parts[part] for part in list(PARTS)[:3] if part in parts]
        elif not dates and "day" in parts and self.all_match(parts["day"], r"\d{6}|\d{8}"):
            day = [parts["day"]]
        clocks = [i for i in clocks if not _DURATION_NAME.search(self.names[i])]
        titled = [i for i in clocks if i in named or _TIME_NAME.fullmatch(self.folded[i])]
        clock = (titled if named else clocks)[:1]
        if not clock and "time" in parts and self.all_match(parts["time"], _BARE_CLOCK):
            clock = [parts["time"]]
        elif not clock and "hour" in small:
            clock = [small[part] for part in list(PARTS)[4:] if part in small]
        return day + clock if day and len(day + clock) > 1 else []

    def _is_clock(self, i: int) -> bool:
        return self.columns[i].dtype == pl.Time or spelling.is_clock("".join(self.samples[i][:1]))

    def _is_day(self, i: int) -> bool:
        dates = (re.sub(MIDNIGHT, "", cell) for cell in self.samples[i])
        return not any(re.search(r"\d:\d| \d\d?\.\d", date) for date in dates)

    def _counts_time(self, i: int, events: bool) -> bool:
        """Numbers under a name for time. In a series they rise, since T is a temperature too."""
        is_epoch = _TIME_WORD.search(self.folded[i]) and self.all_match(i, r"1\d{9,}(\.\d*)?")
        if self.kinds[i] != "number" or not (_TIME_NAME.fullmatch(self.folded[i]) or is_epoch):
            return False
        if events:
            return self.names[i] != "T"
        text = self.columns[i].head(1000).cast(pl.String).str.strip_chars().str.replace(",", ".")
        numbers = text.cast(pl.Float64, strict=False).drop_nulls()
        return numbers.is_sorted() and numbers.n_unique() > 1

    def data(self, request: Request, taken: list[int]) -> list[int]:
        """The columns asked for, or the only one that could be the data."""
        if asked := positions(request.column, self.names):
            return asked
        likely = self._likely(taken, events=request.case is not None)
        if request.column == (EVERY,):
            likely = [i for i in likely if self.kinds[i] == "number"] or likely
        elif mark := (request.split or "").strip():
            likely = [i for i in likely if mark in "".join(self.samples[i])] or likely
        otherwise = " For a sequence in each row, give " + option("rows", True) + "."
        if marks := [m for i in likely if (m := spelling.path_mark(set(self.samples[i])))]:
            otherwise = " For a trace in each cell, give " + option("split", marks[0]) + "."
        elif self.names[0] == "0":
            otherwise += " For decimal commas, give " + option("decimal", ",") + "."
        elif request.case is None and "text" in self.kinds:
            otherwise += " For events, name the column of case ids with " + option("case") + "."
        return choose(request, self.names, likely=likely, otherwise=otherwise)

    def _likely(self, taken: list[int], events: bool) -> list[int]:
        """The columns that could be the data: not times, row numbers, units or empty."""
        free = [i for i in self.free(taken) if self.kinds[i] != "time"]
        free = [i for i in free if self.samples[i]] or free
        free = [i for i in free if i or self.folded[i] not in _INDEX_NAMES] or free
        for name in _EVENT_NAMES if events else ():
            if found := [i for i in free if self.folded[i] == name]:
                return found
        texts = {
            i for i in free if self.kinds[i] == "text" and not self.columns[i].dtype.is_nested()
        }
        return [i for i in free if i not in texts or self.columns[i].n_unique() > 1] or free


def _with_tags(batches: Iterator[pl.DataFrame], column: str, tags: str) -> Iterator[pl.DataFrame]:
    """The rows whose cell in this column is one of the tags, which commas separate."""
    seen, each = set[str](), set(map(str.strip, tags.split(",")))
    for batch in batches:
        cells = batch[column].cast(pl.String).str.strip_chars()
        seen.update(cells.drop_nulls().unique())
        if len(batch := batch.filter(cells.is_in({tags, *each}))):
            yield batch
    if tags not in seen and (absent := each - seen):
        cause = f"There is no tag {shown(min(absent))}."
        raise DataError(cause, f"The tags are {listed(sorted(seen))}.")
