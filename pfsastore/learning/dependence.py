"""What a channel depends on: its own past a period ago, or another channel at some delay."""

from typing import NamedTuple

import numpy as np

from pfsastore.arrays import Array, Floats

_SEASON_SAMPLE = 1 << 17  # holds many weeks of samples taken by the minute
_PAIR_SAMPLE = 1 << 12
_LONGEST_DELAY = 32
_EXPLAINED = 0.5  # a dependence is worth a member if it explains half of the variance


class Coupling(NamedTuple):
    """`channel` follows `driver` after `delay` samples, in its level (order 0) or its changes."""

    channel: int
    driver: int
    delay: int
    order: int


def period_of(values: Array) -> int | None:
    """The lag of the autocorrelation's highest peak, if that stands well above the dip before it.

    The data must hold the period twice. Longer lags have fewer terms, which favours a period over
    its multiples.
    """
    scaled = _standardised(values[-_SEASON_SAMPLE:, None])[:, 0]
    n = len(scaled)
    size = 1 << (n + n // 2).bit_length()
    sums = np.fft.irfft(np.abs(np.fft.rfft(scaled, size)) ** 2)[: n // 2 + 1]
    correlation = sums / (n - np.arange(len(sums)))
    high = (correlation > _EXPLAINED) & (
        correlation - np.minimum.accumulate(correlation) > _EXPLAINED
    )
    if not high.any():
        return None
    lag = int(np.where(high, sums, -np.inf).argmax())
    while lag + 1 < len(sums) and correlation[lag + 1] > correlation[lag]:
        lag += 1
    return lag if lag + 1 < len(sums) else None


def couplings(table: Array) -> list[Coupling]:
    """For each channel that follows another, the one that explains it best.

    Two channels that wander correlate by chance, so the pair and delay are those at which their
    changes correlate most, beyond what chance gives among so many trials. Their levels are compared
    if the one explains most of the other, and else their changes, if those do.
    """
    if table.shape[1] < 2 or len(table) < 4 * _LONGEST_DELAY:
        return []
    levels = _standardised(table[-_PAIR_SAMPLE:])
    with np.errstate(all="ignore"):
        steps = np.diff(table[-_PAIR_SAMPLE:].astype(np.float64), axis=0)
        changes = _standardised(steps, one_in=1000)  # a switch may change once in some hundreds
    n, width = changes.shape
    narrow = changes.astype(np.float32)
    strengths = np.abs([narrow[d:].T @ narrow[: n - d] / n for d in range(_LONGEST_DELAY + 1)])
    strengths[:, np.arange(width), np.arange(width)] = 0
    strengths[0] = np.tril(strengths[0])  # without a delay, a pair is the same both ways
    chance = 2 * np.sqrt(2 * np.log(strengths.size) / n)  # twice the largest of as many normals
    found = []
    for channel in range(width):
        delay, driver = divmod(int(strengths[:, channel].argmax()), width)
        if strengths[delay, channel, driver] < chance:
            continue
        for order, series in enumerate((levels, changes)):
            effect, cause = series[delay:, channel], series[: len(series) - delay, driver]
            if np.mean(effect * cause) ** 2 > _EXPLAINED:
                found.append(Coupling(channel, driver, delay, order))
                break
    return found


def _standardised(table: Array, one_in: int = 100) -> Floats:
    """Each column with mean 0 and variance 1, its gaps at 0, and `one_in` clipped at each end."""
    columns = np.array(table.T, np.float64)
    for column in columns:
        present = np.isfinite(column)
        sample = np.sort(column[present][:: len(column) // 4096 + 1])
        if len(sample):
            low, high = sample[[len(sample) // one_in, -1 - len(sample) // one_in]]
            column[:] = column.clip(low, high) / max(-low, high, 1e-300)
            column -= column[present].mean()
        column[~present] = 0
        column /= max(column.std(), 1e-12)
    return columns.T
