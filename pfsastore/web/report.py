"""The audit report: one page that needs no server, network or other file."""

import base64
import gzip
import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from functools import lru_cache, partial
from itertools import islice
from typing import Any

from pfsastore import limits, progress
from pfsastore.errors import StoreError
from pfsastore.plot.close_ups import Snapshot
from pfsastore.plot.drawings import machine_drawing
from pfsastore.store import salvage
from pfsastore.store.registry.refs import Ref
from pfsastore.store.salvage import Audit, well_formed
from pfsastore.store.store import Store
from pfsastore.store.values import Version
from pfsastore.web.bank_summary import bank_of
from pfsastore.web.branches import Branches, if_readable
from pfsastore.web.charts import charts
from pfsastore.web.rendering import macros, render
from pfsastore.web.summaries import Change, likeliest_states, model_facts
from pfsastore.web.version_tree import audited_tree, by_run

STEPS = 2000  # a few megabytes
MAX_STEPS = 100_000  # a web browser cannot list many more
_BUNDLE = 50  # panels that are compressed together, and that the page unpacks at one time
_EVENTS, _STATES, _COSTLIEST = 1000, 100, 5  # rows of a table that someone might still read


def report(store: Store, ref: Any, max_steps: int = STEPS) -> str:
    """The HTML of a version's audit report. A damaged history gets one too, which says where.

    - `store`: The store that holds the version.
    - `ref`: The version.
    - `max_steps`: The most versions to step through: those that lead to this one, from the latest
      back, and then the newest of the name's others.
    """
    max_steps = limits.whole("max_steps", max_steps, 1, MAX_STEPS)
    audit = salvage.audit(store, Ref.of(ref).name)
    known = {one.number: one for one in audit.versions}
    version, unreadable = _subject(store, ref, audit)
    line = _line(known, version, max_steps)
    newest = sorted({*known, *audit.bad}, reverse=True)
    chosen = sorted(list(dict.fromkeys([*(one.number for one in line), *newest]))[:max_steps])
    panels = _Panels(store, audit).of(chosen)
    return render(
        "report.html",
        audit=audit,
        version=version,
        unreadable=unreadable,
        made=datetime.now(UTC),
        checkpoint=(if_readable(store.checkpoint) or {}).get(audit.name),
        tree=audited_tree(audit, [version.number] if version else []),
        events=audit.events[::-1][:_EVENTS],
        line=[one.number for one in line],
        charts=charts(line, [one.number for one in line]),
        chosen={number: known.get(number) for number in chosen},
        left_out=len(newest) > len(chosen),
        panels={"size": _BUNDLE, "bundles": list(_bundles(panels, len(chosen)))},
        result=version and if_readable(lambda: _result(store, version, audit)),
    )


def _subject(store: Store, ref: Any, audit: Audit) -> tuple[Version | None, str | None]:
    """The version asked for. If damage hides it: the newest that can be read, and the reason."""
    newest = audit.versions[-1] if audit.versions else None
    try:
        version = store.version(ref)
    except StoreError as error:
        if not audit.problems:
            raise
        return newest, error.message
    return (version, None) if well_formed([version]) else (newest, f"{version.ref} is damaged.")


def _line(known: Mapping[int, Version], version: Version | None, most: int) -> list[Version]:
    """The latest versions on the way to this one, oldest first."""
    line: list[Version] = []
    while version and len(line) < most and (not line or version.number < line[-1].number):
        line.append(version)
        version = known.get(version.parent or 0)
    return line[::-1]


def _result(store: Store, version: Version, audit: Audit) -> dict[str, Any] | None:
    if version.number in audit.bad:
        return None
    model = store.load(version)
    runs = if_readable(lambda: store.runs(version.name)) or ()
    own = next((run for run in by_run(audit.versions) if run[-1].number >= version.number), [])
    stopped = next((run.stop_reason for run in runs if run.last == version.number), None)
    sound = [one for one in own if one.number not in audit.bad and one.parent not in audit.bad]
    costly = [one for one in sound if one.op == "merge"]
    return {
        "named": model_facts(model) | {"Stopped": stopped},
        "picture": machine_drawing(model.machine),
        "states": likeliest_states(model.machine, 0, _STATES),
        "pieces": model.provenance.pieces,
        "bank": bank_of(model),
        "costliest": sorted(costly, key=lambda one: -(one.cost or 0))[:_COSTLIEST],
    }


def _bundles(panels: Iterator[str], total: int) -> Iterator[str]:
    """The panels as gzipped HTML, in which the pictures shrink about tenfold."""
    with progress.task("Drawing the steps", total) as advance:
        while bundle := list(islice(panels, _BUNDLE)):
            packed = gzip.compress(json.dumps(bundle, ensure_ascii=False).encode(), 4, mtime=0)
            yield base64.b64encode(packed).decode()
            advance(len(bundle))


class _Panels:
    """The HTML of each step. A sound run is read once."""

    def __init__(self, store: Store, audit: Audit) -> None:
        self._store, self._audit = store, audit
        self._branches = Branches(store, audit.name, audit.events[::-1])
        self._children = defaultdict(list)
        for version in audit.versions:
            self._children[version.parent].append(version.number)
        self._stored = lru_cache(maxsize=2)(self._load)
        self._macros = macros("panel.html")

    def of(self, numbers: Sequence[int]) -> Iterator[str]:
        runs = {one.number: (one, own) for own in by_run(self._audit.versions) for one in own}
        current = None
        for number in numbers:
            if number not in runs:
                yield self._macros.lost(self._audit.name, number, self._audit.bad[number])
                continue
            version, own = runs[number]
            if own is not current:
                current, change = own, self._changes(own)
                provenance = self._macros.run_provenance(version)
            yield self._macros.panel(
                version,
                None if number in self._audit.bad else if_readable(partial(change, version)),
                self._audit.bad.get(number),
                self._branches.standing(number),
                self._children[number],
                provenance,
            )

    def _changes(self, own: Sequence[Version]) -> Callable[[Version], Change]:
        if self._audit.problems or len(own) == 1:
            return self._stored_change
        run = self._store.load_run(own[0])

        @lru_cache(maxsize=2)
        def after(k: int) -> Snapshot:
            return Snapshot(run.ledger, k, run.steps[k].entropy_rate)

        def change(version: Version) -> Change:
            k = version.step
            return Change(run.steps[k], after(k - 1) if k else None, after(k))

        return change

    def _stored_change(self, version: Version) -> Change:
        parent = version.parent
        sound = parent is not None and parent not in self._audit.bad
        before = if_readable(lambda: self._stored(parent)) if sound else None
        return Change.of(
            version, self._store.classes(version), before, self._stored(version.number)
        )

    def _load(self, number: int) -> Snapshot:
        return Snapshot.of(self._store.load(f"{self._audit.name}:{number}").machine)
