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
# A node has an ID once it is a state, with the node of its context without its newest symbol, or -1
# if that never occurs. TURN is the number of its split, and CAUSE the node that forced it, or -1.
ID, BEFORE, TURN, CAUSE = range(7, 11)
# Cells of `sizes`: the number of nodes, of splits, and of ids given out.
NODES, SPLITS, IDS = range(3)
# Columns of `bits`: the node as a state, the best of its subtree, what a split leaves unexplained
# for want of a longer past, the likelihood that one split gains, and the node's own log loss.
OWN, BEST, SHORT, GAIN, LOSS = range(5)
# Rows of `work`, each by symbol: counts, the symbols that have any, and places to sort into.
COUNTS, SEEN, PLACES = range(3)
_SPLIT_BITS = 1.0  # a tree is stated by one bit for each node: split, or not


@kernel
def _count(rows: Array, counts: Ints, order: Array, start: int, stop: int, work: Ints) -> int:
    """Add a range of words to the counts in `work`. Return how many symbols it has."""
    size = 0
    for i in range(max(start, 0), stop):  # an index that cannot be negative needs no check
        symbol = max(rows[order[0, i], 0], 0)
        work[SEEN, max(size, 0)] = symbol
        size += work[COUNTS, symbol] == 0
        work[COUNTS, symbol] += counts[order[0, i]]
    return size


@kernel
def _price(size: int, work: Ints, table: Floats) -> tuple[float, float, int]:
    """The description length, log loss and total of the counts in `work`, which it clears."""
    own, loss, total = 0.0, 0.0, 0
    for i in range(size):
        count, work[COUNTS, work[SEEN, i]] = work[COUNTS, work[SEEN, i]], 0
        own += count_bits(float(count), table)
        loss, total = loss - count_log_count(float(count), table), total + count
    own += size_bits(float(total), size, table)
    return own, loss + count_log_count(float(total), table), total


@kernel
def _open(nodes: Ints, node: int, start: int, stop: int, depth: int, symbol: int) -> None:
    nodes[node, START], nodes[node, STOP], nodes[node, DEPTH] = start, stop, depth
    nodes[node, SYMBOL], nodes[node, FIRST], nodes[node, CHILDREN] = symbol, -1, 0
    nodes[node, ID], nodes[node, TURN] = -1, -1


@kernel(steps=lambda rows, *_: len(rows) // 4, views=True)
def plant(
    rows: Array, counts: Ints, order: Array, nodes: Ints, bits: Floats, work: Ints, table: Floats
) -> None:
    """Make the root, which is the first state."""
    _open(nodes, ZERO, ZERO, len(rows), ZERO, ZERO - 1)
    own, loss, total = _price(_count(rows, counts, order, ZERO, len(rows), work), work, table)
    bits[0, OWN], bits[0, BEST], bits[0, LOSS] = own, own, loss
    nodes[0, TOTAL], nodes[0, ID], nodes[0, BEFORE] = total, 0, -1


def _steps_to_expand(rows: Array, _: Ints, __: Ints, nodes: Ints, *rest: Any) -> int:
    return int(nodes[rest[-1], STOP] - nodes[rest[-1], START])


@kernel(steps=_steps_to_expand, views=True)
def expand(
    rows: Array,
    counts: Ints,
    order: Array,
    nodes: Ints,
    bits: Floats,
    work: Ints,
    table: Floats,
    end: int,
    sizes: Ints,
    node: int,
) -> bool:
    """Find a node's children, unless there may be no room for them.

    Its words are sorted by their next older symbol, after those that have none. `order` has a
    second row to sort from. The counts and places in `work` are zero before and after.
    """
    start, stop = max(nodes[node, START], 0), nodes[node, STOP]
    column, first = max(nodes[node, DEPTH] + 1, 0), sizes[NODES]
    if first + work.shape[1] > len(nodes):
        return False
    nodes[node, FIRST] = first
    if column == rows.shape[1] or nodes[node, SYMBOL] == end:
        return True
    for i in range(start, stop):
        order[1, i] = order[0, i]
        work[PLACES, max(rows[order[0, i], column] + 1, 0)] += 1
    place, size, older = start + work[PLACES, 0], first, 0
    longer, work[PLACES, 0] = place, start
    while place < stop:
        older += 1
        if work[PLACES, older]:
            _open(nodes, size, place, place + work[PLACES, older], column, older - 1)
            work[PLACES, older], place, size = place, nodes[size, STOP], size + 1
    divided = size > first + 1 or longer > start
    for i in range(start if divided else stop, stop):
        older = max(rows[order[1, i], column] + 1, 0)
        order[0, max(work[PLACES, older], 0)] = order[1, i]
        work[PLACES, older] += 1
    work[PLACES, 0], after = 0, 0.0
    own, loss, total = bits[node, OWN], bits[node, LOSS], nodes[node, TOTAL]
    for child in range(first, size):
        work[PLACES, nodes[child, SYMBOL] + 1] = 0
        if divided:
            seen = _count(rows, counts, order, nodes[child, START], nodes[child, STOP], work)
            own, loss, total = _price(seen, work, table)
        bits[child, OWN], bits[child, BEST], bits[child, LOSS] = own, own, loss
        nodes[child, TOTAL], after = total, after + loss
    loss, short = bits[node, LOSS], 0.0
    if start < longer < stop:
        # A word with no longer past keeps its cost here, and its share of the state's.
        _, loss, total = _price(_count(rows, counts, order, longer, stop, work), work, table)
        short = (bits[node, OWN] - bits[node, LOSS]) * (1 - total / nodes[node, TOTAL])
        seen = _count(rows, counts, order, start, stop, work)
        for i in range(start, longer):
            rarity = nodes[node, TOTAL] / work[COUNTS, rows[order[0, i], 0]]
            short += counts[order[0, i]] * math.log2(rarity)
        _price(seen, work, table)
    nodes[node, CHILDREN], bits[node, GAIN], bits[node, SHORT] = size - first, loss - after, short
    sizes[NODES] = size
    return True


@kernel(steps=lambda rows, *_: 20 * len(rows), views=True)
def grow(
    rows: Array,
    counts: Ints,
    order: Array,
    nodes: Ints,
    bits: Floats,
    work: Ints,
    table: Floats,
    end: int,
    sizes: Ints,
    path: Ints,
    prune: bool,
) -> bool:
    """Grow the whole tree from its root, and return whether it fits.

    With `prune`, a node keeps its subtree only if that is the shorter description. A subtree that
    loses is the newest part of `nodes`, so its room is used again. `path` starts as zeros, and
    holds a node and its next child for each depth.
    """
    least = _SPLIT_BITS + 2 * certain_bits(table)  # no split costs less
    least += min(nodes[0, TOTAL] >> 16, 16)  # and long data is not searched for so few bits
    top = 0
    while top >= 0:
        node, child = path[top, 0], path[top, 1]
        fresh = child == 0 and not (prune and bits[node, OWN] <= least)
        if fresh and not expand(rows, counts, order, nodes, bits, work, table, end, sizes, node):
            return False
        first, children = nodes[node, FIRST], nodes[node, CHILDREN]
        if child < children and top + 2 < rows.shape[1]:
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
                sizes[NODES], nodes[node, FIRST], nodes[node, CHILDREN] = first, -1, 0
    return True


@kernel
def _child(nodes: Ints, node: int, symbol: int) -> int:
    """The child that adds this older symbol, or -1."""
    low, high = nodes[node, FIRST], nodes[node, FIRST] + nodes[node, CHILDREN]
    while low < high:
        middle = (low + high) // 2
        if nodes[middle, SYMBOL] == symbol:
            return int(middle)
        low, high = (middle + 1, high) if nodes[middle, SYMBOL] < symbol else (low, middle)
    return -1


@kernel(steps=lambda nodes, sizes, chosen: 20 * len(chosen), views=True)
def split(nodes: Ints, sizes: Ints, chosen: Ints) -> int:
    """Split states in turn, each after the splits that it forces.

    A context may be split only once that context without its newest symbol has been, since
    otherwise a transition could not tell which of the new states it leads to. Returns -1, or the
    node at which it stopped because its children have yet to be found.
    """
    for wanted in chosen:
        while nodes[wanted, TURN] < 0:
            node, cause = wanted, -1
            while nodes[node, BEFORE] >= 0 and nodes[nodes[node, BEFORE], TURN] < 0:
                node, cause = nodes[node, BEFORE], node
            first, before = nodes[node, FIRST], nodes[node, BEFORE]
            if first < 0:
                return int(node)
            nodes[node, TURN], nodes[node, CAUSE] = sizes[SPLITS], cause
            sizes[SPLITS] += 1
            for child in range(first, first + nodes[node, CHILDREN]):
                shorter = -1 if before < 0 else _child(nodes, before, nodes[child, SYMBOL])
                nodes[child, ID], nodes[child, BEFORE] = sizes[IDS], shorter if node else 0
                sizes[IDS] += 1
    return -1


@kernel(steps=lambda rows, *rest: len(rows) // 2 + rest[-1].shape[1], views=True)
def tally(rows: Array, counts: Ints, order: Array, work: Ints, ranges: Ints, cells: Ints) -> int:
    """Write a column of `cells` for each symbol in each range of words: the range's number, the
    symbol and its count. Return the number of columns."""
    size = 0
    for row in range(len(ranges)):
        stop, symbol = size + _count(rows, counts, order, ranges[row, 0], ranges[row, 1], work), 0
        while size < stop:
            if work[COUNTS, symbol]:
                cells[0, size], cells[1, size], cells[2, size] = row, symbol, work[COUNTS, symbol]
                work[COUNTS, symbol], size = 0, size + 1
            symbol += 1
    return size


@kernel(steps=lambda counts, order, starts, stops, _: (stops - starts).sum(), views=True)
def pad(counts: Ints, order: Ints, starts: Ints, stops: Ints, amounts: Ints) -> None:
    """Share each amount among a range of the counts in `order`, in proportion to them."""
    for k in range(len(amounts)):
        total, running, given = 0, 0, 0
        for i in range(starts[k], stops[k]):
            total += counts[order[i]]
        for i in range(starts[k], stops[k]):
            running += counts[order[i]]
            due = round(running / total * amounts[k])
            counts[order[i]], given = counts[order[i]] + due - given, due


@kernel(steps=lambda *args: 3 * len(args[-1]), views=True)
def connect(
    rows: Array,
    order: Array,
    nodes: Ints,
    row_of: Ints,
    leaves: Ints,
    codes: Ints,
    targets: Ints,
) -> None:
    """Lead the transition from each leaf on each code to the row of the leaf that it ends with.

    A context that occurs only where the data ends has no node: its heaviest sibling stands in.
    """
    for edge in range(len(targets)):
        node, word, known = ZERO, order[0, nodes[leaves[edge], START]], True
        while row_of[node] < 0:
            depth, first = nodes[node, DEPTH], nodes[node, FIRST]
            chosen = -1
            if known and depth <= nodes[leaves[edge], DEPTH]:
                chosen = _child(nodes, node, rows[word, depth] if depth else codes[edge])
            if chosen < 0:
                chosen, known = first, False
                for child in range(first, first + nodes[node, CHILDREN]):
                    chosen = child if nodes[child, TOTAL] > nodes[chosen, TOTAL] else chosen
            node = chosen
        targets[edge] = row_of[node]
