"""Statements inside one transaction."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from functools import cache
from itertools import chain, islice
from typing import Any

from sqlalchemy import Connection, Executable, Table, text

from pfsastore.store.db import fields, schema

Row = tuple[Any, ...]
_BATCH = 50  # rows in one INSERT, which is faster than a statement for each
_compiled: dict[tuple[str, str], str] = {}

# The pairs come as one JSON parameter, since the number of parameters is limited. Each form makes
# its planner look up one pair at a time, whatever its statistics say.
_FOR_EACH = {
    "sqlite": """
        SELECT k.place, {columns} FROM (
            SELECT key AS place, json_extract(value, '$[0]') AS a, json_extract(value, '$[1]') AS b
            FROM json_each(:pairs) LIMIT -1 OFFSET 0
        ) k CROSS JOIN {rows}""",
    "postgresql": """
        SELECT k.place, t.* FROM (
            SELECT n - 1 AS place, CAST(pair ->> 0 AS INT) AS a, CAST(pair ->> 1 AS INT) AS b
            FROM jsonb_array_elements(CAST(:pairs AS JSONB)) WITH ORDINALITY AS given(pair, n)
        ) k, LATERAL (SELECT {columns} FROM {rows} OFFSET 0) t""",
}


class Session:
    """Constant statements are given as text, compiled once, and go straight to the driver.

    That is several times faster than `Connection.execute`, and loses nothing here, since no column
    has a type that SQLAlchemy converts.
    """

    def __init__(self, connection: Connection, reading: "Reading") -> None:
        self.reading = reading
        """Begins another transaction, for a value that reads more of the store when asked."""
        self.connection = connection
        self.backend = connection.dialect.name
        self.cursor: Any = connection.connection.cursor()

    def run(self, sql: str, /, **values: Any) -> None:
        if (key := (sql, self.backend)) not in _compiled:
            _compiled[key] = str(text(sql).compile(dialect=self.connection.dialect))
        self.cursor.execute(_compiled[key], values)

    def bulk(self, sql: str, /, **values: Any) -> list[Row]:
        self.run(sql, **values)
        rows: list[Row] = self.cursor.fetchall()
        return rows

    def value(self, sql: str, /, **values: Any) -> Any:
        """The first cell of the first row, or None."""
        rows = self.bulk(sql, **values)
        return rows[0][0] if rows else None

    def column(self, sql: str, /, **values: Any) -> list[Any]:
        return [row[0] for row in self.bulk(sql, **values)]

    def for_each(self, pairs: Iterable[Sequence[int]], columns: str, rows: str) -> list[Row]:
        """Each pair's place among the `pairs`, and the `columns` of its `rows`. These are tables
        with a condition, in which the pair is `k.a` and `k.b`."""
        sql = _FOR_EACH[self.backend].format(columns=columns, rows=rows)
        return self.bulk(sql, pairs=fields.encode(list(map(tuple, pairs))))

    def query(self, statement: Executable, /, **values: Any) -> list[Any]:
        """The rows of a statement that was built for this call."""
        return list(self.connection.execute(statement, values))

    def select(self, table: Table, where: str = "", /, **values: Any) -> list[Row]:
        """The content of the rows that pass `where` or, without it, that have these `values`. They
        come in the order of the table's key."""
        return self.bulk(_select(table, where or _having(*values)), **values)

    def delete(self, table: Table, /, **values: Any) -> None:
        self.run(f"DELETE FROM {table.name} WHERE {_having(*values)}", **values)

    def insert(self, table: Table, owner: Row, rows: Iterable[Row]) -> None:
        """The one bulk insert. The rows are content, and have the surrogate keys `owner`."""
        whole = map(owner.__add__, rows)
        if self.backend == "sqlite":
            while batch := list(islice(whole, _BATCH)):
                self.cursor.execute(_insert(table, len(batch)), list(chain.from_iterable(batch)))
        elif first := list(islice(whole, 1)):
            with self.cursor.copy(f"COPY {_with_columns(table)} FROM STDIN") as copy:
                for row in chain(first, whole):
                    copy.write_row(row)


Reading = Callable[[], AbstractContextManager[Session]]


def columns(rows: Iterable[Row], width: int) -> list[list[Any]]:
    """Rows by column. `zip(*rows)` is much slower, since it wakes the garbage collector."""
    cells = list(chain.from_iterable(rows))
    return [cells[place::width] for place in range(width)]


@cache
def _having(*names: str) -> str:
    return " AND ".join(f"{name} = :{name}" for name in names)


@cache
def _select(table: Table, where: str) -> str:
    wanted, key = ", ".join(schema.names(table)), ", ".join(table.primary_key.columns.keys())
    return f"SELECT {wanted} FROM {table.name} WHERE {where} ORDER BY {key}"


def _with_columns(table: Table) -> str:
    return f"{table.name} ({', '.join(table.c.keys())})"


@cache
def _insert(table: Table, n_rows: int) -> str:
    row = f"({','.join('?' * len(table.c))})"
    return f"INSERT INTO {_with_columns(table)} VALUES {','.join([row] * n_rows)}"
