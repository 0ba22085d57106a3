import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom

import pfsastore as ps
from pfsastore.model.anomaly.calibration import Calibration
from pfsastore.model.anomaly.statistics import Statistic
from pfsastore.model.anomaly.thresholds import chernoff, limits_of
from tests import planted, sources


def limit(model, statistic, window=1):
    return next(one for one in limits_of(model) if one[1:3] == (statistic, window))


def test_the_stored_parts_are_the_extremes_of_plain_moving_means():
    data = 1e6 + planted.autoregressive(6400, 0)
    stored = Calibration.of(ps.learn(data, "fixed").model)
    changes = np.abs(data[1:] - data[:-1])
    for statistic, series in (
        (Statistic("level", 0, window=16), data - 1e6),
        (Statistic("filtered", 0, "0/change/1", window=64), np.append(np.nan, changes)),
    ):
        means = pd.Series(series).rolling(statistic.window).mean().to_numpy().reshape(32, -1)
        found = stored.parts[stored.statistics.index(statistic)] - 1e6 * (not statistic.member)
        expected = [summary(means, axis=1) for summary in (np.nanmin, np.nanmean, np.nanmax)]
        np.testing.assert_allclose(found, expected, atol=1e-3)


def test_a_glitch_in_training_hides_nothing():
    clean = np.random.default_rng(0).normal(size=20_000)
    dirty = clean.copy()
    dirty[[123, 9000, 15_000]] = -9999, 1e300, np.inf
    first, second = (ps.learn(data, "fixed").model for data in (clean, dirty))
    for name in (("value", 1), ("level", 64)):
        assert limit(second, *name)[-2:] == pytest.approx(limit(first, *name)[-2:], rel=0.3)
    assert sorted(a.peak for a in second.anomalies(dirty)) == [123, 9000, 15_000]
    clean[1000:1200] *= 3
    assert 1000 <= second.anomalies(clean, kinds="surprise")[0].peak < 1200


def test_rare_routine_peaks_are_usual_however_long_the_data():
    data = np.random.default_rng(0).normal(size=400_000)
    data[5000::10_000] = 50
    assert ps.learn(data, "fixed").model.anomalies(data[:30_000], kinds="range") == []


def test_long_stays_raise_no_alarm_on_their_own_data():
    lengths = np.random.default_rng(0).integers(1500, 3000, size=100)
    data = np.repeat(np.arange(100) % 3, lengths)
    assert ps.learn(data, "dwell").model.anomalies(data) == []


@pytest.mark.parametrize("size", [24, 288])
def test_updates_give_the_limits_of_learning_from_all(size):
    base = planted.autoregressive(10_000, 0, 0.5)
    days = [planted.autoregressive(size, 1 + day, 0.5) for day in range(10)]
    days[3][:] = 0.3
    updated = ps.learn(base, "fixed", bank=False).model
    for day in days:
        updated = ps.update(updated, day).model
    whole = ps.learn([base, *days], "fixed", bank=False).model
    for name in (("value", 1), ("level", 64), ("repeats", 1)):
        assert limit(updated, *name).high == pytest.approx(limit(whole, *name).high, rel=0.25)


def test_weights_count_as_repeats_among_the_longest_traces():
    log = ps.Dataset(np.array(list("ab" + "a" * 40)), np.array([0, 2, 42]), traces=True)
    for weight, flagged in ((1, 1), (10**8, 0)):
        model = ps.learn(replace(log, weights=np.array([10**9, weight])), "fixed").model
        assert len(model.anomalies(["a" * 40], kinds="long")) == flagged


def test_chernoff_bounds_the_binomial_tail():
    bound = chernoff(np.array([0.0, 1.0]), np.array([0.9, 0.1]), 100, 1e-7)
    assert binom.sf(100 * bound, 100, 0.1) < 1e-7 < binom.sf(100 * bound - 5, 100, 0.1)


@pytest.mark.parametrize(
    "data",
    [
        "a",
        "ab",
        [True, False, None, True, True],
        [0.5],
        [0.0, -0.0, 0.0],
        [1e308, -1e308] * 400,
        [np.nan] * 999 + [1.5],
        np.arange(600, dtype=np.float16),
        np.arange(600, dtype=">f4"),
    ],
)
def test_any_data_gives_plain_finite_values_that_work(data):
    model = ps.learn(data, "fixed", depth=0).model
    record = model.calibration["anomalies"]
    assert json.loads(json.dumps(record, allow_nan=False)) == record
    assert all(np.isfinite(anomaly.score) for anomaly in model.anomalies(data, top=3))


def test_raw_counts_at_the_ends_of_their_type_are_measured():
    data = np.random.default_rng(0).integers(256, size=5000).astype(np.uint8)
    model = ps.learn(data, "fixed", symbolizer=ps.Quantile(4)).model
    assert limit(model, "value").low < 0 < 255 < limit(model, "value").high < 400
    assert model.anomalies(data) == []


@pytest.mark.parametrize(
    "draw",
    [
        planted.wave,
        planted.switching,
        lambda n, seed: sources.lag3().sample(n, seed),
        lambda n, seed: sources.chain([[0.99, 0.01], [0.04, 0.96]]).sample(n, seed),
    ],
)
def test_one_calibration_serves_every_machine_of_a_run(draw):
    run, fresh = ps.learn(draw(30_000, 0), "tree"), draw(30_000, 1)
    models = [run.model_at(int(k)) for k in np.linspace(0, len(run) - 1, 5)]
    for model in (*models, ps.reduce(run.model, max_states=2).model):
        assert len(model.anomalies(fresh)) <= 1


def test_a_machine_that_overfits_is_not_surprised_by_fresh_data():
    machine = sources.independent()
    model = ps.learn(machine.sample(3000), "fixed", depth=6).model
    assert model.anomalies(machine.sample(30_000, seed=1)) == []


def test_an_update_makes_much_new_data_usual_and_a_little_not():
    old, new = planted.wave(10_000, 0), planted.wave(10_000, 1) + 1
    model = ps.learn(old, "fixed").model
    little, much = (ps.update(model, new[:n]).model for n in (100, 10_000))
    assert model.anomalies(new)[0].kind == little.anomalies(new)[0].kind == "range"
    assert much.anomalies([old, new], kinds=["range", "level", "stuck"]) == []


def test_glitches_in_training_widen_no_window():
    clean = np.random.default_rng(0).normal(size=5000)
    dirty = clean.copy()
    dirty[[123, 2000, 4000]] = -9999, 500, 300
    models = (ps.learn(data, "fixed", depth=0).model for data in (clean, dirty))
    first, second = ({one[:3]: one.high for one in limits_of(m) if one.high} for m in models)
    assert np.quantile([second[name] / first[name] for name in first.keys() & second], 0.95) < 1.3


def test_format_1_measured_levels_over_all_the_samples_of_a_window_of_symbols():
    runs = {"rest": None, "at_rest": 32, "other": 25}
    bits = {"spreads": [[1.4, 1.2], [0.7, 0.7]], "entropy_rate": 1.2, "persistence": 3.6}
    levels = [[-2.3, -1, 0, 1, 2.3], [-1.3, -0.4, 0, 0.4, 1.3]]
    channel = {"samples": 5000, "fences": [-4.5, -3, 0, 3, 4.5], "levels": levels, "runs": runs}
    record = {"window": 16, "bits": bits, "runs": runs, "channels": [channel]}
    model = ps.learn(planted.autoregressive(5000, 0), "tree", symbolizer=ps.Sax(3, segment=4)).model
    old = limits_of(replace(model, calibration={"anomalies": record}))
    assert [one.window for one in old if one.statistic == "level"] == [64, 256]
