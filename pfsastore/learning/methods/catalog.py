"""The table of learning methods, and the checks of their options."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from pfsastore import limits
from pfsastore.errors import OptionError, Wording, option
from pfsastore.learning.dwell.reduction import reduce_stays
from pfsastore.learning.merge.closest_rows import merge_closest_rows
from pfsastore.learning.merge.least_loss import merge_least_loss
from pfsastore.learning.methods import auto, causal, dmarkov, dwell, fixed, jump, runs, tree
from pfsastore.lineage.recorder import Recorder


class Method(NamedTuple):
    """All that the rest of the package knows of a method."""

    learn: Callable[..., Recorder]
    """Takes the symbols. Its keyword parameters are the method's options."""
    mode: str = "stream"
    """How it reads data that is not traces: as a `stream`, or as `jumps` without repeats."""
    symbolizer: str = "quantile"
    """The kind of symbolizer that a signal gets when the user names none."""
    merge: Callable[..., None] = merge_least_loss
    """The rule by which `reduce` merges its machines."""


METHODS = {
    "auto": Method(auto.learn),
    "dmarkov": Method(dmarkov.learn, merge=merge_closest_rows),
    "tree": Method(tree.learn),
    "fixed": Method(fixed.learn),
    "causal": Method(causal.learn),
    "jump": Method(jump.learn, mode="jumps", symbolizer="gmm"),
    "dwell": Method(dwell.learn, symbolizer="gmm", merge=reduce_stays),
    "runs": Method(runs.learn, symbolizer="gmm", merge=reduce_stays),
}
DEFAULT = "auto"

_CHECKS: dict[str, Callable[[str, Any], Any]] = {
    "depth": lambda name, value: limits.whole(name, value, 0, limits.MAX_DEPTH),
    "max_depth": lambda name, value: limits.whole(name, value, 0, limits.MAX_DEPTH),
    "max_states": lambda name, value: limits.whole(name, value, 1, limits.MAX_STATES),
    "split_states": lambda name, value: limits.whole(name, value, 1, limits.MAX_STATES),
    "min_gain": limits.real,
    "eta": lambda name, value: limits.real(name, value, 0, 1),
}


def method(name: str | None) -> Method:
    """The method of this name, or the default one."""
    if name not in (None, *METHODS):
        raise OptionError(f"There is no method {name!r}.", f"Use one of {', '.join(METHODS)}.")
    return METHODS[name or DEFAULT]


def defaults(name: str) -> dict[str, Any]:
    parameters = inspect.signature(method(name).learn).parameters.values()
    return {p.name: p.default for p in parameters if p.kind is p.KEYWORD_ONLY}


def checked(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that were given, with those that several methods share checked."""
    given = {name: value for name, value in options.items() if value is not None}
    return {name: _CHECKS[name](name, v) if name in _CHECKS else v for name, v in given.items()}


def resolved(name: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """Every option of a method, checked, with the defaults filled in."""
    known, given = defaults(name), checked(options)
    for unknown in given.keys() - known.keys():
        listed = [part for each in known for part in (", ", option(each))][1:] or ["none"]
        raise OptionError(
            f"The method {name} has no option " + option(unknown) + ".",
            Wording("Its options are ", *listed, "."),
        )
    return known | given
