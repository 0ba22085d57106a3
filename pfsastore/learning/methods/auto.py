"""`auto`: the smallest machine that predicts as well as the data allows.

The candidates are the merged `tree`, the `causal` machine and the best `fixed` chain. One criterion
decides: the shortest description, among those that no other is expected to outpredict clearly.
"""

import math
from typing import Any, NamedTuple

from pfsastore.automaton.machine import Machine
from pfsastore.data.subsample import subsample
from pfsastore.data.symbols import Symbols
from pfsastore.errors import OptionError
from pfsastore.learning import expected_loss
from pfsastore.learning.description import description_length
from pfsastore.learning.epsilon import futures, refinement
from pfsastore.learning.expected_loss import Estimate
from pfsastore.learning.merge.least_loss import merge_least_loss
from pfsastore.learning.merge.merger import Reference
from pfsastore.learning.methods import fixed, tree
from pfsastore.lineage.recorder import Recorder

_CLEARLY = 0.01  # the share of the loss that a smaller machine may cost
_STANDARD_ERRORS = 3  # the best of several chains leads by two through luck alone
_WITHIN_BUDGET = 0.002  # bits a symbol; who names a size wants the least loss, not a smaller size
_TIE = 24.0  # bits by which two countings of one machine differ, through the symbols they skip

# These only save time.
_PROBED = 150_000  # symbols, which show a machine of some tens of states in milliseconds
_PROBED_STATES = 64
_PROBED_EFFORT = 100  # edges looked at for each symbol, which takes about as long as the tree does
_KEPT_BY_MERGING = 1 / 8  # of what a tree costs beyond its likelihood, if merging goes very well


class _Candidate(NamedTuple):
    run: Recorder
    bits: float
    """The description length."""
    loss: Estimate

    @classmethod
    def of(cls, run: Recorder, n: int) -> "_Candidate":
        return cls(
            run, description_length(run.machine, n), expected_loss.of_machine(run.machine, n)
        )


class _Limits(NamedTuple):
    eta: float | None
    max_states: int | None
    reference: Reference

    def merged(self, starts: dict[str, Recorder]) -> dict[str, Recorder]:
        """Merge each run, and keep those that can meet the limits."""
        met, refusal = {}, None
        for name, run in starts.items():
            try:
                merge_least_loss(run, self.reference, eta=self.eta, max_states=self.max_states)
                met[name] = run
            except OptionError as error:
                refusal = error
        if refusal is not None and not met:
            raise refusal
        return met


def learn(
    symbols: Symbols,
    *,
    max_states: int | None = None,
    max_depth: int | None = None,
    eta: float | None = None,
) -> Recorder:
    """Finish each candidate within the limits, and keep the best."""
    n, limits = symbols.n_present(), _Limits(eta, max_states, Reference(symbols))
    contexts = tree.first_tree(symbols, max_depth)
    quick = tree.record(contexts)
    compared = [_entry("tree before merging", _Candidate.of(quick, n), n)]
    found, starts = _causal(symbols, quick.machine, max_depth), {}
    limited = eta is not None or max_states is not None
    if found is None or limited or not _beyond_the_tree(found, quick.machine, n):
        deeper = tree.deepened(contexts, symbols) if max_depth is None else contexts
        starts["tree"], contexts = quick if deeper is contexts else tree.record(deeper), deeper
    if found is not None:
        starts["causal"] = refinement.record(found.machine, symbols, limits.reference)

    chains = expected_loss.of_chains(contexts.words, symbols, max_states)
    best = _best_chain(chains, None)
    if limited and all(
        _outpredicts(chains[best], expected_loss.of_machine(run.machine, n), None)
        for run in starts.values()
    ):
        starts["merged chain"] = fixed.learn(symbols, depth=best)
    candidates = {name: _Candidate.of(run, n) for name, run in limits.merged(starts).items()}
    chosen, why = _choose(candidates, limits, n)
    depth, budget = _best_chain(chains, max_states), None if max_states is None else n
    if _outpredicts(chains[depth], candidates[chosen].loss, budget):
        candidates["fixed"] = _Candidate.of(fixed.learn(symbols, depth=depth), n)
        chosen, why = _choose(candidates, limits, n)

    run = candidates[chosen].run
    compared += [_entry(name, candidate, n) for name, candidate in candidates.items()]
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


def _best_chain(chains: list[Estimate], max_states: int | None) -> int:
    fitting = [d for d, chain in enumerate(chains) if chain.n_states <= (max_states or math.inf)]
    return min(fitting, key=lambda depth: chains[depth].expected)


def _outpredicts(a: Estimate, b: Estimate, budget: int | None) -> bool:
    """Whether `a` is clearly the better predictor. Under a budget, give the number of symbols.

    A log likelihood ratio of g bits has a variance of about 2 g log2(e).
    """
    noise = _STANDARD_ERRORS * math.sqrt(2 * math.log2(math.e) * abs(a.seen - b.seen))
    slack = max(_CLEARLY * a.expected, noise) if budget is None else _WITHIN_BUDGET * budget
    return b.expected - a.expected > slack


def _choose(candidates: dict[str, _Candidate], limits: _Limits, n: int) -> tuple[str, str]:
    """The name of the best candidate, and why it is."""
    if limits.eta is not None:
        d = {name: limits.reference.words.distance(c.run.machine) for name, c in candidates.items()}
        nearest = min(d, key=d.__getitem__)
        if d[nearest] >= limits.eta:
            missed = f"d is {d[nearest]:.3g} before any merge, and eta is {limits.eta:g}"
            candidates[nearest].run.stop_reason = missed
            return nearest, "it comes nearest to the data"
        candidates = {name: each for name, each in candidates.items() if d[name] < limits.eta}
        if limits.max_states is None:
            fewest = min(candidates, key=lambda name: candidates[name].loss.n_states)
            return fewest, "it has the fewest states within eta"
    budget = None if limits.max_states is None else n
    good = {
        name: each
        for name, each in candidates.items()
        if not any(_outpredicts(other.loss, each.loss, budget) for other in candidates.values())
    }
    chosen = next(iter(good))
    for name, each in good.items():
        if _shorter(each.bits, each.run.machine, good[chosen].bits, good[chosen].run.machine):
            chosen = name
    if len(good) > 1:
        return chosen, "its description is the shortest"
    if len(candidates) > 1:
        return chosen, "it is expected to predict clearly best"
    return chosen, "no other machine came near it"


def _shorter(bits: float, machine: Machine, other_bits: float, other: Machine) -> bool:
    """Two machines of one size may be the same machine, and then the other one stays."""
    return bits + (_TIE if machine.n_states == other.n_states else 0) < other_bits


def _causal(symbols: Symbols, quick: Machine, max_depth: int | None) -> futures.Found | None:
    """The causal machine, if it is shorter than the tree. A stream is first tried on a sample."""
    states = max(2 * quick.n_states, _PROBED_STATES)
    if not symbols.traces and len(symbols) > _PROBED:
        sample = subsample(symbols, _PROBED)
        rival = tree.record(tree.first_tree(sample, max_depth)).machine
        bounds = futures.Bounds(max(quick.n_states // 8, _PROBED_STATES), _PROBED_EFFORT * _PROBED)
        probe = _if_shorter(futures.find(sample, quick, bounds), rival, sample)
        if probe is None:
            return None
        return _if_shorter(futures.find(symbols, probe.machine, futures.Bounds()), quick, symbols)
    effort = _PROBED_EFFORT * min(max(len(symbols), _PROBED), futures.SEARCHED)
    bounds = futures.Bounds(min(states, futures.MOST_STATES), effort)
    return _if_shorter(futures.find(symbols, quick, bounds), quick, symbols)


def _if_shorter(found: futures.Found | None, rival: Machine, data: Symbols) -> futures.Found | None:
    bits = description_length(rival, data.n_present())
    return found if found is not None and _shorter(*found, bits, rival) else None


def _beyond_the_tree(found: futures.Found, quick: Machine, n: int) -> bool:
    """Whether the data is long, and merging could not make the tree as short as this machine."""
    likelihood = quick.entropy_rate * n
    hope = likelihood + _KEPT_BY_MERGING * (description_length(quick, n) - likelihood)
    return n > _PROBED and found.bits < hope
