import numpy as np
import pytest

import pfsastore as ps
from pfsastore.model.gain import gain
from pfsastore.store.audit import promotion
from tests import sources
from tests.store.plain_sql import everything

TRAIN, MORE, HELD_OUT = (sources.lag3().sample(3000, seed) for seed in range(3))


def saved(store, depth):
    return store.save("m", ps.learn(TRAIN, "fixed", depth=depth))


def test_only_a_better_model_takes_the_alias_and_the_event_says_why(store, url):
    old, new = saved(store, 1), saved(store, 3)
    store.alias(old, "prod")
    done = store.promote("m", "prod", data=HELD_OUT)
    losses = [store.load(version).log_loss(HELD_OUT) for version in (old, new)]
    assert done.promoted
    assert 0 < done.interval[0] < done.gain < done.interval[1]
    assert done.gain == pytest.approx(losses[0] - losses[1])
    assert store.version("m@prod").ref == new.ref
    event = store.history("m")[-1]
    assert event.detail["evidence"]["interval"] == list(done.interval)
    assert "promoted" in event.summary
    row = ps.compare([store.load(old), store.load(new)], HELD_OUT)[1]
    assert (row.gain, row.interval) == (done.gain, done.interval)
    before = everything(url)
    assert not store.promote(old, "prod", HELD_OUT)
    assert not store.promote(new, "prod", HELD_OUT)
    assert everything(url) == before
    assert store.verify() == []


def test_held_out_data_can_be_a_path(store, tmp_path):
    store.alias(saved(store, 1), "prod")
    np.save(path := tmp_path / "held_out.npy", HELD_OUT)
    assert store.promote(saved(store, 3), "prod", str(path)).symbols == len(HELD_OUT)


def test_what_cannot_be_a_fair_test_is_refused(store):
    saved(store, 1)
    store.alias(store.update("m", MORE), "prod")
    good = saved(store, 3)
    signal, other = ps.learn(TRAIN + 0.5, "fixed", bank=False), ps.learn("abc" * 9)
    for ref, alias, data, words in [
        (good, "prod", TRAIN, "trained on"),
        (good, "prod", MORE, "trained on"),
        (good, "prod", np.append(TRAIN, HELD_OUT), "trained on"),
        (good, "prod", np.append(HELD_OUT, MORE), "trained on"),
        (good, "prod", [HELD_OUT, MORE, HELD_OUT[:99]], "trained on"),
        (good, "prod", [MORE, HELD_OUT], "trained on"),
        (good, "prod", HELD_OUT[:50], "too short"),
        (good, "prdo", HELD_OUT, "no alias"),
        (store.save("m", signal), "prod", HELD_OUT, "like="),
        (store.save("m", other), "prod", HELD_OUT, "like="),
    ]:
        with pytest.raises(ps.PfsaError, match=words):
            store.promote(ref, alias, data)
    with pytest.raises(ps.PfsaError, match="confidence"):
        store.promote(good, "prod", HELD_OUT, confidence=95)


def test_a_trace_that_was_also_an_update_is_no_reason_to_refuse(store):
    store.alias(store.save("m", ps.learn(["abc", "ac"] * 20, traces=True)), "prod")
    store.update("m", ["abbc"])
    assert store.promote("m", "prod", ["abbc", "abc"] * 10)


def test_a_promotion_that_is_overtaken_is_judged_against_the_new_holder(store, monkeypatch):
    old, better, best = saved(store, 0), saved(store, 8), saved(store, 3)
    store.alias(old, "prod")
    tested = promotion.tested

    def overtaken(*arguments):
        monkeypatch.undo()
        assert store.promote(best, "prod", HELD_OUT)
        evidence = tested(*arguments)
        assert evidence[0]
        return evidence

    monkeypatch.setattr(promotion, "tested", overtaken)
    done = store.promote(better, "prod", HELD_OUT)
    assert (done.promoted, done.holder.ref) == (False, best.ref)
    assert store.version("m@prod").ref == best.ref


def biased(p, traces):
    if traces:
        return ps.Model(ps.Machine([0, 1, ps.END], [[0, 0, 0]], [[0.9 * p, 0.9 - 0.9 * p, 0.1]]))
    return ps.Model(ps.Machine([0, 1], [[0, 0]], [[p, 1 - p]]))


@pytest.mark.parametrize("traces", [False, True])
def test_intervals_cover_a_gain_of_nothing_on_dependent_data(traces):
    """Each symbol lasts long, so an interval that took them for independent would cover 1 in 3."""
    rng, covered = np.random.default_rng(0), 0
    for _ in range(400):
        if traces:
            data = [[int(rng.integers(2))] * int(n) for n in rng.geometric(0.1, 60)]
        else:
            data = (rng.integers(2) + np.cumsum(rng.random(2000) < 0.04)) % 2
        low, high = gain(biased(0.4, traces), biased(0.6, traces), data, 0.95).interval
        covered += low <= 0 <= high
    assert 0.92 <= covered / 400 <= 0.98


def test_a_trace_counts_as_often_as_its_weight():
    traces, times = [[0, 0, 1], [1], [0, 1, 1, 1]], [7, 2, 5]
    weighted = ps.Dataset(np.concatenate(traces), np.array([0, 3, 4, 8]), weights=np.array(times))
    repeated = [trace for trace, n in zip(traces, times, strict=True) for _ in range(n)]
    a, b = (gain(biased(0.4, True), biased(0.7, True), d, 0.9) for d in (weighted, repeated))
    assert (a.bits, *a.interval, a.symbols) == pytest.approx((b.bits, *b.interval, b.symbols))
