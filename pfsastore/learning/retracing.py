"""Record an epsilon-machine as steps from the data's contexts.

Its structure is found first, since merging contexts on their own evidence collapses. The run then
starts from the contexts, prunes those that do not determine the state, merges those that determine
the same one, and counts the data again on the result.
"""

from collections import deque
from collections.abc import Iterator

import numpy as np

from pfsastore.arrays import Ints
from pfsastore.automaton.machine import Machine
from pfsastore.data.alphabet import spell
from pfsastore.data.symbols import Symbols
from pfsastore.learning.contexts import ContextTree
from pfsastore.learning.merging import Merger, Yardstick
from pfsastore.learning.recounting import living, restricted
from pfsastore.learning.splitting import Splitter
from pfsastore.lineage.recorder import Recorder

_MOST_CONTEXTS = 1000
_PATH_SHOWN = 4


def retrace(target: Machine, tree: ContextTree, symbols: Symbols, yardstick: Yardstick) -> Recorder:
    """A run that ends in `target`. If no short contexts determine its states, it starts there."""
    for machine, states in _cuts(target, tree):
        assert machine.counts is not None
        agreed = (states >= 0)[:, None] & (target.delta[states] == states[machine.delta])
        alive, counts = living(
            machine.delta, machine.counts * (agreed & (states[machine.delta] >= 0))
        )
        whole = (counts == machine.counts).all()
        if len(np.unique(states[alive])) == target.n_states and (whole or not alive.all()):
            recorder = Recorder(machine, "the shortest contexts that determine a state")
            if not whole:
                pruned = restricted(machine, alive, machine.delta, counts)
                recorder.prune(pruned, "transient: these contexts do not determine the state")
            _merge_and_recount(recorder, states[alive], target, yardstick)
            break
    else:
        recorder = Recorder(with_paths(target), "the states whose futures differ")
    recorder.details["skipped"] = symbols.n_present() - int(target.flows.sum())
    recorder.stop_reason = "every two states have different futures"
    return recorder


def _cuts(target: Machine, tree: ContextTree) -> Iterator[tuple[Machine, Ints]]:
    """Ever deeper machines of contexts, with the target's row that each determines, or -1."""
    splitter = Splitter(tree, split_root=False)
    # Where each of the target's states is after a context. A last entry maps -1 to -1.
    ends = {0: np.append(np.arange(target.n_states), -1)}
    delta = np.concatenate([target.delta, np.full_like(target.delta[:1], -1)])
    while len(splitter.state_of) <= _MOST_CONTEXTS:
        possible = [set(ends[node].tolist()) - {-1} for node in splitter.state_of]
        yield splitter.machine(), np.array([min(s) if len(s) == 1 else -1 for s in possible])
        vague = [
            node
            for node, states in zip(splitter.state_of, possible, strict=True)
            if len(states) > 1 and tree.children(node)
        ]
        if not vague:
            return
        for node in vague:
            for each in [*splitter.forced_by(node), node] if node in splitter.state_of else []:
                splitter.split(each, "", {})
                for child in tree.children(each):
                    ends[child] = ends[each][delta[:, tree.symbol(child)]]


def _merge_and_recount(
    recorder: Recorder, states: Ints, target: Machine, yardstick: Yardstick
) -> None:
    assert target.counts is not None
    merger, first = Merger(recorder, yardstick.noting()), {}
    for row in np.argsort(-recorder.machine.stationary, kind="stable").tolist():
        a, b = merger.find(first.setdefault(states[row], row)), merger.find(row)
        if a != b:
            merger.attempt(a, b)
            merger.keep("have the same future")
    rows = states[sorted(merger.state_of, key=merger.state_of.__getitem__)]
    merger.finish()
    counts = target.counts[rows]
    final = restricted(
        recorder.machine, np.ones(len(rows), bool), np.argsort(rows)[target.delta[rows]], counts
    )
    if final != recorder.machine:
        recorder.recount(final, "counts all the data on these states", added=int(counts.sum()))


def with_paths(machine: Machine) -> Machine:
    """The machine with each state labelled by a shortest word to it, from the start of a trace or
    from the heaviest state."""
    root = int(machine.stationary.argmax()) if machine.start is None else machine.start
    paths: dict[int, tuple[int, ...]] = {root: ()}
    waiting = deque([root])
    while waiting:
        row = waiting.popleft()
        for symbol in np.argsort(-machine.morph[row], kind="stable").tolist():
            if (target := machine.delta.item(row, symbol)) >= 0 and target not in paths:
                paths[target] = (*paths[row], symbol)
                waiting.append(target)
    labels, origin = list(machine.labels), "q" if machine.start is None else "^"
    words = spell((path[-_PATH_SHOWN:] for path in paths.values()), machine.alphabet)
    for (row, path), word in zip(paths.items(), words, strict=True):
        labels[row] = f"{origin}{'…' * (len(path) > _PATH_SHOWN)} {word}" if path else origin
    assert machine.counts is not None
    return Machine.from_counts(machine.alphabet, machine.delta, machine.counts, labels=labels)
