"""The audit report: one page that needs no server, network or other file."""

import base64
import gzip
import json
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from functools import lru_cache
from itertools import islice
from typing import Any

from pfsastore import limits, progress
from pfsastore.errors import PfsaError
from pfsastore.plot.drawings import machine_drawing
from pfsastore.store.store import Store
from pfsastore.store.values import Version
from pfsastore.web.charts import charts
from pfsastore.web.rendering import render
from pfsastore.web.summaries import Change, likeliest_states, model_facts
from pfsastore.web.version_tree import version_tree

STEPS = 2000
MAX_STEPS = 100_000
_BUNDLE = 50  # panels that are compressed together, and that the page unpacks at one time
_RUNS, _EVENTS, _STATES = 300, 1000, 100


def report(store: Store, ref: Any, max_steps: int = STEPS) -> str:
    """The HTML of a version's audit report.

    It steps through at most `max_steps` versions: those that lead to this one, from the latest
    back, and then the newest of the name's others.
    """
    max_steps = limits.whole("max_steps", max_steps, 1, MAX_STEPS)
    version = store.version(ref)
    name = version.name
    line = store.log(version, limit=max_steps, newest_first=True)[::-1]
    newest = store.versions(name, limit=max_steps, newest_first=True)
    chosen = list({one.number: one for one in line + newest}.values())[:max_steps]
    chosen.sort(key=lambda one: one.number)
    runs = store.runs(name, limit=_RUNS + 1, newest_first=True)
    events = store.history(name, limit=_EVENTS + 1, newest_first=True)
    return render(
        "report.html",
        version=version,
        made=datetime.now(UTC),
        problems=store.verify(name),
        checkpoint=store.checkpoint()[name],
        stop_reason=next((run.stop_reason for run in runs if run.last == version.number), None),
        tree=version_tree(store, runs[:_RUNS], events, [version.number]),
        more_runs=len(runs) > _RUNS,
        events=events[:_EVENTS],
        more_events=len(events) > _EVENTS,
        line=[one.number for one in line],
        charts=charts(line, [one.number for one in line]),
        chosen=chosen,
        left_out=len(store.versions(name, limit=1, offset=len(chosen))) > 0,
        panels={"size": _BUNDLE, "bundles": list(_bundles(store, chosen))},
        **_result(store, version),
    )


def _result(store: Store, version: Version) -> dict[str, Any]:
    """A damaged version must still get its report, which is where the damage is shown."""
    try:
        model = store.load(version)
    except PfsaError as error:
        return {"damage": error.message}
    return {
        "named": model_facts(model),
        "picture": machine_drawing(model.machine),
        "states": likeliest_states(model.machine, 0, _STATES),
    }


def _bundles(store: Store, versions: Sequence[Version]) -> Iterator[str]:
    """The panels as gzipped HTML, in which the pictures shrink about tenfold."""
    panels = _panels(store, versions)
    with progress.task("Drawing the steps", len(versions)) as advance:
        while bundle := list(islice(panels, _BUNDLE)):
            yield base64.b64encode(gzip.compress(json.dumps(bundle).encode(), mtime=0)).decode()
            advance(len(bundle))


def _panels(store: Store, versions: Sequence[Version]) -> Iterator[str]:
    """Each run is read once, and each of its machines is built once."""
    for own in _by_run(versions):
        done = 0
        try:
            run = store.load_run(own[0])
            machine = lru_cache(maxsize=2)(run.__getitem__)
            for version in own:
                k = version.step
                before = machine(k - 1) if k else None
                change = Change(run.steps[k], before, machine(k))
                yield render("panel.html", version=version, change=change)
                done += 1
        except PfsaError as error:
            yield from (render("panel.html", version=v, damage=error.message) for v in own[done:])


def _by_run(versions: Sequence[Version]) -> list[list[Version]]:
    """Within a run, the step rises with the number. A continuation's steps begin again at 1."""
    runs: list[list[Version]] = []
    for previous, version in zip([None, *versions], versions, strict=False):
        follows = previous and (previous.number, previous.step) == (
            version.parent,
            version.step - 1,
        )
        if not follows or version.step == 1:
            runs.append([])
        runs[-1].append(version)
    return runs
