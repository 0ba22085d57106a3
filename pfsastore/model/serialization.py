"""Machines and models as JSON values, for exports and for the members of a stored bank."""

from typing import Any

import numpy as np

from pfsastore.automaton.machine import Machine
from pfsastore.data.alphabet import from_plain, to_plain
from pfsastore.errors import DataError, OptionError
from pfsastore.limits import check_machine_size
from pfsastore.model.model import Model
from pfsastore.model.provenance import Provenance
from pfsastore.symbolize.base import Symbolizer

Plain = dict[str, Any]


def require(holds: object, problem: str) -> None:
    if not holds:
        raise DataError(f"It is damaged: {problem}.", "Export it again.")


def machine_to_plain(machine: Machine) -> Plain:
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


def machine_from_plain(plain: Plain) -> Machine:
    """Without probabilities, they are the shares of the counts."""
    alphabet, states, edges = from_plain(plain["alphabet"]), plain["states"], plain["transitions"]
    ids = np.array(states["id"], np.int64)
    check_machine_size(len(ids), len(alphabet))
    require(len(ids) > 0 and (np.diff(ids) > 0).all(), "the state ids do not rise")
    ends, symbols = np.array([edges["source"], edges["target"]]), np.array(edges["symbol"], int)
    sources, targets = rows = np.searchsorted(ids, ends).clip(max=len(ids) - 1)
    require((ids[rows] == ends).all(), "a transition names a state that is absent")
    require(((symbols >= 0) & (symbols < len(alphabet))).all(), "a transition has no such symbol")

    def table(values: Any, empty: float) -> Any:
        cells = np.full((len(ids), len(alphabet)), empty)
        cells[sources, symbols] = values
        return cells

    delta = table(targets, -1)
    require((delta >= 0).sum() == len(symbols), "a state has two transitions on one symbol")
    names: Plain = {
        "counts": None if edges.get("count") is None else table(edges["count"], 0),
        "state_ids": ids,
        "labels": states["label"],
        "contexts": [None if word is None else tuple(word) for word in states["context"]],
    }
    if edges["probability"] is None:
        return Machine.from_counts(alphabet, delta, **names)
    return Machine(alphabet, delta, table(edges["probability"], 0.0), **names)


def symbolizer_to_plain(symbolizer: Symbolizer | None) -> Plain | None:
    """A symbolizer that would not come back as itself is refused."""
    if symbolizer is None:
        return None
    from pfsastore.symbolize.kinds import KINDS

    if type(symbolizer) not in KINDS.values():
        raise OptionError(
            f"The symbolizer {type(symbolizer).__name__} is not one of pfsastore's own, and could "
            "not be loaded again, since no code is stored.",
            "Learn from the symbols that its transform() gives, or use Edges.",
        )
    return symbolizer.to_record()


def model_to_plain(model: Model) -> Plain:
    """All of a model but its machine and its bank."""
    return {
        "mode": model.mode,
        "symbolizer": symbolizer_to_plain(model.symbolizer),
        "calibration": dict(model.calibration),
        "provenance": dict(vars(model.provenance)),
    }


def model_from_plain(plain: Plain, machine: Machine, **rest: Any) -> Model:
    """Every stored or imported model is built here. `rest` has its bank, ref and digest."""
    symbolizer = None
    if plain["symbolizer"] is not None:
        from pfsastore.symbolize.kinds import from_record

        symbolizer = from_record(plain["symbolizer"])
    rest |= {"mode": plain["mode"], "calibration": plain["calibration"]}
    return Model(machine, symbolizer, provenance=Provenance(**plain["provenance"]), **rest)


def member_to_plain(member: Model) -> Plain:
    """A member of a bank. There are thousands, so probabilities that follow are left out."""
    if not isinstance(member, Model) or member.bank:
        raise OptionError("A member of a bank is a model with no bank.", "Give {name: model}.")
    machine, plain = member.machine, machine_to_plain(member.machine)
    counts = machine.counts
    if counts is not None and np.array_equal(machine.morph, counts / counts.sum(1, keepdims=True)):
        plain["transitions"]["probability"] = None
    return {"machine": plain, "model": model_to_plain(member)}


def member_from_plain(plain: Plain) -> Model:
    return model_from_plain(plain["model"], machine_from_plain(plain["machine"]))
