import numpy as np
import pytest

import pfsastore as ps


def faulty(seed):
    signal = np.abs(np.arange(4000) % 200 - 100) / 50
    for start in (1000, 2500):
        signal[start : start + 400] = np.sin(np.arange(400) * 1.3)
    return signal + 0.02 * np.random.default_rng(seed).normal(size=4000)


def smooth(n, seed):
    return np.abs(np.arange(n) % 200 - 100) / 50 + 0.02 * np.random.default_rng(seed).normal(size=n)


@pytest.fixture(scope="module", params=["dwell", "tree", "jump"])
def run(request):
    return ps.learn(smooth(6000, 0), request.param, symbolizer=ps.GmmWindows(2, 20))


def test_windows_that_fit_no_class_raise_an_alarm_in_batches_and_live(run):
    assert not run.model.anomalies(smooth(20_000, 1), kinds="novel")
    found = run.model.anomalies(faulty(2), kinds="novel")
    assert sorted(round(a.start, -2) for a in found) == [1000, 2500]
    assert "from the nearest class" in found[0].detail
    monitor = run.model.monitor()
    live = [monitor.feed(piece).by_kind["novel"] for piece in np.split(faulty(2), [3, 30, 1010])]
    whole = run.model.anomaly_scores(faulty(2)).by_kind["novel"]
    np.testing.assert_array_equal(np.concatenate(live), whole)


def test_an_update_adds_classes_and_states_and_the_old_keep_their_meaning(run):
    old, new = run.model, ps.update(run, faulty(2), new_classes=True).model
    added = new.symbolizer.n_symbols - 2
    assert new.machine.n_states == old.machine.n_states + added > old.machine.n_states
    usual = smooth(20_000, 3)
    assert np.array_equal(new.symbolizer.transform(usual), old.symbolizer.transform(usual))
    assert (new.symbolizer.transform(faulty(4))[1020:1380] >= 2).all()
    assert not new.anomaly_scores(faulty(4)).by_kind["novel"][1020:1380].max() > 1
    if old.mode == "stream":
        assert new.machine.counts.sum() - old.machine.counts.sum() > 0.97 * 4000
    assert ps.reduce(new).machine.alphabet == new.machine.alphabet


def test_data_that_fits_adds_no_class(run):
    signal = smooth(3000, 5)
    signal[99] = 50
    assert ps.update(run, signal, new_classes=True).model == ps.update(run, signal).model


def test_such_an_update_saves_verifies_diffs_and_reproduces(run, tmp_path):
    other = smooth(3000, 6)
    other[500:1200] = np.arange(700) % 2
    with ps.open(tmp_path / "s.db") as store:
        first = store.save("m", run)
        second = store.update("m", faulty(2), new_classes=True)
        assert store.load("m") == ps.update(run, faulty(2), new_classes=True).model
        store.update("m", other, new_classes=True)
        assert store.verify() == []
        difference = store.diff(first.ref, second.ref)
        assert dict(difference.steps) == {"recount": 1, "split": 1}
        assert difference.symbols_added[0] == 2
        assert store.reproduce("m", smooth(6000, 0), faulty(2), other).ok


def test_only_a_mixture_can_gain_classes():
    with pytest.raises(ps.PfsaError, match="not classes of windows"):
        ps.update(ps.learn("ab" * 9), "ab", new_classes=True)


@pytest.mark.parametrize("option", ["symbolizer", "like"])
def test_a_given_mixture_that_grew_before_the_first_save_is_reproduced(option, tmp_path):
    """It had grown once before it was given, and that class must stay."""
    first = ps.learn(smooth(6000, 0), "dwell", symbolizer=ps.GmmWindows(2, 20))
    given = ps.update(first, faulty(2), new_classes=True).model
    other = smooth(3000, 6)
    other[500:1200] = np.arange(700) % 2
    run = ps.learn(
        smooth(6000, 3), "dwell", **{option: given if option == "like" else given.symbolizer}
    )
    run = ps.update(run, other, new_classes=True)
    assert run.model.symbolizer.n_symbols > given.symbolizer.n_symbols > 2
    with ps.open(tmp_path / "s.db") as store:
        store.save("m", run)
        assert store.reproduce("m", smooth(6000, 3), other).ok
