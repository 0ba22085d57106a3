"""Symbols and labels, shortened to fit a picture."""

import re
from collections.abc import Iterable
from functools import lru_cache

from pfsastore.automaton.labels import CUT
from pfsastore.data.alphabet import END, Alphabet, Symbol, are_characters
from pfsastore.plot.style import SYMBOL_WIDTH
from pfsastore.text import printable, shortened, visible

_LINES = 3  # as many as a derived label has symbols


class Names:
    """The short names of one alphabet. Get it from `names_of`, which keeps the latest."""

    def __init__(self, alphabet: Alphabet) -> None:
        self.symbols = shortened(alphabet, SYMBOL_WIDTH)
        self.whole = [visible(symbol) for symbol in alphabet]
        self._short = {str(s): short for s, short in zip(alphabet, self.symbols, strict=True)}
        self._abridged = [
            pair for pair in zip(self.symbols, self.whole, strict=True) if len(set(pair)) > 1
        ]
        self._characters = are_characters(alphabet)
        # Only the alphabet tells where a symbol with spaces ends, and the next begins.
        phrases = [
            str(s)
            for s in alphabet
            if s is not END and (" " in str(s) or len(str(s)) > SYMBOL_WIDTH)
        ]
        self._phrases = "|".join(map(re.escape, sorted(phrases, key=len, reverse=True)))
        self.lines = lru_cache(maxsize=4096)(self._lines)

    def key(self, texts: Iterable[str]) -> list[tuple[str, str]]:
        """Those shortened symbols whose whole names are in these texts, each with that name."""
        text = "\n".join(texts) if self._abridged else ""
        return [(short, whole) for short, whole in self._abridged if whole in text]

    def _lines(self, label: str) -> tuple[str, ...]:
        """A label on a few lines, broken between symbols.

        Of one long word the end stays, which is the newest; of several the first, the likeliest.
        """
        lines = [""]
        for piece in self._pieces(label):
            if lines[-1] and len(lines[-1] + piece.rstrip()) > SYMBOL_WIDTH:
                lines.append("")
            lines[-1] += piece
        lines = [line.rstrip() or visible(line) for line in lines]
        if len(lines) <= _LINES:
            return tuple(lines)
        if "|" in label:
            return *lines[: _LINES - 1], lines[_LINES - 1] + CUT
        return CUT + lines[-_LINES], *lines[1 - _LINES :]

    def _pieces(self, label: str) -> list[str]:
        """The symbols of a label, each with the separator after it."""
        if self._characters or not self._phrases:
            return re.findall(rf"[^ |]{{1,{SYMBOL_WIDTH}}}(?: >)?[ |]?|[ |]", printable(label))
        pattern = (
            rf"({CUT}?)({self._phrases}|[^ |]{{1,{SYMBOL_WIDTH}}})(:[\d+-]+| #\d+$)?( > |[ |]|)"
        )
        return [
            f"{cut}{self._short.get(symbol) or printable(symbol)}{stay}"
            + (" > " if gap == " " and symbol != "^" and not stay else gap)
            for cut, symbol, stay, gap in re.findall(pattern, label)
        ]


def names_of(alphabet: Alphabet) -> Names:
    return _names_of(*alphabet)


@lru_cache(maxsize=4, typed=True)  # typed, since the symbols 1 and True are equal
def _names_of(*alphabet: Symbol) -> Names:
    return Names(alphabet)
