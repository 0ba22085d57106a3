"""The depth of a machine: how many symbols always determine its state."""

import numpy as np

from pfsastore.arrays import Array
from pfsastore.automaton.slots import Slots
from pfsastore.compiled import kernel
from pfsastore.errors import LimitError

_MAX_MEMBERS = 1 << 26  # of all sets met, which bounds the search to seconds
_USUAL_SETS = 16  # in most machines a state lies in no more sets, so they need no compiler
UNBOUNDED, TOO_LARGE = -1, -2


def depth(slots: Slots, most: int | None = None) -> int | None:
    """The depth, or None if it is unbounded or passes `most`."""
    for most_members in _USUAL_SETS * len(slots.starts), _MAX_MEMBERS:
        found = _depth(slots, -1 if most is None else most, most_members)
        if found != TOO_LARGE:
            return None if found == UNBOUNDED else found
    raise LimitError(
        "This machine leaves too many sets of states possible to find its depth.",
        "Reduce it first.",
    )


def _steps(slots: Slots, most: int, most_members: int) -> int:
    return most_members * (len(slots.owners) - slots.starts.item(-1))


@kernel(steps=_steps)
def _depth(slots: Slots, most: int, most_members: int) -> int:
    """The longest path through the sets of two or more states that words leave possible.

    A depth-first search meets each set once, known by a sum of random numbers for its members. A
    word that maps a set onto a set that is still open can repeat for ever.
    """
    starts, owners, targets, _ = slots
    n, n_symbols = len(starts), len(owners) - starts[-1]
    if n == 1:
        return 0
    mix = np.arange(1, n + 1).astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)  # SplitMix64
    mix = (mix ^ (mix >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mix = (mix ^ (mix >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    numbers = (mix ^ (mix >> np.uint64(31))).astype(np.int64)
    members, marks = np.arange(4 * n), np.zeros(n, np.int64)  # the first set has every state
    stack = np.zeros((64, 5), np.int64)  # a set's key, start, stop, next symbol and depth so far
    stack[0, 0], stack[0, 2], stack[0, 4] = numbers.sum(), n, 1
    known = {stack[0, 0]: UNBOUNDED}
    top, stamp, work = 0, 0, 0
    while True:
        start, stop, symbol = stack[top, 1], stack[top, 2], stack[top, 3]
        if symbol == n_symbols:
            if top == 0:
                return int(stack[0, 4])
            known[stack[top, 0]] = stack[top, 4]
            top -= 1
            stack[top, 4] = max(stack[top, 4], stack[top + 1, 4] + 1)
            continue
        stack[top, 3] += 1
        if stop + n > len(members):
            members = _doubled(members)
        stamp, key, size = stamp + 1, 0, stop
        for i in range(start, stop):
            slot = starts[members[i]] + symbol
            target = targets[slot]
            if owners[slot] == members[i] and marks[target] != stamp:
                marks[target], members[size] = stamp, target
                key, size = key + numbers[target], size + 1
        if size - stop < 2:
            continue
        below = known[key] if key in known else 0  # noqa: SIM401 (Numba types get() as optional)
        if below == UNBOUNDED or 0 <= most < top + 1 + max(below, 1):
            return UNBOUNDED
        if below:
            stack[top, 4] = max(stack[top, 4], below + 1)
            continue
        work += size - stop
        if work > most_members:
            return TOO_LARGE
        top += 1
        if top == len(stack):
            stack = _doubled(stack.reshape(-1)).reshape((-1, 5))
        known[key] = UNBOUNDED
        stack[top, 0], stack[top, 1], stack[top, 2] = key, stop, size
        stack[top, 3], stack[top, 4] = 0, 1


@kernel
def _doubled(values: Array) -> Array:
    doubled = np.empty(2 * len(values), np.int64)
    for i in range(len(values)):
        doubled[i] = values[i]
    return doubled
