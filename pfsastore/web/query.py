"""What a page is asked for, and what it answers with."""

from collections.abc import Iterator
from typing import Any

from pfsastore.errors import OptionError
from pfsastore.store.values import UnknownRefError

PAGE = 50  # rows, or about two screens
_LARGEST = 2**31 - 1  # the largest id of a state

View = Iterator[dict[str, Any]]
"""A page yields its JSON, and then what only its HTML needs, so that JSON pays for no layout."""


class Query(dict[str, str]):
    def text(self, name: str) -> str:
        if not self.get(name, "").strip():
            hint = "Give a model's name, or a ref such as pump:7."
            raise OptionError(f"No {name} was given.", hint)
        return self[name]

    def number(self, name: str, default: str = "") -> int:
        written = self.get(name, "").strip() or default
        if not (written.isdecimal() and len(written) < 12 and int(written) <= _LARGEST):
            raise OptionError(f"{name} is {written!r}.", f"Give a whole number up to {_LARGEST:,}.")
        return int(written)

    @property
    def page(self) -> int:
        return max(self.number("page", "1"), 1)

    @property
    def rows(self) -> slice:
        return slice((self.page - 1) * PAGE, self.page * PAGE)

    def paged(self, total: int) -> dict[str, Any]:
        pages = max(-(-total // PAGE), 1)
        if self.page > pages:
            raise UnknownRefError(f"There is no page {self.page:,}.", f"The last is {pages:,}.")
        return {"page": self.page, "pages": pages, "more": self.page < pages, "total": total}


def quoted(value: str) -> str:
    """Text as a filter takes it."""
    return "'" + value.replace("'", "''") + "'"
