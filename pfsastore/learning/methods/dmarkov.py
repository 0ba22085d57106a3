"""`dmarkov`: Algorithms 1 to 4 of Adenis, Mukherjee and Ray (2011)."""

import heapq
import math
from typing import Any

import numpy as np

from pfsastore import progress
from pfsastore.data.symbols import Symbols
from pfsastore.data.words import count_words
from pfsastore.errors import OptionError, option
from pfsastore.learning.contexts.context_tree import FEW, ContextTree, with_whole_past
from pfsastore.learning.merge.closest_rows import merge_closest_rows
from pfsastore.learning.merge.merger import Reference
from pfsastore.lineage.recorder import Recorder

_SPLIT_STATES = 1024  # merging may try every pair, again after each merge


def learn(
    symbols: Symbols,
    *,
    split_states: int | None = None,
    min_gain: float | None = None,
    max_depth: int = 8,
    eta: float | None = None,
    max_states: int | None = None,
) -> Recorder:
    """Split the state that lowers the entropy rate most; then merge, if given a rule to stop by.

    Without `min_gain`, a split must gain what the Bayesian information criterion charges for it.
    """
    words = count_words(symbols, max_depth + 1)
    n, usable = int(words.counts.sum()), with_whole_past(words, symbols)
    tree = ContextTree(usable if usable.counts.sum() >= (1 - FEW) * n else words, symbols)
    tree.start_from_symbols()
    size = len(tree.states())
    if split_states is not None and size > split_states:
        raise OptionError(
            option("split_states") + f" is {split_states}, but splitting starts from "
            f"{size} states, one for each symbol.",
            "Raise it, and use " + option("max_states") + " for a smaller result.",
        )
    if min_gain is None:
        min_gain = max(len(symbols.alphabet) - 1, 1) ** 2 * math.log2(n + 1) / (2 * n)
    split_states = split_states or max(_SPLIT_STATES, size)
    stop_reason = _split_greedily(tree, split_states, min_gain)
    recorder = tree.recorder("one state for each symbol", n, _why)
    recorder.stop_reason = stop_reason
    recorder.details.update(split_states=split_states, min_gain=min_gain)
    if eta is not None or max_states is not None:
        merge_closest_rows(recorder, Reference(symbols), eta=eta, max_states=max_states)
        recorder.stop_reason = f"splitting: {stop_reason}; merging: {recorder.stop_reason}"
    return recorder


def _why(gain: float, _: float) -> tuple[str, dict[str, Any]]:
    return f"gains most: {gain:.3g} bits a symbol", {"gain": gain}


def _split_greedily(tree: ContextTree, split_states: int, min_gain: float) -> str:
    """Algorithm 1. Returns why it stopped."""
    offers: list[tuple[float, int, int]] = []
    fresh = tree.states().tolist()
    size = len(fresh)
    with progress.task("Splitting") as advance:
        while True:
            for node in fresh:
                if (state := tree.state(node)) is not None and tree.children(node):
                    heapq.heappush(offers, (-round(tree.gain(node), 13), state, node))
            while offers and tree.state(offers[0][2]) is None:
                heapq.heappop(offers)
            if not offers:
                return "every state is at max_depth, or has no longer past"
            _, state, node = heapq.heappop(offers)
            gain, chain = tree.gain(node), [*tree.forced_by(node), node]
            best = f"the best split, of state {state}, would gain {gain:.3g} bits a symbol"
            if gain < min_gain:
                return f"{best}, less than min_gain {min_gain:.3g}"
            fresh = [child for each in chain for child in tree.children(each)]
            if size + len(fresh) - len(chain) > split_states or size == split_states:
                return f"{best}, but split_states is {split_states}"
            tree.split(np.array([node]))
            size += len(fresh) - len(chain)
            advance(1)
