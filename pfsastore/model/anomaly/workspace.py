"""A model's statistics and limits as the arrays that the detector works on."""

from typing import Any, NamedTuple

import numpy as np

from pfsastore.arrays import Array, Floats, Ints
from pfsastore.model.anomaly.alarms import KINDS
from pfsastore.model.anomaly.statistics import (
    LONGEST,
    MACHINE,
    MISFIT,
    Statistic,
    by_series,
)
from pfsastore.model.anomaly.thresholds import Thresholds
from pfsastore.model.bank_reading import CHAINS, filter_of
from pfsastore.model.model import Model
from pfsastore.symbolize.filtered import HUGE, Filtered

N_KINDS = len(KINDS) - 1  # only a trace can be long
VALUE, RUN, MACHINE_BITS, FILTERED, SEASONAL, MEMBER_BITS = range(6)
"""The types of series."""
FIT, ROW, SURE, BITS, CODE = -5, -4, -3, -2, MACHINE
"""The last columns of the detector's inputs: the misfit of the window that ends at a sample, what
`Walker.feed` gave for the code that belongs to it, and that code; NaN if there is none."""
VERDICT = 7
"""The numbers in a verdict, which `windows.py` names."""
_BLOCK = 256  # samples, whose statistics for one series fit the processor's nearest cache


def _record(whole: str, real: str) -> np.dtype[Any]:
    """A name that ends in * is a pair, for the low side and the high."""
    fields = [(name, "i8") for name in whole.split()] + [(name, "f8") for name in real.split()]
    shapes = {name: (2,) for name, _ in fields if "*" in name} | {"chains": (CHAINS,)}
    shapes["verdict"] = (VERDICT,)
    return np.dtype([(name.strip("*"), type_, shapes.get(name, ())) for name, type_ in fields])


SERIES = _record(
    # What it reads, as `Filtered` names it, and where its arrays are in `numbers`:
    "type channel scale order lag driver delay shares knots n_knots edges n_edges transitions "
    # its statistics; its ring; the samples between its values, or 0 if it has one for each code:
    "resting first last sized ring mask step group kind* "
    # its state: the next sample, the place in its ring, the length of a run, a member's chains,
    # when it was last flagged, when it last passed its limit, and until when it stays flagged:
    "due cursor present count chains raised* passed* until*",
    # Its resting value, its bounds in a window, what a gap counts as; the value before, its last
    # verdict, what last passed its limit, and the scores that alarms have reported of it:
    "rest finding bounds* usual previous verdict leader* seen* reported*",
)
STATISTIC = _record("terms span gated memory count", "centre offset scale* rank* total recent")
"""`scale` turns a deviation from the centre into a score, and `rank` into evidence. With a
`memory`, the `recent` mean of `count` values is taken from each value first."""
CLOCK = _record("block past now cursor open worsened flagged ended", "threshold")


class Workspace(NamedTuple):
    series: Array
    statistics: Array
    clock: Array
    reported: Floats
    """Each channel's score in the open alarm."""
    rings: Floats
    """The recent values of each series."""
    history: Floats
    """The recent samples of each channel, held within `ranges` so that a spike blinds no filter;
    and then for each channel whether they were flagged."""
    ranges: Floats
    numbers: Floats
    """The members' edges, knots and bits."""
    following: Ints
    """Beside each transition's bits, where those of its target begin among its member's."""

    @property
    def state(self) -> tuple[Array, ...]:
        """The arrays that the detector changes."""
        return self[:6]


def kinds_of(statistic: Statistic, thresholds: Thresholds, signal: bool) -> tuple[str, str]:
    """The kind that a statistic raises below its lower limit, and above its upper."""
    if statistic == MISFIT:
        return "novel", "novel"
    if statistic.series in ("rest", "repeats"):
        return ("predictable",) * 2 if signal and statistic.channel == MACHINE else ("stuck",) * 2
    if statistic.series in ("value", "level"):
        return ("range",) * 2 if statistic.series == "value" else ("level",) * 2
    if statistic.series == "filtered" and statistic.window == 1:
        return (
            ("range",) * 2 if statistic.channel in thresholds.usual.wandering else ("surprise",) * 2
        )
    return "predictable", "surprise"


def workspace_for(
    model: Model, thresholds: Thresholds, threshold: float, kinds: tuple[str, ...]
) -> Workspace:
    """The workspace at the start of a stream. Only limits of these kinds are set."""
    calibration, bounds = thresholds.calibration, thresholds.bounds.clip(-HUGE, HUGE)
    listed, n_channels = calibration.statistics, calibration.n_channels
    raised = [kinds_of(statistic, thresholds, model.symbolizer is not None) for statistic in listed]
    statistics = np.zeros(len(listed), STATISTIC)
    statistics["terms"] = [statistic.terms for statistic in listed]
    statistics["span"] = [span_of(model, statistic) for statistic in listed]
    statistics["gated"] = [s == Statistic("surprisal", MACHINE) for s in listed]
    statistics["centre"] = np.nan_to_num(thresholds.centre)
    statistics["offset"] = np.nan_to_num(thresholds.usual.offset)
    statistics["memory"] = thresholds.memory
    judged = ~thresholds.usual.wanders | thresholds.usual.follows
    statistics["rank"] = np.isin(raised, kinds) & judged[:, None]
    statistics["scale"] = statistics["rank"] / thresholds.width

    pools = _Pools()
    groups = [  # one value of a filtered series raises other kinds than its sizes do
        list(places) for group in by_series(listed) for places in _alike(group, raised)
    ]
    series = np.zeros(len(groups), SERIES)
    for row, places in zip(series, groups, strict=True):
        first, last = listed[places[0]], listed[places[-1]]
        _describe(row, first, model, thresholds, pools)
        row["first"], row["last"], row["sized"] = places[0], places[-1] + 1, last.is_size
        row["kind"] = [KINDS.index(kind) for kind in raised[places[0]]]
        before = listed[max(places[0] - 1, 0)]
        row["shares"] = places[0] > 0 and before[:3] == ("filtered", first.channel, first.member)
        row["group"], row["bounds"] = first.channel % (n_channels + 1), (-HUGE, HUGE)
        if last.is_size and listed[places[0] - 1] == first._replace(window=1):
            row["bounds"] = bounds[places[0] - 1]  # one wild value must not fill a window
        windowed = next((i for i in places if listed[i].terms > 1), places[0])
        centre, offset = statistics["centre"][windowed], statistics["offset"][windowed]
        row["usual"] = np.exp(centre) - offset if offset else centre
        statistics["total"][places] = statistics["terms"][places] * row["usual"]
        row["mask"] = (1 << max(listed[i].terms for i in places).bit_length()) - 1
    series["passed"] = -LONGEST  # long ago
    lengths = series["mask"] + 1
    series["ring"] = lengths.cumsum() - lengths
    past = int((series["scale"] + 2 * series["lag"] + series["delay"]).max())
    clock = np.zeros(1, CLOCK)
    clock["cursor"], clock["past"], clock["threshold"] = past, past, threshold
    # A season looks at the flags of one period before, which must lie in an earlier block.
    clock["block"] = series["lag"][series["type"] == SEASONAL].min(initial=_BLOCK)
    return Workspace(
        series,
        statistics,
        clock,
        np.zeros(n_channels + 1),
        np.repeat(series["usual"], lengths),
        np.full((2 * n_channels, 2 * past + _BLOCK), np.nan),
        thresholds.ranges.clip(-HUGE, HUGE),
        np.concatenate(pools.numbers),
        np.concatenate(pools.following),
    )


def span_of(model: Model, statistic: Statistic) -> int:
    """The samples that a window depends on; for a run, those of each of its values."""
    if statistic.channel == MACHINE and model.symbolizer is not None:
        lead = model.symbolizer.offset if statistic.series in ("surprisal", "misfit") else 0
        return max(statistic.window * model.symbolizer.stride, lead + statistic.window)
    if statistic.member and not (reads := filter_of(model.bank[statistic.member])).seasonal:
        return statistic.span + reads.order * reads.scale
    return statistic.span


def _alike(places: list[int], raised: list[tuple[str, str]]) -> list[list[int]]:
    if raised[places[0]] == raised[places[-1]]:
        return [places]
    return [places[:1], places[1:]]


class _Pools:
    def __init__(self) -> None:
        self.numbers: list[Floats] = [np.zeros(0)]
        self.following: list[Ints] = [np.zeros(0, np.int64)]
        self._size = 0

    def add(self, numbers: Floats, following: Ints | None = None) -> int:
        """Where these numbers begin."""
        start, self._size = self._size, self._size + numbers.size
        self.numbers.append(numbers.ravel())
        unused = np.zeros(numbers.size, np.int64)
        self.following.append(unused if following is None else following.ravel())
        return start


def _describe(
    row: Any, statistic: Statistic, model: Model, thresholds: Thresholds, pools: _Pools
) -> None:
    """Fill in what a series reads."""
    channel = row["channel"] = statistic.channel
    row["step"], row["scale"], row["driver"] = statistic.step * (channel != MACHINE), 1, -1
    if statistic.series in ("rest", "repeats"):
        row["type"], row["resting"], row["previous"] = RUN, statistic.series == "rest", np.nan
        rest: Any = thresholds.calibration.rests.get(channel)
        if channel == MACHINE:
            rest = {symbol: code for code, symbol in enumerate(model.machine.alphabet)}.get(rest)
        row["rest"] = np.nan if rest is None else rest
    elif statistic.series == "value":
        row["type"] = VALUE
    elif statistic == MISFIT:
        row["type"], row["channel"], row["step"] = VALUE, FIT, 1
    elif channel == MACHINE:
        row["type"], row["finding"] = MACHINE_BITS, thresholds.finding
    else:
        member = model.bank[statistic.member] if statistic.member else None
        reads = Filtered(channel, statistic.scale) if member is None else filter_of(member)
        row["type"], row["due"] = SEASONAL if reads.seasonal else FILTERED, reads.offset
        for name in ("scale", "order", "lag", "delay"):
            row[name] = getattr(reads, name)
        if reads.driver is not None:
            row["driver"], row["n_knots"] = reads.driver, len(reads.arrays["knots"])
            row["knots"] = pools.add(np.append(reads.arrays["knots"], reads.arrays["response"]))
        if member is not None and statistic.series == "surprisal":
            row["type"], row["n_edges"] = MEMBER_BITS, len(reads.edges)
            row["edges"] = pools.add(reads.edges)
            row["transitions"] = pools.add(
                member.member_tables.bits, member.member_tables.following
            )
