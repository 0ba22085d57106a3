"""All the machines of a stretch of merges, from the finest one and the classes.

Read backwards, a stretch of splits is a stretch of merges, so this serves both. Level 0 is the
finest machine, and each step away from it adds a level.
"""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from pfsastore.arrays import Floats, Ints
from pfsastore.automaton.machine import Context, Machine, row_entropies
from pfsastore.compiled import kernel
from pfsastore.data.alphabet import spell
from pfsastore.lineage.ledger import NO_COUNT, Ledger, StateRows, TransitionRows
from pfsastore.lineage.step import Classes

_LABEL_LENGTH = 40


class Genealogy:
    """A table of every state of the stretch: the finest machine's, then one for each class."""

    def __init__(self, finest: Machine, levels: Sequence[Classes], splits: bool) -> None:
        self.finest, self.top, self.splits = finest, len(levels), splits
        n, ids = finest.n_states, [*finest.state_ids, *chain.from_iterable(levels)]
        place = {state: row for row, state in enumerate(ids)}
        self._classes = [[place[s] for s in fine] for level in levels for fine in level.values()]
        self.ids = np.array(ids, np.int64)
        sizes = np.array([len(fine) for fine in self._classes], np.int64)
        members = np.fromiter(chain.from_iterable(self._classes), np.int64)
        self.born = np.repeat(np.arange(self.top + 1), [n, *map(len, levels)])
        self.dead = np.full(len(ids), self.top + 1)
        self.dead[members] = np.repeat(self.born[n:], sizes)

        shape = len(ids), len(finest.alphabet)
        self.flows, self.morph, self.targets = np.zeros(shape), np.zeros(shape), np.full(shape, -1)
        self.flows[:n], self.morph[:n], self.targets[:n] = finest.flows, finest.morph, finest.delta
        # Each state stands on the node of one finest state, its heir.
        self.heir, self.ceded_to = np.arange(len(ids)), np.arange(n)
        _add_up(members, sizes, self.flows, self.morph, self.targets, self.heir, self.ceded_to)
        self.ceded_at = np.zeros(n, np.int64)
        np.maximum.at(self.ceded_at, self.heir, self.dead)

    def sizes(self) -> list[int]:
        """The number of states at each level."""
        return [int(size) for size in self._by_level(np.ones(len(self.ids)))]

    def entropy_rates(self) -> list[float]:
        total = self.flows[: self.finest.n_states].sum()
        return [max(rate, 0.0) for rate in self._by_level(row_entropies(self.flows) / total)]

    def _by_level(self, values: Floats) -> list[float]:
        change = np.bincount(self.born, values, self.top + 2) - np.bincount(self.dead, values)
        return list(np.cumsum(change)[:-1].tolist())

    def _names(self) -> tuple[list[str], list[Context | None]]:
        labels, contexts = list(self.finest.stored_labels), list(self.finest.contexts)
        if self.splits:
            for fine in self._classes:
                contexts.append((contexts[fine[0]] or ())[1:])
            coarse = [context or () for context in contexts[len(labels) :]]
            return labels + spell(coarse, self.finest.alphabet), contexts
        weight = self.flows.sum(axis=1).tolist()
        for fine in self._classes:
            label = "|".join(labels[row] for row in sorted(fine, key=lambda row: -weight[row]))
            too_long = len(label) > _LABEL_LENGTH or "…" in label
            labels.append(label[:_LABEL_LENGTH].split("…")[0] + "…" if too_long else label)
        return labels, contexts + [None] * len(self._classes)

    def coarsest(self) -> tuple[Machine, Ints]:
        """The machine at the last level, and the heir of each of its states."""
        alive = np.flatnonzero(self.dead > self.top)
        alive = alive[np.argsort(self.ids[alive])]
        holder = self.ceded_to
        while (holder[holder] != holder).any():
            holder = holder[holder]
        row_of = np.zeros(len(holder), np.int64)
        row_of[self.heir[alive]] = np.arange(len(alive))
        targets, (labels, contexts) = self.targets[alive], self._names()
        machine = Machine(
            self.finest.alphabet,
            np.where(targets < 0, -1, row_of[holder[targets]]),
            self.morph[alive],
            counts=None if self.finest.counts is None else self.flows[alive].astype(np.int64),
            state_ids=self.ids[alive],
            labels=[labels[row] for row in alive.tolist()],
            contexts=[contexts[row] for row in alive.tolist()],
        )
        return machine, self.heir[alive]

    def ledger(self, first_step: int, nodes: Ints) -> Ledger:
        """The stretch's rows, given the node of each finest state."""

        def steps(born: Ints, dead: Ints) -> tuple[Ints, Ints]:
            if self.splits:
                return first_step + self.top + 1 - dead, first_step + self.top - born
            return first_step + born, first_step + dead - 1

        rows, symbols, heirs, born, dead = self._transitions()
        counts = self.flows[rows, symbols].astype(np.int64)
        return Ledger(
            self.finest.alphabet,
            StateRows(self.ids, nodes[self.heir], *steps(self.born, self.dead), *self._names()),
            TransitionRows(
                self.ids[rows],
                symbols,
                nodes[heirs],
                np.full(len(rows), NO_COUNT) if self.finest.counts is None else counts,
                self.morph[rows, symbols],
                *steps(born, dead),
            ),
        )

    def _transitions(self) -> list[Ints]:
        """Cut each state's transitions at the levels where the target cedes its node."""
        rows, symbols = np.nonzero(self.targets >= 0)
        heirs, born, dead = self.targets[rows, symbols], self.born[rows], self.dead[rows]
        pieces = []
        while len(rows):
            cut = self.ceded_at[heirs]
            pieces.append(
                np.stack([rows, symbols, heirs, born, np.minimum(cut, dead)])[:, cut > born]
            )
            rest = np.stack([rows, symbols, self.ceded_to[heirs], np.maximum(cut, born), dead])
            rows, symbols, heirs, born, dead = rest[:, cut < dead]
        return list(np.concatenate(pieces, axis=1))


@kernel
def _add_up(
    members: Ints,
    sizes: Ints,
    flows: Floats,
    morph: Floats,
    targets: Ints,
    heir: Ints,
    ceded_to: Ints,
) -> None:
    """Fill each class's row. Adding flows is Equation 5; a class without flow averages its rows."""
    n, n_symbols = len(ceded_to), flows.shape[1]
    pull = np.zeros(len(heir), np.int64)
    for row in range(n):
        for symbol in range(n_symbols):
            pull[max(targets[row, symbol], 0)] += targets[row, symbol] >= 0
    start = 0
    for row in range(n, len(heir)):
        stop, total, most = start + sizes[row - n], 0.0, members[start]
        for i in range(start, stop):
            member = members[i]
            pull[row] += pull[member]
            most = member if pull[member] > pull[most] else most
            for symbol in range(n_symbols):
                total += flows[member, symbol]
                flows[row, symbol] += flows[member, symbol]
                morph[row, symbol] += morph[member, symbol] / (stop - start)
                targets[row, symbol] = max(targets[row, symbol], targets[member, symbol])
        heir[row] = heir[most]
        for i in range(start, stop):
            ceded_to[heir[members[i]]] = heir[most]
        for symbol in range(n_symbols if total > 0 else 0):
            morph[row, symbol] = flows[row, symbol] / total
        start = stop
