"""Count words: the one pass over the data that learning and the metric d make."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from pfsastore import progress
from pfsastore.arrays import Array, Ints, readonly
from pfsastore.compiled import ZERO, kernel
from pfsastore.data.symbols import GAP, Symbols
from pfsastore.errors import LimitError
from pfsastore.threads import spread

MAX_WORDS = 3_000_000
_NO_END = -9
_SHARD = 1 << 21
_MIX = np.uint64(0x9E3779B97F4A7C15)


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
        return _sum(held)


def end_code(symbols: Symbols) -> int:
    """The code of END, or for a stream a number that is no code."""
    return len(symbols.alphabet) - 1 if symbols.traces else _NO_END


def _count_shard(length: int, n_symbols: int, end: int, shard: tuple[Array, int]) -> Words:
    """Count the words that end in `codes[past:]`."""
    codes, past = shard
    if past < length:  # the data begins here, as if after a break
        codes = np.concatenate([np.array([GAP if end == _NO_END else end], codes.dtype), codes])
        past += 1
    base = n_symbols + 1 if (n_symbols + 1) ** length < 2**64 else int(_MIX)
    oldest = np.uint64(pow(base, length, 2**64))
    codes = readonly(codes)
    keys, counts, places = _count(codes, past, length, end, np.uint64(base), oldest, MAX_WORDS)
    _check(len(keys), length)
    return Words(_spell(codes, places, length, end), counts, keys)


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


@kernel
def _count(
    codes: Array, past: int, length: int, end: int, base: np.uint64, oldest: np.uint64, most: int
) -> tuple[Array, Ints, Ints]:
    """Key, count and one position of each word, by a rolling key and an open hash table.

    It stops early once there are more than `most` words.
    """
    bits = ZERO + 12
    table = np.zeros((1 << bits, 2), np.uint64)  # key, then position << 32 | count
    key = np.uint64(0)
    run = size = t = ZERO
    while t < len(codes) and size <= most:
        t, key, run, size = _fill(
            codes, t, past, length, end, base, oldest, table, bits, key, run, size
        )
        if t < len(codes) and size <= most:
            bits += 2 if bits < 22 else 1
            table = _grown(table, bits)
    keys, counts = np.empty(size, np.uint64), np.empty(size, np.int64)
    places = np.empty(size, np.int64)
    size = 0
    for slot in range(len(table)):
        if table[slot, 1]:
            packed = np.int64(table[slot, 1])
            keys[size], counts[size], places[size] = (
                table[slot, 0],
                packed & 0xFFFFFFFF,
                packed >> 32,
            )
            size += 1
    return keys, counts, places


@kernel
def _fill(
    codes: Array,
    start: int,
    past: int,
    length: int,
    end: int,
    base: np.uint64,
    oldest: np.uint64,
    table: Array,
    bits: int,
    key: np.uint64,
    run: int,
    size: int,
) -> tuple[int, np.uint64, int, int]:
    """Count from `start` until the data ends or the table is too full to stay fast."""
    # Unsigned, flat indices spare the checks for negative ones and the strides.
    shift, mask, one = np.uint64(64 - bits), np.uint64(table.size - 1), np.uint64(1)
    cells, room = table.reshape(-1), len(table) // (16 if bits <= 14 else 2)
    for t in range(start, len(codes)):
        code = codes[np.uint64(t)]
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
        slot = (word * _MIX) >> shift << one
        while cells[slot] != word and cells[slot + one]:
            slot = (slot + one + one) & mask
        if cells[slot + one]:
            cells[slot + one] += one
            continue
        cells[slot], cells[slot + one], size = word, np.uint64((t << 32) + 1), size + 1
        if size > room:
            return t + 1, key, run, size
    return len(codes), key, run, size


@kernel
def _grown(table: Array, bits: int) -> Array:
    grown = np.zeros((1 << bits, 2), np.uint64)
    for old in range(len(table)):
        if table[old, 1]:
            slot = np.int64((table[old, 0] * _MIX) >> np.uint64(64 - bits))
            while grown[slot, 1]:
                slot = (slot + 1) & (len(grown) - 1)
            grown[slot, 0], grown[slot, 1] = table[old, 0], table[old, 1]
    return grown


@kernel
def _spell(codes: Array, places: Ints, length: int, end: int) -> Array:
    rows = np.empty((len(places), length), codes.dtype)
    for row in range(len(places)):
        known = True
        for back in range(length):
            code = codes[places[row] - back] if known else GAP
            rows[row, back] = max(code, GAP)
            known = code >= 0 and (code != end or back == 0)
    return rows
