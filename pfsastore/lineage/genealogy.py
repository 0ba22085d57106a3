"""All the machines of a series of merges, from the finest one and the classes.

Read backwards, a series of splits is a series of merges, so this serves both. Level 0 is the finest
machine, and each step away from it adds a level.
"""

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np

from pfsastore.arrays import Floats, Ints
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
    node empty, at level `vacated`, the transitions into it move to the node of its `successor`.
    """

    def __init__(self, finest: Machine, levels: Sequence[Classes], splits: bool) -> None:
        self.finest, self.top, self.splits = finest, len(levels), splits
        self._counted = finest.edges.counts is not None
        n, ids = finest.n_states, [*finest.state_ids, *chain.from_iterable(levels)]
        place = {state: row for row, state in enumerate(ids)}
        self._classes = [[place[s] for s in fine] for level in levels for fine in level.values()]
        self.ids = np.array(ids, np.int64)
        sizes = np.array([len(fine) for fine in self._classes], np.int64)
        members = np.fromiter(chain.from_iterable(self._classes), np.int64)
        self.born = np.repeat(np.arange(self.top + 1), [n, *map(len, levels)])
        self.dead = np.full(len(ids), self.top + 1)
        self.dead[members] = np.repeat(self.born[n:], sizes)
        self._owners, self._edges = self._added_up(members, sizes)
        self._totals = np.bincount(self._owners, self._edges.flows, len(ids))

        arrivals = np.bincount(self._edges.targets[self._owners < n], minlength=n).tolist()
        representative, successor = list(range(n)), list(range(n))
        for fine in self._classes:  # the member that most transitions enter keeps its node
            representative.append(representative[max(fine, key=arrivals.__getitem__)])
            arrivals.append(sum(map(arrivals.__getitem__, fine)))
            for member in fine:
                successor[representative[member]] = representative[-1]
        self.representative, self.successor = np.array(representative), np.array(successor)
        self.vacated = np.zeros(n, np.int64)
        np.maximum.at(self.vacated, self.representative, self.dead)

    def _added_up(self, members: Ints, sizes: Ints) -> tuple[Ints, _Edges]:
        """Every transition, and the state that it leaves."""
        finest, n_symbols = self.finest, len(self.finest.alphabet)
        widths = np.bincount(finest.edges.sources).tolist()
        starts = np.zeros(len(self.ids) + 1, np.int64)
        starts[1 : finest.n_states + 1] = np.cumsum(widths)
        for fine in self._classes:  # only an upper bound, for room
            widths.append(min(sum(map(widths.__getitem__, fine)), n_symbols))
        edges = _Edges._make(np.zeros(sum(widths), kind) for kind in (int, int, float, float))
        own = finest.edges
        given = own.codes, own.targets, finest.edge_flows, own.probabilities
        for column, values in zip(edges, given, strict=True):
            column[: len(values)] = values
        _add_up(members, sizes, starts, edges, n_symbols)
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
    def _names(self) -> tuple[list[str], list[Context | None]]:
        labels, contexts = list(self.finest.stored_labels), list(self.finest.contexts)
        if self.splits:
            for fine in self._classes:
                contexts.append((contexts[fine[0]] or ())[1:])
            coarse = [context or () for context in contexts[len(labels) :]]
            return labels + spell(coarse, self.finest.alphabet), contexts
        lightness = (-self._totals).tolist()
        for fine in self._classes:
            labels.append(joined_label(labels[r] for r in sorted(fine, key=lightness.__getitem__)))
        return labels, contexts + [None] * len(self._classes)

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
        labels, contexts = self._names
        machine = Machine.of_edges(
            self.finest.alphabet,
            Edges(sources, edges.symbols, targets, edges.morph, counts).in_order(),
            state_ids=self.ids[alive],
            labels=[labels[row] for row in alive.tolist()],
            contexts=[contexts[row] for row in alive.tolist()],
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
            StateRows(self.ids, nodes[self.representative], *lives, *self._names),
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
        while len(edges):
            cut = self.vacated[targets]
            pieces.append(np.stack([edges, targets, born, np.minimum(cut, dead)])[:, cut > born])
            rest = np.stack([edges, self.successor[targets], np.maximum(cut, born), dead])
            edges, targets, born, dead = rest[:, cut < dead]
        return list(np.concatenate(pieces, axis=1))


@kernel(steps=lambda members, sizes, starts, edges, n_symbols: 3 * len(edges.flows))
def _add_up(members: Ints, sizes: Ints, starts: Ints, edges: _Edges, n_symbols: int) -> None:
    """Append each class's row, and its end to `starts`. Adding flows is Equation 5; a class
    without flow averages its rows."""
    symbols, targets, flows, morph = edges
    places, first = np.full(n_symbols, -1), 0
    for i in range(len(sizes)):
        row = len(starts) - 1 - len(sizes) + i
        stop, total = starts[row], 0.0
        for member in members[first : first + sizes[i]]:
            for edge in range(starts[member], starts[member + 1]):
                if places[symbols[edge]] < starts[row]:
                    places[symbols[edge]], symbols[stop], stop = stop, symbols[edge], stop + 1
                place = places[symbols[edge]]
                targets[place] = max(targets[place], targets[edge])
                flows[place] += flows[edge]
                morph[place] += morph[edge] / sizes[i]
                total += flows[edge]
        for place in range(starts[row], stop if total > 0 else 0):
            morph[place] = flows[place] / total
        starts[row + 1], first = stop, first + sizes[i]
