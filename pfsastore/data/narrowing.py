"""The compiled path from integers of a narrow range to codes."""

import numpy as np

from pfsastore import progress
from pfsastore.arrays import Array, readonly, scratch, spans
from pfsastore.compiled import kernel
from pfsastore.threads import spread

_RANGE = 64  # one bit of a word for each value, to note which occur
_PIECE = 1 << 20  # about a millisecond of work for a thread


def narrow(values: Array) -> tuple[Array, list[int]] | None:
    """Codes and sorted distinct values, or None if the values lie too far apart."""
    probe = values[:: max(1, len(values) // 512)]
    low, high = int(probe.min()), int(probe.max())
    if high - low >= _RANGE or high >= 2**62 or low <= -(2**62) or not values.dtype.isnative:
        return None
    base = 0 if low >= 0 and high < _RANGE else low - (_RANGE - 1 - high + low) // 2
    codes = scratch(len(values), np.int8)

    def shift(span: tuple[int, int]) -> tuple[int, int]:
        return _shift(readonly(values[slice(*span)]), base, codes[slice(*span)])

    seen = 0
    pieces = list(spans(len(values), _PIECE))
    with progress.task("Reading symbols", len(pieces)) as advance:
        for piece_seen, spill in spread(shift, pieces):
            if spill:
                return None
            seen |= piece_seen
            advance(1)
    present = [offset for offset in range(_RANGE) if seen >> offset & 1]
    if present[-1] >= len(present):
        table = np.zeros(_RANGE, np.int8)
        table[present] = range(len(present))
        for start, stop in spans(len(codes)):
            _look_up(codes[start:stop], table)
    return codes, [base + offset for offset in present]


@kernel(steps=lambda values, *_: len(values))
def _shift(values: Array, base: int, codes: Array) -> tuple[int, int]:
    """Write `values - base`. Return a bit for each offset seen, and non-zero if one overflowed."""
    seen, spill = np.int64(0), np.int64(0)
    for i in range(len(values)):
        offset = np.int64(values[i]) - base
        codes[i] = offset & (_RANGE - 1)
        spill |= offset
        seen |= 1 << (offset & (_RANGE - 1))
    return int(seen), int(spill & -_RANGE)


@kernel(steps=lambda codes, _: len(codes))
def _look_up(codes: Array, table: Array) -> None:
    for i in range(len(codes)):
        codes[i] = table[np.uint8(codes[i])]
