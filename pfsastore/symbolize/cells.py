"""Symbolizers that cut the range of one channel into cells."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from pfsastore import limits
from pfsastore.arrays import Array, Floats, scratch, spans
from pfsastore.data.dataset import Dataset
from pfsastore.data.symbols import GAP, code_type
from pfsastore.errors import DataError, OptionError
from pfsastore.symbolize.base import Symbolizer

_CACHED = 1 << 16  # values that stay in the processor's cache from one edge to the next
_FEW_EDGES = 24  # up to here, a pass for each edge beats a binary search
SAMPLE = 2_000_000  # values, which place an edge to within a thousandth of the data


def cut(values: Array, edges: Floats) -> Array:
    """The cell of each value, and GAP for NaN. A value on an edge goes to the cell above."""
    codes = scratch(len(values), code_type(len(edges) + 1))
    for start, stop in spans(len(values), _CACHED):
        piece, cells = np.asarray(values[start:stop], np.float64), codes[start:stop]
        if len(edges) > _FEW_EDGES:
            cells[:] = np.searchsorted(edges, piece, "right")
        else:
            cells[:] = 0
            for edge in edges:
                cells += (piece >= edge).view(np.int8)
        cells[np.isnan(piece)] = GAP
    return codes


def equal_frequency_edges(values: Array, k: int) -> Floats:
    """Edges of `k` cells that are as equally filled as ties allow, and never empty.

    Each cell takes an equal share of what the cells below it left. With fewer than `k` distinct
    values, each has its own cell.
    """
    ordered = np.sort(values).astype(np.float64, copy=False)
    places = (ordered[1:] > ordered[:-1]).nonzero()[0] + 1
    if len(places) >= k:
        chosen, starts = list[int](), places.data
        for left in range(k, 1, -1):
            least, taken = (chosen[-1] + 1, starts[chosen[-1]]) if chosen else (0, 0)
            aim = taken + (len(ordered) - taken) // left
            i = min(bisect_left(starts, aim), len(places) - 1)
            if i and aim - starts[i - 1] < starts[i] - aim:
                i -= 1
            chosen.append(min(max(i, least), len(places) - left + 1))
        places = places[chosen]
    below, above = ordered[places - 1], ordered[places]
    return np.maximum(below / 2 + above / 2, np.nextafter(below, np.inf))


def one_channel(values: Array, symbolizer: Symbolizer) -> Array:
    if values.ndim > 1:
        raise DataError(
            f"{type(symbolizer).__name__} takes one channel, and the data has {values.shape[1]}.",
            "Choose one column, or use GmmWindows.",
        )
    return values


def _finite_pieces(values: Array) -> Iterator[Array]:
    pieces = (values[start:stop] for start, stop in spans(len(values)))
    found = False
    for piece in filter(len, (piece[np.isfinite(piece)] for piece in pieces)):
        found = True
        yield piece
    if not found:
        raise DataError("The signal has no values to fit to.", "Give at least one number.")


class Cells(Symbolizer):
    """Symbol i stands for the values from edge i - 1 up to, but not including, edge i."""

    @property
    def edges(self) -> Floats:
        return self._array("edges")

    @property
    def n_symbols(self) -> int:
        return len(self.edges) + 1

    def _codes(self, values: Array) -> Array:
        return cut(one_channel(values, self), self.edges)

    def _meaning(self) -> Any:
        return self.edges.tobytes() if self.fitted else super()._meaning()


class Edges(Cells):
    """Cells between the given `edges`. It needs no fitting.

    >>> Edges([0.70, 0.77]).transform([0.2, 0.75, 0.9]).tolist()
    [0, 1, 2]
    """

    kind = "edges"

    def __init__(self, edges: Iterable[float]) -> None:
        try:
            values = np.array(list(edges), np.float64)
        except (TypeError, ValueError):
            values = np.array(np.nan)
        if values.ndim != 1 or not np.isfinite(values).all() or (np.diff(values) <= 0).any():
            raise OptionError(f"The edges are {edges!r}.", "Give a list of rising numbers.")
        limits.check_alphabet_size(len(values) + 1)
        super().__init__(edges=values.tolist())
        self.arrays = self.with_arrays({"edges": values}).arrays

    def _fit(self, signal: Dataset) -> dict[str, Array]:
        return self.arrays


class _Fitted(Cells):
    def __init__(self, k: int = 4) -> None:
        super().__init__(k=limits.whole("k", k, 1, limits.MAX_SYMBOLS))


class Uniform(_Fitted):
    """`k` cells of equal width over the signal's range. A constant signal has one cell."""

    kind = "uniform"

    def _fit(self, signal: Dataset) -> dict[str, Array]:
        pieces = _finite_pieces(one_channel(signal.values, self))
        ends = [float(end) for piece in pieces for end in (piece.min(), piece.max())]
        low, high = min(ends), max(ends)
        edges = np.unique(2 * np.linspace(low / 2, high / 2, self.params["k"] + 1)[1:-1])
        return {"edges": edges[edges > low]}


class Quantile(_Fitted):
    """`k` cells that are visited equally often: the partition of most entropy.

    Tied values share a cell, so a signal with fewer than `k` distinct values has fewer cells. A
    signal of more than two million samples is fitted on a seeded sample of that size.
    """

    kind = "quantile"

    def _fit(self, signal: Dataset) -> dict[str, Array]:
        values = one_channel(signal.values, self)
        if len(values) > SAMPLE:
            values = values[np.sort(np.random.default_rng(0).integers(len(values), size=SAMPLE))]
        finite = np.concatenate(list(_finite_pieces(values)))
        return {"edges": equal_frequency_edges(finite, self.params["k"])}
