"""A name's whole history as rows, from a store or from an untrusted dump."""

import json
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import BigInteger, Column, Table, bindparam, select

from pfsastore.errors import PfsaError
from pfsastore.store.db import fields
from pfsastore.store.db.schema import REGISTRY, content, runs
from pfsastore.store.db.session import Row, Session
from pfsastore.store.registry import events
from pfsastore.store.registry.editor import ENTRY, Entry
from pfsastore.store.runs import records

_REGISTRY = {part: records.rows_of(table, "model") for part, table in REGISTRY.items()}
_RUNS = (
    select(runs.c.id, runs.c.first_number, runs.c.base_number)
    .where(runs.c.model_id == bindparam("model"))
    .order_by(runs.c.first_number)
)
_JSON = {"options", "details", "symbolizer", "calibration", "facts", "detail"}
_TIMES = {"created", "time", "changed"}
_LINES = {"author", "save_key", "operation", "method"}
_DEEPEST_JSON = 50


class History(NamedTuple):
    """All of a name but its runs."""

    entry: Entry
    events: list[Row]
    aliases: list[Row]
    tags: list[Row]
    notes: list[Row]


def read(session: Session, name: str) -> tuple[int, History, list[Row]]:
    """A name's id, its history, and the id, first number and base of each of its runs."""
    model, *entry = session.rows(ENTRY, name=name)[0]
    parts = {part: session.rows(query, model=model) for part, query in _REGISTRY.items()}
    history = History(Entry._make(entry), events.read_events(session, model), **parts)
    return model, history, session.rows(_RUNS, model=model)


def misfit(table: Table, rows: Sequence[Sequence[Any]]) -> str | None:
    """The first column that holds what the store would never write there.

    SQLite takes any value in any column, and a dump can hold anything.
    """
    for column, values in zip(content(table), zip(*rows, strict=True), strict=False):
        present = [value for value in values if value is not None] if column.nullable else values
        try:
            fits = not present or _fit(column, present)
        except (PfsaError, ValueError, OverflowError, RecursionError):
            fits = False
        if not fits:
            return f"{table.name}.{column.name} has a value that cannot be right"
    return None


def _fit(column: Column[Any], values: Sequence[Any]) -> bool:
    kind = column.type.python_type
    if kind is bool:
        return all(value in (False, True) for value in values)
    if set(map(type, values)) != {kind}:
        return False
    if kind is int:
        end = 2**62 if isinstance(column.type, BigInteger) else 2**31
        return bool(min(values) >= 0 and max(values) < end)
    if kind is float:  # SQLite would drop the sign of -0.0, and so change a digest
        return all(math.isfinite(value) and (value or str(value) == "0.0") for value in values)
    fields.text(column.name, "".join(values))
    return all(_text_fits(column.name, value) for value in set(values))


def _text_fits(column: str, value: str) -> bool:
    if column in _JSON:
        parsed = json.loads(value, parse_constant=int, parse_float=_finite)
        return value[0] == "{" and _depth(parsed) <= _DEEPEST_JSON
    if column in _TIMES:
        return fields.moment(value) == value
    if column in _LINES:
        return bool(fields.word(column, value))
    if column in ("name", "alias"):
        return bool(fields.name(column, value))
    if column == "tag":
        return bool(fields.word(column, value, fields.MAX_TAG_KEY))
    return column != "value" or len(value) <= fields.MAX_TAG_VALUE


def _finite(written: str) -> float:
    if math.isinf(number := float(written)):
        raise OverflowError(written)
    return number


def _depth(value: Any) -> int:
    items = value.values() if isinstance(value, dict) else value
    return 1 + max((_depth(item) for item in items if isinstance(item, dict | list)), default=0)
