"""Merge by least loss: what pays, and then the best machine that the limits allow.

One merge can force all the others, so a single greedy path may leap from sixty states to one. The
search for a limit therefore starts from several machines, and is a beam search once they are small.
Below `BEAM_STATES` its choices do not depend on the limit, so a looser one never does worse.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, repeat
from typing import NamedTuple

import numpy as np

from pfsastore import progress
from pfsastore.automaton.machine import Machine
from pfsastore.learning.merge.greedy import Greedy, Neighbours
from pfsastore.learning.merge.merger import Reference, Tolerance, out_of_reach, record
from pfsastore.learning.merge.partition import Merge, Pairs, Partition
from pfsastore.lineage.recorder import Recorder

BEAM_STATES = 64  # the beam's work grows with the fourth power of this
LONGEST_CHAIN = 16  # a source with so few long words has little left to gain from longer ones
_WIDTH = 3  # machines kept of each size
_TRIALS = 25_000  # pairs times transitions tried on one machine of the beam
_WORDS = 400_000  # words walked to measure d of the merges of one machine of the beam
_MEASURED = 4, 24  # but no fewer and no more merges than these are measured


class Plan(NamedTuple):
    """The merges that a search chose, before any is recorded."""

    partition: Partition
    why_it_stopped: str

    def record(self, recorder: Recorder, reference: Reference) -> Recorder:
        """Write the merges as steps of a run whose machine is the one that was searched."""
        partition, recorder.stop_reason = self
        if (pair := Greedy(partition).peek()) is not None:
            merge = partition.merge(*pair)
            partition.undo()
            recorder.stop_reason += (
                f"; the next would remove {merge.removed} and lose "
                f"{merge.loss / partition.total:.3g} bits a symbol"
            )
        record(recorder, reference, partition)
        return recorder


def merge_least_loss(
    recorder: Recorder,
    reference: Reference,
    *,
    eta: float | None = None,
    max_states: int | None = None,
    apart: Pairs = (),
) -> None:
    """Record the merges that `search` finds."""
    plan = search(recorder.machine, reference, eta=eta, max_states=max_states, apart=apart)
    plan.record(recorder, reference)


def search(
    machine: Machine,
    reference: Reference,
    *,
    eta: float | None = None,
    max_states: int | None = None,
    apart: Pairs = (),
) -> Plan:
    """Take the merges that pay. Then, with `max_states`, find the least loss within that size, or
    with `eta` alone, the fewest states. No merge may take d to `eta`, or join rows in `apart`."""
    tolerance, partition = Tolerance(machine, reference, eta), Partition.of(machine, apart)
    greedy = Greedy(partition, tolerance.objection)
    greedy.run(None)
    goal = max_states or (partition.size if eta is None else 1)
    if partition.size > goal and max_states != 1:  # every path ends in the same single state
        merges = _Beam(tolerance, max_states).best(_starts(machine, partition, tolerance, goal))
        partition.undo(len(partition.merges))
        for merge in merges:
            partition.merge(merge.a, merge.b, merge.why).distance = merge.distance
        greedy = Greedy(partition, tolerance.objection)
        greedy.run(None if max_states else 1)
    if max_states is not None and partition.size > max_states:
        greedy.run(max_states)
        if partition.size > max_states:
            raise out_of_reach(max_states, partition.size, greedy.refusal)
    reason = "one state is left" if partition.size == 1 else "no merge pays for itself"
    reason = f"max_states {max_states} is met" if max_states else greedy.refusal or reason
    return Plan(partition, reason)


def chains(machine: Machine, apart: Pairs = ()) -> Iterator[Partition]:
    """For 1, 2, ... symbols, the machine with all states merged that the same last symbols reach.

    Where the states know those symbols, these are the Markov chains of rising order.
    """
    edges, n = machine.edges, machine.n_states
    pasts, size = np.zeros(n, np.int64), 0
    for order in range(1, LONGEST_CHAIN + 1):
        words = pasts[edges.sources] * len(machine.alphabet) + edges.codes
        _, first, word = np.unique(words, return_index=True, return_inverse=True)
        pairs = np.unique(edges.targets[first][word] * n + edges.targets)
        why = f"merge into the chain of order {order}, found to lose least"
        if not (rows := [(a, b) for a, b in map(divmod, pairs.tolist(), repeat(n)) if a != b]):
            return
        partition = Partition.of(machine, apart).merge_all(rows, why)
        if partition.size in (size, 1):
            return
        pasts, size = partition.roots(), partition.size
        if partition.loss < math.inf:
            yield partition


def _starts(machine: Machine, paid: Partition, tolerance: Tolerance, goal: int) -> Iterator[_Node]:
    """The machine after the merges that pay, and the chains within it, each merged greedily until
    it is small enough for the beam."""
    floor = max(goal, BEAM_STATES)
    Greedy(paid, tolerance.objection).run(floor)
    yield _Node.of(paid)
    for start in chains(machine, paid.forest.apart.tolist()):
        size = start.size
        if not tolerance.objection(start, brief=True):
            Greedy(start, tolerance.objection).run(floor)
            yield _Node.of(start)
        if size > 2 * floor:  # a longer chain would only repeat the descent from the whole machine
            return


class _Node(NamedTuple):
    """A machine of the beam: one of its starts, and some merges of that."""

    size: int
    loss: float
    distance: float
    """The greatest d on the way here, or 0 where d is not measured."""
    merges: tuple[Merge, ...]
    start: Partition
    origin: Partition
    """The partition of the first machine, of which `start` is the quotient."""

    @classmethod
    def of(cls, origin: Partition) -> _Node:
        distance = max((merge.distance or 0.0 for merge in origin.merges), default=0.0)
        start = origin.quotient() if origin.size <= BEAM_STATES else origin  # or never expanded
        return cls(origin.size, origin.loss, distance, (), start, origin)

    @property
    def n_merges(self) -> int:
        return len(self.origin.merges) + len(self.merges)

    def path(self) -> list[Merge]:
        rows = self.origin.rows().tolist()
        return self.origin.merges + [replace(m, a=rows[m.a], b=rows[m.b]) for m in self.merges]


class _Beam:
    """From the largest size down, the best few machines of each size are merged in every way."""

    def __init__(self, tolerance: Tolerance, max_states: int | None) -> None:
        self._tolerance, self._max_states = tolerance, max_states
        self._by_size: defaultdict[int, list[_Node]] = defaultdict(list)
        self._best: _Node | None = None

    def best(self, starts: Iterator[_Node]) -> list[Merge]:
        """The merges to the machine that meets the limits best, or that comes nearest."""
        for node in starts:
            self._add(node)
        sizes = range(BEAM_STATES, self._max_states or 1, -1)
        with progress.task("Searching", len(sizes)) as advance:
            for size in sizes:
                for node in self._by_size.pop(size, []):
                    self._expand(node)
                advance(1)
        assert self._best is not None
        return self._best.path()

    def _merit(self, node: _Node) -> tuple[float, ...]:
        return max(node.size, self._max_states or 1), node.loss, node.size

    def _add(self, node: _Node) -> None:
        rivals = self._by_size[node.size]
        for rival in [rival for rival in rivals if math.isclose(node.loss, rival.loss)]:
            # Of two paths to one machine, the longer leaves the user more sizes to choose from.
            node = max(rival, node._replace(loss=rival.loss), key=lambda each: each.n_merges)
            rivals.remove(rival)
        rivals.append(node)
        rivals.sort(key=lambda rival: (rival.distance, rival.loss))
        del rivals[_WIDTH:]
        self._best = min(node, self._best or node, key=self._merit)

    def _expand(self, node: _Node) -> None:
        assert self._best is not None
        met = self._best.size <= (self._max_states or 0)
        ceiling = self._best.loss - node.loss if met else math.inf  # merging only adds loss
        if ceiling < 0:
            return
        partition = node.start
        for merge in node.merges:
            partition.merge(merge.a, merge.b)
        a, b = Neighbours(partition, _TRIALS).pairs()
        removed, losses = partition.try_pairs(a, b, ceiling)
        for i in self._shortlist(removed.tolist(), losses.tolist()):
            merge = partition.merge(a.item(i), b.item(i), "lie on the path found to lose least")
            if not self._tolerance.objection(partition, brief=True):
                distance = max(node.distance, merge.distance or 0.0)
                measures = partition.size, node.loss + merge.loss, distance
                self._add(_Node(*measures, (*node.merges, merge), partition, node.origin))
            partition.undo()
        partition.undo(len(node.merges))

    def _shortlist(self, removed: list[int], losses: list[float]) -> list[int]:
        """The trials that lose least for the size that they leave; where d must be measured, no
        more than that affords."""
        by_size: defaultdict[int, list[int]] = defaultdict(list)
        places = _WIDTH if self._tolerance.eta is None else _MEASURED[1]
        for i in sorted(range(len(losses)), key=losses.__getitem__):
            kept = by_size[removed[i]]
            fresh = not kept or not math.isclose(losses[i], losses[kept[-1]])
            if losses[i] < math.inf and len(kept) < places and fresh:
                kept.append(i)
        trials = sorted(chain.from_iterable(by_size.values()), key=lambda i: losses[i] / removed[i])
        if self._tolerance.eta is None:
            return trials
        return trials[: int(np.clip(_WORDS // len(self._tolerance.words.lengths), *_MEASURED))]
