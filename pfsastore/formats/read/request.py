"""What the user asked of a file, and how a name finds its column."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from pfsastore.errors import DataError, option

Name = str | int
EVERY = "*"
_LISTED = 40


@dataclass(frozen=True)
class Request:
    """The options of `ps.read`, checked."""

    columns: tuple[Name, ...] = ()
    case: Name | None = None
    time: tuple[Name, ...] | None = None
    """None to look for a time column, and empty to use none."""
    fill: tuple[str, ...] = ()
    kind: str | None = None
    keep_whole: bool = False
    """Whether an array of whole numbers will do as a signal, which spares a copy."""
    sheet: Name | None = None
    separator: str | None = None
    decimal: str | None = None
    day_first: bool | None = None
    header: bool | None = None
    traces: bool | None = None
    """Whether plain text is known to hold traces."""
    symbols: frozenset[str] = frozenset()
    """The alphabet of the model that the data is for, as text."""

    @property
    def names(self) -> list[Name]:
        """Every column that was asked for."""
        asked = [*self.columns, self.case, *(self.time or ())]
        return [name for name in asked if name not in (None, EVERY) and name is not None]

    @property
    def fill_numbers(self) -> list[float]:
        numbers = []
        for text in self.fill:
            try:
                numbers.append(float(text.replace(",", ".")))
            except ValueError:
                continue
        return numbers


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


def find(wanted: Name, names: Sequence[str], what: str = "column") -> int:
    """The position of a name: as written, else in any letter case, else as a position from 0."""
    if isinstance(wanted, str):
        found = [i for i, name in enumerate(names) if name == wanted]
        found = found or [i for i, name in enumerate(names) if folded(name) == folded(wanted)]
        if len(found) > 1:
            raise DataError(
                f"There are {len(found)} {what}s named {shown(wanted)}.",
                f"Give the position of one: {' or '.join(map(str, found))}.",
            )
        if found:
            return found[0]
    if str(wanted).isdecimal() and int(wanted) < len(names):
        return int(wanted)
    raise DataError(f"There is no {what} {shown(wanted)}.", f"The choices are {listed(names)}.")


def choose(
    request: Request,
    names: Sequence[str],
    what: str = "column",
    likely: Sequence[int] | None = None,
    otherwise: str = "",
) -> list[int]:
    """The positions asked for. If none was, there must be just one `likely` choice."""
    likely = range(len(names)) if likely is None else likely
    if request.columns and request.columns != (EVERY,):
        return [find(name, names, what) for name in request.columns]
    if not likely:
        raise DataError(f"No {what} holds data.", f"The {what}s are {listed(names)}.")
    if len(likely) > 1 and not request.columns:
        raise DataError(
            f"There are {len(likely):,} {what}s that could be the data.",
            (
                "Choose with "
                + option("column")
                + f" from {listed([names[i] for i in likely])}; '{EVERY}' takes them all."
                + otherwise
            ),
        )
    return list(likely)
