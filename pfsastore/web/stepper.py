"""A history to step through, with a panel for each version: a picture, or what is wrong with it."""

import base64
import gzip
import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import islice
from typing import Any

from pfsastore import progress
from pfsastore.lineage.step import Classes, Step
from pfsastore.plot.close_ups import Snapshot, close_up
from pfsastore.plot.drawings import machine_drawing, step_groups
from pfsastore.plot.layout import Drawing
from pfsastore.store.store import Store
from pfsastore.store.values import Audit, Version
from pfsastore.web.branches import Branches, if_readable
from pfsastore.web.rendering import environment
from pfsastore.web.version_tree import by_run

STEPS = 2000  # a few megabytes
_BUNDLE = 50  # panels that are compressed together, and that the page unpacks at one time


class Change:
    """One step, with the machine and its picture on each side of it. There is none before a root,
    nor where the version before is damaged."""

    def __init__(
        self, version: Version, classes: Classes, before: Snapshot | None, after: Snapshot
    ) -> None:
        step = Step(version.op, version.reason, classes, after.n_states, after.entropy_rate, {})
        self.before, self.after = before, after
        self.classes = step.replacements() if before else []
        self.pictures: tuple[Drawing | None, Drawing]
        if step.op == "init":
            self.pictures = None, machine_drawing(after.machine, frame=(900, 900))
        elif not classes:
            self.pictures = before.overview if before else None, after.overview
        else:
            old, new = step_groups(step)
            self.pictures = close_up(before, old) if before else None, close_up(after, new)


def stepper(store: Store, audit: Audit, version: Version | None, most: int = STEPS) -> Any:
    """At most `most` versions: the `line` that leads to `version`, and then the newest others."""
    known = {one.number: one for one in audit.versions}
    line: list[Version] = []
    while version and len(line) < most and (not line or version.number < line[-1].number):
        line.append(version)
        version = known.get(version.parent or 0)
    newest = sorted({*known, *audit.bad}, reverse=True)
    chosen = sorted(list(dict.fromkeys([*(one.number for one in line), *newest]))[:most])
    panels, bundles = _panels(store, audit, chosen), []
    with progress.task("Drawing the steps", len(chosen)) as advance:
        while bundle := list(islice(panels, _BUNDLE)):  # gzip shrinks pictures about tenfold
            packed = gzip.compress(json.dumps(bundle, ensure_ascii=False).encode(), 4, mtime=0)
            bundles.append(base64.b64encode(packed).decode())
            advance(len(bundle))
    return {
        "versions": {number: known.get(number) for number in chosen},
        "bad": audit.bad,
        "left_out": len(newest) - len(chosen),
        "line": line[::-1],
        "panels": {"size": _BUNDLE, "bundles": bundles},
    }


def _panels(store: Store, audit: Audit, numbers: Sequence[int]) -> Iterator[str]:
    """The HTML of each step."""
    macros, branches = environment().globals, Branches(store, audit.name, audit.events[::-1])
    children = defaultdict(list)
    for version in audit.versions:
        children[version.parent].append(version.number)
    runs = {one.number: (one, own) for own in by_run(audit.versions) for one in own}
    stored = lru_cache(2)(lambda number: Snapshot.of(store.load(f"{audit.name}:{number}").machine))
    current = None
    for number in numbers:
        damage = audit.bad.get(number)
        if number not in runs:
            yield macros["lost_panel"](audit.name, number, damage)
            continue
        version, own = runs[number]
        if own is not current:
            current, change = own, _changes(store, audit, own, stored)
            provenance = macros["run_provenance"](version)
        drawn = None if damage else if_readable(partial(change, version))
        standing = branches.standing(number)
        yield macros["panel"](version, drawn, damage, standing, children[number], provenance)


def _changes(
    store: Store, audit: Audit, own: Sequence[Version], stored: Callable[[int], Snapshot]
) -> Callable[[Version], Change]:
    """A sound run is read once. Of a damaged one, each sound version is loaded alone."""
    sound = audit.bad.keys().isdisjoint([own[0].parent, *(one.number for one in own)])
    run = if_readable(lambda: store.load_run(own[0])) if sound and own[1:] else None

    @lru_cache(2)
    def after(k: int) -> Snapshot:
        assert run is not None
        return Snapshot(run.ledger, k, run.steps[k].entropy_rate)

    def change(version: Version) -> Change:
        k, parent = version.step, version.parent
        if run is not None:
            return Change(version, run.steps[k].classes, after(k - 1) if k else None, after(k))
        before = (
            if_readable(partial(stored, parent)) if parent and parent not in audit.bad else None
        )
        return Change(version, store.classes(version), before, stored(version.number))

    return change
