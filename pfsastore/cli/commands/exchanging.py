"""The commands `export` and `import`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import pfsastore as ps
from pfsastore.cli.options.common import Json, Overwrite, Ref, StoreAt, StoreOptions
from pfsastore.cli.output import print_json, say, tell
from pfsastore.errors import OptionError
from pfsastore.text import counted

Format = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="json, graphml, csv, dot, mermaid, prism or sparse. By default the file's ending.",
    ),
]


def export(
    ref: Ref,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="The file to write.")],
    store: StoreAt,
    format: Format = None,
    history: Annotated[
        bool, Option("--history", help="Every version, alias, tag and event of the name, as JSON.")
    ] = False,
    overwrite: Overwrite = False,
) -> None:
    """Write a version, or a name's whole history, to a file.

    JSON, GraphML and CSV can be imported again without loss. CSV writes NAME.nodes.csv,
    NAME.edges.csv and NAME.model.json.

    Example:

        pfsastore export pump:7 -o pump.graphml

        pfsastore export pump --history -o pump.json
    """
    if history and store.at is not None:
        raise OptionError("A history is exported whole.", "Leave out --at.")
    with store.open() as opened:
        thing = opened.dump(ref) if history else opened.load(ref, at=store.at)
    for path in ps.export(thing, output, format, overwrite):
        tell(f"Wrote {path}")


def import_(
    file: Annotated[Path, Argument(metavar="FILE", help="An export, or a CSV matrix.")],
    store: StoreOptions,
    name: Annotated[
        str | None,
        Option("--name", metavar="NAME", help="The name to save under. A history keeps its own."),
    ] = None,
    format: Format = None,
    confirm_purge: Annotated[
        bool, Option("--confirm-purge", help="Let a purge in the history delete versions here.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Check an exported model, run or history, and add it to the store.

    A CSV matrix of transition counts, with the states' names along its top and its side, is
    imported as a Markov chain.

    Example:

        pfsastore import pump.graphml --name pump
    """
    thing = ps.import_file(file, format)
    if isinstance(thing, dict) and name not in (None, thing.get("name")):
        raise OptionError("A history keeps its own name.", "Leave out --name.")
    if not isinstance(thing, dict) and name is None:
        raise OptionError("A model needs a name in the store.", "Give one with --name.")
    with store.open() as opened:
        if isinstance(thing, dict):
            result: object = (added := opened.absorb(thing, confirm_purge=confirm_purge))
            said = f"{added.name}: {counted(added.versions, 'new version')}"
        else:
            result = version = opened.save(str(name), thing, note=f"imported from {file.name}")
            said = f"{version.ref}: {counted(version.n_states, 'state')}"
    if as_json:
        print_json(result)
    else:
        say(f"Imported {said}.")
