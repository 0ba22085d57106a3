import numpy as np
import pytest

import pfsastore as ps
from pfsastore.automaton.depth import depth
from pfsastore.automaton.metric import excess_of
from pfsastore.learning.merge import closest_rows, screen
from pfsastore.lineage.recorder import words_of
from tests import naive, sources
from tests.rules import assert_sound


def test_example_1():
    data = sources.example1().sample(1_000_000)
    options = {"method": "dmarkov", "max_depth": 8, "min_gain": 1e-4}
    split, run = ps.learn(data, **options), ps.learn(data, eta=0.008, **options)
    assert (split.machine.n_states, split.machine.depth) == (31, 8)
    assert split.provenance.details["skipped"] == 8
    assert run.machine.n_states <= 11
    assert run.machine.depth <= 8
    assert run.steps[-1].distance == pytest.approx(ps.distance(run.machine, data))
    assert run.steps[-1].distance < 0.008
    assert ps.reduce(split.model, eta=0.008, data=data).machine.identical(run.machine)
    assert_sound(run)


def test_example_2():
    signal = sources.logistic_signal(1_000_000)
    edges = ps.Edges([0.70, 0.77])
    run = ps.learn(signal, "dmarkov", symbolizer=edges, max_depth=10, min_gain=1e-5, eta=0.0027)
    assert max(step.n_states for step in run.steps) == 37
    assert run.machine.n_states <= 8
    assert ps.distance(run.model, signal) < 0.0027
    assert_sound(run)


@pytest.mark.parametrize("seed", range(25))
def test_decisions_match_the_twins(seed):
    rng = np.random.default_rng(seed)
    source = sources.random_minimal(rng, 4, 2 + seed % 2, absent=0.25 * (seed % 3 > 0))
    data = source.sample(2000, seed).tolist()
    options = {"method": "dmarkov", "max_depth": 4, "min_gain": 1e-3}
    split = ps.learn(data, **options)
    order = [
        split[k].contexts[split[k].row(*step.classes)] for k, step in enumerate(split.steps[1:])
    ]
    assert order == naive.split_order(data, 4, 1e-3)
    for before, step in zip(split.steps, split.steps[1:], strict=False):
        assert step.facts["gain"] == pytest.approx(
            before.entropy_rate - step.entropy_rate, abs=1e-9
        )
    counts = naive.context_counts(data, 4, 4)
    for context, row in zip(split.machine.contexts, split.machine.counts, strict=True):
        assert row.tolist() == [counts[context][symbol] for symbol in split.machine.alphabet]

    eta = ps.distance(split.machine, data) + rng.uniform(0.002, 0.05)
    run = ps.learn(data, eta=eta, **options)
    expected = naive.Merging(split.machine, data).run(eta)
    merges = run.steps[len(split) :]
    assert [step.facts["pair"] for step in merges] == [pair for pair, _ in expected]
    assert [step.distance for step in merges] == pytest.approx([d for _, d in expected])
    assert run.machine.depth <= split.machine.depth
    assert_sound(run)


@pytest.mark.parametrize(
    ("length", "limits"), [(130, {"eta": 0.02}), (110, {"max_states": 12}), (400, {"eta": 0.005})]
)
def test_the_screen_refuses_only_merges_that_break_a_limit(length, limits, monkeypatch):
    data = np.random.default_rng(0).integers(3, size=length)
    machine = ps.learn(data, "fixed", depth=4).machine
    refused, faults, words = screen.Screen.refused, [], words_of(machine)

    def checked(self, pairs):
        n, partition = refused(self, pairs), self._partition
        for a, b, _ in pairs[:n].tolist():
            partition.merge(a, b)
            slots, stationary = partition.laid_out()
            faults.append(
                depth(slots, machine.depth) is None
                or partition.size < limits.get("max_states", 1)
                or words.walked(slots, stationary) >= limits.get("eta", 2)
            )
            partition.undo()
        return n

    monkeypatch.setattr(screen.Screen, "refused", checked)
    monkeypatch.setattr(screen, "_MISSES", 1)  # seek witnesses from the start
    ps.reduce(machine, **limits, method="dmarkov")
    assert len(faults) > 500
    assert all(faults)


@pytest.mark.parametrize("room", [{}, {"_SLOTS": 7, "_LOG": 256}])
def test_the_merges_depend_neither_on_compiling_nor_on_what_is_remembered(room, monkeypatch):
    machine = ps.learn(np.random.default_rng(1).integers(3, size=45), "fixed", depth=3).machine
    monkeypatch.setattr(screen, "_MISSES", 1)
    expected = ps.reduce(machine, 0.05, method="dmarkov").steps
    monkeypatch.setattr(screen, "_refused", screen._refused.interpreted)
    monkeypatch.setattr(closest_rows, "_next_pairs", closest_rows._next_pairs.interpreted)
    for name, size in room.items():
        monkeypatch.setattr(screen, name, size)
    assert len(expected) > 5
    assert ps.reduce(machine, 0.05, method="dmarkov").steps == expected


def test_short_words_bound_d_from_below():
    rng = np.random.default_rng(0)
    words = words_of(ps.learn(rng.integers(4, size=300), "fixed", depth=2).machine)
    *columns, trees = screen._bounds(words, 0)
    assert len(trees) > 2
    for order in range(3):
        other = ps.learn(rng.integers(4, size=300), "fixed", depth=order).machine
        tables, bounds = (other.slots, other.stationary), []
        for start, stop, length in trees.tolist():
            tree = (column[start:stop] for column in columns)
            bounds.append(excess_of(*tables, *tree, length, 2 / 2**length - 1 / 256, 2.0))
        assert bounds == sorted(bounds)
        assert 0.9 * bounds[-1] < bounds[0] < bounds[-1] == words.distance(other)


def test_a_forced_split_comes_first_and_names_its_cause():
    run = ps.learn(sources.order5().sample(20_000), "dmarkov", min_gain=0, split_states=200)
    forced = [k for k, step in enumerate(run.steps) if "forced_by" in step.facts]
    assert forced
    for k in forced:
        assert list(run.steps[k + 1].classes) == [run.steps[k].facts["forced_by"]]


def test_limits_on_size():
    data = sources.example1().sample(50_000)
    run = ps.learn(data, "dmarkov", split_states=10, min_gain=0)
    assert run.machine.n_states == 9
    assert "split_states is 10" in run.stop_reason
    assert ps.learn(data, "dmarkov", max_states=7).machine.n_states <= 7
    with pytest.raises(ps.PfsaError, match="max_states= 1 cannot be met"):
        ps.learn(data, "dmarkov", max_states=1, eta=0.01)
    with pytest.raises(ps.PfsaError, match="starts from 3 states"):
        ps.learn(data, "dmarkov", split_states=2)
