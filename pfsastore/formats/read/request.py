"""What the user asked of a file, how a name finds its column, and how to ask back."""

import codecs
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields
from itertools import product
from numbers import Integral
from typing import Any, Literal, Self

from pfsastore.errors import DataError, OptionError, option

Name = str | int
EVERY = "*"
SHAPES = ("column", "case", "time", "by", "rows", "split", "weight", "labels")
"""The options that say which part of a file is the data. A format refuses those it cannot heed."""
_CONFLICTS = [("by", "case"), ("rows", "split"), *product(("by", "time"), ("rows", "split"))]
_TAB = ("\\t", "tab")  # as it is typed in a shell
_LISTED = 40  # names in a message, which then still fits a screen


@dataclass(frozen=True)
class Request:
    """The options of `ps.read`, checked."""

    column: tuple[Name, ...] = ()
    case: Name | None = None
    time: tuple[Name, ...] | Literal[False] = ()
    by: Name | Literal[False] | None = None
    rows: bool = False
    split: str | None = None
    weight: Name | None = None
    labels: Name | None = None
    format: str | None = None
    fill: tuple[str, ...] = ()
    kind: str | None = None
    traces: bool = False
    like: frozenset[str] = frozenset()
    """The symbols of the model that the data is for, as text."""
    sheet: Name | None = None
    separator: str | None = None
    decimal: str | None = None
    day_first: bool | None = None
    year_first: bool = False
    header: bool | None = None
    encoding: str = "utf-8"
    channels: tuple[str, ...] = field(default=(), compare=False)
    """No option: the columns that the model was learnt from, which are taken if they are there."""
    notes: list[str] = field(default_factory=list, compare=False)
    """No option: what was chosen and noticed so far. Changed copies of a request share it."""

    @classmethod
    def checked(cls, **given: Any) -> Self:
        for name in ("column", "time", "case", "by", "weight", "labels", "sheet"):
            if given[name] is not False or name not in ("time", "by"):
                given[name] = _names(name, given[name], many=name in ("column", "time"))
        given["fill"] = tuple(map(str, several(given["fill"])))
        mark = given["separator"] = "\t" if given["separator"] in _TAB else given["separator"]
        if mark is not None and not re.fullmatch(r"[\t !#-~]", str(mark)):
            raise _wrong("separator", mark, "Give one character, such as ';'.")
        if not isinstance(given["split"], str | None):
            raise _wrong("split", given["split"], "Give the text between events, such as '>'.")
        require_choice("kind", given["kind"], ("symbols", "signal"))
        require_choice("decimal", given["decimal"], (".", ","))
        try:
            "".encode(given["encoding"])
        except (LookupError, TypeError):
            raise _wrong("encoding", given["encoding"], "Give one such as 'cp1252'.") from None
        given["encoding"] = codecs.lookup(given["encoding"]).name
        request = cls(**given)
        shapes = set(request.shapes)
        for one, other in filter(shapes.issuperset, _CONFLICTS):
            raise OptionError(option(one) + " does not go with " + option(other) + ".", "Give one.")
        if {"weight", "labels"} & shapes and not {"rows", "split"} & shapes:
            hint = "Give " + option("split") + " if a cell holds one, or " + option("rows", True)
            raise OptionError("A weight or a label belongs to a whole sequence.", hint + ".")
        return request

    def given(self) -> dict[str, Any]:
        """The options that differ from their defaults, as JSON values."""
        values = vars(self) | {"like": tuple(sorted(self.like)) or self.like}
        given = {
            f.name: v for f in fields(self) if f.compare and (v := values[f.name]) != f.default
        }
        return {name: list(v) if isinstance(v, tuple) else v for name, v in given.items()}

    @property
    def shapes(self) -> list[str]:
        """Those of `SHAPES` that were given."""
        return [name for name, v in self.given().items() if name in SHAPES and v is not False]

    @property
    def names(self) -> list[Name]:
        """Every column that was asked for."""
        asked = [*self.column, self.case, *(self.time or ()), self.by, self.weight, self.labels]
        return [name for name in asked if name is not None and name is not False and name != EVERY]

    def note(self, text: str, first: bool = False) -> None:
        self.notes.insert(0 if first else len(self.notes), text)


def several(value: Any) -> list[Any]:
    if isinstance(value, Iterable) and not isinstance(value, str | bytes):
        return list(value)
    return [] if value is None else [value]


def _names(keyword: str, value: Any, many: bool) -> Any:
    names = several(value)
    are_names = all(isinstance(n, str | Integral) and not isinstance(n, bool) for n in names)
    if not are_names or (len(names) > 1 and not many):
        raise _wrong(keyword, value, "Give a name, or a position from 0.")
    names = [name if isinstance(name, str) else int(name) for name in names]
    return tuple(names) if many else next(iter(names), None)


def _wrong(keyword: str, value: Any, hint: str) -> OptionError:
    return OptionError(option(keyword) + f" is {value!r}.", hint)


def require_choice(keyword: str, value: Any, choices: Sequence[str]) -> None:
    if value is not None and value not in choices:
        raise _wrong(keyword, value, f"The choices are {listed(choices)}.")


def folded(name: str) -> str:
    """A name without the differences that people do not see or mean."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())


def shown(text: object) -> str:
    """A value from a file, fit to stand in a message."""
    text = str(text)
    return repr(text if len(text) <= 60 else text[:60] + "…")


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _LISTED:,} more" if len(names) > _LISTED else ""
    return ", ".join(map(shown, names[:_LISTED])) + more


def doubt(cause: str, first: str, *others: str) -> DataError:
    """The error for a file that has several readings. Each choice is an option that settles it,
    perhaps followed by its purpose."""
    hint, joint = "Give " + first, ", or " if " " in "".join([first, *others]) else " or "
    for choice in others:
        hint += joint + choice
    return DataError(cause, hint + ".")


def find(wanted: Name, names: Sequence[str], what: str = "column") -> int:
    """The position of a name: as written, else in any letter case, else as a position from 0."""
    if isinstance(wanted, str):
        found = [i for i, name in enumerate(names) if name == wanted]
        found = found or [i for i, name in enumerate(names) if folded(name) == folded(wanted)]
        if len(found) > 1:
            cause = f"There are {len(found)} {what}s named {shown(wanted)}."
            raise doubt(cause, f"the position of one: {' or '.join(map(str, found))}")
        if found:
            return found[0]
    if str(wanted).isdecimal() and int(wanted) < len(names):
        return int(wanted)
    raise DataError(f"There is no {what} {shown(wanted)}.", f"The choices are {listed(names)}.")


def positions(wanted: Iterable[Name], names: Sequence[str], what: str = "column") -> list[int]:
    """The position of each name. `a..b` is a range, in which either end may be left out."""
    found: list[int] = []
    for name in wanted:
        first, dots, last = str(name).partition("..")
        if dots and folded(str(name)) not in map(folded, names):
            a, b = find(first or 0, names, what), find(last or len(names) - 1, names, what)
            found += range(a, b + 1) if a <= b else range(a, b - 1, -1)
        elif name != EVERY:
            found.append(find(name, names, what))
    return found


def choose(
    request: Request,
    names: Sequence[str],
    what: str = "column",
    likely: Sequence[int] | None = None,
    otherwise: str = "",
) -> list[int]:
    """The positions asked for. If none was, there must be just one `likely` choice."""
    likely = range(len(names)) if likely is None else likely
    if asked := positions(request.column, names, what):
        return asked
    if request.channels and not request.column and set(request.channels) <= set(names):
        return positions(request.channels, names, what)
    if not likely:
        raise DataError(f"No {what} holds data.", f"The {what}s are {listed(names)}.")
    if len(likely) > 1 and not request.column:
        choices = f" from {listed([names[i] for i in likely])}; '{EVERY}' takes them all."
        cause = f"There are {len(likely):,} {what}s that could be the data."
        raise DataError(cause, "Choose with " + option("column") + choices + otherwise)
    return list(likely)
