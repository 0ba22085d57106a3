"""The tree of contexts in some data, whose leaves are the states of a machine."""

import numpy as np

from pfsastore import limits
from pfsastore.arrays import Array, Ints
from pfsastore.automaton.machine import Context, Edges, Machine
from pfsastore.data.alphabet import END
from pfsastore.data.symbols import Symbols
from pfsastore.data.words import Words, end_code
from pfsastore.errors import DataError, LimitError
from pfsastore.learning.contexts import context_kernels as kernels
from pfsastore.learning.contexts.context_kernels import (
    CHILDREN,
    DEPTH,
    FIRST,
    OWN,
    START,
    STOP,
    SYMBOL,
)
from pfsastore.learning.description import prices

FEW = 0.02
"""The share of the data that may go uncounted for want of a long enough past."""
_MAX_NODES = 4 * limits.MAX_STATES  # a tree also holds its inner nodes, and those on trial


def has_whole_past(rows: Array, symbols: Symbols) -> Array:
    """Whether each word's past is known as far as it goes, or back to the start of a trace."""
    whole: Array = rows[:, -1] >= 0
    return whole | (rows[:, 1:] == end_code(symbols)).any(axis=1) if symbols.traces else whole


def with_whole_past(words: Words, symbols: Symbols) -> Words:
    whole = has_whole_past(words.rows, symbols)
    return Words(words.rows[whole], words.counts[whole], words.keys[whole])


def apportion(amounts: Ints, weights: Ints) -> Ints:
    """Share each column's amount among the rows, in whole numbers that follow the weights."""
    running = np.cumsum(weights, axis=0)
    shares: Ints = np.rint(running / np.maximum(running[-1], 1) * amounts).astype(np.int64)
    return np.diff(shares, axis=0, prepend=0)


class ContextTree:
    """Nodes are numbered from the root, 0. Children are found when they are first asked for."""

    def __init__(self, words: Words, symbols: Symbols) -> None:
        self.alphabet, self.words = symbols.alphabet, words
        n_words, length = words.rows.shape
        n_symbols = len(self.alphabet)
        room = min(n_words * length, _MAX_NODES) + n_symbols + 2
        self.nodes, self.bits = np.empty((room, 7), np.int64), np.empty((room, 5))
        self.size, self.max_depth = 1, length - 1
        self.inner: set[int] = set()
        """The nodes that `grow` split."""
        self._order = np.empty((2, n_words), np.int64)
        self._order[0] = np.arange(n_words)
        self._shared = words.rows, words.counts, self._order, self.nodes, self.bits
        work, table = np.zeros((3, n_symbols + 1), np.int64), prices(n_symbols)
        self._tools = end_code(symbols), work, table
        own, loss, self.total = kernels.price(*self._shared[:3], 0, n_words, work, table)
        self.nodes[0], self.bits[0] = (0, n_words, 0, -1, -1, 0, self.total), (own, own, 0, 0, loss)

    def grow(self, prune: bool) -> None:
        """Find every node; with `prune`, only those of the tree of least description length."""
        path = np.zeros((self.max_depth + 2, 2), np.int64)
        self.size = int(kernels.grow(*self._shared, *self._tools, path, prune))
        if self.size < 0:
            raise _too_many()
        self.inner = set(np.flatnonzero(self.nodes[: self.size, CHILDREN]).tolist())

    def children(self, node: int) -> range:
        if self.nodes[node, FIRST] < 0:
            if self.size + len(self.alphabet) > len(self.nodes):
                raise _too_many()
            self.size = kernels.expand(*self._shared, self.size, node, *self._tools)
        first = self.nodes.item(node, FIRST)
        return range(first, first + self.nodes.item(node, CHILDREN))

    def by_symbol(self, node: int) -> dict[int, int]:
        """A node's children, by the older symbol that each adds to its context."""
        children = self.children(node)
        symbols = self.nodes[children.start : children.stop, SYMBOL].tolist()
        return dict(zip(symbols, children, strict=True))

    def leaves(self) -> Ints:
        return np.flatnonzero(self.nodes[: self.size, CHILDREN] == 0)

    def heaviest(self, nodes: list[int], n: int) -> list[int]:
        order = np.argsort(-self.nodes[nodes, kernels.TOTAL], kind="stable")
        return [nodes[i] for i in order[:n]]

    def depth(self) -> int:
        """The length of the longest context that `grow` kept."""
        return int(self.nodes[list(self.inner), DEPTH].max(initial=-1)) + 1

    def description_length(self) -> float:
        """The bits of the tree that `grow` kept, and of its data."""
        return float(self.bits.item(0, kernels.BEST))

    def saving(self, node: int) -> float:
        """The bits of description that the best subtree below a node saves."""
        return float(self.bits.item(node, OWN) - self.bits.item(node, kernels.BEST))

    def gain(self, node: int) -> float:
        """By how much splitting a node lowers the entropy rate."""
        return (
            max(self.bits.item(node, kernels.GAIN), 0.0) / self.total
            if self.children(node)
            else 0.0
        )

    def machine(self, leaves: Ints, inner: Ints, state_ids: Ints | None = None) -> Machine:
        """The machine whose states are these leaves. `inner` are the nodes above them."""
        limits.check_machine_size(len(leaves), len(self.alphabet))
        counts = self._tally(self.nodes[leaves, START], self.nodes[leaves, STOP])
        if counts.sum() < (1 - FEW) * self.total:
            self._pad(counts, leaves, inner)
        if self.alphabet[-1] is END and not counts[:, -1].any():
            self._place_ends(counts)
        row_of = np.full(self.size, -1)
        row_of[leaves] = np.arange(len(leaves))
        delta = np.where(counts > 0, 0, -1)
        kernels.connect(self.words.rows, self._order, self.nodes, row_of, leaves, delta)
        cells = np.flatnonzero(counts)
        edges = Edges.counted(
            *np.divmod(cells, counts.shape[1]), delta.take(cells), counts.take(cells)
        )
        contexts = self._contexts(leaves)
        return Machine.of_edges(self.alphabet, edges, state_ids=state_ids, contexts=contexts)

    def _tally(self, start: Array, stop: Array) -> Ints:
        totals = np.zeros((len(start), len(self.alphabet)), np.int64)
        kernels.tally(self.words.rows, self.words.counts, self._order, start, stop, totals)
        return totals

    def _pad(self, counts: Ints, leaves: Ints, inner: Ints) -> None:
        """Give symbols with too short a past to the states that they could have come from."""
        by_place = np.argsort(self.nodes[leaves, START])
        places = self.nodes[leaves[by_place], START]
        short = self._tally(self.nodes[inner, START], self.nodes[self.nodes[inner, FIRST], START])
        for i in np.argsort(-self.nodes[inner, DEPTH], kind="stable"):
            if short[i].any():
                below = by_place[
                    slice(*np.searchsorted(places, self.nodes[inner[i], [START, STOP]]))
                ]
                counts[below] += apportion(short[i], counts[below])

    def _place_ends(self, counts: Ints) -> None:
        """Where a gap hides the state before every end, let the heaviest state end the traces."""
        ends = self.words.counts[self.words.rows[:, 0] == len(self.alphabet) - 1].sum()
        if not ends:
            raise DataError(
                "Every trace has a missing value too near its end for this depth.",
                "Use a smaller depth, or drop the missing values.",
            )
        counts[counts.sum(axis=1).argmax(), -1] = ends

    def _contexts(self, leaves: Ints) -> list[Context]:
        depths = self.nodes[leaves, DEPTH]
        words = self.words.rows[self._order[0, self.nodes[leaves, START]], : depths.max() + 1]
        return [
            tuple(word[depth:0:-1])
            for word, depth in zip(words.tolist(), depths.tolist(), strict=True)
        ]


def _too_many() -> LimitError:
    return LimitError(
        f"The data has more contexts than the limit of {limits.MAX_STATES:,} states allows.",
        "Use a smaller depth.",
    )
