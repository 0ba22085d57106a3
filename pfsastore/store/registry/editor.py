"""Changes to a name. Each is made under the name's lock, and logged in the same transaction."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from pfsastore import progress
from pfsastore.errors import StoreError, option
from pfsastore.store.db import Session, fields, schema
from pfsastore.store.db.schema import Entry, EventRow
from pfsastore.store.registry import refs
from pfsastore.store.runs import digests, records
from pfsastore.store.values import UnknownRefError

ENTRY = f"SELECT id, {', '.join(Entry._fields)} FROM pfsa_models WHERE name = :name"
_LOCK = {"sqlite": ENTRY, "postgresql": f"{ENTRY} FOR UPDATE"}
_CREATE = """
    INSERT INTO pfsa_models (name, last_number, last_event, archived, changed, digest)
    VALUES (:name, 0, 0, FALSE, '', '') ON CONFLICT (name) DO NOTHING
"""
_UPDATE = f"UPDATE pfsa_models SET {', '.join(f'{n} = :{n}' for n in Entry._fields[1:])}"


class Editor:
    """One locked name. `finish` writes its new `events` and its `entry`."""

    def __init__(self, session: Session, name: str, author: str, create: bool = False) -> None:
        while not (rows := session.bulk(_LOCK[session.backend], name=name)):
            if create:
                session.run(_CREATE, name=name)
            else:
                refs.model_of(session, name)  # raises, unless another writer has just made it
        self.session, self.author = session, author
        self.model: int = rows[0][0]
        self.entry = Entry._make(rows[0][1:])
        self.events: list[EventRow] = []
        # A slow clock must not put an event before the one that it follows.
        self.time = max(fields.stamp(datetime.now(UTC)), self.entry.changed)

    def log(self, action: str, number: int | None, detail: Any, **changes: Any) -> None:
        """Add an event, which makes these `changes` to the entry."""
        entry = self.entry
        if entry.archived and action not in ("restore", "purge"):
            raise StoreError(f"{entry.name!r} is archived.", "`restore` it first.")
        row = entry.last_event + 1, self.time, self.author, action, number, fields.encode(detail)
        digest = digests.of_event(entry.digest, entry.name, row)
        self.events.append(EventRow(*row, digest))
        self.entry = entry._replace(last_event=row[0], changed=self.time, digest=digest, **changes)

    def place(self, number: int | None = None) -> refs.Place:
        """Where a version of this name is; without a number, its head."""
        return refs.resolve(self.session, refs.Ref(self.entry.name, number))

    def finish(self) -> None:
        if self.events:
            self.session.insert(schema.events, (self.model,), self.events)
            entry = self.entry._asdict() | {"archived": bool(self.entry.archived)}
            self.session.run(f"{_UPDATE} WHERE id = :model", model=self.model, **entry)

    def save(self, record: records.Record) -> int:
        """Write a sealed run, whose result becomes the head. Returns its id."""
        last = record.versions[-1]
        detail = {"first": record.header.first_number, "digest": last.digest}
        self.log("save", last.number, detail, head=last.number, last_number=last.number)
        return records.write(self.session, self.model, record)

    def rollback(self, number: int) -> None:
        if number != self.entry.head:
            self.log("rollback", number, {"from": self.entry.head}, head=number)

    def aliases(self) -> dict[str, int]:
        return dict(self.session.select(schema.aliases, model_id=self.model))

    def alias(self, number: int, alias: str, **facts: Any) -> None:
        before = self.aliases().get(alias)
        if before != number:
            self.log("alias", number, {"alias": alias, "from": before, **facts})
            self.session.delete(schema.aliases, model_id=self.model, alias=alias)
            self.session.insert(schema.aliases, (self.model,), [(alias, number)])

    def unalias(self, alias: str) -> int:
        number = self.aliases().get(alias)
        if number is None:
            raise UnknownRefError(f"{self.entry.name!r} has no alias {alias!r}.", "Check it.")
        self.log("unalias", number, {"alias": alias})
        self.session.delete(schema.aliases, model_id=self.model, alias=alias)
        return number

    def tag(self, number: int, given: Mapping[str, str | None]) -> None:
        own = {"model_id": self.model, "number": number}
        before = {key: value for _, key, value, _ in self.session.select(schema.tags, **own)}
        if changes := {key: value for key, value in given.items() if value != before.get(key)}:
            self.log("tag", number, {"tags": changes})
            for key in changes.keys() & before.keys():
                self.session.delete(schema.tags, **own, tag=key)
            rows = [(number, k, v, fields.amount(v)) for k, v in changes.items() if v is not None]
            self.session.insert(schema.tags, (self.model,), rows)

    def note(self, number: int, note: str | None) -> None:
        self.log("note", number, {"note": note or None})
        self.session.delete(schema.notes, model_id=self.model, number=number)
        self.session.insert(schema.notes, (self.model,), [(number, note)] if note else [])

    def set_archived(self, archived: bool) -> None:
        if archived != self.entry.archived:
            self.log("archive" if archived else "restore", None, {}, archived=archived)

    def purge(self, force: bool) -> None:
        if not force and self.session.select(schema.events, model_id=self.model, action="alias"):
            raise StoreError(
                f"{self.entry.name!r} has had an alias, so something may have relied on it.",
                "`archive` hides it and keeps it. To delete it all the same, add "
                + option("force", True)
                + ".",
            )
        sql = "SELECT COUNT(*) FROM pfsa_versions WHERE model_id = :model"
        count = self.session.value(sql, model=self.model)
        self.log("purge", None, {"versions": count}, head=None, archived=False)
        with progress.task("Purging"):
            records.delete_all(self.session, self.model)
