"""Colours and marks that figures and pages share."""

from functools import cache

INK = "#1f2933"
MUTED = "#5c6773"
LINE = "#8d98a5"
GRID = "#e4e8ec"
FILL = "#f4f6f8"

PALETTE = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#332288", "#999933")
"""Six colours of Okabe and Ito and two of Paul Tol, all chosen for colour-blind readers."""
BLUE, ORANGE, GREEN, PINK, SKY, RED = PALETTE[:6]
OP_COLOURS = {"init": MUTED, "split": BLUE, "merge": ORANGE, "prune": PINK, "recount": GREEN}
SYMBOL_WIDTH = 30
"""The most characters of a symbol in a picture: four or five words."""


def colour(index: int) -> str:
    return PALETTE[index % len(PALETTE)]


@cache
def tint(index: int) -> str:
    """The same colour, pale enough to carry dark text."""
    channels = bytes.fromhex(colour(index)[1:])
    return "#" + bytes(round(0.25 * value + 0.75 * 255) for value in channels).hex()


def letter(index: int) -> str:
    """A, B, ... Z, AA, ...: what tells groups apart where colour cannot."""
    return ("" if index < 26 else letter(index // 26 - 1)) + chr(ord("A") + index % 26)


def percent(share: float) -> str:
    if 0.9995 <= share < 1 - 1e-12:
        return ">99.9%"
    return "<0.01%" if 0 < share < 0.0001 else f"{100 * share:.{3 if share >= 0.1 else 2}g}%"
