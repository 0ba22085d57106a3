"""The symbolizer that a signal gets when the user names none."""

import numpy as np

from pfsastore.data.dataset import Dataset
from pfsastore.symbolize.base import Symbolizer
from pfsastore.symbolize.cells import Quantile

_CELLS = 4


def default_symbolizer(signal: Dataset, kind: str, seed: int) -> Symbolizer:
    """Cells of the value for one channel, and clusters of the samples for several.

    A method whose `kind` is `gmm` models stays, and gets classes of windows, which last; but a
    signal with only a few values is in classes already.
    """
    from pfsastore.symbolize.mixture import GmmWindows

    stays, seed = kind == "gmm", seed % 2**32
    if signal.values.ndim > 1:
        return GmmWindows(seed=seed) if stays else GmmWindows(length=1, normalize=False, seed=seed)
    return GmmWindows(seed=seed) if stays and _has_many_values(signal) else Quantile(_CELLS)


def _has_many_values(signal: Dataset) -> bool:
    values = signal.values[:: max(len(signal.values) // 100_000, 1) | 1]
    return len(np.unique(values[np.isfinite(values)])) > _CELLS
