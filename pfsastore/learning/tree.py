"""`tree`: splitting that looks ahead, and chooses its own depth and size."""

import math
from collections import deque

import numpy as np

from pfsastore.data.symbols import Symbols
from pfsastore.data.words import TooManyWordsError, count_words
from pfsastore.learning.context_kernels import CHILDREN
from pfsastore.learning.contexts import ContextTree
from pfsastore.learning.splitting import Splitter
from pfsastore.lineage.recorder import Recorder

_FIRST_WORDS = 1 << 16  # the first depth tried has at most about this many possible contexts
_SPARSE = 1 << 11  # with so few words, a look twice as deep costs little
_DEEPEST = 32


def learn(symbols: Symbols, *, max_depth: int | None = None) -> Recorder:
    """Grow every context, keep the tree of least description length, and record its splits.

    A split is kept if the best subtree below it pays, even where the split alone gains nothing.
    """
    tree = _deep_enough(symbols) if max_depth is None else _pruned(symbols, max_depth)
    depth = tree.words.rows.shape[1] - 1
    kept = set(np.flatnonzero(tree.nodes[: tree.size, CHILDREN]).tolist())
    splitter = Splitter(tree, split_root=False)
    waiting = deque(kept & {0})
    while waiting:  # shorter contexts first, so that only splits that do not pay are forced
        node = waiting.popleft()
        gain, saving = tree.gain(node), tree.saving(node)
        reason = (
            f"gains {gain:.3g} bits a symbol; with the splits below it saves {saving:,.0f} bits"
        )
        splitter.split(node, reason, {"gain": gain, "saving": saving})
        waiting.extend(child for child in tree.children(node) if child in kept)
    recorder = splitter.recorder("one state, with no memory", tree.total)
    recorder.details["searched_depth"] = depth
    recorder.stop_reason = f"no other split to depth {depth} pays for itself{_best_left(splitter)}"
    return recorder


def _pruned(symbols: Symbols, depth: int) -> ContextTree:
    tree = ContextTree(count_words(symbols, depth + 1), symbols)
    tree.grow(prune=True)
    return tree


def _deep_enough(symbols: Symbols) -> ContextTree:
    """Double the depth while the tree comes near it, or while looking costs little."""
    depth = max(2, int(math.log(_FIRST_WORDS, max(len(symbols.alphabet), 2)) + 1e-9))
    tree = None
    while True:
        try:
            deeper = _pruned(symbols, depth)
        except TooManyWordsError:
            if tree is not None:
                return tree
            if depth == 0:
                raise
            depth -= 1
            continue
        tree = deeper
        cheap = len(tree.words.counts) <= _SPARSE or len(symbols) <= _FIRST_WORDS
        if depth >= _DEEPEST or not (tree.depth() >= depth - depth // 8 or (cheap and depth < 16)):
            return tree
        depth = min(depth * (4 if len(tree.words.counts) <= _SPARSE else 2), _DEEPEST)


def _best_left(splitter: Splitter) -> str:
    """Name the split that would gain most, among the heaviest states."""
    tree = splitter.tree
    heaviest = tree.heaviest(list(splitter.state_of), 8)
    gain, node = max((tree.gain(node), node) for node in heaviest)
    if gain <= 0:
        return ""
    return f"; of the heaviest states, {splitter.state_of[node]} would gain most, {gain:.3g} bits a symbol"
