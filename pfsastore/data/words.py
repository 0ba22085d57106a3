"""Count words: the one pass over the data that learning and the metric d make."""

from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pfsastore import progress
from pfsastore.arrays import Array, Ints, readonly
from pfsastore.compiled import POSITIVE, kernel
from pfsastore.data.symbols import GAP, Shard, Symbols
from pfsastore.errors import LimitError
from pfsastore.threads import spread

MAX_WORDS = 3_000_000  # their table then takes about 200 MB
_NO_END = -9  # no code, and neither GAP nor UNKNOWN
_SHARD = 1 << 21  # some milliseconds of counting, which outweigh handing it to a thread
MIX = np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio: Knuth's multiplicative hash
_DIRECT = 1 << 19  # up to so many possible words, a cell for each is faster than a hash table
_FEW_WORDS = 8  # reading a word costs about as much as counting so many symbols again
_SHORT = 1 << 14  # so few codes take less time to count than a table takes to grow
_FIRST_BITS = 12  # the first hash table fits the processor's nearest caches


class TooManyWordsError(LimitError):
    """The table of distinct words would not fit its limit."""


class Words(NamedTuple):
    """The distinct words that end at the positions of some data, in no particular order."""

    rows: Array
    """One word a row, newest symbol first: column 0 is a symbol, and column j its j-th
    predecessor. GAP fills a row whose sequence began, or broke, too recently. A trace's past
    goes back to the END before it and no further."""
    counts: Ints
    keys: Array
    """A number for each word: exact where words fit 64 bits, else a 64-bit hash."""

    def take(self, chosen: Ints) -> "Words":
        return Words(self.rows.take(chosen, axis=0), self.counts[chosen], self.keys[chosen])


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
    """The words that begin at each position, first symbol first, with counts. One may stand twice,
    a row may go on past `length`, and one that starts with GAP is no word.

    In an unbroken stream, all but the last few begin any longer words already counted.
    """
    known = next((words for longer, words in symbols.counted.items() if longer >= length), None)
    plain = not symbols.traces and symbols.weights is None
    if known is None or not plain or known.counts.sum() < len(symbols):
        words = count_words(symbols.backwards(), length)
        return words.rows, words.counts
    longer = known.rows.shape[1]
    end = np.append(symbols.codes[-longer:], np.full(longer, GAP, known.rows.dtype))
    last = sliding_window_view(end, longer)[-longer:-1]
    rows = known.rows.ravel()[::-1].reshape(-1, longer)  # each row backwards, in one sweep
    return np.vstack([rows, last]), np.append(known.counts[::-1], np.ones(len(last), np.int64))


def sort_order(rows: Array, first: int, stop: int, n_symbols: int) -> Ints:
    """The order of rows by their columns from `first` to `stop`, with GAP before any symbol.

    Sorting plain numbers is fastest, so a key holds as many columns as fit beside the row's place.
    Rows that tie go on to further columns.
    """
    return _refined(
        rows, np.arange(len(rows)), np.zeros(len(rows), np.int64), first, stop, n_symbols
    )


def _refined(rows: Array, chosen: Ints, keys: Ints, first: int, stop: int, n_symbols: int) -> Ints:
    """The `chosen` rows in order of their rising `keys`, and then of these columns."""
    width, place_bits = n_symbols.bit_length(), len(chosen).bit_length()
    until = min(first + (63 - place_bits - int(keys[-1:].sum()).bit_length()) // width, stop)
    _extend_keys(rows, chosen, first, until, width, place_bits, keys)
    falls = np.count_nonzero(keys[1:] < keys[:-1])  # few runs are merged faster than sorted
    keys.sort(kind="stable" if 64 * min(falls, len(keys) - falls) < len(keys) else None)
    order = chosen.take(keys & (1 << place_bits) - 1)
    if until < stop and len(order):
        opens = np.diff(keys >> place_bits, prepend=-1, append=-1) != 0
        tied = ~(opens[:-1] & opens[1:])
        order[tied] = _refined(rows, order[tied], opens[:-1][tied].cumsum(), until, stop, n_symbols)
    return order


@kernel(steps=lambda rows, chosen, first, stop, *_: len(chosen) * (stop - first) // 4, views=True)
def _extend_keys(
    rows: Array, chosen: Ints, first: int, stop: int, width: int, place_bits: int, keys: Ints
) -> None:
    for place in range(len(chosen)):
        key, row = keys[place], chosen[place]
        for column in range(max(first, 0), stop):
            key = key << (width & 63) | rows[row, column] + 1
        keys[place] = key << place_bits | place


def end_code(symbols: Symbols) -> int:
    """The code of END, or for a stream a number that is no code."""
    return len(symbols.alphabet) - 1 if symbols.traces else _NO_END


def _count_shard(length: int, n_symbols: int, end: int, shard: Shard) -> Words:
    """Count the words that end in the shard, by a rolling key."""
    codes, past, weights = shard
    if past < length:  # the data begins here, as if after a break
        lead = np.full(length, GAP if end == _NO_END else end, codes.dtype)
        codes, past = np.concatenate([lead, codes]), past + length
        weights = np.concatenate([weights[:1].repeat(length), weights])
    codes = readonly(codes)
    # With digits from 1 to n, words of all lengths have different numbers in base n, below this:
    n_keys = sum(n_symbols**power for power in range(length + 1))
    if n_keys <= min(8 * len(codes), _DIRECT) and not len(weights):
        table = np.zeros(2 * n_keys, np.int32)
        _count_directly(codes, past, length, end, n_symbols, table)
        keys = np.flatnonzero(table.view(np.int64) != 0)
        counts, places = table.reshape(-1, 2).take(keys, axis=0).T.astype(np.int64, order="C")
    else:
        base = n_symbols if n_keys < 2**64 else int(MIX)
        keys, counts, places = _hashed(Shard(codes, past, weights), length, end, base)
    rows = np.empty((len(keys), length), codes.dtype)
    _spell(codes, places, end, rows)
    return Words(rows, counts, keys.view(np.uint64))


def _hashed(shard: Shard, length: int, end: int, base: int) -> tuple[Array, Ints, Ints]:
    """The key, the count and one position of each word, from an open hash table that grows."""
    rolling, n = np.array([base, pow(base, length, 2**64), 0, 0], np.uint64), len(shard.codes)
    found = np.empty(0, np.uint64), np.empty(0, np.int64), np.empty(0, np.int64)
    bits, t = (2 * n).bit_length() if n <= _SHORT else _FIRST_BITS, 0
    while t < n:
        table, where = np.zeros(2 << bits, np.uint64), np.empty(1 << bits, np.int32)
        t = _fill(*shard, t, length, end, rolling, *found, table, where)
        used = np.flatnonzero(table[1::2] != 0)
        found = table[2 * used], table[2 * used + 1].view(np.int64), where[used].astype(np.int64)
        _check(len(used), length)
        bits += 3 if bits < 18 else 1
    return found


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
    joined = Words(*map(np.concatenate, zip(*parts, strict=True)))
    order = np.argsort(joined.keys)
    first = np.flatnonzero(np.diff(joined.keys[order], prepend=~joined.keys[order[:1]]))
    _check(len(first), joined.rows.shape[1])
    return joined.take(order[first])._replace(counts=np.add.reduceat(joined.counts[order], first))


@kernel(steps=lambda codes, past, weights, start, *_: 0 if start else 2 * len(codes))
def _fill(
    codes: Array,
    past: int,
    weights: Ints,
    start: int,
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

    A slot is a key and its count in `table`, and one position of the word in `where`. `rolling`
    holds the base of the keys, its power for the oldest symbol, and between calls the last key and
    the number of symbols since a break.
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
    for t in range(start, len(codes)):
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


@kernel(steps=lambda codes, *_: len(codes), views=True)
def _count_directly(
    codes: Array, past: int, length: int, end: int, base: int, table: Array
) -> None:
    """As `_fill`, where `table` has two cells for every key: its count and a position."""
    key, run, oldest, t, last = 0, 0, base**length, 0, len(codes) - 1
    while t <= last:
        # The commonest case has a loop of its own: a whole word follows a whole word.
        while t < (last if run >= length and t >= past else 0):
            code = codes[t & POSITIVE]
            if code < 0 or code == end:
                break
            key = key * base + (code + 1 - (codes[(t - length) & POSITIVE] + 1) * oldest)
            cell = 2 * key & POSITIVE
            table[cell], table[cell + 1], t = table[cell] + 1, t, t + 1
        leaving = (codes[t - length] + 1) * oldest if run >= length else 0
        key, run = key * base + codes[t] + 1 - leaving, run + 1
        if codes[t] >= 0 and t >= past:
            table[2 * key], table[2 * key + 1] = table[2 * key] + 1, t
        if codes[t] < 0 or codes[t] == end:
            key, run = (0, 0) if codes[t] < 0 else (end + 1, 1)
        t += 1


@kernel(steps=lambda *args: args[-1].size // 4, views=True)
def _spell(codes: Array, places: Ints, end: int, rows: Array) -> None:
    """Write the words that end at these places, newest symbol first."""
    for word in range(len(places)):
        place, known = places[word], rows.shape[1]
        for back in range(rows.shape[1]):
            code = rows[word, back] = codes[max(place - back, 0)]
            if code < 0 or (code == end and back > 0):
                known = back + (code == end)
                break
        for back in range(known, rows.shape[1]):
            rows[word, back] = GAP
