"""The options of every command that takes data, and reading files by them."""

from __future__ import annotations

import sys
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import pfsastore as ps
from pfsastore.cli import bars, output
from pfsastore.cli.options.common import Option
from pfsastore.errors import OptionError
from pfsastore.text import counted

STDIN = Path("-")
_option = partial(Option, section="Reading data", default=None)
_repeated = partial(Option, section="Reading data", multiple=True)
optional_data = Option("--data files FILE", "A data file. It can be repeated.", multiple=True)


@_repeated("--column -c NAME", "A column or channel, by name or position from 0; or A..B, or *.")
@_option("--case NAME", "The column that groups events into traces.")
@_repeated("--time NAME", "The time column: it orders events, and its holes are gaps.")
@_option("--no-time", "Use no time column.")
@_option("--by NAME", "A long table's column of tags. NAME=a,b keeps those tags.")
@_option("--no-by", "All rows are one series.")
@_option("--rows", "Each row is a sequence.")
@_option("--split TEXT", "Each cell is a trace, with this between events.")
@_option("--weight NAME", "The column with how often a sequence occurred.")
@_option("--labels NAME", "The column with a sequence's class.")
@_repeated("--fill VALUE", "A value that means missing, as -200.")
@_option("--kind KIND", "What the values are: signal or symbols.")
@_option("--format NAME", "The format if it is in doubt: csv, values, characters, traces, ...")
@_option("--sheet NAME", "The sheet of a workbook.")
@_option("--separator CHAR", "What separates cells, such as ';' or tab.")
@_option("--decimal CHAR", "The decimal mark.")
@_option("--day-first/--month-first", "The order in 01/02/2024.")
@_option("--year-first", "24.01.02 is in 2024.")
@_option("--header/--no-header", "Whether the table has column names.")
@_option("--encoding NAME", "The text's encoding, if it is not UTF-8.")
class Reading:
    """A command's files and how to read them. They are arguments, unless it declares `files`."""

    def __init__(self, files: list[Path], **options: Any) -> None:
        for name in "time", "by":
            if options.pop(f"no_{name}"):
                options[name] = False
        self.files = files
        self.given = {name: value for name, value in options.items() if value not in (None, [])}
        """Keywords of `ps.read`."""

    def read(
        self, model: ps.Model | None, traces: bool = False, files: list[Path] | None = None
    ) -> ps.Dataset:
        """These files, or all, as one dataset. It tells what was read, and what it chose."""
        paths = ["-" if file == STDIN else file for file in files or self.files]
        with bars.hidden() if "-" in paths and sys.stdin.isatty() else nullcontext():
            data = ps.read(paths, traces=traces, like=model, **self.given)
        size = counted(len(data.values), "value")
        if data.bounds is not None:
            size += f" in {counted(len(data), 'trace' if data.traces else 'sequence')}"
        for line in f"Read {size} from {data.source or 'the input'}.", *data.notes:
            output.tell(line)
        return data

    def if_given(self, model: ps.Model | None) -> ps.Dataset | None:
        if self.given and not self.files:
            raise OptionError("There are options for reading, but no file.", "Give it with --data.")
        return self.read(model) if self.files else None

    def as_recorded(self, model: ps.Model | None) -> Any:
        """The paths, which the store reads as it has on record, unless options say how."""
        return self.if_given(model) if self.given or STDIN in self.files else self.files or None
