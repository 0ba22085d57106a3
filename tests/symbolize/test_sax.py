import numpy as np
from scipy.stats import norm

import pfsastore as ps


def test_sax_matches_its_definition():
    signal = np.random.default_rng(0).normal(size=1003).cumsum()
    normal = (signal - signal.mean()) / signal.std()
    means = normal[:1000].reshape(-1, 8).mean(axis=1)
    expected = np.digitize(means, norm.ppf([0.2, 0.4, 0.6, 0.8]))
    fitted = ps.Sax(5, segment=8).fit(signal)
    assert fitted.transform(signal).tolist() == expected.tolist()
    assert fitted.positions(1003).tolist() == list(range(7, 1000, 8))


def test_the_segment_is_part_of_the_meaning():
    signal = np.sin(np.arange(100.0))
    assert ps.Sax(3, 2).fit(signal) != ps.Sax(3, 4).fit(signal)
    assert ps.Sax(3, 1).fit(signal) == ps.Edges(ps.Sax(3, 1).fit(signal).edges)
