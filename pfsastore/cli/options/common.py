"""The options that most commands have: the store, a ref, a state, `--json` and paging."""

from __future__ import annotations

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import pfsastore as ps
from pfsastore.cli.options.groups import OptionGroup
from pfsastore.errors import OptionError

if TYPE_CHECKING:
    from pfsastore.model.model import Model
    from pfsastore.store.store import Store

DEFAULT_STORE = "pfsastore.db"

Ref = Annotated[
    str, Argument(metavar="REF", help="A version: pump, pump:7, pump@prod, pump~2 or pump^1.")
]
Name = Annotated[str, Argument(metavar="NAME", help="A model's name.")]
State = Annotated[str, Argument(metavar="STATE", help="A state's id, or its label.")]
ByLabel = Annotated[bool, Option("--label", help="Take a state such as 10 as a label, not an id.")]
Everything = Annotated[bool, Option("--all", help="Print every row, not only the first.")]
Data = Annotated[
    list[Path] | None, Option("--data", metavar="FILE", help="A data file. It can be repeated.")
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace the file if it exists.")]


class StoreOptions(OptionGroup):
    location: Annotated[
        str,
        Option(
            "--store",
            envvar="PFSASTORE_URL",
            metavar="PATH|URL",
            help="A SQLite file or a database URL.",
        ),
    ] = DEFAULT_STORE

    def open(self) -> Store:
        return ps.open(self.location)


class StoreAt(StoreOptions):
    """For commands that only read, and so can look at the past."""

    at: Annotated[
        str | None,
        Option(metavar="TIME", help="Read refs as they were then, as in 2026-03-01T09:00Z."),
    ] = None

    def load(self, ref: str) -> Model:
        with self.open() as store:
            return store.load(ref, at=self.at)


class Page(OptionGroup):
    limit: Annotated[int | None, Option(metavar="N", help="Print at most N rows.")] = None
    offset: Annotated[int, Option(metavar="N", help="Skip N rows.")] = 0


class TimePage(Page):
    newest_first: Annotated[bool, Option("--newest-first", help="Reverse the order.")] = False


def state_of(text: str, by_label: bool) -> int | str:
    """A whole number is an id. With a leading zero it can only be a label."""
    return int(text) if re.fullmatch("0|[1-9][0-9]{0,17}", text) and not by_label else text


def tags_of(pairs: list[str] | None) -> dict[str, str | None]:
    tags: dict[str, str | None] = {}
    for pair in pairs or ():
        key, equals, value = pair.partition("=")
        if not equals:
            raise OptionError(f"The tag {pair!r} has no value.", "Write it as KEY=VALUE.")
        if tags.setdefault(key, value) != value:
            raise OptionError(f"The tag {key!r} is given two values.", "Give one.")
    return tags
