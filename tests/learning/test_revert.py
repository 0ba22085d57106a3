import itertools

import numpy as np
import pytest

import pfsastore as ps
from tests import naive, sources
from tests.reverts import METHODS, check_revert, stored_run


@pytest.fixture
def store():
    with ps.open(":memory:") as store:
        yield store


def chain_with(store, *pairs, data=None):
    """A chain of depth 3, then a merge of each pair of contexts."""
    data = sources.lag3().sample(4000) if data is None else data
    store.save("m", ps.learn(data, "fixed", depth=3))
    return data, [store.save("m", ps.merge(store.load("m"), a, b)) for a, b in pairs]


def rows(machine):
    return sorted(machine.counts.tolist())


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("method", METHODS)
def test_a_random_merge_of_any_method(store, method, seed):
    check_revert(store, *stored_run(store, method, seed), seed)


def test_a_merge_goes_and_the_later_one_stays(store):
    data, (first, _) = chain_with(store, ("000", "100"), ("011", "111"))
    head = store.revert(first)
    assert (head.op, head.n_states, head.facts["dropped"]) == ("split", 7, [])
    assert "every later merge is kept" in head.reason
    machine = store.load("m").machine
    assert rows(machine) == rows(ps.merge(store.load("m:1"), "011", "111").machine)
    assert {machine.label(state) for state in head.facts["pair"]} == {"000", "100"}
    assert head.cost < 0
    assert store.reproduce("m", data).ok


def test_a_later_merge_that_forces_the_pair_goes_with_it(store):
    _, (undone, forcing) = chain_with(store, ("001", "101"), ("000", "010"))
    head = store.revert(undone)
    assert head.facts["dropped"] == [forcing.number]
    assert f"version {forcing.number} had to go" in head.reason
    assert rows(store.load("m").machine) == rows(store.load("m:1").machine)


def test_a_later_merge_joins_the_part_that_loses_less(store):
    counts = [[90, 10, 1], [10, 90, 1], [12, 88, 1]]
    machine = ps.Machine.from_counts("abc", [[0, 1, 2]] * 3, counts)
    store.save("m", machine)
    first = store.save("m", ps.merge(store.load("m"), 0, 1))
    store.save("m", ps.merge(store.load("m"), 2, 3))
    store.revert(first)
    assert rows(store.load("m").machine) == [[22, 178, 2], [90, 10, 1]]


def test_reverts_of_reverts(store):
    data, (first, second) = chain_with(store, ("000", "100"), ("011", "111"))
    both = store.load("m").machine
    undone = store.revert(first)
    again = store.revert(undone)
    assert again.op == "merge"
    assert rows(store.load("m").machine) == rows(both)
    with pytest.raises(ps.PfsaError, match="undone already"):
        store.revert(first)
    store.revert(second)
    store.revert(again)
    assert rows(store.load("m").machine) == rows(store.load("m:1").machine)
    assert store.verify() == []
    assert store.reproduce("m", data).ok


def test_a_split_goes_with_the_splits_that_rest_on_it(store):
    data = sources.example1().sample(20_000)
    run = ps.learn(data, "dmarkov", max_depth=4, min_gain=1e-4)
    last = store.save("m", run)
    for number in range(2, last.number + 1):
        store.rollback(last)
        head = store.revert(f"m:{number}")
        gone = [number, *head.facts["dropped"]]
        made = sum(len(run.steps[k - 1].begun) - 1 for k in gone)
        assert (head.op, head.n_states) == ("merge", last.n_states - made)
    assert store.verify() == []
    assert store.reproduce("m", data).ok


def test_a_merge_before_a_split(store):
    data, (first,) = chain_with(store, ("000", "100"))
    store.save("m", ps.split(store.load("m"), "111", data))
    store.revert(first)
    expected = ps.split(store.load("m:1"), "111", data).machine
    assert rows(store.load("m").machine) == rows(expected)
    assert store.verify() == []


@pytest.mark.parametrize("form", [list, tuple, lambda pieces: pieces[::-1]])
def test_counts_added_since_need_their_data(store, form):
    source = sources.random_traces_machine(np.random.default_rng(0), 6, 3)
    first, *later = (source.sample(n, seed) for seed, n in enumerate([40, 300, 200]))
    later[1].append([7, 0, 7])
    store.save("m", ps.learn(first, "fixed", traces=True, depth=2))
    merged = store.save("m", ps.merge(store.load("m"), *store.load("m").machine.state_ids[1:3]))
    for piece in later:
        head = store.update("m", piece)
    for given in None, first, later[0]:
        with pytest.raises(ps.PfsaError, match="without their data"):
            store.revert(merged, given)
    assert store.version("m") == head
    store.revert(merged, form(later))
    machine = store.load("m").machine
    counts = np.zeros_like(machine.counts)
    for trace in itertools.chain(first, *later):
        row = machine.start
        for symbol in [*trace, ps.END]:
            counts[row, machine.code(symbol)] += 1
            row = machine.delta[row, machine.code(symbol)]
    assert (machine.counts == counts).all()
    assert store.verify() == []
    assert store.reproduce("m", first, *later).ok


def test_a_machine_without_counts(store):
    store.save("m", machine := sources.lag3())
    first = store.save("m", ps.merge(store.load("m"), 0, 4))
    store.revert(first)
    assert naive.distance(store.load("m").machine, machine, 5) < 1e-12
    assert store.verify() == []


def test_what_cannot_be_reverted_changes_nothing(store):
    data, (first,) = chain_with(store, ("000", "100"))
    store.rollback("m:1")
    head = store.update("m", data)
    for ref, message in (first, "not in the log"), ("m:1", "is an init"), (head, "is a recount"):
        with pytest.raises(ps.PfsaError, match=message):
            store.revert(ref)
    assert store.version("m") == head


@pytest.mark.parametrize("method", ["auto", "dmarkov", "dwell"])
def test_a_later_reduction_keeps_the_states_apart(store, method):
    _, (first,) = chain_with(store, ("000", "100"))
    pair = store.revert(first).facts["pair"]
    run = ps.reduce(store.load("m"), max_states=5, keep_apart=pair, method=method)
    for step in run.steps[1:]:
        new = {state: coarse for coarse, fine in step.classes.items() for state in fine}
        pair = [new.get(state, state) for state in pair]
    assert run.machine.n_states <= 5
    assert pair[0] != pair[1]
    with pytest.raises(ps.PfsaError, match="kept apart"):
        ps.reduce(store.load("m:1"), max_states=1, keep_apart=[["000", "100"]], method=method)
    with pytest.raises(ps.PfsaError, match="fewer than two"):
        ps.reduce(store.load("m:1"), keep_apart=["000"])
