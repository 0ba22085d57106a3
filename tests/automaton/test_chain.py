"""The long run, hitting times, paths and intervals, against exact or brute-force answers."""

import io
import itertools
from fractions import Fraction

import networkx as nx
import numpy as np
import pytest

import pfsastore as ps
from pfsastore.automaton.components import closed_parts
from tests import sources


def walk_on_a_line(up, down):
    """A birth-and-death chain, and its exact stationary vector by detailed balance."""
    n, weights = len(up), [Fraction(1)]
    for i in range(n - 1):
        weights.append(weights[-1] * up[i] / down[i + 1])
    morph = np.array(
        [[*map(float, pair), 1 - float(sum(pair))] for pair in zip(up, down, strict=True)]
    )
    places = np.arange(n)
    delta = np.column_stack([np.minimum(places + 1, n - 1), np.maximum(places - 1, 0), places])
    total = sum(weights)
    return ps.Machine("uds", delta, morph), np.array([float(w / total) for w in weights])


@pytest.mark.parametrize(
    ("n", "cut", "weak"), [(60, 25, (1, 10)), (12, 5, (1, 10_000)), (1500, 700, (2, 5))]
)
def test_a_nearly_closed_region_keeps_its_share(n, cut, weak):
    weak, half = Fraction(*weak), Fraction(1, 2)
    machine, exact = walk_on_a_line(
        [weak] * cut + [half] * (n - cut), [half] * cut + [weak] * (n - cut)
    )
    assert np.allclose(machine.stationary, exact, rtol=1e-9, atol=0)
    assert machine.stationary_is_unique


def test_a_large_well_mixed_chain_is_stationary():
    machine = sources.chain(np.random.default_rng(0).dirichlet([1] * 4, 4**7))
    after = np.bincount(machine.delta.ravel(), machine.flows.ravel())
    assert np.allclose(after, machine.stationary, rtol=1e-6, atol=0)


def test_learnt_parts_that_never_meet_have_no_unique_long_run():
    assert not ps.learn(
        [list("aabba" * 20), list("ccddc" * 20)], "fixed"
    ).machine.stationary_is_unique
    assert ps.learn("aabba" * 20, "fixed").machine.stationary_is_unique


@pytest.mark.parametrize("seed", range(20))
def test_closed_parts_are_those_of_networkx(seed):
    machine = sources.random_machine(np.random.default_rng(seed), 30, 2, absent=0.7)
    part, closed = closed_parts(machine)
    graph = machine.to_networkx()
    parts = [frozenset(np.flatnonzero(part == each).tolist()) for each in range(len(closed))]
    assert set(parts) == set(map(frozenset, nx.strongly_connected_components(graph)))
    assert set(itertools.compress(parts, closed)) == set(
        map(frozenset, nx.attracting_components(graph))
    )


def any_machine(seed):
    rng = np.random.default_rng(seed)
    if seed % 2:
        return sources.random_traces_machine(rng, 5, 3, fan_out=2)
    return sources.random_machine(rng, 5, 3, absent=0.5)


@pytest.mark.parametrize("seed", range(20))
def test_hitting_times_add_up_the_chances_of_still_waiting(seed):
    machine = any_machine(seed)
    for code, symbol in enumerate(machine.alphabet):
        step = np.zeros((6, 6))
        step[5, 5] = 1  # a trace that has ended waits for ever
        for edge in machine.transitions():
            if edge.code != code:
                ended = machine.alphabet[edge.code] is ps.END
                step[edge.source, 5 if ended else edge.target] += edge.probability
        waited = np.ones(6)
        for _ in range(22):
            waited, step = waited + step @ waited, step @ step
        expected = np.where(step.sum(axis=1) > 1e-9, np.inf, waited)[:5]
        assert machine.hitting_time(symbol) == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(12))
def test_the_path_is_the_likeliest_of_all_words(seed):
    machine = any_machine(seed)
    for a in range(5):
        best = {}
        for word in (w for n in range(5) for w in itertools.product(range(3), repeat=n)):
            state, chance = a, 1.0
            for code in word:
                state, chance = machine.delta[state, code], chance * machine.morph[state, code]
            if chance > best.get(state, (0,))[0]:
                best[state] = chance, word
        for b in range(5):
            path = machine.path(a, b)
            assert (path and (pytest.approx(path.probability), path.word)) == best.get(b)


@pytest.mark.parametrize("source", [sources.example1(), sources.chain([[0.97, 0.03], [0.4, 0.6]])])
def test_intervals_cover_the_truth_as_often_as_they_claim(source):
    rates, cells = [], []
    for seed in range(400):
        codes = source.sample(2_000, seed)
        found = ps.Machine.from_counts(
            source.alphabet, source.delta, counted(source, codes)
        ).intervals(0.9)
        rates.append(found.entropy_rate[0] <= source.entropy_rate <= found.entropy_rate[1])
        cells.append(found.low[0, 1] <= source.morph[0, 1] <= found.high[0, 1])
    assert [np.mean(rates), np.mean(cells)] == pytest.approx([0.9, 0.9], abs=0.045)


def counted(machine, codes):
    """A zero leaves both sources in their first state."""
    counts, state, delta = (
        [[0] * len(machine.alphabet) for _ in machine.delta],
        0,
        machine.delta.tolist(),
    )
    for code in codes[codes.argmin() + 1 :].tolist():
        counts[state][code] += 1
        state = delta[state][code]
    return counts


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.hitting_time(7), "no symbol 7"),
        (lambda m: m.hitting_time([0]), "no symbol"),
        (lambda m: m.path(0, 9), "no state 9"),
        (lambda m: m.intervals(), "no counts"),
        (lambda m: m.intervals(1), "level"),
    ],
)
def test_bad_requests(call, message):
    with pytest.raises(ps.PfsaError, match=message):
        call(sources.even())


@pytest.mark.parametrize("write", [nx.write_graphml, nx.write_gexf, nx.write_gml])
def test_networkx_writes_the_graph_with_its_start(write):
    machine = ps.learn([["open", "<end>"], ["open", "close"]] * 5, traces=True).machine
    graph = machine.to_networkx()
    write(graph, io.BytesIO())
    assert graph.number_of_edges() == np.count_nonzero(machine.morph)
    assert [state for state, start in graph.nodes("start") if start] == [graph.graph["start"]]
    assert graph.graph["start"] == machine.state_ids[machine.start]


@pytest.mark.parametrize("write", [nx.write_graphml, nx.write_gexf, nx.write_gml])
@pytest.mark.parametrize("trace", [[1, 2], [True, False], [1, "a"]])
def test_networkx_writes_symbols_of_several_types(write, trace):
    graph = ps.learn([trace] * 5, traces=True).machine.to_networkx()
    write(graph, io.BytesIO())
    assert {key for *_, key in graph.edges} == {*trace, "<end>"}
