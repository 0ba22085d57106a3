"""Versions and runs as values, with no machine built."""

import dataclasses
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any

from sqlalchemy import bindparam, func, select, text

from pfsastore.lineage.coverage import data_shares
from pfsastore.model.provenance import Provenance
from pfsastore.store.db import fields
from pfsastore.store.db.schema import events, models, runs, transitions, versions
from pfsastore.store.db.session import Session, columns
from pfsastore.store.runs import pieces
from pfsastore.store.runs.records import as_provenance
from pfsastore.store.values import SavedRun, Version, Versions

Key = Sequence[int]
"""A version's model id and number."""

# The keys come as one JSON parameter, since the number of parameters is limited.
_DESCRIBE = """
    SELECT v.model_id, m.name, v.number, v.parent, v.step, v.op, v.reason, v.facts, v.n_states,
           r.n_symbols, v.entropy_rate, v.distance, v.against, v.digest,
           (SELECT v.entropy_rate - p.entropy_rate FROM pfsa_versions p
            WHERE p.model_id = v.model_id AND p.number = v.parent) AS cost,
           CASE WHEN v.number < r.last_number THEN r.id END AS unfinished_run,
           (SELECT CAST({object}(t.tag, t.value) AS TEXT) FROM pfsa_tags t
            WHERE t.model_id = v.model_id AND t.number = v.number) AS tags,
           (SELECT CAST({array}(a.alias) AS TEXT) FROM pfsa_aliases a
            WHERE a.model_id = v.model_id AND a.number = v.number) AS aliases,
           (SELECT n.note FROM pfsa_notes n
            WHERE n.model_id = v.model_id AND n.number = v.number) AS note,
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
_PROVENANCE = [field.name for field in dataclasses.fields(Provenance)]
_COUNTS = (
    select(transitions.c.first_step, transitions.c.last_step, func.sum(transitions.c["count"]))
    .where(transitions.c.run_id == bindparam("run"), transitions.c["count"].is_not(None))
    .where(transitions.c.last_step <= bindparam("most"))
    .group_by(transitions.c.first_step, transitions.c.last_step)
)
_SAVED = {
    "first": "first_number",
    "last": "last_number",
    "base": "base_number",
    "key": "save_key",
    "stop_reason": "stop_reason",
}
_RUNS_AT_ONCE = 1_000  # well within the number of parameters that a statement may have


def describe(session: Session, keys: Sequence[Key]) -> list[Version]:
    """The versions with these keys, in the same order."""
    pairs = [tuple(key) for key in keys]
    rows = session.rows(_STATEMENTS[session.backend], keys=fields.encode(pairs))
    shares = _data_shares(session, list({row.unfinished_run for row in rows} - {None}))
    found = {(row.model_id, row.number): _version(session, row._asdict(), shares) for row in rows}
    return Versions(found[pair] for pair in pairs if pair in found)


def _data_shares(session: Session, run_ids: list[int]) -> dict[tuple[int, int], float]:
    """By run and step, the share of the data. Only a recount adds any, so other runs are skipped."""
    shares = {}
    for start in range(0, len(run_ids), _RUNS_AT_ONCE):
        wanted = versions.c.run_id.in_(run_ids[start : start + _RUNS_AT_ONCE])
        recounted = select(versions.c.run_id).where(wanted, versions.c.op == "recount")
        query = select(runs.c.id, runs.c.last_number - runs.c.first_number + 1).where(
            runs.c.id.in_(recounted)
        )
        for run, steps in session.query(query):
            with suppress(TypeError, ValueError):  # damage is for `verify` to report
                held = data_shares(*columns(session.bulk(_COUNTS, run=run, most=steps), 3))
                shares |= {(run, step): share for step, share in enumerate(held)}
    return shares


def one(session: Session, model: int, number: int) -> Version:
    return describe(session, [(model, number)])[0]


def _version(
    session: Session, cells: dict[str, Any], shares: dict[tuple[int, int], float]
) -> Version:
    """The query names its columns as a version does its fields."""
    del cells["model_id"]
    tags, aliases = fields.decode(cells["tags"] or "{}"), fields.decode(cells["aliases"] or "[]")
    made = as_provenance([cells.pop(name) for name in _PROVENANCE])
    ref = f"{cells['name']}:{cells['number']}"
    cells.update(
        ref=ref,
        data_share=shares.get((cells.pop("unfinished_run"), cells["step"]), 1.0),
        facts=fields.decode(cells["facts"]),
        tags=dict(sorted(tags.items())),
        aliases=tuple(sorted(aliases)),
        is_head=bool(cells["is_head"]),
        archived=bool(cells["archived"]),
        created=datetime.fromisoformat(cells["created"]),
        provenance=pieces.on_demand(session, ref, made),
    )
    return Version(**cells)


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
