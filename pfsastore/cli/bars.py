"""Progress bars on standard error."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING

from pfsastore import progress
from pfsastore.text import printable

if TYPE_CHECKING:
    from rich.progress import Progress


class _Bars:
    """One bar for each task under way. They are wiped when the last one ends."""

    @cached_property
    def _bars(self) -> Progress:
        from rich import progress as parts
        from rich.console import Console

        return parts.Progress(
            parts.TextColumn("{task.description}", markup=False),
            parts.BarColumn(),
            parts.TaskProgressColumn(),
            parts.TimeElapsedColumn(),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,  # Rich would send results to the bars' own stream
        )

    @contextmanager
    def __call__(self, description: str, total: int | None) -> Iterator[progress.Advance]:
        bars = self._bars
        task = bars.add_task(printable(description), total=total)
        try:
            bars.start()
            yield lambda done: bars.advance(task, done)
        finally:
            if len(bars.tasks) == 1:
                bars.stop()
            bars.remove_task(task)


@contextmanager
def on_terminal() -> Iterator[None]:
    """Show the library's progress, unless standard error is a file or a pipe."""
    if sys.stderr.isatty():
        with progress.shown_by(_Bars()):
            yield
    else:
        yield


def restore_cursor() -> None:
    """For an exit that gives a bar no time to end."""
    from rich.console import Console

    Console(stderr=True).show_cursor()
