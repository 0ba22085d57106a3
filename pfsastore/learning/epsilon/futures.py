"""Find the states that have different futures: the structure of the epsilon-machine.

Wherever a stream is in one state, its future is a fresh draw from that state. So a stream cut at
those places is a set of traces, and one learner serves both.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pfsastore.arrays import Array, Ints
from pfsastore.automaton.filtering import Tables, Walker
from pfsastore.automaton.machine import Machine
from pfsastore.data.symbols import Symbols
from pfsastore.learning.contexts.context_tree import FEW
from pfsastore.learning.description import description_length
from pfsastore.learning.epsilon.red_blue import fold
from pfsastore.learning.merge.least_loss import merge_least_loss
from pfsastore.learning.recounting import count_on, living, restricted
from pfsastore.lineage.recorder import Recorder

SEARCHED = 2_000_000
_MOST_STATES = 1024
_TRIES = 4
_FAILURES = 2
_SETTLING = 32
_STRETCH = 24  # a stream is cut no more often than this


class Found(NamedTuple):
    bits: float
    """The description length of the machine and the symbols."""
    machine: Machine


def head(symbols: Symbols, n: int) -> Symbols:
    """About the first `n` codes; of traces, whole ones."""
    kept = int(np.searchsorted(symbols.starts, n))
    if symbols.traces:
        n = symbols.starts[kept] if kept < len(symbols.starts) else len(symbols)
    return replace(symbols, codes=symbols.codes[:n], starts=symbols.starts[:kept])


def find(symbols: Symbols, guide: Machine, most: int = _MOST_STATES) -> Found | None:
    """The machine of at most `most` states that the start of the data shows, counted on all.

    `guide` is any machine of the same data.
    """
    part, most = head(symbols, SEARCHED), min(most, _MOST_STATES)
    found = _tried(part, part.starts, most) if symbols.traces else _search(part, guide, most)
    if found is None or len(part) == len(symbols):
        return found
    return _settled(found.machine, symbols)


def _search(symbols: Symbols, guide: Machine, most: int) -> Found | None:
    """The best of a few ways to cut a stream.

    It is cut where the guide is in one of its heaviest states, which may be a mixture of true
    states. A better machine makes purer cuts, so each improvement guides the next try.
    """
    best: Found | None = None
    rows, size, failures = _rows(guide, symbols), guide.n_states, 0
    queue = [(rows, row) for row in _heaviest(guide, _TRIES)]
    for _ in range(_TRIES):
        if not queue or failures == _FAILURES:
            break
        found = _tried(symbols, _cuts(*queue.pop(0)), most)
        failures += found is None
        if found is None:
            continue
        better = best is None or found.bits < best.bits - 1
        best = found if better else best
        if found.machine.n_states == size:  # the guide, or the best so far, is confirmed
            break
        if better:
            size = found.machine.n_states
            queue.insert(0, (_rows(found.machine, symbols), _heaviest(found.machine, 1)[0]))
    return best


def _rows(machine: Machine, symbols: Symbols) -> Array:
    return Walker(Tables.of(machine)).feed(symbols.codes)[1]


def _heaviest(machine: Machine, n: int) -> list[int]:
    return list(np.argsort(-machine.stationary, kind="stable")[:n].tolist())


def _cuts(rows: Array, row: int) -> Ints:
    """The first place in each stretch of the data where the machine is surely in this row."""
    places = np.flatnonzero(rows == row)
    return places[np.diff(places // _STRETCH, prepend=-1) > 0]


def _tried(symbols: Symbols, starts: Ints, most: int) -> Found | None:
    """The machine that the stretches from each start to the next fold into."""
    stops = np.append(starts[1:], len(symbols))
    tables = fold(symbols, starts, stops, most) if len(starts) else None
    machine = None if tables is None else _plain(symbols, *tables)
    return None if machine is None else _settled(recurrent(_merged(machine), None), symbols)


def _settled(machine: Machine, symbols: Symbols) -> Found | None:
    """The least machine on this structure that the symbols ask for, if they settle in it."""
    delta, counts = count_on(machine, symbols)
    recounted = _plain(symbols, delta, counts) if 2 * counts.sum() >= len(symbols) else None
    if recounted is None:
        return None
    machine = recurrent(_merged(recounted), symbols)
    return Found(description_length(machine, len(symbols)), machine)


def _plain(symbols: Symbols, delta: Ints, counts: Ints) -> Machine | None:
    alive, counts = living(delta, counts)
    if not alive.any() or (symbols.traces and not counts[:, -1].any()):
        return None
    rows = np.where(counts > 0, np.cumsum(alive)[delta] - 1, -1)
    return Machine.from_counts(symbols.alphabet, rows[alive], counts[alive])


def _merged(machine: Machine) -> Machine:
    recorder = Recorder(machine, "")
    merge_least_loss(recorder, None)
    return recorder.machine


def recurrent(machine: Machine, symbols: Symbols | None) -> Machine:
    """The heaviest part of a learnt machine whose states all reach each other.

    Given its data, only if that drops no more than the first few symbols of each sequence would:
    a longer stretch is behaviour to keep, though it never came back.
    """
    from pfsastore.automaton.components import closed_parts

    most = np.inf if symbols is None else min(_SETTLING * len(symbols.starts), FEW * len(symbols))
    assert machine.counts is not None
    part, _ = closed_parts(machine)
    keep = part == np.bincount(part, machine.stationary).argmax()
    alive, counts = living(machine.delta, machine.counts * keep[:, None])
    ends = machine.start is None or counts[:, -1].any()
    if alive.any() and ends and machine.counts.sum() - counts.sum() <= most:
        return restricted(machine, alive, machine.delta, counts)
    return machine
