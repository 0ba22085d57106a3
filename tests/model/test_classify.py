import numpy as np
import pytest

import pfsastore as ps
from tests import planted, sources

SOURCES = {"even": sources.even(), "rrxor": sources.rrxor(), "lag": sources.lag3()}


def test_each_source_claims_its_own_data():
    samples = [machine.sample(300) for machine in SOURCES.values()]
    assert [ps.classify(SOURCES, sample) for sample in samples] == list(SOURCES)
    assert ps.classify(SOURCES, samples, each=True) == list(SOURCES)


def test_several_sequences_are_judged_together():
    coins = {p: ps.Machine("HT", [[0, 0]], [[p, 1 - p]]) for p in (0.2, 0.8)}
    assert ps.classify(coins, ["H", "H", "TTT"]) == 0.2


def test_models_may_know_different_symbols():
    models = {"ab": ps.learn("ab" * 50), "words": ps.learn(["go", "stop"] * 50)}
    assert ps.classify(models, "abab") == "ab"
    assert ps.classify(models, ["stop", "go"]) == "words"


def test_models_whose_symbolizers_differ_are_refused():
    calm, loud = planted.wave(2000, 0), planted.wave(2000, 1) * 3
    first = ps.learn(calm, "fixed")
    with pytest.raises(ps.PfsaError, match=r"symbolizers of 'calm' and 'loud' differ.*like="):
        ps.classify({"calm": first, "loud": ps.learn(loud, "fixed")}, loud)
    assert ps.classify({"calm": first, "loud": ps.learn(loud, like=first)}, loud) == "loud"


@pytest.mark.parametrize(
    ("models", "data", "message"),
    [
        ({}, [0], "no named models"),
        ([sources.even()], [0], "no named models"),
        ({"a": 3}, [0], "not a model"),
        (SOURCES, [np.nan], "no symbol"),
        (SOURCES, [], "no symbol"),
        ({**SOURCES, "t": ps.Machine([0, ps.END], [[0, 0]], [[0.5, 0.5]])}, [0], "one of traces"),
    ],
)
def test_bad_input_is_named(models, data, message):
    with pytest.raises(ps.PfsaError, match=message):
        ps.classify(models, data)


@pytest.mark.parametrize("words", [["go", "stop"], ["go", "up"]])
def test_the_order_of_the_models_does_not_decide_how_strings_are_read(words):
    models = {"letters": [["a", "b"]] * 20, "words": [words] * 20}
    models = {name: ps.learn(traces, traces=True) for name, traces in models.items()}
    assert ps.classify(models, words) == "words"
    assert ps.classify(dict(reversed(models.items())), words) == "words"
