"""Whether two models can be compared, and the metric d between models, machines and data."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from pfsastore import limits
from pfsastore.automaton.machine import Machine
from pfsastore.errors import OptionError, option
from pfsastore.model.encoding import dataset_for, symbols_for
from pfsastore.model.model import Model, as_model

if TYPE_CHECKING:
    from pfsastore.automaton.metric import Distance

_MAX_LENGTH = 32  # all longer words together add less than 2^-32 to d


def comparable(a: Any, b: Any) -> bool:
    """Whether the same symbols mean the same to two models or runs.

    A bare machine says nothing of its symbols, so it goes with anything.
    """
    if isinstance(a, Machine) or isinstance(b, Machine):
        return True
    first, second = as_model(a), as_model(b)
    return first.mode == second.mode and first.symbolizer == second.symbolizer


def _is_model(thing: Any) -> bool:
    return isinstance(thing, Machine | Model) or isinstance(getattr(thing, "model", None), Model)


def distance(a: Any, b: Any, length: int = 8) -> Distance:
    """The metric d of Adenis, Mukherjee and Ray, from 0 to 1, over words up to `length`.

    `a` and `b` are machines, models or runs; one may be data instead. The result is a float with
    the `length` that was reached, which is less where there are too many words, and the
    `error_bound` that longer words leave. Two symbolizers must be the same, but a model that has
    one can be compared with a known source of its symbols, which has none.
    """
    from pfsastore.automaton.metric import WordTree, between

    length = limits.whole("length", length, 1, _MAX_LENGTH)
    a, b = (a, b) if _is_model(a) else (b, a)
    model = as_model(a)
    if not _is_model(b):
        symbols = symbols_for(model, dataset_for(model, b))
        return WordTree.of_data(symbols, length).distance(model.machine)
    other = as_model(b)
    if None not in (model.symbolizer, other.symbolizer) and model.symbolizer != other.symbolizer:
        raise OptionError(
            "The models' symbolizers differ, so their symbols do not mean the same.",
            "Learn one with " + option("like") + " the other, or pass their bare machines.",
        )
    return between(model.machine, other.machine, length)
