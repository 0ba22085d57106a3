"""The commands that watch data: `anomalies`, `drift`, `unusual` and `classify`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import pfsastore as ps
from pfsastore.cli import output
from pfsastore.cli.options import inputs
from pfsastore.cli.options.common import Json, Ref, StoreAt
from pfsastore.cli.options.data_options import Files, ReadOptions
from pfsastore.errors import OptionError
from pfsastore.jsonable import jsonable
from pfsastore.text import counted

if TYPE_CHECKING:
    from pfsastore.model.anomaly.alarms import Anomaly

_SHOWN = 20
Running = Annotated[bool, Option("--running", help="The cases have not ended.")]


def anomalies(
    ref: Ref,
    files: Files,
    reading: ReadOptions,
    store: StoreAt,
    top: Annotated[int | None, Option(metavar="N", help="List the N that stand out most.")] = None,
    threshold: Annotated[float, Option(help="Flag scores above this.")] = 1.0,
    only: Annotated[
        list[str] | None,
        Option(metavar="KIND", help="stuck, range, novel, surprise, level, predictable or long."),
    ] = None,
    explain: Annotated[
        bool, Option("--explain", help="List the costliest transitions of each too.")
    ] = False,
    running: Running = False,
    as_json: Json = False,
) -> None:
    """List the stretches of data that do not look like a model's training data.

    The worst comes first. A score of 1 is the threshold that was set in learning. For a model of
    traces, each stretch is a case.

    Example:
      pfsastore anomalies pump today.csv
      pfsastore anomalies pump@prod today.csv --top 5 --explain
    """
    model = store.load(ref)
    data = inputs.read(files, reading, model)
    found = model.anomalies(data, top=top, threshold=threshold, kinds=only or None, running=running)
    if as_json:
        output.print_json(found)
        return
    if found:
        names = (
            "score",
            "kinds",
            "case",
            "start",
            "stop",
            "peak",
            "start_time",
            "stop_time",
            "detail",
        )
        _records(found, names)
    if explain and found:
        _explain(found)
    if all(anomaly.score <= threshold for anomaly in found):
        output.tell(f"{model.ref} flags nothing." + " --top lists the worst anyway." * (not top))


def _explain(found: list[Anomaly]) -> None:
    output.say()
    output.table(
        ["start", "state", "label", "symbol", "times", "bits", "first at"],
        ([anomaly.start, *step] for anomaly in found for step in anomaly.transitions),
    )


def drift(
    ref: Ref,
    files: Files,
    reading: ReadOptions,
    store: StoreAt,
    size: Annotated[
        int | None, Option(metavar="N", help="Cut the data into batches of N samples or traces.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Measure how far each batch of data has moved from a model.

    Each file is a batch, unless --size cuts it. Distances run from 0 to 1: states compares the
    state probabilities, morph what each state emits, and distance both at once. A normal batch of
    that size stays below usual. bank is the same for the members, of which member moved most.

    Example:
      pfsastore drift pump january.csv february.csv march.csv
      pfsastore drift pump year.csv --size 10000
    """
    model = store.load(ref)
    found = model.drift([inputs.read([file], reading, model) for file in files], size=size)
    if as_json:
        output.print_json(found)
        return
    names = "batch", "start", "stop", "start_time", "distance", "usual", "states", "morph"
    _records(found, (*names, "log_loss", "bank", "bank_usual", "member"))


def unusual(
    files: Files,
    reading: ReadOptions,
    store: StoreAt,
    model: Annotated[
        str | None, Option(metavar="REF", help="Score with this stored model of traces.")
    ] = None,
    top: Annotated[
        int | None,
        Option(metavar="N", min=1, help="List N cases. Unless told, a table has 20 and JSON all."),
    ] = None,
    running: Running = False,
    folds: Annotated[int, Option(help="The parts that the cases are dealt into.")] = 5,
    seed: Annotated[int, Option(help="The seed of that deal.")] = 0,
    as_json: Json = False,
) -> None:
    """Rank the cases of an event log, most unusual first.

    Each case is scored by a model that was learnt from other cases, so no store is needed. A score
    above 1 is flagged.

    Example:
      pfsastore unusual events.csv --case ticket --column activity
      pfsastore unusual today.log --model tickets --top 50
    """
    stored = None if model is None else store.load(model)
    data = inputs.read(files, reading, stored, traces=True)
    found = ps.unusual(data, stored, running=running, folds=folds, seed=seed)
    if as_json:
        output.print_json([jsonable(case) | {"flagged": case.flagged} for case in found[:top]])
        return
    names = "case", "score", "flagged", "event", "after", "position", "bits", "length"
    _records(found[: top or _SHOWN], names)
    flagged = sum(case.flagged for case in found)
    output.tell(f"Flagged: {flagged:,} of {counted(len(found), 'case')}.")


def classify(
    files: Files,
    reading: ReadOptions,
    store: StoreAt,
    model: Annotated[
        list[str], Option("--model", "-m", metavar="REF", help="A model to choose from. Repeat it.")
    ],
    each: Annotated[
        bool, Option("--each", help="Classify each sequence or trace of a file on its own.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Say which of several models is likeliest to have made each file.

    The table gives each model's loss in bits a symbol, with its bank's if it has one; the lowest
    wins. The models must share one symbolizer, so learn the later ones with --like the first.

    Example:
      pfsastore classify monday.csv tuesday.csv -m healthy -m worn
    """
    from pfsastore.model.anomaly.explaining import case_of
    from pfsastore.model.classify import comparable_models, log_losses, reader_among

    models = {ref: store.load(ref) for ref in model}
    if len(models) < 2:
        raise OptionError("There is only one model to choose from.", "Give --model for each.")
    first, refs = reader_among(comparable_models(models)), list(models)
    found: list[dict[str, Any]] = []
    for file in files:
        data = inputs.read([file], reading, first)
        for i, losses in enumerate(log_losses(models, data, each=each)):
            row = {"file": str(file)} | ({"case": case_of(data, i)} if each else {})
            named = dict(zip(refs, losses.tolist(), strict=True))
            found.append(row | {"likeliest": refs[losses.argmin()], "log_loss": named})
    if as_json:
        output.print_json(found)
        return
    names = list(found[0])[:-1]
    rows = ([*(row[name] for name in names), *row["log_loss"].values()] for row in found)
    output.table([*names, *refs], rows)


def _records(records: Sequence[Any], names: Iterable[str]) -> None:
    """A table of these fields, without those that no record has."""
    names = [name for name in names if any(getattr(r, name) is not None for r in records)]
    rows = ([_plain(getattr(record, name)) for name in names] for record in records)
    output.table([name.replace("_", " ") for name in names], rows)


def _plain(value: Any) -> Any:
    """A NumPy time as Python's, which prints without needless decimals."""
    return value.item() if hasattr(value, "dtype") else value
