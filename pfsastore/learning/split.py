"""`ps.split`: split one state of any model by the symbol before its context."""

from typing import Any

import numpy as np

from pfsastore import limits
from pfsastore.arrays import Ints
from pfsastore.automaton.machine import Context, Machine
from pfsastore.data.alphabet import spell
from pfsastore.data.symbols import Symbols
from pfsastore.data.words import Words, count_words
from pfsastore.errors import DataError, OptionError
from pfsastore.learning.contexts.context_tree import apportion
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
    if machine.counts is None:
        return False
    in_data = np.bincount(words.rows[:, 0], words.counts, len(machine.alphabet))
    return bool((machine.counts.sum(axis=0) <= in_data).all())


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
        sources = np.flatnonzero((machine.delta == machine.row(state)).any(axis=1)).tolist()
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


def _children(words: Words, context: Context, counts: Ints) -> tuple[Ints, Ints]:
    """The symbols seen before a context, and the state's counts shared among them."""
    depth = len(context)
    chosen = (words.rows[:, 1 : depth + 1] == context[::-1]).all(axis=1) & (
        words.rows[:, depth + 1] >= 0
    )
    if not chosen.any():
        raise DataError("The data shows no symbol before this state's context.", "Give more data.")
    older, which = np.unique(words.rows[chosen, depth + 1], return_inverse=True)
    seen = np.zeros((len(older), len(counts)), np.int64)
    np.add.at(seen, (which, words.rows[chosen, 0]), words.counts[chosen])
    # The model may have skipped a few symbols that count here, or counted some that do not.
    seen[seen.sum(axis=1).argmax(), ~seen.any(axis=0)] = 1
    shared = apportion(counts, seen)
    return older[shared.any(axis=1)], shared[shared.any(axis=1)]


def _finer(
    machine: Machine, row: int, context: Context, words: Words, next_id: int
) -> tuple[Machine, tuple[int, ...]]:
    assert machine.counts is not None
    older, shared = _children(words, context, machine.counts[row])
    others = [other for other in range(machine.n_states) if other != row]
    new = [(symbol, *context) for symbol in older.tolist()]
    contexts = [machine.contexts[other] for other in others] + new
    counts = np.concatenate([machine.counts[others], shared])
    delta = np.where(counts > 0, machine.delta[others + [row] * len(new)], -1)
    place = {word: len(others) + i for i, word in enumerate(new)}
    heaviest = len(others) + int(shared.sum(axis=1).argmax())
    into = np.argwhere(delta == row).tolist()
    delta -= delta > row
    for source, symbol in into:
        word = (*(contexts[source] or ()), symbol)[-len(context) - 1 :]
        delta[source, symbol] = place.get(word, heaviest)
    ids = tuple(range(next_id, next_id + len(new)))
    finer = Machine.from_counts(
        machine.alphabet,
        delta,
        counts,
        state_ids=[machine.state_ids[other] for other in others] + list(ids),
        labels=[machine.stored_labels[other] for other in others] + spell(new, machine.alphabet),
        contexts=contexts,
    )
    return finer, ids
