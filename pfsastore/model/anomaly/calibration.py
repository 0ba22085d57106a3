"""What anomaly detection needs to know of a model's training data.

It is measured once for a run, on a sample of bounded size, and holds no raw data. Spreads of
surprisal are kept in units of the machine's own, so that they hold for every machine of the run.
"""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from pfsastore.arrays import Array, Floats
from pfsastore.automaton.filtering import Tables, Walker
from pfsastore.automaton.machine import Machine, row_entropies
from pfsastore.data.dataset import Dataset
from pfsastore.data.symbols import Symbols
from pfsastore.model.anomaly import usual
from pfsastore.model.model import Model
from pfsastore.symbolize.base import as_signal

KEY = "anomalies"
LONG = 4
"""The long window, in windows."""
MAX_WINDOW = 256
_MIN_WINDOW = 16
_WINDOW_BITS = 32
_BLOCK = 256
_SETTLING = 32  # symbols for which the join of two blocks may still surprise
_LEVELS = 1024

Record = dict[str, Any]


def calibrate(model: Model, dataset: Dataset, symbols: Symbols) -> Record:
    """The calibration of a model that was just learnt from this data."""
    return {KEY: measure(model, dataset, symbols, window_for(model.machine, len(symbols)))}


def extend(model: Model, dataset: Dataset, symbols: Symbols) -> Record:
    """The model's calibration, widened so that this new data is as normal as the old."""
    old = model.calibration.get(KEY)
    if old is None:  # the new data alone would give too narrow a range
        return {}
    if model.mode == "traces":
        return {KEY: {"longest": max(old["longest"], _longest(symbols))}}
    new = measure(model, dataset, symbols, old["window"])
    bits = old["bits"]
    if len(symbols) >= 4 * LONG * old["window"]:
        spreads = np.maximum(bits["spreads"], new["bits"]["spreads"]).tolist()
        bits = new["bits"] | {"spreads": spreads}
    channels = [
        _both_channels(*pair) for pair in zip(old["channels"], new["channels"], strict=True)
    ]
    runs = _both_runs(old["runs"], new["runs"])
    return {KEY: old | {"bits": bits, "runs": runs, "channels": channels}}


def window_for(machine: Machine, n: int) -> int:
    """As many symbols as carry 32 bits, but few enough that `n` symbols hold many windows."""
    informative = _WINDOW_BITS / max(machine.entropy_rate, 1e-9)
    return max(_MIN_WINDOW, int(min(informative, n / 128, MAX_WINDOW)))


def measure(model: Model, dataset: Dataset | None, symbols: Symbols, window: int) -> Record:
    if model.mode == "traces":
        return {"longest": _longest(symbols)}
    runs = usual.run_limits(symbols.codes, symbols=True)
    runs["rest"] = None if runs["rest"] is None else symbols.alphabet[int(runs["rest"])]
    signal = () if dataset is None or model.symbolizer is None else channels_of(dataset)
    return {
        "window": window,
        "bits": _bits(model, symbols.codes, window),
        "runs": runs,
        "channels": [_channel(values, window * symbols.stride) for values in signal],
    }


def channels_of(dataset: Dataset) -> Iterator[Array]:
    values = as_signal(dataset).values
    return iter(values.T if values.ndim == 2 else [values])


def bits_table(machine: Machine, tables: Tables) -> Floats:
    """The bits of each state and symbol."""
    return tables.bits.reshape(machine.n_states, -1)[:, : len(machine.alphabet)]


def moments(machine: Machine, bits: Floats) -> tuple[float, float]:
    """The mean of the bits, and their standard deviation, which is kept away from zero."""
    shares = machine.flows / machine.flows.sum()
    mean = float((shares * bits).sum())
    return mean, math.sqrt(float((shares * (bits - mean) ** 2).sum())) + 0.01


def memoryless_rate(machine: Machine) -> float:
    """The entropy rate of the coarsest machine for the same data: that with one state."""
    flows = machine.flows.sum(axis=0, keepdims=True)
    return float(row_entropies(flows)[0] / flows.sum())


def _longest(symbols: Symbols) -> int:
    lengths = np.diff(symbols.starts, append=len(symbols))
    return int(usual.routine(lengths))


def _bits(model: Model, codes: Array, window: int) -> Record:
    """How far the mean surprisal of a window strays down and up, for both windows."""
    block = max(_BLOCK, 3 * window) * (1 if model.symbolizer is None else 4)
    sampled = len(codes) > usual.PARTS * block
    if sampled:
        starts = np.linspace(0, len(codes) - block, usual.PARTS).astype(int).tolist()
        codes = np.concatenate([codes[start : start + block] for start in starts])
    bits, rows = Walker(model.tables).feed(codes)
    mean, deviation = moments(model.machine, bits_table(model.machine, model.tables))
    bits[(rows < 0) | (codes < 0)] = mean
    if sampled:
        bits = bits.reshape(usual.PARTS, block)[:, _SETTLING:]
    sums = bits.cumsum()
    spreads = []
    for length in (window, LONG * window):
        low = high = mean * length
        if len(sums) > length:
            totals = sums[length:] - sums[:-length]
            edges = usual.part_edges(len(totals))[:-1]
            lows, highs = np.minimum.reduceat(totals, edges), np.maximum.reduceat(totals, edges)
            low, *_, high = usual.fences(
                totals[:: 1 + len(totals) // _LEVELS], lows, highs, means=True
            )
        spreads.append([(mean - low / length) / deviation, (high / length - mean) / deviation])
    return {
        "spreads": spreads,
        "entropy_rate": model.machine.entropy_rate,
        "persistence": _persistence(codes, LONG * window),
    }


def _persistence(codes: Array, length: int) -> float:
    """How many times more the symbols' counts vary between windows than if independent."""
    n_windows = min(len(codes) // length, usual.PARTS)
    if n_windows < 2:
        return 1.0
    windows = codes[: len(codes) // length * length].reshape(-1, length)
    windows = windows[np.arange(n_windows) * len(windows) // n_windows]
    cells = (windows & 15) + 16 * np.arange(n_windows)[:, None]  # large alphabets are pooled
    counts = np.bincount(cells.ravel(), minlength=16 * n_windows).reshape(-1, 16)
    means = counts.mean(axis=0)
    return float(counts.var(axis=0).sum() / max((means * (1 - means / length)).sum(), 1e-9))


def _channel(values: Array, window: int) -> Record | None:
    """The true range of one channel, and the fences of its values, levels and runs."""
    edges = usual.part_edges(len(values)).tolist()
    found = [_extremes(values, *span) for span in itertools.pairwise(edges)]
    places = np.array([pair for pair in found if pair is not None])
    if not len(places):
        return None
    lows, highs = values[places.T].astype(np.float64)
    spaced = values[np.linspace(0, len(values) - 1, min(_LEVELS, len(values))).astype(int)]
    sample = spaced[np.isfinite(spaced)].astype(np.float64)
    return {
        "samples": len(values),
        "range": _plain([lows.min(), highs.max()]),
        "fences": _plain(usual.fences(sample if len(sample) else lows, lows, highs, means=False)),
        "levels": [_levels(values, places, length) for length in (window, LONG * window)],
        "runs": usual.run_limits(values),
    }


def _plain(numbers: Any) -> list[float]:
    """Finite floats, far enough from overflow that their differences are finite too."""
    return [float(x) + 0.0 for x in np.clip(numbers, -1e300, 1e300)]


def _extremes(values: Array, start: int, stop: int) -> tuple[int, int] | None:
    """Where the least and the greatest finite value of a part are."""
    part = values[start:stop]
    ends = np.array([part.argmin(), part.argmax()])
    if not np.isfinite(part[ends]).all():
        finite = np.flatnonzero(np.isfinite(part))
        if not len(finite):
            return None
        ends = finite[[part[finite].argmin(), part[finite].argmax()]]
    return start + int(ends[0]), start + int(ends[1])


def _levels(values: Array, extremes: Array, length: int) -> list[float] | None:
    """The fences of a window's mean, from windows spaced evenly and around each part's extremes.

    The latter keep rare but routine events in the sample. None if there are too few windows.
    """
    last = len(values) - length
    if last < 15 * length:
        return None
    spaced = np.linspace(0, last, _LEVELS).astype(int)
    starts = np.concatenate([spaced, np.clip(extremes.ravel() - length // 2, 0, last)])
    windows = np.lib.stride_tricks.sliding_window_view(values, length)[starts]
    with np.errstate(all="ignore"):
        means = windows.mean(axis=1, dtype=np.float64)
        if not np.isfinite(means).all():
            present = np.isfinite(windows)
            counts = np.where(present.mean(axis=1) > 0.5, present.sum(axis=1), np.nan)
            means = np.where(present, windows, 0).sum(axis=1, dtype=np.float64) / counts
    kept = np.flatnonzero(np.isfinite(means))
    if len(kept) < _LEVELS // 4:
        return None
    parts = starts[kept] * usual.PARTS // (last + 1)
    lows, highs = np.full(usual.PARTS, np.inf), np.full(usual.PARTS, -np.inf)
    np.minimum.at(lows, parts, means[kept])
    np.maximum.at(highs, parts, means[kept])
    filled = np.isfinite(lows)
    return _plain(usual.fences(means[kept], lows[filled], highs[filled], means=True))


def _outer(old: list[float] | None, new: list[float] | None) -> list[float] | None:
    """Two rising lists of marks as one: each of the lower half at its least, and so on."""
    if old is None or new is None:
        return old
    half = len(old) // 2
    return [*map(min, old[:half], new), *old[half:-half], *map(max, old[-half:], new[-half:])]


def _both_runs(old: Record, new: Record) -> Record:
    if old["rest"] != new["rest"]:
        new = new | {"other": new["at_rest"]}
    return old | {name: max(old[name], new[name]) for name in ("at_rest", "other")}


def _both_channels(old: Record | None, new: Record | None) -> Record | None:
    if old is None or new is None:
        return old or new
    # Data too short to show its levels is bounded by its range.
    levels = [level or np.repeat(new["range"], 2).tolist() for level in new["levels"]]
    return {
        "samples": old["samples"] + new["samples"],
        **{name: _outer(old[name], new[name]) for name in ("range", "fences")},
        "levels": [_outer(*pair) for pair in zip(old["levels"], levels, strict=True)],
        "runs": _both_runs(old["runs"], new["runs"]),
    }
