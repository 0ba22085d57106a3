"""Which states of two unrelated machines play the same part.

Two states correspond if the machines are in them after the same past. To find those pairs, each
state is first paired with the one whose future is most alike. The pairs then follow the symbols
that both machines emit: wrong pairs die out or fall into step, and right ones gather the weight.
"""

import numpy as np

from pfsastore import progress
from pfsastore.arrays import Floats, Ints
from pfsastore.automaton.machine import Edges, Machine
from pfsastore.data.alphabet import Symbol

_DIMENSIONS = 12  # enough to tell thousands of futures apart, and few enough for a k-d tree
_HORIZON, _DISCOUNT = 32, 0.9  # the last symbol of a future weighs 3% of its first
_ROUNDS = 64  # symbols that the pairs follow at most, which is the longest context of a state
_PARTNERS = 4  # for each state, which keeps the number of pairs linear in that of states
_FEW_PAIRS = 250_000  # to compare them all takes less time than to import SciPy
_CONTENDER = 0.01  # the share of a state's heaviest pair that another needs to stay
_SETTLED = 1e-4  # weights that change by no greater share would keep their order to the end
_SLACK = 1.0  # a first partner may be twice as far as the nearest, which is far quicker to find
_TRICKLE = 1e-9  # keeps a pair of states that no past leads to, without outweighing any other


def aligned(machine: Machine, symbols: dict[Symbol, int]) -> Edges:
    """A machine's transitions, with the codes that `symbols` gives."""
    codes = np.array([symbols[symbol] for symbol in machine.alphabet])
    return machine.edges._replace(codes=codes[machine.edges.codes]).in_order()


def side_by_side(a: Edges, b: Edges, rows_a: Ints, rows_b: Ints) -> tuple[Ints, Ints, Ints]:
    """For each edge of a that leaves one of `rows_a`: that row's position, the edge, and the edge
    on the same symbol from the row of b at that position, or -1."""
    widths, n_symbols = np.bincount(a.sources), max(a.codes.max(), b.codes.max()) + 1
    pair = np.repeat(np.arange(len(rows_a)), widths[rows_a])
    ours = np.arange(len(pair)) + (np.cumsum(widths)[rows_a] - np.cumsum(widths[rows_a]))[pair]
    cells, wanted = b.sources * n_symbols + b.codes, rows_b[pair] * n_symbols + a.codes[ours]
    theirs = np.minimum(cells.searchsorted(wanted), len(cells) - 1)
    return pair, ours, np.where(cells[theirs] == wanted, theirs, -1)


def match(first: Machine, second: Machine, symbols: dict[Symbol, int]) -> Ints:
    """Two lists of rows, which pair each state of either machine with its best partner, if any."""
    a, b = aligned(first, symbols).possible(), aligned(second, symbols).possible()
    sizes = first.n_states, second.n_states
    with progress.task("Matching states", _ROUNDS) as advance:
        pairs, sure = _alike(_futures(a, len(symbols)), _futures(b, len(symbols)))
        weights = first.stationary[pairs[0]] + second.stationary[pairs[1]] + _TRICKLE
        steady, trickle = pairs[:, sure], weights[sure] * _TRICKLE
        for _ in range(_ROUNDS):
            before, weighed = pairs, weights
            pair, ours, theirs = _shared(a, b, pairs)
            flows = weights[pair] * np.sqrt(a.probabilities[ours] * b.probabilities[theirs])
            moved = np.hstack([[a.targets[ours], b.targets[theirs]], steady])
            keys, which = np.unique(moved[0] * sizes[1] + moved[1], return_inverse=True)
            pairs = np.stack(np.divmod(keys, sizes[1]))
            weights = np.bincount(which, np.append(flows, trickle)).astype(np.float64)
            shares = _shares(pairs, weights).max(axis=0)
            kept = np.flatnonzero(shares >= _CONTENDER)
            if len(kept) > (most := _PARTNERS * sum(sizes)):
                kept = np.sort(np.argpartition(-shares, most)[:most])
            pairs, weights = pairs[:, kept], weights[kept] / weights.sum()
            advance(1)
            if np.array_equal(pairs, before) and (
                len(weights) <= max(sizes) or np.allclose(weights, weighed, _SETTLED, 0)
            ):
                break
    overlap = np.unique(_shared(a, b, pairs)[0])
    pairs, kept = pairs[:, overlap], np.zeros(len(overlap), bool)
    for rows, shares in zip(pairs, _shares(pairs, weights[overlap]), strict=True):
        heaviest = np.flatnonzero(shares == 1)
        kept[heaviest[np.unique(rows[heaviest], return_index=True)[1]]] = True
    return pairs[:, kept]


def _shared(a: Edges, b: Edges, pairs: Ints) -> Ints:
    found = np.stack(side_by_side(a, b, *pairs))
    return found[:, found[2] >= 0]


def _shares(pairs: Ints, weights: Floats) -> Floats:
    """Each pair's weight as a share of the heaviest of its state, on either side."""
    most = np.zeros((2, pairs.max(initial=0) + 1))
    for side, rows in zip(most, pairs, strict=True):
        np.maximum.at(side, rows, weights)
    return np.asarray(weights / np.take_along_axis(most, pairs, 1).clip(np.finfo(float).tiny))


def _futures(edges: Edges, n_symbols: int) -> Floats:
    """A fixed random projection of the probability that each state gives to each word."""
    rng, shape = np.random.default_rng(0), (n_symbols, _DIMENSIONS)
    marks, signs = rng.normal(size=shape), rng.choice([-_DISCOUNT, _DISCOUNT], shape)
    columns = []
    for mark, sign in zip(marks.T, signs.T, strict=True):
        future = first = np.bincount(edges.sources, edges.probabilities * mark[edges.codes])
        onward = edges.probabilities * sign[edges.codes]
        for _ in range(_HORIZON):
            future = first + np.bincount(edges.sources, onward * future[edges.targets])
        columns.append(future)
    return np.column_stack(columns)


def _alike(a: Floats, b: Floats) -> tuple[Ints, Ints]:
    """Each state with its nearest on the other side, and whether each is the other's nearest."""
    if len(a) * len(b) <= _FEW_PAIRS:
        squares = np.square(a[:, None] - b).sum(axis=2)
        in_b, in_a = squares.argmin(axis=1), squares.argmin(axis=0)
    else:
        from scipy.spatial import KDTree

        in_b, in_a = KDTree(b).query(a, eps=_SLACK)[1], KDTree(a).query(b, eps=_SLACK)[1]
    rows_a, rows_b = np.append(np.arange(len(a)), in_a), np.append(in_b, np.arange(len(b)))
    return np.stack([rows_a, rows_b]), (in_b[rows_a] == rows_b) & (in_a[rows_b] == rows_a)
