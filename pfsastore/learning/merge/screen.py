"""Turn down merges in bulk, each on a proof that it breaks a limit of Algorithm 4.

With absent transitions, most merges would lengthen the machine's memory. A witness shows it: two
states that some word leaves possible, and a further word, too long in all, after which they are
still two. Merging removes no path, so the first half of a witness serves many merges.

A refused pair is due again after every merge. Its witness holds until a merge meets the states that
its trial joined or that the witness ended in, so those states are watched.

Most other merges take d far past eta, which the short words alone can show.
"""

from typing import Any, NamedTuple

import numpy as np

from pfsastore.arrays import Array, Floats, Ints
from pfsastore.automaton.metric import WordTree, excess_of
from pfsastore.automaton.slots import Slots
from pfsastore.compiled import kernel
from pfsastore.learning.merge.partition import Partition

# These trade one kind of work against another. They never change which merges are made.
_EFFORT = 1 << 25  # steps in one call of the kernel, which bounds the wait for Ctrl-C
_MISSES = 16  # rivals are found anew after failing this often, which costs about as much
_SETS = 64  # for each state; few machines leave more possible, but some leave exponentially many
_FEW_WORDS = 256  # take less time to walk than a merged machine takes to build
_WATCHED = 96  # unions; the next merge or two would meet the states of a longer trial anyway
_SLOTS = 262_139  # refused pairs remembered, in 38 MB; a prime spreads them evenly
_WORDS = 16  # of 64 bits, for a set of rows; in a larger machine some rows share a bit
_PAIR, _SINCE, _BITS = range(3)  # columns of a refusal: whose it is, its age, the watched rows

_ROUNDING = 1e-12  # so near eta, d is left to be measured in the one way that counts


class _Rivals(NamedTuple):
    """The sets of rows that words leave possible together. A row's key for the words that are
    `left` symbols short of too long is `(left - 1) * rows + row`."""

    members: Ints
    firsts: Ints
    """For each key, where its sets begin in `spans`."""
    spans: Ints
    """Where each set starts and stops in `members`."""


class _Bounds(NamedTuple):
    """Ever closer lower bounds on d, the last of them d itself: word trees that lie end to end."""

    symbols: Ints
    lengths: Ints
    probabilities: Floats
    trees: Ints
    """The start, the stop and the longest length of each."""


class Screen:
    """Says which merges of a partition are sure to be refused. The others must still be judged."""

    def __init__(self, partition: Partition, deepest: int | None) -> None:
        self._partition, self._deepest, n = partition, deepest or 0, partition.size
        self.fewest = 1
        """A merge that would leave fewer states is refused."""
        self._rivals = _Rivals(np.empty(0, np.int64), np.zeros(1, np.int64), np.empty((0, 2), int))
        self._misses, none = 0, np.empty(0, np.int64)
        self._bounds = _Bounds(none, none, np.empty(0), none.reshape(0, 3))
        self._refusals = np.zeros((min(n * n, _SLOTS), _BITS + min(n // 64 + 1, _WORDS)), np.int64)
        self._changes = np.empty((0, 3), np.int64)
        """Each row that has merged, the row of its new class, and whether it gained a symbol."""
        self._follow()

    def _follow(self) -> None:
        self.rows, self.classes = self._partition.rows(), self._partition.classes()
        self._delta, self.morph, shares = self._partition.tables()
        self._flows, self._widths = self.morph * shares[:, None], (self._delta >= 0).sum(axis=1)
        self._eta = np.inf

    def merged(self) -> None:
        """Follow the latest merge."""
        rows, widths = self.rows, self._widths
        self._follow()
        states = self.classes[rows]
        changes = np.column_stack([rows, self.rows[states], self._widths[states] > widths])
        changes = changes[np.bincount(states)[states] > 1]
        roots_first = np.argsort(changes[:, 0] != changes[:, 1], kind="stable")
        self._changes = np.concatenate([self._changes, changes[roots_first]])

    def missed_depth(self) -> None:
        """Learn that a merge which passed was too deep."""
        self._misses += 1
        if self._misses % _MISSES == 0:
            self._rivals = _rivals(self._delta, self.rows, len(self.classes), self._deepest)

    def missed_distance(self, words: WordTree, eta: float) -> None:
        """Measure d too, until the next merge. Before a miss, that would only measure it twice."""
        if not len(self._bounds.trees):
            self._bounds = _bounds(words, self._delta.size)
        self._eta = eta + _ROUNDING

    def refused(self, pairs: Ints) -> int:
        """How many of these pairs of rows are refused before one that may not be."""
        machine = self._delta, self._flows, self.rows, self.classes
        limits = len(self.rows) - self.fewest, self._partition.forest.apart, self._eta, self._bounds
        return int(_refused(pairs, *machine, *limits, self._rivals, self._refusals, self._changes))


def _rivals(delta: Ints, rows: Ints, n_rows: int, deepest: int) -> _Rivals:
    n, n_symbols = delta.shape
    words, states = np.zeros(n, np.int64), np.arange(n)
    levels, size = [np.empty((4, 0), np.int64)], 0
    while len(levels) < deepest and size < _SETS * n:
        members, symbols = np.nonzero((delta >= 0)[states])
        keys = (words[members] * n_symbols + symbols) * n + delta[states[members], symbols]
        words, states = np.divmod(np.unique(keys), n)
        several = words.searchsorted(words, "right") - words.searchsorted(words) > 1
        words, states = words[several], states[several]
        words, stops = words.searchsorted(words), words.searchsorted(words, "right")
        keys = (deepest - len(levels) - 1) * n_rows + rows[states]
        levels.append(np.stack([rows[states], keys, size + words, size + stops]))
        size += len(states)
    table = np.concatenate(levels, axis=1)
    order = np.argsort(table[1], kind="stable")
    firsts = table[1, order].searchsorted(np.arange((deepest - 1) * n_rows + 1))
    return _Rivals(table[0], firsts, table[2:, order].T.copy())


def _bounds(words: WordTree, n_cells: int) -> _Bounds:
    """A tree is cut short by letting each of its leaves stand for all the words that begin with it.
    Their excesses add up to at least the excess of their sum, so this can only lower d."""
    sizes, weighted = np.cumsum(np.bincount(words.lengths)), words.probabilities / 2**words.lengths
    trees = [words]
    for length in range(words.length - 1, 0, -1):
        # A walk passes every transition for each length, however few words there are.
        if max(n_cells // 4, _FEW_WORDS) <= sizes[length] <= len(trees[0].lengths) // 4:
            tree = words.shortened(length)
            sums = np.add.reduceat(weighted, np.flatnonzero(words.lengths <= length))
            last_weight = 2.0 ** (1 - length) - 0.5**words.length
            weights = np.where(tree.lengths == length, last_weight, 0.5**tree.lengths)
            trees.insert(0, tree._replace(probabilities=sums / weights))
    stops = np.cumsum([0] + [len(tree.lengths) for tree in trees])
    spans = np.column_stack([stops[:-1], stops[1:], [tree.length for tree in trees]])
    return _Bounds._make([*(np.concatenate([tree[i] for tree in trees]) for i in range(3)), spans])


def _steps(pairs: Ints, delta: Ints, *others: Any) -> int:
    n_words = len(others[6][0])
    return delta.size + len(pairs) * (delta.size // 4 + n_words)


@kernel(steps=_steps)
def _refused(
    pairs: Ints,
    delta: Ints,
    flows: Floats,
    rows: Ints,
    classes: Ints,
    most: int,
    apart: Ints,
    eta: float,
    bounds: _Bounds,
    rivals: _Rivals,
    refusals: Ints,
    changes: Ints,
) -> int:
    n, n_symbols = delta.shape
    table, parents = np.empty(delta.shape, np.uint32), np.empty(n, np.uint32)
    for state in range(n):
        parents[state] = state
        for symbol in range(n_symbols):
            table[state, symbol] = delta[state, symbol] if delta[state, symbol] >= 0 else n
    before, alone = table.copy(), parents.copy()
    joined, pending = np.empty(2 * n, np.uint32), np.empty((delta.size + 2, 2), np.uint32)
    stack, effort = np.empty((2 * delta.size + n_symbols + 1, 3), np.int64), 0
    for i in range(len(pairs)):
        a, b = pairs[i, 0], pairs[i, 1]
        pair = a * len(classes) + b
        slot = pair % len(refusals)
        if refusals[slot, _PAIR] == pair and _still_holds(refusals, slot, changes):
            continue
        if effort > _EFFORT:
            return i
        pending[0, 0], pending[0, 1] = classes[a], classes[b]
        unions = _close(table, parents, pending, joined, most)
        effort += 4 * unions * n_symbols + len(apart)
        for_good = unions > most
        for j in range(len(apart)):
            for_good |= _find(parents, classes[apart[j, 0]]) == _find(parents, classes[apart[j, 1]])
        p = q = 0
        if not for_good:
            p, q = _witness(table, parents, joined[: 2 * unions], rows, classes, rivals, stack)
        if not for_good and p == q:
            effort += 8 * delta.size + len(bounds.lengths)
            if eta == np.inf or not _reaches(eta, table, parents, flows, bounds):
                return i
            for_good = unions == n - 1
        if for_good or (p != q and unions <= _WATCHED):
            for column in range(_BITS, refusals.shape[1]):
                refusals[slot, column] = 0
            refusals[slot, _PAIR], refusals[slot, _SINCE] = pair, len(changes)
            joined[2 * unions], joined[2 * unions + 1] = p, q
            for j in range(0 if for_good else 2 * unions + 2):
                _watch(refusals, slot, rows[joined[j]])
        if 8 * unions > n:
            _copy(before.ravel(), table.ravel())
            _copy(alone, parents)
            continue
        for j in range(unions):
            kept, gone = joined[2 * j], joined[2 * j + 1]
            parents[gone] = gone
            for symbol in range(n_symbols):
                table[kept, symbol] = before[kept, symbol]
    return len(pairs)


@kernel
def _copy(a: Array, b: Array) -> None:
    for i in range(len(a)):
        b[i] = a[i]


@kernel
def _find(parents: Array, state: Any) -> Any:
    root = parents[parents[state]]
    while parents[root] != root:
        root = parents[root]
    parents[state] = root
    return root


@kernel
def _close(table: Array, parents: Array, pending: Array, joined: Array, most: int) -> int:
    """The closure of the first pending pair, on transitions alone, or more than `most` unions of
    it. It is several times quicker than one that adds up flows. Lists both states of each union."""
    head, tail, unions, absent = 0, 1, 0, len(table)
    while head < tail and unions <= most:
        a, b = _find(parents, pending[head, 0]), _find(parents, pending[head, 1])
        head += 1
        if a != b:
            kept, gone = min(a, b), max(a, b)
            parents[gone], joined[2 * unions], joined[2 * unions + 1] = kept, kept, gone
            unions += 1
            for symbol in range(table.shape[1]):
                here, there = table[kept, symbol], table[gone, symbol]
                table[kept, symbol] = min(here, there)
                pending[tail, 0], pending[tail, 1] = here, there
                tail += int(
                    (max(here, there) != absent) & (here != there)
                )  # no branch to mispredict
    return unions


@kernel
def _witness(
    table: Array,
    parents: Array,
    joined: Array,
    rows: Ints,
    classes: Ints,
    rivals: _Rivals,
    stack: Ints,
) -> tuple[int, int]:
    """The two states in which a witness ends, or the same state twice if none is found.

    It is sought depth first from each joined state beside its rivals, those of the longest words
    first, for about as long as finding the depth would take.
    """
    members, firsts, spans = rivals
    effort = 2 * table.size
    for level in range((len(firsts) - 1) // len(classes)):
        for state in joined:
            key = level * len(classes) + rows[state]
            for span in range(firsts[key], firsts[key + 1]):
                for member in range(spans[span, 0], spans[span, 1]):
                    stack[0, 0], stack[0, 1] = state, classes[members[member]]
                    stack[0, 2], top = level + 1, 1
                    while top:
                        top, effort = top - 1, effort - table.shape[1]
                        p, q = _find(parents, stack[top, 0]), _find(parents, stack[top, 1])
                        left = stack[top, 2]
                        if effort < 0 or (p != q and left == 0):
                            return (0, 0) if effort < 0 else (int(p), int(q))
                        for symbol in range(table.shape[1] if p != q else 0):
                            here, there = table[p, symbol], table[q, symbol]
                            stack[top, 0], stack[top, 1], stack[top, 2] = here, there, left - 1
                            top += int((max(here, there) != len(table)) & (here != there))
    return 0, 0


@kernel
def _reaches(eta: float, table: Array, parents: Array, flows: Floats, bounds: _Bounds) -> bool:
    """Whether the merged machine's d is `eta` or more."""
    n, n_symbols = table.shape
    number, size = np.full(n + 1, -1), 0
    for state in range(n):  # a parent comes before its children
        number[state] = size if parents[state] == state else number[parents[state]]
        size += int(parents[state] == state)
    delta, morph = np.empty((size, n_symbols), np.int32), np.zeros((size, n_symbols))
    shares = np.zeros(size)
    for state in range(n - 1, -1, -1):
        here = number[state]
        for symbol in range(n_symbols):
            delta[here, symbol] = number[table[state, symbol]]
            morph[here, symbol] += flows[state, symbol]
            shares[here] += flows[state, symbol]
    for state in range(size):
        for symbol in range(n_symbols if shares[state] else 0):
            morph[state, symbol] /= shares[state]
    starts, owners = np.arange(0, delta.size, n_symbols), np.empty(0, np.int32)
    slots = Slots(starts, owners, delta.reshape(-1), morph.reshape(-1))
    symbols, lengths, probabilities, trees = bounds
    for tree in range(len(trees)):
        part, length = slice(trees[tree, 0], trees[tree, 1]), trees[tree, 2]
        words = symbols[part], lengths[part], probabilities[part]
        last_weight = 2 / (1 << length) - 1 / (1 << trees[-1, 2])
        if excess_of(slots, shares, *words, length, last_weight, eta) >= eta:
            return True
    return False


@kernel
def _watch(refusals: Ints, slot: int, row: int) -> None:
    refusals[slot, _BITS + (row >> 6) % _WORDS] |= np.int64(1) << (row & 63)


@kernel
def _is_watched(refusals: Ints, slot: int, row: int) -> bool:
    return bool(refusals[slot, _BITS + (row >> 6) % _WORDS] >> (row & 63) & 1)


@kernel
def _still_holds(refusals: Ints, slot: int, changes: Ints) -> bool:
    """A merge makes the trial force more only if it joins two watched states, or gives one of them
    a transition on a new symbol. A refusal that watches nothing holds for good."""
    for change in range(refusals[slot, _SINCE], len(changes)):
        row, root = changes[change, 0], changes[change, 1]
        if _is_watched(refusals, slot, row):
            if changes[change, 2] or (row != root and _is_watched(refusals, slot, root)):
                return False
            _watch(refusals, slot, root)
    refusals[slot, _SINCE] = len(changes)
    return True
