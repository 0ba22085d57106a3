"""`ps.open`, and everything that changes a store."""

from __future__ import annotations

import getpass
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from sqlalchemy import URL

from pfsastore import limits, progress
from pfsastore.errors import StoreError, option
from pfsastore.store import audit, runs
from pfsastore.store.db import Database, Session, fields
from pfsastore.store.db.address import Address
from pfsastore.store.query import listing
from pfsastore.store.reader import Reader, When, stamp_of
from pfsastore.store.registry import events, refs
from pfsastore.store.registry.editor import Editor
from pfsastore.store.registry.refs import Place, Ref
from pfsastore.store.values import Copied, Event, Promotion, Reproduction, Rollback, Version

if TYPE_CHECKING:
    from pfsastore.lineage.run import Run
    from pfsastore.store.runs.records import Record

Where = str | os.PathLike[str] | URL | None
Begin = Callable[[Session, Place], Callable[[], "Run"]]
"""Reads what it needs of a head, and returns the work that needs no transaction."""


class Store(Reader):
    """Models with their whole history, in SQLite or PostgreSQL.

    Threads and forked workers can share one, and it can be pickled for other processes. A `ref` is
    text such as `pump`, `pump:7`, `pump@prod`, `pump~2` or `pump^1`, or a version or loaded model.
    `at` reads a ref as of a past time, which must have its zone.
    """

    def __init__(
        self,
        where: Where | Address = None,
        *,
        read_only: bool = False,
        author: str | None = None,
        timeout: float = 120.0,
    ) -> None:
        address = where if isinstance(where, Address) else Address.of(where)
        self.author = fields.word("The author", _user() if author is None else author)
        timeout = limits.real("timeout", timeout, 0, 86_400)
        self._database = Database(address, read_only, timeout)

    @property
    def url(self) -> str:
        """Where the store is, without any password."""
        return str(self._database.address)

    def save(
        self,
        name: str,
        run: Any,
        *,
        tags: Mapping[str, Any] | None = None,
        note: str | None = None,
        key: str | None = None,
        branch: bool = False,
    ) -> Version:
        """Store every step of a `run`, or a bare model or machine, and return the last version.

        A run that began from a version of this `name` continues it, and any other is a new root.
        If it was loaded as the head, and the head has gained data since, the save is refused unless
        `branch`. The last version gets the `tags` and the `note`. A save with the `key` of an
        earlier one stores nothing, and returns that one's result.
        """
        from pfsastore.lineage.run import Run

        name, run = fields.name("The name", name), Run.of(run)
        annotations = _annotations(tags, note)
        with progress.task("Saving"):
            record = runs.packing.pack(run, key)
            with self._editing(name, create=True) as editor:
                return _saved(editor, run, record, *annotations, branch)

    def update(
        self,
        name: str,
        data: Any,
        key: str | None = None,
        *,
        new_classes: bool = False,
        tags: Mapping[str, Any] | None = None,
        note: str | None = None,
    ) -> Version:
        """Add `data` to the counts of the head of `name`, and return the new head.

        Other writers can do the same at once, and all their data is kept. `key`, `tags` and `note`
        are as in `save`, and `new_classes` as in `ps.update`.
        """
        from pfsastore.learning.update import update

        data = _rereadable(data)

        def updated(session: Session, head: Place) -> Callable[[], Run]:
            model = runs.loading.load(session, head)
            # The pieces that a run lists can be added to without reading the earlier ones.
            if head.step == 0 or "pieces" not in model.provenance.details:
                model = runs.pieces.completed(session, model)
            return partial(update, model, data, new_classes=new_classes)

        return self._continue(fields.name("The name", name), updated, tags, note, key)

    def revert(
        self,
        ref: Any,
        data: Any = None,
        *,
        tags: Mapping[str, Any] | None = None,
        note: str | None = None,
    ) -> Version:
        """Undo the merge or split `ref` at the head, keep the later steps, and return the new head.

        Its reason names the later steps that had to go with it, as does `facts["dropped"]`. If
        counts were added since, `data` must give that data: as values, a path, or a list of either.
        `tags` and `note` are as in `save`.
        """
        step, supply = self.version(ref), partial(audit.reverting.supplied, _rereadable(data))

        def reverted(session: Session, head: Place) -> Callable[[], Run]:
            with progress.task("Reverting"):
                run = audit.reverting.reverted(session, head, step.number, supply)
            return lambda: run

        return self._continue(step.name, reverted, tags, note, None)

    def rollback(self, ref: Any, at: When = None) -> Rollback:
        """Move the head to `ref`, as it was `at` a time. Nothing is deleted, and no alias moves."""
        with self._changing(ref, at) as (editor, number):
            previous = editor.entry.head or number
            editor.rollback(number)
            left = {alias: n for alias, n in editor.aliases().items() if n > number}
            return Rollback(_finished(editor, number), previous, left)

    def alias(self, ref: Any, alias: str, at: When = None) -> Version:
        """Point an `alias` at `ref`, as it was `at` a time, moving the alias if need be."""
        alias = fields.name("The alias", alias)
        with self._changing(ref, at) as (editor, number):
            editor.alias(number, alias)
            return _finished(editor, number)

    def promote(self, ref: Any, alias: str, data: Any, confidence: float = 0.95) -> Promotion:
        """Move an `alias` to `ref` only if that predicts held-out `data` better than its holder.

        The whole interval of the gain, at this `confidence`, must be above zero. If the alias moves
        meanwhile, the test is made again against its new holder. `data` may be a file's path.
        """
        from pfsastore.model.gain import checked_confidence

        alias, confidence = fields.name("The alias", alias), checked_confidence(confidence)
        challenger = self.load(ref)
        data = audit.promotion.held_out(_rereadable(data), challenger)
        while True:
            holder = self.load(f"{Ref.of(challenger).name}@{alias}")
            promoted, evidence = audit.promotion.tested(challenger, holder, data, confidence)
            if promoted:
                with self._changing(challenger) as (editor, number):
                    if editor.aliases().get(alias) != Ref.of(holder).number:
                        continue
                    editor.alias(number, alias, evidence=evidence)
                    editor.finish()
            test = evidence["gain"], tuple(evidence["interval"]), confidence, evidence["symbols"]
            return Promotion(promoted, *test, self.version(challenger), self.version(holder))

    def reproduce(self, ref: Any, *data: Any, at: When = None) -> Reproduction:
        """Redo every run behind `ref`, as it was `at` a time, and compare them step by step.

        `data` are the pieces that the runs were given, or their files' paths, in any order.
        """
        with self._diagnosing():
            return audit.reproduction.reproduce(self._database, self.load(ref, at), data)

    def unalias(self, name: str, alias: str) -> Version:
        """Remove an `alias` from a `name`, and return the version that had it."""
        alias = fields.name("The alias", alias)
        with self._changing(Ref.of(name).name) as (editor, _):
            return _finished(editor, editor.unalias(alias))

    def tag(self, ref: Any, tags: Mapping[str, Any], at: When = None) -> Version:
        """Set `tags` on `ref`, as it was `at` a time. Values are kept as text; None removes one."""
        changes = fields.tags(tags)
        with self._changing(ref, at) as (editor, number):
            editor.tag(number, changes)
            return _finished(editor, number)

    def note(self, ref: Any, note: str | None, at: When = None) -> Version:
        """Replace the `note` on `ref`, as it was `at` a time. None removes it."""
        note = _note(note)
        with self._changing(ref, at) as (editor, number):
            editor.note(number, note)
            return _finished(editor, number)

    def archive(self, name: str) -> Version:
        """Hide a `name` from searches and freeze it. It can still be loaded. Returns its head."""
        return self._set_archived(name, True)

    def restore(self, name: str) -> Version:
        """Undo `archive` for a `name`."""
        return self._set_archived(name, False)

    def purge(self, name: str, *, confirm: str | None = None, force: bool = False) -> Event:
        """Delete all of a `name`'s versions for good. `confirm` must repeat the name.

        A model that ever had an alias also needs `force`. The name's events and counter stay.
        """
        name = fields.name("The name", name)
        if confirm != name:
            raise StoreError(
                f"Purging deletes every version of {name!r} for good.",
                "To go ahead, repeat the name as "
                + option("confirm")
                + ". `archive` hides a model and keeps it.",
            )
        with self._changing(name) as (editor, _):
            editor.purge(force)
            editor.finish()
            return events.as_event(name, *editor.events[-1])

    def absorb(self, dump: Any, *, confirm_purge: bool = False) -> Copied:
        """Verify a `dump`, and add what this store lacks of it. A diverged history is refused.

        If the dump has a purge that would delete versions here, it needs `confirm_purge`.
        """
        return self._absorb(*audit.transfer.parsed(dump), confirm_purge)

    def copy(self, name: str, target: Store | Where, *, confirm_purge: bool = False) -> Copied:
        """Copy a `name` to `target`, a store or its address, with its whole history and digests.

        It is safe to repeat. A purge that would delete versions there needs `confirm_purge`.
        """
        with self._of(fields.name("The name", name)) as (session, _):
            rows = audit.transfer.read(session, name)
        with _opened(target) as other:
            return other._absorb(*rows, confirm_purge)

    def backup(self, target: Store | Where, *, confirm_purge: bool = False) -> list[Copied]:
        """Copy every name to `target`, a store or its address, as they all were at one moment.

        Others can go on writing here. The target takes all of it or nothing, and a repeat adds only
        what is new. A purge that would delete versions there needs `confirm_purge`.
        """
        with _opened(target) as other:
            databases = self._database, other._database
            return audit.transfer.backup(*databases, other.author, confirm_purge)

    def upgrade(self) -> tuple[str | None, str]:
        """Bring the schema up to date, or create it. Returns the formats before and after."""
        before, after = self._database.upgrade()
        if before not in (None, after):
            with self._database.writing() as session:
                runs.measures.fill(session)
        return before, after

    def close(self) -> None:
        self._database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Store {self.url}>"

    def __reduce__(self) -> tuple[Any, ...]:
        base = self._database
        if base.address == Address():
            raise StoreError("A store in memory cannot go to another process.", "Use a file.")
        options = {"read_only": base.read_only, "author": self.author, "timeout": base.timeout}
        return partial(Store, **options), (base.address,)  # type: ignore[arg-type]

    def _absorb(self, history: Any, records: list[Record], confirm_purge: bool) -> Copied:
        audit.transfer.require_sound(history, records)
        with self._editing(history.entry.name, create=True) as editor:
            return audit.transfer.absorb(editor, history, records, confirm_purge)

    def _continue(self, name: str, begin: Begin, tags: Any, note: Any, key: str | None) -> Version:
        """Save a run that is made from the head: before taking the lock, and again under it only if
        another writer came between."""
        annotations = _annotations(tags, note)
        with self._at(name, None) as (session, head):
            work = begin(session, head)
        run = work()
        with self._editing(name) as editor:
            if (now := editor.place()).digest != head.digest:
                run = begin(editor.session, now)()
            return _saved(editor, run, runs.packing.pack(run, key), *annotations)

    def _set_archived(self, name: str, archived: bool) -> Version:
        with self._changing(fields.name("The name", name)) as (editor, head):
            editor.set_archived(archived)
            return _finished(editor, head)

    @contextmanager
    def _editing(self, name: str, create: bool = False) -> Iterator[Editor]:
        with self._diagnosing(name), self._database.writing(create) as session:
            yield Editor(session, name, self.author, create)

    @contextmanager
    def _changing(self, ref: Any, at: When = None) -> Iterator[tuple[Editor, int]]:
        parsed, stamp = Ref.of(ref), stamp_of(at)
        with self._editing(parsed.name) as editor:
            yield editor, refs.resolve(editor.session, parsed, stamp).number


def open(
    where: Where = None,
    *,
    read_only: bool = False,
    author: str | None = None,
    timeout: float = 120.0,
) -> Store:
    """The store at `where`, a path or URL; by default PFSASTORE_URL, else pfsastore.db. The first
    save creates it, and `read_only` refuses every change.

    `author` is logged with each change; by default PFSASTORE_AUTHOR, else the login name. `timeout`
    is how many seconds to wait for another writer.
    """
    return Store(where, read_only=read_only, author=author, timeout=timeout)


def _user() -> str:
    try:
        return os.environ.get("PFSASTORE_AUTHOR", "").strip() or getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "unknown"


def _finished(editor: Editor, number: int) -> Version:
    editor.finish()
    return listing.one(editor.session, editor.model, number)


def _saved(
    editor: Editor, run: Run, record: Record, tags: Any, note: str | None, branch: bool = False
) -> Version:
    if (number := runs.saving.saved_before(editor, run, record)) is None:
        number = runs.saving.save(editor, run, record, branch)
        if tags:
            editor.tag(number, tags)
        if note:
            editor.note(number, note)
    return _finished(editor, number)


def _opened(target: Store | Where) -> AbstractContextManager[Store]:
    return nullcontext(target) if isinstance(target, Store) else Store(target)


def _rereadable(data: Any) -> Any:
    return list(data) if isinstance(data, Iterator) else data


def _annotations(tags: Any, note: str | None) -> tuple[dict[str, str | None], str | None]:
    return fields.tags({} if tags is None else tags), _note(note)


def _note(note: str | None) -> str | None:
    return None if note is None else fields.text("The note", note, fields.MAX_NOTE)
