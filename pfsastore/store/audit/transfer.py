"""Histories on their way between stores: as JSON values, or all at once in a backup."""

from collections.abc import Mapping
from typing import Any

from sqlalchemy import Table, bindparam, delete

from pfsastore import progress
from pfsastore.errors import StoreError, option
from pfsastore.store.audit import histories
from pfsastore.store.audit.checker import Checker
from pfsastore.store.audit.histories import History
from pfsastore.store.db import schema
from pfsastore.store.db.database import Database
from pfsastore.store.db.session import Session, named
from pfsastore.store.query import listing
from pfsastore.store.registry.editor import Editor, Entry
from pfsastore.store.runs import measures, members, records
from pfsastore.store.runs.records import Header, Record, VersionRow
from pfsastore.store.values import Copied

FORMAT = "pfsastore-history-2"
_FORMAT_1 = "pfsastore-history-1"  # the same, without banks and their members
_OF_NAME = {"events": schema.events, **schema.REGISTRY}
_OF_RUN = {"versions": schema.versions, **schema.RUN_PARTS}
_CLEAR = {
    part: delete(table).where(table.c.model_id == bindparam("model"))
    for part, table in schema.REGISTRY.items()
}


def dump(session: Session, name: str) -> dict[str, Any]:
    history, runs, documents = _read(session, name)
    tables = _OF_NAME | _OF_RUN | {"members": schema.members}
    return {
        "format": FORMAT,
        **history.entry._replace(archived=bool(history.entry.archived))._asdict(),
        "columns": {part: list(_names(table)) for part, table in tables.items()},
        **_lists(history, _OF_NAME),
        "runs": [record.header._asdict() | _lists(record, _OF_RUN) for record in runs],
        "members": list(map(list, sorted(documents.items()))),
    }


def checked(dump: Any) -> tuple[History, list[Record]]:
    """The rows of a dump, once their shapes, types, digests and mathematics have all passed."""
    if not isinstance(dump, Mapping) or dump.get("format") not in (FORMAT, _FORMAT_1):
        raise _refused(f"it is not in the format {FORMAT}, or an earlier one")
    entry = Entry._make(_fields(dump, schema.models))
    parts = {p: named(_names(table), _rows(dump.get(p), table)) for p, table in _OF_NAME.items()}
    history = History(entry, **parts)
    if not history.events or not isinstance(dump.get("runs"), list):
        raise _refused("it lacks its events or its runs")
    runs = sorted(map(_record, dump["runs"]), key=lambda record: record.header.first_number)
    return history, _verified(history, runs, dict(_rows(dump.get("members", []), schema.members)))


def absorb(editor: Editor, history: History, runs: list[Record], confirm_purge: bool) -> Copied:
    session, model, own = editor.session, editor.model, editor.entry
    shared = min(own.last_event, len(history.events))
    if shared and listing.event_digest(session, model, shared) != history.events[shared - 1].digest:
        raise StoreError(
            f"The target has a different history under the name {own.name!r}.",
            "Copy to another store, or load the model and save it as a new run.",
        )
    new_events = history.events[shared:]
    new_runs = [record for record in runs if record.header.first_number > own.last_number]
    if own.head is not None and any(row.action == "purge" for row in new_events):
        if not confirm_purge:
            raise StoreError(
                f"{own.name!r} was purged at the source, so copying would delete it here too.",
                "To go ahead, add " + option("confirm_purge", True) + ".",
            )
        records.delete_all(session, model)
    if new_events:
        for record in new_runs:
            records.write(session, model, record)
        for part, table in schema.REGISTRY.items():
            session.run(_CLEAR[part], model=model)
            session.insert(table, [(model, *row) for row in getattr(history, part)])
        editor.adopt(history.entry, new_events)
        editor.finish()
        measures.fill(session, model)
    return _copied(editor, sum(len(record.versions) for record in new_runs), len(new_events))


def backup(source: Database, target: Database, author: str, confirm_purge: bool) -> list[Copied]:
    """Every name as it was at one moment, added to the target in one transaction."""
    copied = []
    with source.snapshot() as past, target.writing(create=True) as session:
        digests = listing.last_digests(past)
        with progress.task("Copying", len(digests)) as advance:
            for name, digest in digests.items():
                editor = Editor(session, name, author, create=True)
                if editor.entry.digest == digest:
                    copied.append(_copied(editor, 0, 0))
                else:
                    history, runs, documents = _read(past, name)
                    runs = _verified(history, runs, documents)
                    copied.append(absorb(editor, history, runs, confirm_purge))
                advance(1)
    return copied


def _read(session: Session, name: str) -> tuple[History, list[Record], dict[str, str]]:
    model, history, run_rows = histories.read(session, name)
    runs = [records.read(session, model, run.id) for run in run_rows]
    return history, runs, members.read_all(session, model)


def _verified(history: History, runs: list[Record], documents: dict[str, str]) -> list[Record]:
    """The runs with their members, ready to be written."""
    bases = {record.header.base_number for record in runs}
    checker = Checker(history, bases, lambda digest: (documents.get(digest), None))
    for record in runs:
        checker.add(record)
    if problems := checker.finish().problems:
        raise _refused(str(problems[0]))
    return [record._replace(members=documents) for record in runs]


def _copied(editor: Editor, n_versions: int, n_events: int) -> Copied:
    name, head = editor.entry.name, editor.entry.head
    version = None if head is None else listing.one(editor.session, editor.model, head)
    return Copied(name, n_versions, n_events, version)


def _refused(why: str) -> StoreError:
    return StoreError(
        f"The history cannot be taken in: {why}.",
        "Nothing was changed. Run `verify` where it came from, and export it again.",
    )


def _names(table: Table) -> tuple[str, ...]:
    return tuple(column.name for column in schema.content(table))


def _lists(holder: History | Record, parts: Mapping[str, Table]) -> dict[str, Any]:
    return {part: list(map(list, getattr(holder, part))) for part in parts}


def _record(run: Any) -> Record:
    header = Header._make(_fields(run, schema.runs))
    given = {"banks": [], **run}
    parts: dict[str, Any] = {part: _rows(given.get(part), t) for part, t in _OF_RUN.items()}
    parts["versions"] = list(map(VersionRow._make, parts["versions"]))
    if len(parts["versions"]) != len(header.numbers):
        raise _refused(
            f"the run from version {header.first_number} has too few or too many versions"
        )
    return Record(header, **parts)


def _fields(source: Any, table: Table) -> Any:
    if not isinstance(source, Mapping):
        raise _refused(f"a row of {table.name} is no object")
    return _rows([list(map(source.get, _names(table)))], table)[0]


def _rows(given: Any, table: Table) -> list[Any]:
    rows, fault = histories.typed(table, given)
    if fault:
        raise _refused(fault)
    width = sum(column.primary_key for column in schema.content(table))
    return sorted(rows, key=lambda row: row[:width])
