"""What a model expects after a history."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pfsastore import limits
from pfsastore.arrays import Array, Floats, spans
from pfsastore.automaton.filtering import Walker
from pfsastore.automaton.sampling import arrivals, generator, symbol_array
from pfsastore.data.alphabet import END
from pfsastore.data.dataset import Dataset
from pfsastore.data.intake import as_dataset
from pfsastore.data.symbols import GAP
from pfsastore.errors import DataError, LimitError, OptionError
from pfsastore.model.encoding import dataset_for, symbols_for
from pfsastore.model.forecast.results import Stay, ValueForecast, by_channel
from pfsastore.model.forecast.value_forecasts import by_bank, from_bank, from_cells

if TYPE_CHECKING:
    from pfsastore.model.model import Model

MAX_HORIZON = 1_000_000
MAX_PATHS = 1_000_000
_LONGEST_STAY = 100_000  # steps followed by default; `Stay.mean` extends the last one's hazard
_CURVE_SHARE = 0.999  # of the stays, which leaves out a tail too thin to plot


class Origin(NamedTuple):
    """The forecast origin: where a history leaves a model."""

    model: Model
    belief: Floats
    last: int
    """The code of the last symbol; negative if there is none that the model knows."""
    history: Dataset

    @classmethod
    def after(cls, model: Model, history: Any) -> Origin:
        """For a model of traces, the history is a trace that has not ended."""
        dataset = (
            as_dataset(history)
            if model.symbolizer is None or model.machine.traces
            else dataset_for(model, history)
        )
        if len(dataset.offsets) > 2:
            raise DataError(f"The history is {len(dataset):,} sequences.", "Give one of them.")
        walker = Walker(model.tables)
        if not len(dataset.values):
            return cls(model, walker.belief, GAP, dataset)
        symbols = symbols_for(model, dataset).recoded(model.machine.alphabet)
        codes = symbols.codes[: len(symbols) - symbols.traces]
        if not len(codes):
            raise DataError(
                f"The history of {len(dataset.values):,} samples is shorter than the window of "
                f"{model.symbolizer!r}.",
                "Give a longer one.",
            )
        if codes.max() < 0:
            raise DataError(
                "The history holds no symbol that the model knows.",
                "Give data of the kind that it learnt from, or [] to forecast from no history.",
            )
        for start, stop in spans(len(codes), 1 << 16):
            walker.feed(codes[start:stop])
        return cls(model, walker.belief, int(codes[-1]), dataset)

    def forecast(self, horizon: int) -> Floats:
        horizon = _checked(horizon, len(self.model.machine.alphabet))
        return self.model.dynamics.forwards(self.belief, horizon)

    def values(self, horizon: int, level: float) -> ValueForecast:
        model, level = self.model, limits.real("level", level, 0, 1)
        chances = self.forecast(horizon)
        if by_bank(model):
            _checked(horizon, self.history.values[:1].size)
            channels = list(from_bank(model, self.history, chances, level))
        else:
            channels = [from_cells(model, chances, level)]
        *columns, names = zip(*channels, strict=True)
        mean, median, low, high = (by_channel(np.transpose(column)) for column in columns)
        samples, symbolizer = None, model.symbolizer
        if symbolizer is not None and model.mode == "stream":
            done = len(range(symbolizer.offset, len(self.history.values), symbolizer.stride))
            samples = symbolizer.offset + (done + np.arange(horizon)) * symbolizer.stride
        return ValueForecast(mean, median, low, high, level, samples, names)

    def paths(self, horizon: int, n: int, seed: int | None) -> Array:
        n, machine = limits.whole("n", n, 1, MAX_PATHS), self.model.machine
        horizon = _checked(horizon, n)
        rng, sampler = generator(seed), self.model.dynamics.sampler()
        starts = rng.choice(machine.n_states, n, p=self.belief / self.belief.sum())
        return symbol_array(machine.alphabet).take(sampler.draw(starts, horizon, rng))

    def next_change(self, horizon: int | None) -> Stay:
        if self.last < 0:
            raise DataError(
                "The history does not end in a symbol that the model knows, so no stay is under "
                "way.",
                "End it before the gap or the unknown symbol.",
            )
        return _stay(self.model, self.belief, self.last, horizon)


def durations(model: Model, symbol: Any, horizon: int | None) -> Stay:
    """A stay starts wherever its symbol follows another, as often as the machine's flows say."""
    machine = model.machine
    if symbol is END or symbol not in machine.alphabet:
        raise OptionError(f"The model has no stays in {symbol!r}.", "Give one of its symbols.")
    code, n = machine.code(symbol), machine.n_states
    (sources, codes, targets, chances, _), flows = machine.edges, machine.edge_flows
    own = np.where(codes == code, chances, 0)
    before = np.bincount(targets, np.where(codes == code, 0, flows), n)
    belief: Array = np.bincount(targets, before[sources] * own, n)
    if not belief.any():  # no other symbol leads to it, so its stays start where the data did
        begun = np.maximum(np.bincount(sources, flows) - arrivals(machine), 0)
        emits = np.bincount(sources, own) > 0
        belief = (begun if begun.max() >= 1 else machine.stationary) * emits
    if not belief.any():
        raise OptionError(f"No stay in {symbol!r} ever starts in this model.", "Ask for another.")
    return _stay(model, belief / belief.sum(), code, horizon)


def transition_curve(model: Model, symbol: Any, horizon: int | None) -> Floats:
    stay = durations(model, symbol, horizon)
    return stay.transitions[: horizon or stay.quantile(_CURVE_SHARE)]


def _stay(model: Model, belief: Floats, code: int, horizon: int | None) -> Stay:
    alphabet = model.machine.alphabet
    if horizon is None:
        horizon = min(max(_LONGEST_STAY, len(belief)), limits.MAX_CELLS // len(alphabet))
    joint = model.dynamics.forwards(belief, _checked(horizon, len(alphabet)), code)
    return Stay(alphabet[code], alphabet, joint)


def _checked(horizon: Any, width: int) -> int:
    """The horizon of a result that holds `width` numbers for each step."""
    steps = limits.whole("horizon", horizon, 1, MAX_HORIZON)
    if steps * width > limits.MAX_CELLS:
        raise LimitError(
            f"{steps:,} steps of {width:,} values are past the limit of {limits.MAX_CELLS:,}.",
            "Ask for fewer.",
        )
    return steps
