"""The entry point: the table of commands, and the one place where failures become messages."""

import atexit
import gc
import io
import os
import sys
from collections.abc import Collection, Sequence
from importlib import import_module

import click

from pfsastore.cli import bars
from pfsastore.cli.command import Command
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
COMMANDS = {name: module for module, names in _SECTIONS.values() for name in names.split()}

FAILED, INTERRUPTED, PIPE_CLOSED = 1, 130, 141


class _Program(click.Group):
    """Learn small probabilistic automata, and keep every split and merge.

    \b
    Example:
      pfsastore demo
      pfsastore learn pump.csv --column flow --name pump
    """

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for heading, (_, names) in _SECTIONS.items():
            rows = [(f"{n:12}", self.commands[n].get_short_help_str(100)) for n in names.split()]
            with formatter.section(heading):
                formatter.write_dl(rows)


def program(names: Collection[str] = COMMANDS) -> click.Group:
    """The program with these commands. Only their modules are imported."""
    settings = {"help_option_names": ["-h", "--help"], "max_content_width": 100}
    group = _Program(help=_Program.__doc__, context_settings=settings)
    for name in names:
        functions = vars(import_module(f"pfsastore.cli.commands.{COMMANDS[name]}"))
        function = functions.get(f"{name}_") or functions[name.replace("-", "_")]
        group.add_command(Command(name, function))
    return click.version_option(VERSION, message="pfsastore %(version)s")(group)


def _run(args: list[str]) -> int:
    """Click is asked for no handling of its own: it would echo passwords and hide closed pipes."""
    own = args[:1] if args[0] in COMMANDS else []
    group = program(own or COMMANDS)
    try:
        with group.make_context("pfsastore", list(args)) as context:
            group.invoke(context)
    except click.exceptions.Exit as end:
        return end.exit_code
    except click.ClickException as error:
        _fail(args, error.format_message(), " ".join(["See: pfsastore", *own, "--help"]))
        return error.exit_code
    except PfsaError as error:
        return _fail(args, error.message, error.hint)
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
    if whole_process := args is None:
        _spare_the_collector()
        sys.unraisablehook = _heed_lost_interrupt
    args = list(sys.argv[1:] if args is None else args) or ["--help"]
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        code = _run(args)
        sys.stdout.flush()
    except KeyboardInterrupt:
        if whole_process:  # Python would wait for its threads, one of which may be compiling
            _drop_unwritable_output()
            os._exit(INTERRUPTED)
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
        with bars.hidden():
            os._exit(INTERRUPTED)
    sys.__unraisablehook__(lost)


def _drop_unwritable_output() -> None:
    """Python flushes standard output as it exits, and would print the same error again."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
