"""Cells chosen by symbolic false nearest neighbours (Kennel and Buhl)."""

from collections.abc import Iterable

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
        n_digits = int(_KEY_BITS / np.log2(k))
        reach = max(n_digits // 2 + 1, dimension)
        windows = Intervals.of(signal).windows(2 * reach, _SAMPLE)[..., 0]
        candidates = equal_frequency_edges(windows.ravel(), _CANDIDATES)
        if len(candidates) < k:
            return {"edges": candidates}
        # Shuffled, so that points with equal symbols are not paired by their closeness in time.
        windows = np.random.default_rng(0).permutation(windows)
        points = windows[:, reach - dimension + 1 : reach + 1]
        turns = np.arange(n_digits)
        outwards = reach + np.where(turns % 2, -(turns + 1) // 2, turns // 2)
        ranks = np.searchsorted(candidates, windows[:, outwards], "right").astype(np.int16)
        chosen = _descend(points / magnitude(points).max(), ranks, len(candidates), k)
        return {"edges": candidates[chosen]}


def _descend(points: Floats, ranks: Array, n_candidates: int, k: int) -> Ints:
    """Move one edge at a time to its best place, on a coarse grid and then around the best.

    `ranks` places each point's neighbours in time, nearest first, among the candidates. Their
    symbols are the digits of the point's key, and points with adjacent keys should be close.
    """
    digits = float(k) ** np.arange(ranks.shape[1])[::-1]

    def best(places: Iterable[int], others: list[int]) -> int:
        keys = sum((ranks > edge) @ digits for edge in others)

        def falseness(edge: int) -> float:
            order = np.argsort(keys + (ranks > edge) @ digits, kind="stable")
            return float(np.linalg.norm(np.diff(points[order], axis=0), axis=1).sum())

        return min(sorted(set(places).difference(others)), key=falseness)

    edges = (np.arange(1, k) * (n_candidates + 1) // k - 1).tolist()
    step = max(n_candidates // _COARSE, 1)
    with progress.task("Placing the edges", _SWEEPS * (k - 1)) as advance:
        for _ in range(_SWEEPS):
            before = list(edges)
            for i in range(k - 1):
                others = edges[:i] + edges[i + 1 :]
                near = best([edges[i], *range(0, n_candidates, step)], others)
                edges[i] = best(range(n_candidates)[max(near - step + 1, 0) : near + step], others)
                advance(1)
            if edges == before or k == 2:
                break
    return np.sort(edges)
