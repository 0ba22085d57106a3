"""A machine's transitions, laid out so that each is found in one step.

That of a state on a symbol is in slot `starts[state] + symbol`, if the state owns that slot. Rows
with few transitions fill each other's gaps: the row displacement of Tarjan and Yao (1979).
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pfsastore.arrays import Array, Floats, Ints
from pfsastore.compiled import kernel

if TYPE_CHECKING:
    from pfsastore.automaton.machine import Edges

_ROOMY = 1 << 17  # cells that take less time to fill than to pack


class Slots(NamedTuple):
    starts: Ints
    """By state."""
    owners: Array
    """The state whose transition is in each slot, or -1. The metric d needs none if no rows
    share slots."""
    targets: Array
    morph: Floats

    @classmethod
    def of(cls, edges: Edges, n_symbols: int) -> Slots:
        n = edges.sources.item(-1) + 1
        starts = np.arange(0, n * n_symbols, n_symbols)
        if n * n_symbols > max(4 * len(edges.codes), _ROOMY):
            _pack(edges.sources, edges.codes, np.zeros(n * n_symbols, bool), starts)
        size, places = starts.item(-1) + n_symbols, starts[edges.sources] + edges.codes
        (owners, targets), morph = np.full((2, size), -1, np.int32), np.zeros(size)
        owners[places], targets[places] = edges.sources, edges.targets
        morph[places] = edges.probabilities
        return cls(starts, owners, targets, morph)

    def on(self, rows: Array | int, code: int) -> tuple[Array, Floats]:
        """The target and the probability of each row's transition on a code, or -1 and 0."""
        places = self.starts[rows] + code
        own = self.owners[places] == rows
        return np.where(own, self.targets[places], -1), np.where(own, self.morph[places], 0)


@kernel(steps=lambda sources, codes, *_: 3 * len(codes), views=True)
def _pack(sources: Ints, codes: Ints, taken: Array, starts: Ints) -> None:
    """Start each row at the first place, from that of the row before, where its slots are free."""
    first, start = 0, 0
    for row in range(len(starts)):
        edge = first
        while edge < len(codes) and sources[edge] == row:
            edge, start = (first, start + 1) if taken[start + codes[edge]] else (edge + 1, start)
        for own in range(first, edge):
            taken[start + codes[own]] = True
        starts[row], first = start, edge
