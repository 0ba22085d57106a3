import json

import numpy as np
import pytest

import pfsastore as ps
from tests import planted, sources


def channel(model):
    return model.calibration["anomalies"]["channels"][0]


def test_the_range_is_the_true_one_however_long_the_data():
    data = planted.autoregressive(1_000_000, 0)
    data[[123_457, 876_543, 5, 6]] = -77, 99, np.nan, np.inf
    assert channel(ps.learn(data, "fixed").model)["range"] == [-77, 99]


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
    assert channel(model)["range"] == [0, 255]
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


@pytest.mark.parametrize("n", [100, 10_000])
def test_an_update_covers_the_old_data_and_the_new(n):
    old, new = planted.wave(10_000, 0), planted.wave(n, 1) + 1
    model = ps.learn(old, "fixed").model
    updated = ps.update(model, new).model
    assert model.anomalies(new)[0].kind == "range"
    assert channel(updated)["range"] == [old.min(), new.max()]
    assert updated.anomalies([old, new], kinds=["range", "level", "stuck"]) == []
    assert updated.anomalies(new + 1)[0].kind == "range"
