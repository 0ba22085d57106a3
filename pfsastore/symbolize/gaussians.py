"""A mixture of full-covariance Gaussians, and expectation maximisation for it.

The rounds are those of scikit-learn's `GaussianMixture`. They are taken here so that each shows
progress, and so that a class skips the rows that it has no share in, which in many dimensions are
nearly all the others.
"""

from typing import Self

import numpy as np

from pfsastore import progress
from pfsastore.arrays import Array, Floats, spans

RIDGE = 1e-6  # added to each variance; a normalized window has one dimension without any
_TOLERANCE = 1e-3  # nats for each number of a row, up to ten of them
_PIECE = 1 << 17  # numbers in flight, which stay in the processor's cache
_NO_SHARE = 1e-20  # so small a share of a row is lost in rounding


class Gaussians:
    """`whiteners` has for each class the triangular W for which W W' is its inverse covariance."""

    def __init__(self, weights: Floats, means: Floats, whiteners: Floats) -> None:
        self.weights, self.means, self.whiteners = weights, means, whiteners
        self._shifts = means[:, None] @ whiteners
        volumes = np.log(np.einsum("kdd->kd", whiteners) / np.sqrt(2 * np.pi)).sum(axis=1)
        self.heights: Floats = (np.log(weights) + volumes)[:, None]
        """ln of each class's weight times its density at its mean, as a column."""

    @classmethod
    def of(cls, rows: Floats, shares: Array, ridge: float = RIDGE) -> Self:
        """The likeliest mixture, given each class's share of each row."""
        sizes = shares.sum(axis=1) + 10 * np.finfo(float).eps
        means, covariances = shares @ rows / sizes[:, None], []
        for own, mean, size in zip(shares, means, sizes, strict=True):
            centred = rows[own > _NO_SHARE] - mean
            centred *= np.sqrt(own[own > _NO_SHARE, None] / size)
            covariances.append(centred.T @ centred + ridge * np.eye(len(mean)))
        whiteners = np.triu(np.linalg.inv(np.linalg.cholesky(covariances).swapaxes(1, 2)))
        return cls(sizes / sizes.sum(), means, whiteners)

    @property
    def covariances(self) -> Floats:
        roots = np.linalg.inv(self.whiteners)
        return np.asarray(roots.swapaxes(1, 2) @ roots)

    def distances(self, rows: Floats) -> Floats:
        """Classes by rows: the squared Mahalanobis distances."""
        found = np.empty((len(self.means), len(rows)))
        for start, stop in spans(len(rows), max(_PIECE // self.means.size, 256)):
            white = rows[start:stop] @ self.whiteners
            white -= self._shifts
            np.einsum("knd,knd->kn", white, white, out=found[:, start:stop])
        return found

    def joint(self, rows: Floats) -> Floats:
        """Classes by rows: ln of the class's weight times its density."""
        return self.heights - self.distances(rows) / 2

    def expected(self, rows: Floats) -> tuple[Floats, float]:
        """Each class's share of each row, and the mean ln density of a row."""
        joint = self.joint(rows)
        shares = np.exp(joint - (most := joint.max(axis=0)))
        totals = shares.sum(axis=0)
        return shares / totals, float(np.mean(most + np.log(totals)))

    def improved(self, rows: Floats, rounds: int, ridge: float = RIDGE) -> Self:
        """After up to so many rounds. One that is still improving is a sound partition too."""
        mixture, before = self, -np.inf
        with progress.task(f"Fitting a mixture of {len(self.means)}", rounds) as advance:
            for _ in range(rounds):
                shares, likelihood = mixture.expected(rows)
                mixture = self.of(rows, shares, ridge)
                if abs(likelihood - before) < _TOLERANCE * min(rows.shape[1], 10):
                    break
                before = likelihood
                advance(1)
        return mixture
