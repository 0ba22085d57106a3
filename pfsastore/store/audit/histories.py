"""A name's whole history as rows, and what each of their cells may hold.

SQLite takes any value in any column, and a dump can hold anything.
"""

import json
import math
from collections.abc import Callable
from functools import cache, partial
from typing import Annotated, Any, NamedTuple

from pydantic import AfterValidator, Field, Strict, TypeAdapter, ValidationError
from sqlalchemy import BigInteger, Column, Table

from pfsastore.jsonable import nesting
from pfsastore.store.db import Row, Session, fields, schema
from pfsastore.store.db.schema import Entry, EventRow
from pfsastore.store.registry.editor import ENTRY

_RUNS = "SELECT id, base_number FROM pfsa_runs WHERE model_id = :model ORDER BY first_number"
_TEXT = r"^[^\x00]*$"
_CONTEXT = r"^\[([0-9]+(,[0-9]+)*)?\]$"
_DEEPEST_JSON = 50  # far more than any stored value has, and far less than Python can recurse


class History(NamedTuple):
    """All of a name but its runs."""

    entry: Entry
    events: list[EventRow]
    aliases: list[Row]
    tags: list[Row]
    notes: list[Row]


def read(session: Session, name: str) -> tuple[int, History, dict[int, int | None]]:
    """A name's id, its history, and the id of each of its runs with the number of its base."""
    model, *entry = session.bulk(ENTRY, name=name)[0]
    events = list(map(EventRow._make, session.select(schema.events, model_id=model)))
    registry = (session.select(table, model_id=model) for table in schema.REGISTRY.values())
    history = History(Entry._make(entry), events, *registry)
    return model, history, dict(session.bulk(_RUNS, model=model))


def typed(table: Table, rows: Any) -> tuple[list[Row], str | None]:
    """The rows that the store could have written, and what is wrong with the first other one."""
    try:
        return _adapter(table).validate_python(rows), None
    except ValidationError as error:
        places = [one["loc"] for one in error.errors(include_input=False)]
    if len(places[0]) < 2:
        return [], f"the rows of {table} are not lists of {len(schema.names(table))} values"
    wrong = {place[0] for place in places}
    column = schema.names(table)[int(places[0][1])]
    rest = [row for number, row in enumerate(rows) if number not in wrong]
    return rest, f"{table}.{column} has a value that cannot be right"


@cache
def _adapter(table: Table) -> TypeAdapter[list[Row]]:
    cells = tuple(_cell(c) | None if c.nullable else _cell(c) for c in table.c[schema.names(table)])
    rows: Any = Annotated[list[tuple[cells]], Strict()]  # type: ignore[valid-type]
    return TypeAdapter(rows)


def _cell(column: Column[Any]) -> Any:
    kind: Any = column.type.python_type
    limits: dict[type, dict[str, Any]] = {
        int: {"ge": 0, "lt": 2**62 if isinstance(column.type, BigInteger) else 2**31},
        float: {"allow_inf_nan": False},
        str: {"pattern": _CONTEXT if column.name == "context" else _TEXT},
        bool: {},
    }
    cell = Annotated[kind, Field(strict=kind is not bool, **limits[kind])]  # SQLite's are 0 and 1
    rule = _RULES.get(column.name) or _RULES.get(str(column))
    return Annotated[cell, AfterValidator(partial(_obeying, rule))] if rule else cell


def _obeying(rule: Callable[[Any], object], value: Any) -> Any:
    try:
        if rule(value):
            return value
    except fields.DAMAGE:
        pass
    raise ValueError


def _finite(written: str) -> float:
    if not math.isfinite(number := float(written)):
        raise OverflowError(written)
    return number


_parse = json.JSONDecoder(parse_constant=_finite, parse_float=_finite).raw_decode


def _is_json_object(text: str) -> bool:
    value, end = _parse(text)
    is_shallow = len(text) < 2 * _DEEPEST_JSON or nesting(value) <= _DEEPEST_JSON
    return isinstance(value, dict) and end == len(text) and is_shallow


def _keeps_its_sign(number: float) -> bool:
    """SQLite would store -0.0 as 0.0, and so change a digest."""
    return bool(number) or math.copysign(1, number) > 0


_RULES: dict[str, Callable[[Any], object]] = {
    **dict.fromkeys(
        ["options", "details", "symbolizer", "calibration", "facts", "detail"], _is_json_object
    ),
    **dict.fromkeys(["created", "time", "changed"], lambda time: fields.moment(time) == time),
    **dict.fromkeys(["author", "save_key", "operation", "method"], partial(fields.word, "")),
    **dict.fromkeys(["entropy_rate", "distance", "amount"], _keeps_its_sign),
    **dict.fromkeys(["alias", "pfsa_models.name"], partial(fields.name, "")),
    "tag": partial(fields.word, "", most=fields.MAX_TAG_KEY),
    "value": lambda value: len(value) <= fields.MAX_TAG_VALUE,
}
