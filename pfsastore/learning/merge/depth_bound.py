"""Turn down merges that would lengthen a machine's memory, mostly without finding its depth.

With absent transitions, most merges would. A witness shows it: two states that some word leaves
possible, and a further word, too long in all, after which they are still two. Merging removes no
path, so the first half of a witness can be found once and used for many merges.

A refused pair is due again after every merge. Its witness still holds unless the merges since then
meet the states that its trial joined or that the witness ended in, so those states are remembered.
"""

import numpy as np

from pfsastore.arrays import Ints
from pfsastore.automaton.depth import depth
from pfsastore.automaton.machine import Machine
from pfsastore.compiled import ZERO, kernel
from pfsastore.learning.merge import closure
from pfsastore.learning.merge.closure import PARENT, REMOVED, UNPRICED, WIDTH, Forest, find
from pfsastore.learning.merge.partition import Partition

# These trade the search for a witness against finding the depth. They never change a verdict.
_RIVALS = 8  # kept for each state
_EFFORT = 32  # pairs of states visited from each
_MISSES = 64  # rivals are found, or found anew, after failing this often, which costs about as much
_SLOTS = 262_139  # refused pairs remembered, in 38 MB; a prime spreads them evenly
_WORDS = 16  # of 64 bits, for a set of states; in a larger machine some states share a bit
_PAIR, _SINCE = _WORDS, _WORDS + 1  # after the set: whose it is, and the unions made before it

OPEN, TOO_DEEP, NEVER = range(3)
"""What `DepthBound.screen` can say of a pair."""


class DepthBound:
    """No merge may make `machine` deeper. One with all its transitions cannot get deeper."""

    def __init__(self, machine: Machine) -> None:
        self._deepest = None if (machine.delta >= 0).all() else machine.depth
        self._rivals, self._misses = np.full((machine.n_states, _RIVALS, 2), -1), 0
        self._has_rivals = False
        self._no_flows = np.zeros((machine.n_states + np.count_nonzero(machine.delta >= 0), 4))
        slots = 1 if self._deepest is None else min(machine.n_states**2, _SLOTS)
        self._refused = np.zeros((slots, _WORDS + 2), np.int64)

    def objection(self, partition: Partition) -> str:
        """What is wrong with the depth after the latest merge, if anything."""
        if self._deepest is None or depth(partition.tables()[0], self._deepest) is not None:
            return ""
        self._misses += 1
        return f"would need a memory longer than {self._deepest} symbols"

    def can_refuse(self, partition: Partition, goal: int) -> bool:
        """Whether `screen` could say anything but `OPEN`."""
        seeking = self._has_rivals or self._misses >= _MISSES
        return seeking or goal > 1 or len(partition.forest.apart) > 0

    def screen(self, partition: Partition, pairs: Ints, goal: int) -> Ints:
        """A verdict on merging each pair of rows: `TOO_DEEP` if a witness is found, and `NEVER` if
        it would leave fewer than `goal` states or join some that must stay apart."""
        if self._misses >= _MISSES:
            self._rivals, self._misses = _rivals(partition, self._deepest or 0), 0
            self._has_rivals = True
        forest = partition.forest._replace(flows=self._no_flows)  # this spares the logarithms
        most = partition.size - goal
        return _screen(forest, partition.unions, pairs, most, self._rivals, self._refused)


def _rivals(partition: Partition, deepest: int) -> Ints:
    """For each state, a few others that a long word leaves possible beside it, each with the
    number of further symbols that must not tell the two apart; then -1."""
    table = np.full((len(partition.forest.links), _RIVALS, 2), -1)
    if deepest < 2:
        return table
    delta, rows = partition.tables()[0], partition.rows()
    n, n_symbols = delta.shape
    words, states, found = np.zeros(n, np.int64), np.arange(n), []
    for left in range(deepest - 1, 0, -1):
        members, symbols = np.nonzero((delta >= 0)[states])
        keys = (words[members] * n_symbols + symbols) * n + delta[states[members], symbols]
        words, states = np.divmod(np.unique(keys), n)
        _, words, sizes = np.unique(words, return_inverse=True, return_counts=True)
        words, states = words[sizes[words] > 1], states[sizes[words] > 1]
        for shift in range(1, _RIVALS // 2):
            same = np.flatnonzero(words[shift:] == words[:-shift])
            a, b, lefts = rows[states[same]], rows[states[same + shift]], np.full(len(same), left)
            found += [np.stack([a, b, lefts]), np.stack([b, a, lefts])]
    every = np.concatenate(found, axis=1)
    a, b, lefts = every[:, np.lexsort((every[2], every[0]))]
    place = np.arange(len(a)) - np.searchsorted(a, a)
    kept = place < _RIVALS
    table[a[kept], place[kept]] = np.column_stack([b, lefts])[kept]
    return table


@kernel(steps=lambda forest, done, pairs, *_: len(pairs) * (_EFFORT + len(forest.targets) // 16))
def _screen(forest: Forest, done: int, pairs: Ints, most: int, rivals: Ints, refused: Ints) -> Ints:
    verdicts = np.full(len(pairs), NEVER)
    stack = np.empty((_EFFORT + forest.cells.shape[1], 3), np.int64)
    for i in range(len(pairs)):
        a, b = pairs[i, 0], pairs[i, 1]
        pair = a * len(forest.links) + b
        slot = pair % len(refused)
        if refused[slot, _PAIR] == pair and _still_holds(forest, done, refused[slot]):
            verdicts[i] = TOO_DEEP
            continue
        unions, loss, _ = closure.close(forest, done, a, b, np.inf, ZERO + 1, most + 1, UNPRICED)
        if loss < np.inf:
            p, q = _witness(forest, done, unions, rivals, stack)
            verdicts[i] = OPEN if p == q else TOO_DEEP
            if p != q:
                _remember(forest.links, done, unions, p, q, refused[slot])
                refused[slot, _PAIR] = pair
        closure.undo(forest, done, unions)
    return verdicts


@kernel
def _watch(entry: Ints, row: int) -> None:
    entry[row // 64 % _WORDS] |= np.int64(1) << (row % 64)


@kernel
def _is_watched(entry: Ints, row: int) -> bool:
    return bool(entry[row // 64 % _WORDS] >> (row % 64) & 1)


@kernel
def _remember(links: Ints, done: int, unions: int, p: int, q: int, entry: Ints) -> None:
    entry[:_WORDS], entry[_SINCE] = 0, done
    _watch(entry, p)
    _watch(entry, q)
    for union in range(done, done + unions):
        _watch(entry, links[union, REMOVED])
        _watch(entry, links[links[union, REMOVED], PARENT])


@kernel
def _still_holds(forest: Forest, done: int, entry: Ints) -> bool:
    """A union makes the trial force more only if it joins two watched states, or gives one of them
    a transition on a new symbol."""
    links, symbols, cells = forest.links, forest.symbols, forest.cells
    for union in range(entry[_SINCE], done):
        gone = links[union, REMOVED]
        kept = links[gone, PARENT]
        if _is_watched(entry, gone):
            if _is_watched(entry, kept) or links[kept, WIDTH] > links[gone, WIDTH]:
                return False
            _watch(entry, kept)
        elif _is_watched(entry, kept):
            for i in range(links[gone, WIDTH]):
                if cells[kept, symbols[gone, i]] == cells[gone, symbols[gone, i]]:
                    return False
        entry[_SINCE] = union + 1
    return True


@kernel
def _witness(forest: Forest, done: int, unions: int, rivals: Ints, stack: Ints) -> tuple[int, int]:
    """The two states in which a witness ends, or the same state twice if none is found.

    It is sought depth first from each state that the trial merged, beside each of its rivals.
    """
    links, symbols, cells, targets = forest.links, forest.symbols, forest.cells, forest.targets
    for entry in range(2 * unions):
        gone = links[done + entry // 2, REMOVED]
        state = links[gone, PARENT] if entry % 2 else gone
        for rival in range(_RIVALS):
            stack[0, 0], stack[0, 1] = state, rivals[state, rival, 0]
            stack[0, 2], top, effort = rivals[state, rival, 1], int(stack[0, 1] >= 0), 1
            while top and effort < _EFFORT:
                top -= 1
                p, q, left = find(links, stack[top, 0]), find(links, stack[top, 1]), stack[top, 2]
                if p != q and left == 0:
                    return p, q
                for i in range(links[p, WIDTH] if p != q else 0):
                    here, there = cells[p, symbols[p, i]], cells[q, symbols[p, i]]
                    if there:
                        stack[top, 0], stack[top, 1] = targets[here], targets[there]
                        stack[top, 2], top, effort = left - 1, top + 1, effort + 1
    return ZERO, ZERO
