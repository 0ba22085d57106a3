"""A run's trade-off of size against loss."""

from typing import Any, NamedTuple

from pfsastore import limits, progress
from pfsastore.errors import OptionError
from pfsastore.lineage.run import Run
from pfsastore.model import scoring
from pfsastore.model.encoding import encode


class Point(NamedTuple):
    step: int
    op: str
    n_states: int
    loss: float
    """Bits per symbol."""


def tradeoff(run: Run, data: Any = None) -> list[Point]:
    """The size and loss after each step: on `data`, or without it on the training data."""
    if not isinstance(run, Run):
        raise OptionError(f"A {type(run).__name__} has no steps.", "Give a run.")
    losses = [step.entropy_rate for step in run.steps]
    if data is not None:
        symbols = encode(run.model, data)
        with progress.task("Scoring the steps", len(run)) as advance:
            for k in range(len(run)):
                losses[k] = scoring.log_loss(run.model_at(k).tables, symbols)
                advance(1)
    return [Point(k, step.op, step.n_states, losses[k]) for k, step in enumerate(run.steps)]


def smallest(run: Run, tolerance: float = 0.01, data: Any = None) -> int:
    """The step with the fewest states whose loss is within `tolerance` bits of the run's best.

    Before a prune or a recount, the training loss is on other counts, so those steps are left out.
    """
    tolerance, points = limits.real("tolerance", tolerance), tradeoff(run, data)
    if data is None:
        points = points[max(p.step for p in points if p.op not in ("split", "merge")) :]
    enough = min(point.loss for point in points) + tolerance + 1e-12
    return min((p.n_states, p.loss, p.step) for p in points if p.loss <= enough)[2]
