"""The `diff` command."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pfsastore.cli import output
from pfsastore.cli.options.common import Everything, Json, Ref, StoreAt

if TYPE_CHECKING:
    from pfsastore.lineage.diff import Diff
    from pfsastore.store.store import Store

_LABELLED, _LISTED = 4, 12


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
