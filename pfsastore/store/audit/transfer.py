"""Histories on their way between stores: as JSON values, or all at once in a backup."""

from collections.abc import Mapping
from typing import Any

from sqlalchemy import Table

from pfsastore import progress
from pfsastore.errors import StoreError, option
from pfsastore.store.audit import histories
from pfsastore.store.audit.checker import Checker
from pfsastore.store.audit.histories import History
from pfsastore.store.db import Database, Session, schema
from pfsastore.store.db.schema import Entry, EventRow, Header, VersionRow
from pfsastore.store.query import listing
from pfsastore.store.registry.editor import Editor
from pfsastore.store.runs import measures, records
from pfsastore.store.runs.records import Record
from pfsastore.store.values import Copied

FORMAT = "pfsastore-history-2"
_FORMAT_1 = "pfsastore-history-1"  # the same, without banks and their layers
_OF_NAME = {"events": schema.events, **schema.REGISTRY}
_OF_RUN = {"versions": schema.versions, **schema.RUN_PARTS}


def read(session: Session, name: str) -> tuple[History, list[Record]]:
    model, history, ids = histories.read(session, name)
    runs: list[Record] = []
    with progress.task("Reading runs", len(ids)) as advance:
        for run in ids:
            runs.append(records.read(session, model, run, *runs[-1:]))
            advance(1)
    return history, runs


def dump(history: History, runs: list[Record]) -> dict[str, Any]:
    def lists(holder: History | Record, parts: Mapping[str, Table]) -> dict[str, Any]:
        return {part: list(map(list, getattr(holder, part))) for part in parts}

    tables = _OF_NAME | _OF_RUN | {"layers": schema.layers}
    return {
        "format": FORMAT,
        **history.entry._replace(archived=bool(history.entry.archived))._asdict(),
        "columns": {part: list(schema.names(table)) for part, table in tables.items()},
        **lists(history, _OF_NAME),
        "runs": [record.header._asdict() | lists(record, _OF_RUN) for record in runs],
        "layers": list(map(list, {d: text for r in runs for d, text in r.layers.items()}.items())),
    }


def parsed(dump: Any) -> tuple[History, list[Record]]:
    """The rows of a dump, once their shapes and types have passed."""
    if not isinstance(dump, Mapping) or dump.get("format") not in (FORMAT, _FORMAT_1):
        raise _refused(f"it is not in the format {FORMAT}, or an earlier one")
    entry = Entry._make(_fields(dump, schema.models))
    events, *registry = (_rows(dump.get(part), table) for part, table in _OF_NAME.items())
    if not events or not isinstance(dump.get("runs"), list):
        raise _refused("it lacks its events or its runs")
    documents = dict(_rows(dump.get("layers", []), schema.layers))
    runs = sorted((_record(run, documents) for run in dump["runs"]), key=lambda r: r.header[0])
    return History(entry, list(map(EventRow._make, events)), *registry), runs


def require_sound(history: History, runs: list[Record]) -> None:
    checker = Checker(history, [record.header.base_number for record in runs])
    with progress.task("Checking runs", len(runs)) as advance:
        for record in runs:
            checker.add(record)
            advance(1)
    if problems := checker.finish():
        raise _refused(str(problems[0]))


def absorb(editor: Editor, history: History, runs: list[Record], confirm_purge: bool) -> Copied:
    session, model, own = editor.session, editor.model, editor.entry
    shared = min(own.last_event, len(history.events))
    last_shared = session.select(schema.events, model_id=model, sequence=shared)
    if last_shared != history.events[:shared][-1:]:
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
        with progress.task("Writing runs", len(new_runs)) as advance:
            for record in new_runs:
                records.write(session, model, record)
                advance(1)
        for part, table in schema.REGISTRY.items():
            session.delete(table, model_id=model)
            session.insert(table, (model,), getattr(history, part))
        editor.entry, editor.events = history.entry, new_events
        editor.finish()
        measures.fill(session, model)
    return _copied(editor, sum(len(record.versions) for record in new_runs))


def backup(source: Database, target: Database, author: str, confirm_purge: bool) -> list[Copied]:
    """Every name as it was at one moment, added to the target in one transaction."""
    copied = []
    with source.snapshot() as past, target.writing(create=True) as session:
        digests = listing.last_digests(past)
        with progress.task("Copying", len(digests)) as advance:
            for name, digest in digests.items():
                editor = Editor(session, name, author, create=True)
                if editor.entry.digest == digest:
                    copied.append(_copied(editor, 0))
                else:
                    require_sound(*(rows := read(past, name)))
                    copied.append(absorb(editor, *rows, confirm_purge))
                advance(1)
    return copied


def _copied(editor: Editor, n_versions: int) -> Copied:
    name, head = editor.entry.name, editor.entry.head
    version = None if head is None else listing.one(editor.session, editor.model, head)
    return Copied(name, n_versions, len(editor.events), version)


def _refused(why: str) -> StoreError:
    return StoreError(
        f"The history cannot be taken in: {why}.",
        "Nothing was changed. Run `verify` where it came from, and export it again.",
    )


def _record(run: Any, documents: dict[str, str]) -> Record:
    header, given = Header._make(_fields(run, schema.runs)), {"banks": [], **run}
    parts: dict[str, Any] = {part: _rows(given.get(part), t) for part, t in _OF_RUN.items()}
    parts["versions"] = list(map(VersionRow._make, parts["versions"]))
    if len(parts["versions"]) != len(header.numbers):
        raise _refused(f"the run from version {header[0]} has too few or too many versions")
    return Record(header, **parts, layers=documents)


def _fields(source: Any, table: Table) -> Any:
    if not isinstance(source, Mapping):
        raise _refused(f"a row of {table} is no object")
    return _rows([list(map(source.get, schema.names(table)))], table)[0]


def _rows(given: Any, table: Table) -> list[Any]:
    rows, fault = histories.typed(table, given)
    if fault:
        raise _refused(fault)
    width = sum(table.c[name].primary_key for name in schema.names(table))
    return sorted(rows, key=lambda row: row[:width])
