"""`jump`: the chain of changes. Its data has had its repeats removed."""

import numpy as np

from pfsastore.data.symbols import Symbols
from pfsastore.errors import DataError
from pfsastore.learning.dwell.stays import Stays
from pfsastore.learning.methods import fixed
from pfsastore.lineage.recorder import Recorder


def learn(symbols: Symbols) -> Recorder:
    """A state for each symbol, with the probability of each other symbol coming next."""
    if not np.any(Stays.of(symbols).closed):
        raise DataError(
            "The symbol never changes, so there are no jumps to count.",
            "Use another method, or a symbolizer that tells more values apart.",
        )
    chain = fixed.learn(symbols, depth=1)
    recorder = Recorder(chain.machine, "a state for each symbol, with repeats removed")
    recorder.details, recorder.stop_reason = chain.details, "a chain of jumps takes no steps"
    return recorder
