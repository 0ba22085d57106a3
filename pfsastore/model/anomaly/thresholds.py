"""The limit of each statistic, from a model's calibration and from one false-alarm rate.

A statistic's usual extreme is the one that an eighth of the parts pass, so that faults in the
training data do not count. Its tail is taken to be of Weibull type, in which the distance from the
centre that is passed with chance p grows as (-log p) ** shape. The shape is 1/2 for normal noise
and 1 for exponential, and is estimated from how far the usual extreme lies past the median one.
That is noisy, so each estimate is averaged with the median of its channel's like statistics.
"""

import math
from functools import cached_property
from statistics import median
from typing import NamedTuple

import numpy as np

from pfsastore.arrays import Array, Floats
from pfsastore.automaton.machine import Machine, row_entropies
from pfsastore.model.anomaly.calibration import DROPPED, PARTS, Calibration, pooled
from pfsastore.model.anomaly.statistics import MACHINE, MISFIT, edge_bits, moments
from pfsastore.model.bank_reading import filter_of
from pfsastore.model.model import Model

FALSE_ALARMS = 1e-3
"""The most alarms a sample that healthy data should open."""
_FEWEST_LIMITS = 200  # a model with fewer shares the rate as if it had one channel's full bank
_RAREST = 1e-9  # once in the longest data that can be learnt
_SHAPES = (0.5, 2.0)  # from a normal tail to that of Student's t with 3 degrees of freedom
_STUDENT = 10  # so far out, Student's quantile for n windows is about 1 + 10 / n times the normal
_WANDERING = 2.0  # von Neumann's ratio for 32 independent values is 1, with a deviation of a fifth
_DRIFTS = 4  # deviations of a wandering mean that are added to the limits of its levels
_DOMINATES = 5  # so it has no limits once that would nearly double the usual extreme
_RECENT = 4  # a recent mean remembers one such part of the training data, and strays half as far
_SMOOTH = 0.75  # for independent noise the mean of 16 strays a quarter as far as one value
_FEWEST_WINDOWS = 4  # independent ones, without which a statistic has shown no spread
_SHORTEST_RUN = 16  # equal values that a coarse sensor may give by chance
_SIZE_FLOOR = 0.01  # of the usual size, added before its logarithm is taken
_BITS_FLOOR = 2.0  # about the deviation of one symbol's surprisal in a member that predicts well
_ROUNDING = 2.0**-16  # of a channel's range: a smaller spread is one of rounding errors
_ONE_SYMBOL = 16.0  # bits past its limit at which one symbol scores 2
LEAST_MISFIT = 1.0  # past the usual: one deviation more in every dimension of a window
_TILTS = 2.0 ** np.arange(-8, 10, 0.25)


class Usual(NamedTuple):
    """For each statistic, its centre, and how far below and above that it usually strays.

    Sizes are judged by their ratios: there the three are of `log(size + offset)`.
    """

    centre: Floats
    reach: Floats
    """As (statistics, 2). NaN for a statistic that was not measured."""
    offset: Floats
    factor: Floats
    """How many times further the limits stand."""
    wanders: Array
    """Whether the statistic has no usual level."""
    follows: Array
    """Whether it is a value without one, which is compared with its own recent mean."""
    runs: Array
    """Whether it is the length of a run."""
    wandering: frozenset[int]
    """The channels whose mean wanders. A sudden change in one of them is out of its range."""

    def deviations(self, bounds: Floats) -> Floats:
        """How far a low and a high value of each statistic lie below and above its centre."""
        sized, bounds = self.offset > 0, bounds.copy()
        bounds[sized] = np.log(bounds[sized].clip(0) + self.offset[sized, None])
        return np.asarray((bounds - self.centre[:, None]) * [-1, 1])


class Limit(NamedTuple):
    """The bounds of one statistic, in its own units. The first three fields name it."""

    source: str
    """A member of the bank, `channel 0`, or `machine`."""
    statistic: str
    window: int
    """In samples; for the main machine, in symbols."""
    channel: int | None
    low: float | None
    high: float | None


def usual_of(model: Model, calibration: Calibration) -> Usual:
    of = _Traits.of(model, calibration)
    marks, shares = _marks(calibration, np.maximum(of.span, of.period))
    low, centre, high = marks[:, 1], marks[:, 3], marks[:, 5]
    floor = of.by_channel(np.fmax((high - low) * _ROUNDING, np.abs(centre) * 1e-12))
    floor = np.fmax(floor, 1e-100)
    offset = np.where(of.size, np.fmax(_SIZE_FLOOR * centre, floor), 0.0)
    marks[of.size] = np.log(marks[of.size].clip(0) + offset[of.size, None])
    floor[of.size] = math.log(1 + 10 * _SIZE_FLOOR)
    floor[of.bits] = _BITS_FLOOR / np.sqrt(of.window[of.bits])
    centre[of.run] = 1.0
    middle, reach, ever = (
        np.maximum(np.abs(marks[:, [3 - i, 3 + i]] - centre[:, None]), floor[:, None])
        for i in (1, 2, 3)
    )
    # Independent windows; for runs, as many as the usual one would fit in the data.
    trials = calibration.samples / np.where(of.run, np.fmax(high, 1), of.span)
    reach[(trials < _FEWEST_WINDOWS) & ~of.run] = np.nan
    with np.errstate(all="ignore"):
        wanted = -np.log(chance_for(calibration) * calibration.samples / trials)
        factor = _extrapolated(of, shares, trials, wanted, reach, middle, ever)
        run_factor = _run_factor(trials, wanted, reach[:, 1])
    factor[of.run] = np.column_stack([np.full(len(trials), np.inf), run_factor])[of.run]
    # A mean that wanders widens the limits of levels, and voids those that it dominates.
    drift = np.zeros(len(trials))
    drift[of.value] = _wander(calibration.parts[of.value, 1])
    drift = np.where(of.period == 1, of.by_channel(drift), 0.0)
    factor[of.level] += (_DRIFTS * drift[:, None] / reach)[of.level]
    wanders = of.level & (_DOMINATES * drift > reach.mean(axis=1))
    wanders |= (of.level | of.level_bits) & (of.by_channel(wanders) > 0)
    return Usual(
        centre.copy(),
        reach,
        offset,
        factor,
        wanders,
        wanders & of.value,
        of.run,
        frozenset(of.channel[drift > 0].tolist()),
    )


class _Traits(NamedTuple):
    """Each statistic's numbers, and whether it is of each sort."""

    channel: Array
    window: Array
    span: Array
    period: Array
    """That of its channel, or 1."""
    value: Array
    level: Array
    """A value or a mean of values."""
    size: Array
    bits: Array
    """The surprisal of a member."""
    level_bits: Array
    run: Array

    @classmethod
    def of(cls, model: Model, calibration: Calibration) -> "_Traits":
        named = {statistic.member for statistic in calibration.statistics} - {""}
        filters = {name: filter_of(model.bank[name]) for name in named}
        periods = {reads.channel: reads.lag for reads in filters.values() if reads.seasonal}
        levels = {n for n, reads in filters.items() if reads.is_level}
        rows = (
            (
                *(s.channel, s.window, s.span, periods.get(s.channel, 1)),
                *(s.series == "value", s.series in ("value", "level"), s.is_size),
                s.series == "surprisal" and s.channel != MACHINE,
                s.series == "surprisal" and s.member in levels,
                s.series in ("rest", "repeats"),
            )
            for s in calibration.statistics
        )
        return cls(*map(np.array, zip(*rows, strict=True)))

    def by_channel(self, numbers: Array) -> Floats:
        """For each statistic, the number that belongs to the values of its channel, or 0."""
        own = np.zeros(self.channel.max() + 2)
        own[self.channel[self.value]] = numbers[self.value]
        return own[self.channel]


def _extrapolated(
    of: _Traits,
    shares: Floats,
    trials: Floats,
    wanted: Floats,
    reach: Floats,
    middle_reach: Floats,
    ever: Floats,
) -> Floats:
    """How many times the usual extreme one window passes with a chance of exp(-`wanted`).

    `reach`, `middle_reach` and `ever` are the usual, the median and the furthest extreme.
    """
    # The chance that one window passes each mark follows from the share of parts that do.
    usual, middle = (-np.log(1 - (1 - share) ** (shares[2] / trials)) for share in shares[:2])
    shape = np.log(reach / middle_reach) / np.log(usual / middle)[:, None]
    shape = np.clip(_shared(of, shape), *_SHAPES)
    # The logarithm of a small size, and a sum of surprisals, have exponential tails at least.
    shape[of.size, 0], shape[of.bits] = shape[of.size, 0].clip(1), shape[of.bits].clip(1)
    # Where means stray nearly as far as values, the extremes are episodes and no tail of noise.
    of_means, means = np.zeros((of.channel.max() + 2, 2)), of.level & (of.window == 16)
    of_means[of.channel[means]] = reach[means]
    for side in range(2):
        smooth = of_means[of.channel, side] > _SMOOTH * of.by_channel(reach[:, side])
        shape[of.level & smooth, side] = _SHAPES[0]
    factor = np.maximum(wanted / usual.clip(math.log(2)), 1)[:, None] ** shape
    # Four equal values are common in coarse data, and so is one rare word in any.
    factor[of.size & (of.window == 4), 0] = factor[of.bits & (of.window == 4)] = np.inf
    # Bursts look like a heavy tail, but what lies well outside the training range is news.
    outside = ever / reach * np.sqrt(np.maximum(wanted / np.log(trials).clip(1), 1))[:, None]
    factor[of.level] = np.minimum(factor, outside)[of.level]
    return np.asarray(factor * (1 + _STUDENT * _caution(of.channel.max() + 1) / trials)[:, None])


def _shared(of: _Traits, shape: Floats) -> Floats:
    """Each shape, halfway to the median of those of its sort, channel and side."""
    sorts = 4 * of.channel + of.level + 2 * of.size + 3 * of.bits
    known = np.isfinite(shape) & ~of.run[:, None]
    shared = np.zeros_like(shape)
    for sort in set(sorts.tolist()):
        rows = np.flatnonzero(sorts == sort)
        for side in range(2):
            shared[rows, side] = median(shape[rows[known[rows, side]], side].tolist() or [0.0])
    return np.where(known, (shape + shared) / 2, shared)


def _caution(n_channels: int) -> float:
    """Among the estimates for many channels, some are far too narrow by chance."""
    return 1 + math.log(max(n_channels, 1)) / 2


def _run_factor(trials: Floats, wanted: Floats, usual: Floats) -> Floats:
    """Run lengths have a geometric tail. If one run fills the data, the channel is a constant."""
    seen = np.log(np.maximum(trials / (DROPPED + 1), 2))
    factor = np.maximum(wanted / seen, np.maximum((_SHORTEST_RUN - 1) / usual, 2))
    return np.where(trials < 2, np.inf, factor)


def chance_for(calibration: Calibration) -> float:
    """The chance at each sample that one limit is passed: its share of the rate, or less.

    Short training must allow the whole rate, or it would see nothing. Among n samples the rarest
    event has a chance of about 1 / n, and limits reach as far again: to the order of 1 / n squared.
    """
    share = FALSE_ALARMS / max(2 * len(calibration.statistics), _FEWEST_LIMITS)
    return min(share, max(2 / max(float(calibration.sizes.sum()), 1) ** 2, _RAREST))


def _marks(calibration: Calibration, lengths: Array) -> tuple[Floats, Floats]:
    """Each statistic's furthest, usual and median low, its centre, and then the same highs.

    Parts are pooled to at least these lengths, so that they are independent and alike. Also
    returned are the share of parts past the usual and the median extreme, and their number.
    """
    parts, sizes = calibration.parts, calibration.sizes
    marks, chances = np.empty((len(parts), 5)), np.empty((3, len(parts)))
    groups = np.clip(sizes.sum() // lengths, 1, len(sizes))
    for n_groups in np.unique(groups).tolist():
        rows = np.flatnonzero(groups == n_groups)
        ordered = np.sort(_grouped(calibration, rows, n_groups) * [[1], [1], [-1]], axis=2)
        n = np.count_nonzero(~np.isnan(ordered[:, 1]), axis=1)
        dropped, half = (n + 5) * DROPPED // PARTS, np.maximum(n - 1, 0) // 2  # 1 from 3 parts on
        usual, middle, other = (
            ordered[np.arange(len(rows)), :, i].T for i in (dropped, half, n // 2)
        )
        centre = (middle[1] + other[1]) / 2
        marks[rows] = np.stack([usual[0], middle[0], centre, -middle[2], -usual[2]], axis=1)
        chances[:, rows] = (dropped + 1) / (n + 1), (half + 1) / (n + 1), n
    least, greatest = np.fmin.reduce(parts[:, 0], axis=1), np.fmax.reduce(parts[:, 2], axis=1)
    return np.column_stack([least, marks, greatest]), chances


def _grouped(calibration: Calibration, rows: Array, n_groups: int) -> Floats:
    sizes = calibration.sizes
    if n_groups >= len(sizes):
        return calibration.parts[rows]
    group = (sizes.cumsum() - sizes / 2) * n_groups // max(sizes.sum(), 1)
    return pooled(calibration.parts[rows], sizes, np.unique(group, return_index=True)[1])


def _wander(means: Floats) -> Floats:
    """The deviation of each row of part means, if they wander, and else 0.

    They do if, with the most extreme clipped, their variance is well above what steps explain.
    """
    found = np.zeros(len(means))
    for row, values in enumerate(means):
        values = values[~np.isnan(values)]
        if len(values) >= 8:
            ordered, dropped = np.sort(values), len(values) * DROPPED // PARTS
            values = values.clip(ordered[dropped], ordered[-1 - dropped])
            if values.var() > _WANDERING * np.mean(np.diff(values) ** 2) / 2:
                found[row] = values.std()
    return found


class Thresholds:
    """`centre` and `width`, as (statistics, 2), put each limit; an infinite width sets none."""

    def __init__(self, model: Model) -> None:
        self.calibration = calibration = Calibration.of(model)
        self.usual = usual = usual_of(model, calibration)
        self.centre, self.width = usual.centre.copy(), usual.reach * usual.factor
        self.memory = usual.follows * max(int(calibration.sizes.sum()) // _RECENT, 1)
        """The samples in the recent mean that is taken from a value before it is judged, or 0."""
        self.width[usual.wanders & ~usual.follows] = np.nan
        strays = self.width[usual.follows].mean(axis=1, keepdims=True) / math.sqrt(_RECENT)
        self.centre[usual.follows] = 0.0
        self.width[usual.follows] = strays * _caution(calibration.n_channels)
        self.finding = math.inf
        """The most that a normal symbol costs while the main machine's state is not known."""
        rows = [i for i, s in enumerate(calibration.statistics) if s[:2] == ("surprisal", MACHINE)]
        if rows:
            self._follow_machine(model, rows)
        if MISFIT in calibration.statistics:  # no window fits too well
            row = calibration.statistics.index(MISFIT)
            self.width[row] = np.inf, np.maximum(self.width[row, 1], LEAST_MISFIT)
        self.width[np.isnan(self.width)] = np.inf

    def _follow_machine(self, model: Model, rows: list[int]) -> None:
        """The calibration serves every machine of a run, so the limits of the main machine's
        surprisal are the further of what the data showed and Chernoff's bound for this machine."""
        machine, calibration = model.machine, self.calibration
        seen, fresh = edge_bits(model), fresh_bits(model)
        costliest = float(fresh[machine.edges.probabilities > 0].max()) + 0.5
        self.finding = costliest - math.log2(machine.stationary[machine.stationary > 0].min())
        centre, deviation = moments(machine, seen)
        fresh_centre, fresh_deviation = moments(machine, fresh)
        cheap, dear = _histogram(machine, -seen), _histogram(machine, fresh)
        chance, lost = chance_for(calibration), _lost(machine, calibration.entropy_rate)
        for row in rows:
            window = calibration.statistics[row].window
            if window == 1:
                self.centre[row], self.width[row] = costliest - _ONE_SYMBOL, (np.inf, _ONE_SYMBOL)
                continue
            below, above = np.nan_to_num(self.width[row] + [-self.centre[row], self.centre[row]])
            # A machine coarser than the calibrated one leaves the symbols' persistence in its bits.
            wider = math.sqrt(1 + lost * min(calibration.persistence, window))
            down = wider * (centre + chernoff(*cheap, window, chance))
            up = wider * (chernoff(*dear, window, chance) - fresh_centre) + fresh_centre - centre
            self.centre[row] = centre
            self.width[row] = max(down, below * deviation), max(up, above * fresh_deviation)
            self.width[row] += 1 / window

    @cached_property
    def bounds(self) -> Floats:
        """The lower and upper limit of each statistic, in its own units."""
        bounds = self.centre[:, None] + self.width * [-1, 1]
        sized = self.usual.offset > 0
        with np.errstate(over="ignore"):
            bounds[sized] = np.exp(bounds[sized]) - self.usual.offset[sized, None]
        return np.where(np.isfinite(self.width), bounds, [-np.inf, np.inf])

    @property
    def ranges(self) -> Floats:
        """The limits of each channel's values. One that wanders has none."""
        values = [statistic.series == "value" for statistic in self.calibration.statistics]
        return np.where(self.usual.follows[:, None], [-np.inf, np.inf], self.bounds)[values]


def limits_of(model: Model) -> list[Limit]:
    """Every limit that a model of a stream sets; none for a model of traces."""
    if model.machine.traces:
        return []
    thresholds, found = Thresholds(model), []
    for row, statistic in enumerate(thresholds.calibration.statistics):
        low, high = (b if math.isfinite(b) else None for b in thresholds.bounds[row].tolist())
        channel = None if statistic.channel == MACHINE else statistic.channel
        source = statistic.member or ("machine" if channel is None else f"channel {channel}")
        name = "size" if statistic.is_size else statistic.series
        name = "departure" if thresholds.memory[row] else name
        if low is not None or high is not None:
            found.append(Limit(source, name, statistic.span, channel, low, high))
    return found


def fresh_bits(model: Model) -> Floats:
    """What each edge would have cost had it been left out of the counts once.

    The training data flatters its own machine; new data costs about this much. A transition that
    was counted once is priced as one that its state never took.
    """
    bits, smoothed, (rows, codes, _, _, counts) = (
        edge_bits(model),
        model.tables.smoothed,
        model.machine.edges,
    )
    if counts is None:
        return bits
    totals, plain = np.bincount(rows, counts)[rows], -np.log2(smoothed.base)
    lacking = (len(plain) - np.bincount(rows))[rows]
    never = (plain.sum() - np.bincount(rows, plain[codes]))[rows] / np.maximum(lacking, 1)
    never -= np.log2(smoothed.scales[rows], out=np.zeros(len(rows)), where=lacking > 0)
    odds = np.maximum(counts, 1) * np.maximum(totals - 1, 1) / (np.maximum(counts - 1, 1) * totals)
    once = np.maximum(bits + 1, never)
    return np.asarray(np.where(counts == 1, once, bits + np.log2(odds)))


def chernoff(costs: Floats, shares: Floats, window: int, chance: float) -> float:
    """A mean that `window` independent costs exceed with no more than this chance.

    It is the least of (log E[exp(t cost)] - log(chance) / window) / t over t > 0.
    """
    top = costs.max()
    tilted = np.log(np.exp(_TILTS[:, None] * (costs - top)) @ shares) - math.log(chance) / window
    return float(top + min((tilted / _TILTS).min(), 0.0))


def _histogram(machine: Machine, bits: Floats) -> tuple[Floats, Floats]:
    """The distinct costs, to a 256th of a bit, and the share of the flow that has each."""
    flows, bits = (column[machine.edge_flows > 0] for column in (machine.edge_flows, bits))
    which = np.unique(np.round(bits * 256), return_inverse=True)[1]
    shares = np.bincount(which, flows)
    return np.bincount(which, flows * bits) / shares, shares / shares.sum()


def _lost(machine: Machine, entropy_rate: float) -> float:
    """The share of what a machine of this entropy rate knew of the past that this one does not."""
    flows = np.bincount(machine.edges.codes, machine.edge_flows)[None]
    known = float(row_entropies(flows)[0] / flows.sum()) - entropy_rate
    lost = machine.entropy_rate - entropy_rate
    return float(min(lost / known, 1.0)) if min(lost, known) > 1e-9 else 0.0
