"""What each cell's symbol means in the signal's own units."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pfsastore.arrays import Array, Floats
from pfsastore.data.dataset import Dataset
from pfsastore.errors import OptionError
from pfsastore.symbolize.cells import Cells
from pfsastore.symbolize.windows import finite

if TYPE_CHECKING:
    from pfsastore.model.model import Model

_SHARES = np.array([0, 0.01, 0.05, 0.15, 0.3, 0.5, 0.7, 0.85, 0.95, 0.99, 1])
_SAMPLE = 4096  # values, which leave each of four cells ten beyond its last percentile


def measure_levels(model: Model, dataset: Dataset) -> dict[str, Any]:
    """The mean and some quantiles of the values in each cell, from a seeded sample.

    A cell that the sample misses is spread evenly between its edges; an outer one sits on its edge.
    """
    if not isinstance(model.symbolizer, Cells) or model.mode == "traces":
        return {}
    edges, values = model.symbolizer.edges, _sample(dataset, model.symbolizer.stride)
    if not len(values):
        return {}
    bounds = np.concatenate([[0], np.searchsorted(values, edges), [len(values)]])
    sizes = np.diff(bounds)
    ranks = bounds[:-1, None] + _SHARES * (sizes[:, None] - 1)
    quantiles = np.interp(ranks, np.arange(len(values)), values)
    cells = np.repeat(np.arange(len(sizes)), sizes)
    means = np.bincount(cells, values / sizes[cells], len(sizes))
    for cell in np.flatnonzero(sizes == 0).tolist():
        low, high = edges[max(cell - 1, 0)], edges[min(cell, len(edges) - 1)]
        means[cell], quantiles[cell] = low / 2 + high / 2, low * (1 - _SHARES) + high * _SHARES
    levels = {"shares": _SHARES, "means": means + 0.0, "quantiles": quantiles + 0.0}
    return {"levels": {name: array.tolist() for name, array in levels.items()}}


def _sample(dataset: Dataset, segment: int) -> Array:
    """Finite values in order; with `segment` above one, means of that many samples."""
    n, size = len(dataset.values) // segment, max(_SAMPLE // segment, 512)
    places = np.arange(n) if n <= size else np.sort(np.random.default_rng(0).integers(n, size=size))
    places = places * segment + np.arange(segment)[:, None]
    values = np.asarray(dataset.values[places], np.float64)
    if dataset.missing is not None:
        values[dataset.missing[places]] = np.nan
    means = (finite(values) / segment).sum(axis=0)
    return np.sort(means[~np.isnan(means)])


class Levels(NamedTuple):
    """The distribution of the signal's value within the cell of each symbol."""

    shares: Floats
    means: Floats
    quantiles: Floats

    @classmethod
    def of(cls, model: Model) -> Levels:
        if not isinstance(model.symbolizer, Cells) or model.mode == "traces":
            raise OptionError(
                "This model's symbols are not cells of a stream's values, so they have no units.",
                "Learn with a bank, or with Quantile, Uniform, Edges, Sax or Sfnn.",
            )
        if "levels" not in model.calibration:
            raise OptionError(
                "This model has not seen the values in its cells.", "Learn it from the signal."
            )
        return cls(*(np.array(model.calibration["levels"][name]) for name in cls._fields))

    def quantile(self, chances: Floats, share: float) -> Floats:
        """For each row of probabilities of the cells, the value with this share below it."""
        reached = np.cumsum(chances, axis=1)
        aim = np.maximum(share * reached[:, -1], 1e-300)
        steps, cells = np.arange(len(chances)), (reached >= aim[:, None]).argmax(axis=1)
        within = 1 - (reached[steps, cells] - aim) / chances[steps, cells]
        knots = 2 * np.arange(len(self.means))[:, None] + self.shares  # the cells, set apart
        return np.asarray(np.interp(2 * cells + within.clip(0, 1), knots.flat, self.quantiles.flat))
