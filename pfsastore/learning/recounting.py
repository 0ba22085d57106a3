"""Count data on the states of an existing machine."""

from functools import partial

import numpy as np

from pfsastore import progress
from pfsastore.arrays import Array, Ints, readonly, spans
from pfsastore.automaton.filtering import Tables, Walker
from pfsastore.automaton.machine import Machine
from pfsastore.compiled import kernel
from pfsastore.data.symbols import GAP, Shard, Symbols
from pfsastore.learning.contexts.context_tree import FEW, apportion
from pfsastore.threads import spread

_PIECE = 1 << 15
_SHARD = 1 << 23
_LEAD_IN = 1 << 14
_ROUNDS = 8


def count_on(machine: Machine, symbols: Symbols, pad: bool = False) -> tuple[Ints, Ints]:
    """The machine's transitions with those that the data adds, and the data's counts on them.

    A symbol counts where the symbols before it leave no doubt of the state. A new transition leads
    to the state that the longest accepted suffix makes likeliest. With `pad`, if more than a few
    symbols are in doubt, they are shared among the states that emit them.
    """
    delta = machine.delta
    weights = np.where(delta >= 0, np.maximum(machine.flows, 1e-9), 0)
    for _ in range(_ROUNDS):
        counts, targets = _count(machine, symbols)
        counts, doubtful = counts[:-1], counts[-1]
        new = (counts > 0) & (delta < 0)
        if not new.any():
            break
        delta, weights = np.where(new, targets[:-1], delta), np.where(new, counts, weights)
        if machine.start is not None:
            delta[new[:, -1], -1] = machine.start
        # Symbols after a new transition were in doubt, so count again on the completed machine.
        machine = Machine.from_counts(machine.alphabet, delta, np.ceil(weights))
    if pad and doubtful.sum() > FEW * counts.sum():
        counts = counts + apportion(doubtful, np.rint(weights).astype(np.int64) + counts)
    return delta, counts


def _count(machine: Machine, symbols: Symbols) -> tuple[Ints, Ints]:
    """The count of each transition, and the likeliest state after its first use.

    A last row counts the symbols whose state was in doubt.
    """
    shape = machine.n_states + 1, len(machine.alphabet)
    count = partial(_count_shard, Tables.of(machine), machine.delta.max(axis=0) >= 0, shape)
    shards = symbols.shards(_LEAD_IN, _SHARD)
    counts, targets = np.zeros(shape, np.int64), np.full(shape, -1)
    with progress.task("Counting", len(shards)) as advance:
        for found, after in spread(count, shards, symbols.executor):
            counts, targets = counts + found, np.where(targets < 0, after, targets)
            advance(1)
    return counts, targets


def _count_shard(
    tables: Tables, emitted: Array, shape: tuple[int, ...], shard: Shard
) -> tuple[Ints, Ints]:
    codes, past, weights = shard
    walker = Walker(tables)
    if past:  # a shard begins in no known state, and finds it from the symbols before
        walker.feed(np.append(np.array(GAP, codes.dtype), codes[:past]))
    counts, targets = np.zeros(shape, np.int64), np.full(shape, -1)
    for start, stop in spans(len(codes) - past, _PIECE):
        piece = readonly(codes[past + start : past + stop])
        rows = walker.feed(piece)[1]
        times = weights[past + start : past + stop]
        _tally(piece, times, rows, emitted, int(walker.belief.argmax()), counts, targets)
    return counts, targets


@kernel(steps=lambda codes, *_: len(codes))
def _tally(
    codes: Array, weights: Ints, rows: Array, emitted: Array, last: int, counts: Ints, targets: Ints
) -> None:
    for t in range(len(codes)):
        if codes[t] >= 0:
            # No state emits a new symbol yet, so the likeliest takes it even in doubt.
            row = rows[t] if rows[t] >= 0 else len(counts) - 1 if emitted[codes[t]] else ~rows[t]
            if not counts[row, codes[t]]:
                after = rows[t + 1] if t + 1 < len(codes) else last
                targets[row, codes[t]] = max(after, ~after)
            counts[row, codes[t]] += weights[t] if len(weights) else 1


def living(delta: Ints, counts: Ints) -> tuple[Array, Ints]:
    """Which states still emit a symbol that leads to such a state, and the counts among those."""
    while True:
        alive = counts.sum(axis=1) > 0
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
        labels=[machine.stored_labels[row] for row in rows],
        contexts=[machine.contexts[row] for row in rows],
    )
