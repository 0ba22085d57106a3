"""What to draw of a machine: all of it, its busiest part, or the surroundings of some states."""

import math
from collections import defaultdict
from itertools import chain

import numpy as np

from pfsastore.arrays import Array
from pfsastore.automaton.machine import Machine
from pfsastore.lineage.step import Step
from pfsastore.plot.layout import Drawing, Point, fitted, lay_out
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

Links = dict[tuple[int, int], list[Move]]
"""The transitions from a source row to a target row, the most used pair first."""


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
    graph = _Graph(machine)
    rows = graph.around(focus, max_states) if focus else graph.likeliest(max_states)
    links = {e: own for e, own in graph.links(rows).items() if not focus or set(e) & set(focus)}
    # Any more arrows would crowd out each other's texts.
    most = round((1.5 if sparse or focus else 2.5) * max_states)
    kept = sorted(list(dict.fromkeys([*_backbone(links), *links]))[:most])
    return graph.drawing(rows, {ends: links[ends] for ends in kept}, groups, frame)


def map_levels(machine: Machine) -> list[Drawing]:
    """Ever fuller drawings: from the transitions that make half of all moves, to all of them."""
    graph, start = _Graph(machine), [] if machine.start is None else [machine.start]
    order = np.argsort(-graph.flows, kind="stable")[:MAX_ARROWS]
    levels: dict[int, Drawing] = {}
    for size in _stops(np.cumsum(graph.flows[order]) / graph.flows.sum()):
        edges, least = graph.edges.take(order[:size]), graph.flows[order[size - 1]]
        joined = [*start, *edges.sources.tolist(), *edges.targets[edges.targets >= 0].tolist()]
        links = graph.links(rows := list(dict.fromkeys(joined)))
        kept = [ends for ends in links if max(move.flow for move in links[ends]) >= least][:size]
        kept = sorted({*_backbone(links), *kept})
        if len(kept) not in levels:
            levels[len(kept)] = graph.drawing(rows, {ends: links[ends] for ends in kept}, {}, None)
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


class _Graph:
    """The transitions of a machine that can be taken. The end of a trace is a box of its own."""

    def __init__(self, machine: Machine) -> None:
        edges, self.machine = machine.edges.possible(), machine
        ends = machine.traces & (edges.codes == len(machine.alphabet) - 1)
        self.edges = edges._replace(targets=np.where(ends, _ENDED, edges.targets))
        self.flows = machine.edge_flows[machine.edges.probabilities > 0]

    def _received(self, rows: list[int], weights: Array) -> Array:
        """For each state, the weight of the transitions to it from these."""
        taken = np.isin(self.edges.sources, rows) & (self.edges.targets != _ENDED)
        return np.bincount(self.edges.targets[taken], weights[taken], self.machine.n_states)

    def _exchange(self, rows: list[int]) -> Array:
        """For each state, its shares of what leaves and enters each of these, added up."""
        taken = np.isin(self.edges.targets, rows)
        entering, flows = self.edges.take(taken), self.flows[taken] + 1e-12  # a transient has some
        shares = flows / np.bincount(entering.targets, flows)[entering.targets]
        given = np.bincount(entering.sources, shares, self.machine.n_states)
        return np.asarray(given + self._received(rows, self.edges.probabilities), float)

    def likeliest(self, most: int) -> list[int]:
        """Each next state is the likeliest of those that touch one already chosen, if any does.
        Traces are followed forwards from their start, so that the picture tells whole cases."""
        shares, start = self.machine.stationary, self.machine.start
        rows = [int(shares.argmax()) if start is None else start]
        if len(shares) <= most:
            return list(dict.fromkeys([*rows, *range(len(shares))]))
        while len(rows) < most:
            if start is None:
                merit = shares + (self._exchange(rows) > 0)
            else:
                merit = self._received(rows, self.flows)
            merit[rows] = -1
            rows.append(int(merit.argmax()))
        return rows

    def around(self, focus: list[int], most: int) -> list[int]:
        """The states in focus, and the neighbours with which they exchange the most flow."""
        flow = self._exchange(focus)
        flow[focus] = 0
        nearest = np.argsort(-flow, kind="stable")[: most - len(focus)]
        return sorted([*focus, *nearest[flow[nearest] > 0].tolist()])

    def links(self, rows: list[int]) -> Links:
        """The transitions among these rows, or that end a trace."""
        sources, codes, targets, chances, counts = self.edges
        inside = np.flatnonzero(np.isin(sources, rows) & np.isin(targets, [*rows, _ENDED]))
        links = defaultdict(list)
        for k in inside.tolist():
            times = None if counts is None else counts.item(k)
            move = Move(chances.item(k), codes.item(k), times, self.flows.item(k))
            links[sources.item(k), targets.item(k)].append(move)
        return dict(sorted(links.items(), key=lambda link: -_flow(link[1])))

    def drawing(
        self, rows: list[int], links: Links, groups: Groups, frame: Point | None
    ) -> Drawing:
        machine, names = self.machine, names_of(self.machine.alphabet)
        firsts = np.flatnonzero(np.diff(self.edges.sources, prepend=-1))
        highest = np.maximum.reduceat(self.edges.probabilities, firsts)
        left_out = np.bincount(self.edges.sources)
        place = {row: index for index, row in enumerate([*rows, _ENDED])}
        arrows, busiest = [], max(map(_flow, links.values()), default=0) or 1
        for (row, target), moves in links.items():
            left_out[row] -= len(moves)
            use, likeliest = math.sqrt(_flow(moves) / busiest), max(moves)[0] == highest.item(row)
            arrow = moves_arrow(names, moves, use, likeliest)
            arrows.append(arrow._replace(source=place[row], target=place[target]))
        boxes = []
        for row in rows:
            named = machine.state_ids[row], machine.labels[row], machine.stationary[row]
            boxes.append(
                state_box(names, *named, groups, row == machine.start, left_out.item(row) > 0)
            )
        boxes += [END_BOX] if any(target == _ENDED for _, target in links) else []
        drawing = fitted(boxes, arrows, frame) if frame else lay_out(boxes, arrows, across=False)
        return captioned(drawing, names, self._note(rows, links, any(box.partial for box in boxes)))

    def _note(self, rows: list[int], links: Links, partial: bool) -> str:
        shares, moves, parts = self.machine.stationary, [*chain(*links.values())], []
        if len(rows) < len(shares):
            share = percent(shares[rows].sum())
            parts.append(f"{len(rows):,} of {len(shares):,} states ({share} of visits)")
        if len(moves) < len(self.flows):
            share, total = percent(_flow(moves) / self.flows.sum()), len(self.flows)
            parts.append(f"{len(moves):,} of {counted(total, 'transition')} ({share} of moves)")
        dashes = " A dashed state has transitions that are left out." if partial else ""
        return f"Showing {' and '.join(parts)}.{dashes}" if parts else ""


def _flow(moves: list[Move]) -> float:
    return sum(move.flow for move in moves)


def _backbone(links: Links) -> list[tuple[int, int]]:
    """Every state's main way out and main way in, so that none is left floating."""
    moves = [ends for ends in reversed(links) if ends[0] != ends[1]]
    main = {ends for side in (0, 1) for ends in {e[side]: e for e in moves}.values()}
    return [ends for ends in links if ends in main]
