"""Wording that messages, tables, figures and pages share."""

import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable

# Control characters, line separators, overrides of direction, the byte-order mark, and surrogates.
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ufeff\ud800-\udfff]")
# The blocks that Unicode keeps for scripts that run from right to left.
_RTL = r"\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\U00010800-\U00010fff\U0001e800-\U0001efff\u200f"
_RTL_RUN = re.compile(rf"[{_RTL}](?:[\d\u200c\u200d]* ?[{_RTL}])*")
# A word, or up to 12 letters of a longer one, with the marks and spaces that follow it. Small
# words before it, such as "of the", tell nothing alone and so go with it.
_WORD = re.compile(r"[\W_]*(?:[a-z]{1,3} ){0,2}[^\W_]{1,12}(?:'s)?[\W_]*|.+")


def counted(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def probability(p: float, decimals: int = 4) -> str:
    """A probability, with more digits where a rare event would read 0 or a likely one 1.

    >>> [probability(p) for p in (0.5, 0.000005, 0.00042, 0.99998, 0)]
    ['0.5000', '5e-06', '0.00042', '0.99998', '0.0000']
    """
    if 0 < p < 10 ** (1 - decimals):
        return f"{p:.2g}"
    if 0 < p < 1 - 1e-12:  # any nearer is a rounded 1
        decimals = max(decimals, math.ceil(-math.log10(1 - p) - 1e-3))
    return f"{p:z.{decimals}f}"


def printable(text: str) -> str:
    r"""Text as typed, but with its control characters spelt out, as in `\x1b`."""
    return _CONTROLS.sub(lambda found: repr(found[0])[1:-1], text)


def visible(value: object) -> str:
    """A symbol or a label as text that shows. One that would be blank is quoted."""
    text = str(value)
    blank = all(c.isspace() or unicodedata.category(c) == "Cf" for c in text)
    return repr(text) if blank else printable(text)


def isolated(text: str, before: str = "\u2068", after: str = "\u2069") -> str:
    """Text in which right-to-left words cannot reorder the numbers and arrows around them.

    Each is put between two marks, by default Unicode's invisible isolates: for display alone.
    """
    return text if text.isascii() else _RTL_RUN.sub(rf"{before}\g<0>{after}", text)


def shortened(values: Iterable[object], width: int) -> list[str]:
    """Each value in at most `width` characters, and all distinct.

    A long one keeps the words at which it parts from the others.

    >>> shortened(["Emergency department triage", "Emergency department exit", "Exit"], 18)
    ['Emergency…triage', 'Emergency…exit', 'Exit']
    """
    texts = [visible(value) for value in values]
    if any(len(text) > width for text in texts):
        split = [tuple(_WORD.findall(text)) for text in texts]
        following = defaultdict(set)
        for words in split:
            for k, word in enumerate((*words[:width], "")):
                following[words[:k]].add(word)
        texts = [
            text if len(text) <= width else _abridged(words, following, width)
            for text, words in zip(texts, split, strict=True)
        ]
    times, taken = Counter(texts), set(texts)
    for k in [k for k, text in enumerate(texts) if times[text] > 1]:
        text, number = texts[k], k
        while texts[k] in taken:
            number += 1
            texts[k] = f"{_clipped(text, width - len(f'({number})'))}({number})"
        taken.add(texts[k])
    return texts


def _abridged(
    words: tuple[str, ...], following: dict[tuple[str, ...], set[str]], width: int
) -> str:
    """Words are kept while they fit: where texts part, the last first; then those that follow."""

    def spelt(kept: set[int]) -> str:
        text = "".join(word if k in kept else "\0" for k, word in enumerate(words))
        return re.sub(" ?\0+", "…", text)

    places = range(min(len(words), width))
    partings = [k for k in reversed(places) if len(following[words[:k]]) > 1] or [0]
    kept = {partings[0]}
    for wanted in partings, places[partings[0] :], places:
        for k in wanted:
            if len(spelt(kept | {k})) > width:
                break
            kept.add(k)
    return _clipped(spelt(kept), width)


def _clipped(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 1] + "…"
