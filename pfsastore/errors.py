"""The errors that pfsastore raises on purpose, and how their text names an option."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, Self


class Option(NamedTuple):
    """An option that a message names, by its Python keyword. `...` stands for any value."""

    name: str
    value: Any = ...

    def __str__(self) -> str:
        return f"{self.name}={'' if self.value is ... else repr(self.value)}"


class Wording(str):
    """Text that keeps the options in it as data, so that each interface can spell them its way.

    Build it with `+`; an f-string would keep only the Python spelling.

    >>> hint = "Give " + option("max_states") + " or " + option("traces", True) + "."
    >>> hint
    'Give max_states= or traces=True.'
    >>> spelt(hint, lambda named: named.name.upper())
    'Give MAX_STATES or TRACES.'
    """

    parts: tuple[str | Option, ...]

    def __new__(cls, *parts: str | Option) -> Self:
        wording = super().__new__(cls, "".join(map(str, parts)))
        wording.parts = tuple(piece for part in parts for piece in _parts(part))
        return wording

    def __add__(self, other: str) -> Wording:
        return Wording(self, other)

    def __radd__(self, other: str) -> Wording:
        return Wording(other, self)


def _parts(text: str | Option) -> tuple[str | Option, ...]:
    return text.parts if isinstance(text, Wording) else (text,)


def option(name: str, value: Any = ...) -> Wording:
    """The name of an option, with or without a value, for use in a message, hint or note."""
    return Wording(Option(name, value))


def spelt(text: str, spelling: Callable[[Option], str]) -> str:
    """`text` with each option that it names written by `spelling`."""
    return "".join(spelling(part) if isinstance(part, Option) else part for part in _parts(text))


class PfsaError(Exception):
    """Something was wrong with a request: `message` says what, and `hint` what to do."""

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message, hint)
        self.message = message
        self.hint = hint

    @property
    def options(self) -> tuple[str, ...]:
        """The keywords of the options that the message and the hint name."""
        parts = Wording(self.message, self.hint).parts
        return tuple(dict.fromkeys(part.name for part in parts if isinstance(part, Option)))

    def __str__(self) -> str:
        return f"{self.message} {self.hint}".strip()


class DataError(PfsaError, ValueError):
    """The data, or the file that holds it, cannot be used as asked."""


class MachineError(PfsaError, ValueError):
    """The arrays given do not describe a valid machine, or it has no such state."""


class OptionError(PfsaError, ValueError):
    """An option has a wrong value, or asks for what cannot be done."""


class LimitError(PfsaError, ValueError):
    """An input is past one of the stated limits."""


class StoreError(PfsaError):
    """The store cannot be opened, or cannot do what was asked."""


class MissingExtraError(PfsaError):
    """A feature needs an optional dependency."""

    @classmethod
    def of(cls, feature: str, extra: str) -> MissingExtraError:
        return cls(
            f"{feature} needs the '{extra}' extra.",
            f'Install it from the pfsastore folder: pip install ".[{extra}]"',
        )
