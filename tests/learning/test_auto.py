import itertools
import math
from collections import defaultdict

import numpy as np
import pytest

import pfsastore as ps
from pfsastore import compiled
from pfsastore.data.coding import to_symbols
from pfsastore.data.intake import as_dataset
from pfsastore.learning import expected_loss
from pfsastore.learning.description import description_length
from pfsastore.learning.merge import greedy, merger
from pfsastore.learning.merge.greedy import Greedy
from pfsastore.learning.merge.partition import Partition
from pfsastore.learning.methods import auto, tree
from tests import naive, sources
from tests.rules import assert_sound

N = 1_000_000


@pytest.mark.parametrize("name", ["even", "example1", "rrxor", "lag3", "independent"])
def test_known_sources_come_back_exactly(name):
    source = getattr(sources, name)()
    run, held_out = ps.learn(source.sample(N, 11)), source.sample(N, 12)
    assert run.machine.n_states == source.n_states
    assert run.model.log_loss(held_out) < ps.Model(source).log_loss(held_out) + 0.0001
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
    assert size <= 90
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


def row_bits(row):
    machine = ps.Machine.from_counts(range(len(row)), [np.sign(row) - 1], [row])
    return description_length(machine, sum(row))


def test_a_row_costs_its_sequential_code_and_a_proper_prior():
    rows, fixed = [[3, 0, 0], [5000, 0, 0], [2, 0, 7], [900, 0, 4000], [1, 1, 1], [3000, 9, 1]], {}
    for row in rows:
        extra = row_bits(row) - naive.sequential_bits([c for c in row if c])
        assert extra == pytest.approx(fixed.setdefault(np.count_nonzero(row), extra))
    assert sum(math.comb(3, m) * 2 ** -fixed[m] for m in fixed) == pytest.approx(1 / 2)


def all_trees(context, contexts):
    """Every set of contexts that could be the ones split, at or below this one."""
    children = [c for c in contexts if c and c[1:] == context]
    below = itertools.product(*(all_trees(child, contexts) for child in children))
    return [set(), *({context}.union(*parts) for parts in below if children)]


@pytest.mark.parametrize("seed", range(10))
def test_tree_keeps_the_shortest_description_of_all_trees(seed):
    """Every tree is tried. In traces each symbol has a whole past, so a tree costs just a bit for
    each split and the code of each leaf's row."""
    rng = np.random.default_rng(seed)
    traces = [list(t) for t in sources.random_traces_machine(rng, 4, 2).sample(60 << seed % 4, 0)]
    rows = defaultdict(lambda: [0, 0, 0])
    for trace in traces:
        codes = [2, *trace, 2]
        for t in range(1, len(codes)):
            for length in range(min(t, 3) + 1):
                rows[tuple(codes[t - length : t])][codes[t]] += 1
    own = {context: row_bits(row) for context, row in rows.items()}

    def bits(split):
        leaves = [c for c in rows if c not in split and (not c or c[1:] in split)]
        return len(split) + sum(own[leaf] for leaf in leaves)

    run = ps.learn(traces, "tree", traces=True, max_depth=3)
    splits = [(k, step) for k, step in enumerate(run.steps[1:]) if "saving" in step.facts]
    found = {run[k].contexts[run[k].row(*step.classes)] for k, step in splits}
    assert bits(found) == pytest.approx(min(map(bits, all_trees((), rows))))


@pytest.mark.parametrize("seed", range(6))
def test_a_run_is_the_same_compiled_or_not(seed, monkeypatch):
    rng, method = np.random.default_rng(seed), "tree" if seed < 2 else "auto"
    data = sources.random_minimal(rng, 4, 3, absent=0.2).sample(3000).reshape(-1, 50).tolist()
    monkeypatch.setattr(compiled, "PLAIN_STEPS", math.inf)
    runs = []
    for has_started in False, True:
        monkeypatch.setattr(compiled.Kernel, "numba_has_started", has_started)
        runs.append(ps.learn(data, method, max_depth=5, traces=seed % 2 == 1))
        assert compiled.Kernel.numba_has_started == has_started
    assert runs[0].steps == runs[1].steps
    assert runs[0].machine.identical(runs[1].machine)


@pytest.mark.parametrize("seed", range(4))
def test_the_expected_loss_of_a_chain_is_that_of_leaving_each_symbol_out(seed):
    traces = sources.random_traces_machine(np.random.default_rng(seed), 5, 3).sample(40, seed)
    symbols = to_symbols(as_dataset(traces, traces=True), traces=True)
    for depth, chain in enumerate(
        expected_loss.of_chains(tree.first_tree(symbols, 3).words, symbols, 99)
    ):
        machine = ps.learn(traces, "fixed", depth=depth, traces=True).machine
        base = np.count_nonzero(machine.counts, axis=0) + 0.5
        base /= base.sum()

        def left_out(strength, counts=machine.counts, base=base):
            for row, code in np.argwhere(counts):
                others = counts[row] - (np.arange(len(base)) == code) + strength * base
                yield -counts[row, code] * math.log2(others[code] / others.sum())

        least = min(sum(left_out(2.0**power)) for power in range(-6, 4))
        assert chain == pytest.approx(
            (machine.n_states, machine.entropy_rate * len(symbols), least)
        )
        assert expected_loss.of_machine(machine, len(symbols)) == pytest.approx(chain)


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
    assert run.model.log_loss(zipf(20_000, 1)) < plain.model.log_loss(zipf(20_000, 1)) - 0.45
    small = ps.learn(zipf(3000, 0), max_states=8).model
    assert small.log_loss(zipf(20_000, 1)) < plain.model.log_loss(zipf(20_000, 1)) - 0.3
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
    assert model.surprisal(data)[cut:].mean() < loss * 1.005


def best_chain(train, held_out, max_states=math.inf, **options):
    chains = [ps.learn(train, "fixed", depth=depth, **options).model for depth in range(7)]
    return min(c.log_loss(held_out) for c in chains if c.machine.n_states <= max_states)


def test_a_budget_buys_at_least_the_chain_of_that_size_and_more_never_hurts():
    wave = np.sin(np.arange(40_000) / 10) + 0.1 * np.random.default_rng(0).normal(size=40_000)
    train, held_out = np.split(ps.Quantile(4).fit(wave).transform(wave), 2)
    least = math.inf
    for budget in 2, 4, 8, 16, 32:
        model = ps.learn(train, max_states=budget).model
        assert model.machine.n_states <= budget
        assert model.log_loss(held_out) < min(least, best_chain(train, held_out, budget)) + 0.01
        least = min(least, model.log_loss(held_out))


@pytest.mark.parametrize("skip", [0, 1000, 777_777])
def test_example_2_needs_fewer_states_than_the_papers_8(skip):
    symbols = np.digitize(sources.logistic_signal(300_000, skip), [0.70, 0.77])
    run = ps.learn(symbols, eta=0.0027)
    assert run.machine.n_states <= 7
    assert run.steps[-1].distance == pytest.approx(ps.distance(run, symbols))
    assert run.steps[-1].distance < 0.0027


@pytest.mark.parametrize("name", ["a42f0n00.xes.gz", "helpdesk.xes.gz"])
def test_logs_come_within_one_percent_of_the_best_chain(public_data, name):
    cases = ps.read(public_data / "eventlog" / name)
    train, held_out = cases[: 2 * len(cases) // 3], cases[2 * len(cases) // 3 :]
    assert ps.learn(train).model.log_loss(held_out) < 1.01 * best_chain(train, held_out)


@pytest.mark.parametrize("n", [100, 500, 3000])
def test_independent_symbols_get_no_memory_by_luck(n):
    rng = np.random.default_rng(n)
    assert [ps.learn(rng.integers(k, size=n)).machine.n_states for k in range(2, 9)] == [1] * 7


@pytest.mark.parametrize("eta", [0.02, 0.1])
def test_bounding_d_in_place_of_measuring_it_changes_no_merge(eta, monkeypatch):
    data = sources.random_machine(np.random.default_rng(0), 30, 3, absent=0.1).sample(20_000)
    chain = ps.learn(data, "fixed", depth=5).machine
    reference = merger.Reference(chain)

    def merges():
        partition = Partition.of(chain)
        Greedy(partition, merger.Tolerance(chain, reference, eta).objection).run(1)
        return partition.merges

    measured = merges()
    monkeypatch.setattr(merger, "_DEAR", 0)
    bounded = merges()
    assert [(m.a, m.b) for m in bounded] == [(m.a, m.b) for m in measured]
    assert None in [merge.distance for merge in bounded]


def test_a_size_is_reached_although_a_hasty_scan_finds_no_merge(monkeypatch):
    monkeypatch.setattr(greedy, "_HASTE", 0)
    cycle = ps.Machine.from_counts(
        "ab", [[(q + 1) % 200] * 2 for q in range(200)], [[1 + q, 200 - q] for q in range(200)]
    )
    partition = Partition.of(cycle)
    Greedy(partition).run(100)
    assert partition.size <= 100


def test_a_machine_of_edges_is_the_machine_of_their_tables():
    for method in "tree", "auto":
        learnt = ps.learn(sources.example1().sample(5_000), method).machine
        checked = ps.Machine.from_counts(learnt.alphabet, learnt.delta, learnt.counts)
        assert checked == learnt
        assert all(map(np.array_equal, checked.edges, learnt.edges))


def test_the_tree_to_be_merged_is_not_deepened_past_its_bound(monkeypatch):
    """Only contexts longer than the first tree's tell every place in the block from the others."""
    data = np.tile(np.random.default_rng(0).integers(2, size=1500), 50)

    def size(**options):
        return ps.learn(data, **options).provenance.details["compared"][-1]["n_states"]

    first, deepened = size(max_depth=16), size()
    assert first < deepened
    monkeypatch.setattr(auto, "_MOST_MERGED", deepened - 1)
    assert (size(), size(max_depth=32)) == (first, deepened)


@pytest.mark.parametrize("n", [200, 1000])
def test_symbols_that_never_repeat_get_no_memory(n):
    assert ps.learn([f"w{i}" for i in range(n)]).machine.n_states == 1
