"""Wormald's symbolizer: sliding windows, clustered by a Gaussian mixture."""

from collections.abc import Callable, Iterable
from itertools import combinations
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pfsastore import limits
from pfsastore.arrays import Array, Floats
from pfsastore.data.dataset import Dataset
from pfsastore.data.symbols import GAP
from pfsastore.errors import DataError, OptionError
from pfsastore.symbolize import mixture_fit
from pfsastore.symbolize.base import Symbolizer, as_signal
from pfsastore.symbolize.gaussians import Gaussians
from pfsastore.symbolize.windows import Intervals, finite

MAX_CLASSES = 256
_PIECE = 1 << 17  # numbers in flight, which stay in the processor's cache
_SHOWN = 2000  # windows, which outline each class in a scatter plot
_FEWEST = 2  # windows for a new class, in lengths: a lone glitch spoils one length of them


class Distinctness(NamedTuple):
    """How well one class of windows stands apart from the others."""

    symbol: int
    share: float
    nearest: int | None
    distance: float
    """The Bhattacharyya distance to that class, in nats."""
    confusion: float
    """At most this share of its windows goes to other classes, if they are Gaussian."""


class GmmWindows(Symbolizer):
    """Each window of `length` samples gets the likeliest of `k` full-covariance Gaussians.

    Its symbol belongs to its last sample. With `normalize`, each channel of each window is first
    brought to mean 0 and deviation 1, so that only its shape counts; a flat one becomes all zeros.
    `k` and `length` are chosen from the signal if left out. Given several lengths, a class is a
    shape at each of them. With `components`, classes differ only along so many principal axes of
    the windows. The mixture is fitted to `sample` windows, drawn by `seed`, and class 0 is the
    commonest.
    """

    kind = "gmm"

    def __init__(
        self,
        k: int | None = None,
        length: int | Iterable[int] | None = None,
        *,
        normalize: bool = True,
        components: int | None = None,
        sample: int = 20_000,
        seed: int = 0,
    ) -> None:
        if not isinstance(normalize, bool | np.bool_):
            raise OptionError(f"normalize is {normalize!r}.", "Give True or False.")
        given = [] if length is None else list(length) if isinstance(length, Iterable) else [length]
        lengths = sorted({limits.whole("length", n, 1, mixture_fit.MAX_WIDTH) for n in given})
        if 1 in lengths and normalize:
            raise OptionError(
                "A window of one sample has no shape to normalize.",
                "Give a longer length, or turn normalize off.",
            )
        super().__init__(
            k=None if k is None else limits.whole("k", k, 1, MAX_CLASSES),
            length=lengths if len(lengths) > 1 else next(iter(lengths), None),
            normalize=bool(normalize),
            sample=limits.whole("sample", sample, 2, limits.MAX_SAMPLE),
            seed=limits.whole("seed", seed, 0, 2**32 - 1),
        )
        if components is not None:  # a record of format 1 lacks it, and must come back the same
            self.params["components"] = limits.whole("components", components, 1)

    def _fit(self, signal: Dataset) -> dict[str, Array]:
        return mixture_fit.fit(signal, **self.params)

    @property
    def _means(self) -> Floats:
        """(classes, points, channels), with the points of each length one after another."""
        return self._array("means")

    @property
    def n_symbols(self) -> int:
        return len(self._means)

    @property
    def lengths(self) -> list[int]:
        several = isinstance(self.params["length"], list)
        return list(self.params["length"]) if several else [self._means.shape[1]]

    @property
    def length(self) -> int:
        """The longest of `lengths`."""
        return self.lengths[-1]

    @property
    def offset(self) -> int:
        return self.length - 1

    @property
    def weights(self) -> Floats:
        """Each class's share of the windows."""
        weights = self._array("weights")
        return weights / weights.sum() if "added" in self.arrays else weights

    @property
    def shapes(self) -> Floats:
        """Each class's mean window: (k, length), or (k, length, channels) for several.

        With several lengths the second axis is for those, and each has the points of the shortest.
        It is in the signal's units unless the windows are normalized.
        """
        return self._shown(self._means, self.arrays["centre"])

    @property
    def spreads(self) -> Floats:
        """The standard deviation of each class's windows around `shapes`."""
        roots, axes = np.linalg.inv(self._gaussians().whiteners), self.arrays.get("axes")
        deviations = np.linalg.norm(roots if axes is None else roots @ axes.T, axis=1)
        return self._shown(deviations.reshape(self._means.shape), 0.0)

    def _shown(self, windows: Floats, centre: Floats | float) -> Floats:
        if not self.params["normalize"]:
            windows = windows * self.arrays["scale"] + centre
        if len(self.lengths) > 1:
            windows = windows.reshape(len(windows), len(self.lengths), -1, windows.shape[2])
        return windows[..., 0] if windows.shape[-1] == 1 else windows

    @property
    def _dimension(self) -> int:
        """That of the Gaussians."""
        return int(self.arrays["axes"].shape[1] if "axes" in self.arrays else self._means[0].size)

    def _shapes(self) -> dict[str, tuple[int, ...]]:
        (k, _, channels), n = self._means.shape, self._dimension
        points = len(self.lengths) * self.lengths[0]
        optional = {"axes": (points * channels, n), "added": (len(self._additions), 2)}
        sizes = {"means": (k, points, channels), "whiteners": (k, n * (n + 1) // 2)}
        sizes |= {name: shape for name, shape in optional.items() if name in self.arrays}
        return sizes | {"weights": (k,), "centre": (channels,), "scale": (channels,)}

    def _in_range(self) -> bool:
        sizes = np.diff([0, *(first for first, _ in self._additions), self.n_symbols])
        diagonals = self.arrays["whiteners"][:, np.equal(*np.triu_indices(self._dimension))]
        return all((a > 0).all() for a in (self.weights, self.arrays["scale"], diagonals, sizes))

    @property
    def _additions(self) -> list[tuple[int, float]]:
        """For each update that added classes: the first, and the misfit past which they apply."""
        return [(int(first), float(limit)) for first, limit in self.arrays.get("added", ())]

    def _gaussians(self) -> Gaussians:
        n, means = self._dimension, self._projected(self._means.reshape(self.n_symbols, -1))
        whiteners = np.zeros((self.n_symbols, n, n))
        whiteners[:, np.triu(np.ones((n, n), bool))] = self.arrays["whiteners"]
        return Gaussians(self.weights, means, whiteners)

    def _projected(self, rows: Floats) -> Floats:
        return mixture_fit.projected(rows, self.arrays.get("axes"))

    def _standard(self, values: Array) -> Floats:
        return np.asarray((values - self.arrays["centre"]) / self.arrays["scale"])

    def _features(self, windows: Floats) -> Floats:
        return mixture_fit.features(windows, self.params["normalize"], self.lengths)

    def _by_distances(
        self, values: Array, read: Callable[[Floats, Floats], Array], dtype: Any = None
    ) -> Array:
        """What `read` makes of each window, given each class's squared distance from it, and ln of
        the class's weight times its density there. Both are NaN at gaps."""
        values, channels = values if values.ndim == 2 else values[:, None], self._means.shape[2]
        if values.shape[1] != channels and len(values):
            raise DataError(
                f"The symbolizer was fitted to {channels} channel(s), and the data has "
                f"{values.shape[1]}.",
                "Give the same columns as when it was fitted.",
            )
        gaussians, width = self._gaussians(), max(self.length * channels, self.n_symbols)

        def of_piece(piece: Array) -> Array:
            windows = sliding_window_view(self._standard(finite(piece)), self.length, axis=0)
            distances = gaussians.distances(self._projected(self._features(windows.swapaxes(1, 2))))
            return read(distances, gaussians.heights - distances / 2)

        return self._in_pieces(values, max(_PIECE // width, 256), of_piece, dtype)

    def _misfit(self, distances: Floats) -> Floats:
        """Rounded, since a matrix product's last bits depend on how many windows it has."""
        return np.asarray(np.sqrt(distances.min(axis=0) / self._dimension).round(6))

    def _codes(self, values: Array) -> Array:
        """Added classes compete only for windows that fit none before them."""

        def classes(distances: Floats, joint: Floats) -> Array:
            for first, limit in self._additions:
                joint[first:, self._misfit(distances[:first]) <= limit] = -np.inf
            return np.where(np.isnan(joint[0]), GAP, joint.argmax(axis=0))

        return self._by_distances(values, classes)

    def sample_coder(self) -> Callable[[Floats], int] | None:
        """A quick way to the code of one finite sample, if the classes are of lone samples."""
        if self.length > 1 or self.params["normalize"] or self._additions:
            return None
        gaussians, centre = self._gaussians(), self.arrays["centre"]
        means, heights = self._means * self.arrays["scale"] + centre, 2 * gaussians.heights[:, 0]
        whiteners = self._projected(np.diag(1 / self.arrays["scale"])) @ gaussians.whiteners
        return lambda sample: int(
            (heights - np.square((sample - means) @ whiteners).sum(axis=(1, 2))).argmax()
        )

    def misfit(self, signal: Any) -> Floats:
        """For each sample of `signal`, how far its window is from the nearest class; else NaN.

        It is the Mahalanobis distance over the root of the dimension, so about 1 is usual.
        """
        dataset = as_signal(signal)
        found = np.full(len(dataset.values), np.nan)
        for stop, values in zip(dataset.offsets[1:], dataset.sequences(), strict=True):
            own = self._by_distances(values, lambda distances, _: self._misfit(distances), float)
            found[stop - len(own) : stop] = own
        return found

    def principal_components(self, signal: Any) -> tuple[Floats, Array]:
        """Some windows of `signal` on their first two principal axes, and the symbol of each."""
        windows = Intervals.of(as_signal(signal)).windows(self.length, _SHOWN)
        rows = self._features(self._standard(windows))
        points = (rows - rows.mean(axis=0)) @ mixture_fit.principal_axes(rows, 2)
        codes = self._codes(windows.reshape(-1, windows.shape[2]))[:: self.length]
        return np.pad(points, ((0, 0), (0, 2 - points.shape[1]))), codes

    @np.errstate(invalid="ignore")
    def log_likelihood(self, signal: Any) -> float:
        """The mean log2 density of the windows of `signal`, as the mixture sees them."""
        logs = [
            self._by_distances(values, lambda _, joint: np.logaddexp.reduce(joint), float)
            for values in as_signal(signal).sequences()
        ]
        if np.isnan(joined := np.concatenate(logs)).all():
            raise DataError("The signal has no whole window.", f"Give {self.length:,} samples.")
        return float(np.nanmean(joined) / np.log(2))

    def separation(self) -> Floats:
        """The Bhattacharyya distance between each two classes, in nats."""
        gaussians, k = self._gaussians(), self.n_symbols
        covariances, means = gaussians.covariances, gaussians.means
        volumes, found = np.linalg.slogdet(covariances)[1], np.zeros((k, k))
        for a, b in combinations(range(k), 2):
            pooled, apart = (covariances[a] + covariances[b]) / 2, means[a] - means[b]
            by_spread = np.linalg.slogdet(pooled)[1] / 2 - (volumes[a] + volumes[b]) / 4
            found[a, b] = found[b, a] = apart @ np.linalg.solve(pooled, apart) / 8 + by_spread
        return found

    def distinctness(self) -> list[Distinctness]:
        """For each class, the nearest other and Bhattacharyya's bound on confusing it with any."""
        distances, shares = self.separation(), self.weights
        np.fill_diagonal(distances, np.inf)
        bounds = (np.sqrt(shares / shares[:, None]) * np.exp(-distances)).sum(axis=1).clip(0, 1)
        nearest = distances.argmin(axis=1).tolist() if len(shares) > 1 else [None]
        columns = shares.tolist(), nearest, distances.min(axis=1).tolist(), bounds.tolist()
        return [Distinctness(i, *row) for i, row in enumerate(zip(*columns, strict=True))]

    def with_new_classes(self, signal: Dataset, limit: float) -> Self:
        """A copy with classes for the windows whose misfit is above `limit`, if there are enough.

        Every other window keeps its symbol.
        """
        dataset = as_signal(signal)
        ends = np.flatnonzero(self.misfit(dataset) > limit)
        if len(ends) < _FEWEST * max(self.length, self._dimension):
            return self
        seed, axes, channels = self.params["seed"], self.arrays.get("axes"), self._means.shape[2]
        chosen = np.random.default_rng(seed).permutation(ends)[: self.params["sample"], None]
        windows = np.atleast_3d(dataset.values[chosen + np.arange(-self.offset, 1)])
        rows = self._features(self._standard(windows))
        new = mixture_fit.fit_new(rows, axes, channels, len(ends) / self.length, seed)
        limits.whole("The number of classes", self.n_symbols + len(new["weights"]), 1, MAX_CLASSES)
        new["weights"] *= len(ends) / len(dataset.values)
        arrays = {name: np.concatenate([self.arrays[name], new[name]]) for name in new}
        added = [*self._additions, (self.n_symbols, limit)]
        return self.with_arrays(self.arrays | arrays | {"added": added})

    def extends(self, other: Symbolizer | None) -> bool:
        if not isinstance(other, GmmWindows) or other.n_symbols >= self.n_symbols:
            return self == other
        return other == self.before_growing(other.n_symbols)

    def before_growing(self, k: int) -> Self:
        """The mixture as it was when it had `k` classes."""
        arrays = dict(self.arrays)
        arrays |= {name: arrays[name][:k] for name in ("weights", "means", "whiteners")}
        arrays["added"] = np.array([entry for entry in self._additions if entry[0] < k])
        return self.with_arrays({name: a for name, a in arrays.items() if a.size})

    def _meaning(self) -> Any:
        if not self.fitted:
            return super()._meaning()
        contents = tuple(array.tobytes() for array in self.arrays.values())
        return self.kind, self.params["normalize"], tuple(self.lengths), self._means.shape, contents


def as_mixture(symbolizer: Symbolizer | None) -> GmmWindows:
    if not isinstance(symbolizer, GmmWindows):
        raise OptionError(
            "This model's symbols are not classes of windows.", "Learn it with GmmWindows."
        )
    return symbolizer
