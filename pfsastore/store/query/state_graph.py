"""Questions about states that the database answers itself, with recursive queries.

A state's id is unique within a run. A run that continues from a version begins with copies of its
states, which have the same ids; the queries cross from run to run through these copies.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from difflib import get_close_matches
from functools import cache, partial
from heapq import nsmallest
from itertools import islice, starmap
from typing import Any, NamedTuple

from pfsastore import limits
from pfsastore.automaton.labels import is_telling
from pfsastore.data.alphabet import END, Alphabet
from pfsastore.errors import DataError, LimitError, MachineError, OptionError
from pfsastore.store.db import Session, fields
from pfsastore.store.query.graph_terms import codes_of
from pfsastore.store.registry import refs
from pfsastore.store.registry.refs import Place, Ref
from pfsastore.store.runs import loading
from pfsastore.store.values import Link, Trace, UnknownRefError

MAX_WORD = 10_000  # the word is one parameter of 40 kB
_MOST_LOADS = 100  # versions that a trace loads for their labels, nearest first
_WIDTH = len(str(limits.MAX_SYMBOLS - 1))

_BIRTH = f"""{refs.WITH_LINE}
    SELECT s.run_id, s.state, v.number
    FROM line CROSS JOIN pfsa_states s CROSS JOIN pfsa_versions v
    WHERE s.run_id = line.run_id AND s.state = :state AND s.first_step <= line.step
      AND v.run_id = s.run_id AND v.step = s.first_step
    ORDER BY v.number DESC LIMIT 1
"""
_LABELLED = f"""{refs.WITH_LINE}
    SELECT s.state, line.number,
           CASE WHEN s.last_step < line.step THEN s.last_step ELSE line.step END
    FROM line CROSS JOIN pfsa_states s
    WHERE s.run_id = line.run_id AND s.label = :label AND s.first_step <= line.step
    ORDER BY 2 DESC, 3 DESC LIMIT 2
"""

# A class row links a state to the state on its other side, whichever of the two is the coarse one.
_OTHER = "CASE WHEN c.fine_state = s.state THEN c.coarse_state ELSE c.fine_state END"
_LINKED = "c.run_id = s.run_id AND (c.fine_state = s.state OR c.coarse_state = s.state)"
_KIN = "kin CROSS JOIN pfsa_states s"
_IS_KIN = "s.run_id = kin.run_id AND s.state = kin.state"
_SEED = "SELECT CAST(:run AS INTEGER), CAST(:state AS INTEGER)"


def _links(recursion: str, step: str, columns: str) -> str:
    return f"""
        WITH RECURSIVE kin(run_id, state) AS ({_SEED} UNION {recursion})
        SELECT v.number, v.op, {columns}, v.parent
        FROM {_KIN} CROSS JOIN pfsa_classes c CROSS JOIN pfsa_versions v
        LEFT JOIN pfsa_states o ON o.run_id = s.run_id AND o.state = {_OTHER}
        WHERE {_IS_KIN} AND {_LINKED} AND c.step = {step}
          AND v.run_id = c.run_id AND v.step = c.step
        ORDER BY 1, 3, 5
    """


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
_TARGET = """(
    SELECT s.state FROM pfsa_states s
    WHERE s.run_id = :run AND s.node = t.target_node AND s.last_step >= :step
    ORDER BY s.last_step LIMIT 1
)"""
_START = f"SELECT {_TARGET} FROM pfsa_transitions t WHERE {_ALIVE} AND code = :end LIMIT 1"
# Unless told, SQLite would read the whole run for each move of a walk.
_INDEX = {"sqlite": "INDEXED BY pfsa_transitions_source", "postgresql": ""}
_REACHABLE = f"""
    WITH RECURSIVE reached(state) AS (
        SELECT CAST(:state AS INTEGER)
        UNION
        SELECT {_TARGET} FROM reached CROSS JOIN pfsa_transitions t {{}}
        WHERE t.source = reached.state AND {_ALIVE} AND t.probability > 0 AND t.code <> :end
    )
    SELECT state FROM reached ORDER BY state
"""
# The word is one parameter: the codes of its symbols, each with the same number of digits.
_FOLLOW = f"""
    WITH RECURSIVE walk(done, state) AS (
        SELECT 0, state FROM pfsa_states
        WHERE {_ALIVE} AND state = COALESCE(CAST(:state AS INTEGER), state)
        UNION
        SELECT walk.done + 1, {_TARGET} FROM walk CROSS JOIN pfsa_transitions t {{}}
        WHERE walk.done < :length AND t.source = walk.state AND {_ALIVE}
          AND t.probability > 0 AND t.code =
            CAST(SUBSTR(:word || '{"0" * _WIDTH}', walk.done * {_WIDTH} + 1, {_WIDTH}) AS INTEGER)
    )
    SELECT state FROM walk WHERE done = :length ORDER BY state
"""


class Birth(NamedTuple):
    run_id: int
    state: int
    number: int


def trace(session: Session, place: Place, state: int | str) -> Trace:
    birth = _birth(session, place, state)
    kin = [_kin(session, query, birth) for query in (_ANCESTORS, _DESCENDANTS)]
    numbers = {link.number for links in kin for link in links}
    near = set(nsmallest(_MOST_LOADS, numbers, key=lambda n: (abs(n - birth.number), n)))

    @cache
    def labels_in(number: int) -> dict[int, str]:
        machine = loading.load_machine(session, refs.resolve(session, Ref(place.name, number)))
        return dict(zip(machine.state_ids, machine.labels, strict=True))

    def readable(link: Link, parent: int) -> Link:
        """Where a stored label says little, its machine derives a better one."""
        if link.number not in near:
            return link
        if not is_telling(link.before_label):
            link = replace(link, before_label=labels_in(parent)[link.before])
        if link.after is not None and not is_telling(link.after_label or ""):
            link = replace(link, after_label=labels_in(link.number)[link.after])
        return link

    ancestors, descendants = (tuple(starmap(readable, links.items())) for links in kin)
    label = labels_in(place.number).get(birth.state) or labels_in(birth.number)[birth.state]
    return Trace(place.name, birth.state, label, birth.number, ancestors, descendants)


def joined(session: Session, place: Place, a: int | str, b: int | str) -> int | None:
    births = _birth(session, place, a), _birth(session, place, b)
    if births[0] == births[1]:
        raise OptionError(f"{a!r} and {b!r} are the same state.", "Name two states.")
    kin = [_kin(session, _DESCENDANTS, birth) for birth in births]
    ours, theirs = ({(x.number, x.after) for x in links if x.op == "merge"} for links in kin)
    members = Counter((link.number, link.after) for link in kin[0] | kin[1])
    line = partial(refs.line, session, place.model_id)
    before = set(line(place.number))
    for number, after in sorted(ours & theirs):
        if members[number, after] > 1 and (number in before or place.number in line(number)):
            return number
    return None


def reachable(session: Session, place: Place, state: int | str) -> list[int]:
    end = _end_code(loading.load_alphabet(session, place))
    at = {"run": place.run_id, "step": place.step, "state": _alive(session, place, state)}
    return session.column(_REACHABLE.format(_INDEX[session.backend]), end=end, **at)


def follow(
    session: Session, place: Place, word: Iterable[Any], start: int | str | None
) -> list[int]:
    alphabet, at = loading.load_alphabet(session, place), {"run": place.run_id, "step": place.step}
    codes, end = _codes(place, alphabet, word), _end_code(alphabet)
    # Every transition on END leads to the start state, and a stream starts anywhere.
    state = session.value(_START, end=end, **at) if start is None else _alive(session, place, start)
    if end in codes[:-1]:
        return []
    spelt, sql = (
        "".join(f"{code:0{_WIDTH}}" for code in codes),
        _FOLLOW.format(_INDEX[session.backend]),
    )
    return session.column(sql, word=spelt, length=len(codes), state=state, **at)


def _codes(place: Place, alphabet: Alphabet, word: Iterable[Any]) -> list[int | None]:
    if not isinstance(word, Iterable):
        raise OptionError(f"The word is {word!r}.", "Give text, or a list of symbols.")
    symbols = list(islice(word, MAX_WORD + 1))
    if len(symbols) > MAX_WORD:
        raise LimitError(f"The word is past the limit of {MAX_WORD:,} symbols.", "Give its end.")
    codes = codes_of(alphabet, symbols)
    if None in codes:
        unknown = symbols[codes.index(None)]
        close = get_close_matches(str(unknown), list(map(str, alphabet)), 1)
        hint = f"Did you mean {close[0]!r}?" if close else "`show` lists its symbols."
        raise DataError(f"{place.ref} has no symbol {unknown!r}.", hint)
    return codes


def _end_code(alphabet: Alphabet) -> int:
    return len(alphabet) - 1 if alphabet[-1] is END else -1


def _kin(session: Session, query: str, birth: Birth) -> dict[Link, int]:
    """Each link, with the number of the version before it."""
    rows = session.bulk(query, run=birth.run_id, state=birth.state)
    return {Link(*link): parent for *link, parent in rows}


def _id(state: int) -> int:
    return limits.whole("state", state, 0, 2**31 - 1)


def _birth(session: Session, place: Place, state: int | str) -> Birth:
    """The latest state with this id or label between the root and a version."""
    wanted, on_line = None, {"model": place.model_id, "number": place.number}
    if not isinstance(state, str):
        wanted = _id(state)
    elif state in (machine := loading.load_machine(session, place)).labels:
        wanted = machine.state_ids[machine.row(state)]
    elif rows := session.bulk(_LABELLED, label=fields.text("The label", state), **on_line):
        (wanted, *latest), *others = rows
        if [rest for _, *rest in others] == [latest]:
            raise UnknownRefError(f"Several states are labelled {state!r}.", "Give an id.")
        on_line["number"] = latest[0]
    if not (rows := session.bulk(_BIRTH, state=wanted, **on_line)):
        raise UnknownRefError(
            f"Neither {place.ref} nor a version before it has a state {state!r}.",
            "`show` lists a version's states.",
        )
    return Birth(*rows[0])


def _alive(session: Session, place: Place, state: int | str) -> int:
    """The id of one of a version's states."""
    machine = loading.load_machine(session, place)
    try:
        return machine.state_ids[machine.row(state if isinstance(state, str) else _id(state))]
    except MachineError as error:
        raise UnknownRefError(f"{place.ref}: {error.message}", error.hint) from None
