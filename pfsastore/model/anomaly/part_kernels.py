"""The loops of calibration. `edges` are where the parts of some data begin, and `bounds` its
sequences; both end with its length."""

import math

import numpy as np

from pfsastore.arrays import Floats, Ints
from pfsastore.compiled import kernel

_PRIOR = 0.5  # Jeffreys' count, for a transition that only the part left out has taken


@kernel(steps=lambda series, bounds, edges, terms, *_: len(series) * (len(terms) + 1), views=True)
def summarise(
    series: Floats, bounds: Ints, edges: Ints, terms: Ints, sized: bool, found: Floats, counts: Ints
) -> None:
    """The least, mean and greatest mean of so many `terms` in each part, and how many there were.

    A window must lie within one sequence, and mostly on values that are present. If `sized`, one of
    several terms takes their absolute values.
    """
    n = len(series)
    values, present, age = np.empty(n), np.zeros(n + 1, np.int64), np.empty(n, np.int64)
    for sequence in range(len(bounds) - 1):
        for t in range(bounds[sequence], bounds[sequence + 1]):
            value = series[np.uint64(t)]
            known = not math.isnan(value)
            values[np.uint64(t)] = (abs(value) if sized else value) if known else 0.0
            present[np.uint64(t + 1)] = present[np.uint64(t)] + known
            age[np.uint64(t)] = t - bounds[sequence] + 1
    for j in range(len(terms)):
        w = terms[j]
        for part in range(len(edges) - 1):
            first, stop = max(edges[part], w - 1), edges[part + 1]
            low, high, added, count, total = math.inf, -math.inf, 0.0, 0, 0.0
            # Each part sums afresh, so that a wild value drowns no other part's sums.
            for t in range(first + 1 - w, first if first < stop else 0):
                total += values[np.uint64(t)]
            leaving = 0.0
            for t in range(first, stop):
                here, oldest = np.uint64(t), np.uint64(t + 1 - w)
                total += values[here] - leaving
                leaving, held = values[oldest], present[np.uint64(t + 1)] - present[oldest]
                if age[here] >= w and 2 * held > w:
                    mean = series[here] if w == 1 else total / held
                    low, high = mean if mean < low else low, mean if mean > high else high
                    added, count = added + mean, count + 1
            found[j, 0, part], found[j, 2, part] = (low, high) if count else (math.nan, math.nan)
            found[j, 1, part], counts[j] = added / count if count else math.nan, counts[j] + count


@kernel(steps=lambda values, *_: len(values), views=True)
def measure_runs(
    values: Floats, bounds: Ints, edges: Ints, before: Floats, lengths: Floats, longest: Floats
) -> None:
    """How long each finite value has lasted, and the value that lasts `longest` in each part.

    A part's first value had lasted so many samples `before` those that are given.
    """
    length, previous, sequence = 0.0, math.nan, 0
    for part in range(len(edges) - 1):
        most = 0.0
        for t in range(edges[part], edges[part + 1]):
            while bounds[sequence] == t:
                previous, sequence = math.nan, sequence + 1
            value, begun = values[np.uint64(t)], before[part] if t == edges[part] else 0.0
            length, previous = length + 1 if value == previous else begun + 1, value
            lengths[np.uint64(t)] = length if math.isfinite(value) else math.nan
            if length > most and math.isfinite(value):
                most, longest[part] = length, value


@kernel(steps=lambda bits, *_: 3 * len(bits), views=True)
def leave_out(
    bits: Floats,
    taken: Ints,
    edges: Ints,
    counts: Floats,
    rows: Ints,
    totals: Floats,
    n_symbols: int,
) -> None:
    """Add how many bits rarer each transition `taken` is without the counts of its own part.

    `counts` and `rows` are by transition, and `totals` by row.
    """
    own, visits, prior = np.zeros(len(counts)), np.zeros(len(totals)), _PRIOR * n_symbols
    for part in range(len(edges) - 1):
        for change in (1.0, 0.0, -1.0):  # count the part, price it, and forget it
            for t in range(edges[part], edges[part + 1]):
                if taken[np.uint64(t)] < 0:
                    continue
                i = np.uint64(taken[np.uint64(t)])
                row = np.uint64(rows[i])
                if change:
                    own[i], visits[row] = own[i] + change, visits[row] + change
                    continue
                others = max(totals[row] - visits[row], 0.0) + prior
                without = (max(counts[i] - own[i], 0.0) + _PRIOR) * (totals[row] + prior)
                bits[np.uint64(t)] += math.log2((counts[i] + _PRIOR) * others / without)
