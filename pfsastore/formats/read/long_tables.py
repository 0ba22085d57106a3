"""Long tables, as historians write them: a tag, a time and a value in each row."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from pfsastore.arrays import Array, Ints
from pfsastore.data.dataset import Dataset
from pfsastore.errors import DataError, option
from pfsastore.formats.read.columns import as_floats
from pfsastore.formats.read.request import Name, doubt, find, listed, shown
from pfsastore.formats.read.roles import Columns

_TAG_NAME = re.compile(r"(tag|sensor|channel|variable|parameter|metric|signal|series) ?(name|id)?")
_JUDGED = 1 << 20  # rows in which a mixture of series would show


def with_tags(
    batches: Iterator[pl.DataFrame], names: Sequence[str], by: Name
) -> tuple[int, Iterator[pl.DataFrame]]:
    """The column of tags, and the rows that are wanted: `Tag=flow,level` keeps those tags."""
    if by in names or "=" not in str(by):
        return find(by, names), batches
    name, _, tags = str(by).partition("=")
    place, wanted = find(name.strip(), names), {tags, *map(str.strip, tags.split(","))}

    def kept() -> Iterator[pl.DataFrame]:
        seen: set[str] = set()
        for batch in batches:
            cells = batch[str(place)].cast(pl.String).str.strip_chars()
            seen.update(cells.drop_nulls().unique())
            if len(batch := batch.filter(cells.is_in(wanted))):
                yield batch
        if tags not in seen and (absent := wanted - seen - {tags} or (wanted == {tags} and wanted)):
            cause = f"There is no tag {shown(min(absent))}."
            raise DataError(cause, f"The tags are {listed(sorted(seen))}.")

    return place, kept()


def pivoted(data: Dataset, tags: list[str], places: Ints, name: str) -> Dataset:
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
        raise DataError(
            f"The tags are not sampled at the same times: {few}.", "Resample them" + one
        )
    cells = samples * len(tags) + places
    if (counts := np.bincount(cells)).max() > 1:
        sample, tag = divmod(int(counts.argmax()), len(tags))
        when = "one time" if times is None else times[sample]
        raise DataError(f"The tag {shown(tags[tag])} has two values at {when}.", "Keep one" + one)
    values = np.full((length, len(tags)), np.nan)
    values.flat[cells] = as_floats(data)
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


def refuse_mixed(columns: Columns, free: list[int], times: Array | None) -> None:
    """Rows of several series must not pass for one. A column gives them away by its name, or
    because times come again, but not with the same text in that column."""
    times = None if times is None else times[:_JUDGED]
    for i in free:
        cells, is_named = columns.cells[i], _TAG_NAME.fullmatch(columns.folded[i])
        if columns.kinds[i] != "text" and not (is_named and columns.all_match(i, r"\d+")):
            continue
        recur = 1 < cells.n_unique() <= len(cells) / 2
        is_mixed = recur and is_named and columns.kinds[i] == "text"
        if recur and not is_mixed and times is not None and not (times[1:] > times[:-1]).all():
            first = pl.DataFrame([cells.head(len(times)), pl.Series("t", times[: len(cells)])])
            is_mixed = 3 * len(np.unique(times)) <= 2 * len(times) and first.n_unique() == len(
                first
            )
        if is_mixed:
            cause = f"The rows could be several series, one for each {shown(columns.names[i])}."
            each = option("by", columns.names[i]) + " for a channel each"
            raise doubt(cause, each, option("by", False) + " for one series")
