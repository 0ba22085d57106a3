"""Measure merges by the metric d, and record them as steps. Every merge rule builds on this."""

from __future__ import annotations

import math
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np

from pfsastore import progress
from pfsastore.automaton.machine import Machine
from pfsastore.automaton.metric import LENGTH, WordTree, affordable_length
from pfsastore.data.symbols import Symbols
from pfsastore.errors import OptionError, option
from pfsastore.learning.merge.partition import Merge, Partition
from pfsastore.lineage.recorder import Move, Recorder, words_of

_DEAR = 200_000  # words and cells, from which measuring d takes a thousand times as long as a merge
_PINSKER = 0.8  # the sum over lengths l of sqrt(l ln(2) / 2) / 2^l


class Reference:
    """What d is measured against: some data, or the machine at the start of merging."""

    def __init__(self, source: Symbols | Machine) -> None:
        self.source = source
        self.against = "start" if isinstance(source, Machine) else "data"

    @cached_property
    def words(self) -> WordTree:
        return words_of(self.source)


class Tolerance:
    """The rule that no merge of `machine` may take d to `eta`. Without `eta` it allows all."""

    def __init__(self, machine: Machine, reference: Reference | None, eta: float | None) -> None:
        self.eta, self._reference, self._alphabet = eta, reference, machine.alphabet
        self._passed: tuple[int, Merge, float] | None = None
        """The last merge measured within `eta`: its place, itself, and the loss up to it."""

    @cached_property
    def words(self) -> WordTree:
        assert self._reference is not None
        return self._reference.words.recoded(self._alphabet)

    def distance(self, partition: Partition, most: float = 2.0) -> float:
        """d of the merged machine. It stops adding up at `most`."""
        return float(self.words.excess(*partition.tables(), most))

    def objection(self, partition: Partition, brief: bool = False) -> str:
        """What is wrong with the latest merge, if anything. A `brief` one may understate d."""
        merge = partition.merges[-1]
        if merge.loss == math.inf:
            return "would join states that are to be kept apart"
        if self.eta is None or self._bound(partition) < self.eta:
            return ""
        merge.distance = d = self.distance(partition, self.eta if brief else 2.0)
        if d >= self.eta:
            return f"would give d = {d:.3g}, and eta is {self.eta:g}"
        self._passed = len(partition.merges) - 1, merge, partition.loss
        return ""

    def _bound(self, partition: Partition) -> float:
        """The most that d can be, where measuring it is dear.

        The likelihood lost since d was last measured is the divergence between the two machines,
        so by Pinsker's inequality it bounds the distance between their words of each length.
        """
        work = len(self.words.lengths) + partition.size * partition.n_symbols
        if self._passed is None or work < _DEAR:
            return math.inf
        place, merge, loss = self._passed
        if place >= len(partition.merges) or partition.merges[place] is not merge:
            return math.inf
        assert merge.distance is not None
        return merge.distance + _PINSKER * math.sqrt((partition.loss - loss) / partition.total)


class Merger:
    """Writes down merges of a recorder's machine, each with its classes, its evidence and d."""

    def __init__(self, recorder: Recorder, reference: Reference | None) -> None:
        self._recorder, self._reference = recorder, reference
        self._tolerance = Tolerance(recorder.machine, reference, None)
        self._partition = Partition.of(recorder.machine)
        self._state_of = list(recorder.machine.state_ids)
        self._next_id = recorder.next_id
        self._moves: list[Move] = []
        self._shortened: dict[int, WordTree] = {}

    def add(self, a: int, b: int, why: str, distance: float | None = None) -> None:
        """Merge two rows of the first machine as one step, unless they are one state already."""
        partition = self._partition
        a, b = partition.find(a), partition.find(b)
        if a == b:
            return
        pair = sorted([self._state_of[a], self._state_of[b]])
        gap = round(partition.row_distance(a, b), 12)
        merge = partition.merge(a, b, priced=partition.counted)
        loss = merge.loss / partition.total
        facts = {"pair": pair, "row_distance": gap, "forced": merge.removed - 1}
        facts["loss"] = round(loss, 10)
        reason = f"states {pair[0]} and {pair[1]} {why}: their rows are {gap:.3g} apart, and "
        reason += f"merging them loses {loss:.3g} bits a symbol"
        if merge.saved > 0:
            reason += f" but shortens the description by {merge.saved:,.1f} bits"
        if merge.removed > 1:
            reason += f"; forces {merge.removed - 1} more"
        move = Move(self._classes(), reason, facts)
        self._moves.append(move if self._reference is None else self._measured(move, distance))

    def _classes(self) -> dict[int | None, tuple[int, ...]]:
        """Give the states that the latest merge made their ids."""
        groups = self._partition.joined().items()
        classes: dict[int | None, tuple[int, ...]] = {}
        for fine, root in sorted(
            (sorted(self._state_of[r] for r in rows), k) for k, rows in groups
        ):
            classes[self._next_id], self._state_of[root] = tuple(fine), self._next_id
            self._next_id += 1
        return classes

    def _measured(self, move: Move, distance: float | None, length: int | None = None) -> Move:
        """The move with its d. Unless that is known, it is summed over words up to `length`."""
        assert self._reference is not None
        words = self._tolerance.words
        length = words.length if distance is not None else length or self._affordable_length()
        if distance is None and length == 1:  # no merge changes the frequencies of single symbols
            distance = self._of_symbols
        elif distance is None:
            if length not in self._shortened:
                self._shortened[length] = words.shortened(length)
            distance = float(self._shortened[length].excess(*self._partition.tables()))
        facts: dict[str, Any] = {**move.facts, "word_length": length}
        if length == LENGTH:
            del facts["word_length"]
        return Move(move.classes, move.reason, facts, distance, self._reference.against)

    def _affordable_length(self) -> int:
        """In the middle of a long run on a large machine, d would cost far more than the merging,
        so it takes shorter words there."""
        size, n_symbols = self._partition.size, self._partition.n_symbols
        return affordable_length(self._n_words, min(size, len(self._moves) + 1), size * n_symbols)

    @cached_property
    def _n_words(self) -> list[int]:
        return list(np.cumsum(np.bincount(self._tolerance.words.lengths))[1:].tolist())

    @cached_property
    def _of_symbols(self) -> float:
        return float(self._tolerance.words.shortened(1).distance(self._recorder.machine))

    def finish(self) -> list[int]:
        """Hand the steps to the recorder. The last always has d in full."""
        if self._moves and "word_length" in self._moves[-1].facts:
            self._moves[-1] = self._measured(self._moves[-1], None, self._tolerance.words.length)
        self._recorder.merge(self._moves)
        return [self._state_of[root] for root in self._partition.roots().tolist()]


def record(recorder: Recorder, reference: Reference | None, merges: list[Merge]) -> list[int]:
    """Record the merges that a search chose. Returns the id of the state that each row is in."""
    merger = Merger(recorder, reference)
    with progress.task("Recording the merges", len(merges)) as advance:
        for merge in merges:
            merger.add(merge.a, merge.b, merge.why, merge.distance)
            advance(1)
    return merger.finish()


def merge_pairs(
    recorder: Recorder, reference: Reference | None, pairs: Iterable[tuple[int, int]], why: str
) -> None:
    """Merge pairs of rows of the recorder's machine, one step for each that is still apart."""
    merger = Merger(recorder, reference)
    for a, b in pairs:
        merger.add(a, b, why)
    merger.finish()


def out_of_reach(max_states: int, size: int, obstacle: str) -> OptionError:
    """The error for merging that had to stop at `size` states."""
    obstacle = obstacle or "every merge would join states that are to be kept apart"
    return OptionError(
        option("max_states") + f" {max_states} cannot be met: at {size} states, {obstacle}.",
        "Raise " + option("max_states") + ", or loosen the limit that is in the way.",
    )
