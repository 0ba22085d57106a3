"""`causal`: the epsilon-machine, whose memory may be unbounded."""

from pfsastore.data.symbols import Symbols
from pfsastore.learning.contexts.context_tree import ContextTree
from pfsastore.learning.description import description_length
from pfsastore.learning.epsilon import futures
from pfsastore.learning.epsilon.retracing import retrace
from pfsastore.learning.merge.least_loss import merge_least_loss
from pfsastore.learning.merge.merger import Yardstick
from pfsastore.learning.methods import tree
from pfsastore.lineage.recorder import Recorder


def learn(symbols: Symbols, *, max_depth: int | None = None) -> Recorder:
    """Tell states apart by their futures, and keep those that the process returns to.

    A process of finite memory with very many states is found by merging its contexts instead.
    """
    yardstick, contexts = Yardstick.of_data(symbols), tree.first_tree(symbols, max_depth)
    recorder = tree.record(contexts)
    found = futures.find(symbols, recorder.machine)
    if found is not None and found.bits <= description_length(recorder.machine, len(symbols)):
        return retrace(found.machine, contexts, symbols, yardstick)
    recorder = deepest_run(recorder, contexts, symbols, max_depth)
    merge_least_loss(recorder, yardstick)
    lasting = futures.recurrent(recorder.machine, symbols)
    if lasting.n_states < recorder.machine.n_states:
        recorder.prune(lasting, "transient: the process never returns to these states")
        recorder.details["skipped"] = symbols.n_present() - int(lasting.flows.sum())
    return recorder


def deepest_run(
    recorder: Recorder, contexts: ContextTree, symbols: Symbols, max_depth: int | None
) -> Recorder:
    """The run of the first tree, or of a deeper one where depth is free and the data asks."""
    deeper = tree.deepened(contexts, symbols) if max_depth is None else contexts
    return recorder if deeper is contexts else tree.record(deeper)
