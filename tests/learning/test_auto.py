import itertools
import math

import numpy as np
import pytest

import pfsastore as ps
from pfsastore.learning.description import prices, row_bits
from tests import naive, sources
from tests.rules import assert_sound

N = 1_000_000


@pytest.mark.parametrize("name", ["even", "example1", "rrxor", "lag3", "independent"])
def test_known_sources_come_back_exactly(name):
    source = getattr(sources, name)()
    run, held_out = ps.learn(source.sample(N, 11)), source.sample(N, 12)
    assert run.machine.n_states == source.n_states
    assert run.model.log_loss(held_out) < ps.Model(source).log_loss(held_out) + 0.002
    details = run.provenance.details
    assert details["chosen"] in [entry["method"] for entry in details["compared"]]
    assert details["why"] in run.stop_reason
    assert_sound(run)


def test_order_5():
    source = sources.order5(3)
    model, held_out = ps.learn(source.sample(N, 1)).model, source.sample(N, 2)
    assert model.log_loss(held_out) < ps.Model(source).log_loss(held_out) + 0.003


def test_logistic():
    signal = sources.logistic_signal(2 * N)
    train, held_out = signal[:N], signal[N:]

    def learnt(**options):
        model = ps.learn(train, symbolizer=ps.Quantile(3), **options).model
        return model.machine.n_states, model.log_loss(held_out)

    # A million held-out symbols move every loss alike, so measure from the depth-8 chain.
    chain = learnt(method="fixed", depth=8)[1]
    size, loss = learnt()
    assert size <= 136
    assert loss < chain - 0.009
    size, loss = learnt(max_states=24)
    assert size <= 24
    assert loss < chain


def test_tree_sees_past_splits_that_gain_nothing():
    data = sources.lag3().sample(20_000)
    assert ps.learn(data, "dmarkov").machine.entropy_rate > 0.99
    run = ps.learn(data, "tree")
    assert (run.machine.n_states, run.machine.depth) == (8, 3)
    assert [step.op for step in run.steps] == ["init"] + ["split"] * 7


def test_a_row_costs_its_sequential_code_and_a_proper_prior():
    rows, fixed = [[3, 0, 0], [5000, 0, 0], [2, 0, 7], [900, 0, 4000], [1, 1, 1], [3000, 9, 1]], {}
    for row in rows:
        extra = row_bits(np.array([row], float), 0, prices(3)) - naive.sequential_bits(
            [c for c in row if c]
        )
        assert extra == pytest.approx(fixed.setdefault(np.count_nonzero(row), extra))
    assert sum(math.comb(3, m) * 2 ** -fixed[m] for m in fixed) == pytest.approx(1 / 2)


@pytest.mark.parametrize("seed", range(10))
def test_tree_keeps_the_splits_of_the_shortest_description(seed):
    rng = np.random.default_rng(seed)
    source = sources.random_minimal(rng, 4, 3, absent=0.2)
    data = source.sample(3000).tolist()
    counts = naive.context_counts(data, 0, 0) | {}
    for t, length in itertools.product(range(len(data)), range(1, 5)):
        if t >= length:
            counts[tuple(data[t - length : t])][data[t]] += 1

    def best(context):
        row = [counts[context][symbol] for symbol in range(3)]
        own, kept = row_bits(np.array([row], float), 0, prices(3)), {context}
        children = [c for c in counts if c and c[1:] == context]
        split = 1.0
        if tuple(data[: len(context)]) == context:  # the one symbol with no longer past
            split += (own + naive.log_likelihood([row])) / sum(row)
            split -= math.log2(row[data[len(context)]] / sum(row))
        for bits, below in map(best, children):
            split, kept = split + bits, kept | below
        return (split, kept) if children and split < own else (own, set())

    run = ps.learn(data, "tree", max_depth=4)
    found = {
        run[k].contexts[run[k].row(*step.classes)]
        for k, step in enumerate(run.steps[1:])
        if "saving" in step.facts
    }
    assert found == best(())[1]


@pytest.mark.parametrize("seed", range(12))
def test_each_merge_loses_least_for_each_state_removed(seed):
    rng = np.random.default_rng(seed)
    shape = sources.random_machine(rng, 9, 3, absent=0.4)
    counts = rng.integers(10**5, 10**6, size=shape.delta.shape) * (shape.delta >= 0)
    run = ps.reduce(ps.Machine.from_counts(range(3), shape.delta, counts), max_states=1)

    def rate(machine, a, b):
        part = naive.closure(machine.delta, a, b)
        merged = [machine.counts[part == each].sum(axis=0) for each in set(part)]
        lost = naive.log_likelihood(machine.counts) - naive.log_likelihood(merged)
        return lost / (machine.n_states - len(merged))

    for machine, step in zip(run, run.steps[1:], strict=False):
        rates = [
            rate(machine, *pair) for pair in itertools.combinations(range(machine.n_states), 2)
        ]
        assert rate(machine, *map(machine.row, step.facts["pair"])) == pytest.approx(
            min(rates), abs=1e-4
        )


def test_an_early_regime_that_never_returns_is_kept():
    data = np.append(np.random.default_rng(0).integers(2, 4, 300), sources.even().sample(20_000))
    assert ps.learn(data).model.log_loss(data) < 0.68


def test_memory_is_found_among_many_rare_symbols():
    def zipf(n, seed):
        rng = np.random.default_rng(seed)
        data, echo = np.minimum(rng.zipf(1.4, n), 60), np.flatnonzero(rng.random(n - 1) < 0.5)
        data[echo + 1] = data[echo] * 7 % 60
        return data

    run, plain = ps.learn(zipf(3000, 0)), ps.learn(zipf(3000, 0), "fixed", depth=0)
    assert run.model.log_loss(zipf(20_000, 1)) < plain.model.log_loss(zipf(20_000, 1)) - 0.3
    assert_sound(run)


def test_an_eta_out_of_reach_gives_the_nearest_machine():
    data = sources.rrxor().sample(3000)
    run = ps.learn(data, eta=1e-9)
    assert ps.distance(run, data) <= ps.distance(ps.learn(data, "tree"), data)
    assert "before any merge" in run.stop_reason


def test_eta_trades_loss_for_size():
    data = ps.Quantile(3).fit(x := sources.logistic_signal(100_000)).transform(x)
    free, bound = ps.learn(data), ps.learn(data, eta=0.01)
    assert bound.machine.n_states < free.machine.n_states
    assert ps.distance(bound.machine, data) < 0.01
    assert "eta is 0.01" in bound.stop_reason


@pytest.mark.parametrize("share", [0.5, 0.8])
@pytest.mark.parametrize(
    "name", ["el_nino.txt", "pewee.txt", "three_changes.txt", "lambda_virus.fa"]
)
def test_real_sequences_do_as_well_as_the_bayesian_tree(public_data, name, share):
    data = np.asarray(ps.read(public_data / "sequences" / name)).tolist()
    cut = int(share * len(data))
    model, (leaves, loss) = ps.learn(data[:cut]).model, naive.bayesian_tree(data, cut, depth=7)
    assert model.machine.n_states <= leaves
    assert model.surprisal(data)[cut:].mean() < loss * (1.03 if len(data) < 5000 else 1.005)
