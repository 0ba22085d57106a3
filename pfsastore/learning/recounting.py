"""Count data on the states of an existing machine."""

from functools import partial
from typing import NamedTuple

import numpy as np

from pfsastore import progress
from pfsastore.arrays import Array, Floats, Ints, readonly, spans
from pfsastore.automaton.filtering import Tables, Walk, Walker
from pfsastore.automaton.machine import Machine
from pfsastore.compiled import kernel
from pfsastore.data.symbols import GAP, Shard, Symbols
from pfsastore.learning.contexts.context_tree import FEW
from pfsastore.threads import spread

_PIECE = 1 << 15  # symbols whose states stay in the processor's cache
_SHARD = 1 << 23  # symbols: some tens of milliseconds, which is worth a task
_LEAD_IN = 1 << 14  # symbols from which a shard finds its state; far more than any depth
_ROUNDS = 8  # each reaches one new transition further; after two there are seldom any
_NEGLIGIBLE = 1e-15  # a path's probability that cannot show in any count


class Tally(NamedTuple):
    """What data adds to each state and symbol."""

    counts: Ints
    """Of the symbols whose state is certain."""
    expected: Floats
    """The expected counts of the others. Empty unless they were asked for."""
    targets: Ints
    """The likeliest state after a transition's first use, or -1."""


def count_on(
    machine: Machine, symbols: Symbols, pad: bool = False, start: int | None = None
) -> tuple[Ints, Ints]:
    """The machine's transitions with those that the data adds, and the data's counts on them.

    A symbol counts where the symbols before it leave no doubt of the state. A new transition leads
    to the state that the longest accepted suffix makes likeliest. With `pad`, if more than a few
    symbols are in doubt, they count too, shared among the states by their posterior probabilities.
    `start` is the row of the state in which a stream begins, if that is known.
    """
    delta = machine.delta
    weights = np.where(delta >= 0, np.maximum(machine.flows, 1e-9), 0)
    for _ in range(_ROUNDS):
        counts, expected, targets = _count(machine, symbols, pad, start)
        new = (counts > 0) & (delta < 0)
        if not new.any():
            break
        delta, weights = np.where(new, targets, delta), np.where(new, counts, weights)
        if machine.start is not None:
            delta[new[:, -1], -1] = machine.start
        # Symbols after a new transition were in doubt, so count again on the completed machine.
        machine = Machine.from_counts(machine.alphabet, delta, np.ceil(weights))
    if expected.sum() > FEW * counts.sum():
        counts = counts + _rounded(expected, seed=int(weights.sum()))
    return delta, counts


def _rounded(expected: Floats, seed: int) -> Ints:
    """Whole counts with the same total for each symbol, by systematic sampling.

    Their expectation is `expected`. Rounding to the nearest would give each doubtful symbol of a
    small update to the same state, and over many updates that bias would add up.
    """
    running = np.cumsum(expected, axis=0).round(6)  # a whole total, whatever the order of its sum
    offsets = np.random.default_rng(seed).random(expected.shape[1])
    return np.diff(np.floor(running + offsets), axis=0, prepend=0).astype(np.int64)


def _count(machine: Machine, symbols: Symbols, pad: bool, start: int | None) -> Tally:
    tables = Tables.of(machine)
    tables = tables if start is None else tables._replace(start=start)
    count = partial(_count_shard, machine, tables, pad)
    shards, total = symbols.shards(_LEAD_IN, _SHARD), _nothing(machine, pad)
    with progress.task("Counting", len(shards)) as advance:
        for counts, expected, targets in spread(count, shards, symbols.executor):
            targets = np.where(total.targets < 0, targets, total.targets)
            total = Tally(total.counts + counts, total.expected + expected, targets)
            advance(1)
    return total


def _nothing(machine: Machine, pad: bool) -> Tally:
    shape = machine.delta.shape
    return Tally(np.zeros(shape, np.int64), np.zeros(shape if pad else (0, 0)), np.full(shape, -1))


def _count_shard(machine: Machine, tables: Tables, pad: bool, shard: Shard) -> Tally:
    codes, past, weights = shard
    walker, tally = Walker(tables), _nothing(machine, pad)
    emitted = machine.morph.max(axis=0) > 0
    if past:  # a shard begins in no known state, and finds it from the symbols before
        walker.feed(np.append(np.array(GAP, codes.dtype), codes[:past]))
    for start, stop in spans(len(codes) - past, _PIECE):
        piece = readonly(codes[past + start : past + stop])
        walk, times = walker.feed(piece), weights[past + start : past + stop]
        last = int(walker.belief.argmax())
        doubtful = _tally(piece, times, walk, emitted, last, tally.counts, tally.targets)
        if pad and len(doubtful):
            model = machine.delta, machine.morph, machine.stationary
            _add_expected(piece, times, doubtful, *model, tally.expected)
    return tally


@kernel(steps=lambda codes, *_: len(codes))
def _tally(
    codes: Array, weights: Ints, walk: Walk, emitted: Array, last: int, counts: Ints, targets: Ints
) -> Ints:
    """Count the symbols whose state is certain, and return the positions of the others."""
    rows, sure = walk.rows, walk.sure
    doubtful, n = np.empty(len(codes), np.int64), 0
    for t in range(len(codes)):
        if codes[t] < 0:
            continue
        if not sure[t] and emitted[codes[t]]:
            doubtful[n], n = t, n + 1
            continue
        row = rows[t]  # a symbol that no state emits yet goes to the likeliest
        if not counts[row, codes[t]]:
            targets[row, codes[t]] = rows[t + 1] if t + 1 < len(codes) else last
        counts[row, codes[t]] += weights[t] if len(weights) else 1
    return doubtful[:n]


@kernel(steps=lambda codes, weights, positions, delta, *_: len(positions) * len(delta))
def _add_expected(
    codes: Array,
    weights: Ints,
    positions: Ints,
    delta: Ints,
    morph: Floats,
    stationary: Floats,
    expected: Floats,
) -> None:
    """The E-step of Baum-Welch, on each word of consecutive `positions`.

    The machine is deterministic, so a path is known by its first state. Its posterior is that
    state's share times the word's probability from there. Where no path goes on, a new word begins.
    """
    n, done = len(stationary), 0
    firsts, states, chances = np.empty(n, np.int64), np.empty(n, np.int64), np.empty(n)
    while done < len(positions):
        start, length, size = positions[done], 0, n
        for i in range(n):
            firsts[i], states[i], chances[i] = i, i, stationary[i]
        while done < len(positions) and positions[done] == start + length:
            code, kept, total = codes[start + length], 0, 0.0
            for i in range(size):
                chance = chances[i] * morph[states[i], code]
                if chance > 0 and (chances[i] > _NEGLIGIBLE or not length):
                    firsts[kept], states[kept] = firsts[i], delta[states[i], code]
                    chances[kept], kept, total = chance, kept + 1, total + chance
            if not kept:
                break
            for i in range(kept):
                chances[i] /= total
            size, length, done = kept, length + 1, done + 1
        for i in range(size):
            state = firsts[i]
            for t in range(start, start + length):
                expected[state, codes[t]] += chances[i] * (weights[t] if len(weights) else 1)
                state = delta[state, codes[t]]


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
