import tracemalloc

import numpy as np
import pytest
from scipy.stats import multivariate_normal

import pfsastore as ps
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
