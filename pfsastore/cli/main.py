"""The entry point: the table of commands, and the one place where failures become messages."""

import atexit
import gc
import inspect
import io
import os
import re
import sys
from collections.abc import Callable, Collection, Sequence
from importlib import import_module
from typing import Annotated

import typer
from typer.core import TyperGroup

from pfsastore.cli import bars
from pfsastore.cli.flags import options_spelt_as, with_flags
from pfsastore.cli.options.groups import flattened
from pfsastore.cli.output import tell
from pfsastore.errors import PfsaError
from pfsastore.version import VERSION

# Each heading of the help, with its module and its commands. A command is the function of its
# name, with an underscore for a hyphen, and one added where Python has taken the name.
_SECTIONS = {
    "Start": ("demo", "demo"),
    "Learn": ("learning", "learn update reduce merge split revert"),
    "Look inside": ("versions", "list show log runs diff derived lineage"),
    "Follow states": ("states", "trace joined reachable follow path hitting-time intervals"),
    "Use a model": ("predicting", "score sample forecast classes"),
    "Watch": ("watching", "anomalies drift unusual classify"),
    "Follow live data": ("monitoring", "monitor next-events"),
    "Choose a model": ("choosing", "compare tradeoff smallest nearest explain"),
    "Manage": (
        "managing",
        "rollback alias promote unalias tag note archive restore purge copy backup upgrade",
    ),
    "Audit": ("auditing", "history verify checkpoint check-data trained-on reproduce"),
    "Exchange": ("exchanging", "export import"),
    "View": ("viewing", "plot report ui"),
}
COMMANDS = {
    name: (heading, module)
    for heading, (module, names) in _SECTIONS.items()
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


def program(names: Collection[str] = COMMANDS) -> TyperGroup:
    """The program with these commands. Only their modules are imported."""
    app = typer.Typer(
        add_completion=False, context_settings={"help_option_names": ["-h", "--help"]}
    )
    app.callback()(_program)
    for name in names:
        heading, module = COMMANDS[name]
        functions = vars(import_module(f"pfsastore.cli.commands.{module}"))
        command = functions.get(f"{name}_") or functions[name.replace("-", "_")]
        app.command(name, help=_help(command), rich_help_panel=heading)(flattened(command))
    group = typer.main.get_group(app)
    for built in group, *group.commands.values():
        for parameter in built.params:
            if getattr(parameter, "is_flag", False):
                parameter.metavar = ""  # Typer's <bool> reads as if a flag took a value
            elif parameter.metavar and parameter.nargs < 0:
                parameter.metavar = parameter.metavar.removesuffix("...")  # Typer adds its own
    return group


def _run(args: list[str]) -> int:
    """Typer is asked for no handling of its own: it would echo passwords and hide closed pipes."""
    group = program(args[:1] if args[0] in COMMANDS else COMMANDS)
    parameters = group.commands[args[0]].params if args[0] in group.commands else []
    try:
        with (
            options_spelt_as(parameters),
            bars.on_terminal(),
            group.make_context("pfsastore", list(args)) as context,
        ):
            group.invoke(context)
    except typer.Exit as end:
        return end.exit_code
    except typer.TyperException as error:
        command = f"{args[0]} " * (args[0] in COMMANDS)
        _fail(args, error.format_message(), f"See: pfsastore {command}--help")
        return error.exit_code
    except PfsaError as error:
        with options_spelt_as(parameters):
            return _fail(args, with_flags(error.message), with_flags(error.hint))
    return 0


def _fail(args: list[str], message: str, hint: str = "") -> int:
    text = f"Error: {message}\n{hint}"
    for arg in args:
        if "://" in arg or "password" in arg.lower():  # an address in the wrong place is echoed
            from pfsastore.store.db.address import redact

            text = text.replace(arg, redact(arg)).replace(repr(arg), repr(redact(arg)))
    for line in text.rstrip().split("\n"):
        tell(line)
    return FAILED


def main(args: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit code."""
    if args is None:
        _spare_the_collector()
        sys.unraisablehook = _heed_lost_interrupt
    args = list(sys.argv[1:] if args is None else args) or ["--help"]
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        code = _run(args)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return INTERRUPTED
    except MemoryError:
        return _fail(args, "There is not enough memory.", "Use less data, or a smaller depth.")
    except OSError as error:
        _drop_unwritable_output()
        if isinstance(error, BrokenPipeError):
            return PIPE_CLOSED
        place = f"{error.filename}: " if error.filename else ""
        return _fail(args, f"{place}{error.strerror or error}.")
    return code


def _spare_the_collector() -> None:
    """Searching the libraries' objects for cycles, as they load and again at exit, finds none and
    takes a third of a short command's time."""
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)


def _heed_lost_interrupt(lost: "sys.UnraisableHookArgs") -> None:
    """Ctrl-C in a callback of Numba's compiler cannot be raised, so the work would go on.

    Leaving at once is safe: a change to the store is all or nothing.
    """
    if isinstance(lost.exc_value, KeyboardInterrupt):
        bars.restore_cursor()
        os._exit(INTERRUPTED)
    sys.__unraisablehook__(lost)


def _drop_unwritable_output() -> None:
    """Python flushes standard output as it exits, and would print the same error again."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
