"""Undo one step of a history as one new step: a merge by a split, and a split by a merge."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from itertools import chain

import numpy as np

from pfsastore import progress
from pfsastore.arrays import Array, Floats, Ints
from pfsastore.automaton.machine import Machine
from pfsastore.data.dataset import Dataset
from pfsastore.errors import DataError, OptionError, option
from pfsastore.learning.contexts.context_tree import apportion
from pfsastore.learning.continuation import Evidence, begin, finish
from pfsastore.learning.merge.partition import Partition
from pfsastore.learning.recounting import count_on
from pfsastore.learning.revert.replay import Entry, Replay, already_undone
from pfsastore.lineage.genealogy import joined_label
from pfsastore.lineage.recorder import Move, Recorder
from pfsastore.lineage.run import Run
from pfsastore.model.model import Model
from pfsastore.model.provenance import Piece

Supply = Callable[[list[Piece], Model], Mapping[str, Dataset]]
"""Gives those of a model's pieces of data that are at hand, by their digests."""

_NAMED = 8  # versions or pieces that a sentence lists; the facts have all


def revert(head: Model, line: Iterable[Entry], number: int, supply: Supply) -> Run:
    """The run that undoes version `number` at `head`, and keeps the later steps.

    `line` has the versions from the head back to its root, and is read only as far as needed.
    """
    with progress.task("Reverting"):
        entries = _needed(line, number)
        replay, recorder = Replay(entries, head.machine.alphabet), begin(head)
        if next(entry for entry in entries if entry.number == number).step.op == "merge":
            _undo_merge(recorder, replay, number, partial(_shared, head, entries, supply))
        else:
            _undo_split(recorder, replay, number)
        recorder.measure(head.machine)
    recorder.stop_reason = "the revert that was asked for is done"
    return finish(recorder, head, "revert", arguments={"version": number})


def _needed(line: Iterable[Entry], number: int) -> list[Entry]:
    """The versions from `number` on, or from the first that a revert among them undid."""
    entries, first = [], number
    for entry in line:
        if entry.number < first:
            break
        entries.append(entry)
        first = min(first, entry.reverts or first)
        if entry.number == first:
            break
    op = next((entry.step.op for entry in entries if entry.number == number), None)
    if op is None:
        raise OptionError(
            f"Version {number} is not in the log of the head, so the head does not have its step.",
            "Name a version that the log shows, or roll back to the other branch first.",
        )
    if op not in ("merge", "split"):
        raise OptionError(
            f"Version {number} is {'an' if op == 'init' else 'a'} {op}, and only a merge or a "
            "split can be reverted.",
            "To drop data from the counts, roll back to before it and update with the rest.",
        )
    return entries[::-1]


def _listed(items: list[int] | list[Piece]) -> str:
    more = f" and {len(items) - _NAMED:,} more" if len(items) > _NAMED else ""
    return ", ".join(map(str, items[:_NAMED])) + more


def _with_it(op: str, dropped: list[int]) -> str:
    if not dropped:
        return f"every later {op} is kept"
    if len(dropped) == 1:
        return f"the {op} of version {dropped[0]} had to go with it"
    return f"the {op}s of versions {_listed(dropped)} had to go with it"


def _undo_split(recorder: Recorder, replay: Replay, number: int) -> None:
    """Merge all that came of the split's states."""
    machine, descendants = recorder.machine, replay.descendants()
    ids, partition = machine.state_ids, Partition.of(machine)
    row = {state: row for row, state in enumerate(ids)}
    pairs = ((row[each[0]], row[s]) for each in map(sorted, descendants[number]) for s in each)
    partition.merge_all(pairs, "")
    if not partition.merges:
        raise already_undone(number)
    roots, groups = partition.roots().tolist(), dict[int, list[int]]()
    for state, root in zip(ids, roots, strict=True):
        groups.setdefault(root, []).append(state)
    dropped = [
        later
        for later, classes in descendants.items()
        if later > number
        and any(len(each) > 1 and len({roots[row[s]] for s in each}) == 1 for each in classes)
    ]
    first, loss = partition.merges[0], partition.loss / partition.total
    facts = {
        "reverts": number,
        "dropped": dropped,
        "pair": [ids[first.a], ids[first.b]],
        "row_distance": float(np.abs(machine.morph[first.a] - machine.morph[first.b]).sum()),
        "forced": partition.unions - len(partition.merges),
        "loss": loss,
    }
    reason = f"reverts the split of version {number}, and loses {loss:.3g} bits a symbol; "
    classes = enumerate((tuple(g) for g in groups.values() if len(g) > 1), recorder.next_id)
    recorder.merge([Move(dict(classes), reason + _with_it("split", dropped), facts)])


def _undo_merge(
    recorder: Recorder, replay: Replay, number: int, shared: Callable[..., Floats]
) -> None:
    head, division = recorder.machine, replay.without_merge(number)
    groups = {s: replay.members[s] for s in head.state_ids if s not in division.parts}
    parents, n_kept = list(groups), len(groups)
    classes: dict[int | None, tuple[int, ...]] = {}
    for state, parts in division.parts.items():
        first = recorder.next_id + len(groups) - n_kept
        classes[state] = tuple(range(first, first + len(parts)))
        groups.update(zip(classes[state], parts, strict=True))
        parents += [state] * len(parts)
    above = np.searchsorted(head.state_ids, parents)
    delta, flows, held = _tables(head, replay, list(groups.values()), above)
    weights = shared(delta, flows, above)
    labels = [head.stored_labels[row] for row in above[:n_kept]]
    contexts = [head.contexts[row] for row in above[:n_kept]]
    for part in chain.from_iterable(division.parts.values()):
        own = sorted((replay.states[fine] for fine in part), key=lambda state: -state.visits)
        labels.append(joined_label(s.label for s in own) if len(own) > 1 else own[0].label)
        contexts.append(None if len(own) > 1 else own[0].context)
    morph = weights / weights.sum(axis=1, keepdims=True)
    morph[:n_kept] = head.morph[above[:n_kept]]
    finer = Machine(
        head.alphabet,
        np.where((weights > 0) | held, delta, -1),
        morph,
        counts=None if head.counts is None else weights.astype(np.int64),
        state_ids=list(groups),
        labels=labels,
        contexts=contexts,
    )
    pair = sorted(state for state, fine in groups.items() if set(fine) & set(division.pair))
    gain = head.entropy_rate - finer.entropy_rate
    reason = f"reverts the merge of version {number}, whose states are now {pair[0]} and {pair[1]}"
    reason += f", and gains {gain:.3g} bits a symbol; {_with_it('merge', division.dropped)}"
    facts = {"reverts": number, "dropped": division.dropped, "pair": pair, "gain": gain}
    recorder.split(finer, classes, reason, **facts)


def _tables(
    head: Machine, replay: Replay, groups: list[list[int]], above: Ints
) -> tuple[Ints, Floats, Array]:
    """The machine whose states are these groups of fine states, each within a row of the head.

    Returns every transition that the head has, the flows of the fine states, and which transitions
    those have. Any other leads to the part that its symbol enters most.
    """
    row = {fine: row for row, group in enumerate(groups) for fine in group}
    code = {symbol: code for code, symbol in enumerate(head.alphabet)}
    coarse = head.delta[above]
    delta, flows = np.full(coarse.shape, -1), np.zeros(coarse.shape)
    for fine, own in replay.states.items():
        for symbol, (target, flow) in own.edges.items():
            cell = row[fine], code[symbol]
            if target in row and above[row[target]] == coarse[cell]:
                delta[cell], flows[cell] = row[target], flows[cell] + flow
    held, arriving = delta >= 0, np.zeros(coarse.shape)
    np.add.at(arriving, (delta[held], np.nonzero(held)[1]), flows[held] + 1)
    entered = np.empty(head.delta.shape, np.int64)
    for state, parts in _by_parent(above):
        parts = parts[np.argsort(-flows[parts].sum(axis=1), kind="stable")]
        entered[state] = parts[arriving[parts].argmax(axis=0)]
    likeliest = np.where(coarse >= 0, entered[coarse, np.arange(len(code))], -1)
    alone = (np.bincount(above) == 1)[above, None]
    return np.where(held, delta, likeliest), flows, held | alone


def _by_parent(above: Ints) -> Iterable[tuple[int, Ints]]:
    order = np.argsort(above, kind="stable")
    return enumerate(np.split(order, np.flatnonzero(np.diff(above[order])) + 1))


def _shared(
    head: Model, entries: list[Entry], supply: Supply, delta: Ints, flows: Floats, above: Ints
) -> Floats:
    """The head's counts shared among the parts of its states, given the fine states' `flows`."""
    machine = head.machine
    if machine.counts is None:
        return np.where(flows.any(axis=1, keepdims=True), flows, machine.morph[above])
    digests, afresh = list[str](), False  # whether a recount replaced the fine states' counts
    for made in (entry.run.provenance for entry in entries if entry.step.op == "recount"):
        if made.operation != "update":
            digests, afresh = [], True
        digests += (made.details.get("calls") or [{"data": [made.data_digest]}])[-1]["data"]
    old, counts = flows.astype(np.int64), machine.counts[above]
    divided = [(state, parts) for state, parts in _by_parent(above) if len(parts) > 1]
    changed = any((old[p].sum(axis=0) != machine.counts[state]).any() for state, p in divided)
    seen = np.zeros_like(old)
    if changed:
        finer = Machine.from_counts(machine.alphabet, delta, old + (counts > 0))
        for dataset in _supplied(head, digests, supply):
            symbols = Evidence.of(head, dataset).symbols.recoded(machine.alphabet)
            seen += count_on(finer, symbols, pad=True)[1]
    for state, parts in divided:
        added = machine.counts[state] - old[parts].sum(axis=0)
        kept = old[parts] * (not changed or (not afresh and added.min() >= 0))
        # The few symbols whose state was in doubt follow the older counts, or the visits.
        weights = np.where(seen[parts].any(axis=0), seen[parts], old[parts])
        weights = np.where(weights.any(axis=0), weights, old[parts].sum(axis=1)[:, None] + 1)
        counts[parts] = kept + apportion(machine.counts[state] - kept.sum(axis=0), weights)
    if not counts.any(axis=1).all():
        raise DataError(
            "The data in the head's counts never passes through some of the states that the "
            "revert would bring back.",
            "Roll back to a version from before the data was counted afresh.",
        )
    return counts.astype(np.float64)


def _supplied(head: Model, digests: list[str], supply: Supply) -> list[Dataset]:
    known = {piece.digest: piece for piece in head.provenance.pieces}
    pieces = [known.get(digest) or Piece(str(digest), 0) for digest in dict.fromkeys(digests)]
    datasets = supply(pieces, head) if pieces else {}
    if missing := [piece for piece in pieces if piece.digest not in datasets]:
        raise DataError(
            "Counts were added to the merged states since, and they cannot be divided "
            f"without their data: {_listed(missing)}.",
            "Give that as " + option("data") + ".",
        )
    return [datasets[digest] for digest in digests]
