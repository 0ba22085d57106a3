"""How well a model predicts data."""

from collections.abc import Iterator

import numpy as np

from pfsastore import progress
from pfsastore.arrays import Floats, spans
from pfsastore.automaton.filtering import Tables, Walker
from pfsastore.data.symbols import Symbols
from pfsastore.errors import DataError

_CACHED = 1 << 15
_ROUNDING = 1e-9  # bits a symbol; sums in two orders differ by less


def _pieces(tables: Tables, symbols: Symbols, most: float = np.inf) -> Iterator[tuple[int, Floats]]:
    walker = Walker(tables)
    with progress.task("Scoring", len(symbols)) as advance:
        for start, stop in spans(len(symbols), _CACHED):
            yield start, walker.feed(symbols.codes[start:stop], most).bits
            advance(stop - start)


def bits(tables: Tables, symbols: Symbols) -> Floats:
    """The bits of each code, with NaN at gaps and between the sequences of a stream."""
    result = np.empty(len(symbols))
    for start, piece in _pieces(tables, symbols):
        result[start : start + len(piece)] = piece
    return result


def log_loss(tables: Tables, symbols: Symbols, above: float = np.inf) -> float:
    """A loss that proves to be `above` that bound may be given as infinite."""
    total, n = 0.0, 0
    most = (above + _ROUNDING) * len(symbols) if symbols.weights is None else np.inf
    for start, piece in _pieces(tables, symbols, most):
        part, present = float(piece.sum()), len(piece)
        if np.isnan(part) or symbols.weights is not None:
            places = np.flatnonzero(~np.isnan(piece))
            weights = symbols.weights_at(start + places)
            part, present = float((piece[places] * weights).sum()), int(weights.sum())
        total, n = total + part, n + present
        if total > most:
            return np.inf
    if not n:
        raise DataError(
            "The data holds no symbol to score.",
            "It is empty, all missing, or shorter than the symbolizer's window.",
        )
    return total / n


def surprisal(tables: Tables, symbols: Symbols) -> Floats:
    result = bits(tables, symbols)
    if symbols.traces or len(symbols.starts) < 2:
        return result
    return np.delete(result, symbols.starts[1:] - 1)


def log_prob(tables: Tables, symbols: Symbols) -> Floats:
    padded = np.append(np.nan_to_num(bits(tables, symbols), copy=False), 0.0)
    return 0.0 - np.add.reduceat(padded, symbols.starts)
