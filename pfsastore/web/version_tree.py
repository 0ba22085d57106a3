"""The version tree, folded into stretches and laid out in lanes, with the newest at the top."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from pfsastore.store.store import Store
from pfsastore.store.values import Event, SavedRun, Version

ROW, LANE = 30, 16


class Stretch(NamedTuple):
    """Consecutive versions of one run. Only the last can have a branch, an alias or a rollback."""

    first: int
    last: Version
    parent: int | None
    run: SavedRun
    rollbacks: list[Event]
    """Those that moved the head to its last version, or away from it."""


class Tree(NamedTuple):
    stretches: list[Stretch]
    lanes: list[int]
    lines: list[str]
    """An SVG path from each stretch to its parent."""

    @property
    def size(self) -> tuple[int, int]:
        return LANE * (max(self.lanes, default=0) + 1) + 6, ROW * len(self.lanes)

    def centre(self, row: int) -> tuple[int, int]:
        return _centre(row, self.lanes[row])


def version_tree(
    store: Store, runs: Sequence[SavedRun], events: Sequence[Event], marked: Iterable[int] = ()
) -> Tree:
    """The tree of these runs, newest first. A stretch also ends at each `marked` number."""
    if not runs:
        return Tree([], [], [])
    name = runs[0].name
    rollbacks: dict[int | None, list[Event]] = {}
    for event in events:
        for number in (event.number, event.detail["from"]) if event.action == "rollback" else ():
            rollbacks.setdefault(number, []).append(event)
    quoted = name.replace("'", "''")
    aliased = store.search(f"name = '{quoted}' and alias is not null", archived=True)
    ends = {store.version(name).number, *marked, *rollbacks, *(run.base for run in runs)}
    cuts = sorted(n for n in ends | {version.number for version in aliased} if n is not None)
    stretches = [
        Stretch(first, last, parent, run, rollbacks.get(last.number, []))
        for run in runs
        for first, last, parent in _pieces(store, run, cuts)
    ]
    lanes = _lanes(stretches)
    return Tree(stretches, lanes, list(_lines(stretches, lanes)))


def _pieces(
    store: Store, run: SavedRun, cuts: list[int]
) -> Iterator[tuple[int, Version, int | None]]:
    last = run.result
    for cut in reversed(cuts[bisect_left(cuts, run.first) : bisect_right(cuts, run.last - 1)]):
        yield cut + 1, last, cut
        last = store.version(f"{run.name}:{cut}")
    yield run.first, last, run.base


def _lanes(stretches: Sequence[Stretch]) -> list[int]:
    """A lane is held from a stretch down to its parent, which takes the leftmost that waits."""
    waiting: list[int | None] = []
    lanes = []
    for stretch in stretches:
        number = stretch.last.number
        if number not in waiting and None not in waiting:
            waiting.append(None)
        lane = waiting.index(number if number in waiting else None)
        waiting = [None if awaited == number else awaited for awaited in waiting]
        waiting[lane] = stretch.parent
        lanes.append(lane)
    return lanes


def _centre(row: int, lane: int) -> tuple[int, int]:
    return LANE * lane + LANE // 2, ROW * row + ROW // 2


def _lines(stretches: Sequence[Stretch], lanes: list[int]) -> Iterator[str]:
    rows = {stretch.last.number: row for row, stretch in enumerate(stretches)}
    for row, stretch in enumerate(stretches):
        x, y = _centre(row, lanes[row])
        if stretch.parent in rows:
            to_x, to_y = _centre(rows[stretch.parent], lanes[rows[stretch.parent]])
            yield f"M{x},{y}V{to_y - LANE}Q{x},{to_y} {to_x},{to_y}"
        elif stretch.parent is not None:  # it lies on a later page
            yield f"M{x},{y}V{ROW * len(stretches)}"
