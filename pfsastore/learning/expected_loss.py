"""The loss that a learnt machine can expect on new data, by leaving out each symbol in turn."""

import math
from typing import NamedTuple

import numpy as np

from pfsastore.arrays import Ints
from pfsastore.automaton.machine import Machine
from pfsastore.automaton.smoothing import left_out_bits
from pfsastore.data.symbols import Symbols
from pfsastore.data.words import Words, end_code, prefixes
from pfsastore.learning.contexts.context_tree import FEW, has_whole_past
from pfsastore.learning.description import uncounted_bits

_LOG2E = 1 / math.log(2)
_DEEPEST = 10  # where a longer memory helps, it helps after few contexts, which is a tree's job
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
    """The estimates for the plain chains of order 0 to `deepest`, from the data's words alone."""
    rows, n_symbols = words.rows[:, : min(deepest, _DEEPEST) + 1], len(symbols.alphabet)
    pasts = np.column_stack([np.zeros_like(rows[:, 0]), rows[:, 1:]])
    levels = zip(prefixes(rows, words.counts), prefixes(pasts, words.counts), strict=True)
    chains: list[Estimate] = []
    for depth, (cells, states) in enumerate(levels):
        codes = cells.columns[0, cells.first]
        size = int(has_whole_past(states.columns[: depth + 1, states.first].T, symbols).sum())
        counted = has_whole_past(cells.columns[: depth + 1, cells.first].T, symbols)
        # A chain skips the symbols whose past is too short, and must not skip much or every end.
        skips = cells.counts[~counted].sum() > FEW * cells.counts.sum() + depth
        endless = symbols.traces and end_code(symbols) not in codes[counted]
        if depth and (skips or endless or not 0 < size * n_symbols <= _MOST_CELLS):
            break
        left_out = left_out_bits(codes, cells.counts, states.counts, n_symbols)
        seen = _x_log_x(states.counts) - _x_log_x(cells.counts)
        chains.append(Estimate(size, seen, min(left_out.values())))
    return chains


def _x_log_x(counts: Ints) -> float:
    return float((counts * np.log2(counts)).sum())
