from collections import Counter
from itertools import pairwise

import numpy as np
import pytest

import pfsastore as ps
from tests import planted, sources


def flipping(p):
    return sources.chain([[1 - p, p], [0.3, 0.7]])


def test_the_measures_match_their_closed_forms():
    (found,) = ps.Model(flipping(0.1)).drift([flipping(0.3).sample(400_000)])
    expected = 0.25, 0.5 * 0.2, (abs(0.35 - 0.675) + 0.075 + 0.075 + 0.175) / 2
    assert (found.states, found.morph, found.distance) == pytest.approx(expected, abs=0.005)


def test_the_shares_are_plain_counts():
    model, batch = ps.Model(flipping(0.1)), flipping(0.4).sample(200).tolist()
    counts = Counter(pairwise([0, *batch]))  # the first state is taken to be the likeliest
    nominal = {(0, 0): 0.675, (0, 1): 0.075, (1, 0): 0.075, (1, 1): 0.175}
    (found,) = model.drift(batch)
    assert float(found) == pytest.approx(
        sum(abs(counts[w] / 200 - nominal[w]) for w in nominal) / 2
    )
    assert found.log_loss == pytest.approx(model.log_loss(batch))


def test_slow_change_gives_a_rising_measure():
    model = ps.learn(planted.autoregressive(20_000, 0), "fixed", depth=2).model
    batches = [planted.autoregressive(20_000, 1 + i) * (1 + i / 4) for i in range(5)]
    states = [batch.states for batch in model.drift(iter(batches))]
    assert states == sorted(states)
    assert states[-1] > 5 * states[0]


@pytest.mark.parametrize("method", ["fixed", "jump"])
@pytest.mark.parametrize("symbolizer", [ps.Quantile(3), ps.Sax(3, segment=7)], ids=str)
def test_size_cuts_one_series_and_loses_no_symbol(method, symbolizer):
    data = planted.wave(2500, 0)
    model = ps.learn(data, method, symbolizer=symbolizer).model
    found = model.drift(ps.Dataset(data, times=np.arange(2500) * 2), size=1000)
    assert [(d.start, d.stop, d.start_time) for d in found] == [(0, 1000, 0), (1000, 2500, 2000)]
    present = ~np.isnan(model.anomaly_scores(data).surprisal)
    assert [d.symbols for d in found] == [present[:1000].sum(), present[1000:].sum()]


def test_batches_of_traces_are_logs():
    model = ps.learn(["abc", "ac"] * 50, traces=True).model
    usual, odd = ["abc", "ac"] * 5, ["ac"] * 10
    assert [round(d.distance, 3) for d in model.drift(usual)] == [0]
    by_list, by_size = model.drift([usual, odd]), model.drift(usual + odd, size=10)
    assert by_list == by_size
    assert by_list[1].distance > 0.2


def test_an_empty_batch_is_nan_and_unknown_symbols_are_drift():
    model = ps.learn("ab" * 50).model
    empty, unknown = model.drift([[None], list("zzz")])
    assert np.isnan(empty.distance)
    assert unknown.distance == pytest.approx(1)
    with pytest.raises(ps.PfsaError, match="no symbol"):
        model.drift([])


def test_growth_past_the_outer_cells_is_drift_and_healthy_data_is_usual():
    model, batch = (
        ps.learn(planted.autoregressive(20_000, 0), "tree").model,
        planted.autoregressive(5000, 1),
    )
    healthy, grown, short = model.drift(
        [batch, np.where(batch > 2, 10 * batch, batch), batch[:500]]
    )
    assert healthy.distance < healthy.usual < short.usual
    assert healthy.bank < healthy.bank_usual < grown.bank
    assert grown.distance > 2 * grown.usual
    assert grown.member in model.bank


@pytest.mark.parametrize("period", [8, 96])
def test_a_healthy_period_that_the_scales_divide_is_usual(period):
    noise = 0.1 * np.random.default_rng(0).normal(size=16_000)
    data = np.sin(2 * np.pi * (np.arange(16_000) + 0.3) / period) + noise
    for batch in ps.learn(data[:4000], "tree").model.drift(data[4000:], size=3001):
        assert batch.bank < batch.bank_usual


def test_a_cycle_is_usual_wherever_it_is_cut():
    for batch in ps.learn("abcdefgh" * 500).model.drift("abcdefgh" * 200, size=301):
        assert batch.distance < batch.usual < 0.03
