"""Rebuild a symbolizer from its stored record."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pfsastore.errors import DataError
from pfsastore.symbolize.base import Symbolizer
from pfsastore.symbolize.cells import Edges, Quantile, Uniform
from pfsastore.symbolize.mixture import GmmWindows
from pfsastore.symbolize.sax import Sax
from pfsastore.symbolize.sfnn import Sfnn
from pfsastore.symbolize.wavelet import Wavelet

KINDS: dict[str, type[Symbolizer]] = {
    cls.kind: cls for cls in (Edges, Uniform, Quantile, Sax, Wavelet, GmmWindows, Sfnn)
}


def from_record(record: Mapping[str, Any]) -> Symbolizer:
    """The inverse of `Symbolizer.to_record`."""
    try:
        arrays = {
            name: np.array(array["values"], np.float64).reshape(array["shape"])
            for name, array in record["arrays"].items()
        }
        return KINDS[record["kind"]](**record["params"]).with_arrays(arrays)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise DataError(
            f"The symbolizer's record cannot be read ({error!r}).",
            "It is damaged, or comes from a newer pfsastore.",
        ) from None
