"""Follow a machine along symbols, and price each one.

A stream does not say in which state it starts, so the walker holds a probability for each state
until the symbols leave only one. After a transition that the machine lacks, it finds its state
again from the longest recent suffix that the machine accepts.

A learnt machine whose states are not words can be left in a wrong state for good by one dropped
symbol. So the walker also keeps a running total of how much worse it predicts than the symbols'
plain frequencies do, and when that passes a bound it forgets its state and starts afresh.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pfsastore.arrays import Array, Floats, Ints, readonly
from pfsastore.automaton.machine import Machine
from pfsastore.automaton.smoothing import Stack, smoothed_stack
from pfsastore.compiled import kernel
from pfsastore.data.symbols import GAP
from pfsastore.limits import MAX_DEPTH

_NEGLIGIBLE = 1e-18  # a smaller share of the belief is lost in rounding anyway
_UNIT = 256  # doubt is kept in whole parts of a bit, which add up faster than floats
_LOST = 24 * _UNIT  # in the right state, this is reached about once in 2^24 symbols
_VISITS = 50_000  # to uncertain states in one call: a fraction of a second, even uncompiled


class Tables(NamedTuple):
    """A machine laid out for walking. A transition's index is `row * width + symbol`."""

    shift: int
    """The width is `1 << shift`: the alphabet's size, rounded up."""
    following: Array
    """The index of the target's first transition, or -1."""
    chances: Floats
    """The smoothed probabilities, of which `bits` are the costs."""
    bits: Floats
    morph: Floats
    """The machine's own table, by row and symbol."""
    stationary: Floats
    unknown_bits: float
    incoming: Ints
    """The transitions that can occur, ordered by symbol and then by target."""
    first_incoming: Ints
    """Where those on each symbol begin in `incoming`."""
    start: int
    plain_bits: Floats
    """What each symbol costs by its frequency alone; infinite where the state is never doubted."""
    doubt: Array
    """What each transition adds to the doubt."""

    @classmethod
    def of(cls, machine: Machine, repeats: bool = True) -> "Tables":
        return next(cls._of_stack(Stack.of([machine]), repeats))

    @classmethod
    def of_each(cls, machines: Sequence[Machine], repeats: bool = True) -> list["Tables"]:
        """The same tables as `of` gives, in a fraction of the time for many small machines."""
        alike = defaultdict(list)
        for k, machine in enumerate(machines):
            alike[len(machine.alphabet), machine.traces, machine.counts is None].append(k)
        tables: dict[int, Tables] = {}
        for places in alike.values():
            stack = Stack.of([machines[k] for k in places])
            tables.update(zip(places, cls._of_stack(stack, repeats), strict=True))
        return [tables[k] for k in range(len(machines))]

    @classmethod
    def _of_stack(cls, stack: Stack, repeats: bool) -> Iterator["Tables"]:
        delta, morph = stack.joined("delta"), readonly(stack.joined("morph"))
        stationary, (n, n_symbols) = stack.joined("stationary").copy(), delta.shape
        shift = (n_symbols - 1).bit_length()
        probabilities, unknown = smoothed_stack(stack, repeats)
        plain = 0.0 - np.log2(stack.sums(stationary[:, None] * probabilities))
        plain[[m.counts is None or m.traces or None not in m.contexts for m in stack.machines]] = (
            np.inf
        )
        chances = np.ones(n << shift)
        chances.reshape(n, -1)[:, :n_symbols] = probabilities
        del probabilities  # with thousands of symbols, each table takes hundreds of megabytes
        bits, unknown_bits = np.log2(chances), (-np.log2(unknown)).tolist()
        np.subtract(0.0, bits, out=bits)

        rows, codes = np.nonzero(delta >= 0)
        edges, owners, targets = (rows << shift) + codes, stack.owner[rows], delta[rows, codes]
        following, doubt = np.full(n << shift, -1, np.int32), np.zeros(n << shift, np.int32)
        following[edges] = targets << shift
        doubt[edges] = np.maximum((bits[edges] - plain[owners, codes]) * _UNIT, -_LOST)
        occurs, kinds = morph[rows, codes] > 0, owners * n_symbols + codes
        order = np.argsort((kinds * n + targets)[occurs], kind="stable")
        incoming = (edges - (stack.first[owners] << shift))[occurs][order]
        first_incoming = np.append(0, np.bincount(kinds[occurs], minlength=plain.size).cumsum())
        for k, (machine, first) in enumerate(
            zip(stack.machines, stack.first.tolist(), strict=True)
        ):
            stop = first + machine.n_states
            cells = slice(first << shift, stop << shift)
            bounds = first_incoming[k * n_symbols : (k + 1) * n_symbols + 1]
            yield cls(
                shift=shift,
                following=following[cells],
                chances=chances[cells],
                bits=bits[cells],
                morph=morph[first:stop],
                stationary=stationary[first:stop],
                unknown_bits=unknown_bits[k],
                incoming=incoming[bounds[0] : bounds[-1]],
                first_incoming=bounds - bounds[0],
                start=-1 if machine.start is None else machine.start,
                plain_bits=plain[k],
                doubt=doubt[cells],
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

    def __init__(self, tables: Tables) -> None:
        n = len(tables.stationary)
        self._tables = tables
        self._states, self._weights = np.zeros((5, n), np.int64), np.zeros((3, n))
        self._recent: Array = np.empty(0, np.int8)
        self._size = 0  # how many states are possible; 0 stands for the stationary vector
        self._doubt = 0
        if tables.start >= 0:
            self._states[0, 0], self._weights[0, 0], self._size = tables.start, 1.0, 1

    def feed(self, codes: Array) -> Walk:
        """Follow the codes, and say what each cost and where it came from."""
        joined = readonly(np.concatenate([self._recent, codes]))
        n, past = len(joined), len(self._recent)
        bits, rows, sure = np.empty(n), np.empty(n, np.int32), np.ones(n, bool)
        t, visits = past, 0
        while t < n:
            belief = self._states, self._weights, self._size, self._doubt
            t, visits, self._size, self._doubt = _walk(
                self._tables, joined, t, visits, *belief, bits, rows, sure
            )
        self._recent = joined[-MAX_DEPTH:].copy()
        return Walk(bits[past:], rows[past:], sure[past:])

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


@kernel(steps=_steps)
def _walk(
    tables: Tables,
    codes: Array,
    t: int,
    visits: int,
    states: Ints,
    weights: Floats,
    size: int,
    doubt: int,
    bits: Floats,
    rows: Array,
    sure: Array,
) -> tuple[int, int, int, int]:
    """Walk from `t` to the end, or until `_VISITS` uncertain states have been visited.

    `states[0, :size]` are the possible states and `weights[0]` their probabilities; the other rows
    are room to work in.
    """
    following, cost, shift, unrest = tables.following, tables.bits, tables.shift, tables.doubt
    usual, visits = tables.stationary.argmax(), 0
    while t < len(codes) and visits < _VISITS:
        if size == 1:
            at = states[0, 0] << shift
            while t < len(codes):
                here = np.uint64(t)
                if codes[here] < 0:
                    break
                edge = np.uint64(at + np.int64(codes[here]))
                if following[edge] < 0 or doubt + unrest[edge] > _LOST:
                    break
                doubt = max(doubt + unrest[edge], 0)
                bits[here], rows[here] = cost[edge], at >> shift
                at, t = following[edge], t + 1
            states[0, 0] = at >> shift
            if t == len(codes):
                break
        if codes[t] < 0:
            bits[t] = np.nan if codes[t] == GAP else tables.unknown_bits
            rows[t], sure[t] = states[0, 0] if size == 1 else usual, size == 1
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
            if doubt > _LOST:
                size = doubt = 0
            elif size == 0:
                size = _find_again(tables, codes, t, states, weights)
                visits += len(tables.stationary)
        t += 1
    return t, visits, size, doubt


@kernel
def _filter(
    tables: Tables, code: int, states: Ints, weights: Floats, size: int
) -> tuple[float, int, int]:
    """One step from several possible states: the bits, the likeliest, and how many remain."""
    chance, likeliest = 0.0, 0
    for i in range(size):
        edge = (states[0, i] << tables.shift) + code
        chance += weights[0, i] * tables.chances[edge]
        likeliest = i if weights[0, i] > weights[0, likeliest] else likeliest
        states[1, i] = tables.following[edge] >> tables.shift
        weights[1, i] = weights[0, i] * tables.morph[states[0, i], code]
    row = states[0, likeliest]
    return max(0.0 - math.log2(chance), 0.0), row, _gather(states, weights, size)


@kernel
def _gather(states: Ints, weights: Floats, n: int) -> int:
    """Add up the first `n` entries of row 1 by state into row 0, as probabilities."""
    total, size = 0.0, 0
    for i in range(n):
        total += weights[1, i]
    for i in range(n):
        if weights[1, i] > total * _NEGLIGIBLE:
            state = states[1, i]
            slot = states[4, state]
            if slot >= size or states[0, slot] != state:
                slot, size = size, size + 1
                states[4, state], states[0, slot], weights[0, slot] = slot, state, 0.0
            weights[0, slot] += weights[1, i] / total
    if size == 1:
        weights[0, 0] = 1.0
    return size


@kernel
def _find_again(tables: Tables, codes: Array, t: int, states: Ints, weights: Floats) -> int:
    """Extend every path that ends at `t` backwards, while any exists and they disagree.

    A path is its first state (row 0), its last (row 1) and its probability. The machine is
    deterministic, so no two paths share a first state.
    """
    incoming, following, shift, size = tables.incoming, tables.following, tables.shift, 0
    code = np.int64(codes[t])
    for j in range(tables.first_incoming[code], tables.first_incoming[code + 1]):
        state = following[incoming[j]] >> shift
        if size == 0 or states[0, size - 1] != state:
            states[0, size], states[1, size], weights[1, size] = state, state, 1.0
            size += 1
    if size == 0:  # no state emits this symbol
        size = len(tables.stationary)
        for state in range(size):
            states[1, state], weights[1, state] = state, max(tables.stationary[state], _NEGLIGIBLE)
        return _gather(states, weights, size)
    for back in range(t, max(t - MAX_DEPTH, -1), -1):
        if codes[back] < 0:
            break
        longer, code = 0, np.int64(codes[back])
        stop = tables.first_incoming[code + 1]
        for i in range(size):
            wanted, j, above = states[0, i] << shift, tables.first_incoming[code], stop
            while j < above:  # bisect for the first transition into this state
                middle = (j + above) // 2
                if following[incoming[middle]] < wanted:
                    j = middle + 1
                else:
                    above = middle
            while j < stop and following[incoming[j]] == wanted:
                source = incoming[j] >> shift
                states[2, longer], states[3, longer] = source, states[1, i]
                weights[2, longer] = weights[1, i] * tables.morph[source, code]
                longer, j = longer + 1, j + 1
        if longer == 0:
            break
        size, agree = longer, True
        for i in range(size):
            states[0, i], states[1, i], weights[1, i] = states[2, i], states[3, i], weights[2, i]
            agree = agree and states[3, i] == states[3, 0]
        if agree:
            break
    for i in range(size):
        weights[1, i] *= max(tables.stationary[states[0, i]], _NEGLIGIBLE)
    return _gather(states, weights, size)
