"""Which earlier stays are worth remembering: a context tree whose symbols are whole stays.

A stay is remembered as its symbol and the octave of its length (1, 2-3, 4-7, ...).
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pfsastore.arrays import Array, Floats, Ints
from pfsastore.data.symbols import Symbols
from pfsastore.learning.dwell.stays import Stays

OCTAVES = 32  # more than any stay has, since its length is cut at the limit of states
LEAST_COUNT = 3
"""A context's chain goes as far as this many of its stays did."""
_STRENGTH = 4.0  # how many stays the parent's frequencies are worth to a child
_PRICE = 8.0  # the bits that a context must save: about those that name its symbol and octave


def octave(lengths: Ints) -> Ints:
    return np.frexp(lengths)[1].astype(np.int64) - 1


class Contexts(NamedTuple):
    """Contexts in order of depth, and then of parent and token. Context s < n_symbols is the root
    of symbol s, which remembers nothing. A child remembers one stay more than its parent."""

    codes: Ints
    """The symbol of the stay that is under way."""
    parents: Ints
    pasts: Ints
    """(contexts, memory): `code * OCTAVES + octave` of each earlier stay, newest first, then -1."""
    reach: Ints
    """How long a stay keeps this context. Then it backs off to the parent."""

    @classmethod
    def roots(cls, reach: Ints, memory: int = 0) -> Contexts:
        n = len(reach)
        return cls(np.arange(n), np.full(n, -1), np.full((n, memory), -1), reach)

    @property
    def depths(self) -> Ints:
        return np.asarray((self.pasts >= 0).sum(axis=1))

    def deepest(self, pasts: Ints, n_symbols: int) -> Ints:
        """For each past and each symbol that may follow it, the deepest context that fits."""
        found = np.tile(np.arange(n_symbols), (len(pasts), 1))
        children, n_tokens = np.arange(n_symbols, len(self.codes)), n_symbols * OCTAVES
        keys = self.parents[children] * n_tokens + self.pasts[children, self.depths[children] - 1]
        fits = np.ones(found.shape, bool)
        for tokens in pasts.T[: self.depths.max()]:
            wanted = found * n_tokens + tokens[:, None]
            places = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
            fits &= (keys[places] == wanted) & (tokens[:, None] >= 0)
            found[fits] = children[places[fits]]
        return found


class _Level(NamedTuple):
    """The contexts of one depth that occur often enough."""

    parents: Ints
    shifted: Ints
    """The context one level up that held one stay earlier. It must exist for this to be reached."""
    examples: Ints
    """A stay that has this context."""
    reach: Ints
    gains: Floats
    """The bits that it saves over its parent, less its price."""


def choose(
    stays: Stays, timed: Array, symbols: Symbols, reach: Ints, memory: int, min_count: int
) -> Contexts:
    """The contexts that foretell a stay's length and end better than their parents do."""
    n_symbols = len(symbols.alphabet)
    stays = stays._replace(lengths=np.minimum(stays.lengths, reach[stays.codes]))
    tokens = stays.codes * OCTAVES + octave(stays.lengths)
    usable = timed & stays.closed
    if symbols.traces:  # every trace starts in the same state, so END remembers nothing
        usable &= stays.codes != n_symbols - 1
    linked = usable & stays.opened & np.roll(timed, 1)
    levels = list(_levels(stays, tokens, usable, linked, n_symbols, memory, min_count))
    parts = [Contexts.roots(reach, memory)]
    numbers, n = np.arange(n_symbols), n_symbols
    for depth, (level, kept) in enumerate(zip(levels, _worth_keeping(levels), strict=True), 1):
        examples = level.examples[kept]
        pasts = np.full((len(examples), memory), -1)
        pasts[:, :depth] = tokens[examples[:, None] - np.arange(1, depth + 1)]
        parents = numbers[level.parents[kept]]
        parts.append(Contexts(stays.codes[examples], parents, pasts, level.reach[kept]))
        numbers, n = n + np.cumsum(kept) - 1, n + len(examples)
    return Contexts._make(np.concatenate(column) for column in zip(*parts, strict=True))


def _levels(
    stays: Stays,
    tokens: Ints,
    usable: Array,
    linked: Array,
    n_symbols: int,
    memory: int,
    min_count: int,
) -> Iterator[_Level]:
    outcomes = octave(stays.lengths**2) * n_symbols + stays.following  # lengths in half octaves
    contexts = stays.codes
    for depth in range(1, memory + 1):
        deeper = np.flatnonzero(linked & (contexts >= 0) & (np.roll(contexts, 1) >= 0))
        keys = contexts[deeper] * (n_symbols * OCTAVES) + tokens[deeper - depth]
        groups = np.unique(keys, return_inverse=True)[1]
        often = np.bincount(groups, stays.weights[deeper]) >= min_count
        if not often.any():
            return
        members, groups = deeper[often[groups]], (np.cumsum(often) - 1)[groups[often[groups]]]
        examples = np.empty(np.count_nonzero(often), np.int64)
        examples[groups] = members
        above, scale = usable & (contexts >= 0), int(outcomes.max()) + 1
        own = _tallied(groups * scale + outcomes[members], stays.weights[members])
        others = _tallied(contexts[above] * scale + outcomes[above], stays.weights[above])
        gains = _gains(*own, *others, contexts[examples], scale)
        reach = stays.ranked(members, groups, np.full(len(examples), LEAST_COUNT - 1))
        yield _Level(contexts[examples], contexts[examples - 1], examples, reach, gains)
        contexts = np.full(len(contexts), -1)
        contexts[members] = groups


def _tallied(cells: Ints, weights: Ints) -> tuple[Ints, Array]:
    cells, which = np.unique(cells, return_inverse=True)
    return cells, np.bincount(which, weights)


def _gains(
    cells: Ints, counts: Array, cells_above: Ints, counts_above: Array, parents: Ints, scale: int
) -> Floats:
    """The log2 Bayes factor of each context: its outcomes under a Dirichlet prior centred on its
    parent's frequencies, against those frequencies. A cell is `context * scale + outcome`."""
    from scipy.special import gammaln

    context, outcome = np.divmod(cells, scale)
    in_parent = counts_above[np.searchsorted(cells_above, parents[context] * scale + outcome)]
    shares = in_parent / np.bincount(cells_above // scale, counts_above)[parents[context]]
    totals = np.bincount(context, counts)
    each = gammaln(counts + _STRENGTH * shares) - gammaln(_STRENGTH * shares)
    each -= counts * np.log(shares)
    nats = np.bincount(context, each) + gammaln(_STRENGTH) - gammaln(totals + _STRENGTH)
    return np.asarray(nats / np.log(2) - _PRICE)


def _worth_keeping(levels: list[_Level]) -> list[Array]:
    """A context stays if it and its best descendants gain, or if another is reached through it."""
    totals = [level.gains.copy() for level in levels]
    for i in range(len(levels) - 1, 0, -1):
        np.add.at(totals[i - 1], levels[i].parents, np.maximum(totals[i], 0))
    kept = [total > 0 for total in totals]
    for i in range(1, len(levels)):
        kept[i] &= kept[i - 1][levels[i].parents]
    for i in range(len(levels) - 1, 0, -1):
        kept[i - 1][levels[i].parents[kept[i]]] = True
        kept[i - 1][levels[i].shifted[kept[i]]] = True
    return kept
