"""`ps.classify`: which of several models is likeliest to have made the data."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

import numpy as np

from pfsastore import progress
from pfsastore.arrays import Floats, Ints
from pfsastore.data.alphabet import are_characters
from pfsastore.data.dataset import Dataset
from pfsastore.data.symbols import GAP, Symbols
from pfsastore.errors import DataError, OptionError, option
from pfsastore.model import scoring
from pfsastore.model.bank_reading import filter_of, step_of
from pfsastore.model.comparison import comparable
from pfsastore.model.encoding import as_seen_by, dataset_for, own_symbols
from pfsastore.model.model import Model, as_model
from pfsastore.symbolize.base import as_signal
from pfsastore.symbolize.filtered import Filtered


def classify(models: Mapping[Any, Any], data: Any, *, each: bool = False) -> Any:
    """The key, among `models`, of the one under which `data` is likeliest; in a tie, the first.

    Models of a signal judge it with their banks too. Several sequences are judged together. With
    `each`, the result lists a key for each of them.

    >>> from pfsastore import learn
    >>> classify({"quick": learn("ab" * 50), "slow": learn("aabb" * 25)}, "abbaabb")
    'slow'
    """
    losses = log_losses(models, data, each=each)
    keys = [list(models)[i] for i in losses.argmin(axis=1)]
    return keys if each else keys[0]


def log_losses(models: Mapping[Any, Any], data: Any, *, each: bool = False) -> Floats:
    """Bits per symbol: a column for each model, and one row, or one for `each` sequence."""
    logs, lengths = log_likelihoods(comparable_models(models), data)
    if not each:
        logs, lengths = logs.sum(axis=0, keepdims=True), lengths.sum(keepdims=True)
    if not lengths.all():
        what = f"Sequence {lengths.argmin()}" if each else "The data"
        raise DataError(
            f"{what} holds no symbol to classify.",
            "It is empty, all missing, or shorter than the symbolizer's window.",
        )
    return 0.0 - logs / lengths[:, None]


def comparable_models(models: Mapping[Any, Any]) -> list[Model]:
    if not isinstance(models, Mapping) or not models:
        raise OptionError(
            "There are no named models to choose from.",
            'Give a dictionary, such as {"healthy": a, "worn": b}.',
        )
    keys, found = list(models), [as_model(model) for model in models.values()]
    for key, model in zip(keys, found, strict=True):
        if comparable(found[0], model):
            continue
        if model.mode != found[0].mode:
            raise OptionError(
                f"{keys[0]!r} is a model of {found[0].mode} and {key!r} one of {model.mode}, so "
                "their likelihoods cannot be compared.",
                "Learn each with " + option("like") + " the first.",
            )
        raise OptionError(
            f"The symbolizers of {keys[0]!r} and {key!r} differ, so their symbols do not mean the "
            "same and their likelihoods cannot be compared.",
            (
                "Fit one symbolizer to all the classes and give it to each, or learn each "
                "with " + option("like") + " the first."
            ),
        )
    return found


def reader_among(models: Sequence[Model]) -> Model:
    """The model that reads the data for all: a string is a sequence only if it is one to each."""
    return min(
        models, key=lambda m: are_characters(s for s in m.machine.alphabet if isinstance(s, str))
    )


def log_likelihoods(models: Sequence[Model], data: Any) -> tuple[Floats, Floats]:
    """The log2 probability of each sequence under each model, and each sequence's symbols.

    Both are weighted sums over the main machine and the members that all the banks share. A coarse
    member has few symbols, but recordings of one class differ by more than chance, so a count of
    symbols would understate it: its bits a symbol weigh by one over the root of its scale.

    The main machine judges the signal's level, so members on levels are left out: they would count
    one offset of a sensor again at every scale.
    """
    dataset = dataset_for(first := reader_among(models), data, sequences=True)
    symbols = own_symbols(dataset, first.symbolizer, first.machine.traces)
    seen = [as_seen_by(m, dataset, symbols).recoded(m.machine.alphabet) for m in models]
    logs = np.column_stack(list(map(scoring.log_prob, (m.tables for m in models), seen)))
    lengths = _tally(seen[0], seen[0].codes != GAP).astype(np.float64)
    shared = {
        name: reads
        for name, member in first.bank.items()
        if not (reads := filter_of(member)).is_level
        and all(name in model.bank and model.bank[name].symbolizer == reads for model in models)
    }
    for name, chains in in_phases(shared, dataset):
        weight = np.sqrt(shared[name].scale) / len(chains)
        for chain in chains:
            counts = np.column_stack([_tally(chain, chain.codes == c) for c in chain.alphabet])
            for column, model in zip(logs.T, models, strict=True):
                column += weight * _evidence(model.bank[name], chain, counts, len(chains))
            lengths += 2 * weight * counts.sum(axis=1)
    return logs, lengths


def _tally(symbols: Symbols, marks: Any) -> Ints:
    """How many of each sequence's codes are marked."""
    return np.add.reduceat(np.append(marks, False), symbols.starts, dtype=np.int64)


def _evidence(member: Model, chain: Symbols, counts: Ints, phases: int) -> Floats:
    """Each sequence's log2 probability by a member's machine, and again by its plain frequencies.

    Given its past, a symbol of a smooth signal hardly shows which cells the class dwells in. And
    p probabilities estimated from n symbols cost about p / 2n nats a symbol even on data of their
    own class, which is given back so that a class with little data is not passed over.
    """
    flows = member.machine.flows
    plain, estimated = flows.sum(axis=0) + 1, np.count_nonzero(flows) - len(flows)
    regret = np.log2(1 + estimated * phases / flows.sum()) / 2
    by_symbol = np.log2(plain / plain.sum()) + regret
    return np.asarray(scoring.log_prob(member.tables, chain) + counts @ by_symbol)


def in_phases(
    members: Mapping[str, Filtered], dataset: Dataset
) -> Iterator[tuple[str, list[Symbols]]]:
    """Each member's name, and its chain of symbols in each of the phases that it learnt from."""
    names = sorted(members, key=lambda name: (members[name].scale, name))
    with progress.task("Reading with the bank", len(names)) as advance:
        for scale, alike in groupby(names, lambda name: members[name].scale):
            later = [_without_first(as_signal(dataset), n) for n in range(0, scale, step_of(scale))]
            for name in alike:
                yield name, list(map(members[name].symbols, later))
                advance(1)


def _without_first(signal: Dataset, n: int) -> Dataset:
    """Each sequence from its sample `n` on."""
    if signal.bounds is None:
        return Dataset(signal.values[n:])
    lengths = np.diff(signal.bounds)
    kept = np.arange(len(signal.values)) >= np.repeat(signal.bounds[:-1] + n, lengths)
    return Dataset(signal.values[kept], np.append(0, (lengths - n).clip(0).cumsum()))
