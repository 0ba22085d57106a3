"""Reach a size that merging alone reaches only by collapse.

Once states that are entered by different symbols have merged, every merge that is left may force
all the others. The Markov chain that the machine implies is then far better than any of its
quotients. It is reached by splitting each state by its last symbols, and merging by them.
"""

from collections.abc import Iterator
from itertools import takewhile

import numpy as np

from pfsastore.arrays import Array, Floats, Ints
from pfsastore.automaton.machine import Machine
from pfsastore.learning.merge.least_loss import LONGEST_CHAIN, chains, search
from pfsastore.learning.merge.merger import Reference, Tolerance, record
from pfsastore.learning.merge.partition import Pairs
from pfsastore.lineage.recorder import Recorder

_CLEARLY = 0.01  # bits a symbol; the split can only estimate its counts, so it must gain this much
_MOST_CELLS = 5_000_000  # states times symbols of a split machine: some hundreds of megabytes


def merge_or_unfold(
    recorder: Recorder,
    reference: Reference,
    *,
    eta: float | None = None,
    max_states: int | None = None,
    apart: Pairs = (),
) -> None:
    """Merge by least loss, unless a chain within `max_states` is clearly better."""
    machine = recorder.machine
    plan = search(machine, reference, eta=eta, max_states=max_states, apart=apart)
    rate, best = plan.entropy_rate - _CLEARLY, None
    if max_states and rate > machine.entropy_rate and not apart and None in machine.contexts:
        tolerance = Tolerance(machine, reference, eta)
        for finer, parents in _unfolded(machine, max_states, recorder.next_id):
            for chain in takewhile(lambda chain: chain.size <= max_states, chains(finer)):
                own = finer.entropy_rate + chain.loss / chain.total
                if own < rate and not tolerance.objection(chain, brief=True):
                    rate, best = own, (finer, parents, chain)
    if best is None:
        return plan.record(recorder)
    finer, parents, chain = best
    classes: dict[int | None, tuple[int, ...]] = {}
    for state, parent in zip(finer.state_ids, parents.tolist(), strict=True):
        if state != (coarse := machine.state_ids[parent]):
            classes[coarse] = (*classes.get(coarse, ()), state)
    reason = f"merging alone would end at {plan.n_states} states and {plan.entropy_rate:.4f} bits, "
    reason += "so states are split by their last symbols, sharing their counts in proportion"
    recorder.split(finer, classes, reason, gain=machine.entropy_rate - finer.entropy_rate)
    record(recorder, reference, chain.merges)
    recorder.stop_reason = f"max_states {max_states} is met by a chain of fixed order"
    return None


def _unfolded(machine: Machine, most_words: int, next_id: int) -> Iterator[tuple[Machine, Ints]]:
    """The machine split by its last 1, 2, ... symbols, each time with the row that each state came
    from, while there are no more than `most_words` such words."""
    delta, flows = np.where(machine.flows > 0, machine.delta, -1), machine.flows
    (n, n_symbols), parents = delta.shape, np.arange(machine.n_states)
    if not flows.any(axis=1).all():  # a state that is never visited has no last symbols
        return
    words = np.zeros(n, np.int64)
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
        flows = _shared(flows, above, arriving, whole=machine.counts is not None)
        # A child that got no count hands its arrivals to a sibling.
        kept = np.flatnonzero(flows.any(axis=1))
        row = np.searchsorted(above[kept], above)
        row[kept] = np.arange(len(kept))
        delta = np.where(flows > 0, row[delta[above]], -1)[kept]
        flows, words, parents = flows[kept], words[kept], parents[above[kept]]
        if len(kept) > n:
            yield _as_machine(machine, delta, flows, parents, next_id)


def _shared(flows: Floats, above: Ints, arriving: Array, whole: bool) -> Floats:
    """Share each row's flows among its children, by the flow that arrives in each."""
    shared = flows[above]
    for children in np.split(np.arange(len(above)), np.flatnonzero(np.diff(above)) + 1):
        if len(children) > 1 and not whole:
            shared[children] *= (arriving[children] / arriving[children].sum())[:, None]
        elif len(children) > 1:
            left = shared[children[0]].copy()
            *lighter, heaviest = children[np.argsort(arriving[children], kind="stable")]
            for child in lighter:
                share = min(arriving[child], left.sum() - 1) / left.sum()
                shared[child] = np.diff(np.rint(np.cumsum(left) * share), prepend=0)
                left -= shared[child]
            shared[heaviest] = left
    return shared


def _as_machine(
    machine: Machine, delta: Ints, flows: Floats, parents: Ints, next_id: int
) -> tuple[Machine, Ints]:
    """States that were not split keep their ids and names, and come first."""
    divided = np.bincount(parents)[parents] > 1
    order = np.argsort(divided, kind="stable")
    kept, n_new = parents[~divided].tolist(), int(divided.sum())
    finer = Machine(
        machine.alphabet,
        np.where(delta >= 0, np.argsort(order)[delta], -1)[order],
        (flows / flows.sum(axis=1, keepdims=True))[order],
        counts=None if machine.counts is None else flows[order].astype(np.int64),
        state_ids=[machine.state_ids[row] for row in kept] + list(range(next_id, next_id + n_new)),
        labels=[machine.stored_labels[row] for row in kept] + ["…"] * n_new,
        contexts=[machine.contexts[row] for row in kept] + [None] * n_new,
    )
    return finer, parents[order]
