"""One operation on a machine."""

from collections.abc import Mapping
from typing import Any, NamedTuple

OPS = ("init", "split", "merge", "prune", "recount")

Classes = Mapping[int | None, tuple[int, ...]]


class Step(NamedTuple):
    """What was done, why, and what it left."""

    op: str
    reason: str
    classes: Classes
    """Each coarse state's id, with the rising ids of its fine states. A merge makes the coarse
    states, and a split the fine ones. A prune lists the states that it dropped under None."""
    n_states: int
    entropy_rate: float
    facts: Mapping[str, Any]
    """The reason as JSON values. A split has its `gain`, or the state that it was `forced_by`. A
    merge has the `pair` chosen, their `row_distance`, and the number of merges `forced`."""
    distance: float | None = None
    """For a merge, the metric d of the machine that it left."""
    against: str | None = None
    """What d was measured against: `data`, or `start` for the machine that merging began from."""
