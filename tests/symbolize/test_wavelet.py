import numpy as np
import pytest
import pywt

import pfsastore as ps


def noisy_sine(period, n=8000):
    return np.sin(2 * np.pi * np.arange(n) / period) + np.random.default_rng(0).normal(0, 0.5, n)


@pytest.mark.parametrize("name", ["mexh", "morl", "db4", "haar"])
@pytest.mark.parametrize("period", [16, 50])
def test_the_dominant_scale_is_that_of_the_signals_period(name, period):
    (scale,) = ps.Wavelet(4, name).fit(noisy_sine(period)).scales
    assert 0.7 < pywt.scale2frequency(name, scale) * period < 1.4


def test_two_tones_give_two_scales():
    t = np.arange(8000)
    signal = 3 * np.sin(2 * np.pi * t / 9) + np.sin(2 * np.pi * t / 81)
    low, high = ps.Wavelet(4, "morl").fit(signal).scales
    assert high / low == pytest.approx(9, rel=0.2)


@pytest.mark.parametrize("name", ["mexh", "gaus1"])
def test_symbols_are_equal_cells_of_the_coefficients_of_pywavelets(name):
    signal = noisy_sine(80)
    fitted = ps.Wavelet(4, name, scales=20).fit(signal)
    symbols = fitted.transform(signal)
    coefficients = pywt.cwt(signal, [20], name)[0][0][(fitted.offset + 1) // 2 :][: len(symbols)]
    expected = np.digitize(coefficients, np.quantile(coefficients, [0.25, 0.5, 0.75]))
    assert np.mean(symbols == expected) > 0.9
    assert np.allclose(np.bincount(symbols) / len(symbols), 0.25, atol=0.002)


def test_flat_stretches_do_not_flicker():
    signal = np.concatenate([np.full(2000, 0.1), noisy_sine(20, 300), np.full(2000, 1e5 + 0.3)])
    symbols = ps.Wavelet(4, scales=3).fit(signal).transform(signal)
    assert len({*symbols[:1900], *symbols[-1900:]}) == 1


@pytest.mark.parametrize(
    "options",
    [{"wavelet": "cmor"}, {"wavelet": "x"}, {"scales": []}, {"scales": "a"}, {"scales": 8000}],
)
def test_bad_options(options):
    with pytest.raises(ps.PfsaError, match=r"wavelet|scale"):
        ps.Wavelet(**options).fit(noisy_sine(20))
