"""Description length: the bits that it takes to state a machine and its data.

A state's row costs the bits that name the symbols which it emits, and then its data under the
Krichevsky-Trofimov estimator on those symbols. That is the row's likelihood with a penalty of about
half of log2(n) for each free probability, so a deterministic state is cheap.
"""

import math
from functools import cache

import numpy as np

from pfsastore.arrays import Floats
from pfsastore.automaton.machine import Machine
from pfsastore.compiled import kernel

_STATE_BITS = 1.0
"""What a state costs beside its row."""
_TABLED = 2048
_LOG2E = 1 / math.log(2)


@cache
def prices(n_symbols: int) -> Floats:
    """Three tables, end to end: log2 of Gamma(i / 2), i log2 i, and what a row of i symbols costs
    whatever its counts."""
    log_gamma = np.array([0.0, *(math.lgamma(i / 2) * _LOG2E for i in range(1, _TABLED))])
    sizes = np.arange(1, n_symbols + 1)
    chance = 1 / sizes**2.0
    chance[-1] = chance.sum() / min(n_symbols - 1, 3) ** 0.5 if n_symbols > 2 else 1
    choice = np.cumsum(np.log2((n_symbols - sizes + 1) / sizes))
    prior = np.array([m * math.lgamma(0.5) - math.lgamma(m / 2) for m in sizes]) * _LOG2E
    fixed = _STATE_BITS + choice + prior - np.log2(chance / chance.sum())
    small = np.arange(1.0, _TABLED)
    return np.concatenate([log_gamma, [0.0], small * np.log2(small), [0.0], fixed])


@kernel
def _log_gamma_half(twice: float, table: Floats) -> float:
    if twice < _TABLED:
        return float(table[int(twice)])
    x = twice / 2
    return ((x - 0.5) * math.log(x) - x + 0.9189385332046727 + 1 / (12 * x)) * _LOG2E


@kernel
def count_bits(count: float, table: Floats) -> float:
    """What one positive count adds to the description length of its row."""
    return -_log_gamma_half(2 * count + 1, table)


@kernel
def size_bits(total: float, size: int, table: Floats) -> float:
    """The rest of the description length of a row that has `size` positive counts."""
    return float(_log_gamma_half(2 * total + size, table) + table[2 * _TABLED + size])


@kernel
def row_bits(rows: Floats, row: int, table: Floats) -> float:
    """The description length of one row of counts."""
    bits, total, size = 0.0, 0.0, 0
    for symbol in range(rows.shape[1]):
        if rows[row, symbol] > 0:
            bits += count_bits(rows[row, symbol], table)
            total, size = total + rows[row, symbol], size + 1
    return bits + size_bits(total, size, table)


@kernel
def certain_bits(table: Floats) -> float:
    """The description length of a row with one symbol, whatever its count. No row costs less."""
    return float(table[2 * _TABLED + 1])


@kernel
def x_log_x(x: float) -> float:
    return x * math.log(x) * _LOG2E if x > 0 else 0.0


@kernel
def count_log_count(count: float, table: Floats) -> float:
    """`x_log_x` of a whole number. Most counts are small, and a look-up beats a logarithm."""
    return float(table[_TABLED + int(count)]) if count < _TABLED else x_log_x(count)


def rows_bits(machine: Machine) -> Floats:
    """`row_bits` of each state of a learnt machine."""
    table, flows = prices(len(machine.alphabet)), machine.flows.copy()
    return np.array([row_bits(flows, row, table) for row in range(machine.n_states)])


def description_length(machine: Machine, n_symbols: int) -> float:
    """The bits of a learnt machine, its transitions included, and of `n_symbols` of its data."""
    uncounted = (n_symbols - machine.flows.sum()) * machine.entropy_rate
    return float(rows_bits(machine).sum() + uncounted + _target_bits(machine))


def expected_loss(machine: Machine) -> float:
    """A learnt machine's bits a symbol on new data, by Akaike's correction. The correction is
    doubled, since the states were fitted as well as their probabilities."""
    free = int(np.count_nonzero(machine.flows)) - machine.n_states
    return machine.entropy_rate + 2 * free * _LOG2E / float(machine.flows.sum())


def _target_bits(machine: Machine) -> float:
    """Each transition names its target: among all states, or among those that its symbol leads to,
    once they are listed. The order of the states says nothing."""
    n, n_symbols = machine.delta.shape
    rows, symbols = np.nonzero(machine.delta >= 0)
    pairs, uses = np.unique(machine.delta[rows, symbols] * n_symbols + symbols, return_counts=True)
    listed = np.bincount(symbols)[pairs % n_symbols] / uses
    by_symbol = len(pairs) * math.log2(n) + (uses * np.log2(listed)).sum()
    return float(min(len(rows) * math.log2(n), by_symbol) - math.lgamma(n) * _LOG2E)
