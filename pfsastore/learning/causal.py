"""`causal`: the epsilon-machine, whose memory may be unbounded."""

from pfsastore.automaton.machine import Machine
from pfsastore.data.symbols import Symbols
from pfsastore.learning import futures, tree
from pfsastore.learning.contexts import ContextTree
from pfsastore.learning.description import description_length
from pfsastore.learning.futures import Found, head
from pfsastore.learning.least_loss import merge_least_loss
from pfsastore.learning.merging import Yardstick
from pfsastore.learning.retracing import retrace, with_paths
from pfsastore.lineage.recorder import Recorder

SEARCHED = 2_000_000
"""The structure is found on this many symbols from the start, and then counted on all."""
_MOST_STATES = 256
_MOST_TRACE_CELLS = 1 << 22
_MOST_TRACE_STATES = 2048
_TRIES = 4


def learn(symbols: Symbols, *, max_depth: int | None = None) -> Recorder:
    """Tell states apart by their futures, and keep those that the process returns to.

    A process of finite memory with very many states is found by merging its contexts instead.
    """
    yardstick, contexts = Yardstick.of_data(symbols), tree.first_tree(symbols, max_depth)
    by_contexts = tree.record(contexts)
    if symbols.traces:
        recorder = of_traces(symbols, yardstick)
    else:
        found = of_stream(symbols, by_contexts.machine, _TRIES)
        recorder = None if found is None else retrace(found.machine, contexts, symbols, yardstick)
    if recorder is None or _bits(recorder, symbols) > _bits(by_contexts, symbols):
        recorder = deepest_run(by_contexts, contexts, symbols, max_depth)
        merge_least_loss(recorder, yardstick)
        lasting = futures.recurrent(recorder.machine)
        if lasting.n_states < recorder.machine.n_states:
            recorder.prune(lasting, "the process never returns to these states")
            recorder.details["skipped"] = symbols.n_present() - int(lasting.flows.sum())
    return recorder


def _bits(recorder: Recorder, symbols: Symbols) -> float:
    return description_length(recorder.machine, len(symbols))


def deepest_run(
    recorder: Recorder, contexts: ContextTree, symbols: Symbols, max_depth: int | None
) -> Recorder:
    """The run of the first tree, or of a deeper one where depth is free and the data asks."""
    deeper = tree.deepened(contexts, symbols) if max_depth is None else contexts
    return recorder if deeper is contexts else tree.record(deeper)


def of_stream(symbols: Symbols, guide: Machine, tries: int) -> Found | None:
    part = head(symbols, SEARCHED)
    found = futures.search(part, guide, _MOST_STATES, tries)
    if found is None or len(part) == len(symbols):
        return found
    return futures.settled(found.machine, symbols)


def of_traces(symbols: Symbols, yardstick: Yardstick) -> Recorder | None:
    """The folded prefix tree, and the merges that pay after it."""
    part = head(symbols, SEARCHED)
    most = min(_MOST_TRACE_STATES, _MOST_TRACE_CELLS // len(symbols.alphabet))
    machine = futures.folded(part, part.starts, most)
    if machine is not None and len(part) < len(symbols):
        machine = futures.counted(machine, symbols)
    if machine is None:
        return None
    recorder = Recorder(with_paths(machine), "the prefix tree, folded where futures agree")
    recorder.details["skipped"] = symbols.n_present() - int(machine.flows.sum())
    merge_least_loss(recorder, yardstick)
    return recorder
