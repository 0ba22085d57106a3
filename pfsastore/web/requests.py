"""What a page is asked for, and what it answers with."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from pfsastore.errors import OptionError
from pfsastore.store.values import UnknownRefError

PAGE = 50  # rows, or about two screens
_LARGEST = 2**31 - 1  # the largest id of a state

Query = Mapping[str, str]


class View(NamedTuple):
    data: dict[str, Any]
    pictures: Callable[[], dict[str, Any]] = dict
    """A function that gives what only the page needs, so that JSON pays for no layout."""


class Paging(NamedTuple):
    page: int

    @classmethod
    def of(cls, query: Query) -> "Paging":
        return cls(max(number(query, "page", 1), 1))

    @property
    def start(self) -> int:
        return (self.page - 1) * PAGE

    @property
    def rows(self) -> slice:
        return slice(self.start, self.start + PAGE)

    @property
    def window(self) -> dict[str, Any]:
        return {"limit": PAGE, "offset": self.start}

    def facts(self, total: int) -> dict[str, Any]:
        pages = max(-(-total // PAGE), 1)
        if self.page > pages:
            raise UnknownRefError(f"There is no page {self.page:,}.", f"The last is {pages:,}.")
        return {"page": self.page, "pages": pages, "more": self.page < pages, "total": total}


def text(query: Query, name: str) -> str:
    if not query.get(name, "").strip():
        raise OptionError(f"No {name} was given.", "Give a model's name, or a ref such as pump:7.")
    return query[name]


def number(query: Query, name: str, default: int | None = None) -> int:
    written = query.get(name, "").strip()
    if not written and default is not None:
        return default
    if not (written.isdecimal() and len(written) < 12 and int(written) <= _LARGEST):
        raise OptionError(f"{name} is {written!r}.", f"Give a whole number up to {_LARGEST:,}.")
    return int(written)


def quoted(value: str) -> str:
    """Text as a filter takes it."""
    return "'" + value.replace("'", "''") + "'"
