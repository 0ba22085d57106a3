"""What learning a bank and calibrating it share: the sample that a member is shown."""

import numpy as np

from pfsastore.data.dataset import Dataset

BLOCKS = 32
_STEPS = 1 << 15  # a member has some hundreds of transitions, which this many symbols settle


def sample_for(signal: Dataset, scale: int, lead: int = 0) -> tuple[Dataset, np.ndarray]:
    """Evenly spaced blocks of a long signal as sequences, and the sample at which each begins.

    The blocks give a member of this scale a bounded number of symbols, though it needs `lead`
    samples before its first. A short signal comes whole.
    """
    n, block = len(signal.values), _STEPS // BLOCKS * scale + lead
    if n <= BLOCKS * block:
        return signal, signal.offsets[:-1]
    starts = np.linspace(0, n - block, BLOCKS).astype(np.int64)
    pieces, origins, bounds = [], [], []
    for i, start in enumerate(starts.tolist()):
        inner = signal.offsets[(signal.offsets > start) & (signal.offsets < start + block)]
        pieces.append(signal.values[start : start + block])
        origins += [start, *inner.tolist()]
        bounds += [i * block, *(inner - start + i * block).tolist()]
    return Dataset(np.concatenate(pieces), np.array([*bounds, BLOCKS * block])), np.array(origins)
