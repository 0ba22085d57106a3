"""Machines and steps as the plain values that pages show and that the browser serves as JSON."""

from collections.abc import Iterable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from pfsastore.automaton.machine import Machine, row_entropies
from pfsastore.data.alphabet import Symbol
from pfsastore.lineage.step import Classes, Step
from pfsastore.model.model import Model
from pfsastore.plot.close_ups import Snapshot, close_up
from pfsastore.plot.drawings import machine_drawing, step_groups
from pfsastore.plot.layout import Drawing
from pfsastore.store.values import Version
from pfsastore.symbolize.mixture import GmmWindows

COSTLIEST = 5  # merges of a run; the first few are those that someone might revert


class Transition(NamedTuple):
    symbol: Symbol
    target: int
    target_label: str
    probability: float
    times: int | None
    """Its count, in a learnt machine."""


class State(NamedTuple):
    id: int
    label: str
    share: float
    entropy: float
    transitions: list[Transition]
    """The likeliest first."""


def states(machine: Machine, rows: Iterable[int]) -> list[State]:
    return [_state(machine, int(row)) for row in rows]


def likeliest_states(machine: Machine, start: int, stop: int) -> list[State]:
    return states(machine, np.argsort(-machine.stationary, kind="stable")[start:stop])


def _state(machine: Machine, row: int) -> State:
    morph, ids, targets = machine.morph[row], machine.state_ids, machine.delta[row]
    transitions = [
        Transition(
            machine.alphabet[code],
            ids[targets[code]],
            machine.labels[targets[code]],
            float(morph[code]),
            None if machine.counts is None else int(machine.counts[row, code]),
        )
        for code in np.argsort(-morph, kind="stable")[: np.count_nonzero(morph)].tolist()
    ]
    share, entropy = float(machine.stationary[row]), float(row_entropies(morph[None])[0])
    return State(ids[row], machine.labels[row], share, entropy, transitions)


def model_facts(model: Model) -> dict[str, Any]:
    machine = model.machine
    return {
        "States": f"{machine.n_states:,}",
        "Entropy rate": f"{machine.entropy_rate:.4f} bits per symbol",
        "Complexity": f"{machine.complexity:z.4f} bits",
        "Alphabet": machine.alphabet,
        "Mode": model.mode,
        "Symbolizer": model.symbolizer and repr(model.symbolizer),
    }


class Meanings(NamedTuple):
    """What the symbols of a signal stand for: a row of text for each."""

    caption: str
    columns: list[str]
    rows: list[list[str]]


def symbol_meanings(model: Model) -> Meanings | None:
    symbolizer = model.symbolizer
    if isinstance(symbolizer, GmmWindows):
        return _class_meanings(model, symbolizer)
    if symbolizer is None or "edges" not in symbolizer.arrays:
        return None
    edges = [f"{edge:z.6g}" for edge in symbolizer.arrays["edges"]]
    rows = [[low, high] for low, high in pairwise(["-∞", *edges, "∞"])]
    return Meanings(f"The cells that {type(symbolizer).__name__} cuts.", ["From", "Below"], rows)


def _class_meanings(model: Model, mixture: GmmWindows) -> Meanings:
    shapes = mixture.shapes.reshape(mixture.n_symbols, mixture.length, -1)
    places = sorted({0, mixture.length // 2, mixture.length - 1})
    rows = [
        [" → ".join(f"{value:z.4g}" for value in channel) for channel in shape[places].T]
        for shape in shapes
    ]
    caption = "The mean of each channel."
    if mixture.length > 1:
        caption = f"The mean window of {mixture.length} samples, from its first to its last."
    if mixture.params["normalize"]:
        caption += " Each window is brought to mean 0 and deviation 1."
    return Meanings(caption, [channel_name(model, k) for k in range(shapes.shape[2])], rows)


def channel_name(model: Model, channel: int) -> str:
    names = model.calibration.get("signal", {}).get("channels")
    return str(names[channel]) if names else f"channel {channel}"


class Change(NamedTuple):
    """One step, with the machine on each side of it. There is none before a root, nor where the
    version before is damaged."""

    step: Step
    before: Snapshot | None
    after: Snapshot

    @classmethod
    def of(
        cls, version: Version, classes: Classes, before: Snapshot | None, after: Snapshot
    ) -> "Change":
        measures = version.n_states, version.entropy_rate, version.facts
        cost = after.entropy_rate - before.entropy_rate if before else None
        step = Step(
            version.op, version.reason, classes, *measures, version.distance, version.against, cost
        )
        return cls(step, before, after)

    def drawings(self) -> tuple[Drawing | None, Drawing]:
        if self.step.op == "init":
            return None, machine_drawing(self.after.machine, frame=(900, 900))
        if not self.step.classes:
            return self.before.overview if self.before else None, self.after.overview
        old, new = step_groups(self.step)
        return close_up(self.before, old) if self.before else None, close_up(self.after, new)
