"""What a user needs to know of a stretch: when it was, and which transitions it took."""

from typing import Any

import numpy as np

from pfsastore.arrays import Array, Floats, Ints
from pfsastore.automaton.machine import Machine
from pfsastore.data.dataset import Dataset
from pfsastore.data.symbols import Symbols
from pfsastore.model.anomaly.alarms import Transition

_LISTED = 5


def costliest(
    machine: Machine, symbols: Symbols, bits: Floats, rows: Array, starts: Ints, stops: Ints
) -> list[tuple[Transition, ...]]:
    """The transitions that cost most in each span of `symbols`, in the data's own alphabet."""
    lengths = stops - starts
    spans = np.repeat(np.arange(len(starts)), lengths)
    places = np.arange(len(spans)) + (stops - lengths.cumsum())[spans]
    present = symbols.codes[places] >= 0
    spans, places = spans[present], places[present]
    states, codes = np.where(rows[places] < 0, ~rows[places], rows[places]), symbols.codes[places]
    keys = (spans * machine.n_states + states) * len(symbols.alphabet) + codes
    _, first, which, times = np.unique(keys, True, True, True)
    totals, owners = np.bincount(which, bits[places]), spans[first]
    order = np.lexsort((-totals, owners))
    listed = order[np.arange(len(order)) - np.searchsorted(owners, owners) < _LISTED]
    at = first[listed]
    columns = spans[at], states[at], codes[at], times[listed], totals[listed]
    found: list[list[Transition]] = [[] for _ in starts]
    for span, row, code, *rest in zip(
        *(column.tolist() for column in (*columns, symbols.samples(places[at]))), strict=True
    ):
        state = machine.state_ids[row], machine.labels[row]
        found[span].append(Transition(*state, symbols.alphabet[code], *rest))
    return list(map(tuple, found))


def case_of(dataset: Dataset, sequence: int) -> Any:
    if dataset.case_ids is not None:
        return dataset.case_ids[sequence]
    return None if dataset.bounds is None else sequence


def times_of(dataset: Dataset, start: int, stop: int) -> dict[str, Any]:
    """The times of the first and the last of these samples, where the data has times."""
    if dataset.times is None or start == stop:
        return {}
    return {"start_time": dataset.times[start], "stop_time": dataset.times[stop - 1]}
