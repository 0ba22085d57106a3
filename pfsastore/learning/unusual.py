"""`ps.unusual`: rank the traces of a log, each by a model that never saw it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pfsastore import limits, progress
from pfsastore.data.alphabet import Symbol
from pfsastore.data.dataset import Dataset
from pfsastore.data.intake import as_dataset
from pfsastore.errors import DataError, OptionError, option
from pfsastore.learning.learn import learn
from pfsastore.model.anomaly.cases import CaseJudge, event_at
from pfsastore.model.anomaly.explaining import case_of
from pfsastore.model.encoding import dataset_for, symbols_for
from pfsastore.model.model import Model, as_model


@dataclass(frozen=True)
class Unusual:
    """A trace, which is flagged if its score is above 1."""

    case: Any
    """Its case id, or else its index."""
    score: float
    event: Symbol | None
    """Its worst event. END means that it should not have ended there."""
    position: int
    """That event's place in the trace, from 0."""
    after: Symbol | None
    """The event before that one; None at the start."""
    bits: float
    """That event's surprisal."""
    length: int

    @property
    def flagged(self) -> bool:
        return self.score > 1


def unusual(
    cases: Any,
    model: Any = None,
    *,
    top: int | None = None,
    running: bool = False,
    folds: int = 5,
    seed: int = 0,
    **options: Any,
) -> list[Unusual]:
    """Every trace, or the `top` ones, most unusual first.

    The `cases` are dealt into `folds` parts by `seed`, and each part is scored by a model that
    `ps.learn` makes from the others, with `options`. Given a `model`, that one scores them all.
    `running` cases have not ended, and are not charged for stopping where they do.

    >>> worst = unusual(["abc"] * 30 + ["acb"] + ["abbc"] * 20)[0]
    >>> worst.case, worst.flagged
    (30, True)
    """
    top = None if top is None else limits.whole("top", top, 1)
    if model is None:
        dataset = as_dataset(cases, traces=options.get("symbolizer") is None)
        found = _held_out(dataset, limits.whole("folds", folds, 2), seed, running, options)
    else:
        model = as_model(model)
        if not model.machine.traces:
            raise OptionError(
                "The model is one of a stream, so it cannot judge whole traces.",
                ("Learn it with " + option("traces", True) + ", or use its anomalies."),
            )
        for name in options:
            raise OptionError(
                option(name) + " is for learning, and a model is given.", "Leave one out."
            )
        dataset = dataset_for(model, cases)
        found = _judged(
            model, dataset, [case_of(dataset, i) for i in range(_count(dataset))], running
        )
    return sorted(found, key=lambda case: -case.score)[:top]


def _count(dataset: Dataset) -> int:
    return len(dataset.offsets) - 1


def _held_out(
    dataset: Dataset, folds: int, seed: int, running: bool, options: dict[str, Any]
) -> list[Unusual]:
    n = _count(dataset)
    if n < 2:
        raise DataError(
            "The data is one sequence, so there are no other cases to compare it with.",
            ("Give a list of traces, or read an event table with " + option("case") + "."),
        )
    folds, options = min(folds, n), options | {"traces": True}
    fold_of = np.random.default_rng(limits.whole("seed", seed)).permutation(n) % folds
    found: dict[int, Unusual] = {}
    with progress.task("Scoring cases", folds) as advance:
        for fold in range(folds):
            others = dataset.take(np.flatnonzero(fold_of != fold))
            model = learn(others, seed=seed, **options).model
            chosen = np.flatnonzero(fold_of == fold)
            cases = [case_of(dataset, i) for i in chosen.tolist()]
            judged = _judged(model, dataset.take(chosen), cases, running)
            found.update(zip(chosen.tolist(), judged, strict=True))
            advance(1)
    return [found[i] for i in range(n)]


def _judged(model: Model, dataset: Dataset, cases: list[Any], running: bool) -> list[Unusual]:
    symbols = symbols_for(model, dataset)
    verdicts = CaseJudge(model).judge(symbols.recoded(model.machine.alphabet), running)
    columns = (verdicts.scores(), verdicts.worst, symbols.starts, np.diff(dataset.offsets))
    return [
        Unusual(
            case,
            score,
            event_at(symbols, worst),
            worst - start,
            event_at(symbols, worst - 1) if worst > start else None,
            float(verdicts.bits[worst]),
            length,
        )
        for case, score, worst, start, length in zip(
            cases, *(column.tolist() for column in columns), strict=True
        )
    ]
