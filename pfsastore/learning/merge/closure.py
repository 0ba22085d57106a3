"""Merge closure (Algorithm 2): a union-find with a work list, and a log to undo a trial.

The kernels share four arrays on the n rows of the machine that merging began from. The lower half
of each holds the rows, and a class lives in the row of its root. The upper half is the log: entry i
keeps what the i-th union of the trial overwrote.

flows   (2n, symbols + 1)  each class's flows, then their total
delta   (2n, symbols)      a row of each target class, or -1
links   (2n, 2)            a row's parent and size; in the log, the root kept and the root gone
pending (n symbols + 1, 2) pairs that must still be merged
"""

import numpy as np

from pfsastore.arrays import Floats, Ints
from pfsastore.compiled import kernel
from pfsastore.learning.description import row_bits, x_log_x

_SLACK = 8
_PATIENCE = 1024
_SPARE_BITS = 4.0


@kernel
def find(links: Ints, row: int) -> int:
    while links[row, 0] != row:
        row = links[row, 0]
    return row


@kernel
def close(
    flows: Floats,
    delta: Ints,
    links: Ints,
    pending: Ints,
    a: int,
    b: int,
    rate: float,
    most: int,
    longest: int,
) -> tuple[int, float]:
    """Merge two states and all that this forces. Return the unions made and the likelihood lost.

    The trial is given up, with an infinite loss, once it has lost more than `rate` for each state
    removed and for some still to come, or needs more than `longest` unions. No more than `most`
    removals count.
    """
    n, n_symbols = len(links) // 2, delta.shape[1]
    pending[0, 0], pending[0, 1] = a, b
    head, tail, unions, loss = 0, 1, 0, 0.0
    while head < tail:
        kept, gone = find(links, pending[head, 0]), find(links, pending[head, 1])
        head += 1
        if kept == gone:
            continue
        for symbol in range(n_symbols + 1):
            x, y = flows[kept, symbol], flows[gone, symbol]
            if x > 0 and y > 0:
                mixing = x_log_x(x + y) - x_log_x(x) - x_log_x(y)
                loss += mixing if symbol == n_symbols else -mixing
        if loss > rate * min(unions + _SLACK, most) or unions == longest:
            return unions, np.inf
        if links[kept, 1] < links[gone, 1]:
            kept, gone = gone, kept
        entry = n + unions
        links[entry, 0], links[entry, 1], unions = kept, gone, unions + 1
        links[gone, 0] = kept
        links[kept, 1] += links[gone, 1]
        for symbol in range(n_symbols + 1):
            flows[entry, symbol] = flows[kept, symbol]
            flows[kept, symbol] += flows[gone, symbol]
        for symbol in range(n_symbols):
            here, there = delta[kept, symbol], delta[gone, symbol]
            delta[entry, symbol] = here
            if here < 0:
                delta[kept, symbol] = there
            elif there >= 0 and there != here:  # an absent transition forces nothing
                pending[tail, 0], pending[tail, 1], tail = here, there, tail + 1
    return unions, max(loss, 0.0)


@kernel
def undo(flows: Floats, delta: Ints, links: Ints, unions: int) -> None:
    n = len(links) // 2
    for entry in range(n + unions - 1, n - 1, -1):
        kept, gone = links[entry, 0], links[entry, 1]
        links[gone, 0] = gone
        links[kept, 1] -= links[gone, 1]
        for symbol in range(flows.shape[1]):
            flows[kept, symbol] = flows[entry, symbol]
        for symbol in range(delta.shape[1]):
            delta[kept, symbol] = delta[entry, symbol]


@kernel
def quotient(
    flows: Floats,
    delta: Ints,
    links: Ints,
    row_of: Ints,
    targets: Ints,
    morph: Floats,
    shares: Floats,
) -> int:
    """Write the merged machine (Algorithm 3) in the first rows of the last three arrays."""
    size, total = 0, 0.0
    for root in range(len(row_of)):
        if links[root, 0] == root:
            row_of[root], size, total = size, size + 1, total + flows[root, -1]
    for root in range(len(row_of)):
        if links[root, 0] == root:
            row, weight = row_of[root], flows[root, -1]
            shares[row] = weight / total
            for symbol in range(delta.shape[1]):
                target = delta[root, symbol]
                targets[row, symbol] = row_of[find(links, target)] if target >= 0 else -1
                morph[row, symbol] = flows[root, symbol] / weight if weight > 0 else 0.0
    return size


@kernel
def saving(flows: Floats, links: Ints, unions: int, table: Floats) -> float:
    """The bits of description that the trial's unions save, by the rows alone."""
    n, rows, saved = len(links) // 2, flows[:, :-1], 0.0
    for entry in range(n, n + unions):
        gone = links[entry, 1]
        saved += row_bits(rows, entry, table) + row_bits(rows, gone, table)
        for symbol in range(rows.shape[1]):  # the last row of the log is never used: add up there
            rows[-1, symbol] = rows[entry, symbol] + rows[gone, symbol]
        saved -= row_bits(rows, 2 * n - 1, table)
    return saved


@kernel
def best_partner(
    flows: Floats,
    delta: Ints,
    links: Ints,
    pending: Ints,
    a: int,
    partners: Ints,
    rate: float,
    most: int,
    table: Floats,
    must_pay: bool,
) -> tuple[float, int]:
    """The partner whose merge with `a` loses least for each state removed, and at most `rate`.

    With `must_pay`, the merge must also shorten the description. The partner is -1 if there is
    none. Most long closures collapse the machine, so only so many are followed to their end.
    """
    if must_pay:  # a merge saves about what it costs to state a row, beyond the row's likelihood
        own = row_bits(flows[:, :-1], a, table) - x_log_x(flows[a, -1])
        for symbol in range(delta.shape[1]):
            own += x_log_x(flows[a, symbol])
        rate = min(rate, own + _SPARE_BITS)
    best, budget = -1, _PATIENCE + len(links)
    for b in partners:
        if links[b, 0] != b or b == a:
            continue
        unions, loss = close(flows, delta, links, pending, a, b, rate, most, max(budget, _SLACK))
        budget -= unions
        own = loss / max(min(unions, most), 1)
        if (own < rate or (own == rate and best < 0 and own < np.inf)) and (
            not must_pay or saving(flows, links, unions, table) > 0
        ):
            rate, best = own, b
        undo(flows, delta, links, unions)
    return rate, best
