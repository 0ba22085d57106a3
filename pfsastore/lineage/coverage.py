"""How much of its run's data each step holds.

Every step should hold all of it. Runs stored in format 1 may not: `causal` merged states on a part of
the counts, and counted the rest in a last step.
"""

import numpy as np

from pfsastore.arrays import Array, Floats


def data_shares(first: Array, last: Array, counts: Array) -> Floats:
    """For each step of a run, its total count as a share of that of the last step, at most 1.

    Each of the `counts` is held from step `first` through step `last`, as in `TransitionRows`. A
    machine without counts has a share of 1.
    """
    changes, counts = np.zeros(last.max() + 2, np.int64), np.maximum(counts, 0)
    np.add.at(changes, first, counts)
    np.subtract.at(changes, last + 1, counts)
    totals = np.cumsum(changes[:-1])
    shares: Floats = totals / max(totals[-1], 1)
    return np.where((totals > 0) & (shares < 1), shares, 1.0)
