"""A part of the data that stands for all of it, for searches that cannot afford the whole."""

from dataclasses import replace

import numpy as np

from pfsastore.arrays import Array, Ints, readonly
from pfsastore.compiled import kernel
from pfsastore.data.symbols import Symbols
from pfsastore.data.words import MIX

_BLOCKS = 16  # enough to meet a stream's regimes, and few enough that their starts lose nothing


def subsample(symbols: Symbols, size: int) -> Symbols:
    """About `size` codes at most, spread evenly over the data: whole traces, or blocks of a stream.

    Equal sequences become one with a weight, and are put in the order of their hashes. So the
    result depends neither on the order of the sequences nor on how their repeats were given.
    """
    if len(symbols.starts) == 1 and len(symbols) <= size:
        return symbols
    starts, weights = symbols.starts, symbols.weights_at(symbols.starts)
    stops = np.append(starts[1:] - 1, len(symbols) - symbols.traces)
    if len(starts) > 1:
        keys = _hashes(readonly(symbols.codes), readonly(starts), stops)
        _, first, which = np.unique(keys, return_index=True, return_inverse=True)
        starts, stops, each, weights = starts[first], stops[first], weights, np.zeros_like(first)
        np.add.at(weights, which, each)
    if (stops - starts).sum() > size:
        if not symbols.traces:
            starts, stops, weights = _blocks(starts, stops, weights, size // _BLOCKS)
        # Systematic sampling: one draw at each regular step along the running weight.
        step = (weights * (stops - starts + 1.0)).sum() / size
        step = min(step, weights.sum())
        draws = np.diff(np.rint(np.cumsum(weights) / step).astype(np.int64), prepend=0)
        starts, stops, weights = starts[draws > 0], stops[draws > 0], draws[draws > 0]
    bounds = np.append(0, np.cumsum(stops - starts))
    codes = symbols.codes[np.repeat(starts - bounds[:-1], stops - starts) + np.arange(bounds[-1])]
    sample = Symbols.join(codes, bounds, symbols.alphabet)
    return replace(sample, weights=weights) if weights.max() > 1 else sample


def _blocks(starts: Ints, stops: Ints, weights: Ints, length: int) -> tuple[Ints, Ints, Ints]:
    """The sequences cut into blocks of at most `length` codes."""
    n_blocks = (stops - starts + length - 1) // length
    owner = np.repeat(np.arange(len(starts)), n_blocks)
    begins = starts[owner] + length * (np.arange(len(owner)) - np.searchsorted(owner, owner))
    return begins, np.minimum(begins + length, stops[owner]), weights[owner]


@kernel(steps=lambda codes, *_: len(codes))
def _hashes(codes: Array, starts: Ints, stops: Ints) -> Array:
    keys = np.empty(len(starts), np.uint64)
    for sequence in range(len(starts)):
        key = MIX
        for t in range(starts[sequence], stops[sequence]):
            key = (key + np.uint64(np.int64(codes[t]) + 3)) * MIX
            key ^= key >> np.uint64(32)
        keys[sequence] = key
    return keys
