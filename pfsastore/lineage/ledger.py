"""Every machine of a run, with each row held once for the steps that it lives through.

A transition points at a node, not at a state id. One state stands on a node at a time, and a merged
state takes over the node of its most visited member. So a merge rewrites only the transitions into
its smaller members, and n steps cost n log n rows, where a hub with a new id would cost n squared.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pfsastore.arrays import Floats, Ints
from pfsastore.automaton.machine import Context, Edges, Machine
from pfsastore.data.alphabet import Alphabet

NO_COUNT = -1


class StateRows(NamedTuple):
    """One row a state, by rising id. It lives from step `first` through step `last`."""

    ids: Ints
    nodes: Ints
    first: Ints
    last: Ints
    labels: Sequence[str]
    contexts: Sequence[Context | None]


class TransitionRows(NamedTuple):
    """Rows in order of source, symbol and first step."""

    sources: Ints
    symbols: Ints
    """Positions in the alphabet."""
    nodes: Ints
    """The node on which the target stands."""
    counts: Ints
    """NO_COUNT in a machine without counts."""
    probabilities: Floats
    first: Ints
    last: Ints


@dataclass(frozen=True, eq=False)
class Ledger:
    alphabet: Alphabet
    states: StateRows
    transitions: TransitionRows

    @classmethod
    def of(cls, machine: Machine, step: int = 0, nodes: Ints | None = None) -> "Ledger":
        """One machine that lives for one step."""
        ids = np.array(machine.state_ids)
        nodes = ids if nodes is None else nodes
        rows, symbols, targets, probabilities, counts = machine.edges
        at, edge_at = np.full(len(ids), step), np.full(len(rows), step)
        counts = np.full(len(rows), NO_COUNT) if counts is None else counts
        return cls(
            machine.alphabet,
            StateRows(ids, nodes, at, at, machine.stored_labels, machine.contexts),
            TransitionRows(
                ids[rows], symbols, nodes[targets], counts, probabilities, edge_at, edge_at
            ),
        )

    @classmethod
    def joined(cls, parts: Sequence["Ledger"]) -> "Ledger":
        """Consecutive stretches of one run. A row that carries on unchanged becomes one row."""
        states = _joined_states([part.states for part in parts])
        return cls(parts[0].alphabet, states, _joined_transitions([p.transitions for p in parts]))

    def machine_at(self, step: int) -> Machine:
        """The machine after a step, from the rows alive then. Nothing is replayed."""
        states = self.states
        alive = np.flatnonzero((states.first <= step) & (step <= states.last))
        used = (self.transitions.first <= step) & (step <= self.transitions.last)
        edges = TransitionRows._make(column[used] for column in self.transitions)
        counts = None if (edges.counts == NO_COUNT).all() else edges.counts
        rows, ids = alive.tolist(), states.ids[alive]
        return Machine.of_stored(
            self.alphabet,
            Edges(edges.sources, edges.symbols, edges.nodes, edges.probabilities, counts),
            ids,
            states.nodes[alive],
            labels=[states.labels[row] for row in rows],
            contexts=[states.contexts[row] for row in rows],
        )


def _joined_states(parts: list[StateRows]) -> StateRows:
    ids, nodes, first, last = (np.concatenate([part[i] for part in parts]) for i in range(4))
    labels = [label for part in parts for label in part.labels]
    contexts = [context for part in parts for context in part.contexts]
    order = np.argsort(ids, kind="stable")
    opens = np.flatnonzero(np.diff(ids[order], prepend=-1))
    born = order[opens]
    return StateRows(
        ids[born],
        nodes[born],
        first[born],
        np.maximum.reduceat(last[order], opens),
        [labels[row] for row in born.tolist()],
        [contexts[row] for row in born.tolist()],
    )


def _joined_transitions(parts: list[TransitionRows]) -> TransitionRows:
    rows = TransitionRows._make(np.concatenate(column) for column in zip(*parts, strict=True))
    order = np.lexsort((rows.first, rows.symbols, rows.sources))
    rows = TransitionRows._make(column[order] for column in rows)
    carries_on = rows.first[1:] <= rows.last[:-1] + 1
    for column in (rows.sources, rows.symbols, rows.nodes, rows.counts, rows.probabilities):
        carries_on &= column[1:] == column[:-1]
    opens = np.flatnonzero(np.concatenate([[True], ~carries_on]))
    kept = TransitionRows._make(column[opens] for column in rows)
    return kept._replace(last=np.maximum.reduceat(rows.last, opens))
