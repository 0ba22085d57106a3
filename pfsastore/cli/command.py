"""From a function to a command.

Each parameter of the function is declared by a decorator, or else is the shared one of its name.
The function prints its result as text and returns it as a value, which `--json` prints instead.
"""

import inspect
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import click

from pfsastore.cli import bars, output
from pfsastore.cli.options import common
from pfsastore.cli.options.reading import Reading
from pfsastore.cli.options.saving import Continuing, Saving
from pfsastore.cli.options.symbols import Symbols
from pfsastore.errors import PfsaError

Function = Callable[..., Any]

_PARAMETERS = {parameter.name: parameter for parameter in common.PARAMETERS}
# A group takes parameters as a command does, and whoever names it is handed its result.
_GROUPS: dict[str, Function] = {
    group.__name__.lower(): group
    for group in (*common.GROUPS, Reading, Symbols, Saving, Continuing)
}


class Command(click.Command):
    def __init__(self, name: str, function: Function) -> None:
        self._function, parameters = function, _parameters(function)
        self._has_value = inspect.signature(function).return_annotation not in (None, "None")
        if self._has_value:
            parameters["as_json"] = _PARAMETERS["as_json"]
        # The mark keeps Click from wrapping the examples.
        text = inspect.cleandoc(function.__doc__ or "").replace("Example:", "\b\nExample:")
        super().__init__(name, params=list(parameters.values()), help=text)

    def invoke(self, ctx: click.Context) -> None:
        values = {name: list(v) if isinstance(v, tuple) else v for name, v in ctx.params.items()}
        try:
            with bars.on_terminal():
                value = _call(self._function, values)
                if self._has_value and values["as_json"]:
                    output.print_json(value)
        except PfsaError as error:
            raise PfsaError(*map(output.with_flags, (error.message, error.hint))) from error
        if not getattr(self._function, "succeeded", lambda value: True)(value):
            ctx.exit(1)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections = defaultdict(list)
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                sections[getattr(parameter, "section", "Options")].append(record)
        for section in sorted(sections, key=lambda name: (name != "Arguments", name != "Options")):
            with formatter.section(section):
                formatter.write_dl(sections[section])


def _declared(function: Function) -> dict[str, click.Parameter]:
    return {parameter.name: parameter for parameter in getattr(function, "declared", ())}


def _named(function: Function) -> list[str]:
    parameters = inspect.signature(function).parameters.values()
    return [one.name for one in parameters if one.kind is not one.VAR_KEYWORD]


def _parameters(function: Function) -> dict[str, click.Parameter]:
    """In the order of its signature, and with those of each group in the group's place."""
    declared, found = _declared(function), {}
    for name in _named(function):
        if parameter := declared.get(name) or _PARAMETERS.get(name):
            found[name] = parameter
        else:
            found |= _parameters(_GROUPS[name])
    return found | declared


def _call(function: Function, values: dict[str, Any]) -> Any:
    """What it declares and does not name goes to its `**options`, except the files of `Reading`."""
    names = dict.fromkeys([*_named(function), *(n for n in _declared(function) if n != "files")])
    for name in names:
        if name not in values:
            values[name] = _call(_GROUPS[name], values)
    return function(**{name: values[name] for name in names})
