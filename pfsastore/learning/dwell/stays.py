"""Data as stays: a symbol, and how many times in a row it occurs."""

from typing import NamedTuple

import numpy as np

from pfsastore.arrays import Array, Floats, Ints, spans
from pfsastore.data.symbols import Symbols


class Stays(NamedTuple):
    """In order of time. Gaps are no stays; the END before each trace is one."""

    codes: Ints
    lengths: Ints
    opened: Array
    """Whether its start was seen, so that the stay before it in these arrays led to it."""
    closed: Array
    """Whether its end was seen."""
    weights: Ints
    """How often it counts. The END before a trace counts as that trace does."""

    @classmethod
    def of(cls, symbols: Symbols) -> "Stays":
        all_codes = symbols.codes
        if symbols.traces:
            all_codes = np.insert(all_codes, 0, len(symbols.alphabet) - 1)
        changes = [
            start + 1 + np.flatnonzero(all_codes[start:stop] != all_codes[start + 1 : stop + 1])
            for start, stop in spans(len(all_codes) - 1)
        ]
        starts = np.concatenate([np.arange(min(len(all_codes), 1)), *changes])
        codes, lengths = all_codes[starts].astype(np.int64), np.diff(starts, append=len(all_codes))
        known = np.pad(codes >= 0, 1)
        kept = known[1:-1]
        weights = symbols.weights_at(starts + lengths - 1)  # in a trace, of the code after it
        columns = codes, lengths, known[:-2], known[2:], weights
        return cls._make(column[kept] for column in columns)

    @property
    def whole(self) -> Array:
        """Whether both ends were seen, so that the length is the stay's duration."""
        return np.asarray(self.opened & self.closed)

    @property
    def following(self) -> Ints:
        """The code that ended each stay, or -1."""
        return np.where(self.closed, np.roll(self.codes, -1), -1)

    def signatures(self) -> Floats:
        """For each stay, a number that depends on its own sequence but not on where that stands."""
        sequence = np.cumsum(~self.opened) - 1
        place = np.arange(len(sequence)) - np.flatnonzero(~self.opened)[sequence]
        terms = np.sin(place + np.sqrt(self.codes + np.pi * self.lengths))
        return np.asarray(np.bincount(sequence, terms)[sequence])

    def tally(self, chosen: Array, n_symbols: int) -> Ints:
        """How many of the chosen stays each symbol has."""
        return np.bincount(self.codes[chosen], self.weights[chosen], n_symbols).astype(np.int64)

    def ranked(self, chosen: Array, groups: Ints, ranks: Ints) -> Ints:
        """For each group of the chosen stays, the length that has `ranks` of the group's stays
        before it, longest first. A group with fewer has 0."""
        lengths, weights = self.lengths[chosen], self.weights[chosen]
        order = np.lexsort((-lengths, groups))
        sizes = np.bincount(groups, weights, len(ranks))
        places = np.cumsum(weights[order]).searchsorted(np.cumsum(sizes) - sizes + ranks, "right")
        return np.asarray(np.append(lengths[order], 0)[np.where(ranks < sizes, places, -1)])

    def timed(self, n_symbols: int) -> Array:
        """Which stays to count. One that is under way when the data starts has lasted an unknown
        time, so it is left out, unless its symbol is seldom seen to start in any other way."""
        whole, unopened = self.tally(self.whole, n_symbols), self.tally(~self.opened, n_symbols)
        return np.asarray(self.opened | (unopened > whole)[self.codes])
