"""The grammar of filters and orderings, and errors that point into them."""

import re
from functools import cache
from typing import Any

from lark import Lark, Token, Tree, UnexpectedInput

from pfsastore.store.db import fields
from pfsastore.store.values import FilterError

MAX_LENGTH = 10_000  # characters, which parse in a few milliseconds

_GRAMMAR = rf"""
    ?filter: any
    ?any: all (_OR all)*
    ?all: term (_AND term)*
    ?term: NOT term -> negation
         | "(" any ")"
         | call -> holds
         | _subject OPERATOR _value -> compare
         | _subject [NOT] _IN "(" _value ("," _value)* ")" -> among
         | _subject [NOT] _LIKE TEXT [_ESCAPE TEXT] -> like
         | _subject _IS [NOT] _NULL -> null
    _subject: FIELD | call
    call: FIELD "(" (_value | END) ("," (_value | END))* ")"
    _value: TEXT | NUMBER | TRUTH
    order: key ("," key)*
    key: _subject [DIRECTION]

    FIELD: /(?:tags|options)\.(?:"(?:[^"]|"")+"|[\w.-]+)|[^\W\d]\w*/i
    TEXT: /'(?:[^']|'')*'/
    NUMBER: /{fields.NUMBER}/
    OPERATOR: /<=|>=|<>|!=|==|<|>|=/
    DIRECTION.2: /(?:asc|desc)\b/i
    TRUTH.2: /(?:true|false)\b/i
    END.2: /end\b/i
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

    def error(
        self, where: Token | Tree[Token] | int, problem: str, hint: str = _EXAMPLE
    ) -> FilterError:
        """An error that shows the place, with a mark under it."""
        first: Any = where.children[0] if isinstance(where, Tree) else where
        position = first if isinstance(first, int) else first.start_pos or 0
        start = max(position - 40, 0)
        shown = re.sub(r"[\s\0-\x1f]", " ", self.written[start : position + 30])
        error = FilterError(
            f"The {self.what} is wrong at character {position + 1}: {problem}.\n"
            f"  {shown}\n  {' ' * (position - start)}^",
            hint,
        )
        error.position = position
        return error


def unquoted(quoted: str) -> str:
    """The text between two quotes, in which a doubled quote stands for one."""
    return quoted[1:-1].replace(quoted[0] * 2, quoted[0])
