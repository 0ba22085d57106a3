"""Limits on size, and checks of numeric options."""

import math
from numbers import Integral, Real

from pfsastore.errors import LimitError, OptionError, option

MAX_SYMBOLS = 10_000
MAX_DEPTH = 64
MAX_STATES = 1_000_000
MAX_CELLS = 50_000_000  # states times symbols, at which a dense table takes 400 MB
MAX_PLAIN_INTEGERS = 64  # more distinct integers than this could be a raw signal
MAX_SAMPLE = 1_000_000_000


def whole(name: str, value: object, least: int = 0, most: int | None = None) -> int:
    """Return an option as an int, or say what is wrong with it."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise OptionError(
            option(name) + f" is {value!r}.", f"Give a whole number of at least {least}."
        )
    if most is not None and int(value) > most:
        raise LimitError(
            option(name) + f" is {int(value):,}, past the limit of {most:,}.", "Give less."
        )
    return int(value)


def real(name: str, value: object, least: float = 0.0, most: float = math.inf) -> float:
    """Return an option as a finite float within bounds, or say what is wrong with it."""
    if isinstance(value, Real) and not isinstance(value, bool):
        number = float(value)
        if math.isfinite(number) and least <= number <= most:
            return number
    span = f"of at least {least:g}" if most == math.inf else f"from {least:g} to {most:g}"
    raise OptionError(option(name) + f" is {value!r}.", f"Give a number {span}.")


def check_alphabet_size(n_symbols: int) -> None:
    if n_symbols > MAX_SYMBOLS:
        raise LimitError(
            f"There are more than {MAX_SYMBOLS:,} different symbols, which is the limit.",
            "Group rare symbols, or use a symbolizer if the values are measurements.",
        )


def most_states(n_symbols: int) -> int:
    """Those that a machine may have. One for each symbol always fits."""
    return max(min(MAX_STATES, MAX_CELLS // n_symbols), n_symbols)


def check_machine_size(n_states: int, n_symbols: int) -> None:
    check_alphabet_size(n_symbols)
    if n_states > most_states(n_symbols):
        raise LimitError(
            f"A machine of {n_states:,} states and {n_symbols:,} symbols is past the limit of "
            f"{MAX_STATES:,} states, or {MAX_CELLS:,} states times symbols.",
            "Use a smaller depth or fewer symbols.",
        )


def check_table_size(n_states: int, n_symbols: int) -> None:
    if n_states * n_symbols > MAX_CELLS:
        raise LimitError(
            f"This needs a table of {n_states:,} states by {n_symbols:,} symbols, which is past "
            f"the limit of {MAX_CELLS:,} cells.",
            "Group rare symbols, or learn with " + option("max_states") + ".",
        )
