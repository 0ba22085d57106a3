"""Rebuild a symbolizer from its stored record."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pfsastore import limits
from pfsastore.arrays import Array, Floats
from pfsastore.errors import DataError, OptionError
from pfsastore.symbolize.base import Symbolizer
from pfsastore.symbolize.cells import Edges, Quantile, Uniform
from pfsastore.symbolize.filtered import Filtered
from pfsastore.symbolize.mixture import GmmWindows
from pfsastore.symbolize.sax import Sax
from pfsastore.symbolize.sfnn import Sfnn
from pfsastore.symbolize.wavelet import Wavelet

KINDS: dict[str, type[Symbolizer]] = {
    cls.kind: cls for cls in (Edges, Uniform, Quantile, Sax, Wavelet, GmmWindows, Sfnn, Filtered)
}


def from_record(record: Mapping[str, Any]) -> Symbolizer:
    """The inverse of `Symbolizer.to_record`."""
    try:
        arrays = {
            name: np.array(array["values"], np.float64).reshape(array["shape"])
            for name, array in record["arrays"].items()
        }
        symbolizer = KINDS[record["kind"]](**record["params"])
        if not (arrays or symbolizer.fitted):
            return symbolizer
        _check(symbolizer, arrays)
        return symbolizer.with_arrays(arrays)
    except (AttributeError, KeyError, OptionError, OverflowError, TypeError, ValueError) as error:
        raise DataError(
            f"The symbolizer's record cannot be read ({error!r}).",
            "It is damaged, or comes from a newer pfsastore.",
        ) from None


def _check(symbolizer: Symbolizer, arrays: Mapping[str, Floats]) -> None:
    """A record may come from any file, so its arrays must be ones that fitting could give."""
    if isinstance(symbolizer, GmmWindows):
        k, length, channels = arrays["means"].shape
        width = length * channels
        shapes: dict[str, tuple[int, ...]] = {
            "means": (k, length, channels),
            "weights": (k,),
            "whiteners": (k, width * (width + 1) // 2),
            "centre": (channels,),
            "scale": (channels,),
        }
    else:
        names = ["edges", *["taps", "scales"] * isinstance(symbolizer, Wavelet)]
        shapes = {name: (arrays[name].size,) for name in names}
        if isinstance(symbolizer, Filtered) and symbolizer.driver is not None:
            shapes |= dict.fromkeys(("knots", "response"), (arrays["knots"].size,))
    if {name: array.shape for name, array in arrays.items()} != shapes:
        raise ValueError(f"its arrays should have the shapes {shapes}")
    if not all(np.isfinite(array).all() for array in arrays.values()):
        raise ValueError("it has a number that is not finite")
    if not all(array.size for name, array in arrays.items() if name != "edges"):
        raise ValueError("it has an empty array")
    if isinstance(symbolizer, GmmWindows):
        limits.check_alphabet_size(k)
        diagonal = np.cumsum([0, *range(width, 1, -1)])
        positive: list[Array] = [
            arrays["weights"],
            arrays["scale"],
            arrays["whiteners"][:, diagonal],
        ]
    else:
        limits.check_alphabet_size(len(arrays["edges"]) + 1)
        positive = [arrays["edges"][1:] > arrays["edges"][:-1]]
    if not all((array > 0).all() for array in positive):
        raise ValueError("its edges do not rise, or a weight or scale is not above zero")
