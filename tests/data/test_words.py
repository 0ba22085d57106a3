from collections import Counter

import numpy as np
import pytest

from pfsastore.data import words
from pfsastore.data.alphabet import END
from pfsastore.data.symbols import Symbols
from pfsastore.errors import LimitError


def naive_words(sequences, weights, length, end):
    found = Counter()
    for sequence, weight in zip(sequences, weights, strict=True):
        past = [] if end is None else [end]
        for code in sequence + past:
            if code >= 0:
                found[(code, *past, *[-1] * length)[:length]] += weight
            past = [code, *past[:length]] if code >= 0 else []
    return found


@pytest.mark.parametrize("seed", range(40))
def test_counts_match_the_twin_however_the_data_is_sharded(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    k, length, traces = rng.choice([1, 2, 5, 100]), int(rng.choice([1, 3, 9, 65])), seed % 2
    monkeypatch.setattr(words, "_SHARD", int(rng.choice([7, 100, 10_000])))
    bounds = np.sort([0, 1500, *rng.integers(1500, size=rng.choice([0, 3, 200]))])
    codes = np.where(rng.random(1500) < 0.01, -1, rng.integers(k, size=1500)).astype(np.int8)
    weights = rng.integers(1, 10**10, len(bounds) - 1) if seed % 3 else None
    symbols = Symbols.join(codes, bounds, (*range(k), *[END] * traces), weights=weights)
    found = words.count_words(symbols, length)
    sequences = [part.tolist() for part in np.split(codes, bounds[1:-1])]
    rows = list(map(tuple, found.rows.tolist()))
    assert len(set(rows)) == len(rows)
    assert dict(zip(rows, found.counts, strict=True)) == naive_words(
        sequences, symbols.weights_at(symbols.starts), length, k if traces else None
    )


@pytest.mark.parametrize("length", [1, 3, 5])
@pytest.mark.parametrize("gap", [False, True])
def test_words_ahead_are_the_same_from_words_already_counted(length, gap):
    codes = np.random.default_rng(0).integers(2, size=3000).astype(np.int8)
    codes[1000] -= gap * (codes[1000] + 1)
    symbols = Symbols.join(codes, np.array([0, 3000]), (0, 1))
    words.count_words(symbols, 5)
    assert list(symbols.counted) == [5]
    found = Counter()
    for row, count in zip(*words.words_ahead(symbols, length), strict=True):
        found[tuple(row[:length].tolist())] += count * (row[0] >= 0)
    assert +found == naive_words([codes[::-1].tolist()], [1], length, None)


@pytest.mark.parametrize("n_symbols", [1, 3, 10_000])
def test_rows_are_sorted_however_long_they_tie(n_symbols):
    rng = np.random.default_rng(n_symbols)
    rows = rng.integers(-1, n_symbols, (500, 65)) * (rng.random((500, 65)) < 0.03)
    rows = rows.astype(np.int16)
    ordered = rows[words.sort_order(rows, 1, 60, n_symbols), 1:60].tolist()
    assert ordered == sorted(rows[:, 1:60].tolist())


def test_too_many_words_are_refused(monkeypatch):
    monkeypatch.setattr(words, "_SHARD", 500)
    monkeypatch.setattr(words, "MAX_WORDS", 600)
    codes = np.random.default_rng(0).integers(4, size=2000).astype(np.int8)
    with pytest.raises(LimitError, match="smaller depth"):
        words.count_words(Symbols.join(codes, np.array([0, 2000]), (0, 1, 2, 3)), 12)
