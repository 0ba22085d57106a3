"""Which stored versions hold only part of their data.

In format 1, `causal` merged states on a part of the counts and counted the rest in a later step.
The versions before that step lack the rest. So does whatever continues from one of them, under any
name, until a split counts the data again.
"""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from pfsastore.lineage.coverage import step_totals
from pfsastore.store.db import Session, columns, fields
from pfsastore.store.registry import refs

HAS_ORIGIN = """details LIKE '%"origin"%'"""

_ANY_OF_FORMAT_1 = "SELECT id FROM pfsa_runs WHERE package_version = '0.1.0' LIMIT 1"
_RUNS = """
    SELECT m.name, r.id, r.first_number, r.last_number, r.operation, r.details {}
    FROM pfsa_models m JOIN pfsa_runs r ON r.model_id = m.id WHERE m.name = :name
"""
_BRANCHES = _RUNS.format("") + "AND r.base_number = :number"
_RECOUNTS = """r.operation = 'learn' AND EXISTS (
    SELECT 1 FROM pfsa_versions v WHERE v.op = 'recount'
    AND v.model_id = m.id AND v.number BETWEEN r.first_number AND r.last_number
)"""
_BRANCHED = """EXISTS (
    SELECT 1 FROM pfsa_runs b
    WHERE b.model_id = m.id AND b.base_number BETWEEN r.first_number AND r.last_number - 1
)"""
_ROOTS = f"""{_RUNS.format(f", {_RECOUNTS} AS recounts, {_BRANCHED} AS branched")}
    AND r.base_number IS NULL AND (r.{HAS_ORIGIN} OR {_RECOUNTS})
"""
_COUNTS = """
    SELECT first_step, last_step, CAST(SUM(count) AS BIGINT) FROM pfsa_transitions
    WHERE run_id = :run AND count IS NOT NULL AND last_step <= :steps
    GROUP BY first_step, last_step
"""


def data_shares(session: Session, versions: Iterable[tuple[str, int]]) -> dict[str, float]:
    """The share of its data that each partial version holds, by its ref, among these at least."""
    with suppress(*fields.DAMAGE):  # which is for `verify` to report
        if session.value(_ANY_OF_FORMAT_1):
            return _inherited(session, *_roots(session, versions))
    return {}


def _roots(session: Session, versions: Iterable[tuple[str, int]]) -> tuple[list[Any], Any]:
    """Of the names that these versions may descend from: the runs that learnt on a part of the
    counts and may bear on them, and for each ref the roots whose origin it is."""
    wanted: dict[str, set[int]] = defaultdict(set)
    for name, number in versions:
        wanted[name].add(number)
    roots, begun_from, names = [], defaultdict(list), list(wanted)
    for name in names:
        for root in session.query(_ROOTS, name=name):
            roots.append(root)
            named = fields.decode(root.details).get("origin")
            if origin := named and refs.find_exactly(session, named["ref"], named["digest"]):
                names += {origin.name} - wanted.keys()
                wanted[origin.name].add(origin.number)
                begun_from[origin.ref].append(root)
    learnt = [
        run
        for run in roots
        if run.recounts
        if run.branched or any(run.first_number <= n < run.last_number for n in wanted[run.name])
    ]
    return learnt, begun_from


def _inherited(session: Session, learnt: list[Any], begun_from: Any) -> dict[str, float]:
    waiting = []  # each run with its steps' total counts, and how many each of them lacks
    for run in learnt:
        totals = _totals(session, run)
        waiting.append((run, totals, [totals[-1] - total for total in totals]))
    shares: dict[str, float] = {}
    for run, totals, lacking in waiting:
        numbers = range(run.last_number, run.first_number - 1, -1)
        for number, held, lack in zip(numbers, totals[::-1], lacking[::-1], strict=False):
            if lack <= 0 or (ref := f"{run.name}:{number}") in shares:
                continue
            shares[ref] = held / (held + lack)
            for child in session.query(_BRANCHES, name=run.name, number=number) + begun_from[ref]:
                own = _totals(session, child)
                if own[0] == held:  # or else it was only learnt like this version
                    kept = [total == held or child.operation != "split" for total in own]
                    waiting.append((child, own, [lack if k else 0 for k in kept]))
    return shares


def _totals(session: Session, run: Any) -> list[int]:
    rows = session.bulk(_COUNTS, run=run.id, steps=run.last_number - run.first_number + 1)
    return step_totals(*columns(rows, 3)) if rows else [0]
