"""Check a model's forecasts against data, from every position at once.

The forecast from a state is worked out once for each step ahead, and then looked up. Where the past
leaves several states possible they are weighed, so each guess is the one that `forecast` makes.
A stay of unknown age leaves thousands possible for thousands of steps, so once `_EXACT` have been
weighed, a wide belief is stood for by evenly spaced draws from it.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from pfsastore import limits, progress
from pfsastore.arrays import Array, spans
from pfsastore.automaton.filtering import Tables, Walker
from pfsastore.data.symbols import GAP
from pfsastore.errors import DataError
from pfsastore.model.encoding import dataset_for, symbols_for
from pfsastore.model.forecast.results import Backtest, by_channel
from pfsastore.model.forecast.value_forecasts import backtest_errors, has_values

if TYPE_CHECKING:
    from pfsastore.model.model import Model

MAX_HORIZON = 100_000
_PIECE = 1 << 20
_BELIEFS = 1 << 22  # probabilities of states held at a time
_OVERHEAD = 64  # what holding a belief costs, in such probabilities
_EXACT = 1 << 22
_DRAWS = (np.arange(32) + 0.5) / 32


def states_after(tables: Tables, codes: Array) -> Iterator[tuple[int, Array, Array]]:
    """Pieces of the codes, as their start, the likeliest row after each code, and if it is sure."""
    walker = Walker(tables)
    for start, stop in spans(len(codes), _PIECE):
        walk, belief = walker.feed(codes[start:stop]), walker.belief
        sure = np.append(walk.sure[1:], np.count_nonzero(belief) == 1)
        yield start, np.append(walk.rows[1:], belief.argmax()), sure


def _origins(tables: Tables, codes: Array) -> Iterator[tuple[int, Array, Any]]:
    """Pieces of the codes, as their start, the row after each code, and a sparse matrix of beliefs.

    Where several states are possible, the row is numbered on from the machine's last, and is one of
    the beliefs. A second walker follows the first, and stops at those positions.
    """
    follower, fed, weighed, n = Walker(tables), 0, 0, len(tables.stationary)
    for start, rows, sure in states_after(tables, codes):
        doubts = np.flatnonzero(~sure & (codes[start : start + len(rows)] != GAP)).tolist()[::-1]
        begin = 0
        while begin < len(rows):
            states, weights, bounds = [np.empty(0, np.int64)], [np.empty(0)], [0]
            while doubts and bounds[-1] + _OVERHEAD * (len(bounds) - 1) <= _BELIEFS:
                rows[place := doubts.pop()] = n + len(bounds) - 1
                for first, stop in spans(start + place + 1 - fed, _PIECE):
                    follower.feed(codes[fed + first : fed + stop])
                fed, belief = start + place + 1, follower.belief
                possible = np.flatnonzero(belief > 0)
                shares, weighed = belief[possible], weighed + len(possible)
                if weighed > _EXACT and len(possible) > len(_DRAWS):
                    possible = possible[shares.cumsum().searchsorted(_DRAWS)]
                    shares = np.ones(len(_DRAWS))
                states.append(possible)
                weights.append(shares)
                bounds.append(bounds[-1] + len(possible))
            parts = np.concatenate(weights), np.concatenate(states), bounds
            end = doubts[-1] if doubts else len(rows)
            yield start + begin, rows[begin:end], sparse.csr_array(parts, (len(bounds) - 1, n))
            begin = end


class Future:
    """What followed some consecutive positions. A forecast is checked up to the next gap.

    After its end a trace goes on as END, which is how `forecast` has it too.
    """

    def __init__(self, codes: Array, start: int, n: int, horizon: int, end: int | None) -> None:
        self._codes = np.full(n + horizon + 1, GAP, np.int16)
        near = codes[start : start + n + horizon]
        self._codes[: len(near)], self._n, self._end = near, n, end
        places = np.arange(len(self._codes))
        stops = (self._codes == GAP) | (self._codes == (GAP if end is None else end))
        stop = np.minimum.accumulate(np.where(stops, places, places[-1])[::-1])[::-1][:n]
        self._until = (stop - places[:n]).astype(np.int32)
        self._ends = (self._codes[stop] != GAP) & (self._until > 0)

    def at(self, step: int) -> Array:
        """The code this many steps on from each position, or GAP where there is none to check."""
        past = np.int16(GAP) if self._end is None else np.where(self._ends, self._end, GAP)
        return np.where(self._until > step, self._codes[step : step + self._n], past)


def backtest(model: Model, data: Any, horizon: int) -> Backtest:
    horizon = limits.whole("horizon", horizon, 1, MAX_HORIZON)
    own = symbols_for(model, dataset := dataset_for(model, data))
    known = model.machine.alphabet
    codes = own.recoded(known).codes
    # Symbols that the model lacks get codes of their own, so that persistence tells them apart.
    truth = own.recoded(known + tuple(set(own.alphabet) - set(known))).codes
    end = len(known) - 1 if own.traces else None
    _require_a_stretch(codes, 1 if own.traces else horizon)
    each, every = np.zeros((2, 3, horizon), np.int64)  # checked, right, and right by persistence
    with progress.task("Backtesting", len(codes) * horizon) as advance:
        for start, rows, beliefs in _origins(model.tables, codes):
            n, n_states = len(rows), beliefs.shape[1]
            future, last = Future(truth, start, n, horizon, end), truth[start : start + n]
            so_far = np.zeros((3, n), np.int32)
            for i, table in enumerate(model.dynamics.backwards(horizon)):
                likeliest = np.vstack([table[:n_states], beliefs @ table[:n_states]]).argmax(axis=1)
                guesses, actual = likeliest.astype(np.int16).take(rows), future.at(i + 1)
                checked = actual != GAP
                marks = checked, guesses == actual, checked & (last == actual)
                for kind, mark in enumerate(marks):
                    each[kind, i] += np.count_nonzero(mark)
                    so_far[kind] += mark
                every[:, i] += so_far[:, -start % (i + 1) :: i + 1].sum(axis=1)
                advance(n)
    if not each[0].all():
        raise DataError("No trace has a symbol to forecast from.", "Give traces with events.")
    accuracy, persistence = each[1:] / each[0]
    observed, repeated = np.divide(
        every[1:], every[0], out=np.full((2, horizon), np.nan), where=every[0] > 0
    )
    in_values = has_values(model) and model.mode == "stream"
    errors = backtest_errors(model, dataset, horizon) if in_values else ()
    in_units = (None if np.isnan(table).all() else by_channel(table) for table in errors)
    return Backtest(accuracy, persistence, each[0], observed, repeated, *in_units)


def _require_a_stretch(codes: Array, horizon: int) -> None:
    gaps = [start + np.flatnonzero(codes[start:stop] == GAP) for start, stop in spans(len(codes))]
    longest = int(np.diff(np.concatenate([[-1], *gaps, [len(codes)]])).max()) - 1
    if longest <= horizon:
        raise DataError(
            f"The longest stretch of the data gives {longest:,} symbols, too few to check a "
            f"forecast of {horizon:,} steps.",
            "Use a shorter horizon, or more data.",
        )
