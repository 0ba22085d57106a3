"""Measure merges by the metric d, and record them as steps. Every merge rule builds on this."""

import math
from collections.abc import Iterator
from functools import cache, cached_property
from itertools import count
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
_THRIFT = 8  # d amid a run gets this part of what a last one may cost, as merging is that quick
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

    def __init__(self, machine: Machine, reference: Reference, eta: float | None) -> None:
        self.eta, self._reference, self._alphabet = eta, reference, machine.alphabet
        self._passed: tuple[int, Merge, float] | None = None
        """The last merge measured within `eta`: its place, itself, and the loss up to it."""

    @cached_property
    def words(self) -> WordTree:
        return self._reference.words.recoded(self._alphabet)

    def objection(self, partition: Partition, brief: bool = False) -> str:
        """What is wrong with the latest merge, if anything. A `brief` one may understate d."""
        merge = partition.merges[-1]
        if merge.loss == math.inf:
            return "would join states that are to be kept apart"
        if self.eta is None or self._bound(partition) < self.eta:
            return ""
        merge.distance = d = partition.distance(self.words, self.eta if brief else 2.0)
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


def record(recorder: Recorder, reference: Reference, partition: Partition) -> list[int]:
    """Write the merges of a partition of the recorder's machine as steps, each with its classes,
    its evidence and d. This uses the partition up. Returns the id of each row's last state."""
    ids, fresh, roots = list(recorder.machine.state_ids), count(recorder.next_id), partition.roots()
    if not partition.merges:
        return ids
    drafts, unions, moves = [], 0, []
    with progress.task("Recording the merges", 2 * len(partition.merges)) as advance:
        for merge in partition.merges:
            evidence = _evidence(merge, sorted([ids[merge.a], ids[merge.b]]), partition.total)
            groups = partition.joined(unions, unions := unions + merge.removed).items()
            classes: dict[int | None, tuple[int, ...]] = {}
            for fine, root in sorted([(sorted([ids[r] for r in rows]), k) for k, rows in groups]):
                ids[root] = next(fresh)
                classes[ids[root]] = tuple(fine)
            drafts.append((classes, *evidence))
            advance(1)
        for d, length in _distances(recorder.machine, reference, partition):
            classes, reason, facts = drafts.pop()
            if length < LENGTH:
                facts["word_length"] = length
            moves.append(Move(classes, reason, facts, d, reference.against))
            advance(1)
    recorder.merge(moves[::-1])
    return [ids[root] for root in roots.tolist()]


def _evidence(merge: Merge, pair: list[int], total: float) -> tuple[str, dict[str, Any]]:
    loss, gap, forced = merge.loss / total, round(merge.gap, 12), merge.removed - 1
    reason = f"states {pair[0]} and {pair[1]} {merge.why}: their rows are {gap:.3g} apart, and "
    reason += f"merging them loses {loss:.3g} bits a symbol"
    if merge.saved > 0:
        reason += f" but shortens the description by {merge.saved:,.1f} bits"
    if forced:
        reason += f"; forces {forced} more"
    return reason, {"pair": pair, "row_distance": gap, "forced": forced, "loss": round(loss, 10)}


def _distances(
    machine: Machine, reference: Reference, partition: Partition
) -> Iterator[tuple[float, int]]:
    """d after each merge from the last to the first, with the length of its words.

    Amid a long run on a large machine it would cost far more than the merging, so they are shorter.
    """
    words, size = reference.words.recoded(machine.alphabet), partition.size
    n_words, shortened = np.bincount(words.lengths).cumsum()[1:].tolist(), cache(words.shortened)
    of_symbols = cache(lambda: float(shortened(1).distance(machine)))  # no merge changes this
    merges = list(partition.merges)
    for made in range(len(merges), 0, -1):
        d, length = merges[made - 1].distance, words.length
        if d is None and made < len(merges):
            times = _THRIFT * min(size, made)
            length = affordable_length(n_words, times, size * partition.n_symbols)
        if d is None and length > 1:
            partition.undo(len(partition.merges) - made)
            d = partition.distance(shortened(length))
        yield of_symbols() if d is None else d, length
        size += merges[made - 1].removed


def out_of_reach(max_states: int, size: int, obstacle: str) -> OptionError:
    """The error for merging that had to stop at `size` states."""
    obstacle = obstacle or "every merge would join states that are to be kept apart"
    return OptionError(
        option("max_states") + f" {max_states} cannot be met: at {size} states, {obstacle}.",
        "Raise " + option("max_states") + ", or loosen the limit that is in the way.",
    )
