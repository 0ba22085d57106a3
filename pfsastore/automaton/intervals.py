"""Confidence intervals for a learnt machine, given that its states are the source's."""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from pfsastore.arrays import Array, Floats, Ints
from pfsastore.automaton.chain import transition_matrix
from pfsastore.automaton.elimination import solve
from pfsastore.automaton.machine import Machine


class Intervals(NamedTuple):
    """Bounds that each hold the true value with probability `level`."""

    low: Floats
    """For each probability, in the shape of `morph`."""
    high: Floats
    entropy_rate: tuple[float, float]
    level: float


def intervals(machine: Machine, counts: Ints, level: float) -> Intervals:
    tail = (1 - level) / 2
    low, high = _jeffreys(counts, tail)
    return Intervals(low, high, _entropy_rate(machine, counts, tail), level)


def _jeffreys(counts: Ints, tail: float) -> tuple[Floats, Floats]:
    """By the Markov property, the symbols that one state emits are independent draws."""
    totals = counts.sum(axis=1, keepdims=True)
    low = np.zeros(counts.shape)
    high = low + special.betaincinv(0.5, totals + 0.5, 1 - tail)
    cells = np.nonzero(counts)
    seen, others = counts[cells], totals[cells[0], 0] - counts[cells]
    low[cells] = special.betaincinv(seen + 0.5, others + 0.5, tail)
    high[cells] = np.where(others, special.betaincinv(seen + 0.5, others + 0.5, 1 - tail), 1)
    return low, high


def _entropy_rate(machine: Machine, counts: Ints, tail: float) -> tuple[float, float]:
    """The central limit theorem for the mean bits along a Markov chain.

    A transition counts with the bits that its target leads one to expect later, beyond those of its
    source (Poisson's equation). Fitted probabilities flatter the data by a chi-square with one
    degree of freedom each (Miller and Madow), which shifts and widens the interval.
    """
    n, rate, cells = int(counts.sum()), machine.entropy_rate, np.nonzero(counts)
    bits = -np.log2(machine.morph[cells])
    excess: Array = np.bincount(cells[0], machine.morph[cells] * bits, machine.n_states) - rate
    # Looking only as far ahead as the data is long keeps this finite on a chain of several parts.
    horizon = np.full(machine.n_states, 1 / n)
    later = solve(transition_matrix(machine) * (1 - 1 / n), horizon, excess, forwards=False)
    surprise = bits - rate + later[machine.delta[cells]] - later[cells[0]]
    freedom, unit = len(bits) - machine.n_states, 1 / (2 * n * math.log(2))
    deviation = math.sqrt(counts[cells] @ surprise**2 / n**2 + 2 * max(freedom, 1) * unit**2)
    middle, reach = rate + freedom * unit, float(-special.ndtri(tail)) * deviation
    most = math.log2(len(machine.alphabet))
    return max(min(middle - reach, rate), 0.0), max(min(middle + reach, most), rate)
