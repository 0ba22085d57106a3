"""Merge closure (Algorithm 2): a union-find with a work list, and a log to undo a trial.

A class of states lives in the row of its root. Rows are sparse, and a union moves the smaller row
into the larger, so it costs nothing for the symbols that the smaller state lacks.
"""

from typing import Any, NamedTuple, cast

import numpy as np

from pfsastore.arrays import Array, Floats, Ints
from pfsastore.compiled import ZERO, kernel
from pfsastore.learning.description import count_bits, count_log_count, size_bits

# Columns of `links`: a row's parent; its weight in union by size; how many transitions it has, and
# how many of them have flow; and, in row i, the root that the i-th union removed.
PARENT, WEIGHT, WIDTH, EMITTED, REMOVED = range(5)
# Columns of `flows`: a flow and its x log x. A cell that was added to another keeps that one's
# earlier values in the next two.
FLOW, X_LOG_X, OLD_FLOW, OLD_X_LOG_X = range(4)

UNPRICED = cast(bool, np.False_)
"""A plain False would compile `close` once more, as 0 would in place of `ZERO`."""


class Forest(NamedTuple):
    """The arrays that the kernels share. Cell q, below the number of rows, is the total of row q,
    and each later cell is a transition."""

    links: Ints
    symbols: Array
    """The symbols of each row's transitions, packed at its front."""
    cells: Array
    """The cell of each row and symbol, or 0 for none."""
    targets: Ints
    """For each cell, a row of the class that it leads to."""
    flows: Floats
    pending: Ints
    """Room for the pairs that must still be merged."""
    apart: Ints
    """Pairs of rows that must stay in different classes."""
    prices: Floats


def steps(forest: Forest, *_: Any) -> int:
    """Most merges force few others, but some sweep the whole machine."""
    return 10 + len(forest.targets) // 16


@kernel(inline=True)
def find(links: Ints, row: int) -> int:
    while links[row, PARENT] != row:
        row = links[row, PARENT]
    return row


@kernel(steps=lambda forest, sources, codes: 3 * len(sources), inline=True)
def plant(forest: Forest, sources: Ints, codes: Ints) -> None:
    """Fill a forest, which is all zeros but for its transitions' targets and flows."""
    links, flows, n = forest.links, forest.flows, len(forest.links)
    for cell in range(n, len(flows)):
        row, symbol = sources[cell - n], codes[cell - n]
        forest.cells[row, symbol], forest.symbols[row, links[row, WIDTH]] = cell, symbol
        links[row, WIDTH] += 1
        links[row, EMITTED] += flows[cell, FLOW] > 0
        flows[row, FLOW] += flows[cell, FLOW]
    for row in range(n):
        links[row, PARENT], links[row, WEIGHT] = row, 1 + links[row, WIDTH]
    for cell in range(len(flows)):
        flows[cell, X_LOG_X] = count_log_count(flows[cell, FLOW], forest.prices)


@kernel(inline=True)
def _add(flows: Floats, kept: int, gone: int, prices: Floats) -> float:
    """Add one cell to another, and return by how much the sum of x log x grows."""
    flows[gone, OLD_FLOW], flows[gone, OLD_X_LOG_X] = flows[kept, FLOW], flows[kept, X_LOG_X]
    flows[kept, FLOW] += flows[gone, FLOW]
    flows[kept, X_LOG_X] = count_log_count(flows[kept, FLOW], prices)
    return float(flows[kept, X_LOG_X] - flows[gone, OLD_X_LOG_X] - flows[gone, X_LOG_X])


@kernel(steps=steps, inline=True)
def close(
    forest: Forest,
    done: int,
    a: int,
    b: int,
    rate: float,
    allowance: float,
    longest: int,
    priced: bool,
) -> tuple[int, float, float]:
    """Merge two states and all that this forces, after `done` earlier unions.

    Returns the unions made, the bits of likelihood lost and, if `priced`, the bits of description
    saved. The loss is infinite if states that must stay apart have met, or if the trial was given
    up: after `longest` unions, or on losing more than `allowance` plus `rate` for each union.
    """
    links, symbols, cells, targets, flows, pending, apart, prices = forest
    pending[0, 0], pending[0, 1] = a, b
    head, tail, unions, loss, saved = 0, 1, 0, 0.0, 0.0
    while head < tail:
        kept, gone = find(links, pending[head, 0]), find(links, pending[head, 1])
        head += 1
        if kept == gone:
            continue
        if links[kept, WEIGHT] < links[gone, WEIGHT]:
            kept, gone = gone, kept
        if priced:
            saved += size_bits(flows[kept, FLOW], links[kept, EMITTED], prices)
            saved += size_bits(flows[gone, FLOW], links[gone, EMITTED], prices)
        links[done + unions, REMOVED], links[gone, PARENT], unions = gone, kept, unions + 1
        links[kept, WEIGHT] += links[gone, WEIGHT]
        links[kept, EMITTED] += links[gone, EMITTED]
        loss += _add(flows, kept, gone, prices)
        for i in range(links[gone, WIDTH]):
            symbol = symbols[gone, i]
            here, there = cells[kept, symbol], cells[gone, symbol]
            if not here:  # an absent transition forces nothing
                cells[kept, symbol], symbols[kept, links[kept, WIDTH]] = there, symbol
                links[kept, WIDTH] += 1
                continue
            x, y = flows[here, FLOW], flows[there, FLOW]
            loss -= _add(flows, here, there, prices)
            if x > 0 and y > 0:
                links[kept, EMITTED] -= 1
                if priced:
                    saved += count_bits(x, prices) + count_bits(y, prices)
                    saved -= count_bits(x + y, prices)
            if targets[here] != targets[there]:
                pending[tail, 0], pending[tail, 1], tail = targets[here], targets[there], tail + 1
        if priced:
            saved -= size_bits(flows[kept, FLOW], links[kept, EMITTED], prices)
        if loss > rate * unions + allowance or unions == longest:
            return unions, np.inf, saved
    for pair in range(len(apart)):
        if find(links, apart[pair, 0]) == find(links, apart[pair, 1]):
            return unions, np.inf, saved
    return unions, max(loss, 0.0), saved


@kernel(steps=steps, inline=True)
def undo(forest: Forest, done: int, unions: int) -> None:
    """Take back the `unions` that followed `done` earlier ones."""
    links, symbols, cells, flows = forest.links, forest.symbols, forest.cells, forest.flows
    for entry in range(done + unions - 1, done - 1, -1):
        gone = links[entry, REMOVED]
        kept, links[gone, PARENT] = links[gone, PARENT], gone
        links[kept, WEIGHT] -= links[gone, WEIGHT]
        links[kept, EMITTED] -= links[gone, EMITTED]
        flows[kept, FLOW], flows[kept, X_LOG_X] = flows[gone, OLD_FLOW], flows[gone, OLD_X_LOG_X]
        for i in range(links[gone, WIDTH]):
            symbol = symbols[gone, i]
            here, there = cells[kept, symbol], cells[gone, symbol]
            if here == there:
                cells[kept, symbol] = 0
                links[kept, WIDTH] -= 1
                continue
            flows[here, FLOW] = flows[there, OLD_FLOW]
            flows[here, X_LOG_X] = flows[there, OLD_X_LOG_X]
            if flows[here, FLOW] > 0 and flows[there, FLOW] > 0:
                links[kept, EMITTED] += 1


@kernel(steps=lambda forest, a, b: forest.links[a, WIDTH], inline=True)
def row_distance(forest: Forest, a: int, b: int) -> float:
    """The sum of the differences between two rows' probabilities. A row without flow has none."""
    cells, flows, shared = forest.cells, forest.flows, 0.0
    if not (flows[a, FLOW] and flows[b, FLOW]):
        return 1.0 if flows[a, FLOW] or flows[b, FLOW] else 0.0
    for i in range(forest.links[a, WIDTH]):
        here, there = cells[a, forest.symbols[a, i]], cells[b, forest.symbols[a, i]]
        if there:
            shared += min(flows[here, FLOW] / flows[a, FLOW], flows[there, FLOW] / flows[b, FLOW])
    return max(2 - 2 * shared, 0.0)


@kernel(steps=lambda forest, done, a, *_: len(a) * steps(forest), inline=True)
def try_pairs(
    forest: Forest, done: int, a: Ints, b: Ints, ceiling: float, removed: Ints, losses: Floats
) -> None:
    """Write what merging each pair would remove and lose. A loss past `ceiling` is infinite."""
    for i in range(len(a)):
        removed[i], losses[i], _ = close(forest, done, a[i], b[i], 0.0, ceiling, ZERO, UNPRICED)
        undo(forest, done, removed[i])


@kernel(steps=lambda forest: 2 * len(forest.targets))
def list_edges(forest: Forest) -> tuple[Ints, Ints, Ints, Floats]:
    """The source, symbol, target and flow of each transition, with the classes numbered from 0."""
    links, flows, n, size = forest.links, forest.flows, 0, 0
    number = np.empty(len(links), np.int64)
    for row in range(len(links)):
        if links[row, PARENT] == row:
            number[row], n, size = n, n + 1, size + links[row, WIDTH]
    sources, symbols = np.empty(size, np.int64), np.empty(size, np.int64)
    targets, own, edge = np.empty(size, np.int64), np.empty(size), 0
    for row in range(len(links)):
        for i in range(links[row, WIDTH] if links[row, PARENT] == row else 0):
            sources[edge], symbols[edge] = number[row], forest.symbols[row, i]
            cell = forest.cells[row, symbols[edge]]
            targets[edge], own[edge] = number[find(links, forest.targets[cell])], flows[cell, FLOW]
            edge += 1
    return sources, symbols, targets, own
