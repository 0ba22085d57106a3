"""The probabilities of scores and forecasts, under which nothing is impossible."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pfsastore.arrays import Array, Floats, Ints
from pfsastore.automaton.machine import Machine

IMPOSSIBLE = 2.0**-30  # rarer than once in the longest sample that can be drawn
_STRENGTHS = 2.0 ** np.arange(-6, 22.0)  # the loss is flat near its best, so octaves are enough
_SPARSE = 64  # with more symbols, even a long row may say little beside the prior
_LAPLACE = 4  # one count a symbol, for up to as many symbols as a drift is likely to bring
_CAUTION = 0.025  # the share of an average state's mass that caution about drift may take


class Stack(NamedTuple):
    """The rows of several machines, one below another, so that small ones share NumPy's calls.

    They have as many symbols, and are alike in having counts and in being of traces.
    """

    machines: Sequence[Machine]
    first: Ints
    """The first row of each machine."""
    owner: Ints
    """The machine of each row."""

    @classmethod
    def of(cls, machines: Sequence[Machine]) -> "Stack":
        sizes = np.array([machine.n_states for machine in machines])
        return cls(machines, np.cumsum(sizes) - sizes, np.repeat(np.arange(len(sizes)), sizes))

    def joined(self, table: str) -> Array:
        """One of the machines' tables, such as `delta`."""
        parts: list[Array] = [getattr(machine, table) for machine in self.machines]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def sums(self, values: Array) -> Array:
        """For each machine, the sum of the values of its rows."""
        return np.add.reduceat(values, self.first)


def smoothed(machine: Machine, repeats: bool = True) -> tuple[Floats, float]:
    """Each state's probability of each symbol, and that of a symbol outside the alphabet.

    A machine without counts is taken at its word, and what it cannot emit costs 30 bits. Counts get
    a Dirichlet prior, (count + a * base) / (total + a). `base` is a symbol's share of the states
    that emit it, as in Kneser and Ney's smoothing. The strength `a` is the one that best predicts
    each count from the others. Streams drift, which their own counts cannot show, so there `a` is
    at least Laplace's, as far as that adds no more than half to the symbols that the machine's best
    guess misses: a clock stays a clock. `repeats` is false for data whose repeats were removed.
    """
    probabilities, unknown = smoothed_stack(Stack.of([machine]), repeats)
    return probabilities, float(unknown[0])


def smoothed_stack(stack: Stack, repeats: bool) -> tuple[Floats, Floats]:
    """`smoothed`, for all the rows and for each machine of a stack."""
    if stack.machines[0].counts is None:
        morph = stack.joined("morph")
        return np.where(morph > 0, morph, IMPOSSIBLE), np.full(len(stack.first), IMPOSSIBLE)
    counts = stack.joined("counts")
    n_symbols, totals, cells = counts.shape[1], counts.sum(axis=1), np.nonzero(counts)
    owners, total = stack.owner[cells[0]], stack.sums(totals)
    base = _base(owners, cells[1], n_symbols)
    strengths, bits = _left_out(base, (owners, cells[1], counts[cells]), (stack.owner, totals))
    strength = strengths[bits.argmin(axis=0)]
    if not stack.machines[0].traces:
        missed = 1 - stack.sums(counts.max(axis=1)) / total
        caution = np.minimum(_CAUTION, missed / 2) * (total / np.bincount(stack.owner))
        strength = np.maximum(strength, np.minimum(min(n_symbols, _LAPLACE), caution))
    probabilities = _prior(stack, counts, cells, base, strength, repeats)
    probabilities *= strength[stack.owner, None]
    probabilities += counts
    probabilities /= (totals + strength[stack.owner])[:, None]
    if not repeats:
        np.maximum(probabilities, IMPOSSIBLE, out=probabilities)
    rarest = probabilities.min(axis=1, where=probabilities > IMPOSSIBLE, initial=1.0)
    return probabilities, np.minimum(np.minimum.reduceat(rarest, stack.first), 1 / (total + 2)) / 2


def _base(owners: Ints, codes: Array, n_symbols: int) -> Floats:
    """A row for each machine, from the machine and the symbol of each count above zero."""
    emitting = np.bincount(owners * n_symbols + codes, minlength=(owners[-1] + 1) * n_symbols)
    base = emitting.reshape(-1, n_symbols) + 0.5
    return np.asarray(base / base.sum(axis=1, keepdims=True))


def left_out_bits(codes: Array, counts: Ints, totals: Ints, n_symbols: int) -> dict[float, float]:
    """For each strength of the prior, the bits of some counts when each of their symbols is
    predicted from all the others. The counts are those above zero, and `totals` are by state."""
    owners, state_owners = np.zeros(len(codes), np.int64), np.zeros(len(totals), np.int64)
    base = _base(owners, codes, n_symbols)
    strengths, bits = _left_out(base, (owners, codes, counts), (state_owners, totals))
    return dict(zip(strengths.tolist(), bits[:, 0].tolist(), strict=True))


def _left_out(
    base: Floats, cells: tuple[Ints, Array, Ints], states: tuple[Ints, Ints]
) -> tuple[Floats, Floats]:
    """The strengths, and `left_out_bits` for each strength and machine. A cell is its machine, its
    symbol and its count, and a state its machine and its total."""
    n_symbols = base.shape[1]
    strongest = 2 * n_symbols * max(n_symbols / _SPARSE, 1)
    strengths = _STRENGTHS[: np.searchsorted(_STRENGTHS, strongest, "right"), None]
    # Most counts are small, so few pairs of a count and a symbol differ.
    owners, pairs, times, first = _tallied(cells[0], cells[2] * n_symbols + cells[1])
    seen, codes = np.divmod(pairs, n_symbols)
    saved = np.log2(seen - 1 + strengths * base[owners, codes]) * (seen * times)
    _, totals, times, first_state = _tallied(*states)
    bits = np.add.reduceat(np.log2(totals - 1 + strengths) * (totals * times), first_state, axis=1)
    return strengths.ravel(), bits - np.add.reduceat(saved, first, axis=1)


def _tallied(owners: Ints, values: Ints) -> tuple[Ints, Ints, Ints, Ints]:
    """The distinct pairs of a machine and a value, how often each occurs, and where those of each
    machine begin."""
    span = int(values.max()) + 1
    pairs, times = np.unique(owners * span + values, return_counts=True)
    owners, values = np.divmod(pairs, span)
    return owners, values, times, np.searchsorted(owners, np.arange(owners[-1] + 1))


def _prior(
    stack: Stack,
    counts: Ints,
    cells: tuple[Ints, ...],
    base: Floats,
    strength: Floats,
    repeats: bool,
) -> Floats:
    """`base` for each state, but never readier to end a stay than the data was.

    A stay of a thousand steps passes a thousand states, or one state a thousand times, and a small
    chance of change at each would add up to a certainty. So in a state that only one symbol leads
    to, and that mostly repeats it, the prior's chance of a change is at most the share of changes
    after that symbol, plus one over its states times its stays. However strong the prior, that adds
    no more than one change to the counts. One long tail then ends once in as many steps as the data
    spent there, while a state that many sequences entered and none left absorbs.
    """
    n, n_symbols = counts.shape
    targets = stack.joined("delta")[cells] + stack.first[stack.owner[cells[0]]]
    lowest, highest = np.full(n, n_symbols), np.full(n, -1)
    np.minimum.at(lowest, targets, cells[1])
    np.maximum.at(highest, targets, cells[1])
    rows = np.flatnonzero(lowest == highest)
    prior: Floats = base[stack.owner]
    if n_symbols == 1:
        return prior
    last, totals = lowest[rows], counts.sum(axis=1)[rows]
    kind = stack.owner[rows] * n_symbols + last  # a machine and one of its symbols
    steps = np.bincount(kind, totals)[kind]
    repeated = np.bincount(kind, counts[rows, last])[kind]
    stays = np.maximum(stack.sums(counts).ravel()[kind] - repeated, 1)
    own = strength[stack.owner[rows]]
    one_change = np.minimum((totals + own) / (totals + 1) / own, 1)
    most = 1 - repeated / steps + one_change / (stays * np.bincount(kind)[kind])
    others = 1 - base.ravel()[kind]
    most[2 * counts[rows, last] <= totals] = 1
    change = np.minimum(most, others) if repeats else np.ones(len(rows))
    prior[rows] *= (change / others)[:, None]
    prior[rows, last] = 1 - change
    return prior
