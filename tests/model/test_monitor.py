from itertools import pairwise

import numpy as np
import pytest

import pfsastore as ps
from pfsastore.model.anomaly.detector import detect
from tests import planted, sources


def assert_same(model, data, pieces):
    monitor, whole = model.monitor(), model.anomaly_scores(data)
    parts = [monitor.feed(piece) for piece in pieces]
    assert [part.start for part in parts] == np.cumsum([0, *map(len, parts)])[:-1].tolist()
    np.testing.assert_array_equal(np.concatenate([p.surprisal for p in parts]), whole.surprisal)
    for kind, scores in whole.by_kind.items():
        np.testing.assert_array_equal(np.concatenate([p.by_kind[kind] for p in parts]), scores)
    return whole


def cut(data, seed=0):
    edges = np.sort([0, 0, 1, 2, *np.random.default_rng(seed).integers(len(data), size=40)])
    return [data[a:b] for a, b in pairwise([*edges, len(data)])]


@pytest.mark.parametrize(
    ("method", "symbolizer"),
    [
        ("tree", ps.Quantile(4)),
        ("jump", ps.Quantile(4)),
        ("tree", ps.Sax(3, segment=5)),
        ("tree", ps.Wavelet(3)),
        ("dwell", ps.GmmWindows(2, length=10)),
        ("jump", ps.GmmWindows(2, length=10)),
    ],
    ids=str,
)
def test_a_signal_in_pieces_gives_the_same_numbers(method, symbolizer):
    model = ps.learn(planted.wave(3000, 0), method, symbolizer=symbolizer).model
    data = planted.planted(planted.wave(3000, 1), "frozen", 700, 900)
    data[1500:1503] = np.nan
    whole = assert_same(model, data, cut(data))
    assert whole.flagged[899]
    assert model.anomalies(data)[0].score == np.nanmax(whole.worst)
    seen = whole.surprisal[~np.isnan(whole.surprisal)]
    assert seen.mean() == pytest.approx(model.log_loss(data))


@pytest.mark.parametrize("method", ["fixed", "jump"])
def test_words_one_at_a_time_give_the_same_numbers(method):
    words = np.array(["open", "read", "close"])
    model = ps.learn(words[sources.example1().sample(2000)], method).model
    data = [*words[sources.example1().sample(60, seed=1)].tolist(), None, "read", "crash", "open"]
    assert np.flatnonzero(assert_same(model, data, data).flagged)[0] == 62


def test_a_long_stream_gives_the_same_numbers():
    data = sources.even().sample(100_000)
    assert_same(ps.Model(sources.even()), data, cut(data))


def test_rows_of_channels_can_come_one_at_a_time():
    data = np.random.default_rng(0).normal(size=(600, 3))
    data[::2] += 5
    model, data = ps.learn(data, "fixed").model, data[:60]
    data[20, 1], data[40, 2] = np.nan, np.inf
    assert_same(model, data, data.tolist())
    assert_same(model, data, data)


def test_traces_come_whole():
    model, cases = ps.learn(["abc", "abbc"] * 50, traces=True).model, ["abc", "ab", "", "azc"]
    whole = assert_same(model, cases, [cases[:1], cases[1:]])
    assert np.flatnonzero(whole.flagged).tolist() == [4, 6]


def test_a_monitor_keeps_its_threshold_and_kinds():
    model = ps.learn(planted.wave(3000, 0), "fixed").model
    assert "range" in model.monitor().feed(2.0).kinds
    assert model.monitor(threshold=100).feed(2.0).kinds == ()
    assert list(model.monitor(kinds=["stuck"]).feed(2.0).by_kind) == ["stuck"]


def test_a_refused_piece_leaves_the_monitor_as_it_was():
    model, data = ps.learn(planted.wave(3000, 0), "fixed").model, planted.wave(200, 1)
    monitor = model.monitor()
    monitor.feed(data[:100])
    for piece in ("abc", np.zeros((4, 2)), [data, data[:9]]):
        with pytest.raises(ps.PfsaError):
            monitor.feed(piece)
    assert (
        monitor.feed(data[100:]).worst.tolist() == model.anomaly_scores(data).worst[100:].tolist()
    )


def test_a_bank_gives_the_same_numbers_and_alarms_in_pieces_and_after_a_restart():
    model = ps.learn(planted.coupled(3000, 0, extra=0, lag=3), "fixed").model
    data = planted.coupled(1500, 1, extra=0, lag=3)
    data[400:500, 1], data[900:903] = planted.autoregressive(100, 5), np.nan
    whole, state, opened, worst = assert_same(model, data, cut(data)), None, [], []
    for piece in np.array_split(data, 7):
        monitor = model.monitor(state=state)
        scores, state = monitor.feed(piece), monitor.state()
        opened, worst = opened + scores.opened, worst + scores.worst.tolist()
    assert worst == whole.worst.tolist()
    assert opened == whole.opened == [pytest.approx(402, abs=3)]
    with pytest.raises(ps.PfsaError, match="another model"):
        model.monitor(threshold=2, state=state)
    with pytest.raises(ps.PfsaError, match="damaged"):
        model.monitor(state=state[:-99])


def test_single_numbers_give_the_same_bits_compiled_or_not(monkeypatch):
    model, data = ps.learn(planted.wave(1000, 0), "fixed").model, planted.wave(150, 1) * 1.5
    monkeypatch.setattr("pfsastore.model.anomaly.monitor.detect", detect.compiled)
    compiled = assert_same(model, data, data.tolist())
    monkeypatch.setattr("pfsastore.model.anomaly.monitor.detect", detect.interpreted)
    assert model.anomaly_scores(data).worst.tolist() == compiled.worst.tolist()


def test_a_reported_condition_opens_again_only_if_it_worsens_or_was_long_gone():
    model = ps.learn(planted.autoregressive(10_000, 0, 0), "fixed").model
    data = planted.autoregressive(7000, 1, 0)
    data[[500, 900, 1300, 4000]] = 20, 20, 60, 20
    data[5000:] += 30
    data[6000:] += 100
    scores = model.monitor(kinds="range").feed(data)
    assert scores.flagged[900]
    assert (scores.opened, scores.closed) == (
        [500, 1300, 4000, 5000, 6000],
        [564, 1364, 4064, 6000],
    )


def test_a_case_can_come_one_event_at_a_time():
    case = ["open", "work", "check", "close"]
    model = ps.learn([case] * 500, traces=True).model
    assert not assert_same(model, [case, case], [*case, case[:2], case[2:]]).flagged.any()
    monitor = model.monitor()
    assert monitor.feed(["open", "work"]).opened == []
    monitor = model.monitor(state=monitor.state())
    scores = monitor.feed(["close", "work", ps.END, "open", ps.END])
    assert (scores.opened, scores.closed) == ([2, 6], [4, 6])


def test_the_alarm_of_a_case_says_why():
    model = ps.learn(["abc", "abbc"] * 200, traces=True).model
    cases = ["abc", "ab", "ac", "a" + "b" * 40 + "c"]
    monitor = model.monitor()
    details = [monitor.cause(sample)["detail"] for sample in monitor.feed(cases[:3]).opened]
    assert sorted(details) == sorted(found.detail for found in model.anomalies(cases[:3]))
    (sample,) = monitor.feed(["a", "z", ps.END]).opened
    assert monitor.cause(sample)["detail"].startswith("An unknown event after 'a' costs")
    monitor = model.monitor(kinds="long")
    (sample,) = monitor.feed(cases).opened
    assert monitor.cause(sample)["detail"] == "The trace has 12 events; the limit is 11."
