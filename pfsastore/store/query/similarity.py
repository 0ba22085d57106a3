"""Stored models beside a given model or given data."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from pfsastore import limits, progress
from pfsastore.data import coding
from pfsastore.data.intake import as_dataset
from pfsastore.errors import DataError, OptionError, StoreError, option
from pfsastore.model.comparison import comparable, distance
from pfsastore.model.encoding import dataset_for, own_symbols
from pfsastore.model.model import Model, as_model
from pfsastore.store.values import Match, Version

Load = Callable[[Any], Model]


def nearest(load: Load, versions: Sequence[Version], model: Any, limit: int) -> list[Match]:
    limit, own = limits.whole("limit", limit), _model(load, model)
    others = [v for v in versions if v.digest != own.digest and v.mode == own.mode]
    return _best(
        [Match(v, float(distance(own, m))) for v, m in _loaded(load, others) if comparable(own, m)],
        limit,
    )


def explain(
    load: Load, versions: Sequence[Version], data: Any, like: Any, limit: int
) -> list[Match]:
    """Losses are only ever compared among models that turn the data into the same symbols."""
    limit, dataset = limits.whole("limit", limit), as_dataset(data)
    first = None if like is None else _model(load, like)
    matches, refusal = [], None
    for version, model in _loaded(load, versions):
        if first is not None and like is not None and not comparable(first, model):
            continue
        if like is None and dataset.traces and model.mode != "traces":
            continue
        try:
            loss = model.log_loss(data if model.mode == "traces" else dataset)
        except DataError as error:  # such as a signal, for a model of symbols
            refusal = error
            continue
        first = first or model
        if not comparable(first, model):
            raise OptionError(
                f"{first.ref} and {model.ref} differ in symbolizer or mode, so their losses "
                "cannot be compared.",
                (
                    "Add a filter, or keep to the models that read data as one does, with "
                    + option("like")
                    + "."
                ),
            )
        matches.append(Match(version, loss))
    if refusal and not matches:
        raise DataError(f"No stored model can score the data. {refusal.message}", refusal.hint)
    return _best(matches, limit)


def is_own_data(model: Model, data: Any) -> bool:
    if model.provenance.data_digest is None:
        raise StoreError(f"{model.ref} records no data.", "It was given, not learnt.")
    dataset = dataset_for(model, data)
    if model.symbolizer is not None and dataset.values.dtype.kind not in "biuf":
        return False
    try:
        symbols = None if model.symbolizer else own_symbols(dataset, None, model.mode == "traces")
    except DataError:  # a signal, where the run had symbols
        return False
    return coding.digest(dataset, symbols) == model.provenance.data_digest


def _model(load: Load, thing: Any) -> Model:
    return load(thing) if isinstance(thing, str | Version) else as_model(thing)


def _loaded(load: Load, versions: Sequence[Version]) -> Iterator[tuple[Version, Model]]:
    with progress.task("Comparing models", len(versions)) as advance:
        for version in versions:
            yield version, load(version)
            advance(1)


def _best(matches: list[Match], limit: int) -> list[Match]:
    return sorted(matches, key=lambda match: match.score)[:limit]
