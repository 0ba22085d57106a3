"""Count data on the states of an existing machine."""

from functools import partial
from typing import NamedTuple

import numpy as np

from pfsastore import progress
from pfsastore.arrays import Array, Floats, Ints, readonly, spans
from pfsastore.automaton.filtering import Tables, Walk, Walker
from pfsastore.automaton.machine import Edges, Machine
from pfsastore.automaton.slots import Slots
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
    """What data adds to each transition, those that the machine lacks included."""

    cells: Ints
    """`row * n_symbols + code`, rising."""
    targets: Ints
    """For a new transition, the likeliest state after its first use."""
    counts: Ints
    """Of the symbols whose state is certain."""
    expected: Floats
    """The expected counts of the others, if they were asked for."""

    @classmethod
    def sum(cls, *parts: "Tally") -> "Tally":
        whole = cls._make(map(np.concatenate, zip(*parts, strict=True)))
        order = np.argsort(whole.cells, kind="stable")
        firsts = np.flatnonzero(np.diff(whole.cells[order], prepend=-1))
        sums = (np.add.reduceat(column[order], firsts) for column in whole[2:])
        return cls._make([whole.cells[order[firsts]], whole.targets[order[firsts]], *sums])


def count_on(machine: Machine, symbols: Symbols, pad: bool = False) -> tuple[Ints, Ints]:
    """The machine's `delta` with the transitions that the data adds, and the data's counts.

    A symbol counts where the symbols before it leave no doubt of the state. A new transition leads
    to the state that the longest accepted suffix makes likeliest. With `pad`, if more than a few
    symbols are in doubt, they count too, shared among the states by their posterior probabilities.
    """
    tally, delta = _counted(machine, symbols, pad, None), machine.delta.copy()
    counts = np.zeros_like(delta)
    delta.flat[tally.cells], counts.flat[tally.cells] = tally.targets, tally.counts
    return delta, counts


def updated(machine: Machine, symbols: Symbols, start: int | None = None) -> Machine:
    """A learnt machine with all that `count_on` finds added to it, padded.

    `start` is the row of the state in which a stream begins, if that is known.
    """
    tally, n_symbols = _counted(machine, symbols, True, start), len(machine.alphabet)
    sources, codes, _, _, own = machine.edges
    assert own is not None
    kept, known = tally.counts > 0, tally.cells.searchsorted(sources * n_symbols + codes)
    kept[known] = True  # a transition that only an earlier round of counting took is not added
    tally.counts[known] += own
    edges = Edges.counted(*np.divmod(tally.cells, n_symbols), tally.targets, tally.counts)
    names = machine.state_ids, machine.stored_labels, machine.contexts
    return Machine.of_edges(machine.alphabet, edges.take(kept), *names)


def _counted(machine: Machine, symbols: Symbols, pad: bool, start: int | None) -> Tally:
    n_symbols, weights = len(machine.alphabet), np.maximum(machine.edge_flows, 1e-9)
    for _ in range(_ROUNDS):
        tally, known = _count(machine, symbols, pad, start), machine.edges
        sources, codes = np.divmod(tally.cells, n_symbols)
        if len(codes) == len(weights):
            break
        if machine.start is not None:
            tally.targets[codes == n_symbols - 1] = machine.start
        # Symbols after a new transition were in doubt, so count again on the completed machine.
        old, weights = weights, tally.counts.astype(np.float64)
        weights[tally.cells.searchsorted(known.sources * n_symbols + known.codes)] = old
        edges = Edges.counted(sources, codes, tally.targets, np.ceil(weights).astype(np.int64))
        machine = Machine.of_edges(machine.alphabet, edges)
    if tally.expected.sum() > FEW * tally.counts.sum():
        offsets = np.random.default_rng(int(weights.sum())).random(n_symbols)
        order = np.argsort(codes, kind="stable")
        tally.counts[order] += _rounded(tally.expected[order], offsets[codes[order]])
    return tally


def _rounded(expected: Floats, offsets: Floats) -> Ints:
    """Whole counts by systematic sampling. Each symbol's come in a row, with one random offset, and
    keep their whole total.

    Their expectation is `expected`. Rounding to the nearest would give each doubtful symbol of a
    small update to the same state, and over many updates that bias would add up.
    """
    running = np.cumsum(np.append(0, expected)).round(6)  # whole, whatever the order of its sum
    return np.asarray(np.floor(running[1:] + offsets) - np.floor(running[:-1] + offsets), np.int64)


def _count(machine: Machine, symbols: Symbols, pad: bool, start: int | None) -> Tally:
    tables = Tables.of(machine)
    tables = tables if start is None else tables._replace(start=start)
    count, shards = partial(_count_shard, machine, tables, pad), symbols.shards(_LEAD_IN, _SHARD)
    total: list[Tally] = []
    with progress.task("Counting", len(shards)) as advance:
        for tally in spread(count, shards, symbols.executor):
            total = [Tally.sum(*total, tally) if total else tally]
            advance(1)
    return total[0]


def _count_shard(machine: Machine, tables: Tables, pad: bool, shard: Shard) -> Tally:
    (codes, past, weights), edges, slots = shard, machine.edges, tables.slots
    n_symbols, walker, new = len(machine.alphabet), Walker(tables), []
    counts, expected = np.zeros(len(slots.morph), np.int64), np.zeros(len(slots.morph))
    emitted = np.bincount(edges.codes, edges.probabilities, n_symbols) > 0
    if past:  # a shard begins in no known state, and finds it from the symbols before
        walker.feed(np.append(np.array(GAP, codes.dtype), codes[:past]))
    for start, stop in spans(len(codes) - past, _PIECE):
        piece = readonly(codes[past + start : past + stop])
        walk, times = walker.feed(piece), weights[past + start : past + stop]
        doubtful, lacking = _tally(piece, times, walk, slots, emitted, counts)
        if pad and len(doubtful):
            _add_expected(piece, times, doubtful, slots, machine.stationary, expected)
        if len(lacking):
            rows = np.append(walk.rows, walker.belief.argmax())
            uses = times[lacking] if len(times) else np.ones_like(lacking)
            cells = rows[lacking] * n_symbols + piece[lacking]
            new.append(Tally.sum(Tally(cells, rows[lacking + 1], uses, np.zeros(len(uses)))))
    cells, places = (
        edges.sources * n_symbols + edges.codes,
        slots.starts[edges.sources] + edges.codes,
    )
    return Tally.sum(Tally(cells, edges.targets, counts[places], expected[places]), *new)


@kernel(steps=lambda codes, *_: len(codes))
def _tally(
    codes: Array, weights: Ints, walk: Walk, slots: Slots, emitted: Array, counts: Ints
) -> tuple[Ints, Ints]:
    """Count the symbols whose state is certain. Returns the positions of the others, and of those
    whose transition the machine lacks. A symbol that no state emits goes to the likeliest."""
    rows, sure, starts, owners = walk.rows, walk.sure, slots.starts, slots.owners
    doubtful, lacking = np.empty(len(codes), np.int64), np.empty(len(codes), np.int64)
    n_doubtful = n_lacking = 0
    for t in range(len(codes)):
        if codes[t] < 0:
            continue
        slot = starts[rows[t]] + codes[t]
        if not sure[t] and emitted[codes[t]]:
            doubtful[n_doubtful], n_doubtful = t, n_doubtful + 1
        elif owners[slot] != rows[t]:
            lacking[n_lacking], n_lacking = t, n_lacking + 1
        else:
            counts[slot] += weights[t] if len(weights) else 1
    return doubtful[:n_doubtful], lacking[:n_lacking]


@kernel(steps=lambda codes, weights, positions, slots, *_: len(positions) * len(slots.starts))
def _add_expected(
    codes: Array, weights: Ints, positions: Ints, slots: Slots, stationary: Floats, expected: Floats
) -> None:
    """The E-step of Baum-Welch, on each word of consecutive `positions`.

    The machine is deterministic, so a path is known by its first state. Its posterior is that
    state's share times the word's probability from there. Where no path goes on, a new word begins.
    """
    (starts, owners, targets, morph), n, done = slots, len(stationary), 0
    firsts, states, chances = np.empty(n, np.int64), np.empty(n, np.int64), np.empty(n)
    while done < len(positions):
        start, length, size = positions[done], 0, n
        for i in range(n):
            firsts[i], states[i], chances[i] = i, i, stationary[i]
        while done < len(positions) and positions[done] == start + length:
            code, kept, total = codes[start + length], 0, 0.0
            for i in range(size):
                slot = starts[states[i]] + code
                chance = chances[i] * morph[slot] if owners[slot] == states[i] else 0.0
                if chance > 0 and (chances[i] > _NEGLIGIBLE or not length):
                    firsts[kept], states[kept] = firsts[i], targets[slot]
                    chances[kept], kept, total = chance, kept + 1, total + chance
            if not kept:
                break
            for i in range(kept):
                chances[i] /= total
            size, length, done = kept, length + 1, done + 1
        for i in range(size):
            state = firsts[i]
            for t in range(start, start + length):
                slot = starts[state] + codes[t]
                expected[slot] += chances[i] * (weights[t] if len(weights) else 1)
                state = targets[slot]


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
