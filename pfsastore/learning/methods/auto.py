"""`auto`: the smallest machine that predicts as well as the data allows.

The candidates are the merged `tree`, the `causal` machine and the best `fixed` chain. One criterion
decides: the shortest description, among those that no other is expected to outpredict clearly.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, NamedTuple

from pfsastore import compiled
from pfsastore.automaton.machine import Machine
from pfsastore.data.subsample import subsample
from pfsastore.data.symbols import Symbols
from pfsastore.errors import OptionError
from pfsastore.learning import expected_loss
from pfsastore.learning.contexts.context_tree import FEW
from pfsastore.learning.description import description_length
from pfsastore.learning.epsilon import futures, refinement
from pfsastore.learning.expected_loss import Estimate
from pfsastore.learning.merge import least_loss
from pfsastore.learning.merge.merger import Reference
from pfsastore.learning.methods import fixed, tree
from pfsastore.lineage.recorder import Recorder

_CLEARLY = 0.008  # of the loss: a smaller machine may cost 1%, and the estimate has its error
_STANDARD_ERRORS = 3  # the best of several chains can lead by two through luck alone
_WITHIN_BUDGET = 0.002  # bits a symbol; who names a size wants the least loss, not a smaller size
_TIE = 24.0  # bits by which two countings of one machine differ, through the symbols they skip
_FURTHER = 3  # a chain gains from memory that does not pay in a tree, but not from much more
_MOST_MERGED = 100_000  # states; merging and recording take some kilobytes for each
_STEPS = 30  # that the kernels take for each symbol of short data, at the least
_UNMERGED = "tree before merging"

# The probes only save time.
_PROBED = 150_000  # symbols, which show a machine of some tens of states in milliseconds
_PROBED_STATES = 64  # which is about as many as so few symbols can tell apart
_EFFORT = 30  # edges that folding may look at for each symbol; most that succeed take under ten


class _Candidate(NamedTuple):
    machine: Machine
    bits: float
    """The description length."""
    loss: Estimate
    record: Callable[[], Recorder]
    """Writes the run that leads to it, which only the chosen one needs."""


@dataclass(frozen=True)
class _Judge:
    """The criterion, for `n` symbols and the user's limits."""

    n: int
    reference: Reference
    eta: float | None
    max_states: int | None

    def weighed(self, machine: Machine, record: Callable[[], Recorder]) -> _Candidate:
        bits, loss = description_length(machine, self.n), expected_loss.of_machine(machine, self.n)
        return _Candidate(machine, bits, loss, record)

    def as_it_is(self, run: Recorder) -> _Candidate:
        return self.weighed(run.machine, lambda: run)

    def merged(self, starts: dict[str, _Candidate]) -> dict[str, _Candidate]:
        """Each start after merging, if that can meet the limits."""
        met, refusal = {}, None
        limits: dict[str, Any] = {"eta": self.eta, "max_states": self.max_states}
        for name, start in starts.items():
            try:
                plan = least_loss.search(start.machine, self.reference, **limits)
            except OptionError as error:
                refusal = error
                continue
            machine = plan.partition.machine(start.machine)
            met[name] = self.weighed(machine, partial(self._record, start, plan))
        if refusal is not None and not met:
            raise refusal
        return met

    def _record(self, start: _Candidate, plan: least_loss.Plan) -> Recorder:
        return plan.record(start.record(), self.reference)

    def outpredicts(self, a: Estimate, b: Estimate) -> bool:
        if self.max_states is not None:
            return b.expected - a.expected > _WITHIN_BUDGET * self.n
        return _clearly_better(a, b)

    def choice(self, candidates: dict[str, _Candidate]) -> tuple[str, str]:
        """The name of the best candidate, and why it is."""
        most = self.max_states or math.inf
        left = {name: each for name, each in candidates.items() if each.loss.n_states <= most}
        if self.eta is not None:
            d = {name: self.reference.words.distance(each.machine) for name, each in left.items()}
            left = {name: each for name, each in left.items() if d[name] < self.eta}
            if not left:
                nearest = min(d, key=d.__getitem__)
                missed = f"d is {d[nearest]:.3g} before any merge, and eta is {self.eta:g}"
                return nearest, f"it comes nearest: {missed}"
            if self.max_states is None:
                fewest = min(left, key=lambda name: left[name].loss.n_states)
                return fewest, "it has the fewest states within eta"
        # A tree's contexts were picked on this very data, so its estimate rules no other out.
        rivals = [each.loss for name, each in left.items() if name != _UNMERGED]
        good = [n for n in left if not any(self.outpredicts(a, left[n].loss) for a in rivals)]
        chosen = reduce(lambda best, name: name if _shorter(left[name], left[best]) else best, good)
        if min(each.bits for each in left.values()) < min(left[name].bits for name in good):
            return chosen, "every machine with a shorter description is expected to predict worse"
        return chosen, "its description is the shortest"


def learn(
    symbols: Symbols,
    *,
    max_states: int | None = None,
    max_depth: int | None = None,
    eta: float | None = None,
) -> Recorder:
    """Finish each candidate within the limits, and record the best."""
    compiled.expect(_STEPS * len(symbols))
    judge = _Judge(symbols.n_present(), Reference(symbols), eta, max_states)
    limited = eta is not None or max_states is not None
    contexts = first = tree.first_tree(symbols, max_depth)
    first.split(first.kept())
    unmerged = judge.weighed(first.machine(), partial(tree.record, first))
    found, starts, finished = _causal(symbols, unmerged, max_depth), {}, {}
    if found is None or limited or found.bits >= unmerged.loss.expected:
        contexts = tree.deepened(first, symbols, max_depth, _MOST_MERGED)
        unmerged = unmerged if contexts is first else judge.as_it_is(tree.record(contexts))
        starts["tree"] = unmerged
    if found is not None:
        record = partial(refinement.record, found.machine, symbols, judge.reference)
        if limited or found.machine.edge_flows.sum() < (1 - FEW) * judge.n:
            starts["causal"] = judge.as_it_is(record())
        else:
            finished["causal"] = judge.weighed(found.machine, record)

    chains = expected_loss.of_chains(contexts.words, symbols, contexts.depth() + _FURTHER)
    for depth in _orders_to_merge(chains, unmerged.loss, eta) if limited else ():
        starts[f"merged chain of order {depth}"] = judge.as_it_is(fixed.learn(symbols, depth=depth))
    candidates = judge.merged(starts) | finished | {_UNMERGED: unmerged}
    chosen, why = judge.choice(candidates)
    depth = _best_order(chains, max_states)
    if judge.outpredicts(chains[depth], candidates[chosen].loss):  # else not worth building
        candidates["fixed"] = judge.as_it_is(fixed.learn(symbols, depth=depth))
        chosen, why = judge.choice(candidates)

    run = candidates[chosen].record()
    compared = [_entry(name, candidate, judge.n) for name, candidate in candidates.items()]
    run.details.update(compared=compared, chosen=chosen, why=why)
    run.stop_reason = f"chose {chosen}, since {why}; {run.stop_reason}"
    return run


def _entry(name: str, candidate: _Candidate, n: int) -> dict[str, Any]:
    return {
        "method": name,
        "n_states": candidate.loss.n_states,
        "bits": round(candidate.bits, 1),
        "expected_loss": round(candidate.loss.expected / n, 6),
    }


def _best_order(chains: list[Estimate], max_states: int | None) -> int:
    fitting = [d for d, chain in enumerate(chains) if chain.n_states <= (max_states or math.inf)]
    return min(fitting, key=lambda depth: chains[depth].expected)


def _orders_to_merge(chains: list[Estimate], rival: Estimate, eta: float | None) -> list[int]:
    """More starts for meeting a limit: the best chain, if it clearly beats the tree, and for `eta`
    small chains of doubling order, since d asks for less memory than the loss does."""
    orders = {best for best in [_best_order(chains, None)] if _clearly_better(chains[best], rival)}
    if eta is not None:
        small = [d for d, chain in enumerate(chains) if chain.n_states <= least_loss.BEAM_STATES]
        orders |= {depth for depth in small if depth.bit_count() == 1}
    return sorted(orders)


def _clearly_better(a: Estimate, b: Estimate) -> bool:
    """By a share of the loss, and by more than noise: a log likelihood ratio of g bits has a
    variance of about 2 g log2(e)."""
    noise = _STANDARD_ERRORS * math.sqrt(2 * math.log2(math.e) * abs(a.seen - b.seen))
    return b.expected - a.expected > max(_CLEARLY * a.expected, noise)


def _shorter(a: _Candidate | futures.Found, b: _Candidate) -> bool:
    """Two machines of one size may be the same machine, and then the other one stays."""
    return a.bits + (_TIE if a.machine.n_states == b.machine.n_states else 0) < b.bits


def _size(machine: Machine) -> tuple[int, int]:
    return machine.n_states, len(machine.edges.codes)


def _causal(symbols: Symbols, quick: _Candidate, max_depth: int | None) -> futures.Found | None:
    """The causal machine, if it is shorter than the quick tree.

    A long stream is searched only if the same holds on a small sample of it.
    """
    guide, effort = quick.machine, _EFFORT * min(max(len(symbols), _PROBED), futures.SEARCHED)
    bounds = futures.Bounds(max(2 * guide.n_states, _PROBED_STATES), effort)
    if not symbols.traces and len(symbols) > _PROBED:
        sample = subsample(symbols, _PROBED)
        bounds = futures.Bounds(max(guide.n_states // 8, _PROBED_STATES), _EFFORT * _PROBED)
        probe = futures.find(sample, guide, bounds)
        if probe is None or _size(probe.machine) == _size(guide):  # it confirms the tree
            return None
        if probe.bits >= tree.first_tree(sample, max_depth).description_length():
            return None
        # Each of n states is reached within n symbols, and told from the others within n more.
        guide, segment = probe.machine, min(2 * (probe.machine.n_states + 2), futures.SEGMENT)
        bounds = futures.Bounds(effort=effort, segment=segment)
    found = futures.find(symbols, guide, bounds)
    return found if found is not None and _shorter(found, quick) else None
