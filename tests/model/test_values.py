import subprocess
import sys

import numpy as np
import pytest

import pfsastore as ps
from tests import planted

RNG = np.random.default_rng(0)
DAILY = np.sin(2 * np.pi * np.arange(96 * 20) / 96) + 0.1 * RNG.normal(size=96 * 20)


@pytest.fixture(scope="module")
def daily():
    return ps.learn(DAILY).model


@pytest.mark.parametrize(("days", "most"), [(1, 1.0), (19, 0.9)])
def test_a_season_is_followed(daily, days, most):
    forecast, truth = daily.forecast_values(DAILY[-96 * (days + 1) : -96], 96), DAILY[-96:]
    seasonal = np.abs(DAILY[-192:-96] - truth).mean()
    assert np.abs(forecast.median - truth).mean() <= most * seasonal
    assert 0.8 < np.mean((forecast.low < truth) & (truth < forecast.high)) < 0.99


def test_a_season_on_a_trend_is_found_in_the_history():
    t = np.arange(3050)
    signal = t / 50 + (t % 25 < 5) + 0.05 * np.random.default_rng(0).normal(size=len(t))
    forecast = ps.learn(signal[:3000]).model.forecast_values(signal[:3000], 10)
    assert np.abs(forecast.median - signal[3000:3010]).mean() < 0.15


@pytest.mark.parametrize("n", [3, 500])
def test_a_level_that_training_never_saw_is_followed(n):
    signal = planted.autoregressive(3000, 0, 0.9)
    history = np.append(signal[: 0 if n == 3 else None], 300 + signal[:n])
    forecast = ps.learn(signal).model.forecast_values(history, 1)
    assert history[-1] - 3 < forecast.low[0] < forecast.high[0] < history[-1] + 3


def test_a_members_machine_beats_every_median_on_a_chaotic_map():
    signal = [0.3]
    while len(signal) < 4000:
        signal.append(3.9 * signal[-1] * (1 - signal[-1]))
    model = ps.learn(signal).model
    assert model.forecast_values(signal, 1).forecasters[0] in model.bank
    result = model.backtest(signal, 1)
    assert result.error[0] < result.naive_error[0] / 8


def test_a_backtest_has_the_errors_of_the_closed_forms(daily):
    result, unit = daily.backtest(DAILY, 48), 0.1 * np.sqrt(2 / np.pi)
    assert result.seasonal_error.mean() == pytest.approx(unit * np.sqrt(2), rel=0.06)
    assert result.naive_error[-1] == pytest.approx(4 / np.pi, rel=0.06)
    assert unit * 0.95 < result.error.mean() < unit * 1.25  # less than the noise would be a leak


def test_a_model_without_a_bank_reports_errors_too():
    signal = planted.autoregressive(20_000, 0, 0.5)
    result = ps.learn(signal, "fixed", symbolizer=ps.Quantile(16)).model.backtest(signal, 8)
    assert result.error[-1] / result.naive_error[-1] == pytest.approx(0.5**0.5, rel=0.1)
    assert result.seasonal_error is None
    assert ps.learn("ab" * 9).model.backtest("abab").error is None


def test_intervals_of_a_random_walk_hold_their_share_in_each_channel():
    walks = np.random.default_rng(1).normal(size=(620, 24)).cumsum(axis=0)
    walks[100:120, 0] = np.nan
    forecast = ps.learn(walks[:600]).model.forecast_values(walks[:600], 20)
    assert forecast.mean.shape == (20, 24)
    assert np.mean((forecast.low < walks[600:]) & (walks[600:] < forecast.high)) > 0.8
    widths = (forecast.high - forecast.low).mean(axis=1)[4::5]
    assert widths == pytest.approx(2 * 1.645 * np.sqrt([5, 10, 15, 20]), rel=0.2)


def test_a_small_forecast_imports_nothing_heavy(daily, tmp_path):
    np.save(tmp_path / "x.npy", DAILY[:1000])
    with ps.open(tmp_path / "pfsastore.db") as store:
        store.save("daily", daily)
    code = (
        "import sys; from pfsastore.cli.main import main; main(['forecast', 'daily', 'x.npy'])\n"
        "print({'sklearn', 'scipy', 'numba'} & set(sys.modules))"
    )
    found = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert "high" in found
    assert found.split()[-1] == "set()"


def test_a_season_is_followed_further_ahead_than_the_history_can_test():
    season = 10 * np.sin(np.arange(2500) * 2 * np.pi / 24)
    past, future = np.split(season + np.random.default_rng(0).normal(size=2500), [1000])
    values = ps.learn(past).model.forecast_values(past, 1500)
    assert np.abs(values.median - future).mean() < 1.2  # the last period errs by 1.13, a level by 6
    assert np.mean((values.low <= future) & (future <= values.high)) > 0.9


@pytest.mark.parametrize("since", [6, 40, 150])
def test_a_shift_of_the_level_is_followed_before_a_whole_horizon_has_passed(daily, since):
    noise = np.random.default_rng(since).normal(size=3000)
    history = np.append(noise[since:], 20 + noise[:since])
    assert np.abs(daily.forecast_values(history, 200).median - 20).max() < 3


def test_a_spike_is_not_taken_for_a_shift(daily):
    history = np.append(np.random.default_rng(0).normal(size=3000), [20, 20])
    assert np.abs(daily.forecast_values(history, 200).median).mean() < 1


def test_random_walks_are_forecast_about_as_well_as_by_their_last_value():
    walks = np.random.default_rng(0).normal(size=(1550, 20)).cumsum(axis=0)
    median = ps.learn(walks[:750]).model.forecast_values(walks[:1500], 50).median
    assert np.abs(median - walks[1500:]).mean() < 1.05 * np.abs(walks[1499] - walks[1500:]).mean()
