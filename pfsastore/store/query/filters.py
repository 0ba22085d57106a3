"""The filter language, compiled to SQL with bound parameters."""

import difflib
import math
import operator
import re
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

from lark import Lark, Token, UnexpectedInput
from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Double,
    Select,
    and_,
    exists,
    literal,
    or_,
    select,
    tuple_,
    union_all,
)

from pfsastore.errors import OptionError
from pfsastore.store.db import fields
from pfsastore.store.db.schema import aliases, models, runs, tags, versions
from pfsastore.store.values import FilterError

MAX_LENGTH = 10_000
MAX_NESTING = 10
MAX_COMPARISONS = 200
_MOST_BRANCHES = 6  # each may read every version, so beyond a few, one pass over them is safer

Condition = ColumnElement[bool]

FIELDS: dict[str, Any] = {
    "name": models.c.name,
    "version": versions.c.number,
    "states": versions.c.n_states,
    "symbols": runs.c.n_symbols,
    "entropy_rate": versions.c.entropy_rate,
    "distance": versions.c.distance,
    "method": runs.c.method,
    "op": versions.c.op,
    "author": runs.c.author,
    "created": runs.c.created,
    "mode": runs.c.mode,
    "source": runs.c.source,
    "digest": versions.c.digest,
    "data_digest": runs.c.data_digest,
    "alias": aliases.c.alias,
}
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
_GRAMMAR = rf"""
    ?filter: any
    ?any: all (_OR all)*
    ?all: term (_AND term)*
    ?term: NOT term -> negation
         | "(" any ")"
         | FIELD OPERATOR _value -> compare
         | FIELD [NOT] _IN "(" _value ("," _value)* ")" -> among
         | FIELD [NOT] _LIKE TEXT [_ESCAPE TEXT] -> like
         | FIELD _IS [NOT] _NULL -> null
    _value: TEXT | NUMBER | TRUTH
    order: key ("," key)*
    key: FIELD [DIRECTION]

    FIELD: /tags\.(?:"(?:[^"]|"")+"|[\w.-]+)|[^\W\d]\w*/i
    TEXT: /'(?:[^']|'')*'/
    NUMBER: /{fields.NUMBER}/
    OPERATOR: /<=|>=|<>|!=|==|<|>|=/
    DIRECTION.2: /(?:asc|desc)\b/i
    TRUTH.2: /(?:true|false)\b/i
    NOT.2: /not\b/i
    _OR.2: /or\b/i
    _AND.2: /and\b/i
    _IN.2: /in\b/i
    _IS.2: /is\b/i
    _LIKE.2: /like\b/i
    _ESCAPE.2: /escape\b/i
    _NULL.2: /null\b/i
    %ignore /\s+/
"""
_EXPECTED = {
    "FIELD": "a field",
    "TEXT": "text in 'single quotes'",
    "NUMBER": "a number",
    "TRUTH": "true or false",
    "OPERATOR": "a comparison such as = or <",
    "DIRECTION": "asc or desc",
    "LPAR": "(",
    "RPAR": ")",
    "COMMA": "a comma",
    "$END": "the end",
}
_EXAMPLE = "An example: states < 10 and tags.site = 'north'"


@cache
def _parser() -> Lark:
    return Lark(_GRAMMAR, parser="lalr", start=["filter", "order"], maybe_placeholders=True)


class Source:
    """A filter or an ordering, as the user wrote it."""

    def __init__(self, what: str, written: str) -> None:
        self.what, self.written = what, fields.text(f"The {what}", written, MAX_LENGTH)
        try:
            self.tree: Any = _parser().parse(written, what)
        except UnexpectedInput as error:
            ended = getattr(getattr(error, "token", None), "type", "") == "$END"
            parser: Any = error.interactive_parser
            names = parser.accepts()
            wanted = " or ".join(sorted(_EXPECTED.get(n, n.strip("_").lower()) for n in names))
            position = len(written) if ended else error.pos_in_stream or 0
            raise self.error(position, f"expected {wanted}") from None

    def error(self, where: Token | int, problem: str, hint: str = _EXAMPLE) -> FilterError:
        """An error that shows the place, with a mark under it."""
        position = where if isinstance(where, int) else where.start_pos or 0
        start = max(position - 40, 0)
        shown = re.sub(r"[\s\0-\x1f]", " ", self.written[start : position + 30])
        error = FilterError(
            f"The {self.what} is wrong at character {position + 1}: {problem}.\n"
            f"  {shown}\n  {' ' * (position - start)}^",
            hint,
        )
        error.position = position
        return error

    def field(self, token: Token) -> tuple[str, str | None]:
        """A field's name, and for a tag its key."""
        if token[:5].lower() == "tags.":
            key = token[5:]
            return "tags", key[1:-1].replace('""', '"') if key[0] == '"' else key
        if token.lower() not in FIELDS:
            close = difflib.get_close_matches(token.lower(), FIELDS, 1)
            listed = f"The fields are {', '.join(FIELDS)} and tags.KEY."
            hint = f"Did you mean {close[0]}? {listed}" if close else listed
            raise self.error(token, f"there is no field {token.value!r}", hint)
        return token.lower(), None


class Part(NamedTuple):
    """A filter, or a piece of one, compiled."""

    condition: Condition
    keys: Sequence[Select[Any]] = ()
    """Queries on tags or aliases alone that together find the same versions, if there are any."""
    branches: Sequence[Condition] = ()
    """The sides of any other `or`."""


def _among(keys: Sequence[Select[Any]]) -> Condition:
    """Whether any query finds a version. A union uses each one's index, where OR reads all rows."""
    found = union_all(*keys).subquery()
    return tuple_(versions.c.model_id, versions.c.number).in_(select(found))


class Filter(Source):
    """A comparison with an absent value is false, so `not` gives exactly the other versions."""

    def __init__(self, written: str, backend: str) -> None:
        super().__init__("filter", written)
        self._backend, self._comparisons = backend, 0
        self.all_versions = False
        self._whole = self._compile(self.tree, 0, False)

    def narrow(self, scope: Select[Any]) -> Select[Any]:
        """A query for the keys of versions, kept to those that pass."""
        branches = self._whole.branches
        if 0 < len(branches) <= _MOST_BRANCHES:
            return scope.where(_among([scope.where(branch) for branch in branches]))
        return scope.where(self._whole.condition)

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
        field, modifier, *values = tree.children
        self._comparisons += 1
        if self._comparisons > MAX_COMPARISONS:
            problem = f"it has more than {MAX_COMPARISONS} comparisons, which is the limit"
            raise self.error(field, problem, "Use `in (...)` for a list of values.")
        name, key = self.field(field)
        self.all_versions |= name in _OF_ANY_VERSION
        if key is None:
            column = FIELDS[name]
        else:
            column = tags.c.amount if values and values[0].type == "NUMBER" else tags.c.value
        if tree.data == "null":
            test, negated = column.is_not(None), negated == (modifier is not None)
        elif tree.data == "compare":
            test = _OPERATORS[modifier](column, self._value(column, values[0]))
        else:
            test = self._like(column, *values) if tree.data == "like" else self._in(column, values)
            test = test if modifier is None else ~test
        if column.nullable:
            test = and_(column.is_not(None), test)
        if column.table in (tags, aliases):
            return _attached(
                column.table, test if key is None else (tags.c.tag == key) & test, negated
            )
        if column.table is runs and not negated:  # SQLite then starts from the index on runs
            return Part(versions.c.run_id.in_(select(runs.c.id).where(test).correlate(None)))
        if name == "version" and modifier in ("=", "==") and not negated:
            # The number is second in the key, so SQLite must be led to look it up for each name.
            test &= versions.c.model_id.in_(select(models.c.id).correlate(None))
        return Part(~test if negated else test)

    def _value(self, column: Any, token: Token) -> Any:
        if (token.type == "NUMBER") == (column.type.python_type is str):
            wanted = _EXPECTED["TEXT" if token.type == "NUMBER" else "NUMBER"]
            raise self.error(token, f"expected {wanted}")
        if token.type == "NUMBER":
            number = float(token)
            if not math.isfinite(number):
                raise self.error(token, "the number is too large")
            whole = column.type.python_type is int and number.is_integer() and abs(number) < 2**53
            return literal(int(number), BigInteger) if whole else literal(number, Double)
        value = token.lower() if token.type == "TRUTH" else token[1:-1].replace("''", "'")
        try:
            return fields.moment(value) if column is runs.c.created else value
        except OptionError as error:
            raise self.error(token, "expected a time with its zone", error.hint) from None

    def _in(self, column: Any, tokens: list[Token]) -> Any:
        return column.in_([self._value(column, token) for token in tokens])

    def _like(self, column: Any, token: Token, escape_token: Token | None) -> Any:
        """`like` minds case on both backends. SQLite's own does not, so there it is GLOB."""
        if column is runs.c.created or column.type.python_type is not str:
            raise self.error(token, "`like` is for text")
        escape = "" if escape_token is None else self._value(column, escape_token)
        if escape_token is not None and len(escape) != 1:
            raise self.error(escape_token, "expected one character")
        pieces = re.findall(
            f"(?s){re.escape(escape)}.|." if escape else "(?s).", self._value(column, token)
        )
        if self._backend == "sqlite":
            special = {"%": "*", "_": "?"}
            glob = [special.get(p) or (f"[{p[-1]}]" if p[-1] in "*?[" else p[-1]) for p in pieces]
            return column.op("GLOB", is_comparison=True)("".join(glob))
        like = [
            p if p in "%_" and len(p) == 1 else re.sub("([%_/])", r"/\1", p[-1]) for p in pieces
        ]
        return column.like("".join(like), escape="/")


def _attached(table: Any, test: Condition, negated: bool) -> Part:
    """Whether a version has a tag or alias that passes a test, in the form that uses an index."""
    if negated:
        own = table.c.model_id == versions.c.model_id, table.c.number == versions.c.number
        return Part(~exists().where(*own, test))
    keys = select(table.c.model_id, table.c.number).where(test)
    return Part(tuple_(versions.c.model_id, versions.c.number).in_(keys), [keys])


def ordering(written: str) -> list[Any]:
    """The terms of ORDER BY. Absent values come last, and a tag's numbers before its text."""
    source, terms = Source("order", written), []
    if len(source.tree.children) > MAX_NESTING:
        raise source.error(0, f"it has more than {MAX_NESTING} fields", "Give fewer.")
    for item in source.tree.children:
        field, direction = item.children
        name, key = source.field(field)
        if name == "alias":
            raise source.error(field, "a version can have several aliases", "Use another field.")
        own = tags.c.model_id == versions.c.model_id, tags.c.number == versions.c.number
        columns = (
            [FIELDS[name]]
            if key is None
            else [
                select(column).where(*own, tags.c.tag == key).scalar_subquery()
                for column in (tags.c.amount, tags.c.value)
            ]
        )
        for column in columns:
            term = column.desc() if (direction or "").lower() == "desc" else column.asc()
            terms.append(term.nulls_last() if getattr(column, "nullable", True) else term)
    return terms
