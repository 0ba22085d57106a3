"""The commands that ask about the states of a version."""

from __future__ import annotations

import pfsastore as ps
from pfsastore.cli import output
from pfsastore.cli.options.common import Argument, Option, State, state_of
from pfsastore.text import probability, visible


def trace(store: ps.Store, ref: str, at: str | None, state: State, everything: bool) -> object:
    """Say where a state came from and what became of it.

    The state may belong to this version or to an earlier one in its log.

    Example:
      pfsastore trace pump 12
      pfsastore trace pump 10 --label
    """
    found = store.trace(ref, state, at)
    output.say(f"State {_named(found.state, found.label)} was made in {found.name}:{found.born}.")
    for heading, links in ("ancestors", found.ancestors[::-1]), ("descendants", found.descendants):
        rows = [
            (
                f"{found.name}:{link.number}",
                link.op,
                _named(link.before, link.before_label),
                _named(link.after, link.after_label),
            )
            for link in links
        ]
        output.first_rows([heading, "op", "before", "after"], rows, everything)
    return found


def _named(state: int | None, label: str | None) -> str | None:
    return None if state is None else f"{state} ({visible(label)})"


def joined(store: ps.Store, ref: str, at: str | None, state: State, other: State) -> object:
    """Find the merge that first joined two states.

    Example:
      pfsastore joined pump 12 15
    """
    found = store.joined(ref, state, other, at)
    output.say(f"{found.ref} joined them: {found.reason}" if found else "No merge joined them.")
    return found


def reachable(store: ps.Store, model: ps.Model, state: State) -> object:
    """List the states that can be reached from one.

    No path takes a transition of probability 0, or passes the end of a trace.

    Example:
      pfsastore reachable pump:7 12
    """
    return _states(model.machine, store.reachable(model, state))


@Argument("word", "SYMBOL...", "The word. Single characters may be run together.")
@Option("--start STATE", "Begin in this state, not in any.")
def follow(
    store: ps.Store, model: ps.Model, word: list[str], start: str | None, by_label: bool
) -> object:
    """List the states that a word can lead to.

    There is one if the word determines the state, and none if it cannot occur.

    Example:
      pfsastore follow genome GATTACA
      pfsastore follow orders created paid
    """
    from pfsastore.data.alphabet import END, are_characters

    first = None if start is None else state_of(start, by_label)
    characters = are_characters(model.machine.alphabet) and str(END) not in word
    return _states(model.machine, store.follow(model, "".join(word) if characters else word, first))


def _states(machine: ps.Machine, ids: list[int]) -> object:
    rows = ((state, visible(machine.label(state))) for state in ids)
    output.table(["state", "label"], rows, "The model cannot emit this word.")
    return [{"state": state, "label": machine.label(state)} for state in ids]


def path(model: ps.Model, state: State, other: State) -> object:
    """Find the likeliest word from one state to another.

    Example:
      pfsastore path pump 12 15
    """
    machine = model.machine
    found = machine.path(state, other)
    if found is None:
        output.say("No word leads there.")
        return None
    output.say(f"The likeliest word has probability {probability(found.probability)}.")
    symbols, labels = map(visible, found.word), map(visible, map(machine.label, found.states))
    rows = zip([None, *symbols], found.states, labels, strict=True)
    output.table(["symbol", "state", "label"], rows)
    return found


@Argument("symbol", "SYMBOL", "A symbol, or '<end>' for the end of a trace.")
def hitting_time(model: ps.Model, symbol: str, everything: bool) -> object:
    """Print each state's expected steps until a symbol.

    They are infinite, and null in JSON, where the symbol may never come.

    Example:
      pfsastore hitting-time orders paid
      pfsastore hitting-time orders '<end>'
    """
    from pfsastore.store.query.graph_terms import codes_of

    machine = model.machine
    (code,) = codes_of(machine.alphabet, [symbol])
    steps = machine.hitting_time(symbol if code is None else machine.alphabet[code]).tolist()
    rows = list(zip(machine.state_ids, machine.labels, steps, strict=True))
    headers = ["state", "label", "steps"]
    output.say(f"The expected steps up to and including {visible(symbol)}:")
    output.first_rows(headers, [(s, visible(label), n) for s, label, n in rows], everything)
    return [dict(zip(headers, row, strict=True)) for row in rows]


@Option("--level X", "How often each interval holds the truth.", default=0.95)
def intervals(model: ps.Model, level: float, everything: bool) -> object:
    """Print confidence intervals on a learnt model's probabilities.

    The entropy rate gets one too. The most used transitions come first.

    Example:
      pfsastore intervals pump --level 0.99
    """
    machine = model.machine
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
    rate = "from {:.4f} to {:.4f} bits a symbol".format(*found.entropy_rate)
    output.say(f"At {100 * level:g}%, the entropy rate is {rate}.")
    cells = [
        (state, visible(label), visible(symbol), count, *map(probability, bounds))
        for state, label, symbol, count, *bounds in map(dict.values, rows)
    ]
    output.first_rows(rows[0], cells, everything)
    return {"level": level, "entropy_rate": found.entropy_rate, "transitions": rows}
