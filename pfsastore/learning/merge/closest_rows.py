"""Algorithm 4: merge the two states whose rows are closest, as long as d allows."""

from collections.abc import Iterator

import numpy as np

from pfsastore import progress
from pfsastore.arrays import Floats, Ints
from pfsastore.automaton.depth import depth
from pfsastore.automaton.machine import Machine
from pfsastore.compiled import kernel
from pfsastore.learning.merge.merger import Merger, Yardstick
from pfsastore.lineage.recorder import Recorder


def merge_closest_rows(
    recorder: Recorder, yardstick: Yardstick, *, eta: float | None, max_states: int | None
) -> None:
    """Merge down to `max_states`, by merges that leave d below `eta`.

    With absent transitions a merge can lengthen the memory. The result must stay a D-Markov
    machine, so such a merge is turned down.
    """
    machine = recorder.machine
    merger = Merger(recorder, yardstick)
    deepest = None if (machine.delta >= 0).all() else machine.depth
    pairs, refusal = _Pairs(machine), ""
    with progress.task("Merging") as advance:
        while len(merger.state_of) > (max_states or 1):
            refusal = ""
            for row_distance, a, b in pairs.closest_first():
                merger.attempt(a, b)
                distance, fault = merger.check(eta, quickly=bool(refusal))
                if not fault and deepest is not None and depth(merger.tables()[0], deepest) is None:
                    fault = f"would need a memory longer than {deepest} symbols"
                if not fault:
                    why = f"have the closest rows that may merge, {row_distance:.3g} apart"
                    pairs.replace(
                        merger.keep(why, distance, row_distance=row_distance), merger.flows
                    )
                    advance(1)
                    break
                refusal = refusal or f"no pair may merge; the closest, {merger.pair()}, {fault}"
                merger.undo()
            else:
                merger.require(max_states, refusal)
                return merger.finish(refusal)
    return merger.finish(f"max_states {max_states} is met" if max_states else "one state is left")


class _Pairs:
    """The pairs of current states in order of row distance; ties by the newer id, then the older.

    Each state remembers its nearest older state. A merge only adds newer states, so those entries
    stay right, or, where the older state is gone, stay a lower bound until they are needed.
    """

    def __init__(self, machine: Machine) -> None:
        n = machine.n_states
        self._morph = np.concatenate([machine.morph, machine.morph])  # by order of birth
        self._row = np.concatenate([np.arange(n), np.full(n, -1)])  # -1 once merged away
        self._born = dict(enumerate(range(n)))
        self._size = n
        self._gaps, self._older = np.full((2, 2 * n), -1.0), np.full((2, 2 * n), -1)

    def closest_first(self) -> Iterator[tuple[float, int, int]]:
        last = -1
        while True:
            last = _next_pair(self._morph, self._row, self._gaps, self._older, self._size, last)
            if last < 0:
                return
            older = self._row.item(self._older.item(1, last))
            yield self._gaps.item(1, last), older, self._row.item(last)

    def replace(self, groups: dict[int, list[int]], flows: Floats) -> None:
        for root, rows in groups.items():
            members = [self._born.pop(row) for row in rows]
            total = flows.item(root, -1)
            row = flows[root, :-1] / total if total else self._morph[members].mean(axis=0)
            for member in members:
                self._row[member] = -1
            self._morph[self._size], self._row[self._size] = row, root
            self._born[root], self._size = self._size, self._size + 1


@kernel
def _next_pair(morph: Floats, row: Ints, gaps: Floats, older: Ints, size: int, last: int) -> int:
    """The newer state of the pair after the one that `last` gave, or -1 at the end.

    Row 0 of `gaps` and `older` is each state's nearest older state. Row 1 is its nearest that has
    not been offered since the last merge.
    """
    for state in range(size if last < 0 else 0):
        gaps[1, state], older[1, state] = gaps[0, state], older[0, state]
    while True:
        if last >= 0:
            offered = older[1, last] >= 0 and row[older[1, last]] >= 0
            floor, after = (gaps[1, last], older[1, last]) if offered else (-1.0, -1)
            nearest, partner = np.inf, -1
            for other in range(last):
                if row[other] >= 0:
                    gap = 0.0
                    for symbol in range(morph.shape[1]):
                        gap += abs(morph[last, symbol] - morph[other, symbol])
                    if gap < nearest and (gap > floor or (gap == floor and other > after)):
                        nearest, partner = gap, other
            gaps[1, last], older[1, last] = nearest, partner
            if not offered:
                gaps[0, last], older[0, last] = nearest, partner
        last, least = -1, np.inf
        for state in range(size):
            if row[state] >= 0 and gaps[1, state] < least:
                last, least = state, gaps[1, state]
        if last < 0 or (older[1, last] >= 0 and row[older[1, last]] >= 0):
            return last
