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
            help="The column or channel, by name or position from 0. Repeat it, or give '*'.",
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
            format=self.file_format,
            fill=self.fill,
            kind=self.value_kind,
            traces=traces,
            like=model,
            sheet=self.sheet,
            separator=self.separator,
            decimal=self.decimal,
            day_first=self.day_first,
            header=self.header,
            encoding=self.encoding,
        )
