"""The loss that a learnt machine can expect on new data, by leaving out each symbol in turn."""

import math
from typing import NamedTuple

import numpy as np

from pfsastore.arrays import Ints
from pfsastore.automaton.machine import Machine
from pfsastore.automaton.smoothing import left_out_bits
from pfsastore.data.symbols import Symbols
from pfsastore.data.words import Words, end_code
from pfsastore.learning.contexts.context_tree import FEW
from pfsastore.learning.description import uncounted_bits

_LOG2E = 1 / math.log(2)
_DEEPEST = 10  # where a longer memory helps, it helps after few contexts, which is a tree's job
_OVERFIT = 1.01  # times the least loss; on the way to a long memory, a chain loses far less
_MOST_CELLS = 4_000_000  # states times symbols in a chain: some 200 MB of dense tables


class Estimate(NamedTuple):
    """Bits for data as long as that which was learnt from."""

    n_states: int
    seen: float
    """On that data itself."""
    expected: float
    """On new data."""


def of_machine(machine: Machine, n: int) -> Estimate:
    """The estimate for a machine that was learnt from `n` symbols.

    Leaving out a symbol refits the probabilities, but not the states. So a state that was fitted
    too, being no plain context, pays Akaike's correction once more for each free probability.
    """
    edges = machine.edges
    assert edges.counts is not None
    rows, codes, counts = (c[edges.counts > 0] for c in (edges.sources, edges.codes, edges.counts))
    totals = np.bincount(rows, counts).astype(np.int64)
    left_out = left_out_bits(codes, counts, totals, len(machine.alphabet))
    fitted = np.array([context is None for context in machine.contexts])
    free = np.count_nonzero(fitted[rows]) - np.count_nonzero(fitted)
    counted = int(totals.sum())
    uncounted = uncounted_bits(machine, n)
    expected = min(left_out.values()) + free * _LOG2E + uncounted
    return Estimate(machine.n_states, machine.entropy_rate * counted + uncounted, float(expected))


def of_chains(words: Words, symbols: Symbols, deepest: int) -> list[Estimate]:
    """The estimates for the plain chains of order 0 to `deepest`, from the data's words alone,
    which are sorted by their pasts.

    They end once one has so many states that it does clearly worse than a shorter one.
    """
    n_symbols, end, times = len(symbols.alphabet), end_code(symbols), words.counts.astype(float)
    columns = words.rows[:, : min(deepest, _DEEPEST) + 1].T.copy()
    codes, total = columns[0].astype(np.int64), times.sum()
    states, (opens, begun) = np.zeros(len(times), np.int64), np.zeros((2, len(times)), bool)
    chains: list[Estimate] = []
    size = 1
    for depth, older in enumerate(columns):
        if depth:
            opens[1:] |= older[1:] != older[:-1]
            states, begun = opens.cumsum(), begun | (older == end)
            whole = begun | (older >= 0)
            size = int(whole[0] + np.count_nonzero(opens & whole))
            # A chain skips symbols whose past is too short. It must not skip much, or every end.
            skips = times[~whole].sum() > FEW * total + depth
            endless = symbols.traces and end not in codes[whole]
            if skips or endless or not 0 < size * n_symbols <= _MOST_CELLS:
                break
        table = np.bincount(states * n_symbols + codes, times)
        cells = np.flatnonzero(table > 0)
        counts = table[cells].astype(np.int64)
        totals = np.bincount(cells // n_symbols, counts).astype(np.int64)
        left_out = left_out_bits(cells % n_symbols, counts, totals, n_symbols)
        chains.append(Estimate(size, _x_log_x(totals) - _x_log_x(counts), min(left_out.values())))
        if chains[-1].expected > _OVERFIT * min(chain.expected for chain in chains):
            break
    return chains


def _x_log_x(counts: Ints) -> float:
    return float((counts * np.log2(counts)).sum())
