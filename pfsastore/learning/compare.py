"""`ps.compare`: several models side by side."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from pfsastore.errors import OptionError
from pfsastore.model.comparison import comparable, distance
from pfsastore.model.encoding import dataset_for
from pfsastore.model.gain import checked_confidence, gain
from pfsastore.model.model import Model, as_model


class Row(NamedTuple):
    name: str
    method: str
    n_states: int
    entropy_rate: float
    loss: float
    """Bits per symbol on the data."""
    distance: float
    """d to the data."""
    symbols: int
    """Rows with the same number here see the same symbols. Only their losses can be compared."""
    gain: float | None = None
    """The bits a symbol saved against the first row that sees the same symbols."""
    interval: tuple[float, float] | None = None
    """The gain's confidence interval, as `promote` takes it, if the data is long enough."""


class Comparison(list[Row]):
    """The rows, which print as a table."""

    def __repr__(self) -> str:
        cells = [Row._fields, *(map(_cell, row) for row in self)]
        columns = list(zip(*cells, strict=True))
        widths = [max(map(len, column)) for column in columns]
        lines = ("  ".join(map(str.ljust, line, widths)) for line in zip(*columns, strict=True))
        return "\n".join(line.rstrip() for line in lines)


def _cell(value: Any) -> str:
    if isinstance(value, tuple):
        return " to ".join(map(_cell, value))
    if isinstance(value, float):
        return f"{value:.4f}"
    return "-" if value is None else str(value)


def compare(
    runs_or_models: Iterable[Any] | Mapping[Any, Any], data: Any, confidence: float = 0.95
) -> Comparison:
    """A row of size, loss and d on `data` for each of `runs_or_models`, which a mapping can name.

    Each row after the first has its gain against that one, with an interval at this `confidence`.
    """
    confidence = checked_confidence(confidence)
    if not isinstance(runs_or_models, Iterable) or hasattr(runs_or_models, "model"):
        raise OptionError(
            "There is nothing to compare.", "Give a list or a dict of runs or models."
        )
    if isinstance(runs_or_models, Mapping):
        named = [(key, as_model(thing)) for key, thing in runs_or_models.items()]
    else:
        named = [(m.ref or k, m) for k, m in enumerate(map(as_model, runs_or_models))]
    data = list(data) if isinstance(data, Iterator) else data
    rows, firsts = Comparison(), list[Model]()
    for name, model in named:
        dataset, machine = dataset_for(model, data), model.machine
        loss, d = model.log_loss(dataset), float(distance(model, dataset))
        kind = next((k for k, first in enumerate(firsts) if comparable(model, first)), len(firsts))
        method = model.provenance.method
        row = Row(str(name), method, machine.n_states, machine.entropy_rate, loss, d, kind + 1)
        if kind == len(firsts):
            firsts.append(model)
        else:
            found = gain(model, firsts[kind], dataset, confidence)
            row = row._replace(gain=found.bits, interval=found.interval)
        rows.append(row)
    return rows
