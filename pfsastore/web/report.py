"""The audit report: one page that needs no server, network or other file."""

from datetime import UTC, datetime
from typing import Any

from pfsastore import limits
from pfsastore.errors import StoreError
from pfsastore.store.registry.refs import Ref
from pfsastore.store.store import Store
from pfsastore.store.values import Audit, Version
from pfsastore.web.branches import if_readable
from pfsastore.web.rendering import render
from pfsastore.web.stepper import STEPS, stepper
from pfsastore.web.summaries import COSTLIEST
from pfsastore.web.version_tree import audited_tree, by_run

MAX_STEPS = 100_000  # a web browser cannot list many more


def report(store: Store, ref: Any, max_steps: int = STEPS) -> str:
    """The HTML of a version's audit report. A damaged history gets one too, which says where.

    - `store`: The store that holds the version.
    - `ref`: The version.
    - `max_steps`: The most versions to step through: those that lead to this one, from the latest
      back, and then the newest of the name's others.
    """
    max_steps = limits.whole("max_steps", max_steps, 1, MAX_STEPS)
    audit = store.salvage(Ref.of(ref).name)
    version, unreadable = _subject(store, ref, audit)
    sound = version and version.number not in audit.bad
    return render(
        "report.html",
        audit=audit,
        version=version,
        unreadable=unreadable,
        made=datetime.now(UTC),
        checkpoint=(if_readable(store.checkpoint) or {}).get(audit.name),
        tree=audited_tree(audit, [version.number] if version else []),
        stepper=stepper(store, audit, version, max_steps),
        model=sound and if_readable(lambda: store.load(version)),
        **_of_run(store, version, audit) if version else {},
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
    readable = next((one for one in audit.versions if one.number == version.number), None)
    return (readable, None) if readable else (newest, f"{version.ref} is damaged.")


def _of_run(store: Store, version: Version, audit: Audit) -> dict[str, Any]:
    runs = if_readable(lambda: store.runs(version.name)) or ()
    own = next((run for run in by_run(audit.versions) if run[-1].number >= version.number), [])
    merges = [
        v for v in own if v.op == "merge" and audit.bad.keys().isdisjoint([v.number, v.parent])
    ]
    return {
        "stopped": next((run.stop_reason for run in runs if run.last == version.number), None),
        "costliest": sorted(merges, key=lambda one: -(one.cost or 0))[:COSTLIEST],
    }
