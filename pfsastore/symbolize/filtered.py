"""The symbolizer of a bank's members: cells of one channel's means or of their differences."""

import math
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from pfsastore import limits
from pfsastore.arrays import Array, Floats, Ints, scratch, spans
from pfsastore.compiled import kernel
from pfsastore.data.alphabet import END
from pfsastore.data.dataset import Dataset
from pfsastore.data.symbols import Symbols, code_type
from pfsastore.errors import DataError
from pfsastore.symbolize.base import Symbolizer, as_signal
from pfsastore.symbolize.cells import cut, equal_frequency_edges

HUGE = 1e150
"""Values are held within this, so that their sums and differences stay finite."""
_LONGEST = 1 << 20  # bounds the samples that a monitor must hold for one symbol
_KNOTS = 16  # enough to follow a curve that turns a few times
_RESOLUTION = 2.0**-16  # of a channel's spread; values that differ by less differ by rounding


class Filtered(Symbolizer):
    """`k` equally filled cells of a filtered channel, with a symbol every `scale` samples.

    The filter is the mean of the last `scale` samples of `channel`, differenced `order` times at
    `lag` samples, which is `scale` unless given. With a `driver`, what that other channel
    predicts from `delay` samples earlier is subtracted, so that only their disagreement is left.

    >>> rises = Filtered(scale=2, order=1, k=2).fit([0.0, 0, 1, 1, 0, 0, 1, 1])
    >>> rises.series([0.0, 2, 5, 5, 1, 1]).tolist(), rises.transform([0.0, 2, 5, 5, 1, 1]).tolist()
    ([4.0, -4.0], [1, 0])
    """

    kind = "filtered"

    def __init__(
        self,
        channel: int = 0,
        scale: int = 1,
        order: int = 0,
        lag: int | None = None,
        driver: int | None = None,
        delay: int = 0,
        k: int = 8,
    ) -> None:
        self.channel = limits.whole("channel", channel)
        self.scale = limits.whole("scale", scale, 1, _LONGEST)
        self.order = limits.whole("order", order, 0, 2)
        self.lag = limits.whole("lag", self.scale if lag is None else lag, 1, _LONGEST)
        self.driver = None if driver is None else limits.whole("driver", driver)
        self.delay = limits.whole("delay", delay, 0, _LONGEST)
        names = "channel", "scale", "order", "lag", "driver", "delay"
        k = limits.whole("k", k, 1, limits.MAX_SYMBOLS)
        super().__init__(**{name: getattr(self, name) for name in names}, k=k)

    @property
    def edges(self) -> Floats:
        return self._array("edges")

    @property
    def n_symbols(self) -> int:
        return len(self.edges) + 1

    @property
    def offset(self) -> int:
        return self.scale - 1 + self.order * self.lag + self.delay

    @property
    def stride(self) -> int:
        return self.scale

    @property
    def seasonal(self) -> bool:
        """Whether it reads the change from one period, of `lag` samples, before."""
        return self.order > 0 and self.lag != self.scale

    @property
    def is_level(self) -> bool:
        """Whether it reads a channel's own means, not a difference."""
        return self.order == 0 and self.driver is None

    def series(self, signal: Any) -> Floats:
        """The value that each symbol is cut from, or NaN. Several sequences come end to end."""
        dataset = as_signal(signal)
        return self.at(self._columns(dataset.values), self.ends(dataset.offsets)[0])

    def ends(self, bounds: Ints, step: int | None = None) -> tuple[Ints, Ints]:
        """The sample of each symbol of these sequences, and the bounds of their symbols.

        With `step`, the same for a symbol every so many samples.
        """
        step, firsts = step or self.scale, np.zeros(len(bounds), np.int64)
        ends = np.empty(int(bounds[-1]) // step + len(bounds), np.int64)
        _list_ends(np.array(bounds, np.int64), self.offset, step, ends, firsts)
        return ends[: firsts[-1]], firsts

    def at(self, columns: Mapping[int, Floats], ends: Ints) -> Floats:
        """The filtered value at each of these samples, given the channels as contiguous floats."""
        series = self._filter(columns[self.channel], ends)
        if self.driver is not None:
            self.require_fitted()
            cause = self._filter(columns[self.driver], ends, self.delay)
            subtract_response(series, cause, self.arrays["knots"], self.arrays["response"])
        return series

    def cut(self, series: Floats) -> Array:
        return cut(series, self.edges)

    def symbols(self, signal: Dataset, traces: bool = False) -> Symbols:
        if signal.bounds is None:
            return super().symbols(signal, traces)
        alphabet = (*range(self.n_symbols), *[END] * traces)
        bounds, origins = self.ends(signal.offsets)[1], signal.offsets[:-1] + self.offset
        codes = self.cut(self.series(signal))
        return Symbols.join(codes, bounds, alphabet, origins, self.scale, signal.weights)

    def _shapes(self) -> dict[str, tuple[int, ...]]:
        if self.driver is None:
            return super()._shapes()
        return super()._shapes() | dict.fromkeys(
            ("knots", "response"), (self.arrays["knots"].size,)
        )

    def _codes(self, values: Array) -> Array:
        ends = range(self.offset, len(values), self.scale)
        codes = scratch(len(ends), code_type(self.n_symbols))
        for start, stop in spans(len(ends), max(1, _LONGEST // self.scale)):
            piece = values[ends[start] - self.offset : ends[stop - 1] + 1]
            codes[start:stop] = self.cut(self.at(self._columns(piece), self.positions(len(piece))))
        return codes

    def _columns(self, values: Array) -> dict[int, Floats]:
        table = values[:, None] if values.ndim == 1 else values
        channels = {self.channel, self.channel if self.driver is None else self.driver}
        if max(channels) >= table.shape[1]:
            raise DataError(
                f"The model reads channel {max(channels)}, and the data has {table.shape[1]}.",
                "Give the channels that it was learnt from.",
            )
        return {channel: np.array(table[:, channel], np.float64) for channel in channels}

    def _filter(self, column: Floats, ends: Ints, delay: int = 0) -> Floats:
        series = np.empty(len(ends))
        filter_into(series, column, ends, -delay, self.scale, self.order, self.lag)
        return series

    def _fit(self, signal: Dataset) -> dict[str, Array]:
        return self.fit_at(self._columns(signal.values), self.ends(signal.offsets)[0])[0].arrays

    def fit_at(self, columns: Mapping[int, Floats], ends: Ints) -> tuple[Self, Floats]:
        """A copy fitted to the values that `at` gives for these `columns` and `ends`, and those."""
        series, arrays = self._filter(columns[self.channel], ends), {}
        if self.driver is not None:
            cause = self._filter(columns[self.driver], ends, self.delay)
            arrays = _fit_response(cause, series)
            subtract_response(series, cause, arrays["knots"], arrays["response"])
        step = _resolution(columns[self.channel])
        rounded = np.rint(_present(series).clip(-HUGE, HUGE) / step) * step
        arrays["edges"] = equal_frequency_edges(rounded, self.params["k"])
        return self.with_arrays(arrays), series


@kernel(steps=lambda bounds, offset, step, ends, _: len(ends) // 8, views=True)
def _list_ends(bounds: Ints, offset: int, step: int, ends: Ints, firsts: Ints) -> None:
    for i in range(len(bounds) - 1):
        first, start = firsts[i], bounds[i] + offset
        n = max((bounds[i + 1] - start + step - 1) // step, 0)
        own, firsts[i + 1] = ends[first : first + n], first + n
        for k in range(n):
            own[k] = start + k * step


def _resolution(values: Array) -> float:
    """A power of two, below which a difference between filtered values is a rounding error."""
    sample = values[:: len(values) // 1024 + 1]
    sample = np.sort(sample[np.isfinite(sample)])
    if not len(sample):
        return 1.0
    low, high = sample.item(len(sample) // 50), sample.item(-1 - len(sample) // 50)
    least = max((high / 2 - low / 2) * _RESOLUTION, max(-low, high) * 2.0**-44, 1e-150)
    return math.ldexp(1.0, math.ceil(math.log2(least)))


def _present(values: Floats) -> Floats:
    values = values[np.isfinite(values)]
    if not len(values):
        raise DataError("The signal has no values to fit to.", "Give a longer signal.")
    return values


def _fit_response(cause: Floats, effect: Floats) -> dict[str, Array]:
    """The medians of both in equally filled cells of the cause: a curve that outliers leave be."""
    both = np.isfinite(cause) & np.isfinite(effect)
    cause, effect = _present(cause[both]), effect[both]
    cells = cut(cause, equal_frequency_edges(cause, min(_KNOTS, len(cause) // 64 + 2)))
    chosen = [cells == cell for cell in range(cells.max() + 1)]
    return {
        "knots": np.array([np.median(cause[cell]) for cell in chosen]),
        "response": np.array([np.median(effect[cell]) for cell in chosen]),
    }


@kernel(steps=lambda series, values, ends, shift, scale, *_: len(ends) * (scale + 1), inline=True)
def filter_into(
    series: Floats, values: Floats, ends: Ints, shift: int, scale: int, order: int, lag: int
) -> None:
    """The filter's value `shift` samples after each end, or NaN if one that it needs is missing."""
    for i in range(len(ends)):
        total, first = 0.0, ends[i] + shift + 1 - scale
        for t in range(first, first + scale):
            term = values[np.uint64(t)]
            if order:
                before = values[np.uint64(t - lag)]
                term -= before
                if order == 2:
                    term -= before - values[np.uint64(t - 2 * lag)]
            total += term
        series[i] = total * (1 / scale)


@kernel(steps=lambda series, cause, knots, response: len(series) * len(knots), inline=True)
def subtract_response(series: Floats, cause: Floats, knots: Floats, response: Floats) -> None:
    """It is linear between the knots, and beyond them along the line through the two outermost."""
    last = len(knots) - 1
    for i in range(len(series)):
        low, high = 0, last
        if knots[0] <= cause[i] <= knots[last]:
            while low + 1 < last and knots[low + 1] <= cause[i]:
                low += 1
            high = min(low + 1, last)
        slope = (response[high] - response[low]) / (knots[high] - knots[low]) if last else 0.0
        series[i] -= response[low] + slope * (cause[i] - knots[low])
