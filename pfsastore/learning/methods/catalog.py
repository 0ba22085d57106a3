"""The learning methods by name, and the checks of their options."""

import inspect
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any

from pfsastore import limits
from pfsastore.errors import OptionError
from pfsastore.lineage.recorder import Recorder

METHODS = ("auto", "dmarkov", "tree", "fixed", "causal", "jump", "dwell", "runs")

_CHECKS: dict[str, Callable[[str, Any], Any]] = {
    "depth": lambda name, value: limits.whole(name, value, 0, limits.MAX_DEPTH),
    "max_depth": lambda name, value: limits.whole(name, value, 0, limits.MAX_DEPTH),
    "max_states": lambda name, value: limits.whole(name, value, 1, limits.MAX_STATES),
    "split_states": lambda name, value: limits.whole(name, value, 1, limits.MAX_STATES),
    "min_gain": limits.real,
    "eta": lambda name, value: limits.real(name, value, 0, 1),
}


def learner(method: str) -> Callable[..., Recorder]:
    """The function `learn(symbols, *, options) -> Recorder` in the module of that name."""
    if method not in METHODS:
        raise OptionError(f"There is no method {method!r}.", f"Use one of {', '.join(METHODS)}.")
    function: Callable[..., Recorder] = import_module(f"pfsastore.learning.methods.{method}").learn
    return function


def defaults(method: str) -> dict[str, Any]:
    parameters = inspect.signature(learner(method)).parameters.values()
    return {p.name: p.default for p in parameters if p.kind is p.KEYWORD_ONLY}


def checked(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that were given, with those that several methods share checked."""
    given = {name: value for name, value in options.items() if value is not None}
    return {name: _CHECKS[name](name, v) if name in _CHECKS else v for name, v in given.items()}


def resolved(method: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """Every option of a method, checked, with the defaults filled in."""
    known, given = defaults(method), checked(options)
    for name in given.keys() - known.keys():
        raise OptionError(
            f"The method {method} has no option {name!r}.",
            f"Its options are {', '.join(known) or 'none'}.",
        )
    return known | given
