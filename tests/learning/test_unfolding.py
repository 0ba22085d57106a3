"""A size that would collapse a merged machine is met by splitting first."""

import numpy as np
import pytest

import pfsastore as ps
from tests.laws.cases import walk


@pytest.fixture(scope="module")
def sine():
    signal = np.sin(np.arange(30_000) / 10) + 0.1 * np.random.default_rng(0).normal(size=30_000)
    return ps.Quantile(4).fit(signal).transform(signal)


@pytest.fixture(scope="module")
def learnt(sine):
    """It has merged states with different last symbols, so more merges collapse it."""
    return ps.learn(sine, "causal")


@pytest.fixture
def store(learnt):
    with ps.open(":memory:") as store:
        store.save("m", learnt)
        yield store


def misplaced(machine, *sequences):
    sure, _ = walk(machine, [sequence.tolist() for sequence in sequences])
    return sum(max(times - machine.counts[cell], 0) for cell, times in sure.items())


@pytest.mark.parametrize(
    ("source", "most"), [("run", 4), ("data", 4), ("data", 12), ("data and update", 12)]
)
def test_counts_are_exact_given_the_run_or_the_data(store, sine, source, most):
    pieces = [sine]
    if source == "data and update":
        pieces.append(sine[::-1][:9_000].copy())
        store.update("m", pieces[1])
    if source == "run":
        run = ps.reduce(store.load_run("m"), max_states=most)
    else:
        run = ps.reduce(store.load("m"), max_states=most, data=pieces if pieces[1:] else sine)
    assert run.steps[1].op == "split"
    assert 4 <= run.machine.n_states <= most
    _, doubtful = walk(run[0], [piece.tolist() for piece in pieces])  # the model may skip these
    for machine in run[1], run.machine:
        assert misplaced(machine, *pieces) <= doubtful < 100
    assert "estimated" not in run.provenance.details
    head = store.save("m", run)
    assert head.caution is None
    assert store.reproduce("m", *pieces).ok
    store.revert(head)
    assert store.verify() == []


@pytest.mark.parametrize("other_data", [False, True])
def test_an_estimate_says_so_and_keeps_its_bound(store, sine, other_data):
    run = ps.reduce(store.load("m"), max_states=4, data=sine[:9_000] if other_data else None)
    assert run.model.log_loss(sine) <= ps.learn(sine, "fixed").model.log_loss(sine) + 0.01
    assert run.machine.entropy_rate == pytest.approx(run.model.log_loss(sine), abs=0.03)
    bound = run.steps[1].facts["estimated"]
    assert 100 < misplaced(run[1], sine) <= bound < len(sine) / 4
    assert "the model's own data" in run.steps[1].reason
    assert "estimates" in run.stop_reason
    store.save("m", run)
    later = store.update("m", sine[:500])
    assert later.provenance.details["estimated"] == bound
    assert "estimates" in later.caution
    assert store.verify() == []


def test_a_run_does_no_worse_than_its_model_and_is_reproduced(learnt, sine):
    run, bare = ps.reduce(learnt, max_states=12), ps.reduce(learnt.model, max_states=12)
    assert run.model.log_loss(sine) <= bare.model.log_loss(sine) + 0.01
    with ps.open(":memory:") as store:
        store.save("m", run)
        assert store.reproduce("m", sine).ok


def test_closest_rows_do_not_collapse_a_merged_model(store, sine):
    run = ps.reduce(store.load("m"), data=sine, max_states=8, method="dmarkov")
    assert run.machine.entropy_rate <= ps.learn(sine, "fixed").machine.entropy_rate + 0.01
