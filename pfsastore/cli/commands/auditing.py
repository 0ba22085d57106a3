"""The commands that show and check a store's history."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from pfsastore.cli import output
from pfsastore.cli.options import inputs
from pfsastore.cli.options.common import Json, Ref, StoreAt, StoreOptions, TimePage
from pfsastore.cli.options.data_options import Files, ReadOptions
from pfsastore.errors import OptionError

if TYPE_CHECKING:
    from pfsastore.model.model import Model
    from pfsastore.store.values import Event, Version

NameOrAll = Annotated[
    str | None, Argument(metavar="NAME", help="A model's name. Without one, the whole store.")
]


def history(
    name: NameOrAll = None,
    *,
    since: Annotated[str | None, Option(metavar="TIME", help="From this time on.")] = None,
    until: Annotated[str | None, Option(metavar="TIME", help="Up to this time.")] = None,
    action: Annotated[
        str | None, Option(metavar="TEXT", help="Only this action, such as save or alias.")
    ] = None,
    page: TimePage,
    store: StoreOptions,
    as_json: Json = False,
) -> None:
    """List who changed what, and when.

    Example:
      pfsastore history pump
      pfsastore history --newest-first --limit 20
      pfsastore history --action alias --since 2026-03-01T00:00Z
    """
    with store.open() as opened:
        found = opened.history(name, since=since, until=until, action=action, **vars(page))
    output.records(found, as_json, _event, "No event was found.")


def _event(event: Event) -> dict[str, Any]:
    return {"time": event.time, "author": event.author, "name": event.name, "change": event.summary}


def verify(
    store: StoreOptions,
    name: NameOrAll = None,
    expect: Annotated[
        list[str] | None,
        Option(metavar="DIGEST", help="A digest that must be in the history. It can be repeated."),
    ] = None,
    kept: Annotated[
        Path | None, Option("--checkpoint", metavar="FILE", help="A file that checkpoint wrote.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Check the digests and the mathematics of what is stored.

    It exits with 1 if there is a problem. Only a digest that was kept elsewhere can show that a
    history was not rewritten whole.

    Example:
      pfsastore verify
      pfsastore verify --checkpoint kept.json
    """
    if kept is not None and expect:
        raise OptionError("--expect and --checkpoint do not go together.", "Give one of them.")
    with store.open() as opened:
        problems = opened.verify(name, (expect or ()) if kept is None else _digests(kept))
    output.result(
        problems, as_json, *(map(str, problems) if problems else ["No problem was found."])
    )
    if problems:
        raise Exit(1)


def _digests(path: Path) -> dict[str, str]:
    try:
        digests = json.loads(path.read_bytes())
    except (ValueError, RecursionError):
        digests = None
    if not isinstance(digests, dict) or not all(isinstance(d, str) for d in digests.values()):
        raise OptionError(
            f"{path} is not a checkpoint.", "Give what `pfsastore checkpoint` printed."
        )
    return digests


def checkpoint(store: StoreOptions, as_json: Json = False) -> None:
    """Print a digest of each model's history, to keep elsewhere.

    It is always JSON, which verify --checkpoint reads.

    Example:
      pfsastore checkpoint > kept.json
    """
    with store.open() as opened:
        output.print_json(opened.checkpoint())


def _given(files: list[Path], reading: ReadOptions, model: Model | None) -> Any:
    """The files as paths, which the store reads as it has on record, unless options say how."""
    as_recorded = reading == ReadOptions() and Path("-") not in files
    return files if as_recorded else inputs.read(files, reading, model)


def check_data(
    ref: Ref, files: Files, reading: ReadOptions, store: StoreAt, as_json: Json = False
) -> None:
    """Check whether files hold data that a version has counted.

    It compares digests of the values, so the name and format may differ. Files are read as they
    were to learn, unless options say otherwise. It exits with 1 if any is not in the counts.

    Example:
      pfsastore check-data genome:1 genome.fa
    """
    with store.open() as opened:
        model = opened.load(ref, store.at)
        same = opened.check_data(model, _given(files, reading, model))
    line = f"This {'is' if same else 'is not'} the data of {model.ref}."
    output.result({"ref": model.ref, "same": same}, as_json, line)
    if not same:
        raise Exit(1)


def trained_on(
    files: Files,
    reading: ReadOptions,
    store: StoreOptions,
    aliases: Annotated[
        bool, Option("--aliases", help="Add the versions that have an alias.")
    ] = False,
    archived: Annotated[bool, Option("--archived", help="Add the archived models.")] = False,
    as_json: Json = False,
) -> None:
    """List the heads whose counts hold the data of any file.

    Files are read as each model read its own, unless options say otherwise.

    Example:
      pfsastore trained-on today.csv --aliases
    """
    with store.open() as opened:
        found = opened.trained_on(_given(files, reading, None), aliases=aliases, archived=archived)
    output.records(found, as_json, _holder, "No model holds this data.")


def _holder(version: Version) -> dict[str, Any]:
    return {
        "ref": version.ref,
        "head": "yes" if version.is_head else "no",
        "aliases": version.aliases,
        "saved": version.created,
        "author": version.author,
    }


def reproduce(
    ref: Ref,
    reading: ReadOptions,
    store: StoreAt,
    files: Annotated[
        list[Path] | None, Argument(metavar="FILE...", help="The data files, in any order.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Redo every run behind a version, and compare the steps.

    It names the first step that differs, or the data that is missing, and then exits with 1. Files
    are read as they were to learn, unless options say otherwise.

    Example:
      pfsastore reproduce genome:1 genome.fa
    """
    with store.open() as opened:
        model = opened.load(ref, store.at)
        done = opened.reproduce(model, *([_given(files, reading, model)] if files else []))
    output.result(done, as_json, str(done))
    if not done:
        raise Exit(1)
