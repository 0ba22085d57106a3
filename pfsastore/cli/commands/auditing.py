"""The commands that show and check a store's history."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import pfsastore as ps
from pfsastore.cli import output
from pfsastore.cli.options.common import Argument, Option, exclusive, succeeds_if
from pfsastore.cli.options.reading import Reading
from pfsastore.errors import OptionError


@Option("--since TIME", "From this time on.")
@Option("--until TIME", "Up to this time.")
@Option("--action TEXT", "Only this action, such as save or alias.")
def history(store: ps.Store, name_or_all: str | None, timeline: Any, **scope: Any) -> object:
    """List who changed what, and when.

    Example:
      pfsastore history pump
      pfsastore history --newest-first --limit 20
      pfsastore history --action alias --since 2026-03-01T00:00Z
    """
    found = store.history(name_or_all, **timeline, **scope)
    rows = ((event.time, event.author, event.name, event.summary) for event in found)
    output.table(["time", "author", "name", "change"], rows, "No event was found.")
    return found


@Option("--expect DIGEST", "A digest that must be in the history. Repeat it.", multiple=True)
@Option("--checkpoint kept FILE", "A file that checkpoint wrote.")
@succeeds_if(lambda problems: not problems)
def verify(
    store: ps.Store, name_or_all: str | None, expect: list[str], kept: Path | None
) -> object:
    """Check the digests and the mathematics of what is stored.

    It exits with 1 if there is a problem. Only a digest that was kept elsewhere can show that a
    history was not rewritten whole.

    Example:
      pfsastore verify
      pfsastore verify --checkpoint kept.json
    """
    exclusive({"--expect": expect, "--checkpoint": kept})
    problems = store.verify(name_or_all, expect if kept is None else _digests(kept))
    output.say(*map(str, problems) if problems else ["No problem was found."])
    return problems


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


def checkpoint(store: ps.Store, as_json: bool) -> None:
    """Print a digest of each model's history, to keep elsewhere.

    It is always JSON, which verify --checkpoint reads.

    Example:
      pfsastore checkpoint > kept.json
    """
    output.print_json(store.checkpoint())


@succeeds_if(lambda found: found["same"])
def check_data(store: ps.Store, model: ps.Model, reading: Reading) -> object:
    """Check whether files hold data that a version has counted.

    It compares digests of the values, so the name and format may differ. Files are read as they
    were to learn, unless options say otherwise. It exits with 1 if any is not in the counts.

    Example:
      pfsastore check-data genome:1 genome.fa
    """
    same = store.check_data(model, reading.as_recorded(model))
    output.say(f"This {'is' if same else 'is not'} the data of {model.ref}.")
    return {"ref": model.ref, "same": same}


@Option("--aliases", "Add the versions that have an alias.")
def trained_on(store: ps.Store, reading: Reading, aliases: bool, archived: bool) -> object:
    """List the heads whose counts hold the data of any file.

    Files are read as each model read its own, unless options say otherwise.

    Example:
      pfsastore trained-on today.csv --aliases
    """
    found = store.trained_on(reading.as_recorded(None), aliases=aliases, archived=archived)
    rows = ((v.ref, output.cell(v.is_head), v.aliases, v.created, v.author) for v in found)
    output.table(["ref", "head", "aliases", "saved", "author"], rows, "No model holds this data.")
    return found


@Argument("files", "[FILE...]", "The data files, in any order.")
@succeeds_if(bool)
def reproduce(store: ps.Store, model: ps.Model, reading: Reading) -> object:
    """Redo every run behind a version, and compare the steps.

    It names the first step that differs, or the data that is missing, and then exits with 1. Files
    are read as they were to learn, unless options say otherwise.

    Example:
      pfsastore reproduce genome:1 genome.fa
    """
    done = store.reproduce(model, *([reading.as_recorded(model)] if reading.files else []))
    output.say(str(done))
    return done
