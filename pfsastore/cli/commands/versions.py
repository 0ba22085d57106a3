"""The commands that print models, versions, runs and what changed between them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import pfsastore as ps
from pfsastore.cli import output
from pfsastore.cli.options.common import Argument, Option, exclusive
from pfsastore.text import counted, probability, visible

if TYPE_CHECKING:
    from pfsastore.store.values import SavedRun

_SYMBOLS_SHOWN, _MOVES_SHOWN = 20, 4  # what fits a line


@Argument("filter", "[FILTER]", "A condition, written as in SQL.")
@Option("--all-versions", "Search every version, not only the heads.")
@Option("--order-by FIELDS", "The order, as in 'states desc, name'.")
def list_(store: ps.Store, at: str | None, archived: bool, page: Any, **query: Any) -> object:
    """List the models, or the versions that pass a filter.

    A filter compares name, version, states, symbols, depth, entropy_rate, cost, distance, method,
    op, author, created, alias, tags.KEY or options.KEY, and may use like, in, and, or, not and
    brackets. emits(WORD), prob(WORD) and max_prob(WORD) ask what the graphs say.

    Example:
      pfsastore list
      pfsastore list "states < 10 and tags.site = 'north'" --order-by states
      pfsastore list "emits('a', 'b') and max_prob('c') >= 0.8"
      pfsastore list "alias = 'prod'" --at 2026-03-01T09:00Z
    """
    found = store.search(at=at, archived=archived, **page, **query)
    return _listed(found, "No model was found.")


def _listed(versions: list[ps.Version], nothing: str) -> object:
    headers = ["ref", "states", "entropy", "method", "created", "aliases and tags"]
    rows = (
        (v.ref, v.n_states, v.entropy_rate, v.method, v.created, _marks(v, False) + _tags(v))
        for v in versions
    )
    output.table(headers, rows, nothing)
    return versions


def _tags(version: ps.Version) -> list[str]:
    return [f"{key}={value}" for key, value in version.tags.items()]


def _marks(version: ps.Version, head: bool = True) -> list[str]:
    held = {
        "head": head and version.is_head,
        "archived": version.archived,
        "partial": version.partial,
    }
    return [mark for mark in held if held[mark]] + [f"@{alias}" for alias in version.aliases]


def show(store: ps.Store, version: ps.Version, everything: bool) -> object:
    """Show a version: its measures, its origin and its states.

    The most used states come first, each with its likeliest transitions.

    Example:
      pfsastore show pump
      pfsastore show pump:7 --json
    """
    model = store.load(version)
    machine, states = model.machine, _states(model.machine)
    output.facts(_facts(version, model))
    rows = [
        (one["id"], visible(one["label"]), one["share"], _moves(one["transitions"], everything))
        for one in sorted(states, key=lambda state: -state["share"])
    ]
    output.first_rows(["state", "label", "share", "symbol:probability>target"], rows, everything)
    symbolizer = model.symbolizer and model.symbolizer.to_record()
    measures = {"complexity": machine.complexity, "alphabet": machine.alphabet}
    made_of = {"data": version.provenance.data, "bank": list(model.bank), "states": states}
    return {**vars(version), **measures, "symbolizer": symbolizer, **made_of}


def _facts(version: ps.Version, model: ps.Model) -> dict[str, Any]:
    from pfsastore.lineage.diff import described

    machine, origin = model.machine, version.provenance
    marks = ", ".join(mark for mark in _marks(version) if not mark.startswith("@"))
    return {
        "version": f"{version.ref} ({marks})" if marks else version.ref,
        "caution": version.caution,
        "parent": version.parent,
        "origin": None if version.parent else origin.details.get("origin", {}).get("ref"),
        "step": f"{version.op}: {version.reason}",
        "states": version.n_states,
        "symbols": output.first_items(list(map(visible, machine.alphabet)), _SYMBOLS_SHOWN),
        "entropy rate": f"{version.entropy_rate:.4f} bits a symbol",
        "cost": None if version.cost is None else f"{version.cost:+z.4f} bits a symbol",
        "complexity": f"{machine.complexity:.4f} bits",
        "distance": version.against and f"{output.cell(version.distance)} to the {version.against}",
        "mode": version.mode,
        "symbolizer": model.symbolizer and described(model.symbolizer),
        "bank": counted(len(model.bank), "small machine") if model.bank else None,
        "method": origin.method,
        "options": {name: str(v) for name, v in origin.options.items() if v is not None},
        "data": "\n".join(map(str, origin.data)),
        "measured on": "\n".join(map(str, origin.measured)),
        "saved": f"{output.cell(version.created)} by {version.author}",
        "aliases": version.aliases,
        "tags": version.tags,
        "note": version.note,
        "digest": version.digest,
    }


def _states(machine: ps.Machine) -> list[dict[str, Any]]:
    ids = machine.state_ids
    states: list[dict[str, Any]] = [
        {"id": state, "label": label, "share": share, "transitions": []}
        for state, label, share in zip(ids, machine.labels, machine.stationary, strict=True)
    ]
    for row, code, target, chance, count in machine.transitions():
        transition = {"symbol": machine.alphabet[code], "target": ids[target]}
        states[row]["transitions"].append(transition | {"probability": chance, "count": count})
    return states


def _moves(transitions: list[dict[str, Any]], everything: bool) -> list[str]:
    likeliest = sorted(transitions, key=lambda t: -t["probability"])
    moves = [
        f"{visible(t['symbol'])}:{probability(t['probability'], 3)}>{t['target']}"
        for t in likeliest
    ]
    return moves if everything else output.first_items(moves, _MOVES_SHOWN)


@Option("--all branches", "Print all the name's versions, on every branch.")
def log(store: ps.Store, ref: str, at: str | None, branches: bool, timeline: Any) -> object:
    """Print the steps from the root to a version.

    Each has the size and entropy rate that it left, and a merge or a run's last step also has
    the distance d.

    Example:
      pfsastore log pump
      pfsastore log pump --all --newest-first --limit 10
    """
    exclusive({"--all": branches, "--at": at is not None})
    found = store.versions(ref, **timeline) if branches else store.log(ref, at, **timeline)
    headers = ["version", *["parent"] * branches, "op", "states", "entropy", "d", "reason"]
    output.table(headers, (_logged(one, branches) for one in found), "No version was found.")
    if any(version.partial for version in found):
        output.remark(
            "A version marked partial holds only part of its run's data, so it may predict far "
            "worse than its entropy says."
        )
    return found


def _logged(version: ps.Version, with_parent: bool) -> list[Any]:
    marks = " ".join(_marks(version))
    numbers = [version.number, version.parent] if with_parent else [version.number]
    reason = f"({marks}) {version.reason}" if marks else version.reason
    return [*numbers, version.op, version.n_states, version.entropy_rate, version.distance, reason]


def runs(store: ps.Store, name: str, timeline: Any) -> object:
    """List a model's saves, and why each run stopped.

    Example:
      pfsastore runs pump
    """
    found = store.runs(name, **timeline)
    headers = ["versions", "base", "states", "saved", "run"]
    output.table(headers, map(_saved, found), "No run was found.")
    return found


def _saved(run: SavedRun) -> list[Any]:
    origin = run.result.provenance
    made = origin.method if origin.operation == "learn" else origin.operation
    if origin.source and origin.operation not in ("reduce", "merge", "revert"):
        made += f" on {origin.source}"
    span = f"{run.first}-{run.last}" if run.last > run.first else str(run.first)
    return [span, run.base, run.result.n_states, run.result.created, f"{made}: {run.stop_reason}"]


def derived(store: ps.Store, ref: str, at: str | None, archived: bool) -> object:
    """List the heads that descend from a version.

    They may have any name: a model that continues from it, or was learnt --like it, counts.

    Example:
      pfsastore derived pump:7
    """
    return _listed(store.derived(ref, at, archived=archived), "No head descends from it.")


def lineage(store: ps.Store, name_or_all: str | None) -> object:
    """List each version with the one that it came from.

    A root under one name is joined to its origin under another. The JSON is networkx's node-link
    form.

    Example:
      pfsastore lineage
      pfsastore lineage pump --json
    """
    graph = store.lineage(name_or_all)
    nodes = [{"id": node, **facts} for node, facts in graph.nodes.items()]
    edges = [{"source": a, "target": b, **facts} for (a, b), facts in graph.edges.items()]
    sources = {child: graph.nodes[parent]["ref"] for parent, child in graph.edges}
    rows = ((v["ref"], sources.get(v["id"]), v["op"], v["n_states"]) for v in nodes)
    output.table(["ref", "from", "op", "states"], rows, "No version was found.")
    return {"directed": True, "multigraph": False, "nodes": nodes, "edges": edges}


@Argument("later", "REF", "The version to compare it with.")
def diff(store: ps.Store, ref: str, later: str, at: str | None, everything: bool) -> object:
    """Say what changed from one version to another.

    It gives the change in size and entropy rate, the distance d, which states became which, and
    the transitions, members of the bank and anomaly limits that changed most. Versions
    with no common ancestor are matched by behaviour.

    Example:
      pfsastore diff pump:3 pump
      pfsastore diff pump@prod pump --all
    """
    change = store.diff(ref, later, at)
    output.facts({"versions": " -> ".join(map(str, change.refs)), **change.summary()})
    for headers, rows, total in change.tables(None if everything else output.FIRST_ROWS):
        output.first_rows(headers, rows, everything, total)
    return change
