"""The probabilities of scores and forecasts, under which nothing is impossible."""

import numpy as np

from pfsastore.arrays import Array, Floats, Ints
from pfsastore.automaton.machine import Machine

IMPOSSIBLE = 2.0**-30  # rarer than once in the longest sample that can be drawn
_STRENGTHS = 2.0 ** np.arange(-6, 8.0)  # the loss is flat near its best, so octaves are enough
_LAPLACE = 4  # one count a symbol, for up to as many symbols as a drift is likely to bring
_CAUTION = 0.025  # the share of an average state's mass that caution about drift may take


def smoothed(machine: Machine, repeats: bool = True) -> tuple[Floats, float]:
    """Each state's probability of each symbol, and that of a symbol outside the alphabet.

    A machine without counts is taken at its word, and what it cannot emit costs 30 bits. Counts get
    a Dirichlet prior, (count + a * base) / (total + a). `base` is a symbol's share of the states
    that emit it, as in Kneser and Ney's smoothing. The strength `a` is the one that best predicts
    each count from the others. Streams drift, which their own counts cannot show, so there `a` is
    at least Laplace's, as far as that adds no more than half to the symbols that the machine's best
    guess misses: a clock stays a clock. `repeats` is false for data whose repeats were removed.
    """
    if machine.counts is None:
        return np.where(machine.morph > 0, machine.morph, IMPOSSIBLE), IMPOSSIBLE
    counts, totals = machine.counts, machine.counts.sum(axis=1)
    cells = np.nonzero(counts)
    base = _base(cells[1], counts.shape[1])
    left_out = left_out_bits(cells[1], counts[cells], totals, counts.shape[1])
    strength = min(left_out, key=left_out.__getitem__)
    if not machine.traces:
        missed = 1 - counts.max(axis=1).sum() / totals.sum()
        caution = min(_CAUTION, missed / 2) * totals.mean()
        strength = max(strength, min(len(base), _LAPLACE, caution))
    probabilities = _prior(machine, counts, cells, base, repeats)
    probabilities *= strength
    probabilities += counts
    probabilities /= (totals + strength)[:, None]
    if not repeats:
        np.maximum(probabilities, IMPOSSIBLE, out=probabilities)
    rarest = float(probabilities.min(where=probabilities > IMPOSSIBLE, initial=1.0))
    return probabilities, min(rarest, 1 / (int(totals.sum()) + 2)) / 2


def _base(codes: Array, n_symbols: int) -> Floats:
    base: Floats = np.bincount(codes, minlength=n_symbols) + 0.5
    return base / base.sum()


def left_out_bits(codes: Array, counts: Ints, totals: Ints, n_symbols: int) -> dict[float, float]:
    """For each strength of the prior, the bits of some counts when each of their symbols is
    predicted from all the others. The counts are those above zero, and `totals` are by state."""
    base = _base(codes, n_symbols)
    strengths = _STRENGTHS[: np.searchsorted(_STRENGTHS, 2 * n_symbols, "right"), None]
    # Most counts are small, so few pairs of a count and a symbol differ.
    pairs, times = np.unique(counts * n_symbols + codes, return_counts=True)
    seen, codes = np.divmod(pairs, n_symbols)
    totals, states = np.unique(totals, return_counts=True)
    bits = (np.log2(totals - 1 + strengths) * (totals * states)).sum(axis=1)
    bits -= (np.log2(seen - 1 + strengths * base[codes]) * (seen * times)).sum(axis=1)
    return dict(zip(strengths.ravel().tolist(), bits.tolist(), strict=True))


def _prior(
    machine: Machine, counts: Ints, cells: tuple[Ints, ...], base: Floats, repeats: bool
) -> Floats:
    """`base` for each state, but never readier to end a stay than the data was.

    A stay of a thousand steps passes a thousand states, or one state a thousand times, and a small
    chance of change at each would add up to a certainty. So in a state that only one symbol leads
    to, the prior's chance of a change is at most the share of changes in all such states, plus one
    over their number times that of the stays. One long tail then ends sooner or later, while a
    state that many sequences entered and none left absorbs.
    """
    n, n_symbols = counts.shape
    targets, lowest, highest = machine.delta[cells], np.full(n, n_symbols), np.full(n, -1)
    np.minimum.at(lowest, targets, cells[1])
    np.maximum.at(highest, targets, cells[1])
    rows = np.flatnonzero(lowest == highest)
    prior = np.tile(base, (n, 1))
    if n_symbols == 1:
        return prior
    last = lowest[rows]
    steps = np.bincount(last, counts.sum(axis=1)[rows], n_symbols)[last]
    repeated = np.bincount(last, counts[rows, last], n_symbols)[last]
    stays = np.maximum(counts.sum(axis=0)[last] - repeated, 1)
    most = 1 - repeated / steps + 1 / (stays * np.bincount(last)[last])
    change = np.minimum(most, 1 - base[last]) if repeats else np.ones(len(rows))
    prior[rows] *= (change / (1 - base[last]))[:, None]
    prior[rows, last] = 1 - change
    return prior
