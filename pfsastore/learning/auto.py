"""`auto`: the smallest machine that predicts as well as the data allows."""

from typing import Any

from pfsastore.automaton.machine import Machine
from pfsastore.data.symbols import Symbols
from pfsastore.errors import OptionError
from pfsastore.learning import causal, futures, tree
from pfsastore.learning.contexts import ContextTree
from pfsastore.learning.description import description_length
from pfsastore.learning.least_loss import merge_least_loss
from pfsastore.learning.merging import Yardstick
from pfsastore.learning.retracing import retrace
from pfsastore.lineage.recorder import Recorder

_PROBED = 150_000
_PROBED_STATES = 64
_KEPT_BY_MERGING = 1 / 8  # a hopeful guess at how much of a tree's own cost outlasts merging
_MARGIN = 2.0  # bits; a tie goes to the tree, whose states are words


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
    runs = {}
    if by_futures := _causal(symbols, contexts, quick.machine, yardstick):
        runs["causal"] = by_futures
    fits = by_futures and eta is None and by_futures.machine.n_states <= (max_states or 1 << 62)
    if by_futures and fits and _plainly_better(by_futures.machine, quick.machine, symbols):
        why = "it is shorter than merging could make the tree"
    else:
        runs["tree"] = causal.deepest_run(quick, contexts, symbols, max_depth)
        why = (
            "its description is the shorter"
            if by_futures
            else "no smaller causal machine is in sight"
        )
        runs = _within_limits(runs, yardstick, eta, max_states)
    entries = {name: _entry(name, run.machine, symbols) for name, run in runs.items()}
    by_size = (
        eta is not None
        and max_states is None
        and len({e["n_states"] for e in entries.values()}) > 1
    )
    if by_size:
        why = "it has fewer states within eta"

    def cost(name: str) -> Any:
        return (
            entries[name]["n_states"]
            if by_size
            else entries[name]["bits"] - _MARGIN * (name == "tree")
        )

    chosen = min(runs, key=cost)
    recorder = runs[chosen]
    recorder.details.update(compared=compared + list(entries.values()), chosen=chosen, why=why)
    recorder.stop_reason = f"chose {chosen}, since {why}; {recorder.stop_reason}"
    return recorder


def _entry(name: str, machine: Machine, symbols: Symbols) -> dict[str, Any]:
    bits = round(description_length(machine, len(symbols)), 1)
    return {"method": name, "n_states": machine.n_states, "bits": bits}


def _causal(
    symbols: Symbols, contexts: ContextTree, quick: Machine, yardstick: Yardstick
) -> Recorder | None:
    """The causal run, unless the tree is tiny or a probe finds nothing of half its size."""
    if symbols.traces:
        return causal.of_traces(symbols, yardstick) if contexts.max_depth else None
    if quick.n_states <= 2:
        return None
    probed = futures.head(symbols, _PROBED)
    found = futures.search(probed, quick, min(2 * quick.n_states, _PROBED_STATES), tries=2)
    if found is not None and len(probed) < len(symbols):
        if 2 * found.machine.n_states > quick.n_states:
            return None
        found = causal.of_stream(symbols, found.machine, tries=1)
    if found is None or found.bits > description_length(quick, len(symbols)):
        return None
    return retrace(found.machine, contexts, symbols, yardstick)


def _plainly_better(machine: Machine, quick: Machine, symbols: Symbols) -> bool:
    likelihood = quick.entropy_rate * len(symbols)
    hope = likelihood + _KEPT_BY_MERGING * (description_length(quick, len(symbols)) - likelihood)
    return len(symbols) > _PROBED and description_length(machine, len(symbols)) < hope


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
    close = {
        n: r
        for n, r in met.items()
        if eta is not None and yardstick.words.distance(r.machine) < eta
    }
    return close or met
