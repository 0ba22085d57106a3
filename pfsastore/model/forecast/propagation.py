"""Carry probabilities along a machine: forwards from one belief, or backwards for all states."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pfsastore import progress
from pfsastore.arrays import Floats, Ints, readonly
from pfsastore.automaton.machine import Machine
from pfsastore.automaton.sampling import Detours, Sampler
from pfsastore.automaton.smoothing import smoothed
from pfsastore.compiled import kernel

ANY = -1
SPENT = 1e-12  # a stay that is this unlikely to go on has ended
_WORK = 1 << 24  # cells of the machine visited in one call, which bounds the wait for Ctrl-C
_TINY = 1e-200  # smaller weights are skipped, since denormal numbers are slow


class Dynamics(NamedTuple):
    """How a forecast moves, by the probabilities that scoring uses.

    A transition that the machine lacks leads to the node `n_states + symbol`. From there, detours
    go to the states that this symbol leads to elsewhere, as often as it does.
    """

    delta: Ints
    chances: Floats
    detours: Detours

    @classmethod
    def of(cls, machine: Machine, repeats: bool = True) -> Dynamics:
        """A trace that has ended stays ended: END leads to one more state, which repeats it."""
        delta, flows = machine.delta, machine.flows
        chances = machine.morph if machine.counts is None else smoothed(machine, repeats)[0]
        if machine.traces:
            row = (0, 1), (0, 0)
            delta, flows, chances = np.pad(delta, row), np.pad(flows, row), np.pad(chances, row)
            delta[:, -1], chances[-1, -1] = machine.n_states, 1.0
        return cls.of_tables(delta, flows, chances)

    @classmethod
    def of_tables(cls, delta: Ints, flows: Floats, chances: Floats) -> Dynamics:
        n, n_symbols = delta.shape
        rows, codes = np.nonzero(flows)
        keys, edge = np.unique(codes * n + delta[rows, codes], return_inverse=True)
        weights = np.bincount(edge, flows[rows, codes])
        symbols, targets = np.divmod(keys, n)
        totals, visits = np.bincount(symbols, weights, n_symbols), flows.sum(axis=1)
        # A symbol that never occurred tells nothing, so it leads to one last node for all states.
        unseen, visited = np.flatnonzero(totals == 0), np.flatnonzero(visits)
        sources = n + np.concatenate([symbols, unseen, np.full(len(visited), n_symbols)])
        shares = weights / totals[symbols], np.ones(len(unseen)), visits[visited] / visits.sum()
        ends = targets, np.full(len(unseen), n + n_symbols), visited
        order = np.argsort(sources, kind="stable")
        detours = Detours(
            sources[order], np.concatenate(shares)[order], np.concatenate(ends)[order]
        )
        return cls(np.where(delta < 0, n + np.arange(n_symbols), delta), readonly(chances), detours)

    def sampler(self) -> Sampler:
        return Sampler.of_tables(*self)

    def forwards(self, belief: Floats, horizon: int, only: int = ANY) -> Floats:
        """The probability of each symbol at each step from this belief.

        With `only`, just the paths that repeat that symbol go on, and the result ends early once
        they are spent.
        """
        belief = np.pad(belief, (0, len(self.delta) - len(belief)))
        pieces: list[Floats] = []
        done, most = 0, max(_WORK // self.delta.size, 1)
        with progress.task("Forecasting", horizon) as advance:
            while done < horizon and belief.sum() >= SPENT:
                size = min(
                    horizon - done, most, done + 64
                )  # most stays end long before the horizon
                piece = np.zeros((size, self.delta.shape[1]))
                pieces.append(piece[: _forwards(self, belief, only, piece)])
                done += size
                advance(size)
        return np.concatenate(pieces)

    def backwards(self, horizon: int) -> Iterator[Floats]:
        """For each step ahead, the probability of each symbol from each state."""
        from scipy import sparse

        n, n_symbols = self.delta.shape
        rows, codes = np.nonzero(self.chances * (self.delta < n))
        moves = sparse.csr_array(
            (self.chances[rows, codes], (rows, self.delta[rows, codes])), (n, n)
        )
        lacking, (sources, shares, targets) = self.chances * (self.delta >= n), self.detours
        detours = sparse.csr_array(
            (shares, (sources - n, targets)), (n_symbols + 1, n + n_symbols + 1)
        )
        direct, unseen = detours[:, :n], detours[:, [-1]].toarray()
        table, complete = self.chances, not lacking.any()
        yield table
        for _ in range(1, horizon):
            further = moves @ table
            if not complete:
                after = direct @ table
                further += lacking @ (after + unseen * after[-1])[:-1]
            yield (table := further)


@kernel(steps=lambda dynamics, belief, only, result: len(result) * dynamics.delta.size)
def _forwards(dynamics: Dynamics, belief: Floats, only: int, result: Floats) -> int:
    """Fill `result` and move `belief` on. Returns the number of steps filled."""
    delta, chances, (sources, shares, targets) = dynamics
    n, n_symbols = delta.shape
    after = np.zeros(n + n_symbols + 1)
    for step in range(len(result)):
        left, astray = 0.0, False
        for state in range(n):
            for symbol in range(n_symbols if belief[state] > _TINY else 0):
                flow = belief[state] * chances[state, symbol]
                result[step, symbol] += flow
                if flow > 0 and (only < 0 or symbol == only):
                    after[delta[state, symbol]] += flow
                    left, astray = left + flow, astray or delta[state, symbol] >= n
        for edge in range(len(sources) if astray else 0):
            after[targets[edge]] += after[sources[edge]] * shares[edge]
        for node in range(len(after)):
            if node < n:
                belief[node] = after[node]
            after[node] = 0.0
        if left < SPENT:
            return step + 1
    return len(result)
