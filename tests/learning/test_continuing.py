import numpy as np
import pytest

import pfsastore as ps
from pfsastore.learning import recounting
from tests import naive, sources
from tests.rules import assert_sound


@pytest.mark.parametrize("seed", range(30))
def test_a_named_merge_is_the_least_that_agrees_with_the_transitions(seed):
    rng = np.random.default_rng(seed)
    machine = sources.random_machine(rng, 9, 3, absent=0.5)
    a, b = rng.choice(9, 2, replace=False).tolist()
    run, part = ps.merge(machine, a, b), naive.closure(machine.delta, a, b)
    expected = {tuple(np.flatnonzero(part == each)) for each in part if (part == each).sum() > 1}
    assert set(run.steps[1].classes.values()) == expected
    assert run.steps[1].against == "start"
    if machine.stationary_is_unique:
        assert run.steps[1].distance == pytest.approx(ps.distance(machine, run.machine), abs=1e-9)
    assert_sound(run)


def test_reduce_without_limits_joins_equal_states():
    doubled = sources.chain(np.tile([[0.9, 0.1], [0.3, 0.7]], (4, 1)))
    run = ps.reduce(doubled)
    assert run.machine.n_states == 2
    assert run.steps[-1].distance == pytest.approx(0, abs=1e-12)


def test_reduce_follows_the_method_and_names_its_yardstick():
    data = sources.example1().sample(30_000)
    model = ps.learn(data, "dmarkov").model
    own, other = ps.reduce(model, eta=0.02), ps.reduce(model, eta=0.02, data=data, method="auto")
    assert ("closest rows" in own.steps[1].reason, own.steps[1].against) == (True, "start")
    assert ("lose least" in other.steps[1].reason, other.steps[1].against) == (True, "data")
    assert ps.distance(model, own.model) < 0.02
    assert len(ps.reduce(model, eta=0)) == 1


@pytest.mark.parametrize("seed", range(30))
def test_any_chain_of_splits_is_valid_and_counts_the_data(seed):
    rng = np.random.default_rng(seed)
    data = sources.random_minimal(rng, 4, 3, absent=0.3).sample(1500).tolist() + [9] * (seed % 2)
    model = ps.learn(data, "fixed", depth=seed % 3).model
    for _ in range(6):
        run = ps.split(
            model, int(rng.choice(model.machine.state_ids, p=model.machine.stationary)), data
        )
        assert {step.op for step in run.steps[1:]} == {"split"}
        assert_sound(run)
        model = run.model
    counts = naive.context_counts(data, 9, 9)
    expected = [[counts[c][s] for s in model.machine.alphabet] for c in model.machine.contexts]
    assert np.abs(model.machine.counts - expected).sum() <= 40
    assert model.machine.depth is not None


def test_split_recounts_other_data_first():
    old, new = sources.lag3().sample(2000), sources.even().sample(3000)
    run = ps.split(ps.learn(old, "fixed", depth=3).model, "011", new)
    assert [step.op for step in run.steps] == ["init", "prune", "recount", "split"]
    assert "010" not in run.machine.labels
    assert 2990 < run.machine.counts.sum() <= 3000
    assert_sound(run)


def test_what_cannot_be_split_or_merged_is_named():
    data = sources.lag3().sample(2000)
    model = ps.learn(data, "fixed", depth=2).model
    merged = ps.merge(model, "00", "10").model
    for call, words in [
        (lambda: ps.split(merged, 4, data), "not a single context"),
        (lambda: ps.split(merged, "01", data), "needs a split of"),
        (lambda: ps.split(model, 99, data), "no state 99"),
        (lambda: ps.split(model, "00", [1] * 50), "does not pass through"),
        (lambda: ps.merge(model, 1, 1), "itself"),
        (lambda: ps.update(sources.even(), data), "no counts"),
        (lambda: ps.update(model, []), "no symbols"),
        (lambda: ps.reduce(model, method="dmarkov"), "eta= or max_states="),
    ]:
        with pytest.raises(ps.PfsaError, match=words):
            call()


@pytest.mark.parametrize("shard", [101, 1 << 23])
def test_update_equals_learning_from_both(shard, monkeypatch):
    monkeypatch.setattr(recounting, "_SHARD", shard)
    a, b = sources.lag3().sample(3000, 1), sources.lag3().sample(2000, 2)
    run = ps.update(ps.learn(a, "fixed", depth=2).model, b)
    assert [step.op for step in run.steps] == ["init", "recount"]
    assert run.machine.identical(ps.learn([a, b], "fixed", depth=2).machine)
    assert run.provenance.details["skipped"] == 2


@pytest.mark.parametrize("traces", [False, True])
def test_update_takes_new_transitions_and_symbols(traces):
    old, new = [list("bcd" * 5)] * 20, [list("bcadbbcd" * 3), list("bc")] * 20
    before = ps.learn(old, "fixed", traces=traces).model
    run = ps.update(before, new)
    assert run.machine.alphabet[:4] == ("a", "b", "c", "d")
    assert run.machine.labels == before.machine.labels
    added = run.machine.counts.sum() - before.machine.counts.sum()
    assert added == (560 if traces else 520)
    assert run.model.log_loss(new) < before.log_loss(new)
    assert_sound(run)


def test_update_loses_neither_short_sequences_nor_strangers():
    pieces = [list("abcab" * 3)[i % 5 :][:4] for i in range(1000)]
    model = ps.learn(pieces).model
    assert ps.update(model, pieces).steps[-1].facts["added"] == 4000
    assert ps.update(model, "xyz" * 1000).steps[-1].facts["added"] >= 2990


def test_a_chain_of_runs_in_memory_names_the_version_that_it_began_from():
    with ps.open(":memory:") as store:
        first = store.save("pump", ps.learn(sources.lag3().sample(2000), "fixed", depth=4))
        twice = ps.reduce(ps.reduce(store.load("pump")), max_states=2)
        origin = store.save("pump", twice).provenance.details["origin"]
    assert origin == {"ref": first.ref, "digest": first.digest}


def test_like_keeps_the_symbols_and_the_options():
    rng = np.random.default_rng(0)
    model = ps.learn(rng.normal(size=500), "fixed", depth=2, symbolizer=ps.Quantile(3)).model
    refit = ps.learn(rng.normal(size=500) + 1, like=model).model
    assert refit.symbolizer == model.symbolizer
    assert (refit.provenance.method, refit.provenance.options) == ("fixed", {"depth": 2})
    assert ps.learn("aaaa", like=ps.learn("abc" * 9)).machine.alphabet == ("a", "b", "c")


def test_the_trade_off_picks_the_smallest_good_step():
    source = sources.lag3()
    run = ps.learn(source.sample(3000), "dmarkov", max_depth=6, min_gain=0)
    held_out = source.sample(20_000, 1)
    assert [point.loss for point in ps.tradeoff(run)] == [step.entropy_rate for step in run.steps]
    losses = [run.model_at(k).log_loss(held_out) for k in range(len(run))]
    assert [point.loss for point in ps.tradeoff(run, held_out)] == losses
    chosen = ps.smallest(run, 0.01, held_out)
    assert chosen == min(k for k, loss in enumerate(losses) if loss <= min(losses) + 0.01)
    assert ps.smallest(run, 1.0) == 0


def test_compare_says_which_losses_can_be_compared():
    signal = sources.logistic_signal(5000)
    runs = {
        "auto": ps.learn(signal),
        "chain": ps.learn(signal, "fixed"),
        "coarse": ps.learn(signal, symbolizer=ps.Quantile(2)),
    }
    rows = ps.compare(runs, signal)
    assert [(row.name, row.symbols) for row in rows] == [("auto", 1), ("chain", 1), ("coarse", 2)]
    assert rows[1].loss == runs["chain"].model.log_loss(signal) > rows[0].loss
    assert len(repr(rows).splitlines()) == 4


def updated(model, pieces):
    for piece in pieces:
        model = ps.update(model, piece).model
    return model


@pytest.mark.parametrize("length", [1, 8])
def test_small_updates_from_one_stream_count_as_one_large_one(length):
    model = ps.learn(sources.lag3().sample(500, 1), "fixed", depth=3).model
    data = sources.lag3().sample(300 * length, 2)
    small, large = updated(model, data.reshape(-1, length)), ps.update(model, data).model
    assert small.machine.counts.sum() == model.machine.counts.sum() + len(data)
    assert np.abs(small.machine.counts - large.machine.counts).sum() < 0.1 * len(data)


def test_unrelated_small_updates_are_not_joined():
    model = ps.learn(sources.lag3().sample(500, 1), "fixed", depth=3).model
    pieces = [sources.lag3().sample(6, seed) for seed in range(300)]
    small, held_out = updated(model, pieces), sources.lag3().sample(20_000, 999)
    assert small.log_loss(held_out) < ps.update(model, pieces).model.log_loss(held_out) + 0.005
    assert small.machine.entropy_rate == pytest.approx(0.469, abs=0.06)


def test_a_symbol_in_doubt_is_shared_by_the_posterior_of_its_state():
    machine = ps.Machine.from_counts("ab", [[0, 1], [0, 1]], [[3000, 1000], [1000, 5000]])
    shares = [
        ps.update(machine, [["a"]] * 400).machine.counts - machine.counts,
        updated(machine, [[["a"], []]] * 400).machine.counts - machine.counts,
    ]
    assert shares[0].tolist() == [[300, 0], [100, 0]]
    assert shares[1].sum() == 400
    assert shares[1][1, 0] == pytest.approx(100, abs=30)


def test_expected_counts_are_the_same_compiled_or_not():
    machine = sources.random_machine(np.random.default_rng(0), 7, 3, absent=0.3)
    codes, found = machine.sample(200).astype(np.int8), []
    for run in recounting._add_expected.interpreted, recounting._add_expected.compiled:
        found.append(np.zeros(7 * 3))
        positions = np.flatnonzero(np.arange(200) % 5)
        tables = machine.slots, machine.stationary
        run(codes, np.empty(0, np.int64), positions, *tables, found[-1])
    assert np.array_equal(*found)
    totals = np.bincount(codes[positions], minlength=3)
    assert found[0].reshape(7, 3).sum(axis=0) == pytest.approx(totals)


def test_an_update_fills_in_no_table_of_states_by_symbols():
    words = np.random.default_rng(0).integers(600, size=3000).astype(str)
    model = ps.learn(words[:2000], "fixed").model
    run = ps.update(model, words[2000:])
    assert run.steps[-1].facts["new_transitions"] > 500
    assert not {"delta", "morph", "counts", "flows"} & {*vars(model.machine), *vars(run.machine)}


def test_data_that_is_only_measured_against_is_kept_apart():
    data, more, held_out = (sources.lag3().sample(2000 + seed, seed) for seed in range(3))
    learnt = ps.learn(data, "fixed", depth=3)
    reduced = ps.reduce(learnt, eta=0, data=held_out)
    assert reduced.provenance.data == learnt.provenance.data
    assert [piece.length for piece in reduced.provenance.measured] == [2002]
    assert "recount" in [step.op for step in ps.split(reduced, "011", held_out).steps]
    assert "recount" not in [step.op for step in ps.split(reduced, "011", data).steps]
    run = ps.update(reduced, more)
    assert [piece.length for piece in run.provenance.data] == [2000, 2001]
    assert (run.steps[-1].against, run.steps[-1].distance) == ("data", ps.distance(run, more))
    assert [piece.length for piece in ps.split(run, "011", held_out).provenance.data] == [2002]


def test_like_keeps_the_seed_and_records_the_origin():
    with ps.open(":memory:") as store:
        first = store.save("a", ps.learn("abc" * 50, seed=7))
        made = store.save("b", ps.learn("acb" * 50, like=store.load("a"))).provenance
        assert ps.learn("acb" * 50, like=store.load("a"), seed=0).provenance.seed == 0
    assert (made.seed, made.details["origin"]) == (7, {"ref": first.ref, "digest": first.digest})
    assert len(made.data) == 1
