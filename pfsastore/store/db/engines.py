"""How each backend is connected to, and what its errors mean."""

import sqlite3
from typing import Any

from sqlalchemy import Engine, StaticPool, create_engine, event
from sqlalchemy.exc import ArgumentError

from pfsastore.errors import MissingExtraError, StoreError, option
from pfsastore.store.db.address import ESCAPES, Address

_UNCHANGED = "Nothing was changed."
_FULL = "has no room left on its disk", f"{_UNCHANGED} Free some space and try again."
_BUSY = (
    "stayed locked by another user",
    (f"{_UNCHANGED} Try again, or give a longer " + option("timeout") + "."),
)
_DENIED = "may not be changed or read by this user", f"{_UNCHANGED} Check its permissions."
_DAMAGED = "is damaged", "Restore it from a copy."
_LOST = (
    "cannot be reached, or the connection was lost",
    (
        "Check the server and the URL. A change is made whole or not at all, and a "
        "save that has a " + option("key") + " is safe to repeat."
    ),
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
    if address.server is None:
        return _sqlite(address, read_only, timeout)
    return _postgresql(address, read_only, timeout)


def _sqlite(address: Address, read_only: bool, timeout: float) -> Engine:
    # mode=rw never creates the file, and falls back to reading one that is write-protected.
    uri = f"{address.path.as_uri()}?mode=rw" if address.path else ":memory:"

    def connect() -> sqlite3.Connection:
        connection = sqlite3.connect(
            uri,
            timeout,
            isolation_level=None,
            check_same_thread=False,
            uri=True,
            cached_statements=512,
        )
        try:
            connection.executescript(
                "PRAGMA foreign_keys = ON; PRAGMA synchronous = FULL; PRAGMA cache_size = -65536;"
                f"PRAGMA query_only = {int(read_only)}"
            )
        except sqlite3.Error:
            connection.close()
            raise
        return connection

    return create_engine("sqlite://", creator=connect, poolclass=StaticPool, paramstyle="named")


def _postgresql(address: Address, read_only: bool, timeout: float) -> Engine:
    assert address.server is not None
    try:
        from psycopg import pq
    except ImportError:
        raise MissingExtraError.of("A PostgreSQL store", "postgres") from None
    if address.server.query.keys() - {o.keyword.decode() for o in pq.Conninfo.get_defaults()}:
        raise StoreError("The URL has an option that PostgreSQL does not know.", ESCAPES)
    patience = {} if "connect_timeout" in address.server.query else {"connect_timeout": 15}
    try:
        engine = create_engine(
            address.server,
            connect_args={"client_encoding": "utf8", **patience, **address.secrets},
            isolation_level="AUTOCOMMIT",
            pool_pre_ping=True,
            max_overflow=10,
            pool_timeout=timeout,
        )
    except ArgumentError:
        raise StoreError("The URL's hosts and ports cannot be read.", "Check them.") from None

    @event.listens_for(engine, "connect")
    def configure(connection: Any, record: Any) -> None:
        connection.execute(
            f"SET lock_timeout = {max(int(timeout * 1000), 1)}; SET extra_float_digits = 3;"
            "SET jit = off;" + "SET default_transaction_read_only = on" * read_only
        )

    return engine


def explained(error: BaseException, address: Address) -> StoreError:
    """A driver's error in the user's terms."""
    cause = getattr(error, "orig", None) or error
    if isinstance(cause, sqlite3.Error):
        meaning = _MEANINGS.get(getattr(cause, "sqlite_errorcode", 0) & 0xFF)
    else:
        code = getattr(cause, "sqlstate", None) or "08"
        meaning = _MEANINGS.get(code) or _MEANINGS.get(code[:2])
    what, hint = meaning or ("refused the request", f"{_UNCHANGED} `verify` looks for damage.")
    detail = address.hide(str(cause)).strip().partition("\n")[0]
    return StoreError(f"The store {address} {what} ({detail}).", hint)
