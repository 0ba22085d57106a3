"""A stored bank is a list of layers, each a JSON document that is stored once for a name.

The first has every member whole. Each later one has only the counts that an update added, so an
update stores about what it changed. A layer's transitions also stand as rows, for queries.
"""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import repeat
from typing import TYPE_CHECKING, Any

from pfsastore.store.db import Row, Session, columns, fields, schema
from pfsastore.store.values import DamagedError

if TYPE_CHECKING:
    from pfsastore.model.model import Model

Plain = dict[str, Any]
"""A member, or what a layer adds to it, as in a JSON export."""
Counts = dict[tuple[int, int, int], int]
"""The count of each source, symbol and target."""

_MOST_LAYERS = 32  # then the whole is stored again, so that loading does not slow down with age
_LAYER = "FROM pfsa_layers WHERE model_id = :model AND digest = :digest"


class StoredBank(Mapping[str, "Model"]):
    """A bank that builds each member on first use, from its layers' text. It needs no store."""

    def __init__(self, documents: Sequence[str]) -> None:
        self.documents = documents
        self._built: dict[str, Model] = {}

    @cached_property
    def parts(self) -> dict[str, list[Plain]]:
        """Each member as it was stored whole, and then each addition to it."""
        first, *later = map(json.loads, self.documents)
        parts = {name: [member] for name, member in first.items()}
        for name, added in (item for layer in later for item in layer.items()):
            parts[name].append(added)
        return parts

    def __getitem__(self, name: str) -> Model:
        from pfsastore.model.serialization import member_from_plain

        if name not in self._built:
            member, *added = self.parts[name]
            if added:
                member = _with_counts(member, _counts(member, *added))
            self._built[name] = member_from_plain(member)
        return self._built[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.parts)

    def __len__(self) -> int:
        return len(self.parts)

    def __eq__(self, other: object) -> bool:
        same_text = isinstance(other, StoredBank) and self.documents == other.documents
        return same_text or super().__eq__(other)

    def __reduce__(self) -> tuple[Any, ...]:
        return StoredBank, (self.documents,)

    def __repr__(self) -> str:
        return f"<Bank: {len(self):,} members>"


def _counts(*parts: Plain) -> Counts:
    total = Counter[tuple[int, int, int]]()
    for machine in (part["machine"] for part in parts):
        edges = machine["transitions"]
        if edges["probability"] or machine["alphabet"] != parts[0]["machine"]["alphabet"]:
            raise DamagedError("a layer of its bank does not fit its member")
        cells = zip(edges["source"], edges["symbol"], edges["target"], strict=True)
        total.update(dict(zip(cells, edges["count"], strict=True)))
    return total


def _with_counts(member: Plain, counts: Counts) -> Plain:
    cells = dict(zip(("source", "symbol", "target"), columns(counts, 3), strict=True))
    edges = cells | {"probability": None, "count": list(counts.values())}
    return member | {"machine": member["machine"] | {"transitions": edges}}


def stacked(earlier: Sequence[str], whole: str) -> Sequence[str]:
    """The layers for the bank `whole`: the `earlier` ones and what it adds to them, if it only adds
    counts. Otherwise it is its own first layer."""
    old, new, layer = StoredBank(earlier).parts, json.loads(whole), {}
    if list(old) != list(new):
        return [whole]
    for name, member in new.items():
        if old[name] == [member]:
            continue
        first, machine = old[name][0], member["machine"]
        uncounted = any(one["machine"]["transitions"]["probability"] for one in (first, member))
        if uncounted or _with_counts(first, {}) != _with_counts(member, {}):
            return [whole]
        had, has = _counts(*old[name]), _counts(member)
        added = {cell: n - had.get(cell, 0) for cell, n in has.items() if n != had.get(cell)}
        if had.keys() - has.keys() or min(added.values(), default=0) < 0:
            return [whole]
        if added:
            layer[name] = _with_counts({"machine": {"alphabet": machine["alphabet"]}}, added)
    stack = [*earlier, fields.encode(layer)] if layer else earlier
    return stack if len(stack) <= _MOST_LAYERS else [whole]


def as_rows(document: str) -> list[list[Row]]:
    """A layer's rows in each of `LAYER_PARTS`."""
    from pfsastore.data.alphabet import from_plain

    layer, rows = json.loads(document), list[Row]()
    for member, plain in enumerate(layer.values()):
        edges = plain["machine"]["transitions"]
        spelt = [fields.text("A symbol", str(s)) for s in from_plain(plain["machine"]["alphabet"])]
        rows += zip(
            repeat(member),
            edges["source"],
            edges["symbol"],
            map(spelt.__getitem__, edges["symbol"]),
            edges["target"],
            edges["count"] or repeat(None),
            edges["probability"] or repeat(None),
            strict=False,
        )
    return [list(enumerate(layer)), sorted(rows)]


def write(session: Session, model: int, digest: str, document: str) -> None:
    """Add a layer, unless the name has it."""
    if (stored := read(session, model, digest)) is None:
        last = "SELECT MAX(layer) FROM pfsa_layers WHERE model_id = :model"
        key = model, (session.value(last, model=model) or 0) + 1
        session.insert(schema.layers, key, [(digest, document)])
        for table, rows in zip(schema.LAYER_PARTS, as_rows(document), strict=True):
            session.insert(table, key, rows)
    elif stored != document:
        raise DamagedError(
            "The bank shares a layer with an earlier version, and the stored layer is damaged.",
            "Nothing was saved. Use another name, or another store.",
        )


def read(session: Session, model: int, digest: str) -> Any:
    """A layer's document, or None."""
    return session.value(f"SELECT document {_LAYER}", model=model, digest=digest)


def stored_rows(session: Session, model: int, digest: str) -> list[list[Row]]:
    layer = session.value(f"SELECT layer {_LAYER}", model=model, digest=digest)
    return [session.select(table, model_id=model, layer=layer) for table in schema.LAYER_PARTS]
