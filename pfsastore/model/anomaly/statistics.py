"""The statistics that the detector watches, and their extremes in each part of some data.

A statistic is the mean of a series over a window. The series are each channel's values and means,
the filtered values and the surprisal of each member of the bank, and how long a value has repeated.
A model without a bank has the surprisal of its main machine in place of the members'.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from typing import Any, NamedTuple

import numpy as np

from pfsastore import progress
from pfsastore.arrays import Array, Floats, Ints, spans
from pfsastore.automaton.filtering import Walker
from pfsastore.automaton.machine import Machine
from pfsastore.data.dataset import Dataset
from pfsastore.data.symbols import GAP, Symbols
from pfsastore.model.anomaly.part_kernels import leave_out, measure_runs, summarise
from pfsastore.model.bank_reading import (
    Columns,
    Sample,
    filter_of,
    part_edges,
    step_of,
    table_of,
    transitions_of,
)
from pfsastore.model.model import Model
from pfsastore.symbolize.filtered import HUGE, Filtered
from pfsastore.symbolize.mixture import GmmWindows

MACHINE = -1
"""The channel of the main machine's symbols."""
LONG = 4
"""Each window is this many times the one before."""
LONGEST = 1024
"""The most samples in a window. A longer one would say little of when a fault happened."""
UNRIVALLED = (3 - 3**0.5) / 2
"""In normal noise, the mean size of the lesser change from two periods before, over that of one.
A change counts for so much where the other period is missing or was not normal."""
_WINDOWS = (4, 16, 64)
_LEVELS = (4, 8, 16, 32, 64, 256)
_BLOCK = 2 * LONGEST  # of a longer part, only this many samples are read
_SYMBOL_BLOCK = 512  # the same for symbols, whose windows are mostly short


class Statistic(NamedTuple):
    """`series` is `value`, `level`, `filtered`, `surprisal`, `misfit`, `rest` or `repeats`.

    The last two are the length so far of a run of the value at which the channel rests, and of any
    other. Past a window of 1, `filtered` is the mean of absolute values.
    """

    series: str
    channel: int
    member: str = ""
    scale: int = 1
    window: int = 1
    """In units of `scale`."""

    @property
    def step(self) -> int:
        """The samples from one value of the series to the next."""
        return step_of(self.scale)

    @property
    def terms(self) -> int:
        """How many values of the series are averaged."""
        return 1 if self.window == 1 else self.window * self.scale // self.step

    @property
    def span(self) -> int:
        return self.window * self.scale

    @property
    def is_size(self) -> bool:
        return self.series == "filtered" and self.window > 1


MISFIT = Statistic("misfit", MACHINE)
"""How far the latest window is from the nearest class of a mixture."""


def has_classes(model: Model) -> bool:
    """Whether its symbols are classes of windows. Lone samples are judged by their values."""
    return isinstance(model.symbolizer, GmmWindows) and model.symbolizer.length > 1


def misfit_of(model: Model, signal: Dataset) -> Floats:
    assert isinstance(model.symbolizer, GmmWindows)
    return model.symbolizer.misfit(signal)


def statistics_for(model: Model, n_channels: int, window: int) -> list[Statistic]:
    """`window` is that of the main machine's surprisal."""
    found = []
    for channel in range(n_channels):
        found += [Statistic(series, channel) for series in ("value", "rest", "repeats")]
        found += [Statistic("level", channel, window=window) for window in _LEVELS]
    for name, member in model.bank.items():
        reads = filter_of(member)
        windows = [w for w in _WINDOWS if w * reads.scale <= LONGEST]
        if reads.order or reads.driver is not None:
            own = reads.channel, name, reads.scale
            found += [Statistic("filtered", *own, w) for w in (1, *windows)]
        if not reads.seasonal:  # its machine would see each fault again a period later
            found += [Statistic("surprisal", reads.channel, name, reads.scale, w) for w in windows]
    if not model.bank:
        found += [Statistic("surprisal", MACHINE, window=w) for w in (1, window, LONG * window)]
        found += [Statistic(series, MACHINE) for series in ("rest", "repeats")]
    return [*found, MISFIT] if n_channels and has_classes(model) else found


def by_series(statistics: Sequence[Statistic]) -> Iterator[list[int]]:
    """The positions of the statistics that are windows on one series, for each series."""
    groups = groupby(range(len(statistics)), lambda i: statistics[i][:-1])
    return (list(group) for _, group in groups)


def moments(machine: Machine, bits: Floats) -> tuple[float, float]:
    """The mean of the bits of a machine's edges, and their standard deviation, kept from zero."""
    shares = machine.edge_flows / machine.edge_flows.sum()
    mean = float((shares * bits).sum())
    return mean, float((shares * (bits - mean) ** 2).sum()) ** 0.5 + 0.01


def edges_at(model: Model, rows: Array, codes: Array) -> Ints:
    """The place among the machine's edges of each row's transition on a code, or -1."""
    slots, (sources, own_codes, *_) = model.tables.slots, model.machine.edges
    by_slot = np.full(len(slots.morph), -1)
    by_slot[slots.starts[sources] + own_codes] = np.arange(len(sources))
    places = by_slot[slots.starts[rows] + codes]
    return np.where(sources[places] == rows, places, -1)


def edge_bits(model: Model) -> Floats:
    return 0.0 - np.log2(model.tables.smoothed.chances)


class Summary:
    """The least, mean and greatest value of statistics in each of `n_parts` parts of some data.

    `counted` says that the machines hold this data. Each part is then priced without its counts.
    `rests` gives the value at which each channel rests, and gains those that it lacks.
    """

    def __init__(self, model: Model, n_parts: int, rests: dict[int, Any], counted: bool) -> None:
        self._model, self._n_parts, self._counted = model, n_parts, counted
        self.rests = rests
        self._found: dict[Statistic, tuple[Floats, int]] = {}

    def of(
        self, statistics: Sequence[Statistic], dataset: Dataset | None, symbols: Symbols | None
    ) -> tuple[Floats, Ints]:
        """The three as (statistics, 3, parts), NaN if unknown, and the samples behind each."""
        by_channel: dict[int, list[list[Statistic]]] = {}
        for places in by_series(statistics):
            group = [statistics[i] for i in places]
            if group != [MISFIT]:
                by_channel.setdefault(group[0].channel, []).append(group)
            elif dataset is not None:
                self._misfit(dataset)
        with progress.task("Calibrating", len(by_channel)) as advance, np.errstate(all="ignore"):
            for channel, groups in by_channel.items():
                if channel != MACHINE and dataset is not None:
                    self._channel(groups, table_of(dataset), dataset.offsets)
                elif channel == MACHINE and symbols is not None:
                    self._machine(groups, symbols)
                advance(1)
        nothing = np.full((3, self._n_parts), np.nan), 0
        parts, samples = zip(*(self._found.get(s, nothing) for s in statistics), strict=True)
        return np.array(parts), np.array(samples)

    def _misfit(self, dataset: Dataset) -> None:
        assert self._model.symbolizer is not None
        table, block = table_of(dataset), _BLOCK + self._model.symbolizer.offset
        sample = Sample.of(dataset.offsets, part_edges(len(table), self._n_parts), block)
        with np.errstate(all="ignore"):
            misfit = misfit_of(self._model, Dataset(table[sample.rows], sample.bounds))
            self._keep([MISFIT], misfit.clip(0, HUGE), sample.bounds, sample.edges)

    def _machine(self, groups: list[list[Statistic]], symbols: Symbols) -> None:
        """Surprisal is in the machine's own deviations, which hold for every machine of a run."""
        longest = max(statistic.window for group in groups for statistic in group)
        block = max(_SYMBOL_BLOCK, 2 * longest)
        sample = Sample.of(symbols.starts, part_edges(len(symbols), self._n_parts), block)
        machine, codes = self._model.machine, symbols.codes[sample.rows]
        codes[sample.bounds[1:-1] - 1] = GAP  # so that each sequence starts afresh
        bits, rows, sure = Walker(self._model.tables).feed(codes)
        bits[~sure | (codes < 0)] = np.nan
        if self._counted and machine.edges.counts is not None:
            taken = np.where(np.isnan(bits), -1, edges_at(self._model, rows, codes))
            _leave_out(
                bits, taken, sample.edges, machine, machine.edges.sources, machine.edge_flows
            )
        mean, deviation = moments(machine, edge_bits(self._model))
        self._keep(groups[0], (bits - mean) / deviation, sample.bounds, sample.edges)
        self._runs(MACHINE, symbols.codes, sample)

    def _channel(self, groups: list[list[Statistic]], table: Array, offsets: Ints) -> None:
        """A long part is read around its most extreme value, so that rare routine events count."""
        channel, edges = groups[0][0].channel, part_edges(len(table), self._n_parts)
        column = table[:, channel]
        places = np.array([_extremes(column, *part) for part in pairwise(edges.tolist())])
        extremes = column[places].astype(np.float64)
        far = np.abs(extremes - np.median(np.nan_to_num(extremes))).argmax(axis=1)
        sample = Sample.of(offsets, edges, _BLOCK, places[np.arange(len(places)), far])
        columns = Columns(table, sample.rows)
        columns[channel] = _without_glitches(columns[channel], extremes)
        read = None
        for group in groups:
            first = group[0]
            if first.series in ("rest", "repeats"):
                continue
            member = self._model.bank[first.member] if first.member else None
            if read != (first.member, first.scale):  # a member's values serve its surprisal too
                read = first.member, first.scale
                reads = Filtered(channel, first.scale) if member is None else filter_of(member)
                ends, bounds = reads.ends(sample.bounds, first.step)
                series, parts = reads.at(columns, ends), ends.searchsorted(sample.edges)
            if member is not None and first.series == "surprisal":
                series, read = self._surprisal(member, series, bounds, parts), None
            elif reads.seasonal:
                series = _nearer_season(reads, columns, ends, series, sample.bounds)
            self._keep(group, series, bounds, parts)
        self._runs(channel, column, sample)
        if (value := Statistic("value", channel)) in self._found:  # exact, however long the data
            summary = self._found[value][0]
            summary[::2] = np.where(np.isfinite(extremes), extremes.clip(-HUGE, HUGE), np.nan).T
            self._found[value] = summary, self._found[value][1] * len(table) // len(sample.rows)

    def _surprisal(self, member: Model, series: Floats, bounds: Ints, edges: Ints) -> Floats:
        """NaN where the state is not known, as at the start of each sequence."""
        machine, taken = member.machine, transitions_of(member, series, bounds)
        bits = np.append(member.member_tables.bits, np.nan)[taken]
        if self._counted and machine.edges.counts is not None:
            rows = np.arange(machine.n_states).repeat(len(machine.alphabet))
            _leave_out(bits, taken, edges, machine, rows, machine.flows.ravel())
        return bits

    def _keep(self, group: list[Statistic], series: Floats, bounds: Ints, edges: Ints) -> None:
        terms = np.array([statistic.terms for statistic in group])
        found, counts = np.empty((len(group), 3, self._n_parts)), np.zeros(len(group), np.int64)
        summarise(series, bounds, edges, terms, group[-1].is_size, found, counts)
        samples = (counts * group[0].step).tolist()
        self._found.update(zip(group, zip(found, samples, strict=True), strict=True))

    def _runs(self, channel: int, column: Array, sample: Sample) -> None:
        """A sensor often rests at one value, such as zero by night, which excuses no other."""
        values = column[sample.rows].astype(np.float64)
        if channel == MACHINE:
            values[values < 0] = np.nan
        firsts = sample.edges[:-1].clip(0, len(values) - 1)
        rows, before = sample.rows[firsts], np.zeros(len(firsts))
        skipped = (firsts > 0) & (rows > sample.rows[firsts - 1] + 1)
        for part in np.flatnonzero(skipped & (column[rows] == column[rows - 1])).tolist():
            before[part] = _repeated_before(column, int(rows[part]))
        lengths, longest = np.empty(len(values)), np.full(len(firsts), np.nan)
        measure_runs(values, sample.bounds, sample.edges, before, lengths, longest)
        if channel not in self.rests and (common := longest[~np.isnan(longest)].tolist()):
            self.rests[channel] = max(common, key=common.count) + 0.0
        resting = values == self.rests.get(channel, np.nan)
        for series, own in (("rest", lengths), ("repeats", np.where(resting, 1.0, lengths))):
            self._keep([Statistic(series, channel)], own, sample.bounds, sample.edges)


def _leave_out(
    bits: Floats, taken: Ints, edges: Ints, machine: Machine, rows: Ints, counts: Floats
) -> None:
    totals, n_symbols = np.bincount(rows, counts).astype(float), len(machine.alphabet)
    leave_out(bits, taken, edges, np.array(counts, float), np.array(rows), totals, n_symbols)


def _without_glitches(values: Floats, extremes: Floats) -> Floats:
    """The values, with a gap for each that lies past the usual range of the parts' `extremes` by
    twice its width.

    A glitch falls in one part, but long windows would carry it into several.
    """
    lows, highs = np.sort(extremes[np.isfinite(extremes).all(axis=1)], axis=0).T
    if not len(lows):
        return values
    low, high = lows[len(lows) // 8], highs[-1 - len(lows) // 8]
    glitches = (values < low - 2 * (high - low)) | (values > high + 2 * (high - low))
    return np.where(glitches, np.nan, values) if high > low else values


def _nearer_season(
    reads: Filtered, columns: Columns, ends: Ints, series: Floats, bounds: Ints
) -> Floats:
    """The change from one period before or from two, whichever is less, so no fault has an echo."""
    room = ends - bounds[np.searchsorted(bounds, ends, "right") - 1] >= reads.offset + reads.lag
    further = np.full(len(series), np.nan)
    further[room] = series[room] + reads.at(columns, ends[room] - reads.lag)
    nearer = np.where(np.abs(further) < np.abs(series), further, series)
    return np.where(np.isnan(further), UNRIVALLED * series, nearer)


def _extremes(column: Array, start: int, stop: int) -> tuple[int, int]:
    """Where the least and the greatest finite value of a part are, if it has any."""
    places = []
    for first, last in spans(stop - start):
        piece = column[start + first : start + last]
        ends = [piece.argmin(), piece.argmax()]
        if not math.isfinite(piece.item(ends[1]) - piece.item(ends[0])):
            finite = np.flatnonzero(np.isfinite(piece))
            ends = [finite[f(piece[finite])] for f in (np.argmin, np.argmax) if len(finite)]
        places += [start + first + int(end) for end in ends]
    places = places or [min(start, len(column) - 1)]
    return min(places, key=column.item), max(places, key=column.item)


def _repeated_before(column: Array, place: int) -> int:
    """How many values just before this one equal it."""
    length, reach = 0, 16
    while length < place:
        differs = column[max(place - length - reach, 0) : place - length][::-1] != column[place]
        if differs.any():
            return length + int(differs.argmax())
        length, reach = length + len(differs), min(4 * reach, 1 << 22)
    return length
