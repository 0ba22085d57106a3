"""`ps.open`, and everything that a store does."""

from __future__ import annotations

import getpass
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from sqlalchemy import URL

from pfsastore import limits
from pfsastore.errors import StoreError
from pfsastore.store import audit, cells, graph, listing, refs
from pfsastore.store.address import Address
from pfsastore.store.database import Database
from pfsastore.store.refs import Place, Ref
from pfsastore.store.registry import Editor
from pfsastore.store.search import Search
from pfsastore.store.session import Session
from pfsastore.store.values import Copied, Event, Match, Problem, Rollback, SavedRun, Trace, Version

if TYPE_CHECKING:
    import networkx as nx

    from pfsastore.lineage.diff import Diff
    from pfsastore.lineage.run import Run
    from pfsastore.lineage.step import Classes
    from pfsastore.model.model import Model

Where = str | os.PathLike[str] | URL | None
When = datetime | str | None
_MOST_ROWS = 2**31 - 1


class Store:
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
        self.author = cells.word("The author", _user() if author is None else author)
        self._database = Database(address, read_only, limits.real("timeout", timeout, 0, 86_400))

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
    ) -> Version:
        """Store every step of a run, or a bare model or machine, and return the last version.

        A run that began from a version of this name continues it, and any other is a new root. A
        save with the `key` of an earlier one stores nothing, and returns that one's result.
        """
        from pfsastore.lineage.run import Run
        from pfsastore.store import packing, saving

        name, run = cells.name("The name", name), Run.of(run)
        changes, note = cells.tags({} if tags is None else tags), _note(note)
        record = packing.pack(run, None if key is None else cells.word("The key", key))
        with self._editing(name, create=True) as editor:
            number = saving.save(editor, run, record, changes, note)
            return _finished(editor, number)

    def load(self, ref: Any, at: When = None) -> Model:
        """A version's model, which knows its `ref` and `digest`."""
        from pfsastore.store import loading

        with self._at(ref, at) as (session, place):
            return loading.load(session, place)

    def load_run(self, ref: Any, at: When = None) -> Run:
        """The whole run that holds a version."""
        from pfsastore.store import loading

        with self._at(ref, at) as (session, place):
            return loading.load_run(session, place)

    def version(self, ref: Any, at: When = None) -> Version:
        """A version's facts, without its machine. Its tags and aliases are those of today."""
        with self._at(ref, at) as (session, place):
            return listing.one(session, place.model_id, place.number)

    def classes(self, ref: Any, at: When = None) -> Classes:
        """The equivalence classes of a version's step, as in `Step.classes`."""
        from pfsastore.store import loading

        with self._at(ref, at) as (session, place):
            return loading.load_classes(session, place)

    def log(
        self,
        ref: Any,
        at: When = None,
        *,
        limit: int | None = None,
        offset: int = 0,
        newest_first: bool = False,
    ) -> list[Version]:
        """The versions from the root to this one."""
        limit, offset = _page(limit, offset)
        with self._at(ref, at) as (session, place):
            numbers = refs.line(session, place.model_id, place.number)[:: -1 if newest_first else 1]
            return listing.describe(
                session, [(place.model_id, n) for n in numbers[offset:][:limit]]
            )

    def log_length(self, ref: Any, at: When = None) -> int:
        with self._at(ref, at) as (session, place):
            return len(refs.line(session, place.model_id, place.number))

    def versions(
        self, name: str, *, limit: int | None = None, offset: int = 0, newest_first: bool = False
    ) -> list[Version]:
        """All the versions of a name, on every branch."""
        with self._of(name) as (session, model):
            return listing.of_name(session, model, *_page(limit, offset), newest_first)

    def children(self, ref: Any) -> list[Version]:
        """The versions whose parent this is."""
        with self._at(ref, None) as (session, place):
            return listing.children(session, place.model_id, place.number)

    def runs(
        self, name: str, *, limit: int | None = None, offset: int = 0, newest_first: bool = False
    ) -> list[SavedRun]:
        """One entry for each save."""
        with self._of(name) as (session, model):
            return listing.saved_runs(session, model, *_page(limit, offset), newest_first)

    def names(self, archived: bool = False) -> list[str]:
        """The names that have versions; with `archived`, the archived ones too."""
        with self._database.reading() as session:
            return listing.names(session, archived)

    def lineage(self, name: str) -> nx.DiGraph[int]:
        """A graph on the numbers of all a name's versions, with edges from parent to child."""
        return graph.lineage(self.versions(name))

    def diff(self, a: Any, b: Any, at: When = None) -> Diff:
        """What changed from version `a` to version `b`."""
        from pfsastore.lineage.diff import diff
        from pfsastore.store import loading

        with self._at(a, at) as (session, start):
            end = refs.resolve(session, Ref.of(b), _stamp(at))
            models = loading.load(session, start), loading.load(session, end)
            path = loading.load_path(session, start, end)
        return diff(*models, path=path)

    def trace(self, ref: Any, state: int | str, at: When = None) -> Trace:
        """Where a state came from and what became of it.

        `state` is an id or a label, in this version or in an earlier one of its log.
        """
        with self._at(ref, at) as (session, place):
            return graph.trace(session, place, state)

    def joined(self, ref: Any, a: int | str, b: int | str, at: When = None) -> Version | None:
        """The merge that first joined two states, or their descendants, before or after `ref`."""
        with self._at(ref, at) as (session, place):
            number = graph.joined(session, place, a, b)
            return None if number is None else listing.one(session, place.model_id, number)

    def reachable(self, ref: Any, state: int | str, at: When = None) -> list[int]:
        """The ids of a state and of all the states that transitions lead to from it."""
        with self._at(ref, at) as (session, place):
            return graph.reachable(session, place, state)

    def follow(
        self, ref: Any, word: Iterable[Any], start: int | str | None = None, at: When = None
    ) -> list[int]:
        """The states that a word can lead to: one if it determines the state, none if it is
        impossible. Without `start` it may begin in any state, or for traces in the start state."""
        with self._at(ref, at) as (session, place):
            return graph.follow(session, place, word, start)

    def search(
        self,
        filter: str | None = None,
        *,
        all_versions: bool = False,
        archived: bool = False,
        order_by: str | None = None,
        limit: int | None = None,
        offset: int = 0,
    ) -> list[Version]:
        """The heads that pass a filter such as `states < 10 and tags.site = 'north'`.

        A filter on `alias`, `version`, `op` or `digest` looks at all versions. `archived` adds the
        archived models. `order_by` is like `states desc, name`.
        """
        search = Search(self._database.engine.name, filter, all_versions, archived)
        query = search.page(order_by, *_page(limit, offset))
        with self._database.reading() as session:
            return listing.describe(session, session.query(query))

    def count(
        self, filter: str | None = None, *, all_versions: bool = False, archived: bool = False
    ) -> int:
        """How many versions `search` would find."""
        search = Search(self._database.engine.name, filter, all_versions, archived)
        with self._database.reading() as session:
            return search.count(session)

    def nearest(
        self, model: Any, filter: str | None = None, *, limit: int = 10, all_versions: bool = False
    ) -> list[Match]:
        """The versions closest by d to a model or ref, among those with its symbolizer and mode."""
        from pfsastore.store import matching

        return matching.nearest(
            self.load, self.search(filter, all_versions=all_versions), model, limit
        )

    def explain(
        self,
        data: Any,
        filter: str | None = None,
        *,
        like: Any = None,
        limit: int = 10,
        all_versions: bool = False,
    ) -> list[Match]:
        """The versions with the least log loss on data.

        Those that can score it must share a symbolizer and mode, or `like`, a model or ref, says
        which to keep to.
        """
        from pfsastore.store import matching

        versions = self.search(filter, all_versions=all_versions)
        return matching.explain(self.load, versions, data, like, limit)

    def check_data(self, ref: Any, data: Any, at: When = None) -> bool:
        """Whether this is the data that a version's run was given, by its digest."""
        from pfsastore.store import matching

        return matching.is_own_data(self.load(ref, at), data)

    def rollback(self, ref: Any, at: When = None) -> Rollback:
        """Move the head to a version. Nothing is deleted, and no alias moves."""
        with self._changing(ref, at) as (editor, number):
            previous = editor.entry.head or number
            editor.rollback(number)
            left = {alias: n for alias, n in editor.aliases().items() if n > number}
            return Rollback(_finished(editor, number), previous, left)

    def alias(self, ref: Any, alias: str, at: When = None) -> Version:
        """Point an alias at a version, moving it if need be."""
        alias = cells.name("The alias", alias)
        with self._changing(ref, at) as (editor, number):
            editor.alias(number, alias)
            return _finished(editor, number)

    def unalias(self, name: str, alias: str) -> Version:
        """Remove an alias, and return the version that had it."""
        alias = cells.name("The alias", alias)
        with self._changing(Ref.of(name).name) as (editor, _):
            return _finished(editor, editor.unalias(alias))

    def tag(self, ref: Any, tags: Mapping[str, Any], at: When = None) -> Version:
        """Set tags on a version. Values are kept as text, and None removes a tag."""
        changes = cells.tags(tags)
        with self._changing(ref, at) as (editor, number):
            editor.tag(number, changes)
            return _finished(editor, number)

    def note(self, ref: Any, note: str | None, at: When = None) -> Version:
        """Replace a version's note. None removes it."""
        note = _note(note)
        with self._changing(ref, at) as (editor, number):
            editor.note(number, note)
            return _finished(editor, number)

    def archive(self, name: str) -> Version:
        """Hide a model from searches and freeze it. It can still be loaded. Returns its head."""
        return self._set_archived(name, True)

    def restore(self, name: str) -> Version:
        """Undo `archive`."""
        return self._set_archived(name, False)

    def purge(self, name: str, *, confirm: str | None = None, force: bool = False) -> Event:
        """Delete all of a name's versions for good. `confirm` must repeat the name.

        A model that ever had an alias also needs `force`. The name's events and counter stay.
        """
        name = cells.name("The name", name)
        if confirm != name:
            raise StoreError(
                f"Purging deletes every version of {name!r} for good.",
                "To go ahead, repeat the name as confirm=. `archive` hides a model and keeps it.",
            )
        with self._changing(name) as (editor, _):
            editor.purge(force)
            editor.finish()
            return editor.last_event()

    def history(
        self,
        name: str | None = None,
        *,
        limit: int | None = None,
        offset: int = 0,
        newest_first: bool = False,
    ) -> list[Event]:
        """Who changed what and when, for one name or for the whole store."""
        with self._database.reading() as session:
            model = None if name is None else refs.model_of(session, Ref.of(name).name)[0]
            return audit.history(session, model, *_page(limit, offset), newest_first)

    def checkpoint(self) -> dict[str, str]:
        """For each name, a digest of all its history so far. Keep it elsewhere, for `verify`."""
        with self._database.reading() as session:
            return listing.last_digests(session)

    def verify(
        self, name: str | None = None, expect: str | Iterable[str] | Mapping[str, str] = ()
    ) -> list[Problem]:
        """Recompute the digests and the mathematics. The list is empty if all is sound.

        `expect` holds digests that were kept elsewhere, of versions or from `checkpoint`. Each
        must still be part of the history.
        """
        from pfsastore.store import verification

        return verification.verify(self._database, name and Ref.of(name).name, expect)

    def dump(self, name: str) -> dict[str, Any]:
        """A name's whole history as JSON values, for `absorb`."""
        from pfsastore.store import transfer

        with self._of(cells.name("The name", name)) as (session, _):
            return transfer.dump(session, name)

    def absorb(self, dump: Any, *, confirm_purge: bool = False) -> Copied:
        """Verify a dump, and add what this store lacks of it. A diverged history is refused.

        If the dump has a purge that would delete versions here, it needs `confirm_purge`.
        """
        from pfsastore.store import transfer

        history, runs = transfer.checked(dump)
        with self._editing(history.entry.name, create=True) as editor:
            return transfer.absorb(editor, history, runs, confirm_purge)

    def copy(self, name: str, target: Store | Where, *, confirm_purge: bool = False) -> Copied:
        """Copy a name with its whole history and its digests. It is safe to repeat."""
        if isinstance(target, Store):
            return target.absorb(self.dump(name), confirm_purge=confirm_purge)
        with Store(target) as other:
            return self.copy(name, other, confirm_purge=confirm_purge)

    def upgrade(self) -> tuple[str | None, str]:
        """Bring the schema up to date, or create it. Returns the formats before and after."""
        return self._database.upgrade()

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

    def _set_archived(self, name: str, archived: bool) -> Version:
        with self._changing(cells.name("The name", name)) as (editor, head):
            editor.set_archived(archived)
            return _finished(editor, head)

    @contextmanager
    def _at(self, ref: Any, at: When) -> Iterator[tuple[Session, Place]]:
        parsed, stamp = Ref.of(ref), _stamp(at)
        with self._database.reading() as session:
            yield session, refs.resolve(session, parsed, stamp)

    @contextmanager
    def _of(self, name: str) -> Iterator[tuple[Session, int]]:
        with self._database.reading() as session:
            yield session, refs.model_of(session, Ref.of(name).name)[0]

    @contextmanager
    def _editing(self, name: str, create: bool = False) -> Iterator[Editor]:
        with self._database.writing(create) as session:
            yield Editor(session, name, self.author, create)

    @contextmanager
    def _changing(self, ref: Any, at: When = None) -> Iterator[tuple[Editor, int]]:
        parsed, stamp = Ref.of(ref), _stamp(at)
        with self._editing(parsed.name) as editor:
            yield editor, refs.resolve(editor.session, parsed, stamp).number


def open(
    where: Where = None,
    *,
    read_only: bool = False,
    author: str | None = None,
    timeout: float = 120.0,
) -> Store:
    """The store at a path or URL; by default PFSASTORE_URL, else pfsastore.db. The first save
    creates it.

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


def _stamp(at: When) -> str | None:
    return None if at is None else cells.moment(at)


def _note(note: str | None) -> str | None:
    return None if note is None else cells.text("The note", note, cells.MAX_NOTE)


def _page(limit: int | None, offset: int) -> tuple[int | None, int]:
    limit = None if limit is None else limits.whole("limit", limit, 0, _MOST_ROWS)
    return limit, limits.whole("offset", offset, 0, _MOST_ROWS)
