"""Stored models beside a given model or given data."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from itertools import groupby
from typing import Any

import numpy as np
from sqlalchemy import JSON, Text, cast, func

from pfsastore import progress
from pfsastore.automaton.filtering import Tables
from pfsastore.automaton.machine import Machine
from pfsastore.automaton.metric import WordTree, between
from pfsastore.data.intake import as_dataset
from pfsastore.data.symbols import Symbols
from pfsastore.errors import DataError, OptionError, option
from pfsastore.model import scoring
from pfsastore.model.comparison import comparable
from pfsastore.model.encoding import encode
from pfsastore.model.model import Model
from pfsastore.store.db import Database, fields
from pfsastore.store.db.schema import runs, versions
from pfsastore.store.query import bare, listing
from pfsastore.store.query.search import PLACE, Search
from pfsastore.store.registry.refs import Place
from pfsastore.store.runs.loading import load_machine
from pfsastore.store.values import Match
from pfsastore.symbolize.base import Symbolizer

_ROUNDING = 1e-9  # more than a sum over a million words can be off by
_BOUNDING = 5  # longer words could raise a bound by 3% of their distance, and cost as much as d
_KEPT = 16  # codings of the data or of a model's words. Most stores have a few alphabets
_BATCH_CELLS = 1 << 18  # transitions in a batch, whose rows take some tens of megabytes

Scored = tuple[float, Any]
"""A score, with the row of its version."""


def nearest(database: Database, search: Search, own: Model, limit: int) -> list[Match]:
    """A best-first search. Most versions are ruled out by their shortest words."""
    rows = [row for row in _candidates(database, search, own) if row.digest != own.digest]
    bounds, best = _bounds(own.machine), list[Scored]()
    for batch in _batches(database, rows):
        rows_of = defaultdict(list)
        for row, machine in batch:
            rows_of[machine].append(row)
        queue = [(0.0, k, bounds(m), same) for k, (m, same) in enumerate(rows_of.items())]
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


def _bounds(own: Machine) -> Callable[[Machine], Iterator[tuple[float, bool]]]:
    """For d from one machine to others: lower bounds that rise to it, each with whether it is d.

    Two distributions of words differ at least as much as those of their prefixes. So each further
    length adds to d at least half of what the one before it did.
    """
    words = WordTree.of_machine(own)
    shortened = cache(words.shortened)
    recoded = lru_cache(_KEPT * _BOUNDING)(lambda n, alphabet: shortened(n).recoded(alphabet))

    def to(other: Machine) -> Iterator[tuple[float, bool]]:
        shorter = 0.0
        for length in range(1, min(words.length, _BOUNDING) + 1):
            d = recoded(length, other.alphabet).walked(other.slots, other.stationary)
            yield d + (d - shorter) * (1 - 0.5 ** (words.length - length)), False
            shorter = d
        yield float(between(own, other)), True

    return to


def explain(
    database: Database, search: Search, data: Any, like: Model | None, limit: int
) -> list[Match]:
    """Losses are only ever compared among models that turn the data into the same symbols. Scoring
    stops where a version can no longer be among the best."""
    data = list(data) if isinstance(data, Iterator) else data  # each model reads it in its own way
    dataset, rows = as_dataset(data), _candidates(database, search, like)
    if like is None and dataset.traces:
        rows = [row for row in rows if row.mode == "traces"]
    refusal, first, best, worst = None, None, list[Scored](), np.inf
    codings: dict[Any, tuple[Model, Symbols]] = {}
    for row, machine in (pair for batch in _batches(database, rows) for pair in batch):
        try:
            reading = row.mode, row.symbolizer, row.signal, repr(machine.alphabet)
            if reading not in codings:
                codings, model = {} if len(codings) == _KEPT else codings, _model(row, machine)
                codings[reading] = model, encode(model, data)
            model, symbols = codings[reading]
            loss = scoring.log_loss(Tables.of(machine, row.mode != "jumps"), symbols, worst)
        except DataError as error:  # such as a signal, for a model of symbols
            refusal = error
            continue
        _refuse_a_mix(first := first or model, model)
        if loss <= worst:
            best.append((loss, row))
            if len(best) > 2 * limit:
                best = _least(best, limit)
                worst = best[-1][0] if best else 0.0
    if refusal and not first:
        raise DataError(f"No stored model can score the data. {refusal.message}", refusal.hint)
    return _matches(database, _least(best, limit))


def _refuse_a_mix(first: Model, other: Model) -> None:
    if first is not other and not comparable(first, other):
        raise OptionError(
            f"{first.ref} and {other.ref} differ in symbolizer or mode, so their losses "
            "cannot be compared.",
            "Add a filter, or keep to the models that read data as one does, with "
            + option("like")
            + ".",
        )


def _candidates(database: Database, search: Search, like: Model | None) -> list[Any]:
    """The rows that pass the search and, with `like`, can be compared with it. Of a calibration,
    which is large, they have only what says how to read a signal."""
    if database.engine.name == "sqlite":
        signal: Any = func.json_extract(runs.c.calibration, "$.signal")
    else:
        signal = cast(func.json_extract_path(cast(runs.c.calibration, JSON), "signal"), Text)
    facts = versions.c.n_states, *runs.c["n_symbols", "mode", "symbolizer"], signal.label("signal")
    with database.reading() as session:
        rows = search.rows(session, *PLACE, *facts)
    if like is None:
        return rows
    fits = cache(lambda mode, record: (mode, _symbolizer(record)) == (like.mode, like.symbolizer))
    return [row for row in rows if fits(row.mode, row.symbolizer)]


def _batches(database: Database, rows: list[Any]) -> Iterator[Iterator[tuple[Any, Machine]]]:
    """Rows with their machines. No transaction is open while a batch is worked on, so no writer
    waits."""
    numbers = np.cumsum([row.n_states * row.n_symbols for row in rows]) // _BATCH_CELLS
    with progress.task("Comparing models", len(rows)) as advance:
        for _, places in groupby(range(len(rows)), numbers.__getitem__):
            batch = [rows[place] for place in places]
            with database.reading() as session:
                try:
                    machines = list(bare.machines(session, batch))
                except fields.DAMAGE:  # loading each says which version is damaged, and how
                    machines = [load_machine(session, Place(*row[: len(PLACE)])) for row in batch]
            yield zip(batch, machines, strict=True)
            advance(len(batch))


def _symbolizer(record: str | None) -> Symbolizer | None:
    if record is None:
        return None
    from pfsastore.symbolize.kinds import from_record

    return from_record(fields.decode(record))


def _model(row: Any, machine: Machine) -> Model:
    calibration = {"signal": fields.decode(row.signal)} if row.signal else {}
    symbolizer, ref = _symbolizer(row.symbolizer), f"{row.name}:{row.number}"
    return Model(machine, symbolizer, mode=row.mode, calibration=calibration, ref=ref)


def _least(scored: list[Scored], limit: int) -> list[Scored]:
    return heapq.nsmallest(limit, scored, key=lambda item: (item[0], item[1].name, item[1].number))


def _matches(database: Database, best: list[Scored]) -> list[Match]:
    scores = {row.digest: score for score, row in best}
    with database.reading() as session:
        found = listing.describe(session, [(row.model_id, row.number) for _, row in best])
    return [Match(version, scores[version.digest]) for version in found]
