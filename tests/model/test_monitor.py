from itertools import pairwise

import numpy as np
import pytest

import pfsastore as ps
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
    assert_same(ps.learn(data, "fixed").model, data[:30], data[:30].tolist())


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
