"""Record an epsilon-machine as merges that the data can vouch for.

Its structure is found first, since merging contexts on their own evidence collapses. The run then
starts from a refinement of it, a state for each of its states and each symbol that leads there.
That machine is counted on all the data, so every version down to the result is a true model.
"""

from collections import deque

import numpy as np

from pfsastore.arrays import Ints
from pfsastore.automaton.labels import CUT
from pfsastore.automaton.machine import Machine
from pfsastore.data.alphabet import spell
from pfsastore.data.symbols import Symbols
from pfsastore.learning.merge import merger
from pfsastore.learning.merge.partition import Partition
from pfsastore.learning.recounting import count_on, living, restricted
from pfsastore.lineage.recorder import Recorder

_MOST_CELLS = 2_000_000  # states times symbols; a larger refinement would cost more than the search
_MOST_SETS = 300  # of states that a word leaves possible; the words that tell a state are short
_PATH_SHOWN = 8  # symbols in a label, which must fit a box of a picture


def record(target: Machine, symbols: Symbols, reference: merger.Reference) -> Recorder:
    """A run that ends in the states of `target`. One state, or very many, are one step."""
    n_symbols = len(target.alphabet)
    arrivals = np.unique(target.edges.targets * n_symbols + target.edges.codes)
    if target.n_states == 1 or len(arrivals) * n_symbols > _MOST_CELLS:
        recorder = Recorder(target, "the states whose futures differ")
    else:
        machine, states = _refined(target, arrivals, symbols)
        recorder = Recorder(machine, "the states whose futures differ, each by its last symbol")
        heaviest: dict[int, int] = {}
        order = np.argsort(-machine.stationary, kind="stable").tolist()
        why = "folded together, as no test told their futures apart"
        pairs = [(heaviest.setdefault(states[row], row), row) for row in order]
        merger.record(recorder, reference, Partition.of(machine).merge_all(pairs, why))
    recorder.details["skipped"] = symbols.n_present() - int(recorder.machine.edge_flows.sum())
    recorder.stop_reason = "every two states have different futures"
    return recorder


def _refined(target: Machine, arrivals: Ints, symbols: Symbols) -> tuple[Machine, Ints]:
    """The counted machine with a state for each arrival, and the target's row for each state.

    An arrival is a row times the number of symbols, plus the symbol that led to that row.
    """
    n_symbols = len(target.alphabet)
    states = arrivals // n_symbols
    keys = target.delta[states] * n_symbols + np.arange(n_symbols)
    delta = np.where(target.flows[states] > 0, np.searchsorted(arrivals, keys), -1)
    shape = Machine.from_counts(target.alphabet, delta, target.flows[states].astype(np.int64))
    counts = count_on(shape, symbols, pad=True)[1] * (delta >= 0)
    # An arrival that only ends sequences is never left, so its state's heaviest stands in for it.
    totals = counts.sum(axis=1)
    by_weight = np.lexsort((totals, states))
    heaviest = by_weight[np.searchsorted(states, states, "right") - 1]
    delta = np.where(counts > 0, np.where(totals > 0, np.arange(len(states)), heaviest)[delta], -1)
    alive, counts = living(delta, counts)
    machine = restricted(shape, alive, delta, counts)
    named = Machine.of_edges(target.alphabet, machine.edges, labels=_shortest_words(machine))
    return named, states[alive]


def _shortest_words(machine: Machine) -> list[str]:
    """For each state, a shortest word that surely leads to it: from `^`, the start of a trace, or
    from anywhere in a stream. A state without such a word is left to `readable_labels`."""
    edges: list[list[tuple[int, int]]] = [[] for _ in range(machine.n_states)]
    for transition in machine.transitions():
        edges[transition.source].append((transition.code, transition.target))
    first = frozenset(range(machine.n_states) if machine.start is None else [machine.start])
    words, waiting = {first: tuple[int, ...]()}, deque([first])
    while waiting:
        possible, after = waiting.popleft(), dict[int, set[int]]()
        for code, target in (edge for row in possible for edge in edges[row]):
            after.setdefault(code, set()).add(target)
        for code in sorted(after):
            rows = frozenset(after[code])
            if rows not in words and (len(rows) == 1 or len(words) < _MOST_SETS):
                words[rows] = (*words[possible], code)
                waiting.append(rows)
    found = [words.get(frozenset([row])) for row in range(machine.n_states)]
    spelt = spell([word or () for word in found], machine.alphabet)
    if machine.traces:
        spelt = [f"^ {text}" if word else "^" for word, text in zip(found, spelt, strict=True)]
    return [
        CUT if word is None or len(word) > _PATH_SHOWN else text
        for word, text in zip(found, spelt, strict=True)
    ]
