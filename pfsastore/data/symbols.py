"""Data as the kernels take it: one vector of small integer codes."""

from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from pfsastore.arrays import Array, Ints, readonly, scratch, spans
from pfsastore.data.alphabet import END, Alphabet

GAP = -1
"""The code of a missing value, and of the break between two sequences of a stream."""
UNKNOWN = -2
"""The code of a symbol that the alphabet lacks."""


def code_type(n_symbols: int) -> type[np.int8] | type[np.int16]:
    """The smallest type for these codes, with room for END."""
    return np.int8 if n_symbols < 127 else np.int16


class Shard(NamedTuple):
    """A piece of the data that can be counted by itself."""

    codes: Array
    past: int
    """How many of the codes only lead up to the piece."""
    weights: Ints
    """How often each code counts; empty if once."""


@dataclass(frozen=True, eq=False)
class Symbols:
    """Sequences as positions in an alphabet, laid end to end.

    END follows each trace. GAP stands between two sequences of a stream.
    """

    codes: Array
    alphabet: Alphabet
    starts: Ints
    """Where each sequence begins in `codes`."""
    origins: Ints
    """For each sequence, the sample in the dataset to which its first code belongs."""
    stride: int = 1
    """Samples from one code to the next."""
    kept: Ints | None = None
    """The sample of each code, where repeats were removed."""
    executor: Executor | None = None
    """Where to count its shards, if not in this process."""
    weights: Ints | None = None
    """How often each sequence occurred, if not once."""
    counted: dict[int, Any] = field(default_factory=dict, init=False, repr=False)
    """The small tables that `count_words` has made of these symbols, by the length of a word."""

    @classmethod
    def join(
        cls,
        codes: Array,
        bounds: Ints,
        alphabet: Alphabet,
        origins: Ints | None = None,
        stride: int = 1,
        weights: Ints | None = None,
    ) -> "Symbols":
        """Put the separators between sequences that `bounds` marks in `codes`."""
        origins = bounds[:-1] if origins is None else origins
        if alphabet[-1:] == (END,):
            codes = np.insert(codes, bounds[1:], len(alphabet) - 1)
        elif len(bounds) > 2:
            codes = np.insert(codes, bounds[1:-1], GAP)
        starts = bounds[:-1] + np.arange(len(bounds) - 1)
        return cls(readonly(codes), alphabet, starts, origins, stride, weights=weights)

    @property
    def traces(self) -> bool:
        return self.alphabet[-1:] == (END,)

    def __len__(self) -> int:
        return len(self.codes)

    @property
    def lengths(self) -> Ints:
        """The number of codes in each sequence, with its separator."""
        return np.diff(self.starts, append=len(self))

    def weights_at(self, positions: Ints) -> Ints:
        """How often the codes at these positions count."""
        if self.weights is None:
            return np.ones(len(positions), np.int64)
        return self.weights[np.searchsorted(self.starts, positions, "right") - 1]

    def n_present(self) -> int:
        """How many symbols of the alphabet the data stands for."""
        if self.weights is not None:
            return int(np.repeat(self.weights, self.lengths)[self.codes >= 0].sum())
        return sum(int(np.count_nonzero(self.codes[a:b] >= 0)) for a, b in spans(len(self)))

    def shards(self, past: int, size: int) -> list[Shard]:
        """The codes in pieces of `size`, each after up to `past` earlier codes."""
        weights = np.empty(0, np.int64)
        if self.weights is not None:
            weights = np.repeat(self.weights, self.lengths)
        pieces = [(max(a - past, 0), a, b) for a, b in spans(len(self), size)] or [(0, 0, 0)]
        return [Shard(self.codes[lead:b], a - lead, weights[lead:b]) for lead, a, b in pieces]

    def samples(self, positions: Ints | None = None) -> Ints:
        """The sample in the dataset to which each code (or each of `positions`) belongs.

        A separator belongs just past the last code of its sequence.
        """
        positions = np.arange(len(self)) if positions is None else positions
        if self.kept is not None:
            return self.kept[positions]
        sequence = np.searchsorted(self.starts, positions, "right") - 1
        return self.origins[sequence] + (positions - self.starts[sequence]) * self.stride

    def backwards(self) -> "Symbols":
        """The same sequences, each read from its last symbol to its first."""
        n = len(self) - self.traces
        codes = scratch(len(self), self.codes.dtype)
        for start, stop in spans(n):
            codes[start:stop] = self.codes[:n][::-1][start:stop]
        codes[n:] = self.codes[n:]
        starts = np.append(0, n + 1 - self.starts[:0:-1])
        weights = None if self.weights is None else self.weights[::-1]
        return replace(self, codes=codes, starts=starts, origins=starts, kept=None, weights=weights)

    def without_repeats(self) -> "Symbols":
        """Only the first symbol of each run of equal symbols."""
        keep = np.ones(len(self), bool)
        keep[1:] = self.codes[1:] != self.codes[:-1]
        keep |= (self.codes == GAP) | (self.traces & (self.codes == len(self.alphabet) - 1))
        positions = np.flatnonzero(keep)
        return replace(
            self,
            codes=readonly(self.codes[positions]),
            starts=np.searchsorted(positions, self.starts),
            kept=self.samples(positions),
        )

    def recoded(self, alphabet: Alphabet) -> "Symbols":
        """The same symbols as positions in another alphabet."""
        if alphabet[: len(self.alphabet)] == self.alphabet:
            codes = self.codes.astype(code_type(len(alphabet)), copy=False)
            return replace(self, codes=readonly(codes), alphabet=alphabet)
        place = {symbol: code for code, symbol in enumerate(alphabet)}
        table = np.array(
            [*(place.get(symbol, UNKNOWN) for symbol in self.alphabet), UNKNOWN, GAP],
            code_type(len(alphabet)),
        )
        codes = scratch(len(self), table.dtype)
        for start, stop in spans(len(self)):
            codes[start:stop] = table[self.codes[start:stop]]
        return replace(self, codes=readonly(codes), alphabet=alphabet)
