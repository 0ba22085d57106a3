"""Everything that commands print. No text passes through markup, and none moves the cursor."""

import json
import re
import shutil
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from numbers import Integral, Number, Real
from textwrap import fill
from typing import Any, TextIO

from rich.cells import cell_len

from pfsastore.cli.flags import with_flags
from pfsastore.jsonable import jsonable
from pfsastore.text import isolated, printable

_GAP = "  "
_FIRST_ROWS = 15  # with the facts above them, they fit a small terminal


def cell(value: Any) -> str:
    """A value as tables show it. Whole numbers have no commas, so that they can be typed back."""
    if value is None:
        return "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, Real) and not isinstance(value, Integral):
        number = float(value)
        return f"{number:.1e}" if 1e-12 < abs(number) < 1e-4 else f"{number:z.4f}"
    if isinstance(value, datetime) and value.tzinfo is not None:
        return value.astimezone().isoformat(timespec="seconds").replace("+00:00", "Z")
    if isinstance(value, Mapping):
        return ", ".join(f"{cell(key)}={cell(item)}" for key, item in value.items())
    if isinstance(value, list | tuple):
        return ", ".join(map(cell, value))
    return printable(str(value))


def first_items(items: Sequence[Any], most: int) -> list[Any]:
    return [*items[:most], f"{len(items) - most:,} more"] if len(items) > most else list(items)


def _width(stream: TextIO) -> int | None:
    """The terminal's width. In a pipe or a file, lines are never broken."""
    return shutil.get_terminal_size().columns if stream.isatty() else None


def _line(text: str, stream: TextIO) -> None:
    """An indented line is left whole: it is a command to copy, or points at the line above."""
    text, width = printable(with_flags(text)), _width(stream)
    if width and not text.startswith(" "):
        text = fill(text, width, break_long_words=False, break_on_hyphens=False)
    _write(text, stream)


def _write(text: str, stream: TextIO) -> None:
    """A pipe gets no marks of direction, so that what is searched for is found."""
    print(isolated(text) if stream.isatty() else text, file=stream)


def say(text: str = "") -> None:
    """A line of the result."""
    _line(text, sys.stdout)


def tell(text: str) -> None:
    """A line that is no part of the result, on standard error."""
    sys.stdout.flush()
    _line(text, sys.stderr)


def print_json(value: Any) -> None:
    print(json.dumps(jsonable(value), indent=2))


def table(headers: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Aligned columns, numbers to the right. A terminal that is too narrow folds the wide ones."""
    values = list(rows)
    numeric = [
        all(row[k] is None or isinstance(row[k], Number) for row in values)
        for k in range(len(headers))
    ]
    _columns([[cell(value) for value in row] for row in (headers, *values)], numeric)


def first_rows(headers: Sequence[str], rows: Sequence[Sequence[Any]], everything: bool) -> None:
    """A table after a blank line, cut short unless `--all` was given. No rows print nothing."""
    shown = rows if everything else rows[:_FIRST_ROWS]
    if shown:
        say()
        table(headers, shown)
    if len(shown) < len(rows):
        say(f"... and {len(rows) - len(shown):,} more, which --all prints.")


def records(
    found: Sequence[Any], as_json: bool, row: Callable[[Any], Mapping[str, Any]], nothing: str
) -> None:
    """Values as JSON, or as a table with the named cells that `row` picks from each."""
    if as_json:
        print_json(found)
    elif found:
        table(list(row(found[0])), (list(row(value).values()) for value in found))
    else:
        tell(nothing)


def result(value: Any, as_json: bool, *lines: str) -> None:
    """A value as JSON, or the sentences that describe it."""
    if as_json:
        print_json(value)
    else:
        for line in lines:
            say(line)


def facts(named: Mapping[str, Any]) -> None:
    """Names beside values, which keep their lines. Those with nothing to show are left out."""
    lines = []
    for name, value in named.items():
        parts = re.split("\r?\n", value) if isinstance(value, str) else [value]
        if value is not None and cell(value):
            lines += [["" if k else name, cell(part)] for k, part in enumerate(parts)]
    _columns(lines, [False, False])


def _columns(lines: list[list[str]], numeric: list[bool]) -> None:
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    room = _width(sys.stdout)
    if room is not None and sum(widths) + len(_GAP) * (len(widths) - 1) > room:
        _folded(lines, numeric, room)
        return
    for line in lines:
        cells = []
        for text, width, right in zip(line, widths, numeric, strict=True):
            padding = " " * (width - cell_len(text))
            cells.append(padding + text if right else text + padding)
        _write(_GAP.join(cells).rstrip(), sys.stdout)


def _folded(lines: list[list[str]], numeric: list[bool], room: int) -> None:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    grid = Table.grid(padding=(0, len(_GAP)))
    for right in numeric:
        grid.add_column(justify="right" if right else "left", overflow="fold")
    for line in lines:
        grid.add_row(*map(Text, line))
    console = Console(width=room)
    with console.capture() as capture:
        console.print(grid)
    _write(capture.get().rstrip("\n"), sys.stdout)
