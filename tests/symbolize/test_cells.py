import json

import numpy as np
import pytest

import pfsastore as ps
from pfsastore.symbolize.kinds import from_record


@pytest.mark.parametrize("k", [2, 5, 200])
def test_cells_match_numpy(k):
    signal = np.random.default_rng(k).normal(size=k * 400)
    assert (np.bincount(ps.Quantile(k).fit(signal).transform(signal)) == 400).all()
    uniform = ps.Uniform(k).fit(signal)
    assert (np.bincount(uniform.transform(signal)) == np.histogram(signal, k)[0]).all()
    assert from_record(json.loads(json.dumps(uniform.to_record()))) == uniform


@pytest.mark.parametrize("seed", range(30))
def test_ties_never_leave_a_cell_empty(seed):
    rng = np.random.default_rng(seed)
    signal = rng.choice(rng.normal(size=8), 300, p=rng.dirichlet([0.3] * 8))
    cells = ps.Quantile(4).fit(signal)
    assert cells.n_symbols == min(4, len(set(signal)))
    assert set(cells.transform(signal)) == set(range(cells.n_symbols))


def test_a_heavy_tie_leaves_the_rest_equal_shares():
    signal = np.concatenate([np.zeros(910), np.arange(1.0, 91)])
    assert np.bincount(ps.Quantile(4).fit(signal).transform(signal)).tolist() == [910, 30, 30, 30]


@pytest.mark.parametrize("kind", [ps.Quantile, ps.Uniform])
def test_constant_extreme_and_missing_values(kind):
    assert kind(4).fit([2.5] * 10).transform([1.0, 2.5, 9.0]).tolist() == [0, 0, 0]
    cells = kind(2).fit([-1e308, np.nan, np.inf, 1e308])
    assert cells.transform([-np.inf, np.nan, 5.0]).tolist() == [0, None, 1]
    assert ps.learn([2.5] * 50, symbolizer=kind(4)).machine.n_states == 1


def test_learn_leaves_a_fitted_symbolizer_alone():
    unfitted, signal = ps.Quantile(2), np.arange(10.0)
    fitted = unfitted.fit(signal)
    assert not unfitted.fitted
    assert ps.learn(signal + 100, symbolizer=fitted).model.symbolizer.edges.tolist() == [4.5]
    assert fitted == ps.Edges([4.5])


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: ps.Edges([2, 1]), "rising"),
        (lambda: ps.Edges(3), "list"),
        (lambda: ps.Quantile(0), "at least 1"),
        (lambda: ps.Quantile(2).transform([1.0]), "not fitted"),
        (lambda: ps.Quantile(2).fit("abc"), "text"),
        (lambda: ps.Quantile(2).fit(np.ones((5, 2))), "one channel"),
    ],
)
def test_misuse_is_named(call, words):
    with pytest.raises(ps.PfsaError, match=words):
        call()
