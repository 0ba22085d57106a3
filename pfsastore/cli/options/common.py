"""How a parameter is declared, and those that many commands have."""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

import pfsastore as ps
from pfsastore.errors import OptionError

F = TypeVar("F", bound=Callable[..., Any])
State = int | str
DEFAULT_STORE = "pfsastore.db"
_TYPES = {"N": int, "X": float, "FILE": Path, "FILE...": Path}


class _Decorator:
    def __call__(self, function: F) -> F:
        function.declared = self, *getattr(function, "declared", ())  # type: ignore[attr-defined]
        return function


class Option(_Decorator, click.Option):
    """`usage` is the flags, then the parameter's name if it is another, then what the value is.

    N is a whole number, X any number and FILE a path. Without a value, the option is a flag.
    """

    def __init__(self, usage: str, help: str, section: str = "Options", **more: Any) -> None:
        names, self.section = usage.split(), section
        if names[-1].isupper():
            value = names.pop()
            more = {"metavar": value, "type": _TYPES.get(value), "show_default": True} | more
        else:
            more["is_flag"] = True
        super().__init__(names, help=help, **more)


class Argument(_Decorator, click.Argument):
    """`usage` ends in `...` if there may be several, and is in brackets if there may be none."""

    section = "Arguments"

    def __init__(self, name: str, usage: str, help: str, **more: Any) -> None:
        self._record, value = (usage, help), usage.strip("[]")
        more = {"nargs": -1 if value.endswith("...") else 1, "type": _TYPES.get(value)} | more
        super().__init__([name], required=value == usage, metavar=usage, **more)

    def get_help_record(self, ctx: click.Context) -> tuple[str, str]:
        return self._record


def succeeds_if(test: Callable[[Any], Any]) -> Callable[[F], F]:
    """The command exits with 1 unless its value passes this test."""

    def decorate(function: F) -> F:
        vars(function)["succeeded"] = test
        return function

    return decorate


_STORE = "A SQLite file or a database URL; by default PFSASTORE_URL, if that is set."
PARAMETERS = (
    Argument("ref", "REF", "A version: pump, pump:7, pump@prod, pump~2 or pump^1."),
    Argument("name", "NAME", "A model's name."),
    Argument("name_or_all", "[NAME]", "A model's name. Without one, the whole store."),
    Argument("alias", "ALIAS", "A word such as prod."),
    Argument("files", "FILE...", "Data files, or - for standard input."),
    Option("--label by_label", "Take a state such as 10 as a label, not an id."),
    Option("--all everything", "Print every row, not only the first."),
    Option("--archived", "Add the archived models."),
    Option("--confidence X", "The level of a gain's interval.", default=0.95),
    Option("--confirm-purge", "Let a purge in what is copied delete versions where it arrives."),
    Option("--output -o path FILE", "The file to write.", required=True),
    Option("--overwrite", "Replace the file if it exists."),
    Option("--store location PATH|URL", _STORE, envvar="PFSASTORE_URL", default=DEFAULT_STORE),
    Option("--at TIME", "Read refs as they were then, as in 2026-03-01T09:00Z."),
    Option("--json as_json", "Print JSON."),
)


def store(location: str) -> ps.Store:
    """It is closed when the command ends. No file is made until something is saved."""
    return click.get_current_context().with_resource(ps.open(location))


def version(store: ps.Store, ref: str, at: str | None) -> ps.Version:
    return store.version(ref, at)


def model(store: ps.Store, ref: str, at: str | None) -> ps.Model:
    return store.load(ref, at)


@Argument("first", "STATE", "A state's id, or its label.")
def state(first: str, by_label: bool) -> State:
    return state_of(first, by_label)


@Argument("second", "STATE", "Another state.")
def other(second: str, by_label: bool) -> State:
    return state_of(second, by_label)


@Option("--limit N", "Print at most N rows.")
@Option("--offset N", "Skip N rows.", default=0)
def page(**window: Any) -> dict[str, Any]:
    return window


@Option("--newest-first", "Reverse the order.")
def timeline(page: dict[str, Any], **order: Any) -> dict[str, Any]:
    return page | order


@Option("--threshold X", "Flag scores above this.", default=1.0)
@Option("--only KIND", "stuck, range, novel, surprise, level, predictable or long.", multiple=True)
def alarms(threshold: float, only: list[str]) -> dict[str, Any]:
    return {"threshold": threshold, "kinds": only or None}


GROUPS = store, version, model, state, other, page, timeline, alarms


def exclusive(flags: dict[str, Any]) -> None:
    """Refuse these flags if each has a value."""
    if all(flags.values()):
        raise OptionError(f"{' and '.join(flags)} do not go together.", "Give one of them.")


def state_of(text: str, by_label: bool) -> State:
    """A whole number is an id. With a leading zero it can only be a label."""
    return int(text) if re.fullmatch("0|[1-9][0-9]{0,17}", text) and not by_label else text


def tags_of(pairs: list[str]) -> dict[str, str | None]:
    tags: dict[str, str | None] = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not equals:
            raise OptionError(f"The tag {pair!r} has no value.", "Write it as KEY=VALUE.")
        if tags.setdefault(key, value) != value:
            raise OptionError(f"The tag {key!r} is given two values.", "Give one.")
    return tags
