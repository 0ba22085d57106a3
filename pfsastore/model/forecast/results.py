"""What forecasts and backtests return. Element i of each array is about step i + 1."""

import math
from dataclasses import dataclass

import numpy as np

from pfsastore.arrays import Floats, Ints
from pfsastore.data.alphabet import Alphabet, Symbol


@dataclass(frozen=True, eq=False, repr=False)
class Backtest:
    """How often the likeliest symbol was right, forecast from every position of the data."""

    accuracy: Floats
    persistence: Floats
    """The accuracy of saying that the last symbol repeats."""
    counts: Ints
    """How many forecasts were checked."""
    observed_every: Floats
    """Wormald's protocol: element M - 1 is the accuracy of observing only every M steps and
    forecasting the M steps between."""
    persistence_every: Floats
    """Persistence under that protocol."""
    error: Floats | None = None
    """The mean absolute error of the median of `forecast_values`, in the signal's units, with a
    column for each channel if there are several. None for a model that forecasts no values."""
    naive_error: Floats | None = None
    """That of saying that the last value repeats."""
    seasonal_error: Floats | None = None
    """That of saying that the last period repeats. None if the model knows no period."""

    @property
    def mean_accuracy(self) -> Floats:
        """Element M - 1 is the mean accuracy over steps 1 to M."""
        return _running_mean(self.accuracy)

    @property
    def mean_persistence(self) -> Floats:
        return _running_mean(self.persistence)

    def __repr__(self) -> str:
        errors = {"error": self.error, "naive": self.naive_error, "seasonal": self.seasonal_error}
        known = (f", {name} {np.mean(e):.4g}" for name, e in errors.items() if e is not None)
        return (
            f"<Backtest: {self.accuracy.mean():.1%} right over {len(self.accuracy):,} steps, "
            f"persistence {self.persistence.mean():.1%}{''.join(known)}>"
        )


def by_channel(table: Floats) -> Floats:
    """Steps by channels, or just steps if there is one channel."""
    return table[:, 0] if table.shape[1] == 1 else table


def _running_mean(values: Floats) -> Floats:
    return np.cumsum(values) / np.arange(1, len(values) + 1)


@dataclass(frozen=True, eq=False, repr=False)
class Stay:
    """How long one symbol goes on repeating, and what ends it."""

    symbol: Symbol
    alphabet: Alphabet
    joint: Floats
    """(steps, n_symbols): the probability of no change before a step, and of each symbol at it."""

    @property
    def _code(self) -> int:
        return self.alphabet.index(self.symbol)

    @property
    def probabilities(self) -> Floats:
        """The probability that the first change comes at each step."""
        return np.asarray(np.delete(self.joint, self._code, axis=1).sum(axis=1))

    @property
    def transitions(self) -> Floats:
        """(steps, n_symbols): the probability of each symbol, given no change before that step."""
        return np.asarray(self.joint / self.joint.sum(axis=1, keepdims=True))

    @property
    def next_symbols(self) -> Floats:
        """The probability that each symbol is the one that ends the stay."""
        return np.where(np.arange(len(self.alphabet)) == self._code, 0.0, self.joint.sum(axis=0))

    @property
    def beyond(self) -> float:
        """The probability of no change in all these steps."""
        return float(self.joint[-1, self._code])

    @property
    def mean(self) -> float:
        """The expected step of the change. Past the last step, that step's hazard goes on."""
        reached, leaving = self.joint.sum(axis=1), float(self.probabilities[-1])
        if not leaving:
            return math.inf if self.beyond > 1e-9 else float(reached.sum())
        return float(reached.sum() + self.beyond * reached[-1] / leaving)

    def quantile(self, share: float) -> int | None:
        """The first step by which a change is this likely; None if that is past the last."""
        step = int(np.searchsorted(np.cumsum(self.probabilities), share - 1e-11))
        return step + 1 if step < len(self.joint) else None

    @property
    def median(self) -> int | None:
        return self.quantile(0.5)

    def __repr__(self) -> str:
        return f"<Stay in {self.symbol!r}: a change after {self.mean:.4g} steps on average>"


@dataclass(frozen=True, eq=False, repr=False)
class ValueForecast:
    """A forecast in the signal's own units, with a column for each channel if there are several."""

    mean: Floats
    median: Floats
    low: Floats
    high: Floats
    level: float
    """The probability that a value lies from `low` to `high`."""
    samples: Ints | None
    """The sample of each step, counted from the history's first; None if steps are jumps."""
    forecasters: tuple[str, ...]
    """For each channel, what made its forecast, such as the name of a member of the bank."""

    def __repr__(self) -> str:
        return (
            f"<ValueForecast of {len(self.mean):,} steps: first {self.mean.flat[0]:.4g}, "
            f"{self.level:.0%} from {self.low.flat[0]:.4g} to {self.high.flat[0]:.4g}>"
        )
