"""Follow a machine along symbols, and price each one.

A stream does not say in which state it starts, so the walker holds a probability for each state
until the symbols leave only one. After a transition that the machine lacks, it finds its state
again from the longest recent suffix that the machine accepts. It remembers what each word that it
tried leaves possible, so that a large machine is not searched whole every time.

A learnt machine whose states are not words can be left in a wrong state for good by one dropped
symbol. So the walker also keeps a running total of how much worse it predicts than the symbols'
plain frequencies do, and when that passes a bound it forgets its state and starts afresh.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from pfsastore.arrays import Array, Floats, Ints, readonly
from pfsastore.automaton.machine import Machine
from pfsastore.automaton.slots import Slots
from pfsastore.automaton.smoothing import Smoothed
from pfsastore.compiled import ZERO, kernel
from pfsastore.data.symbols import GAP
from pfsastore.limits import MAX_DEPTH, MAX_SYMBOLS

_NEGLIGIBLE = 1e-18  # a smaller share of the belief is lost in rounding anyway
_UNIT = 256  # doubt is kept in whole parts of a bit, which add up faster than floats
_LOST = 24 * _UNIT  # in the right state, this is reached about once in 2^24 symbols
_FEW = 8  # states that take no longer to follow than to look up
_ROOM = 24  # possible states remembered for each state: words of one length hold each about once
_PRIME = 100_000_007  # scatters keys over a table of any smaller size
_VISITS = 50_000  # to uncertain states in one call: a fraction of a second, even uncompiled


class Tables(NamedTuple):
    """A machine laid out for walking."""

    slots: Slots
    following: Array
    """For each slot, where the slots of its target start."""
    chances: Floats
    """The smoothed probability of each slot's transition, of which `bits` is the cost."""
    bits: Floats
    doubt: Array
    """What it adds to the doubt."""
    smoothed: Smoothed
    stationary: Floats
    usual: int
    """The row of the most visited state."""
    incoming: Ints
    """The slots of the transitions that can occur, ordered by symbol."""
    first_incoming: Ints
    """Where those on each symbol begin in `incoming`."""
    start: int
    plain_bits: Floats
    """What each symbol costs by its frequency alone; infinite where the state is never doubted."""

    @classmethod
    def of(cls, machine: Machine, repeats: bool = True) -> "Tables":
        edges, n_symbols = machine.edges, len(machine.alphabet)
        slots, smoothed = machine.slots, Smoothed.of(machine, repeats)
        places, chances = slots.starts[edges.sources] + edges.codes, np.ones(len(slots.morph))
        chances[places] = smoothed.chances
        bits, doubt = 0.0 - np.log2(chances), np.zeros(len(chances), np.int32)
        plain = np.full(n_symbols, np.inf)
        if edges.counts is not None and not machine.traces and None in machine.contexts:
            plain = 0.0 - np.log2(smoothed.average(edges, machine.stationary))
            doubt[places] = np.maximum((bits[places] - plain[edges.codes]) * _UNIT, -_LOST)
        keys = np.where(edges.probabilities > 0, edges.codes, -1).astype(np.int16)
        order = keys.argsort(kind="stable")
        return cls(
            slots=slots,
            following=slots.starts.astype(np.int32)[slots.targets],
            chances=chances,
            bits=bits,
            doubt=doubt,
            smoothed=smoothed,
            stationary=machine.stationary,
            usual=int(machine.stationary.argmax()),
            incoming=places[order],
            first_incoming=keys[order].searchsorted(np.arange(n_symbols + 1)),
            start=-1 if machine.start is None else machine.start,
            plain_bits=plain,
        )


class Walk(NamedTuple):
    """What a `Walker` found for each code."""

    bits: Floats
    """NaN for a gap."""
    rows: Array
    """The row of the state that emitted it or, while several are possible, of the likeliest."""
    sure: Array
    """Whether only that state was possible."""


class Walker:
    """A position in a stream. Feeding codes in pieces gives the same numbers as all at once."""

    POSITION = "_states", "_weights", "_recent", "_size", "_doubt"
    """The attributes from which another walker can go on."""

    def __init__(self, tables: Tables) -> None:
        n = len(tables.stationary)
        self._tables = tables
        self._states, self._weights = np.zeros((3, n), np.int64), np.zeros((2, n))
        self._words, self._members = np.zeros((2 * n + 2, 3), np.int64), np.empty((_ROOM * n, 2))
        self._recent = np.full(MAX_DEPTH, GAP)
        self._size = 0  # how many states are possible; 0 stands for the stationary vector
        self._doubt = 0
        if tables.start >= 0:
            self._states[0, 0], self._weights[0, 0], self._size = tables.start, 1.0, 1

    def feed(self, codes: Array, most: float = math.inf) -> Walk:
        """Follow the codes, and say what each cost and where it came from.

        Once they have cost more than `most` bits it may give up, and call the rest infinite.
        """
        codes, n = readonly(codes), len(codes)
        walk, t, visits = Walk(np.empty(n), np.empty(n, np.int32), np.empty(n, bool)), 0, 0
        while t < n:
            memory = self._recent, self._words, self._members
            held: Any = *memory, self._states, self._weights, self._size, self._doubt, most, *walk
            t, visits, self._size, self._doubt = _walk(self._tables, codes, t, visits, *held)
        return walk

    @property
    def belief(self) -> Floats:
        """The probability of each state, given all the codes so far."""
        if not self._size:
            return self._tables.stationary.copy()
        rows, weights = self._states[0, : self._size], self._weights[0, : self._size]
        return np.bincount(rows, weights, len(self._tables.stationary)).astype(np.float64)


def _steps(tables: Tables, codes: Array, t: int, visits: int, *belief: object) -> int:
    """Finding the state visits every state a few times. Where it stays uncertain, which shows only
    on the way, each call is charged for the `visits` of the one before."""
    return 3 * (len(codes) - t + visits) + 8 * len(tables.stationary)


@kernel(steps=_steps, views=True)
def _walk(
    tables: Tables,
    codes: Array,
    t: int,
    visits: int,
    recent: Ints,
    words: Ints,
    members: Floats,
    states: Ints,
    weights: Floats,
    size: int,
    doubt: int,
    most: float,
    bits: Floats,
    rows: Array,
    sure: Array,
) -> tuple[int, int, int, int]:
    """Walk from `t` to the end, or until `_VISITS` uncertain states have been visited.

    `states[0, :size]` are the possible states and `weights[0]` their probabilities; the other rows
    are room to work in. `recent` holds the codes before these, and at the end the last of them.
    `words` and `members` are the memory of `_after_suffix`.
    """
    starts, owners, targets, _ = tables.slots
    following, cost, unrest, visits = tables.following, tables.bits, tables.doubt, 0
    while t < len(codes) and visits < _VISITS:
        if size == 1:
            row = states[0, 0]
            at = starts[row]
            while t < len(codes):
                here = np.uint64(t)
                if codes[here] < 0:
                    break
                slot = np.uint64(at + codes[here])
                if owners[slot] != row or doubt + unrest[slot] > _LOST:
                    break
                doubt = max(doubt + unrest[slot], 0)
                bits[here], rows[here], sure[here] = cost[slot], row, True
                row, at, t = targets[slot], following[slot], t + 1
            states[0, 0] = row
            if t == len(codes):
                break
        if codes[t] < 0:
            bits[t] = np.nan if codes[t] == GAP else -math.log2(tables.smoothed.unknown)
            rows[t], sure[t] = states[0, 0] if size == 1 else tables.usual, size == 1
            size = doubt = 0
        else:
            if size == 0:
                size = len(tables.stationary)
                for state in range(size):
                    states[0, state], weights[0, state] = state, tables.stationary[state]
            sure[t], visits = size == 1, visits + size
            bits[t], rows[t], size = _filter(tables, codes[t], states, weights, size)
            doubt = max(
                doubt + int(max((bits[t] - tables.plain_bits[codes[t]]) * _UNIT, -_LOST)), 0
            )
            most -= bits[t]  # only here, where a poor machine spends its time
            if most < 0:
                for rest in range(t, len(codes)):
                    bits[rest] = math.inf
                return len(codes), visits, size, doubt
            if doubt > _LOST:
                size = doubt = 0
            elif size == 0:
                size, work = _find_again(tables, codes, t, recent, words, members, states, weights)
                visits += work
        t += 1
    for i in range(MAX_DEPTH if t == len(codes) else 0):
        back = t - MAX_DEPTH + i
        recent[i] = codes[back] if back >= 0 else recent[back]
    return t, visits, size, doubt


@kernel(inline=True)
def _filter(
    tables: Tables, code: int, states: Ints, weights: Floats, size: int
) -> tuple[float, int, int]:
    """One step from several possible states: the bits, the likeliest, and how many remain."""
    (starts, owners, targets, morph), smoothed = tables.slots, tables.smoothed
    chance, likeliest = 0.0, 0
    for i in range(size):
        row = states[0, i]
        slot = starts[row] + code
        lead = weights[0, i] - weights[0, likeliest]
        likeliest = i if lead > 0 or (lead == 0 and row < states[0, likeliest]) else likeliest
        if owners[slot] == row:
            chance += weights[0, i] * tables.chances[slot]
            states[1, i], weights[1, i] = targets[slot], weights[0, i] * morph[slot]
        else:
            lacking = smoothed.scales[row] * smoothed.base[code] * (code != smoothed.barred[row])
            chance += weights[0, i] * max(lacking, smoothed.floor)
            weights[1, i] = 0.0
    row = states[0, likeliest]
    return max(0.0 - math.log2(chance), 0.0), row, _gather(states, weights, size, _NEGLIGIBLE)


@kernel(inline=True)
def _gather(states: Ints, weights: Floats, n: int, least: float) -> int:
    """Add up the first `n` entries of row 1 by state into row 0, as probabilities. Those without
    more than the `least` share are left out."""
    total, size = 0.0, 0
    for i in range(n):
        total += weights[1, i]
    for i in range(n):
        if weights[1, i] > total * least:
            state = states[1, i]
            slot = states[2, state]
            if slot >= size or states[0, slot] != state:
                slot, size = size, size + 1
                states[2, state], states[0, slot], weights[0, slot] = slot, state, 0.0
            weights[0, slot] += weights[1, i] / total
    if size == 1:
        weights[0, 0] = 1.0
    return size


@kernel(inline=True)
def _find_again(
    tables: Tables,
    codes: Array,
    t: int,
    recent: Ints,
    words: Ints,
    members: Floats,
    states: Ints,
    weights: Floats,
) -> tuple[int, int]:
    """How many states the longest accepted suffix leaves possible, and the visits that this took.

    Its length is found by doubling and then bisecting. A suffix that leaves one state settles it.
    """
    accepted, refused, length, visits = ZERO, MAX_DEPTH + 1, ZERO + 1, 0
    while True:
        last = length == accepted
        size, work = _after_suffix(
            tables, codes, t, recent, words, members, states, weights, length, last
        )
        visits += work
        if size == 1 or last:
            break
        accepted, refused = (length, refused) if size else (accepted, length)
        length = 2 * accepted if 2 * accepted < refused else (accepted + refused) // 2
    for i in range(size):
        states[1, i], weights[1, i] = states[0, i], weights[0, i]
    if size == 0:  # no state emits this symbol
        size = len(tables.stationary)
        for state in range(size):
            states[1, state], weights[1, state] = state, max(tables.stationary[state], _NEGLIGIBLE)
    return _gather(states, weights, size, _NEGLIGIBLE), visits + size


@kernel(inline=True)
def _after_suffix(
    tables: Tables,
    codes: Array,
    t: int,
    recent: Ints,
    words: Ints,
    members: Floats,
    states: Ints,
    weights: Floats,
    length: int,
    wanted: bool,
) -> tuple[int, int]:
    """How many states the last `length` codes leave possible, and the visits that this took. They
    are in row 0 if they are `wanted`, or only one.

    `words` is a hash table of a key, and the start and the size of a word's states and weights in
    `members`. A word's key joins its last code to the place of the rest. The first row, which
    stands for the empty word, counts how much of both is used.
    """
    (starts, owners, targets, morph), back = tables.slots, t + 1 - length
    word, size, visits = 0, 0, length
    while back <= t:
        code = codes[back] if back >= 0 else recent[back]
        place = _place(words, word * MAX_SYMBOLS + np.int64(code) + 1)
        if code < 0 or not words[place, 0]:
            break
        word, size, back = place, words[place, 2], back + 1
    for i in range(size if wanted or size == 1 or back <= t else 0):
        at = words[word, 1] + i
        states[0, i], weights[0, i] = int(members[at, 0]), members[at, 1]
    while back <= t and (size or word == 0):
        code = np.int64(codes[back] if back >= 0 else recent[back])
        if code < 0:
            return 0, visits
        n = size if word else tables.first_incoming[code + 1] - tables.first_incoming[code]
        for i in range(n):
            if word:
                slot = starts[states[0, i]] + code
                weight = weights[0, i] if owners[slot] == states[0, i] else 0.0
            else:
                slot = tables.incoming[tables.first_incoming[code] + i]
                weight = max(tables.stationary[owners[slot]], _NEGLIGIBLE)
            states[1, i], weights[1, i] = targets[slot], weight * morph[slot]
        size, back, visits = _gather(states, weights, n, 0.0), back + 1, visits + n
        key, word, used = word * MAX_SYMBOLS + code + 1, -1, words[0, 1]
        if key > 0 and n > _FEW and 2 * words[0, 2] + 4 < len(words) and used + size < len(members):
            word = _place(words, key)
            words[word, 0], words[word, 1], words[word, 2] = key, used, size
            words[0, 1], words[0, 2] = used + size, words[0, 2] + 1
            for i in range(size):
                members[used + i, 0], members[used + i, 1] = float(states[0, i]), weights[0, i]
    return size, visits


@kernel(inline=True)
def _place(words: Ints, key: Any) -> int:
    """The row that holds a key, or the free one that would."""
    place = 1 + key * _PRIME % (len(words) - 1)
    while words[place, 0] and words[place, 0] != key:
        place = 1 + place % (len(words) - 1)
    return int(place)
