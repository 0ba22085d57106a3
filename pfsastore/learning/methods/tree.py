"""`tree`: splitting that looks ahead, and chooses its own depth and size."""

import math
from typing import Any

from pfsastore.automaton.machine import Machine
from pfsastore.data.symbols import Symbols
from pfsastore.data.words import count_words
from pfsastore.errors import LimitError
from pfsastore.learning.contexts.context_tree import ContextTree
from pfsastore.limits import MAX_CELLS, MAX_STATES
from pfsastore.lineage.recorder import Recorder

_FIRST_WORDS = 1 << 16  # the first depth tried has at most about this many possible contexts
_SPARSE = 1 << 11  # with so few words, a much deeper look costs little
_AHEAD = 16  # how deep to look when it costs little, even if nothing shallower gains
_DEEPEST = 32  # half the limit, where a context that recurs is mostly a copied passage
_LARGE = 1_250_000  # contexts times symbols; a tree of this size goes no deeper unless asked to


def learn(symbols: Symbols, *, max_depth: int | None = None) -> Recorder:
    """Grow every context, keep the tree of least description length, and record its splits.

    A split is kept if the best subtree below it pays, even where the split alone gains nothing.
    """
    return record(deepened(first_tree(symbols, max_depth), symbols, max_depth))


def first_tree(symbols: Symbols, max_depth: int | None) -> ContextTree:
    """The best tree to `max_depth` or, without one, to a depth that is quick to search."""
    if max_depth is not None:
        return _pruned(symbols, max_depth)
    usual = max(int(math.log(_FIRST_WORDS, max(len(symbols.alphabet), 2)) + 1e-9), 2)
    tries = {usual: MAX_CELLS // 4}  # for each depth, the most contexts times symbols
    if len(symbols) <= _FIRST_WORDS and symbols.n_present() <= _FIRST_WORDS:
        tries = {usual << math.ceil(math.log2(_AHEAD / usual)): _LARGE} | tries
    for depth, most in tries.items():
        if (tree := _within(symbols, depth, most)) is not None:
            return tree
    return _pruned(symbols, 1)


def deepened(
    tree: ContextTree, symbols: Symbols, max_depth: int | None, most_states: int = MAX_STATES
) -> ContextTree:
    """Without `max_depth`, search deeper while the best tree comes near the depth searched."""
    most = min(4 * _LARGE, most_states * len(symbols.alphabet))
    while max_depth is None and (depth := tree.max_depth) < _DEEPEST and _cells(tree) < _LARGE:
        sparse = len(tree.words.counts) <= _SPARSE
        cheap = depth < _AHEAD and (sparse or tree.total <= _FIRST_WORDS)
        if tree.depth() < depth - depth // 8 and not cheap:
            break
        deeper = _within(symbols, min(depth * (4 if sparse else 2), _DEEPEST), most)
        if deeper is None:
            break
        tree = deeper
    return tree


def _within(symbols: Symbols, depth: int, most: int) -> ContextTree | None:
    """The best tree to this depth, unless it has over `most` contexts times symbols."""
    try:
        tree = _pruned(symbols, depth)
    except LimitError:
        return None
    return tree if _cells(tree) <= most else None


def _cells(tree: ContextTree) -> int:
    return tree.size * len(tree.alphabet)


def _pruned(symbols: Symbols, depth: int) -> ContextTree:
    tree = ContextTree(count_words(symbols, depth + 1), symbols)
    tree.grow(prune=True)
    return tree


def machine(symbols: Symbols, depth: int) -> Machine:
    """The machine that `learn` gives at this `max_depth`, without its history."""
    tree = _pruned(symbols, depth)
    tree.split(tree.kept())
    return tree.machine()


def _why(gain: float, saving: float) -> tuple[str, dict[str, Any]]:
    reason = f"gains {gain:.3g} bits a symbol; its subtree saves {saving:,.0f} bits"
    return reason, {"gain": round(gain, 10), "saving": round(saving, 1)}


def record(tree: ContextTree) -> Recorder:
    """A pruned tree's splits as a run."""
    tree.split(tree.kept())  # shorter contexts first, so only splits that do not pay are forced
    recorder = tree.recorder("one state, with no memory", tree.total, _why)
    recorder.details["searched_depth"] = tree.max_depth
    recorder.stop_reason = f"no other split to depth {tree.max_depth} pays for itself"
    gain, node = max((tree.gain(node), node) for node in tree.heaviest(8))
    if gain > 0:
        recorder.stop_reason += (
            f"; the best among the heaviest states, of state {tree.state(node)}, "
            f"would gain {gain:.3g} bits a symbol"
        )
    return recorder
