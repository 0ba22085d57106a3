"""Rows that Python hands to a query, which reads them as a table. No temporary table is written,
so a reader needs no right to write."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Double, Integer, Text, text

from pfsastore.store.db import fields

_TYPES: dict[type, tuple[str, Any]] = {
    int: ("INTEGER", Integer),
    float: ("DOUBLE PRECISION", Double),
    str: ("TEXT", Text),
}


class Supplied:
    """A table of rows about versions: their `model_id` and `number`, and then `columns`."""

    def __init__(self, backend: str, name: str, /, **columns: type) -> None:
        self._backend, self._name = backend, name
        self._columns = {"model_id": int, "number": int, **columns}
        types = {column: _TYPES[kind][1] for column, kind in self._columns.items()}
        sql = self._from_json() if backend == "sqlite" else self._from_arrays()
        self.table = text(sql).columns(**types).cte(name).prefix_with("MATERIALIZED")

    def parameters(self, rows: Sequence[Sequence[Any]]) -> dict[str, Any]:
        """What to execute a query with, for the table to hold these rows."""
        if self._backend == "sqlite":
            return {self._name: fields.encode(rows)}
        return {
            f"{self._name}_{column}": [row[k] for row in rows]
            for k, column in enumerate(self._columns)
        }

    def _from_json(self) -> str:
        cells = (
            f"CAST(json_extract(j.value, '$[{k}]') AS {_TYPES[kind][0]}) AS {column}"
            for k, (column, kind) in enumerate(self._columns.items())
        )
        return f"SELECT {', '.join(cells)} FROM json_each(:{self._name}) j"

    def _from_arrays(self) -> str:
        """Unlike JSON, arrays tell PostgreSQL's planner how many rows there are."""
        cells, arrays = [], []
        for column, kind in self._columns.items():
            cells.append(f'{column} COLLATE "C" AS {column}' if kind is str else column)
            arrays.append(f"CAST(:{self._name}_{column} AS {_TYPES[kind][0]}[])")
        names = ", ".join(self._columns)
        return f"SELECT {', '.join(cells)} FROM unnest({', '.join(arrays)}) AS given({names})"
