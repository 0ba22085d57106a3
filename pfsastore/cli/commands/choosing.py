"""The commands that help to choose among models and versions."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import pfsastore as ps
from pfsastore.cli import output
from pfsastore.cli.options import inputs
from pfsastore.cli.options.common import Data, Json, Ref, StoreAt, StoreOptions
from pfsastore.cli.options.data_options import Files, ReadOptions
from pfsastore.cli.options.groups import OptionGroup

if TYPE_CHECKING:
    from pfsastore.lineage.run import Run
    from pfsastore.store.values import Match


class Candidates(OptionGroup):
    filter: Annotated[
        str | None, Option(metavar="TEXT", help="Try only those that pass this, as in list.")
    ] = None
    all_versions: Annotated[
        bool, Option("--all-versions", help="Try every version, not only the heads.")
    ] = False
    limit: Annotated[int, Option(metavar="N", help="Print the best N.")] = 10


def compare(
    refs: Annotated[list[str], Argument(metavar="REF...", help="The versions to compare.")],
    files: Annotated[
        list[Path], Option("--data", metavar="FILE", help="A data file. It can be repeated.")
    ],
    reading: ReadOptions,
    store: StoreAt,
    confidence: Annotated[float, Option(help="The level of each gain's interval.")] = 0.95,
    as_json: Json = False,
) -> None:
    """Set the size, loss and d of versions side by side.

    The gain is the bits a symbol saved against the first, with its interval from low to high.

    Example:
      pfsastore compare pump:7 pump@prod pump --data today.csv
    """
    models = [store.load(ref) for ref in refs]
    rows = ps.compare(models, inputs.read(files, reading, models[0]), confidence)
    if as_json:
        output.print_json(rows)
        return
    headers = ["ref", "method", "states", "entropy", "loss", "d", "gain", "low", "high", "symbols"]
    cells = [(*row[:6], row.gain, *(row.interval or (None, None)), row.symbols) for row in rows]
    mixed = len({row.symbols for row in rows}) > 1
    output.table(headers if mixed else headers[:-1], (row if mixed else row[:-1] for row in cells))
    if mixed:
        output.say("Only rows with the same number under symbols can be compared.")


def _run_of(ref: str, store: StoreAt) -> tuple[Run, list[str]]:
    """The run that holds a version, and the ref of each of its steps."""
    with store.open() as opened:
        version = opened.version(ref, store.at)
        run = opened.load_run(version)
        saved = next(s for s in opened.runs(version.name) if s.first <= version.number <= s.last)
    base = [] if saved.base is None else [saved.base]
    numbers = [*base, *range(saved.first, saved.last + 1)]
    return run, [f"{version.name}:{number}" for number in numbers]


def tradeoff(
    ref: Ref, reading: ReadOptions, store: StoreAt, files: Data = None, as_json: Json = False
) -> None:
    """List the size and loss after each step of a run.

    The loss is on --data, or without it on the data that the run learnt from.

    Example:
      pfsastore tradeoff pump --data today.csv
    """
    run, refs = _run_of(ref, store)
    points = ps.tradeoff(run, inputs.read_if_given(files, reading, run.model))
    if as_json:
        output.print_json([{"ref": refs[point.step], **point._asdict()} for point in points])
    else:
        rows = ((refs[point.step], point.op, point.n_states, point.loss) for point in points)
        output.table(["ref", "op", "states", "loss"], rows)


def smallest(
    ref: Ref,
    reading: ReadOptions,
    store: StoreAt,
    tolerance: Annotated[
        float, Option(metavar="BITS", help="How far above the run's best loss it may be.")
    ] = 0.01,
    files: Data = None,
    as_json: Json = False,
) -> None:
    """Print the ref of a run's smallest good version.

    That is the one with the fewest states whose loss is within the tolerance of the run's best.
    Give it to rollback or alias to put it to use.

    Example:
      pfsastore smallest pump --tolerance 0.005 --data today.csv
    """
    run, refs = _run_of(ref, store)
    step = ps.smallest(run, tolerance, inputs.read_if_given(files, reading, run.model))
    found = {"ref": refs[step], "step": step, "n_states": run.steps[step].n_states}
    output.result(found, as_json, refs[step])


def nearest(ref: Ref, candidates: Candidates, store: StoreAt, as_json: Json = False) -> None:
    """Find the stored models closest to one, by d.

    Only models with the same symbolizer and mode are tried.

    Example:
      pfsastore nearest pump --all-versions --limit 3
    """
    with store.open() as opened:
        found = opened.nearest(opened.load(ref, store.at), **vars(candidates))
    output.records(found, as_json, lambda m: _matched(m, "d"), "No other model can be compared.")


def explain(
    files: Files,
    candidates: Candidates,
    reading: ReadOptions,
    store: StoreOptions,
    like: Annotated[
        str | None, Option(metavar="REF", help="Try only those with this model's symbolizer.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Find the stored models with the least loss on data.

    Losses compare only under one symbolizer. If the models have several, --like picks one.

    Example:
      pfsastore explain today.csv --filter "name like 'pump%'"
    """
    with store.open() as opened:
        model = None if like is None else opened.load(like)
        found = opened.explain(inputs.read(files, reading, model), like=model, **vars(candidates))
    output.records(found, as_json, lambda m: _matched(m, "loss"), "No model can take this data.")


def _matched(match: Match, score: str) -> dict[str, Any]:
    version = match.version
    return {
        "ref": version.ref,
        "method": version.method,
        "states": version.n_states,
        score: match.score,
    }
