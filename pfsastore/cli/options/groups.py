"""Groups of options that several commands share."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, dataclass_transform, get_type_hints


@dataclass_transform(kw_only_default=True, frozen_default=True)
class OptionGroup:
    """A frozen dataclass whose fields are written as Typer's parameters are.

    A command that has a parameter of such a class takes all of its fields, and is handed one value.
    """

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, kw_only=True)(cls)


def _parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    types = get_type_hints(function, include_extras=True)
    return [
        parameter.replace(kind=parameter.KEYWORD_ONLY, annotation=types[name])
        for name, parameter in inspect.signature(function).parameters.items()
    ]


def _is_group(annotation: Any) -> bool:
    return isinstance(annotation, type) and issubclass(annotation, OptionGroup)


def _leaves(function: Callable[..., Any]) -> list[inspect.Parameter]:
    return [
        leaf
        for parameter in _parameters(function)
        for leaf in (
            _leaves(parameter.annotation) if _is_group(parameter.annotation) else [parameter]
        )
    ]


def _call(function: Callable[..., Any], values: dict[str, Any]) -> Any:
    return function(
        **{
            p.name: _call(p.annotation, values) if _is_group(p.annotation) else values[p.name]
            for p in _parameters(function)
        }
    )


def flattened(command: Callable[..., None]) -> Callable[..., None]:
    """The command as Typer needs it, with each group's fields in place of the group."""

    def flat(**values: Any) -> None:
        _call(command, values)

    leaves = _leaves(command)
    flat.__dict__["__signature__"] = inspect.Signature(leaves)
    flat.__annotations__ = {leaf.name: leaf.annotation for leaf in leaves}
    flat.__doc__ = command.__doc__
    return flat
