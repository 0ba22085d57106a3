"""Stored models beside a given model or given data."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from typing import Any

from sqlalchemy import case

from pfsastore import progress
from pfsastore.automaton.machine import Machine
from pfsastore.automaton.metric import WordTree, between
from pfsastore.data.alphabet import Alphabet
from pfsastore.data.intake import as_dataset
from pfsastore.data.symbols import Symbols
from pfsastore.errors import DataError, OptionError, option
from pfsastore.model import scoring
from pfsastore.model.comparison import comparable
from pfsastore.model.encoding import encode
from pfsastore.model.model import Model
from pfsastore.store.db import fields
from pfsastore.store.db.database import Database
from pfsastore.store.db.schema import runs, versions
from pfsastore.store.query import bare, listing
from pfsastore.store.query.search import PLACE, Search
from pfsastore.store.registry.refs import Place
from pfsastore.store.runs import loading
from pfsastore.store.values import Match
from pfsastore.symbolize.base import Symbolizer

_ROUNDING = 1e-9  # more than a sum over a million words can be off by
_BOUNDING = 5  # longer words could raise a bound by 3% of their distance, and cost as much as d
_KEPT = 16  # codings of the data or of a model's words. Most stores have a few alphabets

_COLUMNS = (
    *PLACE,
    versions.c.n_states,
    runs.c.n_symbols,
    runs.c.mode,
    runs.c.symbolizer,
    case((runs.c.symbolizer.is_not(None), runs.c.calibration)).label("calibration"),
)

Scored = tuple[float, Any]
"""A score, with the row of its version."""


def nearest(database: Database, search: Search, own: Model, limit: int) -> list[Match]:
    """A best-first search. Most versions are ruled out by their shortest words."""
    rows = [row for row in _candidates(database, search) if row.digest != own.digest]
    distances, best = _Distances(own.machine), list[Scored]()
    for batch in _models(database, rows, own):
        rows_of = defaultdict(list)
        for row, model in batch:
            rows_of[model.machine].append(row)
        queue = [
            (0.0, k, distances.to(machine), same)
            for k, (machine, same) in enumerate(rows_of.items())
        ]
        while queue and (len(best) < limit or (best and queue[0][0] <= best[-1][0] + _ROUNDING)):
            _, k, estimates, same = heapq.heappop(queue)
            value, exact = next(estimates)
            if not exact:
                heapq.heappush(queue, (value, k, estimates, same))
                continue
            best += [(value, row) for row in same]
            if len(best) >= limit:
                best = _least(best, limit)
    return _matches(database, _least(best, limit))


class _Distances:
    """d from one machine to others, as lower bounds that rise to it."""

    def __init__(self, machine: Machine) -> None:
        self._machine, self._words = machine, WordTree.of_machine(machine)
        self._shortened = cache(self._words.shortened)
        self._recoded = lru_cache(_KEPT * _BOUNDING)(self._recode)

    def _recode(self, length: int, alphabet: Alphabet) -> WordTree:
        return self._shortened(length).recoded(alphabet)

    def to(self, other: Machine) -> Iterator[tuple[float, bool]]:
        """Each bound, with whether it is d itself.

        Two distributions of words differ at least as much as those of their prefixes. So each
        further length adds to d at least half of what the one before it did.
        """
        full, shorter = self._words.length, 0.0
        for length in range(1, min(full, _BOUNDING) + 1):
            words = self._recoded(length, other.alphabet)
            d = words.excess(other.delta, other.morph, other.stationary)
            yield d + (d - shorter) * (1 - 0.5 ** (full - length)), False
            shorter = d
        yield float(between(self._machine, other)), True


def explain(
    database: Database, search: Search, data: Any, like: Model | None, limit: int
) -> list[Match]:
    """Losses are only ever compared among models that turn the data into the same symbols."""
    dataset, rows = as_dataset(data), _candidates(database, search)
    if like is None and dataset.traces:
        rows = [row for row in rows if row.mode == "traces"]
    refusal, scored, kinds = None, [], dict[Any, Model]()
    codings: dict[Any, Symbols] = {}
    for batch in _models(database, rows, like):
        for row, model in batch:
            reading = row.mode, row.symbolizer, repr((model.machine.alphabet, model.calibration))
            try:
                if reading not in codings:
                    codings = {} if len(codings) == _KEPT else codings
                    codings[reading] = encode(model, data if model.machine.traces else dataset)
                scored.append((scoring.log_loss(model.tables, codings[reading]), row))
            except DataError as error:  # such as a signal, for a model of symbols
                refusal = error
                continue
            kinds.setdefault((row.mode, row.symbolizer), model)
        _refuse_a_mix([*kinds.values()])
    if refusal and not scored:
        raise DataError(f"No stored model can score the data. {refusal.message}", refusal.hint)
    return _matches(database, _least(scored, limit))


def _refuse_a_mix(models: list[Model]) -> None:
    for model in models[1:]:
        if not comparable(models[0], model):
            raise OptionError(
                f"{models[0].ref} and {model.ref} differ in symbolizer or mode, so their losses "
                "cannot be compared.",
                "Add a filter, or keep to the models that read data as one does, with "
                + option("like")
                + ".",
            )


def _candidates(database: Database, search: Search) -> list[Any]:
    with database.reading() as session:
        return search.rows(session, *_COLUMNS)


def _models(
    database: Database, rows: Sequence[Any], like: Model | None
) -> Iterator[list[tuple[Any, Model]]]:
    """Batches of rows with their models, which can only score. With `like`, those that can be
    compared with it. No transaction is open while a batch is worked on, so no writer waits."""
    symbolizer_of = cache(_symbolizer)
    if like is not None:
        rows = [
            row
            for row in rows
            if row.mode == like.mode and symbolizer_of(row.symbolizer) == like.symbolizer
        ]
    with progress.task("Comparing models", len(rows)) as advance:
        for batch in bare.batches(rows):
            with database.reading() as session:
                try:
                    machines = bare.machines(session, batch)
                except fields.DAMAGE:  # loading each says which version is damaged, and how
                    places = (Place._make(row[: len(PLACE)]) for row in batch)
                    machines = [loading.load_machine(session, p) for p in places]
            yield [
                (row, _model(row, machine, symbolizer_of(row.symbolizer)))
                for row, machine in zip(batch, machines, strict=True)
            ]
            advance(len(batch))


def _symbolizer(record: str | None) -> Symbolizer | None:
    if record is None:
        return None
    from pfsastore.symbolize.kinds import from_record

    return from_record(fields.decode(record))


def _model(row: Any, machine: Machine, symbolizer: Symbolizer | None) -> Model:
    """Of its calibration it keeps what says how to read a signal."""
    signal = row.calibration and fields.decode(row.calibration).get("signal")
    calibration = {"signal": signal} if signal else {}
    ref = f"{row.name}:{row.number}"
    return Model(machine, symbolizer, mode=row.mode, calibration=calibration, ref=ref)


def _least(scored: list[Scored], limit: int) -> list[Scored]:
    return heapq.nsmallest(limit, scored, key=lambda item: (item[0], item[1].name, item[1].number))


def _matches(database: Database, best: list[Scored]) -> list[Match]:
    scores = {row.digest: score for score, row in best}
    with database.reading() as session:
        found = listing.describe(session, [(row.model_id, row.number) for _, row in best])
    return [Match(version, scores[version.digest]) for version in found]
