"""`dwell`: Wormald's transient chain, whose state is a symbol and the time spent in it."""

from pfsastore.data.symbols import Symbols
from pfsastore.learning.dwell.stay_machine import learn_stays
from pfsastore.lineage.recorder import Recorder


def learn(symbols: Symbols, *, max_stay: int = 10_000) -> Recorder:
    """The few longest stays of each symbol, and all past `max_stay`, share one last state."""
    return learn_stays(symbols, max_stay, memory=0, min_count=1)
