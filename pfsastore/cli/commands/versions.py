"""The commands that print models, versions, runs and what changed between them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from pfsastore.cli import output
from pfsastore.cli.options.common import (
    Everything,
    Json,
    Name,
    Page,
    Ref,
    StoreAt,
    StoreOptions,
    TimePage,
)
from pfsastore.errors import OptionError
from pfsastore.text import counted, probability, visible

if TYPE_CHECKING:
    from pfsastore.automaton.machine import Machine
    from pfsastore.lineage.diff import Diff
    from pfsastore.model.model import Model
    from pfsastore.store.values import SavedRun, Version

# What fits a line, or a small terminal, unless --all is given.
_SYMBOLS_SHOWN, _MOVES_SHOWN, _ROWS_SHOWN = 20, 4, 15


def list_(
    filter: Annotated[
        str | None, Argument(metavar="FILTER", help="A condition, written as in SQL.")
    ] = None,
    *,
    all_versions: Annotated[
        bool, Option("--all-versions", help="Search every version, not only the heads.")
    ] = False,
    archived: Annotated[bool, Option("--archived", help="Add the archived models.")] = False,
    order_by: Annotated[
        str | None, Option(metavar="FIELDS", help="The order, as in 'states desc, name'.")
    ] = None,
    page: Page,
    store: StoreAt,
    as_json: Json = False,
) -> None:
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
    with store.open() as opened:
        found = opened.search(
            filter,
            all_versions=all_versions,
            archived=archived,
            order_by=order_by,
            at=store.at,
            **vars(page),
        )
    output.records(found, as_json, listed, "No model was found.")


def listed(version: Version) -> dict[str, Any]:
    marks: list[Any] = [*_marks(version, head=False), *([version.tags] if version.tags else [])]
    return {
        "ref": version.ref,
        "states": version.n_states,
        "entropy": version.entropy_rate,
        "method": version.method,
        "created": version.created,
        "aliases and tags": marks,
    }


def _marks(version: Version, head: bool = True) -> list[str]:
    held = {
        "head": head and version.is_head,
        "archived": version.archived,
        "partial": version.partial,
    }
    return [mark for mark in held if held[mark]] + [f"@{alias}" for alias in version.aliases]


def show(ref: Ref, store: StoreAt, everything: Everything = False, as_json: Json = False) -> None:
    """Show a version: its measures, its origin and its states.

    The most used states come first, each with its likeliest transitions.

    Example:
      pfsastore show pump
      pfsastore show pump:7 --json
    """
    with store.open() as opened:
        version = opened.version(ref, store.at)
        model = opened.load(version)
    machine = model.machine
    states = _states(machine)
    if as_json:
        symbolizer = model.symbolizer and model.symbolizer.to_record()
        measures = {"complexity": machine.complexity, "alphabet": machine.alphabet}
        made_of = {"data": version.provenance.data, "bank": list(model.bank), "states": states}
        output.print_json({**vars(version), **measures, "symbolizer": symbolizer, **made_of})
        return
    output.facts(_facts(version, model))
    rows = [
        (
            state["id"],
            visible(state["label"]),
            state["share"],
            _moves(state["transitions"], everything),
        )
        for state in sorted(states, key=lambda state: -state["share"])
    ]
    output.first_rows(["state", "label", "share", "symbol:probability>target"], rows, everything)


def _facts(version: Version, model: Model) -> dict[str, Any]:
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


def _states(machine: Machine) -> list[dict[str, Any]]:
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


def log(
    ref: Ref,
    *,
    branches: Annotated[
        bool, Option("--all", help="Print all the name's versions, on every branch.")
    ] = False,
    page: TimePage,
    store: StoreAt,
    as_json: Json = False,
) -> None:
    """Print the steps from the root to a version.

    Each has the size and entropy rate that it left, and a merge or a run's last step also has
    the distance d.

    Example:
      pfsastore log pump
      pfsastore log pump --all --newest-first --limit 10
    """
    if branches and store.at is not None:
        raise OptionError("--all and --at do not go together.", "Give one of them.")
    with store.open() as opened:
        if branches:
            found = opened.versions(ref, **vars(page))
        else:
            found = opened.log(ref, store.at, **vars(page))
    output.records(found, as_json, lambda v: logged(v, branches), "No version was found.")
    if not as_json and any(version.partial for version in found):
        output.tell(
            "A version marked partial holds only part of its run's data, so it may predict far "
            "worse than its entropy says."
        )


def logged(version: Version, with_parent: bool = False) -> dict[str, Any]:
    marks = " ".join(_marks(version))
    return {
        "version": version.number,
        **({"parent": version.parent} if with_parent else {}),
        "op": version.op,
        "states": version.n_states,
        "entropy": version.entropy_rate,
        "d": version.distance,
        "reason": f"({marks}) {version.reason}" if marks else version.reason,
    }


def runs(name: Name, page: TimePage, store: StoreOptions, as_json: Json = False) -> None:
    """List a model's saves, and why each run stopped.

    Example:
      pfsastore runs pump
    """
    with store.open() as opened:
        found = opened.runs(name, **vars(page))
    output.records(found, as_json, _saved, "No run was found.")


def _saved(run: SavedRun) -> dict[str, Any]:
    origin = run.result.provenance
    made = origin.method if origin.operation == "learn" else origin.operation
    if origin.source and origin.operation not in ("reduce", "merge", "revert"):
        made += f" on {origin.source}"
    return {
        "versions": f"{run.first}-{run.last}" if run.last > run.first else str(run.first),
        "base": run.base,
        "states": run.result.n_states,
        "saved": run.result.created,
        "run": f"{made}: {run.stop_reason}",
    }


def derived(
    ref: Ref,
    store: StoreAt,
    archived: Annotated[bool, Option("--archived", help="Add the archived models.")] = False,
    as_json: Json = False,
) -> None:
    """List the heads that descend from a version.

    They may have any name: a model that continues from it, or was learnt --like it, counts.

    Example:
      pfsastore derived pump:7
    """
    with store.open() as opened:
        found = opened.derived(ref, store.at, archived=archived)
    output.records(found, as_json, listed, "No head descends from it.")


def lineage(
    store: StoreOptions,
    name: Annotated[
        str | None, Argument(metavar="NAME", help="A model's name. Without one, the whole store.")
    ] = None,
    as_json: Json = False,
) -> None:
    """List each version with the one that it came from.

    A root under one name is joined to its origin under another. The JSON is networkx's node-link
    form.

    Example:
      pfsastore lineage
      pfsastore lineage pump --json
    """
    with store.open() as opened:
        graph = opened.lineage(name)
    if as_json:
        nodes = [{"id": node, **facts} for node, facts in graph.nodes.items()]
        edges = [{"source": a, "target": b, **facts} for (a, b), facts in graph.edges.items()]
        output.print_json({"directed": True, "multigraph": False, "nodes": nodes, "edges": edges})
        return
    sources = {child: graph.nodes[parent]["ref"] for parent, child in graph.edges}
    rows = (
        (v["ref"], sources.get(node), v["op"], v["n_states"]) for node, v in graph.nodes.items()
    )
    output.table(["ref", "from", "op", "states"], rows)


def diff(
    a: Ref, b: Ref, store: StoreAt, everything: Everything = False, as_json: Json = False
) -> None:
    """Say what changed from one version to another.

    It gives the change in size and entropy rate, the distance d, which states became which, and
    the transitions, members of the bank and anomaly limits that changed most. Versions
    with no common ancestor are matched by behaviour.

    Example:
      pfsastore diff pump:3 pump
      pfsastore diff pump@prod pump --all
    """
    with store.open() as opened:
        change = opened.diff(a, b, store.at)
    if as_json:
        output.print_json(change)
    else:
        print_diff(change, everything)


def print_diff(change: Diff, everything: bool = False) -> None:
    output.facts({"versions": " -> ".join(map(str, change.refs)), **change.summary()})
    for headers, rows, total in change.tables(None if everything else _ROWS_SHOWN):
        output.first_rows(headers, rows, everything=True)
        if len(rows) < total:
            output.say(f"... and {total - len(rows):,} more, which --all prints.")
