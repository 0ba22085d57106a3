"""Machines, models, runs and stored histories as JSON documents, and back without loss."""

import json
from collections.abc import Mapping
from typing import Any, NoReturn

import numpy as np

from pfsastore.automaton.machine import Machine
from pfsastore.errors import DataError, LimitError
from pfsastore.lineage import shapes
from pfsastore.lineage.ledger import Ledger, StateRows, TransitionRows
from pfsastore.lineage.run import Base, Run
from pfsastore.lineage.step import Step
from pfsastore.lineage.validation import Claims, judge
from pfsastore.model import serialization
from pfsastore.model.model import Model, as_model
from pfsastore.model.serialization import Plain, machine_to_plain, require

Exported = Machine | Model | Run | Plain

FORMAT_VERSION = 2
_STATE_COLUMNS = ("id", "node", "first", "last")
_STEP_FIELDS = tuple(shapes.Step.model_fields)
_TRANSITION_COLUMNS = tuple(shapes.RunTransitions.model_fields)


def to_text(plain: Mapping[str, Any]) -> str:
    try:
        return json.dumps(plain, allow_nan=False, separators=(",", ":"))
    except (TypeError, ValueError) as error:
        raise DataError(
            f"This cannot be written as JSON: {error}.", "If it is from a store, run `verify`."
        ) from None


def from_text(text: str) -> Any:
    try:
        return json.loads(text, parse_constant=_no_number)
    except RecursionError:
        raise LimitError(
            f"Values are nested more than {shapes.MAX_NESTING} deep.", "Export the model again."
        ) from None
    except ValueError as error:
        raise DataError(f"This is not JSON ({error}).", "Check that the file is whole.") from None


def _no_number(name: str) -> NoReturn:
    raise ValueError(f"{name} is no number")


def to_document(thing: Any) -> Plain:
    """A mapping is a stored history, as `Store.dump` gives it."""
    head = {"format": "pfsastore", "format_version": FORMAT_VERSION}
    if isinstance(thing, Mapping):
        return head | {"kind": "history", "history": thing}
    if isinstance(thing, Machine):
        return head | {"kind": "machine", "machine": machine_to_plain(thing)}
    model = as_model(thing)
    parts = {"machine": machine_to_plain(model.machine), "model": model_part(model)}
    if isinstance(thing, Run):
        return head | {"kind": "run", **parts, "run": _run_part(thing)}
    return head | {"kind": "model", **parts}


def from_document(document: Any) -> Exported:
    if not isinstance(document, dict) or document.get("format") != "pfsastore":
        raise DataError("This JSON is no export of pfsastore.", "For data, use ps.read or learn.")
    require_known(document.get("format_version"))
    kind = document.get("kind")
    require(kind in ("history", "machine", "model", "run"), "its kind is unknown")
    if kind == "history":
        require(isinstance(document.get("history"), dict), "its history is absent")
        return dict(document["history"])
    machine = machine_from(document.get("machine"))
    if kind == "machine":
        return machine
    model = model_from(document.get("model"), machine)
    return model if kind == "model" else _run_from(document.get("run"), model)


def require_known(format_version: Any) -> None:
    require(type(format_version) is int, "its format_version is no whole number")
    if format_version > FORMAT_VERSION:
        raise DataError("This comes from a newer pfsastore.", "Upgrade pfsastore to import it.")


def machine_from(part: Any) -> Machine:
    return serialization.machine_from_plain(shapes.Machine.checked(part, "machine"))


def model_part(model: Model) -> Plain:
    """All of a model but its machine. `exported_from` only informs: an import is a new model."""
    return serialization.model_to_plain(model) | {
        "bank": {name: serialization.member_to_plain(one) for name, one in model.bank.items()},
        "exported_from": model.ref and {"ref": model.ref, "digest": model.digest},
    }


def model_from(part: Any, machine: Machine) -> Model:
    plain = shapes.Model.checked(part, "model")
    members = plain.get("bank", {})
    bank = {name: serialization.member_from_plain(member) for name, member in members.items()}
    model = serialization.model_from_plain(plain, machine, bank=bank)
    for one in model, *bank.values():
        given = range(0 if one.symbolizer is None else one.symbolizer.n_symbols)
        require(set(given) <= set(one.machine.alphabet), "a machine lacks its symbolizer's symbols")
    return model


def _run_part(run: Run) -> Plain:
    states, transitions = run.ledger.states, run.ledger.transitions
    columns = [states.ids, states.nodes, states.first, states.last]
    return {
        "stop_reason": run.stop_reason,
        "base": run.base and run.base._asdict(),
        "steps": list(map(_step_part, run.steps)),
        "states": {name: a.tolist() for name, a in zip(_STATE_COLUMNS, columns, strict=True)}
        | {"label": list(states.labels), "context": list(states.contexts)},
        "transitions": {
            name: a.tolist() for name, a in zip(_TRANSITION_COLUMNS, transitions, strict=True)
        },
    }


def _step_part(step: Step) -> Plain:
    plain = {name: getattr(step, name) for name in _STEP_FIELDS}
    return plain | {"classes": list(step.classes.items())}


def _run_from(part: Any, model: Model) -> Run:
    plain = shapes.Run.checked(part, "run")
    states, edges, base = plain["states"], plain["transitions"], plain["base"]
    contexts = [None if word is None else tuple(word) for word in states["context"]]
    numbers = [np.array(states[name], np.int64) for name in _STATE_COLUMNS]
    ledger = Ledger(
        model.machine.alphabet,
        StateRows._make([*numbers, states["label"], contexts]),
        TransitionRows._make(
            np.array(edges[name], np.float64 if name == "probability" else np.int64)
            for name in _TRANSITION_COLUMNS
        ),
    )
    steps = [_step_from(step) for step in plain["steps"]]
    if fault := judge(ledger, Claims.of(steps), model.provenance.package_version):
        require(False, f"at step {fault.steps[0]}, {fault.message}")
    last = ledger.machine_at(len(steps) - 1)
    require(last.identical(model.machine), "the last step is not the model")
    base = base and Base(base["ref"], base["digest"])
    return Run(model, steps, ledger, plain["stop_reason"], base)


def _step_from(plain: Plain) -> Step:
    classes = {coarse: tuple(fine) for coarse, fine in plain["classes"]}
    require(len(classes) == len(plain["classes"]), "a class is listed twice")
    return Step(**{name: plain[name] for name in _STEP_FIELDS})._replace(classes=classes)
