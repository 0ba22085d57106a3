"""Learn a bank: small machines on each channel's level and differences, at several scales."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from pfsastore import progress
from pfsastore.data.dataset import Dataset
from pfsastore.data.symbols import Symbols
from pfsastore.errors import DataError
from pfsastore.learning.dependence import couplings, period_of
from pfsastore.learning.methods import tree
from pfsastore.learning.recounting import count_on, restricted
from pfsastore.model.anomaly.calibration import extend
from pfsastore.model.bank import sample_for
from pfsastore.model.model import Model
from pfsastore.symbolize.base import as_signal
from pfsastore.symbolize.filtered import Filtered

_DEPTH = 4
_SCALES = (1, 2, 4, 8, 16, 32, 64)
_FEW_CHANNELS = 2  # with more, every second scale is enough, and halves the bank
_FEWEST = 32  # symbols for a member: four for each of its cells


def learn_bank(dataset: Dataset, like: Mapping[str, Model]) -> dict[str, Model]:
    """The members that this signal supports or, given the bank `like`, members on its symbols."""
    signal = as_signal(dataset)
    chosen = {name: member.symbolizer for name, member in like.items()} or {
        name_of(symbolizer): symbolizer for symbolizer in _candidates(signal)
    }
    bank = {}
    with progress.task("Learning the bank", len(chosen)) as advance:
        for name, symbolizer in sorted(chosen.items()):
            assert isinstance(symbolizer, Filtered)
            if member := _member(symbolizer, signal):
                bank[name] = member
            advance(1)
    return bank


def name_of(symbolizer: Filtered) -> str:
    """Such as `0/change/4`: the channel's position, what is read from it, and the scale."""
    what = ("level", "change", "curvature")[symbolizer.order]
    if symbolizer.driver is not None:
        what += f"-given-{symbolizer.driver}"
    elif symbolizer.lag != symbolizer.scale:
        what = "season"
    return f"{symbolizer.channel}/{what}/{symbolizer.scale}"


def _candidates(signal: Dataset) -> Iterator[Filtered]:
    table = signal.values.reshape(len(signal.values), -1)
    lengths = np.diff(signal.offsets)
    longest = int(lengths.argmax())
    piece = table[signal.offsets[longest] : signal.offsets[longest + 1]]
    every = 1 if table.shape[1] <= _FEW_CHANNELS else 2
    found = [Filtered(**pair._asdict(), scale=scale) for pair in couplings(piece) for scale in (1, 4)]
    for channel in range(table.shape[1]):
        found += [Filtered(channel, s, order) for s in _SCALES[::every] for order in range(3)]
        if period := period_of(piece[:, channel]):
            found += [Filtered(channel, s, 1, period) for s in _SCALES[::2] if 8 * s <= period or s == 1]
    for symbolizer in found:
        lead = symbolizer.offset + 1 - symbolizer.scale
        if (np.maximum(lengths - lead, 0) // symbolizer.scale).sum() >= _FEWEST:
            yield symbolizer


def _member(symbolizer: Filtered, signal: Dataset) -> Model | None:
    """None if the data is too short, or too full of gaps, to give this member any symbols."""
    sample = sample_for(signal, symbolizer.scale, symbolizer.offset)[0]
    try:
        symbolizer = symbolizer if symbolizer.fitted else symbolizer.fit(sample)
        symbols = symbolizer.symbols(sample)
        if not symbols.n_present():
            return None
        return Model(tree.learn(symbols, max_depth=_DEPTH).machine, symbolizer)
    except DataError:
        return None


def extended(model: Model, dataset: Dataset, symbols: Symbols) -> Model:
    """The model with new data added to its members' counts and to its anomaly calibration."""
    calibration = {**model.calibration, **extend(model, dataset, symbols)}
    bank = {name: _counted_on(member, as_signal(dataset)) for name, member in model.bank.items()}
    return replace(model, bank=bank, calibration=calibration)


def _counted_on(member: Model, signal: Dataset) -> Model:
    symbolizer, machine = member.symbolizer, member.machine
    assert symbolizer is not None
    symbols = symbolizer.symbols(sample_for(signal, symbolizer.stride, symbolizer.offset)[0])
    if not symbols.n_present():
        return member
    delta, counts = count_on(machine, symbols)
    every = np.ones(machine.n_states, bool)
    return replace(member, machine=restricted(machine, every, delta, machine.counts + counts))
