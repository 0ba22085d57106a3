import json

import numpy as np
import pytest
from scipy.signal import lfilter

import pfsastore as ps
from tests.signals import unsmoothed

SIGNAL = 50 + lfilter([1], [1, -0.9], np.random.default_rng(0).normal(size=60_000))


@pytest.fixture(scope="module")
def model():
    return ps.learn(SIGNAL[:50_000], "fixed", symbolizer=ps.Quantile(16)).model


def test_values_follow_the_closed_form_of_an_autoregression(model):
    forecast, steps = model.forecast_values([52.0], 30), np.arange(1, 31)
    mean, half = 50 + 2 * 0.9**steps, 1.645 * np.sqrt((1 - 0.81**steps) / 0.19)
    for found, expected in (
        ("mean", mean),
        ("median", mean),
        ("low", mean - half),
        ("high", mean + half),
    ):
        assert np.allclose(getattr(forecast, found), expected, atol=0.35)
    assert forecast.samples.tolist() == steps.tolist()


@pytest.mark.parametrize("level", [0.5, 0.9])
def test_intervals_hold_their_share_of_new_data(model, level):
    places = range(50_000, 59_990, 12)
    forecasts = [model.forecast_values(SIGNAL[t - 2 : t], 3, level) for t in places]
    inside = [
        f.low[2] <= SIGNAL[t + 2] <= f.high[2] for f, t in zip(forecasts, places, strict=True)
    ]
    assert np.mean(inside) == pytest.approx(level, abs=0.04)


def test_a_periodic_signal_is_forecast_exactly():
    signal = np.tile([1.5, 7.0, -2.0, 4.0], 4096)
    forecast = unsmoothed(ps.learn(signal).model).forecast_values(signal[:9], 4, level=1)
    for values in (forecast.mean, forecast.low, forecast.high):
        assert np.allclose(values, [7, -2, 4, 1.5])


def test_sax_forecasts_the_means_of_segments():
    signal = np.tile([0.0, 2, 10, 12], 100)
    model = ps.learn(signal, symbolizer=ps.Sax(2, segment=2)).model
    forecast = unsmoothed(model).forecast_values(signal[:7], 2)
    assert np.allclose(forecast.mean, [11, 1])
    assert forecast.samples.tolist() == [7, 9]


def test_empty_cells_gaps_and_infinities_leave_finite_levels():
    signal = np.tile([1.0, 2.0, np.nan, np.inf], 50)
    levels = ps.learn(signal, symbolizer=ps.Edges([0, 3, 5])).model.calibration["levels"]
    assert json.loads(json.dumps(levels, allow_nan=False))["means"] == pytest.approx([0, 1.5, 4, 5])
