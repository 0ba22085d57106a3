"""A machine's states in classes, which merges coarsen and `undo` restores."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pfsastore.arrays import Floats, Ints, readonly
from pfsastore.automaton.machine import Edges as MachineEdges
from pfsastore.automaton.machine import Machine
from pfsastore.automaton.metric import WordTree
from pfsastore.automaton.slots import Slots
from pfsastore.learning.description import prices
from pfsastore.learning.merge import closure
from pfsastore.learning.merge.closure import FLOW, PARENT, REMOVED

Pairs = Sequence[tuple[int, int]]


class Edges(NamedTuple):
    """Transitions, grouped by source."""

    sources: Ints
    symbols: Ints
    targets: Ints
    flows: Floats


@dataclass(slots=True)
class Merge:
    """Two classes that were merged, with all that this forced."""

    a: int
    b: int
    why: str
    gap: float
    """The sum of the differences between their probabilities."""
    removed: int
    loss: float
    """Bits of likelihood. Infinite if it joined states that must stay apart."""
    saved: float
    """Bits of description, where the machine has counts."""
    distance: float | None = None
    """The metric d after it, if that was measured."""


class Partition:
    """States are named by their rows in the first machine, and a class by one of its rows."""

    def __init__(self, shape: tuple[int, ...], edges: Edges, counted: bool, apart: Pairs) -> None:
        n, self.n_symbols = shape
        self.counted, self.total, self.size = counted, float(edges.flows.sum()), n
        self.merges: list[Merge] = []
        self._losses = [0.0]
        flows = np.zeros((n + len(edges.flows), 4))
        flows[n:, FLOW] = edges.flows
        self.forest = closure.Forest(
            links=np.zeros((n, 5), np.int64),
            symbols=np.zeros(shape, np.int16),
            cells=np.zeros(shape, np.int32),
            targets=np.concatenate([np.full(n, -1), edges.targets]),
            flows=flows,
            pending=np.empty((len(edges.flows) + 1, 2), np.int64),
            apart=np.array(apart, np.int64).reshape(-1, 2),
            prices=prices(self.n_symbols),
        )
        closure.plant(self.forest, readonly(edges.sources), readonly(edges.symbols))

    @classmethod
    def of(cls, machine: Machine, apart: Pairs = ()) -> Partition:
        """Each state alone. No merge may join the two rows of a pair in `apart`."""
        edges, shape = machine.edges, (machine.n_states, len(machine.alphabet))
        own = Edges(edges.sources, edges.codes, edges.targets, machine.edge_flows)
        return cls(shape, own, edges.counts is not None, apart)

    def quotient(self) -> Partition:
        """The merged machine (Algorithm 3), with each state alone. Its rows stand for `rows()`."""
        apart = self.classes()[self.forest.apart].tolist()
        return Partition((self.size, self.n_symbols), self.edges(), self.counted, apart)

    def machine(self, first: Machine) -> Machine:
        """What the merges make of the `first` machine, which has counts. Only recording them gives
        the states their ids and labels."""
        if not self.merges:
            return first
        sources, codes, targets, flows = self.edges()
        edges = MachineEdges.counted(sources, codes, targets, flows.astype(np.int64))
        rows = zip(self.rows().tolist(), np.bincount(self.classes()).tolist(), strict=True)
        contexts = [first.contexts[row] if size == 1 else None for row, size in rows]
        return Machine.of_edges(first.alphabet, edges.in_order(), contexts=contexts)

    @property
    def loss(self) -> float:
        """The bits of likelihood that all the merges have lost."""
        return self._losses[-1]

    @property
    def unions(self) -> int:
        return len(self.forest.links) - self.size

    def merge(self, a: int, b: int, why: str = "") -> Merge:
        """Merge the classes of two rows, and all that this forces."""
        a, b = self.find(a), self.find(b)
        gap = float(closure.row_distance(self.forest, a, b))
        removed, loss, saved = closure.close(
            self.forest, self.unions, a, b, 0.0, math.inf, 0, self.counted
        )
        merge = Merge(a, b, why, gap, int(removed), float(loss), float(saved))
        self.merges.append(merge)
        self._losses.append(self.loss + merge.loss)
        self.size -= merge.removed
        return merge

    def merge_all(self, pairs: Iterable[Sequence[int]], why: str) -> Partition:
        """Merge each pair of rows that is still apart, and return this partition."""
        for a, b in pairs:
            if self.find(a) != self.find(b):
                self.merge(a, b, why)
        return self

    def undo(self, n_merges: int = 1) -> None:
        """Take back the latest merges."""
        removed = sum(self.merges.pop().removed for _ in range(n_merges))
        del self._losses[len(self.merges) + 1 :]
        self.size += removed
        closure.undo(self.forest, self.unions, removed)

    def try_pairs(self, a: Ints, b: Ints, ceiling: float = math.inf) -> tuple[Ints, Floats]:
        """The states that merging each pair would remove, and the bits that it would lose."""
        removed, losses = np.empty(len(a), np.int64), np.empty(len(a))
        closure.try_pairs(self.forest, self.unions, a, b, ceiling, removed, losses)
        return removed, losses

    def find(self, row: int) -> int:
        """The row that names the class of a row."""
        while (parent := self.forest.links.item(row, PARENT)) != row:
            row = parent
        return int(row)

    def joined(self, start: int, stop: int) -> dict[int, list[int]]:
        """The classes that a range of the unions made, each with those that it was made of."""
        links, groups = self.forest.links, dict[int, list[int]]()
        for gone in links[start:stop, REMOVED].tolist():
            kept = links.item(gone, PARENT)
            groups.setdefault(kept, [kept]).extend(groups.pop(gone, [gone]))
        return groups

    def rows(self) -> Ints:
        """The rows that name a class, rising."""
        parents = self.forest.links[:, PARENT]
        return np.flatnonzero(parents == np.arange(len(parents)))

    def roots(self) -> Ints:
        """`find` for every row."""
        roots = self.forest.links[:, PARENT].copy()
        while ((higher := roots[roots]) != roots).any():
            roots = higher
        return roots

    def classes(self) -> Ints:
        """For every row, the place of its class in `rows()`."""
        roots = self.roots()
        return np.asarray((np.cumsum(roots == np.arange(len(roots))) - 1)[roots])

    def visits(self, rows: Ints | int) -> Floats:
        """The total flow of these classes."""
        return np.asarray(self.forest.flows[rows, FLOW])

    def edges(self) -> Edges:
        """The transitions between the classes, each named by its place in `rows()`."""
        return Edges(*closure.list_edges(self.forest))

    def tables(self) -> tuple[Ints, Floats, Floats]:
        """delta, morph and the stationary vector of the merged machine."""
        (sources, codes, targets, chances, _), stationary = self._chain()
        delta = np.full((self.size, self.n_symbols), -1)
        morph = np.zeros(delta.shape)
        delta[sources, codes], morph[sources, codes] = targets, chances
        return delta, morph, stationary

    def distance(self, words: WordTree, most: float = 2.0) -> float:
        """d from these words to the merged machine. It stops adding up at `most`."""
        return float(words.walked(*self.laid_out(), most))

    def laid_out(self) -> tuple[Slots, Floats]:
        """The transitions and the stationary vector of the merged machine."""
        edges, stationary = self._chain()
        return Slots.of(edges, self.n_symbols), stationary

    def _chain(self) -> tuple[MachineEdges, Floats]:
        sources, codes, targets, flows = self.edges()
        visits = np.bincount(sources, flows)
        chances = flows / np.maximum(visits, 1e-300)[sources]
        return MachineEdges(sources, codes, targets, chances, None), visits / self.total
