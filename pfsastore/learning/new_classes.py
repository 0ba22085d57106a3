"""Grow a model by classes for windows that fit none of its own: new symbols, and new states."""

from dataclasses import replace

import numpy as np

from pfsastore.arrays import Ints
from pfsastore.automaton.machine import Machine
from pfsastore.data.dataset import Dataset
from pfsastore.data.symbols import Symbols
from pfsastore.learning.recounting import count_on
from pfsastore.lineage.recorder import Recorder
from pfsastore.model.anomaly.thresholds import limits_of
from pfsastore.model.model import Model
from pfsastore.symbolize.mixture import as_mixture

_UNCALIBRATED = 4.0  # the misfit that even one Gaussian dimension passes under once in 10,000


def with_new_classes(model: Model, dataset: Dataset) -> Model:
    """The model with classes for the windows that would raise its `novel` alarm."""
    mixture = as_mixture(model.symbolizer)
    own = (limit.high for limit in limits_of(model) if limit.statistic == "misfit")
    grown = mixture.with_new_classes(dataset, next(own, None) or _UNCALIBRATED)
    return replace(model, symbolizer=grown)


class NewStates:
    """A state for each new symbol, to which that symbol leads.

    They are split from the busiest state, so that the update is a recount and a split like any
    other. `delta` and `counts` are what the data adds before that split.
    """

    def __init__(self, machine: Machine, symbols: Symbols, codes: list[int]) -> None:
        self._codes, n = codes, machine.n_states
        self._host = int(machine.flows.sum(axis=1).argmax())
        rows = np.append(np.arange(n), [self._host] * len(codes))
        delta, weights = machine.delta[rows], np.ceil(machine.flows[rows])
        delta[:, codes], weights[:, codes] = np.arange(n, len(rows)), 1
        apart = Machine.from_counts(machine.alphabet, delta, weights)
        found, counts = count_on(apart, symbols, True)
        # The parts of a split state must agree on where a symbol leads.
        parts = [self._host, *range(n, len(rows))]
        found = np.where(found < n, found, self._host)
        found[self._host] = found[parts].max(axis=0)
        self.delta, self.counts = found[:n], counts[:n]
        self._own: Ints = counts[n:]
        self.counts[self._host] += self._own.sum(axis=0)

    def split(self, recorder: Recorder) -> None:
        """A symbol that nothing followed gets no state."""
        machine, host, used = recorder.machine, self._host, self._own.sum(axis=1) > 0
        codes = [code for code, has in zip(self._codes, used, strict=True) if has]
        if not codes:
            return
        assert machine.counts is not None
        others = [row for row in range(machine.n_states) if row != host]
        delta = machine.delta[others + [host] * (1 + len(codes))]
        delta = np.where(delta == host, len(others), delta - (delta > host))
        delta[:, codes] = np.where(
            delta[:, codes] < 0, -1, machine.n_states + np.arange(len(codes))
        )
        rest = machine.counts[host] - self._own.sum(axis=0)
        ids = tuple(range(recorder.next_id, recorder.next_id + 1 + len(codes)))
        finer = Machine.from_counts(
            machine.alphabet,
            delta,
            np.vstack([machine.counts[others], rest, self._own[used]]),
            state_ids=[machine.state_ids[row] for row in others] + list(ids),
            labels=[machine.stored_labels[row] for row in [*others, host]] + list(map(str, codes)),
            contexts=[machine.contexts[row] for row in [*others, host]] + [(c,) for c in codes],
        )
        reason = f"a state for each new class of windows: {', '.join(map(str, codes))}"
        gain = max(machine.entropy_rate - finer.entropy_rate, 0.0)
        recorder.split(finer, {machine.state_ids[host]: ids}, reason, gain=gain)
