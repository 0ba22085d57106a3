from collections import Counter

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.linear_model import Ridge

import pfsastore as ps
from pfsastore.data.intake import as_dataset
from pfsastore.learning.discriminant import WordRidge, sharpness, word_shares

RNG = np.random.default_rng(0)
ROWS = [RNG.normal(size=30 + i).cumsum() for i in range(12)]
BANK = ps.learn(ROWS).model.bank


def test_word_shares_are_those_counted_by_hand():
    member, expected = BANK["0/curvature/2"], []
    for row in ROWS:
        means = (row[1:] + row[:-1]) / 2
        bends = means[4:] - 2 * means[2:-2] + means[:-4]
        codes = np.searchsorted(member.symbolizer.edges, bends, "right")
        counts = [
            Counter(tuple(codes[t : t + 2 * n + 1 : 2]) for t in range(len(codes) - 2 * n))
            for n in range(3)
        ]
        expected.append(sorted(c / one.total() / 2**0.5 for one in counts for c in one.values()))
    found = word_shares({"one": member}, as_dataset(ROWS)).toarray() ** 2
    for row, shares in zip(found, expected, strict=True):
        assert np.sort(row[row > 0]) == pytest.approx(shares)


def test_left_out_scores_have_not_seen_their_rows():
    labels, shares = np.arange(12) % 2, word_shares(BANK, as_dataset(ROWS)).toarray()
    ridge = WordRidge(BANK, as_dataset(ROWS), labels)
    without = Ridge(ridge.penalty).fit(shares[1:], 2.0 * labels[1:] - 1)
    assert ridge.left_out[0, 1] == pytest.approx(without.predict(shares[:1])[0], abs=1e-4)


def test_sharpness_undoes_a_known_exaggeration():
    logits = RNG.normal(size=(5000, 3))
    labels = np.array([RNG.choice(3, p=chances) for chances in softmax(logits, axis=1)])
    assert sharpness(40 * logits, labels) == pytest.approx(1 / 40, rel=0.1)
