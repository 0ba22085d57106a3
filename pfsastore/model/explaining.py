"""What a user needs to know of a stretch: when it was, and which transitions it took."""

from typing import Any

import numpy as np

from pfsastore.arrays import Array, Floats
from pfsastore.automaton.machine import Machine
from pfsastore.data.dataset import Dataset
from pfsastore.data.symbols import Symbols
from pfsastore.model.alarms import Transition

_LISTED = 5


def costliest(
    machine: Machine, symbols: Symbols, bits: Floats, rows: Array, span: slice
) -> tuple[Transition, ...]:
    """The transitions that cost most in a span of `symbols`, which are in the data's alphabet."""
    places = span.start + np.flatnonzero(symbols.codes[span] >= 0)
    states = np.where(rows[places] < 0, ~rows[places], rows[places]).astype(np.int64)
    keys = states * len(symbols.alphabet) + symbols.codes[places]
    _, first, which, times = np.unique(keys, True, True, True)
    totals = np.bincount(which, bits[places])
    listed = np.argsort(-totals, kind="stable")[:_LISTED]
    return tuple(
        Transition(
            machine.state_ids[states[first[i]]],
            machine.labels[states[first[i]]],
            symbols.alphabet[symbols.codes[places[first[i]]]],
            int(times[i]),
            float(totals[i]),
            position,
        )
        for i, position in zip(listed, symbols.samples(places[first[listed]]).tolist(), strict=True)
    )


def case_of(dataset: Dataset, sequence: int) -> Any:
    if dataset.case_ids is not None:
        return dataset.case_ids[sequence]
    return None if dataset.bounds is None else sequence


def times_of(dataset: Dataset, start: int, stop: int) -> dict[str, Any]:
    """The times of the first and the last of these samples, where the data has times."""
    if dataset.times is None or start == stop:
        return {}
    return {"start_time": dataset.times[start], "stop_time": dataset.times[stop - 1]}
