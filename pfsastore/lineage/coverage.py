"""How much of its run's data each step holds.

Every step should hold all of it. Runs stored in format 1 may not: `causal` merged states on a part
of the counts, and counted the rest in a last step.
"""

from collections import defaultdict
from collections.abc import Iterable
from itertools import accumulate


def step_totals(first: Iterable[int], last: Iterable[int], counts: Iterable[int]) -> list[int]:
    """The total count of each step of a run.

    Each of the `counts` is held from step `first` through step `last`, as in `TransitionRows`.
    """
    changes: dict[int, int] = defaultdict(int)
    for begins, ends, count in zip(first, last, counts, strict=True):
        changes[begins] += count
        changes[ends + 1] -= count
    return list(accumulate(changes[step] for step in range(max(changes))))
