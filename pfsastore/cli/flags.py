"""The options that the library's messages name, spelt as the running command's flags."""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from pfsastore.errors import Option, spelt

_parameters: ContextVar[Sequence[Any]] = ContextVar("parameters", default=())


@contextmanager
def options_spelt_as(parameters: Sequence[Any]) -> Iterator[None]:
    """Inside this block, `with_flags` knows these parameters of a Typer command."""
    token = _parameters.set(parameters)
    try:
        yield
    finally:
        _parameters.reset(token)


def with_flags(text: str) -> str:
    """An option for which the command has no flag keeps its Python spelling."""
    return spelt(text, _flag)


def _flag(option: Option) -> str:
    name = option.name.replace("_", "-")
    flags = {flag: parameter for parameter in _parameters.get() for flag in parameter.opts}
    flag = f"--{name}" if len(name) > 1 else f"-{name}"
    if option.value is False and f"--no-{name}" in flags:
        return f"--no-{name}"
    if flag not in flags:
        return str(option)
    if option.value is False and flags[flag].secondary_opts:
        return str(flags[flag].secondary_opts[0])
    if option.value is ... or option.value is True:
        return flag
    return f"{flag} {shlex.quote(str(option.value))}"
