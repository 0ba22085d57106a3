"""The symbolizer that a signal gets when the user names none."""

import numpy as np

from pfsastore.data.dataset import Dataset
from pfsastore.symbolize.base import Symbolizer
from pfsastore.symbolize.cells import Quantile

_CELLS = 4


def default_symbolizer(signal: Dataset, kind: str, seed: int, k: int | None = None) -> Symbolizer:
    """Cells of the value for one channel, and clusters of the samples for several.

    A method whose `kind` is `gmm` models stays, and gets classes of windows, which last; but a
    signal with only a few values is in classes already. `k` is the number of symbols, if given.
    """
    from pfsastore.symbolize.mixture import GmmWindows

    stays, seed = kind == "gmm", seed % 2**32
    if stays and (signal.values.ndim > 1 or _has_many_values(signal)):
        return GmmWindows(k, seed=seed)
    if signal.values.ndim > 1:
        return GmmWindows(k, length=1, normalize=False, seed=seed)
    return Quantile(_CELLS if k is None else k)


def _has_many_values(signal: Dataset) -> bool:
    values = signal.values[:: max(len(signal.values) // 100_000, 1) | 1]
    return len(np.unique(values[np.isfinite(values)])) > _CELLS
