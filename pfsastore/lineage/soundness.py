"""Check that every step of an imported run is a valid machine, without building each one.

A sum over the rows that are alive changes only where a row starts or ends, so one sweep over those
points checks all steps at once.
"""

from collections import defaultdict
from itertools import chain

import numpy as np

from pfsastore.arrays import Array, Ints
from pfsastore.automaton import checks
from pfsastore.data.alphabet import END, Alphabet
from pfsastore.errors import DataError
from pfsastore.lineage.ledger import NO_COUNT, StateRows, TransitionRows
from pfsastore.lineage.run import Run

_TOLERANCE = 1e-8


def require(holds: object, problem: str) -> None:
    if not holds:
        raise DataError(f"The export is damaged: {problem}.", "Export it again.")


def check_run(run: Run) -> None:
    states, edges, n = run.ledger.states, run.ledger.transitions, len(run.steps)
    ops = [step.op for step in run.steps]
    require(ops[:1] == ["init"] and ops.count("init") == 1, "the steps do not begin with one init")
    for rows in (states, edges):
        lives = (rows.first >= 0) & (rows.first <= rows.last) & (rows.last < n)
        require(len(lives) and lives.all(), "a row lives outside the run")
    require((np.diff(states.ids) > 0).all(), "the state ids do not rise")
    _check_classes(run, states)
    _check_ends(states, edges, len(run.ledger.alphabet))
    _check_probabilities(states, edges, n)
    _check_each_step(edges, run.ledger.alphabet, n)
    checks.contexts_are_words(tuple(states.contexts), len(run.ledger.alphabet))
    require(states.ids[0] >= 0 and states.ids[-1] < 2**31, "a state id is out of range")
    require(run.ledger.machine_at(n - 1).identical(run.machine), "the last step is not the model")


def _check_classes(run: Run, states: StateRows) -> None:
    """Each step ends and begins just the states that its classes name."""
    born, ended = defaultdict(set), defaultdict(set)
    lives = zip(states.ids.tolist(), states.first.tolist(), states.last.tolist(), strict=True)
    for state, first, last in lives:
        born[first].add(state)
        ended[last + 1].add(state)
    size = 0
    for k, step in enumerate(run.steps):
        coarse, fine = set(step.classes) - {None}, set(chain.from_iterable(step.classes.values()))
        old, new = (coarse, fine) if step.op == "split" else (fine, coarse)
        agree = ended[k] == old and (born[k] == new or step.op in ("init", "recount"))
        size += len(born[k]) - len(ended[k])
        require(agree and size == step.n_states, f"step {k} does not match its states")


def _check_ends(states: StateRows, edges: TransitionRows, n_symbols: int) -> None:
    """A transition lives within its source's life, while a state stands on its target's node."""
    require(((edges.symbols >= 0) & (edges.symbols < n_symbols)).all(), "a symbol is unknown")
    known = np.isin(edges.sources, states.ids).all() and np.isin(edges.nodes, states.nodes).all()
    require(known, "a transition names a state that is absent")
    rows = np.searchsorted(states.ids, edges.sources)
    within = (states.first[rows] <= edges.first) & (edges.last <= states.last[rows])
    require(within.all(), "a transition outlives its source")
    idle = _idle_between(rows * n_symbols + edges.symbols, edges.first, edges.last)
    require((idle >= 0).all(), "a state has two transitions on one symbol")
    idle = _idle_between(states.nodes, states.first, states.last)
    require((idle == 0).all(), "a node does not hold one state at a time")
    nodes, place = np.unique(states.nodes, return_inverse=True)
    first, last = np.full(len(nodes), states.last.max()), np.zeros(len(nodes), np.int64)
    np.minimum.at(first, place, states.first)
    np.maximum.at(last, place, states.last)
    targets = np.searchsorted(nodes, edges.nodes)
    within = (first[targets] <= edges.first) & (edges.last <= last[targets])
    require(within.all(), "a transition outlives its target")


def _check_each_step(edges: TransitionRows, alphabet: Alphabet, n_steps: int) -> None:
    """A machine has all its counts or none, and its traces start in one state."""

    def alive_sum(weights: Array) -> Ints:
        change = np.zeros(n_steps + 1, np.int64)
        np.add.at(change, edges.first, weights)
        np.subtract.at(change, edges.last + 1, weights)
        return np.cumsum(change)[:-1]

    mixed = (alive_sum(edges.counts == NO_COUNT) > 0) & (alive_sum(edges.counts != NO_COUNT) > 0)
    require(not mixed.any(), "a transition lacks its count")
    if alphabet[-1] is END:
        ends = edges.symbols == len(alphabet) - 1
        nodes = np.unique(edges.nodes, return_inverse=True)[1]
        n, total, squares = (alive_sum(ends * nodes**power) for power in range(3))
        mean = total // np.maximum(n, 1)
        no_spread = (n > 0) & (total == mean * n) & (squares == mean * total)
        require(no_spread.all(), "traces do not start in one state")


def _idle_between(keys: Ints, first: Ints, last: Ints) -> Array:
    """The steps between each row and the next of the same key; negative where they overlap."""
    order = np.lexsort((first, keys))
    return np.extract(np.diff(keys[order]) == 0, first[order][1:] - last[order][:-1] - 1)


def _check_probabilities(states: StateRows, edges: TransitionRows, n_steps: int) -> None:
    require(((edges.probabilities >= 0) & (edges.counts >= NO_COUNT)).all(), "a weight is negative")
    rows = np.concatenate([np.searchsorted(states.ids, edges.sources), np.arange(len(states.ids))])
    starts = rows * (n_steps + 1) + np.concatenate([edges.first, states.first])
    stops = rows * (n_steps + 1) + np.concatenate([edges.last, states.last]) + 1
    points, place = np.unique([starts, stops], return_inverse=True)
    opens, closes = place.reshape(2, -1)

    def alive_sum(of_edges: Array, of_states: int) -> Array:
        weights = np.concatenate([of_edges, np.full(len(states.ids), of_states)])
        change = np.zeros(len(points), weights.dtype)
        np.add.at(change, opens, weights)
        np.subtract.at(change, closes, weights)
        return np.cumsum(change)

    excess = alive_sum(edges.probabilities, -1)
    require((np.abs(excess) < 2 * _TOLERANCE).all(), "a state's probabilities do not sum to 1")
    totals = alive_sum(edges.counts, 0)[opens[: len(edges.counts)]]
    shares = edges.counts / np.maximum(totals, 1)
    agree = (np.abs(shares - edges.probabilities) < _TOLERANCE) | (edges.counts == NO_COUNT)
    require(agree.all(), "a probability is not its share of the counts")
