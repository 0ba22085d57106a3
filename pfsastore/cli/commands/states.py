"""The commands that ask the database about states."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from pfsastore.cli import output
from pfsastore.cli.options.common import ByLabel, Everything, Json, Ref, State, StoreAt, state_of

if TYPE_CHECKING:
    from pfsastore.model.model import Model
    from pfsastore.store.store import Store


def trace(
    ref: Ref,
    state: State,
    store: StoreAt,
    by_label: ByLabel = False,
    everything: Everything = False,
    as_json: Json = False,
) -> None:
    """Say where a state came from and what became of it.

    The state may belong to this version or to an earlier one in its log.

    Example:
      pfsastore trace pump 12
      pfsastore trace pump 10 --label
    """
    with store.open() as opened:
        found = opened.trace(ref, state_of(state, by_label), store.at)
    born = f"State {found.state} ({found.label}) was made in {found.name}:{found.born}."
    output.result(found, as_json, born)
    if as_json:
        return
    for heading, links in ("ancestors", found.ancestors[::-1]), ("descendants", found.descendants):
        rows = [
            (
                f"{found.name}:{link.number}",
                link.op,
                f"{link.before} ({link.before_label})",
                None if link.after is None else f"{link.after} ({link.after_label})",
            )
            for link in links
        ]
        output.first_rows([heading, "op", "before", "after"], rows, everything)


def joined(
    ref: Ref, a: State, b: State, store: StoreAt, by_label: ByLabel = False, as_json: Json = False
) -> None:
    """Find the merge that first joined two states.

    Example:
      pfsastore joined pump 12 15
    """
    with store.open() as opened:
        found = opened.joined(ref, state_of(a, by_label), state_of(b, by_label), store.at)
    line = "No merge joined them." if found is None else f"{found.ref} joined them: {found.reason}"
    output.result(found, as_json, line)


def reachable(
    ref: Ref, state: State, store: StoreAt, by_label: ByLabel = False, as_json: Json = False
) -> None:
    """List the states that can be reached from one.

    Example:
      pfsastore reachable pump:7 12
    """
    start = state_of(state, by_label)
    _print_states(ref, store, as_json, lambda opened, model: opened.reachable(model, start))


def follow(
    ref: Ref,
    word: Annotated[
        list[str],
        Argument(metavar="SYMBOL...", help="The word. Single characters may be run together."),
    ],
    store: StoreAt,
    start: Annotated[
        str | None, Option(metavar="STATE", help="Begin in this state, not in any.")
    ] = None,
    by_label: ByLabel = False,
    as_json: Json = False,
) -> None:
    """List the states that a word can lead to.

    There is one if the word determines the state, and none if it cannot occur.

    Example:
      pfsastore follow genome GATTACA
      pfsastore follow orders created paid
    """
    first = None if start is None else state_of(start, by_label)

    def ends(opened: Store, model: Model) -> list[int]:
        names = [str(s) for s in model.machine.alphabet if isinstance(s, str | int)]
        characters = all(len(name) == 1 for name in names)
        return opened.follow(model, "".join(word) if characters else word, first)

    _print_states(ref, store, as_json, ends)


def _print_states(
    ref: str, store: StoreAt, as_json: bool, query: Callable[[Store, Model], list[int]]
) -> None:
    with store.open() as opened:
        model = opened.load(ref, store.at)
        ids = query(opened, model)
    labels = dict(zip(model.machine.state_ids, model.machine.labels, strict=True))
    found = [{"state": state, "label": labels[state]} for state in ids]
    output.records(found, as_json, dict, "The model cannot emit this word.")
