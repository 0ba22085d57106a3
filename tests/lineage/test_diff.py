import dataclasses
import json
import subprocess
import sys

import numpy as np
import pytest

import pfsastore as ps
from pfsastore.jsonable import jsonable
from pfsastore.lineage.step import Step
from pfsastore.model.anomaly.thresholds import limits_of
from tests import sources


def path(run, i, j):
    if i <= j:
        return [(step, True) for step in run.steps[i + 1 : j + 1]]
    return [(step, False) for step in reversed(run.steps[j + 1 : i + 1])]


def relation(change):
    pairs = {(x, y) for c in change.states for x in c.before for y in c.after}
    return pairs | {(state, state) for state in change.kept}


def naive_relation(machine, steps):
    pairs = {(state, state) for state in machine.state_ids}
    for step, forward in steps:
        links = [(c, f) for c, fine in step.classes.items() for f in fine]
        if (step.op == "split") != forward:
            links = [(f, c) for c, f in links]
        pairs = {(x, z) for x, y in pairs for z in [b for a, b in links if a == y] or [y]}
    return pairs


def shuffled(machine, rng):
    """The same machine with its states renumbered, and the new row of each."""
    order = rng.permutation(machine.n_states)
    place = np.argsort(order)
    delta = np.where(machine.delta < 0, -1, place[machine.delta])[order]
    return ps.Machine(machine.alphabet, delta, machine.morph[order]), place


@pytest.fixture(scope="module")
def run():
    data = sources.example1().sample(20_000)
    return ps.learn(data, "dmarkov", max_depth=5, min_gain=1e-4, max_states=4)


def test_any_two_steps_correspond_as_their_classes_say(run):
    assert {step.op for step in run.steps} == {"init", "split", "merge"}
    for i in range(len(run)):
        for j in range(len(run)):
            change = ps.diff(run[i], run[j], path(run, i, j))
            assert relation(change) == naive_relation(run[i], path(run, i, j))
            assert change.n_states == (run[i].n_states, run[j].n_states)
            assert {t.kind for t in change.transitions} <= {"added", "removed", "reweighted"}


def test_one_step_is_its_classes_and_undoing_it_is_the_reverse(run):
    for k, step in enumerate(run.steps[1:], 1):
        forward = ps.diff(run[k - 1], run[k], path(run, k - 1, k))
        back = ps.diff(run[k], run[k - 1], path(run, k, k - 1))
        fine_first = forward if step.op == "merge" else back
        assert {c.after[0]: c.before for c in fine_first.states} == step.classes
        assert relation(back) == {(y, x) for x, y in relation(forward)}
        assert back.steps == ((f"{step.op} undone", 1),)
        assert forward.distance == pytest.approx(ps.distance(run[k - 1], run[k]))


def test_transitions_are_those_of_the_machines(run):
    a, b = run[3], run.machine
    changed = ps.diff(a, b, path(run, 3, len(run) - 1)).transitions
    assert changed
    for t in changed:
        assert t.probability_before == a.morph[a.row(t.source_before), t.symbol]
        assert t.probability_after == b.morph[b.row(t.source_after), t.symbol]
        assert t.probability_before != t.probability_after


def test_branches_that_reuse_an_id_are_not_confused():
    base = ps.Machine("ab", [[0, 0]] * 3, [[0.1, 0.9], [0.5, 0.5], [0.8, 0.2]])
    left, right = ps.merge(base, 0, 1), ps.merge(base, 1, 2)
    change = ps.diff(left, right, [(left.steps[1], False), (right.steps[1], True)])
    assert change.kept == ()
    assert set(change.states) == {("split", (3,), (0,)), ("regrouped", (2, 3), (3,))}


def test_a_prune_removes_states_and_undoing_it_adds_them():
    whole = ps.Machine("a", [[1], [1]], [[1], [1]])
    rest = ps.Machine("a", [[0]], [[1]], state_ids=[1])
    prune = Step("prune", "", {None: (0,)}, 1, 0.0, {})
    assert ps.diff(whole, rest, [(prune, True)]).states == (("removed", (0,), ()),)
    assert ps.diff(rest, whole, [(prune, False)]).states == (("added", (), (0,)),)


@pytest.mark.parametrize("seed", range(25))
def test_a_renumbered_machine_has_no_changes(seed):
    rng = np.random.default_rng(seed)
    machine = sources.random_machine(rng, int(rng.integers(2, 40)), 4, absent=0.1)
    other, place = shuffled(machine, rng)
    change = ps.diff(machine, other)
    assert relation(change) == set(enumerate(place.tolist()))
    assert not change.related
    assert change.transitions == ()


@pytest.mark.parametrize(
    "machine",
    [
        sources.rrxor(),
        sources.lag3(),
        ps.Machine("ab", [[0, 1], [1, 2], [2, 0]], [[0.2, 0.8], [0.5, 0.5], [0.7, 0.3]]),
        ps.Machine("ab", [[k + 1, -1] for k in range(19)] + [[-1, 0]], [[1, 0]] * 19 + [[0, 1]]),
    ],
    ids=["rrxor", "lag-3", "never synchronises", "long cycle"],
)
def test_states_with_equal_rows_or_no_telling_past_are_matched(machine):
    other, place = shuffled(machine, np.random.default_rng(1))
    assert relation(ps.diff(machine, other)) == set(enumerate(place.tolist()))


def test_thousands_of_noisy_states_are_matched_by_their_pasts():
    rng = np.random.default_rng(0)
    first, second = (sources.chain(rng.dirichlet([50] * 4, 4096)) for _ in range(2))
    other, place = shuffled(second, rng)
    assert relation(ps.diff(first, other)) == set(enumerate(place.tolist()))


def test_a_deeper_chain_splits_the_states_of_a_shallower_one():
    data = sources.lag3().sample(5000)
    a, b = (ps.learn(data, "fixed", depth=depth).machine for depth in (2, 4))
    change = ps.diff(a, b)
    assert {c.kind for c in change.states} == {"split"}
    assert len(relation(change)) == b.n_states
    assert all(b.labels[b.row(y)].endswith(a.labels[a.row(x)]) for x, y in relation(change))


def test_alphabets_may_differ():
    a = ps.Machine("ab", [[0, 0]], [[0.5, 0.5]])
    change = ps.diff(a, ps.Machine("cb", [[0, 0]], [[0.25, 0.75]]))
    assert (change.symbols_added, change.symbols_removed) == (("c",), ("a",))
    assert [(t.kind, t.symbol) for t in change.transitions] == [
        ("removed", "a"),
        ("reweighted", "b"),
        ("added", "c"),
    ]
    strangers = ps.diff(a, ps.Machine([1, "z"], [[0, 0]], [[0.5, 0.5]]))
    assert [c.kind for c in strangers.states] == ["added", "removed"]
    assert strangers.distance == pytest.approx(1, abs=0.01)


def test_a_changed_target_is_a_redirection():
    morph = [[0.9, 0.1], [0.5, 0.5], [0.05, 0.95]]
    a = ps.Machine("ab", [[0, 1], [0, 2], [0, 2]], morph)
    b = ps.Machine("ab", [[0, 1], [0, 2], [1, 2]], morph)
    assert ps.diff(a, b).transitions == (("redirected", "a", 2, 2, 0, 1, 0.05, 0.05),)


def test_a_changed_symbolizer_takes_the_place_of_the_distance():
    signal = sources.logistic_signal(2000)
    a, b = (ps.learn(signal + lift, "fixed", symbolizer=ps.Quantile(3)) for lift in (0, 1))
    change = ps.diff(a, b)
    assert change.distance is None
    assert change.symbolizers[0] != change.symbolizers[1]
    assert "Quantile" in str(change)
    assert ps.diff(a.machine, a).distance == 0


def test_a_diff_is_a_frozen_value_that_reads_well(run):
    change = ps.diff(run[0], run[1], path(run, 0, 1))
    assert change == ps.diff(run[0], run[1], path(run, 0, 1))
    assert f"states: {run[0].n_states} -> {run[1].n_states}" in str(change)
    assert json.loads(json.dumps(jsonable(change)))["states"][0]["kind"] == "split"
    with pytest.raises(dataclasses.FrozenInstanceError):
        change.distance = 0


def test_machines_that_share_symbols_but_no_long_word_still_match():
    a = ps.Machine("abc", [[1, -1, -1], [-1, 2, -1], [-1, -1, 0]], np.eye(3))
    b = ps.Machine("abcd", np.where(np.eye(4), [1, 2, 3, 0], -1), np.eye(4))
    change = ps.diff(a, b)
    assert (change.kept, change.states) == ((0, 1, 2), (("added", (), (3,)),))
    assert [(t.kind, t.symbol) for t in change.transitions] == [("redirected", "c")]


def test_a_diff_shows_labels_symbols_and_small_changes_as_they_are():
    a, b = (
        ps.Machine(["it's", "\n"], [[0, 0]], [[1 - p, p]], labels=["idle"]) for p in (5e-6, 4e-5)
    )
    assert ps.diff(a, b).tables()[1].rows[::-1] == [
        ("reweighted", "0 (idle)", "it's", "0 (idle)", "0.999995 -> 0.99996"),
        ("reweighted", "0 (idle)", "'\\n'", "0 (idle)", "5e-06 -> 4e-05"),
    ]
    a, b = (ps.Machine("ab", [[0, 0]], [[p, 1 - p]]) for p in (0.5, 0.500002))
    assert "0.5000 (+2e-06)" in str(ps.diff(a, b))


def test_a_name_that_runs_from_right_to_left_leaves_the_arrow_alone():
    model = ps.Model(sources.even(), ref="\u05d0\u05d1:1")
    assert str(ps.diff(model, model)).startswith("\u2068\u05d0\u05d1\u2069:1 -> \u2068")


def test_a_diff_of_small_machines_imports_nothing_heavy():
    script = """if True:
        import sys, numpy as np, pfsastore as ps
        rng = np.random.default_rng(0)
        a, b = (
            ps.Machine("abcd", rng.integers(9, size=(9, 4)), rng.dirichlet([1] * 4, 9))
            for _ in range(2)
        )
        str(ps.diff(a, b))
        assert not {"numba", "scipy"} & set(sys.modules)
    """
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_diff_shows_how_the_bank_and_the_limits_moved():
    rng = np.random.default_rng(0)
    a = ps.learn(rng.normal(size=2_000), max_depth=2).model
    b = ps.update(a, 1.2 * rng.normal(size=2_000)).model
    change = ps.diff(a, b)
    assert [(m.kind, m.name) for m in change.bank] == [("recounted", name) for name in a.bank]
    old, new = ({x[:3]: (x.low, x.high) for x in limits_of(model)} for model in (a, b))
    assert {c[:3]: (c.before, c.after) for c in change.limits} == {
        key: (old.get(key), new.get(key)) for key in old | new if old.get(key) != new.get(key)
    }
    assert f"anomaly limits: {len(change.limits)} moved" in str(change)
    assert (ps.diff(a, a).bank, ps.diff(a, a).limits) == ((), ())
    removed = ps.diff(a, ps.Model(a.machine, a.symbolizer)).bank
    assert {(m.kind, m.n_states[1]) for m in removed} == {("removed", None)}
