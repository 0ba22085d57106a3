"""Which versions a search finds."""

from typing import Any

from sqlalchemy import Select, func, literal_column, select

from pfsastore.store.db import fields
from pfsastore.store.db.schema import models, runs, versions
from pfsastore.store.db.session import Session

_ALL = select(versions.c.model_id, versions.c.number).select_from(
    versions.join(models, models.c.id == versions.c.model_id).join(
        runs, runs.c.id == versions.c.run_id
    )
)
_IS_HEAD = versions.c.number == models.c.head
_LISTED = ~models.c.archived
# Ordered by the bare name, SQLite would walk the index of names and so visit every version.
_NAME_UNINDEXED = models.c.name.concat(literal_column("''"))


class Search:
    """A filter, compiled before any transaction begins."""

    def __init__(
        self, backend: str, written: str | None, all_versions: bool, archived: bool
    ) -> None:
        compiled = None
        if written is not None and fields.text("The filter", written).strip():
            from pfsastore.store.query.filters import Filter

            compiled = Filter(written, backend)
            all_versions = all_versions or compiled.all_versions
        scope = _ALL.where(*([] if archived else [_LISTED]), *([] if all_versions else [_IS_HEAD]))
        self._query = scope if compiled is None else compiled.narrow(scope)
        unindexed = compiled is not None and all_versions and backend == "sqlite"
        self._name: Any = _NAME_UNINDEXED if unindexed else models.c.name

    def page(self, order_by: str | None, limit: int | None, offset: int) -> Select[Any]:
        """The query for a page of keys. Name and number break ties, so pages never overlap."""
        terms = []
        if order_by is not None:
            from pfsastore.store.query.filters import ordering

            terms = ordering(order_by)
        query = self._query.order_by(*terms, self._name, versions.c.number)
        return query if limit is None and not offset else query.limit(limit).offset(offset)

    def count(self, session: Session) -> int:
        return int(session.query(self._query.with_only_columns(func.count()))[0][0])
