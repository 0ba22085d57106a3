"""What holds whatever the method, on awkward and on random data."""

import numpy as np
import pytest

import pfsastore as ps
from tests import naive, sources
from tests.rules import assert_sound

METHODS = ["auto", "dmarkov", "tree", "causal", "fixed"]


def random_data(rng):
    source = sources.random_machine(rng, rng.integers(1, 7), rng.integers(1, 5), rng.random())
    lengths = rng.integers(1, rng.choice([5, 30, 400]), size=rng.choice([1, 4, 60]))
    data = [source.sample(n + 1, int(rng.integers(1000))).tolist() for n in lengths]
    if rng.random() < 0.3:
        data[0] += [None, 0, 1]
    if rng.random() < 0.3:
        data[-1] += [7] * rng.choice([1, 20])
    return data


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("seed", range(25))
def test_every_step_is_valid(method, seed):
    rng = np.random.default_rng(seed)
    data, traces = random_data(rng), seed % 3 == 0
    options = {"eta": 0.2} if method in ("auto", "dmarkov") and seed % 2 else {}
    run = ps.learn(data, method, traces=traces, **options)
    assert_sound(run)
    assert run.steps == ps.learn(data, method, traces=traces, **options).steps
    present = sum(s is not None for part in data for s in part) + traces * len(data)
    assert run.machine.counts.sum() + run.provenance.details["skipped"] == present
    assert np.isfinite(run.model.log_loss(data))
    assert len(run.machine.sample(5)) == 5
    smaller = ps.reduce(run.model, max_states=1, method="auto")
    assert smaller.machine.n_states == 1
    assert_sound(smaller)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("data", ["aa", "ab", "a" * 500, "ab" * 200 + "z", "z" + "ab" * 200])
def test_awkward_data(method, data):
    run = ps.learn(data, method)
    assert_sound(run)
    assert run.machine.alphabet == tuple(sorted(set(data)))
    assert np.isfinite(run.model.log_loss(data))


def test_a_symbol_that_only_ends_the_data_keeps_its_count():
    machine = ps.learn("aab" * 50 + "z", "fixed", depth=1).machine
    assert machine.labels == ("a", "b")
    assert machine.counts[1].tolist() == [49, 0, 1]
    assert machine.delta[1, 2] == 0


@pytest.mark.parametrize("trace", [["a", "b", "a", None], [None, "a", "b"], [None]])
def test_traces_with_gaps_at_their_edges(trace):
    for method in METHODS[:-1]:
        run = ps.learn([trace] * 50, method, traces=True)
        assert run.machine.counts[:, -1].sum() == 50
        assert_sound(run)


def test_fixed_has_every_observed_word():
    data = sources.example1().sample(3000).tolist()
    machine = ps.learn(data, "fixed", depth=3).machine
    counts = naive.context_counts(data, 3, 3)
    assert set(machine.contexts) == {context for context in counts if len(context) == 3}
    for (row, symbol), count in np.ndenumerate(machine.counts):
        assert count == counts[machine.contexts[row]][symbol]
        if count:
            assert machine.contexts[machine.delta[row, symbol]] == (
                *machine.contexts[row][1:],
                symbol,
            )


@pytest.mark.parametrize("method", ["dmarkov", "tree", "auto"])
def test_many_short_sequences_are_not_skipped(method):
    source = sources.lag3()
    pieces = source.sample(60_000).reshape(-1, 12).tolist()
    options = {"min_gain": 0, "max_depth": 3} if method == "dmarkov" else {}
    run = ps.learn(pieces, method, **options)
    assert run.provenance.details["skipped"] < 0.02 * 60_000
    assert run.machine.entropy_rate == pytest.approx(source.entropy_rate, abs=0.02)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"method": "best"}, "no method 'best'"),
        ({"depth": 2}, "no option depth="),
        ({"max_depth": 65}, "limit of 64"),
        ({"max_states": 0}, "at least 1"),
        ({"max_states": 2.5}, "whole number"),
        ({"eta": float("nan")}, "from 0 to 1"),
        ({"method": "fixed", "depth": 9}, "longer than the depth of 9"),
        ({"symbolizer": 4}, "no symbolizer"),
        ({"executor": 4}, "no executor"),
        ({"like": "pump"}, "not a model"),
    ],
)
def test_bad_options_are_named(options, words):
    with pytest.raises(ps.PfsaError, match=words):
        ps.learn("abcabc", **options)
