"""Versions and runs as values, with no machine built."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import select, text

from pfsastore.model.provenance import Provenance
from pfsastore.store.db import fields
from pfsastore.store.db.schema import events, models, runs, versions
from pfsastore.store.db.session import Session
from pfsastore.store.query import partial
from pfsastore.store.runs import pieces
from pfsastore.store.runs.records import as_provenance, provenance_cells
from pfsastore.store.values import SavedRun, Version, Versions

Key = Sequence[int]
"""A version's model id and number."""

# The keys come as one JSON parameter, since the number of parameters is limited.
_DESCRIBE = """
    SELECT v.model_id, m.name, v.number, v.parent, v.step, v.op, v.reason, v.facts, v.n_states,
           r.n_symbols, v.entropy_rate, v.distance, v.against, v.digest,
           (SELECT v.entropy_rate - p.entropy_rate FROM pfsa_versions p
            WHERE p.model_id = v.model_id AND p.number = v.parent) AS cost,
           v.run_id, r.last_number, r.base_number,
           (SELECT CAST({object}(t.tag, t.value) AS TEXT) FROM pfsa_tags t
            WHERE :annotated AND t.model_id = v.model_id AND t.number = v.number) AS tags,
           (SELECT CAST({array}(a.alias) AS TEXT) FROM pfsa_aliases a
            WHERE :annotated AND a.model_id = v.model_id AND a.number = v.number) AS aliases,
           (SELECT n.note FROM pfsa_notes n
            WHERE :annotated AND n.model_id = v.model_id AND n.number = v.number) AS note,
           m.head = v.number AS is_head, m.archived, r.mode, r.author, r.created,
           r.operation, r.method, r.options, r.seed, r.package_version, r.data_digest,
           r.data_length, r.source, r.details
    FROM {tables}
"""
# Each form makes its planner look up one key at a time, whatever its statistics say.
_SQLITE_TABLES = """
    json_each(:keys) k CROSS JOIN pfsa_versions v CROSS JOIN pfsa_runs r CROSS JOIN pfsa_models m
    WHERE v.model_id = json_extract(k.value, '$[0]') AND v.number = json_extract(k.value, '$[1]')
      AND r.id = v.run_id AND m.id = v.model_id
"""
_POSTGRESQL_TABLES = """
    jsonb_array_elements(CAST(:keys AS JSONB)) k,
    LATERAL (SELECT * FROM pfsa_versions WHERE model_id = CAST(k.value ->> 0 AS INTEGER)
             AND number = CAST(k.value ->> 1 AS INTEGER) LIMIT 1) v,
    LATERAL (SELECT * FROM pfsa_runs WHERE id = v.run_id LIMIT 1) r,
    LATERAL (SELECT * FROM pfsa_models WHERE id = v.model_id LIMIT 1) m
"""
_STATEMENTS = {
    backend: text(_DESCRIBE.format(object=object_of, array=array_of, tables=tables))
    for backend, object_of, array_of, tables in (
        ("sqlite", "json_group_object", "json_group_array", _SQLITE_TABLES),
        ("postgresql", "jsonb_object_agg", "jsonb_agg", _POSTGRESQL_TABLES),
    )
}
_SAVED = {
    "first": "first_number",
    "last": "last_number",
    "base": "base_number",
    "key": "save_key",
    "stop_reason": "stop_reason",
}


def describe(session: Session, keys: Sequence[Key], annotated: bool = True) -> list[Version]:
    """The versions with these keys, in order. Unless `annotated`, no tags, aliases or notes."""
    pairs = [tuple(key) for key in keys]
    rows = session.rows(
        _STATEMENTS[session.backend], keys=fields.encode(pairs), annotated=annotated
    )
    shares = partial.data_shares(session, [(r.name, r.number) for r in rows if _may_be_partial(r)])
    made = {
        key: pieces.on_demand(
            session, f"{row.name}:{row.number}", as_provenance(provenance_cells(row))
        )
        for key, row in {(row.run_id, row.step > 0): row for row in rows}.items()
    }
    found = {
        (row.model_id, row.number): _version(
            row, made[row.run_id, row.step > 0], shares.get((row.name, row.number), 1.0)
        )
        for row in rows
    }
    return Versions(found[pair] for pair in pairs if pair in found)


def _may_be_partial(row: Any) -> bool:
    """A run holds all its data in the end, unless it began from a stored version."""
    return bool(row.number < row.last_number or row.base_number or '"origin"' in row.details)


def one(session: Session, model: int, number: int) -> Version:
    return describe(session, [(model, number)])[0]


def _version(row: Any, provenance: Provenance, data_share: float) -> Version:
    tagged, aliased = row.tags not in (None, "{}"), row.aliases not in (None, "[]")
    return Version(
        ref=f"{row.name}:{row.number}",
        name=row.name,
        number=row.number,
        parent=row.parent,
        step=row.step,
        op=row.op,
        reason=row.reason,
        facts=fields.decode(row.facts),
        n_states=row.n_states,
        n_symbols=row.n_symbols,
        entropy_rate=row.entropy_rate,
        cost=row.cost,
        distance=row.distance,
        against=row.against,
        digest=row.digest,
        tags=dict(sorted(fields.decode(row.tags).items())) if tagged else {},
        aliases=tuple(sorted(fields.decode(row.aliases))) if aliased else (),
        note=row.note,
        is_head=bool(row.is_head),
        archived=bool(row.archived),
        mode=row.mode,
        author=row.author,
        created=datetime.fromisoformat(row.created),
        provenance=provenance,
        data_share=data_share,
    )


def of_name(
    session: Session, model: int, limit: int | None, offset: int, newest_first: bool
) -> list[Version]:
    number = versions.c.number
    query = select(versions.c.model_id, number).where(versions.c.model_id == model)
    query = query.order_by(number.desc() if newest_first else number).limit(limit).offset(offset)
    return describe(session, session.query(query))


def children(session: Session, model: int, number: int) -> list[Version]:
    """The next step of a version's own run, and the first of each run that continues from it."""
    query = select(runs.c.first_number).where(
        runs.c.model_id == model, runs.c.base_number == number
    )
    numbers = sorted({number + 1, *(row.first_number for row in session.query(query))})
    return Versions(
        v for v in describe(session, [(model, n) for n in numbers]) if v.parent == number
    )


def names(session: Session, archived: bool) -> list[str]:
    query = select(models.c.name).where(models.c.head.is_not(None)).order_by(models.c.name)
    return [
        row.name for row in session.query(query if archived else query.where(~models.c.archived))
    ]


def last_digests(session: Session) -> dict[str, str]:
    return dict(session.query(select(models.c.name, models.c.digest).order_by(models.c.name)))


def event_digest(session: Session, model: int, sequence: int) -> str | None:
    query = select(events.c.digest).where(events.c.model_id == model, events.c.sequence == sequence)
    return next((row.digest for row in session.query(query)), None)


def saved_runs(
    session: Session, model: int, limit: int | None, offset: int, newest_first: bool
) -> list[SavedRun]:
    c = runs.c
    query = select(*(c[column].label(name) for name, column in _SAVED.items()))
    query = query.where(c.model_id == model).limit(limit).offset(offset)
    rows = session.query(query.order_by(c.first_number.desc() if newest_first else c.first_number))
    by_last = {row.last: row for row in rows}
    return [
        SavedRun(name=result.name, result=result, **by_last[result.number]._asdict())
        for result in describe(session, [(model, last) for last in by_last])
    ]
