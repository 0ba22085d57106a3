"""What each field and graph test of a filter stands for in SQL."""

from __future__ import annotations

import difflib
import re
import sys
from collections.abc import Callable
from functools import partial
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NamedTuple

from lark import Token
from sqlalchemy import Double, FromClause, Text, bindparam, case, func, select, text

from pfsastore.store.db import Session, fields
from pfsastore.store.db.schema import aliases, models, runs, tags, versions
from pfsastore.store.query import graph_terms
from pfsastore.store.query.supplied import VERSION, Supplied, key_of
from pfsastore.store.query.syntax import Source, unquoted
from pfsastore.store.registry.events import Registry
from pfsastore.store.runs import pieces

if TYPE_CHECKING:
    from pfsastore.data.alphabet import Symbol

MAX_GRAPH_TESTS = 20  # each reads the transitions of every version that the other tests leave
# A tag with such a value has no `amount`, and compares alike with every finite number.
INFINITE = {"inf": sys.float_info.max, "-inf": -sys.float_info.max}

_PARENT = versions.alias("parent")
FIELDS: dict[str, Any] = {
    "name": models.c.name,
    "version": versions.c.number,
    "states": versions.c.n_states,
    "symbols": runs.c.n_symbols,
    "entropy_rate": versions.c.entropy_rate,
    "distance": versions.c.distance,
    "cost": select(versions.c.entropy_rate - _PARENT.c.entropy_rate)
    .where(_PARENT.c.model_id == versions.c.model_id, _PARENT.c.number == versions.c.parent)
    .correlate(versions)
    .scalar_subquery(),
    "method": runs.c.method,
    "op": versions.c.op,
    "author": runs.c.author,
    "created": runs.c.created,
    "mode": runs.c.mode,
    "source": runs.c.source,
    "digest": versions.c.digest,
    "data_digest": runs.c.data_digest,
}
_NAMES = [*FIELDS, "depth", "alias"]
_CALLS = "Write emits('a', 'b'), prob('a', 'b') > 0.1 or max_prob('a') > 0.8."

# An option as a number, as text, or as whatever it is. Each is NULL where it is something else.
_OPTION: dict[str, dict[type | None, str]] = {
    "sqlite": {
        float: "CASE WHEN type IN ('integer', 'real') THEN value END",
        str: "CASE WHEN type IN ('true', 'false') THEN type WHEN type = 'text' THEN value END",
        None: "NULLIF(type, 'null')",
    },
    "postgresql": {
        float: "CASE WHEN jsonb_typeof(value) = 'number' THEN CAST(value AS DOUBLE PRECISION) END",
        str: "CASE WHEN jsonb_typeof(value) IN ('string', 'boolean') "
        "THEN (value #>> '{}') COLLATE \"C\" END",
        None: "NULLIF(jsonb_typeof(value), 'null')",
    },
}
_OPTIONS = {
    "sqlite": "json_each(pfsa_runs.options)",
    "postgresql": "jsonb_each(CAST(pfsa_runs.options AS JSONB))",
}


def of_version(table: FromClause) -> Any:
    """The condition that joins a table's rows to their version."""
    return (table.c.model_id == versions.c.model_id) & (table.c.number == versions.c.number)


class Term(NamedTuple):
    name: str
    value: Any
    key: str | None = None
    """The key of a tag or an option."""
    table: FromClause | None = None
    """For a stored tag or alias, of which a version may have many: the table with `value`."""
    from_json: bool = False
    computed: bool = False
    several: bool = False
    """Whether a version has several values that only Python knows, for `Terms.any_passes`."""


class Terms:
    """The terms of one search. `past` will hold the registries if it is of a past time, and
    `measured` computes what the database lacks."""

    def __init__(
        self, supplied: Supplied, past: dict[int, Registry] | None, measured: Callable[..., Any]
    ) -> None:
        self.backend, self._supplied = supplied.backend, supplied
        self._past, self._measured = past, measured
        self._lookups: dict[Any, Any] = {}
        self._graph_tests: set[tuple[str, int | None]] = set()
        self.visits_each = past is not None
        """Whether a term is costly or is supplied, and so is best met in one pass."""

    def named(self, source: Source, subject: Any, kind: type | None) -> Term:
        """A field or a call. A tag or an option is read as a `kind`, which is float or str."""
        if not isinstance(subject, Token):
            return self._call(source, subject)
        name, dot, key = subject.partition(".")
        name, key = name.lower(), unquoted(key) if key.startswith('"') else key
        if dot and name == "tags" and self._past is None:
            return Term(name, tags.c["amount" if kind is float else "value"], key, tags)
        if dot:
            value = self.tag(key, kind) if name == "tags" else self._option(key, kind)
            return Term(name, value, key, from_json=True)
        if name == "alias":
            return Term(name, aliases.c.alias, table=aliases, several=self._past is not None)
        if name == "depth":
            stored, lacks = graph_terms.depth(), graph_terms.lacks_depth()
            return self._measure(name, int, stored, lacks, attrgetter("depth"))
        if name not in FIELDS:
            close = difflib.get_close_matches(name, _NAMES, 1)
            listed = f"The fields are {', '.join(_NAMES)}, tags.KEY and options.KEY."
            hint = f"Did you mean {close[0]}? {listed}" if close else listed
            raise source.error(subject, f"there is no field {subject.value!r}", hint)
        return Term(name, FIELDS[name], several=name in ("source", "data_digest"))

    def tag(self, key: str, kind: type | None) -> Any:
        """A version's tag, as a number or as text."""
        if (past := self._past) is None:
            number = case(INFINITE, value=tags.c.value, else_=tags.c.amount)
            found = select(number if kind is float else tags.c.value)
            return found.where(of_version(tags), tags.c.tag == key).scalar_subquery()

        def find(_: Session) -> dict[int, Any]:
            return {
                key_of(model, number): INFINITE.get(v, fields.amount(v)) if kind is float else v
                for model, then in past.items()
                for number, own in then.tags.items()
                if (v := own.get(key)) is not None
            }

        return self._lookup((key, kind), float if kind is float else str, find)

    def any_passes(self, term: Term, test: Callable[[Term], Any]) -> Any:
        """Whether any of a version's past aliases, or pieces of data, passes a test. The database
        applies it to all the values that there are, and is then told who has one that passed."""
        passing = self._supplied.passing(lambda value: test(term._replace(value=value)))

        def runs_with(session: Session) -> dict[int, int]:
            return dict.fromkeys(pieces.holders(session, term.name, partial(passing, session)), 1)

        def aliased(session: Session) -> dict[int, int]:
            past = (self._past or {}).items()
            held = [(model, *pair) for model, then in past for pair in then.aliases.items()]
            passed = set(passing(session, {alias for _, alias, _ in held}))
            return {key_of(model, number): 1 for model, alias, number in held if alias in passed}

        self.visits_each = True
        key, find = (VERSION, aliased) if term.name == "alias" else (versions.c.run_id, runs_with)
        return self._supplied.lookup(key, int, find).is_not(None)

    def emits(self, source: Source, call: Any) -> Any:
        """A call that stands alone."""
        name, word = self._word(source, call)
        if name != "emits":
            raise source.error(call, f"{name} is a number, so it needs a comparison", _CALLS)
        return graph_terms.emits(self.backend, word)

    def _call(self, source: Source, call: Any) -> Term:
        name, word = self._word(source, call)
        if name == "emits":
            raise source.error(call, "emits is a test by itself, and has no value", _CALLS)
        if name == "max_prob":
            return Term(name, graph_terms.max_probability(self.backend, word))
        stored, lacks = graph_terms.probability(self.backend, word), graph_terms.lacks_shares()
        of = partial(graph_terms.probability_in, word=word)
        return self._measure(f"prob{word}", float, stored, lacks, of)

    def _measure(self, name: str, kind: type, stored: Any, lacks: Any, of: Any) -> Term:
        self.visits_each = True
        computed = self._lookup(name, kind, partial(self._measured, lacks, of), first=False)
        return Term(name, func.coalesce(computed, stored), computed=True)

    def _lookup(self, what: Any, kind: type, find: Any, first: bool = True) -> Any:
        if what not in self._lookups:
            self._lookups[what] = self._supplied.lookup(VERSION, kind, find, first)
        return self._lookups[what]

    def _option(self, key: str, kind: type | None) -> Any:
        value, options = _OPTION[self.backend][kind], _OPTIONS[self.backend]
        sql = text(f"SELECT {value} FROM {options} WHERE key = :key")
        bound = sql.bindparams(bindparam("key", key, unique=True))
        return bound.columns(value=Double if kind is float else Text).scalar_subquery()

    def _word(self, source: Source, call: Any) -> tuple[str, list[Symbol]]:
        name, *tokens = call.children
        if name.lower() not in ("emits", "prob", "max_prob"):
            raise source.error(call, f"there is no graph test {name.value!r}", _CALLS)
        if len(tokens) > graph_terms.MAX_WORD:
            problem = f"the word has more than {graph_terms.MAX_WORD} symbols, which is the limit"
            raise source.error(call, problem, "Give a part of it, or `follow` it in one model.")
        self.visits_each = True
        self._graph_tests.add((source.what, name.start_pos))
        if len(self._graph_tests) > MAX_GRAPH_TESTS:
            problem = f"the search has more than {MAX_GRAPH_TESTS} graph tests, which is the limit"
            raise source.error(call, problem, "Give fewer.")
        return name.lower(), [_symbol(source, token) for token in tokens]


def _symbol(source: Source, token: Token) -> Symbol:
    match token.type:
        case "TEXT":
            return unquoted(token)
        case "TRUTH":
            return token.lower() == "true"
        case "END":
            from pfsastore.data.alphabet import END  # which imports NumPy

            return END
    if not re.fullmatch("[+-]?[0-9]{1,100}", token):
        raise source.error(token, "expected a symbol: text, a whole number, true, false or end")
    return int(token)
