"""Which versions come from which, across names.

Within a name a version has a parent. A root that began from a version stored under another name, or
was learnt like one, records it as its origin.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from pfsastore.store import runs
from pfsastore.store.db import Session, fields
from pfsastore.store.query import listing
from pfsastore.store.query.partial import HAS_ORIGIN
from pfsastore.store.registry import refs
from pfsastore.store.registry.refs import Place, Ref
from pfsastore.store.runs import pieces, records
from pfsastore.store.values import Version
from pfsastore.text import printable

if TYPE_CHECKING:
    import networkx as nx

    from pfsastore.lineage.step import Step

_BEGINNINGS = f"""
    SELECT model_id, first_number, last_number, base_number, details FROM pfsa_runs
    WHERE base_number IS NOT NULL OR {HAS_ORIGIN}
"""
_HEADS = "SELECT id, head FROM pfsa_models WHERE :archived OR NOT archived ORDER BY name"


def derived(session: Session, place: Place, archived: bool) -> list[Version]:
    """The heads that descend from a version."""
    begun_from = defaultdict(list)
    for model, first, last, base, details in session.bulk(_BEGINNINGS):
        if base is not None:
            begun_from[model, base].append((model, first, last))
        elif origin := pieces.origin_of(session, fields.decode(details)):
            begun_from[origin.model_id, origin.number].append((model, first, last))
    last = records.read_header(session, place.run_id).last_number
    spans, reached = [(place.model_id, place.number, last)], set()
    for model, first, last in spans:
        for number in range(first, last + 1):
            reached.add((model, number))
            spans += begun_from.pop((model, number), ())
    reached.remove((place.model_id, place.number))
    heads = session.bulk(_HEADS, archived=bool(archived))
    return listing.describe(session, [head for head in heads if head in reached])


def path(session: Session, start: Place, end: Place) -> list[tuple[Step, bool]] | None:
    """The steps back from `start` to a common ancestor and on to `end`, or None if unrelated."""
    back, on = (_ancestors(session, place) for place in (start, end))
    if back[0] != on[0]:
        back, on = _through_origins(session, back), _through_origins(session, on)
    if not (shared := len(set(back) & set(on))):
        return None
    # A root after the first is a copy of the version before it, and no step.
    sides = (runs.loading.load_steps(session, keys[shared:]) for keys in (back, on))
    undone, done = ([step for step in steps if step.op != "init"] for steps in sides)
    return [(step, False) for step in reversed(undone)] + [(step, True) for step in done]


def _ancestors(session: Session, place: Place) -> list[tuple[int, int]]:
    return [(place.model_id, n) for n in refs.line(session, place.model_id, place.number)]


def _through_origins(session: Session, keys: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """A line of versions, taken back for as long as its root is a copy of its origin. No steps lead
    to a model that was only learnt like another."""
    while True:
        name = session.value("SELECT name FROM pfsa_models WHERE id = :id", id=keys[0][0])
        root = refs.resolve(session, Ref(name, keys[0][1]))
        origin = pieces.origin_of(session, pieces.stored(session, root).details)
        if origin is None or (origin.model_id, origin.number) in keys:  # the latter is damage
            return keys
        machines = (runs.loading.load_machine(session, place) for place in (root, origin))
        if not runs.loading.is_copy(*machines):
            return keys
        keys = _ancestors(session, origin) + keys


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
