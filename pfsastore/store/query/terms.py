"""What each field and graph test of a filter stands for in SQL."""

from __future__ import annotations

import difflib
import re
from collections.abc import Callable
from functools import partial
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NamedTuple

from lark import Token
from sqlalchemy import Double, FromClause, Text, bindparam, func, select, text

from pfsastore.store.db.schema import aliases, models, runs, tags, versions
from pfsastore.store.query import graph_terms
from pfsastore.store.query.supplied import Supplied, is_among
from pfsastore.store.query.syntax import Source, unquoted

if TYPE_CHECKING:
    from pfsastore.automaton.machine import Machine
    from pfsastore.data.alphabet import Symbol

MAX_GRAPH_TESTS = 20  # each reads the transitions of every version that the other tests leave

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
    """For a tag or an alias, of which a version may have many: the table that holds `value`."""
    from_json: bool = False
    computed: bool = False


class Computed(NamedTuple):
    """A measure that the database `lacks` for some versions, which are then loaded."""

    rows: Supplied
    lacks: Any
    of: Callable[[Machine], float | None]


class Held(NamedTuple):
    """A `test` of the data in the counts. The database applies it to the `values` that a `field`
    has anywhere, and is then told which `runs` hold one that passed."""

    field: str
    values: Supplied
    test: Any
    runs: Supplied


class Terms:
    """The terms of one search, with the rows that it must supply for them."""

    def __init__(
        self, backend: str, past_aliases: Supplied | None = None, past_tags: Supplied | None = None
    ) -> None:
        self.backend, self._past_tags = backend, past_tags
        self._aliases = aliases if past_aliases is None else past_aliases.table
        self._tags = tags if past_tags is None else past_tags.table
        self.past = past_tags is not None
        self.computed: dict[str, Computed] = {}
        self.held: list[Held] = []
        self._graph_tests: set[tuple[str, int | None]] = set()

    def named(self, source: Source, subject: Any, kind: type | None) -> Term:
        """A field or a call. A tag or an option is read as a `kind`, which is float or str."""
        if not isinstance(subject, Token):
            return self._call(source, subject)
        name, dot, key = subject.partition(".")
        name, key = name.lower(), unquoted(key) if key.startswith('"') else key
        if dot and name == "tags":
            value = self._tags.c["amount" if kind is float else "value"]
            return Term(name, value, key, self._tags, from_json=self.past)
        if dot:
            return Term(name, self._option(key, kind), key, from_json=True)
        if name == "alias":
            return Term(name, self._aliases.c.alias, table=self._aliases)
        if name == "depth":
            stored, lacks = graph_terms.depth(), graph_terms.lacks_depth()
            return self._measure(name, int, stored, lacks, attrgetter("depth"))
        if name not in FIELDS:
            close = difflib.get_close_matches(name, _NAMES, 1)
            listed = f"The fields are {', '.join(_NAMES)}, tags.KEY and options.KEY."
            hint = f"Did you mean {close[0]}? {listed}" if close else listed
            raise source.error(subject, f"there is no field {subject.value!r}", hint)
        return Term(name, FIELDS[name])

    @property
    def visits_each(self) -> bool:
        """Whether a term is costly or is supplied, and so is best met in one pass."""
        return bool(self.past or self._graph_tests or self.computed or self.held)

    def tag(self, key: str, column: str) -> Any:
        """The `value` or the `amount` of a version's tag."""
        if self._past_tags is not None:
            return self._past_tags.value(column, versions.c.model_id, versions.c.number, key)
        return select(tags.c[column]).where(of_version(tags), tags.c.tag == key).scalar_subquery()

    def holds(self, term: Term, test: Callable[[Term], Any]) -> Any:
        """Whether any piece of data in a version's counts passes a test of this field."""
        values = Supplied(self.backend, f"values{len(self.held)}", value=str)
        holders = Supplied(self.backend, f"holders{len(self.held)}")
        self.held.append(
            Held(term.name, values, test(term._replace(value=values.table.c.value)), holders)
        )
        return is_among(runs.c.model_id, runs.c.first_number, select(holders.table))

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
        if name not in self.computed:
            rows = Supplied(self.backend, f"computed{len(self.computed)}", value=kind)
            self.computed[name] = Computed(rows, lacks, of)
        computed = self.computed[name].rows.value("value", versions.c.model_id, versions.c.number)
        return Term(name, func.coalesce(computed, stored), computed=True)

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
