"""Everything that a store answers without changing."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from typing import TYPE_CHECKING, Any

from pfsastore import limits
from pfsastore.errors import PfsaError
from pfsastore.store import audit, runs, values
from pfsastore.store.db import Database, Session, fields, schema
from pfsastore.store.query import ancestry, listing
from pfsastore.store.query.listing import Page
from pfsastore.store.query.search import Search
from pfsastore.store.registry import refs
from pfsastore.store.registry.refs import Place, Ref
from pfsastore.store.values import Audit, Event, Match, Problem, SavedRun, Trace, Version

if TYPE_CHECKING:
    import networkx as nx

    from pfsastore.automaton.chain import Path
    from pfsastore.lineage.diff import Diff
    from pfsastore.lineage.run import Run
    from pfsastore.lineage.step import Classes
    from pfsastore.model.model import Model

When = datetime | str | None
_MOST_ROWS = 2**31 - 1  # what both backends take as a limit or an offset


class Reader:
    """The reading half of a `Store`."""

    _database: Database

    def load(self, ref: Any, at: When = None) -> Model:
        """The model that `ref` means, or meant `at` a time. It knows its `ref` and `digest`."""
        with self._at(ref, at) as (session, place):
            model = runs.pieces.completed(session, runs.loading.load(session, place))
        return replace(model, from_head=at is None and ref == place.name)

    def load_run(self, ref: Any, at: When = None) -> Run:
        """The whole run that holds the version that `ref` means, or meant `at` a time."""
        with self._at(ref, at) as (session, place):
            run = runs.loading.load_run(session, place)
            from_head = at is None and ref == place.name and run.model.ref == place.ref
            run.model = replace(runs.pieces.completed(session, run.model), from_head=from_head)
            return run

    def version(self, ref: Any, at: When = None) -> Version:
        """The facts of the version that `ref` means, or meant `at` a time, without its machine.

        Its tags and aliases are those of today.
        """
        with self._at(ref, at) as (session, place):
            return runs.pieces.completed(
                session, listing.one(session, place.model_id, place.number)
            )

    def classes(self, ref: Any, at: When = None) -> Classes:
        """The equivalence classes of the step `ref`, read `at` a time, as in `Step.classes`."""
        with self._at(ref, at) as (session, place):
            rows = session.select(schema.classes, run_id=place.run_id, step=place.step)
            return runs.loading.as_classes(rows)

    def log(
        self,
        ref: Any,
        at: When = None,
        *,
        limit: int | None = None,
        offset: int = 0,
        newest_first: bool = False,
    ) -> list[Version]:
        """The versions from the root to `ref`, read `at` a time.

        `limit` and `offset` give a page, and `newest_first` reverses the order.
        """
        limit, offset, _ = _page(limit, offset)
        with self._at(ref, at) as (session, place):
            line = refs.line(session, place.model_id, place.number)[:: -1 if newest_first else 1]
            return listing.describe(session, [(place.model_id, n) for n in line[offset:][:limit]])

    def log_numbers(self, ref: Any, at: When = None) -> list[int]:
        """The numbers alone of the versions in the log of `ref`, read `at` a time."""
        with self._at(ref, at) as (session, place):
            return refs.line(session, place.model_id, place.number)

    def log_length(self, ref: Any, at: When = None) -> int:
        """How many versions the log of `ref`, read `at` a time, has."""
        return len(self.log_numbers(ref, at))

    def versions(
        self, name: str, *, limit: int | None = None, offset: int = 0, newest_first: bool = False
    ) -> list[Version]:
        """The versions of `name` on every branch, paged by `limit`, `offset` and `newest_first`."""
        with self._of(name) as (session, model):
            return listing.of_name(session, model, _page(limit, offset, newest_first))

    def children(self, ref: Any) -> list[Version]:
        """The versions whose parent is `ref`."""
        with self._at(ref, None) as (session, place):
            return listing.children(session, place.model_id, place.number)

    def runs(
        self, name: str, *, limit: int | None = None, offset: int = 0, newest_first: bool = False
    ) -> list[SavedRun]:
        """One entry for each save of `name`, paged by `limit`, `offset` and `newest_first`."""
        with self._of(name) as (session, model):
            return listing.saved_runs(session, model, _page(limit, offset, newest_first))

    def names(self, archived: bool = False) -> list[str]:
        """The names that have versions; with `archived`, the archived ones too."""
        with self._reading() as session:
            return listing.names(session, archived)

    def lineage(self, name: str | None = None) -> nx.DiGraph[Any]:
        """A graph on the numbers of all the versions of `name`, with edges from parent to child.

        Without a name it has the whole store, on refs, and joins each root to its origin.
        """
        if name is None:
            found = self.search(all_versions=True, archived=True)
        else:
            found = self.versions(name)
        with self._diagnosing(*{version.name for version in found}):
            return ancestry.graph(found, by_ref=name is None)

    def derived(self, ref: Any, at: When = None, *, archived: bool = False) -> list[Version]:
        """The heads, under any name, that descend from `ref` or from a model learnt like it.

        The ref is read `at` a time, and `archived` adds the archived models.
        """
        with self._at(ref, at) as (session, place):
            return ancestry.derived(session, place, archived)

    def diff(self, a: Any, b: Any, at: When = None) -> Diff:
        """What changed from version `a` to version `b`, both read `at` a time."""
        from pfsastore.lineage.diff import diff

        ends, stamp = (Ref.of(a), Ref.of(b)), stamp_of(at)
        with self._diagnosing(*(ref.name for ref in ends)):
            with self._database.reading() as session:
                start, end = (refs.resolve(session, ref, stamp) for ref in ends)
                models = runs.loading.load(session, start), runs.loading.load(session, end)
                path = ancestry.path(session, start, end)
            return diff(*models, path=path)

    def trace(self, ref: Any, state: int | str, at: When = None) -> Trace:
        """Where a state came from and what became of it.

        `state` is an id or a label, in `ref` (read `at` a time) or earlier in its log.
        """
        from pfsastore.store.query import state_graph

        with self._at(ref, at) as (session, place):
            return state_graph.trace(session, place, state)

    def joined(self, ref: Any, a: int | str, b: int | str, at: When = None) -> Version | None:
        """The merge that first joined the states `a` and `b`, or their descendants, before or after
        `ref` (read `at` a time)."""
        from pfsastore.store.query import state_graph

        with self._at(ref, at) as (session, place):
            number = state_graph.joined(session, place, a, b)
            return None if number is None else listing.one(session, place.model_id, number)

    def reachable(self, ref: Any, state: int | str, at: When = None) -> list[int]:
        """The ids of `state` and of all that can follow it in `ref`, read `at` a time.

        No path takes a transition of probability 0, or passes the end of a trace.
        """
        from pfsastore.store.query import state_graph

        with self._at(ref, at) as (session, place):
            return state_graph.reachable(session, place, state)

    def follow(
        self, ref: Any, word: Iterable[Any], start: int | str | None = None, at: When = None
    ) -> list[int]:
        """The states of `ref`, read `at` a time, that `word` can lead to: one if it determines the
        state, none if it is impossible.

        Without `start` it may begin in any state, or for traces in the start state.
        """
        from pfsastore.store.query import state_graph

        with self._at(ref, at) as (session, place):
            return state_graph.follow(session, place, word, start)

    def path(self, ref: Any, a: int | str, b: int | str, at: When = None) -> Path | None:
        """The likeliest word from state `a` to state `b` of `ref`, read `at` a time, with its
        probability and the states on the way. None if no word leads there."""
        return self.load(ref, at).machine.path(a, b)

    def search(
        self,
        filter: str | None = None,
        *,
        all_versions: bool = False,
        archived: bool = False,
        order_by: str | None = None,
        limit: int | None = None,
        offset: int = 0,
        at: When = None,
    ) -> list[Version]:
        """The heads that pass a `filter` such as `states < 10 and emits('a', 'b')`.

        `all_versions`, or a filter on `alias`, `version`, `op` or `digest`, looks at all versions.
        `archived` adds the archived models. `order_by` is like `states desc, name`, and `limit` and
        `offset` give a page. With `at`, heads, aliases, tags and notes are those of that time.
        """
        backend, page = self._database.engine.name, _page(limit, offset)
        search = Search(backend, filter, all_versions, archived, order_by, stamp_of(at))
        with self._reading() as session:
            return search.versions(session, page)

    def count(
        self,
        filter: str | None = None,
        *,
        all_versions: bool = False,
        archived: bool = False,
        at: When = None,
    ) -> int:
        """How many versions `search` finds with `filter`, `all_versions`, `archived` and `at`."""
        backend = self._database.engine.name
        search = Search(backend, filter, all_versions, archived, at=stamp_of(at))
        with self._reading() as session:
            return search.count(session)

    def nearest(
        self, model: Any, filter: str | None = None, *, limit: int = 10, all_versions: bool = False
    ) -> list[Match]:
        """The `limit` versions closest by d to `model`, which may be a ref, among those with its
        symbolizer and mode. `filter` and `all_versions` are those of `search`."""
        from pfsastore.store.query import similarity

        search = Search(self._database.engine.name, filter, all_versions)
        own, limit = self._model(model), limits.whole("limit", limit)
        with self._diagnosing():
            return similarity.nearest(self._database, search, own, limit)

    def explain(
        self,
        data: Any,
        filter: str | None = None,
        *,
        like: Any = None,
        limit: int = 10,
        all_versions: bool = False,
    ) -> list[Match]:
        """The `limit` versions with the least log loss on `data`.

        Those that can score it must share a symbolizer and mode, or `like`, a model or ref, says
        which to keep to. `filter` and `all_versions` are those of `search`.
        """
        from pfsastore.store.query import similarity

        search = Search(self._database.engine.name, filter, all_versions)
        like, limit = None if like is None else self._model(like), limits.whole("limit", limit)
        with self._diagnosing():
            return similarity.explain(self._database, search, data, like, limit)

    def check_data(self, ref: Any, data: Any, at: When = None) -> bool:
        """Whether all of `data` is in the counts of `ref`, as it was `at` a time.

        `data` is one of the pieces that were counted, several of them, or the path of one.
        """
        return audit.training_data.is_counted(self.version(ref, at), data, self.load)

    def trained_on(
        self, data: Any, *, aliases: bool = False, archived: bool = False
    ) -> list[Version]:
        """The heads whose counts hold `data`, or the file at that path, or any of several files.

        `aliases` adds the versions that have an alias, and `archived` the archived models.
        """
        versions = {*self.search(archived=archived)}
        if aliases:
            versions.update(self.search("alias is not null", archived=archived))
        with self._reading() as session:
            complete = [runs.pieces.completed(session, version) for version in versions]
        return audit.training_data.trained_on(complete, data, self.load)

    def history(
        self,
        name: str | None = None,
        *,
        since: When = None,
        until: When = None,
        action: str | None = None,
        limit: int | None = None,
        offset: int = 0,
        newest_first: bool = False,
    ) -> list[Event]:
        """Who changed what and when, for one `name` or for the whole store.

        `since` and `until` are times, both included, and `action` is one such as "alias". `limit`
        and `offset` give a page, and `newest_first` reverses the order.
        """
        page = _page(limit, offset, newest_first)
        with (
            self._reading() if name is None else self._reading(name := Ref.of(name).name) as session
        ):
            model = None if name is None else refs.model_of(session, name)[0]
            return listing.history(session, model, since, until, action, page)

    def checkpoint(self) -> dict[str, str]:
        """For each name, a digest of all its history so far. Keep it elsewhere, for `verify`."""
        with self._reading() as session:
            return listing.last_digests(session)

    def verify(
        self, name: str | None = None, expect: str | Iterable[str] | Mapping[str, str] = ()
    ) -> list[Problem]:
        """Recompute the digests and the mathematics, of one `name` or of all. The list is empty if
        all is sound.

        `expect` holds digests that were kept elsewhere, of versions or from `checkpoint`. Each
        must still be part of the history.
        """
        return audit.verification.verify(
            self._database, None if name is None else Ref.of(name).name, expect
        )

    def salvage(self, name: str) -> Audit:
        """The result of `verify` for `name`, with all of its history that can still be read."""
        return audit.verification.salvage(self._database, Ref.of(name).name)

    def dump(self, name: str) -> dict[str, Any]:
        """The whole history of `name` as JSON values, for `absorb`."""
        with self._of(fields.name("The name", name)) as (session, _):
            return audit.transfer.dump(*audit.transfer.read(session, name))

    def _model(self, thing: Any) -> Model:
        from pfsastore.model.model import as_model

        return self.load(thing) if isinstance(thing, str | Version) else as_model(thing)

    @contextmanager
    def _diagnosing(self, *names: str) -> Iterator[None]:
        """Around work on the rows of these names, or of any, which can raise anything if they were
        changed by hand. If they are sound the error is a bug, and is left as it is."""
        try:
            yield
        except PfsaError:
            raise
        except fields.DAMAGE:
            if problems := audit.verification.diagnosis(self._database, names):
                hint = "`verify` lists all that is wrong. Sound versions still load."
                raise values.DamagedError(f"The store is damaged: {problems}.", hint) from None
            raise

    @contextmanager
    def _reading(self, *names: str) -> Iterator[Session]:
        with self._diagnosing(*names), self._database.reading() as session:
            yield session

    @contextmanager
    def _at(self, ref: Any, at: When) -> Iterator[tuple[Session, Place]]:
        parsed, stamp = Ref.of(ref), stamp_of(at)
        with self._reading(parsed.name) as session:
            yield session, refs.resolve(session, parsed, stamp)

    @contextmanager
    def _of(self, name: str) -> Iterator[tuple[Session, int]]:
        with self._reading(name := Ref.of(name).name) as session:
            yield session, refs.model_of(session, name)[0]


def stamp_of(at: When) -> str | None:
    return None if at is None else fields.moment(at)


def _page(limit: int | None, offset: int, newest_first: bool = False) -> Page:
    limit = None if limit is None else limits.whole("limit", limit, 0, _MOST_ROWS)
    return Page(limit, limits.whole("offset", offset, 0, _MOST_ROWS), newest_first)
