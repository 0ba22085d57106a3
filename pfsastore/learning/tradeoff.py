"""A run's trade-off of size against loss."""

from typing import Any, NamedTuple

from pfsastore import limits, progress
from pfsastore.errors import OptionError
from pfsastore.lineage.coverage import step_totals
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
    """The size and loss after each step of a `run`: on `data`, or without it on the training data.

    Without `data`, a step that holds only part of the run's data is left out: its loss is unknown.
    """
    if not isinstance(run, Run):
        raise OptionError(f"A {type(run).__name__} has no steps.", "Give a run.")
    points = [Point(k, s.op, s.n_states, s.entropy_rate) for k, s in enumerate(run.steps)]
    if data is None:
        return _whole(run, points)
    symbols = encode(run.model, data)
    with progress.task("Scoring the steps", len(run)) as advance:
        for k, point in enumerate(points):
            points[k] = point._replace(loss=scoring.log_loss(run.model_at(k).tables, symbols))
            advance(1)
    return points


def _whole(run: Run, points: list[Point]) -> list[Point]:
    if all(point.op != "recount" for point in points) or run.provenance.operation != "learn":
        return points  # only a recount in learning makes up for counts that earlier steps lack
    rows = run.ledger.transitions
    totals = step_totals(rows.first.tolist(), rows.last.tolist(), rows.counts.tolist())
    return [point for point in points if totals[point.step] >= totals[-1]]


def smallest(run: Run, tolerance: float = 0.01, data: Any = None) -> int:
    """The step of a `run` with the fewest states whose loss is within `tolerance` bits of its best.

    The loss is that on `data`, or without it on the training data. Before a prune or a recount, the
    training loss is on other counts, so those steps are left out.
    """
    tolerance, points = limits.real("tolerance", tolerance), tradeoff(run, data)
    if data is None:
        counted = max(k for k, step in enumerate(run.steps) if step.op not in ("split", "merge"))
        points = [point for point in points if point.step >= counted]
    enough = min(point.loss for point in points) + tolerance + 1e-12
    return min((p.n_states, p.loss, p.step) for p in points if p.loss <= enough)[2]
