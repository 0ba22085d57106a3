"""Reach a size that merging alone reaches only by collapse.

Once states that are entered by different symbols have merged, every merge that is left may force
all the others. A Markov chain is then far better than any quotient of the machine. It is reached by
one split that tells those symbols apart again, and merges. The split's counts are exact if they can
come from the machine before the merges, or from the model's own data. Otherwise they are estimated.
"""

from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from pfsastore.arrays import Array, Floats, Ints
from pfsastore.automaton.machine import Machine
from pfsastore.data.symbols import Symbols
from pfsastore.learning.contexts.context_tree import apportion
from pfsastore.learning.merge.least_loss import LONGEST_CHAIN, chains
from pfsastore.learning.merge.merger import Reference, Tolerance, record
from pfsastore.learning.merge.partition import Partition
from pfsastore.learning.recounting import count_on
from pfsastore.lineage.recorder import Recorder
from pfsastore.lineage.run import Run

_CLEARLY = 0.01  # bits a symbol that a split must gain over plain merges, and an estimate over both
_MOST_CELLS = 5_000_000  # states times symbols of a split machine: some hundreds of megabytes


class _Split(NamedTuple):
    """A machine that refines the one being reduced."""

    finer: Machine
    parents: Ints
    """For each of its states, the row that it comes from."""
    how: str
    estimated: int = 0
    """The most symbols that it may count in the wrong part of a state."""


def split_first(
    recorder: Recorder,
    merged: Machine,
    reference: Reference,
    history: Run | None,
    own_data: Symbols | None,
    max_states: int,
    eta: float | None,
) -> bool:
    """Record the way to a chain within `max_states`, if one is clearly better than `merged`.

    `history` is the run that made the recorder's machine, and `own_data` all that it has counted.
    """
    machine = recorder.machine
    rate, best = merged.entropy_rate - _CLEARLY, None
    if rate <= machine.entropy_rate or None not in machine.contexts:
        return False
    tolerance = Tolerance(machine, reference, eta)
    for split in _splits(machine, history, own_data, max_states):
        for chain in takewhile(lambda chain: chain.size <= max_states, chains(split.finer)):
            own = split.finer.entropy_rate + chain.loss / chain.total
            own += _CLEARLY if split.estimated else 0
            if own < rate and not tolerance.objection(chain, brief=True):
                rate, best = own, (split, chain)
    if best is None:
        return False
    why = f"merging alone would end at {merged.n_states} states and {merged.entropy_rate:.4f} bits"
    _record(recorder, reference, *best, why)
    recorder.stop_reason = "max_states is met by a chain of fixed order"
    recorder.stop_reason += ", whose counts are estimates" if best[0].estimated else ""
    return True


def _splits(
    machine: Machine, history: Run | None, own_data: Symbols | None, most_words: int
) -> Iterator[_Split]:
    """The finest machine that is known, and its unfoldings unless its states are contexts."""
    parents = np.arange(machine.n_states)
    if history is not None and history.steps[-1].op == "merge" and machine.edges.counts is not None:
        machine, parents = _before_merging(history)
        yield _Split(machine, parents, "so the earlier merges are undone")
    if None in machine.contexts:
        for split in _unfolded(machine, most_words, own_data):
            yield split._replace(parents=parents[split.parents])


def _before_merging(run: Run) -> tuple[Machine, Ints]:
    """The machine from which a run's last merges began, and where each of its states ended."""
    merges = list(takewhile(lambda step: step.op == "merge", reversed(run.steps)))
    row = {state: row for row, state in enumerate(run.machine.state_ids)}
    for step in merges:
        for members, (state,) in step.replacements():
            row |= dict.fromkeys(members, row[state])
    finer = run[-1 - len(merges)]
    return finer, np.array([row[state] for state in finer.state_ids])


def _unfolded(machine: Machine, most_words: int, own_data: Symbols | None) -> Iterator[_Split]:
    """The machine split by its last 1, 2, ... symbols, while at most `most_words` words occur."""
    delta, flows = np.where(machine.flows > 0, machine.delta, -1), machine.flows
    (n, n_symbols), parents = delta.shape, np.arange(machine.n_states)
    if not flows.any(axis=1).all():  # a state that is never visited has no last symbols
        return
    counted, words, estimated = machine.edges.counts is not None, np.zeros(n, np.int64), 0
    how = "so states are split by their last symbols"
    for _ in range(LONGEST_CHAIN):
        sources, symbols = np.nonzero(delta >= 0)
        ends = machine.traces & (symbols == n_symbols - 1)  # a trace starts with no past
        longer = np.where(ends, 0, words[sources]) * n_symbols + symbols
        longer = np.unique(longer, return_inverse=True)[1] + 1
        unreached = np.setdiff1d(np.arange(len(delta)), delta[sources, symbols])
        scale = int(longer.max()) + 1
        keys = np.concatenate([delta[sources, symbols] * scale + longer, unreached * scale])
        keys, child = np.unique(keys, return_inverse=True)
        if scale - 1 > most_words or len(keys) * n_symbols > _MOST_CELLS:
            return
        above, words = np.divmod(keys, scale)
        arriving = np.bincount(child[: len(sources)], flows[sources, symbols], len(keys))
        delta[sources, symbols] = child[: len(sources)]
        if not counted:
            flows = flows[above] * (arriving / np.bincount(above, arriving)[above])[:, None]
        else:
            seen = np.zeros((len(keys), n_symbols), np.int64)
            if own_data is None:
                estimated += _most_misplaced(machine, parents[above])
            else:
                uncounted = Machine.from_counts(machine.alphabet, delta[above], flows[above])
                seen = count_on(uncounted, own_data, pad=True)[1]
            flows = _shared(flows, above, seen, arriving)
        # A child that got no count hands its arrivals to a sibling.
        kept = np.flatnonzero(flows.any(axis=1))
        row = np.searchsorted(above[kept], above)
        row[kept] = np.arange(len(kept))
        delta = np.where(flows > 0, row[delta[above]], -1)[kept]
        flows, words, parents = flows[kept], words[kept], parents[above[kept]]
        if len(kept) > n:
            finer = Machine(
                machine.alphabet,
                delta,
                flows / flows.sum(axis=1, keepdims=True),
                counts=flows.astype(np.int64) if counted else None,
                labels=["…"] * len(kept),
            )
            yield _Split(finer, parents, how, min(estimated, int(flows.sum())))


def _shared(counts: Floats, above: Ints, seen: Ints, arriving: Array) -> Floats:
    """Share each row's counts among its children as they were `seen` in the data. Those of a symbol
    that was not, or only while the state was in doubt, follow the count that arrives in each."""
    shared = counts[above]
    for children in np.split(np.arange(len(above)), np.flatnonzero(np.diff(above)) + 1):
        if len(children) > 1:
            weights = np.where(seen[children].any(axis=0), seen[children], arriving[children, None])
            shared[children] = apportion(shared[children[0]].astype(np.int64), weights)
    return shared


def _most_misplaced(machine: Machine, parents: Ints) -> int:
    """Sharing in proportion errs most if the part decides the next symbol. It then misplaces the
    share 1 - sum of p squared of a state's count. Errors of shorter pasts add to this."""
    impurity = 1 - (machine.morph**2).sum(axis=1)
    return int(np.ceil((machine.flows.sum(axis=1) * impurity)[np.bincount(parents) > 1].sum()))


def _record(
    recorder: Recorder, reference: Reference, split: _Split, merged: Partition, why: str
) -> None:
    """States that were not split keep their ids and names, and come first."""
    machine, (finer, parents, how, estimated) = recorder.machine, split
    divided = np.bincount(parents)[parents] > 1
    kept, parts = parents[~divided].tolist(), np.flatnonzero(divided).tolist()
    order = np.concatenate([np.flatnonzero(~divided)[np.argsort(kept)], parts]).astype(np.int64)
    place, ids = np.argsort(order), range(recorder.next_id, recorder.next_id + len(parts))
    named = [(machine, row) for row in sorted(kept)] + [(finer, row) for row in parts]
    edges = finer.edges._replace(
        sources=place[finer.edges.sources], targets=place[finer.edges.targets]
    )
    finer = Machine.of_edges(
        machine.alphabet,
        edges.in_order(),
        state_ids=[*(machine.state_ids[row] for row in sorted(kept)), *ids],
        labels=[source.stored_labels[row] for source, row in named],
        contexts=[source.contexts[row] for source, row in named],
    )
    classes: dict[int | None, tuple[int, ...]] = {}
    for state, parent in zip(ids, parents[parts].tolist(), strict=True):
        coarse = machine.state_ids[parent]
        classes[coarse] = (*classes.get(coarse, ()), state)
    reason, facts = f"{why}, {how}", {"gain": machine.entropy_rate - finer.entropy_rate}
    if estimated:
        reason += (
            f"; the counts are estimates, of which up to {estimated:,} may lie in the wrong state. "
            "For exact ones, give the model's own data to the reduction"
        )
        facts["estimated"] = recorder.details["estimated"] = estimated
    recorder.split(finer, classes, reason, **facts)
    pairs = [(place.item(merge.a), place.item(merge.b)) for merge in merged.merges]
    record(recorder, reference, Partition.of(finer).merge_all(pairs, merged.merges[0].why))
