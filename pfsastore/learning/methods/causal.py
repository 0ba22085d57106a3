"""`causal`: the epsilon-machine, whose memory may be unbounded."""

from pfsastore.data.symbols import Symbols
from pfsastore.learning.description import description_length
from pfsastore.learning.epsilon import futures, refinement
from pfsastore.learning.merge.least_loss import merge_least_loss
from pfsastore.learning.merge.merger import Reference
from pfsastore.learning.methods import tree
from pfsastore.lineage.recorder import Recorder


def learn(symbols: Symbols, *, max_depth: int | None = None) -> Recorder:
    """Tell states apart by their futures, and keep those that the process returns to.

    A process of finite memory with very many states is found by merging its contexts instead.
    """
    reference, contexts = Reference(symbols), tree.first_tree(symbols, max_depth)
    run = tree.record(contexts)
    found = futures.find(symbols, run.machine, futures.Bounds())
    if found is not None and found.bits <= description_length(run.machine, symbols.n_present()):
        return refinement.record(found.machine, symbols, reference)
    if (deeper := tree.deepened(contexts, symbols, max_depth)) is not contexts:
        run = tree.record(deeper)
    merge_least_loss(run, reference)
    return run
