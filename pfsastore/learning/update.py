"""`ps.update`: add new data to a model's counts."""

from typing import Any

import numpy as np

from pfsastore.automaton.filtering import Walker
from pfsastore.automaton.machine import Machine
from pfsastore.data.alphabet import Alphabet, in_order
from pfsastore.data.intake import as_dataset
from pfsastore.data.symbols import Symbols
from pfsastore.errors import OptionError
from pfsastore.learning.bank import extended
from pfsastore.learning.continuation import Evidence, begin, finish
from pfsastore.learning.new_classes import NewStates, with_new_classes
from pfsastore.learning.recounting import restricted, updated
from pfsastore.lineage.run import Run
from pfsastore.model.encoding import dataset_for
from pfsastore.model.model import Model, as_model

_SETTLED = 1024  # symbols after which the state no longer depends on where they began
_CONVINCING = 10  # bits; unrelated pieces reach it once in 2^10 series of updates (Wald)
_MOST_EVIDENCE = 16  # bits, so that one piece which cannot follow the last is still told apart


def update(model: Any, data: Any, *, new_classes: bool = False) -> Run:
    """Add the counts of new `data` to a `model`, as one `recount` step.

    The old data is not needed. The states stay. New transitions are added, and new symbols widen
    the alphabet. With `new_classes`, a mixture of windows gains classes for those that fit none
    of its own, and a `split` step gives each a state. All other windows keep their symbols.
    """
    model = old = as_model(model)
    if new_classes:
        data = as_dataset(data)  # it is read twice, and may be an iterator
        model = with_new_classes(old, dataset_for(old, data))
    evidence = Evidence.of(model, data)
    if model.machine.edges.counts is None:
        raise OptionError(
            "The model has probabilities but no counts, so data cannot be added to it.",
            "Learn it from data, or build it with Machine.from_counts.",
        )
    machine = _widened(model.machine, evidence.symbols.alphabet)
    symbols = evidence.symbols.recoded(machine.alphabet)
    start, seam = _seam(model, evidence.symbols.recoded(model.machine.alphabet))
    grown = None
    if model.symbolizer != old.symbolizer:
        codes = [code for code, s in enumerate(machine.alphabet) if s not in old.machine.alphabet]
        grown, seam = NewStates(machine, symbols, codes), None
        every, counts = np.ones(machine.n_states, bool), machine.flows.astype(np.int64)
        after = restricted(machine, every, grown.delta, counts + grown.counts)
    else:
        after = updated(machine, symbols, start)
    added = int(after.edge_flows.sum() - machine.edge_flows.sum())
    new = len(after.edges.codes) - len(machine.edges.codes)
    recorder = begin(model, machine)
    recorder.recount(
        after,
        f"adds {added:,} symbols" + (f" and {new:,} new transitions" if new else ""),
        added=added,
        new_transitions=new,
    )
    if grown:
        grown.split(recorder)
    recorder.details["skipped"] = symbols.n_present() - added
    if seam:
        recorder.details["seam"] = seam
    recorder.stop_reason = "the new data is counted"
    arguments = {"new_classes": True} if new_classes else {}
    grown_from = old.symbolizer.n_symbols if grown and old.symbolizer else None
    run = finish(recorder, model, "update", evidence, arguments, grown_from=grown_from)
    return recorder.run(extended(run.model, evidence.dataset, symbols), run.base)


def _seam(model: Model, symbols: Symbols) -> tuple[int | None, dict[str, Any] | None]:
    """The row in which the data starts if it carries on from the last update, and a note of its
    own end for the next one.

    Updates may be consecutive pieces of one stream, or unrelated. A sequential likelihood ratio
    test tells which: its `evidence` is the bits saved so far by starting where the last one ended.
    """
    machine, last = model.machine, model.provenance.details.get("seam")
    if machine.traces or len(symbols.starts) > 1:
        return None, None
    walker, start, evidence = Walker(model.tables), None, 0.0
    bits = walker.feed(symbols.codes[:_SETTLED]).bits
    if last and last["state"] in machine.state_ids:
        row = machine.row(last["state"])
        walker = Walker(model.tables._replace(start=row))
        saved = np.nansum(bits - walker.feed(symbols.codes[:_SETTLED]).bits)
        evidence = round(last["evidence"] + float(saved), 3)
        start = row if evidence > _CONVINCING else None
    if len(symbols) > _SETTLED:
        walker = Walker(model.tables)
        walker.feed(symbols.codes[-_SETTLED:])
    end = machine.state_ids[int(walker.belief.argmax())]
    return start, {"state": end, "evidence": min(max(evidence, -_MOST_EVIDENCE), _MOST_EVIDENCE)}


def _widened(machine: Machine, symbols: Alphabet) -> Machine:
    others = set(symbols) - set(machine.alphabet)
    if not others:
        return machine
    alphabet = in_order([*machine.alphabet, *others])
    place = {symbol: code for code, symbol in enumerate(alphabet)}
    codes = [place[symbol] for symbol in machine.alphabet]
    edges = machine.edges._replace(codes=np.array(codes)[machine.edges.codes]).in_order()
    contexts = [word and tuple(codes[code] for code in word) for word in machine.contexts]
    return Machine.of_edges(alphabet, edges, machine.state_ids, machine.stored_labels, contexts)
