"""The compiled half of the context tree.

A node is a context. The words are sorted by their pasts, newest symbol first, so those whose past
ends with that context are a range of them. `work` has a count for each symbol, zero between uses.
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
_SPLIT_BITS = 1.0  # a tree is stated by one bit for each node: split, or not


@kernel(inline=True)
def _count(rows: Array, counts: Ints, start: int, stop: int, work: Ints) -> None:
    """Two words a turn, since a read that follows a write waits for the write's address. An index
    that cannot be negative needs no check."""
    for i in range(max(start, 0), stop - 1, 2):
        one, other, more = max(rows[i, 0], 0), max(rows[i + 1, 0], 0), counts[i + 1]
        work[one] += counts[i]
        work[other] += more
    work[rows[stop - 1, 0]] += counts[stop - 1] * ((stop - start) & 1)


@kernel(inline=True)
def _price(
    rows: Array, start: int, stop: int, work: Ints, table: Floats
) -> tuple[float, float, int]:
    """The description length, log loss and total of a range that was counted. Clears `work`."""
    own, loss, total, size, few = 0.0, 0.0, 0, 0, stop - start < len(work)
    for i in range(stop - start if few else len(work)):
        symbol = max(rows[start + i, 0], 0) if few else i
        count, work[symbol] = work[symbol], 0
        if count:
            own += count_bits(float(count), table)
            loss -= count_log_count(float(count), table)
            total, size = total + count, size + 1
    own += size_bits(float(total), size, table)
    return own, loss + count_log_count(float(total), table), total


@kernel(inline=True)
def _open(nodes: Ints, node: int, start: int, stop: int, depth: int, symbol: int) -> None:
    nodes[node, START], nodes[node, STOP], nodes[node, DEPTH] = start, stop, depth
    nodes[node, SYMBOL], nodes[node, FIRST], nodes[node, CHILDREN] = symbol, -1, 0
    nodes[node, ID], nodes[node, TURN] = -1, -1


@kernel(steps=lambda rows, *_: len(rows) // 4, views=True)
def plant(rows: Array, counts: Ints, nodes: Ints, bits: Floats, work: Ints, table: Floats) -> None:
    """Make the root, which is the first state."""
    _open(nodes, ZERO, ZERO, len(rows), ZERO, ZERO - 1)
    _count(rows, counts, ZERO, len(rows), work)
    own, loss, total = _price(rows, ZERO, len(rows), work, table)
    bits[0, OWN], bits[0, BEST], bits[0, LOSS] = own, own, loss
    nodes[0, TOTAL], nodes[0, ID], nodes[0, BEFORE] = total, 0, -1


def _steps_to_expand(rows: Array, _: Ints, nodes: Ints, *rest: Any) -> int:
    return int(nodes[rest[-1], STOP] - nodes[rest[-1], START])


@kernel(steps=_steps_to_expand, views=True, inline=True)
def expand(
    rows: Array,
    counts: Ints,
    nodes: Ints,
    bits: Floats,
    work: Ints,
    table: Floats,
    sizes: Ints,
    node: int,
) -> bool:
    """Find a node's children, unless there may be no room for them."""
    start, stop = max(nodes[node, START], 0), nodes[node, STOP]
    column, first = max(nodes[node, DEPTH] + 1, 0), sizes[NODES]
    if first + len(work) > len(nodes):
        return False
    nodes[node, FIRST] = first
    if column == rows.shape[1] or rows[stop - 1, column] < 0:
        return True
    longer = start  # the first word that has a longer past
    while rows[longer, column] < 0:
        longer += 1
    own, loss, total = bits[node, OWN], bits[node, LOSS], nodes[node, TOTAL]
    size, begin, after = first, longer, 0.0
    while begin < stop:
        older, until, beyond = rows[begin, column], begin + 1, stop
        while until < beyond:
            middle = (until + beyond) >> 1
            until, beyond = (
                (middle + 1, beyond) if rows[middle, column] == older else (until, middle)
            )
        if until - begin < stop - start:
            _count(rows, counts, begin, until, work)
            own, loss, total = _price(rows, begin, until, work, table)
        _open(nodes, size, begin, until, column, older)
        bits[size, OWN], bits[size, BEST], bits[size, LOSS] = own, own, loss
        nodes[size, TOTAL], after = total, after + loss
        size, begin = size + 1, until
    loss, short = bits[node, LOSS], 0.0
    if start < longer:
        # A word with no longer past keeps its cost here, and its share of the state's.
        _count(rows, counts, longer, stop, work)
        _, loss, total = _price(rows, longer, stop, work, table)
        short = (bits[node, OWN] - bits[node, LOSS]) * (1 - total / nodes[node, TOTAL])
        _count(rows, counts, start, stop, work)
        for i in range(start, longer):
            short += counts[i] * math.log2(nodes[node, TOTAL] / work[rows[i, 0]])
        _price(rows, start, stop, work, table)
    nodes[node, CHILDREN], bits[node, GAIN], bits[node, SHORT] = size - first, loss - after, short
    sizes[NODES] = size
    return True


@kernel(steps=lambda rows, *_: 12 * len(rows), views=True, inline=True)
def grow(
    rows: Array,
    counts: Ints,
    nodes: Ints,
    bits: Floats,
    work: Ints,
    table: Floats,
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
        if fresh and not expand(rows, counts, nodes, bits, work, table, sizes, node):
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


@kernel(inline=True)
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


@kernel(steps=lambda rows, *rest: len(rows) // 2 + len(rest[1]) * len(rest[2]) // 8, views=True)
def tally(rows: Array, counts: Ints, work: Ints, ranges: Ints, cells: Ints) -> int:
    """Write a column of `cells` for each symbol in each range of words: the range's number, the
    symbol and its count. Return the number of columns."""
    size = 0
    for row in range(len(ranges)):
        _count(rows, counts, ranges[row, 0], ranges[row, 1], work)
        for symbol in range(len(work) if ranges[row, 0] < ranges[row, 1] else 0):
            if work[symbol]:
                cells[0, size], cells[1, size], cells[2, size] = row, symbol, work[symbol]
                work[symbol], size = 0, size + 1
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
        node, word, known = ZERO, nodes[leaves[edge], START], True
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
