"""Try merges on a machine, measure them, and keep or undo them. Every merge rule builds on this."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

import numpy as np

from pfsastore.arrays import Floats, Ints
from pfsastore.automaton.machine import Machine
from pfsastore.automaton.metric import LENGTH, WordTree
from pfsastore.data.symbols import Symbols
from pfsastore.errors import OptionError
from pfsastore.learning import closure
from pfsastore.lineage.recorder import Move, Recorder

_NOTED_WORDS = 100_000


class Yardstick:
    """What d is measured against: the `data`, or the machine at the `start` of merging."""

    def __init__(self, against: str, words: Callable[[], WordTree]) -> None:
        self.against, self._words = against, words

    @classmethod
    def of_data(cls, symbols: Symbols) -> Yardstick:
        return cls("data", lambda: WordTree.of_data(symbols))

    @classmethod
    def of_start(cls, machine: Machine) -> Yardstick:
        return cls("start", lambda: WordTree.of_machine(machine))

    @cached_property
    def words(self) -> WordTree:
        return self._words()

    def noting(self) -> Yardstick:
        """For merges that only note d: if there are very many words, the shorter ones alone."""
        return Yardstick(self.against, lambda: self.words.shortened(_NOTED_WORDS))


class Merger:
    """Merges of the recorder's machine. States are named by their rows in that machine.

    `attempt` starts a trial, which `undo` or `keep` ends. `finish` records the kept ones.
    """

    def __init__(self, recorder: Recorder, yardstick: Yardstick | None) -> None:
        self.recorder, self.yardstick = recorder, yardstick
        self.start = machine = recorder.machine
        n, n_symbols = machine.delta.shape
        self.flows = np.zeros((2 * n, n_symbols + 1))
        self.flows[:n, :-1], self.flows[:n, -1] = machine.flows, machine.flows.sum(axis=1)
        self.links = np.ones((2 * n, 2), np.int64)
        self.links[:n, 0] = np.arange(n)
        self._delta = np.concatenate([machine.delta, machine.delta])
        pending = np.empty((np.count_nonzero(machine.delta >= 0) + 1, 2), np.int64)
        self.arrays: tuple[Any, ...] = self.flows, self._delta, self.links, pending
        self.state_of = dict(enumerate(machine.state_ids))
        """The id of each current state, by its row."""
        self.unions, self.loss = 0, 0.0
        """The states that the trial removes, and the likelihood that it loses, in bits."""
        self._pair = 0, 0
        self._moves: list[Move] = []
        self._next_id = recorder.next_id
        self._row_of = np.empty(n, np.int64)
        self._merged = np.empty((n, n_symbols), np.int64), np.empty((n, n_symbols)), np.empty(n)

    @cached_property
    def _words(self) -> WordTree:
        assert self.yardstick is not None
        return self.yardstick.words.recoded(self.start.alphabet)

    def find(self, row: int) -> int:
        """The row of the current state into which a row has been merged."""
        return closure.find(self.links, row)

    def attempt(self, a: int, b: int) -> None:
        """Merge two current states, and all that this forces."""
        self._pair = a, b
        self.unions, self.loss = closure.close(*self.arrays, a, b, np.inf, 1, -1)

    def undo(self) -> None:
        closure.undo(self.flows, self._delta, self.links, self.unions)
        self.unions = 0

    def tables(self) -> tuple[Ints, Floats, Floats]:
        """delta, morph and the stationary vector, with the trial. The next call overwrites them."""
        delta, morph, shares = self._merged
        size = closure.quotient(self.flows, self._delta, self.links, self._row_of, *self._merged)
        return delta[:size], morph[:size], shares[:size]

    def distance(self, most: float = 2.0) -> float:
        """d with the trial. It stops adding up at `most`."""
        return self._words.excess(*self.tables(), most)

    def pair(self) -> str:
        """The trial's two states, for a reason."""
        return "states {} and {}".format(*sorted(self.state_of[row] for row in self._pair))

    def keep(self, why: str, distance: float | None = None, **facts: Any) -> dict[int, list[int]]:
        """Make the trial a step. Returns the rows of each new state, by the row that it takes."""
        n = self.start.n_states
        groups: dict[int, list[int]] = {}
        log = self.links[n : n + self.unions].tolist()
        for kept, gone in log:
            groups.setdefault(kept, [kept]).extend(groups.pop(gone, [gone]))
        a, b = self.flows[n, :-1], self.flows[log[0][1], :-1]  # the pair's rows before the trial
        facts = {
            "pair": sorted(self.state_of[row] for row in self._pair),
            "row_distance": facts.pop("row_distance", None),
            "forced": self.unions - 1,
            **facts,
        }
        if facts["row_distance"] is None:
            facts["row_distance"] = float(np.abs(a / (a.sum() or 1) - b / (b.sum() or 1)).sum())
        reason = f"{self.pair()} {why}" + f"; forces {self.unions - 1} more" * (self.unions > 1)
        against = None
        if self.yardstick is not None:
            distance, against = (
                self.distance() if distance is None else distance,
                self.yardstick.against,
            )
            if self._words.length < LENGTH:
                facts["word_length"] = self._words.length
        fine = {
            root: sorted(self.state_of.pop(row) for row in rows) for root, rows in groups.items()
        }
        roots = sorted(groups, key=fine.__getitem__)
        for root in roots:
            self.state_of[root], self._next_id = self._next_id, self._next_id + 1
        classes: dict[int | None, tuple[int, ...]] = {
            self.state_of[r]: tuple(fine[r]) for r in roots
        }
        self._moves.append(Move(classes, reason, facts, distance, against))
        self.unions = 0
        return {root: groups[root] for root in roots}

    def finish(self, stop_reason: str | None = None) -> None:
        self.recorder.merge(self._moves)
        if stop_reason is not None:
            self.recorder.stop_reason = stop_reason

    def require(self, max_states: int | None, obstacle: str) -> None:
        """Refuse to end above `max_states`."""
        if max_states is not None and len(self.state_of) > max_states:
            raise OptionError(
                f"max_states {max_states} cannot be met: at {len(self.state_of)} states, {obstacle}.",
                "Raise max_states or eta, or leave one of them out.",
            )


def merge_pairs(
    recorder: Recorder, yardstick: Yardstick, pairs: Iterable[tuple[int, int]], why: str
) -> None:
    """Merge pairs of rows of the recorder's machine, one step for each that is still apart."""
    merger = Merger(recorder, yardstick.noting())
    for a, b in pairs:
        a, b = merger.find(a), merger.find(b)
        if a != b:
            merger.attempt(a, b)
            merger.keep(why)
    merger.finish()
