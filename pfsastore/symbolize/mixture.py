"""Wormald's symbolizer: sliding windows, clustered by a Gaussian mixture."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pfsastore import limits, progress
from pfsastore.arrays import Array, Floats, scratch, spans
from pfsastore.data.dataset import Dataset
from pfsastore.data.symbols import GAP, code_type
from pfsastore.errors import DataError, OptionError
from pfsastore.symbolize import mixture_fit
from pfsastore.symbolize.base import Symbolizer, as_signal
from pfsastore.symbolize.windows import finite

MAX_CLASSES = 256
_PIECE = 1 << 18  # numbers in flight, which stay in the processor's cache


class GmmWindows(Symbolizer):
    """Each window of `length` samples gets the likeliest of `k` full-covariance Gaussians.

    Its symbol belongs to its last sample. With `normalize`, each channel of each window is first
    brought to mean 0 and deviation 1, so that only its shape counts; a flat one becomes all zeros.
    `k` and `length` are chosen from the signal if left out. The mixture is fitted to `sample`
    windows, and class 0 is the commonest.
    """

    kind = "gmm"

    def __init__(
        self,
        k: int | None = None,
        length: int | None = None,
        *,
        normalize: bool = True,
        sample: int = 20_000,
        seed: int = 0,
    ) -> None:
        if not isinstance(normalize, bool | np.bool_):
            raise OptionError(f"normalize is {normalize!r}.", "Give True or False.")
        if length is not None:
            length = limits.whole("length", length, 1, mixture_fit.MAX_WIDTH)
        if length == 1 and normalize:
            raise OptionError(
                "A window of one sample has no shape to normalize.",
                "Give a longer length, or turn normalize off.",
            )
        super().__init__(
            k=None if k is None else limits.whole("k", k, 1, MAX_CLASSES),
            length=length,
            normalize=bool(normalize),
            sample=limits.whole("sample", sample, 2, limits.MAX_SAMPLE),
            seed=limits.whole("seed", seed, 0, 2**32 - 1),
        )

    def _fit(self, signal: Dataset) -> dict[str, Array]:
        return mixture_fit.fit(signal, **self.params)

    @property
    def _means(self) -> Floats:
        """(classes, length, channels)."""
        return self._array("means")

    @property
    def n_symbols(self) -> int:
        return len(self._means)

    @property
    def length(self) -> int:
        return int(self._means.shape[1])

    @property
    def offset(self) -> int:
        return self.length - 1

    @property
    def weights(self) -> Floats:
        """Each class's share of the windows."""
        return self._array("weights")

    @property
    def shapes(self) -> Floats:
        """Each class's mean window: (k, length), or (k, length, channels) for several.

        It is in the signal's units unless the windows are normalized.
        """
        return self._shown(self._means, self.arrays["centre"])

    @property
    def spreads(self) -> Floats:
        """The standard deviation of each class's windows around `shapes`."""
        deviations = np.linalg.norm(np.linalg.inv(self._whiteners()), axis=1)
        return self._shown(deviations.reshape(self._means.shape), 0.0)

    def _shapes(self) -> dict[str, tuple[int, ...]]:
        k, length, channels = self._means.shape
        width = length * channels
        sizes = {"means": (k, length, channels), "whiteners": (k, width * (width + 1) // 2)}
        return sizes | {"weights": (k,), "centre": (channels,), "scale": (channels,)}

    def _in_range(self) -> bool:
        positive = self.weights, self.arrays["scale"], np.einsum("kdd->kd", self._whiteners())
        return all((array > 0).all() for array in positive)

    def _shown(self, windows: Floats, centre: Floats | float) -> Floats:
        if not self.params["normalize"]:
            windows = windows * self.arrays["scale"] + centre
        return windows[..., 0] if windows.shape[2] == 1 else windows

    def _whiteners(self) -> Floats:
        """For each class the triangular W for which W W' is the inverse of its covariance."""
        width = self._means[0].size
        whiteners = np.zeros((self.n_symbols, width, width))
        whiteners[:, np.triu(np.ones((width, width), bool))] = self.arrays["whiteners"]
        return whiteners

    def _log_joint(self, values: Array) -> Iterator[tuple[int, Floats]]:
        """In pieces, ln of each class's weight times its density at each window; NaN at gaps."""
        k, length, channels = self._means.shape
        values = values if values.ndim == 2 else values[:, None]
        if values.shape[1] != channels and len(values):
            raise DataError(
                f"The symbolizer was fitted to {channels} channel(s), and the data has "
                f"{values.shape[1]}.",
                "Give the same columns as when it was fitted.",
            )
        whiteners, width = self._whiteners(), length * channels
        shifts = np.einsum("kd,kde->ke", self._means.reshape(k, width), whiteners).ravel()
        heights = np.log(self.weights) + np.log(np.einsum("kdd->kd", whiteners)).sum(axis=1)
        heights -= width / 2 * np.log(2 * np.pi)
        matrix, n = np.concatenate(list(whiteners), axis=1), max(len(values) - length + 1, 0)
        with progress.task("Symbolizing", n) as advance:
            for start, stop in spans(n, max(_PIECE // (k * width), 256)):
                piece = finite(values[start : stop + length - 1]) - self.arrays["centre"]
                windows = sliding_window_view(piece / self.arrays["scale"], length, axis=0)
                rows = mixture_fit.features(windows.swapaxes(1, 2), self.params["normalize"])
                white = rows @ matrix
                white -= shifts
                white = white.reshape(-1, k, width)
                yield start, heights - np.einsum("nkd,nkd->nk", white, white) / 2
                advance(stop - start)

    def _codes(self, values: Array) -> Array:
        codes = scratch(max(len(values) - self.offset, 0), code_type(self.n_symbols))
        for start, joint in self._log_joint(values):
            classes = np.where(np.isnan(joint[:, 0]), GAP, joint.argmax(axis=1))
            codes[start : start + len(joint)] = classes
        return codes

    def log_likelihood(self, signal: Any) -> float:
        """The mean log2 density of the signal's windows, as the mixture sees them."""
        total, n = 0.0, 0
        for values in as_signal(signal).sequences():
            for _, joint in self._log_joint(values):
                whole = joint[~np.isnan(joint[:, 0])]
                total, n = total + np.logaddexp.reduce(whole, axis=1).sum(), n + len(whole)
        if not n:
            raise DataError("The signal has no whole window.", f"Give {self.length:,} samples.")
        return float(total / n / np.log(2))

    def _meaning(self) -> Any:
        if not self.fitted:
            return super()._meaning()
        contents = tuple(array.tobytes() for array in self.arrays.values())
        return self.kind, self.params["normalize"], self._means.shape, contents
