"""The hash chains. docs/schema.md defines them; changing anything here changes the format."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from pfsastore.store.db.fields import encode
from pfsastore.store.db.session import Row
from pfsastore.store.runs.records import Record


def _sha256(*values: Any) -> str:
    return hashlib.sha256(encode(values).encode()).hexdigest()


def event_digest(previous: str, name: str, event: Sequence[Any]) -> str:
    """`event` is a row without its digest."""
    return _sha256("event", previous, name, event)


def by_step(rows: Iterable[Row], column: int) -> defaultdict[int, list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[row[column]].append(row)
    return groups


class RunDigests:
    """Each row of a run belongs to the step in which it first lives, and is hashed there."""

    def __init__(self, name: str, record: Record) -> None:
        self._parts = (
            by_step(record.states, 2),
            by_step(record.transitions, 3),
            by_step(record.classes, 0),
        )
        copy = None if record.header.base_number is None else self._rows(0)
        self._run = _sha256("run", name, record.header, record.symbols, copy)

    def _rows(self, step: int) -> list[list[Row]]:
        return [part.get(step, []) for part in self._parts]

    def version(self, parent_digest: str | None, version: Sequence[Any]) -> str:
        """`version` is a row without its digest."""
        return _sha256("version", parent_digest, self._run, version, self._rows(version[1]))
