import numpy as np
import pytest
from sklearn.mixture import GaussianMixture

from pfsastore.symbolize.gaussians import Gaussians


@pytest.mark.parametrize(("width", "k"), [(1, 2), (4, 3), (30, 2)])
def test_the_rounds_are_those_of_scikit_learn(width, k):
    rng = np.random.default_rng(width)
    rows = rng.normal(size=(600, width)) * rng.choice([1, 2, 9], (600, 1))
    start = Gaussians.of(rows, rng.integers(k, size=600) == np.arange(k)[:, None])
    peer = GaussianMixture(
        k,
        tol=1e-3 * min(width, 10),
        weights_init=start.weights,
        means_init=start.means,
        precisions_init=start.whiteners @ start.whiteners.swapaxes(1, 2),
    ).fit(rows)
    found = start.improved(rows, 100)
    assert np.allclose(found.means, peer.means_)
    assert np.allclose(found.covariances, peer.covariances_)
    assert np.allclose(found.expected(rows)[0].T, peer.predict_proba(rows))
    assert found.expected(rows)[1] == pytest.approx(peer.score(rows))
