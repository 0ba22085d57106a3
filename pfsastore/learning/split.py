"""`ps.split`: split one state of any model by the symbol before its context."""

from typing import Any, cast

import numpy as np

from pfsastore import limits
from pfsastore.arrays import Ints
from pfsastore.automaton.machine import Context, Edges, Machine
from pfsastore.data.alphabet import spell
from pfsastore.data.symbols import Symbols
from pfsastore.data.words import Words, count_words
from pfsastore.errors import DataError, OptionError
from pfsastore.learning.continuation import Evidence, begin, finish
from pfsastore.learning.learn import calibrated
from pfsastore.learning.recounting import count_on, living, restricted
from pfsastore.lineage.recorder import Recorder
from pfsastore.lineage.run import Run
from pfsastore.model.model import as_model


def split(model: Any, state: int | str, data: Any) -> Run:
    """Split a `state` of `model`, given by id or label, after the splits that this forces.

    The state must be a single context. If `data` is not what the model was counted on, the model
    is first counted on it afresh.
    """
    model = as_model(model)
    row = model.machine.row(state)
    state, context = model.machine.state_ids[row], _context(model.machine, row)
    limits.whole("The depth", len(context) + 1, 0, limits.MAX_DEPTH)
    evidence = Evidence.of(model, data)
    symbols = evidence.symbols.recoded(model.machine.alphabet)
    recorder = begin(model)
    words = count_words(symbols, len(context) + 2)
    made = model.provenance  # one of format 1 may name data that it was only measured against
    own = {made.data_digest} - {piece.digest for piece in made.measured}
    differs = evidence.digest not in own or not _fits(model.machine, words)
    if differs:
        _recount(recorder, symbols, state)
    _split(recorder, words, state, None)
    recorder.stop_reason = "the split that was asked for is done"
    run = finish(recorder, model, "split", evidence, {"state": state})
    return (
        recorder.run(calibrated(run.model, evidence.dataset, symbols), run.base) if differs else run
    )


def _context(machine: Machine, row: int, forced_by: int | None = None) -> Context:
    context = machine.contexts[row]
    name = f"state {machine.state_ids[row]} ({machine.labels[row]})"
    if context is None:
        need = "Cannot split" if forced_by is None else f"State {forced_by} needs a split of"
        raise OptionError(
            f"{need} {name}, which is not a single context.",
            "Split a version from before the state was merged.",
        )
    if machine.traces and context[:1] == (len(machine.alphabet) - 1,):
        raise OptionError(f"Cannot split {name}: it reaches back to the start.", "Choose another.")
    return context


def _fits(machine: Machine, words: Words) -> bool:
    """Whether the counts could be those of this data: an update, for one, leaves more."""
    _, codes, _, _, counts = machine.edges
    if counts is None:
        return False
    in_data = np.bincount(words.rows[:, 0], words.counts, len(machine.alphabet))
    return bool((np.bincount(codes, counts, len(in_data)) <= in_data).all())


def _recount(recorder: Recorder, symbols: Symbols, state: int) -> None:
    machine = recorder.machine
    delta, counts = count_on(machine, symbols)
    alive, counts = living(delta, counts)
    if not alive[machine.row(state)]:
        raise DataError(f"The data does not pass through state {state}.", "Give more data.")
    recounted = restricted(machine, alive, delta, counts)
    if not alive.all():
        # Until the recount, a state keeps its old counts, or the new ones if the old all led away.
        old = np.where(alive[machine.delta] & (machine.delta >= 0), np.ceil(machine.flows), 0)
        old = np.where(old.any(axis=1, keepdims=True) & (not machine.traces), old, counts)
        recorder.prune(restricted(machine, alive, delta, old), "the data never visits these states")
    recorder.recount(recounted, "the data differs from the model's", added=int(counts.sum()))


def _split(recorder: Recorder, words: Words, state: int, forced_by: int | None) -> None:
    context = _context(recorder.machine, recorder.machine.row(state), forced_by)
    while True:  # a state that leads here must remember enough to tell the new states apart
        machine = recorder.machine
        sources = machine.edges.sources[machine.edges.targets == machine.row(state)].tolist()
        vague = [row for row in sources if _is_vague(machine, row, context)]
        if not vague:
            break
        _split(recorder, words, machine.state_ids[vague[0]], state)
    finer, ids = _finer(machine, machine.row(state), context, words, recorder.next_id)
    gain = max(machine.entropy_rate - finer.entropy_rate, 0.0)
    if forced_by is None:
        reason, facts = f"named by the user; gains {gain:.3g} bits a symbol", {}
    else:
        reason, facts = f"forced by the split of state {forced_by}", {"forced_by": forced_by}
    recorder.split(finer, {state: ids}, reason, **facts, gain=gain)


def _is_vague(machine: Machine, source: int, context: Context) -> bool:
    """Whether a state that leads to a context does not know the symbol before that context."""
    own = machine.contexts[source]
    if own is None:
        return bool(context)
    # A context that is no suffix leads here only in place of one that ends the data.
    return len(own) < len(context) and own == context[len(context) - 1 - len(own) : -1]


def _children(words: Words, context: Context, own: Edges) -> tuple[Ints, Edges]:
    """The symbols seen before a context, and the state's edges shared among those by place."""
    depth, amounts = len(context), own.counts
    assert amounts is not None
    chosen = (words.rows[:, 1 : depth + 1] == context[::-1]).all(axis=1) & (
        words.rows[:, depth + 1] >= 0
    )
    if not chosen.any():
        raise DataError("The data shows no symbol before this state's context.", "Give more data.")
    (codes, before), times = words.rows[chosen][:, [0, depth + 1]].T, words.counts[chosen]
    # The model may have skipped a few symbols that count here, or counted some that do not.
    unseen, known = np.setdiff1d(own.codes, codes), np.isin(codes, own.codes)
    before = np.append(before[known], np.full(len(unseen), np.bincount(before, times).argmax()))
    edges = own.codes.searchsorted(np.append(codes[known], unseen))
    keys, cell = np.unique(edges * limits.MAX_SYMBOLS + before, return_inverse=True)
    seen = np.bincount(cell, np.append(times[known], np.ones(len(unseen))))
    edges, before = np.divmod(keys, limits.MAX_SYMBOLS)
    # Each count is shared in whole numbers, by rounding its running share.
    totals, earlier = np.bincount(edges, seen), np.cumsum(amounts) - amounts
    running = seen.cumsum() - (totals.cumsum() - totals)[edges]
    reached = np.rint(running / totals[edges] * amounts[edges]).astype(np.int64) + earlier[edges]
    counts = np.diff(reached, prepend=0)
    older, places = np.unique(before[counts > 0], return_inverse=True)
    return older, own.take(edges[counts > 0])._replace(sources=places, counts=counts[counts > 0])


def _finer(
    machine: Machine, row: int, context: Context, words: Words, next_id: int
) -> tuple[Machine, tuple[int, ...]]:
    edges = machine.edges.possible()
    older, shared = _children(words, context, edges.take(edges.sources == row))
    others = [other for other in range(machine.n_states) if other != row]
    new = [(symbol, *context) for symbol in older.tolist()]
    contexts = [machine.contexts[other] for other in others] + new
    place = {word: len(others) + i for i, word in enumerate(new)}
    heaviest = len(others) + int(np.bincount(shared.sources, shared.counts).argmax())
    kept = edges.take(edges.sources != row)
    kept = kept._replace(sources=kept.sources - (kept.sources > row))
    both = zip(kept, shared._replace(sources=shared.sources + len(others)), strict=True)
    sources, codes, targets, _, counts = (np.append(*cast(Any, pair)) for pair in both)
    into = np.flatnonzero(targets == row).tolist()
    targets -= targets > row
    for edge in into:
        word = (*(contexts[sources[edge]] or ()), codes.item(edge))[-len(context) - 1 :]
        targets[edge] = place.get(word, heaviest)
    ids = tuple(range(next_id, next_id + len(new)))
    finer = Machine.of_edges(
        machine.alphabet,
        Edges.counted(sources, codes, targets, counts).in_order(),
        state_ids=[machine.state_ids[other] for other in others] + list(ids),
        labels=[machine.stored_labels[other] for other in others] + spell(new, machine.alphabet),
        contexts=contexts,
    )
    return finer, ids
