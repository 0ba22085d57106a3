"""Progress on a terminal: one line of standard error, whenever a command has long been silent."""

import shutil
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from pfsastore import progress
from pfsastore.text import printable

_SILENCE, _TICK = 0.6, 0.1  # seconds before the line shows, and between two drawings of it
_BAR = 10  # characters


@dataclass(eq=False)
class _Task:
    name: str
    total: int | None = None
    done: int = 0

    def __str__(self) -> str:
        if not self.total:
            return self.name
        share = min(self.done / self.total, 1)
        return f"{self.name} [{'#' * round(_BAR * share):-<{_BAR}}] {share:.0%}"


class _Line:
    def __init__(self) -> None:
        self._tasks: list[_Task] = []
        self._lock = threading.RLock()
        self._drawn, self._since = "", time.monotonic()

    @contextmanager
    def task(self, description: str, total: int | None) -> Iterator[progress.Advance]:
        def advance(done: int) -> None:
            own.done += done

        self._tasks.append(own := _Task(description, total))
        try:
            yield advance
        finally:
            self._tasks.remove(own)

    @contextmanager
    def hidden(self) -> Iterator[None]:
        """For a block that writes to the terminal, or that waits for someone else."""
        with self._lock:
            if self._drawn:
                self._draw("")
            try:
                yield
            finally:
                self._since = time.monotonic()

    def refresh(self, stop: threading.Event) -> None:
        """The innermost task, after the outermost that knows its size."""
        started = time.monotonic()
        while not stop.wait(_TICK):
            *outer, inner = list(self._tasks) or [_Task("Working")]
            shown = [*[task for task in outer if task.total][:1], inner]
            with self._lock:
                if (now := time.monotonic()) - self._since > _SILENCE:
                    self._draw("  ".join([f"{now - started:3.0f} s", *map(str, shown)]))

    def _draw(self, text: str) -> None:
        text = printable(text)[: shutil.get_terminal_size().columns - 1]
        wiped, self._drawn = len(self._drawn), text
        print(f"\r{text:{wiped}}\r", end="", file=sys.stderr, flush=True)


_line = _Line()
hidden = _line.hidden


@contextmanager
def on_terminal() -> Iterator[None]:
    """Show the library's progress, unless standard error is a file or a pipe."""
    if not sys.stderr.isatty():
        yield
        return
    stop = threading.Event()
    threading.Thread(target=_line.refresh, args=[stop], daemon=True).start()
    try:
        with progress.shown_by(_line.task):
            yield
    finally:
        with hidden():
            stop.set()
