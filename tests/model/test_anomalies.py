from dataclasses import replace

import numpy as np
import pytest

import pfsastore as ps
from pfsastore.model.anomaly.thresholds import FALSE_ALARMS
from tests import labelled, planted, sources


def learnt(data, **options):
    return ps.learn(data, "tree", **options).model


def spans(found):
    return [(anomaly.start, anomaly.stop) for anomaly in found]


@pytest.fixture(scope="module")
def wave():
    return learnt(planted.wave(20_000, 0))


@pytest.mark.parametrize("same_data", [False, True])
@pytest.mark.parametrize(
    ("fault", "kind"),
    [("frozen", "stuck"), ("shifted", "range"), ("shuffled", "surprise"), ("faded", "predictable")],
)
def test_a_fault_is_found_where_it_is_with_its_kind(wave, fault, kind, same_data):
    data = planted.planted(planted.wave(20_000, 1), fault, 7000, 7400)
    (found,) = (learnt(data) if same_data else wave).anomalies(data)
    assert kind in found.kinds
    assert found.score > 1
    assert (found.start, found.stop) == pytest.approx((7000, 7400), abs=20)


@pytest.mark.parametrize("signal", planted.SIGNALS.values())
def test_a_spike_and_a_frozen_sensor_are_found_in_the_training_data(signal):
    data = planted.planted(signal(20_000, 3), "spike", 3000, 3001)
    data = planted.planted(data, "frozen", 9000, 9200)
    found = learnt(data).anomalies(data)
    assert any(a.kind == "range" and a.start <= 3000 < a.stop for a in found)
    assert found[0].kind == "stuck"
    assert found[0].detail.startswith(f"The signal stays at {data[9000]:.6g} for 200 samples")


@pytest.mark.parametrize("signal", planted.SIGNALS.values())
def test_fresh_signals_raise_few_alarms(signal):
    assert len(learnt(signal(20_000, 0)).anomalies(signal(20_000, 1))) <= 4


@pytest.mark.parametrize(
    "source", [sources.even, sources.rrxor, sources.example1, sources.lag3, sources.order5]
)
def test_fresh_symbols_raise_no_alarm_learnt_or_not(source):
    machine = source()
    fresh = machine.sample(200_000, seed=1)
    assert ps.Model(machine).anomalies(fresh) == []
    assert learnt(machine.sample(200_000, seed=0)).anomalies(fresh) == []


def test_a_forbidden_transition_is_named():
    data = [0, 1, 1] * 100 + [0, 1, 0] + [0, 1, 1] * 5
    machine = ps.Machine([0, 1], [[0, 1], [-1, 0]], [[0.5, 0.5], [0, 1]], labels="AB")
    (found,) = ps.Model(machine, ref="even:3", digest="ab12").anomalies(data)
    assert (found.start, found.stop, found.kind) == (302, 303, "surprise")
    assert found.transitions == ((1, "B", 0, 1, 30.0, 302),)
    assert (found.ref, found.digest) == ("even:3", "ab12")


def test_a_longer_fault_ranks_higher():
    data = sources.even().sample(9000)
    data[2000:2003], data[6000:6100] = [0, 1, 0], [0, 1] * 50
    first, second = ps.Model(sources.even()).anomalies(data)
    assert first.start > 5900 > second.stop


def test_an_unknown_symbol_is_flagged_even_at_the_start():
    model = learnt("".join(np.random.default_rng(0).choice(list("abc"), 3000)))
    (found,) = model.anomalies("zabcab")
    assert (found.start, found.transitions[0].symbol) == (0, "z")


def test_a_fair_coin_that_sticks_is_flagged_though_no_string_surprises_it():
    coin = ps.Machine("HT", [[0, 0]], [[0.5, 0.5]])
    (found,) = ps.Model(coin).anomalies("HT" * 50 + "H" * 80 + "TH" * 50)
    assert (found.start, found.stop, found.kinds) == (100, 180, ("stuck",))


def test_a_loop_in_a_random_source_is_too_predictable():
    machine = sources.chain([[0.8, 0.1, 0.1][::-1], [0.3, 0.4, 0.3], [0.8, 0.1, 0.1]])
    data = machine.sample(5000, seed=1)
    data[1000:1600] = [0, 2] * 300
    (found,) = learnt(machine.sample(50_000)).anomalies(data)
    assert found.kinds == ("predictable",)


def test_resting_at_zero_does_not_excuse_freezing_elsewhere():
    def solar(seed):
        return np.maximum(np.sin(np.arange(20_000) / 100), 0) * (3 + planted.wave(20_000, seed))

    data = solar(1)
    data[100:200] = 2.5
    assert spans(learnt(solar(0)).anomalies(data, kinds="stuck")) == [(100, 200)]


def test_gaps_and_starts_are_no_anomalies():
    model, data = learnt("abcdefg" * 100), list("defg" + "abcdefg" * 100)
    data[::5] = [None] * len(data[::5])
    assert model.anomalies(data) == []


def test_a_gap_in_a_skewed_signal_is_no_change_of_level():
    data = planted.logistic(3000, 1)
    data[1000:2000] = np.nan
    assert learnt(planted.logistic(20_000, 0)).anomalies(data, kinds="level") == []


def test_noise_in_which_the_state_stays_unknown_still_surprises(wave):
    data = planted.planted(planted.wave(3000, 1), "shuffled", 1000, 1100)
    (found,) = wave.anomalies(data)
    assert found.score > 3


def test_no_stretch_crosses_two_sequences(wave):
    parts = [planted.wave(1000, seed) for seed in (1, 2, 3)]
    parts[1][-50:] = parts[2][:30] = 0.25
    found = wave.anomalies(parts, kinds=["stuck"])
    assert [(a.case, a.start, a.stop) for a in found] == [(1, 1950, 2000), (2, 2000, 2030)]


def test_times_and_channels_are_named():
    def data(seed):
        return np.column_stack([planted.wave(4000, seed), planted.autoregressive(4000, seed)])

    values, times = data(1), np.datetime64("2026-01-01T00:00") + np.arange(4000)
    values[60:120, 1] = 0.5
    dataset = ps.Dataset(values, times=times, channels=("flow", "pressure"))
    (found,) = learnt(data(0)).anomalies(dataset, kinds="stuck")
    assert (str(found.start_time), str(found.stop_time)) == ("2026-01-01T01:00", "2026-01-01T01:59")
    assert found.detail.startswith("pressure stays at 0.5 for 60 samples")


def test_top_lists_flagged_stretches_and_then_the_next_worst(wave):
    data = planted.planted(planted.wave(20_000, 1), "frozen", 7000, 7400)
    found = wave.anomalies(data, top=6)
    scores = [anomaly.score for anomaly in found]
    assert found[:1] == wave.anomalies(data)
    assert len(found) == 6
    assert scores == sorted(scores, reverse=True)
    assert (np.diff(np.ravel(sorted(spans(found)))) > 0).all()
    assert scores[0] == np.nanmax(wave.anomaly_scores(data).worst)
    assert wave.anomalies(data, threshold=scores[0]) == []


@pytest.mark.parametrize("n", [1, 2, 4])
def test_each_of_several_like_faults_takes_one_place_in_the_top(wave, n):
    data, starts = planted.wave(12_000, 1), range(1500, 12_000, 3000)[:n]
    for start in starts:
        data[start : start + 400] *= 0.75
    peaks = sorted(found.peak for found in wave.anomalies(data, top=n))
    assert peaks == pytest.approx([start + 200 for start in starts], abs=220)


@pytest.mark.parametrize("n", [3, 7])
def test_no_flagged_spike_loses_its_place_in_the_top_to_healthy_data(wave, n):
    data, spikes = planted.wave(12_000, 1), list(range(2000, 12_000, 1500))[:n]
    data[500:600], data[spikes] = 0.3, 8
    assert sorted(found.start for found in wave.anomalies(data, top=n + 1))[1:] == spikes


@pytest.mark.parametrize("length", [200, 400, 900])
def test_a_gross_fault_that_fills_much_of_a_batch_comes_first(length):
    model, data = learnt(planted.coupled(5000, 4, 2)), planted.coupled(3 * length, 5, 2)
    data[length : 2 * length, 1] = planted.autoregressive(length, 1004)
    (found,) = model.anomalies(data, top=1)
    assert found.channel == "1"
    assert length <= found.peak < 2 * length


def test_a_season_with_one_period_to_go_by_raises_no_alarm():
    """That is so in the second period of any data, and in the two that follow a fault."""
    rng, day = np.random.default_rng(0), 1440
    data = np.sin(2 * np.pi * np.arange(44 * day) / day) + 0.1 * rng.normal(size=44 * day)
    model, batches = learnt(data[: 20 * day]), data[20 * day :].reshape(4, -1)
    batches[:, 3 * day + 100 : 3 * day + 500] += 0.7
    for batch in batches:
        assert [found.start // day for found in model.anomalies(batch)] == [3]


@pytest.mark.parametrize("seed", range(5))
def test_top_is_worst_first_where_nothing_stands_out_much(wave, seed):
    scores = [anomaly.score for anomaly in wave.anomalies(planted.wave(3000, 1 + seed), top=5)]
    assert scores == sorted(scores, reverse=True)


@pytest.mark.parametrize("value", [np.inf, -np.inf, 1e308])
def test_an_enormous_value_is_out_of_range_and_harms_nothing_after(wave, value):
    data = planted.wave(3000, 1)
    data[500] = value
    (found,) = wave.anomalies(data)
    assert (found.kind, found.start, found.stop) == ("range", 500, 501)
    assert np.isfinite(found.score)


def test_a_constant_signal_is_normal_until_it_moves():
    model = learnt(np.full(500, 20.0))
    assert model.anomalies(np.full(500, 20.0)) == []
    assert spans(model.anomalies([20.0] * 9 + [20.1] + [20.0] * 9)) == [(9, 10)]


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ([], {}, "no symbol"),
        ([np.nan] * 9, {}, "no symbol"),
        ("abc", {}, "text"),
        ([0.5], {"top": 0}, "top= is 0"),
        ([0.5], {"threshold": -1}, "threshold"),
        ([0.5], {"kinds": ["odd"]}, "Choose from stuck"),
    ],
)
def test_bad_input_is_named(wave, data, options, message):
    with pytest.raises(ps.PfsaError, match=message):
        wave.anomalies(data, **options)


@pytest.mark.parametrize(
    "damage",
    [{"version": 3}, {"parts": "AAAA"}, {"statistics": [["value", 7, "", 1, 1]]}, {"sizes": None}],
)
def test_a_damaged_calibration_is_named(wave, damage):
    model = replace(wave, calibration={"anomalies": wave.calibration["anomalies"] | damage})
    with pytest.raises(ps.PfsaError, match="calibration cannot be read"):
        model.anomalies([0.5])


@pytest.fixture(scope="module")
def series(public_data):
    return labelled.series(public_data)


@pytest.mark.parametrize("training", [slice(None), slice(2000), slice(5000, 15_000)])
def test_the_temperature_plunge_and_a_frozen_sensor_are_flagged(series, training):
    values = series["machine_temperature_system_failure"][0].copy()
    values[20_500:20_600] = values[20_500]
    found = ps.learn(values[training]).model.anomalies(values)
    assert any(a.kind == "range" and a.start <= values.argmin() < a.stop for a in found)
    assert any(a.kind == "stuck" and a.start <= 20_500 < a.stop for a in found)


def test_labelled_anomalies_rank_first(series):
    """STUMPY finds 9 with the best of six windows for each series: see benchmarks.anomalies."""
    found = sum(
        labelled.hits(spans(ps.learn(values).model.anomalies(values, top=len(labels))), labels)
        for values, labels in series.values()
    )
    assert found >= 9


@pytest.mark.parametrize("seed", range(30))
def test_stretches_of_any_data_lie_in_one_sequence_and_hold_their_transitions(seed):
    rng = np.random.default_rng(seed)

    def sequences(scale):
        lengths = [*rng.choice([0, 1, 3, 40, 300], rng.integers(4)), 600]
        parts = [rng.normal(size=n).cumsum().round() * scale for n in rng.permutation(lengths)]
        return [np.where(rng.random(len(part)) < 0.03, np.nan, part) for part in parts]

    symbolizer = [ps.Quantile(3), ps.Sax(3, segment=4), ps.Wavelet(2)][seed % 3]
    method, traces = [("fixed", False), ("jump", False), ("fixed", True)][seed // 3 % 3]
    model = ps.learn(sequences(1), method, symbolizer=symbolizer, traces=traces).model
    data = sequences(2)
    bounds = np.cumsum([0, *map(len, data)])
    for found in model.anomalies(data, top=20, threshold=rng.choice([0, 0.5, 1])):
        assert bounds[found.case] <= found.start <= found.stop <= bounds[found.case + 1]
        assert traces or all(found.start <= t.position < found.stop for t in found.transitions)
    flagged = sorted(spans(model.anomalies(data, threshold=0.5)))
    assert (np.diff(np.ravel(flagged)) >= 0).all()
    assert len(model.anomaly_scores(data)) == bounds[-1]
    assert model.drift(data, size=100)[-1].stop == bounds[-1]


@pytest.mark.parametrize("n", [700, 5000])
@pytest.mark.parametrize("signal", planted.HEALTHY.values(), ids=planted.HEALTHY)
def test_healthy_signals_stay_within_twice_the_stated_rate(signal, n):
    data = signal(n + 10_000, 0)
    assert len(learnt(data[:n]).anomaly_scores(data[n:]).opened) <= 2 * 10_000 * FALSE_ALARMS


@pytest.mark.parametrize("lag", [0, 5])
def test_a_broken_coupling_names_its_channel_and_member(lag):
    model, data = learnt(planted.coupled(4000, 0, 2, lag)), planted.coupled(2000, 1, 2, lag)
    data[1000:1400, 1] = planted.autoregressive(400, 7)
    data[1200, 3] = 14  # a lesser fault elsewhere, of a kind that comes first
    found = model.anomalies(ps.Dataset(data, channels=tuple("vfxy")))[0]
    assert (found.channel, found.detail[:17]) == ("f", "f departs from v ")
    assert 1000 <= found.peak < 1400
    reads = model.bank[found.members[0]].symbolizer
    assert (reads.channel, reads.driver, reads.delay) == (1, 0, lag)


def test_a_missing_daily_peak_is_found_once():
    data = planted.HEALTHY["schedule"](288 * 20, 0)
    data[288 * 15 + 101 : 288 * 16] -= 25
    (found,) = learnt(data[: 288 * 10]).anomalies(data)
    assert (found.start, found.stop) == pytest.approx((288 * 15 + 101, 288 * 16), abs=20)


def test_a_fault_that_occurs_twice_in_training_is_found_twice():
    data = planted.wave(12_000, 0)
    data[3000:3150] = data[9000:9150] = np.random.default_rng(0).uniform(-1, 1, 150)
    assert sorted(round(a.start, -2) for a in learnt(data).anomalies(data)) == [3000, 9000]


@pytest.mark.parametrize("days", [3, 10])
def test_identical_days_raise_no_alarm(days):
    day = np.r_[np.full(108, 20.0), np.linspace(21, 80, 60), np.linspace(79, 21, 120)]
    assert learnt(np.tile(day, days)).anomalies(np.tile(day, 12)) == []


def test_no_phase_at_the_start_is_an_anomaly(wave):
    data = planted.wave(600, 1)
    assert wave.anomalies([data[start:] for start in range(64)]) == []


def test_a_wandering_sensor_is_flagged_while_it_plunges_and_not_after():
    data = planted.HEALTHY["wander"](3000, 0)
    model, data = learnt(data[:700]), data[700:]
    data[1000:] -= np.minimum(np.arange(1300), 150) * 1.5
    data[1800] = 1e300
    spike, plunge = model.anomalies(data, kinds="range")
    assert 1000 <= plunge.start < plunge.stop < 1250
    assert 1799 <= spike.start < spike.stop < 1900
    data[1000:1200] = np.nan
    assert model.anomalies(data[:1700], kinds="range") == []


def test_a_value_that_keeps_passing_its_limit_stays_flagged_between():
    model, data = learnt(planted.autoregressive(3000, 0, 0)), planted.autoregressive(400, 1, 0)
    data[100], data[200:300:5] = 20, 20
    flagged = model.anomaly_scores(data).by_kind["range"] > 1
    assert np.flatnonzero(flagged).tolist() == [100, 200, *range(205, 303)]
