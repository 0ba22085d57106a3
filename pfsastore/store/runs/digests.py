"""The hash chains. docs/schema.md defines them; changing anything here changes the format."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

from pfsastore.store.db import Row
from pfsastore.store.db.fields import encode
from pfsastore.store.db.schema import VersionRow
from pfsastore.store.runs.records import Record


def of_text(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def of_event(previous: str, name: str, event: Sequence[Any]) -> str:
    """`event` is a row without its digest."""
    return of_text(encode(("event", previous, name, event)))


def grouped(rows: Iterable[Row], column: int) -> defaultdict[int, tuple[Row, ...]]:
    """The rows for each value in one of their columns. The garbage collector soon forgets tuples,
    and would visit lists again and again."""
    in_order = sorted(rows, key=lambda row: hash(row[column]))  # a damaged cell can be anything
    groups = groupby(in_order, itemgetter(column))
    return defaultdict(tuple, {value: tuple(alike) for value, alike in groups})


class RunDigests:
    """Each row of a run belongs to the step in which it first lives, and is hashed there."""

    def __init__(self, name: str, record: Record) -> None:
        first_steps = (record.states, 2), (record.transitions, 3), (record.classes, 0)
        self._parts = [grouped(rows, column) for rows, column in first_steps]
        copy = None if record.header.base_number is None else self._rows(0)
        bank = [record.banks] if record.banks else []  # so a run without one hashes as in format 1
        self._run = of_text(encode(("run", name, record.header, record.symbols, copy, *bank)))

    def _rows(self, step: int) -> list[tuple[Row, ...]]:
        return [part.get(step, ()) for part in self._parts]

    def version(self, parent: str | None, row: VersionRow) -> str:
        """The digest that a version should have, given its parent's."""
        return of_text(encode(("version", parent, self._run, row[:-1], self._rows(row.step))))
