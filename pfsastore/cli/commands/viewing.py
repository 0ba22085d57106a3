"""The commands that show a model and its history: `plot`, `report` and `ui`."""

from __future__ import annotations

import inspect
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from click import Choice

import pfsastore as ps
from pfsastore.cli import bars, output
from pfsastore.cli.options.common import Argument, Option
from pfsastore.cli.options.reading import Reading
from pfsastore.errors import OptionError
from pfsastore.formats.export.targets import new_file

KINDS = [name.replace("_", "-") for name in ps.plot.__all__]  # type: ignore[attr-defined]
_option = partial(Option, section="Options of some plots")


@Argument("picture", "KIND", f"What to draw: {', '.join(KINDS)}.", type=Choice(KINDS))
@Argument("files", "[FILE...]", "Data, for the plots that show it.")
@Option("--output -o path FILE", "A .png, .svg or .pdf file.", required=True)
@_option("--state N", "automaton: draw the states round this id.")
@_option("--max-states N", "Graphs: draw at most this many states.")
@_option("--start N", "signal, forecast: the first sample.")
@_option("--stop N", "signal: the sample to stop before.")
@_option("--length N", "shapes: the samples in a window.")
@_option("--horizon N", "forecast, accuracy, transitions: steps.")
@_option("--repeats N", "forecast: how many, one after another.")
@_option("--seed N", "durations: the seed of the simulation.")
def plot(
    picture: str,
    version: ps.Version,
    reading: Reading,
    path: Path,
    overwrite: bool,
    store: ps.Store,
    **options: Any,
) -> None:
    """Draw a machine, its run, or data as it sees it.

    context-tree, reduction, steps and tradeoff show the whole run that holds the version. signal,
    shapes, distinctness, durations, forecast, accuracy and anomalies need data.

    Example:
      pfsastore plot automaton pump -o pump.png
      pfsastore plot step pump:30 -o merge.svg
      pfsastore plot accuracy pump today.csv --horizon 20 -o accuracy.pdf
    """
    draw = getattr(ps.plot, picture.replace("-", "_"))
    takes = inspect.signature(draw).parameters
    given = {name: value for name, value in options.items() if value is not None}
    flags = {name: "--" + name.replace("_", "-") for name in options}
    if foreign := [flags[name] for name in given if name not in takes]:
        own = ", ".join(flags[name] for name in takes if name in flags)
        hint = f"It takes {own}." if own else "Leave it out."
        raise OptionError(f"The plot {picture} has no {foreign[0]}.", hint)
    if reading.files and "data" not in takes:
        raise OptionError(f"The plot {picture} shows no data.", "Leave the files out.")
    if not reading.files and "data" in takes and takes["data"].default is not None:
        raise OptionError(f"The plot {picture} needs data.", "Give a file after the ref.")
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise OptionError(f"{path.name} is no picture's name.", "End it in .png, .svg or .pdf.")
    with new_file(path, overwrite) as draft:
        model = store.load(version)
        if picture == "step":
            given["k"] = version.step
        if reading.files:
            given["data"] = reading.read(model)
        draw(store.load_run(version) if "run" in takes else model, **given).savefig(draft, dpi=150)
    output.say(f"Wrote {path}.")


@Option("--max-steps N", "How many versions it can step through.", default=2000)
def report(
    store: ps.Store, ref: str, at: str | None, path: Path, max_steps: int, overwrite: bool
) -> None:
    """Write a version's audit report as one HTML page.

    It has the provenance, the result of verify, the version tree, and each step with its reason
    and the machine before and after. It needs no server or network.

    Example:
      pfsastore report pump@prod -o audit.html
    """
    with new_file(path, overwrite) as draft:
        chosen = ref if at is None else store.version(ref, at)
        draft.write_text(ps.report(store, chosen, max_steps), "utf-8")
    output.say(f"Wrote {path}.")


@Option("--port N", "The port, or 0 for any that is free.", default=8765)
def ui(location: str, port: int) -> None:
    """Browse the store in a web browser, read-only.

    It listens on this computer's loopback address alone, until Ctrl-C.

    Example:
      pfsastore ui --port 8000
    """
    from pfsastore.web.app import LOOPBACK, server

    with ps.open(location, read_only=True) as store:
        store.count()  # a mistyped path should fail here, and not on the first page
        with server(store, port) as listening, bars.hidden(), suppress(KeyboardInterrupt):
            output.say(f"{store.url} is at http://{LOOPBACK}:{listening.port}/ until Ctrl-C.")
            sys.stdout.flush()
            listening.serve_forever()
