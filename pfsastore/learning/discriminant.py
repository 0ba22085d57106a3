"""Tell classes of signals apart by the words that a bank's members read in them."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax
from sklearn.linear_model import Ridge, RidgeCV

from pfsastore.arrays import Floats, Ints
from pfsastore.data.dataset import Dataset
from pfsastore.data.symbols import GAP, Symbols
from pfsastore.model.bank_reading import filter_of
from pfsastore.model.classify import in_phases
from pfsastore.model.model import Model

_WORD = 3  # symbols; of eight cells that makes 512 words, more than a short signal can fill
_PENALTIES = np.logspace(-3, 1, 9)  # times the total variance: from interpolating to class means
_CROSS_VALIDATED = 1500  # rows; leaving each out takes a time that grows with their cube


def word_shares(bank: Mapping[str, Model], dataset: Dataset) -> Any:
    """A sparse row for each sequence: the root of each word's share, for each member.

    Distances between such rows are Hellinger's. A coarser member has fewer independent symbols, so
    its shares weigh less. Levels are read at the finest scale alone, or one offset of a sensor
    would count again at every scale.
    """
    filters = {name: filter_of(member) for name, member in bank.items()}
    filters = {name: f for name, f in filters.items() if f.scale == 1 or not f.is_level}
    blocks = [
        sparse.csr_array(np.sqrt(shares / np.sqrt(filters[name].scale)))
        for name, chains in in_phases(filters, dataset)
        for shares in _shares(chains)
    ]
    return sparse.hstack(blocks, "csr")


def _shares(chains: list[Symbols]) -> Iterator[Floats]:
    """For each length of word, a table of sequences by words."""
    n, k = len(chains[0].starts), len(chains[0].alphabet)
    codes = np.concatenate([np.append(chain.codes, GAP) for chain in chains]).astype(np.int64)
    rows = np.concatenate([np.append(np.arange(n).repeat(chain.lengths), 0) for chain in chains])
    words, whole = rows, np.ones(len(codes), bool)  # a word's first digit is its sequence
    for length in range(1, _WORD + 1):
        newest = np.roll(codes, 1 - length)
        words, whole = words * k + newest, whole & (newest != GAP)
        counts = np.bincount(words[whole], minlength=n * k**length).reshape(n, -1)
        yield counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)


class WordRidge:
    """Ridge regression of each class against the rest, on word shares.

    `left_out` has the scores of the training rows `checked`, each from a fit without it.
    """

    def __init__(self, bank: Mapping[str, Model], dataset: Dataset, labels: Ints) -> None:
        self._bank, shares = bank, word_shares(bank, dataset)
        targets = np.where(labels[:, None] == np.arange(labels.max() + 1), 1.0, -1.0)
        variance = (shares.data**2).sum() / len(labels) - (shares.mean(axis=0) ** 2).sum()
        self.checked = np.sort(np.random.default_rng(0).permutation(len(labels))[:_CROSS_VALIDATED])
        penalties = _PENALTIES * max(variance, 1e-9)
        # With a `scoring`, the results that are kept are predictions, not squared errors.
        ridge = RidgeCV(penalties, scoring="neg_mean_squared_error", store_cv_results=True)
        ridge.fit(shares[self.checked], targets[self.checked])
        self.left_out = ridge.cv_results_[..., np.abs(penalties - ridge.alpha_).argmin()]
        self.penalty = ridge.alpha_
        if len(self.checked) < len(labels):
            ridge = Ridge(self.penalty).fit(shares, targets)
        self._weights, self._intercepts = ridge.coef_.T, ridge.intercept_

    def scores(self, dataset: Dataset) -> Floats:
        return np.asarray(word_shares(self._bank, dataset) @ self._weights + self._intercepts)


def sharpness(scores: Floats, labels: Ints) -> float:
    """The factor that makes held-out scores the likeliest log probabilities (temperature scaling).

    As in Platt's method, each label is taken to be wrong once in n + 2 times, so that n rows
    without a mistake do not give certainty.
    """
    (n, k), spread = scores.shape, float(np.ptp(scores, axis=1).mean()) or 1.0
    targets = np.where(labels[:, None] == np.arange(k), n + 1, 1 / max(k - 1, 1)) / (n + 2)

    def loss(power: float) -> float:
        return -float((targets * log_softmax(scores / spread * np.exp(power), axis=1)).sum())

    return float(np.exp(minimize_scalar(loss, bounds=(-5, 10)).x) / spread)
