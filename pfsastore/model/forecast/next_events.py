"""What comes next in cases that have not ended."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from pfsastore import limits, progress
from pfsastore.arrays import Floats
from pfsastore.automaton.filtering import Walker
from pfsastore.data.alphabet import END, Symbol
from pfsastore.errors import LimitError, OptionError, option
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
    if len(symbols.starts) * len(machine.alphabet) > limits.MAX_CELLS:
        raise LimitError(
            f"{len(symbols.starts):,} cases of {len(machine.alphabet):,} probabilities are past "
            f"the limit of {limits.MAX_CELLS:,}.",
            "Give fewer cases at a time.",
        )
    times, alphabet = machine.hitting_time(END) - 1, np.array(machine.alphabet, object)

    def outlook(belief: Floats) -> tuple[Symbol, float, dict[Symbol, float], float]:
        chances = model.tables.smoothed.average(machine.edges, belief)
        order = np.argsort(-chances, kind="stable")
        ranked = dict(zip(alphabet[order].tolist(), chances[order].tolist(), strict=True))
        remaining = float(belief[belief > 0] @ times[belief > 0])
        return *next(iter(ranked.items())), ranked, max(remaining, 0.0)

    of_state = cache(lambda row: outlook(np.eye(1, machine.n_states, row)[0]))
    ends = np.append(symbols.starts[1:], len(symbols)) - 1
    walk, found = Walker(model.tables).feed(symbols.codes), []
    with progress.task("Forecasting", len(ends)) as advance:
        for i, end in enumerate(ends.tolist()):
            if walk.sure[end]:
                event, chance, ranked, remaining = of_state(walk.rows.item(end))
            else:
                walker = Walker(model.tables)
                walker.feed(symbols.codes[symbols.starts[i] : end])
                event, chance, ranked, remaining = outlook(walker.belief)
            case = i if dataset.case_ids is None else dataset.case_ids[i]
            found.append(NextEvent(case, event, chance, ranked.copy(), remaining))
            advance(1)
    return found
