"""The checks of one name's history, whether it is in a store or on its way into one."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from sqlalchemy import Table

from pfsastore import limits
from pfsastore.arrays import spans
from pfsastore.automaton.machine import Machine
from pfsastore.lineage import shapes, validation
from pfsastore.lineage.ledger import Ledger
from pfsastore.lineage.validation import PRUNED, Claims
from pfsastore.store.audit.histories import History, typed
from pfsastore.store.db import Row, columns, fields, schema
from pfsastore.store.db.fields import DAMAGE, described
from pfsastore.store.registry import events
from pfsastore.store.runs import digests, layers, loading
from pfsastore.store.runs.records import Record
from pfsastore.store.values import DamagedError, Problem

_MOST_STEPS = 2 * limits.MAX_STATES  # splits up to the largest machine, and merges down again
_BATCH = 500  # typing copies the rows, and so few are freed before the garbage collector wakes
_UNMATCHED = "its rows or its run do not match its digest"


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise DamagedError(otherwise)


def _require_typed(table: Table, rows: list[Any]) -> None:
    for start, stop in spans(len(rows), _BATCH):
        if fault := typed(table, rows[start:stop])[1]:
            raise DamagedError(fault)


class Checker:
    """Checks a name's events when it is built, and then each of its runs in order."""

    def __init__(self, history: History, bases: Iterable[int | None]) -> None:
        self.name = history.entry.name
        self.problems: list[Problem] = []
        self.sound: set[str] = set()
        """The digests of the events and versions that hold."""
        self._wanted_bases = Counter(bases)
        self._room = _MOST_STEPS  # for bad versions, of which a forged log can claim any number
        self._sound_bank: list[Row] = []
        self._bases: dict[int, Machine] = {}
        self._digests: dict[int, list[Any]] = {}
        self._saves: dict[int, tuple[int, str]] | None = None
        try:
            self._check_registry(history, self._replay(history))
        except DAMAGE as error:
            self.report(described(error))

    def add(self, record: Record) -> Machine | None:
        """Check a run, and return its last machine if all is sound."""
        numbers = range(0)
        try:
            numbers, logged = self._numbers(record)
            if bad := self._broken_links(record):
                self._report_altered(record, bad)
                return None
            require(logged in (None, record.versions[-1].digest), "no save logged it")
            self._check_bank(record)
            return self._check_machines(record)
        except DAMAGE as error:
            self.report(described(error), numbers)
            return None

    def finish(self) -> list[Problem]:
        for first, (last, _) in (self._saves or {}).items():
            self.report(f"its run, up to {last}, is missing", range(first, last + 1))
        self.problems.sort(key=lambda problem: (problem.number is None, problem.number or 0))
        return self.problems

    def report(self, message: str, numbers: Sequence[int] = ()) -> None:
        """`numbers` are the bad versions, rising."""
        listed = tuple(numbers[: max(self._room, 1)])
        self._room -= len(listed)
        self.problems.append(Problem(str(self.name), min(listed, default=None), message, listed))

    def _replay(self, history: History) -> events.Registry:
        entry, registry, previous, time = history.entry, events.Registry(), "", ""
        _require_typed(schema.models, [entry])
        for sequence, row in enumerate(history.events, 1):
            require(row.sequence == sequence, f"event {sequence} is missing")
            fault = typed(schema.events, [row])[1]
            require(not fault, f"in event {sequence}, {fault}")
            previous = digests.of_event(previous, entry.name, row[:-1])
            require(row.digest == previous, f"event {sequence} does not match its digest")
            require(row.time >= time, f"event {sequence} is dated before the one that it follows")
            registry = registry.after(row.action, row.number, events.as_event("", *row).detail)
            time = row.time
            self.sound.add(previous)
        n = len(history.events)
        require(entry.last_event <= n, f"event {n + 1} is missing")
        logged = entry.last_event, entry.changed, entry.digest
        require(logged == (n, time, previous), "its row does not match its last event")
        self._saves = dict(registry.saves)
        return registry

    def _check_registry(self, history: History, registry: events.Registry) -> None:
        entry, unlogged = history.entry, "is not what its events add up to"
        require(entry.head == registry.head, f"its head {unlogged}")
        require(entry.last_number == registry.last_number, f"its counter {unlogged}")
        require(entry.archived == registry.archived, f"its archive flag {unlogged}")
        cells = [(number, *tag) for number, own in registry.tags.items() for tag in own.items()]
        tags = [(*row, fields.amount(row[-1])) for row in cells]
        for part, what, logged in (
            ("aliases", "its alias {0!r}", registry.aliases.items()),
            ("tags", "the tag {1!r} of version {0}", tags),
            ("notes", "the note of version {0}", registry.notes.items()),
        ):
            held = getattr(history, part)
            for row in sorted(set(logged) - set(held)) or set(held) - set(logged):
                raise DamagedError(f"{what.format(*row)} {unlogged}")
            _require_typed(schema.REGISTRY[part], held)
            require(len(held) == len(set(held)), f"its {part} repeat")

    def _numbers(self, record: Record) -> tuple[range, str | None]:
        """The run's versions, and the digest that its save logged, unless the log is damaged."""
        first, last = record.header.first_number, record.header.last_number
        wrong = f"a run has the numbers {first!r} to {last!r}, which no save logged"
        require(type(first) is type(last) is int and 0 <= last - first < _MOST_STEPS, wrong)
        if self._saves is None:
            return record.header.numbers, None
        require(self._saves.get(first, [None])[0] == last, wrong)
        return record.header.numbers, self._saves.pop(first)[1]

    def _broken_links(self, record: Record) -> dict[int, str]:
        """The versions that are missing or altered. One bad version does not condemn the next."""
        header, rows = record.header, {row.number: row for row in record.versions}
        for number in filter(self._wanted_bases.__contains__, rows):
            self._digests[number] = [rows[number].digest]
        _require_typed(schema.runs, [header])
        parent, hashed, bad = header.base_number, digests.RunDigests(self.name, record), {}
        require(header.first_number > (parent or 0), "it comes before its parent")
        parents: list[Any] = [None] if parent is None else self._digests.get(parent, [])
        require(parents or self._is_lost(parent), f"its parent, version {parent}, is missing")
        for step, number in enumerate(header.numbers, header.first_number - header.shift):
            if (row := rows.get(number)) is None:
                bad[number], parents = "it is missing", []
            else:
                try:
                    expected = [hashed.version(d, row) for d in parents if type(d) is not bytes]
                except DAMAGE:  # a cell that is no JSON value matches no digest
                    expected = [""]
                parents = [row.digest]
                if row[1:3] != (step, parent) or row.digest not in (expected or parents):
                    # Either its rows or its digest were altered, so its children may follow either.
                    bad[number], parents = _UNMATCHED, [row.digest, *expected[:1]]
            if number in self._wanted_bases:
                self._digests[number] = parents
            parent = number
        require(bad or len(record.versions) == len(header.numbers), "it has too many versions")
        return bad

    def _is_lost(self, number: int | None) -> bool:
        """Whether a version has a problem of its own, or will have one for want of its run."""
        unseen = (range(first, last + 1) for first, (last, _) in (self._saves or {}).items())
        return any(number in lost for lost in [*unseen, *(p.versions for p in self.problems)])

    def _report_altered(self, record: Record, bad: dict[int, str]) -> None:
        """A row is hashed where it begins, but spoils each version in which it lives."""
        header, first = record.header, min(bad)
        message, numbers = bad[first], set(bad)
        with suppress(*DAMAGE):
            rates = np.full(header.last_number - header.shift + 1, np.nan)
            for row in record.versions:
                if row.number not in bad:
                    rates[row.step] = row.entropy_rate
            states, _ = typed(schema.states, record.states)
            transitions, _ = typed(schema.transitions, record.transitions)
            alphabet = loading.as_alphabet(record.symbols, header.n_symbols)
            if fault := validation.locate(loading.as_ledger(alphabet, states, transitions), rates):
                numbers |= {step + header.shift for step in fault.steps} & {*header.numbers}
                if message == _UNMATCHED and min(numbers) == first:
                    message += f": {fault.message}"
        self.report(message, sorted(numbers))

    def _check_bank(self, record: Record) -> None:
        documents = loading.as_layers(record.banks, record.layers)
        if documents and record.banks != self._sound_bank:
            dict(layers.StoredBank(documents))
            for place, _ in set(record.banks) - set(self._sound_bank):
                members, transitions = layers.as_rows(documents[place])
                _require_typed(schema.members, members)
                _require_typed(schema.member_transitions, transitions)
            self._sound_bank = record.banks

    def _check_machines(self, record: Record) -> Machine | None:
        header, last = record.header, record.versions[-1]
        for part, table in {"versions": schema.versions, **schema.RUN_PARTS}.items():
            _require_typed(table, getattr(record, part))
        shapes.Details.checked(fields.decode(header.details), "details")
        alphabet = loading.as_alphabet(record.symbols, header.n_symbols)
        ledger = loading.as_ledger(alphabet, record.states, record.transitions)
        if fault := validation.judge(ledger, _claims(record, ledger), header.package_version):
            numbers = {max(step + header.shift, header.first_number) for step in fault.steps}
            self.report(fault.message, sorted(numbers))
            return None
        result = loading.as_model(header, ledger.machine_at(last.step), ()).machine
        for row in record.versions:
            if row.number in self._wanted_bases:
                self._bases[row.number] = result if row is last else ledger.machine_at(row.step)
        if (number := header.base_number) is not None and number in self._bases:
            self._wanted_bases[number] -= 1
            base = self._bases[number] if self._wanted_bases[number] else self._bases.pop(number)
            start = ledger.machine_at(0)
            require(loading.is_copy(start, base), "its run does not start from its parent")
        self.sound.update(row.digest for row in record.versions)
        return result


def _claims(record: Record, ledger: Ledger) -> Claims:
    """A continuation's step 0 is no version, and so claims only what is true."""
    rows = record.versions
    ops, sizes = [row.op for row in rows], [row.n_states for row in rows]
    rates = [row.entropy_rate for row in rows]
    if record.header.base_number is not None:
        ops, rates = ["init", *ops], [np.nan, *rates]
        sizes = [int((ledger.states.first == 0).sum()), *sizes]
    steps, fine, coarse = columns(record.classes, 3)
    classes = np.array([steps, fine, [PRUNED if c is None else c for c in coarse]], np.int64).T
    return Claims(np.array(ops, object), np.array(sizes), np.array(rates), classes)
