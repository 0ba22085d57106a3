"""Draw symbols from a machine."""

from __future__ import annotations

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from pfsastore import limits, progress
from pfsastore.arrays import Array, Floats, Ints, spans
from pfsastore.automaton.components import closed_parts
from pfsastore.automaton.machine import Machine
from pfsastore.compiled import kernel
from pfsastore.data.alphabet import Alphabet
from pfsastore.errors import LimitError, MachineError

SILENT = -1
_BATCH = 1 << 16  # draws held at a time, which stay in the processor's cache
_MAX_TRACE_SYMBOLS = 100_000_000  # traces are returned as lists, at 8 bytes a symbol
_TAIL_SHARE = 0.99  # a closed part with more of the counts is the process itself, and no tail


class Moves(NamedTuple):
    """Edges of a random walk, whose nodes are numbered on from the machine's last state."""

    sources: Ints
    chances: Floats
    targets: Ints
    codes: Ints
    """What each emits, or SILENT."""
    floors: Floats
    rates: Floats
    """What is left of a draw decides the next move too: it is divided by the rate, and added to
    the floor. So a move may lead to just a part of its target's moves."""

    @classmethod
    def plain(cls, sources: Ints, chances: Floats, targets: Ints, codes: Any = SILENT) -> Moves:
        n = len(sources)
        return cls(sources, chances, targets, np.full(n, codes), np.zeros(n), chances)


class Sampler(NamedTuple):
    n_states: int
    moves: Moves
    """By source."""
    first: Ints
    """Where the moves of each node begin."""
    below: Floats
    """The total chance of a node's earlier moves."""

    @classmethod
    def of(cls, machine: Machine) -> Sampler:
        """The walk by `morph`."""
        sources, codes, targets, chances, _ = machine.edges.possible()
        targets, detours = _ways_out_of_tails(machine, targets)
        own = Moves.plain(sources, chances, targets, codes)
        return cls.of_moves(machine.n_states, own, *detours)

    @classmethod
    def of_moves(cls, n_states: int, *parts: Moves) -> Sampler:
        moves = Moves._make(map(np.concatenate, zip(*parts, strict=True)))
        moves = Moves._make(column[moves.chances > 0] for column in moves)
        first = np.searchsorted(moves.sources, np.arange(moves.sources[-1] + 2))
        before = np.cumsum(moves.chances) - moves.chances
        return cls(n_states, moves, first, before - before[first[moves.sources]])

    def draw(self, states: Ints, n: int, rng: np.random.Generator) -> Array:
        """The codes of `n` symbols from each of these rows, which move to where those lead."""
        codes = np.empty((len(states), n), np.int16)
        for first, last in spans(len(states), max(_BATCH // n, 1)):
            for start, stop in spans(n, _BATCH):
                piece = codes[first:last, start:stop]
                _walk(self, states[first:last], rng.random(piece.shape), piece)
        return codes


def arrivals(machine: Machine) -> Floats:
    """The flow into each state."""
    return np.bincount(machine.edges.targets, machine.edge_flows, machine.n_states).astype(float)


def _ways_out_of_tails(machine: Machine, targets: Ints) -> tuple[Ints, list[Moves]]:
    """Data that ends in a long run leaves a part of its machine closed, which would trap a sample.

    So the walk leaves such a part once in as many steps as the data spent there, however many
    sequences ended in it. It leaves from where more counts arrive than go on, and starts afresh
    where fewer do, which is where the sequences began.
    """
    if machine.edges.counts is None:
        return targets, []
    n, arriving = machine.n_states, arrivals(machine)
    surplus = arriving - np.bincount(machine.edges.sources, machine.edge_flows)
    part, closed = closed_parts(machine)
    entries = np.bincount(part, surplus)
    is_tail = closed & (entries > 0) & (np.bincount(part, machine.stationary) < _TAIL_SHARE)
    ends, starts = np.flatnonzero(is_tail[part] & (surplus > 0)), np.flatnonzero(surplus < 0)
    if not len(ends):
        return targets, []
    leak = surplus[ends] / entries[part[ends]] / arriving[ends]
    node, afresh = np.arange(n), np.full(len(ends), n + len(ends))
    node[ends] = n + np.arange(len(ends))
    detours = Moves.plain(
        np.concatenate([np.repeat(node[ends], 2), np.full(len(starts), afresh[0])]),
        np.append(np.column_stack([leak, 1 - leak]), surplus[starts] / surplus[starts].sum()),
        np.append(np.column_stack([afresh, ends]), starts),
    )
    return node[targets], [detours]


def symbol_array(alphabet: Alphabet) -> Array:
    """The alphabet as an array that keeps each symbol's type."""
    return np.array(alphabet, dtype=object if len(set(map(type, alphabet))) > 1 else None)


def generator(seed: int | None) -> np.random.Generator:
    return np.random.default_rng(None if seed is None else limits.whole("seed", seed))


def sample(machine: Machine, n: int, seed: int | None) -> Any:
    n, rng = limits.whole("n", n, 0, limits.MAX_SAMPLE), generator(seed)
    if machine.start is not None:
        return _traces(machine, machine.start, n, rng)
    sampler, symbols = Sampler.of(machine), symbol_array(machine.alphabet)
    state = rng.choice(machine.n_states, 1, p=machine.stationary)
    result = np.empty(n, symbols.dtype)
    with progress.task("Sampling", n) as advance:
        for start, stop in spans(n):
            codes = sampler.draw(state, stop - start, rng)[0]
            symbols.take(codes, out=result[start:stop], mode="clip")
            advance(stop - start)
    return result


def _traces(machine: Machine, state: int, n: int, rng: np.random.Generator) -> list[list[Any]]:
    part, closed = closed_parts(machine)
    edges, end = machine.edges.possible(), len(machine.alphabet) - 1
    if not (closed[part[state]] and part[state] in part[edges.sources[edges.codes == end]]):
        raise MachineError("Some traces of this machine never end.", "Let each state reach END.")
    sampler, row = Sampler.of(machine), np.array([state])
    pieces, found, drawn = [np.empty(0, np.int16)], 0, 0
    while found < n:
        if drawn > _MAX_TRACE_SYMBOLS:
            raise LimitError(
                f"These traces are past the limit of {_MAX_TRACE_SYMBOLS:,} symbols.",
                "Ask for fewer.",
            )
        codes = sampler.draw(row, min(drawn + n, _BATCH), rng)[0]
        pieces.append(codes)
        found, drawn = found + int(np.count_nonzero(codes == end)), drawn + len(codes)
    codes = np.concatenate(pieces)
    ends = [-1, *np.flatnonzero(codes == end)[:n].tolist()]
    symbols = np.array(machine.alphabet, object)[codes[: ends[-1] + 1]].tolist()
    return [symbols[before + 1 : after] for before, after in pairwise(ends)]


@kernel(steps=lambda sampler, states, draws, codes: 2 * codes.size)
def _walk(sampler: Sampler, states: Ints, draws: Floats, codes: Array) -> None:
    n_states, (_, _, targets, symbols, floors, rates), first, below = sampler
    for path in range(len(states)):
        state = states[path]
        for t in range(codes.shape[1]):
            draw = draws[path, t]
            while True:
                edge, last = first[state], first[state + 1] - 1
                while edge < last:
                    middle = (edge + last + 1) // 2
                    if below[middle] <= draw:
                        edge = middle
                    else:
                        last = middle - 1
                if symbols[edge] != SILENT:
                    codes[path, t] = symbols[edge]
                state = targets[edge]
                if state < n_states:
                    break
                draw = floors[edge] + (draw - below[edge]) / rates[edge]
        states[path] = state
