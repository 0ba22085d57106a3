"""A state as a box, and transitions as an arrow."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from pfsastore.plot.layout import Arrow, Box, Drawing
from pfsastore.plot.names import Names
from pfsastore.plot.style import letter, percent
from pfsastore.text import counted, probability, visible

END_BOX = Box(("end",), title="The trace ends", round=True)
"""Where the arrows on END lead. Drawn back to the start, they would cross the whole picture."""
_SYMBOLS_PER_ARROW = 3  # so that an arrow's text is no taller than a box
_SYMBOLS_PER_TOOLTIP = 40  # lines that fit a screen
_LINE = 24  # an arrow's longer text is broken in two, since long ones make a picture wide

Groups = Mapping[int, int]
"""The colour of each highlighted state id."""


class Move(NamedTuple):
    """One symbol of an arrow."""

    probability: float
    code: int
    times: int | None
    flow: float = 0.0


def state_box(
    names: Names, state: int, label: str, share: float, groups: Groups, start: bool, partial: bool
) -> Box:
    mark = f"[{letter(groups[state])}] " if state in groups and any(groups.values()) else ""
    lines = *names.lines(label), f"{mark}#{state} {percent(share)}"
    return Box(lines, state, f"State {state}: {visible(label)}", groups.get(state), partial, start)


def moves_arrow(names: Names, moves: list[Move], use: float, likeliest: bool) -> Arrow:
    """An arrow that has no ends yet."""
    moves = sorted(moves, key=lambda move: -move.probability)
    named = moves if len(moves) <= _SYMBOLS_PER_ARROW else moves[: _SYMBOLS_PER_ARROW - 1]
    lines = [f"{names.symbols[code]}: {probability(p, 2)}" for p, code, *_ in named]
    if len(moves) == 1 and len(lines[0]) > _LINE:
        lines = _halved(lines[0])
    if rest := moves[len(named) :]:
        lines.append(f"{len(rest):,} more: {probability(sum(m.probability for m in rest), 2)}")
    title = [
        f"{names.whole[code]}: {probability(p)}" + (f", {counted(times, 'time')}" if times else "")
        for p, code, times, _ in moves[:_SYMBOLS_PER_TOOLTIP]
    ]
    return Arrow(0, 0, tuple(lines), "\n".join(title), use, likeliest)


def _halved(line: str) -> list[str]:
    gaps = [gap.end() for gap in re.finditer("[ …_]", line[:-8])] or [len(line)]
    cut = min(gaps, key=lambda place: abs(place - len(line) / 2))
    return [part.strip() for part in (line[:cut], line[cut:]) if part]


def captioned(drawing: Drawing, names: Names, note: str) -> Drawing:
    parts: list[Box | Arrow] = [*drawing.boxes, *drawing.arrows]
    return drawing._replace(note=note, key=names.key(part.title for part in parts))
