"""Which versions come from which, across names.

Within a name a version has a parent. A root that began from a version stored under another name, or
was learnt like one, records it as its origin.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from sqlalchemy import select

from pfsastore.model.provenance import Provenance
from pfsastore.store.db import fields
from pfsastore.store.db.schema import models, runs
from pfsastore.store.db.session import Session
from pfsastore.store.query import listing
from pfsastore.store.registry import refs
from pfsastore.store.registry.refs import Place, Ref
from pfsastore.store.runs import pieces, records
from pfsastore.store.values import Version
from pfsastore.text import printable

if TYPE_CHECKING:
    import networkx as nx

    from pfsastore.lineage.step import Step

Path = list[tuple["Step", bool]]

_RUNS = select(runs.c.model_id, runs.c.first_number, runs.c.last_number)
_BRANCHES = _RUNS.add_columns(runs.c.base_number).where(runs.c.base_number.is_not(None))
_ROOTS = _RUNS.add_columns(runs.c.details).where(
    runs.c.base_number.is_(None), runs.c.details.contains('"origin"')
)
_HEADS = select(models.c.id, models.c.head).order_by(models.c.name)


def derived(session: Session, place: Place, archived: bool) -> list[Version]:
    """The heads that descend from a version."""
    begun_from = defaultdict(list)
    for run in session.query(_BRANCHES):
        begun_from[run.model_id, run.base_number].append(run[:3])
    for run in session.query(_ROOTS):
        if origin := pieces.origin_of(session, Provenance(details=fields.decode(run.details))):
            begun_from[origin.model_id, origin.number].append(run[:3])
    last = records.read_header(session, place.run_id).last_number
    waiting, reached = [(place.model_id, place.number, last)], set()
    while waiting:
        model, first, last = waiting.pop()
        for number in range(first, last + 1):
            reached.add((model, number))
            waiting += begun_from.pop((model, number), ())
    reached.remove((place.model_id, place.number))
    heads = session.query(_HEADS if archived else _HEADS.where(~models.c.archived))
    return listing.describe(session, [head for head in heads if tuple(head) in reached])


def path(session: Session, start: Place, end: Place) -> Path | None:
    """The steps back from `start` to a common ancestor and on to `end`, or None if unrelated."""
    from pfsastore.store.runs.loading import load_path

    if (steps := load_path(session, start, end)) is not None:
        return steps
    ours, theirs = list(_legs(session, start)), list(_legs(session, end))
    their_roots = [root for root, _ in theirs]
    for k, (root, place) in enumerate(ours):
        if root in their_roots:
            j = their_roots.index(root)
            back = [(last, first) for first, last in ours[:k]]
            moves = [*back, (place, theirs[j][1]), *reversed(theirs[:j])]
            return [step for a, b in moves for step in load_path(session, a, b) or ()]
    return None


def _legs(session: Session, place: Place) -> Iterator[tuple[Place, Place]]:
    """The root and last version of each leg of a line, back for as long as a root is a copy of its
    origin. No steps lead to a model that was only learnt like another."""
    from pfsastore.store.runs.loading import is_copy, load

    roots = set()  # only damage could lead back to one
    while True:
        first = refs.line(session, place.model_id, place.number)[0]
        root = refs.resolve(session, Ref(place.name, first, None, ""))
        yield root, place
        origin = pieces.origin_of(session, pieces.stored(session, root))
        if origin is None or root in roots:
            return
        roots.add(root)
        if not is_copy(*(load(session, p, bank=False).machine for p in (root, origin))):
            return
        place = origin


def graph(versions: Sequence[Version], by_ref: bool) -> nx.DiGraph[Any]:
    """Versions as nodes, named by their refs or their numbers, with edges from parent to child."""
    import networkx as nx

    lineage: nx.DiGraph[Any] = nx.DiGraph()
    nodes = {v.ref: v.ref if by_ref else v.number for v in versions}
    ref_of = {version.digest: version.ref for version in versions}
    lineage.add_nodes_from((nodes[version.ref], _attributes(version)) for version in versions)
    for version in versions:
        if version.parent is not None:
            source, relation = f"{version.name}:{version.parent}", "parent"
        else:
            origin = version.provenance.details.get("origin", {}) if by_ref else {}
            source, relation = ref_of.get(origin.get("digest", ""), ""), "origin"
        if source in nodes:
            lineage.add_edge(nodes[source], nodes[version.ref], op=version.op, relation=relation)
    return lineage


def _attributes(version: Version) -> dict[str, Any]:
    """What every graph format can hold: numbers, and text without control characters."""
    facts = {**version.to_dict(), "method": version.method, "is_root": version.parent is None}
    return {name: _plain(value) for name, value in facts.items() if value is not None}


def _plain(value: Any) -> Any:
    if isinstance(value, str):
        return "\n".join(map(printable, value.split("\n")))
    return value if isinstance(value, int | float) else fields.encode(value)
