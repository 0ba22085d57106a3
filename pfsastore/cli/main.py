"""The entry point: the table of commands, and the one place where failures become messages."""

import inspect
import io
import os
import re
import sys
from collections.abc import Callable, Collection, Sequence
from importlib import import_module
from importlib.util import find_spec
from typing import Annotated

import typer

from pfsastore.cli import bars
from pfsastore.cli.groups import flattened
from pfsastore.cli.output import tell
from pfsastore.errors import PfsaError
from pfsastore.version import VERSION

# Each heading of the help, with its modules and their commands. A command is the function of its
# name, with an underscore added where Python has taken the name.
_SECTIONS = {
    "Use a model": {
        "forecast": "forecast",
        "watch": "anomalies drift unusual classify",
    },
    "Exchange and view": {"exchange": "export import", "views": "plot report ui"},
}
COMMANDS = {
    name: (heading, module)
    for heading, modules in _SECTIONS.items()
    for module, names in modules.items()
    for name in names.split()
}

FAILED, INTERRUPTED, PIPE_CLOSED = 1, 130, 141


def _print_version(asked: bool) -> None:
    if asked:
        print(f"pfsastore {VERSION}")
        raise typer.Exit


def _program(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Learn small probabilistic automata, and keep every split and merge.

    Example:
      pfsastore demo
      pfsastore learn pump.csv --column flow --name pump
    """


def _help(command: Callable[..., None]) -> str:
    """A docstring whose prose can be wrapped to the terminal, and whose examples stay as typed."""
    prose, mark, examples = (inspect.getdoc(command) or "").partition("\n\nExample:")
    return re.sub(r"(?<=\S)\n(?=\S)", " ", prose) + mark + examples


def application(names: Collection[str] = COMMANDS) -> typer.Typer:
    """The program with these commands. Only their modules are imported."""
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_program)
    for name in names:
        heading, module = COMMANDS[name]
        if not find_spec(f"pfsastore.cli.{module}"):
            continue
        functions = vars(import_module(f"pfsastore.cli.{module}"))
        command = functions.get(f"{name}_") or functions.get(name)
        if command:
            app.command(name, help=_help(command), rich_help_panel=heading)(flattened(command))
    return app


def _run(args: list[str]) -> int:
    app = application(args[:1] if args and args[0] in COMMANDS else COMMANDS)
    try:
        with bars.on_terminal():
            app(args, prog_name="pfsastore")
    except SystemExit as end:
        if isinstance(end.__context__, BrokenPipeError):
            raise end.__context__ from None
        sys.stdout.flush()
        return int(end.code or 0)
    return 0


def _fail(message: str, hint: str = "") -> int:
    for line in f"Error: {message}\n{hint}".splitlines():
        tell(line)
    return FAILED


def main(args: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit code."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return _run(list(sys.argv[1:] if args is None else args))
    except PfsaError as error:
        return _fail(error.message, error.hint)
    except KeyboardInterrupt:
        return INTERRUPTED
    except MemoryError:
        return _fail("There is not enough memory.", "Use less data, or a smaller depth.")
    except OSError as error:
        _drop_unwritable_output()
        if isinstance(error, BrokenPipeError):
            return PIPE_CLOSED
        place = f"{error.filename}: " if error.filename else ""
        return _fail(f"{place}{error.strerror or error}.")


def _drop_unwritable_output() -> None:
    """Python flushes standard output as it exits, and would print the same error again."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
