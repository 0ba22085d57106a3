"""Lineage across names, the events between two times, and what a version says of itself."""

import gzip
import io
import json

import networkx as nx
import numpy as np
import pytest

import pfsastore as ps
from tests.store.every_kind import KINDS, even_runs
from tests.store.histories import random_history


@pytest.fixture
def family(store, run, data):
    """Each version's parent or origin, as a graph."""
    store.save("a", run)
    store.save("b", ps.reduce(store.load("a:5"), max_states=3))
    store.save("b", ps.update(store.load("b"), data[:500]))
    store.save("c", ps.reduce(store.load("b:2"), max_states=1))
    store.save("like", ps.learn(data[:3_000], like=store.load("a:3")))
    store.save("stranger", run.machine)
    graph = nx.DiGraph([("a:5", "b:1"), ("b:2", "c:1"), ("a:3", "like:1")])
    for version in store.search(all_versions=True):
        graph.add_node(version.ref)
        if version.parent:
            graph.add_edge(f"{version.name}:{version.parent}", version.ref)
    return graph


def test_derived_and_the_lineage_follow_origins(store, family):
    assert set(store.lineage().edges) == set(family.edges)
    assert set(store.lineage()) == set(family)
    heads = {version.ref for version in store.search()}
    for ref in family:
        assert {v.ref for v in store.derived(ref)} == nx.descendants(family, ref) & heads, ref
    store.archive("c")
    assert [v.name for v in store.derived("b:1")] == ["b"]
    assert [v.name for v in store.derived("b:1", archived=True)] == ["b", "c"]


def test_derived_follows_branches(store):
    expected = random_history(store, 3, moves=8)
    graph = nx.DiGraph((parent or 0, number) for number, (_, _, parent) in expected.items())
    head = store.version("m")
    for number in expected:
        descends = head.number in nx.descendants(graph, number)
        assert store.derived(f"m:{number}") == ([head] if descends else [])


def test_an_origin_is_known_by_its_digest(store, run, coin):
    with ps.open(":memory:") as elsewhere:
        elsewhere.save("a", run)
        store.save("b", ps.reduce(elsewhere.load("a:1"), max_states=1))
    store.save("a", coin)
    assert store.derived("a:1") == []
    assert store.lineage().out_degree("a:1") == 0


def test_a_diff_follows_the_steps_across_names(store, family, data):
    store.save("a", ps.reduce(store.load("a:5"), max_states=3))
    store.save("a", ps.update(store.load("a"), data[:500]))
    for other in "a:2", "a:5", "a:7":
        within, across = store.diff(other, "a"), store.diff(other, "b")
        assert across.related
        assert (across.steps, across.states) == (within.steps, within.states)
        assert store.diff("b", other).states == store.diff("a", other).states
    assert store.diff("c", "a:1").states[0].before == store.load("c").machine.state_ids
    assert store.diff("c", "a:1").related
    assert not store.diff("a:3", "like").related
    assert not store.diff("a", "stranger").related


def test_networkx_writes_every_lineage(store, populated):
    store.note("pump", "two\nlines & a bell \a")
    for graph in store.lineage(), store.lineage("pump"):
        for write, read in (
            (nx.write_graphml, nx.read_graphml),
            (nx.write_gexf, nx.read_gexf),
            (nx.write_gml, nx.read_gml),
        ):
            write(graph, file := io.BytesIO())
            back = read(io.BytesIO(file.getvalue()))
            assert back.number_of_edges() == graph.number_of_edges()
            assert [v["ref"] for v in back.nodes.values() if v["is_root"]] == [
                graph.nodes[node]["ref"] for node in graph if not graph.in_degree(node)
            ]
        json.dumps(nx.adjacency_data(graph), allow_nan=False)


def test_history_between_two_times(store, populated):
    events = store.history()
    since, until = events[3].time, events[-4].time
    between = [event for event in events if since <= event.time <= until]
    assert store.history(since=since, until=until.isoformat()) == between
    assert store.history("pump", since=since, action="alias") == [
        e for e in events[3:] if (e.name, e.action) == ("pump", "alias")
    ]
    with pytest.raises(ps.PfsaError, match="The actions are"):
        store.history(action="promote")
    with pytest.raises(ps.PfsaError, match="zone"):
        store.history(since="2026-01-01")


def test_a_version_of_another_store_is_no_ref_here(store, run, coin):
    with ps.open(":memory:") as staging:
        foreign = staging.save("m", coin), staging.load("m")
    store.save("m", run)
    for ref in foreign:
        for use in store.load, store.rollback, lambda ref: store.alias(ref, "prod"):
            with pytest.raises(ps.PfsaError, match="digest differs"):
                use(ref)
    assert len(store.history()) == 1


def test_versions_of_format_1_that_hold_part_of_their_data_say_so(tmp_path):
    path = tmp_path / "old.db"
    path.write_bytes(gzip.decompress((KINDS / "0001.store.sqlite.gz").read_bytes()))
    with ps.open(path) as store:
        store.upgrade()
        store.save("new", ps.learn(even_runs(0), "causal"))
        partial = set()
        for version in store.search(
            "name in ('causal', 'auto', 'traces', 'new')", all_versions=True
        ):
            held = store.load(version).machine.counts.sum()
            whole = store.load_run(version).machine.counts.sum()
            assert version.data_share == pytest.approx(min(held / whole, 1))
            assert (version.caution is not None) == version.partial == (held < whole)
            partial |= {version.name} if version.partial else set()
        assert "causal" in partial
        assert "new" not in partial
        depths = {v.ref: store.load(v).machine.depth for v in store.search()}
        assert [v.ref for v in store.search("depth <= 2")] == [
            r for r in depths if depths[r] in (0, 1, 2)
        ]


def test_every_learnt_head_has_its_distance(store, data):
    for method in "auto", "tree", "fixed", "dmarkov", "causal", "dwell", "runs", "jump":
        store.save(method, ps.learn(data[:2_000], method))
    store.update("tree", np.ones(50, int))
    assert store.search("distance is null") == []


def test_what_continues_from_a_partial_version_is_partial_and_nothing_else(tmp_path, store):
    path = tmp_path / "old.db"
    path.write_bytes(gzip.decompress((KINDS / "0001.store.sqlite.gz").read_bytes()))
    with ps.open(path) as old:
        old.upgrade()
        store.absorb(old.dump("causal"))
    source = [version for version in store.log("causal") if version.partial][-1]
    model, more = store.load(source), even_runs(1)
    lacking = store.load_run(source).machine.counts.sum() - model.machine.counts.sum()
    updated = store.save("causal", ps.update(model, more), branch=True)
    reduced = store.save("small", ps.reduce(store.load(updated), max_states=1))
    again = store.save("again", ps.update(store.load("small"), more))
    for version in updated, reduced, again:
        held = store.load(version).machine.counts.sum()
        share = pytest.approx(held / (held + lacking))
        assert version.data_share == store.version(version).data_share == share
    store.save("like", ps.learn(more, like=model))
    store.save("whole", ps.update(store.load("like"), more))
    assert not any(v.partial for name in ("like", "whole") for v in store.versions(name))
    assert [v.name for v in store.search() if v.partial] == ["again", "causal", "small"]
