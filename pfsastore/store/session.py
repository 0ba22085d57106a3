"""Statements inside one transaction."""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

from sqlalchemy import ClauseElement, Connection, Dialect, Executable, Table

Row = tuple[Any, ...]
_compiled: dict[tuple[ClauseElement, str], tuple[str, dict[str, Any]]] = {}


class Session:
    """A module's constant statements are compiled once, and then go straight to the driver.

    That is several times faster than `Connection.execute`, and loses nothing here, since no column
    has a type that SQLAlchemy converts.
    """

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.backend = connection.dialect.name
        self.cursor: Any = connection.connection.cursor()

    def run(self, statement: ClauseElement, /, **values: Any) -> None:
        """Run a constant statement."""
        key = statement, self.backend
        if key not in _compiled:
            _compiled[key] = _compile(statement, self.connection.dialect)
        sql, constants = _compiled[key]
        self.cursor.execute(sql, constants | values)

    def rows(self, statement: ClauseElement, /, **values: Any) -> list[Row]:
        self.run(statement, **values)
        rows: list[Row] = self.cursor.fetchall()
        return rows

    def first(self, statement: ClauseElement, /, **values: Any) -> Row | None:
        rows = self.rows(statement, **values)
        return rows[0] if rows else None

    def query(self, statement: Executable) -> Sequence[Any]:
        """The rows of a statement that was built for this call."""
        return self.connection.execute(statement).all()

    def insert(self, table: Table, rows: Iterable[Sequence[Any]]) -> None:
        """The one bulk insert. Each row has all the table's columns, in order."""
        sql = _bulk_insert(table, self.backend)
        if self.backend == "sqlite":
            self.cursor.executemany(sql, rows)
            return
        with self.cursor.copy(sql) as copy:
            for row in rows:
                copy.write_row(row)


def _compile(statement: ClauseElement, dialect: Dialect) -> tuple[str, dict[str, Any]]:
    compiled = statement.compile(dialect=dialect)
    return str(compiled), dict(compiled.params or {})


@cache
def _bulk_insert(table: Table, backend: str) -> str:
    columns = ", ".join(table.c.keys())
    if backend == "sqlite":
        return f"INSERT INTO {table.name} ({columns}) VALUES ({', '.join('?' * len(table.c))})"
    return f"COPY {table.name} ({columns}) FROM STDIN"
