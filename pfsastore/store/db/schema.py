"""The tables as queries see them. The migrations create and index them; a test keeps both alike.

A table's content is all but its surrogate keys, which differ from store to store. Digests hash it
by position, and users keep digests, so the content of a released table never changes.
"""

from itertools import starmap
from typing import Any, NamedTuple, get_args

import sqlalchemy as sa

REVISION = "0002"
REVISION_TABLE = "pfsa_revision"

metadata = sa.MetaData()
# Text is ordered by code point on both backends, whatever the server's locale.
_TEXT = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
_TYPES = {int: sa.Integer, float: sa.Double, bool: sa.Boolean, str: _TEXT}
_WIDE = ("count", "data_length")
_REFERENCES = {"pfsa_models.id": "model_id", "pfsa_runs.id": "run_id"}


class Entry(NamedTuple):
    """A name's row. `changed` and `digest` are the time and digest of its last event."""

    name: str
    head: int | None
    last_number: int
    last_event: int
    archived: bool
    changed: str
    digest: str


class Header(NamedTuple):
    """A run's row."""

    first_number: int
    last_number: int
    base_number: int | None
    save_key: str | None
    author: str
    created: str
    mode: str
    n_symbols: int
    operation: str
    method: str
    options: str
    seed: str | None
    package_version: str
    data_digest: str | None
    data_length: int | None
    source: str | None
    details: str
    stop_reason: str
    symbolizer: str | None
    calibration: str

    @property
    def numbers(self) -> range:
        return range(self.first_number, self.last_number + 1)

    @property
    def shift(self) -> int:
        """A version's number less its step. A continuation's step 0, a copy, is no version."""
        return self.first_number - (self.base_number is not None)


class VersionRow(NamedTuple):
    number: int
    step: int
    parent: int | None
    op: str
    reason: str
    facts: str
    n_states: int
    entropy_rate: float
    distance: float | None
    against: str | None
    digest: str


class EventRow(NamedTuple):
    sequence: int
    time: str
    author: str
    action: str
    number: int | None
    detail: str
    digest: str


def _table(name: str, key: str, /, *parents: sa.Table, **content: Any) -> sa.Table:
    """A table whose rows each belong to one of every parent. Its surrogate keys come first."""
    links = [
        ([_REFERENCES.get(str(c), c.name) for c in parent.primary_key], list(parent.primary_key))
        for parent in parents
    ]
    keys = dict.fromkeys([*key.split(), *(column for own, _ in links for column in own)], int)
    columns = {column: kind for column, kind in keys.items() if column not in content} | content
    return sa.Table(
        f"pfsa_{name}",
        metadata,
        *starmap(_column, columns.items()),
        sa.PrimaryKeyConstraint(*key.split()),
        *starmap(sa.ForeignKeyConstraint, links),
        info={"content": tuple(content)},
    )


def _column(name: str, annotation: Any) -> sa.Column[Any]:
    kind, *optional = get_args(annotation) or [annotation]
    stored: Any = sa.BigInteger if name in _WIDE else _TYPES[kind]
    return sa.Column(name, stored, nullable=bool(optional))


models = _table("models", "id", **Entry.__annotations__)
runs = _table("runs", "id", models, **Header.__annotations__)
versions = _table("versions", "model_id number", models, runs, **VersionRow.__annotations__)
events = _table("events", "model_id sequence", models, **EventRow.__annotations__)

symbols = _table("symbols", "run_id code", runs, code=int, kind=str, symbol=str)
# With the last step first in the key, loading a run's result reads only the rows that it needs.
states = _table(
    "states",
    "run_id last_step state",
    runs,
    last_step=int,
    state=int,
    first_step=int,
    node=int,
    label=str,
    context=str | None,
)
transitions = _table(
    "transitions",
    "run_id last_step source code",
    runs,
    last_step=int,
    source=int,
    code=int,
    first_step=int,
    target_node=int,
    count=int | None,
    probability=float,
)
classes = _table(
    "classes", "run_id step fine_state", runs, step=int, fine_state=int, coarse_state=int | None
)
depths = _table("depths", "run_id step", runs, step=int, depth=int | None)
shares = _table("shares", "run_id step state", runs, step=int, state=int, share=float)

banks = _table("banks", "run_id place", runs, place=int, digest=str)
layers = _table("layers", "model_id layer", models, digest=str, document=str)
members = _table("members", "model_id layer member", layers, member=int, name=str)
member_transitions = _table(
    "member_transitions",
    "model_id layer member source code",
    layers,
    member=int,
    source=int,
    code=int,
    symbol=str,
    target=int,
    count=int | None,
    probability=float | None,
)

aliases = _table("aliases", "model_id alias", versions, alias=str, number=int)
tags = _table(
    "tags", "model_id number tag", versions, number=int, tag=str, value=str, amount=float | None
)
notes = _table("notes", "model_id number", versions, number=int, note=str)

RUN_PARTS = {
    t.name.removeprefix("pfsa_"): t for t in (symbols, states, transitions, classes, banks)
}
LAYER_PARTS = (members, member_transitions)
MEASURES = (depths, shares)
REGISTRY = {"aliases": aliases, "tags": tags, "notes": notes}


def names(table: sa.Table) -> tuple[str, ...]:
    """The columns of a table that are hashed, dumped and copied."""
    return tuple(table.info["content"])
