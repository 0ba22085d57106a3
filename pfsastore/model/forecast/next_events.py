"""What comes next in cases that have not ended."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pfsastore.automaton.filtering import Walker
from pfsastore.data.alphabet import END, Symbol
from pfsastore.errors import OptionError, option
from pfsastore.model.encoding import dataset_for, symbols_for
from pfsastore.model.model import Model


@dataclass(frozen=True)
class NextEvent:
    """The outlook of one running case."""

    case: Any
    """Its case id, or else its index."""
    event: Symbol
    """The likeliest next event. END means that the case is over."""
    probability: float
    probabilities: dict[Symbol, float]
    """Those of every event and of END, likeliest first."""
    remaining: float
    """The events that it is expected to have before its end."""


def next_events(model: Model, cases: Any) -> list[NextEvent]:
    """For each case, `forecast` one step ahead and the expected time to the end."""
    machine = model.machine
    if not machine.traces:
        raise OptionError(
            "The model is one of a stream, which has no cases.",
            "Learn it with " + option("traces", True) + ", or use its forecast.",
        )
    dataset = dataset_for(model, cases)
    symbols = symbols_for(model, dataset).recoded(machine.alphabet)
    chances = model.tables.smoothed.table(machine.edges)
    outlook = np.column_stack([chances, machine.hitting_time(END) - 1])
    ends = np.append(symbols.starts[1:], len(symbols)) - 1
    walk, found = Walker(model.tables).feed(symbols.codes), []
    for i, end in enumerate(ends.tolist()):
        own = outlook[walk.rows[end]]
        if not walk.sure[end]:
            walker = Walker(model.tables)
            walker.feed(symbols.codes[symbols.starts[i] : ends[i]])
            belief = walker.belief
            own = belief[belief > 0] @ outlook[belief > 0]
        *next_, remaining = own.tolist()
        ranked = sorted(zip(machine.alphabet, next_, strict=True), key=lambda pair: -pair[1])
        case = i if dataset.case_ids is None else dataset.case_ids[i]
        found.append(NextEvent(case, *ranked[0], dict(ranked), max(remaining, 0.0)))
    return found
