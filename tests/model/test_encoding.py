"""Data that is not what a model was learnt from is matched to it, or refused."""

import numpy as np
import pandas as pd
import pytest

import pfsastore as ps


@pytest.fixture(scope="module")
def frame():
    noise = np.random.default_rng(0).normal(size=(2, 1500))
    return pd.DataFrame(
        {"temp": np.sin(np.arange(1500) / 10) + noise[0] / 10, "flow": 100 + noise[1]}
    )


@pytest.fixture(scope="module")
def model(frame):
    return ps.learn(frame, "tree").model


@pytest.mark.parametrize(
    "use",
    [
        lambda model, data: model.log_loss(data),
        lambda model, data: model.forecast(data, 2).tolist(),
        lambda model, data: model.anomaly_scores(data).worst.tolist(),
        lambda model, data: model.monitor().feed(data).worst.tolist(),
        lambda model, data: model.drift([data])[0].distance,
        lambda model, data: ps.update(model, data).model,
        lambda model, data: ps.learn(data, like=model).model,
    ],
)
def test_channels_are_matched_by_name(model, frame, use):
    expected = use(model, frame)
    assert use(model, frame[["flow", "temp"]]) == expected
    assert use(model, frame.assign(spare=1.0)[["spare", "flow", "temp"]]) == expected
    with pytest.raises(ps.PfsaError, match="none named 'flow'"):
        use(model, frame.rename(columns={"flow": "level"}))


def test_channels_without_names_are_matched_by_position(model, frame):
    assert model.log_loss(frame.to_numpy()) == model.log_loss(frame)


def test_symbols_are_not_taken_for_a_signal(frame):
    model = ps.learn(frame.temp, "tree").model
    own = model.machine.sample(100)
    with pytest.raises(ps.PfsaError, match="symbols or a signal"):
        model.log_loss(own)
    assert model.log_loss(own.astype(float)) > 0
    assert ps.learn(own, "tree", symbolizer=ps.Uniform(4)).model.log_loss(own) < 2


def test_strings_of_a_models_characters_are_sequences():
    model = ps.learn("aabab" * 200, "fixed").model
    assert (
        ps.update(model, ["aabab", "abab"]).machine
        == ps.update(model, [list("aabab"), list("abab")]).machine
    )
    assert model.log_loss(["aabab", "abxb"]) == model.log_loss([list("aabab"), list("abxb")])
    assert "stop" in ps.update(model, ["a", "b", "stop", "a"]).machine.alphabet
    with pytest.raises(ps.PfsaError, match="could be a sequence"):
        model.log_loss(["a", "abab"])
