"""What to draw of a context tree."""

import heapq
from collections import defaultdict

from pfsastore.automaton.machine import Context, Machine
from pfsastore.data.alphabet import spell
from pfsastore.plot.layout import Arrow, Box, Drawing, fitted
from pfsastore.plot.names import names_of
from pfsastore.plot.parts import captioned
from pfsastore.plot.style import percent
from pfsastore.text import counted, visible


def tree_drawing(machine: Machine, most: int) -> Drawing:
    """The tree whose leaves are the machine's contexts. Each level adds one older symbol.

    The heaviest branches are opened first, until there are `most` leaves.
    """
    rows = {context: row for row, context in enumerate(machine.contexts) if context is not None}
    share: dict[Context, float] = defaultdict(float)
    leaves: dict[Context, int] = defaultdict(int)
    children: dict[Context, list[Context]] = defaultdict(list)
    for context, row in rows.items():
        for cut in range(len(context) + 1):
            node = context[cut:]
            if node and node not in share:
                children[node[1:]].append(node)
            share[node] += machine.stationary[row]
            leaves[node] += 1
    names = names_of(machine.alphabet)
    shown = _opened(children, share, most)
    place = {node: index for index, node in enumerate(shown)}

    def box(node: Context, label: str) -> Box:
        name, weight, title = names.lines(label), percent(share[node]), visible(label)
        if node in rows:
            return Box((*name, f"#{machine.state_ids[rows[node]]} {weight}"), None, title, 0)
        if all(child in place for child in children[node]):
            return Box((*name, weight), title=title)
        return Box((*name, f"{counted(leaves[node], 'state')} {weight}"), None, title, partial=True)

    boxes = list(map(box, shown, spell(shown, machine.alphabet)))
    arrows = [Arrow(place[node[1:]], place[node]) for node in shown[1:]]
    note = "Each level adds one older symbol on the left. The coloured leaves are the states."
    if hidden := len(rows) - sum(node in rows for node in shown):
        note += f" Dashed branches hold {counted(hidden, 'state')}, left out here."
    return captioned(fitted(boxes, arrows, (1000, 800)), names, note)


def _opened(
    children: dict[Context, list[Context]], share: dict[Context, float], most: int
) -> list[Context]:
    shown: list[Context] = [()]
    waiting: list[tuple[float, Context]] = [(0.0, ())]
    room = most - 1
    while waiting:
        _, node = heapq.heappop(waiting)
        if node and len(children[node]) > room + 1:
            continue
        heaviest = sorted(children[node], key=lambda child: -share[child])[: room + 1]
        room -= max(len(heaviest) - 1, 0)
        shown += heaviest
        for child in heaviest:
            heapq.heappush(waiting, (-share[child], child))
    return sorted(shown, key=lambda node: node[::-1])
