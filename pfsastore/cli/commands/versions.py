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

if TYPE_CHECKING:
    from pfsastore.automaton.machine import Machine
    from pfsastore.lineage.diff import Diff
    from pfsastore.model.model import Model
    from pfsastore.store.store import Store
    from pfsastore.store.values import SavedRun, Version

_SYMBOLS_SHOWN, _MOVES_SHOWN = 20, 4
_LABELLED, _LISTED = 4, 12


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
    store: StoreOptions,
    as_json: Json = False,
) -> None:
    """List the models, or the versions that pass a filter.

    A filter compares name, version, states, symbols, entropy_rate, distance, method, op, author,
    created, alias or tags.KEY, and may use like, in, and, or, not and brackets.

    Example:
      pfsastore list
      pfsastore list "states < 10 and tags.site = 'north'" --order-by states
      pfsastore list "alias = 'prod'"
    """
    with store.open() as opened:
        found = opened.search(
            filter, all_versions=all_versions, archived=archived, order_by=order_by, **vars(page)
        )
    output.records(found, as_json, _listed, "No model was found.")


def _listed(version: Version) -> dict[str, Any]:
    marks = ["archived"] * version.archived + [f"@{alias}" for alias in version.aliases]
    return {
        "ref": version.ref,
        "states": version.n_states,
        "entropy": version.entropy_rate,
        "method": version.method,
        "created": version.created,
        "aliases and tags": marks + [version.tags] * bool(version.tags),
    }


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
        output.print_json({**vars(version), **measures, "symbolizer": symbolizer, "states": states})
        return
    output.facts(_facts(version, model))
    rows = [
        (state["id"], state["label"], state["share"], _moves(state["transitions"], everything))
        for state in sorted(states, key=lambda state: -state["share"])
    ]
    output.first_rows(["state", "label", "share", "symbol:probability>target"], rows, everything)


def _facts(version: Version, model: Model) -> dict[str, Any]:
    from pfsastore.lineage.diff import described

    machine, origin = model.machine, version.provenance
    data = origin.data_length and f"{origin.data_length:,} values"
    return {
        "version": version.ref + " (head)" * version.is_head + " (archived)" * version.archived,
        "parent": version.parent,
        "step": f"{version.op}: {version.reason}",
        "states": version.n_states,
        "symbols": output.first_items(machine.alphabet, _SYMBOLS_SHOWN),
        "entropy rate": f"{version.entropy_rate:.4f} bits a symbol",
        "complexity": f"{machine.complexity:.4f} bits",
        "distance": version.against and f"{output.cell(version.distance)} to the {version.against}",
        "mode": version.mode,
        "symbolizer": model.symbolizer and described(model.symbolizer),
        "method": origin.method,
        "options": {name: str(v) for name, v in origin.options.items() if v is not None},
        "data": data and data + f" from {origin.source}" * bool(origin.source),
        "saved": f"{output.cell(version.created)} by {version.author}",
        "aliases": version.aliases,
        "tags": version.tags,
        "note": version.note,
        "digest": version.digest,
    }


def _states(machine: Machine) -> list[dict[str, Any]]:
    ids, counts = machine.state_ids, machine.counts
    states: list[dict[str, Any]] = [
        {"id": state, "label": label, "share": share, "transitions": []}
        for state, label, share in zip(ids, machine.labels, machine.stationary, strict=True)
    ]
    for row, code in zip(*(machine.delta >= 0).nonzero(), strict=True):
        transition = {
            "symbol": machine.alphabet[code],
            "target": ids[machine.delta[row, code]],
            "probability": machine.morph[row, code],
            "count": None if counts is None else counts[row, code],
        }
        states[row]["transitions"].append(transition)
    return states


def _moves(transitions: list[dict[str, Any]], everything: bool) -> list[str]:
    likeliest = sorted(transitions, key=lambda t: -t["probability"])
    moves = [f"{t['symbol']}:{t['probability']:.3g}>{t['target']}" for t in likeliest]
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

    Each has the size and entropy rate that it left, and a merge also has the distance d.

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


def logged(version: Version, with_parent: bool = False) -> dict[str, Any]:
    marks = " ".join(["head"] * version.is_head + [f"@{alias}" for alias in version.aliases])
    return {
        "version": version.number,
        **({"parent": version.parent} if with_parent else {}),
        "op": version.op,
        "states": version.n_states,
        "entropy": version.entropy_rate,
        "d": version.distance,
        "reason": f"({marks}) " * bool(marks) + version.reason,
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
    return {
        "versions": f"{run.first}" + f"-{run.last}" * (run.last > run.first),
        "base": run.base,
        "states": run.result.n_states,
        "saved": run.result.created,
        "run": f"{origin.method if origin.operation == 'learn' else origin.operation}"
        + f" on {origin.source}"
        * (origin.operation not in ("reduce", "merge") and bool(origin.source))
        + f": {run.stop_reason}",
    }


def diff(
    a: Ref, b: Ref, store: StoreAt, everything: Everything = False, as_json: Json = False
) -> None:
    """Say what changed from one version to another.

    It gives the change in size and entropy rate, the distance d, which states became which, and
    the transitions that changed most. Versions with no common root are matched by behaviour.

    Example:
      pfsastore diff pump:3 pump
      pfsastore diff pump@prod pump --all
    """
    with store.open() as opened:
        change = opened.diff(a, b, store.at)
        if as_json:
            output.print_json(change)
        else:
            print_diff(opened, change, everything)


def print_diff(store: Store, change: Diff, everything: bool = False) -> None:
    old, new = (store.load(ref).machine for ref in change.refs)
    old_labels, new_labels = (dict(zip(m.state_ids, m.labels, strict=True)) for m in (old, new))
    output.facts({"versions": " -> ".join(map(str, change.refs)), **change.summary()})
    states = [
        (kind, _named(before, old_labels, everything), _named(after, new_labels, everything))
        for kind, before, after in change.states
    ]
    output.first_rows(["states", "before", "after"], states, everything)
    transitions = [
        (
            t.kind,
            _arrow(t.source_before, t.source_after),
            str(t.symbol),
            _arrow(t.target_before, t.target_after),
            _arrow(t.probability_before, t.probability_after),
        )
        for t in change.transitions
    ]
    headers = ["transitions", "source", "symbol", "target", "probability"]
    output.first_rows(headers, transitions, everything)


def _named(states: tuple[int, ...], labels: dict[int, str], everything: bool) -> list[str]:
    if everything or len(states) <= _LABELLED:
        return [f"{state} ({labels[state]})" for state in states]
    return output.first_items(states, _LISTED)


def _arrow(before: float | None, after: float | None) -> str:
    if before == after:
        return output.cell(before)
    return " -> ".join("none" if value is None else output.cell(value) for value in (before, after))
