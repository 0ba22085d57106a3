"""Slow drift, after Ray (2004): how far later batches lie from the nominal model.

The model's partition and structure are held. Only the use of its states and transitions is
measured anew in each batch.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pfsastore import limits, progress
from pfsastore.arrays import Floats, Ints, spans
from pfsastore.automaton.filtering import Walker
from pfsastore.data.dataset import Dataset
from pfsastore.data.symbols import GAP, Symbols
from pfsastore.errors import DataError
from pfsastore.model.anomaly.explaining import times_of
from pfsastore.model.encoding import dataset_for, symbols_for
from pfsastore.model.model import Model


@dataclass(frozen=True)
class Drift:
    """Each distance is half a sum of absolute differences, from 0 to 1; NaN for an empty batch."""

    batch: int
    start: int
    stop: int
    """The batch's samples, with all batches counted end to end."""
    symbols: int
    distance: float
    """Between the shares of the transitions, which move if either of the next two does."""
    states: float
    """Between the state probabilities: Ray's measure."""
    morph: float
    """Between each state's morph and its nominal one, weighted by the batch's visits."""
    log_loss: float
    start_time: Any = field(default=None, repr=False)
    stop_time: Any = field(default=None, repr=False)

    def __float__(self) -> float:
        return self.distance


class Steps:
    """The transition that each code takes, as `row * width + code`.

    The last of the `width` columns is for symbols that the machine lacks. While several states are
    possible, the likeliest is taken.
    """

    def __init__(self, model: Model, dataset: Dataset) -> None:
        self.symbols: Symbols = symbols_for(model, dataset).recoded(model.machine.alphabet)
        self.width = len(model.machine.alphabet) + 1
        codes = self.symbols.codes
        self._bits, self._rows = Walker(model.tables).feed(codes)

    def taken(self, start: int, stop: int) -> tuple[Ints, Floats]:
        """The transitions and the bits of a span of the codes, without its gaps."""
        codes, rows = self.symbols.codes[start:stop], self._rows[start:stop].astype(np.int64)
        steps = np.where(rows < 0, ~rows, rows) * self.width
        steps += np.where(codes < 0, self.width - 1, codes)
        return steps[codes != GAP], self._bits[start:stop][codes != GAP]

    def sequences(self) -> Iterator[tuple[int, int]]:
        starts = self.symbols.starts.tolist()
        return zip(starts, [*starts[1:], len(self.symbols)], strict=True)


def drift(model: Model, batches: Any, *, size: int | None = None) -> list[Drift]:
    """How far each batch has moved from the model.

    `batches` is a list of data. With `size`, data is cut into batches of that many samples, or
    traces for a model of traces; the last batch takes what is left over as well.

    >>> from pfsastore import learn
    >>> [round(d.distance, 1) for d in drift(learn("ab" * 50).model, ["abab" * 9, "aabb" * 9])]
    [0.0, 0.5]
    """
    size = None if size is None else limits.whole("size", size, 1)
    if isinstance(batches, Iterator):
        batches = list(batches)
    listed = _is_list_of_batches(model, batches)
    parts = batches if listed else [batches]
    found: list[Drift] = []
    before = 0
    with progress.task("Comparing", len(parts)) as advance:
        for part in parts:
            dataset = dataset_for(model, part, sequences=not listed)
            steps = Steps(model, dataset)
            for (start, stop), codes in _cuts(dataset, steps, size, whole=listed):
                measures = _measures(model, steps, *codes)
                times = times_of(dataset, start, stop)
                found.append(Drift(len(found), before + start, before + stop, *measures, **times))
            before += len(dataset.values)
            advance(1)
    if not any(batch.symbols for batch in found):
        raise DataError(
            "The batches hold no symbol to compare.",
            "They are empty, all missing, or shorter than the symbolizer's window.",
        )
    return found


def _is_list_of_batches(model: Model, batches: Any) -> bool:
    """A list of traces is one log, so batches of traces are a list of such lists."""
    if not isinstance(batches, list | tuple) or not all(map(_is_collection, batches)):
        return False
    if model.mode != "traces" or all(isinstance(batch, Dataset) for batch in batches):
        return True
    spelt = all(len(s) == 1 for s in model.machine.alphabet if isinstance(s, str))
    return any(
        _is_collection(item) or (spelt and isinstance(item, str) and len(item) > 1)
        for batch in batches
        for item in batch
    )


def _is_collection(thing: Any) -> bool:
    return hasattr(thing, "__len__") and not isinstance(thing, str | bytes)


def _cuts(
    dataset: Dataset, steps: Steps, size: int | None, whole: bool
) -> Iterator[tuple[tuple[int, int], tuple[int, int]]]:
    """The span of samples and the span of codes of each batch."""
    symbols, bounds = steps.symbols, dataset.offsets
    starts = np.append(symbols.starts, len(symbols))
    if size is not None and not symbols.traces:
        samples = _edges(len(dataset.values), size)
        if symbols.kept is None and len(symbols.starts) == 1:
            codes = (-((symbols.origins[0] - samples) // symbols.stride)).clip(0, len(symbols))
        else:  # a separator may belong past its sequence's last sample
            ends = np.repeat(bounds[1:], np.diff(starts))
            codes = np.searchsorted(np.minimum(symbols.samples(), ends), samples)
    else:
        n = len(symbols.starts)
        chosen = _edges(n, size or (n if whole or symbols.traces else 1))
        samples, codes = bounds[chosen], starts[chosen]
    for i in range(len(samples) - 1):
        yield (int(samples[i]), int(samples[i + 1])), (int(codes[i]), int(codes[i + 1]))


def _edges(n: int, size: int) -> Ints:
    """A short last batch would seem to drift, by chance alone."""
    size = max(1, min(size, n))
    return np.append(np.arange(max(1, n // size)) * size, n)


def _measures(
    model: Model, steps: Steps, start: int, stop: int
) -> tuple[int, float, float, float, float]:
    machine = model.machine
    counts, bits = np.zeros(machine.n_states * steps.width), 0.0
    for first, last in spans(stop - start):
        taken, costs = steps.taken(start + first, start + last)
        counts += np.bincount(taken, minlength=len(counts))
        bits += float(costs.sum())
    n = int(counts.sum())
    if not n:
        return 0, np.nan, np.nan, np.nan, np.nan
    shares = counts.reshape(-1, steps.width) / n
    visits, morph = shares.sum(axis=1), np.pad(machine.morph, ((0, 0), (0, 1)))
    return (
        n,
        _apart(shares, machine.stationary[:, None] * morph),
        _apart(visits, machine.stationary),
        _apart(shares, visits[:, None] * morph),
        bits / n,
    )


def _apart(a: Floats, b: Floats) -> float:
    return float(np.abs(a - b).sum() / 2)
