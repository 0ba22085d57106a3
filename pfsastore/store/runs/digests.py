"""The hash chains. docs/schema.md defines them; changing anything here changes the format."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

from sqlalchemy import Column

from pfsastore.store.db.fields import encode
from pfsastore.store.db.schema import classes, content, states, transitions
from pfsastore.store.db.session import Row
from pfsastore.store.runs.records import Record, VersionRow


def _sha256(*values: Any) -> str:
    return hashlib.sha256(encode(values).encode()).hexdigest()


def event_digest(previous: str, name: str, event: Sequence[Any]) -> str:
    """`event` is a row without its digest."""
    return _sha256("event", previous, name, event)


def grouped(rows: Iterable[Row], by: Column[Any]) -> defaultdict[int, list[Row]]:
    """The rows of a table for each value of one of its columns."""
    groups: defaultdict[int, list[Row]] = defaultdict(list)
    place = [column.name for column in content(by.table)].index(by.name)
    for value, alike in groupby(rows, itemgetter(place)):
        groups[value] += alike
    return groups


class RunDigests:
    """Each row of a run belongs to the step in which it first lives, and is hashed there."""

    def __init__(self, name: str, record: Record) -> None:
        self._parts = (
            grouped(record.states, states.c.first_step),
            grouped(record.transitions, transitions.c.first_step),
            grouped(record.classes, classes.c.step),
        )
        copy = None if record.header.base_number is None else self._rows(0)
        bank = [record.banks] if record.banks else []  # so a run without one hashes as in format 1
        self._run = _sha256("run", name, record.header, record.symbols, copy, *bank)

    def _rows(self, step: int) -> list[list[Row]]:
        return [part.get(step, []) for part in self._parts]

    def version(self, parent_digest: str | None, row: VersionRow) -> str:
        """The digest that a version should have."""
        return _sha256("version", parent_digest, self._run, row[:-1], self._rows(row.step))
