"""`ps.update`: add new data to a model's counts."""

from typing import Any

import numpy as np

from pfsastore.automaton.machine import Machine
from pfsastore.data.alphabet import Alphabet, in_order
from pfsastore.errors import OptionError
from pfsastore.learning.bank import extended
from pfsastore.learning.continuation import Evidence, begin, finish
from pfsastore.learning.recounting import count_on, restricted
from pfsastore.lineage.run import Run
from pfsastore.model.model import as_model


def update(model: Any, data: Any) -> Run:
    """Add the counts of new data, as one `recount` step. The old data is not needed.

    The states stay. New transitions are added, and new symbols widen the alphabet.
    """
    model = as_model(model)
    evidence = Evidence.of(model, data)
    if model.machine.counts is None:
        raise OptionError(
            "The model has probabilities but no counts, so data cannot be added to it.",
            "Learn it from data, or build it with Machine.from_counts.",
        )
    machine = _widened(model.machine, evidence.symbols.alphabet)
    assert machine.counts is not None
    symbols = evidence.symbols.recoded(machine.alphabet)
    delta, counts = count_on(machine, symbols, pad=True)
    added, new = int(counts.sum()), int(np.count_nonzero(delta != machine.delta))
    recorder = begin(model, machine)
    recorder.recount(
        restricted(machine, np.ones(machine.n_states, bool), delta, machine.counts + counts),
        f"adds {added:,} symbols" + f" and {new:,} new transitions" * (new > 0),
        added=added,
        new_transitions=new,
    )
    recorder.details["skipped"] = symbols.n_present() - added
    recorder.stop_reason = "the new data is counted"
    run = finish(recorder, model, "update", evidence)
    return recorder.run(extended(run.model, evidence.dataset, symbols), run.base)


def _widened(machine: Machine, symbols: Alphabet) -> Machine:
    others = set(symbols) - set(machine.alphabet)
    if not others:
        return machine
    alphabet = in_order([*machine.alphabet, *others])
    place = {symbol: code for code, symbol in enumerate(alphabet)}
    codes = [place[symbol] for symbol in machine.alphabet]
    delta = np.full((machine.n_states, len(alphabet)), -1)
    counts = np.zeros_like(delta)
    delta[:, codes], counts[:, codes] = machine.delta, machine.counts
    return Machine.from_counts(
        alphabet,
        delta,
        counts,
        state_ids=machine.state_ids,
        labels=machine.stored_labels,
        contexts=[word and tuple(codes[code] for code in word) for word in machine.contexts],
    )
