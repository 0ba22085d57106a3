"""Slow drift, after Ray (2004): how far later batches lie from the nominal model.

The model's partition and structure are held. Only the use of its states and transitions is
measured anew in each batch, and so is that of each member of its bank.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from pfsastore import limits, progress
from pfsastore.arrays import Array, Floats, Ints, spans
from pfsastore.automaton.filtering import Walker
from pfsastore.data.alphabet import are_characters
from pfsastore.data.dataset import Dataset
from pfsastore.data.symbols import GAP, UNKNOWN, Symbols
from pfsastore.errors import DataError
from pfsastore.model.anomaly.calibration import imagined
from pfsastore.model.anomaly.explaining import times_of
from pfsastore.model.anomaly.statistics import edges_at
from pfsastore.model.anomaly.thresholds import Thresholds
from pfsastore.model.bank_reading import (
    Columns,
    filter_of,
    slipping_ends,
    step_of,
    table_of,
    transitions_of,
)
from pfsastore.model.encoding import dataset_for, symbols_for
from pfsastore.model.model import Model

_BATCHES = 19  # a twentieth from the same source passes them all one time in twenty
_MOST_DRAWN = 1 << 14  # symbols in one of those; the distance of a larger batch is scaled from it
_PIECE = 1 << 16  # samples that are compared with their range at once, to bound the memory


@dataclass(frozen=True)
class Drift:
    """Each distance is half a sum of absolute differences, from 0 to 1; NaN for an empty batch."""

    batch: int
    start: int
    stop: int
    """The batch's samples, with all batches counted end to end."""
    symbols: int
    distance: float
    """Between the shares of the transitions, which move if either of the next two does."""
    states: float
    """Between the state probabilities: Ray's measure."""
    morph: float
    """Between each state's morph and its nominal one, weighted by the batch's visits."""
    log_loss: float
    usual: float
    """The `distance` that nineteen in twenty normal batches of this size stay below."""
    bank: float | None = None
    """The mean `distance` of the bank's members."""
    bank_usual: float | None = None
    member: str | None = None
    """The member that lies furthest past what is usual for it."""
    start_time: Any = field(default=None, repr=False)
    stop_time: Any = field(default=None, repr=False)

    def __float__(self) -> float:
        return self.distance


class Steps:
    """The state that emits each code. While several are possible, the likeliest is taken."""

    def __init__(self, model: Model, dataset: Dataset | Symbols) -> None:
        own = symbols_for(model, dataset) if isinstance(dataset, Dataset) else dataset
        self.symbols: Symbols = own.recoded(model.machine.alphabet)
        self._bits, self._rows, _ = Walker(model.tables).feed(self.symbols.codes)

    def mark_outside(self, table: Array, ranges: Floats) -> None:
        """The outer cells have no end, so a sample past the range counts as an unknown symbol."""
        codes = self.symbols.codes.copy()
        for start, stop in spans(len(codes), _PIECE):
            places = start + np.flatnonzero(codes[start:stop] >= 0)
            values = table[np.minimum(self.symbols.samples(places), len(table) - 1)]
            codes[places[((values < ranges[:, 0]) | (values > ranges[:, 1])).any(axis=1)]] = UNKNOWN
        self.symbols = replace(self.symbols, codes=codes)

    def taken(self, start: int, stop: int) -> tuple[Array, Array, Floats]:
        """The rows, the codes and the bits of a span of the codes, without its gaps."""
        kept = (codes := self.symbols.codes[start:stop]) != GAP
        return self._rows[start:stop][kept], codes[kept], self._bits[start:stop][kept]

    def sequences(self) -> Iterator[tuple[int, int]]:
        starts = self.symbols.starts.tolist()
        return zip(starts, [*starts[1:], len(self.symbols)], strict=True)


def drift(model: Model, batches: Any, *, size: int | None = None) -> list[Drift]:
    """How far each batch has moved from the model.

    `batches` is a list of data. With `size`, data is cut into batches of that many samples, or
    traces for a model of traces; the last batch takes what is left over as well.

    >>> from pfsastore import learn
    >>> [round(d.distance, 1) for d in drift(learn("ab" * 50).model, ["abab" * 9, "aabb" * 9])]
    [0.0, 0.5]
    """
    size = None if size is None else limits.whole("size", size, 1)
    if isinstance(batches, Iterator):
        batches = list(batches)
    listed = _is_list_of_batches(model, batches)
    parts = batches if listed else [batches]
    found: list[Drift] = []
    before, main, ranges = 0, _Nominal(model), _ranges(model)
    members = {name: _Nominal(member) for name, member in model.bank.items()}
    with progress.task("Comparing", len(parts)) as advance:
        for part in parts:
            dataset = dataset_for(model, part, sequences=not listed)
            steps = Steps(model, dataset)
            if ranges is not None and len(dataset.values):
                steps.mark_outside(table_of(dataset), ranges)
            cuts = list(_cuts(dataset, steps, size, whole=listed))
            banks = _of_bank(members, dataset, [samples for samples, _ in cuts])
            for ((start, stop), codes), bank in zip(cuts, banks, strict=True):
                measures = _measures(model, steps, *codes)
                place = len(found), before + start, before + stop
                times = times_of(dataset, start, stop)
                fields: Any = *place, *measures, main.usual(measures[0]), *bank
                found.append(Drift(*fields, **times))
            before += len(dataset.values)
            advance(1)
    if not any(batch.symbols for batch in found):
        raise DataError(
            "The batches hold no symbol to compare.",
            "They are empty, all missing, or shorter than the symbolizer's window.",
        )
    return found


class _Nominal:
    """Tells how far a machine's own data lies from it."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self._distances: dict[int, float] = {}

    def usual(self, n: int) -> float:
        """The furthest of nineteen batches. Distances fall as the root of the size, and the nominal
        shares have an error of their own. Even in a cycle, each state may be off by a visit."""
        if not n:
            return np.nan
        machine, drawn = self.model.machine, min(1 << (n.bit_length() - 1), _MOST_DRAWN)
        if drawn not in self._distances:
            steps = Steps(self.model, imagined(machine, _BATCHES * drawn))
            batches = spans(_BATCHES * drawn, drawn)
            self._distances[drawn] = max(_measures(self.model, steps, *b)[1] for b in batches)
        counted = np.inf if machine.edges.counts is None else machine.edges.counts.sum()
        by_chance = self._distances[drawn] * float(drawn / n + drawn / counted) ** 0.5
        return min(max(by_chance, machine.n_states / (n + machine.n_states)), 1.0)


def _ranges(model: Model) -> Floats | None:
    """The limits of each channel's values, for a model of a signal."""
    if model.symbolizer is None or model.machine.traces:
        return None
    ranges = Thresholds(model).ranges
    return ranges if len(ranges) else None


def _of_bank(
    members: dict[str, _Nominal], dataset: Dataset, batches: list[tuple[int, int]]
) -> Iterator[tuple[Any, ...]]:
    """`Drift.bank` and the two fields after it, for each span of samples."""
    found: list[list[tuple[float, float, str]]] = [[] for _ in batches]
    for name, nominal in members.items():
        machine, (ends, taken) = nominal.model.machine, _sampled_steps(nominal.model, dataset)
        shares = (machine.stationary[:, None] * machine.morph).ravel()
        for own, (start, stop) in zip(found, ends.searchsorted(batches).tolist(), strict=True):
            if n := stop - start:
                counts = np.bincount(taken[start:stop], minlength=len(shares))
                own.append((_apart(counts / n, shares), nominal.usual(n), name))
    for own in found:
        furthest = max(own, key=lambda one: one[0] - one[1], default=None)
        yield (
            ()
            if furthest is None
            else (*np.mean([one[:2] for one in own], 0).tolist(), furthest[2])
        )


def _sampled_steps(member: Model, dataset: Dataset) -> tuple[Ints, Ints]:
    """The samples and transitions of as many steps as one chain has, drawn from all the phases that
    the member learnt from. One phase alone may always meet a period at the same places."""
    reads, table = filter_of(member), table_of(dataset)
    ends, bounds = slipping_ends(reads, dataset.offsets)
    taken = transitions_of(member, reads.at(Columns(table, np.arange(len(table))), ends), bounds)
    drawn = np.random.default_rng(0).random(len(ends)) < step_of(reads.scale) / reads.scale
    kept = drawn & (taken >= 0)
    return ends[kept], taken[kept]


def _codes_at(dataset: Dataset, symbols: Symbols, samples: Ints) -> Ints:
    """The first code of a stream that belongs to each sample or a later one."""
    if symbols.kept is None and len(symbols.starts) == 1:
        return np.asarray(-((symbols.origins[0] - samples) // symbols.stride)).clip(0, len(symbols))
    # A separator may belong past its sequence's last sample.
    ends = np.repeat(dataset.offsets[1:], np.diff(symbols.starts, append=len(symbols)))
    return np.asarray(np.searchsorted(np.minimum(symbols.samples(), ends), samples))


def _is_list_of_batches(model: Model, batches: Any) -> bool:
    """A list of traces is one log, so batches of traces are a list of such lists."""
    if not isinstance(batches, list | tuple) or not all(map(_is_collection, batches)):
        return False
    if not model.machine.traces or all(isinstance(batch, Dataset) for batch in batches):
        return True
    spelt = are_characters(s for s in model.machine.alphabet if isinstance(s, str))
    return any(
        _is_collection(item) or (spelt and isinstance(item, str) and len(item) > 1)
        for batch in batches
        for item in batch
    )


def _is_collection(thing: Any) -> bool:
    return hasattr(thing, "__len__") and not isinstance(thing, str | bytes)


def _cuts(
    dataset: Dataset, steps: Steps, size: int | None, whole: bool
) -> Iterator[tuple[tuple[int, int], tuple[int, int]]]:
    """The span of samples and the span of codes of each batch."""
    symbols, bounds = steps.symbols, dataset.offsets
    starts = np.append(symbols.starts, len(symbols))
    if size is not None and not symbols.traces:
        samples = _edges(len(dataset.values), size)
        codes = _codes_at(dataset, symbols, samples)
    else:
        n = len(symbols.starts)
        chosen = _edges(n, size or (n if whole or symbols.traces else 1))
        samples, codes = bounds[chosen], starts[chosen]
    for i in range(len(samples) - 1):
        yield (int(samples[i]), int(samples[i + 1])), (int(codes[i]), int(codes[i + 1]))


def _edges(n: int, size: int) -> Ints:
    """A short last batch would seem to drift, by chance alone."""
    size = max(1, min(size, n))
    return np.append(np.arange(max(1, n // size)) * size, n)


def _measures(
    model: Model, steps: Steps, start: int, stop: int
) -> tuple[int, float, float, float, float]:
    """A transition that the machine lacks is as far from it as its share, whichever it is."""
    machine, (sources, _, _, morph, _) = model.machine, model.machine.edges
    n_states = machine.n_states
    used, visits, bits = np.zeros(len(morph)), np.zeros(n_states), 0.0
    for first, last in spans(stop - start):
        rows, codes, costs = steps.taken(start + first, start + last)
        taken = edges_at(model, rows[codes >= 0], codes[codes >= 0])
        used += np.bincount(taken[taken >= 0], minlength=len(used))
        visits += np.bincount(rows, minlength=n_states)
        bits += float(costs.sum())
    n = int(visits.sum())
    if not n:
        return 0, np.nan, np.nan, np.nan, np.nan
    shares, visits = np.append(used, n - used.sum()) / n, visits / n
    return (
        n,
        _apart(shares, np.append(machine.stationary[sources] * morph, 0)),
        _apart(visits, machine.stationary),
        _apart(shares, np.append(visits[sources] * morph, 0)),
        bits / n,
    )


def _apart(a: Floats, b: Floats) -> float:
    return float(np.abs(a - b).sum() / 2)
