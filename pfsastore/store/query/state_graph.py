"""Questions about states that the database answers itself, with recursive queries.

A state's id is unique within a run. A run that continues from a version begins with copies of its
states, which have the same ids; the queries cross from run to run through these copies.
"""

from __future__ import annotations

from collections.abc import Iterable
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

from sqlalchemy import TextClause, text

from pfsastore import limits
from pfsastore.errors import LimitError, OptionError
from pfsastore.store.db import fields
from pfsastore.store.db.session import Session
from pfsastore.store.registry import refs
from pfsastore.store.registry.refs import Place
from pfsastore.store.runs import records
from pfsastore.store.values import Link, Trace, UnknownRefError, Version

if TYPE_CHECKING:
    import networkx as nx

MAX_WORD = 10_000
_WIDTH = len(str(limits.MAX_SYMBOLS - 1))

_BIRTH = text(f"""
    WITH RECURSIVE {refs.LINE}
    SELECT s.run_id, s.state, s.label, v.number
    FROM line CROSS JOIN pfsa_states s CROSS JOIN pfsa_versions v
    WHERE s.run_id = line.run_id AND s.state = :state AND s.first_step <= line.step
      AND v.run_id = s.run_id AND v.step = s.first_step
    ORDER BY v.number DESC LIMIT 1
""")
_LABELLED = text(f"""
    WITH RECURSIVE {refs.LINE}
    SELECT s.state, line.number,
           CASE WHEN s.last_step < line.step THEN s.last_step ELSE line.step END
    FROM line CROSS JOIN pfsa_states s
    WHERE s.run_id = line.run_id AND s.label = :label AND s.first_step <= line.step
    ORDER BY 2 DESC, 3 DESC LIMIT 2
""")

# A class row links a state to the state on its other side, whichever of the two is the coarse one.
_OTHER = "CASE WHEN c.fine_state = s.state THEN c.coarse_state ELSE c.fine_state END"
_LINKED = "c.run_id = s.run_id AND (c.fine_state = s.state OR c.coarse_state = s.state)"
_KIN = "kin CROSS JOIN pfsa_states s"
_IS_KIN = "s.run_id = kin.run_id AND s.state = kin.state"
_SEED = "SELECT CAST(:run AS INTEGER), CAST(:state AS INTEGER)"


def _links(recursion: str, step: str, columns: str) -> TextClause:
    return text(f"""
        WITH RECURSIVE kin(run_id, state) AS ({_SEED} UNION {recursion})
        SELECT v.number, v.op, {columns}
        FROM {_KIN} CROSS JOIN pfsa_classes c CROSS JOIN pfsa_versions v
        LEFT JOIN pfsa_states o ON o.run_id = s.run_id AND o.state = {_OTHER}
        WHERE {_IS_KIN} AND {_LINKED} AND c.step = {step}
          AND v.run_id = c.run_id AND v.step = c.step
        ORDER BY 1, 3, 5
    """)


_ANCESTORS = _links(
    f"""
    SELECT COALESCE(c.run_id, base.run_id), COALESCE({_OTHER}, s.state)
    FROM {_KIN}
    JOIN pfsa_runs r ON r.id = s.run_id
    LEFT JOIN pfsa_classes c ON {_LINKED} AND c.step = s.first_step
    LEFT JOIN pfsa_versions base
      ON s.first_step = 0 AND base.model_id = r.model_id AND base.number = r.base_number
    WHERE {_IS_KIN} AND COALESCE(c.run_id, base.run_id) IS NOT NULL
    """,
    "s.first_step",
    "o.state, o.label, s.state, s.label",
)
# A state goes on in two ways: into the step that ends it, and into runs that branch off it.
_DESCENDANTS = _links(
    f"""
    SELECT COALESCE(c.run_id, child.id), CASE WHEN way.branch = 1 THEN s.state ELSE {_OTHER} END
    FROM {_KIN}
    CROSS JOIN (SELECT 0 AS branch UNION ALL SELECT 1) way
    JOIN pfsa_runs r ON r.id = s.run_id
    LEFT JOIN pfsa_classes c ON way.branch = 0 AND {_LINKED} AND c.step = s.last_step + 1
    LEFT JOIN pfsa_runs child
      ON way.branch = 1 AND child.model_id = r.model_id AND child.base_number >= r.first_number
      AND child.base_number <= r.last_number
      AND child.base_number - r.first_number + CASE WHEN r.base_number IS NULL THEN 0 ELSE 1 END
          BETWEEN s.first_step AND s.last_step
    WHERE {_IS_KIN} AND COALESCE(c.run_id, child.id) IS NOT NULL
    """,
    "s.last_step + 1",
    "s.state, s.label, o.state, o.label",
)

_ALIVE = "run_id = :run AND last_step >= :step AND first_step <= :step"
_STATES = text(
    f"SELECT state FROM pfsa_states WHERE {_ALIVE} AND (state = :state OR label = :label)"
)
_TARGET = """(
    SELECT s.state FROM pfsa_states s
    WHERE s.run_id = :run AND s.node = t.target_node AND s.last_step >= :step
    ORDER BY s.last_step LIMIT 1
)"""


def _walking(sql: str) -> dict[str, TextClause]:
    """A walk for each backend. Unless told, SQLite would read the whole run for each move."""
    hinted = sql.replace("transitions t", "transitions t INDEXED BY pfsa_transitions_source")
    return {"sqlite": text(hinted), "postgresql": text(sql)}


_REACHABLE = _walking(f"""
    WITH RECURSIVE reached(state) AS (
        SELECT CAST(:state AS INTEGER)
        UNION
        SELECT {_TARGET} FROM reached CROSS JOIN pfsa_transitions t
        WHERE t.source = reached.state AND {_ALIVE}
    )
    SELECT state FROM reached ORDER BY state
""")
# The word is one parameter: the codes of its symbols, each with the same number of digits.
_FOLLOW = _walking(f"""
    WITH RECURSIVE walk(done, state) AS (
        SELECT 0, state FROM pfsa_states
        WHERE {_ALIVE} AND state = COALESCE(CAST(:state AS INTEGER), state)
        UNION
        SELECT walk.done + 1, {_TARGET} FROM walk CROSS JOIN pfsa_transitions t
        WHERE walk.done < :length AND t.source = walk.state AND {_ALIVE} AND t.code =
            CAST(SUBSTR(:word || '{"0" * _WIDTH}', walk.done * {_WIDTH} + 1, {_WIDTH}) AS INTEGER)
    )
    SELECT state FROM walk WHERE done = :length ORDER BY state
""")


class Birth(NamedTuple):
    run_id: int
    state: int
    label: str
    number: int


def trace(session: Session, place: Place, state: int | str) -> Trace:
    birth = _birth(session, place, state)
    ancestors, descendants = _kin(session, _ANCESTORS, birth), _kin(session, _DESCENDANTS, birth)
    return Trace(place.name, birth.state, birth.label, birth.number, ancestors, descendants)


def joined(session: Session, place: Place, a: int | str, b: int | str) -> int | None:
    births = _birth(session, place, a), _birth(session, place, b)
    if births[0] == births[1]:
        raise OptionError(f"{a!r} and {b!r} are the same state.", "Name two states.")
    ours, theirs = (_merged_into(_kin(session, _DESCENDANTS, birth)) for birth in births)
    before = set(refs.line(session, place.model_id, place.number))
    for number, after in sorted(ours.keys() & theirs.keys()):
        brings_two = len(ours[number, after] | theirs[number, after]) > 1
        if brings_two and (
            number in before or place.number in refs.line(session, place.model_id, number)
        ):
            return number
    return None


def reachable(session: Session, place: Place, state: int | str) -> list[int]:
    start = _alive(session, place, state)
    rows = session.rows(_REACHABLE[session.backend], run=place.run_id, step=place.step, state=start)
    return [row[0] for row in rows]


def follow(
    session: Session, place: Place, word: Iterable[Any], start: int | str | None
) -> list[int]:
    """A symbol is matched by its value, or failing that by its spelling."""
    from pfsastore.data.alphabet import END
    from pfsastore.store.runs.loading import as_alphabet

    if not isinstance(word, Iterable):
        raise OptionError(f"The word is {word!r}.", "Give text, or a list of symbols.")
    symbols = list(islice(word, MAX_WORD + 1))
    if len(symbols) > MAX_WORD:
        raise LimitError(f"The word is past the limit of {MAX_WORD:,} symbols.", "Give its end.")
    alphabet = as_alphabet(session.rows(records.PARTS["symbols"], run=place.run_id))
    code_of: dict[Any, int] = {str(symbol): code for code, symbol in enumerate(alphabet)}
    code_of |= {symbol: code for code, symbol in enumerate(alphabet)}
    if start is None and alphabet[-1] is END:
        symbols.insert(0, END)  # every transition on END leads to the start state
    state = None if start is None else _alive(session, place, start)
    codes = [code_of.get(s, code_of.get(str(s))) if s.__hash__ else None for s in symbols]
    if None in codes:
        return []
    spelt = "".join(f"{code:0{_WIDTH}}" for code in codes)
    at = {"run": place.run_id, "step": place.step, "state": state}
    rows = session.rows(_FOLLOW[session.backend], word=spelt, length=len(codes), **at)
    return [row[0] for row in rows]


def lineage(versions: list[Version]) -> nx.DiGraph[int]:
    import networkx as nx

    graph: nx.DiGraph[int] = nx.DiGraph()
    for version in versions:
        graph.add_node(version.number, **vars(version))
        if version.parent is not None:
            graph.add_edge(version.parent, version.number, op=version.op)
    return graph


def _kin(session: Session, query: TextClause, birth: Birth) -> tuple[Link, ...]:
    return tuple(Link(*row) for row in session.rows(query, run=birth.run_id, state=birth.state))


def _merged_into(links: Iterable[Link]) -> dict[tuple[int, int | None], set[int]]:
    members: dict[tuple[int, int | None], set[int]] = {}
    for link in links:
        if link.op == "merge":
            members.setdefault((link.number, link.after), set()).add(link.before)
    return members


def _id_or_label(state: int | str) -> tuple[int | None, str | None]:
    if isinstance(state, str):
        return None, fields.text("The label", state)
    return limits.whole("The state", state, 0, 2**31 - 1), None


def _birth(session: Session, place: Place, state: int | str) -> Birth:
    """The latest state with this id or label between the root and a version."""
    wanted, label = _id_or_label(state)
    on_line = {"model": place.model_id, "number": place.number}
    if label is not None:
        rows = session.rows(_LABELLED, label=label, **on_line)
        if len(rows) == 2 and rows[0][1:] == rows[1][1:]:
            raise UnknownRefError(f"Several states are labelled {label!r}.", "Give an id.")
        if rows:
            wanted, on_line["number"] = rows[0][:2]
    row = None if wanted is None else session.first(_BIRTH, state=wanted, **on_line)
    if row is None:
        raise UnknownRefError(
            f"Neither {place.ref} nor a version before it has a state {state!r}.",
            "`show` lists a version's states.",
        )
    return Birth(*row)


def _alive(session: Session, place: Place, state: int | str) -> int:
    wanted, label = _id_or_label(state)
    rows = session.rows(_STATES, run=place.run_id, step=place.step, state=wanted, label=label)
    if len(rows) != 1:
        problem = "several states labelled" if rows else "no state"
        raise UnknownRefError(f"{place.ref} has {problem} {state!r}.", "`show` lists its states.")
    return int(rows[0][0])
