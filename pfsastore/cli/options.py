"""The options that most commands have: the store, a ref, `--json` and an output file."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import pfsastore as ps
from pfsastore.cli.groups import OptionGroup
from pfsastore.errors import OptionError

if TYPE_CHECKING:
    from pfsastore.model.model import Model
    from pfsastore.store.store import Store

DEFAULT_STORE = "pfsastore.db"

Ref = Annotated[
    str, Argument(metavar="REF", help="A version: pump, pump:7, pump@prod, pump~2 or pump^1.")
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


@contextmanager
def new_file(path: Path, overwrite: bool) -> Iterator[Path]:
    """A path of the same name to write to. It becomes `path` only if the block ends well."""
    from tempfile import TemporaryDirectory

    if path.is_dir():
        raise OptionError(f"{path} is a folder.", "Give the name of a file.")
    if path.exists() and not path.is_file():  # a device or a pipe is written to, not replaced
        yield path
        return
    target = path.resolve()
    if not target.parent.is_dir():
        raise OptionError(f"There is no folder {path.parent}.", "Make it, or choose another.")
    _refuse_existing(path, overwrite)
    with TemporaryDirectory(prefix=".pfsastore-", dir=target.parent) as folder:
        draft = Path(folder, path.name)
        yield draft
        _refuse_existing(path, overwrite)
        draft.replace(target)


def _refuse_existing(path: Path, overwrite: bool) -> None:
    if path.exists() and not overwrite:
        raise OptionError(f"{path} already exists.", "Choose another name, or give --overwrite.")
