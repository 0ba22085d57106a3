import numpy as np
import pytest

import pfsastore as ps
from pfsastore.model.classify import log_losses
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


def test_the_bank_sees_what_four_cells_of_the_value_cannot():
    def signal(seed, fast):  # a faint tremor on a slow wave
        t, rng = np.arange(6000), np.random.default_rng(seed)
        return np.sin(t / 100) + 0.002 * (rng.normal(size=6000) + fast * (-1.0) ** t)

    first = ps.learn(signal(0, 0))
    models = {0: first, 1: ps.learn(signal(1, 1), like=first)}
    for fast in models:
        pieces = list(signal(2, fast).reshape(-1, 300))
        assert ps.classify(models, pieces, each=True) == [fast] * 20


def test_a_level_alone_tells_classes_apart():
    noise = np.random.default_rng(0).normal(size=(3, 4000))
    first = ps.learn(noise[0])
    models = {0: first, 1: ps.learn(noise[1] + 0.6, like=first)}
    for shifted in models:
        pieces = list(noise[2].reshape(-1, 200) + 0.6 * shifted)
        assert ps.classify(models, pieces, each=True) == [shifted] * 20


@pytest.mark.parametrize(("common", "rare", "n_rare"), [(0.5, 0.75, 6), (0.7, 0.5, 4)])
def test_a_class_with_little_data_is_not_passed_over(common, rare, n_rare):
    def rows(pole, n, seed):
        return [planted.autoregressive(200, seed + i, pole) for i in range(n)]

    first = ps.learn(rows(common, 60, 0))
    models = {common: first, rare: ps.learn(rows(rare, n_rare, 100), like=first)}
    for pole in models:
        assert ps.classify(models, rows(pole, 40, 200), each=True).count(pole) >= 34


def test_a_sequence_is_judged_alike_alone_and_among_others():
    first = ps.learn(planted.wave(2000, 0))
    models = {0: first, 1: ps.learn(planted.wave(2000, 1) * 2, like=first)}
    rows = [planted.wave(n, n) for n in (300, 2, 45, 131)]
    rows[0][100] = np.nan
    alone = np.vstack([log_losses(models, row) for row in rows])
    assert log_losses(models, rows, each=True) == pytest.approx(alone)


def test_short_shapes_are_told_apart(public_data):
    right = []
    for path in (public_data / "classification").glob("*_TRAIN*"):
        train, test = (
            ps.read(str(path).replace("TRAIN", part), rows=True) for part in ("TRAIN", "TEST")
        )
        pooled, labels = ps.learn(train), np.array(train.labels)
        models = {c: ps.learn(train[np.flatnonzero(labels == c)], like=pooled) for c in set(labels)}
        right.append(np.mean(np.array(ps.classify(models, test, each=True)) == test.labels))
    assert np.mean(right) >= 0.88
