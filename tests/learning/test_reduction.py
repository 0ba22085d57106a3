import numpy as np
import pytest

import pfsastore as ps
from tests.signals import echoing_stays, independent_stays


def memoryless(seed):
    """The test sequence is longer, or noise alone would move one of 100 steps by a point."""
    return independent_stays(30_000 if seed else 4000, seed, lambda rng, n: rng.geometric(0.05, n))


def cycles(seed):
    """The length of a stay in 0 foretells the next symbol, whose long stay is always alike."""
    rng = np.random.default_rng(seed)
    firsts = rng.choice([1, 2, 4, 8], 1200)
    symbols = [[0, 1, 2 + (first > 2) ^ (rng.random() < first / 20)] for first in firsts]
    lengths = np.column_stack([firsts, 60 + firsts // 2, np.full(1200, 20)])
    return np.repeat(np.ravel(symbols), lengths.ravel())


def survival(machine, symbol, longest):
    """The share of the stays in a symbol that last at least 1, 2, ... steps."""
    others = np.arange(len(machine.alphabet)) != symbol
    weights = np.zeros(machine.n_states)
    np.add.at(weights, machine.delta[:, others], machine.counts[:, others])
    shares = []
    for _ in range(longest):
        flow, weights = weights * machine.morph[:, symbol], np.zeros(machine.n_states)
        np.add.at(weights, machine.delta[:, symbol], flow)
        shares.append(flow.sum())
    return np.array(shares) / shares[0]


def stays_moved(before, after, longest=200):
    return max(
        np.abs(survival(before, code, longest) - survival(after, code, longest)).max()
        for code in range(len(before.alphabet))
    )


def test_stays_far_longer_than_any_forecast_keep_their_lengths():
    lengths = np.random.default_rng(0).integers(500, 1000, size=400)
    model = ps.learn(np.repeat(np.arange(400) % 3, lengths), "dwell").model
    smaller = ps.reduce(model).model
    assert smaller.machine.n_states < model.machine.n_states
    assert stays_moved(model.machine, smaller.machine, 1200) <= 0.03
    for share in 0.05, 0.5, 0.95:
        expected = np.quantile(lengths[3::3], share)
        assert smaller.durations(0).quantile(share) == pytest.approx(expected, rel=0.03)


@pytest.mark.parametrize("with_data", [False, True])
@pytest.mark.parametrize(
    ("source", "method", "share"),
    [
        (memoryless, "dwell", 0.6),
        (cycles, "runs", 0.85),
        (lambda s: echoing_stays(900, s), "runs", 0.999),
    ],
)
def test_machines_shrink_and_keep_their_accuracy(source, method, share, with_data):
    train, test = source(0), source(1)
    model = ps.learn(train, method).model
    run = ps.reduce(model, data=train if with_data else None)
    assert run.machine.n_states <= share * model.machine.n_states
    assert run.machine.counts.sum() == model.machine.counts.sum()
    assert {step.op for step in run.steps[1:]} <= {"merge"}
    lost = model.backtest(test, 100).accuracy - run.model.backtest(test, 100).accuracy
    assert lost.max() < 0.01
    assert stays_moved(model.machine, run.machine) <= 0.03
    removed, total = model.machine.n_states - run.machine.n_states, model.machine.counts.sum()
    assert run.machine.entropy_rate <= 1.1 * model.machine.entropy_rate + 4 * removed / total


def test_a_clock_is_left_alone_although_d_would_let_it_go():
    model = ps.learn(("a" * 150 + "b" * 150) * 20, "dwell").model
    run = ps.reduce(model, eta=0.05)
    assert run.machine == model.machine
    assert "accuracy" in run.stop_reason
    assert ps.reduce(model, eta=0.05, method="dmarkov").machine.n_states < 100


def test_eta_is_a_further_bound():
    model = ps.learn(memoryless(0), "dwell").model
    free, bound = ps.reduce(model), ps.reduce(model, eta=1e-9)
    assert bound.machine.n_states > free.machine.n_states
    assert ps.distance(model, bound) < 1e-9


@pytest.mark.parametrize("most", [2, 40, 10_000])
def test_max_states_is_met_at_any_cost(most):
    model = ps.learn(echoing_stays(300), "runs").model
    run = ps.reduce(model, max_states=most)
    assert run.machine.n_states <= most
    assert (len(run) == 1) == (most == 10_000)
    assert [machine.n_states for machine in run] == [step.n_states for step in run.steps]


def test_a_reduced_machine_and_one_of_traces_can_be_reduced():
    once = ps.reduce(ps.learn(memoryless(0), "dwell"))
    assert ps.reduce(once).machine.n_states <= once.machine.n_states
    traces = [part.tolist() for part in np.array_split(memoryless(0)[:20_000], 100)]
    model = ps.learn(traces, "dwell", traces=True).model
    assert ps.reduce(model, data=traces).machine.n_states < model.machine.n_states
