import itertools

import numpy as np
import pytest

import pfsastore as ps
from pfsastore.learning.merge import closure
from pfsastore.learning.merge.partition import Partition
from tests import naive, sources


def counted(seed, n_states, n_symbols=3):
    rng = np.random.default_rng(seed)
    shape = sources.random_machine(rng, n_states, n_symbols, absent=0.5)
    counts = rng.integers(10**4, 10**6, size=shape.delta.shape) * (shape.delta >= 0)
    return ps.Machine.from_counts(range(n_symbols), shape.delta, counts)


@pytest.fixture(scope="module")
def sine():
    signal = np.sin(np.arange(30_000) / 10) + 0.1 * np.random.default_rng(0).normal(size=30_000)
    return ps.Quantile(4).fit(signal).transform(signal)


@pytest.mark.parametrize("seed", range(5))
def test_trials_match_the_twin_compiled_or_not_and_leave_no_trace(seed):
    machine = counted(seed, 9)
    partition, (a, b) = Partition.of(machine), np.triu_indices(9, 1)
    before = [table.copy() for table in partition.tables()]
    results = []
    for run in closure.try_pairs.interpreted, closure.try_pairs.compiled:
        removed, losses = np.empty(len(a), np.int64), np.empty(len(a))
        run(partition.forest, 0, a.copy(), b.copy(), np.inf, removed, losses)
        results.append((removed.tolist(), losses.tolist()))
    assert results[0] == results[1]
    for pair, removed, loss in zip(zip(a, b, strict=True), *results[0], strict=True):
        part = naive.closure(machine.delta, *pair)
        rows = [machine.counts[part == each].sum(axis=0) for each in set(part)]
        expected = naive.log_likelihood(machine.counts) - naive.log_likelihood(rows)
        assert (removed, loss) == (9 - len(rows), pytest.approx(expected, abs=1e-5))
    assert all(map(np.array_equal, before, partition.tables()))


@pytest.mark.parametrize("seed", range(4))
def test_a_looser_limit_never_does_worse(seed):
    machine = counted(seed, 14)
    rates = [ps.reduce(machine, max_states=n).machine.entropy_rate for n in range(1, 14)]
    assert all(more <= fewer + 1e-9 for fewer, more in itertools.pairwise(rates))
    runs = [ps.reduce(machine, eta) for eta in (0.001, 0.003, 0.01, 0.03, 0.1)]
    sizes = [run.machine.n_states for run in runs]
    assert sizes == sorted(sizes, reverse=True)


@pytest.mark.parametrize("method", ["tree", "dmarkov", "auto"])
@pytest.mark.parametrize("most", [4, 16])
def test_a_budget_is_no_worse_than_the_chain_that_fits(sine, method, most):
    run = ps.reduce(ps.learn(sine, method), data=sine, max_states=most)
    assert run.machine.n_states <= most
    assert run.model.log_loss(sine) <= ps.learn(sine, "fixed").model.log_loss(sine) + 0.01
    assert run.machine.entropy_rate == pytest.approx(run.model.log_loss(sine), abs=0.01)
    with ps.open(":memory:") as store:
        store.save("m", run)
        assert store.verify() == []
        assert store.reproduce("m", sine).ok


def test_dmarkov_never_ends_worse_than_the_first_order_chain(sine):
    model, chain = ps.learn(sine, "dmarkov").model, ps.learn(sine, "fixed").machine
    for most in range(4, 17):
        machine = ps.reduce(model, max_states=most).machine
        assert machine.n_states <= most
        assert machine.entropy_rate <= chain.entropy_rate + 1e-3


def test_dmarkov_turns_down_a_merge_that_overshoots():
    data = sources.lag3().sample(20_000)
    machine = ps.learn(data, "fixed", depth=4).machine
    free = {step.n_states for step in ps.reduce(machine, max_states=1, method="dmarkov").steps}
    most = max(set(range(1, 17)) - free)
    assert ps.reduce(machine, max_states=most, method="dmarkov").machine.n_states == most


def test_a_merge_gives_its_cost_and_evidence():
    run = ps.reduce(ps.learn(sources.lag3().sample(20_000), "fixed", depth=4))
    assert run.steps[0].cost is None
    for before, after, step in zip(run, list(run)[1:], run.steps[1:], strict=False):
        lost = naive.log_likelihood(before.counts) - naive.log_likelihood(after.counts)
        assert step.cost == pytest.approx(lost / before.counts.sum(), abs=1e-12)
        assert f"loses {step.cost:.3g} bits a symbol but shortens the description" in step.reason
        assert (step.ended, step.begun) == (
            set(before.state_ids) - set(after.state_ids),
            set(after.state_ids) - set(before.state_ids),
        )
