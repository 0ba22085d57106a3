"""What the pages of a store hold: its search, and each name's history, events and verdict."""

import re
from typing import Any

from pfsastore.store.registry.refs import Ref
from pfsastore.store.store import Store
from pfsastore.store.values import FilterError
from pfsastore.web.branches import if_readable
from pfsastore.web.query import PAGE, Query, View, quoted
from pfsastore.web.stepper import stepper
from pfsastore.web.version_tree import audited_tree, version_tree

_OPERATOR = re.compile(r"[=<>(]|\s(like|in|is)\b", re.IGNORECASE)


def search(store: Store, query: Query) -> View:
    """The versions that pass a filter. Text that is no filter is a ref, or part of a name."""
    written = query.get("q", "")
    scope: Any = {"all_versions": "all" in query, "archived": "archived" in query}
    scope["at"] = query.get("at", "").strip() or None
    wanted, purged = written, []
    try:
        total = store.count(wanted, **scope)
    except FilterError:
        # Archived and purged names count too: whoever types one is looking for it.
        part, scope["archived"] = re.compile(re.escape(written.strip()), re.IGNORECASE), True
        spelt = {name: found[0] for name in store.checkpoint() if (found := part.search(name))}
        purged = sorted(spelt.keys() - store.names(archived=True))[:PAGE]
        if not spelt and _OPERATOR.search(written):
            raise
        wanted = " or ".join(map(_in_name, set(spelt.values())))
        wanted = wanted or _is_ref(store, written.strip(), scope["at"])
        total = store.count(wanted, **scope)
    versions = store.search(wanted, **scope, limit=PAGE, offset=query.rows.start)
    hidden = 0 if total else store.count(wanted, **scope | {"archived": True})
    data = {"filter": written, "versions": versions, "purged": purged, "archived": hidden}
    yield data | query.paged(total)


def _in_name(part: str) -> str:
    """The filter for the names that hold this text."""
    pattern = re.sub("[%_/]", r"/\g<0>", part)
    return f"name like {quoted(f'%{pattern}%')} escape '/'"


def _is_ref(store: Store, ref: str, at: str | None) -> str:
    """The filter for the version that a ref means. Nothing passes it if there is none."""
    found = if_readable(lambda: store.version(ref, at))
    return f"name = {quoted(found.name)} and version = {found.number}" if found else "version < 1"


def model(store: Store, query: Query) -> View:
    """A name's tree and events. Of a purged name only the events are left."""
    name = Ref.of(query.text("name")).name
    window: Any = {"limit": PAGE + 1, "offset": query.rows.start, "newest_first": True}
    runs, events = store.runs(name, **window), store.history(name, **window)
    latest = {
        action: next(iter(store.history(name, action=action, limit=1, newest_first=True)), None)
        for action in ("purge", "archive")
    }
    head = store.version(name) if store.runs(name, limit=1) or not latest["purge"] else None
    data = {"name": name, "head": head, "runs": runs[:PAGE], "events": events[:PAGE]}
    yield data | {"page": query.page, "more": max(len(runs), len(events)) > PAGE, "total": None}

    rollbacks, tags = (store.history(name, action=action) for action in ("rollback", "tag"))
    aliased = store.search(f"name = {quoted(name)} and alias is not null", archived=True)
    marked = [one.number or 0 for one in (*tags, *aliased, head) if one]
    tree = version_tree(
        runs[:PAGE], lambda n: store.version(f"{name}:{n}"), rollbacks[::-1], marked
    )
    moves = [
        event
        for action in ("alias", "unalias")
        for event in store.history(name, action=action, limit=PAGE, newest_first=True)
    ]
    moves.sort(key=lambda event: -event.sequence)
    yield {"tree": tree, "moves": moves[:PAGE], "latest": latest}


def log(store: Store, query: Query) -> View:
    tip = store.version(query.text("ref"))
    versions = store.log(tip, newest_first=True, limit=PAGE, offset=query.rows.start)
    yield {"version": tip, "versions": versions, **query.paged(store.log_length(tip))}


def events(store: Store, query: Query) -> View:
    """Who did what to every name, the newest first."""
    found = store.history(limit=PAGE + 1, offset=query.rows.start, newest_first=True)
    yield {"events": found[:PAGE], "page": query.page, "more": len(found) > PAGE}


def verify(store: Store, query: Query) -> View:
    """The verdict on one name, or without a name on the whole store."""
    if "name" not in query:
        yield {"name": None, "problems": store.verify()}
        return
    audit = store.salvage(query.text("name"))
    yield {"name": audit.name, "problems": audit.problems, "bad": audit.bad}
    yield {"tree": audited_tree(audit)}
    if audit.versions or audit.bad:
        opening = max(audit.versions, key=lambda one: (one.is_head, one.number), default=None)
        yield {"stepper": stepper(store, audit, opening)}


PAGES = search, model, log, events, verify
