"""The one judge of a run, for an import and for `verify` alike.

Every step must leave a valid machine, its classes must describe what it changed, and its measures
must be true. No machine is built: a sum over the live rows changes only where a row begins or ends,
so each rule is checked for all steps at once, at the cost of sorting the rows.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from pfsastore import limits
from pfsastore.arrays import Array, Floats, Ints
from pfsastore.automaton.checks import TOLERANCE
from pfsastore.data.alphabet import END
from pfsastore.lineage.ledger import NO_COUNT, Ledger
from pfsastore.lineage.step import OPS, Step

PRUNED = -1
"""The coarse state of a state that was dropped."""
_IDS = 2**31  # ids and nodes are stored as 32-bit integers
_ROUNDING = 1.01 * TOLERANCE  # what a machine allows, and the rounding of a running sum
_RATE_ROUNDING = 1e-6  # bits; a learner adds up its entropy rates step by step
_RATE_NOISE = 1e-10  # above that rounding in practice, and below the effect of one changed count
# This release's stationary vector is inexact for nearly closed chains, and so are its rates.
_INEXACT_RELEASE = "0.1.0"


class Fault(NamedTuple):
    steps: list[int]
    """The steps that break a rule, rising."""
    message: str
    """What is wrong at the first of them."""


class Claims(NamedTuple):
    """What a run's steps say of themselves, by column."""

    ops: Array
    n_states: Ints
    entropy_rates: Floats
    classes: Ints
    """A row for each member of a class: its step, its fine state and its coarse state."""

    @classmethod
    def of(cls, steps: Sequence[Step]) -> "Claims":
        members = [
            (k, fine, PRUNED if coarse is None else coarse)
            for k, step in enumerate(steps)
            for coarse, states in step.classes.items()
            for fine in states
        ]
        return cls(
            np.array([step.op for step in steps], object),
            np.array([step.n_states for step in steps], np.int64),
            np.array([step.entropy_rate for step in steps], np.float64),
            np.array(members, np.int64).reshape(-1, 3),
        )


def judge(ledger: Ledger, claims: Claims, release: str) -> Fault | None:
    """The first fault of a run that the package version `release` made, if it has any."""
    rows = _Rows(ledger, len(claims.ops))
    fault = rows.fault() or _earliest(*_StepRules(rows, claims).faults(), *_measures(rows, claims))
    last = len(claims.ops) - 1
    if fault or rows.counted[last] or release == _INEXACT_RELEASE:
        return fault
    # Without counts a rate takes a linear solve, which is worth it only for the result.
    error = abs(ledger.machine_at(last).entropy_rate - claims.entropy_rates[last])
    return Fault([last], "its entropy rate is wrong") if error > _RATE_ROUNDING else None


def judge_step(ledger: Ledger, step: int) -> Fault | None:
    """Why the rows that are alive at one step are no machine."""
    return _Rows(_between(ledger, step, step), 1).fault()


def locate(ledger: Ledger, entropy_rates: Floats) -> Fault | None:
    """In a run that is known to be altered: the steps whose machines show it.

    `entropy_rates` has each step's recorded rate, or NaN where that is lost.
    """
    rows = _Rows(_between(ledger, 0, len(entropy_rates) - 1), len(entropy_rates))
    return rows.fault() or _at_steps(
        rows.counted & (np.abs(rows.entropy_rates() - entropy_rates) > _RATE_NOISE),
        "its counts do not give its entropy rate",
    )


def _between(ledger: Ledger, start: int, stop: int) -> Ledger:
    """The rows that are alive at some step from `start` through `stop`, with steps from 0."""
    parts: list[Any] = []
    tables: list[Any] = [ledger.states, ledger.transitions]
    for rows in tables:
        first, last = np.maximum(rows.first, start) - start, np.minimum(rows.last, stop) - start
        kept = np.flatnonzero(first <= last)
        columns = rows._replace(first=first, last=last)
        parts.append(
            rows._make(
                c[kept] if isinstance(c, np.ndarray) else [c[i] for i in kept] for c in columns
            )
        )
    return Ledger(ledger.alphabet, *parts)


def _earliest(*faults: Fault | None) -> Fault | None:
    """The steps of all the faults, with the message of the one that comes first."""
    found = [fault for fault in faults if fault]
    if not found:
        return None
    steps = sorted({step for fault in found for step in fault.steps})
    return Fault(steps, min(found, key=lambda fault: fault.steps[0]).message)


def _at_steps(bad: Array, message: str) -> Fault | None:
    return Fault(np.flatnonzero(bad).tolist(), message) if bad.any() else None


def _find(keys: Ints, wanted: Ints) -> Ints:
    """The position of each wanted key among sorted keys, or -1."""
    places = np.searchsorted(keys, wanted)
    return np.where(np.append(keys, -1)[places] == wanted, places, -1)


class _Rows:
    """A ledger's rows, and the rules that make each step's rows a machine."""

    def __init__(self, ledger: Ledger, n_steps: int) -> None:
        self.alphabet, self.states, self.edges = ledger.alphabet, ledger.states, ledger.transitions
        self.n_steps = n_steps

    def fault(self) -> Fault | None:
        if fault := _earliest(*self._ranges()):
            return fault
        states, edges = self.states, self.edges
        self.sources = _find(states.ids, edges.sources)
        """The row of each transition's source."""
        self.sizes = self.alive(states.first, states.last)
        self.counted = self.alive(edges.first, edges.last, edges.counts != NO_COUNT) > 0
        return _earliest(*self._graph(), *self._probabilities())

    def alive(self, first: Ints, last: Ints, weights: Array | None = None) -> Array:
        """For each step, the number or the summed weight of the rows that live then."""
        n = self.n_steps + 1
        return np.cumsum(np.bincount(first, weights, n) - np.bincount(last + 1, weights, n))[:-1]

    def when(self, keys: Ints, steps: Ints) -> Ints:
        """A key and a step as one number, ordered by key and then by step."""
        return keys * (self.n_steps + 1) + steps

    def during(self, bad: Array, first: Ints, last: Ints, ids: Ints, problem: str) -> Fault | None:
        """A fault in the steps `first` to `last` of each bad row. It names the first's state."""
        if not bad.any():
            return None
        first = np.clip(first[bad], 0, self.n_steps - 1)
        last = np.clip(last[bad], first, self.n_steps - 1)
        state = ids[bad][first == first.min()].min()
        return _at_steps(self.alive(first, last) > 0, problem.format(state))

    def entropy_rates(self) -> Floats:
        """Of each step that has counts, once there is no `fault`."""
        first, last = self.edges.first, self.edges.last
        counts = np.maximum(self.edges.counts, 0).astype(np.float64)
        bits = -counts * np.log2(self.shares, out=np.zeros(len(counts)), where=counts > 0)
        return self.alive(first, last, bits) / np.maximum(self.alive(first, last, counts), 1)

    def _of_states(self, bad: Array, problem: str) -> Fault | None:
        states = self.states
        return self.during(bad, states.first, states.last, states.ids, "state {} " + problem)

    def _of_edges(self, bad: Array, problem: str, since: Ints | None = None) -> Fault | None:
        first, problem = self.edges.first if since is None else since, "state {} " + problem
        return self.during(
            bad, first, self.edges.last, self.edges.sources, "a transition of " + problem
        )

    def _ranges(self) -> Iterator[Fault | None]:
        """What the other rules rely on."""
        states, edges, n_symbols = self.states, self.edges, len(self.alphabet)
        if not (len(states.ids) and len(edges.sources)):
            yield Fault(list(range(self.n_steps)), "it has no states or no transitions")
            return
        for rows, fault_of in (states, self._of_states), (edges, self._of_edges):
            inside = (rows.first >= 0) & (rows.first <= rows.last) & (rows.last < self.n_steps)
            yield fault_of(~inside, "lives outside the run's steps")
            yield fault_of((rows.nodes < 0) | (rows.nodes >= _IDS), "has a node out of range")
        rising = (np.diff(states.ids, prepend=-1) > 0) & (states.ids < _IDS)
        yield self._of_states(~rising, "has an id that is used twice, or out of order or range")
        yield self._of_edges((edges.symbols < 0) | (edges.symbols >= n_symbols), "has no symbol")
        negative = np.signbit(edges.probabilities) | (edges.counts < NO_COUNT)
        yield self._of_edges(negative, "has a negative probability or count")
        codes = set(range(n_symbols))
        words = [word is None or codes.issuperset(word) for word in states.contexts]
        yield self._of_states(~np.array(words), "has an unknown symbol in its context")

    def _graph(self) -> Iterator[Fault | None]:
        states, edges, n_symbols = self.states, self.edges, len(self.alphabet)
        born, ended = states.first[self.sources], states.last[self.sources]
        absent = (self.sources < 0) | (edges.first < born)
        since = np.where(absent, edges.first, ended + 1)
        yield self._of_edges(absent | (edges.last > ended), "remains without that state", since)
        cells = self.sources * n_symbols + edges.symbols
        twice = self._spans(cells, edges.first, edges.last).overlaps
        yield self._of_edges(twice, "has the same symbol as another")
        held = self._spans(states.nodes, states.first, states.last)
        yield self._of_states(held.overlaps, "shares its node with another")
        begins, ends = self.when(edges.nodes, edges.first), self.when(edges.nodes, edges.last)
        span = np.searchsorted(held.begins, begins, "right") - 1
        reach = np.where(span < 0, -1, held.ends[span])
        since = edges.first + np.maximum(reach + 1 - begins, 0)
        yield self._of_edges(reach < ends, "leads to no state", since)
        uncounted = self.alive(edges.first, edges.last, edges.counts == NO_COUNT) > 0
        yield _at_steps(self.counted & uncounted, "only some of its transitions have counts")
        too_large = self.sizes > limits.most_states(n_symbols)
        yield _at_steps(too_large, "its machine is past the limit of size")
        if self.alphabet[-1] is END:
            end = edges.symbols == n_symbols - 1
            starts = self._spans(edges.nodes[end], edges.first[end], edges.last[end])
            lives = starts.begins % (self.n_steps + 1), starts.ends % (self.n_steps + 1)
            yield _at_steps(self.alive(*lives) != 1, "its traces do not start in one state")

    def _spans(self, keys: Ints, first: Ints, last: Ints) -> "_Spans":
        begins, ends = self.when(keys, first), self.when(keys, last)
        order = np.argsort(begins, kind="stable")
        begins, reach = begins[order], np.maximum.accumulate(ends[order])
        gaps = begins[1:] - reach[:-1]
        overlaps, opens = np.zeros(len(keys), bool), np.ones(len(keys), bool)
        overlaps[order[1:]], opens[1:] = gaps <= 0, gaps > 1
        return _Spans(begins[opens], reach[np.roll(opens, -1)], overlaps)

    def _probabilities(self) -> Iterator[Fault | None]:
        """A state's life is cut into periods in which none of its transitions changes."""
        states, edges = self.states, self.edges
        owners = np.concatenate([self.sources, np.arange(len(states.ids))])
        first = self.when(owners, np.concatenate([edges.first, states.first]))
        stop = self.when(owners, np.concatenate([edges.last, states.last]) + 1)
        periods, places = np.unique(np.concatenate([first, stop]), return_inverse=True)
        opens, closes = places.reshape(2, -1)

        def summed(of_edges: Array, of_states: int) -> Array:
            weights = np.concatenate([of_edges, np.full(len(states.ids), of_states)])
            change = np.zeros(len(periods), weights.dtype)
            np.add.at(change, opens, weights)
            np.subtract.at(change, closes, weights)
            return np.cumsum(change)

        rows, steps = np.divmod(periods, self.n_steps + 1)

        def of_periods(bad: Array, problem: str) -> Fault | None:
            last, problem = np.roll(steps, -1) - 1, "the probabilities of state {} " + problem
            return self.during(bad & (rows >= 0), steps, last, states.ids[rows], problem)

        excess = summed(edges.probabilities, -1)
        yield of_periods(~(np.abs(excess) <= _ROUNDING), "do not sum to one")
        totals, begun = summed(edges.counts, 0), opens[: len(edges.counts)]
        self.shares = np.maximum(edges.counts, 0) / np.maximum(totals[begun], 1)
        differs = (np.abs(self.shares - edges.probabilities) > _ROUNDING) & (edges.counts >= 0)
        # A share is known to be wrong from when it begins until its state's total changes.
        same_total, found = np.cumsum(np.diff(totals, prepend=0) != 0), np.full(len(periods), -1)
        found[begun[differs]] = same_total[begun[differs]]
        wrong = (np.maximum.accumulate(found) == same_total) & (summed(differs.astype(int), 0) > 0)
        yield of_periods(wrong, "are not its shares of the counts")


class _Spans(NamedTuple):
    """For each key, the unbroken spans of steps in which a row has it, as `when` numbers."""

    begins: Ints
    ends: Ints
    overlaps: Array
    """For each row, whether it begins while another row has its key."""


def _measures(rows: _Rows, claims: Claims) -> Iterator[Fault | None]:
    yield _at_steps(rows.sizes != claims.n_states, "its number of states is wrong")
    wrong = rows.counted & (np.abs(rows.entropy_rates() - claims.entropy_rates) > _RATE_ROUNDING)
    yield _at_steps(wrong, "its entropy rate is wrong")


class _StepRules:
    """How each machine must follow from the one before. Only the first bad step is to blame."""

    def __init__(self, rows: _Rows, claims: Claims) -> None:
        self.rows, self.ops = rows, claims.ops
        self.splits, self.merges = claims.ops == "split", claims.ops == "merge"
        steps, fine, _ = claims.classes.T
        self.steps, self.fine, self.coarse = claims.classes[np.lexsort((fine, steps))].T
        stands = rows.when(rows.states.nodes, rows.states.first)
        self._by_node = np.argsort(stands)
        self._stands = stands[self._by_node]

    def faults(self) -> Iterator[Fault | None]:
        fault = _earliest(*self._classes()) or _earliest(*self._quotients())
        yield fault and Fault(fault.steps[:1], fault.message)

    def _blame(self, bad: Array, steps: Ints, states: Ints, problem: str) -> Fault | None:
        return self.rows.during(bad, steps, steps, states, problem)

    def _classes(self) -> Iterator[Fault | None]:
        """A step ends and begins just the states that its classes name."""
        ops, steps, fine, coarse = self.ops, self.steps, self.fine, self.coarse
        states, n_steps = self.rows.states, self.rows.n_steps
        yield _at_steps(np.array([op not in OPS for op in ops]), "its op is unknown")
        first = np.arange(n_steps) == 0
        yield _at_steps((ops == "init") != first, "a run's first step, and no other, is an init")
        if fault := self._blame(steps >= n_steps, steps, fine, "state {} has a class in no step"):
            yield fault
            return
        wrong = "its classes do not partition the states that it changed (see state {})"
        joins, is_split = self.splits | self.merges, self.splits[steps]
        yield _at_steps(joins & (np.bincount(steps, minlength=n_steps) == 0), "it has no classes")
        fits = np.where(coarse == PRUNED, (ops == "prune")[steps], joins[steps])
        repeated = np.diff(steps * _IDS + fine, prepend=-1) == 0
        yield self._blame(~fits | repeated, steps, fine, wrong)
        for named, changed in (
            (np.where(is_split, coarse, fine), states.last + 1),
            (np.where(is_split, fine, coarse), states.first),
        ):
            changes = (changed * _IDS + states.ids)[(changed > 0) & (changed < n_steps)]
            at, ids = np.divmod(np.setxor1d((steps * _IDS + named)[named >= 0], changes), _IDS)
            yield self._blame(at >= 0, at, ids, wrong)

    def _quotients(self) -> Iterator[Fault | None]:
        """In a merge or split, the coarse machine is the fine one with each class as one state."""
        edges, states = self.rows.edges, self.rows.states
        disagree = "its classes do not agree with the transitions of state {}"
        handed_on, at = self._changed(states.first, states.last, fine=True)
        nodes, ids = states.nodes[handed_on], states.ids[handed_on]
        successors = self._holders(nodes, at - self.splits[at])
        moved = (successors >= 0) & (successors != self._class_of(at, ids))
        yield self._blame(moved, at, ids, disagree)

        fine, at = self._changed(edges.first, edges.last, fine=True)
        coarse, coarse_at = self._changed(edges.first, edges.last, fine=False)
        cells = self._cells(coarse_at, edges.sources[coarse], edges.symbols[coarse])
        order = np.argsort(cells)
        coarse, coarse_at = coarse[order], coarse_at[order]
        sources = self._class_of(at, edges.sources[fine])
        images = _find(cells[order], self._cells(at, sources, edges.symbols[fine]))
        targets = self._class_of(at, self._holders(edges.nodes[fine], at - self.merges[at]))
        reached = self._holders(edges.nodes[coarse], coarse_at - self.splits[coarse_at])
        yield self._blame(np.append(reached, -1)[images] != targets, at, sources, disagree)

        sums, found = np.zeros(len(coarse) + 1, np.int64), np.zeros(len(coarse) + 1, bool)
        np.add.at(sums, images, np.maximum(edges.counts[fine], 0))
        found[images] = True
        invented = ~found[:-1] & (edges.probabilities[coarse] > 0)
        yield self._blame(invented, coarse_at, edges.sources[coarse], disagree)
        differs = sums[:-1] != np.maximum(edges.counts[coarse], 0)
        uneven = "the counts of state {} and of its class do not add up"
        yield self._blame(differs, coarse_at, edges.sources[coarse], uneven)

    def _changed(self, first: Ints, last: Ints, fine: bool) -> tuple[Ints, Ints]:
        """The rows that a merge or split changes on its fine or coarse side, with that step."""
        ending, beginning = (self.merges, self.splits) if fine else (self.splits, self.merges)
        ended = np.flatnonzero(np.append(ending, False)[last + 1])
        begun = np.flatnonzero(beginning[first])
        return np.concatenate([ended, begun]), np.concatenate([last[ended] + 1, first[begun]])

    def _cells(self, steps: Ints, states: Ints, symbols: Ints) -> Ints:
        rows = np.searchsorted(self.rows.states.ids, states)
        return self.rows.when(rows * len(self.rows.alphabet) + symbols, steps)

    def _class_of(self, steps: Ints, states: Ints) -> Ints:
        """Each state's coarse state in a step, or the state itself if the step left it alone."""
        places = _find(self.steps * _IDS + self.fine, steps * _IDS + states)
        return np.where(places < 0, states, np.append(self.coarse, PRUNED)[places])

    def _holders(self, nodes: Ints, steps: Ints) -> Ints:
        """The id of the state that stands on each node at each step, or -1."""
        states = self.rows.states
        places = np.searchsorted(self._stands, self.rows.when(nodes, steps), "right") - 1
        rows = self._by_node[places]
        stands = (places >= 0) & (states.nodes[rows] == nodes) & (states.last[rows] >= steps)
        return np.where(stands, states.ids[rows], -1)
