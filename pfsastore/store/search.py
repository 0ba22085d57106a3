"""Which versions a search finds."""

from typing import Any

from sqlalchemy import Select, func, select

from pfsastore.store.schema import models, runs, versions
from pfsastore.store.session import Session

_ALL = select(versions.c.model_id, versions.c.number).select_from(
    versions.join(models, models.c.id == versions.c.model_id).join(
        runs, runs.c.id == versions.c.run_id
    )
)
_IS_HEAD = versions.c.number == models.c.head
_LISTED = ~models.c.archived


def matching(backend: str, written: str | None, all_versions: bool, archived: bool) -> Select[Any]:
    """The query for the keys of the versions that pass a filter."""
    conditions: list[Any] = [] if archived else [_LISTED]
    if written is not None and str(written).strip():
        from pfsastore.store.filters import Filter

        compiled = Filter(written, backend)
        conditions.append(compiled.condition)
        all_versions = all_versions or compiled.all_versions
    return _ALL.where(*conditions, *([] if all_versions else [_IS_HEAD]))


def page(query: Select[Any], order_by: str | None, limit: int | None, offset: int) -> Select[Any]:
    """Ties are broken by name and number, so that pages neither overlap nor skip."""
    terms = []
    if order_by is not None:
        from pfsastore.store.filters import ordering

        terms = ordering(order_by)
    query = query.order_by(*terms, models.c.name, versions.c.number)
    return query if limit is None and not offset else query.limit(limit).offset(offset)


def count(session: Session, query: Select[Any]) -> int:
    return int(session.query(query.with_only_columns(func.count()))[0][0])
