"""What a user needs to know of a stretch: when it was, and which transitions it took."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pfsastore.arrays import Array, Floats, Ints
from pfsastore.automaton.machine import Machine
from pfsastore.data.dataset import Dataset
from pfsastore.data.symbols import Symbols
from pfsastore.model.anomaly.alarms import Transition
from pfsastore.model.anomaly.statistics import MACHINE
from pfsastore.model.anomaly.thresholds import Thresholds
from pfsastore.model.bank_reading import filter_of
from pfsastore.model.model import Model

_LISTED = 5


def costliest(
    machine: Machine,
    symbols: Symbols,
    walked: Callable[[Ints], tuple[Floats, Array]],
    starts: Ints,
    stops: Ints,
) -> list[tuple[Transition, ...]]:
    """The transitions that cost most in each span of `symbols`, in the data's own alphabet.

    `walked` gives the bits and the rows of the codes at some places.
    """
    lengths = stops - starts
    spans = np.repeat(np.arange(len(starts)), lengths)
    places = np.arange(len(spans)) + (stops - lengths.cumsum())[spans]
    present = symbols.codes[places] >= 0
    spans, places = spans[present], places[present]
    (bits, states), codes = walked(places), symbols.codes[places]
    keys = (spans * machine.n_states + states) * len(symbols.alphabet) + codes
    _, first, which, times = np.unique(keys, True, True, True)
    totals, owners = np.bincount(which, bits), spans[first]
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


def name_of(channel: int, names: tuple[str, ...] | None) -> str | None:
    return None if channel == MACHINE else names[channel] if names else str(channel)


def detail_of(
    model: Model,
    thresholds: Thresholds,
    row: int,
    seen: float,
    repeated: Any,
    names: tuple[str, ...] | None,
) -> str:
    """A sentence on the statistic in this row. `repeated` is the value of a run."""
    statistic, (low, high) = thresholds.calibration.statistics[row], thresholds.bounds[row]
    series, channel, span = statistic.series, statistic.channel, f"{statistic.span:,}"
    subject = "The signal"
    if thresholds.calibration.n_channels > 1 and channel != MACHINE:
        subject = names[channel] if names else f"Channel {channel}"
    if series in ("rest", "repeats"):
        ending = f"the limit is {int(high):,}."
        if channel == MACHINE:
            return f"Symbol {repeated!r} comes {seen:,.0f} times in a row; {ending}"
        return f"{subject} stays at {repeated:.6g} for {seen:,.0f} samples; {ending}"
    upper = low == -np.inf or (high < np.inf and high - seen < seen - low)
    side, limit = ("upper", high) if upper else ("lower", low)
    if series == "misfit":
        return f"A window is {seen:.3g} deviations from the nearest class; the limit is {high:.3g}."
    if channel == MACHINE:
        cost = "One symbol costs" if statistic.window == 1 else f"{span} symbols average"
        return f"{cost} {seen:.3g} bits; the {side} limit is {limit:.3g}."
    if series == "surprisal":
        what = f"costs member {statistic.member} {seen:.3g} bits a symbol over {span} samples"
        return f"{subject} {what}; the {side} limit is {limit:.3g}."
    what = (
        f"reaches {seen:.6g}" if series == "value" else f"averages {seen:.6g} over {span} samples"
    )
    if thresholds.memory[row]:
        what = f"departs from its recent mean by {seen:.4g}"
    if series == "filtered":
        reads = filter_of(model.bank[statistic.member])
        what = "bends" if reads.order == 2 else "changes"
        if reads.driver is not None:
            what = f"departs from {names[reads.driver] if names else f'channel {reads.driver}'}"
        elif reads.seasonal:
            what = f"differs from {reads.lag:,} samples before"
        what += f" by {seen:.4g}" + (f" at a scale of {reads.scale}" if reads.scale > 1 else "")
        if statistic.is_size:
            what += f", on average over {span} samples"
    return f"{subject} {what}; the {side} limit is {limit:.6g}."


def case_of(dataset: Dataset, sequence: int) -> Any:
    if dataset.case_ids is not None:
        return dataset.case_ids[sequence]
    return None if dataset.bounds is None else sequence


def times_of(dataset: Dataset, start: int, stop: int) -> dict[str, Any]:
    """The times of the first and the last of these samples, where the data has times."""
    if dataset.times is None or start == stop:
        return {}
    return {"start_time": dataset.times[start], "stop_time": dataset.times[stop - 1]}
