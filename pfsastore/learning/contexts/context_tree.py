"""The tree of contexts in some data, whose leaves are the states of a machine."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pfsastore import limits
from pfsastore.arrays import Ints
from pfsastore.automaton.machine import Context, Edges, Machine
from pfsastore.data.alphabet import END
from pfsastore.data.symbols import Symbols
from pfsastore.data.words import Words, end_code, sort_order
from pfsastore.errors import DataError, LimitError
from pfsastore.learning.contexts import context_kernels as kernels
from pfsastore.learning.contexts.context_kernels import (
    BEFORE,
    BEST,
    CAUSE,
    CHILDREN,
    DEPTH,
    FIRST,
    GAIN,
    ID,
    NODES,
    OWN,
    START,
    STOP,
    TOTAL,
    TURN,
)
from pfsastore.learning.description import prices
from pfsastore.lineage.recorder import Move, Recorder

FEW = 0.02
"""The share of the data that may go uncounted for want of a long enough past."""
_MAX_NODES = 4 * limits.MAX_STATES  # a tree also holds its inner nodes, and those on trial


def with_whole_past(words: Words, symbols: Symbols) -> Words:
    """Those whose past is known as far as it goes, or back to the start of a trace."""
    whole = words.rows[:, -1] >= 0
    if symbols.traces:
        whole |= (words.rows[:, 1:] == end_code(symbols)).any(axis=1)
    return words.take(np.flatnonzero(whole))


def apportion(amounts: Ints, weights: Ints) -> Ints:
    """Share each column's amount among the rows, in whole numbers that follow the weights."""
    running = np.cumsum(weights, axis=0)
    shares: Ints = np.rint(running / np.maximum(running[-1], 1) * amounts).astype(np.int64)
    return np.diff(shares, axis=0, prepend=0)


class ContextTree:
    """Nodes are numbered from the root, 0. Children are found when they are first asked for.

    The states are a cut through the tree, which starts at the root and moves down with each split.
    """

    def __init__(self, words: Words, symbols: Symbols) -> None:
        self.alphabet, (n_words, length) = symbols.alphabet, words.rows.shape
        n_symbols, self.max_depth = len(self.alphabet), length - 1
        self.words = words.take(sort_order(words.rows, 1, length, n_symbols))
        room = min(n_words * length, _MAX_NODES) + n_symbols + 2
        self._nodes, self._bits = np.empty((room, 11), np.int64), np.empty((room, 5))
        self._sizes, self._work = np.array([1, 0, 1]), np.zeros(n_symbols, np.int64)
        arrays = *self.words[:2], self._nodes, self._bits, self._work, prices(n_symbols)
        kernels.plant(*arrays)
        self._all = *arrays, self._sizes
        self.total: int = self._nodes.item(0, TOTAL)
        self._unrecorded = 0

    @property
    def size(self) -> int:
        return int(self._sizes[NODES])

    def grow(self, prune: bool) -> None:
        """Find every node; with `prune`, only those of the tree of least description length."""
        _check_room(kernels.grow(*self._all, np.zeros((self.max_depth + 2, 2), np.int64), prune))

    def children(self, node: int) -> range:
        if self._nodes[node, FIRST] < 0:
            _check_room(kernels.expand(*self._all, node))
        first = self._nodes.item(node, FIRST)
        return range(first, first + self._nodes.item(node, CHILDREN))

    def kept(self) -> Ints:
        """The nodes whose splits pay, shorter contexts first."""
        kept = np.flatnonzero(self._bits[: self.size, BEST] < self._bits[: self.size, OWN])
        return kept[np.lexsort((self._nodes[kept, START], self._nodes[kept, DEPTH]))]

    def depth(self) -> int:
        """The length of the longest context that pays."""
        return int(self._nodes[self.kept(), DEPTH].max(initial=-1)) + 1

    def description_length(self) -> float:
        """The bits of the tree that `grow` kept, and of its data."""
        return float(self._bits[0, BEST])

    def gain(self, node: int) -> float:
        """By how much splitting a node lowers the entropy rate."""
        return max(self._bits.item(node, GAIN), 0.0) / self.total if self.children(node) else 0.0

    def state(self, node: int) -> int | None:
        """The id of the state at a node, if the cut passes there."""
        state: int = self._nodes.item(node, ID)
        return state if state >= 0 > self._nodes.item(node, TURN) else None

    def states(self) -> Ints:
        """The nodes of the cut, by rising id."""
        nodes = self._nodes[: self.size]
        states = np.flatnonzero((nodes[:, ID] >= 0) & (nodes[:, TURN] < 0))
        return states[np.argsort(nodes[states, ID])]

    def heaviest(self, n: int) -> list[int]:
        states = self.states()
        return list(states[np.argsort(-self._nodes[states, TOTAL], kind="stable")[:n]].tolist())

    def forced_by(self, node: int) -> list[int]:
        """The nodes that must be split before this one."""
        before = self._nodes.item(node, BEFORE)
        return [*self.forced_by(before), before] if before >= 0 > self._nodes[before, TURN] else []

    def split(self, chosen: Ints) -> None:
        """Split these nodes in turn, each after the splits that it forces."""
        while (unopened := kernels.split(self._nodes, self._sizes, chosen)) >= 0:
            self.children(unopened)
            chosen = chosen[np.argmax(self._nodes[chosen, TURN] < 0) :]

    def start_from_symbols(self) -> None:
        """Let the run start with a state for each symbol, where the data has any past."""
        if self.children(0):
            self._sizes[kernels.IDS], self._unrecorded = 0, 1
            self.split(np.zeros(1, np.int64))

    def recorder(
        self, reason: str, n_symbols: int, why: Callable[[float, float], tuple[str, dict[str, Any]]]
    ) -> Recorder:
        """The splits so far as a run, on data of `n_symbols`. `reason` is that of its start, and
        `why` gives the reason and the facts of a split that was not forced, from its gain and the
        bits of description that the best subtree below it saves."""
        inner, ids, moves = self._inner(), self._nodes[:, ID], []
        inner = inner[np.argsort(self._nodes[inner, TURN])][self._unrecorded :]
        nodes, bits = self._nodes[inner].T, self._bits[inner].T
        causes = np.where(nodes[CAUSE] < 0, -1, ids[np.maximum(nodes[CAUSE], 0)])
        measures = np.maximum(bits[GAIN], 0) / self.total, bits[OWN] - bits[BEST]
        columns = nodes[ID], ids[nodes[FIRST]], nodes[CHILDREN], causes, *measures
        for state, first, n, cause, gain, saving in zip(
            *(c.tolist() for c in columns), strict=True
        ):
            if cause < 0:
                text, facts = why(gain, saving)
            else:
                text, facts = (
                    f"forced by the split of state {cause}",
                    {"forced_by": cause, "gain": gain},
                )
            moves.append(Move({state: tuple(range(first, first + n))}, text, facts))
        recorder = Recorder.grown(self.machine(), moves, reason)
        recorder.details["skipped"] = n_symbols - int(recorder.machine.edge_flows.sum())
        return recorder

    def _inner(self) -> Ints:
        return np.flatnonzero(self._nodes[: self.size, TURN] >= 0)

    def machine(self) -> Machine:
        """The machine of the cut."""
        states = self.states()
        return self._machine(states, self._nodes[states, ID])

    def chain(self) -> Machine:
        """The machine of all the leaves."""
        return self._machine(np.flatnonzero(self._nodes[: self.size, CHILDREN] == 0), None)

    def _machine(self, leaves: Ints, ids: Ints | None) -> Machine:
        limits.check_machine_size(len(leaves), len(self.alphabet))
        cells = self._tally(self._nodes[leaves, START : STOP + 1])
        if cells[2].sum() < (1 - FEW) * self.total:
            self._pad(cells, self._nodes[leaves, START][cells[0]])
        if self.alphabet[-1] is END and cells[1].max() < len(self.alphabet) - 1:
            cells = self._with_ends(cells)
        sources, codes, counts = cells
        row_of, targets = np.full(self.size, -1), np.empty(len(codes), np.int64)
        row_of[leaves] = np.arange(len(leaves))
        kernels.connect(self.words.rows, self._nodes, row_of, leaves[sources], codes, targets)
        edges = Edges.counted(sources, codes, targets, counts)
        return Machine.of_edges(self.alphabet, edges, ids, contexts=self._contexts(leaves))

    def _tally(self, ranges: Ints) -> Ints:
        """Three rows: the number of a range of words, one of its symbols, and how often."""
        room = min(len(self.words.counts), len(ranges) * len(self.alphabet))
        cells = np.empty((3, room), np.int64)
        return cells[:, : kernels.tally(*self.words[:2], self._work, ranges, cells)].copy()

    def _pad(self, cells: Ints, places: Ints) -> None:
        """Give symbols with too short a past to the states that they could have come from.
        `places` is where the words of each cell's state start."""
        inner = self._inner()
        inner = self._nodes[inner[np.argsort(-self._nodes[inner, DEPTH], kind="stable")]]
        owners, codes, amounts = self._tally(
            np.column_stack([inner[:, START], self._nodes[inner[:, FIRST], START]])
        )
        keys = cells[1] * len(self.words.counts) + places
        order = np.argsort(keys)
        wanted = codes * len(self.words.counts) + inner[owners, START : STOP + 1].T
        starts, stops = np.searchsorted(keys[order], wanted)
        kernels.pad(cells[2], order, starts, stops, amounts)

    def _with_ends(self, cells: Ints) -> Ints:
        """Where a gap hides the state before every end, let the heaviest state end the traces."""
        end = len(self.alphabet) - 1
        if not (ends := self.words.counts[self.words.rows[:, 0] == end].sum()):
            raise DataError(
                "Every trace has a missing value too near its end for this depth.",
                "Use a smaller depth, or drop the missing values.",
            )
        row = int(np.bincount(cells[0], cells[2]).argmax())
        return np.insert(
            cells, np.searchsorted(cells[0], row, "right"), [row, end, int(ends)], axis=1
        )

    def _contexts(self, leaves: Ints) -> list[Context]:
        depths = self._nodes[leaves, DEPTH]
        words = self.words.rows[self._nodes[leaves, START], : depths.max() + 1]
        return [
            tuple(word[depth:0:-1])
            for word, depth in zip(words.tolist(), depths.tolist(), strict=True)
        ]


def _check_room(fits: bool) -> None:
    if not fits:
        raise LimitError(
            f"The data has more contexts than the limit of {limits.MAX_STATES:,} states allows.",
            "Use a smaller depth.",
        )
