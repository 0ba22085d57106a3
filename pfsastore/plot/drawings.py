"""What to draw of a machine: all of it, its likeliest states, or one neighbourhood."""

import textwrap
from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from pfsastore.arrays import Array
from pfsastore.automaton.machine import Machine
from pfsastore.lineage.step import Step
from pfsastore.plot.layout import Arrow, Box, Drawing, Point, fitted, lay_out
from pfsastore.plot.style import letter, percent
from pfsastore.text import counted, probability, shortened, visible

STATES = 16
MAX_STATES = 60  # beyond this a layout takes many seconds, and cannot be read
STEP_STATES = 9
_LINE = 16
_SYMBOLS_PER_ARROW = 3

Groups = Mapping[int, int]
"""The colour of each highlighted state id."""


def machine_drawing(
    machine: Machine,
    groups: Groups | None = None,
    max_states: int | None = None,
    frame: Point = (1000.0, 640.0),
) -> Drawing:
    """The machine, or if it is too large the states round those of `groups`, or the likeliest.

    It is turned to suit `frame`. Without `max_states`, an excerpt is also cut down to suit it.
    """
    for most in (max_states,) if max_states else (STATES, 12, 8):
        drawing = _drawing(machine, groups or {}, most, frame)
        if machine.n_states <= most or drawing.overflow(frame) < 1.2:
            break
    return drawing


def _drawing(machine: Machine, groups: Groups, max_states: int, frame: Point | None) -> Drawing:
    focus = np.flatnonzero(np.isin(machine.state_ids, list(groups))).tolist()
    if machine.n_states <= max_states:
        rows, focus = _likeliest(machine, max_states), []
    else:
        rows = _around(machine, focus, max_states) if focus else _likeliest(machine, max_states)
    links = _links(machine, rows, focus, round((1.4 if focus else 2.5) * max_states))
    drawn = np.zeros(len(rows), np.int64)
    for (source, _), symbols in links.items():
        drawn[source] += len(symbols)
    partial = drawn < (machine.morph[rows] > 0).sum(axis=1)
    boxes = [_box(machine, row, groups, cut) for row, cut in zip(rows, partial, strict=True)]
    arrows = [_arrow(machine, rows[ends[0]], ends, symbols) for ends, symbols in links.items()]
    drawing = fitted(boxes, arrows, frame) if frame else lay_out(boxes, arrows, across=False)
    return drawing._replace(note=_note(machine, rows, int(drawn.sum()), bool(partial.any())))


def step_groups(step: Step) -> tuple[Groups, Groups]:
    """The states that a step replaced and those that it made, with one colour for each class."""
    classes = list(enumerate(step.replacements()))
    before = {state: group for group, (ended, _) in classes for state in ended}
    return before, {state: group for group, (_, begun) in classes for state in begun}


def step_drawings(
    before: Machine | None, after: Machine, step: Step, max_states: int = STEP_STATES
) -> tuple[Drawing | None, Drawing]:
    """The machine on each side of a step, with the states that it touched highlighted.

    Both run downwards, so that they can be compared.
    """
    if before is None:
        return None, machine_drawing(after, frame=(900, 640))
    old, new = step_groups(step)
    return (
        _drawing(before, old, max_states, None),
        _drawing(after, new, max_states, None),
    )


def name_lines(label: str) -> list[str]:
    """A label on at most two lines.

    Of one long word the end stays, which is the newest; of merged labels the first, the likeliest.
    """
    text = visible(label)
    if len(text) <= _LINE:
        return [text]
    lines = textwrap.wrap(text.replace("|", "|\t"), _LINE, expand_tabs=False)
    lines = [line.replace("| ", "|") for line in lines]
    if len(lines) <= 2:
        return lines
    return [lines[0], lines[1].rstrip("…") + "…"] if "|" in text else ["…" + lines[-2], lines[-1]]


def _exchange(machine: Machine, rows: list[int]) -> Array:
    """For each state, its shares of what leaves and enters each of these, added up."""
    leaving, entering = machine.morph[rows] > 0, np.isin(machine.delta, rows) & (machine.morph > 0)
    n, targets = machine.n_states, machine.delta[entering]
    flows = machine.flows[entering] + 1e-12  # a transient state has neighbours too
    shares = flows / np.bincount(targets, flows)[targets]
    out = np.bincount(machine.delta[rows][leaving], machine.morph[rows][leaving], n)
    return np.asarray(out + np.bincount(np.nonzero(entering)[0], shares, n))


def _likeliest(machine: Machine, most: int) -> list[int]:
    """Each next state is the likeliest of those that touch one already chosen, if any does."""
    shares = machine.stationary
    first = int(shares.argmax()) if machine.start is None else machine.start
    if machine.n_states <= most:
        return [first, *(row for row in range(machine.n_states) if row != first)]
    rows = [first]
    while len(rows) < most:
        merit = shares + (_exchange(machine, rows) > 0)
        merit[rows] = -1
        rows.append(int(merit.argmax()))
    return rows


def _around(machine: Machine, focus: list[int], most: int) -> list[int]:
    """The states in focus, and the neighbours with which they exchange the most flow."""
    if len(focus) > most:
        focus = sorted(focus, key=lambda row: -machine.stationary[row])[:most]
    flow = _exchange(machine, focus)
    flow[focus] = 0
    nearest = np.argsort(-flow, kind="stable")[: most - len(focus)]
    return sorted([*focus, *nearest[flow[nearest] > 0].tolist()])


def _links(
    machine: Machine, rows: list[int], focus: list[int], most: int
) -> dict[tuple[int, int], list[int]]:
    """The symbols between each pair of drawn states, for the pairs that matter most."""
    place = {row: index for index, row in enumerate(rows)}
    links: dict[tuple[int, int], list[int]] = defaultdict(list)
    inside = np.isin(machine.delta[rows], rows) & (machine.morph[rows] > 0)
    for source, symbol in np.argwhere(inside).tolist():
        target = int(machine.delta[rows[source], symbol])
        if not focus or rows[source] in focus or target in focus:
            links[source, place[target]].append(symbol)
    if len(links) <= most:
        return links
    heaviest = sorted(links, key=lambda ends: -machine.flows[rows[ends[0]], links[ends]].sum())
    # Every state keeps its main way in and its main way out, so that none is left floating.
    main = [{e[side]: e for e in reversed(heaviest) if e[0] != e[1]}.values() for side in (0, 1)]
    kept = list(dict.fromkeys([*main[0], *main[1], *heaviest]))[:most]
    return {ends: links[ends] for ends in sorted(kept)}


def _box(machine: Machine, row: int, groups: Groups, partial: bool) -> Box:
    state, label = machine.state_ids[row], machine.labels[row]
    share = percent(machine.stationary[row])
    mark = f"[{letter(groups[state])}] " if state in groups and any(groups.values()) else ""
    return Box(
        (*name_lines(label), f"{mark}#{state} {share}"),
        state,
        f"State {state}: {visible(label)}",
        groups.get(state),
        bool(partial),
        row == machine.start,
    )


def _arrow(machine: Machine, row: int, ends: tuple[int, int], symbols: list[int]) -> Arrow:
    morph, names = machine.morph[row], shortened(machine.alphabet, _LINE)
    symbols = sorted(symbols, key=lambda symbol: -morph[symbol])
    named = symbols if len(symbols) <= _SYMBOLS_PER_ARROW else symbols[: _SYMBOLS_PER_ARROW - 1]
    lines = [f"{names[s]}: {probability(morph[s], 2)}" for s in named]
    if rest := symbols[len(named) :]:
        lines.append(f"{len(rest):,} more: {probability(morph[rest].sum(), 2)}")
    return Arrow(*ends, tuple(lines), float(morph[symbols].sum()), morph[symbols[0]] == morph.max())


def _note(machine: Machine, rows: list[int], transitions: int, partial: bool) -> str:
    total, parts = int((machine.morph > 0).sum()), []
    if len(rows) < machine.n_states:
        share = percent(machine.stationary[rows].sum())
        parts.append(f"{len(rows):,} of {machine.n_states:,} states ({share} of visits)")
    if transitions < total:
        parts.append(f"{transitions:,} of {counted(total, 'transition')}")
    dashes = " A dashed state has transitions that are left out." * partial
    return f"Showing {' and '.join(parts)}.{dashes}" if parts else ""
