"""The compiled half of the context tree.

A node is a context. It holds a range of `order`, the words whose past ends with that context.
"""

import numpy as np

from pfsastore.arrays import Array, Floats, Ints
from pfsastore.compiled import kernel
from pfsastore.learning.description import certain_bits, count_log_count, row_bits

# Columns of `nodes`. FIRST is -1 until a node's children are found; they lie side by side.
START, STOP, DEPTH, SYMBOL, FIRST, CHILDREN, TOTAL = range(7)
# Columns of `bits`: the node as a state, the best of its subtree, what a split leaves unexplained
# for want of a longer past, and the likelihood that one split gains.
OWN, BEST, SHORT, GAIN = range(4)
_SPLIT_BITS = 1.0


@kernel
def expand(
    rows: Array,
    counts: Ints,
    order: Ints,
    nodes: Ints,
    bits: Floats,
    size: int,
    node: int,
    end: int,
    work: Floats,
    table: Floats,
) -> int:
    """Find a node's children, after the first `size` nodes. Return the new number of nodes.

    `order` has two rows, the second to sort in. `work` is all zero before and after: a row of
    counts for the words that are too short, one for each older symbol, and one for their sum.
    """
    start, stop, column = nodes[node, START], nodes[node, STOP], nodes[node, DEPTH] + 1
    nodes[node, FIRST], nodes[node, CHILDREN] = size, 0
    n_symbols = work.shape[1] - 1  # the last column counts words, and then places them
    if column == rows.shape[1] or nodes[node, SYMBOL] == end:
        return size
    for i in range(start, stop):
        word = order[0, i]
        older = rows[word, column] + 1
        work[older, rows[word, 0]] += counts[word]
        work[older, n_symbols] += 1
        order[1, i] = word
    place, first, gain = start + int(work[0, n_symbols]), size, 0.0
    work[0, n_symbols] = start
    for older in range(1, n_symbols + 1):
        words = int(work[older, n_symbols])
        if words:
            total, work[older, n_symbols] = 0.0, place
            for symbol in range(n_symbols):
                total += work[older, symbol]
                work[n_symbols + 1, symbol] += work[older, symbol]
                gain += count_log_count(work[older, symbol], table)
            gain -= count_log_count(total, table)
            nodes[size, START], nodes[size, STOP], nodes[size, DEPTH] = place, place + words, column
            nodes[size, SYMBOL], nodes[size, FIRST], nodes[size, TOTAL] = older - 1, -1, total
            nodes[size, CHILDREN] = 0
            bits[size, OWN] = bits[size, BEST] = row_bits(work[:, :n_symbols], older, table)
            size, place = size + 1, place + words
    sorted_already = size == first + 1 and nodes[first, START] == start
    for i in range(stop if sorted_already else start, stop):
        older = rows[order[1, i], column] + 1
        order[0, int(work[older, n_symbols])] = order[1, i]
        work[older, n_symbols] += 1
    long, short, likelihood = 0.0, 0.0, count_log_count(float(nodes[node, TOTAL]), table)
    for symbol in range(n_symbols):
        both = work[0, symbol] + work[n_symbols + 1, symbol]
        long, gain = (
            long + work[n_symbols + 1, symbol],
            gain - count_log_count(work[n_symbols + 1, symbol], table),
        )
        if both > 0 and nodes[first, START] != start:
            likelihood -= count_log_count(both, table)
            short -= work[0, symbol] * np.log2(both / nodes[node, TOTAL])
        work[0, symbol] = work[n_symbols + 1, symbol] = 0
    work[0, n_symbols] = 0
    for child in range(first, size):
        for symbol in range(n_symbols + 1):
            work[nodes[child, SYMBOL] + 1, symbol] = 0
    nodes[node, CHILDREN], bits[node, GAIN] = size - first, gain + count_log_count(long, table)
    bits[node, SHORT] = short + (bits[node, OWN] - likelihood) * (1 - long / nodes[node, TOTAL])
    return size


@kernel
def grow(
    rows: Array,
    counts: Ints,
    order: Ints,
    nodes: Ints,
    bits: Floats,
    end: int,
    work: Floats,
    table: Floats,
    prune: bool,
) -> int:
    """Grow the whole tree from its root. Return the number of nodes, or -1 if they do not fit.

    With `prune`, a node keeps its subtree only if that is the shorter description. A subtree that
    loses is the newest part of `nodes`, so its room is used again.
    """
    path = np.zeros((rows.shape[1] + 1, 2), np.int64)  # a node, and its next child
    size, top = 1, 0
    least = _SPLIT_BITS + 2 * certain_bits(table)  # no split costs less
    least += min(nodes[0, TOTAL] >> 16, 16)  # and long data is not searched for so few bits
    while top >= 0:
        node, child = path[top, 0], path[top, 1]
        if child == 0 and not (prune and bits[node, OWN] <= least):
            if size + work.shape[1] > len(nodes):
                return -1
            size = expand(rows, counts, order, nodes, bits, size, node, end, work, table)
        first, children = nodes[node, FIRST], nodes[node, CHILDREN]
        if child < children:
            path[top, 1], path[top + 1, 0], path[top + 1, 1] = child + 1, first + child, 0
            top += 1
            continue
        top -= 1
        if prune and children:
            split = _SPLIT_BITS + bits[node, SHORT]
            for child in range(first, first + children):
                split += bits[child, BEST]
            if split < bits[node, OWN]:
                bits[node, BEST] = split
            else:
                size, nodes[node, FIRST], nodes[node, CHILDREN] = first, -1, 0
    return size


@kernel
def tally(rows: Array, counts: Ints, order: Ints, start: Ints, stop: Ints, totals: Ints) -> None:
    """Add up the next symbols of each range of words."""
    for row in range(len(start)):
        for i in range(start[row], stop[row]):
            totals[row, rows[order[0, i], 0]] += counts[order[0, i]]


@kernel
def connect(rows: Array, order: Ints, nodes: Ints, row_of: Ints, leaves: Ints, delta: Ints) -> None:
    """Lead each transition that `delta` marks with 0 to the leaf that its word ends with.

    A context that occurs only where the data ends has no node: its heaviest sibling stands in.
    """
    for row in range(len(leaves)):
        word = order[0, nodes[leaves[row], START]]
        for symbol in range(delta.shape[1]):
            node, known = 0, True
            while delta[row, symbol] == 0 and row_of[node] < 0:
                depth, first = nodes[node, DEPTH], nodes[node, FIRST]
                wanted = rows[word, depth] if depth else symbol
                chosen, found = first, False
                for child in range(first, first + nodes[node, CHILDREN]):
                    if (
                        known
                        and depth <= nodes[leaves[row], DEPTH]
                        and nodes[child, SYMBOL] == wanted
                    ):
                        chosen, found = child, True
                        break
                    if nodes[child, TOTAL] > nodes[chosen, TOTAL]:
                        chosen = child
                node, known = chosen, found
            if delta[row, symbol] == 0:
                delta[row, symbol] = row_of[node]
