"""Fit the mixture of `GmmWindows`, and choose its window length and number of classes."""

import warnings
from typing import Any

import numpy as np

from pfsastore import limits, progress
from pfsastore.arrays import Array, Floats, spans
from pfsastore.data.dataset import Dataset
from pfsastore.errors import DataError, LimitError
from pfsastore.symbolize.windows import Stretches, magnitude

MAX_WIDTH = 2_000
"""The most numbers in a window: its length times its channels."""
_MOST_CHOSEN_CLASSES = 8
_CHOSEN_LENGTHS = 4, 128
_CHOSEN_WIDTH = 256
_CHOICE_SAMPLE = 5_000
_PERIODIC = 0.1  # the least rise of the autocorrelation that counts as a period
_RIDGE = 1e-6


def features(windows: Floats, normalize: bool) -> Floats:
    """(windows, length, channels) as one row a window."""
    if normalize:
        windows = windows - windows[:, -1:]  # a flat window becomes exactly zero, with no rounding
        windows -= windows.mean(axis=1, keepdims=True)
        deviations = np.sqrt(np.einsum("nlc,nlc->nc", windows, windows) / windows.shape[1])
        windows /= np.where(deviations > 0, deviations, 1.0)[:, None]
    return np.ascontiguousarray(windows).reshape(len(windows), -1)


def fit(
    signal: Dataset, k: int | None, length: int | None, normalize: bool, sample: int, seed: int
) -> dict[str, Array]:
    stretches = Stretches.of(signal)
    length = length or choose_length(stretches)
    channels, n = stretches.values.shape[1], stretches.count(length)
    _check_size(length * channels, min(sample, n), k or _MOST_CHOSEN_CLASSES)
    windows = stretches.windows(length, sample, seed)
    centre, scale = _standard(windows, normalize)
    windows -= centre
    windows /= scale
    rows = features(windows, normalize)
    distinct = _count_distinct(rows, k or _MOST_CHOSEN_CLASSES)
    if k is not None and distinct < k:
        among = f" among the {len(rows):,} sampled" * (len(rows) < n)
        raise DataError(
            f"The signal has {distinct} distinct window(s){among}, too few for {k} classes.",
            f"Ask for at most {distinct}, or leave k out.",
        )
    if len(rows) == 1:  # scikit-learn wants two
        rows = np.repeat(rows, 2, axis=0)
    with progress.task("Fitting the mixture"):
        mixture = _mixture(rows, k or _choose_k(rows, distinct, n / length, seed), seed)
    order = np.argsort(-mixture.weights_, kind="stable")
    return {
        "weights": mixture.weights_[order],
        "means": mixture.means_[order].reshape(-1, length, channels),
        "whiteners": mixture.precisions_cholesky_[order][:, *np.triu_indices(rows.shape[1])],
        "centre": centre,
        "scale": scale,
    }


def _check_size(width: int, n_windows: int, k: int) -> None:
    if width > MAX_WIDTH or max(n_windows, k * width) * width > limits.MAX_CELLS:
        raise LimitError(
            f"{k} classes of {n_windows:,} windows of {width:,} numbers are past the limit of "
            f"{MAX_WIDTH:,} numbers a window, or {limits.MAX_CELLS:,} in the sample or mixture.",
            "Use a shorter length, fewer channels or classes, or a smaller sample.",
        )


def _standard(windows: Floats, normalize: bool) -> tuple[Floats, Floats]:
    """Each channel's centre and scale, which make the fit blind to the signal's units."""
    size = magnitude(windows)
    if normalize:
        return np.zeros(len(size)), size
    values = windows.reshape(-1, len(size)) / size
    deviations = (values - values[0]).std(axis=0)
    return values.mean(axis=0) * size, np.where(deviations > 0, deviations, 1.0) * size


def _count_distinct(rows: Floats, enough: int) -> int:
    """Rows that differ by rounding alone, such as the windows of a ramp, count as one."""
    found: list[Floats] = []
    for start, stop in spans(len(rows), 256):
        left = rows[start:stop]
        for row in found:
            left = left[np.abs(left - row).max(axis=1) > 1e-6]
        while len(left):
            found.append(left[0])
            if len(found) == enough:
                return enough
            left = left[np.abs(left - left[0]).max(axis=1) > 1e-6]
    return len(found)


def _mixture(rows: Floats, k: int, seed: int) -> Any:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.mixture import GaussianMixture

    mixture = GaussianMixture(k, covariance_type="full", reg_covar=_RIDGE, random_state=seed)
    with warnings.catch_warnings():  # a mixture that is still improving is a sound partition too
        warnings.simplefilter("ignore", ConvergenceWarning)
        return mixture.fit(rows)


def _choose_k(rows: Floats, most: int, n_apart: float, seed: int) -> int:
    """Add classes, from two, while the Bayesian information criterion falls.

    Sliding windows repeat each other, so the evidence is that of the `n_apart` which do not
    overlap. The likelihood is taken on windows that the fit did not see.
    """
    if most <= 2:
        return most
    width, chosen = rows.shape[1], np.random.default_rng(seed).permutation(len(rows))
    half = min(len(rows) // 2, _CHOICE_SAMPLE)
    seen, unseen = rows[chosen[:half]], rows[chosen[half : 2 * half]]
    n_apart = min(max(n_apart, 2), len(rows))
    price = (width * (width + 3) / 2 + 1) * np.log(n_apart) / 2 / n_apart
    best, best_score = 2, -np.inf
    for k in range(2, _count_distinct(seen, most) + 1):
        score = _mixture(seen, k, seed).score(unseen) - k * price
        if score <= best_score:
            break
        best, best_score = k, score
    return best


def choose_length(stretches: Stretches) -> int:
    """A third of the signal's period, so that a window shows one phase of it.

    The period is the first peak of the autocorrelation that rises nearly as far as any. A signal
    without one gets the time in which its autocorrelation falls to 1/e.
    """
    shortest, longest = _CHOSEN_LENGTHS
    stretches.require(shortest)
    correlation = np.fft.irfft(stretches.spectrum())
    if correlation[0] <= 0:
        return shortest
    noise = 6 / np.sqrt(len(correlation) / 2)
    correlation = correlation[: len(correlation) // 4] / correlation[0]
    rise = correlation - np.minimum.accumulate(correlation)
    length = int((correlation < 1 / np.e).argmax()) or longest
    if rise.max() > max(_PERIODIC, min(noise, 0.5)):
        first = int((rise > 0.7 * rise.max()).argmax())
        length = round((first + int(rise[first : first * 3 // 2 + 1].argmax())) / 3)
    channels = stretches.values.shape[1]
    longest = min(longest, _CHOSEN_WIDTH // channels, stretches.longest // 20)
    return max(min(length, longest), shortest)
