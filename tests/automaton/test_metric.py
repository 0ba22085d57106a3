import itertools

import numpy as np
import pytest

import pfsastore as ps
from pfsastore.automaton.metric import WordTree
from tests import naive, sources


@pytest.mark.parametrize("seed", range(20))
def test_distance_matches_equation_2(seed):
    rng = np.random.default_rng(seed)
    a, b = (sources.random_machine(rng, rng.integers(1, 6), 3) for _ in range(2))
    assert ps.distance(a, b, 4) == pytest.approx(naive.distance(a, b, 4), abs=1e-12)
    assert ps.distance(b, a, 4) == pytest.approx(ps.distance(a, b, 4), abs=1e-12)
    assert ps.distance(a, a) == 0
    data = [b.sample(n, seed).tolist() for n in (200, 3, 40)]
    assert ps.distance(a, data, 4) == pytest.approx(naive.distance(a, data, 4), abs=1e-12)
    assert ps.distance(data, a, 4) == ps.distance(a, data, 4)


def test_symbols_match_by_value_and_strangers_are_furthest():
    coin, flipped = (
        ps.Machine(a, [[0, 0]], [p]) for a, p in [("ab", [0.2, 0.8]), ("ba", [0.8, 0.2])]
    )
    assert ps.distance(coin, flipped) == pytest.approx(0, abs=1e-15)
    assert ps.distance(coin, "xyz" * 10) == pytest.approx(1 - 2**-8)


def test_the_length_reached_is_reported():
    wide = sources.chain(np.full((1, 50), 0.02))
    d = ps.distance(wide, wide)
    assert (d, d.length, d.error_bound) == (0, 3, 1 / 8)
    assert ps.distance(sources.even(), [0, 1, 1]).length == 3


def test_models_with_other_symbolizers_are_not_compared():
    a, b = (ps.Model(sources.even(), ps.Edges([edge])) for edge in (0.1, 0.2))
    with pytest.raises(ps.PfsaError, match="symbolizers differ"):
        ps.distance(a, b)


def test_a_model_of_a_signal_is_compared_with_a_known_source():
    source, coin = sources.even(), sources.chain(np.full((1, 2), 0.5))
    for known in source, ps.Model(source), ps.Model(source, mode="jumps"):
        assert ps.distance(ps.Model(coin, ps.Edges([0.1])), known) == ps.distance(coin, source)


@pytest.mark.parametrize("seed", range(10))
def test_words_are_as_long_as_the_budget_allows(seed, monkeypatch):
    monkeypatch.setattr("pfsastore.automaton.metric._WORD_BUDGET", 100)
    machine = sources.random_machine(np.random.default_rng(seed), 1 + seed, 3, absent=0.4)
    words = (w for n in range(1, 7) for w in itertools.product(range(3), repeat=n))
    lengths = [len(word) for word in words if naive.word_probability(machine, word) > 0]
    assert WordTree.of_machine(machine, 6).length == (lengths[100] - 1 if lengths[100:] else 6)


@pytest.mark.parametrize("seed", range(5))
def test_the_matrix_product_and_the_walk_give_one_distance(seed):
    rng = np.random.default_rng(seed)
    a, b = (
        sources.random_machine(rng, 7, n_symbols, absent=0.3) for n_symbols in (3, 2 + seed % 3)
    )
    for length in 1, 4, 5:
        walked = WordTree.of_machine(a, length).distance(b)
        assert ps.distance(a, b, length) == pytest.approx(walked, abs=1e-14)
