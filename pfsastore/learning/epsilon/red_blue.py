"""Red-blue merging (Lang, Pearlmutter and Price, 1998) of the prefix tree of some segments.

All segments begin in one state. Red nodes are the states found so far. A blue node hangs from a red
one, and the heaviest is decided first: it joins the red node that best explains its futures, or
becomes red if it differs from all.
"""

import math

import numpy as np

from pfsastore.arrays import Array, Ints, readonly
from pfsastore.compiled import kernel
from pfsastore.data.symbols import Symbols
from pfsastore.data.words import end_code

# Columns of the tree. A row is both an edge and the node below it, until the edge is redirected.
SYMBOL, COUNT, TARGET, SIBLING, CHILD, TOTAL, RED = range(7)
_COMPARED = 256  # pairs of nodes in one test, nearest first; those further on hold few counts
_NOVELTY = 0.02  # how much a red node that a symbol has never entered counts as if it had
_DOUBT = 4.0  # bits of evidence against a merge that forbid it: odds of 16 to 1
_HOPELESS = 16.0  # bits against a merge from which the rarer pairs still to come never recover


def fold(
    symbols: Symbols, starts: Ints, stops: Ints, most: int, effort: int
) -> tuple[Ints, Ints] | None:
    """delta and counts of the folded machine, whose row 0 starts each segment of the codes.

    None if it needs more than `most` states, or its tests look at more than `effort` edges.
    """
    n_symbols, end = len(symbols.alphabet), end_code(symbols)
    weights = symbols.weights_at(starts)
    kind = np.int32 if symbols.n_present() < 2**31 else np.int64  # narrow rows fill less cache
    tree = np.zeros((int((stops - starts).sum()) + 1, 7), kind)
    reds, entered = np.zeros(most, np.int64), np.zeros((n_symbols, most), np.int32)
    pairs, edges = np.empty((len(tree) + _COMPARED, 3), np.int32), np.zeros(n_symbols, np.int64)
    _build(readonly(symbols.codes), readonly(starts), stops, readonly(weights), end, tree)
    n = _colour(tree, reds, entered, pairs, edges, end, effort)
    if n < 0:
        return None
    delta, counts = np.full((n, n_symbols), -1), np.zeros((n, n_symbols), np.int64)
    for row, red in enumerate(reds[:n].tolist()):
        edge = tree[red, CHILD]
        while edge:
            symbol, count, target, edge = tree[edge, :CHILD].tolist()
            delta[row, symbol], counts[row, symbol] = tree[target, RED] - 1, count
    return delta, counts


@kernel(steps=lambda codes, *_: len(codes), views=True)
def _build(codes: Array, starts: Ints, stops: Ints, weights: Ints, end: int, tree: Array) -> None:
    """Write the prefix tree. A node's edges are a list, linked by SIBLING and ended by 0."""
    size = 1
    for segment in range(len(starts)):
        node = 0
        for t in range(starts[segment], stops[segment]):
            code = codes[t]
            if code < 0:
                break
            edge = tree[node, CHILD]
            while edge and tree[edge, SYMBOL] != code:
                edge = tree[edge, SIBLING]
            if not edge:
                edge, size = size, size + 1
                tree[edge, SYMBOL], tree[edge, TARGET] = code, 0 if code == end else edge
                tree[edge, SIBLING], tree[node, CHILD] = tree[node, CHILD], edge
            tree[edge, COUNT] += weights[segment]
            tree[node, TOTAL] += weights[segment]
            node = edge


@kernel(steps=lambda tree, *_: 3 * len(tree), views=True)
def _colour(
    tree: Array, reds: Ints, entered: Array, pairs: Array, edges: Ints, end: int, effort: int
) -> int:
    """Colour the whole tree. Returns the number of red nodes, or -1 if it gives up.

    `entered` counts the transitions on each symbol into each red node. Where a blue node has few
    futures to go by, it does best to go where its symbol has led before.
    """
    n, tree[0, RED] = 1, 1
    while effort > 0:
        blue = 0
        for i in range(n):
            edge = tree[reds[i], CHILD]
            while edge:
                undecided = not tree[tree[edge, TARGET], RED]
                if undecided and (not blue or tree[edge, TOTAL] > tree[blue, TOTAL]):
                    blue = edge
                edge, effort = tree[edge, SIBLING], effort - 1
        if not blue:
            return n
        best, most, symbol, usual = -1, -_DOUBT, tree[blue, SYMBOL], _NOVELTY
        for i in range(n):
            usual += entered[symbol, i] / n
        for i in range(n):
            tree[blue, TARGET] = reds[i]
            evidence, looked_at = _evidence(tree, reds[i], blue, pairs, edges, end)
            evidence += math.log((entered[symbol, i] + _NOVELTY) / usual) / math.log(2)
            effort -= looked_at
            if evidence > most:
                best, most = i, evidence
        if best >= 0:
            tree[blue, TARGET] = reds[best]
            entered[symbol, best] += 1
            _absorb(tree, reds[best], blue, pairs, end)
        elif n == len(reds):
            break
        else:
            entered[symbol, n] = 1
            reds[n], tree[blue, TARGET], tree[blue, RED], n = blue, blue, n + 1, n + 1
    return -1


@kernel
def _together(x: float, y: float, prior: float) -> float:
    """A term of the log Bayes factor for two counts coming from one Dirichlet draw, in bits."""
    if y == 1:
        return math.log((x + prior) / prior) / math.log(2)
    both = math.lgamma(x + y + prior) + math.lgamma(prior)
    return (both - math.lgamma(x + prior) - math.lgamma(y + prior)) / math.log(2)


@kernel
def _evidence(
    tree: Array, red: int, blue: int, pairs: Array, edges: Ints, end: int
) -> tuple[float, int]:
    """The bits of evidence that two nodes have the same futures, and the edges looked at.

    Many small agreements must not outvote one plain difference, so each pair of nodes has a veto,
    which gives minus infinity. The rarer the pair, the more such pairs there are, and the plainer
    the difference must be.
    """
    strength = min(len(edges) / 2, 2.0)  # Jeffreys' prior, but a large alphabet has sparse rows
    pairs[0, 0], pairs[0, 1], pairs[0, 2] = red, blue, 0
    head, tail, total, looked_at = 0, 1, 0.0, 0
    while head < tail:
        x, y, depth = pairs[head, 0], pairs[head, 1], pairs[head, 2]
        head += 1
        if not (tree[x, TOTAL] and tree[y, TOTAL]):
            continue
        edge = tree[x, CHILD]
        while edge:
            edges[tree[edge, SYMBOL]], edge, looked_at = edge, tree[edge, SIBLING], looked_at + 1
        bits = -_together(float(tree[x, TOTAL]), float(tree[y, TOTAL]), strength)
        edge = tree[y, CHILD]
        while edge:
            twin = edges[tree[edge, SYMBOL]]
            if twin:
                here, there = float(tree[twin, COUNT]), float(tree[edge, COUNT])
                bits += _together(here, there, strength / len(edges))
                if tail < _COMPARED and tree[edge, SYMBOL] != end:
                    pairs[tail, 0], pairs[tail, 1] = tree[twin, TARGET], edge
                    pairs[tail, 2], tail = depth + 1, tail + 1
            edge = tree[edge, SIBLING]
        edge = tree[x, CHILD]
        while edge:
            edges[tree[edge, SYMBOL]], edge = 0, tree[edge, SIBLING]
        total += bits
        rarity = math.log((depth + 1.0) * tree[blue, TOTAL] / tree[y, TOTAL]) / math.log(2)
        if bits < -_DOUBT - rarity or total < -_HOPELESS:
            return -np.inf, looked_at
    return total, looked_at


@kernel
def _absorb(tree: Array, red: int, blue: int, pairs: Array, end: int) -> None:
    """Add the blue node's subtree to what follows the red node."""
    pairs[0, 0], pairs[0, 1], top = red, blue, 1
    while top:
        top -= 1
        x, y = pairs[top, 0], pairs[top, 1]
        tree[x, TOTAL] += tree[y, TOTAL]
        edge = tree[y, CHILD]
        while edge:
            twin, following = tree[x, CHILD], tree[edge, SIBLING]
            while twin and tree[twin, SYMBOL] != tree[edge, SYMBOL]:
                twin = tree[twin, SIBLING]
            if not twin:
                tree[edge, SIBLING], tree[x, CHILD] = tree[x, CHILD], edge
            else:
                tree[twin, COUNT] += tree[edge, COUNT]
                if tree[edge, SYMBOL] != end:
                    pairs[top, 0], pairs[top, 1], top = tree[twin, TARGET], edge, top + 1
            edge = following
