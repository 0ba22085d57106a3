"""`fixed`: a state for every observed word of one length."""

from pfsastore import limits
from pfsastore.data.symbols import Symbols
from pfsastore.data.words import count_words
from pfsastore.errors import DataError
from pfsastore.learning.contexts.context_tree import ContextTree, with_whole_past
from pfsastore.lineage.recorder import Recorder


def learn(symbols: Symbols, *, depth: int = 1) -> Recorder:
    """The Markov chain of order `depth`. The first `depth` symbols of a stream are only a past."""
    words = count_words(symbols, depth + 1)
    usable = with_whole_past(words, symbols)
    if not len(usable.counts):
        raise DataError(
            f"No stretch of the data is longer than the depth of {depth}.",
            "Use a smaller depth, or more data.",
        )
    n_symbols = len(symbols.alphabet)
    limits.check_machine_size(len(usable.counts) // n_symbols, n_symbols)
    tree = ContextTree(usable, symbols)
    tree.grow(prune=False)
    recorder = Recorder(tree.chain(), f"every observed word of length {depth}")
    recorder.details["skipped"] = int(words.counts.sum()) - tree.total
    recorder.stop_reason = "a chain of fixed depth takes no steps"
    return recorder
