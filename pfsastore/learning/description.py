"""Description length: the bits that it takes to state a machine and its data.

A state's row costs the bits that name the symbols which it emits, and then its data under the
Krichevsky-Trofimov estimator on those symbols. That is the row's likelihood with a penalty of about
half of log2(n) for each free probability, so a deterministic state is cheap. This is the one
price of a state: pruning a tree, merging and `auto` all use it.
"""

import math
from functools import cache

import numpy as np

from pfsastore.arrays import Floats, Ints
from pfsastore.automaton.machine import Machine, row_entropies
from pfsastore.compiled import kernel

_STATE_BITS = 1.0  # beside its row: the bit that says that there is one more state
_TABLED = 2048  # from here on Stirling's series is exact to a float's precision
_LOG2E = 1 / math.log(2)
_HALF_LOG_2_PI = math.log(2 * math.pi) / 2


@cache
def prices(n_symbols: int) -> Floats:
    """Three tables, end to end: log2 of Gamma(i / 2), i log2 i, and what a row of i symbols costs
    whatever its counts."""
    log_gamma = np.array([0.0, *(math.lgamma(i / 2) * _LOG2E for i in range(1, _TABLED))])
    sizes = np.arange(1, n_symbols + 1)
    # The prior on a row's size: few symbols are likelier than many, but so is the whole alphabet.
    chance = 1 / sizes**2.0
    chance[-1] = chance.sum() / min(n_symbols - 1, 3) ** 0.5 if n_symbols > 2 else 1
    choice = np.cumsum(np.log2((n_symbols - sizes + 1) / sizes))
    prior = np.array([m * math.lgamma(0.5) - math.lgamma(m / 2) for m in sizes]) * _LOG2E
    fixed = _STATE_BITS + choice + prior - np.log2(chance / chance.sum())
    small = np.arange(1.0, _TABLED)
    return np.concatenate([log_gamma, [0.0], small * np.log2(small), [0.0], fixed])


@kernel(inline=True)
def _log_gamma_half(twice: float, table: Floats) -> float:
    if twice < _TABLED:
        return float(table[int(twice)])
    x = twice / 2
    return ((x - 0.5) * math.log(x) - x + _HALF_LOG_2_PI + 1 / (12 * x)) * _LOG2E


@kernel(inline=True)
def count_bits(count: float, table: Floats) -> float:
    """What one positive count adds to the description length of its row."""
    return -_log_gamma_half(2 * count + 1, table)


@kernel(inline=True)
def size_bits(total: float, size: int, table: Floats) -> float:
    """The rest of the description length of a row that has `size` positive counts."""
    return float(_log_gamma_half(2 * total + size, table) + table[2 * _TABLED + size])


@kernel(inline=True)
def certain_bits(table: Floats) -> float:
    """The description length of a row with one symbol, whatever its count. No row costs less."""
    return float(table[2 * _TABLED + 1])


@kernel(inline=True)
def count_log_count(count: float, table: Floats) -> float:
    """x log2 x, of a whole number or a probability. Most counts are small enough to look up."""
    if 1 <= count < _TABLED:
        return float(table[_TABLED + int(count)])
    return count * math.log(count) * _LOG2E if count > 0 else 0.0


@kernel(steps=lambda counts, *_: 2 * len(counts))
def _rows_bits(counts: Floats, sizes: Ints, table: Floats) -> float:
    """The description length of rows that have these many positive counts, laid end to end."""
    bits, cell = 0.0, 0
    for size in sizes:
        total = 0.0
        for _ in range(size):
            bits, total, cell = (
                bits + count_bits(counts[cell], table),
                total + counts[cell],
                cell + 1,
            )
        bits += size_bits(total, size, table)
    return bits


def description_length(machine: Machine, n_symbols: int) -> float:
    """The bits of a learnt machine, its transitions included, and of `n_symbols` of its data."""
    edges, used = machine.edges, machine.edge_flows > 0
    table = prices(len(machine.alphabet))
    own = _rows_bits(machine.edge_flows[used], np.bincount(edges.sources[used]), table)
    targets = _target_bits(edges.targets[used], edges.codes[used], machine.n_states)
    return float(own + targets + uncounted_bits(machine, n_symbols))


def uncounted_bits(machine: Machine, n_symbols: int) -> float:
    """What the symbols cost that came before the state was known: as much as without memory."""
    totals = np.bincount(machine.edges.codes, machine.edge_flows)
    return float((n_symbols / totals.sum() - 1) * row_entropies(totals[None])[0])


def _target_bits(targets: Ints, codes: Ints, n: int) -> float:
    """Each transition names its target: among all `n` states, or among those that its symbol leads
    to, once they are listed. The order of the states says nothing."""
    pairs, uses = np.unique(codes * n + targets, return_counts=True)
    listed = np.bincount(codes)[pairs // n] / uses
    by_symbol = len(pairs) * math.log2(n) + (uses * np.log2(listed)).sum()
    return float(min(len(codes) * math.log2(n), by_symbol) - math.lgamma(n) * _LOG2E)
