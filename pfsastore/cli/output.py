"""Everything that commands print. No text passes through markup, and none moves the cursor.

Under `--json`, only `tell` and `print_json` print anything.
"""

import json
import re
import shlex
import shutil
import sys
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from numbers import Integral, Number, Real
from textwrap import fill
from typing import Any, TextIO

import click
from rich.cells import cell_len

from pfsastore.cli import bars
from pfsastore.errors import Option, spelt
from pfsastore.jsonable import jsonable
from pfsastore.text import isolated, printable

_GAP = "  "
FIRST_ROWS = 15  # with the facts above them, they fit a small terminal


def cell(value: Any) -> str:
    """A value as tables show it. Whole numbers have no commas, so that they can be typed back."""
    if hasattr(value, "dtype"):  # a NumPy time would print needless decimals
        value = value.tolist()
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


def with_flags(text: str) -> str:
    """The options that a message names, as the command's flags or else as Python spells them."""
    return spelt(text, _flag)


def _flag(option: Option) -> str:
    name, parameters = option.name.replace("_", "-"), click.get_current_context().command.params
    negations = {flag: one.secondary_opts for one in parameters for flag in one.opts}
    flag = f"--{name}" if len(name) > 1 else f"-{name}"
    if option.value is False and f"--no-{name}" in negations:
        return f"--no-{name}"
    if flag not in negations:
        return str(option)
    if option.value is False and negations[flag]:
        return negations[flag][0]
    if option.value is ... or option.value is True:
        return flag
    return f"{flag} {shlex.quote(str(option.value))}"


def _as_text() -> bool:
    context = click.get_current_context(silent=True)
    return not (context and context.params.get("as_json"))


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
    with bars.hidden():
        print(isolated(text) if stream.isatty() else text, file=stream)


def say(*lines: str) -> None:
    """Lines of the result."""
    for line in lines if _as_text() else ():
        _line(line, sys.stdout)


def tell(text: str) -> None:
    """A line that is no part of the result, on standard error."""
    sys.stdout.flush()
    _line(text, sys.stderr)


def remark(text: str) -> None:
    """A line about the text of the result, on standard error."""
    if _as_text():
        tell(text)


def print_json(value: Any, indent: int | None = 2) -> None:
    text = json.dumps(jsonable(value), indent=indent)
    with bars.hidden():
        print(text, flush=True)


def table(headers: Iterable[str], rows: Iterable[Sequence[Any]], nothing: str = "") -> None:
    """Aligned columns, numbers to the right, or without rows the remark `nothing`."""
    if values := list(rows) if _as_text() else []:
        columns = zip(*values, strict=True)
        numeric = [all(isinstance(value, Number | None) for value in one) for one in columns]
        _columns([list(map(cell, row)) for row in (headers, *values)], numeric)
    elif nothing:
        remark(nothing)


def first_rows(
    headers: Iterable[str], rows: Sequence[Sequence[Any]], everything: bool, total: int = 0
) -> None:
    """A table after a blank line, cut short unless `--all` was given. No rows print nothing."""
    if shown := rows if everything else rows[:FIRST_ROWS]:
        say("")
        table(headers, shown)
    if more := (total or len(rows)) - len(shown):
        say(f"... and {more:,} more, which --all prints.")


def facts(named: Mapping[str, Any]) -> None:
    """Names beside values, which keep their lines. Those with nothing to show are left out."""
    lines = []
    for name, value in named.items():
        parts = re.split("\r?\n", value) if isinstance(value, str) else [value]
        if value is not None and cell(value):
            lines += [["" if k else name, cell(part)] for k, part in enumerate(parts)]
    if _as_text():
        _columns(lines, [False, False])


def _columns(lines: list[list[str]], numeric: list[bool]) -> None:
    """A terminal that is too narrow folds the wide ones."""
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
