import itertools

import networkx as nx
import numpy as np
import pytest

import pfsastore as ps
from tests import sources
from tests.store.histories import random_history


def family_tree(expected):
    """A graph on (version that made a state, its id), and each version's states as its nodes."""
    graph, alive = nx.DiGraph(), {None: {}}
    for number, (model, step, parent) in expected.items():
        before = alive[parent]
        after = alive[number] = {s: before.get(s, (number, s)) for s in model.machine.state_ids}
        graph.add_nodes_from(after.values())
        for coarse, members in step.classes.items():
            for fine in members:
                old, new = (coarse, fine) if step.op == "split" else (fine, coarse)
                graph.add_edge(before[old], (number, new), link=(number, old, new))
    return graph, alive


@pytest.mark.parametrize("seed", [1, 4])
def test_trace_agrees_with_a_graph_in_memory(store, seed):
    expected = random_history(store, seed, moves=12)
    graph, alive = family_tree(expected)
    for number in list(expected)[::3]:
        known = {s: node for v in store.log(f"m:{number}") for s, node in alive[v.number].items()}
        for state, node in list(known.items())[::2]:
            trace = store.trace(f"m:{number}", state)
            assert trace.born == node[0]
            up = graph.in_edges(nx.ancestors(graph, node) | {node}, data="link")
            down = graph.out_edges(nx.descendants(graph, node) | {node}, data="link")
            for links, edges in (trace.ancestors, up), (trace.descendants, down):
                assert len(links) == len(edges)
                assert {(x.number, x.before, x.after) for x in links} == {
                    link for _, _, link in edges
                }
        machine = expected[number][0].machine
        if machine.labels.count(machine.labels[0]) == 1:
            assert store.trace(f"m:{number}", machine.labels[0]).state == machine.state_ids[0]
    for state in 10**6, "nowhere":
        with pytest.raises(ps.PfsaError, match="state"):
            store.trace("m", state)


def test_the_step_that_first_joined_two_states(store):
    machine = ps.Machine("ab", [[1, 2], [0, 3], [0, 3], [0, 3]], [[0.5, 0.5]] * 4)
    store.save("m", machine)
    store.save("m", ps.merge(store.load("m"), 1, 2))
    store.save("m", ps.merge(store.load("m"), 4, 3))
    store.save("m", ps.merge(store.load("m:1"), 2, 3))
    assert store.joined("m:1", 1, 2).number == store.joined("m:3", 2, 1).number == 2
    assert store.joined("m:3", 1, 3).number == store.joined("m:2", 2, 3).number == 3
    assert store.joined("m:4", 2, 3).number == 4
    assert store.joined("m:4", 1, 2) is store.joined("m:1", 0, 1) is None


def test_reachable_states_and_words_agree_with_the_machine(store):
    rng = np.random.default_rng(0)
    run = ps.reduce(sources.random_machine(rng, 12, 2, absent=0.5), max_states=5, method="dmarkov")
    store.save("m", run)
    for number, machine in list(enumerate(run, 1))[::2]:
        ids, graph = machine.state_ids, machine.to_networkx()
        for state in ids:
            assert store.reachable(f"m:{number}", state) == sorted(
                nx.descendants(graph, state) | {state}
            )
        possible = np.where(machine.morph > 0, machine.delta, -1)
        for word in [(), *itertools.product([0, 1], repeat=3)]:
            rows = np.arange(len(ids))
            for symbol in word:
                rows = np.where(rows < 0, -1, possible[rows, symbol])
            assert store.follow(f"m:{number}", word) == sorted({ids[r] for r in rows if r >= 0})
            assert store.follow(f"m:{number}", word, ids[0]) == [ids[r] for r in rows[:1] if r >= 0]
    with pytest.raises(ps.PfsaError, match="no symbol 7"):
        store.follow("m", [7])
    assert store.follow("m", "01") == store.follow("m", [0, 1])


def test_a_word_of_a_trace_begins_in_the_start_state(store):
    store.save(
        "m", ps.Machine(["a", ps.END], [[1, -1], [2, 0], [2, 0]], [[1, 0], [0.5, 0.5], [0.5, 0.5]])
    )
    assert [store.follow("m", "a" * n) for n in range(4)] == [[0], [1], [2], [2]]


def test_the_work_of_a_walk_grows_with_its_length_alone():
    def work(n):
        with ps.open(":memory:") as store:
            store.save("m", ps.Machine("a", (np.arange(n)[:, None] + 1) % n, np.ones((n, 1))))
            ticks = []
            with store._database.reading() as session:
                session.cursor.connection.set_progress_handler(lambda: ticks.append(1), 100)
            assert len(store.reachable("m", 0)) == n
            assert store.follow("m", "a" * n, 0) == [0]
            return len(ticks)

    assert work(1_000) < 12 * work(100)


def test_no_walk_takes_a_transition_of_probability_zero(store):
    store.save("m", ps.Machine("ab", [[0, 1], [0, 1]], [[1, 0], [0.5, 0.5]]))
    assert store.reachable("m", 0) == [0]
    assert (store.follow("m", "ab"), store.follow("m", "ba")) == ([], [0])


def test_no_walk_passes_the_end_of_a_trace(store):
    cases = [["open", "work", "close"]] * 5 + [["open", "cancel"]] * 2
    store.save("m", ps.learn(cases, "fixed", depth=1, traces=True))
    (cancelled,) = store.follow("m", ["open", "cancel"])
    assert store.reachable("m", "cancel") == [cancelled]
    assert store.follow("m", ["open", "cancel", ps.END]) == store.follow("m", [])
    assert store.follow("m", ["open", "cancel", ps.END, "open"]) == []
    assert store.path("m", "^", "close").word == ("open", "work", "close")
    assert store.path("m", "cancel", "open") is None
    with pytest.raises(ps.PfsaError, match=r"no symbol 'opne'.*'open'"):
        store.follow("m", ["opne"])


def test_a_state_is_known_by_the_label_that_is_shown(store):
    names = [f"a long name of activity {k}" for k in range(5)]
    rng = np.random.default_rng(0)
    run = ps.learn(rng.choice(names, 3_000), "fixed", depth=2)
    store.save("m", ps.reduce(run.model, max_states=3))
    machine = store.load("m").machine
    assert machine.labels != machine.stored_labels
    for state, label in zip(machine.state_ids, machine.labels, strict=True):
        assert store.reachable("m", label) == store.reachable("m", state)
        trace = store.trace("m", label)
        assert (trace.state, trace.label) == (state, label)
        for link in trace.ancestors[-2:]:
            assert link.after_label == store.load(f"m:{link.number}").machine.label(link.after)
