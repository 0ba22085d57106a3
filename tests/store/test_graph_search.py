"""What the database says of a graph, beside a plain reading of the loaded machine."""

import itertools
import math
import re
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest

import pfsastore as ps
from pfsastore.store.query.graph_terms import MAX_WORD
from pfsastore.store.query.terms import MAX_GRAPH_TESTS
from pfsastore.store.values import FilterError
from tests import sources
from tests.store.histories import random_history
from tests.store.plain_sql import sql


def chances(machine, word):
    """For each state, the probability that it emits the word next."""
    if any(symbol not in machine.alphabet for symbol in word) or ps.END in word[:-1]:
        return [0.0] * machine.n_states
    found = []
    for row in range(machine.n_states):
        p, state = 1.0, row
        for code in map(machine.alphabet.index, word):
            p, state = p * machine.morph[state, code], machine.delta[state, code]
        found.append(p)
    return found


def written(word):
    return ", ".join("end" if symbol is ps.END else repr(symbol) for symbol in word)


def fill(store, seed):
    """Streams and traces, learnt and given, with branches and transitions of probability 0."""
    rng = np.random.default_rng(seed)
    random_history(store, seed, moves=4)
    given = sources.random_machine(rng, 6, 3, absent=0.3)
    store.save("given", ps.reduce(given, max_states=2, method="dmarkov"))
    cases = sources.random_traces_machine(rng, 4, 3)
    store.save("given cases", cases)
    store.save("cases", ps.learn(cases.sample(60), "fixed", depth=2, traces=True))
    store.save("cases", ps.reduce(store.load("cases"), max_states=3))
    store.save("stays", ps.learn(np.repeat(np.arange(90) % 3, rng.integers(2, 5, 90)), "dwell"))
    store.save(
        "transient", ps.Machine([0, 1, 2], [[1, 0, 0], [1, 1, 0]], [[0.5, 0, 0.5], [0.2, 0.8, 0]])
    )
    return {v.ref: store.load(v).machine for v in store.search(all_versions=True)}


def refs(store, text, **options):
    return [version.ref for version in store.search(text, all_versions=True, **options)]


def test_graph_tests_agree_with_the_machines(store, url):
    seed = 1 if "://" in url else 0
    machines, rng = fill(store, seed), np.random.default_rng(seed)
    symbols = [0, 1, 2, ps.END]
    words = [
        [7],
        [0, 7],
        *itertools.product(symbols, repeat=1),
        *itertools.product(symbols, repeat=2),
    ]
    words += [rng.integers(0, 2, length).tolist() for length in (3, 4, 5, 9, MAX_WORD)]
    for word in map(list, words):
        each = {ref: chances(machine, word) for ref, machine in machines.items()}
        test = f"emits({written(word)})"
        assert refs(store, test) == [ref for ref in machines if any(each[ref])], test
        assert refs(store, f"not {test}") == [ref for ref in machines if not any(each[ref])], test
        for name, values in {
            "prob": {ref: machines[ref].stationary @ each[ref] for ref in machines},
            "max_prob": {ref: max(each[ref]) for ref in machines},
        }.items():
            call = f"{name}({written(word)})"
            ranked = [values[ref] for ref in refs(store, None, order_by=f"{call} desc")]
            assert ranked == pytest.approx(sorted(values.values(), reverse=True), rel=1e-9), call
            bound = ranked[len(ranked) // 3] * (1 - 1e-7)
            assert refs(store, f"{call} > {bound}") == [r for r in machines if values[r] > bound]

    depths = {ref: machine.depth for ref, machine in machines.items()}
    mixed = "depth = 1 or (prob(0) > 0.4 and not name = 'm') or states = 2"
    for _ in range(2):  # the second time without the index, as for rows of format 1
        assert refs(store, "depth is null") == [ref for ref in depths if depths[ref] is None]
        assert refs(store, "not depth > 1") == [r for r in depths if depths[r] in (None, 0, 1)]
        ranked = [depths[ref] for ref in refs(store, None, order_by="depth")]
        assert ranked == sorted(ranked, key=lambda depth: math.inf if depth is None else depth)
        assert refs(store, mixed) == [
            ref
            for ref, m in machines.items()
            if m.depth == 1
            or (m.stationary @ chances(m, [0]) > 0.4 and not ref.startswith("m:"))
            or m.n_states == 2
        ]
        sql(url, "DELETE FROM pfsa_depths")
        sql(url, "DELETE FROM pfsa_shares")


def test_a_search_of_heads_builds_no_machine(store, monkeypatch):
    machines = fill(store, 2)
    heads = [v.ref for v in store.search()]
    monkeypatch.setattr(ps.Machine, "__init__", None)
    found = store.search("depth <= 3 and prob(0) > 0 and emits(0) and max_prob(0) > 0")
    assert [v.ref for v in found] == [r for r in heads if machines[r].depth in (0, 1, 2, 3)]


def test_symbols_match_by_value_and_then_by_spelling(store):
    store.save("both", ps.Machine([7, "7", True, "it's"], [[0] * 4], [[0.5, 0.25, 0.125, 0.125]]))
    store.save("number", ps.Machine([7], [[0]], [[1]]))
    store.save("rare", ps.Machine("ab", [[0, 0]], [[1, 1e-200]]))
    assert refs(store, "prob(7) = 0.5 and prob('7') = 0.25 and emits(true, 'it''s')") == ["both:1"]
    assert refs(store, "prob('7') = 1") == ["number:1"]
    assert refs(store, "emits('b', 'b') and prob('b', 'b') < 1e-290") == ["rare:1"]


def test_costs_and_options(store, populated):
    store.save("fine", ps.learn("abaab" * 50, eta=0.0123456789012345))
    versions = store.search(all_versions=True)
    rates = {(v.name, v.number): v.entropy_rate for v in versions}
    assert [v.cost for v in versions] == [
        v.parent and v.entropy_rate - rates[v.name, v.parent] for v in versions
    ]
    costly = sorted((v for v in versions if v.op == "merge"), key=lambda v: -v.cost)
    assert store.search("op = 'merge'", order_by="cost desc") == costly
    for text, test in {
        "cost < -0.001": lambda v, _: (v.cost or 0) < -0.001,
        "cost is null": lambda v, _: v.parent is None,
        "options.eta = 0.0123456789012345": lambda v, _: v.name == "fine",
        "options.min_gain in (1e-5, 2)": lambda _, o: o.get("min_gain") == 1e-5,
        "not options.max_depth >= 3": lambda _, o: (o.get("max_depth") or 0) < 3,
        "options.max_states is not null": lambda _, o: o.get("max_states") is not None,
        "options.depth = '1' or options.\"no such\" != 1": lambda *_: False,
    }.items():
        assert refs(store, text) == [v.ref for v in versions if test(v, v.provenance.options)], text
    deepest = store.search(order_by="options.max_depth desc")
    depths = [v.provenance.options.get("max_depth") or 0 for v in deepest]
    assert depths == sorted(depths, reverse=True)


def test_a_search_at_a_past_time_finds_what_it_found_then(store, coin, run):
    filters = (
        None,
        "alias = 'prod'",
        "tags.auc = 0.93",
        "not tags.site = 'n'",
        "depth = 0 or alias is null",
    )

    def answers(**when):
        return [
            (store.search(text, **options, **when), store.count(text, **options, **when))
            for text in filters
            for options in ({}, {"all_versions": True, "archived": True})
        ] + [store.search(order_by="tags.auc desc", **when)]

    seen = {}
    for change in (
        lambda: store.save("a", coin, tags={"auc": 0.93, "site": "n"}, note="first"),
        lambda: store.save("b", run, tags={"auc": math.inf}),
        lambda: store.alias("b:2", "prod"),
        lambda: store.rollback("b:3"),
        lambda: store.tag("a", {"site": None, "auc": 0.5}),
        lambda: store.archive("a"),
        lambda: store.alias("b", "prod"),
        lambda: store.restore("a"),
        lambda: store.save("a", coin),
        lambda: store.unalias("b", "prod"),
    ):
        change()
        seen[datetime.now(UTC)] = answers()
    for when, found in seen.items():
        assert answers(at=when) == found
    assert store.search(at="2001-01-01T00:00Z") == []
    store.purge("a", confirm="a")
    store.save("a", coin)
    assert [v.name for v in store.search(at=max(seen), all_versions=True)] == ["b"] * len(run)


def test_an_infinite_tag_is_a_number(store, coin):
    for name, x in {"high": math.inf, "low": -math.inf, "mid": 6, "nan": math.nan}.items():
        store.save(name, coin, tags={"x": x})
    assert refs(store, "tags.x > 5") == ["high:1", "mid:1"]
    assert refs(store, "not tags.x < 5") == ["high:1", "mid:1", "nan:1"]
    assert refs(store, "tags.x not in (6)") == refs(store, "tags.x != 6") == ["high:1", "low:1"]
    assert refs(store, None, order_by="tags.x") == ["low:1", "mid:1", "high:1", "nan:1"]


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("emits()", "expected"),
        ("emits(a)", "single quotes"),
        ("emits(0.5)", "expected a symbol"),
        ("emits('a') = 1", "test by itself"),
        ("prob('a')", "needs a comparison"),
        ("prob('a') > 'b'", "expected a number"),
        ("emit('a')", "no graph test 'emit'"),
        (f"emits({'0, ' * MAX_WORD}0)", "limit"),
        (" or ".join(["emits(0)"] * (MAX_GRAPH_TESTS + 1)), "limit"),
    ],
)
def test_a_wrong_graph_test_is_refused(text, says):
    with pytest.raises(FilterError, match=says):
        ps.open(":memory:").search(text)


def test_the_largest_graph_filter_runs(store, coin):
    store.save("m", coin)
    words = ["'H', " * (MAX_WORD - 1 - k) + "'T'" for k in range(MAX_GRAPH_TESTS)]
    assert store.count(" and ".join(f"prob({word}) > 0" for word in words)) == 1


def test_the_recipes_for_plain_sql(store, url, populated):
    page = (Path(__file__).parents[2] / "docs" / "search.md").read_text()
    costly, emitting, most = (sql(url, q) for q in re.findall(r"(?s)```sql\n(.*?)```", page))
    merges = store.search("op = 'merge'", order_by="cost desc", archived=True, limit=3)
    assert costly == [(v.name, v.number, v.cost) for v in merges]
    heads = {name: store.load(name).machine for name in store.names()}
    assert emitting == [(name,) for name, m in heads.items() if any(chances(m, [0, 1]))]
    assert most == [(name, m.n_states, max(chances(m, [1]))) for name, m in heads.items()]
