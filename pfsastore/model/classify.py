"""`ps.classify`: which of several models is likeliest to have made the data."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pfsastore.arrays import Floats, Ints
from pfsastore.data.alphabet import are_characters
from pfsastore.data.symbols import GAP, Symbols
from pfsastore.errors import DataError, OptionError, option
from pfsastore.model import scoring
from pfsastore.model.bank_reading import filter_of
from pfsastore.model.comparison import comparable
from pfsastore.model.encoding import as_seen_by, dataset_for, own_symbols
from pfsastore.model.model import Model, as_model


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


def log_likelihoods(models: Sequence[Model], data: Any) -> tuple[Floats, Ints]:
    """The log2 probability of each sequence under each model, and each sequence's symbols.

    Both are summed over the main machine and the members that all the models' banks share. The main
    machine judges the signal's level, so members on levels are left out: they would count one
    offset of a sensor again at every scale.
    """
    dataset = dataset_for(first := reader_among(models), data, sequences=True)
    symbols = own_symbols(dataset, first.symbolizer, first.machine.traces)
    logs, lengths = _scored(models, [as_seen_by(model, dataset, symbols) for model in models])
    for name in sorted(first.bank):
        reads, members = filter_of(first.bank[name]), [model.bank.get(name) for model in models]
        alike = [m for m in members if m is not None and m.symbolizer == reads]
        if len(alike) == len(models) and not reads.is_level:
            more, n = _scored(alike, [reads.symbols(dataset)] * len(alike))
            logs, lengths = logs + more, lengths + n
    return logs, lengths


def _scored(models: Sequence[Model], seen: Sequence[Symbols]) -> tuple[Floats, Ints]:
    logs = [
        scoring.log_prob(model.tables, own.recoded(model.machine.alphabet))
        for model, own in zip(models, seen, strict=True)
    ]
    present = np.append(seen[0].codes != GAP, False)
    return np.column_stack(logs), np.add.reduceat(present, seen[0].starts, dtype=np.int64)
