"""The commands that help to choose among models and versions."""

from __future__ import annotations

from typing import Any

import pfsastore as ps
from pfsastore.cli import output
from pfsastore.cli.options.common import Argument, Option
from pfsastore.cli.options.reading import Reading, optional_data

_filter = Option("--filter TEXT", "Try only those that pass this, as in list.")
_all_versions = Option("--all-versions", "Try every version, not only the heads.")
_limit = Option("--limit N", "Print the best N.", default=10)


@Argument("refs", "REF...", "The versions to compare.")
@Option("--data files FILE", "A data file. It can be repeated.", multiple=True, required=True)
def compare(
    store: ps.Store, refs: list[str], at: str | None, reading: Reading, confidence: float
) -> object:
    """Set the size, loss and d of versions side by side.

    The gain is the bits a symbol saved against the first, with its interval from low to high.

    Example:
      pfsastore compare pump:7 pump@prod pump --data today.csv
    """
    models = [store.load(ref, at) for ref in refs]
    rows = ps.compare(models, reading.read(models[0]), confidence)
    headers = ["ref", "method", "states", "entropy", "loss", "d", "gain", "low", "high", "symbols"]
    cells = [(*row[:6], row.gain, *(row.interval or (None, None)), row.symbols) for row in rows]
    mixed = len({row.symbols for row in rows}) > 1
    output.table(headers if mixed else headers[:-1], (row if mixed else row[:-1] for row in cells))
    if mixed:
        output.say("Only rows with the same number under symbols can be compared.")
    return rows


def _run_of(store: ps.Store, version: ps.Version) -> tuple[ps.Run, list[str]]:
    """The run that holds a version, and the ref of each of its steps."""
    saved = next(s for s in store.runs(version.name) if s.first <= version.number <= s.last)
    numbers = [saved.base, *range(saved.first, saved.last + 1)]
    return store.load_run(version), [f"{version.name}:{n}" for n in numbers if n is not None]


@optional_data
def tradeoff(store: ps.Store, version: ps.Version, reading: Reading) -> object:
    """List the size and loss after each step of a run.

    The loss is on --data, or without it on the data that the run learnt from.

    Example:
      pfsastore tradeoff pump --data today.csv
    """
    run, refs = _run_of(store, version)
    points = ps.tradeoff(run, reading.if_given(run.model))
    rows = ((refs[point.step], point.op, point.n_states, point.loss) for point in points)
    output.table(["ref", "op", "states", "loss"], rows)
    return [{"ref": refs[point.step], **point._asdict()} for point in points]


@Option("--tolerance X", "How many bits above the run's best loss it may be.", default=0.01)
@optional_data
def smallest(store: ps.Store, version: ps.Version, tolerance: float, reading: Reading) -> object:
    """Print the ref of a run's smallest good version.

    That is the one with the fewest states whose loss is within the tolerance of the run's best.
    Give it to rollback or alias to put it to use.

    Example:
      pfsastore smallest pump --tolerance 0.005 --data today.csv
    """
    run, refs = _run_of(store, version)
    step = ps.smallest(run, tolerance, reading.if_given(run.model))
    output.say(refs[step])
    return {"ref": refs[step], "step": step, "n_states": run.steps[step].n_states}


@_filter
@_all_versions
@_limit
def nearest(store: ps.Store, model: ps.Model, **scope: Any) -> object:
    """Find the stored models closest to one, by d.

    Only models with the same symbolizer and mode are tried.

    Example:
      pfsastore nearest pump --all-versions --limit 3
    """
    found = store.nearest(model, **scope)
    return _matches(found, "d", "No other model can be compared.")


@Option("--like REF", "Try only those with this model's symbolizer.")
@_filter
@_all_versions
@_limit
def explain(store: ps.Store, reading: Reading, like: str | None, **scope: Any) -> object:
    """Find the stored models with the least loss on data.

    Losses compare only under one symbolizer. If the models have several, --like picks one.

    Example:
      pfsastore explain today.csv --filter "name like 'pump%'"
    """
    model = None if like is None else store.load(like)
    found = store.explain(reading.read(model), like=model, **scope)
    return _matches(found, "loss", "No model can take this data.")


def _matches(found: list[Any], score: str, nothing: str) -> object:
    rows = ((m.version.ref, m.version.method, m.version.n_states, m.score) for m in found)
    output.table(["ref", "method", "states", score], rows, nothing)
    return found
