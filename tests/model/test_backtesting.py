import numpy as np
import pytest

import pfsastore as ps
from pfsastore.model.forecast import backtesting
from tests.sources import even, random_machine, random_traces_machine


def naive(model, stretches, horizon, ends=False):
    """Forecast from every prefix. Rows are (position, step, right, right by persistence)."""
    rows, start = [], 0
    for stretch in stretches:
        for t in range(len(stretch)):
            guesses = model.forecast(stretch[: t + 1], horizon).argmax(axis=1)
            future = [*stretch[t + 1 :], *[ps.END] * horizon * ends][:horizon]
            for i, actual in enumerate(future):
                right = model.machine.alphabet[guesses[i]] == actual
                rows.append((start + t, i + 1, right, stretch[t] == actual))
        start += len(stretch) + 1
    return np.array(rows)


def assert_matches(result, rows, horizon):
    for m in range(1, horizon + 1):
        at, every = rows[rows[:, 1] == m], rows[(rows[:, 0] % m == 0) & (rows[:, 1] <= m)]
        assert result.counts[m - 1] == len(at)
        assert [result.accuracy[m - 1], result.persistence[m - 1]] == at[:, 2:].mean(0).tolist()
        found = [result.observed_every[m - 1], result.persistence_every[m - 1]]
        assert found == every[:, 2:].mean(axis=0).tolist()
        assert result.mean_accuracy[m - 1] == pytest.approx(result.accuracy[:m].mean())


@pytest.mark.parametrize("seed", range(8))
def test_a_backtest_is_a_forecast_from_every_position(seed, monkeypatch):
    if seed % 2:
        monkeypatch.setattr(backtesting, "_PIECE", 17)
        monkeypatch.setattr(backtesting, "_BELIEFS", 100)
    rng = np.random.default_rng(seed)
    model = ps.Model(random_machine(rng, 6, 3))
    stretches = [model.machine.sample(n, seed + n).tolist() for n in (40, 2, 30)]
    stretches[0][20:23] = [8, 9, int(rng.integers(3))]
    rows = naive(model, stretches, 5)
    assert_matches(model.backtest(stretches, 5), rows, 5)
    gapped = [*stretches[0], None, *stretches[1], None, *stretches[2]]
    assert_matches(model.backtest(gapped, 5), rows, 5)


@pytest.mark.parametrize("seed", range(3))
def test_traces_are_checked_to_their_end_and_past_it(seed):
    model = ps.Model(random_traces_machine(np.random.default_rng(seed), 5, 4))
    traces = model.machine.sample(15, seed)
    assert_matches(model.backtest(traces, 4), naive(model, traces, 4, ends=True), 4)


def test_a_cycle_is_always_right_and_persistence_is_not():
    result = ps.learn("abc" * 50).model.backtest("abc" * 50, 4)
    assert result.accuracy.tolist() == [1, 1, 1, 1]
    assert result.persistence.tolist() == [0, 0, 1, 0]


@pytest.mark.parametrize("data", [[], [0, 1, 1], [0, 1, 1, None, 0, 0]])
def test_data_too_short_for_the_horizon(data):
    with pytest.raises(ps.PfsaError, match="too few"):
        ps.Model(even()).backtest(data, 3)


def test_draws_stand_for_a_wide_belief(monkeypatch):
    model = ps.learn(("a" * 200 + "b" * 100) * 5, "dwell").model
    data = [list("a" * 200 + "b" * 100 + "a" * 50)] * 3
    exact = model.backtest(data, 60).accuracy
    monkeypatch.setattr(backtesting, "_EXACT", 0)
    assert np.allclose(model.backtest(data, 60).accuracy, exact, atol=0.02)
