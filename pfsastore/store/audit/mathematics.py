"""Check that every step of a run leaves a valid machine, and that its classes describe it.

A sweep through the steps looks only at the rows that each one begins or ends, so a run costs as
much as its rows, not as much as all its machines.
"""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from pfsastore.automaton.checks import TOLERANCE, contexts_are_words
from pfsastore.store.db.session import Row
from pfsastore.store.runs.digests import by_step
from pfsastore.store.runs.records import Record, VersionRow

_ENTROPY_TOLERANCE = 1e-6


class UnsoundError(Exception):
    """A step breaks a rule."""


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise UnsoundError(otherwise)


class Edge(NamedTuple):
    node: int
    times: int | None
    probability: float


Outgoing = dict[int, Edge]


class Side(NamedTuple):
    """What a step touched, as it was on one side of the step."""

    rows: dict[int, Outgoing]
    holders: dict[int, int]
    """The state on each node that changed hands."""


class Sweep:
    """The machine after the steps taken so far."""

    def __init__(self, record: Record) -> None:
        self._n_symbols = len(record.symbols)
        self._end = self._n_symbols - 1 if record.symbols[-1][1] == "end" else None
        self._counted = record.transitions[0][5] is not None
        self._new_states, self._old_states = by_step(record.states, 2), by_step(record.states, 0)
        self._new_edges = by_step(record.transitions, 3)
        self._old_edges = by_step(record.transitions, 0)
        self._classes = by_step(record.classes, 0)
        self.rows: dict[int, Outgoing] = {}
        self._holder: dict[int, int] = {}
        self._into: Counter[int] = Counter()
        self._starts: Counter[int] = Counter()
        self._bits, self._total = 0.0, 0

    def take(self, step: int, version: VersionRow | None) -> None:
        """Take a step. A continuation's starting copy has no version."""
        dead, born = self._old_states[step - 1], self._new_states[step]
        gone, added = self._old_edges[step - 1], self._new_edges[step]
        touched = {row[1] for rows in (dead, born, gone, added) for row in rows}
        before = Side(self._copies(touched), {row[3]: row[1] for row in dead})
        self._remove(dead, gone)
        self._add(born, added)
        after = Side(self._copies(touched), {row[3]: row[1] for row in born})
        for node in {*before.holders, *(row[4] for row in added)}:
            require(node in self._holder or not self._into[node], "a transition leads to no state")
        require(self._end is None or len(+self._starts) == 1, "its traces have no single start")
        for state, edges in after.rows.items():
            self._check_row(state, edges)
        op = "init" if version is None else version.op
        require((op == "init") == (step == 0), "only a run's first step can be an init")
        self._check_classes(op, self._classes[step], before, after)
        self._tally(before.rows.values(), -1)
        self._tally(after.rows.values(), 1)
        if version is not None:
            self._check_measures(version)

    def _copies(self, states: Iterable[int]) -> dict[int, Outgoing]:
        return {state: dict(self.rows[state]) for state in states if state in self.rows}

    def _remove(self, states: list[Row], edges: list[Row]) -> None:
        for _, source, code, _, node, _, _ in edges:
            del self.rows[source][code]
            self._point(code, node, -1)
        for _, state, _, node, _, _ in states:
            require(not self.rows.pop(state), f"the transitions of state {state} outlive it")
            del self._holder[node]

    def _add(self, states: list[Row], edges: list[Row]) -> None:
        for _, state, _, node, _, _ in states:
            require(node not in self._holder, f"state {state} shares its node")
            self.rows[state], self._holder[node] = {}, state
        for _, source, code, _, node, count, probability in edges:
            require(source in self.rows, "a transition leaves no state")
            require(code < self._n_symbols, "a transition has no such symbol")
            require(code not in self.rows[source], f"state {source} has a symbol twice")
            require((count is not None) == self._counted, "only some transitions have counts")
            self.rows[source][code] = Edge(node, count, probability)
            self._point(code, node, 1)

    def _point(self, code: int, node: int, change: int) -> None:
        self._into[node] += change
        if code == self._end:
            self._starts[node] += change

    def _check_row(self, state: int, edges: Outgoing) -> None:
        shares = [edge.probability for edge in edges.values()]
        require(
            abs(math.fsum(shares) - 1) <= 1.01 * TOLERANCE and min(shares) >= 0,
            f"the probabilities of state {state} do not sum to one",
        )
        if self._counted:
            counts = [edge.times or 0 for edge in edges.values()]
            total = sum(counts)
            require(
                total
                and all(
                    abs(c / total - p) <= TOLERANCE for c, p in zip(counts, shares, strict=True)
                ),
                f"the probabilities of state {state} are not its shares of the counts",
            )

    def _check_classes(self, op: str, rows: list[Row], before: Side, after: Side) -> None:
        dead, born = set(before.holders.values()), set(after.holders.values())
        coarse_of = {fine: coarse for _, fine, coarse in rows}
        fine, coarse = set(coarse_of), set(coarse_of.values())
        expected = {
            "init": not rows,
            "recount": not (rows or dead or born),
            "prune": fine == dead and coarse <= {None} and not born,
            "merge": bool(rows) and (fine, coarse) == (dead, born),
            "split": bool(rows) and (fine, coarse) == (born, dead),
        }
        require(op in expected, f"the op {op!r} is unknown")
        require(expected[op], f"its classes do not partition the states that the {op} changed")
        if op == "merge":
            self._check_quotient(coarse_of, before, after)
        elif op == "split":
            self._check_quotient(coarse_of, after, before)

    def _check_quotient(self, coarse_of: dict[int, int], fine: Side, coarse: Side) -> None:
        """The coarse machine must be the fine one with each class taken as one state."""
        disagree = "its classes do not agree with its transitions"
        for node in fine.holders.keys() & coarse.holders.keys():
            require(coarse_of[fine.holders[node]] == coarse.holders[node], disagree)
        counts: defaultdict[tuple[int, int], int] = defaultdict(int)
        for state, edges in fine.rows.items():
            source = coarse_of.get(state, state)
            for code, edge in edges.items():
                image, target = coarse.rows[source].get(code), self._target(fine, edge)
                require(
                    image and self._target(coarse, image) == coarse_of.get(target, target), disagree
                )
                counts[source, code] += edge.times or 0
        for state, edges in coarse.rows.items():
            for code, edge in edges.items():
                require((state, code) in counts or not edge.probability, disagree)
                require(counts[state, code] == (edge.times or 0), "its counts do not add up")

    def _target(self, side: Side, edge: Edge) -> int:
        return side.holders[edge.node] if edge.node in side.holders else self._holder[edge.node]

    def _tally(self, rows: Iterable[Outgoing], sign: int) -> None:
        for edges in rows:
            counts = [edge.times for edge in edges.values() if edge.times]
            total = sum(counts)
            self._bits += sign * sum(count * math.log2(total / count) for count in counts)
            self._total += sign * total

    def _check_measures(self, version: VersionRow) -> None:
        require(version.n_states == len(self.rows), "its number of states is wrong")
        if self._counted:
            check_entropy(version, self._bits / self._total)


def check_entropy(version: VersionRow, rate: float) -> None:
    require(abs(version.entropy_rate - rate) <= _ENTROPY_TOLERANCE, "its entropy rate is wrong")


def check_layout(record: Record) -> None:
    """What holds for a run as a whole, and what the sweep relies on."""
    header, last = record.header, record.header.steps[-1]
    require(record.states and record.transitions and record.symbols, "it has no machine")
    codes = [row[0] for row in record.symbols]
    require(
        codes == list(range(len(codes))) and len(codes) == header.n_symbols, "its symbols are wrong"
    )
    require(
        len({row[1] for row in record.states}) == len(record.states), "a state id is used twice"
    )
    require(len({row[:2] for row in record.classes}) == len(record.classes), "two classes overlap")
    require(
        all(row[2] <= row[0] <= last for row in record.states)
        and all(row[3] <= row[0] <= last for row in record.transitions)
        and all(row[0] <= last for row in record.classes),
        "a row lies outside the run's steps",
    )
    words = [json.loads(row[5]) for row in record.states if row[5] is not None]
    require(
        all(type(w) is list and set(map(type, w)) <= {int} for w in words), "a context is wrong"
    )
    contexts_are_words(tuple(map(tuple, words)), len(codes))
