"""A line of history as its finest machine, and the pairs of its states that were merged.

After some merges the head is the quotient of the machine before them, by the closure of the chosen
pairs. Closing the same pairs less one gives a machine that refines the head.
"""

from collections.abc import Iterable, Sequence
from itertools import chain, groupby, islice, product
from typing import NamedTuple

import numpy as np

from pfsastore.automaton.machine import Context, Machine
from pfsastore.data.alphabet import Alphabet, Symbol
from pfsastore.errors import OptionError
from pfsastore.learning.merge.partition import Edges, Partition
from pfsastore.lineage.run import Run
from pfsastore.lineage.step import Step

_TRIALS = 4096  # pairs of parts tried at once, the most visited first


class Entry(NamedTuple):
    """A version on a line: its number, and its place in its run."""

    number: int
    run: Run
    k: int

    @property
    def step(self) -> Step:
        return self.run.steps[self.k]

    @property
    def reverts(self) -> int | None:
        """The version that this one undid. In a run saved as a root, the number means nothing."""
        number = self.step.facts.get("reverts")
        return number if self.run.base is not None and isinstance(number, int) else None


class FineState(NamedTuple):
    label: str
    context: Context | None
    edges: dict[Symbol, tuple[int, float]]
    """The target's id and the flow, for each symbol."""

    @property
    def visits(self) -> float:
        return sum(flow for _, flow in self.edges.values())


class _Pair(NamedTuple):
    number: int
    a: int
    b: int
    chosen: bool
    """False for a pair that the chosen one forced."""


class Division(NamedTuple):
    """What undoing a merge does to the current states."""

    parts: dict[int, list[list[int]]]
    """For each state that it divides, the fine states of each part."""
    pair: tuple[int, int]
    """A fine state from each side of the merge."""
    dropped: list[int]
    """The later merges that would join that pair again."""
    kept: list[_Pair]


class Replay:
    """The steps of `entries`, taken in turn from the machine before the first."""

    def __init__(self, entries: Sequence[Entry], alphabet: Alphabet) -> None:
        self._alphabet, self._pairs, self._recounted = alphabet, list[_Pair](), False
        self.states = self._states_of(entries[0].run[entries[0].k - 1])
        """The finest machine, with the counts that it had."""
        self.members = {state: [state] for state in self.states}
        """The fine states of each current state."""
        self._splits: dict[int, list[list[int]]] = {}  # for each class, a fine state of each part
        self._children: dict[int, tuple[int, ...]] = {}
        takers = {"merge": self._merge, "split": self._redo_revert}
        for plain, some in groupby(entries, lambda e: e.step.op == "split" and e.reverts is None):
            if plain:
                self._split(list(some))
            else:
                for entry in some:
                    takers.get(entry.step.op, self._recount)(entry)

    def _states_of(self, machine: Machine) -> dict[int, FineState]:
        ids, alphabet = machine.state_ids, machine.alphabet
        code = {symbol: code for code, symbol in enumerate(self._alphabet)}
        states = {
            state: FineState(label, word and tuple(code[alphabet[c]] for c in word), {})
            for state, label, word in zip(ids, machine.stored_labels, machine.contexts, strict=True)
        }
        columns = (column.tolist() for column in (*machine.edges[:3], machine.edge_flows))
        for source, symbol, target, flow in zip(*columns, strict=True):
            states[ids[source]].edges[alphabet[symbol]] = ids[target], flow
        return states

    def holders(self) -> dict[int, int]:
        """The current state that holds each fine one."""
        return {fine: state for state, members in self.members.items() for fine in members}

    def _recount(self, entry: Entry) -> None:
        self._recounted = True
        for fine in chain.from_iterable(map(self.members.pop, entry.step.ended)):
            del self.states[fine]

    def _merge(self, entry: Entry) -> None:
        step, members = entry.step, self.members
        pair = step.facts.get("pair") if entry.reverts is None else None
        named = any(
            pair == [s for s in fine if s in (pair or ())] for fine in step.classes.values()
        )
        if named and pair is not None and len(pair) == 2:
            self._pairs.append(_Pair(entry.number, members[pair[0]][0], members[pair[1]][0], True))
        for ended, (state,) in step.replacements():
            largest, *others = sorted(map(members.pop, ended), key=len, reverse=True)
            for other in others:
                # Transitions that came with later data can force what the finest machine does not.
                if self._recounted or not named:
                    self._pairs.append(_Pair(entry.number, largest[0], other[0], not named))
                largest += other
            members[state] = largest

    def _redo_revert(self, entry: Entry) -> None:
        assert entry.reverts is not None
        division, classes = self.without_merge(entry.reverts), entry.step.classes
        sizes = [{s: len(parts) for s, parts in each.items()} for each in (division.parts, classes)]
        if sizes[0] != sizes[1]:
            raise _cannot_see_past(entry, "is a revert that does not come out the same today")
        for state, parts in division.parts.items():
            del self.members[state]
            self.members.update(zip(classes[state], parts, strict=True))
        self._pairs = division.kept
        self._splits[entry.number] = [[part[0] for part in p] for p in division.parts.values()]

    def _split(self, entries: list[Entry]) -> None:
        """Splits by context. Each divides a state that never merged, and so a single fine one."""
        parent: dict[int, FineState] = {}
        for entry in entries:
            for (state,), children in entry.step.replacements():
                fine, *others = self.members.pop(state)
                if others:
                    raise _cannot_see_past(entry, "split merged states in another way")
                self._children[fine] = children
                old = (parent if fine in parent else self.states).pop(fine)
                parent |= dict.fromkeys(children, old)
                self.members |= {child: [child] for child in children}
            self._splits[entry.number] = [list(fine) for fine in entry.step.classes.values()]
        after, holders = self._states_of(entries[-1].run[entries[-1].k]), self.holders()
        for child, old in parent.items():
            shared = (item for item in after[child].edges.items() if item[0] in old.edges)
            edges = {symbol: (old.edges[symbol][0], flow) for symbol, (_, flow) in shared}
            self.states[child] = after[child]._replace(edges=edges)
        for fine, own in self.states.items():
            for symbol, (target, flow) in own.edges.items():
                if target not in self.states and symbol in after[holders[fine]].edges:
                    own.edges[symbol] = self.members[after[holders[fine]].edges[symbol][0]][0], flow

    def _partition(self, apart: Iterable[tuple[int, int]] = ()) -> Partition:
        row = {state: row for row, state in enumerate(self.states)}
        code = {symbol: code for code, symbol in enumerate(self._alphabet)}
        table = np.array(
            [
                (row[state], code[symbol], row[target], flow)
                for state, own in self.states.items()
                for symbol, (target, flow) in own.edges.items()
                if target in row
            ]
        ).reshape(-1, 4)
        edges = Edges._make([*table[:, :3].T.astype(np.int64), table[:, 3]])
        return Partition((len(row), len(code)), edges, False, [(row[a], row[b]) for a, b in apart])

    def without_merge(self, number: int) -> Division:
        """Close the pairs again, less those of one merge.

        Where a later merge joined a state that is now in parts, it joins the part that loses least.
        """
        pairs = [pair for pair in self._pairs if pair.a in self.states and pair.b in self.states]
        undone = [(pair.a, pair.b) for pair in pairs if pair.number == number and pair.chosen]
        if not undone:
            raise already_undone(number)
        ids, old, new = list(self.states), self._partition(), self._partition(undone)
        row = {state: row for row, state in enumerate(ids)}
        parts: dict[int, set[int]] = {}  # the new classes within each old one
        kept, dropped = list[_Pair](), set[int]()
        for pair in pairs:
            a, b = old.find(row[pair.a]), old.find(row[pair.b])
            if a == b:
                continue
            if pair.number != number:
                if joined := _join(new, parts.get(a, {a}), parts.get(b, {b})):
                    kept.append(pair._replace(a=ids[joined[0]], b=ids[joined[1]]))
                elif pair.chosen:
                    dropped.add(pair.number)
            removed = old.merge(a, b).removed
            for root, rows in old.joined(old.unions - removed, old.unions).items():
                parts[root] = {new.find(part) for each in rows for part in parts.pop(each, {each})}
        divided, roots = {}, new.roots().tolist()
        for state, members in sorted(self.members.items()):
            groups: dict[int, list[int]] = {}
            for fine in sorted(members):
                groups.setdefault(roots[row[fine]], []).append(fine)
            if len(groups) > 1:
                divided[state] = list(groups.values())
        return Division(divided, undone[0], sorted(dropped), kept)

    def descendants(self) -> dict[int, list[set[int]]]:
        """For each class of each split, the current states that came of it."""
        holders = self.holders()

        def current(fine: Iterable[int]) -> set[int]:
            found, waiting = set(), list(fine)
            while waiting:
                if (state := waiting.pop()) in holders:
                    found.add(holders[state])
                waiting += self._children.get(state, ())
            return found

        return {number: list(map(current, classes)) for number, classes in self._splits.items()}


def _join(partition: Partition, these: set[int], those: set[int]) -> tuple[int, int] | None:
    """Merge the two rows, one from each set, that lose least. None if no two may merge."""
    sides = [
        sorted({partition.find(row) for row in rows}, key=lambda row: (-partition.visits(row), row))
        for rows in (these, those)
    ]
    every = product(*sides)
    while some := list(islice(every, _TRIALS)):
        a, b = np.array(some).T.copy()
        losses = partition.try_pairs(a, b)[1]
        if losses.min() < np.inf:
            best = a.item(losses.argmin()), b.item(losses.argmin())
            partition.merge(*best)
            return best
    return None


def already_undone(number: int) -> OptionError:
    return OptionError(
        f"The step of version {number} is undone already: later steps left nothing of it.",
        "The log shows which. To bring it back, revert the revert.",
    )


def _cannot_see_past(entry: Entry, problem: str) -> OptionError:
    return OptionError(
        f"Version {entry.number} {problem}, so no step before it can be undone alone.",
        f"Roll back to a version before {entry.number}, and revert there.",
    )
