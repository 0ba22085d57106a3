"""From a run in memory to rows."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pfsastore.data.alphabet import END, Symbol
from pfsastore.errors import StoreError
from pfsastore.lineage.ledger import NO_COUNT, StateRows, TransitionRows
from pfsastore.lineage.run import Run
from pfsastore.lineage.step import Step
from pfsastore.model.model import Model
from pfsastore.model.serialization import member_to_plain, symbolizer_to_plain
from pfsastore.store.db import Row, fields
from pfsastore.store.db.schema import Header, VersionRow
from pfsastore.store.registry.refs import Place
from pfsastore.store.runs import digests, layers
from pfsastore.store.runs.records import Record


def pack(run: Run, key: str | None) -> Record:
    """The run as a root numbered from 1, with no author, time, digests or list of data yet.

    This is the slow part of a save and the part that can be refused, so it needs no lock.
    """
    ledger = run.ledger
    symbols = [(code, *_spelt(symbol)) for code, symbol in enumerate(ledger.alphabet)]
    fields.text("A symbol", "".join(text for _, _, text in symbols))
    fields.text("A state's label", "".join(ledger.states.labels))
    classes = sorted(
        (k, int(fine), None if coarse is None else int(coarse))
        for k, step in enumerate(run.steps)
        for coarse, states in step.classes.items()
        for fine in states
    )
    fields.text("A step's reason", "".join(step.reason for step in run.steps))
    versions = [_version(k, step) for k, step in enumerate(run.steps)]
    graph = _states(ledger.states), _transitions(ledger.transitions), classes
    record = Record(_header(run, key), versions, symbols, *graph, [], {})
    return with_layers(record, _layers(run.model.bank)) if run.model.bank else record


def with_layers(record: Record, documents: Sequence[str]) -> Record:
    keys = list(map(digests.of_text, documents))
    by_key = dict(zip(keys, documents, strict=True))
    return record._replace(banks=list(enumerate(keys)), layers=by_key)


def sealed(record: Record, name: str, first: int, base: Place | None, **header: Any) -> Record:
    """The record with its numbers and digests, as a root or as a continuation of `base`."""
    steps = record.versions if base is None else record.versions[1:]
    parent, digest = (None, None) if base is None else (base.number, base.digest)
    header |= {"first_number": first, "last_number": first + len(steps) - 1, "base_number": parent}
    record = record._replace(header=record.header._replace(**header), versions=[])
    hashed = digests.RunDigests(name, record)
    for number, step in enumerate(steps, first):
        row = VersionRow(number, step.step, parent, *step[3:])  # _replace takes four times as long
        parent, digest = number, hashed.version(digest, row)
        record.versions.append(VersionRow._make((*row[:-1], digest)))
    return record


def _layers(bank: Mapping[str, Model]) -> Sequence[str]:
    if isinstance(bank, layers.StoredBank):
        return bank.documents
    whole = {fields.text("A member's name", n): member_to_plain(one) for n, one in bank.items()}
    return [fields.as_json("The bank", whole)]


def _spelt(symbol: Symbol) -> tuple[str, str]:
    """A symbol's kind and text. A subclass, such as an enum, is stored by its value."""
    if isinstance(symbol, str):
        return "text", str.__str__(symbol)
    if isinstance(symbol, bool) or symbol is END:
        return "end" if symbol is END else "boolean", str(symbol)
    return "integer", str(int(symbol))


def _header(run: Run, key: str | None) -> Header:
    model, made = run.model, run.provenance
    symbolizer = symbolizer_to_plain(model.symbolizer)
    # A file's name need not be valid Unicode, and is no reason to refuse a save.
    source = made.source and str(made.source).encode(errors="backslashreplace").decode()
    return Header(
        first_number=1,
        last_number=len(run),
        base_number=None,
        save_key=None if key is None else fields.word("The key", key),
        author="",
        created="",
        mode=model.mode,
        n_symbols=len(model.machine.alphabet),
        operation=fields.word("The operation", made.operation),
        method=fields.word("The method", made.method),
        options=fields.as_json("The options", made.options),
        seed=None if made.seed is None else str(int(made.seed)),
        package_version=fields.text("The package version", made.package_version),
        data_digest=made.data_digest and fields.text("The data's digest", made.data_digest),
        data_length=None if made.data_length is None else int(made.data_length),
        source=source and fields.text("The source", source),
        details=fields.as_json("The run's details", made.with_pieces(()).details),
        stop_reason=fields.text("The stop reason", run.stop_reason),
        symbolizer=None if symbolizer is None else fields.as_json("The symbolizer", symbolizer),
        calibration=fields.as_json("The calibration", model.calibration),
    )


def _version(k: int, step: Step) -> VersionRow:
    facts, rate = fields.as_json("A step's facts", step.facts), _finite(step.entropy_rate)
    distance = None if step.distance is None else _finite(step.distance)
    measures = int(step.n_states), rate, distance, step.against
    return VersionRow(k + 1, k, k or None, step.op, step.reason, facts, *measures, "")


def _finite(value: float) -> float:
    if not math.isfinite(value):
        raise StoreError(f"A step has the measure {value}.", "Only finite numbers can be stored.")
    return float(value) + 0.0  # SQLite would store -0.0 as 0.0


def _states(states: StateRows) -> list[Row]:
    contexts = [
        None if word is None else f"[{','.join(map(str, word))}]" for word in states.contexts
    ]
    numbers = (column.tolist() for column in (states.last, states.ids, states.first, states.nodes))
    return sorted(zip(*numbers, states.labels, contexts, strict=True))


def _transitions(rows: TransitionRows) -> list[Row]:
    order = np.lexsort((rows.symbols, rows.sources, rows.last))
    counts = rows.counts.astype(object)
    counts[rows.counts == NO_COUNT] = None
    columns = rows.last, rows.sources, rows.symbols, rows.first, rows.nodes, counts
    listed = (column[order].tolist() for column in (*columns, rows.probabilities + 0.0))
    return list(zip(*listed, strict=True))
