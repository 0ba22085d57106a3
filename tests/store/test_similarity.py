"""`nearest` and `explain` beside loading every version."""

import numpy as np
import pytest

import pfsastore as ps
from pfsastore.store.query import similarity
from tests import sources
from tests.store.histories import random_history
from tests.store.plain_sql import sql


@pytest.fixture
def models(store, monkeypatch):
    monkeypatch.setattr(similarity, "_BATCH_CELLS", 200)
    rng = np.random.default_rng(0)
    random_history(store, 5, moves=4)
    for k in range(12):
        machine = sources.random_machine(rng, int(rng.integers(2, 7)), 2 + k % 2, absent=0.2)
        store.save(f"given {k}", ps.reduce(machine, max_states=2, method="dmarkov"))
    for name in "twin b", "twin a":
        store.save(name, store.load("m").machine)
    store.save("cases", ps.learn([[0, 1], [1], [0, 0, 1]] * 9, traces=True))
    return {v.ref: store.load(v) for v in store.search(all_versions=True)}


def ranked(scores, limit):
    return sorted(scores.items(), key=lambda item: item[1])[:limit]


def listed(matches):
    return [(match.version.ref, match.score) for match in matches]


def test_nearest_finds_what_measuring_every_version_does(store, models):
    for ref in "m", "given 3:1", "cases:1":
        own = store.load(ref)
        others = {r: m for r, m in models.items() if m.mode == own.mode and r != own.ref}
        scores = {r: ps.distance(own, model) for r, model in others.items()}
        for limit in 0, 1, 5, 1_000:
            assert listed(store.nearest(ref, limit=limit, all_versions=True)) == ranked(
                scores, limit
            )


def test_explain_finds_what_scoring_every_version_does(store, models):
    data = models["given 3:1"].machine.sample(600)
    scores = {ref: m.log_loss(data) for ref, m in models.items() if m.mode == "stream"}
    for limit in 0, 1, 3, 1_000:
        found = store.explain(data, like="m", limit=limit, all_versions=True)
        assert listed(found) == ranked(scores, limit)
    cases = [[0, 1], [1, 1]]
    assert listed(store.explain(cases, like="cases")) == [
        (store.version("cases").ref, store.load("cases").log_loss(cases))
    ]


@pytest.mark.parametrize("traces", [False, True])
def test_explain_reads_strings_and_iterators_as_each_model_does(store, traces):
    for name, texts in ("a", ["aaab", "aab"]), ("b", ["abbb", "bb"]):
        store.save(name, ps.learn(list(map(list, texts * 9)), "fixed", depth=0, traces=traces))
    texts = ["bbb", "abb"]
    scores = {v.ref: store.load(v).log_loss(texts) for v in store.search()}
    assert listed(store.explain(texts)) == listed(store.explain(iter(texts))) == ranked(scores, 2)


def test_explain_reads_a_signal_as_each_model_does(store):
    signals = np.random.default_rng(0).normal(size=(3, 400)).cumsum(axis=1).round()
    for k, signal in enumerate(signals):
        store.save(f"m{k}", ps.learn(signal, "fixed", depth=1, symbolizer=ps.Edges([0.5])))
    data = signals[0].astype(int)  # which only the calibration says is a signal
    scores = {f"m{k}:1": store.load(f"m{k}").log_loss(data) for k in range(3)}
    assert listed(store.explain(data, limit=2)) == ranked(scores, 2)


@pytest.mark.parametrize("damage", ["target_node = 99", "code = code + 9", "probability = 0.9"])
def test_a_damaged_version_is_named(store, url, coin, damage):
    store.save("bad", coin)
    store.save("good", coin)
    sql(url, f"UPDATE pfsa_transitions SET {damage} WHERE run_id = 1")
    for ask in lambda: store.nearest("good"), lambda: store.explain("HT"):
        with pytest.raises(ps.PfsaError, match="bad:1"):
            ask()
