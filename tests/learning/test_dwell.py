from collections import Counter

import numpy as np
import pytest
from scipy.stats import ks_2samp

import pfsastore as ps
from pfsastore.automaton.smoothing import smoothed
from tests.signals import independent_stays, stay_lengths


def heavy_tailed(rng, n):
    return np.ceil(rng.lognormal(2.5, 0.7, n)).astype(int)


def test_a_clock_has_a_state_for_each_tick():
    machine = ps.learn("aaabb" * 40, "dwell").machine
    assert machine.labels == ("a:1", "a:2", "a:3", "b:1", "b:2")
    assert machine.delta.tolist() == [[1, 3], [2, 3], [2, 3], [0, 4], [0, 4]]
    assert machine.entropy_rate == 0


@pytest.mark.parametrize("seed", range(3))
def test_counts_match_a_naive_count(seed):
    data = independent_stays(600, seed, heavy_tailed).tolist()
    data[500] = data[2000] = None
    run = ps.learn(data, "dwell")
    machine = run.machine
    pools = {int(label[0]): int(label[2:-1]) for label in machine.labels if label[-1] == "+"}
    expected, elapsed = Counter(), None
    for before, now, after in zip(data, data[1:], data[2:], strict=False):
        elapsed = None if None in (before, now) else 1 if now != before else elapsed and elapsed + 1
        if elapsed and after is not None:
            expected[
                f"{now}:{elapsed}" if elapsed < pools[now] else f"{now}:{pools[now]}+", after
            ] += 1
    cells = np.argwhere(machine.counts).tolist()
    assert {(machine.labels[q], s): machine.counts[q, s] for q, s in cells} == expected
    assert run.provenance.details["skipped"] == len(data) - 2 - expected.total()


@pytest.mark.parametrize("lengths", [heavy_tailed, None])
def test_sampled_durations_match_the_observed_with_no_pile_up(lengths):
    data = independent_stays(6000, 0, lengths)
    model = ps.learn(data, "dwell").model
    sample = model.machine.sample(600_000)
    for symbol in range(3):
        real, drawn = stay_lengths(data, symbol), stay_lengths(sample, symbol)
        assert ks_2samp(real, drawn).statistic < 0.02
        assert model.durations(symbol).mean == pytest.approx(real.mean(), rel=0.002)
        size = max(real.max(), drawn.max()) + 1
        shares = [np.bincount(x, minlength=size) / len(x) for x in (real, drawn)]
        assert np.max(shares[1] - shares[0]) < 0.008
        if lengths is heavy_tailed:  # a forced change would heap the top 1% on one length
            assert shares[1][int(np.quantile(real, 0.98)) :].max() < 0.004


@pytest.mark.parametrize("method", ["dwell", "runs"])
@pytest.mark.parametrize("lengths", [heavy_tailed, None])
def test_a_stay_longer_than_any_seen_gets_a_sound_forecast(method, lengths):
    data = independent_stays(1500, 0, lengths)
    model, history = ps.learn(data, method).model, [*data[:500], *[1] * 3000]
    forecast = model.forecast(history, 400)
    assert np.allclose(forecast.sum(axis=1), 1)
    assert 0.5 < forecast[0, 1] < 1
    assert np.allclose(forecast[-1], 1 / 3, atol=0.05)
    assert 1 < model.next_change(history).mean < 100
    assert np.allclose(model.forecast([*history, 2, 2], 5), model.forecast([1, 1, 1, 2, 2], 5))


def test_stays_past_max_stay_are_pooled():
    machine = ps.learn(("a" * 50 + "b") * 20, "dwell", max_stay=3).machine
    assert machine.labels == ("a:1", "a:2", "a:3", "a:4+", "b:1")
    assert machine.morph[3, 1] == pytest.approx(1 / 47)


def test_sequences_that_always_start_alike_keep_their_first_stay():
    model = ps.learn([list("aaaabbcc")] * 10, "dwell").model
    rows = [model.machine.row(label) for label in ("a:1", "a:2", "a:3", "a:4")]
    assert model.machine.morph[rows, 0].tolist() == [1, 1, 1, 0]
    lasts = np.cumprod([1, *smoothed(model.machine)[0][rows, 0]])
    assert model.durations("a").probabilities[:4] == pytest.approx(-np.diff(lasts), rel=1e-9)
    assert lasts[3] - lasts[4] > 0.99


@pytest.mark.parametrize("method", ["dwell", "runs"])
def test_traces(method):
    model = ps.learn(["aab", "aab", "aaab", ""] * 10, method, traces=True).model
    assert model.machine.labels[model.machine.start] == "^"
    assert model.machine.counts.sum() == 140
    assert set(map("".join, model.machine.sample(200))) >= {"aab", "aaab", ""}


@pytest.mark.parametrize("method", ["jump", "dwell", "runs"])
def test_any_small_input_gives_a_model_or_a_clear_error(method):
    rng, learnt = np.random.default_rng(0), 0
    for _ in range(150):
        pieces = [
            np.repeat(
                rng.choice([0, 1, 2, None], n, p=[0.4, 0.4, 0.15, 0.05]), rng.integers(1, 5, n)
            )
            for n in rng.choice([0, 1, 2, 5, 150], rng.integers(1, 4))
        ]
        data, traces = [piece.tolist() for piece in pieces], bool(rng.random() < 0.3)
        try:
            model = ps.learn(data, method, traces=traces).model
        except ps.PfsaError as error:
            assert type(error).__name__ == "DataError"  # noqa: PT017
            continue
        learnt += 1
        assert np.allclose(model.forecast([], 3).sum(axis=1), 1)
        assert np.isfinite(model.log_loss(data))
    assert learnt > 90


def test_jump_counts_changes():
    model = ps.learn("aaabbaccca", "jump").model
    assert model.machine.counts.tolist() == [[0, 1, 1], [1, 0, 0], [1, 0, 0]]
    with pytest.raises(ps.PfsaError, match="never changes"):
        ps.learn("aaaa", "jump")
