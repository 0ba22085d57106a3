"""Turn down merges in bulk, each on a proof that it breaks a limit of Algorithm 4.

With absent transitions, most merges would lengthen the machine's memory. A witness shows it: two
states that some word leaves possible, and a further word, too long in all, after which they are
still two. Merging removes no path, so the first half of a witness serves many merges.

A refused pair is due again after every merge, so its trial is remembered. The witness holds until
a merge meets a state that the trial joined or that the witness ended in. Even then all the old
unions are forced again, and those of states that no merge has met force nothing new.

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
_SLOTS = 1 << 21  # refused pairs remembered, in 84 MB
_LOG = 1 << 25  # states that their trials joined, in 134 MB

# Columns of a refusal: whose it is, the merges made before it, its place in the log, the unions of
# its trial, and whether it has a witness. One that holds for good has no unions.
_TICKET, _SINCE, _START, _UNIONS, _WITNESSED = range(5)

_ROUNDING = 1e-12  # so near eta, d is left to be measured in the one way that counts


class _Trial(NamedTuple):
    """The current machine, and room to try a merge on its transitions alone. That is several times
    quicker than a merge of the partition, which adds up flows."""

    delta: Array
    """An absent transition leads to one past the last state."""
    flows: Floats
    rows: Ints
    """The row of each state, in the partition's first machine; `states` is the reverse."""
    states: Ints
    table: Array
    """`delta` after the trial, in the rows of the roots of `parents`."""
    parents: Array
    joined: Array
    """The two states of each union, and then those in which a witness ends."""
    pending: Array


class _Rivals(NamedTuple):
    """The sets of rows that words leave possible together. A row's key for the words that are
    `left` symbols short of too long is `(left - 1) * rows + row`."""

    members: Ints
    firsts: Ints
    """For each key, where its sets begin in `spans`."""
    spans: Ints
    """Where each set starts and stops in `members`."""


class _Memory(NamedTuple):
    refusals: Ints
    log: Array
    """A ring of the rows of `_Trial.joined`, whose size is a power of two."""
    written: Ints
    """How much was ever written to it."""
    met: Ints
    """For each row, the number of the last merge that met it, from 1."""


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
        self._misses, none = 0, np.empty(0, np.int64)
        self._rivals = _Rivals(none, np.zeros(1, np.int64), none.reshape(0, 2))
        self._bounds = _Bounds(none, none, np.empty(0), none.reshape(0, 3))
        self._memory = _Memory(
            refusals=np.zeros((min(n * n // 4 + 1, _SLOTS), 5), np.int64),
            log=np.empty(min(4 << 2 * n.bit_length(), _LOG), np.uint32),
            written=np.zeros(1, np.int64),
            met=np.zeros(len(partition.forest.links), np.int64),
        )
        self._stack = np.empty((self._deepest * partition.n_symbols + 1, 3), np.int64)
        self._follow()

    def _follow(self) -> None:
        self.rows, self.classes = self._partition.rows(), self._partition.classes()
        delta, self.morph, shares = self._partition.tables()
        n, n_edges, self._eta = len(delta), np.count_nonzero(delta >= 0), np.inf
        delta = np.minimum(delta.astype(np.uint32), n)
        machine = delta, self.morph * shares[:, None], self.rows, self.classes
        room = np.empty(2 * n, np.uint32), np.empty((n_edges + n + 2, 2), np.uint32)
        self._trial = _Trial(*machine, delta.copy(), np.arange(n, dtype=np.uint32), *room)

    def merged(self) -> None:
        """Follow the latest merge."""
        rows = self.rows
        self._follow()
        states = self.classes[rows]
        self._memory.met[rows[np.bincount(states)[states] > 1]] = len(self._partition.merges)

    def missed_depth(self) -> None:
        """Learn that a merge which passed was too deep."""
        self._misses += 1
        if self._misses % _MISSES == 0:
            self._rivals = _rivals(self._trial, self._deepest)

    def missed_distance(self, words: WordTree, eta: float) -> None:
        """Measure d too, until the next merge. Before a miss, that would only measure it twice."""
        if not len(self._bounds.trees):
            self._bounds = _bounds(words, self.morph.size)
        self._eta = eta + _ROUNDING

    def refused(self, pairs: Ints) -> int:
        """How many of `pairs` are refused before one that may not be. Each has two rows, and a
        ticket from 1 by which it is known when it comes again."""
        limits = len(self.rows) - self.fewest, self._partition.forest.apart, self._eta, self._bounds
        memory = self._rivals, self._stack, self._memory, len(self._partition.merges)
        return int(_refused(pairs, self._trial, *limits, *memory))


def _rivals(trial: _Trial, deepest: int) -> _Rivals:
    delta, rows, n_rows, (n, n_symbols) = (
        trial.delta,
        trial.rows,
        len(trial.states),
        trial.delta.shape,
    )
    words, states = np.zeros(n, np.int64), np.arange(n)
    levels, size = [np.empty((4, 0), np.int64)], 0
    while len(levels) < deepest and size < _SETS * n:
        members, symbols = np.nonzero((delta < n)[states])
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


def _steps(pairs: Ints, trial: _Trial, most: int, apart: Ints, eta: float, *others: Any) -> int:
    return len(pairs) * (trial.delta.size // 4 + (eta < np.inf) * 3 * len(others[0].lengths))


@kernel(steps=_steps)
def _refused(
    pairs: Ints,
    trial: _Trial,
    most: int,
    apart: Ints,
    eta: float,
    bounds: _Bounds,
    rivals: _Rivals,
    stack: Ints,
    memory: _Memory,
    merges: int,
) -> int:
    """A merge may remove `most` states. When its time is up, the kernel lets a pair pass."""
    delta, _, rows, states, table, parents, joined, _ = trial
    (refusals, log, written, _), effort = memory, 0
    for i in range(len(pairs)):
        a, b, ticket = states[pairs[i, 0]], states[pairs[i, 1]], pairs[i, 2]
        slot, unions, tail, p, q = ticket % len(refusals), 0, 0, 0, 0
        if refusals[slot, _TICKET] == ticket and refusals[slot, _START] + len(log) >= written[0]:
            if _still_holds(memory, slot):
                continue
            unions, tail, p, q = _replay(trial, memory, slot)
        trial.pending[tail, 0], trial.pending[tail, 1] = a, b
        unions = _close(trial, unions, tail + 1, most)
        effort += 4 * unions * delta.shape[1] + len(apart)
        for_good, passes = unions > most, False
        for j in range(len(apart)):
            for_good |= _find(parents, states[apart[j, 0]]) == _find(parents, states[apart[j, 1]])
        if not for_good and _find(parents, p) == _find(parents, q):
            p, q = _witness(trial, unions, rivals, stack)
        too_deep, joined[2 * unions], joined[2 * unions + 1] = not for_good and p != q, p, q
        if not (for_good or too_deep):
            effort += 8 * delta.size + len(bounds.lengths)
            passes = eta == np.inf or not _reaches(eta, trial, bounds)
            for_good = not passes and unions == len(delta) - 1
        refusals[slot, _TICKET], refusals[slot, _SINCE] = ticket, merges
        refusals[slot, _UNIONS], refusals[slot, _WITNESSED] = 0 if for_good else unions, too_deep
        refusals[slot, _START] = start = written[0]
        written[0] += 0 if for_good else 2 * unions + 2
        for j in range(written[0] - start):
            log[(start + j) & (len(log) - 1)] = rows[joined[j]]
        for j in range(unions):
            kept, gone = joined[2 * j], joined[2 * j + 1]
            parents[gone] = gone
            for symbol in range(delta.shape[1]):
                table[kept, symbol] = delta[kept, symbol]
        if passes or effort > _EFFORT:
            return i
    return len(pairs)


@kernel(inline=True)
def _find(parents: Array, state: Any) -> Any:
    root = parents[parents[state]]
    while parents[root] != root:
        root = parents[root]
    parents[state] = root
    return root


@kernel(inline=True)
def _close(trial: _Trial, unions: int, tail: int, most: int) -> int:
    """Merge the pending pairs and all that they force, or stop past `most` unions in all."""
    table, parents, joined, pending = trial.table, trial.parents, trial.joined, trial.pending
    head, absent = 0, len(table)
    while head < tail and unions <= most:
        p, q = _find(parents, pending[head, 0]), _find(parents, pending[head, 1])
        head += 1
        if p != q:
            kept, gone = min(p, q), max(p, q)
            parents[gone], joined[2 * unions], joined[2 * unions + 1] = kept, kept, gone
            unions += 1
            for symbol in range(table.shape[1]):  # with no branch, which would be mispredicted
                here, there = table[kept, symbol], table[gone, symbol]
                table[kept, symbol] = min(here, there)
                pending[tail, 0], pending[tail, 1] = here, there
                tail += int((max(here, there) != absent) & (here != there))
    return unions


@kernel(inline=True)
def _witness(trial: _Trial, unions: int, rivals: _Rivals, stack: Ints) -> tuple[int, int]:
    """The two states in which a witness ends, or the same state twice if none is found.

    It is sought depth first from each joined state beside its rivals, those of the longest words
    first, for about as long as finding the depth would take.
    """
    _, _, rows, states, table, parents, joined, _ = trial
    (members, firsts, spans), effort = rivals, 2 * len(table)
    for level in range((len(firsts) - 1) // len(states)):
        for j in range(2 * unions):
            key = level * len(states) + rows[joined[j]]
            for span in range(firsts[key], firsts[key + 1]):
                for member in range(spans[span, 0], spans[span, 1]):
                    stack[0, 0], stack[0, 1] = joined[j], states[members[member]]
                    stack[0, 2], top = level + 1, 1
                    while top:
                        top, effort = top - 1, effort - 1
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
def _reaches(eta: float, trial: _Trial, bounds: _Bounds) -> bool:
    """Whether the merged machine's d is `eta` or more."""
    table, parents, flows, (n, n_symbols) = (
        trial.table,
        trial.parents,
        trial.flows,
        trial.delta.shape,
    )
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


@kernel(inline=True)
def _logged(log: Array, start: int, j: int) -> Any:
    return log[(start + j) & (len(log) - 1)]


@kernel(inline=True)
def _still_holds(memory: _Memory, slot: int) -> bool:
    refusals = memory.refusals
    since, start, unions = refusals[slot, _SINCE], refusals[slot, _START], refusals[slot, _UNIONS]
    for j in range(2 * unions + 2 if refusals[slot, _WITNESSED] else 0):
        if memory.met[_logged(memory.log, start, j)] > since:
            return False
    return bool(refusals[slot, _WITNESSED] or unions == 0)


@kernel(inline=True)
def _replay(trial: _Trial, memory: _Memory, slot: int) -> tuple[int, int, int, int]:
    """Make the old unions of states that no merge has met since, and leave the others pending.
    Returns how many there are of each, and the states in which the old witness ended."""
    _, _, _, states, table, parents, joined, pending = trial
    (refusals, log, _, met), unions, tail = memory, 0, 0
    since, start = refusals[slot, _SINCE], refusals[slot, _START]
    for j in range(refusals[slot, _UNIONS]):
        a, b = _logged(log, start, 2 * j), _logged(log, start, 2 * j + 1)
        kept, gone = np.uint32(states[a]), np.uint32(states[b])
        if max(met[a], met[b]) > since:
            pending[tail, 0], pending[tail, 1], tail = kept, gone, tail + 1
            continue
        parents[gone], joined[2 * unions], joined[2 * unions + 1] = kept, kept, gone
        unions += 1
        for symbol in range(table.shape[1]):
            table[kept, symbol] = min(table[kept, symbol], table[gone, symbol])
    end = start + 2 * refusals[slot, _UNIONS]
    return unions, tail, states[_logged(log, end, 0)], states[_logged(log, end, 1)]
