"""Progress on a terminal: one line of standard error, whenever a command has long been silent."""

import shutil
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from pfsastore import progress
from pfsastore.text import printable

_SILENCE, _TICK = 0.6, 0.1  # seconds before the line shows, and between two drawings of it
_BAR = 20  # characters


class _Line:
    def __init__(self) -> None:
        self._tasks: dict[object, tuple[str, int, int | None]] = {}
        self._lock = threading.RLock()
        self._drawn, self._since = "", time.monotonic()

    @contextmanager
    def task(self, description: str, total: int | None) -> Iterator[progress.Advance]:
        key = object()

        def advance(done: int) -> None:
            self._tasks[key] = description, self._tasks[key][1] + done, total

        self._tasks[key] = description, 0, total
        try:
            yield advance
        finally:
            del self._tasks[key]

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
        """The innermost task, after a bar for the outermost that knows its size."""
        started = time.monotonic()
        while not stop.wait(_TICK):
            tasks = list(self._tasks.values()) or [("Working", 0, None)]
            name, done, total = next((task for task in tasks if task[2]), tasks[-1])
            if total:
                share = min(done / total, 1)
                name += f" [{'#' * round(_BAR * share):-<{_BAR}}] {share:.0%}"
            inner = "" if name.startswith(tasks[-1][0]) else tasks[-1][0]
            with self._lock:
                if (now := time.monotonic()) - self._since > _SILENCE:
                    self._draw(f"{now - started:3.0f} s  {name}  {inner}")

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
