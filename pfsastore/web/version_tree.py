"""The version tree, folded into rows and laid out in lanes, with the newest at the top."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from pfsastore.store.values import Audit, Event, SavedRun, Version

ROW, LANE = 30, 16  # pixels; the style sheet gives a row the same height
_RUNS = 300  # saves in the tree of a whole history, which is then about ten screens long


class Span(NamedTuple):
    """Consecutive versions of one run. Only the last can have a branch, a mark or a rollback."""

    first: int
    last: Version
    parent: int | None
    begins_run: bool
    rollbacks: list[Event]
    """Those that moved the head to its last version, or away from it."""


class Tree(NamedTuple):
    spans: list[Span]
    lanes: list[int]
    centres: list[tuple[int, int]]
    lines: list[str]
    """An SVG path from each span to its parent."""
    size: tuple[int, int]


def version_tree(
    runs: Sequence[SavedRun],
    find: Callable[[int], Version | None],
    events: Sequence[Event],
    marked: Iterable[int],
) -> Tree:
    """The tree of these runs, newest first. A row also ends at each `marked` number."""
    rollbacks = defaultdict(list)
    for event in events:
        if event.action == "rollback":
            for number in event.number, event.detail["from"]:
                rollbacks[number].append(event)
    ends = {*marked, *rollbacks, *(run.base for run in runs)}
    cuts = sorted(number for number in ends if isinstance(number, int))
    spans = []
    for run in runs:
        inner = cuts[bisect_left(cuts, run.first) : bisect_left(cuts, run.last)]
        lasts = [run.result, *filter(None, map(find, reversed(inner)))]
        for last, below in pairwise([*lasts, None]):
            first, parent = (below.number + 1, below.number) if below else (run.first, run.base)
            assert last is not None
            spans.append(Span(first, last, parent, not below, rollbacks[last.number]))
    lanes = _lanes(spans)
    centres = [(LANE * lane + LANE // 2, ROW * row + ROW // 2) for row, lane in enumerate(lanes)]
    size = LANE * (max(lanes, default=0) + 1) + 6, ROW * len(lanes)
    return Tree(spans, lanes, centres, list(_lines(spans, centres)), size)


def audited_tree(audit: Audit, marked: Iterable[int] = ()) -> Tree:
    """The tree of the versions that can be read, in which each bad one has a row of its own."""
    runs = [
        SavedRun(audit.name, own[0].number, own[-1].number, own[0].parent, None, "", own[-1])
        for own in by_run(audit.versions)[::-1][:_RUNS]
    ]
    known = {version.number: version for version in audit.versions}
    named = [v.number for v in audit.versions if v.is_head or v.aliases or v.tags or v.note]
    bad = [number - back for number in audit.bad for back in (0, 1)]
    return version_tree(runs, known.get, audit.events[::-1], [*marked, *named, *bad])


def by_run(versions: Sequence[Version]) -> list[list[Version]]:
    """Versions in order, divided wherever one is not the next step of the same save."""
    runs: list[list[Version]] = []
    expected = None
    for version in versions:
        if (version.number, version.step, version.created) != expected:
            runs.append([])
        runs[-1].append(version)
        expected = version.number + 1, version.step + 1, version.created
    return runs


def _lanes(spans: Sequence[Span]) -> list[int]:
    """A lane is held from a span down to its parent, which takes the leftmost that waits."""
    waiting: list[int | None] = []
    lanes = []
    for span in spans:
        number = span.last.number
        if number not in waiting and None not in waiting:
            waiting.append(None)
        lane = waiting.index(number if number in waiting else None)
        waiting = [None if awaited == number else awaited for awaited in waiting]
        waiting[lane] = span.parent
        lanes.append(lane)
    return lanes


def _lines(spans: Sequence[Span], centres: list[tuple[int, int]]) -> Iterator[str]:
    placed = {span.last.number: centre for span, centre in zip(spans, centres, strict=True)}
    for span, (x, y) in zip(spans, centres, strict=True):
        if span.parent in placed:
            to_x, to_y = placed[span.parent]
            yield f"M{x},{y}V{to_y - LANE}Q{x},{to_y} {to_x},{to_y}"
        elif span.parent is not None:  # it lies on a later page
            yield f"M{x},{y}V{ROW * len(spans)}"
