"""Carry probabilities along a machine: forwards from one belief, or backwards for all states."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pfsastore import progress
from pfsastore.arrays import Floats, Ints
from pfsastore.automaton.machine import Edges, Machine
from pfsastore.automaton.sampling import SILENT, Moves, Sampler
from pfsastore.automaton.smoothing import Smoothed
from pfsastore.compiled import POSITIVE, kernel
from pfsastore.limits import check_table_size

ANY = -1
SPENT = 1e-12  # a stay that is this unlikely to go on has ended
_WORK = 1 << 24  # transitions visited in one call, which bounds the wait for Ctrl-C
_TINY = 1e-200  # smaller weights are skipped, since denormal numbers are slow


class Dynamics(NamedTuple):
    """How a forecast moves, by the probabilities that scoring uses.

    A transition that the machine lacks has its symbol's `base` times its state's scale, and leads
    to the node `n_states + symbol`. From there, detours go to the states that this symbol leads to
    elsewhere, as often as it does.
    """

    moves: Moves
    first: Ints
    """Where the moves of each state begin."""
    scales: Floats
    base: Floats
    detours: Moves

    @classmethod
    def of(cls, machine: Machine, smoothed: Smoothed) -> Dynamics:
        """A trace that has ended stays ended: END leads to one more state, which repeats it."""
        (sources, codes, targets, chances, counts), flows = machine.edges, machine.edge_flows
        n, n_symbols = machine.n_states + machine.traces, len(machine.alphabet)
        chances, scales = chances if counts is None else smoothed.chances, smoothed.scales
        if machine.traces:
            targets, scales = np.where(codes == n_symbols - 1, n - 1, targets), np.append(scales, 0)
        detours = _detours(machine, targets, flows, n)
        barred = smoothed.barred.copy()
        barred[sources[codes == barred[sources]]] = -1
        rows = np.flatnonzero(barred >= 0)
        parts = [
            (sources, codes, targets, chances),
            (rows, barred[rows], n + barred[rows], np.full(len(rows), smoothed.floor)),
            *[([n - 1], [n_symbols - 1], [n - 1], [1.0])] * machine.traces,
        ]
        edges = Edges._make([*map(np.concatenate, zip(*parts, strict=True)), None]).in_order()
        moves = Moves.plain(edges.sources, edges.probabilities, edges.targets, edges.codes)
        first = edges.sources.searchsorted(np.arange(n + 1))
        return cls(moves, first, scales * (np.diff(first) < n_symbols), smoothed.base, detours)

    def sampler(self) -> Sampler:
        """The symbols that a state lacks between two of its own are one move, to a last node that
        draws from that part of `base`."""
        (sources, _, _, codes, *_), first, scales, base, detours = self
        n, symbols, below = len(scales), np.arange(len(base)), np.append(0, base.cumsum())
        rows = np.insert(sources, first[1:], np.arange(n))
        starts, stops = np.insert(codes + 1, first[:-1], 0), np.insert(codes, first[1:], len(base))
        lacking = scales[rows] * (below[stops] - below[starts])
        prior, silent = n + len(base) + 1, np.full(len(rows), SILENT)
        gaps = rows, lacking, np.full(len(rows), prior), silent, below[starts], scales[rows]
        places = np.arange(len(codes)) + sources + 1
        own = Moves._make(np.insert(a, places, b) for a, b in zip(gaps, self.moves, strict=True))
        from_base = Moves.plain(np.full(len(base), prior), base, n + symbols, symbols)
        return Sampler.of_moves(n, own, detours, from_base)

    def forwards(self, belief: Floats, horizon: int, only: int = ANY) -> Floats:
        """The probability of each symbol at each step from this belief.

        With `only`, just the paths that repeat that symbol go on, and the result ends early once
        they are spent.
        """
        belief = np.pad(belief, (0, len(self.scales) - len(belief)))
        pieces: list[Floats] = []
        done, most = 0, max(_WORK // _size(self), 1)
        with progress.task("Forecasting", horizon) as advance:
            while done < horizon and belief.sum() >= SPENT:
                size = min(horizon - done, most, done + 64)  # most stays end long before
                piece = np.zeros((size, len(self.base)))
                pieces.append(piece[: _forwards(self, belief, only, piece)])
                done += size
                advance(size)
        return np.concatenate(pieces)

    def backwards(self, horizon: int) -> Iterator[Floats]:
        """For each step ahead, the probability of each symbol from each state."""
        from scipy import sparse

        (sources, chances, targets, codes, *_), _, scales, base, detours = self
        n, n_symbols = len(scales), len(base)
        check_table_size(n, n_symbols)
        table = np.outer(scales, base)
        table[sources, codes] = chances
        yield table
        # Each state is first taken to lack every symbol, and its own moves then correct that.
        nodes, usual = n + n_symbols + 1, scales[sources] * base[codes]
        cells = np.tile(sources, 2), np.append(targets, n + codes)
        moves = sparse.csr_array((np.append(chances, -usual), cells), (n, nodes))
        ways = sparse.csr_array(
            (detours.chances, (detours.sources - n, detours.targets)), (nodes - n, nodes)
        )
        direct, unseen = ways[:, :n], ways[:, [-1]].toarray()
        own, astray = moves[:, :n], moves[:, n:]
        complete = not (scales.any() or astray.count_nonzero())
        for _ in range(1, horizon):
            further = own @ table
            if not complete:
                after = direct @ table
                after += unseen * after[-1]
                further += astray @ after
                further += np.outer(scales, base @ after[:-1])
            yield (table := np.maximum(further, 0, out=further))


def _detours(machine: Machine, targets: Ints, flows: Floats, n: int) -> Moves:
    n_symbols, used = len(machine.alphabet), flows > 0
    keys, edge = np.unique((machine.edges.codes * n + targets)[used], return_inverse=True)
    weights, (symbols, targets) = np.bincount(edge, flows[used]), np.divmod(keys, n)
    totals = np.bincount(symbols, weights, n_symbols)
    visits = np.bincount(machine.edges.sources, flows)
    # A symbol that never occurred tells nothing, so it leads to one last node for all states.
    unseen, visited = np.flatnonzero(totals == 0), np.flatnonzero(visits)
    onwards = np.where(machine.traces & (unseen == n_symbols - 1), n - 1, n + n_symbols)
    sources = n + np.concatenate([symbols, unseen, np.full(len(visited), n_symbols)])
    shares = weights / totals[symbols], np.ones(len(unseen)), visits[visited] / visits.sum()
    ends, order = np.concatenate([targets, onwards, visited]), np.argsort(sources, kind="stable")
    return Moves.plain(sources[order], np.concatenate(shares)[order], ends[order])


def _size(dynamics: Dynamics) -> int:
    return len(dynamics.moves.codes) + len(dynamics.detours.codes) + len(dynamics.base)


@kernel(steps=lambda dynamics, belief, only, result: 2 * len(result) * _size(dynamics))
def _forwards(dynamics: Dynamics, belief: Floats, only: int, result: Floats) -> int:
    """Fill `result` and move `belief` on. Returns the number of steps filled."""
    (_, chances, targets, codes, _, _), first, scales, base, detours = dynamics
    nodes, shares, ends = detours.sources, detours.chances, detours.targets
    n, n_symbols = len(scales), len(base)
    after, having = np.zeros(n + n_symbols + 1), np.zeros(n_symbols)
    for step in range(len(result)):
        row, left, scaled, astray = result[step], 0.0, 0.0, False
        for state in range(n):
            weight = belief[state]
            if weight > _TINY:
                share = weight * scales[state]
                scaled += share
                for move in range(first[state] & POSITIVE, first[state + 1] & POSITIVE):
                    symbol, flow = codes[move] & POSITIVE, weight * chances[move]
                    row[symbol] += flow
                    if share:
                        having[symbol] += share
                    if only < 0 or symbol == only:
                        after[targets[move] & POSITIVE] += flow
        for symbol in range(n_symbols):
            flow, having[symbol] = max(scaled - having[symbol], 0.0) * base[symbol], 0.0
            row[symbol] += flow
            if only < 0 or symbol == only:
                after[n + symbol] += flow
                left, astray = left + row[symbol], astray or after[n + symbol] > 0
        for move in range(len(nodes) if astray else 0):
            after[ends[move] & POSITIVE] += after[nodes[move] & POSITIVE] * shares[move]
        for node in range(n):
            belief[node] = after[node]
        after.fill(0.0)
        if left < SPENT:
            return step + 1
    return len(result)
