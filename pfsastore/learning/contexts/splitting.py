"""Split the states of a context tree so that every step leaves a valid machine."""

from itertools import pairwise
from typing import Any

import numpy as np

from pfsastore.automaton.machine import Machine
from pfsastore.learning.contexts.context_tree import ContextTree
from pfsastore.lineage.recorder import Move, Recorder


class Splitter:
    """A cut through a context tree that moves down, one split at a time.

    A context may be split only once that context without its newest symbol has been split, since
    otherwise a transition could not tell which of the new states it leads to.
    """

    def __init__(self, tree: ContextTree, split_root: bool) -> None:
        self.tree = tree
        self.state_of = {0: 0}
        """The id of each current state, by its node."""
        self._before = {0: -1}  # each context without its newest symbol, or -1 if it never occurs
        self._inner: dict[int, dict[int, int]] = {}  # split nodes, with their children by symbol
        self._moves: list[Move] = []
        self._next_id = 1
        if split_root and tree.children(0):
            self._next_id = 0
            self._split(0, "", {})
            self._moves.clear()

    def forced_by(self, node: int) -> list[int]:
        """The nodes that must be split before this one, in the order to split them."""
        chain = []
        while (node := self._before[node]) in self.state_of:
            chain.append(node)
        return chain[::-1]

    def split(self, node: int, reason: str, facts: dict[str, Any]) -> None:
        """Split a state, after the splits that it forces."""
        chain = [*self.forced_by(node), node]
        for first, second in pairwise(chain):
            state = self.state_of[second]
            cause = {"forced_by": state, "gain": self.tree.gain(first)}
            self._split(first, f"forced by the split of state {state}", cause)
        self._split(node, reason, facts)

    def _split(self, node: int, reason: str, facts: dict[str, Any]) -> None:
        children = self.tree.by_symbol(node)
        shorter = self._inner.get(self._before[node], {})
        ids = tuple(range(self._next_id, self._next_id + len(children)))
        self._moves.append(Move({self.state_of.pop(node): ids}, reason, facts))
        for state, (symbol, child) in zip(ids, children.items(), strict=True):
            self.state_of[child] = state
            self._before[child] = shorter.get(symbol, -1) if node else 0
        self._inner[node] = children
        self._next_id += len(ids)

    def machine(self) -> Machine:
        nodes, ids = np.array(list(self.state_of.items())).T
        return self.tree.machine(nodes.copy(), np.array(list(self._inner), np.int64), ids)

    def recorder(self, reason: str, n_symbols: int) -> Recorder:
        """The splits so far as a run, on data of `n_symbols`. `reason` is that of its start."""
        recorder = Recorder.grown(self.machine(), self._moves, reason)
        recorder.details["skipped"] = n_symbols - int(recorder.machine.edge_flows.sum())
        return recorder
