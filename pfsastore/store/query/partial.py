"""Which stored versions hold only part of their data.

In format 1, `causal` merged states on a part of the counts and counted the rest in a later step.
The versions before that step lack the rest. So does whatever continues from one of them, under any
name, until a split counts the data again.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from sqlalchemy import text

from pfsastore.lineage.coverage import step_totals
from pfsastore.store.db import fields
from pfsastore.store.db.session import Session, columns
from pfsastore.store.registry import refs
from pfsastore.store.registry.refs import Ref

Key = tuple[str, int]
"""A version's name and number."""
Origins = dict[Key, list[tuple[Any, Ref]]]
"""The runs that name each version as their origin, with the ref and digest that they give."""

_RUN = "m.name, r.id, r.first_number, r.last_number, r.operation, r.details"
_FROM = "FROM pfsa_models m JOIN pfsa_runs r ON r.model_id = m.id"
_BRANCHES = text(f"SELECT {_RUN} {_FROM} WHERE m.name = :name AND r.base_number = :number")
_RECOUNTS = """r.operation = 'learn' AND EXISTS (
    SELECT 1 FROM pfsa_versions v WHERE v.op = 'recount'
    AND v.model_id = m.id AND v.number BETWEEN r.first_number AND r.last_number
)"""
_BRANCHED = """EXISTS (
    SELECT 1 FROM pfsa_runs b
    WHERE b.model_id = m.id AND b.base_number BETWEEN r.first_number AND r.last_number - 1
)"""
_ROOTS = {
    backend: text(f"""
        SELECT {_RUN}, {_RECOUNTS} AS recounts, {_BRANCHED} AS branched {_FROM}
        WHERE m.name IN ({names}) AND r.base_number IS NULL
        AND (r.details LIKE '%"origin"%' OR {_RECOUNTS})
    """)
    for backend, names in {
        "sqlite": "SELECT value FROM json_each(:names)",
        "postgresql": "SELECT jsonb_array_elements_text(CAST(:names AS JSONB))",
    }.items()
}
_COUNTS = text("""
    SELECT first_step, last_step, CAST(SUM(count) AS BIGINT) FROM pfsa_transitions
    WHERE run_id = :run AND count IS NOT NULL AND last_step <= :steps
    GROUP BY first_step, last_step
""")


def data_shares(session: Session, versions: Iterable[Key]) -> dict[Key, float]:
    """The share of its data that each partial version holds, among these at least."""
    try:
        return _inherited(session, *_roots(session, versions))
    except fields.DAMAGE:  # which is for `verify` to report
        return {}


def _inherited(session: Session, learnt: list[Any], begun_from: Origins) -> dict[Key, float]:
    waiting = []  # each run with its steps' total counts, and how many each of them lacks
    for run in learnt:
        totals = _totals(session, run)
        waiting.append((run, totals, [totals[-1] - total for total in totals]))
    shares: dict[Key, float] = {}
    while waiting:
        run, totals, lacking = waiting.pop()
        numbers = range(run.last_number, run.first_number - 1, -1)
        for number, held, lack in zip(numbers, totals[::-1], lacking[::-1], strict=False):
            if lack <= 0 or (run.name, number) in shares:
                continue
            shares[run.name, number] = held / (held + lack)
            later = session.rows(_BRANCHES, name=run.name, number=number)
            later += [r for r, o in begun_from[run.name, number] if refs.find_exactly(session, o)]
            for child in later:
                own = _totals(session, child)
                if own[0] == held:  # or else it was only learnt like this version
                    kept = [total == held or child.operation != "split" for total in own]
                    waiting.append((child, own, [lack if k else 0 for k in kept]))
    return shares


def _roots(session: Session, versions: Iterable[Key]) -> tuple[list[Any], Origins]:
    """Of the names that these versions may descend from: the runs that learnt on a part of the
    counts and may bear on them, and the origins of the roots."""
    wanted: dict[str, set[int]] = defaultdict(set)
    for name, number in versions:
        wanted[name].add(number)
    roots, begun_from, asked = [], defaultdict(list), set[str]()
    while names := wanted.keys() - asked:
        asked |= names
        for root in session.rows(_ROOTS[session.backend], names=fields.encode([*names])):
            roots.append(root)
            if origin := fields.decode(root.details).get("origin"):
                ref = Ref.of(origin["ref"])._replace(digest=origin["digest"])
                wanted[ref.name].add(ref.number or 0)
                begun_from[ref.name, ref.number or 0].append((root, ref))
    learnt = [
        run
        for run in roots
        if run.recounts
        if run.branched or any(run.first_number <= n < run.last_number for n in wanted[run.name])
    ]
    return learnt, begun_from


def _totals(session: Session, run: Any) -> list[int]:
    rows = session.bulk(_COUNTS, run=run.id, steps=run.last_number - run.first_number + 1)
    return step_totals(*columns(rows, 3)) if rows else [0]
