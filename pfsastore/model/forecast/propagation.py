"""Carry probabilities along a machine: forwards from one belief, or backwards for all states."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pfsastore.arrays import Floats, Ints, readonly, spans
from pfsastore.automaton.chain import escapes
from pfsastore.automaton.machine import Machine
from pfsastore.compiled import kernel

ANY = -1
SPENT = 1e-12
_WORK = 1 << 24  # cells of the machine visited in one call, which bounds the wait for Ctrl-C


class Dynamics(NamedTuple):
    """How a forecast moves. `leak` and `restart` are those of `automaton.chain.escapes`."""

    delta: Ints
    morph: Floats
    leak: Floats
    restart: Floats

    @classmethod
    def of(cls, machine: Machine) -> Dynamics:
        """A trace that has ended stays ended: END leads to one more state, which repeats it."""
        if machine.start is None:
            return cls.of_tables(machine.delta, machine.morph, *escapes(machine))
        one_more = (0, 1), (0, 0)
        delta, morph = np.pad(machine.delta, one_more), np.pad(machine.morph, one_more)
        delta[:, -1], morph[-1, -1] = machine.n_states, 1.0
        return cls.of_tables(delta, morph, np.zeros(len(delta)), np.zeros(len(delta)))

    @classmethod
    def of_tables(cls, delta: Ints, morph: Floats, leak: Floats, restart: Floats) -> Dynamics:
        return cls(readonly(delta), readonly(morph), readonly(leak), readonly(restart))

    def forwards(self, belief: Floats, horizon: int, only: int = ANY) -> Floats:
        """The probability of each symbol at each step from this belief.

        With `only`, just the paths that repeat that symbol go on, and the result ends early once
        they are spent.
        """
        belief = np.pad(belief, (0, len(self.delta) - len(belief)))
        pieces = []
        for start, stop in spans(horizon, min(max(_WORK // self.delta.size, 1), 4096)):
            piece = np.zeros((stop - start, self.delta.shape[1]))
            pieces.append(piece[: _forwards(self, belief, only, piece)])
            if belief.sum() < SPENT:
                break
        return np.concatenate(pieces)

    def backwards(self, horizon: int) -> Iterator[Floats]:
        """For each step ahead, the probability of each symbol from each state."""
        table, trapped = self.morph.copy(), np.flatnonzero(self.leak)
        for step in range(horizon):
            if step:
                table = _one_further(self.delta, self.morph, table)
            if len(trapped):
                table[trapped] += self.leak[trapped, None] * (self.restart @ table - table[trapped])
            yield table


@kernel
def _forwards(dynamics: Dynamics, belief: Floats, only: int, result: Floats) -> int:
    """Fill `result` and move `belief` on. Returns the number of steps filled."""
    delta, morph, leak, restart = dynamics
    after = np.empty(len(belief))
    for step in range(len(result)):
        escaped, left = 0.0, 0.0
        for state in range(len(belief)):
            escaped += belief[state] * leak[state]
            after[state] = 0.0
        for state in range(len(belief)):
            weight = belief[state] * (1 - leak[state]) + escaped * restart[state]
            for symbol in range(morph.shape[1] if weight > 1e-200 else 0):
                flow = weight * morph[state, symbol]
                result[step, symbol] += flow
                if flow > 0 and (only < 0 or symbol == only):
                    after[delta[state, symbol]] += flow
                    left += flow
        for state in range(len(belief)):
            belief[state] = after[state]
        if left < SPENT:
            return step + 1
    return len(result)


@kernel
def _one_further(delta: Ints, morph: Floats, table: Floats) -> Floats:
    further = np.zeros(table.shape)
    for state in range(len(table)):
        for symbol in range(morph.shape[1]):
            chance, target = morph[state, symbol], delta[state, symbol]
            if chance > 0:
                for later in range(table.shape[1]):
                    further[state, later] += chance * table[target, later]
    return further
