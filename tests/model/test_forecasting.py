import itertools
import math

import numpy as np
import pytest

import pfsastore as ps
from tests.signals import unsmoothed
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


@pytest.mark.parametrize("tail", [10, 30, 300])
def test_a_lone_tail_is_left_once_in_as_many_steps_as_the_data_spent_there(tail):
    rng = np.random.default_rng(0)
    model = ps.learn([*rng.integers(2, size=500), *[2] * tail], "fixed").model
    stay = model.next_change([0, 2])
    assert stay.mean == pytest.approx(tail)
    assert np.allclose(stay.probabilities[:50], (1 - 1 / tail) ** np.arange(50) / tail)


def test_a_forecast_is_not_caught_where_the_data_ended():
    rng = np.random.default_rng(0)
    model = ps.learn([*rng.integers(2, size=500), *[2] * 30], "fixed").model
    scored = [[2 ** -model.surprisal([a, b])[1] for b in range(3)] for a in range(3)]
    powers = [np.linalg.matrix_power(scored, step)[2] for step in range(1, 3001)]
    forecast = model.forecast([0, 2], 3000)
    assert np.allclose(forecast, powers, rtol=1e-9, atol=0)
    assert forecast[-1, 2] < 3 * 30 / 530  # smoothing adds under two entries to the one seen
    assert np.mean(model.sample_paths([0, 2], 20, n=3000)[:, -1] == 2) == pytest.approx(
        forecast[19, 2], abs=0.03
    )
    for step, table in enumerate(model.dynamics.backwards(40)):
        assert np.allclose(table[model.machine.row("2")], forecast[step])


def test_a_trace_stays_ended():
    learnt = ps.learn(["ab", "abc"] * 20, "fixed", traces=True).model
    model = unsmoothed(learnt)
    expected = [[0, 1, 0, 0], [0, 0, 0.5, 0.5], [0, 0, 0, 1], [0, 0, 0, 1]]
    assert model.forecast("a", 4).tolist() == model.forecast(["a"], 4).tolist() == expected
    assert model.forecast([], 1).tolist() == [[1, 0, 0, 0]]
    paths = {tuple(path) for path in model.sample_paths(["a", "b"], 3)}
    assert paths == {("c", ps.END, ps.END), (ps.END,) * 3}
    whole = [["a", *word] for n in range(4) for word in itertools.product("abc", repeat=n)]
    ended = np.cumsum(2 ** learnt.log_prob(whole))[[0, 3, 12, 39]] / learnt.forecast([], 1)[0, 0]
    assert np.allclose(learnt.forecast("a", 4)[:, -1], ended, rtol=1e-9, atol=0)


def test_steps_of_a_jump_model_are_jumps():
    model = ps.learn("aaabbcccc" * 20, "jump").model
    assert unsmoothed(model).forecast("aaaabb", 2).tolist() == [[0, 0, 1], [1, 0, 0]]
    scored = [2 ** -model.surprisal("aaaabb" + symbol)[-1] for symbol in "ac"]
    assert model.forecast("aaaabb", 1)[0, ::2] == pytest.approx(scored, rel=1e-9)
    paths = ps.learn("abacbcab" * 3, "jump").model.sample_paths("ab", 30)
    assert (paths[:, 1:] != paths[:, :-1]).all()


@pytest.mark.parametrize(
    ("accounts", "months", "churn"), [(120, 6, 0.25), (40, 12, 0.1), (500, 24, 0.01)]
)
def test_a_state_that_many_enter_and_none_leaves_absorbs(accounts, months, churn):
    lives = np.minimum(np.random.default_rng(0).geometric(churn, accounts), months)
    model = ps.learn([["on"] * k + ["gone"] * (months - k) for k in lives], "fixed").model
    assert model.forecast(["on", "gone"], 500)[:, 0].min() > 0.98
    assert np.mean(model.sample_paths(["on", "gone"], 20) == "gone") > 0.98


def test_caution_does_not_cut_long_stays_short():
    lengths = np.random.default_rng(0).integers(280, 320, 200)
    stay = ps.learn(np.repeat(np.arange(200) % 2, lengths), "dwell").model.durations(0)
    assert stay.mean == pytest.approx(lengths[::2].mean(), rel=0.02)
    assert stay.probabilities[:270].sum() < 0.05


@pytest.mark.parametrize("seed", range(8))
def test_forecasts_of_a_learnt_chain_are_sums_of_its_scores(seed):
    data = random_machine(np.random.default_rng(seed), 4, 3, absent=0.5).sample(60, seed).tolist()
    model, history = ps.learn(data, "fixed", alphabet=range(3)).model, data[-3:]
    words = list(itertools.product(range(3), repeat=3))
    chances = 2 ** (
        model.log_prob([[*history, *word] for word in words]) - model.log_prob([history])
    )
    expected = np.zeros((3, 3))
    for word, chance in zip(words, chances, strict=True):
        expected[range(3), word] += chance
    assert np.allclose(model.forecast(history, 3), expected, rtol=1e-9, atol=0)
    drawn = model.sample_paths(history, 3, n=4000)
    assert np.allclose((drawn[..., None] == np.arange(3)).mean(axis=0), expected, atol=0.03)
    row = model.machine.row(str(history[-1]))
    assert np.allclose([table[row] for table in model.dynamics.backwards(3)], expected)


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


def test_a_machine_past_the_limit_of_dense_tables_forecasts_by_its_scores():
    cases = [[a, (7 * a + 1) % 7200] for a in range(7200)]
    model = ps.learn(cases, "fixed", depth=1, traces=True).model
    with pytest.raises(ps.PfsaError, match="table"):
        _ = model.machine.morph
    chances, (outlook,) = model.forecast([5], 3), model.next_events([[5]])
    assert np.allclose(chances.sum(axis=1), 1)
    for symbol in 36, 9:
        scored = 2 ** -model.surprisal([[5, symbol]])[1]
        assert chances[0, symbol] == pytest.approx(scored) == outlook.probabilities[symbol]
    paths = model.sample_paths([5], 1, n=400)
    assert np.mean(paths == 36) == pytest.approx(chances[0, 36], abs=0.1)
    assert model.machine.depth == 1
