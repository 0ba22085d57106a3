"""Progress of long work. The library reports it; an interface chooses how to show it."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

Advance = Callable[[int], None]
Display = Callable[[str, int | None], AbstractContextManager[Advance]]

_display: ContextVar[Display | None] = ContextVar("display", default=None)


def task(description: str, total: int | None = None) -> AbstractContextManager[Advance]:
    """A piece of work: `with task("Counting", n) as advance: advance(done_since_last_call)`."""
    display = _display.get()
    return display(description, total) if display else nullcontext(lambda done: None)


@contextmanager
def shown_by(display: Display) -> Iterator[None]:
    """Send the tasks that start inside this block to `display`."""
    token = _display.set(display)
    try:
        yield
    finally:
        _display.reset(token)
