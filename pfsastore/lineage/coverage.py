"""How much of its run's data each step holds.

Every step should hold all of it. Runs stored in format 1 may not: `causal` merged states on a part
of the counts, and counted the rest in a last step.
"""

from collections import defaultdict
from collections.abc import Iterable
from itertools import accumulate


def data_shares(first: Iterable[int], last: Iterable[int], counts: Iterable[int]) -> list[float]:
    """For each step of a run, its total count as a share of that of the last step, at most 1.

    Each of the `counts` is held from step `first` through step `last`, as in `TransitionRows`. A
    machine without counts has a share of 1.
    """
    changes: dict[int, int] = defaultdict(int)
    for begins, ends, count in zip(first, last, counts, strict=True):
        changes[begins] += count
        changes[ends + 1] -= count
    totals = list(accumulate(changes[step] for step in range(max(changes))))
    return [float(total / totals[-1]) if 0 < total < totals[-1] else 1.0 for total in totals]
