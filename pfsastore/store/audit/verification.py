"""`verify`: recompute a history from its rows."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from sqlalchemy import Table, exists, func, select

from pfsastore import limits, progress
from pfsastore.automaton.machine import Machine
from pfsastore.errors import OptionError
from pfsastore.store.audit.mathematics import (
    Sweep,
    UnsoundError,
    check_entropy,
    check_layout,
    require,
)
from pfsastore.store.db import fields, schema
from pfsastore.store.db.database import Database
from pfsastore.store.db.session import Session
from pfsastore.store.query import listing
from pfsastore.store.registry import events, refs
from pfsastore.store.runs import histories, loading, records
from pfsastore.store.runs.digests import RunDigests, event_digest
from pfsastore.store.runs.histories import History, misfit
from pfsastore.store.runs.records import Record
from pfsastore.store.values import Problem

_FAULTS = (UnsoundError, RecursionError, *loading.DAMAGE)


def verify(database: Database, name: str | None, expect: Any) -> list[Problem]:
    wanted = _expected(expect, name)
    with database.reading() as session:
        if name is not None and not wanted:
            refs.model_of(session, name)
        names = [n for n in listing.last_digests(session) if name in (None, n)]
        problems = list(_structure(session)) if name is None else []
    with progress.task("Verifying", len(names)) as advance:
        for each in names:
            checker = _check_stored(database, each)
            problems += checker.problems
            for digest in checker.sound & wanted.keys():
                if wanted[digest] in (None, each):
                    del wanted[digest]
            advance(1)
    lost = "the digest {} is not part of a sound history here"
    return problems + [
        Problem(owner, None, lost.format(digest)) for digest, owner in wanted.items()
    ]


def _expected(expect: Any, name: str | None) -> dict[str, str | None]:
    """Each digest that must be found, with the name that must have it."""
    if isinstance(expect, Mapping):
        pairs = [(digest, owner) for owner, digest in expect.items() if name in (None, owner)]
    else:
        several = isinstance(expect, Iterable) and not isinstance(expect, str)
        pairs = [
            (digest, name) for digest in (expect if several else [expect] * (expect is not None))
        ]
    wanted = {fields.text("A digest", digest).strip().lower(): owner for digest, owner in pairs}
    for digest in wanted:
        if len(digest) != 64:
            raise OptionError(f"{digest[:80]!r} is not a digest.", "Give all its 64 characters.")
    return wanted


def _structure(session: Session) -> Iterator[Problem]:
    """Rows that belong to no name, and so to no chain."""
    for table in schema.metadata.sorted_tables:
        for key in sorted(table.foreign_key_constraints, key=lambda key: list(key.column_keys)):
            parent = exists().where(*[part.parent == part.column for part in key.elements])
            if count := session.query(select(func.count()).select_from(table).where(~parent))[0][0]:
                missing = f"refer to a missing row of {key.referred_table.name}"
                yield Problem(None, None, f"{count:,} rows of {table.name} {missing}")
        if session.backend == "sqlite":
            report = session.cursor.execute(f"PRAGMA integrity_check({table.name})").fetchall()
            if report != [("ok",)]:
                yield Problem(None, None, f"SQLite finds {table.name} damaged: {report[0][0]}")


def _check_stored(database: Database, name: str) -> "Checker":
    """Each run is read in a transaction of its own, so that writers need not wait for the whole."""
    with database.reading() as session:
        model, history, run_rows = histories.read(session, name)
    checker = Checker(history, {row[2] for row in run_rows})
    newest = history.events[-1][0] if history.events else 0
    for run, _, _ in run_rows:
        with database.reading() as session:
            purged = records.purged_since(session, model, newest)
            record = None if purged else records.read(session, model, run)
        if record is None:
            return _check_stored(database, name)
        checker.add(record)
    return checker.finish()


def _require_fit(table: Table, rows: Sequence[Sequence[Any]]) -> None:
    if fault := misfit(table, rows):
        raise UnsoundError(fault)


class Checker:
    """Checks one name: its events when built, then each of its runs in order."""

    def __init__(self, history: History, bases: set[int | None]) -> None:
        self.name = history.entry.name
        self.problems: list[Problem] = []
        self.sound: set[str] = set()
        """The digests of the events and versions that hold."""
        self._wanted_bases = bases
        self._bases: dict[int, Machine] = {}
        self._digests: dict[int, str] = {}
        self._saves: dict[int, tuple[int, str]] | None = None
        self._at: int | None = None
        try:
            self._check_registry(history, self._replay(history))
        except _FAULTS as error:
            self._report(error)

    def add(self, record: Record) -> None:
        first = record.header.first_number
        self._at = first if isinstance(first, int) else None
        saved = None if self._saves is None else self._saves.pop(first, None)
        self._digests |= {
            v.number: v.digest for v in record.versions if v.number in self._wanted_bases
        }
        try:
            _require_fit(schema.runs, [record.header])
            self._check_chain(record)
            last = record.versions[-1]
            require(self._saves is None or saved == (last.number, last.digest), "no save logged it")
            self._check_machines(record)
            self.sound.update(version.digest for version in record.versions)
        except _FAULTS as error:
            self._report(error)

    def finish(self) -> "Checker":
        for first, (last, _) in (self._saves or {}).items():
            self.problems.append(Problem(self.name, first, f"its run, up to {last}, is missing"))
        self.problems.sort(key=lambda problem: (problem.number is None, problem.number or 0))
        return self

    def _report(self, error: Exception) -> None:
        plain = str(error) if isinstance(error, UnsoundError) else getattr(error, "message", None)
        message = plain or f"its rows cannot be read ({type(error).__name__})"
        self.problems.append(Problem(str(self.name), self._at, message))

    def _replay(self, history: History) -> events.Registry:
        entry, previous, time = history.entry, "", ""
        _require_fit(schema.models, [entry])
        for sequence, row in enumerate(history.events, 1):
            require(row[0] == sequence, f"event {sequence} is missing")
            previous = event_digest(previous, entry.name, row[:-1])
            require(row[-1] == previous, f"event {sequence} does not match its digest")
            require(row[1] >= time, f"event {sequence} is dated before the one that it follows")
            time = row[1]
            self.sound.add(previous)
        _require_fit(schema.events, history.events)
        logged = entry.last_event, entry.changed, entry.digest
        require(
            logged == (len(history.events), time, previous), "its last events are missing or wrong"
        )
        for row in history.events:
            events.as_event(entry.name, *row)
        registry = events.replayed(history.events)
        self._saves = dict(registry.saves)
        return registry

    def _check_registry(self, history: History, registry: events.Registry) -> None:
        entry = history.entry
        tags = [(*key, value, fields.amount(value)) for key, value in registry.tags.items()]
        for what, held, logged in (
            ("head", entry.head, registry.head),
            ("counter", entry.last_number, registry.last_number),
            ("archive flag", entry.archived, registry.archived),
            ("list of aliases", history.aliases, sorted(registry.aliases.items())),
            ("list of tags", history.tags, sorted(tags)),
            ("list of notes", history.notes, sorted(registry.notes.items())),
        ):
            require(held == logged, f"its {what} is not what its events add up to")
        for part, table in schema.REGISTRY.items():
            _require_fit(table, getattr(history, part))

    def _check_chain(self, record: Record) -> None:
        header, digests = record.header, RunDigests(self.name, record)
        parent = header.base_number
        require(
            parent is None or parent in self._digests, f"its parent, version {parent}, is missing"
        )
        require(header.first_number > (parent or 0) and header.steps, "its run's numbers are wrong")
        digest, rows = None if parent is None else self._digests[parent], iter(record.versions)
        for step in header.steps:
            self._at = number = header.number_of(step)
            row = next(rows, None)
            require(row and row.number == number, "it is missing")
            assert row is not None
            require((row.step, row.parent) == (step, parent), "it has the wrong step or parent")
            parent, digest = number, digests.version(digest, row[:-1])
            require(digest == row.digest, "its rows or its run do not match its digest")
        self._at = header.first_number
        require(next(rows, None) is None, "its run has too many versions")

    def _check_machines(self, record: Record) -> None:
        header = record.header
        for part, table in {"versions": schema.versions, **schema.RUN_PARTS}.items():
            _require_fit(table, getattr(record, part))
        check_layout(record)
        sweep = Sweep(record)
        if header.base_number is not None:
            sweep.take(0, None)
        for version in record.versions:
            self._at = version.number
            sweep.take(version.step, version)
            limits.check_machine_size(version.n_states, header.n_symbols)
        ledger = loading.as_ledger(record.symbols, record.states, record.transitions)
        last = record.versions[-1]
        result = loading.as_model(header, ledger.machine_at(last.step), None, None)
        check_entropy(last, result.machine.entropy_rate)
        for version in record.versions:
            if version.number in self._wanted_bases:
                self._bases[version.number] = ledger.machine_at(version.step)
        self._at = header.first_number
        if header.base_number in self._bases:
            start, base = ledger.machine_at(0), self._bases[header.base_number]
            require(loading.is_copy(start, base), "its run does not start from its parent")
