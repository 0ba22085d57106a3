"""How much better one model predicts data than another, with a confidence interval.

This is the test of Diebold and Mariano (1995) on the difference in surprisal. Neighbouring symbols
depend on each other, so the variance is taken between batches: long blocks of a stream (the method
of batch means), or whole traces.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from pfsastore import limits
from pfsastore.arrays import Array, Floats
from pfsastore.data.symbols import Symbols
from pfsastore.model import scoring
from pfsastore.model.encoding import encode
from pfsastore.model.model import Model

BATCHES = 10
"""The blocks of a stream, and the fewest traces. More would narrow the interval little (Schmeiser,
1982), and few long blocks stay independent where many short ones would not."""
FEWEST_SYMBOLS = 20 * BATCHES
"""In shorter blocks the mean is too far from normal."""


class Gain(NamedTuple):
    bits: float
    """Saved on each symbol."""
    interval: tuple[float, float] | None
    """None if the data is too short for one."""
    symbols: int


def checked_confidence(confidence: object) -> float:
    return limits.real("confidence", confidence, 0.5, 0.999_999)


def gain(challenger: Model, holder: Model, data: Any, confidence: float) -> Gain:
    """What `challenger` saves against `holder`. Both must turn the data into the same symbols."""
    from scipy.special import stdtrit

    symbols = encode(challenger, data)
    saved = scoring.bits(holder.tables, encode(holder, data))
    saved -= scoring.bits(challenger.tables, symbols)
    totals, sizes, times = _batches(saved, symbols)
    n_batches, n_symbols = int(times.sum()), int(times @ sizes)
    mean = float(times @ totals) / max(n_symbols, 1)
    if n_batches < BATCHES or (not symbols.traces and n_symbols < FEWEST_SYMBOLS):
        return Gain(mean, None, n_symbols)
    # The standard error of a ratio of sums, from each batch's residual.
    variance = times @ (totals - mean * sizes) ** 2 * n_batches / (n_batches - 1)
    margin = float(stdtrit(n_batches - 1, (1 + confidence) / 2) * math.sqrt(variance) / n_symbols)
    return Gain(mean, (mean - margin, mean + margin), n_symbols)


def _batches(saved: Floats, symbols: Symbols) -> tuple[Array, Array, Array]:
    """Each batch's bits, its number of symbols, and how often it occurred."""
    present = np.flatnonzero(~np.isnan(saved))
    if symbols.traces or (symbols.weights is not None and symbols.weights.sum() >= BATCHES):
        batch = np.searchsorted(symbols.starts, present, "right") - 1
        times = symbols.weights_at(symbols.starts).astype(np.float64)
        weights = np.ones(len(present))
    else:
        batch = np.arange(len(present)) * BATCHES // max(len(present), 1)
        times, weights = np.ones(BATCHES), symbols.weights_at(present).astype(np.float64)
    totals = np.bincount(batch, saved[present] * weights, len(times))
    return totals, np.bincount(batch, weights, len(times)), times
