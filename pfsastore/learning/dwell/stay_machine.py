"""The machine whose states are a context and the time that the present stay has lasted.

Each context has a chain of states. The same symbol moves one along it, and another symbol starts
the chain of the context that then holds. A symbol's root chain ends in a pool for all longer stays,
so nothing is forced to change at a cut-off. Transitions that the data never took lead, with
probability 0, to the nearest state that it did visit: that is the back-off on new data.
"""

from functools import partial

import numpy as np

from pfsastore import limits
from pfsastore.arrays import Array, Ints
from pfsastore.automaton.machine import Machine
from pfsastore.compiled import kernel
from pfsastore.data.alphabet import END, Alphabet
from pfsastore.data.symbols import Symbols
from pfsastore.errors import DataError
from pfsastore.learning.dwell.stay_contexts import OCTAVES, Contexts, choose, octave
from pfsastore.learning.dwell.stays import Stays
from pfsastore.lineage.recorder import Recorder

_ENOUGH = 8  # stays or visits that say something of their kind


def learn_stays(symbols: Symbols, max_stay: int, memory: int, min_count: int) -> Recorder:
    max_stay = limits.whole("max_stay", max_stay, 1, limits.MAX_STATES)
    stays, n_symbols = Stays.of(symbols), len(symbols.alphabet)
    timed = stays.timed(n_symbols)
    reach = _pool_starts(stays, timed, n_symbols, max_stay)
    if symbols.traces:
        reach[-1] = 1
        timed |= stays.codes == n_symbols - 1
    contexts = Contexts.roots(reach)
    if memory:
        contexts = choose(stays, timed, symbols, reach, memory, min_count)
    chains = _Chains(contexts, symbols.alphabet)
    delta = chains.transitions()
    pools = chains.first[:n_symbols] + reach - 1
    count = partial(_count, delta, chains.first, pools, stays, stays.following, timed)
    # Every state of a trace is known, so its counts stay exact.
    early = np.zeros_like(timed) if symbols.traces else _pooled_early(stays, timed, reach)
    counts = count(early, np.ones_like(stays.weights))
    if symbols.weights is not None:  # the other copies of each sequence
        counts += count(np.zeros_like(timed), stays.weights - 1)
        if symbols.traces:  # empty traces in a row are one stay, whatever their weights
            counts[pools[-1], -1] = symbols.weights[symbols.lengths == 1].sum()
    if not counts.any():
        raise DataError("The data has no two symbols in a row.", "Give a longer sequence.")
    machine, n_contexts = chains.machine(delta, counts)
    reason = "a state for each symbol and the time spent in it"
    if memory:
        reason += f", in {n_contexts:,} contexts of up to {contexts.depths.max()} earlier stays"
    recorder = Recorder(machine, reason)
    skipped = symbols.n_present() - int(counts.sum())
    recorder.details |= {"skipped": skipped, "stays": int(stays.weights.sum())}
    recorder.stop_reason = "a chain of stays takes no steps"
    return recorder


def _pool_starts(stays: Stays, timed: Array, n_symbols: int, max_stay: int) -> Ints:
    """For each symbol, the time from which its stays share one state.

    Of n stays, the longest sqrt(n) / 2 are too few to tell one time from the next.
    """
    seen = timed & stays.closed
    pooled = np.sqrt(stays.tally(seen, n_symbols)).astype(np.int64) // 2
    return np.minimum(stays.ranked(seen, stays.codes[seen], pooled), max_stay) + 1


def _pooled_early(stays: Stays, timed: Array, pool_starts: Ints) -> Array:
    """The stays that are counted in their pool from their first step.

    A pool in which no stay went on would force a change on a stay longer than any seen. It is given
    the longest stay, unless all are equally long, when a change is indeed overdue.
    """
    seen = np.flatnonzero(timed & stays.closed)
    seen = seen[np.argsort(stays.signatures()[seen], kind="stable")]  # to break ties
    codes, lengths, n = stays.codes[seen], stays.lengths[seen], len(pool_starts)
    longest, example = np.zeros(n, np.int64), np.zeros(n, np.int64)
    np.maximum.at(longest, codes, lengths)
    top = lengths == longest[codes]
    example[codes[top]] = seen[top]
    varied = np.bincount(codes[~top], minlength=n) > 0
    needy = varied & (longest <= pool_starts) & (stays.tally(seen, n) >= _ENOUGH)
    early = np.zeros(len(timed), bool)
    early[example[needy]] = True
    return early


class _Chains:
    """Every state that the contexts allow, chain after chain."""

    def __init__(self, contexts: Contexts, alphabet: Alphabet) -> None:
        limits.check_machine_size(int(contexts.reach.sum()), len(alphabet))
        self._contexts, self._alphabet = contexts, alphabet
        self.first = np.cumsum(contexts.reach) - contexts.reach
        self._owner = np.repeat(np.arange(len(contexts.reach)), contexts.reach)
        self._elapsed = np.arange(len(self._owner)) - self.first[self._owner] + 1
        self._codes = contexts.codes[self._owner]

    def transitions(self) -> Ints:
        contexts, owner = self._contexts, self._owner
        kinds, kind = np.unique(owner * OCTAVES + octave(self._elapsed), return_inverse=True)
        context, length = np.divmod(kinds, OCTAVES)
        ended = contexts.codes[context] * OCTAVES + length
        pasts = np.column_stack([ended, contexts.pasts[context]])
        delta: Ints = self.first[contexts.deepest(pasts, len(self._alphabet))][kind]
        longer = np.minimum(self._elapsed + 1, contexts.reach[self._codes])
        while (spent := contexts.reach[owner] < longer).any():
            owner = np.where(spent, contexts.parents[owner], owner)
        delta[np.arange(len(delta)), self._codes] = self.first[owner] + longer - 1
        return delta

    def _stand_ins(self, weights: Ints) -> Ints:
        """For each state that is seldom or never visited, the most visited one with the same symbol
        and time that shares most of its context; for any other, itself."""
        n, depths = len(weights), self._contexts.depths[self._owner]
        above = self.first[self._contexts.parents[self._owner]] + self._elapsed - 1
        levels = [np.flatnonzero(depths == depth) for depth in range(1, depths.max() + 1)]
        best = np.where(weights > 0, weights * n + np.arange(n), -1)
        for states in reversed(levels):
            np.maximum.at(best, above[states], best[states])
        # A time that no stay of the symbol reached falls back on the last that one did.
        roots = np.flatnonzero(depths == 0)
        last = np.maximum.accumulate(np.where(best[roots] >= 0, roots, 0))
        best[roots] = np.where(self._owner[last] == self._owner[roots], best[last], -1)
        for states in levels:
            best[states] = np.where(best[states] >= 0, best[states], best[above[states]])
        return np.where(weights >= _ENOUGH, np.arange(n), np.where(best >= 0, best % n, -1))

    def machine(self, delta: Ints, counts: Ints) -> tuple[Machine, int]:
        """The machine on the visited states, and how many contexts those have."""
        weights = counts.sum(axis=1)
        visited = np.flatnonzero(weights)
        delta, counts = delta[visited], counts[visited]
        delta = np.where(
            (counts > 0) & (weights[delta] > 0), delta, self._stand_ins(weights)[delta]
        )
        delta[(delta < 0) & (counts > 0)] = weights.argmax()  # a symbol that only ends the data
        rows = np.where(delta >= 0, np.searchsorted(visited, delta), -1)
        machine = Machine.from_counts(self._alphabet, rows, counts, labels=self._labels(visited))
        return machine, len(np.unique(self._owner[visited]))

    def _labels(self, states: Ints) -> list[str]:
        """As in `b:4-7 a:3`: a has lasted 3 steps, after a stay in b of 4 to 7."""
        names = ["^" if symbol is END else f"{symbol}:" for symbol in self._alphabet]
        pools = self._contexts.reach.tolist()

        def stay(code: int, least: int, most: int) -> str:
            if self._alphabet[code] is END:
                return names[code]
            rest = "+" if most >= pools[code] else f"-{most}" if most > least else ""
            return f"{names[code]}{least}{rest}"

        def earlier(token: int) -> str:
            code, length = divmod(token, OCTAVES)
            return stay(code, 1 << length, (2 << length) - 1) + " "

        pasts = self._contexts.pasts[:, ::-1].tolist()
        before = ["".join(earlier(token) for token in past if token >= 0) for past in pasts]
        columns = (column[states].tolist() for column in (self._owner, self._codes, self._elapsed))
        return [before[c] + stay(code, time, time) for c, code, time in zip(*columns, strict=True)]


@kernel(steps=lambda delta, first, pools, stays, *_: stays.lengths.sum())
def _count(
    delta: Ints,
    first: Ints,
    pools: Ints,
    stays: Stays,
    following: Ints,
    timed: Array,
    early: Array,
    weights: Ints,
) -> Ints:
    """Walk the stays along the machine, and count the transitions of those that are `timed`."""
    counts, state = np.zeros(delta.shape, np.int64), 0
    for i in range(len(stays.codes)):
        code, weight = stays.codes[i], weights[i] if timed[i] else 0
        if early[i]:
            state = pools[code]
        elif not stays.opened[i]:
            state = first[code]
        for _ in range(stays.lengths[i] - 1):
            counts[state, code] += weight
            state = delta[state, code]
        if following[i] >= 0:
            counts[state, following[i]] += weight
            state = delta[state, following[i]] if timed[i] else first[following[i]]
    return counts
