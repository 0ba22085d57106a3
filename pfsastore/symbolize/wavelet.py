"""Cells of wavelet coefficients (Rajagopalan and Ray)."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from pfsastore import limits
from pfsastore.arrays import Array, Floats, spans
from pfsastore.data.dataset import Dataset
from pfsastore.errors import OptionError
from pfsastore.symbolize.base import Symbolizer
from pfsastore.symbolize.cells import cut, equal_frequency_edges, one_channel
from pfsastore.symbolize.windows import Intervals, finite

MAX_TAPS = 8_192
MAX_SCALES = 64
_CHOSEN_TAPS = 1_024  # a longer wavelet delays its symbols by more than users expect
_DOMINANT = 3  # scales; the sum of more blurs each of them
_SAMPLE = 50_000  # coefficients, which place an edge to within half a percent of the data
_NEGLIGIBLE = 1e-5  # the share of a wavelet's energy that is cut from each end


class Wavelet(Symbolizer):
    """`k` equally filled cells of the signal's wavelet coefficients, added up over `scales`.

    `wavelet` names any real wavelet of PyWavelets. Left out, the scales are those at which the
    coefficients' energy peaks. A coefficient belongs to the last sample under the wavelet.
    """

    kind = "wavelet"

    def __init__(
        self, k: int = 4, wavelet: str = "mexh", scales: Iterable[float] | float | None = None
    ) -> None:
        if not isinstance(wavelet, str):
            raise OptionError(f"wavelet is {wavelet!r}.", "Give a name, such as 'mexh' or 'db4'.")
        if scales is not None:
            listed = scales if isinstance(scales, Iterable) else [scales]
            scales = sorted({limits.real("A scale", scale, 0.5, MAX_TAPS) for scale in listed})
            limits.whole("The number of scales", len(scales), 1, MAX_SCALES)
        k = limits.whole("k", k, 1, limits.MAX_SYMBOLS)
        super().__init__(k=k, wavelet=wavelet, scales=scales)

    def _shapes(self) -> dict[str, tuple[int, ...]]:
        return {name: (self.arrays[name].size,) for name in ("edges", "taps", "scales")}

    @property
    def scales(self) -> Floats:
        return self._array("scales")

    @property
    def n_symbols(self) -> int:
        return len(self._array("edges")) + 1

    @property
    def offset(self) -> int:
        return len(self._array("taps"))

    def _fit(self, signal: Dataset) -> dict[str, Array]:
        one_channel(signal.values, self)
        intervals, shape = Intervals.of(signal), _Shape(self.params["wavelet"])
        scales = self.params["scales"] or _dominant_scales(intervals, shape)
        filters = [shape.at(scale) for scale in scales]
        length = max(map(len, filters))
        combined = np.zeros(length)
        for one in filters:
            combined[(length - len(one)) // 2 :][: len(one)] += one
        # A wavelet adds up to zero, so it can act on differences: flat stretches give exactly 0.
        taps = -np.cumsum(combined)[:-1]
        places, values = intervals.places(length, _SAMPLE), intervals.values[:, 0]
        coefficients = [
            np.diff(finite(values[places[start:stop, None] + np.arange(length)])) @ taps
            for start, stop in spans(len(places), (1 << 18) // length)
        ]
        found = np.concatenate(coefficients)
        grain = np.abs(found).max() * 1e-9 or 1.0  # no edge between values that rounding set apart
        edges = equal_frequency_edges(np.round(found / grain), self.params["k"]) * grain
        return {"taps": taps, "scales": np.array(scales), "edges": edges}

    def _codes(self, values: Array) -> Array:
        def cells(piece: Array) -> Array:
            steps = np.diff(finite(piece))
            return cut(np.correlate(steps, self.arrays["taps"]), self.arrays["edges"])

        return self._in_pieces(one_channel(values, self), 1 << 16, cells)


class _Shape:
    """A mother wavelet, held as its running integral over the part that matters."""

    def __init__(self, name: str) -> None:
        import pywt

        complex_ones = ("cgau", "cmor", "fbsp", "shan")
        if name not in pywt.wavelist() or name.startswith(complex_ones):
            raise OptionError(
                f"PyWavelets has no real wavelet {name!r}.",
                "Give one such as 'mexh', 'morl', 'gaus1', 'haar' or 'db4'.",
            )
        integral, *_, grid = pywt.integrate_wavelet(name, precision=12)
        energy = np.cumsum(np.diff(integral) ** 2)
        first, last = np.searchsorted(energy / energy[-1], [_NEGLIGIBLE, 1 - _NEGLIGIBLE])
        self._grid, self._integral = grid, integral
        self._middle = (grid[first] + grid[last + 1]) / 2
        self.width = float(grid[last + 1] - grid[first])

    def at(self, scale: float) -> Floats:
        """The wavelet at one scale, with mean 0 and energy 1."""
        n = max(round(self.width * scale), 3)
        limits.whole(f"The length of the wavelet at scale {scale:g}", n, 0, MAX_TAPS)
        bounds = self._middle + (np.arange(n + 1) - n / 2) / scale
        taps = np.diff(np.interp(bounds, self._grid, self._integral))
        taps -= taps.mean()
        return np.asarray(taps / np.linalg.norm(taps))


def _dominant_scales(intervals: Intervals, shape: _Shape) -> list[Any]:
    """The scales, four to an octave, at which the energy peaks with half the greatest or more."""
    intervals.require(len(shape.at(1.0)))
    power = intervals.spectrum()
    largest = min(_CHOSEN_TAPS, intervals.longest / 8) / shape.width
    scales = 2 ** (np.arange(int(4 * np.log2(max(largest, 1))) + 1) / 4)
    responses = (np.abs(np.fft.rfft(shape.at(scale), 2 * len(power) - 2)) for scale in scales)
    energy = np.array([power @ response**2 for response in responses])
    around = np.pad(energy, 1, constant_values=-1)
    peaks = np.flatnonzero((energy > around[:-2]) & (energy >= around[2:]))
    # Energy that is still rising at the largest scale is drift, and a peak only if no other is.
    peaks = peaks[peaks < len(scales) - 1] if len(peaks) > 1 else peaks
    strong = peaks[energy[peaks] >= energy[peaks].max() / 2]
    return sorted(scales[strong[np.argsort(-energy[strong])][:_DOMINANT]].tolist())
