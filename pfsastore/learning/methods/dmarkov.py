"""`dmarkov`: Algorithms 1 to 4 of Adenis, Mukherjee and Ray (2011)."""

import heapq
import math

from pfsastore import progress
from pfsastore.data.symbols import Symbols
from pfsastore.data.words import count_words
from pfsastore.errors import OptionError, option
from pfsastore.learning.contexts.context_tree import FEW, ContextTree, with_whole_past
from pfsastore.learning.contexts.splitting import Splitter
from pfsastore.learning.merge.closest_rows import merge_closest_rows
from pfsastore.learning.merge.merger import Reference
from pfsastore.lineage.recorder import Recorder

_SPLIT_STATES = 1024  # merging may try every pair, so the default keeps that to some seconds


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
    splitter = Splitter(tree, split_root=True)
    if split_states is not None and len(splitter.state_of) > split_states:
        raise OptionError(
            option("split_states") + f" is {split_states}, but splitting starts from "
            f"{len(splitter.state_of)} states, one for each symbol.",
            "Raise it, and use " + option("max_states") + " for a smaller result.",
        )
    if min_gain is None:
        min_gain = max(len(symbols.alphabet) - 1, 1) ** 2 * math.log2(n + 1) / (2 * n)
    split_states = split_states or max(_SPLIT_STATES, len(splitter.state_of))
    stop_reason = _split_greedily(splitter, split_states, min_gain)
    recorder = splitter.recorder("one state for each symbol", n)
    recorder.stop_reason = stop_reason
    recorder.details.update(split_states=split_states, min_gain=min_gain)
    if eta is not None or max_states is not None:
        merge_closest_rows(recorder, Reference(symbols), eta=eta, max_states=max_states)
        recorder.stop_reason = f"splitting: {stop_reason}; merging: {recorder.stop_reason}"
    return recorder


def _split_greedily(splitter: Splitter, split_states: int, min_gain: float) -> str:
    """Algorithm 1. Returns why it stopped."""
    tree, states = splitter.tree, splitter.state_of
    offers: list[tuple[float, int, int]] = []
    fresh = list(states)
    with progress.task("Splitting") as advance:
        while True:
            for node in fresh:
                if node in states and tree.children(node):
                    heapq.heappush(offers, (-round(tree.gain(node), 13), states[node], node))
            while offers and offers[0][2] not in states:
                heapq.heappop(offers)
            if not offers:
                return "every state is at max_depth, or has no longer past"
            _, state, node = heapq.heappop(offers)
            gain, chain = tree.gain(node), [*splitter.forced_by(node), node]
            best = f"the best split, of state {state}, would gain {gain:.3g} bits a symbol"
            if gain < min_gain:
                return f"{best}, less than min_gain {min_gain:.3g}"
            size = len(states) + sum(len(tree.children(each)) - 1 for each in chain)
            if size > split_states or len(states) == split_states:
                return f"{best}, but split_states is {split_states}"
            splitter.split(node, f"gains most: {gain:.3g} bits a symbol", {"gain": gain})
            fresh = [child for each in chain for child in tree.children(each)]
            advance(1)
