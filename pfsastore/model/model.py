"""The model: what users load, score and forecast with."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from pfsastore.arrays import Floats
from pfsastore.automaton.machine import Machine
from pfsastore.errors import OptionError
from pfsastore.model.encoding import encode
from pfsastore.model.provenance import Provenance
from pfsastore.symbolize.base import Symbolizer

if TYPE_CHECKING:
    from pfsastore.model.walker import Tables


@dataclass(frozen=True)
class Model:
    """A machine with all that it needs to take raw data.

    >>> coin = Model(Machine("HT", [[0, 0]], [[0.5, 0.5]]))
    >>> coin.log_loss("HHTH")
    1.0
    """

    machine: Machine
    symbolizer: Symbolizer | None = None
    _: KW_ONLY
    mode: str = ""
    """`stream`, `traces` or `jumps`. Left out, it is `traces` if the alphabet ends with END."""
    calibration: Mapping[str, Any] = field(default_factory=dict, hash=False, repr=False)
    """What was measured on the training data for anomalies and forecasts, as JSON values."""
    provenance: Provenance = field(default_factory=Provenance, compare=False, repr=False)
    ref: str | None = field(default=None, compare=False)
    """For a loaded model, its version as `name:number`."""
    digest: str | None = field(default=None, compare=False, repr=False)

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
        from pfsastore.model.walker import Tables

        return Tables.of(self.machine)

    def log_loss(self, data: Any) -> float:
        """Mean bits per symbol. The end of a trace counts as a symbol."""
        from pfsastore.model import scoring

        return scoring.log_loss(self.tables, encode(self, data))

    def surprisal(self, data: Any) -> Floats:
        """The bits of each symbol, and NaN for a missing one. Several sequences come end to end."""
        from pfsastore.model import scoring

        return scoring.surprisal(self.tables, encode(self, data))

    def log_prob(self, sequences: Any) -> Floats:
        """The log2 probability of each sequence; for traces, with its end."""
        from pfsastore.model import scoring

        return scoring.log_prob(self.tables, encode(self, sequences, sequences=True))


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
