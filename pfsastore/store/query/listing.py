"""Versions, runs and events as values, with no machine built."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import Select, select

from pfsastore.errors import OptionError, option
from pfsastore.store.db import Session, fields
from pfsastore.store.db.schema import EventRow, events, models, runs, versions
from pfsastore.store.query import partial
from pfsastore.store.registry.events import ACTIONS, as_event
from pfsastore.store.runs import pieces
from pfsastore.store.runs.records import PROVENANCE, as_provenance
from pfsastore.store.values import Event, SavedRun, Version, Versions

_OWN = "WHERE model_id = v.model_id AND number = v.number"
_CELLS = {
    **{name: f"v.{name}" for name in ("number", "parent", "step", "op", "reason", "facts")},
    **{name: f"v.{name}" for name in ("n_states", "entropy_rate", "distance", "against", "digest")},
    **{name: f"r.{name}" for name in ("n_symbols", "mode", "author", "created")},
    "name": "m.name",
    "is_head": "m.head = v.number",
    "archived": "m.archived",
    "cost": """(SELECT v.entropy_rate - entropy_rate FROM pfsa_versions
                WHERE model_id = v.model_id AND number = v.parent)""",
    "tags": f"(SELECT CAST({{object}}(tag, value) AS TEXT) FROM pfsa_tags {_OWN} {{also}})",
    "aliases": f"(SELECT CAST({{array}}(alias) AS TEXT) FROM pfsa_aliases {_OWN} {{also}})",
    "note": f"(SELECT note FROM pfsa_notes {_OWN} {{also}})",
}
_AGGREGATES = {
    "sqlite": {"object": "json_group_object", "array": "json_group_array"},
    "postgresql": {"object": "jsonb_object_agg", "array": "jsonb_agg"},
}
# A run holds all its data in the end, unless it began from a stored version.
_MAY_BE_PARTIAL = f"v.number < r.last_number OR r.base_number > 0 OR r.{partial.HAS_ORIGIN}"
_COLUMNS = ", ".join(["r.id", _MAY_BE_PARTIAL, *_CELLS.values(), *PROVENANCE])
_ROWS = """
    pfsa_versions v CROSS JOIN pfsa_runs r CROSS JOIN pfsa_models m
    WHERE v.model_id = k.a AND v.number = k.b AND r.id = v.run_id AND m.id = k.a
"""


class Page(NamedTuple):
    limit: int | None = None
    offset: int = 0
    newest_first: bool = False

    def of(self, query: Select[Any], *order: Any) -> Select[Any]:
        query = query.order_by(*[key.desc() if self.newest_first else key for key in order])
        return query.limit(self.limit).offset(self.offset or None)


def describe(
    session: Session, keys: Sequence[Sequence[int]], annotated: bool = True
) -> list[Version]:
    """The versions with these model ids and numbers, in order. Unless `annotated`, they have no
    tags, aliases or notes."""
    columns = _COLUMNS.format(**_AGGREGATES[session.backend], also="" if annotated else "AND FALSE")
    found, made, doubtful = [], {}, []
    for place, run, may_be_partial, *row in sorted(session.for_each(keys, columns, _ROWS)):
        cells = dict(zip(_CELLS, row, strict=False))
        cells["ref"] = ref = f"{cells['name']}:{cells['number']}"
        if (alike := (run, cells["step"] > 0)) not in made:
            made[alike] = pieces.on_demand(session, ref, as_provenance(row[len(_CELLS) :]))
        found.append((cells, made[alike], key := (keys[place][0], cells["number"])))
        if may_be_partial:
            doubtful.append(key)
    shares = partial.data_shares(session, doubtful) if doubtful else {}
    return Versions(
        _version(**cells, provenance=own, data_share=shares.get(key, 1.0))
        for cells, own, key in found
    )


def _version(**cells: Any) -> Version:
    tags, aliases = cells["tags"], cells["aliases"]
    cells.update(
        facts=fields.decode(cells["facts"]),
        tags={} if tags in (None, "{}") else dict(sorted(fields.decode(tags).items())),
        aliases=() if aliases in (None, "[]") else tuple(sorted(fields.decode(aliases))),
        is_head=bool(cells["is_head"]),
        archived=bool(cells["archived"]),
        created=datetime.fromisoformat(cells["created"]),
    )
    return Version(**cells)


def one(session: Session, model: int, number: int) -> Version:
    return describe(session, [(model, number)])[0]


def of_name(session: Session, model: int, page: Page) -> list[Version]:
    query = select(*versions.c["model_id", "number"]).where(versions.c.model_id == model)
    return describe(session, session.query(page.of(query, versions.c.number)))


def children(session: Session, model: int, number: int) -> list[Version]:
    """The next step of a version's own run, and the first of each run that continues from it."""
    sql = "SELECT first_number FROM pfsa_runs WHERE model_id = :model AND base_number = :number"
    numbers = sorted({number + 1, *session.column(sql, model=model, number=number)})
    found = describe(session, [(model, n) for n in numbers])
    return Versions(version for version in found if version.parent == number)


def names(session: Session, archived: bool) -> list[str]:
    listed = "head IS NOT NULL AND (:archived OR NOT archived)"
    sql = f"SELECT name FROM pfsa_models WHERE {listed} ORDER BY name"
    return session.column(sql, archived=bool(archived))


def last_digests(session: Session) -> dict[str, str]:
    return dict(session.bulk("SELECT name, digest FROM pfsa_models ORDER BY name"))


def saved_runs(session: Session, model: int, page: Page) -> list[SavedRun]:
    query = select(*runs.c["first_number", "last_number", "base_number", "save_key", "stop_reason"])
    query = page.of(query.where(runs.c.model_id == model), runs.c.first_number)
    rows = session.query(query)
    results = {v.number: v for v in describe(session, [(model, row.last_number) for row in rows])}
    return [
        SavedRun(results[last].name, first, last, base, key, reason, results[last])
        for first, last, base, key, reason in rows
        if last in results
    ]


def history(
    session: Session, model: int | None, since: Any, until: Any, action: str | None, page: Page
) -> list[Event]:
    """The events of one model or of all, from one time to another, both included."""
    query = select(models.c.name, *events.c[EventRow._fields]).join_from(events, models)
    order = [events.c.time, events.c.model_id, events.c.sequence]
    if model is not None:
        query, order = query.where(events.c.model_id == model), order[-1:]
    if since is not None:
        query = query.where(events.c.time >= fields.moment(since))
    if until is not None:
        query = query.where(events.c.time <= fields.moment(until))
    if action is not None:
        if action not in ACTIONS:
            hint = f"The actions are {', '.join(ACTIONS)}."
            raise OptionError(option("action") + f" is {action!r}.", hint)
        query = query.where(events.c.action == action)
    return [as_event(*row) for row in session.query(page.of(query, *order))]
