"""The probabilities that scoring uses, under which nothing is impossible."""

import numpy as np

from pfsastore.arrays import Floats
from pfsastore.automaton.machine import Machine

IMPOSSIBLE = 2.0**-30
_STRENGTHS = 2.0 ** np.arange(-6, 8.0)
_SAMPLE = 4096
_CAUTION = 0.025


def smoothed(machine: Machine) -> tuple[Floats, float]:
    """Each state's probability of each symbol, and that of a symbol outside the alphabet.

    A machine without counts is taken at its word, and what it cannot emit costs 30 bits. Counts get
    a Dirichlet prior, (count + a * base) / (total + a). `base` is a symbol's share of the states
    that emit it, as in Kneser and Ney's smoothing. The strength `a` is the one that best predicts
    each count from the others. Streams drift, which their own counts cannot show, so there `a` is
    at least Laplace's, as far as that takes no more than a fortieth of the average state's mass.
    """
    if machine.counts is None:
        return np.where(machine.morph > 0, machine.morph, IMPOSSIBLE), IMPOSSIBLE
    counts, totals = machine.counts, machine.counts.sum(axis=1)
    base = np.count_nonzero(counts, axis=0) + 0.5
    base /= base.sum()
    every = max(1, int(np.count_nonzero(counts)) // _SAMPLE) | 1
    rows, columns = np.nonzero(counts[::every])
    seen, row_totals = counts[::every][rows, columns], totals[::every]
    strengths = _STRENGTHS[: np.searchsorted(_STRENGTHS, 2 * len(base), "right"), None]
    left_out = (np.log(seen - 1 + strengths * base[columns]) * seen).sum(axis=1)
    left_out -= (np.log(row_totals - 1 + strengths) * row_totals).sum(axis=1)
    strength = _STRENGTHS[left_out.argmax()]
    if machine.start is None:
        strength = max(strength, min(len(base), 4, _CAUTION * totals.mean()))
    probabilities = (counts + strength * base) / (totals + strength)[:, None]
    return probabilities, min(float(probabilities.min()), 1 / (int(totals.sum()) + 2)) / 2
