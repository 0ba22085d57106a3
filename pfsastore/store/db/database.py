"""Transactions: who may read, write and migrate, and when."""

import os
import sqlite3
import tempfile
import threading
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

from sqlalchemy import inspect
from sqlalchemy.exc import SQLAlchemyError

from pfsastore import progress
from pfsastore.errors import StoreError
from pfsastore.store.db import schema
from pfsastore.store.db.address import Address
from pfsastore.store.db.engines import explained, make_engine
from pfsastore.store.db.session import Session
from pfsastore.store.values import NoStoreError

_SCHEMA_LOCK = int.from_bytes(b"pfsa")
_BEGIN_SQLITE = {
    "read": ["BEGIN"],
    "write": ["BEGIN IMMEDIATE"],
    # With foreign keys on, rebuilding a table would act on the rows that refer to it.
    "migrate": ["PRAGMA foreign_keys = OFF", "BEGIN IMMEDIATE"],
}
_BEGIN_POSTGRESQL = {
    "read": "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; {}",
    "write": "BEGIN ISOLATION LEVEL READ COMMITTED; {}; "
    f"SELECT pg_advisory_xact_lock_shared({_SCHEMA_LOCK})",
    "migrate": "BEGIN ISOLATION LEVEL READ COMMITTED; {}; "
    f"SELECT pg_advisory_xact_lock({_SCHEMA_LOCK})",
}
# Floats must come back to the last bit, and compiling a query takes longer than running it.
_SETTINGS = "SET LOCAL lock_timeout = {}; SET LOCAL extra_float_digits = 3; SET LOCAL jit = off"
_REVISION = f"SELECT CAST(version_num AS TEXT) FROM {schema.REVISION_TABLE}"
_PAGES = 10_000  # copied at a time, which takes a fraction of a second


class Database:
    def __init__(self, address: Address, read_only: bool = False, timeout: float = 120.0) -> None:
        self.address, self.read_only, self.timeout = address, read_only, timeout
        self.engine = make_engine(address, read_only, timeout)
        self._begin = _BEGIN_SQLITE
        if address.server:
            settings = _SETTINGS.format(max(int(timeout * 1000), 1))
            self._begin = {kind: [sql.format(settings)] for kind, sql in _BEGIN_POSTGRESQL.items()}
        self._errors = SQLAlchemyError, self.engine.dialect.loaded_dbapi.Error
        # Threads take turns on SQLite's one connection. PostgreSQL gives each its own.
        self.turn: Any = nullcontext() if address.server else threading.RLock()
        self._exists = False
        self._file: object = None
        with _forking:
            _databases.add(self)

    @contextmanager
    def reading(self) -> Iterator[Session]:
        """One consistent view of the store. It never creates or migrates anything."""
        self._require_store()
        with self._transaction("read") as session:
            self._require_current(session.value(_REVISION))
            yield session

    @contextmanager
    def snapshot(self) -> Iterator[Session]:
        """A view that can be kept for long, since it holds up no writer.

        A reader of SQLite blocks its writers, so the file's pages are first copied elsewhere.
        """
        if self.address.server:
            with self.reading() as session:
                yield session
            return
        with tempfile.TemporaryDirectory(prefix="pfsastore-") as folder:
            path = Path(folder, "snapshot.db")
            with self.reading() as session, closing(sqlite3.connect(path)) as pages:
                try:
                    pages.execute("PRAGMA synchronous = OFF")
                    with progress.task("Taking a snapshot"):  # each call back lets Ctrl-C in
                        session.cursor.connection.backup(pages, pages=_PAGES, progress=lambda *_: 0)
                except sqlite3.Error as error:
                    raise explained(error, Address(path)) from None
            copy = Database(Address(path), read_only=True)
            with closing(copy), copy.reading() as session:
                yield session

    @contextmanager
    def writing(self, create: bool = False) -> Iterator[Session]:
        """A change that is made whole or not at all, with the store itself if that is new."""
        self._require_writable()
        is_new = False
        try:
            self._require_store()
        except NoStoreError:
            if not (is_new := create):
                raise
        with self.migrating() if is_new else self._transaction("write") as session:
            if is_new and not _has_schema(session):
                _run_migrations(session)
            self._require_current(session.value(_REVISION))
            yield session

    @contextmanager
    def migrating(self) -> Iterator[Session]:
        """The whole database, locked for a change of schema."""
        self._require_writable()
        self._create_file()
        with self._transaction("migrate") as session:
            session.connection.begin()  # so that Alembic leaves the commit to this block
            yield session
            if session.backend == "sqlite":
                broken = session.bulk("PRAGMA foreign_key_check")
                if any(table.startswith("pfsa_") for table, *_ in broken):
                    raise StoreError(
                        "The migration would leave rows that refer to nothing, and was undone.",
                        "Run `verify` with the release that wrote the store.",
                    )

    def upgrade(self) -> tuple[str | None, str]:
        """Migrate in one transaction. Returns the revisions before and after."""
        with self.migrating() as session:
            before = session.value(_REVISION) if _has_schema(session) else None
            if before is None or before < schema.REVISION:
                _run_migrations(session)
            self._require_current(session.value(_REVISION))
        return before, schema.REVISION

    def close(self) -> None:
        with self.turn:
            self.engine.dispose()
            self._exists = False

    @contextmanager
    def _transaction(self, kind: str) -> Iterator[Session]:
        try:
            with self.turn, self.engine.connect() as connection:
                session = Session(connection, self.reading)
                try:
                    for statement in self._begin[kind]:
                        session.cursor.execute(statement)
                    yield session
                    session.cursor.execute("COMMIT")
                except BaseException:
                    try:
                        connection.connection.rollback()
                    except self._errors:
                        connection.invalidate()
                    raise
                finally:
                    if kind == "migrate" and session.backend == "sqlite":
                        session.cursor.execute("PRAGMA foreign_keys = ON")
                if kind != "read":
                    self._file = _identity(self.address.path)
        except self._errors as error:
            raise explained(error, self.address) from None

    def _create_file(self) -> None:
        path = self.address.path
        if path is None or path.exists():
            return
        if not path.parent.is_dir():
            raise StoreError(f"The folder {path.parent} does not exist.", "Create it first.")
        with suppress(sqlite3.Error):  # the transaction that follows says what is wrong
            sqlite3.connect(path).close()

    def _require_writable(self) -> None:
        if self.read_only:
            raise StoreError(f"The store {self.address} was opened read-only.", "Open it to write.")

    def _require_store(self) -> None:
        with self.turn:
            if (file := _identity(self.address.path)) != self._file:
                self.close()  # or the connection would go on reading a file that was replaced
                self._file = file
        if self._exists:
            return
        hint = "The first save creates one. For another store, give its path or URL."
        path = self.address.path
        try:
            if path is not None and path.is_dir():
                raise StoreError(f"{path} is a folder.", "Name a file in it, such as models.db.")
            if path is not None and not path.exists():
                raise NoStoreError(f"There is no store at {path}.", hint)
        except OSError as error:
            raise StoreError(f"{path} cannot be opened ({error.strerror}).", "Check it.") from None
        with self._transaction("read") as session:
            if not _has_schema(session):
                foreign = inspect(session.connection).get_table_names()
                holds = "other tables, but no store" if foreign else "no store yet"
                raise NoStoreError(f"The database {self.address} holds {holds}.", hint)
        self._exists = True

    def _require_current(self, revision: str | None) -> None:
        if revision == schema.REVISION:
            return
        has = f"format {revision}, and this pfsastore uses {schema.REVISION}"
        if revision is None:
            has = "no record of its format"
            hint = "Run `pfsastore upgrade` if it is empty, or restore it from a copy."
        elif revision < schema.REVISION:
            has = f"the older {has}"
            hint = "Run `pfsastore upgrade` with it as --store, or its store.upgrade()."
        else:
            has, hint = f"the newer {has}", "Upgrade the pfsastore package."
        raise StoreError(f"The store {self.address} has {has}.", hint)


def _identity(path: Path | None) -> object:
    """What changes when a file is replaced, or overwritten in place."""
    try:
        facts = path and path.stat()
    except OSError:
        return None
    return facts and (facts.st_dev, facts.st_ino, facts.st_size, facts.st_mtime_ns)


def _has_schema(session: Session) -> bool:
    return inspect(session.connection).has_table(schema.REVISION_TABLE)


def migrations_folder() -> Path:
    """Inside the package in a wheel, and beside it in a checkout."""
    package = Path(__file__).parents[2]
    inside = package / "migrations"
    return inside if inside.is_dir() else package.parent / "migrations"


def _run_migrations(session: Session) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": session.connection})
    config.set_main_option("script_location", str(migrations_folder()).replace("%", "%%"))
    with _alembic, progress.task("Migrating"):
        command.upgrade(config, "head")


# Alembic keeps the running migration in module globals.
_alembic = threading.RLock()

# A child of fork() must not inherit an open SQLite transaction, nor use its parent's connections.
_databases: weakref.WeakSet[Database] = weakref.WeakSet()
_forking = threading.RLock()
_paused: list[ExitStack] = []
_inherited: list[object] = []  # never closed, since that would act on the parent's connections


def _before_fork() -> None:
    locks = ExitStack()
    locks.enter_context(_forking)
    for lock in *(database.turn for database in _databases), _alembic:
        locks.enter_context(lock)
    _paused.append(locks)


def _after_fork(in_child: bool = False) -> None:
    for database in _databases if in_child else ():
        if database.address.path or database.address.server:
            _inherited.append(database.engine.pool)
            database.engine.dispose(close=False)
    _paused.pop().close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork, after_in_child=lambda: _after_fork(True)
    )
