"""The commands `export` and `import`."""

from __future__ import annotations

from pathlib import Path

import pfsastore as ps
from pfsastore.cli.options.common import Argument, Option
from pfsastore.cli.output import say, tell
from pfsastore.errors import OptionError
from pfsastore.text import counted

_format = Option(
    "--format NAME",
    "json, graphml, csv, dot, mermaid, prism or sparse. By default the file's ending.",
)


@_format
@Option("--history", "Every version, alias, tag and event of the name, as JSON.")
def export(
    store: ps.Store,
    ref: str,
    at: str | None,
    path: Path,
    format: str | None,
    history: bool,
    overwrite: bool,
) -> None:
    """Write a version, or a name's whole history, to a file.

    JSON, GraphML and CSV can be imported again without loss. CSV writes NAME.nodes.csv,
    NAME.edges.csv and NAME.model.json.

    Example:
      pfsastore export pump:7 -o pump.graphml
      pfsastore export pump --history -o pump.json
    """
    if history and at is not None:
        raise OptionError("A history is exported whole.", "Leave out --at.")
    thing = store.dump(ref) if history else store.load(ref, at)
    for written in ps.export(thing, path, format, overwrite):
        tell(f"Wrote {written}")


@Argument("file", "FILE", "An export, or a CSV matrix.")
@Option("--name TEXT", "The name to save under. A history keeps its own.")
@_format
def import_(
    store: ps.Store, file: Path, name: str | None, format: str | None, confirm_purge: bool
) -> object:
    """Check an exported model, run or history, and add it to the store.

    A CSV matrix of transition counts, with the states' names along its top and its side, is
    imported as a Markov chain.

    Example:
      pfsastore import pump.graphml --name pump
    """
    thing = ps.import_file(file, format)
    if isinstance(thing, dict):
        if name not in (None, thing.get("name")):
            raise OptionError("A history keeps its own name.", "Leave out --name.")
        added = store.absorb(thing, confirm_purge=confirm_purge)
        say(f"Imported {added.name}: {counted(added.versions, 'new version')}.")
        return added
    if name is None:
        raise OptionError("A model needs a name in the store.", "Give one with --name.")
    version = store.save(name, thing, note=f"imported from {file.name}")
    say(f"Imported {version.ref}: {counted(version.n_states, 'state')}.")
    return version
