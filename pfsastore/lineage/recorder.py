"""Where a learner writes down what it did."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pfsastore.arrays import Ints
from pfsastore.automaton.machine import Machine
from pfsastore.automaton.metric import LENGTH, WordTree, affordable_length
from pfsastore.data.symbols import Symbols
from pfsastore.lineage.genealogy import Genealogy
from pfsastore.lineage.ledger import Ledger
from pfsastore.lineage.run import Base, Run
from pfsastore.lineage.step import Classes, Step
from pfsastore.model.model import Model

_COUNTING = 20  # to count and sort a word takes about as long as to walk it so many times


class Move(NamedTuple):
    """A split or a merge as a learner decides it: a `Step` without what it left."""

    classes: Classes
    reason: str
    facts: Mapping[str, Any]
    distance: float | None = None
    against: str | None = None


def words_of(source: Symbols | Machine, length: int = LENGTH) -> WordTree:
    """The words against which a step's d is measured."""
    if isinstance(source, Machine):
        return WordTree.of_machine(source, length)
    return WordTree.of_data(source, length)


def _expected_words(machine: Machine, n: int) -> list[float]:
    """About how many different words of each length there are in `n` symbols of a machine."""
    n_symbols, bits = len(machine.alphabet), machine.entropy_rate
    return [
        min(n, n_symbols**length, 2 ** (machine.complexity + length * bits))
        for length in range(1, LENGTH + 1)
    ]


class Recorder:
    """A run under way. New states take rising ids from `next_id`."""

    def __init__(self, machine: Machine, reason: str, **facts: Any) -> None:
        self.steps: list[Step] = []
        self.machine = machine
        self.next_id = machine.state_ids[-1] + 1
        self.stop_reason = ""
        self.details: dict[str, Any] = {}
        """JSON values for the run's provenance."""
        self._nodes = np.array(machine.state_ids)
        self._parts: list[Callable[[], Ledger]] = []
        self._whole("init", machine, reason, {}, facts)

    @classmethod
    def grown(cls, finest: Machine, splits: Sequence[Move], reason: str) -> "Recorder":
        """A run that starts from the machine of which these splits make `finest`."""
        genealogy = Genealogy(finest, [move.classes for move in reversed(splits)], splits=True)
        coarsest, representatives = genealogy.coarsest()
        recorder, nodes = cls(coarsest, reason), np.array(finest.state_ids)
        nodes[representatives] = recorder._nodes
        recorder._series("split", genealogy, nodes, splits)
        recorder._arrive(finest, nodes)
        return recorder

    def split(self, finer: Machine, classes: Classes, reason: str, **facts: Any) -> None:
        """Record one split. `classes` has the states of `finer` that replace each divided one."""
        node_of = dict(zip(self.machine.state_ids, self._nodes.tolist(), strict=True))
        visits = dict(zip(finer.state_ids, finer.stationary.tolist(), strict=True))
        for coarse, fine in classes.items():
            assert coarse is not None
            node_of[max(fine, key=visits.__getitem__)] = node_of[coarse]
        self._nodes = np.array([node_of.get(state, state) for state in finer.state_ids])
        self._whole("split", finer, reason, classes, facts)
        self._arrive(finer, self._nodes)

    def merge(self, merges: Sequence[Move]) -> None:
        """Record merges. The classes of each must be closed under the transitions."""
        if not merges:
            return
        genealogy = Genealogy(self.machine, [move.classes for move in merges], splits=False)
        self._series("merge", genealogy, self._nodes, merges)
        coarsest, representatives = genealogy.coarsest()
        # Without counts, each machine of several closed parts has a long run of its own.
        if self.machine.edges.counts is None and not self.machine.stationary_is_unique:
            ledger = self._parts[-1]()
            for k in range(len(self.steps) - len(merges), len(self.steps)):
                self.steps[k] = self.steps[k]._replace(
                    entropy_rate=ledger.machine_at(k).entropy_rate
                )
        self._arrive(coarsest, self._nodes[representatives])

    def prune(self, machine: Machine, reason: str, **facts: Any) -> None:
        """Record that only the states of `machine` remain, with their ids and labels."""
        ids = np.array(self.machine.state_ids)
        kept = np.isin(ids, machine.state_ids)
        self._nodes = self._nodes[kept]
        self._whole("prune", machine, reason, {None: tuple(ids[~kept].tolist())}, facts)

    def recount(self, machine: Machine, reason: str, **facts: Any) -> None:
        """Record new counts, and any new transitions, on the same states."""
        assert machine.state_ids == self.machine.state_ids, "a recount keeps the states"
        self._whole("recount", machine, reason, {}, facts)

    def _whole(
        self, op: str, machine: Machine, reason: str, classes: Classes, facts: Mapping[str, Any]
    ) -> None:
        self._parts.append(partial(Ledger.of, machine, len(self.steps), self._nodes))
        self.steps.append(Step(op, reason, classes, machine.n_states, machine.entropy_rate, facts))
        self.machine = machine

    def _series(self, op: str, genealogy: Genealogy, nodes: Ints, moves: Sequence[Move]) -> None:
        self._parts.append(partial(genealogy.ledger, len(self.steps) - 1, nodes))
        results = list(zip(genealogy.sizes(), genealogy.entropy_rates(), strict=True))
        after = results[-2::-1] if genealogy.splits else results[1:]
        self.steps += [
            Step(op, move.reason, move.classes, size, rate, move.facts, move.distance, move.against)
            for move, (size, rate) in zip(moves, after, strict=False)
        ]

    def _arrive(self, machine: Machine, nodes: Ints) -> None:
        self.machine, self._nodes = machine, nodes
        self.next_id = max(self.next_id, machine.state_ids[-1] + 1)
        self.steps[-1] = self.steps[-1]._replace(entropy_rate=machine.entropy_rate)

    def measure(self, source: Symbols | Machine) -> None:
        """Give the last step its d against the run's data, or the machine that the run began from,
        unless a merge has measured that."""
        against = "start" if isinstance(source, Machine) else "data"
        if self.steps[-1].against != against:
            length = LENGTH
            if isinstance(source, Symbols):
                length = affordable_length(_expected_words(self.machine, len(source)), _COUNTING)
            d = words_of(source, length).distance(self.machine)
            facts = {"word_length": d.length} if d.length < LENGTH else {}
            last = self.steps[-1]._replace(distance=float(d), against=against)
            self.steps[-1] = last._replace(facts={**last.facts, **facts})

    def run(self, model: Model, base: Base | None = None) -> Run:
        """The finished run. `model` holds the current machine."""
        return Run(model, self.steps, partial(_ledger, tuple(self._parts)), self.stop_reason, base)


def _ledger(parts: Sequence[Callable[[], Ledger]]) -> Ledger:
    return Ledger.joined([part() for part in parts])
