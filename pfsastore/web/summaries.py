"""Models as the plain values that pages show and that the browser serves as JSON."""

from collections import defaultdict
from itertools import pairwise
from typing import Any

import numpy as np

from pfsastore.automaton.machine import Machine, row_entropies
from pfsastore.lineage.diff import described
from pfsastore.model.model import Model
from pfsastore.plot.layout import Arrow, Box, Drawing, fitted
from pfsastore.plot.style import SYMBOL_WIDTH
from pfsastore.symbolize.filtered import Filtered
from pfsastore.symbolize.mixture import GmmWindows
from pfsastore.text import counted, shortened

COSTLIEST = 5  # merges of a run; the first few are those that someone might revert
Record = dict[str, Any]


def likeliest_states(machine: Machine, part: slice) -> list[Record]:
    rows = np.argsort(-machine.stationary, kind="stable")[part]
    return [state_at(machine, row) for row in rows.tolist()]


def state_at(machine: Machine, row: int) -> Record:
    """A state with its transitions, the likeliest first."""
    own = machine.edges.take(slice(*machine.edges.sources.searchsorted([row, row + 1]))).possible()
    ids, morph = machine.state_ids, own.probabilities
    transitions = [
        {
            "symbol": machine.alphabet[own.codes[k]],
            "target": ids[own.targets[k]],
            "target_label": machine.labels[own.targets[k]],
            "probability": morph.item(k),
            "times": None if own.counts is None else own.counts.item(k),
        }
        for k in np.argsort(-morph, kind="stable").tolist()
    ]
    measures = {"share": machine.stationary.item(row), "entropy": row_entropies(morph[None]).item()}
    return {"id": ids[row], "label": machine.labels[row], **measures, "transitions": transitions}


def symbol_meanings(model: Model) -> tuple[str, list[str], list[list[str]]] | None:
    """What the symbols of a signal stand for: a caption, the columns, and a row for each."""
    symbolizer = model.symbolizer
    if isinstance(symbolizer, GmmWindows):
        length = symbolizer.length
        shapes = symbolizer.shapes.reshape(symbolizer.n_symbols, length, -1)
        shown = shapes[:, sorted({0, length // 2, length - 1})].transpose(0, 2, 1)
        rows = [[" → ".join(map("{:z.4g}".format, channel)) for channel in one] for one in shown]
        caption = "The mean of each channel."
        if length > 1:
            caption = f"The mean window of {length} samples, from its first to its last."
        if symbolizer.params["normalize"]:
            caption += " Each window is brought to mean 0 and deviation 1."
        return caption, [_channel(model, k) for k in range(shapes.shape[2])], rows
    if symbolizer is None or "edges" not in symbolizer.arrays:
        return None
    edges = ["-∞", *(f"{edge:z.6g}" for edge in symbolizer.arrays["edges"]), "∞"]
    caption = f"The cells that {type(symbolizer).__name__} cuts."
    return caption, ["From", "Below"], list(map(list, pairwise(edges)))


def _channel(model: Model, channel: int) -> str:
    names = model.calibration.get("signal", {}).get("channels")
    return str(names[channel]) if names else f"channel {channel}"


def bank_of(model: Model) -> Record:
    """Its members, and its dependencies: `channel` follows `driver`, `delay` samples later."""
    members, dependencies = [], {}
    for name, member in model.bank.items():
        cells, machine = member.symbolizer, member.machine
        if isinstance(cells, Filtered):
            channel, scale = _channel(model, cells.channel), cells.scale
            watches = ("level", "change", "change of the change")[cells.order]
            if cells.seasonal:
                watches += f" over a period of {counted(cells.lag, 'sample')}"
            if cells.driver is not None:
                driver = _channel(model, cells.driver)
                watches += f", less what {driver} predicts"
                link = {"driver": driver, "channel": channel, "delay": cells.delay}
                dependencies[tuple(link.values())] = link
        else:  # a bank that was put together by hand
            channel, scale, watches = "any channel", 1, described(cells)
        size = {"scale": scale, "n_states": machine.n_states, "entropy_rate": machine.entropy_rate}
        members.append({"name": name, "channel": channel, "watches": watches, **size})
    return {"members": members, "dependencies": list(dependencies.values())}


def dependency_drawing(dependencies: list[Record]) -> Drawing:
    delays = defaultdict(list)
    for driver, channel, delay in map(dict.values, dependencies):
        delays[driver, channel].append(f"{counted(delay, 'sample')} later" if delay else "at once")
    names = list(dict.fromkeys(name for pair in delays for name in pair))
    short = shortened(names, SYMBOL_WIDTH)
    boxes = [Box((text,), title=name) for text, name in zip(short, names, strict=True)]
    arrows = [
        Arrow(names.index(a), names.index(b), tuple(own), use=0.3, likeliest=True)
        for (a, b), own in delays.items()
    ]
    return fitted(boxes, arrows, (900, 600))
