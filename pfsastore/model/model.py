"""The model: what users load, score and forecast with."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from pfsastore.arrays import Array, Floats
from pfsastore.automaton.machine import Machine
from pfsastore.display import Displayed
from pfsastore.errors import OptionError
from pfsastore.model.encoding import encode
from pfsastore.model.provenance import Provenance
from pfsastore.symbolize.base import Symbolizer

if TYPE_CHECKING:
    from pfsastore.automaton.filtering import Tables
    from pfsastore.model.anomaly.alarms import Anomaly, Scores
    from pfsastore.model.anomaly.drift import Drift
    from pfsastore.model.anomaly.monitor import Monitor
    from pfsastore.model.anomaly.running import CaseMonitor
    from pfsastore.model.bank_reading import MemberTables
    from pfsastore.model.forecast.forecasting import Origin
    from pfsastore.model.forecast.next_events import NextEvent
    from pfsastore.model.forecast.propagation import Dynamics
    from pfsastore.model.forecast.results import Backtest, Stay, ValueForecast


@dataclass(frozen=True)
class Model(Displayed):
    """A machine with all that it needs to take raw data.

    `symbolizer` turns a signal into the symbols of `machine`, and `mode` says how they are read.
    Learning fills in `bank`, `calibration` and `provenance`; a store `ref`, `digest` and
    `from_head`.

    >>> coin = Model(Machine("HT", [[0, 0]], [[0.5, 0.5]]))
    >>> coin.log_loss("HHTH")
    1.0
    """

    machine: Machine
    symbolizer: Symbolizer | None = None
    _: KW_ONLY
    mode: str = ""
    """`stream`, `traces` or `jumps`. Left out, it is `traces` if the alphabet ends with END."""
    bank: Mapping[str, Model] = field(default_factory=dict, hash=False, repr=False)
    """For a signal, small machines on each channel at several scales and between channels. Each
    is a model whose `Filtered` symbolizer says what it reads."""
    calibration: Mapping[str, Any] = field(default_factory=dict, hash=False, repr=False)
    """What was measured on the training data for anomalies and forecasts, as JSON values."""
    provenance: Provenance = field(default_factory=Provenance, compare=False, repr=False)
    ref: str | None = field(default=None, compare=False)
    """For a loaded model, its version as `name:number`."""
    digest: str | None = field(default=None, compare=False, repr=False)
    from_head: bool = field(default=False, compare=False, repr=False)
    """Whether it comes from a version that was loaded as its name's head, by the name alone."""

    def __post_init__(self) -> None:
        if not isinstance(self.machine, Machine):
            raise OptionError(f"A {type(self.machine).__name__} is no machine.", "Give a Machine.")
        modes = ("stream", "jumps") if self.machine.start is None else ("traces",)
        object.__setattr__(self, "mode", self.mode or modes[0])
        if self.mode not in modes:
            raise OptionError(
                f"The mode {self.mode!r} does not fit this machine.", f"Use {' or '.join(modes)}."
            )
        if self.symbolizer is not None:
            self.symbolizer.require_fitted()

    @cached_property
    def tables(self) -> Tables:
        """The machine laid out for a `Walker`."""
        from pfsastore.automaton.filtering import Tables

        return Tables.of(self.machine, repeats=self.mode != "jumps")

    @cached_property
    def member_tables(self) -> MemberTables:
        """The machine laid out as a member of a bank."""
        from pfsastore.model.bank_reading import MemberTables

        return MemberTables.of(self.machine)

    @cached_property
    def dynamics(self) -> Dynamics:
        """The machine laid out for forecasts."""
        from pfsastore.model.forecast.propagation import Dynamics

        return Dynamics.of(self.machine, self.tables.smoothed)

    def log_loss(self, data: Any) -> float:
        """Mean bits per symbol of `data`. The end of a trace counts as a symbol."""
        from pfsastore.model import scoring

        return scoring.log_loss(self.tables, encode(self, data))

    def surprisal(self, data: Any) -> Floats:
        """The bits of each symbol of `data`, or NaN if missing. Sequences come end to end."""
        from pfsastore.model import scoring

        return scoring.surprisal(self.tables, encode(self, data))

    def log_prob(self, sequences: Any) -> Floats:
        """The log2 probability of each of the `sequences`; for traces, with its end."""
        from pfsastore.model import scoring

        return scoring.log_prob(self.tables, encode(self, sequences, sequences=True))

    def _after(self, history: Any) -> Origin:
        from pfsastore.model.forecast.forecasting import Origin

        return Origin.after(self, history)

    def forecast(self, history: Any, horizon: int = 1) -> Floats:
        """The exact probability of each symbol at each of `horizon` steps after `history`, as rows.

        For traces the history is one that has not ended, and END means "has ended by then".

        >>> Model(Machine("ab", [[1, -1], [-1, 0]], [[1, 0], [0, 1]])).forecast("aba", 2).tolist()
        [[0.0, 1.0], [1.0, 0.0]]
        """
        return self._after(history).forecast(horizon)

    def forecast_values(self, history: Any, horizon: int = 1, level: float = 0.9) -> ValueForecast:
        """`horizon` values after `history`, in its units, with an interval that holds `level`."""
        return self._after(history).values(horizon, level)

    def sample_paths(self, history: Any, horizon: int, n: int = 100, seed: int | None = 0) -> Array:
        """`n` continuations of `history`, drawn by `seed`, as rows of `horizon` symbols."""
        return self._after(history).paths(horizon, n, seed)

    def next_change(self, history: Any, horizon: int | None = None) -> Stay:
        """When the last symbol of `history` will give way, up to `horizon`, and to which."""
        return self._after(history).next_change(horizon)

    def durations(self, symbol: Any, horizon: int | None = None) -> Stay:
        """How long a stay in `symbol` lasts, to `horizon`: `probabilities[i]` is that of i + 1."""
        from pfsastore.model.forecast import forecasting

        return forecasting.durations(self, symbol, horizon)

    def transition_curve(self, symbol: Any, horizon: int | None = None) -> Floats:
        """Row i is the probability of each next symbol once `symbol` has lasted i + 1 steps.

        The rows end where no stay goes on or, without a `horizon`, where 99.9% have ended.
        """
        from pfsastore.model.forecast import forecasting

        return forecasting.transition_curve(self, symbol, horizon)

    def backtest(self, data: Any, horizon: int = 1) -> Backtest:
        """How right the forecasts to `horizon` were all along `data`, beside naive ones."""
        from pfsastore.model.forecast.backtesting import backtest

        return backtest(self, data, horizon)

    def anomalies(
        self,
        data: Any,
        *,
        top: int | None = None,
        threshold: float = 1.0,
        kinds: Iterable[str] | None = None,
        running: bool = False,
    ) -> list[Anomaly]:
        """The stretches of `data` that score above `threshold`, worst first.

        With `top`, as many that stand out most, whether flagged or not. `kinds` names those to look
        for. For a model of traces each stretch is a case, and `running` cases have not ended.
        """
        from pfsastore.model.anomaly.anomalies import anomalies

        return anomalies(self, data, top=top, threshold=threshold, kinds=kinds, running=running)

    def anomaly_scores(self, data: Any) -> Scores:
        """The score of each kind at each sample of `data`. 1 is the threshold."""
        from pfsastore.model.anomaly.monitor import scores

        return scores(self, data)

    def monitor(
        self,
        *,
        threshold: float = 1.0,
        kinds: Iterable[str] | None = None,
        state: bytes | None = None,
    ) -> Monitor | CaseMonitor:
        """A scorer that takes a live stream in pieces, with the numbers of `anomaly_scores`.

        It opens alarms for scores of these `kinds` above `threshold`. Given the `state` of an
        earlier monitor, it goes on where that one was.
        """
        from pfsastore.model.anomaly.monitor import Monitor

        if not self.machine.traces:
            return Monitor(self, threshold=threshold, kinds=kinds, state=state)
        from pfsastore.model.anomaly.running import CaseMonitor

        return CaseMonitor(self, threshold=threshold, kinds=kinds, state=state)

    def next_events(self, cases: Any) -> list[NextEvent]:
        """For each of the running `cases`: its next event's probabilities, and the events left."""
        from pfsastore.model.forecast.next_events import next_events

        return next_events(self, cases)

    def drift(self, batches: Any, *, size: int | None = None) -> list[Drift]:
        """How far each of the `batches` has moved from the model. `size` cuts one series up."""
        from pfsastore.model.anomaly.drift import drift

        return drift(self, batches, size=size)


def as_model(thing: Any) -> Model:
    """The model of a run, a model itself, or a bare machine as a model."""
    if isinstance(thing, Machine):
        return Model(thing)
    model = getattr(thing, "model", thing)
    if not isinstance(model, Model):
        raise OptionError(
            f"A {type(thing).__name__} is not a model.", "Give a model, a machine or a run."
        )
    return model
