"""Symbolic aggregate approximation (Lin, Keogh, Wei and Lonardi)."""

from statistics import NormalDist
from typing import Any

import numpy as np

from pfsastore import limits
from pfsastore.arrays import Array
from pfsastore.data.dataset import Dataset
from pfsastore.symbolize.cells import SAMPLE, Cells, cut, one_channel
from pfsastore.symbolize.windows import Intervals, finite, magnitude

MAX_SEGMENT = 10_000


class Sax(Cells):
    """The mean of each `segment` samples, cut at the quantiles of a Gaussian into `k` cells.

    The mean and deviation that normalize the signal are those of the signal it was fitted to, so
    no symbol depends on later samples. A constant signal has one cell.

    >>> signal = [0.0, 1, 4, 5, 8, 9]
    >>> Sax(3, segment=2).fit(signal).transform(signal).tolist()
    [0, 1, 2]
    """

    kind = "sax"

    def __init__(self, k: int = 4, segment: int = 4) -> None:
        super().__init__(
            k=limits.whole("k", k, 1, limits.MAX_SYMBOLS),
            segment=limits.whole("segment", segment, 1, MAX_SEGMENT),
        )

    @property
    def stride(self) -> int:
        return int(self.params["segment"])

    @property
    def offset(self) -> int:
        return self.stride - 1

    def _fit(self, signal: Dataset) -> dict[str, Array]:
        one_channel(signal.values, self)
        intervals, k = Intervals.of(signal), self.params["k"]
        intervals.require(self.stride)
        values = intervals.windows(1, SAMPLE)[:, 0]
        if values.min() == values.max():
            return {"edges": np.empty(0)}
        size = magnitude(values)
        values /= size
        quantiles = np.array([NormalDist().inv_cdf(i / k) for i in range(1, k)])
        return {"edges": np.unique((values.mean() + values.std() * quantiles) * size)}

    def _codes(self, values: Array) -> Array:
        def cells(piece: Array) -> Array:
            return cut(
                (finite(piece) / self.stride).reshape(-1, self.stride).sum(axis=1), self.edges
            )

        return self._in_pieces(one_channel(values, self), (1 << 18) // self.stride, cells)

    def _meaning(self) -> Any:
        return super()._meaning() if self.stride == 1 else (self.stride, super()._meaning())
