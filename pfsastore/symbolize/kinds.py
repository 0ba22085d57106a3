"""The table of symbolizers, the way back from a stored record, and the default for a signal."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pfsastore.data.dataset import Dataset
from pfsastore.errors import DataError
from pfsastore.symbolize.base import Symbolizer
from pfsastore.symbolize.cells import Edges, Quantile, Uniform
from pfsastore.symbolize.filtered import Filtered
from pfsastore.symbolize.mixture import GmmWindows
from pfsastore.symbolize.sax import Sax
from pfsastore.symbolize.sfnn import Sfnn
from pfsastore.symbolize.wavelet import Wavelet

KINDS: dict[str, type[Symbolizer]] = {
    cls.kind: cls for cls in (Quantile, Uniform, Edges, Sax, Wavelet, GmmWindows, Sfnn, Filtered)
}
_WIDE, _COMPONENTS = 32, 16  # a covariance of more channels would cost their square
_GLANCE = 100_000  # samples; a value that is rarer than one in so many needs no class


def from_record(record: Mapping[str, Any]) -> Symbolizer:
    """The inverse of `Symbolizer.to_record`."""
    try:
        arrays = {
            name: np.array(array["values"], np.float64).reshape(array["shape"])
            for name, array in record["arrays"].items()
        }
        symbolizer = KINDS[record["kind"]](**record["params"])
        fitted = arrays or symbolizer.fitted
        return symbolizer.with_arrays(arrays).checked() if fitted else symbolizer
    except (AttributeError, LookupError, OverflowError, TypeError, ValueError) as error:
        raise DataError(
            f"The symbolizer's record cannot be read ({error!r}).",
            "It is damaged, or comes from a newer pfsastore.",
        ) from None


def default_symbolizer(signal: Dataset, kind: str, seed: int, k: int | None = None) -> Symbolizer:
    """Cells of the value for one channel, and clusters of the samples for several.

    A method whose `kind` is `gmm` models stays, and gets classes of windows, which last; but a
    signal with only a few values is in classes already. `k` is the number of symbols, if given.
    """
    stays, seed = kind == GmmWindows.kind, seed % 2**32
    components = _COMPONENTS if signal.values[:1].size > _WIDE else None
    if stays and (signal.values.ndim > 1 or _has_many_values(signal)):
        return GmmWindows(k, components=components, seed=seed)
    if signal.values.ndim > 1:
        return GmmWindows(k, length=1, normalize=False, components=components, seed=seed)
    return Quantile() if k is None else Quantile(k)


def _has_many_values(signal: Dataset) -> bool:
    values = signal.values[:: len(signal.values) // _GLANCE | 1]  # an odd step meets both phases
    return bool(len(np.unique(values[np.isfinite(values)])) > Quantile().params["k"])
