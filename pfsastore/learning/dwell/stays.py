"""Data as stays: a symbol, and how many times in a row it occurs."""

from typing import NamedTuple

import numpy as np

from pfsastore.arrays import Array, Ints, spans
from pfsastore.data.symbols import Symbols


class Stays(NamedTuple):
    """In order of time. Gaps are no stays; the END before each trace is one."""

    codes: Ints
    lengths: Ints
    opened: Array
    """Whether its start was seen, so that the stay before it in these arrays led to it."""
    closed: Array
    """Whether its end was seen."""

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
        return cls(codes[kept], lengths[kept], known[:-2][kept], known[2:][kept])

    @property
    def whole(self) -> Array:
        """Whether both ends were seen, so that the length is the stay's duration."""
        return np.asarray(self.opened & self.closed)

    @property
    def following(self) -> Ints:
        """The code that ended each stay, or -1."""
        return np.where(self.closed, np.roll(self.codes, -1), -1)

    def timed(self, n_symbols: int) -> Array:
        """Which stays to count. One that is under way when the data starts has lasted an unknown
        time, so it is left out, unless its symbol is seldom seen to start in any other way."""
        whole = np.bincount(self.codes[self.whole], minlength=n_symbols)
        unopened = np.bincount(self.codes[~self.opened], minlength=n_symbols)
        return np.asarray(self.opened | (unopened > whole)[self.codes])


def ranked(groups: Ints, lengths: Ints, ranks: Ints) -> Ints:
    """For each group, the length that has `ranks` of the group's lengths before it, longest first.

    A group with fewer has 0.
    """
    scale = int(lengths.max(initial=0)) + 1
    ordered = np.append(np.sort(groups * scale + lengths) % scale, 0)
    sizes = np.bincount(groups, minlength=len(ranks))
    return np.asarray(ordered[np.where(ranks < sizes, np.cumsum(sizes) - 1 - ranks, -1)])
