"""A history to step through, with a panel for each version: a picture, or what is wrong with it."""

import base64
import gzip
import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache, partial
from itertools import islice
from typing import Any, NamedTuple

from pfsastore import progress
from pfsastore.plot.close_ups import Snapshot
from pfsastore.store.store import Store
from pfsastore.store.values import Audit, Version
from pfsastore.web.branches import Branches, if_readable
from pfsastore.web.charts import Chart, charts
from pfsastore.web.rendering import macros
from pfsastore.web.summaries import Change
from pfsastore.web.version_tree import by_run

STEPS = 2000  # a few megabytes
_BUNDLE = 50  # panels that are compressed together, and that the page unpacks at one time


class Stepper(NamedTuple):
    versions: dict[int, Version | None]
    """Those that are listed, by number. None is one that cannot be read."""
    bad: Mapping[int, str]
    left_out: int
    line: list[int]
    """The numbers on the way to the version that it opens at, which `charts` show."""
    charts: list[Chart]
    panels: dict[str, Any]


def stepper(store: Store, audit: Audit, version: Version | None, most: int = STEPS) -> Stepper:
    """At most `most` versions: those that lead to `version`, and then the newest of the others."""
    known = {one.number: one for one in audit.versions}
    line = _line(known, version, most)
    numbers = [one.number for one in line]
    newest = sorted({*known, *audit.bad}, reverse=True)
    chosen = sorted(list(dict.fromkeys([*numbers, *newest]))[:most])
    bundles = list(_bundles(_Panels(store, audit).of(chosen), len(chosen)))
    return Stepper(
        versions={number: known.get(number) for number in chosen},
        bad=audit.bad,
        left_out=len(newest) - len(chosen),
        line=numbers,
        charts=charts(line, numbers),
        panels={"size": _BUNDLE, "bundles": bundles},
    )


def _line(known: Mapping[int, Version], version: Version | None, most: int) -> list[Version]:
    """The latest versions on the way to this one, oldest first."""
    line: list[Version] = []
    while version and len(line) < most and (not line or version.number < line[-1].number):
        line.append(version)
        version = known.get(version.parent or 0)
    return line[::-1]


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
        self._macros = macros("stepper.html")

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
        sound = self._audit.bad.keys().isdisjoint([own[0].parent, *(one.number for one in own)])
        run = if_readable(lambda: self._store.load_run(own[0])) if sound and own[1:] else None
        if run is None:
            return self._stored_change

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
