"""The reading options of every command that takes data."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import pfsastore as ps
from pfsastore.cli.options.groups import OptionGroup

if TYPE_CHECKING:
    from pfsastore.data.dataset import Dataset
    from pfsastore.model.model import Model

Files = Annotated[
    list[Path], Argument(metavar="FILE...", help="Data files, or - for standard input.")
]


def _option(*flags: str, help: str, metavar: str | None = None) -> Any:
    return Option(*flags, help=help, metavar=metavar, rich_help_panel="Reading data")


class ReadOptions(OptionGroup):
    column: Annotated[
        list[str] | None,
        _option(
            "--column",
            "-c",
            metavar="NAME",
            help="The column or channel, by name or position from 0. Repeat it, or give A..B or *.",
        ),
    ] = None
    case: Annotated[
        str | None, _option(metavar="NAME", help="The column that groups events into traces.")
    ] = None
    time: Annotated[
        list[str] | None,
        _option(metavar="NAME", help="The time column: it orders events, and its holes are gaps."),
    ] = None
    no_time: Annotated[bool, _option("--no-time", help="Use no time column.")] = False
    by: Annotated[
        str | None,
        _option(metavar="NAME", help="A long table's column of tags. NAME=a,b keeps those tags."),
    ] = None
    no_by: Annotated[bool, _option("--no-by", help="All rows are one series.")] = False
    rows: Annotated[bool, _option("--rows", help="Each row is a sequence.")] = False
    split: Annotated[
        str | None, _option(metavar="TEXT", help="Each cell is a trace, with this between events.")
    ] = None
    weight: Annotated[
        str | None, _option(metavar="NAME", help="The column with how often a sequence occurred.")
    ] = None
    labels: Annotated[
        str | None, _option(metavar="NAME", help="The column with a sequence's class.")
    ] = None
    fill: Annotated[
        list[str] | None, _option(metavar="VALUE", help="A value that means missing, as -200.")
    ] = None
    value_kind: Annotated[
        str | None, _option("--kind", metavar="signal|symbols", help="What the values are.")
    ] = None
    file_format: Annotated[
        str | None,
        _option(
            "--format",
            metavar="NAME",
            help="The format if it is in doubt, such as csv, values, characters or traces.",
        ),
    ] = None
    sheet: Annotated[str | None, _option(metavar="NAME", help="The sheet of a workbook.")] = None
    separator: Annotated[
        str | None, _option(metavar="CHAR", help="What separates cells, such as ';' or tab.")
    ] = None
    decimal: Annotated[str | None, _option(metavar="CHAR", help="The decimal mark.")] = None
    day_first: Annotated[
        bool | None, _option("--day-first/--month-first", help="The order in 01/02/2024.")
    ] = None
    year_first: Annotated[bool, _option("--year-first", help="24.01.02 is in 2024.")] = False
    header: Annotated[
        bool | None, _option("--header/--no-header", help="Whether the table has column names.")
    ] = None
    encoding: Annotated[str, _option(metavar="NAME", help="The text's encoding.")] = "utf-8"

    def read(self, files: list[Path], model: Model | None = None, traces: bool = False) -> Dataset:
        """The files as one dataset. A `model`, or `traces`, settles what plain text holds."""
        return ps.read(
            ["-" if str(file) == "-" else file for file in files],
            self.column or None,
            self.case,
            False if self.no_time else self.time or None,
            by=False if self.no_by else self.by,
            rows=self.rows,
            split=self.split,
            weight=self.weight,
            labels=self.labels,
            format=self.file_format,
            fill=self.fill,
            kind=self.value_kind,
            traces=traces,
            like=model,
            sheet=self.sheet,
            separator=self.separator,
            decimal=self.decimal,
            day_first=self.day_first,
            year_first=self.year_first,
            header=self.header,
            encoding=self.encoding,
        )
