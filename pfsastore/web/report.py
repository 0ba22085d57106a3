"""The audit report: one page that needs no server, network or other file."""

from datetime import UTC, datetime
from typing import Any

from pfsastore import limits
from pfsastore.errors import StoreError
from pfsastore.plot.drawings import machine_drawing
from pfsastore.store.registry.refs import Ref
from pfsastore.store.store import Store
from pfsastore.store.values import Audit, Version
from pfsastore.web.bank_summary import bank_of
from pfsastore.web.branches import if_readable
from pfsastore.web.rendering import render
from pfsastore.web.stepper import STEPS, stepper
from pfsastore.web.summaries import COSTLIEST, likeliest_states, model_facts, symbol_meanings
from pfsastore.web.version_tree import audited_tree, by_run

MAX_STEPS = 100_000  # a web browser cannot list many more
_EVENTS, _STATES = 1000, 100  # rows of a table that someone might still read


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
    return render(
        "report.html",
        audit=audit,
        version=version,
        unreadable=unreadable,
        made=datetime.now(UTC),
        checkpoint=(if_readable(store.checkpoint) or {}).get(audit.name),
        tree=audited_tree(audit, [version.number] if version else []),
        events=audit.events[::-1][:_EVENTS],
        stepper=stepper(store, audit, version, max_steps),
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
    readable = next((one for one in audit.versions if one.number == version.number), None)
    return (readable, None) if readable else (newest, f"{version.ref} is damaged.")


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
        "meanings": symbol_meanings(model),
        "states": likeliest_states(model.machine, 0, _STATES),
        "pieces": model.provenance.pieces,
        "bank": bank_of(model),
        "costliest": sorted(costly, key=lambda one: -(one.cost or 0))[:COSTLIEST],
    }
