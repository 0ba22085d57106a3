"""Red-blue merging (Lang, Pearlmutter and Price, 1998) of the prefix tree of some segments.

All segments begin in one state. Red nodes are the states found so far. A blue node hangs from a red
one, and the heaviest is decided first: it joins the red node that best explains its futures, or
becomes red if it differs from all.
"""

import math
from functools import cache

import numpy as np

from pfsastore import progress
from pfsastore.arrays import Array, Floats, Ints, readonly
from pfsastore.compiled import ZERO, kernel
from pfsastore.data.symbols import Symbols
from pfsastore.data.words import end_code

# Columns of the tree. A row is both an edge and the node below it, until the edge is redirected.
SYMBOL, COUNT, TARGET, SIBLING, CHILD, TOTAL, RED = range(7)
_OF_TOTALS, _OF_COUNTS = ZERO, ZERO + 1  # rows of the table of priors
_LOG2E = 1 / math.log(2)
_COMPARED = 256  # pairs of nodes in one test, nearest first; those further on hold few counts
_NOVELTY = 0.02  # how much a red node that a symbol has never entered counts as if it had
_DOUBT = 4.0  # bits of evidence against a merge that forbid it: odds of 16 to 1
_HOPELESS = 16.0  # bits against a merge from which the rarer pairs still to come never recover
_TABLED = 4096  # nearly all the counts that are compared are smaller
_AT_ONCE = 5_000_000  # edges looked at in one call of the kernel, which bounds the wait for Ctrl-C


def fold(
    symbols: Symbols, starts: Ints, stops: Ints, most: int, effort: int
) -> tuple[Ints, Ints] | None:
    """delta and counts of the folded machine, whose row 0 starts each segment of the codes.

    None if it needs more than `most` states, or its tests look at more than `effort` edges.
    """
    n_symbols, end = len(symbols.alphabet), end_code(symbols)
    weights, lengths = symbols.weights_at(starts), stops - starts
    kind = np.int32 if weights @ lengths < 2**31 else np.int64  # narrow rows fill less cache
    tree = np.empty((int(lengths.sum()) + 1, 7), kind)
    reds, entered = np.zeros(most, np.int64), np.zeros((n_symbols, most), np.int32)
    pairs, edges = np.empty((len(tree) + _COMPARED, 3), np.int32), np.zeros(n_symbols, np.int64)
    _build(readonly(symbols.codes), readonly(starts), stops, readonly(weights), end, tree)
    n, done, priors = 1, False, _priors(n_symbols)
    with progress.task("Folding") as advance:
        while not done:
            if effort <= 0 or n > most:
                return None
            at_once = min(effort, _AT_ONCE)
            n, done = _colour(tree, reds, n, entered, pairs, edges, priors, end, at_once)
            effort -= at_once
            advance(1)
    delta, counts = np.full((n, n_symbols), -1), np.zeros((n, n_symbols), np.int64)
    rows, edge = np.arange(n), tree[reds[:n], CHILD]
    while edge.any():
        rows, cells = rows[edge > 0], tree[edge[edge > 0]]
        delta[rows, cells[:, SYMBOL]] = tree[cells[:, TARGET], RED] - 1
        counts[rows, cells[:, SYMBOL]], edge = cells[:, COUNT], cells[:, SIBLING]
    return delta, counts


@cache
def _priors(n_symbols: int) -> Floats:
    """For a row's total, and for one of its counts: log Gamma(i + prior) by i, then the prior."""
    strength = min(n_symbols / 2, 2.0)  # Jeffreys' prior, but a large alphabet has sparse rows
    priors = strength, strength / n_symbols
    return np.array(
        [[*(math.lgamma(i + prior) for i in range(_TABLED)), prior] for prior in priors]
    )


@kernel(steps=lambda codes, *_: len(codes), views=True)
def _build(codes: Array, starts: Ints, stops: Ints, weights: Ints, end: int, tree: Array) -> None:
    """Write the prefix tree. A node's edges are a list, linked by SIBLING and ended by 0."""
    size = 1
    tree[0, CHILD] = tree[0, TOTAL] = 0
    tree[0, RED] = 1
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
                tree[edge, COUNT] = tree[edge, CHILD] = tree[edge, TOTAL] = tree[edge, RED] = 0
            tree[edge, COUNT] += weights[segment]
            tree[node, TOTAL] += weights[segment]
            node = edge


@kernel(steps=lambda tree, *_: 3 * len(tree), views=True, inline=True)
def _colour(
    tree: Array,
    reds: Ints,
    n: int,
    entered: Array,
    pairs: Array,
    edges: Ints,
    priors: Floats,
    end: int,
    effort: int,
) -> tuple[int, bool]:
    """Decide blue nodes while the effort lasts. Returns the number of red ones, which were `n`
    before, and whether the tree is done. It stops at a red node for which there is no room.

    `entered` counts the transitions on each symbol into each red node. Where a blue node has few
    futures to go by, it does best to go where its symbol has led before.
    """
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
            return n, True
        best, most, symbol, usual = -1, -_DOUBT, tree[blue, SYMBOL], _NOVELTY
        for i in range(n):
            usual += entered[symbol, i] / n
        for i in range(n):
            tree[blue, TARGET] = reds[i]
            evidence, looked_at = _evidence(tree, reds[i], blue, pairs, edges, priors, end)
            if evidence > -np.inf:
                evidence += math.log((entered[symbol, i] + _NOVELTY) / usual) * _LOG2E
            effort -= looked_at
            if evidence > most:
                best, most = i, evidence
        if best >= 0:
            tree[blue, TARGET] = reds[best]
            entered[symbol, best] += 1
            _absorb(tree, reds[best], blue, pairs, end)
        elif n == len(reds):
            return n + 1, False
        else:
            entered[symbol, n] = 1
            reds[n], tree[blue, TARGET], tree[blue, RED], n = blue, blue, n + 1, n + 1
    return n, False


@kernel(inline=True)
def _log_gamma(count: int, priors: Floats, kind: int) -> float:
    if count < _TABLED:
        return float(priors[kind, count])
    return math.lgamma(count + priors[kind, _TABLED])


@kernel(inline=True)
def _together(x: int, y: int, priors: Floats, kind: int) -> float:
    """A term of the log Bayes factor for two counts coming from one Dirichlet draw, in bits."""
    if y == 1 and x >= _TABLED:
        return math.log((x + priors[kind, _TABLED]) / priors[kind, _TABLED]) * _LOG2E
    both = _log_gamma(x + y, priors, kind) + priors[kind, 0]
    return float(both - _log_gamma(x, priors, kind) - _log_gamma(y, priors, kind)) * _LOG2E


@kernel(inline=True)
def _evidence(
    tree: Array, red: int, blue: int, pairs: Array, edges: Ints, priors: Floats, end: int
) -> tuple[float, int]:
    """The bits of evidence that two nodes have the same futures, and the edges looked at.

    Many small agreements must not outvote one plain difference, so each pair of nodes has a veto,
    which gives minus infinity. The rarer the pair, the more such pairs there are, and the plainer
    the difference must be.
    """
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
        bits = -_together(tree[x, TOTAL], tree[y, TOTAL], priors, _OF_TOTALS)
        edge = tree[y, CHILD]
        while edge:
            twin = edges[tree[edge, SYMBOL]]
            if twin:
                bits += _together(tree[twin, COUNT], tree[edge, COUNT], priors, _OF_COUNTS)
                if tail < _COMPARED and tree[edge, SYMBOL] != end:
                    pairs[tail, 0], pairs[tail, 1] = tree[twin, TARGET], edge
                    pairs[tail, 2], tail = depth + 1, tail + 1
            edge = tree[edge, SIBLING]
        edge = tree[x, CHILD]
        while edge:
            edges[tree[edge, SYMBOL]], edge = 0, tree[edge, SIBLING]
        total += bits
        rarity = (depth + 1.0) * tree[blue, TOTAL] / tree[y, TOTAL]
        if total < -_HOPELESS or (bits < -_DOUBT and bits < -_DOUBT - math.log(rarity) * _LOG2E):
            return -np.inf, looked_at
    return total, looked_at


@kernel(inline=True)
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
