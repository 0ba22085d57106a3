"""Symbols and alphabets."""

from collections import Counter
from collections.abc import Iterable, Sequence
from enum import Enum
from typing import Any

import numpy as np

from pfsastore.errors import MachineError
from pfsastore.limits import check_alphabet_size


class End(Enum):
    """The type of `ps.END`, the symbol that closes a trace. It equals no symbol of the user's."""

    END = "END"

    def __repr__(self) -> str:
        return "END"

    def __str__(self) -> str:
        return "<end>"


END = End.END
Symbol = str | int | bool | End
Alphabet = tuple[Symbol, ...]


def as_alphabet(symbols: Iterable[Any]) -> Alphabet:
    """Check an alphabet, and give its symbols Python's own types."""
    if not isinstance(symbols, Iterable):
        raise MachineError(f"The alphabet is {symbols!r}.", "Give a list of symbols.")
    alphabet = tuple(s.item() if isinstance(s, np.generic) else s for s in symbols)
    check_alphabet_size(len(alphabet))
    if not alphabet:
        raise MachineError("The alphabet is empty.", "Give at least one symbol.")
    for symbol in alphabet:
        if not isinstance(symbol, str | int | End):
            raise MachineError(
                f"The symbol {symbol!r} is a {type(symbol).__name__}.",
                "Symbols are text, whole numbers or booleans.",
            )
    if len(set(alphabet)) < len(alphabet):
        twice = Counter(alphabet).most_common(1)[0][0]
        raise MachineError(f"The alphabet has {twice!r} twice.", "List each symbol once.")
    if END in alphabet[:-1]:
        raise MachineError("END is not the alphabet's last symbol.", "Move it to the end.")
    return alphabet


def in_order(symbols: Iterable[Symbol]) -> Alphabet:
    """The order of a learnt alphabet: numbers, then text, then END."""
    return tuple(sorted(symbols, key=lambda s: (s is END, isinstance(s, str), s)))


def to_plain(alphabet: Alphabet) -> list[str | int | bool | None]:
    """An alphabet as JSON values, in which null stands for END."""
    return [None if symbol is END else symbol for symbol in alphabet]


def from_plain(values: Iterable[Any]) -> Alphabet:
    return as_alphabet(END if value is None else value for value in values)


def are_characters(symbols: Iterable[Symbol]) -> bool:
    """Whether each symbol is written as one character, so that a word needs no separator."""
    return all(len(str(symbol)) == 1 for symbol in symbols if symbol is not END)


def spell(contexts: Iterable[Sequence[int]], alphabet: Alphabet) -> list[str]:
    """A label for each context, oldest symbol first. `^` is the start of a trace."""
    names = ["^" if symbol is END else str(symbol) for symbol in alphabet]
    join = ("" if are_characters(alphabet) else " ").join
    return [join([names[code] for code in context]) or "*" for context in contexts]
