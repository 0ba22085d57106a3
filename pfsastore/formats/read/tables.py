"""From the rows of a table to a series, to channels, or to traces grouped by case."""

import re
from collections import Counter
from dataclasses import replace

import numpy as np
import polars as pl

from pfsastore.arrays import Array, Ints
from pfsastore.data.dataset import Dataset
from pfsastore.errors import DataError, option
from pfsastore.formats.read import columns, spelling, timeline, wide_tables
from pfsastore.formats.read.columns import Cells, Numbers, Words
from pfsastore.formats.read.plain import refuse_paths
from pfsastore.formats.read.request import Request, doubt, find, positions, shown
from pfsastore.formats.read.roles import ROW, Table
from pfsastore.formats.read.spool import stacked
from pfsastore.formats.read.times import Times, joined_parts

JOINT = "+"  # between the parts of an activity, as in XES
_TAG_NAME = re.compile(r"(tag|sensor|channel|variable|parameter|metric|signal|series) ?(name|id)?")
_JUDGED = 1 << 20  # rows in which a mixture of series would show


def read_table(table: Table, request: Request) -> Dataset:
    rows = ((row[0], row[1:]) for batch in table.batches for row in batch.iter_rows())
    if request.rows:
        return wide_tables.read_rows(rows, request, table.names)
    if request.split is None:
        return _series_or_events(table, request)
    roles = wide_tables.beside(request, table.names)
    place, *more = table.data(request, list(roles.values()))
    if more:
        raise doubt("The traces are in several columns.", option("column") + " to choose one")
    note = f"Took each cell of column {table.listed([place])} as a trace."
    counts = [i for i in table.free([place, *roles.values()]) if table.all_match(i, r"\d+")]
    if counts and request.weight is None:
        note += f" Counted each once; if {table.listed(counts)} says how often, "
        note += "give " + option("weight") + "."
    request.note(note, first=True)
    return wide_tables.read_paths(rows, request, place, roles)


def _series_or_events(table: Table, request: Request) -> Dataset:
    group = table.tags if request.case is None else [find(request.case, table.names)]
    taken = group + positions(request.column, table.names)
    time = table.times(request, taken)
    chosen = table.data(request, group + time)
    source = "channels from" if request.case is None else "cases from"
    parts = {"columns" if len(chosen) > 1 else "column": chosen, source: group, "times from": time}
    took = "; ".join(f"{role} {table.listed(part)}" for role, part in parts.items() if part)
    request.note(f"Took {'each line as one value' if table.names == ('0',) else took}.", first=True)

    values, groups = _Values(table, chosen, request), []
    is_count = len(time) == 1 and table.kinds[time[0]] == "number"
    is_count = is_count and not table.all_match(time[0], spelling.COMPACT_DATE)
    times = Times(table.title(*time), request, is_count)
    for batch in table.batches:
        rows = batch[ROW].to_numpy()
        for i, reader in values.readers.items():
            reader.add(values.cells(batch, i), rows)
        if time:
            times.add(joined_parts([(table.names[i], batch[str(i)]) for i in time]), rows)
        if group:
            groups.append(batch[[str(group[0]), ROW]])
        if not table.wanted:
            parsers: dict[int, object] = {i: r.parser for i, r in values.readers.items()}
            parsers |= {time[0]: times.parser} if len(time) == 1 else {}
            for i, n_roles in Counter(group + time + chosen).items():
                table.wanted[str(i)] = parsers.get(i, str) if n_roles == 1 else str
    data = replace(values.finish(), times=times.finish() if time else None, rate=table.rate)
    if not group:
        if request.by is None and table.kinds[chosen[0]] == "number":
            _refuse_mixed(table, table.free(time + chosen), data.times)
        return timeline.as_series(data, times)
    cells, row_numbers = pl.concat(groups).get_columns()
    ids, codes = columns.words_of(cells)
    places = codes.astype(np.int64)
    if "" in ids:
        _require(places != ids.index(""), row_numbers, table.listed(group))
    if request.case is None:
        return timeline.as_series(_pivoted(data, ids, places, table.names[group[0]]), times)
    if data.times is not None:
        _require(~np.isnan(data.times), row_numbers, table.listed(time))
    return timeline.by_case(data, places, ids, times)


class _Values:
    """The chosen columns: one as it is, numbers as channels, and text joined into one symbol."""

    def __init__(self, table: Table, chosen: list[int], request: Request) -> None:
        are_events = request.case is not None and any(table.kinds[i] == "text" for i in chosen)
        kind = request.kind or ("symbols" if are_events else "signal")
        self.table, self.chosen = table, chosen
        self.is_compound = len(chosen) > 1 and kind == "symbols"
        self.request = replace(request, kind=kind) if len(chosen) > 1 or table.rate else request
        self.readers = {i: self._reader(i) for i in (chosen[:1] if self.is_compound else chosen)}

    def cells(self, batch: pl.DataFrame, i: int) -> Cells:
        if not self.is_compound:
            return self.table.cells(batch, i)
        parts = pl.col(map(str, dict.fromkeys(self.chosen))).cast(pl.String)
        parts = parts.str.strip_chars().replace("", None)
        return batch.select(pl.concat_str(parts, separator=JOINT, ignore_nulls=True)).to_series()

    def _reader(self, i: int) -> Numbers | Words:
        title, cells, layout = (
            self.table.title(i),
            self.cells(self.table.first, i),
            self.table.layout,
        )
        request = replace(self.request, separator=layout.separator if layout else None)
        dtype = pl.String if isinstance(cells, list) else cells.dtype
        self.is_boolean = dtype == pl.Boolean
        if dtype.is_numeric() or self.is_boolean:
            return Numbers(title, request)
        if layout or (dtype == pl.String and request.kind == "signal"):
            neighbours = [cell for sample in self.table.samples[:50] for cell in sample]
            return columns.column_for(cells, title, request, neighbours, request.case is not None)
        if dtype in (pl.String, pl.Categorical, pl.Enum, pl.Binary, pl.Null):
            return Words(title, request)
        hint = "Choose numbers or text. For a trace in each list, give " + option("split", ",")
        raise DataError(f"The values{title} are of type {dtype}.", hint + ".")

    def finish(self) -> Dataset:
        read = {i: reader.finish() for i, reader in self.readers.items()}
        data, reader = read[self.chosen[0]], self.readers[self.chosen[0]]
        names = tuple(self.table.names[i] for i in self.chosen)
        if self.is_compound:
            names = (JOINT.join(names),)
        elif len(names) > 1:
            data = Dataset(stacked([columns.as_floats(read[i]) for i in self.chosen]))
        elif isinstance(reader, Words) and self.request.case is None:
            refuse_paths(reader.codes, self.request, marks=",;|")
        elif self.is_boolean and not data.is_signal:
            data = replace(data, values=data.values.astype(bool))
        elif self.table.layout:
            data = columns.as_codes(data, self.request)
        return replace(data, channels=None if self.table.names == ("0",) else names)


def _require(present: Array, rows: pl.Series, what: str) -> None:
    if not present.all():
        cause = f"The entry in row {rows[int(present.argmin())]:,} has no {what}."
        raise DataError(cause, "Fill it in, or remove the row.")


def _pivoted(data: Dataset, tags: list[str], places: Ints, name: str) -> Dataset:
    """A channel for each tag in the column of this `name`. `places` gives each row's tag."""
    if len(tags) == 1:
        return replace(data, channels=tuple(tags))
    one = ", or choose tags as in " + option("by", f"{name}={tags[0]}") + "."
    if data.values.ndim > 1 or data.values.dtype.kind in "OU":
        raise DataError("Channels need one column of numbers.", "Choose that column" + one)
    samples, times = _samples(data.times, places, len(tags))
    length = int(samples.max()) + 1
    if 2 * (fewest := np.bincount(places)).min() <= length:  # most samples would be gaps
        few = f"{shown(tags[fewest.argmin()])} has {fewest.min():,} of {length:,}"
        cause = f"The tags are not sampled at the same times: {few}."
        raise DataError(cause, "Resample them" + one)
    cells = samples * len(tags) + places
    if (counts := np.bincount(cells)).max() > 1:
        sample, tag = divmod(int(counts.argmax()), len(tags))
        when = "one time" if times is None else times[sample]
        raise DataError(f"The tag {shown(tags[tag])} has two values at {when}.", "Keep one" + one)
    values = np.full((length, len(tags)), np.nan)
    values.flat[cells] = columns.as_floats(data)
    return replace(data, values=values, missing=None, times=times, channels=tuple(tags))


def _samples(times: Array | None, places: Ints, n_tags: int) -> tuple[Ints, Array | None]:
    """Each row's sample, and each sample's time. A scan of all tags is one sample, though their
    times may differ a little; otherwise the rows of one time are."""
    counts = np.bincount(places)
    if counts.min() == counts.max():
        order = np.lexsort((places,) if times is None else (times, places))
        samples = np.empty(len(places), np.int64)
        samples[order] = np.tile(np.arange(counts[0]), n_tags)
        if times is None:
            return samples, None
        scans = times[order].reshape(n_tags, -1)
        if (scans.max(axis=0)[:-1] < scans.min(axis=0)[1:]).all():
            return samples, scans.min(axis=0)
    if times is None or np.isnan(times).any():
        cause = "The tags have different numbers of rows, and not all rows have a time."
        raise DataError(cause, "Name the times with " + option("time") + ", or fill them in.")
    distinct, samples = np.unique(times, return_inverse=True)
    return samples, distinct


def _refuse_mixed(table: Table, free: list[int], times: Array | None) -> None:
    """Rows of several series must not pass for one. A column gives them away by its name, or
    because times come again, but not with the same text in that column."""
    times = np.empty(0) if times is None else times[:_JUDGED]
    times_recur = (times[1:] <= times[:-1]).any() and 3 * len(np.unique(times)) <= 2 * len(times)
    for i in free:
        name, cells, is_text = table.names[i], table.columns[i], table.kinds[i] == "text"
        is_named = _TAG_NAME.fullmatch(table.folded[i])
        is_mixed = is_text and bool(is_named)
        if times_recur and not is_mixed and (is_text or (is_named and table.all_match(i, r"\d+"))):
            pairs = pl.DataFrame([cells.head(len(times)), pl.Series("t", times[: len(cells)])])
            is_mixed = pairs.n_unique() == len(pairs)
        if is_mixed and 1 < cells.n_unique() <= len(cells) / 2:
            cause = f"The rows could be several series, one for each {shown(name)}."
            each = option("by", name) + " for a channel each"
            raise doubt(cause, each, option("by", False) + " for one series")
