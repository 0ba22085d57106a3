"""All the machines of a series of merges, from the finest one and the classes.

Read backwards, a series of splits is a series of merges, so this serves both. Level 0 is the finest
machine, and each step away from it adds a level.
"""

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from pfsastore.arrays import Floats, Ints
from pfsastore.automaton.checks import rows_of
from pfsastore.automaton.machine import Context, Edges, Machine
from pfsastore.compiled import kernel
from pfsastore.data.alphabet import spell
from pfsastore.lineage.ledger import NO_COUNT, Ledger, StateRows, TransitionRows
from pfsastore.lineage.step import Classes

_LABEL_LENGTH = 40  # a label that grew with each merge would make a run's size quadratic


def joined_label(labels: Iterable[str]) -> str:
    """The label of a merged state, from those of its members, the most visited first."""
    label = "|".join(labels)
    too_long = len(label) > _LABEL_LENGTH or "…" in label
    return label[:_LABEL_LENGTH].split("…")[0] + "…" if too_long else label


class _Edges(NamedTuple):
    """The transitions of all states, state after state. A target is a row of the finest machine."""

    symbols: Ints
    targets: Ints
    flows: Floats
    morph: Floats


class Genealogy:
    """A table of every state of the series: the finest machine's, then one for each class.

    Each state stands on the node of one finest state, its `representative`. When a merge leaves a
    node empty, the transitions into it move to the node of its `successor`.
    """

    def __init__(self, finest: Machine, levels: Sequence[Classes], splits: bool) -> None:
        self.finest, self.top, self.splits = finest, len(levels), splits
        self._counted = finest.edges.counts is not None
        n, own = finest.n_states, finest.edges
        self.ids = np.array([*finest.state_ids, *chain.from_iterable(levels)], np.int64)
        classes = [fine for level in levels for fine in level.values()]
        self._bounds = np.cumsum([0, *map(len, classes)])
        self._members = rows_of(np.fromiter(chain.from_iterable(classes), np.int64), self.ids)
        self.born = np.repeat(np.arange(self.top + 1), [n, *map(len, levels)])
        self.dead = np.full(len(self.ids), self.top + 1)
        self.dead[self._members] = np.repeat(self.born[n:], np.diff(self._bounds))
        self.representative, self.successor = np.arange(len(self.ids)), np.arange(n)
        widths, arrivals = (np.bincount(c, None, len(self.ids)) for c in (own.sources, own.targets))
        series = self._members, self._bounds, len(finest.alphabet)
        _survey(*series, widths, arrivals, self.representative, self.successor)
        self._owners, self._edges = self._added_up(widths)
        self._totals = np.bincount(self._owners, self._edges.flows, len(self.ids))

    def _added_up(self, widths: Ints) -> tuple[Ints, _Edges]:
        """Every transition, and the state that it leaves."""
        finest, starts = self.finest, np.append(0, widths.cumsum())
        edges = _Edges._make(np.zeros(starts[-1], kind) for kind in (int, int, float, float))
        own = finest.edges
        given = own.codes, own.targets, finest.edge_flows, own.probabilities
        for column, values in zip(edges, given, strict=True):
            column[: len(values)] = values
        _add_up(self._members, self._bounds, starts, edges, len(finest.alphabet))
        owners = np.repeat(np.arange(len(self.ids)), np.diff(starts))
        return owners, _Edges._make(column[: starts[-1]] for column in edges)

    def sizes(self) -> list[int]:
        """The number of states at each level."""
        return [int(size) for size in self._by_level(np.ones(len(self.ids)))]

    def entropy_rates(self) -> list[float]:
        flows, morph = self._edges.flows, self._edges.morph
        bits = np.bincount(self._owners, -flows * np.log2(np.where(flows > 0, morph, 1.0)))
        total = self._totals[: self.finest.n_states].sum()
        return [max(0.0, rate) for rate in self._by_level(bits / total)]

    def _by_level(self, values: Floats) -> list[float]:
        change = np.bincount(self.born, values, self.top + 2) - np.bincount(self.dead, values)
        return list(np.cumsum(change)[:-1].tolist())

    @cached_property
    def _contexts(self) -> list[Context | None]:
        contexts = list(self.finest.contexts)
        for first in self._members[self._bounds[:-1]].tolist():
            contexts.append((contexts[first] or ())[1:] if self.splits else None)
        return contexts

    @cached_property
    def _labels(self) -> list[str]:
        labels = list(self.finest.stored_labels)
        if self.splits:
            coarse = [context or () for context in self._contexts[len(labels) :]]
            return labels + spell(coarse, self.finest.alphabet)
        lightness, members = (-self._totals).tolist(), self._members.tolist()
        for start, stop in pairwise(self._bounds.tolist()):
            heaviest_first = sorted(members[start:stop], key=lightness.__getitem__)
            labels.append(joined_label(labels[row] for row in heaviest_first))
        return labels

    def coarsest(self) -> tuple[Machine, Ints]:
        """The machine at the last level, and the representative of each of its states."""
        alive = np.flatnonzero(self.dead > self.top)
        alive = alive[np.argsort(self.ids[alive])]
        holder = self.successor
        while (holder[holder] != holder).any():
            holder = holder[holder]
        row_of = np.zeros(len(holder), np.int64)
        row_of[self.representative[alive]] = np.arange(len(alive))
        kept = self.dead[self._owners] > self.top
        edges = _Edges._make(column[kept] for column in self._edges)
        sources = row_of[self.representative[self._owners[kept]]]
        targets = row_of[holder[edges.targets]]
        counts = edges.flows.astype(np.int64) if self._counted else None
        machine = Machine.of_edges(
            self.finest.alphabet,
            Edges(sources, edges.symbols, targets, edges.morph, counts).in_order(),
            state_ids=self.ids[alive],
            labels=lambda: [self._labels[row] for row in alive.tolist()],
            contexts=[self._contexts[row] for row in alive.tolist()],
        )
        return machine, self.representative[alive]

    def ledger(self, first_step: int, nodes: Ints) -> Ledger:
        """The rows of the series, given the node of each finest state."""

        def steps(born: Ints, dead: Ints) -> tuple[Ints, Ints]:
            if self.splits:
                return first_step + self.top + 1 - dead, first_step + self.top - born
            return first_step + born, first_step + dead - 1

        edges, targets, born, dead = self._transitions()
        counts = self._edges.flows[edges].astype(np.int64)
        lives = steps(self.born, self.dead)
        return Ledger(
            self.finest.alphabet,
            StateRows(self.ids, nodes[self.representative], *lives, self._labels, self._contexts),
            TransitionRows(
                self.ids[self._owners[edges]],
                self._edges.symbols[edges],
                nodes[targets],
                counts if self._counted else np.full(len(edges), NO_COUNT),
                self._edges.morph[edges],
                *steps(born, dead),
            ),
        )

    def _transitions(self) -> list[Ints]:
        """A stored transition points at one node, so each needs a row for every node that its
        target stands on during its life. Returns each row's edge, target, and levels."""
        edges, targets = np.arange(len(self._owners)), self._edges.targets
        born, dead, pieces = self.born[self._owners], self.dead[self._owners], []
        vacated = np.zeros(self.finest.n_states, np.int64)
        np.maximum.at(vacated, self.representative, self.dead)
        while len(edges):
            cut = vacated[targets]
            pieces.append(np.stack([edges, targets, born, np.minimum(cut, dead)])[:, cut > born])
            rest = np.stack([edges, self.successor[targets], np.maximum(cut, born), dead])
            edges, targets, born, dead = rest[:, cut < dead]
        return list(np.concatenate(pieces, axis=1))


@kernel(steps=lambda members, *_: len(members), views=True)
def _survey(
    members: Ints,
    bounds: Ints,
    n_symbols: int,
    widths: Ints,
    arrivals: Ints,
    representative: Ints,
    successor: Ints,
) -> None:
    """For each class: the most transitions that can leave it, how many enter it, and its node,
    which is that of the member that most transitions enter."""
    for i in range(len(bounds) - 1):
        row, keeper = len(successor) + i, members[bounds[i]]
        for member in members[bounds[i] : bounds[i + 1]]:
            keeper = member if arrivals[member] > arrivals[keeper] else keeper
            widths[row] = min(widths[row] + widths[member], n_symbols)
            arrivals[row] += arrivals[member]
        representative[row] = representative[keeper]
        for member in members[bounds[i] : bounds[i + 1]]:
            successor[representative[member]] = representative[row]


@kernel(steps=lambda members, bounds, starts, edges, n_symbols: 3 * len(edges.flows))
def _add_up(members: Ints, bounds: Ints, starts: Ints, edges: _Edges, n_symbols: int) -> None:
    """Append each class's row, and its end to `starts`. Adding flows is Equation 5; a class
    without flow averages its rows."""
    symbols, targets, flows, morph = edges
    places = np.full(n_symbols, -1)
    for i in range(len(bounds) - 1):
        row = len(starts) - len(bounds) + i
        stop, total = starts[row], 0.0
        for member in members[bounds[i] : bounds[i + 1]]:
            for edge in range(starts[member], starts[member + 1]):
                if places[symbols[edge]] < starts[row]:
                    places[symbols[edge]], symbols[stop], stop = stop, symbols[edge], stop + 1
                place = places[symbols[edge]]
                targets[place] = max(targets[place], targets[edge])
                flows[place] += flows[edge]
                morph[place] += morph[edge] / (bounds[i + 1] - bounds[i])
                total += flows[edge]
        for place in range(starts[row], stop if total > 0 else 0):
            morph[place] = flows[place] / total
        starts[row + 1] = stop
