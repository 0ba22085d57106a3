"""What a version's graph says of a word, as SQL for each row of `pfsa_versions`.

A machine is deterministic, so a word has at most one path from each state. The paths are a chain of
joins, one for each symbol.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from sqlalchemy import Boolean, Double, Integer, bindparam, text

if TYPE_CHECKING:
    from pfsastore.automaton.machine import Machine
    from pfsastore.data.alphabet import Alphabet, Symbol

MAX_WORD = 50  # SQLite joins at most 64 tables

_RUN, _STEP = "pfsa_versions.run_id", "pfsa_versions.step"
_OWN = f"run_id = {_RUN} AND step = {_STEP}"
_ALIVE = f"run_id = {_RUN} AND last_step >= {_STEP} AND first_step <= {_STEP}"
_CODE = f"""(
    SELECT code FROM pfsa_symbols WHERE run_id = {_RUN} AND symbol = :symbol{{k}} {{within}}
    ORDER BY (kind = 'text') = :is_text{{k}} DESC LIMIT 1
)"""
_TARGET = f"""(
    SELECT state FROM pfsa_states
    WHERE run_id = {_RUN} AND node = t{{j}}.target_node AND last_step >= {_STEP}
    ORDER BY last_step LIMIT 1
)"""
_NEXT = f"""
    WHERE run_id = {_RUN} AND source = {_TARGET} AND code = word.code{{k}} AND last_step >= {_STEP}
    ORDER BY last_step LIMIT 1
"""
_POSSIBLE = f"t{{k}}.first_step <= {_STEP} AND t{{k}}.probability > 0"
# Each form makes its planner look up one transition at a time. The rows of a run's result all end
# at its step, which saves SQLite one look-up in three.
_JOIN = {
    "sqlite": f"""
        CROSS JOIN pfsa_transitions t{{k}}
        ON t{{k}}.run_id = {_RUN} AND t{{k}}.source = {_TARGET} AND t{{k}}.code = word.code{{k}}
        AND t{{k}}.last_step = CASE WHEN pfsa_versions.number = pfsa_runs.last_number THEN {_STEP}
            ELSE (SELECT last_step FROM pfsa_transitions INDEXED BY pfsa_transitions_source {_NEXT})
            END
        AND {_POSSIBLE}
    """,
    "postgresql": f"JOIN LATERAL (SELECT * FROM pfsa_transitions {_NEXT}) t{{k}} ON {_POSSIBLE}",
}
_SHARE = f"(SELECT share FROM pfsa_shares WHERE {_OWN} AND state = t0.source)"
_TOTAL = f"(SELECT SUM(CAST(count AS DOUBLE PRECISION)) FROM pfsa_transitions WHERE {_ALIVE})"


def _expression(sql: str, kind: Any, word: Sequence[Symbol] = ()) -> Any:
    values: dict[str, Any] = {}
    for k, symbol in enumerate(word):
        values |= {f"symbol{k}": str(symbol), f"is_text{k}": isinstance(symbol, str)}
    bound: list[Any] = [bindparam(name, value, unique=True) for name, value in values.items()]
    return text(f"SELECT {sql}").bindparams(*bound).columns(value=kind).scalar_subquery()


def _paths(backend: str, length: int) -> str:
    """FROM and WHERE for the paths of a word. Only its last symbol can be the end of a trace."""
    codes = (
        _CODE.format(k=k, within="AND kind <> 'end'" if k < length - 1 else "") + f" AS code{k}"
        for k in range(length)
    )
    joins = " ".join(_JOIN[backend].format(j=k - 1, k=k) for k in range(1, length))
    return f"""
        FROM (SELECT {", ".join(codes)} LIMIT 1) word CROSS JOIN pfsa_transitions t0 {joins}
        WHERE t0.run_id = {_RUN} AND t0.last_step >= {_STEP} AND t0.code = word.code0
          AND {_POSSIBLE.format(k=0)}
    """


def emits(backend: str, word: Sequence[Symbol]) -> Any:
    """Whether some state can emit the word."""
    return _expression(f"EXISTS (SELECT 1 {_paths(backend, len(word))})", Boolean, word)


def max_probability(backend: str, word: Sequence[Symbol]) -> Any:
    """The most that any state gives the word."""
    most = f"MAX({_product(backend, ['t0.probability'], len(word))})"
    return _expression(f"{_as_double(backend, most)} {_paths(backend, len(word))}", Double, word)


def probability(backend: str, word: Sequence[Symbol]) -> Any:
    """The word's probability from the stationary vector, unless the version `lacks_shares`."""
    first = [
        "COALESCE(t0.count, t0.probability)",
        f"CASE WHEN t0.count IS NULL THEN {_SHARE} ELSE 1 END",
    ]
    total = _as_double(backend, f"SUM({_product(backend, first, len(word))})")
    sql = f"{total} / COALESCE({_TOTAL}, 1) {_paths(backend, len(word))}"
    return _expression(sql, Double, word)


def _product(backend: str, first: list[str], length: int) -> str:
    """PostgreSQL raises an error where a product of doubles underflows, so it takes decimals."""
    factors = [*first, *(f"t{k}.probability" for k in range(1, length))]
    wide = "REAL" if backend == "sqlite" else "NUMERIC"
    return " * ".join(f"CAST({factor} AS {wide})" for factor in factors)


def _as_double(backend: str, aggregate: str) -> str:
    rounded = aggregate if backend == "sqlite" else f"ROUND({aggregate}, 300)"
    return f"CAST(COALESCE({rounded}, 0) AS DOUBLE PRECISION)"


def lacks_shares() -> Any:
    """Whether a version has neither counts nor a stored stationary vector."""
    count = f"(SELECT count FROM pfsa_transitions WHERE {_ALIVE} LIMIT 1)"
    stored = f"EXISTS (SELECT 1 FROM pfsa_shares WHERE {_OWN})"
    return _expression(f"{count} IS NULL AND NOT {stored}", Boolean)


def depth() -> Any:
    return _expression(f"depth FROM pfsa_depths WHERE {_OWN}", Integer)


def lacks_depth() -> Any:
    return _expression(f"NOT EXISTS (SELECT 1 FROM pfsa_depths WHERE {_OWN})", Boolean)


def codes_of(alphabet: Alphabet, word: Sequence[Any]) -> list[int | None]:
    """Each symbol's code, or None. A symbol is matched by its value, or else by its spelling."""
    spelt = {str(symbol): code for code, symbol in enumerate(alphabet)}
    exact = {(str(symbol), isinstance(symbol, str)): code for code, symbol in enumerate(alphabet)}
    return [exact.get((str(s), isinstance(s, str)), spelt.get(str(s))) for s in word]


def probability_in(machine: Machine, word: Sequence[Symbol]) -> float:
    """`probability`, for a machine in memory."""
    rows, weights = machine.stationary.nonzero()[0], machine.stationary[machine.stationary != 0]
    for k, code in enumerate(codes_of(machine.alphabet, word), 1):
        if code is None or (machine.traces and code == len(machine.alphabet) - 1 and k < len(word)):
            return 0.0
        rows, chances = machine.slots.on(rows, code)
        rows, weights = rows[rows >= 0], (weights * chances)[rows >= 0]
    return float(weights.sum())
