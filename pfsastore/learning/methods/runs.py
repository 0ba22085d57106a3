"""`runs`: `dwell` with memory of the stays before."""

from pfsastore import limits
from pfsastore.data.symbols import Symbols
from pfsastore.learning.dwell.stay_contexts import LEAST_COUNT
from pfsastore.learning.dwell.stay_machine import learn_stays
from pfsastore.lineage.recorder import Recorder

MAX_MEMORY = 32


def learn(
    symbols: Symbols, *, memory: int = 6, min_count: int = 10, max_stay: int = 10_000
) -> Recorder:
    """Remember up to `memory` earlier stays, where that occurs `min_count` times and helps."""
    memory = limits.whole("memory", memory, 0, MAX_MEMORY)
    min_count = limits.whole("min_count", min_count, LEAST_COUNT)
    return learn_stays(symbols, max_stay, memory, min_count)
