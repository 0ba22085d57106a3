"""One operation on a machine."""

from collections.abc import Iterable, Mapping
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
    """The metric d of the machine that it left. Merges have it, and the last step of a run."""
    against: str | None = None
    """What d was measured against: `data`, or `start` for the machine that merging began from."""
    cost: float | None = None
    """The change in entropy rate from the step before, in bits a symbol. None for an `init`."""

    def replacements(self) -> list[tuple[tuple[int, ...], tuple[int, ...]]]:
        """For each class, the ids of the states that the step ends and of those that it begins."""
        pairs: list[tuple[tuple[int, ...], tuple[int, ...]]]
        pairs = [(() if state is None else (state,), fine) for state, fine in self.classes.items()]
        return pairs if self.op == "split" else [(fine, coarse) for coarse, fine in pairs]

    @property
    def ended(self) -> set[int]:
        return {state for ended, _ in self.replacements() for state in ended}

    @property
    def begun(self) -> set[int]:
        return {state for _, begun in self.replacements() for state in begun}


def with_costs(steps: Iterable[Step]) -> tuple[Step, ...]:
    """Consecutive steps, each with its cost. It follows from the rates, so it is never stored."""
    costed: list[Step] = []
    for step in steps:
        cost = step.entropy_rate - costed[-1].entropy_rate if costed else None
        costed.append(Step(*step[:-1], cost))
    return tuple(costed)
