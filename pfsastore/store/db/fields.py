"""What may go into a cell: names, text, JSON and times, alike on both backends."""

import json
import math
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from numbers import Real
from typing import Any

from pfsastore.errors import LimitError, OptionError, PfsaError, StoreError
from pfsastore.store.values import DamagedError

MAX_NAME = 200
MAX_TAG_VALUE = 500  # with its key, within what PostgreSQL can index in any script
MAX_TAG_KEY = 100
MAX_TAGS = 1_000
MAX_NOTE = 100_000

DAMAGE = (
    *(PfsaError, ArithmeticError, AttributeError, LookupError),
    *(RecursionError, TypeError, ValueError),
)
"""What reading cells that were changed by hand can raise."""

NUMBER = r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
_NUMBER = re.compile(NUMBER)
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
_CONTROL = re.compile("[\0-\x1f\x7f-\x9f]")
_REF_MARKS = re.compile("[:@~^]")


def described(error: BaseException) -> str:
    """What was raised at damaged rows, as a clause."""
    if isinstance(error, PfsaError):
        return error.message.rstrip(".")
    return f"its rows cannot be read ({type(error).__name__})"


@contextmanager
def undamaged(what: str) -> Iterator[None]:
    """Around the loading of `what` from its rows."""
    try:
        yield
    except DAMAGE as error:
        raise DamagedError(
            f"{what} cannot be loaded: {described(error)}.",
            "Run `verify`. The store is damaged, or was written by a newer pfsastore.",
        ) from None


def text(what: str, value: object, most: int | None = None) -> str:
    """Any text that both backends can hold."""
    if not isinstance(value, str):
        raise OptionError(f"{what} is a {type(value).__name__}.", "Give text.")
    if most is not None and len(value) > most:
        raise LimitError(f"{what} is past the limit of {most:,} characters.", "Shorten it.")
    if found := _UNSTORABLE.search(value):
        raise StoreError(
            f"{what} has the character {found[0]!r}, which a database cannot hold as text.",
            "Remove it. Binary data can be given as whole numbers.",
        )
    return str(value)


def word(what: str, value: object, most: int = MAX_NAME) -> str:
    """One line of text that identifies something."""
    line = text(what, value, most)
    if not line or line != line.strip() or _CONTROL.search(line):
        raise OptionError(f"{what} is {line!r}.", "Give one line, with no space at either end.")
    return line


def name(what: str, value: object) -> str:
    """A model's name or an alias, which must be able to stand in a ref."""
    line = word(what, value)
    if found := _REF_MARKS.search(line):
        raise OptionError(
            f"{what} {line!r} has {found[0]!r}, which has a meaning in a ref.",
            "Use none of : @ ~ ^ in it.",
        )
    return line


def tags(given: object) -> dict[str, str | None]:
    """Tags as text. None stands for a tag to remove."""
    if not isinstance(given, Mapping):
        raise OptionError(f"The tags are a {type(given).__name__}.", "Give {key: value}.")
    if len(given) > MAX_TAGS:
        raise LimitError(f"There are more than {MAX_TAGS:,} tags, the limit.", "Give fewer.")
    return {word("A tag's key", k, MAX_TAG_KEY): _tag_value(k, v) for k, v in given.items()}


def _tag_value(key: str, value: object) -> str | None:
    if value is None:
        return None
    if isinstance(value, Real) or getattr(value, "dtype", None) == "bool":  # NumPy's is no Real
        value = str(value).lower()
    return text(f"The tag {key!r}", value, MAX_TAG_VALUE)


def amount(value: str) -> float | None:
    """The number that a tag's value spells, if any."""
    number = float(value) + 0.0 if _NUMBER.fullmatch(value) else math.nan
    return number if math.isfinite(number) else None


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"a {type(value).__name__} is no JSON value")


encode = json.JSONEncoder(
    separators=(",", ":"), allow_nan=False, check_circular=False, default=_plain
).encode


_read_json = json.JSONDecoder().raw_decode


def decode(cell: str) -> Any:
    """`json.loads` without its search for white space, which takes longer than a short cell."""
    return _read_json(cell)[0]


def as_json(what: str, value: Any) -> str:
    try:
        return encode(value)
    except (TypeError, ValueError, RecursionError) as error:
        raise StoreError(
            f"{what} cannot be stored: {error}.", "Use text, finite numbers, lists and dicts."
        ) from None


def stamp(time: datetime) -> str:
    """A time as text of fixed width in UTC, so that the order of text is the order of time."""
    return time.astimezone(UTC).isoformat(timespec="microseconds")


def moment(value: object) -> str:
    """The stamp of a user's time, which must name its zone."""
    hint = "Give a time with its zone, such as 2026-03-01T09:00Z or 2026-03-01T10:00+01:00."
    try:
        time = datetime.fromisoformat(value.strip()) if isinstance(value, str) else value
        if isinstance(time, datetime) and time.utcoffset() is not None:
            return stamp(time)
    except (ValueError, OverflowError):
        raise OptionError(f"{value!r} is not a time.", hint) from None
    raise OptionError(f"The time {value} has no time zone.", hint)
