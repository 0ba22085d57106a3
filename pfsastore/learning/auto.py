"""`auto`: the smallest machine that predicts as well as the data allows."""

from pfsastore.data.symbols import Symbols
from pfsastore.learning import tree
from pfsastore.learning.least_loss import merge_least_loss
from pfsastore.learning.merging import Yardstick
from pfsastore.lineage.recorder import Recorder


def learn(
    symbols: Symbols,
    *,
    max_states: int | None = None,
    max_depth: int | None = None,
    eta: float | None = None,
) -> Recorder:
    recorder = tree.learn(symbols, max_depth=max_depth)
    merge_least_loss(recorder, Yardstick.of_data(symbols), eta=eta, max_states=max_states)
    return recorder
