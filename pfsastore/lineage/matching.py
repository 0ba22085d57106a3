"""Which states of two unrelated machines play the same part.

Two states correspond if the machines are in them after the same past. To find those pairs, each
state is first paired with the one whose future is most alike. The pairs then follow the symbols
that both machines emit: wrong pairs die out or fall into step, and right ones gather the weight.
"""

from typing import NamedTuple

import numpy as np

from pfsastore.arrays import Floats, Ints
from pfsastore.automaton.machine import Machine
from pfsastore.data.alphabet import Symbol

_DIMENSIONS = 12  # enough to tell thousands of futures apart, and few enough for a k-d tree
_HORIZON, _DISCOUNT = 32, 0.9  # the last symbol of a future weighs 3% of its first
_ROUNDS = 64  # symbols that the pairs follow at most, which is the longest context of a state
_PARTNERS = 4  # for each state, which keeps the number of pairs linear in that of states
_FEW_PAIRS = 250_000  # to compare them all takes less time than to import SciPy
_CONTENDER = 0.01  # the share of a state's heaviest pair that another needs to stay
_SLACK = 1.0  # a first partner may be twice as far as the nearest, which is far quicker to find
_TRICKLE = 1e-9  # keeps a pair of states that no past leads to, without outweighing any other


def aligned(machine: Machine, symbols: dict[Symbol, int]) -> tuple[Ints, Floats]:
    """A machine's `delta` and `morph` with a column for each of `symbols`."""
    columns = [symbols[symbol] for symbol in machine.alphabet]
    delta = np.full((machine.n_states, len(symbols)), -1)
    morph = np.zeros(delta.shape)
    delta[:, columns], morph[:, columns] = machine.delta, machine.morph
    return delta, morph


class _Emissions(NamedTuple):
    """A machine's positive probabilities, row by row, so that a large alphabet costs nothing."""

    starts: Ints
    """Where each row begins, and then where the last ends."""
    symbols: Ints
    probabilities: Floats

    @classmethod
    def of(cls, morph: Floats) -> "_Emissions":
        rows, symbols = np.nonzero(morph)
        return cls(np.searchsorted(rows, np.arange(len(morph) + 1)), symbols, morph[rows, symbols])

    def shared(self, pairs: Ints, other: Floats) -> tuple[Ints, Ints, Floats]:
        """For each symbol that both states of a pair emit: the pair's position, the symbol, and
        the product of its probabilities. `other` is the morph of the pairs' second states."""
        first, sizes = self.starts[pairs[:, 0]], np.diff(self.starts)[pairs[:, 0]]
        pair = np.repeat(np.arange(len(pairs)), sizes)
        entries = np.arange(len(pair)) + (first - np.cumsum(sizes) + sizes)[pair]
        products = self.probabilities[entries] * other[pairs[pair, 1], self.symbols[entries]]
        both = products > 0
        return pair[both], self.symbols[entries[both]], products[both]


def match(a: Machine, b: Machine, symbols: dict[Symbol, int]) -> Ints:
    """Pairs of rows, which give each state of either machine its best partner if it has any."""
    (delta_a, morph_a), (delta_b, morph_b) = aligned(a, symbols), aligned(b, symbols)
    pairs, sure = _alike(_futures(delta_a, morph_a), _futures(delta_b, morph_b))
    weights = a.stationary[pairs[:, 0]] + b.stationary[pairs[:, 1]] + _TRICKLE
    steady, trickle = pairs[sure], weights[sure] * _TRICKLE
    emissions = _Emissions.of(morph_a)
    for _ in range(_ROUNDS):
        pair, symbol, shared = emissions.shared(pairs, morph_b)
        moved = np.column_stack([delta_a[pairs[pair, 0], symbol], delta_b[pairs[pair, 1], symbol]])
        flows = weights[pair] * np.sqrt(shared)
        before = pairs
        pairs, weights = _summed(np.vstack([moved, steady]), np.append(flows, trickle), b.n_states)
        kept = _contenders(pairs, weights)
        if len(kept) > _PARTNERS * (a.n_states + b.n_states):
            kept = _heaviest(pairs, weights, _PARTNERS)
        pairs, weights = pairs[kept], weights[kept] / weights.sum()
        if np.array_equal(pairs, before) and len(pairs) <= max(a.n_states, b.n_states):
            break
    overlap = np.bincount(emissions.shared(pairs, morph_b)[0], minlength=len(pairs)) > 0
    pairs, weights = pairs[overlap], weights[overlap]
    return np.asarray(pairs[_heaviest(pairs, weights, 1)])


def _futures(delta: Ints, morph: Floats) -> Floats:
    """A fixed random projection of the probability that each state gives to each word."""
    rng, shape = np.random.default_rng(0), (delta.shape[1], _DIMENSIONS)
    marks, signs = rng.normal(size=shape), rng.choice([-_DISCOUNT, _DISCOUNT], shape)
    rows, symbols = np.nonzero(morph)
    starts = np.searchsorted(rows, np.arange(len(delta)))
    targets, onward = delta[rows, symbols], morph[rows, symbols, None] * signs[symbols]
    futures = first = morph @ marks
    for _ in range(_HORIZON):
        futures = first + np.add.reduceat(onward * futures[targets], starts)
    return futures


def _alike(a: Floats, b: Floats) -> tuple[Ints, Ints]:
    """Each state with its nearest on the other side, and whether each is the other's nearest."""
    if len(a) * len(b) <= _FEW_PAIRS:
        squares = np.square(a[:, None] - b).sum(axis=2)
        in_b, in_a = squares.argmin(axis=1), squares.argmin(axis=0)
    else:
        from scipy.spatial import KDTree

        in_b, in_a = KDTree(b).query(a, eps=_SLACK)[1], KDTree(a).query(b, eps=_SLACK)[1]
    rows_a, rows_b = np.append(np.arange(len(a)), in_a), np.append(in_b, np.arange(len(b)))
    return np.column_stack([rows_a, rows_b]), (in_b[rows_a] == rows_b) & (in_a[rows_b] == rows_a)


def _summed(pairs: Ints, weights: Floats, n_b: int) -> tuple[Ints, Floats]:
    keys, which = np.unique(pairs[:, 0] * n_b + pairs[:, 1], return_inverse=True)
    return np.column_stack(np.divmod(keys, n_b)), np.asarray(np.bincount(which, weights), float)


def _contenders(pairs: Ints, weights: Floats) -> Ints:
    kept = np.zeros(len(pairs), bool)
    for rows in pairs.T:
        most = np.zeros(rows.max(initial=0) + 1)
        np.maximum.at(most, rows, weights)
        kept |= weights >= _CONTENDER * most[rows]
    return np.flatnonzero(kept)


def _heaviest(pairs: Ints, weights: Floats, most: int) -> Ints:
    """The positions of the pairs that are among the `most` heaviest of either of their states."""
    kept = np.zeros(len(pairs), bool)
    for rows in pairs.T:
        order = np.lexsort((-weights, rows))
        rank = np.arange(len(rows)) - np.searchsorted(rows[order], rows[order])
        kept[order[rank < most]] = True
    return np.flatnonzero(kept)
