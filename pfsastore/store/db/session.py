"""Statements inside one transaction."""

from collections import namedtuple
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from functools import cache
from itertools import chain, islice, repeat
from typing import Any

from sqlalchemy import ClauseElement, Connection, Dialect, Executable, Table

Row = tuple[Any, ...]
_BATCH = 50  # rows in one INSERT, which is faster than a statement for each
_compiled: dict[tuple[ClauseElement, str], tuple[str, dict[str, Any]]] = {}


class Session:
    """A module's constant statements are compiled once, and then go straight to the driver.

    That is several times faster than `Connection.execute`, and loses nothing here, since no column
    has a type that SQLAlchemy converts. Rows name their columns, as SQLAlchemy's do.
    """

    def __init__(self, connection: Connection, names: set[str], reading: "Reading") -> None:
        self.reading = reading
        """Begins another transaction, for a value that reads more of the store when asked."""
        self.connection = connection
        self.backend = connection.dialect.name
        self.cursor: Any = connection.connection.cursor()
        self.names = names
        """The models that were asked for, which is where to look if their rows make no sense."""

    def run(self, statement: ClauseElement, /, **values: Any) -> None:
        """Run a constant statement."""
        key = statement, self.backend
        if key not in _compiled:
            _compiled[key] = _compile(statement, self.connection.dialect)
        sql, constants = _compiled[key]
        self.cursor.execute(sql, constants | values)

    def rows(self, statement: ClauseElement, /, **values: Any) -> list[Any]:
        rows = self.bulk(statement, **values)
        return named(tuple([column[0] for column in self.cursor.description]), rows)

    def first(self, statement: ClauseElement, /, **values: Any) -> Any:
        """The first row, or None."""
        rows = self.rows(statement, **values)
        return rows[0] if rows else None

    def bulk(self, statement: ClauseElement, /, **values: Any) -> list[Row]:
        """Rows as bare tuples, for the large tables, which are taken apart by column."""
        self.run(statement, **values)
        rows: list[Row] = self.cursor.fetchall()
        return rows

    def query(self, statement: Executable) -> Sequence[Any]:
        """The rows of a statement that was built for this call."""
        return self.connection.execute(statement).all()

    def insert(self, table: Table, rows: Iterable[Sequence[Any]]) -> None:
        """The one bulk insert. Each row has all the table's columns, in order."""
        if self.backend == "sqlite":
            remaining = iter(rows)
            while batch := list(islice(remaining, _BATCH)):
                self.cursor.execute(_insert(table, len(batch)), list(chain.from_iterable(batch)))
            return
        with self.cursor.copy(f"COPY {_with_columns(table)} FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)


Reading = Callable[[], AbstractContextManager[Session]]


def columns(rows: Iterable[Row], width: int) -> list[list[Any]]:
    """Rows by column. `zip(*rows)` is much slower, since it wakes the garbage collector."""
    cells = list(chain.from_iterable(rows))
    return [cells[place::width] for place in range(width)]


def named(names: tuple[str, ...], rows: Iterable[Iterable[Any]]) -> list[Any]:
    """Rows whose values are also attributes."""
    return list(map(tuple.__new__, repeat(_row_type(names)), rows))


@cache
def _row_type(names: tuple[str, ...]) -> Any:
    return namedtuple("Row", names, rename=True)


def _compile(statement: ClauseElement, dialect: Dialect) -> tuple[str, dict[str, Any]]:
    compiled = statement.compile(dialect=dialect)
    return str(compiled), dict(compiled.params or {})


@cache
def _with_columns(table: Table) -> str:
    return f"{table.name} ({', '.join(table.c.keys())})"


@cache
def _insert(table: Table, n_rows: int) -> str:
    row = f"({','.join('?' * len(table.c))})"
    return f"INSERT INTO {_with_columns(table)} VALUES {','.join([row] * n_rows)}"
