"""The probabilities of scores and forecasts, under which nothing is impossible.

A machine without counts is taken at its word, and what it cannot emit costs 30 bits. Counts get
a Dirichlet prior, (count + a * base) / (total + a). `base` is a symbol's share of the states
that emit it, as in Kneser and Ney's smoothing. The strength `a` is the one that best predicts
each count from the others. Streams drift, which their own counts cannot show, so there `a` is
at least Laplace's, as far as that adds no more than half to the symbols that the machine's best
guess misses: a clock stays a clock.
"""

import math
from typing import NamedTuple

import numpy as np

from pfsastore.arrays import Array, Floats, Ints
from pfsastore.automaton.machine import Edges, Machine
from pfsastore.compiled import kernel
from pfsastore.limits import check_table_size

IMPOSSIBLE = 2.0**-30  # rarer than once in the longest sample that can be drawn
_STRENGTHS = 2.0 ** np.arange(-6, 22.0)  # the loss is flat near its best, so octaves are enough
_SPARSE = 64  # with more symbols, even a long row may say little beside the prior
_LAPLACE = 4  # one count a symbol, for up to as many symbols as a drift is likely to bring
_CAUTION = 0.025  # the share of an average state's mass that caution about drift may take
_SMALL = 8  # most counts are less, and equal ones share their logarithms


class Smoothed(NamedTuple):
    """A machine's probabilities, in no more room than its transitions take."""

    chances: Floats
    """That of each of its edges."""
    scales: Floats
    """A symbol that a state lacks has its `base` times the state's scale, and at least `floor`."""
    base: Floats
    floor: float
    barred: Ints
    """For each state, the symbol that has only `floor` because it would be a repeat, or -1."""
    unknown: float
    """That of a symbol outside the alphabet."""

    @classmethod
    def of(cls, machine: Machine, repeats: bool = True) -> "Smoothed":
        """`repeats` is false for data whose repeats were removed."""
        edges, n, n_symbols = machine.edges, machine.n_states, len(machine.alphabet)
        if edges.counts is None:
            chances = np.where(edges.probabilities > 0, edges.probabilities, IMPOSSIBLE)
            nothing = np.zeros(n), np.zeros(n_symbols)
            return cls(chances, *nothing, IMPOSSIBLE, np.full(n, -1), IMPOSSIBLE)
        counts = machine.edge_flows
        totals: Array = np.bincount(edges.sources, counts)
        base, total = _base(edges.codes[counts > 0], n_symbols), float(totals.sum())
        strength = float(_STRENGTHS[_left_out(edges.codes, counts, totals, base).argmin()])
        if not machine.traces:
            likeliest = np.zeros(n)
            np.maximum.at(likeliest, edges.sources, counts)
            caution = min(_CAUTION, (1 - float(likeliest.sum()) / total) / 2) * (total / n)
            strength = max(strength, min(n_symbols, _LAPLACE, caution))
        stays, scales, chances = np.full(n, -1), np.zeros(n), np.empty(len(counts))
        given = *edges[:3], counts, totals, base, strength, repeats
        _apply_prior(*given, np.zeros((4, n_symbols)), stays, scales, chances)
        floor, barred = (0.0, np.full(n, -1)) if repeats else (IMPOSSIBLE, stays)
        marks = np.full(n_symbols, -1)
        rarest = _rarest(*edges[:2], chances, scales, base, barred, base.argsort(), marks)
        return cls(chances, scales, base, floor, barred, min(rarest, 1 / (total + 2)) / 2)

    def table(self, edges: Edges) -> Floats:
        """Each state's probability of each symbol, given the machine's edges."""
        check_table_size(len(self.scales), len(self.base))
        table = np.outer(self.scales, self.base)
        np.maximum(table, self.floor, out=table)
        table[self.barred >= 0, self.barred[self.barred >= 0]] = self.floor
        table[edges.sources, edges.codes] = self.chances
        return table

    def average(self, edges: Edges, shares: Floats) -> Floats:
        """Each symbol's probability if the states have these `shares`: those times `table`."""
        sources, codes, n_symbols = edges.sources, edges.codes, len(self.base)
        scaled = shares * self.scales
        scaled_away = np.bincount(self.barred + 1, scaled, n_symbols + 1)[1:]
        own = np.where(codes == self.barred[sources], 0, scaled[sources] * self.base[codes])
        excess = np.bincount(codes, shares[sources] * self.chances - own, n_symbols)
        return np.asarray(np.maximum((scaled.sum() - scaled_away) * self.base + excess, self.floor))


def smoothed(machine: Machine, repeats: bool = True) -> tuple[Floats, float]:
    """Each state's probability of each symbol, and that of a symbol outside the alphabet."""
    found = Smoothed.of(machine, repeats)
    return found.table(machine.edges), found.unknown


def left_out_bits(codes: Array, counts: Ints, totals: Ints, n_symbols: int) -> dict[float, float]:
    """For each strength of the prior, the bits of some counts when each of their symbols is
    predicted from all the others. The counts are those above zero, and `totals` are by state."""
    codes, base = codes.astype(np.int64, copy=False), _base(codes, n_symbols)
    bits = _left_out(codes, counts.astype(np.float64), totals.astype(np.float64), base)
    return dict(zip(_STRENGTHS.tolist(), bits.tolist(), strict=False))


def _base(codes: Array, n_symbols: int) -> Floats:
    return (np.bincount(codes, minlength=n_symbols) + 0.5) / (len(codes) + n_symbols / 2)


def _left_out(codes: Ints, counts: Floats, totals: Floats, base: Floats) -> Floats:
    """`left_out_bits` for the first of the `_STRENGTHS`, as far as the alphabet's size asks."""
    strongest = 2 * len(base) * max(len(base) / _SPARSE, 1)
    bits = np.zeros(_STRENGTHS.searchsorted(strongest, "right"))
    _add_left_out(codes, counts, totals, base, np.zeros((_SMALL, len(base))), _STRENGTHS, bits)
    return bits


@kernel(steps=lambda codes, counts, totals, *_: len(codes) + 2 * len(totals), views=True)
def _add_left_out(
    codes: Ints,
    counts: Floats,
    totals: Floats,
    base: Floats,
    small: Floats,
    strengths: Floats,
    bits: Floats,
) -> None:
    for total in totals:
        for k in range(len(bits)):
            bits[k] += total * math.log2(total - 1 + strengths[k])
    for cell in range(len(codes)):
        count, code = counts[cell], codes[cell]
        if count < _SMALL:
            small[int(count), code] += count
            continue
        for k in range(len(bits)):
            bits[k] -= count * math.log2(count - 1 + strengths[k] * base[code])
    for times in range(1, _SMALL):
        for code in range(len(base)):
            for k in range(len(bits) if small[times, code] else 0):
                bits[k] -= small[times, code] * math.log2(times - 1 + strengths[k] * base[code])


@kernel(steps=lambda sources, *rest: len(sources) + len(rest[-2]), views=True)
def _apply_prior(
    sources: Ints,
    codes: Ints,
    targets: Ints,
    counts: Floats,
    totals: Floats,
    base: Floats,
    strength: float,
    repeats: bool,
    sums: Floats,
    stays: Ints,
    scales: Floats,
    chances: Floats,
) -> None:
    """Fill in `scales`, `chances`, and the `stays`: the one symbol that leads to a state, or -1.

    The prior is `base` for each state, but never readier to end a stay than the data was.
    A stay of a thousand steps passes a thousand states, or one state a thousand times, and a small
    chance of change at each would add up to a certainty. So in a state that only one symbol leads
    to, and that mostly repeats it, the prior's chance of a change is at most the share of changes
    after that symbol, plus one over its states times its stays. However strong the prior, that adds
    no more than one change to the counts. One long tail then ends once in as many steps as the data
    spent there, while a state that many sequences entered and none left absorbs.
    """
    seen, repeated, steps, states = 0, 1, 2, 3  # rows of `sums`, each by symbol
    for edge in range(len(codes) if len(base) > 1 else 0):
        if counts[edge]:
            target, code = targets[edge], codes[edge]
            stays[target] = code if stays[target] == -1 or stays[target] == code else -2
            sums[seen, code] += counts[edge]
    for edge in range(len(codes)):
        if codes[edge] == stays[sources[edge]]:
            scales[sources[edge]] = counts[edge]  # until the scale is known
            sums[repeated, codes[edge]] += counts[edge]
    for row in range(len(totals)):
        stays[row] = last = max(stays[row], -1)
        if last >= 0:
            sums[steps, last] += totals[row]
            sums[states, last] += 1
    edge = 0
    for row in range(len(totals)):
        last, total, scale, staying = stays[row], totals[row], 1.0, 0.0
        if last >= 0:
            change = 1 - base[last] if repeats else 1.0
            if repeats and 2 * scales[row] > total:
                one_change = min((total + strength) / (total + 1) / strength, 1.0)
                n_stays = max(sums[seen, last] - sums[repeated, last], 1.0)
                usual = 1 - sums[repeated, last] / sums[steps, last]
                change = min(usual + one_change / (n_stays * sums[states, last]), change)
            scale, staying = change / (1 - base[last]), 1 - change
        scales[row] = scale * strength / (total + strength)
        while edge < len(codes) and sources[edge] == row:
            prior = staying if codes[edge] == last else base[codes[edge]] * scale
            chance = (prior * strength + counts[edge]) / (total + strength)
            chances[edge], edge = chance if repeats else max(chance, IMPOSSIBLE), edge + 1


@kernel(steps=lambda sources, *_: len(sources), views=True)
def _rarest(
    sources: Ints,
    codes: Ints,
    chances: Floats,
    scales: Floats,
    base: Floats,
    barred: Ints,
    by_base: Ints,
    marks: Ints,
) -> float:
    """The least probability in the whole table that is above IMPOSSIBLE."""
    least = 1.0
    for edge in range(len(codes)):
        row = marks[codes[edge]] = sources[edge]
        least = chances[edge] if IMPOSSIBLE < chances[edge] < least else least
        if edge + 1 == len(codes) or sources[edge + 1] != row:
            for code in by_base:
                chance = scales[row] * base[code]
                if chance >= least:
                    break
                if marks[code] != row and code != barred[row] and chance > IMPOSSIBLE:
                    least = chance
    return least
