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
from pfsastore.errors import PfsaError
from pfsastore.lineage.ledger import NO_COUNT, Ledger, StateRows, TransitionRows
from pfsastore.lineage.run import Base, Run
from pfsastore.lineage.step import Classes, Step
from pfsastore.model.model import Model
from pfsastore.model.serialization import StoredBank, model_from_plain
from pfsastore.store.db.fields import DAMAGE, decode
from pfsastore.store.db.schema import classes, content, states, transitions, versions
from pfsastore.store.db.session import Row, Session, columns
from pfsastore.store.registry import refs
from pfsastore.store.registry.refs import Place
from pfsastore.store.runs import members, records
from pfsastore.store.runs.digests import grouped
from pfsastore.store.runs.records import Header, Record, VersionRow
from pfsastore.store.values import DamagedError

_SYMBOL: dict[str, Callable[[str], Symbol]] = {
    "text": str,
    "integer": int,
    "boolean": {"True": True, "False": False}.__getitem__,
    "end": lambda _: END,
}
_ALIVE_STATES, _ALIVE_TRANSITIONS = (
    select(*content(table)).where(
        table.c.run_id == bindparam("run"),
        table.c.last_step.between(bindparam("step"), 2**31 - 1),  # SQLite puts text above numbers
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
        raise DamagedError(
            f"{ref} cannot be loaded: {described(error)}.",
            "Run `verify`. The store is damaged, or was written by a newer pfsastore.",
        ) from None


def described(error: BaseException) -> str:
    """What was raised at damaged rows, as a clause."""
    if isinstance(error, PfsaError):
        return error.message.rstrip(".")
    return f"its rows cannot be read ({type(error).__name__})"


def load(session: Session, place: Place, bank: bool = True) -> Model:
    """One version, from the rows that are alive at its step. Nothing is replayed."""
    at = {"run": place.run_id, "step": place.step}
    symbols = session.bulk(records.PARTS["symbols"], run=place.run_id)
    rows = session.bulk(_ALIVE_STATES, **at), session.bulk(_ALIVE_TRANSITIONS, **at)
    with _undamaged(place.ref):
        header = records.read_header(session, place.run_id)
        machine = _machine_at(as_ledger(symbols, *rows, header.n_symbols), place.step)
        held = members.of_run(session, place.model_id, place.run_id) if bank else {}
        return as_model(header, machine, place.ref, place.digest, held)


def _machine_at(ledger: Ledger, step: int) -> Machine:
    try:
        return ledger.machine_at(step)
    except PfsaError:  # a machine's own errors count rows, and a stored state is known by its id
        from pfsastore.lineage.validation import judge_step

        if fault := judge_step(ledger, step):
            raise DamagedError(fault.message) from None
        raise


def load_run(session: Session, place: Place) -> Run:
    with _undamaged(f"The run of {place.ref}"):
        record = records.read(session, place.model_id, place.run_id)
        header = record.header
        if [row.number for row in record.versions] != list(
            header.numbers[: len(record.versions) + 1]
        ):
            raise DamagedError("a version of its run is missing")
        ledger = as_ledger(record.symbols, record.states, record.transitions, header.n_symbols)
        last, bank = record.versions[-1], members.of_run(session, place.model_id, place.run_id)
    with _undamaged(ref := f"{place.name}:{last.number}"):
        model = as_model(header, _machine_at(ledger, last.step), ref, last.digest, bank)
    with _undamaged(f"The run of {place.ref}"):
        steps = as_steps(record)
        if header.base_number is None:
            return Run(model, steps, ledger, header.stop_reason)
        base = refs.find(session, place.name, place.model_id, header.base_number)
        if base is None:
            raise DamagedError("its base is missing")
        start = _machine_at(ledger, 0)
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
    steps = _steps(session, start.model_id, back + on)
    return [(steps[n], False) for n in reversed(back)] + [(steps[n], True) for n in on]


def _steps(session: Session, model: int, numbers: Iterable[int]) -> dict[int, Step]:
    """The step of each of these versions."""
    steps = {}
    for first, last in _ranges(sorted(numbers)):
        span = {"model": model, "first": first, "last": last}
        rows = groupby(session.bulk(_CLASSES_BETWEEN, **span), itemgetter(0))
        class_rows = {number: list(own) for number, own in rows}
        for row in map(VersionRow._make, session.bulk(_VERSIONS_BETWEEN, **span)):
            steps[row.number] = as_step(row, class_rows.get(row.number, []))
    return steps


def _ranges(numbers: list[int]) -> Iterator[tuple[int, int]]:
    """The first and last of each run of consecutive numbers."""
    for _, group in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]):
        consecutive = [number for _, number in group]
        yield consecutive[0], consecutive[-1]


def as_model(
    header: Header,
    machine: Machine,
    ref: str | None,
    digest: str | None,
    bank: dict[str, str] | None = None,
) -> Model:
    plain = {
        "mode": header.mode,
        "symbolizer": None if header.symbolizer is None else json.loads(header.symbolizer),
        "calibration": json.loads(header.calibration),
        "provenance": vars(records.as_provenance(records.provenance_cells(header))),
    }
    return model_from_plain(
        plain, machine, ref=ref, digest=digest, bank=StoredBank(bank) if bank else {}
    )


def as_alphabet(symbols: Iterable[Row]) -> Alphabet:
    return tuple(_SYMBOL[kind](symbol) for _, kind, symbol in symbols)


def as_ledger(
    symbols: list[Row], state_rows: list[Row], transition_rows: list[Row], n_symbols: int
) -> Ledger:
    if len(symbols) != n_symbols or [code for code, _, _ in symbols] != list(range(n_symbols)):
        raise DamagedError("its symbols are wrong")
    if not (state_rows and transition_rows):
        raise DamagedError("it has no states or no transitions")
    last, ids, first, nodes, labels, spelt = columns(sorted(state_rows, key=itemgetter(1)), 6)
    contexts = [None if word is None else tuple(decode(word)) for word in spelt]
    state_columns: Any = np.array([ids, nodes, first, last], np.int64)
    last, sources, codes, first, nodes, counts, shares = columns(transition_rows, 7)
    if None in counts:
        counts = [NO_COUNT if count is None else count for count in counts]
    whole = np.array([sources, codes, nodes, counts, first, last], np.int64)
    return Ledger(
        as_alphabet(symbols),
        StateRows._make([*state_columns, labels, contexts]),
        TransitionRows._make([*whole[:4], np.array(shares, np.float64), *whole[4:]]),
    )


def as_classes(rows: Iterable[Row]) -> Classes:
    states: dict[int | None, list[int]] = {}
    for _, fine, coarse in rows:
        states.setdefault(coarse, []).append(fine)
    return {coarse: tuple(states[coarse]) for coarse in sorted(states, key=lambda c: c or 0)}


def as_step(row: VersionRow, class_rows: Iterable[Row]) -> Step:
    if bytes in map(type, row):  # SQLite takes any value in any column
        raise DamagedError(f"Version {row.number} is damaged: a cell is binary.", "Run `verify`.")
    sizes, facts = (row.n_states, row.entropy_rate), json.loads(row.facts)
    return Step(
        row.op, row.reason, as_classes(class_rows), *sizes, facts, row.distance, row.against
    )


def as_steps(record: Record) -> list[Step]:
    class_rows = grouped(record.classes, classes.c.step)
    return [as_step(row, class_rows[row.step]) for row in record.versions]


def is_copy(start: Machine, base: Machine) -> bool:
    """Whether a run's starting machine is `base`, perhaps with more symbols that it never emits."""
    column = {repr(symbol): code for code, symbol in enumerate(start.alphabet)}
    codes = [column.get(repr(symbol), -1) for symbol in base.alphabet]
    if (
        -1 in codes
        or start.state_ids != base.state_ids
        or start.stored_labels != base.stored_labels
    ):
        return False
    if start.counts is None or base.counts is None:
        same = start.counts is base.counts and np.array_equal(start.morph[:, codes], base.morph)
    else:  # the probabilities follow
        same = np.array_equal(start.counts[:, codes], base.counts)
    return bool(
        same
        and np.array_equal(start.delta[:, codes], base.delta)
        and np.count_nonzero(start.delta >= 0) == np.count_nonzero(base.delta >= 0)
    )
