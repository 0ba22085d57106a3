"""Reduce a `dwell` or `runs` machine while its stays and its forecasts stay as they were.

The metric d looks eight symbols ahead and is blind to long stays, so here it is only a further
bound. Merging two states of one chain folds the rest of the chain into a loop, and merging states
of two chains zips the chains together. The merges tried are therefore of two kinds: a state with
the next in its chain, which starts the pool earlier, and two states with the same symbol and time,
which forgets a difference in their contexts.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import accumulate

import numpy as np

from pfsastore import limits
from pfsastore.arrays import Floats, Ints
from pfsastore.automaton.filtering import Tables
from pfsastore.automaton.machine import Machine
from pfsastore.compiled import kernel
from pfsastore.data.symbols import Symbols
from pfsastore.errors import LimitError, option
from pfsastore.learning.merge.greedy import Greedy, Neighbours
from pfsastore.learning.merge.least_loss import merge_least_loss
from pfsastore.learning.merge.merger import Reference, Tolerance, record
from pfsastore.learning.merge.partition import Pairs, Partition
from pfsastore.lineage.recorder import Recorder
from pfsastore.model.forecast.propagation import SPENT

# What a reduction promises. The docs state each of these.
_STAYS = 0.03
"""By how much the share of a symbol's stays that outlast any length may change."""
_HORIZON = 100
_ACCURACY = 0.005
"""What any step ahead may lose: half of the one point promised, to leave room for new data."""
_CHANGED = 0.01
"""Without data, the share of guesses that may change, which bounds the loss whatever comes. A
machine that forgets the past sees near ties where the data has a clear answer, so its own account
of a change can be far too low."""
_FORGOTTEN = 0.05
"""A forecast this near the symbols' plain frequencies breaks its ties by noise. There the machine's
own account alone counts."""
_ENTROPY = 0.1
"""The share by which the entropy rate may rise, beyond `_OVERFIT` for each state removed."""
_OVERFIT = 4.0
"""The bits by which a thinly visited state's own frequencies flatter its training data."""

_TWINS = 32  # a rare context is best merged into one of the most visited
_FOLDING = 2_000_000  # unions in one scan; a fold runs the length of its chain, so some are skipped


def reduce_stays(
    recorder: Recorder,
    reference: Reference,
    *,
    eta: float | None = None,
    max_states: int | None = None,
    apart: Pairs = (),
) -> None:
    """Merge by least loss, as far as the stays and the forecasts allow.

    With `max_states`, merging ends as soon as that is met, and goes on at any cost until it is.
    """
    machine = recorder.machine
    symbol, elapsed = _places(machine)
    guard = _Guard(machine, reference, Tolerance(machine, reference, eta), int(elapsed.max()))
    neighbours = partial(_ChainNeighbours, machine, symbol, elapsed)
    # Checking the forecasts costs most, and long stays never fail it: first try without.
    for objection in guard.of_stays, guard.of_forecasts:
        partition = Partition.of(machine, apart)
        greedy = Greedy(partition, objection, neighbours)
        greedy.run(max_states or 1)
        if not guard.accuracy.suffers(partition):
            break
    states = record(recorder, reference, partition)
    if max_states is None:
        recorder.stop_reason = greedy.refusal or "no two states are left that could merge"
    elif recorder.machine.n_states <= max_states:
        recorder.stop_reason = f"max_states {max_states} is met"
    else:
        apart = [
            (recorder.machine.row(states[a]), recorder.machine.row(states[b])) for a, b in apart
        ]
        merge_least_loss(recorder, reference, eta=eta, max_states=max_states, apart=apart)


def _places(machine: Machine) -> tuple[Ints, Ints]:
    """Each state's symbol, and the least time in it: the way in that most of its flow takes."""
    rows, codes = np.nonzero(machine.delta >= 0)
    arriving = np.zeros(machine.delta.shape)
    np.add.at(arriving, (machine.delta[rows, codes], codes), machine.flows[rows, codes] + 1e-12)
    symbol, elapsed = arriving.argmax(axis=1), np.zeros(machine.n_states, np.int64)
    changes = codes != symbol[rows]
    reached, time = np.unique(machine.delta[rows[changes], codes[changes]]), 1
    while len(reached):
        elapsed[reached], time = time, time + 1
        reached = np.unique(machine.delta[reached, symbol[reached]])
        reached = reached[(reached >= 0) & (elapsed[reached] == 0)]
    return symbol, elapsed


class _ChainNeighbours(Neighbours):
    """Each state with the next in its chain, and at times 1, 2, 4, ... with other chains."""

    def __init__(self, machine: Machine, symbol: Ints, elapsed: Ints, partition: Partition) -> None:
        rows = partition.rows()
        rows = rows[np.argsort(-partition.visits(rows), kind="stable")]
        partners = np.full((len(rows), 1 + _TWINS), -1)
        folding = slice(None, None, -1 - len(rows) * elapsed[rows].max() // _FOLDING)
        partners[folding, 0] = machine.delta[rows, symbol[rows]][folding]
        twins = defaultdict[tuple[int, int], list[int]](list)
        for place in np.flatnonzero(elapsed[rows] & (elapsed[rows] - 1) == 0).tolist():
            others = twins[symbol[rows[place]], elapsed[rows[place]]]
            partners[place, 1 : 1 + len(others)] = others[:_TWINS]
            others.append(rows[place])
        self.rows, self.partners, self.complete = rows, partners, False


class _Guard:
    """Checks a merged machine against the first one, the cheaper checks first."""

    def __init__(
        self, machine: Machine, reference: Reference, tolerance: Tolerance, longest: int
    ) -> None:
        data = reference.source
        symbols = data.recoded(machine.alphabet) if isinstance(data, Symbols) else None
        self.accuracy, self._tolerance = _Accuracy(machine, symbols), tolerance
        self._spare_bits = _ENTROPY * machine.entropy_rate * float(machine.flows.sum())
        self._longest = 2 * longest + 1  # the pools have as long again to show their rates
        self._stays = _survival(machine.delta, machine.morph, machine.stationary, self._longest)

    def of_stays(self, partition: Partition, brief: bool) -> str:
        if partition.loss == np.inf:
            return self._tolerance.objection(partition)
        if partition.loss > self._spare_bits + _OVERFIT * partition.unions * partition.counted:
            return "would raise the entropy rate too far"
        if np.abs(_survival(*partition.tables(), self._longest) - self._stays).max() > _STAYS:
            return "would cost accuracy in how long the stays last"
        return self._tolerance.objection(partition, brief)

    def of_forecasts(self, partition: Partition, brief: bool) -> str:
        objection = self.of_stays(partition, brief)
        if not objection and self.accuracy.suffers(partition):
            return f"would cost too much accuracy within {_HORIZON} steps"
        return objection


@kernel  # never plain: each trial of a fold runs the length of its chain, so no reduction is small
def _survival(delta: Ints, morph: Floats, shares: Floats, longest: int) -> Floats:
    """For each symbol, the share of its stays that last at least 1, 2, ... `longest` steps."""
    n, n_symbols = delta.shape
    survival = np.zeros((n_symbols, longest))
    for symbol in range(n_symbols):
        after_another, entering = shares.copy(), np.zeros(n)
        for state in range(n):
            if delta[state, symbol] >= 0:
                after_another[delta[state, symbol]] -= shares[state] * morph[state, symbol]
        for state in range(n):
            if delta[state, symbol] >= 0:
                entering[delta[state, symbol]] += after_another[state] * morph[state, symbol]
        total = 0.0
        for state in range(n):
            total += max(entering[state], 0.0)
        for first in range(n if total > SPENT else 0):
            state, share, time = first, entering[first] / total, 0
            while share > SPENT and time < longest:
                survival[symbol, time] += share
                state, share, time = delta[state, symbol], share * morph[state, symbol], time + 1
    return survival


class _Accuracy:
    """A merged machine's state follows from that of the machine that it came from. So its accuracy
    needs only how often each symbol comes so many steps after each original state: as the original
    machine expects, and as the data has it, if there is any."""

    def __init__(self, machine: Machine, symbols: Symbols | None) -> None:
        if _HORIZON * machine.delta.size > limits.MAX_CELLS:
            smaller = option("max_stay") + " or " + option("memory")
            raise LimitError(
                f"Checking the forecasts of {machine.delta.size:,} states times symbols is past "
                f"the limit of {limits.MAX_CELLS // _HORIZON:,}.",
                "Reduce with " + option("method", "auto") + ", or learn with less " + smaller + ".",
            )
        own = np.array(list(_forecasts(machine.delta, machine.morph)))
        if symbols is None:
            likeliest = own.argmax(axis=2)[..., None] == np.arange(len(machine.alphabet))
            other = likeliest * machine.stationary[:, None] * (_ACCURACY / _CHANGED)
        else:
            other = _observed(machine, symbols)
        other[np.abs(own - machine.stationary @ machine.morph).max(axis=2) < _FORGOTTEN] = 0
        own *= machine.stationary[:, None]
        self._shares = np.stack([own, other], axis=1).reshape(_HORIZON, 2, -1)
        self._rows = np.arange(machine.n_states) * len(machine.alphabet)
        self._start = list(self._each(machine.delta, machine.morph, np.arange(machine.n_states)))

    def _each(self, delta: Ints, morph: Floats, rows: Ints) -> Iterator[Floats]:
        for shares, table in zip(self._shares, _forecasts(delta, morph), strict=True):
            yield shares.take(self._rows + table.argmax(axis=1)[rows], axis=1).sum(axis=1)

    def suffers(self, partition: Partition) -> bool:
        """Whether any step ahead loses too much."""
        merged = self._each(*partition.tables()[:2], partition.classes())
        steps = zip(self._start, merged, strict=True)
        return any((before - after).max() > _ACCURACY for before, after in steps)


def _forecasts(delta: Ints, morph: Floats) -> Iterator[Floats]:
    """For each step ahead, the probability of each symbol from each state."""
    from scipy import sparse

    cells = np.nonzero(morph)
    moves = sparse.csr_array((morph[cells], (cells[0], delta[cells])), (len(delta),) * 2)
    return accumulate(range(1, _HORIZON), lambda table, _: moves @ table, initial=morph)


def _observed(machine: Machine, symbols: Symbols) -> Floats:
    from pfsastore.model.forecast.backtesting import Future, states_after  # it imports SciPy

    n, n_symbols = machine.delta.shape
    counts = np.zeros((_HORIZON, n * n_symbols))
    for start, rows, _ in states_after(Tables.of(machine), symbols.codes):
        future = Future(symbols.codes, start, len(rows), _HORIZON, None)
        cells = rows * n_symbols
        for i in range(_HORIZON):
            actual = future.at(i + 1)
            counts[i] += np.bincount((cells + actual)[actual >= 0], minlength=n * n_symbols)
    counts /= np.maximum(counts.sum(axis=1, keepdims=True), 1)
    return counts.reshape(_HORIZON, n, n_symbols)
