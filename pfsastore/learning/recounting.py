"""Count data on the states of an existing machine."""

from collections.abc import Iterator

import numpy as np

from pfsastore import progress
from pfsastore.arrays import Array, Ints, spans
from pfsastore.automaton.machine import Machine
from pfsastore.data.symbols import Symbols
from pfsastore.model.walker import Tables, Walker

_PIECE = 1 << 17
_ROUNDS = 8


def walk(machine: Machine, symbols: Symbols) -> Iterator[tuple[Array, Array, Walker]]:
    """The codes in pieces, each with its emitting rows (negative if unsure) and the walker."""
    walker = Walker(Tables.of(machine))
    with progress.task("Counting", len(symbols)) as advance:
        for start, stop in spans(len(symbols), max(_PIECE, machine.delta.size)):
            codes = symbols.codes[start:stop]
            yield codes, walker.feed(codes)[1], walker
            advance(stop - start)


def count_on(machine: Machine, symbols: Symbols) -> tuple[Ints, Ints]:
    """The machine's transitions with those that the data adds, and the data's counts on them.

    A symbol counts where the symbols before it leave no doubt of the state. A new transition leads
    to the state that the longest accepted suffix makes likeliest.
    """
    delta, weights = machine.delta, np.where(machine.delta >= 0, np.maximum(machine.flows, 1e-9), 0)
    for _ in range(_ROUNDS):
        counts, targets = _count(machine, symbols)
        new = (counts > 0) & (delta < 0)
        if not new.any():
            break
        delta, weights = np.where(new, targets, delta), np.where(new, counts, weights)
        if machine.start is not None:
            delta[new[:, -1], -1] = machine.start
        # Symbols after a new transition were in doubt, so count again on the completed machine.
        machine = Machine.from_counts(machine.alphabet, delta, np.ceil(weights))
    return delta, counts


def _count(machine: Machine, symbols: Symbols) -> tuple[Ints, Ints]:
    n, n_symbols = machine.delta.shape
    counts, targets = np.zeros(n * n_symbols, np.int64), np.full(n * n_symbols, -1)
    absent = machine.delta.ravel() < 0
    for codes, rows, walker in walk(machine, symbols):
        sure = np.flatnonzero((rows >= 0) & (codes >= 0))
        cells = rows[sure] * n_symbols + codes[sure]
        found = np.bincount(cells, minlength=len(counts))
        counts += found
        if found[absent].any():
            after = np.append(np.maximum(rows[1:], ~rows[1:]), walker.belief.argmax())
            new = absent[cells] & (targets[cells] < 0)
            first, places = np.unique(cells[new], return_index=True)
            targets[first] = after[sure[new][places]]
    return counts.reshape(n, n_symbols), targets.reshape(n, n_symbols)


def living(delta: Ints, counts: Ints) -> tuple[Array, Ints]:
    """Which states still emit a symbol that leads to such a state, and the counts among those."""
    while True:
        alive = counts.any(axis=1)
        kept = np.where(alive[delta] & (delta >= 0), counts, 0)
        if (kept == counts).all():
            return alive, counts
        counts = kept


def restricted(machine: Machine, keep: Array, delta: Ints, counts: Ints) -> Machine:
    """These transitions and counts on the states to `keep`, with their names.

    A transition without counts goes, unless the machine held it without any, as a way to back off.
    """
    rows = np.flatnonzero(keep).tolist()
    held = (machine.delta >= 0) & (machine.morph == 0) & keep[delta]
    return Machine.from_counts(
        machine.alphabet,
        np.where((counts > 0) | held, np.cumsum(keep)[delta] - 1, -1)[rows],
        counts[rows],
        state_ids=[machine.state_ids[row] for row in rows],
        labels=[machine.labels[row] for row in rows],
        contexts=[machine.contexts[row] for row in rows],
    )
