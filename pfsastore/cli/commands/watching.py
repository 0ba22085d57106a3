"""The commands that watch data: `anomalies`, `drift`, `unusual` and `classify`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from click import IntRange

import pfsastore as ps
from pfsastore.cli import output
from pfsastore.cli.options.common import Option, store
from pfsastore.cli.options.reading import Reading
from pfsastore.errors import OptionError
from pfsastore.jsonable import jsonable
from pfsastore.text import counted

_SHOWN = 20
_running = Option("--running", "The cases have not ended.")


@Option("--top N", "List the N that stand out most.")
@Option("--explain", "List the costliest transitions of each too.")
@_running
def anomalies(
    model: ps.Model, reading: Reading, alarms: Any, explain: bool, **options: Any
) -> object:
    """List the stretches of data that do not look like a model's training data.

    The worst comes first. A score of 1 is the threshold that was set in learning. For a model of
    traces, each stretch is a case.

    Example:
      pfsastore anomalies pump today.csv
      pfsastore anomalies pump@prod today.csv --top 5 --explain
    """
    found = model.anomalies(reading.read(model), **alarms, **options)
    _records(found, "score kinds case start stop peak start_time stop_time detail")
    if explain:
        rows = [(anomaly.start, *step) for anomaly in found for step in anomaly.transitions]
        headers = ["start", "state", "label", "symbol", "times", "bits", "first at"]
        output.first_rows(headers, rows, everything=True)
    if all(anomaly.score <= alarms["threshold"] for anomaly in found):
        hint = "" if options["top"] else " --top lists the worst anyway."
        output.remark(f"{model.ref} flags nothing.{hint}")
    return found


@Option("--size N", "Cut the data into batches of N samples or traces.")
def drift(model: ps.Model, reading: Reading, size: int | None) -> object:
    """Measure how far each batch of data has moved from a model.

    Each file is a batch, unless --size cuts it. Distances run from 0 to 1: states compares the
    state probabilities, morph what each state emits, and distance both at once. A normal batch of
    that size stays below usual. bank is the same for the members, of which member moved most.

    Example:
      pfsastore drift pump january.csv february.csv march.csv
      pfsastore drift pump year.csv --size 10000
    """
    found = model.drift([reading.read(model, files=[file]) for file in reading.files], size=size)
    distances = "distance usual states morph log_loss bank bank_usual member"
    _records(found, f"batch start stop start_time {distances}")
    return found


@Option("--model ref REF", "Score with this stored model of traces.")
@Option("--top N", "List N cases. Unless told, a table has 20 and JSON all.", type=IntRange(1))
@_running
@Option("--folds N", "The parts that the cases are dealt into.", default=5)
@Option("--seed N", "The seed of that deal.", default=0)
def unusual(
    location: str, at: str | None, reading: Reading, ref: str | None, **options: Any
) -> object:
    """Rank the cases of an event log, most unusual first.

    Each case is scored by a model that was learnt from other cases, so no store is needed. A score
    above 1 is flagged.

    Example:
      pfsastore unusual events.csv --case ticket --column activity
      pfsastore unusual today.log --model tickets --top 50
    """
    top = options.pop("top")
    stored = None if ref is None else store(location).load(ref, at)
    data = reading.read(stored, traces=True)
    found = ps.unusual(data, stored, **options)
    _records(found[: top or _SHOWN], "case score flagged event after position bits length")
    flagged = sum(case.flagged for case in found)
    output.remark(f"Flagged: {flagged:,} of {counted(len(found), 'case')}.")
    return (jsonable(case) | {"flagged": case.flagged} for case in found[:top])


@Option("--model -m refs REF", "A model to choose from. Repeat it.", multiple=True, required=True)
@Option("--each", "Classify each sequence or trace of a file on its own.")
def classify(
    store: ps.Store, refs: list[str], at: str | None, reading: Reading, each: bool
) -> object:
    """Say which of several models is likeliest to have made each file.

    The table gives each model's loss in bits a symbol, with its bank's if it has one; the lowest
    wins. The models must share one symbolizer, so learn the later ones with --like the first.

    Example:
      pfsastore classify monday.csv tuesday.csv -m healthy -m worn
    """
    from pfsastore.model.anomaly.explaining import case_of
    from pfsastore.model.classify import comparable_models, log_losses, reader_among

    models = {ref: store.load(ref, at) for ref in refs}
    if len(models) < 2:
        raise OptionError("There is only one model to choose from.", "Give --model for each.")
    first, refs = reader_among(comparable_models(models)), list(models)
    found: list[dict[str, Any]] = []
    for file in reading.files:
        data = reading.read(first, files=[file])
        for i, losses in enumerate(log_losses(models, data, each=each)):
            row = {"file": str(file)} | ({"case": case_of(data, i)} if each else {})
            named = dict(zip(refs, losses.tolist(), strict=True))
            found.append(row | {"likeliest": refs[losses.argmin()], "log_loss": named})
    rows = ([*cells, *named.values()] for *cells, named in map(dict.values, found))
    output.table([*list(found[0])[:-1], *refs], rows)
    return found


def _records(records: Sequence[Any], fields: str) -> None:
    """A table of these fields, without those that no record has."""
    names = [name for name in fields.split() if any(getattr(r, name) is not None for r in records)]
    rows = ([getattr(record, name) for name in names] for record in records)
    output.table([name.replace("_", " ") for name in names], rows)
