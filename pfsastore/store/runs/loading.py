"""From rows to models and runs."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from operator import itemgetter
from typing import Any

import numpy as np

from pfsastore.automaton.machine import Machine
from pfsastore.data.alphabet import END, Alphabet, Symbol
from pfsastore.errors import PfsaError
from pfsastore.lineage.ledger import NO_COUNT, Ledger, StateRows, TransitionRows
from pfsastore.lineage.run import Base, Run
from pfsastore.lineage.step import Classes, Step
from pfsastore.model.model import Model
from pfsastore.model.serialization import model_from_plain
from pfsastore.store.db import Row, Session, columns, schema
from pfsastore.store.db.fields import decode, undamaged
from pfsastore.store.db.schema import Header, VersionRow
from pfsastore.store.registry import refs
from pfsastore.store.registry.refs import Place
from pfsastore.store.runs import digests, layers, records
from pfsastore.store.values import DamagedError

_SYMBOL: dict[str, Callable[[str], Symbol]] = {
    "text": str,
    "integer": int,
    "boolean": {"True": True, "False": False}.__getitem__,
    "end": lambda _: END,
}
# The upper bound is for SQLite, which puts text above numbers.
_ALIVE = "run_id = :run AND last_step BETWEEN :step AND 2147483647 AND first_step <= :step"


def load(session: Session, place: Place) -> Model:
    machine = load_machine(session, place)
    with undamaged(place.ref):
        header, bank = records.read_header(session, place.run_id), load_layers(session, place)
        return as_model(header, machine, bank, ref=place.ref, digest=place.digest)


def load_machine(session: Session, place: Place) -> Machine:
    """One version's, from the rows that are alive at its step. Nothing is replayed."""
    at = {"run": place.run_id, "step": place.step}
    rows = [session.select(table, _ALIVE, **at) for table in (schema.states, schema.transitions)]
    with undamaged(place.ref):
        ledger = as_ledger(load_alphabet(session, place), *rows)
        try:
            return ledger.machine_at(place.step)
        except PfsaError:  # a machine's own errors count rows, and a stored state has an id
            from pfsastore.lineage.validation import judge_step

            if fault := judge_step(ledger, place.step):
                raise DamagedError(fault.message) from None
            raise


def load_alphabet(session: Session, place: Place) -> Alphabet:
    size = session.value("SELECT n_symbols FROM pfsa_runs WHERE id = :run", run=place.run_id)
    return as_alphabet(session.select(schema.symbols, run_id=place.run_id), size)


def load_layers(session: Session, place: Place) -> list[str]:
    rows = session.select(schema.banks, run_id=place.run_id)
    return as_layers(rows, {d: layers.read(session, place.model_id, d) for _, d in rows})


def load_run(session: Session, place: Place) -> Run:
    with undamaged(f"The run of {place.ref}"):
        record = records.read(session, place.model_id, place.run_id)
        header, rows = record.header, record.versions
        if [row.number for row in rows] != list(header.numbers[: len(rows) + 1]):
            raise DamagedError("a version of its run is missing")
        alphabet = as_alphabet(record.symbols, header.n_symbols)
        ledger = as_ledger(alphabet, record.states, record.transitions)
        classes = digests.grouped(record.classes, 0)
        steps, base = [as_step(row, classes[row.step]) for row in rows], None
        if header.base_number is not None:
            if (found := refs.find(session, place.name, header.base_number)) is None:
                raise DamagedError("its base is missing")
            base, start = Base(found.ref, found.digest), ledger.machine_at(0)
            reason = f"continues from {base.ref}"
            steps.insert(0, Step("init", reason, {}, start.n_states, start.entropy_rate, {}))
    last = place._replace(number=rows[-1].number, step=rows[-1].step, digest=rows[-1].digest)
    return Run(load(session, last), steps, ledger, header.stop_reason, base)


def load_steps(session: Session, keys: Sequence[tuple[int, int]]) -> list[Step]:
    """The step of the version with each model id and number."""
    own = "v.model_id = k.a AND v.number = k.b"
    found = session.for_each(keys, ", ".join(VersionRow._fields), f"pfsa_versions v WHERE {own}")
    rows = {place: VersionRow._make(row) for place, *row in found}
    links = f"pfsa_versions v CROSS JOIN pfsa_classes c WHERE {own} AND c.run_id = v.run_id"
    found = session.for_each(keys, "fine_state, coarse_state", f"{links} AND c.step = v.step")
    classes = digests.grouped(found, 0)
    return [as_step(rows[place], classes[place]) for place in range(len(keys))]


def as_model(header: Header, machine: Machine, bank: Sequence[str], **stored: Any) -> Model:
    plain = {
        "mode": header.mode,
        "symbolizer": None if header.symbolizer is None else json.loads(header.symbolizer),
        "calibration": json.loads(header.calibration),
        "provenance": vars(records.as_provenance(records.provenance_cells(header))),
    }
    return model_from_plain(plain, machine, bank=layers.StoredBank(bank) if bank else {}, **stored)


def as_layers(rows: list[Row], documents: Mapping[str, Any]) -> list[str]:
    """The documents of a run's bank, in order."""
    for expected, (place, digest) in enumerate(rows):
        document = documents.get(digest)
        if place != expected or not isinstance(document, str):
            raise DamagedError(f"layer {expected + 1} of its bank is missing")
        if digests.of_text(document) != digest:
            raise DamagedError(f"layer {expected + 1} of its bank does not match its digest")
    return [documents[digest] for _, digest in rows]


def as_alphabet(symbols: Sequence[Row], size: int) -> Alphabet:
    if len(symbols) != size or [code for code, _, _ in symbols] != list(range(size)):
        raise DamagedError("its symbols are wrong")
    return tuple(_SYMBOL[kind](symbol) for _, kind, symbol in symbols)


def as_ledger(alphabet: Alphabet, states: list[Row], transitions: list[Row]) -> Ledger:
    if not (states and transitions):
        raise DamagedError("it has no states or no transitions")
    last, ids, first, nodes, labels, spelt = columns(sorted(states, key=itemgetter(1)), 6)
    contexts = [None if word is None else tuple(decode(word)) for word in spelt]
    state_columns: Any = np.array([ids, nodes, first, last], np.int64)
    last, sources, codes, first, nodes, counts, shares = columns(transitions, 7)
    if None in counts:
        counts = [NO_COUNT if count is None else count for count in counts]
    whole = np.array([sources, codes, nodes, counts, first, last], np.int64)
    return Ledger(
        alphabet,
        StateRows._make([*state_columns, labels, contexts]),
        TransitionRows._make([*whole[:4], np.array(shares, np.float64), *whole[4:]]),
    )


def as_classes(rows: Iterable[Row]) -> Classes:
    states: dict[int | None, list[int]] = {}
    for _, fine, coarse in sorted(rows):
        states.setdefault(coarse, []).append(fine)
    return {coarse: tuple(states[coarse]) for coarse in sorted(states, key=lambda c: c or 0)}


def as_step(row: VersionRow, class_rows: Iterable[Row]) -> Step:
    if bytes in map(type, row):  # SQLite takes any value in any column
        raise DamagedError(f"Version {row.number} is damaged: a cell is binary.", "Run `verify`.")
    sizes, facts = (row.n_states, row.entropy_rate), json.loads(row.facts)
    classes = as_classes(class_rows)
    return Step(row.op, row.reason, classes, *sizes, facts, row.distance, row.against)


def is_copy(start: Machine, base: Machine) -> bool:
    """Whether a run's starting machine is `base`, perhaps with more symbols that it never emits."""

    def content(machine: Machine) -> tuple[Any, ...]:
        edges, symbols = machine.edges, np.array(list(map(repr, machine.alphabet)), object)
        weights = edges.probabilities if edges.counts is None else edges.counts  # the rest follows
        table = (c.tolist() for c in (edges.sources, symbols[edges.codes], edges.targets, weights))
        rows = set(zip(*table, strict=True))
        return machine.state_ids, machine.stored_labels, edges.counts is None, rows

    widened = set(map(repr, start.alphabet)).issuperset(map(repr, base.alphabet))
    return widened and content(start) == content(base)
