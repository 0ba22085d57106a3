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
from pfsastore.errors import OptionError, option
from pfsastore.learning.merge import closure
from pfsastore.lineage.recorder import Move, Recorder

_NOTING = 10_000_000  # about the most steps of work that noting d may take over a run, times a log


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
        self.arrays = self.flows, self._delta, self.links, pending
        self.state_of = dict(enumerate(machine.state_ids))
        """The id of each current state, by its row."""
        self.unions, self.loss = 0, 0.0
        """The states that the trial removes, and the likelihood that it loses, in bits."""
        self._pair = 0, 0
        self._moves: list[Move] = []
        self._next_id = recorder.next_id
        self._shortened: dict[int, WordTree] = {}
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

    def check(self, eta: float | None, quickly: bool) -> tuple[float | None, str]:
        """d with the trial if there is an `eta`, and what is wrong if d reaches it.

        With `quickly`, a d that is too large is not added up to its end.
        """
        if eta is None:
            return None, ""
        distance = self.distance(eta if quickly else 2.0)
        return distance, f"would give d = {distance:.3g}, and eta is {eta:g}" * (distance >= eta)

    def _note(self) -> tuple[float, int]:
        """d where it decides nothing, and the word length that it reached.

        In the middle of a long run on a large machine, d would cost far more than the merging, so
        it takes shorter words there. No merge changes the frequencies of single symbols.
        """
        length, cells = self._words.length, len(self.state_of) * len(self.start.alphabet)
        allowed = _NOTING / min(len(self.state_of), len(self._moves) + 1)
        while length > 1 and self._n_words[length] + length * cells > allowed:
            length -= 1
        if length == 1:
            return self._of_symbols, 1
        if length not in self._shortened:
            self._shortened[length] = self._words.shortened(length)
        return self._shortened[length].excess(*self.tables()), length

    @cached_property
    def _n_words(self) -> list[int]:
        return list(np.cumsum(np.bincount(self._words.lengths)).tolist())

    @cached_property
    def _of_symbols(self) -> float:
        return float(self._words.shortened(1).distance(self.start))

    def pair(self) -> str:
        """The trial's two states, for a reason."""
        return "states {} and {}".format(*sorted(self.state_of[row] for row in self._pair))

    def keep(
        self,
        why: str,
        distance: float | None = None,
        row_distance: float | None = None,
        **facts: Any,
    ) -> dict[int, list[int]]:
        """Make the trial a step. Returns the rows of each new state, by the row that it takes."""
        n = self.start.n_states
        groups: dict[int, list[int]] = {}
        log = self.links[n : n + self.unions].tolist()
        for kept, gone in log:
            groups.setdefault(kept, [kept]).extend(groups.pop(gone, [gone]))
        if row_distance is None:
            a, b = self.flows[n, :-1], self.flows[log[0][1], :-1]  # the pair before the trial
            row_distance = round(float(np.abs(a / (a.sum() or 1) - b / (b.sum() or 1)).sum()), 12)
        facts = {
            "pair": sorted(self.state_of[row] for row in self._pair),
            "row_distance": row_distance,
            "forced": self.unions - 1,
            **facts,
        }
        reason = f"{self.pair()} {why}" + f"; forces {self.unions - 1} more" * (self.unions > 1)
        against = None if self.yardstick is None else self.yardstick.against
        if against is not None:
            distance, length = self._note() if distance is None else (distance, self._words.length)
            if length < LENGTH:
                facts["word_length"] = length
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
        """Record the kept merges. The last always has d in full."""
        if self._moves and "word_length" in (facts := dict(self._moves[-1].facts)):
            facts["word_length"] = self._words.length
            if self._words.length == LENGTH:
                del facts["word_length"]
            self._moves[-1] = self._moves[-1]._replace(facts=facts, distance=self.distance())
        self.recorder.merge(self._moves)
        if stop_reason is not None:
            self.recorder.stop_reason = stop_reason

    def require(self, max_states: int | None, obstacle: str) -> None:
        """Refuse to end above `max_states`."""
        if max_states is not None and len(self.state_of) > max_states:
            raise OptionError(
                (
                    option("max_states")
                    + f" {max_states} cannot be met: at {len(self.state_of)}, {obstacle}."
                ),
                (
                    "Raise "
                    + option("max_states")
                    + " or "
                    + option("eta")
                    + ", or leave one of them out."
                ),
            )


def merge_pairs(
    recorder: Recorder, yardstick: Yardstick, pairs: Iterable[tuple[int, int]], why: str
) -> None:
    """Merge pairs of rows of the recorder's machine, one step for each that is still apart."""
    merger = Merger(recorder, yardstick)
    for a, b in pairs:
        a, b = merger.find(a), merger.find(b)
        if a != b:
            merger.attempt(a, b)
            merger.keep(why)
    merger.finish()
