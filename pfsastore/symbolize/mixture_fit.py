"""Fit the mixture of `GmmWindows`, and choose its window length and number of classes."""

from collections.abc import Iterator, Sequence

import numpy as np

from pfsastore import limits
from pfsastore.arrays import Array, Floats, spans
from pfsastore.data.dataset import Dataset
from pfsastore.errors import DataError, LimitError
from pfsastore.symbolize.gaussians import RIDGE, Gaussians
from pfsastore.symbolize.windows import Intervals, magnitude
from pfsastore.threads import one_blas_thread

MAX_WIDTH = 2_000
"""The most numbers in a window: its length times its channels."""
_MOST_CHOSEN_CLASSES = 8  # more would leave each too few stays to time
_CHOSEN_LENGTHS = 4, 128  # from the least that has a shape to the most that fits in seconds
_CHOSEN_WIDTH = 256  # numbers in a window; fitting time grows with their square
_PERIODIC = 0.1  # the least rise of the autocorrelation that counts as a period
_HUM = 64  # the longest period that may be mere interference
_TRIAL_SAMPLE = 8_000  # windows: some tens for each dimension of the widest that is chosen
_TRIAL_ROUNDS, _ROUNDS = 30, 40  # these bound the time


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


def projected(rows: Floats, axes: Floats | None) -> Floats:
    return rows if axes is None else rows @ axes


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
    """The arrays of a `GmmWindows` with these parameters."""
    intervals = Intervals.of(signal)
    lengths = length if isinstance(length, list) else [length or choose_length(intervals)]
    length, most = lengths[-1], k or _MOST_CHOSEN_CLASSES
    channels, n = intervals.values.shape[1], intervals.count(length)
    width, n_rows = max(length, len(lengths) * lengths[0]) * channels, min(sample, n)
    if width > MAX_WIDTH or max(n_rows, most * width) * width > limits.MAX_CELLS:
        raise LimitError(
            f"{most} classes of {n_rows:,} windows of {width:,} numbers are past the limit of "
            f"{MAX_WIDTH:,} numbers a window, or {limits.MAX_CELLS:,} in the sample or mixture.",
            "Use a shorter length, fewer channels or classes, or a smaller sample.",
        )
    windows = intervals.windows(length, sample, seed)
    centre, scale = _standard(windows, normalize)
    windows -= centre
    windows /= scale
    whole = features(windows, normalize, lengths)
    axes = principal_axes(whole, components) if components and components < whole.shape[1] else None
    distinct = _count_distinct(rows := projected(whole, axes), most)
    if k is not None and distinct < k:
        among = f" among the {n_rows:,} sampled" if n_rows < n else ""
        raise DataError(
            f"The signal has {distinct} distinct window(s){among}, too few for {k} classes.",
            f"Ask for at most {distinct}, or leave k out.",
        )
    longer = min(length + 1, intervals.longest)
    others = (intervals.windows(longer, min(sample, _TRIAL_SAMPLE), seed + 1) - centre) / scale
    now, then = (
        projected(features(part, normalize, lengths), axes)
        for part in (others[:, :length], others[:, -length:])
    )
    trials = (_trial(rows, i, now, then, seed) for i in range(k or min(distinct, 2), distinct + 1))
    mixture = _by_criterion(trials, now, min(n / length, n_rows)).improved(rows, _ROUNDS)
    arrays = _arrays(mixture, whole, axes, channels) | {"centre": centre, "scale": scale}
    return arrays if axes is None else arrays | {"axes": axes}


@one_blas_thread()
def fit_new(
    whole: Floats, axes: Floats | None, channels: int, n_apart: float, seed: int
) -> dict[str, Array]:
    """Classes for rows that fit no old one: as many, from one, as the information criterion allows.

    Few of them do not overlap, so each class is widened, or the next such window would miss it.
    """
    rows = projected(whole, axes)
    ridge = RIDGE + rows.var(axis=0).mean() / max(n_apart, 1)
    trials = (
        Gaussians.of(rows, _k_means(rows, k, seed), ridge).improved(rows, _ROUNDS, ridge)
        for k in range(1, _count_distinct(rows, _MOST_CHOSEN_CLASSES) + 1)
    )
    return _arrays(_by_criterion(trials, rows, min(n_apart, len(rows))), whole, axes, channels)


def _arrays(
    mixture: Gaussians, whole: Floats, axes: Floats | None, channels: int
) -> dict[str, Array]:
    """A mixture's arrays, commonest class first. Off the `axes`, its means are that of `whole`."""
    order = np.argsort(-mixture.weights, kind="stable")
    means = mixture.means[order]
    whiteners = mixture.whiteners[order][:, *np.triu_indices(means.shape[1])]
    if axes is not None:
        means = whole.mean(axis=0) + (means - whole.mean(axis=0) @ axes) @ axes.T
    means = means.reshape(len(means), -1, channels)
    return {"weights": mixture.weights[order], "means": means, "whiteners": whiteners}


def _by_criterion(mixtures: Iterator[Gaussians], rows: Floats, n_apart: float) -> Gaussians:
    """Each has one more class. Go on while the Bayesian information criterion falls.

    Sliding windows repeat each other, so the evidence is that of the `n_apart` that do not overlap.
    """
    width, n, best = rows.shape[1], max(n_apart, 2), next(mixtures)
    price = (width * (width + 3) / 2 + 1) * np.log(n) / 2 / n
    for mixture in mixtures:
        if mixture.expected(rows)[1] - price <= best.expected(rows)[1]:
            break
        best = mixture
    return best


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


def _k_means(rows: Floats, k: int, seed: int) -> Array:
    """Classes by rows: whether the row is in the class."""
    from sklearn.cluster import KMeans

    labels = KMeans(k, n_init=1, random_state=seed).fit_predict(rows)
    return np.asarray(labels == np.arange(k)[:, None])


def _shells(rows: Floats, k: int) -> Gaussians:
    """A start from equal groups by Mahalanobis distance, from plain windows to odd ones."""
    oddness = Gaussians.of(rows, np.ones((1, len(rows)))).distances(rows)[0]
    shares = np.zeros((k, len(rows)))
    for own, part in zip(shares, np.array_split(oddness.argsort(kind="stable"), k), strict=True):
        own[part] = 1
    groups = Gaussians.of(rows, shares)
    return Gaussians(np.full(k, 1 / k), groups.means, groups.whiteners)


def _trial(rows: Floats, k: int, now: Floats, then: Floats, seed: int) -> Gaussians:
    """A short fit to some rows, judged on the windows `now`, each of which has one `then` after it.

    A start from k-means finds classes that differ in their mean shape. Where they differ in their
    spread, as beats and pauses do, it ends in a poor optimum. So a start from shells replaces it if
    its classes are both likelier and longer-lasting.
    """

    def flicker(mixture: Gaussians) -> float:
        """How often the class changes from one window to the next, as a share of chance's."""
        first, second = (mixture.joint(windows).argmax(axis=0) for windows in (now, then))
        by_chance = 1 - ((np.bincount(first) / len(first)) ** 2).sum()
        return float(np.mean(first != second) / by_chance) if by_chance > 0 else np.inf

    some = rows[np.random.default_rng(seed).permutation(len(rows))[:_TRIAL_SAMPLE]]
    rows = some if _count_distinct(some, k) == k else rows
    starts = Gaussians.of(rows, _k_means(rows, k, seed)), _shells(rows, k)
    means, shells = (start.improved(rows, _TRIAL_ROUNDS) for start in starts)
    likelier = shells.expected(now)[1] > means.expected(now)[1]
    return shells if likelier and flicker(shells) < flicker(means) else means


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
