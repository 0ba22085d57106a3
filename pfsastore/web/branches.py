"""Where a name's versions stand: on the way to its head, rolled back, or passed over."""

from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple, TypeVar

from pfsastore.errors import StoreError
from pfsastore.store.store import Store
from pfsastore.store.values import Event

T = TypeVar("T")


def if_readable(read: Callable[[], T]) -> T | None:
    """What a page can do without, where the rows that it needs are damaged."""
    try:
        return read()
    except StoreError:
        return None


class Standing(NamedTuple):
    abandoned: bool = False
    """Whether the head does not descend from the version."""
    rollback: Event | None = None
    """The rollback that left it, unless a save did."""


class Branches:
    def __init__(self, store: Store, name: str, events: Sequence[Event]) -> None:
        """`events` holds the name's rollbacks, the newest first."""
        self._store, self._name, self._events = store, name, events
        self.line = lru_cache(maxsize=None)(self._line)

    def _line(self, number: int | None = None) -> frozenset[int]:
        """The numbers from the root to a version, by default to the head."""
        ref = self._name if number is None else f"{self._name}:{number}"
        return frozenset(if_readable(lambda: self._store.log_numbers(ref)) or ())

    def standing(self, number: int) -> Standing:
        if number in self.line() or not self.line():
            return Standing()
        return Standing(True, self._left_by.get(number))

    def related(self, a: int, b: int) -> bool:
        """Whether one of two versions descends from the other."""
        return min(a, b) in self.line(max(a, b))

    @cached_property
    def _left_by(self) -> dict[int, Event]:
        return {
            number: event
            for event in reversed(self._events)
            if event.action == "rollback"
            for number in self._line(event.detail["from"]) - self._line(event.number)
        }
