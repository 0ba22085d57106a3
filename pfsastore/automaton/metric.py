"""The metric d of Adenis, Mukherjee and Ray (Equation 2).

d is the sum over word lengths l of |P1 - P2| / 2^(l + 1), where P holds the probability of each
word of length l. Half of |P1 - P2| is what P1 has in excess of P2, so only the words of one side
are walked. Those are kept as a `WordTree`.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from pfsastore.arrays import Array, Floats, Ints, readonly
from pfsastore.automaton.machine import Machine
from pfsastore.automaton.slots import Slots
from pfsastore.compiled import POSITIVE, ZERO, kernel
from pfsastore.data.alphabet import Alphabet
from pfsastore.data.symbols import Symbols
from pfsastore.data.words import TooManyWordsError, sort_order, words_ahead
from pfsastore.errors import DataError

LENGTH = 8  # longer words add at most 2^-8 to d
_WORD_BUDGET = 1_000_000  # listing so many takes some tens of milliseconds
_NOTING = 10_000_000  # steps of work that a run may spend on a d that decides nothing
_MOST_PRODUCTS = 100_000_000  # a matrix product does this many in as long


class Distance(float):
    """A value of d, with the word `length` that the sum reached."""

    length: int

    def __new__(cls, value: float, length: int = LENGTH) -> Distance:
        distance = super().__new__(cls, value)
        distance.length = length
        return distance

    @property
    def error_bound(self) -> float:
        """The most that all longer words could add."""
        return 0.5**self.length


def affordable_length(n_words: Sequence[float], times: int, cells: int = 0) -> int:
    """The longest words for a d that is only noted, and is taken that many `times` on a machine
    of so many `cells`. `n_words` is the number of words to walk for each length from 1."""
    length = len(n_words)
    while length > 1 and (n_words[length - 1] + length * cells) * times > _NOTING:
        length -= 1
    return length


class WordTree(NamedTuple):
    """Words with their probabilities, each directly after its prefix or a sibling's subtree."""

    symbols: Ints
    """Each word's last symbol."""
    lengths: Ints
    probabilities: Floats
    length: int
    alphabet: Alphabet

    @classmethod
    def of_data(cls, symbols: Symbols, length: int = LENGTH) -> WordTree:
        """Relative frequencies of words, up to `length` or as long as the data allows."""
        try:
            rows, times = words_ahead(symbols, length)
            counts = times.astype(np.float64)
            if symbols.traces:
                rows, counts = _past_the_end(rows, counts, len(symbols.alphabet) - 1)
        except TooManyWordsError:
            return cls.of_data(symbols, length - 1)
        if not len(counts):
            raise DataError("The data holds no symbols.", "Give at least one.")
        order = sort_order(rows, 0, rows.shape[1], len(symbols.alphabet))
        last, lengths, shares = _prefixes(rows, counts, order, length)
        return cls(last, lengths, shares, int(lengths.max()), symbols.alphabet)

    @classmethod
    def of_machine(cls, machine: Machine, length: int = LENGTH) -> WordTree:
        """The words that a machine emits, up to `length` or as long as a budget allows."""
        edges = machine.edges.possible()
        first = np.searchsorted(edges.sources, np.arange(machine.n_states + 1))
        room = (
            np.empty(_WORD_BUDGET, np.int64),
            np.empty(_WORD_BUDGET, np.int64),
            np.empty(_WORD_BUDGET),
        )
        size, length = _list_words(
            machine.slots, machine.stationary, first, edges.codes, length, *room
        )
        return cls._make((*(column[:size].copy() for column in room), length, machine.alphabet))

    def recoded(self, alphabet: Alphabet) -> WordTree:
        """The same words in the codes of another alphabet, with -1 for a symbol that it lacks."""
        if alphabet == self.alphabet:
            return self
        place = {symbol: code for code, symbol in enumerate(alphabet)}
        table = np.array([place.get(symbol, -1) for symbol in self.alphabet])
        return self._replace(symbols=table[self.symbols], alphabet=alphabet)

    def shortened(self, length: int) -> WordTree:
        kept = self.lengths <= length
        columns = self.symbols[kept], self.lengths[kept], self.probabilities[kept]
        return WordTree(*columns, length, self.alphabet)

    def distance(self, machine: Machine) -> Distance:
        words = self.recoded(machine.alphabet)
        return Distance(words.walked(machine.slots, machine.stationary), self.length)

    def walked(self, slots: Slots, stationary: Floats, most: float = 2.0) -> float:
        """d to a machine of this alphabet. The sum only grows, so it stops on reaching `most`."""
        words = self.symbols, self.lengths, self.probabilities
        return excess_of(slots, readonly(stationary), *words, self.length, 0.5**self.length, most)


@kernel(steps=lambda rows, *_: 6 * len(rows), views=True)
def _prefixes(rows: Array, counts: Floats, order: Ints, length: int) -> tuple[Ints, Ints, Floats]:
    """The distinct prefixes of rows that `order` sorts, up to a gap: their last symbol, their
    length, and their share of the counts of that length."""
    shared, known, size = np.empty(len(rows), np.int8), np.empty(len(rows), np.int8), 0
    totals, end = np.zeros(length + 2), 0
    for i in range(len(order)):
        row, before, level = order[i] & POSITIVE, order[max(i - 1, 0)] & POSITIVE, 0
        while level < end and rows[row, level] == rows[before, level]:
            level += 1
        end = length if min(rows[row, 0], rows[row, length - 1]) >= 0 else level
        while end < length and rows[row, end] >= 0:
            end += 1
        shared[i], known[i], size = level, end, size + end - level
        totals[end] += counts[row]
    for level in range(length - 1, 0, -1):
        totals[level] += totals[level + 1]
    symbols, lengths, shares = np.empty(size, np.int64), np.empty(size, np.int64), np.empty(size)
    below = np.zeros(length + 1)  # for each length, the count of its word that is yet to be written
    for i in range(len(order) - 1, -1, -1):
        below[known[i]] += counts[order[i]]
        for level in range(known[i], shared[i], -1):
            size -= 1
            symbols[size], lengths[size] = rows[order[i], level - 1], level
            shares[size] = below[level] / totals[level]
            below[level - 1], below[level] = below[level - 1] + below[level], 0.0
    return symbols, lengths, shares


def _past_the_end(rows: Array, counts: Floats, end: int) -> tuple[Array, Floats]:
    """Continue each word that stops at the end of a trace with every way that a trace starts.

    Traces are independent, so which of them happens to come next in the data must not matter.
    """
    length, following = rows.shape[1], rows[:, 0] == end
    starts, shares = rows[following, 1:], counts[following] / counts[following].sum()
    for known in range(2, length):
        stopped = rows[:, known - 1] == end
        stopped &= rows[:, known] < 0
        heads, which = np.unique(starts[:, : length - known], axis=0, return_inverse=True)
        if len(heads) * stopped.sum() > _WORD_BUDGET:
            raise TooManyWordsError("Too many words follow an end.", "Use shorter words.")
        longer = rows[stopped].repeat(len(heads), axis=0)
        longer[:, known:] = np.tile(heads, (int(stopped.sum()), 1))
        shared = np.outer(counts[stopped], np.bincount(which.ravel(), shares)).ravel()
        rows, counts = np.vstack([rows[~stopped], longer]), np.append(counts[~stopped], shared)
    return rows, counts


def between(a: Machine, b: Machine, length: int = LENGTH) -> Distance:
    """d between two machines, over the words of the side that reaches further.

    Where every word over the alphabet fits the budget, none need be listed. That is tens of times
    faster, and keeps the comparison of two small models from waiting for Numba.
    """
    n_words = sum(len(a.alphabet) ** n for n in range(1, length + 1))
    if n_words <= _WORD_BUDGET and n_words * max(a.n_states, b.n_states) <= _MOST_PRODUCTS:
        first, second = (_every_word(machine, a.alphabet, length) for machine in (a, b))
        excess = (np.maximum(p - q, 0).sum() for p, q in zip(first, second, strict=True))
        return Distance(float(sum(part / 2**n for n, part in enumerate(excess, 1))), length)
    words = WordTree.of_machine(a, length)
    if words.length < length and (theirs := WordTree.of_machine(b, length)).length > words.length:
        return theirs.distance(a)
    return words.distance(b)


def _every_word(machine: Machine, alphabet: Alphabet, length: int) -> Iterator[Floats]:
    """For each length, the probability of every word over `alphabet`, as first halves by second.

    That is a matrix product: the chance of the first half and of the state that it leads to, times
    that state's chance of the second half. For few symbols it beats a walk, and compiles nothing.
    """
    n, place = machine.n_states, {symbol: code for code, symbol in enumerate(machine.alphabet)}
    codes = np.array([place.get(symbol, -1) for symbol in alphabet])
    chances = machine.morph.T[codes] * (codes >= 0)[:, None]
    targets = np.maximum(machine.delta.T[codes], 0)
    halves: Array = machine.stationary[None]
    rests = np.ones((1, n))
    for level in range(length):
        if level % 2:
            flows = (halves[:, None] * chances).ravel()
            cells = np.arange(len(flows) // n).reshape(-1, len(codes), 1) * n + targets
            halves = np.bincount(cells.ravel(), flows, len(flows)).reshape(-1, n)
        else:
            rests = (chances[:, None] * rests[:, targets].swapaxes(0, 1)).reshape(-1, n)
        yield halves @ rests.T


class _Beliefs(NamedTuple):
    """For each prefix of a word, the `sizes` states that it leaves possible, and their weights."""

    states: Ints
    weights: Floats
    sizes: Ints
    places: Ints
    """Where each state stood when it was last met."""
    stationary: Floats
    heads: Ints
    links: Ints
    """With `heads`, a linked list of the slots of each symbol. Few states may emit it."""


@kernel
def _begin(slots: Slots, stationary: Floats, length: int) -> _Beliefs:
    """Those of the empty word, with room for words of `length`."""
    n, (starts, owners, _, morph) = len(stationary), slots
    states, weights = np.empty((length + 1, n), np.int64), np.empty((length + 1, n))
    sizes, places = np.zeros(length + 1, np.int64), np.zeros(n, np.int64)
    for state in range(n):
        states[0, state], weights[0, state] = state, stationary[state]
    sizes[0] = n
    heads, links = np.full(len(morph) - starts[-1], -1), np.empty(len(owners), np.int64)
    for slot in range(len(owners) - 1, -1, -1):
        if owners[slot] >= 0:
            symbol = slot - starts[owners[slot]]
            links[slot], heads[symbol] = heads[symbol], slot
    return _Beliefs(states, weights, sizes, places, stationary, heads, links)


@kernel(inline=True)
def _extend(slots: Slots, beliefs: _Beliefs, level: int, symbol: int) -> float:
    """Follow `symbol` from the prefix one shorter than `level`; return the word's probability."""
    starts, owners, targets, morph = slots
    states, weights, sizes, places, stationary, heads, links = beliefs
    if level == 1 and symbol >= 0 and len(owners):
        slot, sizes[0] = heads[symbol], 0
        while slot >= 0:
            states[0, sizes[0]], weights[0, sizes[0]] = owners[slot], stationary[owners[slot]]
            slot, sizes[0] = links[slot], sizes[0] + 1
    size, total = 0, 0.0
    for i in range(sizes[level - 1] if symbol >= 0 else 0):
        source = states[level - 1, i]
        slot = (starts[source & POSITIVE] + symbol) & POSITIVE
        weight = weights[level - 1, i] * morph[slot]
        if weight > 0 and (len(owners) == 0 or owners[slot] == source):
            target = targets[slot] & POSITIVE
            place = places[target] & POSITIVE
            if place < size and states[level, place] == target:
                weights[level, place] += weight
            else:
                places[target], states[level, size], weights[level, size] = size, target, weight
                size += 1
            total += weight
    sizes[level] = size
    return total


def _steps_a_word(slots: Slots, symbol: int) -> int:
    """By the states that a word leaves possible: about those that one symbol does, repeated."""
    states = np.arange(len(slots.starts))
    for _ in range(LENGTH):
        cells = slots.starts[states] + max(symbol, 0)
        own = slots.owners[cells] == states if len(slots.owners) else slots.morph[cells] > 0
        states = np.flatnonzero(np.bincount(slots.targets[cells[own]]))
    return 3 + len(states)


def _steps_to_walk(slots: Slots, _: Floats, symbols: Ints, __: Ints, *rest: Any) -> int:
    return len(slots.morph) + _steps_a_word(slots, symbols[rest[0].argmax()]) * len(symbols) // 2


@kernel(steps=_steps_to_walk)
def excess_of(
    slots: Slots,
    stationary: Floats,
    symbols: Ints,
    lengths: Ints,
    probabilities: Floats,
    length: int,
    last_weight: float,
    most: float,
) -> float:
    """The sum for d, in which the words of the full `length` have `last_weight`."""
    beliefs = _begin(slots, stationary, length)
    return _sum(slots, beliefs, symbols, lengths, probabilities, last_weight, most)


@kernel(views=True, inline=True)
def _sum(
    slots: Slots,
    beliefs: _Beliefs,
    symbols: Ints,
    lengths: Ints,
    probabilities: Floats,
    last_weight: float,
    most: float,
) -> float:
    total, length = 0.0, len(beliefs.sizes) - 1
    for word in range(len(symbols)):
        level = lengths[word]
        excess = probabilities[word] - _extend(slots, beliefs, level, symbols[word])
        if excess > 0:
            total += excess * (last_weight if level == length else 1 / (1 << level))
        if total >= most:
            break
    return total


def _steps_to_list(
    slots: Slots, _: Floats, first: Ints, codes: Ints, length: int, *room: Any
) -> int:
    """There are at least as many words as paths from any one state."""
    paths, sources = (
        np.ones(len(slots.starts)),
        np.repeat(np.arange(len(first) - 1), np.diff(first)),
    )
    for _level in range(length):
        paths = np.add.reduceat(paths[slots.targets[slots.starts[sources] + codes]], first[:-1])
    each = 2 * _steps_a_word(slots, int(np.bincount(codes).argmax()))
    return len(slots.morph) + each * int(min(paths.max(), _WORD_BUDGET))


@kernel(steps=_steps_to_list)
def _list_words(
    slots: Slots,
    stationary: Floats,
    first: Ints,
    codes: Ints,
    length: int,
    symbols: Ints,
    lengths: Ints,
    probabilities: Floats,
) -> tuple[int, int]:
    """Write a machine's words, depth first. Whenever they fill the room, the longest are given up.
    Return their number and the length that fits. State q emits `codes[first[q] : first[q + 1]]`.
    """
    beliefs = _begin(slots, stationary, length)
    states, sizes, n_symbols = beliefs.states, beliefs.sizes, len(beliefs.heads)
    waiting, n_waiting = np.empty((length + 1, n_symbols), np.int64), np.zeros(length + 1, np.int64)
    is_waiting, level, size = np.zeros((length + 1, n_symbols), np.bool_), ZERO, 0
    while True:
        for i in range(sizes[level] if level < length else 0):  # the symbols that can follow
            for edge in range(first[states[level, i]], first[states[level, i] + 1]):
                if not is_waiting[level, codes[edge]]:
                    is_waiting[level, codes[edge]] = True
                    waiting[level, n_waiting[level]] = codes[edge]
                    n_waiting[level] += 1
        while level >= length or (level >= 0 and n_waiting[level] == 0):
            level -= 1
        if level < 0:
            return size, length
        n_waiting[level] -= 1
        symbol = waiting[level, n_waiting[level]]
        is_waiting[level, symbol], level = False, level + 1
        probability = _extend(slots, beliefs, level, symbol)
        while probability > 0 and level <= length and size == len(symbols):
            length, size = length - 1, 0
            for word in range(len(symbols)):
                symbols[size], lengths[size] = symbols[word], lengths[word]
                probabilities[size] = probabilities[word]
                size += lengths[size] <= length
        if probability > 0 and level <= length:
            symbols[size], lengths[size], probabilities[size] = symbol, level, probability
            size += 1
