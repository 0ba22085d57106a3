"""What changed between two models."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, NamedTuple

from pfsastore import progress
from pfsastore.automaton.machine import Machine
from pfsastore.automaton.metric import between
from pfsastore.data.alphabet import Symbol, in_order
from pfsastore.display import Displayed
from pfsastore.lineage.changes import ROUNDING, StateChange, TransitionChange, changes_between
from pfsastore.lineage.step import Step
from pfsastore.model.comparison import comparable
from pfsastore.model.model import Model, as_model
from pfsastore.symbolize.base import Symbolizer
from pfsastore.text import counted, isolated, probability, visible

_SHOWN = 10  # the items of each list that a diff prints


class MemberChange(NamedTuple):
    """A member of the bank. Each pair holds a's value and then b's, or None where it is absent."""

    kind: str
    """`added`, `removed`, `relearnt` (it has another symbolizer or other states) or `recounted`."""
    name: str
    n_states: tuple[int | None, ...]
    entropy_rate: tuple[float | None, ...]


class LimitChange(NamedTuple):
    """The range outside which a statistic over `window` samples is an anomaly.

    Each side is (low, high), with None for no bound; or is None if that model has no such limit.
    """

    source: str
    statistic: str
    window: int
    before: tuple[float | None, float | None] | None
    after: tuple[float | None, float | None] | None


class Table(NamedTuple):
    headers: tuple[str, ...]
    rows: Sequence[tuple[str, ...]]
    total: int
    """How many rows there are, with those left out."""


@dataclass(frozen=True, repr=False)
class Diff(Displayed):
    """The change from a to b. Each pair holds a's value and then b's, and states are ids."""

    refs: tuple[str | None, str | None]
    related: bool
    """True if states were followed along steps, False if they were matched by behaviour."""
    steps: tuple[tuple[str, int], ...]
    """How many steps of each op lie between the two. Those walked backwards are `undone`."""
    n_states: tuple[int, int]
    entropy_rate: tuple[float, float]
    distance: float | None
    """The metric d; None if the symbolizers or modes differ."""
    symbolizers: tuple[str, str] | None
    """The two symbolizers, if they differ."""
    modes: tuple[str, str]
    symbols_added: tuple[Symbol, ...]
    symbols_removed: tuple[Symbol, ...]
    kept: tuple[int, ...]
    """The states that correspond one to one, under the same id."""
    states: tuple[StateChange, ...]
    transitions: tuple[TransitionChange, ...]
    """Those that changed, the greatest change in use first."""
    labels: tuple[Mapping[int, str], Mapping[int, str]] = field(hash=False)
    """The label of each state that `states` or `transitions` names, in a and in b."""
    bank: tuple[MemberChange, ...]
    """The members that changed."""
    limits: tuple[LimitChange, ...]
    """The anomaly limits that moved, the greatest move first."""

    def summary(self) -> dict[str, str]:
        """The change as a whole, as named phrases."""
        (n_a, n_b), (rate_a, rate_b) = self.n_states, self.entropy_rate
        steps = ", ".join(f"{count:,} {op}" for op, count in self.steps) or "none"
        members = Counter(member.kind for member in self.bank)
        phrases = {
            "steps": steps if self.related else "unrelated, so states are matched by behaviour",
            "states": f"{n_a:,} -> {n_b:,} ({n_b - n_a:+,}), {len(self.kept):,} kept",
            "entropy rate": f"{rate_a:.4f} -> {rate_b:.4f} ({rate_b - rate_a:+z.4f}) bits",
            "distance": "none, since the same symbols do not mean the same"
            if self.distance is None
            else f"{round(self.distance, 12):.4g}",
            "symbolizer": " -> ".join(self.symbolizers or ()),
            "mode": "" if self.modes[0] == self.modes[1] else " -> ".join(self.modes),
            "symbols added": _listed(list(map(visible, self.symbols_added))),
            "symbols removed": _listed(list(map(visible, self.symbols_removed))),
            "transitions": f"{len(self.transitions):,} changed",
            "bank": ", ".join(f"{counted(n, 'member')} {kind}" for kind, n in members.items()),
            "anomaly limits": f"{len(self.limits):,} moved" if self.limits else "",
        }
        return {name: phrase for name, phrase in phrases.items() if phrase}

    def tables(self, most: int | None = None) -> list[Table]:
        """The changes of each sort as rows of text, at `most` so many of each."""
        old, new = self.labels
        states = [
            (kind, _listed(_named(before, old), most), _listed(_named(after, new), most))
            for kind, before, after in self.states[:most]
        ]
        transitions = [
            (
                t.kind,
                _arrow(*_named([t.source_before], old), *_named([t.source_after], new)),
                visible(t.symbol),
                _arrow(*_named([t.target_before], old), *_named([t.target_after], new)),
                _moved(t.probability_before, t.probability_after),
            )
            for t in self.transitions[:most]
        ]
        bank = [
            (kind, name, _arrow(*map(_number, sizes)), _arrow(*map(_number, rates)))
            for kind, name, sizes, rates in self.bank[:most]
        ]
        limits = [
            (source, statistic, str(window), _range(before), _range(after))
            for source, statistic, window, before, after in self.limits[:most]
        ]
        moves = "transitions", "source", "symbol", "target", "probability"
        return [
            Table(("states", "before", "after"), states, len(self.states)),
            Table(moves, transitions, len(self.transitions)),
            Table(("bank", "member", "states", "entropy rate"), bank, len(self.bank)),
            Table(("limits", "statistic", "window", "before", "after"), limits, len(self.limits)),
        ]

    def __str__(self) -> str:
        lines = [f"{self.refs[0] or 'a'} -> {self.refs[1] or 'b'}"]
        lines += [f"{name}: {phrase}" for name, phrase in self.summary().items()]
        for headers, rows, total in self.tables(_SHOWN):
            if rows:
                lines += ["", " | ".join(headers), *("  " + " | ".join(row) for row in rows)]
            if total > _SHOWN:
                lines.append(f"  and {total - _SHOWN:,} more")
        return isolated("\n".join(lines))

    __repr__ = __str__


def _listed(items: Sequence[str], most: int | None = _SHOWN) -> str:
    rest = [] if most is None or len(items) <= most else [f"{len(items) - most:,} more"]
    return ", ".join([*items[:most], *rest])


def _named(states: Iterable[int | None], labels: Mapping[int, str]) -> list[str]:
    return ["none" if state is None else f"{state} ({visible(labels[state])})" for state in states]


def _arrow(before: str, after: str) -> str:
    return before if before == after else f"{before} -> {after}"


def _moved(before: float, after: float) -> str:
    """Two probabilities, with the digits that it takes to tell them apart."""
    if probability(before) == probability(after) and abs(before - after) > ROUNDING:
        return f"{probability(before)} ({after - before:+.2g})"
    return _arrow(probability(before), probability(after))


def _number(value: float | None) -> str:
    return "none" if value is None else f"{value:.5g}"


def _range(bounds: tuple[float | None, float | None] | None) -> str:
    low, high = bounds or (None, None)
    if low is not None and high is not None:
        return f"{_number(low)} to {_number(high)}"
    if low is not None:
        return f"from {_number(low)}"
    return "none" if high is None else f"up to {_number(high)}"


def diff(a: Any, b: Any, path: Iterable[tuple[Step, bool]] | None = None) -> Diff:
    """Which states became which, and which transitions changed, from a to b.

    `a` and `b` are machines, models or runs. `path` lists the steps from a to b, each with True if
    it is walked forwards. Without one, states are matched by behaviour.

    >>> fair, bent = (Machine("HT", [[0, 0]], [[p, 1 - p]]) for p in (0.5, 0.75))
    >>> diff(fair, bent).transitions[0].probability_after
    0.75
    """
    first, second = as_model(a), as_model(b)
    old, new = first.machine, second.machine
    steps = None if path is None else list(path)
    with progress.task("Comparing"):
        changes, transitions = changes_between(old, new, steps)
        states = tuple(c for c in changes if c.kind != "matched" or c.before != c.after)
        before = [c.before for c in states] + [
            (t.source_before, t.target_before) for t in transitions
        ]
        after = [c.after for c in states] + [(t.source_after, t.target_after) for t in transitions]
        labels = _labels(old, before), _labels(new, after)
        distance = None if not comparable(a, b) else 0.0 if old == new else between(old, new)
    kept = {c.before[0] for c in changes if c.kind == "matched" and c.before == c.after}
    bare = isinstance(a, Machine) or isinstance(b, Machine)  # it says nothing of its symbols
    same = bare or first.symbolizer == second.symbolizer
    ops = Counter(step.op if forward else f"{step.op} undone" for step, forward in steps or ())
    return Diff(
        refs=(first.ref, second.ref),
        related=steps is not None,
        steps=tuple(ops.items()),
        n_states=(old.n_states, new.n_states),
        entropy_rate=(old.entropy_rate, new.entropy_rate),
        distance=distance,
        symbolizers=None if same else (described(first.symbolizer), described(second.symbolizer)),
        modes=(first.mode, second.mode),
        symbols_added=in_order({*new.alphabet} - {*old.alphabet}),
        symbols_removed=in_order({*old.alphabet} - {*new.alphabet}),
        kept=tuple(sorted(kept)),
        states=states,
        transitions=transitions,
        labels=labels,
        bank=() if bare else tuple(_member_changes(first.bank, second.bank)),
        limits=_limit_changes(first, second),
    )


def _labels(machine: Machine, groups: Iterable[Iterable[int | None]]) -> dict[int, str]:
    named, labels = set(chain.from_iterable(groups)), machine.labels
    return {state: labels[row] for row, state in enumerate(machine.state_ids) if state in named}


def _member_changes(a: Mapping[str, Model], b: Mapping[str, Model]) -> Iterator[MemberChange]:
    for name in dict.fromkeys([*a, *b]):
        old, new = sides = a.get(name), b.get(name)
        if old is None or new is None:
            kind = "added" if old is None else "removed"
        elif old == new:
            continue
        else:
            same = (old.symbolizer, old.machine.contexts) == (new.symbolizer, new.machine.contexts)
            kind = "recounted" if same else "relearnt"
        sizes = tuple(side.machine.n_states if side else None for side in sides)
        rates = tuple(side.machine.entropy_rate if side else None for side in sides)
        yield MemberChange(kind, name, sizes, rates)


def _limit_changes(a: Model, b: Model) -> tuple[LimitChange, ...]:
    if not (a.calibration and b.calibration):
        return ()
    from pfsastore.model.anomaly.thresholds import limits_of

    old, new = (
        {(x.source, x.statistic, x.window): (x.low, x.high) for x in limits_of(m)} for m in (a, b)
    )
    changes = [LimitChange(*key, old.get(key), new.get(key)) for key in old | new]
    return tuple(sorted((c for c in changes if _move(c) > ROUNDING), key=_move, reverse=True))


def _move(change: LimitChange) -> float:
    """How far the bounds moved, relative to the largest. One that came or went counts as 1."""
    if change.before == change.after:
        return 0.0
    before, after = change.before or (None, None), change.after or (None, None)
    size = max(abs(bound) for bound in (*before, *after) if bound is not None)
    return max(
        1.0 if old is None or new is None else abs(new - old) / size
        for old, new in zip(before, after, strict=True)
        if old != new
    )


def described(symbolizer: Symbolizer | None) -> str:
    """A symbolizer with what fitting found, in full where that is short."""
    if symbolizer is None:
        return "none"
    found = [
        f"{name} {' '.join(f'{x:.6g}' for x in array.ravel().tolist())}"
        if array.size <= _SHOWN
        else f"{array.size:,} {name}"
        for name, array in symbolizer.arrays.items()
        if array.size and name not in symbolizer.params
    ]
    return f"{symbolizer!r} with {', '.join(found)}" if found else repr(symbolizer)
