"""Machines, models, runs and stored histories as JSON documents, and back without loss."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, NoReturn

import numpy as np

from pfsastore.arrays import Array
from pfsastore.automaton.machine import Context, Machine
from pfsastore.data.alphabet import END, from_plain, to_plain
from pfsastore.errors import DataError, LimitError
from pfsastore.limits import check_machine_size
from pfsastore.lineage.ledger import Ledger, StateRows, TransitionRows
from pfsastore.lineage.run import Base, Run
from pfsastore.lineage.soundness import check_run, require
from pfsastore.lineage.step import OPS, Step
from pfsastore.model.model import Model, as_model
from pfsastore.model.provenance import Provenance
from pfsastore.symbolize.kinds import from_record

Record = dict[str, Any]
Exported = Machine | Model | Run | Record

FORMAT_VERSION = 1
MAX_NESTING = 32
_NONE = type(None)
_PROVENANCE: dict[str, tuple[type, ...]] = {
    "operation": (str,),
    "method": (str,),
    "options": (dict,),
    "seed": (int, _NONE),
    "package_version": (str,),
    "data_digest": (str, _NONE),
    "data_length": (int, _NONE),
    "source": (str, _NONE),
    "details": (dict,),
}


def to_text(record: Mapping[str, Any]) -> str:
    return json.dumps(record, allow_nan=False, separators=(",", ":"))


def from_text(text: str) -> Any:
    try:
        return json.loads(text, parse_constant=_no_number)
    except RecursionError:
        raise _too_deep() from None
    except ValueError as error:
        raise DataError(f"This is not JSON ({error}).", "Check that the file is whole.") from None


def _no_number(name: str) -> NoReturn:
    raise ValueError(f"{name} is no number")


def _too_deep() -> LimitError:
    return LimitError(f"Values are nested more than {MAX_NESTING} deep.", "Export the model again.")


def to_document(thing: Any) -> Record:
    """A mapping is a stored history, as `Store.dump` gives it."""
    head = {"format": "pfsastore", "format_version": FORMAT_VERSION}
    if isinstance(thing, Mapping):
        return head | {"kind": "history", "history": thing}
    if isinstance(thing, Machine):
        return head | {"kind": "machine", "machine": _machine_record(thing)}
    model = as_model(thing)
    parts = {"machine": _machine_record(model.machine), "model": model_record(model)}
    if isinstance(thing, Run):
        return head | {"kind": "run", **parts, "run": _run_record(thing)}
    return head | {"kind": "model", **parts}


def from_document(document: Any) -> Exported:
    if not isinstance(document, dict) or document.get("format") != "pfsastore":
        raise DataError("This JSON is no export of pfsastore.", "For data, use ps.read or learn.")
    if field(document, "format_version", int) > FORMAT_VERSION:
        raise DataError("This comes from a newer pfsastore.", "Upgrade pfsastore to import it.")
    kind = field(document, "kind", str)
    require(kind in ("history", "machine", "model", "run"), "its kind is unknown")
    if kind == "history":
        return dict(field(document, "history", dict))
    machine = machine_from(field(document, "machine", dict))
    if kind == "machine":
        return machine
    model = model_from(field(document, "model", dict), machine)
    return model if kind == "model" else _run_from(field(document, "run", dict), model)


def field(record: Any, name: str, *types: type) -> Any:
    """One field, which must be of one of these JSON types."""
    require(isinstance(record, dict) and name in record, f"{name!r} is absent")
    value = record[name]
    fits = type(value) in types or (type(value) is int and float in types)
    require(fits, f"{name!r} is of the wrong type")
    return value


def _free(record: Any, name: str) -> Record:
    """A field that may hold any JSON values, down to a limited depth."""
    level: list[Any] = [value := field(record, name, dict)]
    for _ in range(MAX_NESTING):
        inner = (item.values() if isinstance(item, dict) else item for item in level)
        level = [item for items in inner for item in items if isinstance(item, dict | list)]
        if not level:
            return dict(value)
    raise _too_deep()


def _column(record: Any, name: str, kind: type, length: int | None = None) -> Array:
    values = field(record, name, list)
    require(set(map(type, values)) <= {int, kind}, f"{name!r} holds a value of the wrong type")
    require(length in (None, len(values)), f"{name!r} has the wrong length")
    require(
        all(abs(v) < 2**62 for v in (min(values, default=0), max(values, default=0))),
        f"{name!r} is out of range",
    )
    return np.array(values, np.int64 if kind is int else np.float64)


def _names(record: Any, length: int) -> tuple[list[str], list[Context | None]]:
    labels, contexts = field(record, "label", list), field(record, "context", list)
    require(len(labels) == len(contexts) == length, "a state lacks its label or context")
    require(set(map(type, labels)) <= {str}, "a label is not text")
    words = [word for word in contexts if word is not None]
    are_words = all(type(word) is list and set(map(type, word)) <= {int} for word in words)
    require(are_words, "a context is not a list of positions in the alphabet")
    return labels, [None if word is None else tuple(word) for word in contexts]


def _machine_record(machine: Machine) -> Record:
    ids = np.array(machine.state_ids)
    cells = rows, symbols = np.nonzero(machine.delta >= 0)
    return {
        "alphabet": to_plain(machine.alphabet),
        "states": {"id": ids.tolist(), "label": machine.stored_labels, "context": machine.contexts},
        "transitions": {
            "source": ids[rows].tolist(),
            "symbol": symbols.tolist(),
            "target": ids[machine.delta[cells]].tolist(),
            "probability": machine.morph[cells].tolist(),
            "count": None if machine.counts is None else machine.counts[cells].tolist(),
        },
    }


def machine_from(record: Record) -> Machine:
    alphabet = from_plain(field(record, "alphabet", list))
    states, edges = field(record, "states", dict), field(record, "transitions", dict)
    ids, symbols = _column(states, "id", int), _column(edges, "symbol", int)
    check_machine_size(len(ids), len(alphabet))
    require(len(ids) > 0 and (np.diff(ids) > 0).all(), "the state ids do not rise")
    sources, targets = (_column(edges, name, int, len(symbols)) for name in ("source", "target"))
    require(np.isin([sources, targets], ids).all(), "a transition names a state that is absent")
    require(((symbols >= 0) & (symbols < len(alphabet))).all(), "a transition has no such symbol")
    cells, shape = (np.searchsorted(ids, sources), symbols), (len(ids), len(alphabet))
    delta, morph, counts = np.full(shape, -1), np.zeros(shape), None
    delta[cells] = np.searchsorted(ids, targets)
    require((delta >= 0).sum() == len(symbols), "a state has two transitions on one symbol")
    morph[cells] = _column(edges, "probability", float, len(symbols))
    if edges.get("count") is not None:
        counts = np.zeros(shape, np.int64)
        counts[cells] = _column(edges, "count", int, len(symbols))
    labels, contexts = _names(states, len(ids))
    return Machine(
        alphabet, delta, morph, counts=counts, state_ids=ids, labels=labels, contexts=contexts
    )


def model_record(model: Model) -> Record:
    """All of a model but its machine. `exported_from` only informs: an import is a new model."""
    return {
        "mode": model.mode,
        "symbolizer": model.symbolizer and model.symbolizer.to_record(),
        "calibration": dict(model.calibration),
        "provenance": asdict(model.provenance),
        "exported_from": model.ref and {"ref": model.ref, "digest": model.digest},
    }


def model_from(record: Record, machine: Machine) -> Model:
    symbolizer = None
    if field(record, "symbolizer", dict, _NONE) is not None:
        symbolizer = from_record(_free(record, "symbolizer"))
        symbols = set(machine.alphabet) - {END}
        fits = symbolizer.fitted and symbols.issuperset(range(symbolizer.n_symbols))
        require(fits, "the symbolizer gives symbols that the machine lacks")
    facts = _free(record, "provenance")
    provenance = Provenance(**{name: field(facts, name, *t) for name, t in _PROVENANCE.items()})
    mode, calibration = field(record, "mode", str), _free(record, "calibration")
    return Model(machine, symbolizer, mode=mode, calibration=calibration, provenance=provenance)


_STATE_COLUMNS = ("id", "node", "first", "last")
_TRANSITION_COLUMNS = ("source", "symbol", "node", "count", "probability", "first", "last")


def _run_record(run: Run) -> Record:
    states, transitions = run.ledger.states, run.ledger.transitions
    columns = [states.ids, states.nodes, states.first, states.last]
    return {
        "stop_reason": run.stop_reason,
        "base": run.base and run.base._asdict(),
        "steps": [step._asdict() | {"classes": list(step.classes.items())} for step in run.steps],
        "states": {name: a.tolist() for name, a in zip(_STATE_COLUMNS, columns, strict=True)}
        | {"label": list(states.labels), "context": list(states.contexts)},
        "transitions": {
            n: a.tolist() for n, a in zip(_TRANSITION_COLUMNS, transitions, strict=True)
        },
    }


def _run_from(record: Record, model: Model) -> Run:
    states, edges = field(record, "states", dict), field(record, "transitions", dict)
    n_states, n_edges = len(field(states, "id", list)), len(field(edges, "source", list))
    ledger = Ledger(
        model.machine.alphabet,
        StateRows._make(
            [
                *(_column(states, name, int, n_states) for name in _STATE_COLUMNS),
                *_names(states, n_states),
            ]
        ),
        TransitionRows._make(
            _column(edges, name, float if name == "probability" else int, n_edges)
            for name in _TRANSITION_COLUMNS
        ),
    )
    base = field(record, "base", dict, _NONE)
    run = Run(
        model,
        [_step_from(step) for step in field(record, "steps", list)],
        ledger,
        field(record, "stop_reason", str),
        Base(field(base, "ref", str), field(base, "digest", str)) if base else None,
    )
    check_run(run)
    return run


def _step_from(record: Record) -> Step:
    classes = {}
    for pair in field(record, "classes", list):
        require(type(pair) is list and len(pair) == 2, "a class is not a pair")
        named = {"coarse": pair[0], "fine": pair[1]}
        fine = tuple(field(named, "fine", list))
        require(set(map(type, fine)) == {int}, "a class does not list state ids")
        classes[field(named, "coarse", int, _NONE)] = fine
    require(field(record, "op", str) in OPS, "a step's op is unknown")
    return Step(
        record["op"],
        field(record, "reason", str),
        classes,
        field(record, "n_states", int),
        field(record, "entropy_rate", float),
        _free(record, "facts"),
        field(record, "distance", float, _NONE),
        field(record, "against", str, _NONE),
    )
