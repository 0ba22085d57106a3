"""Find the states that have different futures: the structure of the epsilon-machine.

Wherever a stream is in one state, its future is a fresh draw from that state. So a stream cut at
those places is a set of traces, and one learner serves both.
"""

from typing import NamedTuple

import numpy as np

from pfsastore.arrays import Ints, spans
from pfsastore.automaton.components import closed_parts
from pfsastore.automaton.filtering import Tables, Walker
from pfsastore.automaton.machine import Edges, Machine
from pfsastore.data.subsample import subsample
from pfsastore.data.symbols import Symbols
from pfsastore.learning.contexts.context_tree import FEW
from pfsastore.learning.description import description_length
from pfsastore.learning.epsilon.red_blue import fold
from pfsastore.learning.merge.greedy import Greedy
from pfsastore.learning.merge.partition import Partition
from pfsastore.learning.recounting import count_on, living

SEARCHED = 2_000_000  # symbols; their prefix tree takes up to 80 MB
MOST_STATES = 1024  # each blue node is tested against them all, so time grows with their square
_MOST_CELLS = 1_000_000  # states times symbols, since a machine's tables are dense
_GUIDE_CELLS = 4 * _MOST_CELLS  # a larger guide is left to merging, which needs no such tables
_PIECE = 1 << 15  # symbols whose walk stays in the processor's cache
_TRIES = 4  # ways to cut a stream; the second or third nearly always confirms the best
_SETTLING = 32  # symbols that a sequence may spend in transient states: the deepest context
SEGMENT = 24  # symbols; shorter segments would show too little of a state's future


class Found(NamedTuple):
    bits: float
    """The description length of the machine and the symbols."""
    machine: Machine


class Bounds(NamedTuple):
    """How far a search goes."""

    states: int = MOST_STATES
    effort: int = 300_000_000
    """Edges that one fold may look at. This many take a few seconds."""
    segment: int = SEGMENT
    """A stream is cut about once in so many symbols."""


def find(symbols: Symbols, guide: Machine, bounds: Bounds) -> Found | None:
    """The machine that a sample of the data shows, counted on all. `guide` is any of the data's."""
    if not symbols.traces and guide.n_states * len(symbols.alphabet) > _GUIDE_CELLS:
        return None
    sample = subsample(symbols, SEARCHED)
    most = min(bounds.states, MOST_STATES, _MOST_CELLS // len(symbols.alphabet))
    bounds = bounds._replace(states=most)
    if symbols.traces:
        found = _folded(sample, sample.starts, bounds)
    else:
        found = _best_cut(sample, guide, bounds)
    if found is None or sample.n_present() == symbols.n_present():
        return found
    return _counted(found.machine, symbols)


def _best_cut(symbols: Symbols, guide: Machine, bounds: Bounds) -> Found | None:
    """The best of a few ways to cut a stream.

    It is cut where the guide is in one of its heaviest states, which may be a mixture of true
    states. A better machine makes purer cuts, so each improvement guides the next try.
    """
    best: Found | None = None
    counted = int(guide.edge_flows.sum())
    to_beat = description_length(guide, counted) * symbols.n_present() / counted
    queue = [(guide, row) for row in _heaviest(guide, _TRIES)]
    for attempt in range(_TRIES):
        found = _folded(symbols, _cuts(symbols, *queue.pop(0), bounds.segment), bounds)
        size = (guide if best is None else best.machine).n_states
        if found is not None and (best is None or found.bits < best.bits - 1):
            best = found
            queue.insert(0, (best.machine, _heaviest(best.machine, 1)[0]))
        elif attempt and (best is None or best.bits > to_beat):
            break  # no progress, and the guide is still ahead
        if not queue or (found is not None and found.machine.n_states == size):
            break  # the guide, or the best so far, is confirmed
    return best


def _heaviest(machine: Machine, n: int) -> list[int]:
    return list(np.argsort(-machine.stationary, kind="stable")[:n].tolist())


def _cuts(symbols: Symbols, machine: Machine, row: int, segment: int) -> Ints:
    """The first place in each segment of the data where the machine is surely in this row."""
    walker, here = (
        Walker(Tables.of(machine)),
        np.zeros((len(symbols) // segment + 1, segment), bool),
    )
    for start, stop in spans(len(symbols), _PIECE):
        walk = walker.feed(symbols.codes[start:stop])
        here.ravel()[start:stop] = walk.sure & (walk.rows == row)
    places: Ints = here.argmax(axis=1) + np.arange(0, here.size, segment)
    return places.compress(here.take(places))


def _folded(symbols: Symbols, starts: Ints, bounds: Bounds) -> Found | None:
    """The machine that the segments from each start to the next fold into."""
    stops = np.append(starts[1:], len(symbols))
    tables = fold(symbols, starts, stops, bounds.states, bounds.effort) if len(starts) else None
    machine = None if tables is None else _least(symbols, *tables, np.inf)
    return None if machine is None else _counted(machine, symbols)


def _counted(machine: Machine, symbols: Symbols) -> Found | None:
    """The least machine on this structure that the symbols ask for, if most tell its state.

    Transient states go only if they hold no more than the first few symbols of each sequence: a
    longer part of the data is behaviour to keep, though it never came back.
    """
    (delta, counts), n = count_on(machine, symbols), symbols.n_present()
    transient = min(_SETTLING * symbols.weights_at(symbols.starts).sum(), FEW * n)
    least = _least(symbols, delta, counts, transient) if 2 * counts.sum() >= n else None
    return None if least is None else Found(description_length(least, n), least)


def _least(symbols: Symbols, delta: Ints, counts: Ints, transient: float) -> Machine | None:
    """The machine of these tables after the merges that pay. Of that, only the heaviest part whose
    states all reach each other, unless this would drop over `transient` counts."""
    machine = _without_dead_ends(symbols, delta, counts)
    if machine is None:
        return None
    Greedy(partition := Partition.of(machine)).run(None)
    machine = partition.machine(machine)
    part, _ = closed_parts(machine)
    if not part.any():
        return machine
    keep = part == np.bincount(part, machine.stationary).argmax()
    recurrent = _without_dead_ends(symbols, machine.delta, keep[:, None] * machine.counts)
    if recurrent is None or partition.total - recurrent.edge_flows.sum() > transient:
        return machine
    return recurrent


def _without_dead_ends(symbols: Symbols, delta: Ints, counts: Ints) -> Machine | None:
    alive, counts = living(delta, counts)
    if not alive.any() or (symbols.traces and not counts[:, -1].any()):
        return None
    (sources, codes), number = np.nonzero(counts), alive.cumsum() - 1
    targets = number[delta[sources, codes]]
    edges = Edges.counted(number[sources], codes.copy(), targets, counts[sources, codes])
    return Machine.of_edges(symbols.alphabet, edges)
