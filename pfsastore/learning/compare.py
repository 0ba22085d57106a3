"""`ps.compare`: several models side by side."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from pfsastore.errors import OptionError
from pfsastore.model.comparison import comparable, distance
from pfsastore.model.encoding import dataset_for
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


class Comparison(list[Row]):
    """The rows, which print as a table."""

    def __repr__(self) -> str:
        cells = [
            Row._fields,
            *([f"{c:.4f}" if isinstance(c, float) else str(c) for c in row] for row in self),
        ]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in cells)


def compare(runs_or_models: Iterable[Any] | Mapping[Any, Any], data: Any) -> Comparison:
    """One row of size, loss and d for each. A mapping's keys name the rows."""
    named = isinstance(runs_or_models, Mapping)
    if not isinstance(runs_or_models, Iterable) or hasattr(runs_or_models, "model"):
        raise OptionError(
            "There is nothing to compare.", "Give a list or a dict of runs or models."
        )
    items = (
        runs_or_models.items() if isinstance(runs_or_models, Mapping) else enumerate(runs_or_models)
    )
    rows, kinds = Comparison(), list[Model]()
    for key, thing in items:
        model = as_model(thing)
        dataset, machine = dataset_for(model, data), model.machine
        if not any(comparable(model, kind) for kind in kinds):
            kinds.append(model)
        rows.append(
            Row(
                str(key if named else model.ref or key),
                model.provenance.method,
                machine.n_states,
                machine.entropy_rate,
                model.log_loss(dataset),
                float(distance(model, dataset)),
                1 + [comparable(model, kind) for kind in kinds].index(True),
            )
        )
    return rows
