"""A history on its way between stores, as JSON values."""

from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import Table, bindparam, delete

from pfsastore.errors import StoreError, option
from pfsastore.store.audit.verification import Checker
from pfsastore.store.db import schema
from pfsastore.store.db.session import Row, Session
from pfsastore.store.query import listing
from pfsastore.store.registry.editor import Editor, Entry
from pfsastore.store.runs import histories, records
from pfsastore.store.runs.histories import History
from pfsastore.store.runs.records import Header, Record, VersionRow
from pfsastore.store.values import Copied

FORMAT = "pfsastore-history-1"
_OF_NAME = {"events": schema.events, **schema.REGISTRY}
_OF_RUN = {"versions": schema.versions, **schema.RUN_PARTS}
_CLEAR = {
    part: delete(table).where(table.c.model_id == bindparam("model"))
    for part, table in schema.REGISTRY.items()
}


def dump(session: Session, name: str) -> dict[str, Any]:
    model, history, run_rows = histories.read(session, name)
    stored = (records.read(session, model, row[0]) for row in run_rows)
    return {
        "format": FORMAT,
        **history.entry._replace(archived=bool(history.entry.archived))._asdict(),
        "columns": {
            part: [column.name for column in schema.content(table)]
            for part, table in (_OF_NAME | _OF_RUN).items()
        },
        **_lists(history, _OF_NAME),
        "runs": [record.header._asdict() | _lists(record, _OF_RUN) for record in stored],
    }


def _lists(holder: History | Record, parts: Mapping[str, Table]) -> dict[str, Any]:
    return {part: list(map(list, getattr(holder, part))) for part in parts}


def checked(dump: Any) -> tuple[History, list[Record]]:
    """The rows of a dump, once their shapes, types, digests and mathematics have all passed."""
    if not isinstance(dump, Mapping) or dump.get("format") != FORMAT:
        raise _refused(f"it is not in the format {FORMAT}")
    entry = Entry._make(_fields(dump, schema.models))
    history = History(entry, **{p: _rows(dump.get(p), t) for p, t in _OF_NAME.items()})
    if not history.events or not isinstance(dump.get("runs"), list):
        raise _refused("it lacks its events or its runs")
    runs = [_record(run) for run in dump["runs"]]
    runs.sort(key=lambda record: record.header.first_number)
    checker = Checker(history, {record.header.base_number for record in runs})
    for record in runs:
        checker.add(record)
    if problems := checker.finish().problems:
        raise _refused(str(problems[0]))
    return history, runs


def absorb(editor: Editor, history: History, runs: list[Record], confirm_purge: bool) -> Copied:
    session, model, own = editor.session, editor.model, editor.entry
    shared = min(own.last_event, len(history.events))
    if shared and listing.event_digest(session, model, shared) != history.events[shared - 1][-1]:
        raise StoreError(
            f"The target has a different history under the name {own.name!r}.",
            "Copy to another store, or load the model and save it as a new run.",
        )
    new_events = history.events[shared:]
    new_runs = [record for record in runs if record.header.first_number > own.last_number]
    if own.head is not None and any(row[3] == "purge" for row in new_events):
        if not confirm_purge:
            raise StoreError(
                f"{own.name!r} was purged at the source, so copying would delete it here too.",
                ("To go ahead, add " + option("confirm_purge", True) + "."),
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
    head = None if editor.entry.head is None else listing.one(session, model, editor.entry.head)
    return Copied(own.name, sum(len(r.versions) for r in new_runs), len(new_events), head)


def _refused(why: str) -> StoreError:
    return StoreError(
        f"The history cannot be taken in: {why}.",
        "Nothing was changed. Run `verify` where it came from, and export it again.",
    )


def _record(run: Any) -> Record:
    header = Header._make(_fields(run, schema.runs))
    parts: dict[str, Any] = {part: _rows(run.get(part), table) for part, table in _OF_RUN.items()}
    parts["versions"] = list(map(VersionRow._make, parts["versions"]))
    return Record(header, **parts)


def _fields(source: Any, table: Table) -> Row:
    if not isinstance(source, Mapping):
        raise _refused(f"a row of {table.name} is no object")
    return _rows([[source.get(column.name) for column in schema.content(table)]], table)[0]


def _rows(given: Any, table: Table) -> list[Row]:
    columns = schema.content(table)
    if not isinstance(given, list) or any(
        not isinstance(row, list) or len(row) != len(columns) for row in given
    ):
        raise _refused(f"the rows of {table.name} are not lists of {len(columns)} values")
    values = [
        _floats(cells) if column.type.python_type is float else cells
        for column, cells in zip(columns, zip(*given, strict=True), strict=False)
    ]
    rows = list(zip(*values, strict=True))
    if fault := histories.misfit(table, rows):
        raise _refused(fault)
    width = sum(column.primary_key for column in columns)
    return sorted(rows, key=lambda row: row[:width])


def _floats(values: Sequence[Any]) -> list[Any]:
    """Many JSON tools write 1.0 as 1."""
    return [float(v) if type(v) is int and abs(v) < 10**308 else v for v in values]
