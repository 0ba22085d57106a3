"""Which stored versions hold only part of their data.

In format 1, `causal` merged states on a part of the counts and counted the rest in a later step.
The versions before that step lack the rest. So does whatever continues from one of them, under any
name, until a split counts the data again.
"""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from itertools import product
from typing import Any

from pfsastore.lineage.coverage import step_totals
from pfsastore.store.db import Session, columns, fields
from pfsastore.store.runs import pieces

HAS_ORIGIN = """details LIKE '%"origin"%'"""

_ANY_OF_FORMAT_1 = "SELECT id FROM pfsa_runs WHERE package_version = '0.1.0' LIMIT 1"
_RUN = "r.model_id, r.id, r.first_number, r.last_number, r.operation"
_BRANCHES = f"SELECT {_RUN} FROM pfsa_runs r WHERE model_id = :model AND base_number = :number"
_RECOUNTS = """r.operation = 'learn' AND EXISTS (
    SELECT 1 FROM pfsa_versions v WHERE v.op = 'recount'
    AND v.model_id = k.a AND v.number BETWEEN r.first_number AND r.last_number
)"""
_BRANCHED = """EXISTS (
    SELECT 1 FROM pfsa_runs b
    WHERE b.model_id = k.a AND b.base_number BETWEEN r.first_number AND r.last_number - 1
)"""
_ROOTS = "pfsa_runs r WHERE r.model_id = k.a AND r.base_number IS NULL"
_COUNTS = """
    SELECT first_step, last_step, CAST(SUM(count) AS BIGINT) FROM pfsa_transitions
    WHERE run_id = :run AND count IS NOT NULL AND last_step <= :steps
    GROUP BY first_step, last_step
"""


Key = tuple[int, int]
"""A version's model id and number."""


def data_shares(session: Session, versions: Iterable[Key]) -> dict[Key, float]:
    """The share of its data that each partial version holds, among these at least."""
    with suppress(*fields.DAMAGE):  # which is for `verify` to report
        if session.value(_ANY_OF_FORMAT_1):
            return _inherited(session, *_roots(session, versions))
    return {}


def _roots(session: Session, versions: Iterable[Key]) -> tuple[list[Any], dict[Key, list[Any]]]:
    """Of the names that these versions may descend from: the runs that learnt on a part of the
    counts and may bear on them, and for each version the roots whose origin it is."""
    wanted: dict[int, set[int]] = defaultdict(set)
    for model, number in versions:
        wanted[model].add(number)
    recounting, begun_from, asked = [], defaultdict(list), set[int]()
    facts = f"r.details, {_RECOUNTS} AS recounts, {_BRANCHED} AS branched, {_RUN}"
    roots = f"{_ROOTS} AND ({HAS_ORIGIN} OR {_RECOUNTS})"
    while models := wanted.keys() - asked:
        asked |= models
        rows = session.for_each(product(models, [0]), facts, roots)
        for _, details, recounts, branched, *run in rows:
            recounting += [(branched, *run)] if recounts else []
            if origin := pieces.origin_of(session, fields.decode(details)):
                wanted[origin.model_id].add(origin.number)
                begun_from[origin.model_id, origin.number].append(run)
    learnt = [
        (model, run, first, last, operation)
        for branched, model, run, first, last, operation in recounting
        if branched or any(first <= number < last for number in wanted[model])
    ]
    return learnt, begun_from


def _inherited(session: Session, learnt: list[Any], begun_from: Any) -> dict[Key, float]:
    waiting = []  # each run with its steps' total counts, and how many each of them lacks
    for run in learnt:
        totals = _totals(session, *run[1:4])
        waiting.append((run, totals, [totals[-1] - total for total in totals]))
    shares: dict[Key, float] = {}
    for (model, _, first, last, _), totals, lacking in waiting:
        numbers = range(last, first - 1, -1)
        for number, held, lack in zip(numbers, totals[::-1], lacking[::-1], strict=False):
            if lack <= 0 or (key := (model, number)) in shares:
                continue
            shares[key] = held / (held + lack)
            for child in session.bulk(_BRANCHES, model=model, number=number) + begun_from[key]:
                own = _totals(session, *child[1:4])
                if own[0] == held:  # or else it was only learnt like this version
                    kept = [total == held or child[-1] != "split" for total in own]
                    waiting.append((child, own, [lack if k else 0 for k in kept]))
    return shares


def _totals(session: Session, run: int, first: int, last: int) -> list[int]:
    rows = session.bulk(_COUNTS, run=run, steps=last - first + 1)
    return step_totals(*columns(rows, 3)) if rows else [0]
