"""Scores for each event of traces, whether they come whole or one event at a time.

An event is judged as it arrives, as one of a running case. The end of a case has the score of the
whole trace, unless one of its events was flagged already.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from pfsastore import limits
from pfsastore.arrays import Array, Floats, Ints
from pfsastore.automaton.filtering import Walker
from pfsastore.data.alphabet import END, are_characters
from pfsastore.data.dataset import Dataset
from pfsastore.data.symbols import Symbols
from pfsastore.errors import DataError
from pfsastore.model.anomaly.alarms import Scores, chosen_kinds
from pfsastore.model.anomaly.cases import CaseJudge, event_detail, totals
from pfsastore.model.anomaly.snapshots import identity, packed, unpacked
from pfsastore.model.encoding import dataset_for, symbols_for
from pfsastore.model.model import Model

_FIRST = np.zeros(1, np.int64)  # where a lone case starts


class CaseMonitor:
    """Takes whole traces, or the events of one case after another.

    >>> from pfsastore import END, learn
    >>> monitor = CaseMonitor(learn([["open", "work", "close"]] * 99, traces=True).model)
    >>> [monitor.feed(event).opened for event in ("open", "work", END)]
    [[], [], [2]]
    """

    n_channels = 0

    def __init__(
        self,
        model: Model,
        *,
        threshold: float = 1.0,
        kinds: Iterable[str] | None = None,
        state: bytes | None = None,
    ) -> None:
        self.model = model
        self.threshold = limits.real("threshold", threshold)
        self.position = 0
        """How many events have been fed, with each END that came on its own."""
        self._kinds = [kind for kind in chosen_kinds(kinds) if kind in ("surprise", "long")]
        self._judge = CaseJudge(model)
        self._end = len(model.machine.alphabet) - 1
        self._case: Array = np.zeros(0, np.int16)  # the codes of the running case
        self._opened: dict[int, tuple[Floats, int, int]] = {}
        """For each alarm of the last piece: its scores and bits, the code before, and its own."""
        self._identity = identity(self.threshold, self._kinds, model.tables.bits)
        if state is not None:
            saved = unpacked(self._identity, state)
            self.position, self._case = int(saved["position"]), saved["case"]

    def cause(self, sample: int) -> dict[str, Any]:
        """The `detail` of the alarm that opened at a `sample` of the last piece."""
        if sample not in self._opened:
            return {"channel": None, "detail": None}
        (surprise, long, bits), *codes = self._opened[sample]
        before, event = (None if c < 0 else self.model.machine.alphabet[c] for c in codes)
        if surprise > self.threshold and "surprise" in self._kinds:
            return {"channel": None, "detail": event_detail(event, before, bits)}
        return {"channel": None, "detail": self._judge.length_detail(long)}

    def state(self) -> bytes:
        """All that the monitor remembers. `model.monitor(state=...)` goes on from there."""
        return packed(self._identity, {"position": self.position, "case": self._case})

    def feed(self, data: Any) -> Scores:
        """The scores of `data`: a list of whole traces, or the next events of the running case.

        END ends the case, and has a score of its own. A case that can only end does so by itself.
        """
        alphabet = self.model.machine.alphabet
        spelt = are_characters(symbol for symbol in alphabet if isinstance(symbol, str))
        if isinstance(data, Dataset) or self.model.symbolizer is not None:
            return self.whole(dataset_for(self.model, data))
        single = not isinstance(data, Iterable) or (isinstance(data, str) and not spelt)
        items = [data] if single else list(data)
        if any(
            len(i) != 1 and spelt if isinstance(i, str) else isinstance(i, Iterable) for i in items
        ):
            return self.whole(dataset_for(self.model, data))
        codes = np.full(len(items), self._end, np.int16)
        if events := [item for item in items if item is not END]:
            own = self._encoded(dataset_for(self.model, [events])).codes[:-1]
            codes[[item is not END for item in items]] = own
        return self._events(codes)

    def whole(self, dataset: Dataset) -> Scores:
        """The scores of whole traces. An end that is flagged shows at the trace's last event."""
        if len(self._case):
            raise DataError("Whole traces came while a case was running.", "Feed END first.")
        symbols = self._encoded(dataset)
        table, opens = self._judged(symbols.codes, symbols.starts)
        self._opened = {}
        for place in np.flatnonzero(opens).tolist():
            before, code = symbols.codes[[place - 1, place]].tolist()
            sample = int(symbols.samples(np.array([place - (code == self._end)]))[0])
            self._opened[self.position + sample] = table[:, place].copy(), before, code
        ends = np.flatnonzero(symbols.codes == self._end)
        ends = ends[(ends > symbols.starts) & (table[0, ends] > self.threshold)]
        table[0, ends - 1] = np.maximum(table[0, ends - 1], table[0, ends])
        opens[ends - 1] |= opens[ends]
        events = np.flatnonzero(symbols.codes != self._end)
        by_sample = np.full((3, len(dataset.values)), np.nan)
        alarms = np.zeros((2, len(dataset.values)), bool)
        samples = symbols.samples(events)
        by_sample[:, samples], alarms[0, samples] = table[:, events], opens[events]
        cases = np.searchsorted(dataset.offsets, np.flatnonzero(alarms[0]), "right")
        alarms[1, dataset.offsets[cases] - 1] = True
        return self._result(by_sample, alarms)

    def _encoded(self, dataset: Dataset) -> Symbols:
        return symbols_for(self.model, dataset).recoded(self.model.machine.alphabet)

    def _events(self, codes: Array) -> Scores:
        """Each event is judged with the case so far, of which as many are kept as make it long."""
        machine, self._opened = self.model.machine, {}
        table, alarms = np.empty((3, len(codes))), np.zeros((2, len(codes)), bool)
        for i, code in enumerate(codes.tolist()):
            if len(self._case) and code != self._end:
                belief = self._walked(self._case).belief
                if (
                    machine.slots.on(np.flatnonzero(belief), self._end)[1].min() == 1
                    and code >= 0
                    and machine.slots.on(self.model.tables.start, code)[0] >= 0
                ):
                    alarms[1, i] = self._judged(self._case, _FIRST)[1].any()
                    self._case = self._case[:0]
            case = np.append(self._case, np.int16(code))
            judged, opens = self._judged(case, _FIRST)
            table[:, i], alarms[0, i] = judged[:, -1], opens[-1]
            if opens[-1]:
                before = int(self._case[-1]) if len(self._case) else self._end
                self._opened[self.position + i] = judged[:, -1], before, code
            alarms[1, i] |= code == self._end and opens.any()
            self._case = case[: 0 if code == self._end else int(self._judge.longest) + 1]
        return self._result(table, alarms)

    def _walked(self, codes: Array) -> Walker:
        walker = Walker(self.model.tables)
        walker.feed(codes)
        return walker

    def _judged(self, codes: Array, starts: Ints) -> tuple[Floats, Array]:
        """The surprise, length and bits of each code, and whether it opens its case's one alarm."""
        judge, bits = self._judge, Walker(self.model.tables).feed(codes).bits
        lengths = np.diff(starts, append=len(codes))
        ages = np.arange(len(codes)) - np.repeat(starts, lengths)
        rarity, ends = judge.rarity(codes, bits), codes == self._end
        surprise = judge.scaled(
            judge.excess(codes, rarity, np.maximum(ages + 2, judge.mean_length))
        )
        surprise[ends] = 0.0
        excess = judge.excess(codes, rarity, np.repeat(lengths, lengths))
        whole = judge.scaled(totals(excess, starts))
        whole[np.maximum.reduceat(surprise, starts) > self.threshold] = 0.0
        surprise[ends] = np.repeat(whole, lengths)[ends]
        long = (ages + 2 - ends) / judge.longest
        table = np.stack([surprise, np.where(long > 1, long, 0.0), bits])
        chosen = [row for row, kind in enumerate(("surprise", "long")) if kind in self._kinds]
        flagged = (table[chosen] > self.threshold).any(axis=0)
        before = flagged.cumsum() - flagged
        return table, flagged & (before == np.repeat(before[starts], lengths))

    def _result(self, table: Floats, alarms: Array) -> Scores:
        start, self.position = self.position, self.position + table.shape[1]
        rows = {kind: int(kind == "long") for kind in self._kinds}
        named = self.threshold, self.model.ref, self.model.digest
        return Scores(start, table[2], *named, table, rows, alarms)
