"""Which states of one machine became which of another, and which transitions changed."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pfsastore.arrays import Ints
from pfsastore.automaton.machine import Machine
from pfsastore.data.alphabet import Symbol, in_order
from pfsastore.lineage.matching import aligned, match, side_by_side
from pfsastore.lineage.step import Step

ROUNDING = 1e-12  # probabilities that differ by less are equal but for the order of their sums

Origins = dict[int, frozenset[int]]
"""For each state id of b, the ids of the states of a that it came from."""


class StateChange(NamedTuple):
    """States of a, and the states of b that they became."""

    kind: str
    """`split`, `merged`, `regrouped` (both at once), `matched` (one to one), `added`, `removed`."""
    before: tuple[int, ...]
    after: tuple[int, ...]


class TransitionChange(NamedTuple):
    """One symbol's transition from a state of a, and from a state of b that it became."""

    kind: str
    """`added`, `removed`, `redirected` (the targets do not correspond) or `reweighted`."""
    symbol: Symbol
    source_before: int
    source_after: int
    target_before: int | None
    target_after: int | None
    probability_before: float
    probability_after: float


def changes_between(
    a: Machine, b: Machine, path: list[tuple[Step, bool]] | None
) -> tuple[list[StateChange], tuple[TransitionChange, ...]]:
    """What became of every state of a, along the `path` of steps or else by behaviour, and the
    transitions that differ."""
    symbols = {s: code for code, s in enumerate(in_order({*a.alphabet, *b.alphabet}))}
    origins = _matched(a, b, symbols) if path is None else _followed(a, b, path)
    states = list(_state_changes(a, origins))
    return states, _transition_changes(a, b, symbols, origins, states)


def _matched(a: Machine, b: Machine, symbols: dict[Symbol, int]) -> Origins:
    if a == b:
        return {new: frozenset([old]) for old, new in zip(a.state_ids, b.state_ids, strict=True)}
    found = defaultdict(list)
    for row_a, row_b in match(a, b, symbols).T.tolist():
        found[b.state_ids[row_b]].append(a.state_ids[row_a])
    return {state: frozenset(found[state]) for state in b.state_ids}


def _followed(a: Machine, b: Machine, path: list[tuple[Step, bool]]) -> Origins:
    """Follow each state along the steps.

    A living state points to a node: a row of a, or a later node that joins earlier ones. Keeping
    sets at each step instead would cost n squared for a class that grows one state at a time.
    """
    node_of = {state: row for row, state in enumerate(a.state_ids)}
    joined: list[list[int]] = [[] for _ in node_of]
    for step, forward in path:
        made: dict[int, int] = {}
        for sides in step.replacements():
            ended, begun = sides if forward else sides[::-1]
            made |= dict.fromkeys(begun, len(joined))
            joined.append([node_of.pop(state) for state in ended])
        node_of |= made
    reached = {node: _leaves(node, joined, a.state_ids) for node in set(node_of.values())}
    return {state: reached[node_of[state]] for state in b.state_ids}


def _leaves(node: int, joined: list[list[int]], ids: tuple[int, ...]) -> frozenset[int]:
    seen, waiting = {node}, [node]
    while waiting:
        fresh = set(joined[waiting.pop()]) - seen
        seen |= fresh
        waiting += fresh
    return frozenset(ids[row] for row in seen if row < len(ids))


def _state_changes(a: Machine, origins: Origins) -> Iterator[StateChange]:
    """One change for each set of origins. A state that went several ways is in several."""
    became = defaultdict(list)
    for state, sources in origins.items():
        became[sources].append(state)
    ways = Counter(state for sources in became for state in sources)
    for sources, after in sorted(became.items(), key=lambda item: (min(item[0] or [-1]), item[1])):
        divided = len(after) > 1 or any(ways[state] > 1 for state in sources)
        if len(sources) > 1:
            kind = "regrouped" if divided else "merged"
        else:
            kind = "split" if divided else "matched"
        yield StateChange(kind if sources else "added", tuple(sorted(sources)), tuple(after))
    if gone := tuple(state for state in a.state_ids if state not in ways):
        yield StateChange("removed", gone, ())


def _row_pairs(a: Machine, b: Machine, changes: list[StateChange]) -> tuple[Ints, Ints]:
    """The rows to compare. Where many became many, each meets the other side's most used."""
    share_a = dict(zip(a.state_ids, a.stationary.tolist(), strict=True))
    share_b = dict(zip(b.state_ids, b.stationary.tolist(), strict=True))
    pairs = set()
    for _, before, after in changes:
        if before and after:
            old, new = max(before, key=share_a.__getitem__), max(after, key=share_b.__getitem__)
            pairs |= {(state, new) for state in before} | {(old, state) for state in after}
    ids = np.array(sorted(pairs), np.int64).reshape(-1, 2)
    return np.searchsorted(a.state_ids, ids[:, 0]), np.searchsorted(b.state_ids, ids[:, 1])


def _transition_changes(
    a: Machine, b: Machine, symbols: dict[Symbol, int], origins: Origins, changes: list[StateChange]
) -> tuple[TransitionChange, ...]:
    old, new, (rows_a, rows_b) = aligned(a, symbols), aligned(b, symbols), _row_pairs(a, b, changes)
    added = np.stack(side_by_side(new, old, rows_b, rows_a))[[0, 2, 1]]
    pair, was, now = np.hstack([side_by_side(old, new, rows_a, rows_b), added[:, added[1] < 0]])
    rows_a, rows_b = rows_a[pair], rows_b[pair]
    code = np.where(was >= 0, old.codes[was], new.codes[now])
    before, after = old.probabilities[was] * (was >= 0), new.probabilities[now] * (now >= 0)
    use = np.minimum(a.stationary[rows_a], b.stationary[rows_b])
    order = np.lexsort((code, pair, -np.round(use * abs(before - after), 12)))
    ids_a, ids_b = np.array(a.state_ids, object), np.array(b.state_ids, object)
    columns = (
        np.array(list(symbols), object)[code],
        ids_a[rows_a],
        ids_b[rows_b],
        np.append(ids_a[old.targets], [None])[was],
        np.append(ids_b[new.targets], [None])[now],
        before,
        after,
    )
    rows = zip(*(column[order].tolist() for column in columns), strict=True)
    return tuple(TransitionChange(kind, *row) for row in rows if (kind := _kind(origins, *row[3:])))


def _kind(origins: Origins, old: int | None, new: int | None, p_old: float, p_new: float) -> str:
    if old is None or new is None:
        return "added" if old is None else "removed"
    if old not in origins[new]:
        return "redirected"
    return "reweighted" if abs(p_old - p_new) > ROUNDING else ""
