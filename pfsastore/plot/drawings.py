"""What to draw of a machine: all of it, its busiest part, or the surroundings of some states."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from pfsastore.arrays import Array
from pfsastore.automaton.machine import Machine
from pfsastore.lineage.step import Step
from pfsastore.plot.layout import Arrow, Drawing, Point, fitted, lay_out
from pfsastore.plot.names import names_of
from pfsastore.plot.parts import END_BOX, Groups, Move, captioned, moves_arrow, state_box
from pfsastore.plot.style import percent
from pfsastore.text import counted

STATES = 16  # what a page's width holds at a readable size
MAX_STATES = 60  # beyond this a layout takes many seconds, and cannot be read
STEP_STATES = 9  # two such pictures fit side by side
MAX_ARROWS = 600  # of a map; Graphviz needs seconds for these, and minutes for a few thousand
_MAP_SHARES = 0.5, 0.7, 0.8, 0.9, 0.95, 0.99  # of all moves, at the stops of a map's slider
_MAP_SIZES = 32, 80, 200  # transitions at the first stops, where half of all moves take more
_ENDED = -1  # in place of a row, the end of a trace

Links = dict[tuple[int, int], list[int]]
"""For a source row and a target row, the symbols that lead from one to the other."""


def machine_drawing(
    machine: Machine,
    groups: Groups | None = None,
    max_states: int | None = None,
    frame: Point = (1000.0, 1100.0),
) -> Drawing:
    """The machine, or if it is too large the states round those of `groups`, or the likeliest.

    It is turned to suit `frame`. Without `max_states`, an excerpt is also cut down to suit it.
    """
    if max_states:
        return excerpt(machine, groups or {}, max_states, frame)
    attempts = [(STATES, False), (STATES, True)]
    if machine.n_states > STATES:
        attempts = [(STATES, True), (12, True), (8, True)]
    for most, sparse in attempts:
        drawing = excerpt(machine, groups or {}, most, frame, sparse)
        if drawing.overflow(frame) < 1.3:  # its text is still legible
            break
    return drawing


def excerpt(
    machine: Machine, groups: Groups, max_states: int, frame: Point | None, sparse: bool = False
) -> Drawing:
    """At most `max_states` states, with fewer arrows if `sparse`.

    Without a frame to fit, the picture runs downwards.
    """
    focus = np.flatnonzero(np.isin(machine.state_ids, list(groups))).tolist()
    focus.sort(key=lambda row: -machine.stationary[row])
    focus = focus[:max_states] if machine.n_states > max_states else []
    rows = _around(machine, focus, max_states) if focus else _likeliest(machine, max_states)
    links = _links(machine, rows)
    if focus:
        links = {ends: codes for ends, codes in links.items() if set(ends) & set(focus)}
    heaviest = _heaviest(machine, links)
    # Any more arrows would crowd out each other's texts.
    most = round((1.5 if sparse or focus else 2.5) * max_states)
    kept = list(dict.fromkeys([*_backbone(heaviest), *heaviest]))[:most]
    return _drawing(machine, rows, {ends: links[ends] for ends in sorted(kept)}, groups, frame)


def map_levels(machine: Machine) -> list[Drawing]:
    """Ever fuller drawings: from the transitions that make half of all moves, to all of them."""
    order = np.argsort(-machine.flows, axis=None, kind="stable")
    order = order[machine.morph.flat[order] > 0][:MAX_ARROWS]
    levels: dict[int, Drawing] = {}
    for size in _stops(np.cumsum(machine.flows.flat[order]) / machine.flows.sum()):
        sources, codes = np.unravel_index(order[:size], machine.morph.shape)
        start = [] if machine.start is None else [machine.start]
        rows = list(
            dict.fromkeys([*start, *sources.tolist(), *machine.delta[sources, codes].tolist()])
        )
        links = _links(machine, rows)
        least = machine.flows.flat[order[size - 1]]
        heaviest = _heaviest(machine, links)
        kept = [e for e in heaviest if machine.flows[e[0], links[e]].max() >= least][:size]
        kept = sorted({*_backbone(heaviest), *kept})
        if len(kept) not in levels:
            levels[len(kept)] = _drawing(machine, rows, {e: links[e] for e in kept}, {}, None)
    return list(levels.values())


def _stops(covered: Array) -> list[int]:
    """How many transitions each level has, given the share of all moves that the first k make."""
    sizes = {int(np.searchsorted(covered, share)) + 1 for share in _MAP_SHARES}
    sizes |= {size for size in _MAP_SIZES if size < min(sizes)}
    stops = [len(covered)]
    for size in sorted(sizes, reverse=True):
        # A large level is slow to lay out, so it must differ much from the next.
        if size < stops[-1] * (1 if size <= _MAP_SIZES[1] else 0.6):
            stops.append(size)
    return stops[::-1]


def step_groups(step: Step) -> tuple[Groups, Groups]:
    """The states that a step replaced and those that it made, with one colour for each class."""
    classes = list(enumerate(step.replacements()))
    before = {state: group for group, (ended, _) in classes for state in ended}
    return before, {state: group for group, (_, begun) in classes for state in begun}


def _exchange(machine: Machine, rows: list[int]) -> Array:
    """For each state, its shares of what leaves and enters each of these, added up."""
    taken = machine.morph > 0
    if machine.traces:  # an end is drawn as a box of its own, and so joins no two states
        taken[:, -1] = False
    leaving, entering = taken[rows], np.isin(machine.delta, rows) & taken
    n, targets = machine.n_states, machine.delta[entering]
    flows = machine.flows[entering] + 1e-12  # a transient state has neighbours too
    shares = flows / np.bincount(targets, flows)[targets]
    out = np.bincount(machine.delta[rows][leaving], machine.morph[rows][leaving], n)
    return np.asarray(out + np.bincount(np.nonzero(entering)[0], shares, n))


def _likeliest(machine: Machine, most: int) -> list[int]:
    """Each next state is the likeliest of those that touch one already chosen, if any does.
    Traces are followed forwards from their start, so that the picture tells whole cases."""
    shares = machine.stationary
    first = int(shares.argmax()) if machine.start is None else machine.start
    if machine.n_states <= most:
        return [first, *(row for row in range(machine.n_states) if row != first)]
    rows = [first]
    merit: Array
    while len(rows) < most:
        if machine.traces:
            taken = machine.morph[rows] > 0
            merit = np.bincount(machine.delta[rows][taken], machine.flows[rows][taken], len(shares))
        else:
            merit = shares + (_exchange(machine, rows) > 0)
        merit[rows] = -1
        rows.append(int(merit.argmax()))
    return rows


def _around(machine: Machine, focus: list[int], most: int) -> list[int]:
    """The states in focus, and the neighbours with which they exchange the most flow."""
    flow = _exchange(machine, focus)
    flow[focus] = 0
    nearest = np.argsort(-flow, kind="stable")[: most - len(focus)]
    return sorted([*focus, *nearest[flow[nearest] > 0].tolist()])


def _links(machine: Machine, rows: list[int]) -> Links:
    """The transitions that can be taken among these rows, or that end a trace."""
    targets = machine.delta[rows]
    if machine.traces:
        targets[:, -1] = _ENDED
    links: Links = defaultdict(list)
    inside = np.isin(targets, [*rows, _ENDED]) & (machine.morph[rows] > 0)
    for place, code in np.argwhere(inside).tolist():
        links[rows[place], targets.item(place, code)].append(code)
    return links


def _heaviest(machine: Machine, links: Links) -> list[tuple[int, int]]:
    flow = machine.flows.item
    return sorted(links, key=lambda ends: -sum([flow(ends[0], code) for code in links[ends]]))


def _backbone(heaviest: Sequence[tuple[int, int]]) -> list[tuple[int, int]]:
    """Every state's main way out and main way in, so that none is left floating."""
    moves = [ends for ends in reversed(heaviest) if ends[0] != ends[1]]
    main = {ends for side in (0, 1) for ends in {e[side]: e for e in moves}.values()}
    return [ends for ends in heaviest if ends in main]


def _drawing(
    machine: Machine, rows: list[int], links: Links, groups: Groups, frame: Point | None
) -> Drawing:
    names, drawn = names_of(machine.alphabet), dict.fromkeys(rows, 0)
    for (source, _), codes in links.items():
        drawn[source] += len(codes)
    boxes = {}
    for row in rows:
        named = machine.state_ids[row], machine.labels[row], machine.stationary[row]
        partial = drawn[row] < int(np.count_nonzero(machine.morph[row]))
        boxes[row] = state_box(names, *named, groups, row == machine.start, partial)
    if any(target == _ENDED for _, target in links):
        boxes[_ENDED] = END_BOX
    place = {row: index for index, row in enumerate(boxes)}
    busiest = max((machine.flows[row, codes].sum() for (row, _), codes in links.items()), default=0)
    arrows = [
        _arrow(machine, row, codes, busiest)._replace(source=place[row], target=place[target])
        for (row, target), codes in links.items()
    ]
    shown = list(boxes.values())
    drawing = fitted(shown, arrows, frame) if frame else lay_out(shown, arrows, across=False)
    return captioned(drawing, names, _note(machine, rows, links, any(b.partial for b in shown)))


def _arrow(machine: Machine, row: int, codes: list[int], busiest: float) -> Arrow:
    morph, counts = machine.morph[row], machine.counts
    moves = [
        Move(morph.item(code), code, None if counts is None else counts.item(row, code))
        for code in codes
    ]
    use = math.sqrt(machine.flows[row, codes].sum() / (busiest or 1))
    likeliest = max(moves).probability == morph.max().item()
    return moves_arrow(names_of(machine.alphabet), moves, use, likeliest)


def _note(machine: Machine, rows: list[int], links: Links, partial: bool) -> str:
    total, parts = np.count_nonzero(machine.morph), []
    if len(rows) < machine.n_states:
        share = percent(machine.stationary[rows].sum())
        parts.append(f"{len(rows):,} of {machine.n_states:,} states ({share} of visits)")
    if (drawn := sum(map(len, links.values()))) < total:
        flow = sum(machine.flows[row, codes].sum() for (row, _), codes in links.items())
        share = percent(flow / machine.flows.sum())
        parts.append(f"{drawn:,} of {counted(int(total), 'transition')} ({share} of moves)")
    dashes = " A dashed state has transitions that are left out." if partial else ""
    return f"Showing {' and '.join(parts)}.{dashes}" if parts else ""
