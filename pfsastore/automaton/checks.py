"""What makes a machine valid: one rule a function."""

from typing import Any

import numpy as np

from pfsastore.arrays import Array
from pfsastore.data.alphabet import END, Alphabet
from pfsastore.errors import MachineError
from pfsastore.limits import check_machine_size

TOLERANCE = 1e-8


def table(name: str, values: Any, n_symbols: int, like: Array | None = None) -> Array:
    """One of a machine's tables as a numeric array of the right shape."""
    shape = f"(n_states, {n_symbols})" if like is None else str(like.shape)
    hint = f"Give numbers in shape {shape}: a row for each state, a column for each symbol."
    try:
        array = np.asarray(values)
    except ValueError:
        raise MachineError(f"The rows of {name} differ in length.", hint) from None
    if array.ndim != 2 or array.shape != (len(array if like is None else like), n_symbols):
        raise MachineError(f"{name} has shape {array.shape}.", hint)
    if not len(array) or array.dtype.kind not in "iuf":
        raise MachineError(f"{name} holds no numbers.", hint)
    check_machine_size(*array.shape)
    return array


def _refuse(bad: Array, alphabet: Alphabet, values: Array, problem: str, hint: str) -> None:
    if bad.any():
        row, column = np.argwhere(bad)[0]
        where = f"State {row} on symbol {alphabet[column]!r}"
        raise MachineError(f"{where} {problem.format(values[row, column])}.", hint)


def targets_exist(alphabet: Alphabet, delta: Array) -> None:
    bad = (delta < -1) | (delta >= len(delta))
    if delta.dtype.kind == "f":
        bad |= delta != np.floor(delta)
    hint = f"A target is a row number from 0 to {len(delta) - 1}, or -1 for none."
    _refuse(bad, alphabet, delta, "leads to {}, which is no state", hint)


def rows_are_distributions(alphabet: Alphabet, morph: Array) -> None:
    bad = ~((morph >= 0) & (morph <= 1 + TOLERANCE))
    _refuse(bad, alphabet, morph, "has probability {}", "Give a number from 0 to 1.")
    totals = morph.sum(axis=1, dtype=np.float64)
    off = np.abs(totals - 1) > (TOLERANCE if morph.itemsize == 8 else 1e-6)
    if off.any():
        row = int(off.argmax())
        raise MachineError(
            f"The probabilities of state {row} sum to {totals[row]:.10g}, not to 1.",
            "Divide the row by its sum.",
        )


def emissions_lead_somewhere(alphabet: Alphabet, delta: Array, morph: Array) -> None:
    hint = "Give it a target in delta, or probability 0."
    _refuse((morph > 0) & (delta < 0), alphabet, morph, "has probability {} but no target", hint)


def counts_are_whole(alphabet: Alphabet, counts: Array) -> None:
    bad = ~((counts >= 0) & (counts < 2**62))
    if counts.dtype.kind == "f":
        bad |= counts != np.floor(counts)
    _refuse(bad, alphabet, counts, "has count {}", "Counts are whole numbers from 0.")
    empty = ~counts.any(axis=1)
    if empty.any():
        raise MachineError(f"State {empty.argmax()} has no counts.", "Leave the state out.")


def counts_give_morph(alphabet: Alphabet, counts: Array, morph: Array) -> None:
    bad = np.abs(counts / counts.sum(axis=1, keepdims=True) - morph) > TOLERANCE
    hint = "Use Machine.from_counts, which derives the probabilities."
    _refuse(bad, alphabet, morph, "has probability {}, which is not its share of the counts", hint)


def traces_have_one_start(alphabet: Alphabet, delta: Array) -> None:
    if alphabet[-1] is END:
        targets = delta[delta[:, -1] >= 0, -1]
        if not len(targets) or (targets != targets[0]).any():
            raise MachineError(
                "The transitions on END do not lead to exactly one state.",
                "Lead them all to the state in which a trace starts.",
            )


def ids_rise(ids: Array, n_states: int) -> None:
    if ids.shape != (n_states,) or ids.dtype.kind not in "iu" or ids[0] < 0 or ids[-1] >= 2**31:
        raise MachineError("The state ids do not fit.", f"Give {n_states} whole numbers from 0.")
    if (ids[1:] <= ids[:-1]).any():
        raise MachineError("The state ids do not rise.", "Order the rows by id, each id once.")


def one_for_each_state(name: str, values: tuple[Any, ...], n_states: int) -> None:
    if len(values) != n_states:
        raise MachineError(f"There are {len(values)} {name}.", f"Give {n_states}, one a state.")


def contexts_are_words(contexts: tuple[tuple[int, ...] | None, ...], n_symbols: int) -> None:
    if not set().union(*filter(None, contexts)) <= set(range(n_symbols)):
        raise MachineError("A context has no such symbol.", "Give positions in the alphabet.")
