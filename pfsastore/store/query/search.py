"""Which versions a search finds, now or at a past time."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from sqlalchemy import func, literal_column, select, true

from pfsastore import progress
from pfsastore.errors import LimitError
from pfsastore.store.db import Session, fields
from pfsastore.store.db.schema import models, runs, versions
from pfsastore.store.query import listing
from pfsastore.store.query.supplied import Supplied, key_of
from pfsastore.store.registry import events
from pfsastore.store.registry.refs import Place
from pfsastore.store.values import Version, Versions

PLACE = models.c.name, *versions.c["model_id", "number", "run_id", "step", "digest"]
"""The columns of a `Place`."""
_KEYS = select(versions.c.model_id, versions.c.number).select_from(
    versions.join(models).join(runs, runs.c.id == versions.c.run_id)
)
# Ordered by the bare name, SQLite would walk the index of names and so visit every version.
_NAME_UNINDEXED = models.c.name.concat(literal_column("''"))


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
        self._supplied, self._at = Supplied(backend), at
        self._past: dict[int, events.Registry] = {}
        self._filter, order = None, []
        filtered = written is not None and bool(fields.text("The filter", written).strip())
        if filtered or order_by is not None:  # the parser takes a while to import
            from pfsastore.store.query import filters, terms

            own = terms.Terms(self._supplied, self._past if at else None, self._measured)
            if filtered:
                self._filter = filters.Filter(str(written), own)
                all_versions = all_versions or self._filter.all_versions
            order = [] if order_by is None else filters.ordering(order_by, own)
        self._scope = scope = _KEYS.where(self._in_scope(all_versions, archived))
        self._found = scope if self._filter is None else self._filter.narrow(scope)
        name = (
            _NAME_UNINDEXED if filtered and all_versions and backend == "sqlite" else models.c.name
        )
        # Name and number break ties, so pages never overlap.
        self.ordered = self._found.order_by(*order, name, versions.c.number)

    def versions(self, session: Session, page: listing.Page) -> list[Version]:
        keys = self._rows(session, page.of(self.ordered))
        found = listing.describe(session, keys)
        if self._at is None:
            return found
        return Versions(map(_as_then, (self._past[key.model_id] for key in keys), found))

    def count(self, session: Session) -> int:
        return int(self._rows(session, self._found.with_only_columns(func.count()))[0][0])

    def rows(self, session: Session, *columns: Any) -> list[Any]:
        """These columns of each version that is found, or of its model or run."""
        return self._rows(session, self.ordered.with_only_columns(*columns))

    def _in_scope(self, all_versions: bool, archived: bool) -> Any:
        number = versions.c.number
        if self._at is None:
            wanted = true() if all_versions else number == models.c.head
            return wanted if archived else ~models.c.archived & wanted

        def ends(_: Session) -> dict[int, int]:
            return {
                model: then.last_number if all_versions else then.head
                for model, then in self._past.items()
                if then.head is not None and (archived or not then.archived)
            }

        end = self._supplied.lookup(models.c.id, int, ends)
        return number <= end if all_versions else number == end

    def _rows(self, session: Session, query: Any) -> list[Any]:
        if self._at is not None:
            self._past.update(events.registries(session, self._at))
        self._supplied.find(session)
        return session.query(query, **self._supplied.found)

    def _measured(self, lacks: Any, of: Callable[..., Any], session: Session) -> Any:
        """A measure of the versions that `lack` it in the database and may pass the filter."""
        from pfsastore.store.runs.loading import load_machine

        may_pass = true() if self._filter is None else self._filter.loosened()
        query, found = self._scope.with_only_columns(*PLACE).where(lacks, may_pass), {}
        places = list(map(Place._make, session.query(query, **self._supplied.found)))
        with progress.task("Measuring models", len(places)) as advance:
            for place in places:
                try:
                    found[key_of(place.model_id, place.number)] = of(load_machine(session, place))
                except LimitError as error:
                    hint = "Leave it out by its name or its size."
                    raise LimitError(f"{place.ref}: {error.message}", hint) from None
                advance(1)
        return found


def _as_then(then: events.Registry, version: Version) -> Version:
    number = version.number
    return replace(
        version,
        is_head=then.head == number,
        archived=then.archived,
        aliases=tuple(sorted(alias for alias, n in then.aliases.items() if n == number)),
        tags=dict(sorted(then.tags.get(number, {}).items())),
        note=then.notes.get(number),
    )
