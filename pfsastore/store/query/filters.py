"""Filters and orderings, compiled to SQL with bound parameters."""

import math
import operator
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa
from lark import Token
from sqlalchemy import ColumnElement, FromClause, Select, and_, exists, func, or_, select

from pfsastore.errors import OptionError
from pfsastore.store.db import fields
from pfsastore.store.db.schema import models, runs, versions
from pfsastore.store.query.syntax import Source, unquoted
from pfsastore.store.query.terms import INFINITE, Term, Terms, of_version

# With these limits a statement stays within what SQLite's parser takes.
MAX_NESTING = 10
MAX_COMPARISONS = 200
_MOST_BRANCHES = 6  # each may read every version, so beyond a few, one pass over them is safer

Condition = ColumnElement[bool]

_KEY = sa.tuple_(versions.c.model_id, versions.c.number)
_OF_ANY_VERSION = {"alias", "version", "op", "digest"}
_OPERATORS = {
    "=": operator.eq,
    "==": operator.eq,
    "!=": operator.ne,
    "<>": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


class Part(NamedTuple):
    """A filter, or a piece of one, compiled."""

    condition: Condition
    keys: Sequence[Select[Any]] = ()
    """Queries on tags or aliases alone that together find the same versions, if there are any."""
    branches: Sequence[Condition] = ()
    """The sides of any other `or`."""


def _among(keys: Sequence[Select[Any]]) -> Condition:
    """Whether any query finds a version. A union uses each one's index, where OR reads all rows."""
    return _KEY.in_(keys[0] if len(keys) == 1 else select(sa.union_all(*keys).subquery()))


class Filter(Source):
    """A comparison with an absent value is false, so `not` gives exactly the other versions."""

    def __init__(self, written: str, terms: Terms) -> None:
        super().__init__("filter", written)
        self._terms, self._comparisons, self._loosely = terms, 0, False
        self.all_versions = False
        self._whole = self._compile(self.tree, 0, False)

    def narrow(self, scope: Select[Any]) -> Select[Any]:
        """A query for the keys of versions, kept to those that pass."""
        branches = self._whole.branches
        if 0 < len(branches) <= _MOST_BRANCHES and not self._terms.visits_each:
            return scope.where(_among([scope.where(branch) for branch in branches]))
        return scope.where(self._whole.condition)

    def loosened(self) -> Condition:
        """Whether a version may pass, whatever the measures to be computed turn out to be."""
        self._comparisons, self._loosely = 0, True
        return self._compile(self.tree, 0, False).condition

    def _compile(self, tree: Any, depth: int, negated: bool) -> Part:
        if depth > MAX_NESTING:
            problem = f"it is nested more than {MAX_NESTING} deep, which is the limit"
            raise self.error(0, problem, "Simplify it.")
        if tree.data == "negation":
            return self._compile(tree.children[1], depth + 1, not negated)
        if tree.data not in ("any", "all"):
            return self._comparison(tree, negated)
        parts = [self._compile(child, depth + 1, negated) for child in tree.children]
        if (tree.data == "any") == negated:
            return Part(and_(*[part.condition for part in parts]))
        if all(part.keys for part in parts):
            keys = [query for part in parts for query in part.keys]
            return Part(_among(keys), keys)
        branches = [branch for part in parts for branch in part.branches or [part.condition]]
        return Part(or_(*branches), branches=branches)

    def _comparison(self, tree: Any, negated: bool) -> Part:
        subject, *rest = tree.children
        self._comparisons += 1
        if self._comparisons > MAX_COMPARISONS:
            problem = f"it has more than {MAX_COMPARISONS} comparisons, which is the limit"
            raise self.error(subject, problem, "Use `in (...)` for a list of values.")
        if tree.data == "holds":
            emits = self._terms.emits(self, subject)
            return Part(~emits if negated else emits)
        modifier, *values = rest
        kind = str if not values or values[0].type != "NUMBER" else float
        term = self._terms.named(self, subject, kind if values else None)
        self.all_versions |= term.name in _OF_ANY_VERSION
        if (term.computed or term.several) and self._loosely:
            return Part(sa.true())
        if tree.data == "null":
            negated = negated == (modifier is not None)
        if term.several:
            held = self._terms.any_passes(
                term, lambda t: self._test(t, tree.data, modifier, values)
            )
            return Part(~held if negated else held)
        test = self._test(term, tree.data, modifier, values)
        if term.table is not None:
            tests = [test]
            if term.key is not None and kind is float:
                tests += _infinite(term.table, tree.data, modifier)
            own = sa.true() if term.key is None else term.table.c.tag == term.key
            return _attached(term.table, [own & test for test in tests], negated)
        if getattr(term.value, "table", None) is runs and not negated:
            # SQLite then starts from the index on runs.
            return Part(versions.c.run_id.in_(select(runs.c.id).where(test).correlate(None)))
        if term.name == "version" and modifier in ("=", "==") and not negated:
            # The number is second in the key, so SQLite must be led to look it up for each name.
            test &= versions.c.model_id.in_(select(models.c.id).correlate(None))
        if negated and getattr(term.value, "nullable", True):
            test = func.coalesce(test, sa.false())
        return Part(~test if negated else test)

    def _test(self, term: Term, form: str, modifier: Any, tokens: list[Any]) -> Any:
        if form == "null":
            return term.value.is_not(None)
        if form == "compare":
            return _OPERATORS[modifier](term.value, self._value(term, tokens[0]))
        if form == "like":
            test = self._like(term, *tokens)
        else:
            test = term.value.in_([self._value(term, token) for token in tokens])
        return test if modifier is None else ~test

    def _value(self, term: Term, token: Token) -> Any:
        kind = term.value.type.python_type
        if (token.type == "NUMBER") == (kind is str):
            wanted = "text in 'single quotes'" if kind is str else "a number"
            raise self.error(token, f"expected {wanted}")
        if token.type == "NUMBER":
            number = float(token)
            if not math.isfinite(number):
                raise self.error(token, "the number is too large")
            if term.from_json and self._terms.backend == "sqlite":
                # SQLite may read a decimal one bit off, so it has to read both sides.
                return func.json_extract(repr(number), "$")
            whole = kind is int and number.is_integer() and abs(number) < 2**53
            return (
                sa.literal(int(number), sa.BigInteger) if whole else sa.literal(number, sa.Double)
            )
        value = token.lower() if token.type == "TRUTH" else unquoted(token)
        try:
            return fields.moment(value) if term.name == "created" else value
        except OptionError as error:
            raise self.error(token, "expected a time with its zone", error.hint) from None

    def _like(self, term: Term, token: Token, escape_token: Token | None) -> Any:
        """`like` minds case on both backends. SQLite's own does not, so there it is GLOB."""
        if term.name == "created" or term.value.type.python_type is not str:
            raise self.error(token, "`like` is for text")
        escape = "" if escape_token is None else self._value(term, escape_token)
        if escape_token is not None and len(escape) != 1:
            raise self.error(escape_token, "expected one character")
        pieces = re.findall(
            f"(?s){re.escape(escape)}.|." if escape else "(?s).", self._value(term, token)
        )
        if self._terms.backend == "sqlite":
            special = {"%": "*", "_": "?"}
            glob = [special.get(p) or (f"[{p[-1]}]" if p[-1] in "*?[" else p[-1]) for p in pieces]
            return term.value.op("GLOB", is_comparison=True)("".join(glob))
        like = [
            p if p in "%_" and len(p) == 1 else re.sub("([%_/])", r"/\1", p[-1]) for p in pieces
        ]
        return term.value.like("".join(like), escape="/")


def _infinite(tags: FromClause, form: str, modifier: Any) -> list[Condition]:
    """The test for infinite tags, if any passes."""
    if form == "compare":
        passing = [text for text, number in INFINITE.items() if _OPERATORS[modifier](number, 0)]
    else:
        passing = [] if modifier is None else list(INFINITE)
    return [tags.c.value.in_(passing)] if passing else []


def _attached(table: FromClause, tests: list[Condition], negated: bool) -> Part:
    """Whether a version has a tag or alias that passes a test, in the form that uses an index."""
    if negated:
        return Part(~exists().where(of_version(table), or_(*tests)))
    keys = [select(table.c.model_id, table.c.number).where(test) for test in tests]
    return Part(_among(keys), keys)


def ordering(written: str, terms: Terms) -> list[Any]:
    """The terms of ORDER BY. Absent values come last, and a key's numbers before its text."""
    source, order = Source("order", written), []
    if len(source.tree.children) > MAX_NESTING:
        raise source.error(0, f"it has more than {MAX_NESTING} fields", "Give fewer.")
    for item in source.tree.children:
        subject, direction = item.children
        term = terms.named(source, subject, float)
        if term.name == "alias":
            raise source.error(subject, "a version can have several aliases", "Use another field.")
        if term.name == "tags":
            values = [terms.tag(str(term.key), kind) for kind in (float, str)]
        else:
            values = [term.value, *([terms.named(source, subject, str).value] if term.key else [])]
        for value in values:
            ordered = value.desc() if (direction or "").lower() == "desc" else value.asc()
            may_lack = term.key is not None or getattr(value, "nullable", True)
            order.append(ordered.nulls_last() if may_lack else ordered)
    return order
