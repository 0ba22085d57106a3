"""How each backend is connected to, and what its errors mean."""

import os
import sqlite3
import time
from pathlib import PurePath
from typing import Any, Self
from urllib.parse import quote

from sqlalchemy import Engine, StaticPool, create_engine
from sqlalchemy.exc import ArgumentError

from pfsastore.errors import MissingExtraError, StoreError, option
from pfsastore.store.db.address import ESCAPES, Address
from pfsastore.store.values import DamagedError

_OLDEST_SQLITE = (3, 35)  # the first with RETURNING
_BUSY_WAIT = 0.1  # seconds in SQLite's own wait for a lock, during which Ctrl-C is not heard
_INSTRUCTIONS = 1_000_000  # of a long statement between calls back, which let Ctrl-C in
_CONNECT_WAIT = 15  # seconds for each host; libpq would wait for ever
_PRAGMAS = {
    "foreign_keys": "ON",
    "synchronous": "EXTRA",  # FULL does not sync the folder once the journal has gone
    "secure_delete": "ON",  # or purged text would stay in the file
    "cache_size": -65536,  # in KiB
}
_UNCHANGED = "Nothing was changed."
_FULL = "has no room left on its disk", f"{_UNCHANGED} Free some space and try again."
_BUSY = (
    "stayed locked by another user",
    f"{_UNCHANGED} Try again, or give a longer " + option("timeout") + ".",
)
_DENIED = (
    "may not be changed or read by this user",
    f"{_UNCHANGED} Check its permissions. An upgrade adds tables, which need a GRANT of their own.",
)
_DAMAGED = "is damaged", "Restore it from a copy."
_LOST = (
    "cannot be reached, or the connection was lost",
    "Check the server and the URL. A change is made whole or not at all, and a save that has a "
    + option("key")
    + " is safe to repeat.",
)
# SQLite's primary result codes, and PostgreSQL's SQLSTATE codes or their classes.
_MEANINGS: dict[int | str, tuple[str, str]] = {
    sqlite3.SQLITE_FULL: _FULL,
    sqlite3.SQLITE_IOERR: ("cannot be read or written", f"{_UNCHANGED} Is its disk full?"),
    sqlite3.SQLITE_BUSY: _BUSY,
    sqlite3.SQLITE_READONLY: ("is read-only", f"{_UNCHANGED} Check the file and its folder."),
    sqlite3.SQLITE_CANTOPEN: ("cannot be opened", "Check the file and its folder's permissions."),
    sqlite3.SQLITE_NOTADB: ("is not a store: the file is no SQLite database", "Name another."),
    sqlite3.SQLITE_CORRUPT: _DAMAGED,
    "53100": _FULL,
    "55P03": _BUSY,
    "42501": _DENIED,
    "25006": ("is read-only", _UNCHANGED),
    "XX001": _DAMAGED,
    "XX002": _DAMAGED,
    "57014": ("cancelled the request", f"{_UNCHANGED} Check the server's statement_timeout."),
    "08": _LOST,
    "57": _LOST,
}


def make_engine(address: Address, read_only: bool, timeout: float) -> Engine:
    """An engine that begins no transaction by itself, so that the store can choose the lock."""
    return _postgresql(address, timeout) if address.server else _sqlite(address, read_only, timeout)


def sqlite_uri(path: PurePath) -> str:
    """SQLite takes no host in a URI, so a network path keeps its two slashes after the empty one.

    mode=rw never creates the file, and falls back to reading one that is write-protected.
    """
    written = quote(os.fsencode(path.as_posix()), safe="/:")
    return f"file://{'' if written.startswith('/') else '/'}{written}?mode=rw"


class _PatientConnection(sqlite3.Connection):
    timeout: float

    def cursor(self) -> Any:  # type: ignore[override]
        return super().cursor(_PatientCursor)


class _PatientCursor(sqlite3.Cursor):
    """It waits for a lock in Python, a little at a time.

    A statement that met a lock has done nothing. No wait can be a deadlock, since a writer takes
    its lock at BEGIN.
    """

    connection: _PatientConnection

    def execute(self, sql: str, parameters: Any = (), /) -> Self:
        start = time.monotonic()
        while True:
            try:
                return super().execute(sql, parameters)
            except sqlite3.OperationalError as error:
                is_busy = _sqlite_code(error) == sqlite3.SQLITE_BUSY
                if not is_busy or time.monotonic() - start >= self.connection.timeout:
                    raise


def _sqlite(address: Address, read_only: bool, timeout: float) -> Engine:
    if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
        raise StoreError(
            f"This Python has SQLite {sqlite3.sqlite_version}, and a store needs 3.35 or later.",
            "Use a Python with a newer SQLite, or keep the store in PostgreSQL.",
        )

    def connect() -> sqlite3.Connection:
        connection = sqlite3.connect(
            sqlite_uri(address.path) if address.path else ":memory:",
            min(timeout, _BUSY_WAIT),
            isolation_level=None,
            check_same_thread=False,
            factory=_PatientConnection,
            uri=True,
            cached_statements=512,  # a bulk insert has one statement for each size of batch
        )
        connection.timeout = timeout
        connection.set_progress_handler(lambda: 0, _INSTRUCTIONS)
        try:
            for name, value in (_PRAGMAS | {"query_only": int(read_only)}).items():
                connection.cursor().execute(f"PRAGMA {name} = {value}")
        except BaseException:
            connection.close()
            raise
        return connection

    return create_engine("sqlite://", creator=connect, poolclass=StaticPool, paramstyle="named")


def _postgresql(address: Address, timeout: float) -> Engine:
    """Nothing is left in the session, neither a setting nor a prepared statement: behind PgBouncer
    the next transaction on a connection may be another application's."""
    assert address.server is not None
    try:
        from psycopg import pq
    except ImportError:
        raise MissingExtraError.of("A PostgreSQL store", "postgres") from None
    if address.server.query.keys() - {o.keyword.decode() for o in pq.Conninfo.get_defaults()}:
        raise StoreError("The URL has an option that PostgreSQL does not know.", ESCAPES)
    arguments = {"client_encoding": "utf8", "prepare_threshold": None, **address.secrets}
    if "connect_timeout" not in address.server.query:
        arguments["connect_timeout"] = str(_CONNECT_WAIT)
    try:
        return create_engine(
            address.server,
            connect_args=arguments,
            isolation_level="AUTOCOMMIT",
            pool_pre_ping=True,
            pool_timeout=timeout,
        )
    except ArgumentError:
        raise StoreError("The URL's hosts and ports cannot be read.", "Check them.") from None


def _sqlite_code(error: sqlite3.Error) -> int:
    """The primary result code. An error of Python's own driver has none, and gives 0."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def explained(error: BaseException, address: Address) -> BaseException:
    """A driver's error in the user's terms."""
    cause = getattr(error, "orig", None) or error
    if isinstance(cause, sqlite3.Error):
        if _sqlite_code(cause) == sqlite3.SQLITE_INTERRUPT:  # the driver swallowed it
            return KeyboardInterrupt()
        is_no_text = any(words in str(cause) for words in ("decode to UTF-8", "cannot hold BLOB"))
        meaning = _DAMAGED if is_no_text else _MEANINGS.get(_sqlite_code(cause))
    else:
        code = getattr(cause, "sqlstate", None) or "08"
        meaning = _MEANINGS.get(code) or _MEANINGS.get(code[:2])
    what, hint = meaning or ("refused the request", f"{_UNCHANGED} `verify` looks for damage.")
    detail = address.hide(str(cause)).strip().partition("\n")[0]
    kind = DamagedError if meaning is _DAMAGED else StoreError
    return kind(f"The store {address} {what} ({detail}).", hint)
