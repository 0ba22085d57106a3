"""`model.anomalies`: the stretches of data that do not look like the training data."""

from bisect import bisect_left
from collections.abc import Iterable
from itertools import islice
from typing import Any

import numpy as np

from pfsastore import limits
from pfsastore.data.symbols import GAP, Symbols
from pfsastore.errors import DataError
from pfsastore.model.anomaly.alarms import KINDS, Anomaly, chosen_kinds, in_order
from pfsastore.model.anomaly.cases import CaseJudge
from pfsastore.model.anomaly.explaining import case_of, costliest, times_of
from pfsastore.model.anomaly.gauges import Repeats
from pfsastore.model.anomaly.monitor import scores as scores
from pfsastore.model.anomaly.stretches import Scan, Stretch
from pfsastore.model.anomaly.watcher import Watcher
from pfsastore.model.encoding import dataset_for, symbols_for
from pfsastore.model.model import Model


def anomalies(
    model: Model,
    data: Any,
    *,
    top: int | None = None,
    threshold: float = 1.0,
    kinds: Iterable[str] | None = None,
) -> list[Anomaly]:
    """The stretches that score above `threshold`, worst first, or the `top` worst of any score.

    For a model of traces, each stretch is a whole trace.

    >>> from pfsastore import learn
    >>> (found,) = anomalies(learn("abc" * 100).model, "abcabcabbcabc")
    >>> found.start, found.stop, found.kind
    (8, 9, 'surprise')
    """
    top = None if top is None else limits.whole("top", top, 1)
    threshold, kinds = limits.real("threshold", threshold), chosen_kinds(kinds)
    dataset = dataset_for(model, data)
    symbols = symbols_for(model, dataset)
    if not len(dataset) or symbols.codes.max(initial=GAP) == GAP:
        raise DataError(
            "The data holds no symbol to judge.",
            "It is empty, all missing, or shorter than the symbolizer's window.",
        )
    if model.mode == "traces":
        return CaseJudge(model).anomalies(dataset, symbols, top, threshold, kinds)
    coded = symbols.recoded(model.machine.alphabet)
    scan = Scan(Watcher(model, kinds), dataset, coded, threshold, near=top is not None)
    groups = sorted(scan.flagged(), key=lambda group: -max(stretch.score for stretch in group))
    if top is not None:
        others = islice(scan.runners_up(groups), max(0, top - len(groups)))
        groups = groups[:top] + [[stretch] for stretch in others]
    return _described(model, scan, symbols, groups)


def _described(
    model: Model, scan: Scan, symbols: Symbols, groups: list[list[Stretch]]
) -> list[Anomaly]:
    dataset = scan.dataset
    extents = [(min(s.start for s in group), max(s.stop for s in group)) for group in groups]
    sequences = np.searchsorted(dataset.offsets, [start for start, _ in extents], "right") - 1
    codes = np.zeros((2, len(groups)), np.int64)
    for i, extent in enumerate(extents):
        codes[:, i] = [_first_code(symbols, sequences[i], sample) for sample in extent]
    transitions = costliest(model.machine, symbols, scan.bits, scan.rows, *codes)
    found = []
    for i, (group, (start, stop)) in enumerate(zip(groups, extents, strict=True)):
        named = min(group, key=lambda stretch: (KINDS.index(stretch.rule.kind), -stretch.score))
        anomaly = Anomaly(
            start,
            stop,
            max(stretch.score for stretch in group),
            named.rule.kind,
            in_order(stretch.rule.kind for stretch in group),
            _detail(scan, symbols, named),
            **times_of(dataset, start, stop),
            case=case_of(dataset, int(sequences[i])),
            transitions=transitions[i],
            ref=model.ref,
            digest=model.digest,
        )
        found.append(anomaly)
    return found


def _first_code(symbols: Symbols, sequence: int, sample: int) -> int:
    """The first code of a sequence that belongs to this sample or a later one."""
    first, last = int(symbols.starts[sequence]), len(symbols)
    if sequence + 1 < len(symbols.starts):
        last = int(symbols.starts[sequence + 1])
    if symbols.kept is not None:
        return bisect_left(symbols.kept, sample, first, last)
    return min(last, first + max(0, -((int(symbols.origins[sequence]) - sample) // symbols.stride)))


def _detail(scan: Scan, symbols: Symbols, stretch: Stretch) -> str:
    (channel, gauge, _, band), peak = stretch.rule, stretch.peak
    subject = "The signal"
    if channel is not None and len(scan.channels) > 1:
        subject = scan.dataset.channels[channel] if scan.dataset.channels else f"Channel {channel}"
    if isinstance(gauge, Repeats):
        value = (scan.symbols.codes if channel is None else scan.channels[channel])[peak.start]
        length, ending = f"{peak.stop - peak.start:,}", f"the limit is {gauge.limit(value):,}."
        if channel is None:
            symbol = symbols.alphabet[symbols.codes[peak.start]]
            return f"Symbol {symbol!r} comes {length} times in a row; {ending}"
        return f"{subject} stays at {value:.6g} for {length} samples; {ending}"
    assert band is not None
    values = scan.series(stretch.rule, peak)
    mean = (
        values[0] if band.window == 1 else gauge.centre + gauge.excess(values).sum() / band.window
    )
    limit = f"the {'upper' if band.fence > band.zero else 'lower'} limit is"
    if channel is None:
        cost = "One symbol costs" if band.window == 1 else f"{band.window:,} symbols average"
        return f"{cost} {mean:.3g} bits; {limit} {band.fence:.3g}."
    seen = (
        f"reaches {mean:.6g}"
        if band.window == 1
        else f"averages {mean:.6g} over {band.window:,} samples"
    )
    return f"{subject} {seen}; {limit} {band.fence:.6g}."
