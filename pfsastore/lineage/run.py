"""A starting machine and the steps that follow it."""

from __future__ import annotations

import hashlib
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

from pfsastore.automaton.machine import Machine
from pfsastore.display import Displayed
from pfsastore.errors import PfsaError
from pfsastore.lineage.ledger import Ledger
from pfsastore.lineage.step import Step, with_costs
from pfsastore.model.model import Model, as_model
from pfsastore.model.provenance import Piece, Provenance


class NoSuchStepError(PfsaError, IndexError):
    """A run has no step of that number."""


class Base(NamedTuple):
    """The stored version from which a run began."""

    ref: str
    digest: str

    @classmethod
    def of(cls, model: Model) -> Base | None:
        return cls(model.ref, model.digest) if model.ref and model.digest else None


def descent(model: Model) -> dict[str, Any]:
    """For the details of a run that begins from `model`: the last stored version behind it, as
    `origin`, and the `calls` that were made since."""
    if base := Base.of(model):
        return {"origin": base._asdict(), "calls": []}
    details = model.provenance.details
    return {"calls": []} | {name: details[name] for name in ("origin", "calls") if name in details}


def call(
    operation: str, arguments: Mapping[str, Any], data: Sequence[Piece], start: Machine | None
) -> dict[str, Any]:
    """One of a provenance's `calls`. `start` is the machine that it was given, if any."""
    return {
        "operation": operation,
        "arguments": dict(arguments),
        "data": [piece.digest for piece in data],
        "start": start and fingerprint(start),
    }


def outcome(machine: Machine, last: Step) -> dict[str, Any]:
    """For the details of a run: its result's d, which a model saved without its steps keeps."""
    facts = {name: value for name, value in last.facts.items() if name == "word_length"}
    measured = {"distance": last.distance, "against": last.against, "facts": facts}
    return {"result": {"machine": fingerprint(machine), "measured": measured}}


def fingerprint(machine: Machine) -> str:
    """A short digest that tells the machines of one history apart."""
    *cells, probabilities, counts = machine.edges
    columns = *cells, probabilities if counts is None else counts
    sha = hashlib.sha256(str(len(machine.alphabet)).encode())
    for column in columns:
        sha.update(column.tobytes())
    return sha.hexdigest()[:16]


class Run(Displayed):
    """`run[k]` is the machine after step k, and `steps[0]` the starting point.

    If an update met new symbols, the starting point is its base with a wider alphabet.
    """

    def __init__(
        self,
        model: Model,
        steps: Sequence[Step],
        ledger: Ledger | Callable[[], Ledger],
        stop_reason: str = "",
        base: Base | None = None,
    ) -> None:
        self.model = model
        self.steps = with_costs(steps)
        self.stop_reason = stop_reason
        self.base = base
        self._ledger = ledger

    @classmethod
    def of(cls, thing: Any) -> Run:
        """A run as it is, or a machine or model as a run of one step."""
        if isinstance(thing, Run):
            return thing
        model = as_model(thing)
        if Base.of(model):
            details = {**model.provenance.details, **descent(model)}
            model = replace(model, provenance=replace(model.provenance, details=details))
        machine = model.machine
        start = Step("init", "given", {}, machine.n_states, machine.entropy_rate, {})
        result = model.provenance.details.get("result")
        if result and result["machine"] == fingerprint(machine):
            start = start._replace(**result["measured"])
        return cls(model, [start], Ledger.of(machine), "nothing to do", Base.of(model))

    @cached_property
    def ledger(self) -> Ledger:
        return self._ledger() if callable(self._ledger) else self._ledger

    @property
    def machine(self) -> Machine:
        return self.model.machine

    @property
    def provenance(self) -> Provenance:
        return self.model.provenance

    def model_at(self, k: int) -> Model:
        """The model after step `k`."""
        machine = self[k]
        if machine is self.machine:
            return self.model
        return replace(self.model, machine=machine, ref=None, digest=None)

    def __getitem__(self, k: int) -> Machine:
        if not -len(self) <= operator.index(k) < len(self):
            raise NoSuchStepError(f"The run has no step {k}.", f"Its last is {len(self) - 1}.")
        k %= len(self)
        return self.machine if k == len(self) - 1 else self.ledger.machine_at(k)

    def __len__(self) -> int:
        return len(self.steps)

    def __iter__(self) -> Iterator[Machine]:
        return (self[k] for k in range(len(self)))

    def __repr__(self) -> str:
        return (
            f"<Run: {len(self):,} steps to {self.machine.n_states:,} states, "
            f"{self.machine.entropy_rate:.4f} bits a symbol>"
        )
