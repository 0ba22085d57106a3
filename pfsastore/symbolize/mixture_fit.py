"""Fit the mixture of `GmmWindows`, and choose its window length and number of classes."""

import warnings
from typing import Any, NamedTuple

import numpy as np

from pfsastore import limits, progress
from pfsastore.arrays import Array, Floats, spans
from pfsastore.data.dataset import Dataset
from pfsastore.errors import DataError, LimitError
from pfsastore.symbolize.windows import Intervals, magnitude

MAX_WIDTH = 2_000
"""The most numbers in a window: its length times its channels."""
_MOST_CHOSEN_CLASSES = 8
_CHOSEN_LENGTHS = 4, 128
_CHOSEN_WIDTH = 256
_PERIODIC = 0.1  # the least rise of the autocorrelation that counts as a period
_HUM = 64  # the longest period that may be mere interference
_RIDGE = 1e-6
_TOLERANCE = 1e-3  # nats for each number of a window
_TRIAL_SAMPLE = 8_000
_TRIAL_ROUNDS = 30
_ROUNDS = 40
_PARAMETERS = ("weights", "means", "precisions")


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
    intervals = Intervals.of(signal)
    length = length or choose_length(intervals)
    channels, n = intervals.values.shape[1], intervals.count(length)
    _check_size(length * channels, min(sample, n), k or _MOST_CHOSEN_CLASSES)
    windows = intervals.windows(length, sample, seed)
    centre, scale = _standard(windows, normalize)
    windows -= centre
    windows /= scale
    rows = features(windows, normalize)
    distinct = _enough_distinct(rows, k, n)
    if len(rows) == 1:  # scikit-learn wants two
        rows = np.repeat(rows, 2, axis=0)
    longer = min(length + 1, intervals.longest)
    others = (intervals.windows(longer, min(sample, _TRIAL_SAMPLE), seed + 1) - centre) / scale
    pairs = features(others[:, :length], normalize), features(others[:, -length:], normalize)
    with progress.task("Fitting the mixture"):
        trials = _Trials(rows, pairs, seed)
        mixture = trials.finish(k or trials.choose_k(distinct, n / length))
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


def _enough_distinct(rows: Floats, k: int | None, n_windows: int) -> int:
    distinct = _count_distinct(rows, k or _MOST_CHOSEN_CLASSES)
    if k is not None and distinct < k:
        among = f" among the {len(rows):,} sampled" * (len(rows) < n_windows)
        raise DataError(
            f"The signal has {distinct} distinct window(s){among}, too few for {k} classes.",
            f"Ask for at most {distinct}, or leave k out.",
        )
    return distinct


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


def _gaussians(rows: Floats, k: int, rounds: int, **start: Any) -> Any:
    """Up to `rounds` of expectation maximisation."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.mixture import GaussianMixture

    tolerance = min(_TOLERANCE * rows.shape[1], 0.01)
    mixture = GaussianMixture(
        k, covariance_type="full", reg_covar=_RIDGE, tol=tolerance, max_iter=rounds, **start
    )
    with warnings.catch_warnings():  # a mixture that is still improving is a sound partition too
        warnings.simplefilter("ignore", ConvergenceWarning)
        return mixture.fit(rows)


def _shells(rows: Floats, k: int) -> dict[str, Any]:
    """A start from equal groups by Mahalanobis distance, from plain windows to odd ones."""

    def precision(part: Floats) -> Floats:
        centred = part - part.mean(axis=0)
        inverse = np.linalg.inv(centred.T @ centred / len(part) + _RIDGE * np.eye(part.shape[1]))
        return np.asarray((inverse + inverse.T) / 2)

    centred = rows - rows.mean(axis=0)
    oddness = np.einsum("nd,nd->n", centred @ precision(rows), centred)
    groups = [rows[part] for part in np.array_split(np.argsort(oddness, kind="stable"), k)]
    return {
        "weights_init": np.full(k, 1 / k),
        "means_init": [group.mean(axis=0) for group in groups],
        "precisions_init": [precision(group) for group in groups],
    }


class _Trial(NamedTuple):
    mixture: Any
    likelihood: float
    flicker: float
    """How often the class changes from one window to the next, as a share of what chance gives."""


class _Trials:
    """Short fits to some of the windows. `pairs` are other windows, and the one after each."""

    def __init__(self, rows: Floats, pairs: tuple[Floats, Floats], seed: int) -> None:
        self._rows, self._pairs, self._seed = rows, pairs, seed
        self._some = rows[np.random.default_rng(seed).permutation(len(rows))[:_TRIAL_SAMPLE]]
        self._best: dict[int, _Trial] = {}

    def _judged(self, mixture: Any) -> _Trial:
        now, then = map(mixture.predict, self._pairs)
        by_chance = 1 - ((np.bincount(now) / len(now)) ** 2).sum()
        flicker = float(np.mean(now != then) / by_chance) if by_chance > 0 else np.inf
        return _Trial(mixture, float(mixture.score(self._pairs[0])), flicker)

    def best(self, k: int) -> _Trial:
        """A start from k-means finds classes that differ in their mean shape. Where they differ in
        their spread, as beats and pauses do, it ends in a poor optimum. So a start from shells
        replaces it if its classes are both likelier and longer-lasting."""
        if k not in self._best:
            rows = self._some if _count_distinct(self._some, k) == k else self._rows
            means, shells = (
                self._judged(_gaussians(rows, k, _TRIAL_ROUNDS, **start))
                for start in ({"random_state": self._seed}, _shells(rows, k))
            )
            better = shells.likelihood > means.likelihood and shells.flicker < means.flicker
            self._best[k] = shells if better else means
        return self._best[k]

    def choose_k(self, most: int, n_apart: float) -> int:
        """Add classes, from two, while the Bayesian information criterion falls.

        Sliding windows repeat each other, so the evidence is that of the `n_apart` which do not
        overlap.
        """
        width, n = self._rows.shape[1], min(max(n_apart, 2), len(self._rows))
        price = (width * (width + 3) / 2 + 1) * np.log(n) / 2 / n
        best, best_score = min(most, 2), -np.inf
        for k in range(2, most + 1 if most > 2 else 0):
            score = self.best(k).likelihood - k * price
            if score <= best_score:
                break
            best, best_score = k, score
        return best

    def finish(self, k: int) -> Any:
        """The best trial, carried on with all the windows."""
        trial = self.best(k).mixture
        start = {f"{name}_init": getattr(trial, f"{name}_") for name in _PARAMETERS}
        return _gaussians(self._rows, k, _ROUNDS, **start)


def choose_length(intervals: Intervals) -> int:
    """A third of the signal's period, so that a window shows one phase of it.

    A signal without a period gets the time in which its autocorrelation falls to 1/e. A short
    period on top of something slower, such as mains hum, is averaged away first.
    """
    shortest, longest = _CHOSEN_LENGTHS
    intervals.require(shortest)
    power = intervals.spectrum()
    if not power.any():
        return shortest
    correlation = _autocorrelation(power)
    period = _period(correlation)
    if 0 < period <= _HUM:
        slower = power * np.sinc(np.linspace(0, period / 2, len(power))) ** 2
        if slower.sum() > power.sum() / 4:
            correlation = _autocorrelation(slower)
            period = _period(correlation)
    length = round(period / 3) if period else int((correlation < 1 / np.e).argmax()) or longest
    longest = min(longest, _CHOSEN_WIDTH // intervals.values.shape[1], intervals.longest // 20)
    return max(min(length, longest), shortest)


def _autocorrelation(power: Floats) -> Floats:
    """Up to half the signal's length."""
    products = np.fft.irfft(power)
    return np.asarray(products[: len(products) // 4] / products[0])


def _period(correlation: Floats) -> int:
    """The first peak that rises nearly as far as any, above zero and above the trough before it.

    It is 0 if none rises further than noise would.
    """
    rise = correlation - np.maximum(np.minimum.accumulate(correlation), 0)
    if rise.max() <= np.clip(6 / np.sqrt(2 * len(correlation)), _PERIODIC, 0.5):
        return 0
    first = int((rise > 0.7 * rise.max()).argmax())
    return first + int(rise[first : first * 3 // 2 + 1].argmax())
