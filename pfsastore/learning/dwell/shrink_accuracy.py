"""How much forecast accuracy the merges of a machine cost, at each step ahead."""

from collections.abc import Iterator

import numpy as np

from pfsastore import limits
from pfsastore.arrays import Floats, Ints
from pfsastore.data.symbols import Symbols
from pfsastore.errors import LimitError, option
from pfsastore.model.forecast.backtesting import Future, states_after
from pfsastore.model.forecast.propagation import Dynamics
from pfsastore.model.model import Model

HORIZON = 100
ALLOWED = 0.005
"""What any step may lose: half of the one point promised, to leave room for new data."""
_CHANGED = 0.01
"""Without data, the share of guesses that may change, which bounds the loss whatever comes. A
machine that forgets the past sees near ties where the data has a clear answer, so its own account
of a change can be far too low."""
_FORGOTTEN = 0.05
"""A forecast this near the symbols' plain frequencies breaks its ties by noise. There the machine's
own account alone counts."""


class Accuracy:
    """A merged machine's state follows from that of the machine that it came from. So its accuracy
    needs only how often each symbol comes so many steps after each original state: as the original
    machine expects, and as the data has it, if there is any."""

    def __init__(self, model: Model, symbols: Symbols | None) -> None:
        machine = model.machine
        if HORIZON * machine.delta.size > limits.MAX_CELLS:
            raise LimitError(
                f"Checking the forecasts of {machine.delta.size:,} states times symbols is past "
                f"the limit of {limits.MAX_CELLS // HORIZON:,}.",
                (
                    "Reduce with "
                    + option("method", "auto")
                    + ", or learn with a smaller "
                    + option("max_stay")
                    + " or "
                    + option("memory")
                    + "."
                ),
            )
        own = np.array(list(_forecasts(machine.delta, machine.morph)))
        if symbols is None:
            likeliest = own.argmax(axis=2)[..., None] == np.arange(len(machine.alphabet))
            other = likeliest * machine.stationary[:, None] * (ALLOWED / _CHANGED)
        else:
            other = _observed(model, symbols)
        other[np.abs(own - machine.stationary @ machine.morph).max(axis=2) < _FORGOTTEN] = 0
        own *= machine.stationary[:, None]
        self._shares = np.stack([own, other], axis=1).reshape(HORIZON, 2, -1)
        self._rows = np.arange(machine.n_states) * len(machine.alphabet)
        self._start = list(self._each(machine.delta, machine.morph, np.arange(machine.n_states)))

    def _each(self, delta: Ints, morph: Floats, rows: Ints) -> Iterator[Floats]:
        for shares, table in zip(self._shares, _forecasts(delta, morph), strict=True):
            yield shares.take(self._rows + table.argmax(axis=1)[rows], axis=1).sum(axis=1)

    def lost(self, delta: Ints, morph: Floats, rows: Ints) -> float:
        """The greatest loss at any step, or the first above ALLOWED. `rows` has the merged row of
        each original state."""
        worst = 0.0
        for before, after in zip(self._start, self._each(delta, morph, rows), strict=True):
            worst = max(worst, float((before - after).max()))
            if worst > ALLOWED:
                break
        return worst


def _forecasts(delta: Ints, morph: Floats) -> Iterator[Floats]:
    return Dynamics.of_tables(delta, morph, morph).backwards(HORIZON)


def _observed(model: Model, symbols: Symbols) -> Floats:
    n, n_symbols = model.machine.delta.shape
    counts = np.zeros((HORIZON, n * n_symbols))
    for start, rows in states_after(model.tables, symbols.codes):
        future = Future(symbols.codes, start, len(rows), HORIZON, None)
        cells = np.maximum(rows, ~rows) * n_symbols
        for i in range(HORIZON):
            actual = future.at(i + 1)
            counts[i] += np.bincount((cells + actual)[actual >= 0], minlength=n * n_symbols)
    counts /= np.maximum(counts.sum(axis=1, keepdims=True), 1)
    return counts.reshape(HORIZON, n, n_symbols)
