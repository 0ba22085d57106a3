"""The commands that ask about the states of a version."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from pfsastore.cli import output
from pfsastore.cli.options.common import ByLabel, Everything, Json, Ref, State, StoreAt, state_of
from pfsastore.text import probability, visible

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
    born = f"State {found.state} ({visible(found.label)}) was made in {found.name}:{found.born}."
    output.result(found, as_json, born)
    if as_json:
        return
    for heading, links in ("ancestors", found.ancestors[::-1]), ("descendants", found.descendants):
        rows = [
            (
                f"{found.name}:{link.number}",
                link.op,
                f"{link.before} ({visible(link.before_label)})",
                None if link.after is None else f"{link.after} ({visible(link.after_label)})",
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

    No path takes a transition of probability 0, or passes the end of a trace.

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
        from pfsastore.data.alphabet import END, are_characters

        characters = are_characters(model.machine.alphabet) and str(END) not in word
        return opened.follow(model, "".join(word) if characters else word, first)

    _print_states(ref, store, as_json, ends)


def path(
    ref: Ref, a: State, b: State, store: StoreAt, by_label: ByLabel = False, as_json: Json = False
) -> None:
    """Find the likeliest word from one state to another.

    Example:
      pfsastore path pump 12 15
    """
    machine = store.load(ref).machine
    found = machine.path(state_of(a, by_label), state_of(b, by_label))
    if found is None or as_json:
        output.result(found, as_json, "No word leads there.")
        return
    output.say(f"The likeliest word has probability {probability(found.probability)}.")
    symbols = [None, *map(visible, found.word)]
    labels = dict(zip(machine.state_ids, map(visible, machine.labels), strict=True))
    rows = [(s, state, labels[state]) for s, state in zip(symbols, found.states, strict=True)]
    output.table(["symbol", "state", "label"], rows)


def hitting_time(
    ref: Ref,
    symbol: Annotated[
        str, Argument(metavar="SYMBOL", help="A symbol, or '<end>' for the end of a trace.")
    ],
    store: StoreAt,
    everything: Everything = False,
    as_json: Json = False,
) -> None:
    """Print each state's expected steps until a symbol.

    They are infinite, and null in JSON, where the symbol may never come.

    Example:
      pfsastore hitting-time orders paid
      pfsastore hitting-time orders '<end>'
    """
    from pfsastore.store.query.graph_terms import codes_of

    machine = store.load(ref).machine
    (code,) = codes_of(machine.alphabet, [symbol])
    steps = machine.hitting_time(symbol if code is None else machine.alphabet[code]).tolist()
    rows = list(zip(machine.state_ids, machine.labels, steps, strict=True))
    headers = ["state", "label", "steps"]
    if as_json:
        output.print_json([dict(zip(headers, row, strict=True)) for row in rows])
    else:
        output.say(f"The expected steps up to and including {visible(symbol)}:")
        output.first_rows(headers, [(s, visible(label), n) for s, label, n in rows], everything)


def intervals(
    ref: Ref,
    store: StoreAt,
    level: Annotated[
        float, Option(metavar="SHARE", help="How often each interval holds the truth.")
    ] = 0.95,
    everything: Everything = False,
    as_json: Json = False,
) -> None:
    """Print confidence intervals on a learnt model's probabilities.

    The entropy rate gets one too. The most used transitions come first.

    Example:
      pfsastore intervals pump --level 0.99
    """
    machine = store.load(ref).machine
    found = machine.intervals(level)
    rows = [
        {
            "state": machine.state_ids[row],
            "label": machine.labels[row],
            "symbol": machine.alphabet[code],
            "count": count,
            "probability": chance,
            "low": found.low[row, code],
            "high": found.high[row, code],
        }
        for row, code, _, chance, count in sorted(
            machine.transitions(), key=lambda t: -(t.times or 0)
        )
    ]
    if as_json:
        output.print_json({"level": level, "entropy_rate": found.entropy_rate, "transitions": rows})
        return
    low, high = found.entropy_rate
    output.say(
        f"At {100 * level:g}%, the entropy rate is from {low:.4f} to {high:.4f} bits a symbol."
    )
    cells = [
        (state, visible(label), visible(symbol), count, *map(probability, bounds))
        for state, label, symbol, count, *bounds in map(dict.values, rows)
    ]
    output.first_rows(list(rows[0]), cells, everything)


def _print_states(
    ref: str, store: StoreAt, as_json: bool, query: Callable[[Store, Model], list[int]]
) -> None:
    with store.open() as opened:
        model = opened.load(ref, store.at)
        ids = query(opened, model)
    labels = dict(zip(model.machine.state_ids, model.machine.labels, strict=True))
    found = [{"state": state, "label": labels[state]} for state in ids]
    output.records(
        found,
        as_json,
        lambda s: s | {"label": visible(s["label"])},
        "The model cannot emit this word.",
    )
