"""Cells chosen by symbolic false nearest neighbours (Kennel and Buhl)."""

import numpy as np

from pfsastore import limits, progress
from pfsastore.arrays import Array, Floats, Ints
from pfsastore.data.dataset import Dataset
from pfsastore.symbolize.cells import Cells, equal_frequency_edges, one_channel
from pfsastore.symbolize.windows import Intervals, magnitude

MAX_CELLS = 16
MAX_DIMENSION = 16
_SAMPLE = 10_000  # points, all of which are sorted for each edge that is tried
_KEY_BITS = 40  # of symbols around a point; a float holds so many exactly
_CANDIDATES = 512  # places for an edge, some twenty sampled points apart
_COARSE = 32  # places tried first: near the root of all, for the fewest trials
_SWEEPS = 4  # bounds the time; the search ends sooner if no edge moves


class Sfnn(Cells):
    """`k` cells such that points with nearly the same symbolic past and future are also close.

    Closeness is measured among delay vectors of `dimension` samples. For a deterministic signal
    this approaches a generating partition, whose symbols keep all of its entropy rate. Only
    fitting looks at a point's future: a symbol is the cell of its own sample.
    """

    kind = "sfnn"

    def __init__(self, k: int = 2, dimension: int = 2) -> None:
        super().__init__(
            k=limits.whole("k", k, 2, MAX_CELLS),
            dimension=limits.whole("dimension", dimension, 1, MAX_DIMENSION),
        )

    def _fit(self, signal: Dataset) -> dict[str, Array]:
        one_channel(signal.values, self)
        k, dimension = self.params["k"], self.params["dimension"]
        reach = max(int(_KEY_BITS / np.log2(k)) // 2 + 1, dimension)
        windows = Intervals.of(signal).windows(2 * reach, _SAMPLE)[..., 0]
        candidates = equal_frequency_edges(windows.ravel(), _CANDIDATES)
        if len(candidates) < k:
            return {"edges": candidates}
        # Shuffled, so that points with equal symbols are not paired by their closeness in time.
        windows = np.random.default_rng(0).permutation(windows)
        neighbours = _Neighbours(windows, candidates, k, dimension)
        with progress.task("Placing the edges"):
            return {"edges": candidates[_descend(neighbours, len(candidates), k)]}


class _Neighbours:
    """Points in the middle of their windows, and how far apart a partition's neighbours lie."""

    def __init__(self, windows: Floats, candidates: Floats, k: int, dimension: int) -> None:
        middle, n_digits = windows.shape[1] // 2, int(_KEY_BITS / np.log2(k))
        turns = np.arange(n_digits)
        outwards = middle + np.where(turns % 2, -(turns + 1) // 2, turns // 2)
        self._ranks = np.searchsorted(candidates, windows[:, outwards], "right").astype(np.int16)
        self._digits = float(k) ** turns[::-1]
        points = windows[:, middle - dimension + 1 : middle + 1]
        self._points = points / magnitude(points).max()

    def share(self, edge: int) -> Floats:
        """What one edge adds to each point's key: its symbols, nearest in time first, as digits."""
        return (self._ranks > edge) @ self._digits

    def falseness(self, keys: Floats) -> float:
        """The mean distance between points that are next to each other by their keys."""
        steps = np.diff(self._points[np.argsort(keys, kind="stable")], axis=0)
        return float(np.linalg.norm(steps, axis=1).sum() / max(len(steps), 1))


def _descend(neighbours: _Neighbours, n_candidates: int, k: int) -> Ints:
    """Move one edge at a time to its best place, on a coarse grid and then around the best."""
    edges = (np.arange(1, k) * (n_candidates + 1) // k - 1).tolist()
    step = max(n_candidates // _COARSE, 1)
    for _ in range(_SWEEPS):
        before = list(edges)
        for i in range(k - 1):
            others = edges[:i] + edges[i + 1 :]
            keys = sum(map(neighbours.share, others), np.zeros(1))
            edges[i] = _best(neighbours, keys, {edges[i], *range(0, n_candidates, step)}, others)
            near = range(max(edges[i] - step + 1, 0), min(edges[i] + step, n_candidates))
            edges[i] = _best(neighbours, keys, set(near), others)
        if edges == before or k == 2:
            break
    return np.sort(edges)


def _best(neighbours: _Neighbours, keys: Floats, places: set[int], taken: list[int]) -> int:
    free = sorted(places.difference(taken))
    return min(free, key=lambda edge: neighbours.falseness(keys + neighbours.share(edge)))
