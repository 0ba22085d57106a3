"""Which versions a search finds, now or at a past time."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from sqlalchemy import Executable, func, literal_column, select, true

from pfsastore import progress
from pfsastore.errors import LimitError
from pfsastore.store.db import fields
from pfsastore.store.db.schema import models, runs, versions
from pfsastore.store.db.session import Session
from pfsastore.store.query import listing
from pfsastore.store.query.supplied import Supplied
from pfsastore.store.registry import events
from pfsastore.store.registry.refs import PLACE, Place
from pfsastore.store.runs.pieces import Inheritance
from pfsastore.store.values import Version, Versions

if TYPE_CHECKING:
    from pfsastore.store.query.terms import Terms

_TABLES = versions.join(models, models.c.id == versions.c.model_id).join(
    runs, runs.c.id == versions.c.run_id
)
_KEYS = select(versions.c.model_id, versions.c.number)
# Ordered by the bare name, SQLite would walk the index of names and so visit every version.
_NAME_UNINDEXED = models.c.name.concat(literal_column("''"))


class Past:
    """The heads, aliases and tags of a past time, replayed from the events and read as tables."""

    def __init__(self, backend: str, stamp: str) -> None:
        self._stamp = stamp
        self.heads = Supplied(backend, "past_heads", 1, last_number=int, archived=int)
        self.aliases = Supplied(backend, "past_aliases", 3, alias=str)
        self.tags = Supplied(backend, "past_tags", 3, tag=str, value=str, amount=float)
        self._registries: dict[int, events.Registry] = {}

    def parameters(self, session: Session) -> dict[str, Any]:
        self._registries = events.registries(session, self._stamp)
        heads, aliases, tags = [], [], []
        for model, then in self._registries.items():
            if then.head is not None:
                heads.append((model, then.head, then.last_number, int(then.archived)))
                aliases += [(model, number, alias) for alias, number in then.aliases.items()]
                tags += [(model, *key, v, fields.amount(v)) for key, v in then.tags.items()]
        given = (self.heads, heads), (self.aliases, aliases), (self.tags, tags)
        return {k: v for table, rows in given for k, v in table.parameters(rows).items()}

    def as_then(self, model: int, version: Version) -> Version:
        then, number = self._registries[model], version.number
        return replace(
            version,
            is_head=then.head == number,
            archived=then.archived,
            aliases=tuple(sorted(alias for alias, n in then.aliases.items() if n == number)),
            tags=dict(sorted((key, v) for (n, key), v in then.tags.items() if n == number)),
            note=then.notes.get(number),
        )


class Search:
    """A filter and an order, compiled before any transaction begins."""

    def __init__(
        self,
        backend: str,
        written: str | None,
        all_versions: bool = False,
        archived: bool = False,
        order_by: str | None = None,
        at: str | None = None,
    ) -> None:
        self._past = past = None if at is None else Past(backend, at)
        self._terms: Terms | None = None
        self._filter, order = None, []
        filtered = written is not None and bool(fields.text("The filter", written).strip())
        if filtered or order_by is not None:  # the parser takes a while to import
            from pfsastore.store.query import filters, terms

            attached = () if past is None else (past.aliases, past.tags)
            self._terms = terms.Terms(backend, *attached)
            if filtered:
                self._filter = filters.Filter(str(written), self._terms)
                all_versions = all_versions or self._filter.all_versions
            order = [] if order_by is None else filters.ordering(order_by, self._terms)
        scope = _KEYS.select_from(_TABLES).where(*self._scope(all_versions, archived))
        self._unfiltered = scope.with_only_columns(*PLACE)
        self._found = scope if self._filter is None else self._filter.narrow(scope)
        unindexed = filtered and all_versions and backend == "sqlite"
        # Name and number break ties, so pages never overlap.
        self.ordered = self._found.order_by(
            *order, _NAME_UNINDEXED if unindexed else models.c.name, versions.c.number
        )

    def versions(self, session: Session, limit: int | None, offset: int) -> list[Version]:
        page = self.ordered.limit(limit).offset(offset) if limit is not None or offset else None
        keys = self._rows(session, self.ordered if page is None else page)
        found = listing.describe(session, keys)
        if self._past is None:
            return found
        return Versions(map(self._past.as_then, (key.model_id for key in keys), found))

    def count(self, session: Session) -> int:
        return int(self._rows(session, self._found.with_only_columns(func.count()))[0][0])

    def rows(self, session: Session, *columns: Any) -> list[Any]:
        """These columns of each version that is found, or of its model or run."""
        return self._rows(session, self.ordered.with_only_columns(*columns))

    def _scope(self, all_versions: bool, archived: bool) -> list[Any]:
        number = versions.c.number
        if self._past is None:
            listed, wanted = ~models.c.archived, true() if all_versions else number == models.c.head
        else:
            then = self._past.heads.value
            listed = then("archived", models.c.id) == 0
            last, head = then("last_number", models.c.id), then("number", models.c.id)
            wanted = number <= last if all_versions else number == head
        return [wanted] if archived else [listed, wanted]

    def _rows(self, session: Session, query: Executable) -> list[Any]:
        parameters = {} if self._past is None else self._past.parameters(session)
        if self._terms is not None and self._terms.held:
            parameters |= _holders(session, self._terms)
        if self._terms is not None and self._terms.computed:
            parameters |= self._computed(session, self._terms, parameters)
        return list(session.connection.execute(query, parameters))

    def _computed(self, session: Session, terms: Terms, given: dict[str, Any]) -> dict[str, Any]:
        """The measures that the database lacks, for the versions that may pass the filter."""
        from pfsastore.store.runs import loading

        may_pass = true() if self._filter is None else self._filter.loosened()
        wanted, rows = defaultdict(list), defaultdict(list)
        for measure in terms.computed.values():
            query = self._unfiltered.where(measure.lacks, may_pass)
            for row in session.connection.execute(query, given):
                wanted[Place(*row)].append(measure)
        with progress.task("Measuring models", len(wanted)) as advance:
            for place, measures in wanted.items():
                machine = loading.load(session, place, bank=False).machine
                try:
                    for measure in measures:
                        rows[measure.rows].append(
                            (place.model_id, place.number, measure.of(machine))
                        )
                except LimitError as error:
                    hint = "Leave it out by its name or its size."
                    raise LimitError(f"{place.ref}: {error.message}", hint) from None
                advance(1)
        tables = [measure.rows for measure in terms.computed.values()]
        return {k: v for table in tables for k, v in table.parameters(rows[table]).items()}


def _holders(session: Session, terms: Terms) -> dict[str, Any]:
    """For each test of the data in the counts, the runs that pass it."""
    inheritance = Inheritance(session)
    parameters: dict[str, Any] = {}
    for held in terms.held:
        added_by = inheritance.added_by(held.field)
        given = held.values.parameters([(0, 0, value) for value in added_by])
        query = select(held.values.table.c.value).where(held.test)
        adders = [r for v in session.connection.scalars(query, given) for r in added_by[v]]
        parameters |= held.runs.parameters(list(inheritance.with_descendants(adders)))
    return parameters
