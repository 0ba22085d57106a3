import tracemalloc

import numpy as np
import pytest
from scipy.stats import multivariate_normal

import pfsastore as ps
from pfsastore.symbolize.kinds import default_symbolizer, from_record
from pfsastore.symbolize.mixture_fit import choose_length
from pfsastore.symbolize.windows import Intervals
from tests.signals import triangle


@pytest.fixture(scope="module")
def wave():
    signal, rising = triangle(6000)
    return signal, rising, ps.GmmWindows(2, length=40).fit(signal)


def test_two_classes_separate_rising_from_falling(wave):
    signal, rising, fitted = wave
    symbols, up = fitted.transform(signal), np.argmax(fitted.shapes[:, -1] - fitted.shapes[:, 0])
    share_rising = np.convolve(rising, np.ones(40), "valid") / 40
    assert (symbols[share_rising == 1] == up).all()
    assert (symbols[share_rising == 0] == 1 - up).all()
    assert np.corrcoef(fitted.shapes)[0, 1] < -0.95


def test_the_jump_chain_of_a_triangle_alternates(wave):
    signal, _, fitted = wave
    machine = ps.learn(signal, "jump", symbolizer=fitted).machine
    assert machine.morph.tolist() == [[0, 1], [1, 0]]
    assert machine.counts.sum() == pytest.approx(2 * 6000 / 200, abs=2)


def test_length_and_classes_are_chosen():
    signal, _ = triangle(4000, period=90)
    fitted = ps.GmmWindows().fit(signal)
    assert fitted.length == 30
    assert 2 <= fitted.n_symbols <= 4


@pytest.mark.parametrize("k", [2, 3, 5])
def test_the_number_of_clusters_is_found(k):
    rng = np.random.default_rng(k)
    angles = 2 * np.pi * rng.integers(k, size=3000) / k
    points = 10 * np.column_stack([np.cos(angles), np.sin(angles)]) + rng.normal(size=(3000, 2))
    assert ps.GmmWindows(length=1, normalize=False).fit(points).n_symbols == k


@pytest.mark.parametrize("normalize", [True, False])
def test_symbols_and_likelihood_match_a_naive_mixture(normalize):
    signal = np.random.default_rng(0).normal(size=(400, 2)).cumsum(axis=0) * [1, 50] + [0, 900]
    fitted = ps.GmmWindows(3, length=4, normalize=normalize).fit(signal)
    windows = np.array([signal[i : i + 4] for i in range(397)])
    if normalize:
        windows = (windows - windows.mean(1, keepdims=True)) / windows.std(1, keepdims=True)
    else:
        windows = (windows - fitted.arrays["centre"]) / fitted.arrays["scale"]
    joint, spreads = [], []
    for weight, mean, packed in zip(
        fitted.weights, fitted.arrays["means"], fitted.arrays["whiteners"], strict=True
    ):
        root = np.zeros((8, 8))
        root[np.triu_indices(8)] = packed
        covariance = np.linalg.inv(root @ root.T)
        joint.append(
            weight * multivariate_normal(mean.ravel(), covariance).pdf(windows.reshape(-1, 8))
        )
        spreads.append(np.sqrt(np.diag(covariance)).reshape(4, 2))
    assert fitted.transform(signal).tolist() == np.argmax(joint, axis=0).tolist()
    assert fitted.log_likelihood(signal) == pytest.approx(np.log2(np.sum(joint, axis=0)).mean())
    assert np.allclose(
        fitted.spreads, np.array(spreads) * (1 if normalize else fitted.arrays["scale"])
    )


def test_shapes_are_in_the_signals_units_unless_normalized():
    rng = np.random.default_rng(0)
    signal = np.repeat([100.0, 300.0, 100.0], 500) + rng.normal(size=1500)
    fitted = ps.GmmWindows(2, length=1, normalize=False).fit(signal)
    assert np.allclose(fitted.shapes, [[100], [300]], atol=0.2)
    assert np.allclose(fitted.spreads, 1, atol=0.1)
    assert np.allclose(fitted.weights, [2 / 3, 1 / 3])


def test_flat_windows_share_one_class_whatever_their_level(wave):
    signal = wave[0].copy()
    signal[1000:1500], signal[3000:3500] = 0.1, 1e6 + 0.7
    symbols = ps.GmmWindows(3, length=20).fit(signal).transform(signal)
    assert len({*symbols[1000:1481], *symbols[3000:3481]}) == 1


@pytest.mark.parametrize("signal", [np.full(300, 0.1), np.arange(300) * 0.1, np.arange(10.0)])
def test_more_classes_than_distinct_windows(signal):
    with pytest.raises(ps.PfsaError, match="1 distinct window"):
        ps.GmmWindows(2, length=10).fit(signal)
    assert not ps.GmmWindows(length=10).fit(signal).transform(signal).any()


def test_as_many_classes_as_distinct_windows():
    signal = np.tile([0.0, 1, 5], 50)
    symbols = ps.GmmWindows(3, length=4).fit(signal).transform(signal)
    assert sorted(symbols[:3]) == [0, 1, 2]
    assert (symbols[3:] == symbols[:-3]).all()


def test_other_channels_are_refused(wave):
    with pytest.raises(ps.PfsaError, match="1 channel"):
        wave[2].transform(np.zeros((100, 2)))


@pytest.mark.parametrize(
    "options", [{"k": 0}, {"length": 1}, {"length": 10**6}, {"normalize": "no"}, {"sample": 1}]
)
def test_bad_options(options):
    with pytest.raises(ps.PfsaError, match=next(iter(options))):
        ps.GmmWindows(**options)


def test_a_window_too_wide_is_refused_before_any_work():
    with pytest.raises(ps.PfsaError, match="past the limit"):
        ps.GmmWindows(2, length=1000).fit(np.zeros((2000, 3)))


def test_memory_does_not_grow_with_length_times_window(wave):
    signal = np.tile(wave[0], 50)
    tracemalloc.start()
    ps.GmmWindows(2, length=40, sample=1000).fit(signal).transform(signal)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < signal.nbytes * 40 / 8


def test_mains_hum_does_not_set_the_length():
    signal = triangle(6000, period=300)[0] + 0.8 * np.sin(2 * np.pi * np.arange(6000) / 20)
    assert choose_length(Intervals.of(ps.Dataset(signal))) == pytest.approx(100, abs=2)
    assert choose_length(Intervals.of(ps.Dataset(triangle(6000, period=24)[0]))) == 8


def test_several_lengths_tell_apart_what_one_cannot():
    rng, t = np.random.default_rng(0), np.arange(8000)
    fast, rising = t // 500 % 2, t // 1000 % 2  # a tremor, and a slope too slow for short windows
    signal = np.cumsum(rising - 0.5) / 20 + fast * (-1.0) ** t + 0.2 * rng.normal(size=8000)
    truth, steady = (2 * fast + rising)[79:], t[79:] % 500 >= 80

    def agreement(length):
        fitted = ps.GmmWindows(6, length).fit(signal)  # the tremor has two phases
        symbols = fitted.transform(signal)[-len(truth) :]
        table = np.bincount((6 * truth + symbols)[steady], minlength=24).reshape(4, 6)
        return fitted, table.max(axis=0).sum() / steady.sum()

    fitted, both = agreement([80, 8])
    assert both > agreement(8)[1] + 0.2
    assert (fitted.shapes.shape, fitted.spreads.shape, fitted.offset) == ((6, 2, 8), (6, 2, 8), 79)
    assert from_record(fitted.to_record()) == fitted


def test_distinctness_has_the_closed_form_of_two_gaussians():
    rng = np.random.default_rng(0)
    signal = np.append(rng.normal(0, 1, 6000), rng.normal(9, 2, 2000))
    first, second = ps.GmmWindows(2, 1, normalize=False).fit(signal).distinctness()
    distance = 81 / (4 * 5) + np.log(5 / 4) / 2
    assert (first.nearest, first.distance) == (1, pytest.approx(distance, rel=0.05))
    assert second.confusion == pytest.approx(np.sqrt(3) * np.exp(-distance), rel=0.2)


def test_many_channels_are_clustered_along_their_principal_axes():
    rng, state = np.random.default_rng(0), np.arange(1500) // 100 % 3
    centres = rng.normal(size=(3, 50))
    signal = centres[state] + 0.3 * rng.normal(size=(1500, 50))
    fitted = ps.GmmWindows(3, 1, normalize=False, components=4).fit(signal)
    symbols = from_record(fitted.to_record()).transform(signal)
    np.testing.assert_allclose(fitted.shapes[symbols, 0], centres[state], atol=0.1)
    assert default_symbolizer(ps.Dataset(signal), "cells", 0).params["components"] == 16
