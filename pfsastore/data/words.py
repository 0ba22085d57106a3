"""Count words: the one pass over the data that learning and the metric d make."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pfsastore import progress
from pfsastore.arrays import Array, Ints, readonly
from pfsastore.compiled import kernel
from pfsastore.data.symbols import GAP, Shard, Symbols
from pfsastore.errors import LimitError
from pfsastore.threads import spread

MAX_WORDS = 3_000_000  # their table then takes about 200 MB
_NO_END = -9  # no code, and neither GAP nor UNKNOWN
_SHARD = 1 << 21  # some milliseconds of counting, which outweigh handing it to a thread
MIX = np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio: Knuth's multiplicative hash
_DIRECT = 1 << 19  # up to so many possible words, a cell for each is faster than a hash table
_FEW_WORDS = 32  # sorting a word costs about as much as counting so many symbols again
_SHORT = 1 << 14  # so few codes take less time to count than a table takes to grow
_FIRST_BITS = 12  # the first hash table fits the processor's nearest caches


class TooManyWordsError(LimitError):
    """The table of distinct words would not fit its limit."""


@dataclass(frozen=True, eq=False)
class Words:
    """The distinct words that end at the positions of some data, in no particular order."""

    rows: Array
    """One word a row, newest symbol first: column 0 is a symbol, and column j its j-th
    predecessor. GAP fills a row whose sequence began, or broke, too recently. A trace's past
    goes back to the END before it and no further."""
    counts: Ints
    keys: Array
    """A number for each word: exact where words fit 64 bits, else a 64-bit hash."""


def count_words(symbols: Symbols, length: int) -> Words:
    """Count the words of `length` symbols, in shards. Every position but a gap has one."""
    # Adding two shards' tables costs more than counting, so long data takes longer shards.
    shards = symbols.shards(length, min(max(_SHARD, len(symbols) // 32), 8 * _SHARD))
    count = partial(_count_shard, length, len(symbols.alphabet), end_code(symbols))
    with progress.task("Counting", len(shards)) as advance:
        held: list[Words] = []
        for words in spread(count, shards, symbols.executor):
            held.append(words)
            if sum(len(part.keys) for part in held[1:]) > max(len(held[0].keys) // 2, 1 << 16):
                held = [_sum(held)]
            advance(1)
        words = _sum(held)
    if len(words.counts) * _FEW_WORDS < len(symbols):
        symbols.counted[length] = words
    return words


def words_ahead(symbols: Symbols, length: int) -> tuple[Array, Ints]:
    """The words that begin at each position, first symbol first, with counts. One may stand twice.

    In an unbroken stream, all but the last few are among any longer words already counted.
    """
    known = [words for longer, words in symbols.counted.items() if longer >= length]
    if (
        not known
        or symbols.traces
        or symbols.weights is not None
        or known[0].counts.sum() < len(symbols)
    ):
        words = count_words(symbols.backwards(), length)
        return words.rows, words.counts
    rows, counts = known[0].rows[:, length - 1 :: -1], known[0].counts
    whole, end = (
        rows[:, 0] >= 0,
        np.append(symbols.codes[-length:], np.full(length, GAP, rows.dtype)),
    )
    last = sliding_window_view(end, length)[1:length]
    return np.vstack([rows[whole], last]), np.append(counts[whole], np.ones(len(last), np.int64))


class Prefixes(NamedTuple):
    """The distinct prefixes of one length among some rows, in sorted order."""

    columns: Array
    """The sorted rows, a column a row."""
    first: Ints
    """The first of the sorted rows that has each prefix."""
    counts: Array


def prefixes(rows: Array, counts: Array) -> Iterator[Prefixes]:
    """The rows' prefixes of length 1, 2 and so on, with the counts of their rows added up."""
    order = np.lexsort(rows.T[::-1])
    columns, counts = rows.take(order, axis=0).T.copy(), counts[order]
    opens = np.arange(len(order)) == 0
    for column in columns:
        opens[1:] |= column[1:] != column[:-1]
        first = np.flatnonzero(opens)
        yield Prefixes(columns, first, np.add.reduceat(counts, first))


def end_code(symbols: Symbols) -> int:
    """The code of END, or for a stream a number that is no code."""
    return len(symbols.alphabet) - 1 if symbols.traces else _NO_END


def _count_shard(length: int, n_symbols: int, end: int, shard: Shard) -> Words:
    """Count the words that end in the shard, by a rolling key and an open hash table."""
    codes, past, weights = shard
    if past < length:  # the data begins here, as if after a break
        lead = np.full(length, GAP if end == _NO_END else end, codes.dtype)
        codes, past = np.concatenate([lead, codes]), past + length
        weights = np.concatenate([weights[:1].repeat(length), weights])
    codes = readonly(codes)
    # With digits from 1 to n, words of all lengths have different numbers in base n, below this:
    n_keys = sum(n_symbols**power for power in range(length + 1))
    base = n_symbols if n_keys < 2**64 else int(MIX)
    rolling = np.array([base, pow(base, length, 2**64), 0, 0], np.uint64)
    keys, counts, places = np.empty(0, np.uint64), np.empty(0, np.int64), np.empty(0, np.int64)
    bits, t = (2 * len(codes)).bit_length(), 0  # which is never over half full
    bits = bits if len(codes) <= _SHORT else _FIRST_BITS
    while t < len(codes):
        direct = n_keys <= min(8 * len(codes), _DIRECT)
        where = np.empty(n_keys if direct else 1 << bits, np.int32)
        table = np.zeros(len(where) * (1 if direct else 2), np.uint64)
        t = _fill(codes, weights, t, past, length, end, rolling, keys, counts, places, table, where)
        tallies = (table if direct else table[1::2]).view(np.int64)
        used = np.flatnonzero(tallies != 0)
        keys = used.view(np.uint64) if direct else table[2 * used]
        counts, places = tallies[used], where[used].astype(np.int64)
        _check(len(keys), length)
        bits += 3 if bits < 18 else 1
    rows = np.empty((len(keys), length), codes.dtype)
    _spell(codes, places, end, rows)
    return Words(rows, counts, keys)


def _check(n_words: int, length: int) -> None:
    if n_words > MAX_WORDS:
        raise TooManyWordsError(
            f"The data has more than {MAX_WORDS:,} different words of {length} symbols, "
            "which is the limit.",
            "Use a smaller depth.",
        )


def _sum(parts: list[Words]) -> Words:
    if len(parts) == 1:
        return parts[0]
    keys = np.concatenate([part.keys for part in parts])
    order = np.argsort(keys)
    first = np.flatnonzero(np.diff(keys[order], prepend=~keys[order[:1]]))
    _check(len(first), parts[0].rows.shape[1])
    counts = np.concatenate([part.counts for part in parts])[order]
    rows = np.concatenate([part.rows for part in parts])[order[first]]
    return Words(rows, np.add.reduceat(counts, first), keys[order[first]])


@kernel(steps=lambda codes, weights, start, *_: 0 if start else 2 * len(codes))
def _fill(
    codes: Array,
    weights: Ints,
    start: int,
    past: int,
    length: int,
    end: int,
    rolling: Array,
    keys: Array,
    counts: Ints,
    places: Ints,
    table: Array,
    where: Array,
) -> int:
    """Put the words so far in an empty hash table, and count on from `start` until the data ends
    or the table is too full to stay fast. Return the position reached.

    A slot is a key and its count in `table`, and one position of the word in `where`. If the two
    are equally long, the key is its own slot. `rolling` holds the base of the keys, its power for
    the oldest symbol, and between calls the last key and the number of symbols since a break.
    """
    # Unsigned, flat indices spare the checks for negative ones and the strides.
    one, shift, mask = np.uint64(1), np.uint64(64), np.uint64(len(table) - 1)
    while len(where) >> (64 - np.int64(shift)) > 1:
        shift -= one
    for i in range(len(keys)):
        slot = (keys[i] * MIX) >> shift << one
        while table[slot + one]:
            slot = (slot + one + one) & mask
        table[slot], table[slot + one], where[slot >> one] = keys[i], counts[i], places[i]
    # A collision costs a mispredicted branch, so a table that fits the cache is kept sparse.
    room = len(where) // (16 if len(where) <= 1 << 15 and len(codes) > _SHORT else 2) - len(keys)
    base, oldest, key, run = rolling[0], rolling[1], rolling[2], int(np.int64(rolling[3]))
    plain, t = len(table) == len(where) and not len(weights), start - 1
    while (t := t + 1) < len(codes):
        if plain and run >= length and t >= past:
            t, key = _fill_directly(codes, t, length, end, base, oldest, key, table, where)
        code = np.int64(codes[np.uint64(t)])
        if code < 0:
            key, run = np.uint64(0), 0
            continue
        change = np.uint64(code + 1)
        if run >= length:
            change -= np.uint64(codes[np.uint64(t - length)] + 1) * oldest
        key, run = key * base + change, run + 1
        word = key
        if code == end:
            key, run = np.uint64(code + 1), 1
        if t < past:
            continue
        weight = np.uint64(weights[np.uint64(t)]) if len(weights) else one
        if len(table) == len(where):
            table[word], where[word] = table[word] + weight, t
            continue
        slot = (word * MIX) >> shift << one
        while table[slot] != word and table[slot + one]:
            slot = (slot + one + one) & mask
        if table[slot + one]:
            table[slot + one] += weight
            continue
        table[slot], table[slot + one], where[slot >> one], room = word, weight, t, room - 1
        if room < 0:
            rolling[2], rolling[3] = key, run
            return t + 1
    return len(codes)


@kernel
def _fill_directly(
    codes: Array,
    t: int,
    length: int,
    end: int,
    base: Any,
    oldest: Any,
    key: Any,
    table: Array,
    where: Array,
) -> tuple[int, Any]:
    """The commonest case in a loop of its own: whole words of weight 1, each its own slot.

    It stops at a break or the last code, and returns that position and the key before it.
    """
    for place in range(t, len(codes) - 1):
        code = np.int64(codes[np.uint64(place)])
        if code < 0 or code == end:
            return place, key
        leaving = np.uint64(codes[np.uint64(place - length)] + 1) * oldest
        key = key * base + (np.uint64(code + 1) - leaving)
        table[key], where[key] = table[key] + np.uint64(1), place
    return len(codes) - 1, key


@kernel(steps=lambda *args: args[-1].size // 4, views=True)
def _spell(codes: Array, places: Ints, end: int, rows: Array) -> None:
    """Write the words that end at these places, newest symbol first."""
    for word in range(len(places)):
        place, known = places[word], True
        for back in range(rows.shape[1]):
            code = codes[max(place - back, 0)]
            known &= code >= 0
            rows[word, back] = code if known else GAP
            known &= code != end or back == 0
