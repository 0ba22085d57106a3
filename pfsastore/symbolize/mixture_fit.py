"""Fit the mixture of `GmmWindows`, and choose its window length and number of classes."""

import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pfsastore import limits, progress
from pfsastore.arrays import Array, Floats, spans
from pfsastore.data.dataset import Dataset
from pfsastore.errors import DataError, LimitError
from pfsastore.symbolize.windows import Intervals, magnitude
from pfsastore.threads import one_blas_thread

MAX_WIDTH = 2_000
"""The most numbers in a window: its length times its channels."""
_MOST_CHOSEN_CLASSES = 8  # more would leave each too few stays to time
_CHOSEN_LENGTHS = 4, 128  # from the least that has a shape to the most that fits in seconds
_CHOSEN_WIDTH = 256  # numbers in a window; fitting time grows with their square
_PERIODIC = 0.1  # the least rise of the autocorrelation that counts as a period
_HUM = 64  # the longest period that may be mere interference
_RIDGE = 1e-6  # scikit-learn's own; a normalized window has one dimension without variance
_TOLERANCE = 1e-3  # nats for each number of a window
_TRIAL_SAMPLE = 8_000  # windows: some tens for each dimension of the widest that is chosen
_TRIAL_ROUNDS = 30  # these two bound the time; a mixture that still improves is sound too
_ROUNDS = 40
_PARAMETERS = ("weights", "means", "precisions")


def features(windows: Floats, normalize: bool, lengths: Sequence[int]) -> Floats:
    """(windows, length, channels) as one row a window.

    With several `lengths`, so many last samples are each averaged down to the shortest's points.
    """
    if len(lengths) > 1:
        views = (features(_averaged(windows[:, -n:], lengths[0]), normalize, [n]) for n in lengths)
        return np.concatenate(list(views), axis=1)
    if normalize:
        windows = windows - windows[:, -1:]  # a flat window becomes exactly zero, with no rounding
        windows -= windows.mean(axis=1, keepdims=True)
        deviations = np.sqrt(np.einsum("nlc,nlc->nc", windows, windows) / windows.shape[1])
        windows /= np.where(deviations > 0, deviations, 1.0)[:, None]
    return np.ascontiguousarray(windows).reshape(len(windows), -1)


def _averaged(windows: Floats, points: int) -> Floats:
    """The means of equal parts, taken about the last sample so that a flat window stays flat."""
    bounds, last = np.arange(points + 1) * windows.shape[1] // points, windows[:, -1:]
    return np.asarray(
        np.add.reduceat(windows - last, bounds[:-1], 1) / np.diff(bounds)[:, None] + last
    )


def principal_axes(rows: Floats, n: int) -> Floats:
    """Up to `n`, as columns, each with its largest entry positive."""
    some = rows[:: len(rows) // _TRIAL_SAMPLE + 1]
    some = some - some.mean(axis=0)
    axes = np.linalg.eigh(some.T @ some)[1][:, : -n - 1 : -1]
    return np.asarray(axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(axes.shape[1])]))


@one_blas_thread()
def fit(
    signal: Dataset,
    k: int | None,
    length: int | list[int] | None,
    normalize: bool,
    sample: int,
    seed: int,
    components: int | None = None,
) -> dict[str, Array]:
    intervals = Intervals.of(signal)
    lengths = length if isinstance(length, list) else [length or choose_length(intervals)]
    length = lengths[-1]
    channels, n = intervals.values.shape[1], intervals.count(length)
    points = max(length, len(lengths) * lengths[0])
    _check_size(points * channels, min(sample, n), k or _MOST_CHOSEN_CLASSES)
    windows = intervals.windows(length, sample, seed)
    centre, scale = _standard(windows, normalize)
    windows -= centre
    windows /= scale
    whole = features(windows, normalize, lengths)
    axes = principal_axes(whole, components) if components and components < whole.shape[1] else None
    rows = whole if axes is None else whole @ axes
    distinct = _enough_distinct(rows, k, n)
    if len(rows) == 1:  # scikit-learn wants two
        rows = np.repeat(rows, 2, axis=0)
    longer = min(length + 1, intervals.longest)
    others = (intervals.windows(longer, min(sample, _TRIAL_SAMPLE), seed + 1) - centre) / scale
    now, then = (features(w, normalize, lengths) for w in (others[:, :length], others[:, -length:]))
    with progress.task("Fitting the mixture"):
        trials = _Trials(rows, (now, then) if axes is None else (now @ axes, then @ axes), seed)
        arrays = _classes(trials.finish(k or trials.choose_k(distinct, n / length)), whole, axes)
    arrays["means"] = arrays["means"].reshape(len(arrays["means"]), -1, channels)
    return arrays | {"centre": centre, "scale": scale} | ({} if axes is None else {"axes": axes})


@one_blas_thread()
def fit_new(whole: Floats, axes: Floats | None, n_apart: float, seed: int) -> dict[str, Array]:
    """Classes for rows that fit no old one: as many, from one, as the information criterion allows.

    Few of them do not overlap, so each class is widened, or the next such window would miss it.
    """
    rows = whole if axes is None else whole @ axes
    ridge = _RIDGE + rows.var(axis=0).mean() / max(n_apart, 1)
    best, best_score = None, -np.inf
    with progress.task("Fitting new classes"):
        for k in range(1, _count_distinct(rows, _MOST_CHOSEN_CLASSES) + 1):
            mixture = _gaussians(rows, k, _ROUNDS, ridge, random_state=seed)
            if (score := mixture.score(rows) - k * _price(rows, n_apart)) <= best_score:
                break
            best, best_score = mixture, score
    return _classes(best, whole, axes)


def _classes(mixture: Any, whole: Floats, axes: Floats | None) -> dict[str, Array]:
    """A mixture's arrays, commonest class first. Off the `axes`, its means are that of `whole`."""
    order, means = np.argsort(-mixture.weights_, kind="stable"), mixture.means_
    triangle = np.triu_indices(means.shape[1])
    if axes is not None:
        means = whole.mean(axis=0) + (means - whole.mean(axis=0) @ axes) @ axes.T
    whiteners = mixture.precisions_cholesky_[order][:, *triangle]
    return {"weights": mixture.weights_[order], "means": means[order], "whiteners": whiteners}


def _price(rows: Floats, n_apart: float) -> float:
    """What the Bayesian information criterion charges a window for one class, in nats.

    Sliding windows repeat each other, so the evidence is that of the `n_apart` that do not overlap.
    """
    width, n = rows.shape[1], min(max(n_apart, 2), len(rows))
    return float((width * (width + 3) / 2 + 1) * np.log(n) / 2 / n)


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
        among = f" among the {len(rows):,} sampled" if len(rows) < n_windows else ""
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


def _gaussians(rows: Floats, k: int, rounds: int, ridge: float = _RIDGE, **start: Any) -> Any:
    """Up to `rounds` of expectation maximisation."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.mixture import GaussianMixture

    tolerance = min(_TOLERANCE * rows.shape[1], 0.01)
    mixture = GaussianMixture(
        k, covariance_type="full", reg_covar=ridge, tol=tolerance, max_iter=rounds, **start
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
        """Add classes, from two, while the Bayesian information criterion falls."""
        price = _price(self._rows, n_apart)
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
