"""The compiled half of the context tree.

A node is a context. It holds a range of `order`, the words whose past ends with that context.
"""

import math
from typing import Any

from pfsastore.arrays import Array, Floats, Ints
from pfsastore.compiled import ZERO, kernel
from pfsastore.learning.description import certain_bits, count_bits, count_log_count, size_bits

# Columns of `nodes`. FIRST is -1 until a node's children are found; they lie side by side.
START, STOP, DEPTH, SYMBOL, FIRST, CHILDREN, TOTAL = range(7)
# Columns of `bits`: the node as a state, the best of its subtree, what a split leaves unexplained
# for want of a longer past, the likelihood that one split gains, and the node's own log loss.
OWN, BEST, SHORT, GAIN, LOSS = range(5)
# Rows of `work`, each by symbol: counts, the symbols that have any, and places to sort into.
COUNTS, SEEN, PLACES = range(3)
_SPLIT_BITS = 1.0  # a tree is stated by one bit for each node: split, or not


@kernel(steps=lambda rows, counts, order, start, stop, *_: (stop - start) // 4, views=True)
def price(
    rows: Array, counts: Ints, order: Ints, start: int, stop: int, work: Ints, table: Floats
) -> tuple[float, float, int]:
    """The description length, log loss and total count of a range of words as one state."""
    size = 0
    for i in range(start, stop):
        symbol = rows[order[0, i], 0]
        work[SEEN, size] = symbol
        size += work[COUNTS, symbol] == 0
        work[COUNTS, symbol] += counts[order[0, i]]
    own, loss, total = 0.0, 0.0, 0
    for i in range(size):
        count, work[COUNTS, work[SEEN, i]] = work[COUNTS, work[SEEN, i]], 0
        own += count_bits(float(count), table)
        loss, total = loss - count_log_count(float(count), table), total + count
    own += size_bits(float(total), size, table)
    return own, loss + count_log_count(float(total), table), total


def _steps_to_expand(rows: Array, _: Ints, __: Ints, nodes: Ints, *rest: Any) -> int:
    return int(nodes[rest[2], STOP] - nodes[rest[2], START])


@kernel(steps=_steps_to_expand, views=True)
def expand(
    rows: Array,
    counts: Ints,
    order: Ints,
    nodes: Ints,
    bits: Floats,
    size: int,
    node: int,
    end: int,
    work: Ints,
    table: Floats,
) -> int:
    """Find a node's children, after the first `size` nodes. Return the new number of nodes.

    Its words are sorted by their next older symbol, after those that have none. `order` has a
    second row to sort from. The counts and places in `work` are zero before and after.
    """
    start, stop, column = nodes[node, START], nodes[node, STOP], nodes[node, DEPTH] + 1
    nodes[node, FIRST], nodes[node, CHILDREN] = size, 0
    if column == rows.shape[1] or nodes[node, SYMBOL] == end:
        return size
    for i in range(start, stop):
        order[1, i] = order[0, i]
        work[PLACES, rows[order[0, i], column] + 1] += 1
    first, place, older = size, start + work[PLACES, 0], 0
    longer, work[PLACES, 0] = place, start
    while place < stop:
        older += 1
        if work[PLACES, older]:
            nodes[size, START], nodes[size, STOP] = place, place + work[PLACES, older]
            nodes[size, DEPTH], nodes[size, SYMBOL] = column, older - 1
            nodes[size, FIRST], nodes[size, CHILDREN] = -1, 0
            work[PLACES, older], place, size = place, nodes[size, STOP], size + 1
    divided = size > first + 1 or longer > start
    for i in range(start if divided else stop, stop):
        older = rows[order[1, i], column] + 1
        order[0, work[PLACES, older]] = order[1, i]
        work[PLACES, older] += 1
    work[PLACES, 0], after = 0, 0.0
    own, loss, total = bits[node, OWN], bits[node, LOSS], nodes[node, TOTAL]
    for child in range(first, size):
        work[PLACES, nodes[child, SYMBOL] + 1] = 0
        if divided:
            begin, until = nodes[child, START], nodes[child, STOP]
            own, loss, total = price(rows, counts, order, begin, until, work, table)
        bits[child, OWN], bits[child, BEST], bits[child, LOSS] = own, own, loss
        nodes[child, TOTAL], after = total, after + loss
    loss, short = bits[node, LOSS], 0.0
    if start < longer < stop:
        # A word with no longer past keeps its cost here, and its share of the state's.
        _, loss, total = price(rows, counts, order, longer, stop, work, table)
        short = (bits[node, OWN] - bits[node, LOSS]) * (1 - total / nodes[node, TOTAL])
        short += _short_bits(rows, counts, order, start, longer, stop, work)
    nodes[node, CHILDREN], bits[node, GAIN], bits[node, SHORT] = size - first, loss - after, short
    return size


@kernel
def _short_bits(
    rows: Array, counts: Ints, order: Ints, start: int, longer: int, stop: int, work: Ints
) -> float:
    """The log loss of the words from `start` to `longer`, by the frequencies of all to `stop`."""
    total, loss = 0, 0.0
    for i in range(start, stop):
        work[COUNTS, rows[order[0, i], 0]] += counts[order[0, i]]
        total += counts[order[0, i]]
    for i in range(start, longer):
        loss += counts[order[0, i]] * math.log(total / work[COUNTS, rows[order[0, i], 0]])
    for i in range(start, stop):
        work[COUNTS, rows[order[0, i], 0]] = 0
    return loss / math.log(2)


@kernel(steps=lambda rows, *_: 20 * len(rows), views=True)
def grow(
    rows: Array,
    counts: Ints,
    order: Ints,
    nodes: Ints,
    bits: Floats,
    end: int,
    work: Ints,
    table: Floats,
    path: Ints,
    prune: bool,
) -> int:
    """Grow the whole tree from its root. Return the number of nodes, or -1 if they do not fit.

    With `prune`, a node keeps its subtree only if that is the shorter description. A subtree that
    loses is the newest part of `nodes`, so its room is used again. `path` starts as zeros, and
    holds a node and its next child for each depth.
    """
    size, top = ZERO + 1, 0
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


@kernel(steps=lambda rows, *_: len(rows) // 2, views=True)
def tally(rows: Array, counts: Ints, order: Ints, start: Ints, stop: Ints, totals: Ints) -> None:
    """Add up the next symbols of each range of words."""
    for row in range(len(start)):
        for i in range(start[row], stop[row]):
            totals[row, rows[order[0, i], 0]] += counts[order[0, i]]


@kernel(steps=lambda *args: 4 * args[-1].size, views=True)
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
