import itertools
import math

import numpy as np
import pytest

import pfsastore as ps
from tests.sources import chain, even, example1, random_machine


def word_probability(machine, word):
    total = 0.0
    for state, weight in enumerate(machine.stationary):
        for symbol in word:
            weight, state = weight * machine.morph[state, symbol], machine.delta[state, symbol]
        total += weight
    return total


@pytest.mark.parametrize("seed", range(12))
def test_forecasts_are_sums_over_all_words(seed):
    machine = random_machine(np.random.default_rng(seed), 5, 3)
    history = machine.sample(seed % 4, seed).tolist()
    expected, first_change = np.zeros((4, 3)), np.zeros(5)
    for word in itertools.product(range(3), repeat=4):
        chance = word_probability(machine, [*history, *word]) / word_probability(machine, history)
        expected[range(4), word] += chance
        first_change[next((i for i, s in enumerate(word) if [s] != history[-1:]), 4)] += chance
    model = ps.Model(machine)
    assert np.allclose(model.forecast(history, 4), expected)
    if history:
        stay = model.next_change(history, 4)
        assert np.allclose(stay.probabilities, first_change[: len(stay.joint)])
        assert stay.beyond == pytest.approx(first_change[4])


def test_paths_agree_with_the_exact_forecast():
    model, history = ps.Model(example1()), [1]
    paths = model.sample_paths(history, 5, n=4000)
    shares = (paths[..., None] == np.arange(3)).mean(axis=0)
    assert np.allclose(shares, model.forecast(history, 5), atol=0.03)
    assert np.array_equal(paths, model.sample_paths(history, 5, n=4000))
    assert not np.array_equal(paths, model.sample_paths(history, 5, n=4000, seed=1))


def test_stays_of_a_markov_chain_are_geometric():
    model = ps.Model(chain([[0.9, 0.075, 0.025], [0.5, 0.5, 0], [1, 0, 0]]))
    stay = model.durations(0)
    assert np.allclose(stay.probabilities[:50], 0.1 * 0.9 ** np.arange(50))
    assert (stay.mean, stay.median, stay.quantile(0.9)) == (pytest.approx(10), 7, 22)
    assert np.allclose(stay.next_symbols, [0, 0.75, 0.25])
    assert np.allclose(model.transition_curve(0), [[0.9, 0.075, 0.025]] * 66)
    short = model.next_change([1, 0, 0], horizon=3)
    assert (short.mean, short.median) == (pytest.approx(10), None)


def test_stays_in_the_even_process_have_even_lengths():
    assert np.allclose(ps.Model(even()).durations(1).probabilities[:4], [0, 0.5, 0, 0.25])


def test_a_stay_without_end():
    stay = ps.learn("a" * 50).model.next_change("aa")
    assert (stay.mean, stay.median, stay.beyond) == (math.inf, None, 1)


def test_a_forecast_is_not_caught_where_the_data_ended():
    rng = np.random.default_rng(0)
    model = ps.learn([*rng.integers(2, size=500), *[2] * 30], "fixed").model
    forecast = model.forecast([0, 2], 3000)
    assert forecast[-1, 2] == pytest.approx(29 / 529, abs=0.01)
    assert model.next_change([0, 2]).mean == pytest.approx(30, abs=1)
    assert np.mean(model.sample_paths([0, 2], 20, n=3000)[:, -1] == 2) == pytest.approx(
        forecast[19, 2], abs=0.03
    )
    for step, table in enumerate(model.dynamics.backwards(40)):
        assert np.allclose(table[model.machine.row("2")], forecast[step])


def test_a_trace_stays_ended():
    model = ps.learn(["ab", "abc"] * 20, "fixed", traces=True).model
    expected = [[0, 1, 0, 0], [0, 0, 0.5, 0.5], [0, 0, 0, 1], [0, 0, 0, 1]]
    assert model.forecast("a", 4).tolist() == model.forecast(["a"], 4).tolist() == expected
    assert model.forecast([], 1).tolist() == [[1, 0, 0, 0]]
    paths = {tuple(path) for path in model.sample_paths(["a", "b"], 3)}
    assert paths == {("c", ps.END, ps.END), (ps.END,) * 3}


def test_steps_of_a_jump_model_are_jumps():
    model = ps.learn("aaabbcccc" * 20, "jump").model
    assert model.forecast("aaaabb", 2).tolist() == [[0, 0, 1], [1, 0, 0]]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.forecast([0], 0), "horizon"),
        (lambda m: m.forecast([0], 10**9), "limit"),
        (lambda m: m.sample_paths([0], 10**5, n=10**5), "limit"),
        (lambda m: m.forecast([[0, 1], [1]], 1), "2 sequences"),
        (lambda m: m.forecast("011", 1), "keep their type"),
        (lambda m: m.forecast("xyz", 1), "no symbol that the model knows"),
        (lambda m: m.next_change([0, None]), "no stay is under way"),
        (lambda m: m.durations(7), "no stays in 7"),
        (lambda m: m.forecast_values([0], 1), "no units"),
    ],
)
def test_bad_requests(call, message):
    with pytest.raises(ps.PfsaError, match=message):
        call(ps.Model(even()))


def test_a_history_shorter_than_the_window():
    model = ps.learn(np.sin(np.arange(500.0)), symbolizer=ps.Sax(3, segment=10)).model
    with pytest.raises(ps.PfsaError, match="shorter than the window"):
        model.forecast([0.1] * 9, 1)
