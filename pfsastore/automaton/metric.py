"""The metric d of Adenis, Mukherjee and Ray (Equation 2).

d is the sum over word lengths l of |P1 - P2| / 2^(l + 1), where P holds the probability of each
word of length l. Half of |P1 - P2| is what P1 has in excess of P2, so only the words of one side
are walked. Those are kept as a `WordTree`.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from pfsastore.arrays import Array, Floats, Ints, readonly
from pfsastore.automaton.machine import Machine
from pfsastore.compiled import ZERO, kernel
from pfsastore.data.alphabet import Alphabet
from pfsastore.data.symbols import Symbols
from pfsastore.data.words import TooManyWordsError, prefixes, words_ahead
from pfsastore.errors import DataError

LENGTH = 8  # longer words add at most 2^-8 to d
_WORD_BUDGET = 1_000_000  # listing so many takes some tens of milliseconds
_MOST_PRODUCTS = 100_000_000  # and a matrix product does this many in that time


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
        # A row opens a word for each of its prefixes that the row before it lacks.
        opened, levels = np.zeros(len(rows), np.int64), []
        for level, (columns, first, sums) in enumerate(prefixes(rows, counts)):
            present = columns[level, first] >= 0
            first, sums = first[present], sums[present]
            levels.append((first, opened[first], columns[level, first], sums / sums.sum()))
            opened[first] += 1
        before, size = np.cumsum(opened) - opened, int(opened.sum())
        last, lengths, shares = np.empty(size, np.int64), np.empty(size, np.int64), np.empty(size)
        for level, (first, rank, symbol, share) in enumerate(levels, 1):
            places = before[first] + rank
            last[places], lengths[places], shares[places] = symbol, level, share
        return cls(last, lengths, shares, int(lengths.max()), symbols.alphabet)

    @classmethod
    def of_machine(cls, machine: Machine, length: int = LENGTH) -> WordTree:
        """The words that a machine emits, up to `length` or as long as a budget allows."""
        length = _longest_that_may_fit(machine, length)
        words = cls._listed(machine, length)
        if words is None:  # going up from the shortest overruns the budget only once more
            for shorter in range(1, length):
                if (longer := cls._listed(machine, shorter)) is None:
                    break
                words = longer
        assert words is not None  # the budget holds every alphabet
        return words

    @classmethod
    def _listed(cls, machine: Machine, length: int) -> WordTree | None:
        n_symbols = len(machine.alphabet)
        emitted = np.full((machine.n_states, n_symbols + 1), n_symbols, np.int16)
        np.copyto(emitted[:, :-1], np.arange(n_symbols, dtype=np.int16), where=machine.morph > 0)
        np.minimum.accumulate(emitted[:, ::-1], axis=1, out=emitted[:, ::-1])
        last, lengths = np.empty(_WORD_BUDGET, np.int64), np.empty(_WORD_BUDGET, np.int64)
        probabilities, tables = np.empty(_WORD_BUDGET), (machine.delta, machine.morph)
        size = _list_words(
            *tables, machine.stationary, emitted, length, last, lengths, probabilities
        )
        columns = (column[:size].copy() for column in (last, lengths, probabilities))
        return None if size < 0 else cls._make((*columns, length, machine.alphabet))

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
        return Distance(words.excess(machine.delta, machine.morph, machine.stationary), self.length)

    def excess(self, delta: Ints, morph: Floats, stationary: Floats, most: float = 2.0) -> float:
        """d to a machine's bare tables. The sum only grows, so it stops once it reaches `most`."""
        tables = readonly(delta), readonly(morph), readonly(stationary)
        words = self.symbols, self.lengths, self.probabilities
        return excess_of(*tables, *words, self.length, 0.5**self.length, most)


def _longest_that_may_fit(machine: Machine, length: int) -> int:
    """A length, up to `length`, beyond which the words are sure to overrun the budget.

    The paths from one state spell different words. So at least as many words begin with a symbol as
    there are paths from any one state that it leads to; in a first-order chain, exactly as many.
    """
    rows, codes = np.nonzero(machine.morph)
    targets, is_used = machine.delta[rows, codes], machine.stationary[rows] > 0
    paths, n_words = np.ones(len(rows)), 0.0
    for fitting in range(length):
        by_symbol = np.zeros(len(machine.alphabet))
        np.maximum.at(by_symbol, codes[is_used], paths[is_used])
        n_words += by_symbol.sum()
        if n_words > _WORD_BUDGET:
            return fitting
        paths = np.bincount(rows, paths)[targets].astype(np.float64)
    return length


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
    """d between two machines. Unless every word over the alphabet fits the budget, it walks those
    of the side that reaches further."""
    n_words = sum(len(a.alphabet) ** n for n in range(1, length + 1))
    if n_words <= _WORD_BUDGET and n_words * max(a.n_states, b.n_states) <= _MOST_PRODUCTS:
        ours, theirs = (_every_word(machine, a.alphabet, length) for machine in (a, b))
        excess = (np.maximum(p - q, 0).sum() for p, q in zip(ours, theirs, strict=True))
        return Distance(float(sum(part / 2**n for n, part in enumerate(excess, 1))), length)
    words = WordTree.of_machine(a, length)
    may_reach_further = words.length < _longest_that_may_fit(b, length)
    if may_reach_further and WordTree._listed(b, words.length + 1) is not None:
        return WordTree.of_machine(b, length).distance(a)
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


@kernel
def _begin(stationary: Floats, length: int) -> tuple[Any, ...]:
    """Room for the states that each prefix of a word leaves possible, and the empty word's."""
    n = len(stationary)
    states, weights = np.empty((length + 1, n), np.int64), np.empty((length + 1, n))
    sizes, slots = np.zeros(length + 1, np.int64), np.zeros(n, np.int64)
    for state in range(n):
        states[0, state], weights[0, state] = state, stationary[state]
    sizes[0] = n
    return states, weights, sizes, slots


@kernel
def _extend(
    delta: Ints,
    morph: Floats,
    states: Array,
    weights: Floats,
    sizes: Ints,
    slots: Ints,
    level: int,
    symbol: int,
) -> float:
    """Follow `symbol` from the prefix one shorter than `level`; return the word's probability."""
    size, total = 0, 0.0
    for i in range(sizes[level - 1] if symbol >= 0 else 0):
        source = states[level - 1, i]
        weight = weights[level - 1, i] * morph[source, symbol]
        if weight > 0:
            target = delta[source, symbol]
            slot = slots[target]
            if slot < size and states[level, slot] == target:
                weights[level, slot] += weight
            else:
                slots[target], states[level, size], weights[level, size] = size, target, weight
                size += 1
            total += weight
    sizes[level] = size
    return total


def _left_possible(delta: Ints, length: int) -> int:
    """About how many states a word leaves possible: those that one symbol does, repeated."""
    moves, states = delta[:, (delta >= 0).sum(axis=0).argmax()], np.arange(len(delta))
    for _ in range(length):
        states = np.flatnonzero(np.bincount(moves[states] + 1)[1:])
    return len(states)


def _steps_to_walk(delta: Ints, morph: Floats, stationary: Floats, words: Ints, *_: Any) -> int:
    """Each symbol starts from every state, and a longer word from those left possible."""
    return delta.size + (3 + _left_possible(delta, LENGTH)) * len(words)


@kernel(steps=_steps_to_walk)
def excess_of(
    delta: Ints,
    morph: Floats,
    stationary: Floats,
    symbols: Ints,
    lengths: Ints,
    probabilities: Floats,
    length: int,
    last_weight: float,
    most: float,
) -> float:
    """The sum for d, in which the words of the full `length` have `last_weight`."""
    states, weights, sizes, slots = _begin(stationary, length)
    total = 0.0
    for word in range(len(symbols)):
        level = lengths[word]
        own = _extend(delta, morph, states, weights, sizes, slots, level, symbols[word])
        weight = last_weight if level == length else 1 / (1 << level)
        total += max(probabilities[word] - own, 0.0) * weight
        if total >= most:
            break
    return total


def _steps_to_list(
    delta: Ints, morph: Floats, _: Floats, __: Array, length: int, *room: Any
) -> int:
    paths = np.ones(len(delta))
    for _level in range(length):
        paths = (paths[delta] * (morph > 0)).sum(axis=1)
    return delta.size + (6 + 2 * _left_possible(delta, length)) * int(
        min(paths.max(), _WORD_BUDGET)
    )


@kernel(steps=_steps_to_list)
def _list_words(
    delta: Ints,
    morph: Floats,
    stationary: Floats,
    emitted: Array,
    length: int,
    symbols: Ints,
    lengths: Ints,
    probabilities: Floats,
) -> int:
    """Write a machine's words and return their number, or -1 if they do not fit.

    `emitted[q, s]` is the first symbol from s on that q emits, so a large alphabet costs nothing.
    """
    states, weights, sizes, slots = _begin(stationary, length)
    tried = np.zeros(length + 2, np.int64)
    level, size = ZERO + 1, 0
    while level > 0:
        symbol = delta.shape[1]
        for i in range(sizes[level - 1] if level <= length else 0):
            symbol = min(symbol, np.int64(emitted[states[level - 1, i], tried[level]]))
        if symbol == delta.shape[1]:
            level -= 1
            continue
        tried[level] = symbol + 1
        probability = _extend(delta, morph, states, weights, sizes, slots, level, symbol)
        if probability > 0:
            if size == len(symbols):
                return -1
            symbols[size], lengths[size], probabilities[size] = symbol, level, probability
            size, level = size + 1, level + 1
            tried[level] = 0
    return size
