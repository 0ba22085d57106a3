"""Record an epsilon-machine as steps that the data can vouch for.

Its structure is found first, since merging contexts on their own evidence collapses. The run then
starts from a finer machine with counts of its own, prunes the states that do not determine a state
of the result, merges those that determine the same one, and counts the data again.
"""

from collections import deque
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from pfsastore.arrays import Ints
from pfsastore.automaton.machine import Machine
from pfsastore.data.alphabet import spell
from pfsastore.data.symbols import Symbols
from pfsastore.learning.contexts.context_tree import ContextTree
from pfsastore.learning.contexts.splitting import Splitter
from pfsastore.learning.epsilon.futures import SEARCHED, head
from pfsastore.learning.merge.merger import Merger, Yardstick
from pfsastore.learning.recounting import count_on, living, restricted
from pfsastore.lineage.recorder import Recorder

_MOST_CONTEXTS = 300
_MOST_UNFOLDED = 2_000_000  # states times symbols
_PATH_SHOWN = 4


class _Start(NamedTuple):
    machine: Machine
    states: Ints
    """The row of the result that each state determines, or -1."""
    reason: str


def retrace(target: Machine, tree: ContextTree, symbols: Symbols, yardstick: Yardstick) -> Recorder:
    """A run that ends in `target`: from contexts if short ones determine its states, else from the
    prefix tree as folding left it, else, for a very large machine, from `target` itself."""
    contexts = () if symbols.traces else _contexts(target, tree)
    for machine, states, reason in chain(contexts, _unfolded(target, symbols)):
        assert machine.counts is not None
        after = states[machine.delta]
        agreed = (states >= 0)[:, None] & (after >= 0) & (target.delta[states] == after)
        alive, counts = living(machine.delta, machine.counts * agreed)
        whole = (counts == machine.counts).all()
        prunable = not alive.all() and not symbols.traces
        if len(np.unique(states[alive])) == target.n_states and (whole or prunable):
            recorder = Recorder(machine, reason)
            if not whole:
                pruned = restricted(machine, alive, machine.delta, counts)
                recorder.prune(pruned, "transient: these pasts do not determine the state")
            _merge_and_recount(recorder, states[alive], target, yardstick)
            break
    else:
        recorder = Recorder(target, "the states whose futures differ")
    recorder.details["skipped"] = symbols.n_present() - int(target.flows.sum())
    recorder.stop_reason = "every two states have different futures"
    return recorder


def _contexts(target: Machine, tree: ContextTree) -> Iterator[_Start]:
    """Ever deeper machines of contexts, each split only while it leaves the state in doubt."""
    splitter = Splitter(tree, split_root=False)
    # Where each of the target's states is after a context. A last entry maps -1 to -1.
    ends = {0: np.append(np.arange(target.n_states), -1)}
    delta = np.concatenate([target.delta, np.full_like(target.delta[:1], -1)])
    while len(splitter.state_of) <= _MOST_CONTEXTS:
        possible = {node: set(ends[node].tolist()) - {-1} for node in splitter.state_of}
        states = np.array([min(each) if len(each) == 1 else -1 for each in possible.values()])
        if len(np.unique(states[states >= 0])) == target.n_states:
            yield _Start(splitter.machine(), states, "the shortest contexts that determine a state")
        vague = [node for node, each in possible.items() if len(each) > 1 and tree.children(node)]
        if not vague:
            return
        for node in vague:
            for each in [*splitter.forced_by(node), node] if node in splitter.state_of else []:
                splitter.split(each, "", {})
                for symbol, child in tree.by_symbol(each).items():
                    ends[child] = ends[each][delta[:, symbol]]


def _unfolded(target: Machine, symbols: Symbols) -> Iterator[_Start]:
    """A state for each transition of the target, labelled by a shortest word that takes it."""
    assert target.counts is not None
    if np.count_nonzero(target.counts) * len(target.alphabet) > _MOST_UNFOLDED:
        return
    root = int(target.stationary.argmax()) if target.start is None else target.start
    end = -1 if target.start is None else len(target.alphabet) - 1
    states: list[int] = [root]
    paths: list[tuple[int, ...]] = [()]
    delta, first, waiting = np.full_like(target.delta, -1), {root: 0}, deque([root])
    while waiting:
        row = waiting.popleft()
        for symbol in np.flatnonzero(target.counts[row]).tolist():
            delta[row, symbol], after = (
                0 if symbol == end else len(states),
                target.delta.item(row, symbol),
            )
            if symbol != end:
                if first.setdefault(after, len(states)) == len(states):
                    waiting.append(after)
                states.append(after)
                paths.append((*paths[first[row]], symbol))
    origin = "q" if target.start is None else "^"
    words = spell((path[-_PATH_SHOWN:] for path in paths), target.alphabet)
    labels = [
        f"{origin}{'…' * (len(path) > _PATH_SHOWN)} {word}" if path else origin
        for path, word in zip(paths, words, strict=True)
    ]
    shape = Machine.from_counts(
        target.alphabet, delta[states], target.counts[states], labels=labels
    )
    delta, counts = count_on(shape, head(symbols, SEARCHED))
    alive, counts = living(delta, counts)
    if alive.any() and (end < 0 or counts[:, end].any()):
        reason = "the prefix tree, folded to one step past the states whose futures differ"
        yield _Start(restricted(shape, alive, delta, counts), np.array(states)[alive], reason)


def _merge_and_recount(
    recorder: Recorder, states: Ints, target: Machine, yardstick: Yardstick
) -> None:
    assert target.counts is not None
    merger, first = Merger(recorder, yardstick), dict[int, int]()
    for row in np.argsort(-recorder.machine.stationary, kind="stable").tolist():
        a, b = merger.find(first.setdefault(states[row], row)), merger.find(row)
        if a != b:
            merger.attempt(a, b)
            merger.keep("have the same future")
    rows = states[sorted(merger.state_of, key=merger.state_of.__getitem__)]
    merger.finish()
    delta, counts = np.argsort(rows)[target.delta[rows]], target.counts[rows]
    final = restricted(recorder.machine, np.ones(len(rows), bool), delta, counts)
    if final != recorder.machine:
        recorder.recount(final, "counts all the data on these states", added=int(counts.sum()))
