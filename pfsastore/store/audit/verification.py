"""`verify`: recompute a store's histories from their rows."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from typing import Any

from sqlalchemy import bindparam, exists, func, select

from pfsastore import progress
from pfsastore.errors import OptionError, StoreError
from pfsastore.store.audit import histories
from pfsastore.store.audit.checker import Checker
from pfsastore.store.db import fields, schema
from pfsastore.store.db.database import Database
from pfsastore.store.db.schema import banks, content, events, members, models, runs, versions
from pfsastore.store.db.session import Row, Session
from pfsastore.store.registry import refs
from pfsastore.store.registry.refs import Place
from pfsastore.store.runs import loading, measures, records
from pfsastore.store.runs import members as bank_members
from pfsastore.store.runs.digests import event_digest
from pfsastore.store.values import DamagedError, Problem

_NAMED = 5  # problems in one error message, past which `verify` is easier to read
_NAMES = select(models.c.name).order_by(models.c.name)
_NAME = _NAMES.where(models.c.name == bindparam("name"))
_FIRST_EVENTS = select(*content(events)).where(events.c.sequence == 1)
_OWN_RUN = runs.c.model_id == bindparam("model")
_STRAY_VERSIONS = select(versions.c.number).where(
    versions.c.model_id == bindparam("model"),
    ~exists().where(
        _OWN_RUN,
        runs.c.id == versions.c.run_id,
        versions.c.number.between(runs.c.first_number, runs.c.last_number),
    ),
)
_STRAY_MEMBERS = (
    select(members.c.digest)
    .where(members.c.model_id == bindparam("model"))
    .except_(select(banks.c.digest).join_from(banks, runs).where(_OWN_RUN))
)


def verify(database: Database, name: str | None, expect: Any) -> list[Problem]:
    wanted = _expected(expect, name)
    with database.reading(diagnose=False) as session:
        found = session.rows(_NAMES) if name is None else session.rows(_NAME, name=name)
        problems = list(_structure(session)) if name is None else []
        if name is not None and not found:
            if _was_logged(session, name):
                problems = [Problem(name, None, "its row in pfsa_models is missing or renamed")]
            elif not wanted:
                refs.model_of(session, name)
    with progress.task("Verifying", len(found)) as advance:
        for row in found:
            own, sound = _check_stored(database, row.name)
            problems += own
            for digest in sound & wanted.keys():
                if wanted[digest] in (None, row.name):
                    del wanted[digest]
            advance(1)
    lost = "the digest {} is not part of a sound history here"
    return problems + [
        Problem(owner, None, lost.format(digest)) for digest, owner in wanted.items()
    ]


def diagnosis(database: Database, suspects: Collection[str]) -> str:
    """Where the suspected names are damaged; or if there are none, where any name is."""
    with database.reading(diagnose=False) as session:
        known = [row.name for row in session.rows(_NAMES)]
    names = [name for name in known if name in suspects] if suspects else known
    problems = (one for name in names for one in _check_stored(database, name)[0])
    return "; ".join(map(str, islice(problems, _NAMED)))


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
    for row in session.rows(_FIRST_EVENTS):
        with suppress(*fields.DAMAGE):
            if event_digest("", name, row[:-1]) == row.digest:
                return True
    return False


def _structure(session: Session) -> Iterator[Problem]:
    """Rows that belong to no name, and so to no chain, and indexes that belie their tables."""
    for table in schema.metadata.sorted_tables:
        for key in sorted(table.foreign_key_constraints, key=lambda key: list(key.column_keys)):
            owners = select(*key.columns, func.count().label("n")).group_by(*key.columns).subquery()
            parent = exists().where(*[owners.c[e.parent.name] == e.column for e in key.elements])
            if count := sum(row.n for row in session.query(select(owners.c.n).where(~parent))):
                missing = f"refer to a missing row of {key.referred_table.name}"
                yield Problem(None, None, f"{count:,} rows of {table.name} {missing}")
        if session.backend == "sqlite":
            (report,) = session.cursor.execute(f"PRAGMA integrity_check({table.name})").fetchone()
            if report != "ok":
                yield Problem(None, None, f"SQLite finds {table.name} damaged: {report}")


def _check_stored(database: Database, name: str) -> tuple[list[Problem], set[str]]:
    """A name's problems and its sound digests.

    Each run is read in a transaction of its own, so that writers need not wait for the whole.
    """
    try:
        with database.reading(diagnose=False) as session:
            model, history, run_rows = histories.read(session, name)
            stray_versions = session.rows(_STRAY_VERSIONS, model=model)
            stray_members = session.rows(_STRAY_MEMBERS, model=model)
    except DamagedError as error:
        return [Problem(str(name), None, error.message)], set()

    def member(digest: str) -> tuple[str | None, list[list[Row]]]:
        with database.reading(diagnose=False) as session:
            return bank_members.read(session, model, digest)

    checker = Checker(history, {run.base_number for run in run_rows}, member)
    for run in run_rows:
        try:
            _check_run(database, checker, model, run.id)
        except fields.DAMAGE as error:
            if type(error) is StoreError:  # a lock or a lost connection is no verdict
                raise
            checker.report(f"in one of its runs, {loading.described(error)}")
    if checker.finish().problems:
        with database.reading(diagnose=False) as session:
            newest = history.events[-1].sequence if history.events else 0
            purged = records.purged_since(session, model, newest)
        if purged:  # meanwhile, which took rows away from under the check
            return _check_stored(database, name)
    elif stray_versions:
        checker.report(f"its version {stray_versions[0].number!r} belongs to no run")
    elif stray_members:
        checker.report("it holds a member that belongs to no bank")
    return checker.problems, checker.sound


def _check_run(database: Database, checker: Checker, model: int, run: int) -> None:
    with database.reading(diagnose=False) as session:
        record = records.read(session, model, run)
    if (result := checker.add(record)) is not None:
        last = record.versions[-1]
        place = Place(checker.name, model, last.number, run, last.step, last.digest)
        with database.reading(diagnose=False) as session:
            if measures.are_wrong(session, place, result):
                checker.report(
                    f"the depth or shares kept for searching version {last.number} are wrong"
                )
