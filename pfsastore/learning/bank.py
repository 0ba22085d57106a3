"""Learn a bank: small machines on each channel's level and differences, at several scales."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from pfsastore import progress
from pfsastore.data.dataset import Dataset
from pfsastore.data.symbols import GAP, Symbols
from pfsastore.errors import DataError
from pfsastore.learning.dependence import couplings, period_of
from pfsastore.learning.methods import tree
from pfsastore.learning.recounting import updated
from pfsastore.model.anomaly.calibration import extend
from pfsastore.model.bank_reading import (
    DEPTH,
    Columns,
    Sample,
    filter_of,
    part_edges,
    slipping_ends,
    step_of,
    table_of,
)
from pfsastore.model.model import Model
from pfsastore.symbolize.filtered import Filtered

_SYMBOLS = 1 << 14  # a member has some hundreds of transitions, which this many symbols settle
_BLOCKS = 32
# Each difference narrows the band that a filter passes, so its scales must lie closer.
_LEVELS, _CHANGES, _CURVATURES = (1, 8, 64), (1, 4, 16, 64), (1, 2, 4, 8, 16, 32, 64)
_FEW_CHANNELS = 2  # with more, curvature has only the scales of changes
_FEWEST = 32  # symbols for a member: four for each of its cells


def learn_bank(dataset: Dataset, like: Mapping[str, Model]) -> dict[str, Model]:
    """The members that this signal supports or, given the bank `like`, members on its symbols."""
    chosen = {name: filter_of(member) for name, member in like.items()}
    chosen = chosen or {name_of(reads): reads for reads in _candidates(dataset)}
    bank, reader = {}, _Reader(dataset)
    with progress.task("Learning the bank", len(chosen)) as advance:
        for name, reads in chosen.items():
            if read := reader.read(reads):
                bank[name] = Model(tree.machine(read[1], DEPTH), read[0])
            advance(1)
    return bank


def name_of(symbolizer: Filtered) -> str:
    """Such as `0/change/4`: the channel's position, what is read from it, and the scale."""
    what = ("level", "change", "curvature")[symbolizer.order]
    if symbolizer.driver is not None:
        what += f"-given-{symbolizer.driver}"
    elif symbolizer.seasonal:
        what = "season"
    return f"{symbolizer.channel}/{what}/{symbolizer.scale}"


def _candidates(signal: Dataset) -> Iterator[Filtered]:
    table = table_of(signal)
    lengths = np.diff(signal.offsets)
    longest = int(lengths.argmax())
    piece = table[signal.offsets[longest] : signal.offsets[longest + 1]]
    orders = _LEVELS, _CHANGES, _CURVATURES if table.shape[1] <= _FEW_CHANNELS else _CHANGES
    found = [
        Filtered(**pair._asdict(), scale=scale) for pair in couplings(piece) for scale in (1, 4)
    ]
    for channel in range(table.shape[1]):
        found += [Filtered(channel, s, i) for i, scales in enumerate(orders) for s in scales]
        if period := period_of(piece[:, channel]):
            found += [Filtered(channel, s, 1, period) for s in _LEVELS if 8 * s <= period or s == 1]
    for symbolizer in found:
        lead = symbolizer.offset + 1 - symbolizer.scale
        symbols = (np.maximum(lengths - lead, 0) // symbolizer.scale).sum()
        if symbols >= max(_FEWEST, 2 * symbolizer.scale):  # or it meets too few of its phases
            yield symbolizer


class _Reader:
    """Gives each member its symbols, from a sample of the signal that those of one step share."""

    def __init__(self, dataset: Dataset) -> None:
        self._table, self._offsets = table_of(dataset), dataset.offsets
        self._samples: dict[int, tuple[Sample, Columns]] = {}

    def read(self, reads: Filtered) -> tuple[Filtered, Symbols] | None:
        """The symbolizer, fitted if it was not, and its chains of symbols with gaps between.

        None if the signal is too short, or too full of gaps, to give any.
        """
        step = step_of(reads.scale)
        block = _SYMBOLS // _BLOCKS * step + (reads.lag if reads.seasonal else 0)
        block = min(block, len(self._table) // _BLOCKS + 1)
        if block not in self._samples:
            sample = Sample.of(self._offsets, part_edges(len(self._table), _BLOCKS), block)
            self._samples[block] = sample, Columns(self._table, sample.rows)
        sample, columns = self._samples[block]
        ends, bounds = slipping_ends(reads, sample.bounds)
        try:
            reads, series = (
                (reads, reads.at(columns, ends)) if reads.fitted else reads.fit_at(columns, ends)
            )
        except DataError:
            return None
        codes = reads.cut(series)
        if codes.max(initial=GAP) == GAP:
            return None
        phases = reads.scale // step
        if len(bounds) > 2:
            codes = np.insert(codes, bounds[1:-1].repeat(phases), GAP)
        chains = np.full((phases, len(codes) // phases + 2), GAP, codes.dtype)
        for phase, chain in enumerate(chains):
            chain[: len(codes[phase::phases])] = codes[phase::phases]
        whole = np.array([0, chains.size])
        return reads, Symbols.join(chains.ravel(), whole, tuple(range(reads.n_symbols)))


def extended(model: Model, dataset: Dataset, symbols: Symbols) -> Model:
    """The model with new data added to its members' counts and to its anomaly calibration."""
    if model.bank:
        reader = _Reader(dataset)
        model = replace(model, bank={n: _counted_on(m, reader) for n, m in model.bank.items()})
    return replace(model, calibration={**model.calibration, **extend(model, dataset, symbols)})


def _counted_on(member: Model, reader: _Reader) -> Model:
    machine, read = member.machine, reader.read(filter_of(member))
    if read is None or machine.edges.counts is None:
        return member
    return replace(member, machine=updated(machine, read[1]))
