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

# These three lie in the middle of a broad optimum, over many splits of public and generated sets.
_BY_SCALE = 0.625
"""A symbol weighs as its scale to this power. At 0 each symbol would count alike, and at 1 each
member: recordings of one class differ by more than chance, which many fine symbols do not cure."""
_PLAIN = 0.5  # the weight of a member's plain frequencies beside its machine
_CLOSE = 0.03  # bits a symbol, up to which a level's member counts in full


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

    Both are weighted sums over the main machine and the members that all the banks share.
    """
    dataset = dataset_for(first := reader_among(models), data, sequences=True)
    symbols = own_symbols(dataset, first.symbolizer, first.machine.traces)
    seen = [as_seen_by(m, dataset, symbols).recoded(m.machine.alphabet) for m in models]
    logs = np.column_stack(list(map(scoring.log_prob, (m.tables for m in models), seen)))
    lengths = _tally(seen[0], seen[0].codes != GAP).astype(np.float64)
    shared = {
        name: filter_of(member)
        for name, member in first.bank.items()
        if all(name in m.bank and m.bank[name].symbolizer == member.symbolizer for m in models)
    }
    for name, chains in in_phases(shared, dataset):
        more, n = _by_member([model.bank[name] for model in models], chains)
        weight = shared[name].scale ** _BY_SCALE / len(chains)
        logs, lengths = logs + weight * more, lengths + weight * n
    return logs, lengths


def _tally(symbols: Symbols, marks: Any) -> Ints:
    """How many of each sequence's codes are marked."""
    return np.add.reduceat(np.append(marks, False), symbols.starts, dtype=np.int64)


def _by_member(members: list[Model], chains: list[Symbols]) -> tuple[Floats, Floats]:
    """The same two results for one member of each bank, summed over its chains.

    p probabilities estimated from n symbols cost about p / 2n nats a symbol even on data of their
    own class. That is given back, so that a class with little data is not passed over. The states
    that it could not afford cannot be, so machines on differences weigh less as the classes' data
    is more unequal.

    Given its past, a symbol of a smooth signal hardly shows which cells the class dwells in, so
    differences are also scored by their plain frequencies. Levels are not: each scale would count
    one offset of a sensor again. For that reason too, how far a level's member trails the best
    counts only by its logarithm.
    """
    counts = np.sum([[_tally(c, c.codes == code) for code in c.alphabet] for c in chains], axis=0).T
    n, flows = counts.sum(axis=1, keepdims=True), [member.machine.flows for member in members]
    totals = np.array([own.sum() for own in flows])

    def refund(probabilities: Any) -> Floats:
        return np.asarray(n * np.log2(1 + probabilities * len(chains) / totals) / 2)

    logs = np.sum([[scoring.log_prob(m.tables, c) for m in members] for c in chains], axis=0).T
    logs += refund(np.array([np.count_nonzero(own) - len(own) for own in flows]))
    if filter_of(members[0]).is_level:
        best, close = logs.max(axis=1, keepdims=True), _CLOSE * n.clip(1)
        return best - close * np.log1p((best - logs) / close), n[:, 0]
    plain = np.column_stack([own.sum(axis=0) + 1 for own in flows])
    by_plain = counts @ np.log2(plain / plain.sum(axis=0)) + refund(len(plain) - 1)
    balance = np.sqrt(totals.min() / totals.max())
    return balance * logs + _PLAIN * by_plain, (balance + _PLAIN) * n[:, 0]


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
