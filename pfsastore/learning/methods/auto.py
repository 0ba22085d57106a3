"""`auto`: the smallest machine that predicts as well as the data allows."""

from typing import Any

import numpy as np

from pfsastore.automaton.depth import depth
from pfsastore.automaton.filtering import Tables
from pfsastore.automaton.machine import Machine, row_entropies
from pfsastore.data.symbols import Symbols
from pfsastore.errors import OptionError
from pfsastore.learning.contexts.context_tree import FEW, ContextTree
from pfsastore.learning.contexts.splitting import Splitter
from pfsastore.learning.description import description_length, expected_loss, rows_bits
from pfsastore.learning.epsilon import futures
from pfsastore.learning.epsilon.retracing import retrace
from pfsastore.learning.merge.least_loss import merge_least_loss
from pfsastore.learning.merge.merger import Yardstick
from pfsastore.learning.methods import causal, tree
from pfsastore.lineage.recorder import Recorder
from pfsastore.model.scoring import log_loss

_PROBED = 150_000
_PROBED_STATES = 64
_SMALL_TREE = 400
_KEPT_BY_MERGING = 1 / 8  # a hopeful guess at how much of a tree's own cost outlasts merging
_CLEARLY = 0.01
_SHORT_MEMORY = 2
_MARGIN = 24.0  # bits by which a longer memory must win, since one odd symbol misleads it longer


def learn(
    symbols: Symbols,
    *,
    max_states: int | None = None,
    max_depth: int | None = None,
    eta: float | None = None,
) -> Recorder:
    """The shorter description of two: the merged `tree`, and the `causal` machine.

    A quick tree and a probe of the data's start show when one of them is plainly enough.
    """
    yardstick, contexts = Yardstick.of_data(symbols), tree.first_tree(symbols, max_depth)
    quick = tree.record(contexts)
    compared = [_entry("tree before merging", quick.machine, symbols)]
    rival = _causal(symbols, contexts, quick.machine, yardstick)
    runs = {} if rival is None else {"causal": rival}
    if (
        rival is not None
        and eta is None
        and (max_states is None or rival.machine.n_states <= max_states)
        and _plainly_better(rival.machine, quick.machine, symbols)
    ):
        chosen, why = "causal", "it is shorter than merging could make the tree"
    else:
        grown = causal.deepest_run(quick, contexts, symbols, max_depth)
        runs = {"tree": _or_pooled(grown, contexts), **runs}
        runs = _within_limits(runs, yardstick, eta, max_states)
        chosen, why = _choose(runs, symbols, by_size=eta is not None and max_states is None)
        why = "no causal machine much smaller than it is in sight" if rival is None else why
    compared += [_entry(name, run.machine, symbols) for name, run in runs.items()]
    recorder = runs[chosen]
    recorder.details.update(compared=compared, chosen=chosen, why=why)
    recorder.stop_reason = f"chose {chosen}, since {why}; {recorder.stop_reason}"
    return recorder


def _entry(name: str, machine: Machine, symbols: Symbols) -> dict[str, Any]:
    bits = round(description_length(machine, len(symbols)), 1)
    return {"method": name, "n_states": machine.n_states, "bits": bits}


def _causal(
    symbols: Symbols, contexts: ContextTree, quick: Machine, yardstick: Yardstick
) -> Recorder | None:
    """The causal run, unless the tree is tiny or a probe of the start finds nothing promising."""
    if quick.n_states <= 2 and not (symbols.traces and contexts.max_depth):
        return None
    probed = futures.head(symbols, _PROBED)
    if symbols.traces:
        found = futures.find(symbols, quick, max(2 * quick.n_states, _PROBED_STATES))
    else:
        most = max(min(2 * quick.n_states, _PROBED_STATES), quick.n_states // 8)
        found = futures.find(probed, quick, most)
        if found is not None and len(probed) < len(symbols):
            promising = _promising(found.machine, quick)
            found = futures.find(symbols, found.machine) if promising else None
    if found is None or found.bits > description_length(quick, len(symbols)):
        return None
    if found.machine.flows.sum() < (1 - FEW) * len(symbols):
        # The description is silent on the symbols that come before the state is known.
        losses = [log_loss(Tables.of(machine), probed) for machine in (found.machine, quick)]
        if losses[0] > losses[1] * (1 + FEW):
            return None
    return retrace(found.machine, contexts, symbols, yardstick)


def _promising(probe: Machine, quick: Machine) -> bool:
    """Whether a machine has at most half the tree's states, and most of what its memory gains."""
    plain = row_entropies(quick.flows.sum(axis=0)[None])[0] / quick.flows.sum()
    behind = probe.entropy_rate - quick.entropy_rate
    close = behind <= (plain - quick.entropy_rate) / 4 + _CLEARLY * plain
    return bool(close) and 2 * probe.n_states <= quick.n_states


def _or_pooled(grown: Recorder, contexts: ContextTree) -> Recorder:
    """The tree, or if it has one state, the chain of order 1 where merging makes that shorter.

    A split gives every symbol a state. With many symbols the rare ones cost more than the common
    ones gain, although merging would pool them.
    """
    if grown.machine.n_states > 1 or not contexts.children(0):
        return grown
    splitter = Splitter(contexts, split_root=False)
    splitter.split(0, "pays once the rare symbols' states are pooled", {"gain": contexts.gain(0)})
    chain = splitter.recorder("one state, with no memory", contexts.total)
    plain = -np.log2(np.maximum(grown.machine.morph[0], 1e-300))
    own = rows_bits(chain.machine)
    if np.maximum(chain.machine.flows @ plain - own, 0).sum() < _MARGIN:
        return grown
    pooled = Recorder(chain.machine, "")  # only a trial: the run's own merges must obey its limits
    merge_least_loss(pooled, None)
    bits = rows_bits(pooled.machine).sum() + len(pooled.steps)
    return chain if bits < rows_bits(grown.machine).sum() else grown


def _plainly_better(machine: Machine, quick: Machine, symbols: Symbols) -> bool:
    if len(symbols) <= _PROBED and quick.n_states <= _SMALL_TREE:
        return False  # finishing the tree costs little, and a deeper one may yet win
    likelihood = quick.entropy_rate * len(symbols)
    hope = likelihood + _KEPT_BY_MERGING * (description_length(quick, len(symbols)) - likelihood)
    return description_length(machine, len(symbols)) + _MARGIN < hope


def _within_limits(
    runs: dict[str, Recorder], yardstick: Yardstick, eta: float | None, max_states: int | None
) -> dict[str, Recorder]:
    """Merge each run, and keep those that meet the limits."""
    met, refusal = {}, None
    for name, recorder in runs.items():
        try:
            merge_least_loss(recorder, yardstick, eta=eta, max_states=max_states)
        except OptionError as error:
            refusal = error
        else:
            met[name] = recorder
    if refusal is not None and not met:
        raise refusal
    if eta is None:
        return met
    distances = {name: yardstick.words.distance(run.machine) for name, run in met.items()}
    nearest = min(distances, key=distances.__getitem__)
    if distances[nearest] >= eta:
        missed = f"d is {distances[nearest]:.3g} before any merge, and eta is {eta:g}"
        met[nearest].stop_reason = missed
    return {name: run for name, run in met.items() if distances[name] < eta or name == nearest}


def _choose(runs: dict[str, Recorder], symbols: Symbols, by_size: bool) -> tuple[str, str]:
    if len(runs) == 1:
        return next(iter(runs)), "it does best by the limits"
    merged, rival = runs["tree"].machine, runs["causal"].machine
    if by_size and merged.n_states != rival.n_states:
        return "tree" if merged.n_states < rival.n_states else "causal", "it has fewer states"
    lead = description_length(merged, len(symbols)) - description_length(rival, len(symbols))
    smaller = lead > 0 and rival.n_states < merged.n_states
    plain = smaller and depth(rival.delta, _SHORT_MEMORY) is not None
    if not plain and expected_loss(merged) < expected_loss(rival) * (1 - _CLEARLY):
        return "tree", "it is expected to predict clearly better"
    if plain or lead > _MARGIN:
        return "causal", f"its description is {lead:,.0f} bits shorter"
    if lead > 0:
        return "tree", f"the causal machine's description is only {lead:,.0f} bits shorter"
    return "tree", f"its description is {f'{-lead:,.0f} bits shorter' if lead < -1 else 'as short'}"
