"""Machines and steps as the plain values that pages show and that the browser serves as JSON."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from pfsastore.automaton.machine import Machine, row_entropies
from pfsastore.data.alphabet import Symbol
from pfsastore.lineage.diff import described
from pfsastore.lineage.step import Step
from pfsastore.model.model import Model
from pfsastore.plot.drawings import step_drawings
from pfsastore.plot.layout import Drawing
from pfsastore.text import shortened

_SYMBOLS = 24


class Transition(NamedTuple):
    symbol: Symbol
    target: int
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
    morph, ids = machine.morph[row], machine.state_ids
    transitions = [
        Transition(
            machine.alphabet[symbol],
            ids[machine.delta[row, symbol]],
            float(morph[symbol]),
            None if machine.counts is None else int(machine.counts[row, symbol]),
        )
        for symbol in np.argsort(-morph, kind="stable")[: np.count_nonzero(morph)].tolist()
    ]
    share, entropy = float(machine.stationary[row]), float(row_entropies(morph[None])[0])
    return State(ids[row], machine.labels[row], share, entropy, transitions)


def model_facts(model: Model) -> dict[str, Any]:
    machine = model.machine
    symbols = ", ".join(shortened(machine.alphabet, 30)[:_SYMBOLS])
    if len(machine.alphabet) > _SYMBOLS:
        symbols += f" and {len(machine.alphabet) - _SYMBOLS:,} more"
    return {
        "States": f"{machine.n_states:,}",
        "Entropy rate": f"{machine.entropy_rate:.4f} bits per symbol",
        "Complexity": f"{machine.complexity:z.4f} bits",
        "Alphabet": symbols,
        "Mode": model.mode,
        "Symbolizer": model.symbolizer and described(model.symbolizer),
    }


class Change(NamedTuple):
    """One step, with the machine on each side of it. A root has nothing before it."""

    step: Step
    before: Machine | None
    after: Machine

    def drawings(self) -> tuple[Drawing | None, Drawing]:
        return step_drawings(self.before, self.after, self.step)
