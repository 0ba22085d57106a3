"""The states that a step touched, each on a line between its main ways in and out.

This needs neither a graph layout nor the whole machine, so a long history is drawn quickly.
"""

from collections import defaultdict
from functools import cached_property

import numpy as np

from pfsastore.arrays import Ints
from pfsastore.automaton.machine import Machine
from pfsastore.data.alphabet import END
from pfsastore.lineage.ledger import NO_COUNT, Ledger
from pfsastore.plot.drawings import STEP_STATES, excerpt
from pfsastore.plot.layout import Arrow, Box, Drawing, Fan, stacked
from pfsastore.plot.names import names_of
from pfsastore.plot.parts import END_BOX, Groups, Move, captioned, moves_arrow, state_box

_ARROWS = 8  # that leave the states in focus, which keeps a picture within a screen
_ENTRIES = 200  # the heaviest transitions into a state, among which its main source is sought

Links = dict[int, list[Move]]
"""The transitions to or from each other state id. -1 is the end of a trace."""


class Snapshot:
    """The machine after a step, read from its run's ledger a few states at a time."""

    def __init__(self, ledger: Ledger, step: int, entropy_rate: float) -> None:
        self.entropy_rate, self.names = entropy_rate, names_of(ledger.alphabet)
        self._ledger, self._step = ledger, step
        states, edges = ledger.states, ledger.transitions
        alive = np.flatnonzero((states.first <= step) & (step <= states.last))
        self._ids, self._nodes, self.n_states = states.ids[alive], states.nodes[alive], len(alive)
        self._used = np.flatnonzero((edges.first <= step) & (step <= edges.last))
        self._sources, self._targets = edges.sources[self._used], edges.nodes[self._used]
        self._total = int(edges.counts[self._used].sum())  # negative without counts
        self._leaving: dict[int, Ints] = {}

    @classmethod
    def of(cls, machine: Machine) -> "Snapshot":
        snapshot = cls(Ledger.of(machine), 0, machine.entropy_rate)
        snapshot.machine = machine
        return snapshot

    @cached_property
    def machine(self) -> Machine:
        return self._ledger.machine_at(self._step)

    @cached_property
    def overview(self) -> Drawing:
        """With no state in focus. In a series of updates it follows one and precedes the next."""
        return close_up(self, {})

    def label(self, state: int) -> str:
        """A context is its own label. Any other depends on the rest of the machine."""
        states = self._ledger.states
        row = int(states.ids.searchsorted(state))
        return self.machine.label(state) if states.contexts[row] is None else states.labels[row]

    def share(self, state: int) -> float:
        if self._total < 0:
            return float(self.machine.stationary[self.machine.row(state)])
        return sum(self._ledger.transitions.counts[self._rows_from(state)].tolist()) / self._total

    @cached_property
    def start(self) -> int | None:
        if self._ledger.alphabet[-1] is not END:
            return None
        return self._standing_on(
            self._targets[self._ledger.transitions.symbols[self._used].argmax()]
        )

    def leaving(self, state: int) -> Links:
        edges, links = self._ledger.transitions, defaultdict(list)
        for row, move in self._moves(self._rows_from(state)):
            ends = self._ledger.alphabet[move.code] is END
            links[-1 if ends else self._standing_on(edges.nodes[row])].append(move)
        return links

    def entering(self, state: int) -> Links:
        """The other states that lead to this one, the most used transitions first."""
        edges, links = self._ledger.transitions, defaultdict(list)
        rows = self._used[self._targets == self._nodes[self._ids.searchsorted(state)]]
        rows = rows[np.argsort(-edges.counts[rows], kind="stable")[:_ENTRIES]]
        for row, move in self._moves(rows):
            links[edges.sources.item(row)].append(move)
        links.pop(state, None)
        return links

    def _rows_from(self, state: int) -> Ints:
        if state not in self._leaving:
            self._leaving[state] = self._used[self._sources == state]
        return self._leaving[state]

    def _standing_on(self, node: int) -> int:
        return int(self._ids[(self._nodes == node).argmax()])

    def _moves(self, rows: Ints) -> list[tuple[int, Move]]:
        edges = self._ledger.transitions
        columns = rows, edges.probabilities[rows], edges.symbols[rows], edges.counts[rows]
        return [
            (row, Move(p, code, None if times == NO_COUNT else times))
            for row, p, code, times in zip(*(column.tolist() for column in columns), strict=True)
            if p > 0
        ]


def close_up(snapshot: Snapshot, groups: Groups) -> Drawing:
    """The states of `groups`, or without any the likeliest. A small machine is drawn whole."""
    if snapshot.n_states <= STEP_STATES:
        return excerpt(snapshot.machine, groups, STEP_STATES, None)
    focus = sorted(groups, key=snapshot.share, reverse=True)[:STEP_STATES]
    if not focus:
        machine = snapshot.machine
        focus = [
            machine.state_ids[row] for row in np.argsort(-machine.stationary, kind="stable")[:3]
        ]
    fans = [_fan(snapshot, state, groups, min(_ARROWS // len(focus), 4)) for state in focus]
    note = f"Showing {len(focus):,} of {snapshot.n_states:,} states, with the main transitions."
    return captioned(stacked(fans), snapshot.names, note)


def _fan(snapshot: Snapshot, state: int, groups: Groups, most: int) -> Fan:
    """A state with `most` ways out. Where there is room for several, its main way in is added."""

    def box(other: int, partial: bool = False) -> Box:
        if other < 0:
            return END_BOX
        label, share, start = snapshot.label(other), snapshot.share(other), other == snapshot.start
        return state_box(snapshot.names, other, label, share, groups, start, partial)

    def joined(other: int, moves: list[Move], likeliest: bool) -> tuple[Box, Arrow]:
        use = sum(move.probability for move in moves) / 2
        return box(other), moves_arrow(snapshot.names, moves, use, likeliest)

    leaving = sorted(snapshot.leaving(state).items(), key=lambda link: -max(link[1]).probability)
    entering = list(snapshot.entering(state).items())[:1] if most > 1 else []
    targets = [joined(*link, k == 0) for k, link in enumerate(leaving[: max(most, 1)])]
    centre = box(state, partial=len(targets) < len(leaving))
    return Fan([joined(*link, False) for link in entering], centre, targets)
