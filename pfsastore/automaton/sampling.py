"""Draw symbols from a machine."""

from __future__ import annotations

from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from pfsastore import limits
from pfsastore.arrays import Array, Floats, Ints, spans
from pfsastore.automaton.chain import closed_parts, escapes, transition_matrix
from pfsastore.compiled import kernel
from pfsastore.data.alphabet import Alphabet
from pfsastore.errors import LimitError, MachineError

if TYPE_CHECKING:
    from pfsastore.automaton.machine import Machine

_BATCH = 1 << 16
_MAX_TRACE_SYMBOLS = 100_000_000


class Sampler:
    """Walks one machine at random, from any state."""

    def __init__(self, machine: Machine, rng: np.random.Generator) -> None:
        self._rng = rng
        rows, self._symbols = map(np.ascontiguousarray, np.nonzero(machine.morph))
        self._first = np.searchsorted(rows, np.arange(machine.n_states + 1))
        self._targets = machine.delta[rows, self._symbols]
        self._bounds = np.cumsum(machine.morph, axis=1)[rows, self._symbols]
        self._bounds[self._first[1:] - 1] = (
            np.inf
        )  # rounding must not leave a draw without a symbol
        self._leak, restart = escapes(machine)
        self._restart = np.cumsum(restart)

    def draw(self, state: int, n: int) -> tuple[Array, int]:
        """The codes of `n` symbols from the state in this row, and the row that they lead to."""
        codes = np.empty(n, np.int16)
        tables = (self._first, self._bounds, self._symbols, self._targets)
        for start, stop in spans(n, _BATCH):
            chances = self._rng.random(stop - start)
            state = _walk(*tables, self._leak, self._restart, state, chances, codes[start:stop])
        return codes, state


def symbol_array(alphabet: Alphabet) -> Array:
    """The alphabet as an array that keeps each symbol's type."""
    return np.array(alphabet, dtype=object if len(set(map(type, alphabet))) > 1 else None)


def sample(machine: Machine, n: int, seed: int | None) -> Any:
    n = limits.whole("n", n, 0, limits.MAX_SAMPLE)
    rng = np.random.default_rng(None if seed is None else limits.whole("seed", seed))
    sampler = Sampler(machine, rng)
    if machine.start is not None:
        return _traces(machine, sampler, machine.start, n)
    state = int(rng.choice(machine.n_states, p=machine.stationary))
    return symbol_array(machine.alphabet).take(sampler.draw(state, n)[0])


def _traces(machine: Machine, sampler: Sampler, state: int, n: int) -> list[list[Any]]:
    part, closed = closed_parts(transition_matrix(machine))
    if not (closed[part[state]] and machine.morph[part == part[state], -1].any()):
        raise MachineError("Some traces of this machine never end.", "Let each state reach END.")
    end = len(machine.alphabet) - 1
    pieces, found = [np.empty(0, np.int16)], 0
    while found < n:
        if len(pieces) * _BATCH > _MAX_TRACE_SYMBOLS:
            raise LimitError(
                f"These traces are past the limit of {_MAX_TRACE_SYMBOLS:,} symbols.",
                "Ask for fewer.",
            )
        codes, state = sampler.draw(state, _BATCH)
        pieces.append(codes)
        found += int(np.count_nonzero(codes == end))
    codes = np.concatenate(pieces)
    ends = [-1, *np.flatnonzero(codes == end)[:n].tolist()]
    symbols = np.array(machine.alphabet, object)[codes[: ends[-1] + 1]].tolist()
    return [symbols[before + 1 : after] for before, after in pairwise(ends)]


@kernel
def _walk(
    first: Ints,
    bounds: Floats,
    symbols: Ints,
    targets: Ints,
    leak: Floats,
    restart: Floats,
    state: int,
    chances: Floats,
    codes: Array,
) -> int:
    for t in range(len(codes)):
        chance = chances[t]
        if leak[state] > 0:  # one draw decides several things, by rescaling what is left of it
            if chance < leak[state]:
                chance, state, below = chance / leak[state] * restart[-1], 0, 0.0
                while state < len(restart) - 1 and restart[state] <= chance:
                    below, state = restart[state], state + 1
                chance = min((chance - below) / max(restart[state] - below, 1e-300), 1.0)
            else:
                chance = (chance - leak[state]) / (1 - leak[state])
        edge, last = first[state], first[state + 1] - 1
        while last - edge > 4:
            middle = (edge + last) // 2
            if bounds[middle] > chance:
                last = middle
            else:
                edge = middle + 1
        while bounds[edge] <= chance:
            edge += 1
        codes[t], state = symbols[edge], targets[edge]
    return state
