"""Rows that Python hands to a query. No table is written, so a reader needs no right to write.

A query never joins these rows. They have no index or statistics, so PostgreSQL would scan them
again for each version. It looks them up with `Supplied.value`, or hashes them with `is_among`.
"""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import (
    BigInteger,
    Double,
    Integer,
    Select,
    Text,
    bindparam,
    cast,
    false,
    func,
    select,
    text,
)

from pfsastore.store.db import fields

_TYPES: dict[type, tuple[str, Any]] = {
    int: ("INTEGER", Integer),
    float: ("DOUBLE PRECISION", Double),
    str: ("TEXT", Text),
}


class Supplied:
    """A table of rows about versions: their `model_id` and `number`, and then `columns`.

    The first `key_width` of them all tell the rows apart.
    """

    def __init__(self, backend: str, name: str, key_width: int = 2, /, **columns: type) -> None:
        self._backend, self._name, self._key_width = backend, name, key_width
        self._columns = {"model_id": int, "number": int, **columns}
        types = {column: _TYPES[kind][1] for column, kind in self._columns.items()}
        sql = self._from_json() if backend == "sqlite" else self._from_arrays()
        self.table = text(sql).columns(**types).cte(name).prefix_with("MATERIALIZED")

    def value(self, column: str, *key: Any) -> Any:
        """A column of the row with this key, or NULL."""
        if self._backend == "sqlite":  # which makes itself an index
            matches = (own == part for own, part in zip(self.table.c, key, strict=False))
            found = select(self.table.c[column]).where(*matches)
            return found.correlate_except(self.table).scalar_subquery()
        from sqlalchemy.dialects.postgresql import JSONB

        rows, place = cast(bindparam(self._name, type_=Text), JSONB), [*self._columns].index(column)
        cell = func.jsonb_extract_path_text(
            rows, func.concat_ws(":", *map(_as_text, key)), str(place)
        )
        kind = self._columns[column]
        return cast(cell, Text).collate("C") if kind is str else cast(cell, _TYPES[kind][1])

    def parameters(self, rows: Sequence[Sequence[Any]]) -> dict[str, Any]:
        """What to execute a query with, for the table to hold these rows."""
        if self._backend == "sqlite":
            return {self._name: fields.encode(rows)}
        by_key = {":".join(map(str, row[: self._key_width])): row for row in rows}
        return {self._name: fields.encode(by_key)} | {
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


def _as_text(part: Any) -> Any:
    return cast(part, Text)


def is_among(model_id: Any, number: Any, rows: Select[Any]) -> Any:
    """Whether a version is among some supplied rows. Its key is made one number, which both
    backends find fastest, and COALESCE keeps PostgreSQL from planning a join."""

    def key(high: Any, low: Any) -> Any:
        return cast(high, BigInteger) * cast(2**32, BigInteger) + low

    keys = rows.with_only_columns(key(rows.selected_columns.model_id, rows.selected_columns.number))
    return func.coalesce(key(model_id, number).in_(keys.correlate(None)), false())
