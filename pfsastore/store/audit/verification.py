"""`verify`: recompute a store's histories from their rows."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any, TypeVar

from sqlalchemy import exists, func, select

from pfsastore import progress
from pfsastore.errors import OptionError, StoreError
from pfsastore.store.audit import histories
from pfsastore.store.audit.checker import Checker
from pfsastore.store.db import Database, Session, fields, schema
from pfsastore.store.query import listing
from pfsastore.store.registry import refs
from pfsastore.store.registry.events import as_event
from pfsastore.store.runs import digests, layers, measures, records
from pfsastore.store.runs.records import Record
from pfsastore.store.values import Audit, DamagedError, Problem, Version, well_formed

T = TypeVar("T")

_NAMED = 5  # problems in one error message, past which `verify` is easier to read
_NAMES = "SELECT name FROM pfsa_models {} ORDER BY name"
_STRAYS = {
    "its version {!r} belongs to no run": """
        SELECT number FROM pfsa_versions v WHERE model_id = :model AND NOT EXISTS (
            SELECT 1 FROM pfsa_runs WHERE id = v.run_id AND model_id = :model
            AND v.number BETWEEN first_number AND last_number
        )""",
    "its layer {!r} belongs to no bank": """
        SELECT digest FROM pfsa_layers WHERE model_id = :model
        EXCEPT SELECT digest FROM pfsa_runs JOIN pfsa_banks ON run_id = id WHERE model_id = :model
    """,
}


def verify(database: Database, name: str | None, expect: Any) -> list[Problem]:
    wanted = _expected(expect, name)
    with database.reading() as session:
        found = session.column(_NAMES.format("WHERE name = :name" if name else ""), name=name)
        problems = list(_structure(session)) if name is None else []
        if name is not None and not found:
            if _was_logged(session, name):
                problems = [Problem(name, None, "its row in pfsa_models is missing or renamed")]
            elif not wanted:
                refs.model_of(session, name)
    with progress.task("Verifying", len(found)) as advance:
        for each in found:
            own, sound = _check(database, each)
            problems += own
            for digest in sound & wanted.keys():
                if wanted[digest] in (None, each):
                    del wanted[digest]
            advance(1)
    lost = "the digest {} is not part of a sound history here"
    return problems + [Problem(owner, None, lost.format(d)) for d, owner in wanted.items()]


def diagnosis(database: Database, suspects: Collection[str]) -> str:
    """Where the suspected names are damaged; or if there are none, where any name is."""
    with database.reading() as session:
        names = [n for n in session.column(_NAMES.format("")) if n in suspects or not suspects]
    problems = (one for name in names for one in _check(database, name)[0])
    return "; ".join(map(str, islice(problems, _NAMED)))


def salvage(database: Database, name: str) -> Audit:
    """A name's verdict, with all of its history that can still be read."""
    problems = verify(database, name, ())
    bad = {number: problem.message for problem in problems for number in problem.versions}
    own = "JOIN pfsa_models m ON m.id = model_id WHERE m.name = :name ORDER BY 2"
    with database.reading() as session:
        keys = session.bulk(f"SELECT model_id, number FROM pfsa_versions {own}", name=name)
        logged = session.bulk(f"SELECT model_id, sequence FROM pfsa_events {own}", name=name)

    def versions(session: Session, keys: Sequence[Any], annotated: bool = True) -> list[Version]:
        return list(filter(well_formed, listing.describe(session, keys, annotated)))

    def events(session: Session, keys: Sequence[Any]) -> list[Any]:
        span = {"model": keys[0][0], "first": keys[0][1], "last": keys[-1][1]}
        where = "model_id = :model AND sequence BETWEEN :first AND :last"
        return [as_event(name, *row) for row in session.select(schema.events, where, **span)]

    found = {version.number: version for version in _readable(database, keys, versions)}
    # A version is sound whatever has become of its tags, aliases and note.
    lost, plain = [key for key in keys if key[1] not in found], partial(versions, annotated=False)
    found |= {version.number: version for version in _readable(database, lost, plain)}
    in_order = [found[number] for number in sorted(found)]
    return Audit(name, problems, bad, in_order, _readable(database, logged, events))


def _readable(database: Database, keys: Sequence[Any], read: Callable[..., list[T]]) -> list[T]:
    """All are read at once, or else each half, down to those that are damaged."""
    try:
        with database.reading() as session:
            return read(session, keys) if keys else []
    except fields.DAMAGE as error:
        if type(error) is StoreError:  # a lock or a lost connection is no damage
            raise
    halves = (keys[:half], keys[half:]) if (half := len(keys) // 2) else ()
    return [one for part in halves for one in _readable(database, part, read)]


def _expected(expect: Any, name: str | None) -> dict[str, str | None]:
    """Each digest that must be found, with the name that must have it."""
    if isinstance(expect, Mapping):
        pairs = [(digest, owner) for owner, digest in expect.items() if name in (None, owner)]
    elif isinstance(expect, Iterable) and not isinstance(expect, str):
        pairs = [(digest, name) for digest in expect]
    else:
        pairs = [] if expect is None else [(expect, name)]
    wanted = {fields.text("A digest", digest).strip().lower(): owner for digest, owner in pairs}
    for digest in wanted:
        if len(digest) != 64:
            raise OptionError(f"{digest[:80]!r} is not a digest.", "Give all its 64 characters.")
    return wanted


def _was_logged(session: Session, name: str) -> bool:
    """An event's digest covers its name, so it remembers a name that has lost its row."""
    for *row, digest in session.select(schema.events, sequence=1):
        with suppress(*fields.DAMAGE):
            if digests.of_event("", name, row) == digest:
                return True
    return False


def _structure(session: Session) -> Iterator[Problem]:
    """Rows that belong to no name, and so to no chain, and indexes that belie their tables."""
    with progress.task("Checking the tables", len(schema.metadata.tables)) as advance:
        for table in schema.metadata.sorted_tables:
            for key in sorted(table.foreign_key_constraints, key=lambda key: [*key.column_keys]):
                own = (
                    select(*key.columns, func.count().label("n")).group_by(*key.columns).subquery()
                )
                parent = exists().where(*[own.c[e.parent.name] == e.column for e in key.elements])
                if count := sum(row.n for row in session.query(select(own.c.n).where(~parent))):
                    missing = f"refer to a missing row of {key.referred_table}"
                    yield Problem(None, None, f"{count:,} rows of {table} {missing}")
            check = f"PRAGMA integrity_check({table})"
            if session.backend == "sqlite" and (report := session.value(check)) != "ok":
                yield Problem(None, None, f"SQLite finds {table} damaged: {report}")
            advance(1)


def _check(database: Database, name: str) -> tuple[list[Problem], set[str]]:
    """A name's problems and its sound digests.

    Each run is read in a transaction of its own, so that writers need not wait for the whole.
    """
    try:
        with database.reading() as session:
            model, history, runs = histories.read(session, name)
            strays = {what: session.value(sql, model=model) for what, sql in _STRAYS.items()}
    except DamagedError as error:
        return [Problem(str(name), None, error.message)], set()
    checker, record, agree = Checker(history, runs.values()), None, dict[str, bool]()
    with progress.task("Checking runs", len(runs)) as advance:
        for run in runs:
            try:
                record = _check_run(database, checker, model, run, record, agree)
            except fields.DAMAGE as error:
                if type(error) is StoreError:  # a lock or a lost connection is no verdict
                    raise
                checker.report(f"in one of its runs, {fields.described(error)}")
            advance(1)
    if checker.finish():
        with database.reading() as session:
            purges = session.select(schema.events, model_id=model, action="purge")
        if set(purges) - set(history.events):  # meanwhile, which took rows from under the check
            return _check(database, name)
    for what, stray in strays.items():
        if stray is not None and not checker.problems:
            checker.report(what.format(stray))
    return checker.problems, checker.sound


def _check_run(
    database: Database,
    checker: Checker,
    model: int,
    run: int,
    before: Record | None,
    agree: dict[str, bool],
) -> Record:
    """The run, and then the rows that are derived from it for queries. Runs share layers, so
    `agree` keeps for each whether its rows are those of its document."""
    with database.reading() as session:
        record = records.read(session, model, run, before)
        index = [session.select(table, run_id=run) for table in schema.MEASURES]
        new = record.layers.keys() - agree.keys()
        members = {digest: layers.stored_rows(session, model, digest) for digest in new}
    if (result := checker.add(record)) is not None:
        last = record.versions[-1]
        agree |= {d: rows == layers.as_rows(record.layers[d]) for d, rows in members.items()}
        if not all(map(agree.get, record.layers)):
            checker.report("a layer of its bank has wrong rows", record.header.numbers)
        if not measures.agree(index, last.step, result):
            checker.report(
                f"the depth or shares kept for searching version {last.number} are wrong"
            )
    return record
