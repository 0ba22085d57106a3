"""From rows to models and runs."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np
from sqlalchemy import bindparam, select

from pfsastore.automaton.machine import Machine
from pfsastore.data.alphabet import END, Alphabet, Symbol
from pfsastore.errors import PfsaError, StoreError
from pfsastore.lineage.ledger import NO_COUNT, Ledger, StateRows, TransitionRows
from pfsastore.lineage.run import Base, Run
from pfsastore.lineage.step import Classes, Step
from pfsastore.model.model import Model
from pfsastore.store.db.schema import classes, content, states, transitions, versions
from pfsastore.store.db.session import Row, Session
from pfsastore.store.registry import refs
from pfsastore.store.registry.refs import Place
from pfsastore.store.runs import records
from pfsastore.store.runs.digests import by_step
from pfsastore.store.runs.records import Header, Record, VersionRow

DAMAGE = (PfsaError, ArithmeticError, AttributeError, LookupError, TypeError, ValueError)
"""What rows that were changed by hand can raise."""

_SYMBOL: dict[str, Callable[[str], Symbol]] = {
    "text": str,
    "integer": int,
    "boolean": {"True": True, "False": False}.__getitem__,
    "end": lambda _: END,
}
_ALIVE_STATES, _ALIVE_TRANSITIONS = (
    select(*content(table)).where(
        table.c.run_id == bindparam("run"),
        table.c.last_step >= bindparam("step"),
        table.c.first_step <= bindparam("step"),
    )
    for table in (states, transitions)
)
_CLASSES = records.PARTS["classes"].where(classes.c.step == bindparam("step"))
_BETWEEN = (
    versions.c.model_id == bindparam("model"),
    versions.c.number.between(bindparam("first"), bindparam("last")),
)
_VERSIONS_BETWEEN = select(*content(versions)).where(*_BETWEEN)
_CLASSES_BETWEEN = (
    select(versions.c.number, classes.c.fine_state, classes.c.coarse_state)
    .where(*_BETWEEN, classes.c.run_id == versions.c.run_id, classes.c.step == versions.c.step)
    .order_by(versions.c.number, classes.c.fine_state)
)


@contextmanager
def _undamaged(ref: str) -> Iterator[None]:
    try:
        yield
    except DAMAGE as error:
        raise StoreError(
            f"{ref} cannot be loaded: {getattr(error, 'message', repr(error))}",
            "Run `verify`. The store is damaged, or was written by a newer pfsastore.",
        ) from None


def load(session: Session, place: Place) -> Model:
    """One version, from the rows that are alive at its step. Nothing is replayed."""
    at = {"run": place.run_id, "step": place.step}
    symbols = session.rows(records.PARTS["symbols"], run=place.run_id)
    rows = session.rows(_ALIVE_STATES, **at), session.rows(_ALIVE_TRANSITIONS, **at)
    with _undamaged(place.ref):
        machine = as_ledger(symbols, *rows).machine_at(place.step)
        return as_model(
            records.read_header(session, place.run_id), machine, place.ref, place.digest
        )


def load_run(session: Session, place: Place) -> Run:
    with _undamaged(place.ref):
        record = records.read(session, place.model_id, place.run_id)
        header, last = record.header, record.versions[-1]
        ledger = as_ledger(record.symbols, record.states, record.transitions)
        ref = f"{place.name}:{last.number}"
        model = as_model(header, ledger.machine_at(last.step), ref, last.digest)
        steps = as_steps(record)
        if header.base_number is None:
            return Run(model, steps, ledger, header.stop_reason)
        base = refs.find(session, place.name, place.model_id, header.base_number)
        if base is None:
            raise LookupError("its base is missing")
        start = ledger.machine_at(0)
        first = Step(
            "init", f"continues from {base.ref}", {}, start.n_states, start.entropy_rate, {}
        )
        return Run(model, [first, *steps], ledger, header.stop_reason, Base(base.ref, base.digest))


def load_classes(session: Session, place: Place) -> Classes:
    return as_classes(session.rows(_CLASSES, run=place.run_id, step=place.step))


def load_path(session: Session, start: Place, end: Place) -> list[tuple[Step, bool]] | None:
    """The steps back from `start` to the common ancestor and on to `end`, or None if unrelated."""
    back, on = (refs.line(session, place.model_id, place.number) for place in (start, end))
    if (start.model_id, back[0]) != (end.model_id, on[0]):
        return None
    shared = len(set(back) & set(on))
    back, on = back[shared:], on[shared:]
    steps: dict[int, Step] = {}
    for first, last in _stretches(sorted(back + on)):
        span = {"model": start.model_id, "first": first, "last": last}
        class_rows = by_step(session.rows(_CLASSES_BETWEEN, **span), 0)
        for row in map(VersionRow._make, session.rows(_VERSIONS_BETWEEN, **span)):
            steps[row.number] = as_step(row, class_rows[row.number])
    return [(steps[n], False) for n in reversed(back)] + [(steps[n], True) for n in on]


def _stretches(numbers: list[int]) -> Iterator[tuple[int, int]]:
    """The first and last of each run of consecutive numbers."""
    for _, group in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]):
        members = [number for _, number in group]
        yield members[0], members[-1]


def as_model(header: Header, machine: Machine, ref: str | None, digest: str | None) -> Model:
    symbolizer = None
    if header.symbolizer is not None:
        from pfsastore.symbolize.kinds import from_record

        symbolizer = from_record(json.loads(header.symbolizer))
    return Model(
        machine,
        symbolizer,
        mode=header.mode,
        calibration=json.loads(header.calibration),
        provenance=records.as_provenance(tuple(header)[records.PROVENANCE]),
        ref=ref,
        digest=digest,
    )


def as_alphabet(symbols: Iterable[Row]) -> Alphabet:
    return tuple(_SYMBOL[kind](symbol) for _, kind, symbol in symbols)


def as_ledger(symbols: list[Row], state_rows: list[Row], transition_rows: list[Row]) -> Ledger:
    last, ids, first, nodes, labels, spelt = zip(
        *sorted(state_rows, key=itemgetter(1)), strict=True
    )
    words = json.loads(f"[{','.join([word or 'null' for word in spelt])}]")
    contexts = [None if word is None else tuple(word) for word in words]
    state_columns: Any = np.array([ids, nodes, first, last], np.int64)
    last, sources, codes, first, nodes, counts, shares = zip(*transition_rows, strict=True)
    if None in counts:
        counts = tuple(NO_COUNT if count is None else count for count in counts)
    whole = np.array([sources, codes, nodes, counts, first, last], np.int64)
    return Ledger(
        as_alphabet(symbols),
        StateRows._make([*state_columns, labels, contexts]),
        TransitionRows._make([*whole[:4], np.array(shares, np.float64), *whole[4:]]),
    )


def as_classes(rows: Iterable[Row]) -> Classes:
    members: dict[int | None, list[int]] = {}
    for _, fine, coarse in rows:
        members.setdefault(coarse, []).append(fine)
    return {coarse: tuple(members[coarse]) for coarse in sorted(members, key=lambda c: c or 0)}


def as_step(row: VersionRow, class_rows: Iterable[Row]) -> Step:
    sizes, facts = (row.n_states, row.entropy_rate), json.loads(row.facts)
    return Step(
        row.op, row.reason, as_classes(class_rows), *sizes, facts, row.distance, row.against
    )


def as_steps(record: Record) -> list[Step]:
    class_rows = by_step(record.classes, 0)
    return [as_step(row, class_rows[row.step]) for row in record.versions]


def is_copy(start: Machine, base: Machine) -> bool:
    """Whether a run's starting machine is `base`, perhaps with more symbols that it never emits."""
    column = {repr(symbol): code for code, symbol in enumerate(start.alphabet)}
    codes = [column.get(repr(symbol), -1) for symbol in base.alphabet]
    if -1 in codes or (start.state_ids, start.stored_labels) != (
        base.state_ids,
        base.stored_labels,
    ):
        return False
    if start.counts is None or base.counts is None:
        same_counts = start.counts is base.counts
    else:
        same_counts = np.array_equal(start.counts[:, codes], base.counts)
    return bool(
        same_counts
        and np.array_equal(start.delta[:, codes], base.delta)
        and np.count_nonzero(start.delta >= 0) == np.count_nonzero(base.delta >= 0)
        and np.abs(start.morph[:, codes] - base.morph).max() <= (start.counts is not None) * 1e-7
    )
