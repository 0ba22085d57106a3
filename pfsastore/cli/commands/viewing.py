"""The commands that show a model and its history: `plot`, `report` and `ui`."""

import inspect
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import pfsastore as ps
from pfsastore.cli import output
from pfsastore.cli.options import inputs
from pfsastore.cli.options.common import Overwrite, Ref, StoreAt, StoreOptions
from pfsastore.cli.options.data_options import ReadOptions
from pfsastore.cli.options.groups import OptionGroup
from pfsastore.errors import OptionError
from pfsastore.formats.export.targets import new_file


class Kind(StrEnum):
    """The functions of `ps.plot`."""

    automaton = "automaton"
    context_tree = "context-tree"
    step = "step"
    reduction = "reduction"
    steps = "steps"
    tradeoff = "tradeoff"
    signal = "signal"
    shapes = "shapes"
    distinctness = "distinctness"
    transitions = "transitions"
    durations = "durations"
    forecast = "forecast"
    accuracy = "accuracy"
    anomalies = "anomalies"


def _option(text: str) -> Any:
    return Option(metavar="N", help=text, rich_help_panel="Options of some plots")


class PlotOptions(OptionGroup):
    state: Annotated[int | None, _option("automaton: draw the states round this id.")] = None
    max_states: Annotated[int | None, _option("Graphs: draw at most this many states.")] = None
    start: Annotated[int | None, _option("signal, forecast: the first sample.")] = None
    stop: Annotated[int | None, _option("signal: the sample to stop before.")] = None
    length: Annotated[int | None, _option("shapes: the samples in a window.")] = None
    horizon: Annotated[int | None, _option("forecast, accuracy, transitions: steps.")] = None
    repeats: Annotated[int | None, _option("forecast: how many, one after another.")] = None
    seed: Annotated[int | None, _option("durations: the seed of the simulation.")] = None


def plot(
    kind: Annotated[Kind, Argument(metavar="KIND", help="What to draw.")],
    ref: Ref,
    target: Annotated[
        Path, Option("--output", "-o", metavar="FILE", help="A .png, .svg or .pdf file.")
    ],
    options: PlotOptions,
    reading: ReadOptions,
    store: StoreAt,
    files: Annotated[
        list[Path] | None, Argument(metavar="FILE...", help="Data, for the plots that show it.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Draw a machine, its run, or data as it sees it.

    context-tree, reduction, steps and tradeoff show the whole run that holds the version. signal,
    shapes, distinctness, durations, forecast, accuracy and anomalies need data.

    Example:
      pfsastore plot automaton pump -o pump.png
      pfsastore plot step pump:30 -o merge.svg
      pfsastore plot accuracy pump today.csv --horizon 20 -o accuracy.pdf
    """
    from pfsastore.plot.figures import picture_format

    draw = getattr(ps.plot, kind.name)
    given = {name: value for name, value in asdict(options).items() if value is not None}
    takes = _checked(draw, kind, given, bool(files))
    file_format = picture_format(target)
    with new_file(target, overwrite) as draft:
        with store.open() as opened:
            version = opened.version(ref, store.at)
            model = opened.load(version)
            subject = opened.load_run(version) if "run" in takes else model
        if kind is Kind.step:
            given["k"] = version.step
        if files:
            given["data"] = inputs.read(files, reading, model)
        draw(subject, **given).savefig(draft, format=file_format, dpi=150)
    output.say(f"Wrote {target}.")


def _checked(draw: Callable[..., Any], kind: Kind, given: dict[str, Any], data: bool) -> set[str]:
    """The names of a plot's parameters, if it takes what was given and lacks nothing."""
    parameters = inspect.signature(draw).parameters
    flags = {name: "--" + name.replace("_", "-") for name in asdict(PlotOptions())}
    own = ", ".join(flags[name] for name in parameters if name in flags)
    for name in given:
        if name not in parameters:
            hint = f"It takes {own}." if own else "Leave it out."
            raise OptionError(f"The plot {kind} has no {flags[name]}.", hint)
    if data and "data" not in parameters:
        raise OptionError(f"The plot {kind} shows no data.", "Leave the files out.")
    if not data and "data" in parameters and parameters["data"].default is not None:
        raise OptionError(f"The plot {kind} needs data.", "Give a file after the ref.")
    return set(parameters)


def report(
    ref: Ref,
    target: Annotated[Path, Option("--output", "-o", metavar="FILE", help="The HTML file.")],
    store: StoreAt,
    max_steps: Annotated[
        int, Option(metavar="N", help="How many versions it can step through.")
    ] = 2000,
    overwrite: Overwrite = False,
) -> None:
    """Write a version's audit report as one HTML page.

    It has the provenance, the result of verify, the version tree, and each step with its reason
    and the machine before and after. It needs no server or network.

    Example:
      pfsastore report pump@prod -o audit.html
    """
    with new_file(target, overwrite) as draft, store.open() as opened:
        chosen = ref if store.at is None else opened.version(ref, store.at)
        page = ps.report(opened, chosen, max_steps)
        draft.write_text(page, "utf-8")
    output.say(f"Wrote {target}.")


def ui(
    store: StoreOptions,
    port: Annotated[int, Option(metavar="N", help="The port, or 0 for any that is free.")] = 8765,
) -> None:
    """Browse the store in a web browser, read-only.

    It listens on this computer's loopback address alone, until Ctrl-C.

    Example:
      pfsastore ui --port 8000
    """
    from pfsastore.web.app import LOOPBACK, server

    with ps.open(store.location, read_only=True) as opened:
        opened.count()  # a mistyped path should fail here, and not on the first page
        with server(opened, port) as listening, suppress(KeyboardInterrupt):
            output.say(f"{opened.url} is at http://{LOOPBACK}:{listening.port}/ until Ctrl-C.")
            sys.stdout.flush()
            listening.serve_forever()
