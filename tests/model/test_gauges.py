from itertools import groupby, pairwise

import numpy as np
import pytest
from scipy.stats import binom

from pfsastore.model.anomaly import usual
from pfsastore.model.anomaly.gauges import Band, Means, Repeats
from pfsastore.model.anomaly.thresholds import chernoff
from pfsastore.model.anomaly.watcher import within


def in_pieces(gauge, values, breaks, rng):
    cuts = np.unique([0, len(values), *rng.integers(len(values), size=12)])
    parts = [
        [reading.scores for reading in gauge.feed(values[a:b], within(breaks, a, b))]
        for a, b in pairwise(cuts)
    ]
    return np.concatenate(parts, axis=1)


def start_of(t, breaks):
    return max([0, *breaks[breaks <= t]])


@pytest.mark.parametrize("seed", range(5))
def test_means_match_a_naive_window(seed):
    rng = np.random.default_rng(seed)
    values, breaks = rng.normal(1, 2, 300), np.unique(rng.integers(1, 300, size=seed))
    values[rng.random(300) < 0.1] = np.nan
    bands = [Band("level", 7, 1.2, 3.0), Band("level", 40, 0.9, -1.0)]
    held = np.nan_to_num(values.clip(-3, 4), nan=1.0) - 1
    expected = [
        [
            max(0, (1 + held[max(t - w + 1, start_of(t, breaks)) : t + 1].sum() / w - z) / (f - z))
            for t in range(300)
        ]
        for _, w, z, f, _ in bands
    ]
    found = in_pieces(Means(bands, 1.0, (-3, 4)), values, breaks, rng)
    np.testing.assert_allclose(found, expected, atol=1e-8)


@pytest.mark.parametrize("seed", range(5))
def test_repeats_match_a_naive_count(seed):
    rng = np.random.default_rng(seed)
    values = np.repeat(rng.choice([0, 1, np.nan], 60), 5)
    breaks, length, expected = np.unique(rng.integers(1, 300, size=seed)), 0, []
    for t, value in enumerate(values):
        length = length + 1 if t > start_of(t, breaks) and value == values[t - 1] else 1
        expected.append((length - 1) / (20 if value == 0 else 10))
    assert in_pieces(Repeats("stuck", 0.0, 21, 11), values, breaks, rng).tolist() == [expected]


@pytest.mark.parametrize("step", [1, 3, 50])
def test_probes_find_the_runs_that_hold_them(step):
    values = np.repeat(*np.random.default_rng(step).integers(1, [[4], [20]], size=(2, 100)))
    edges = np.cumsum([0, *(len(list(run)) for _, run in groupby(values))])
    expected = [(a, b - a) for a, b in pairwise(edges) if any(t % step == 0 for t in range(a, b))]
    assert list(zip(*usual._probe_runs(values, step), strict=True)) == expected


@pytest.mark.parametrize(("window", "p"), [(64, 0.5), (256, 0.1), (1024, 0.001)])
def test_chernoff_bounds_the_binomial_tail_closely(window, p):
    total = window * chernoff(np.array([0.0, 1.0]), np.array([1 - p, p]), window)
    assert 1e-10 < binom.sf(total, window, p) < 1e-7
