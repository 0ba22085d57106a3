"""Changes to a name. Each is made under the name's lock, and logged in the same transaction."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any, NamedTuple

from sqlalchemy import bindparam, delete, func, select, text, update

from pfsastore.errors import StoreError, option
from pfsastore.store.db import fields
from pfsastore.store.db.schema import (
    aliases,
    content,
    events,
    models,
    notes,
    rows_of,
    tags,
    versions,
)
from pfsastore.store.db.session import Row, Session
from pfsastore.store.registry import refs
from pfsastore.store.registry.events import as_event
from pfsastore.store.runs import records
from pfsastore.store.runs.digests import event_digest
from pfsastore.store.values import Event, UnknownRefError


class Entry(NamedTuple):
    """A name's row. `changed` and `digest` are the time and digest of its last event."""

    name: str
    head: int | None
    last_number: int
    last_event: int
    archived: bool
    changed: str
    digest: str


ENTRY = select(models.c.id, *content(models)).where(models.c.name == bindparam("name"))
_LOCK = ENTRY.with_for_update()
_CREATE = text(
    "INSERT INTO pfsa_models (name, last_number, last_event, archived, changed, digest) "
    "VALUES (:name, 0, 0, FALSE, '', '') ON CONFLICT (name) DO NOTHING"
)
_UPDATE = (
    update(models)
    .where(models.c.id == bindparam("model"))
    .values({name: bindparam(name) for name in Entry._fields[1:]})
)
_ALIASES = rows_of(aliases, "model")
_TAGS = rows_of(tags, "model").where(tags.c.number == bindparam("number"))
_DELETE_ALIAS, _DELETE_TAG, _DELETE_NOTE = (
    delete(table).where(*[c == bindparam(c.name) for c in table.primary_key])
    for table in (aliases, tags, notes)
)
_HAD_ALIAS = (
    select(events.c.sequence)
    .where(events.c.model_id == bindparam("model"), events.c.action == "alias")
    .limit(1)
)
_N_VERSIONS = select(func.count()).where(versions.c.model_id == bindparam("model"))


class Editor:
    """One locked name. `finish` writes its events and its row."""

    def __init__(self, session: Session, name: str, author: str, create: bool = False) -> None:
        row = session.first(_LOCK, name=name)
        if row is None:
            if create:
                session.run(_CREATE, name=name)
            else:
                refs.model_of(session, name)
            row = session.rows(_LOCK, name=name)[0]
        session.names.add(name)
        self.session, self.author = session, author
        self.model: int = row[0]
        self.entry = Entry._make(row[1:])
        # A slow clock must not put an event before the one that it follows.
        self.time = max(fields.stamp(datetime.now(UTC)), self.entry.changed)
        self._events: list[Row] = []

    def log(self, action: str, number: int | None, detail: Mapping[str, Any]) -> None:
        entry = self.entry
        if entry.archived and action not in ("restore", "purge"):
            raise StoreError(f"{entry.name!r} is archived.", "`restore` it first.")
        row = entry.last_event + 1, self.time, self.author, action, number, fields.encode(detail)
        digest = event_digest(entry.digest, entry.name, row)
        self._events.append((*row, digest))
        self.entry = entry._replace(last_event=row[0], changed=self.time, digest=digest)

    def place(self, number: int | None = None) -> refs.Place:
        """Where a version of this name is; without a number, its head."""
        return refs.resolve(self.session, refs.Ref.of(self.entry.name)._replace(number=number))

    def last_event(self) -> Event:
        return as_event(self.entry.name, *self._events[-1])

    def adopt(self, entry: Entry, new_events: list[Row]) -> None:
        """Take over the events that another store logged, and the row that they lead to."""
        self.entry, self._events = entry, new_events

    def finish(self) -> None:
        if self._events:
            self.session.insert(events, ((self.model, *row) for row in self._events))
            changes = dict(zip(Entry._fields[1:], self.entry[1:], strict=True))
            changes["archived"] = bool(self.entry.archived)
            self.session.run(_UPDATE, model=self.model, **changes)

    def saved(self, record: records.Record) -> refs.Place:
        """Write a sealed run, whose result becomes the head."""
        last = record.versions[-1]
        self.log("save", last.number, {"first": record.header.first_number, "digest": last.digest})
        self.entry = self.entry._replace(head=last.number, last_number=last.number)
        run = records.write(self.session, self.model, record)
        return refs.Place(self.entry.name, self.model, last.number, run, last.step, last.digest)

    def rollback(self, number: int) -> None:
        if number != self.entry.head:
            self.log("rollback", number, {"from": self.entry.head})
            self.entry = self.entry._replace(head=number)

    def aliases(self) -> dict[str, int]:
        return dict(self.session.rows(_ALIASES, model=self.model))

    def alias(self, number: int, alias: str, **facts: Any) -> None:
        before = self.aliases().get(alias)
        if before != number:
            self.log("alias", number, {"alias": alias, "from": before, **facts})
            self.session.run(_DELETE_ALIAS, model_id=self.model, alias=alias)
            self.session.insert(aliases, [(self.model, alias, number)])

    def unalias(self, alias: str) -> int:
        number = self.aliases().get(alias)
        if number is None:
            raise UnknownRefError(f"{self.entry.name!r} has no alias {alias!r}.", "Check it.")
        self.log("unalias", number, {"alias": alias})
        self.session.run(_DELETE_ALIAS, model_id=self.model, alias=alias)
        return number

    def tag(self, number: int, given: Mapping[str, str | None]) -> None:
        before = {
            row[1]: row[2] for row in self.session.rows(_TAGS, model=self.model, number=number)
        }
        changes = {key: value for key, value in given.items() if value != before.get(key)}
        if not changes:
            return
        self.log("tag", number, {"tags": changes})
        for key in changes.keys() & before.keys():
            self.session.run(_DELETE_TAG, model_id=self.model, number=number, tag=key)
        kept = [(key, value) for key, value in changes.items() if value is not None]
        self.session.insert(tags, [(self.model, number, k, v, fields.amount(v)) for k, v in kept])

    def note(self, number: int, note: str | None) -> None:
        self.log("note", number, {"note": note or None})
        self.session.run(_DELETE_NOTE, model_id=self.model, number=number)
        if note:
            self.session.insert(notes, [(self.model, number, note)])

    def set_archived(self, archived: bool) -> None:
        if archived != self.entry.archived:
            self.log("archive" if archived else "restore", None, {})
            self.entry = self.entry._replace(archived=archived)

    def purge(self, force: bool) -> None:
        if not force and self.session.first(_HAD_ALIAS, model=self.model):
            raise StoreError(
                f"{self.entry.name!r} has had an alias, so something may have relied on it.",
                "`archive` hides it and keeps it. To delete it all the same, add "
                + option("force", True)
                + ".",
            )
        count = self.session.rows(_N_VERSIONS, model=self.model)[0][0]
        self.log("purge", None, {"versions": count})
        self.entry = self.entry._replace(head=None, archived=False)
        records.delete_all(self.session, self.model)
