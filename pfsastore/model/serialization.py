"""Machines and models as JSON values, for exports and for the members of a stored bank."""

from typing import Any

import numpy as np

from pfsastore.automaton.machine import Edges, Machine
from pfsastore.data.alphabet import from_plain, to_plain
from pfsastore.errors import DataError, OptionError
from pfsastore.model.model import Model
from pfsastore.model.provenance import Provenance
from pfsastore.symbolize.base import Symbolizer

Plain = dict[str, Any]


def require(holds: object, problem: str) -> None:
    if not holds:
        raise DataError(f"It is damaged: {problem}.", "Export it again.")


def machine_to_plain(machine: Machine) -> Plain:
    ids, edges = np.array(machine.state_ids), machine.edges
    return {
        "alphabet": to_plain(machine.alphabet),
        "states": {"id": ids.tolist(), "label": machine.stored_labels, "context": machine.contexts},
        "transitions": {
            "source": ids[edges.sources].tolist(),
            "symbol": edges.codes.tolist(),
            "target": ids[edges.targets].tolist(),
            "probability": edges.probabilities.tolist(),
            "count": None if edges.counts is None else edges.counts.tolist(),
        },
    }


def machine_from_plain(plain: Plain) -> Machine:
    """Without probabilities, they are the shares of the counts."""
    states, table = plain["states"], plain["transitions"]
    kinds = {"source": int, "symbol": int, "target": int, "probability": float, "count": int}
    edges = Edges._make(
        None if table.get(name) is None else np.array(table[name], kind)
        for name, kind in kinds.items()
    )
    require(edges.counts is not None or table["probability"] is not None, "it has no probabilities")
    ids = np.array(states["id"], np.int64)
    contexts = [None if word is None else tuple(word) for word in states["context"]]
    alphabet = from_plain(plain["alphabet"])
    return Machine.of_stored(alphabet, edges, ids, ids, labels=states["label"], contexts=contexts)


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
    edges, plain = member.machine.edges, machine_to_plain(member.machine)
    derived = None if edges.counts is None else Edges.counted(*edges[:3], edges.counts)
    if derived is not None and np.array_equal(edges.probabilities, derived.probabilities):
        plain["transitions"]["probability"] = None
    return {"machine": plain, "model": model_to_plain(member)}


def member_from_plain(plain: Plain) -> Model:
    return model_from_plain(plain["model"], machine_from_plain(plain["machine"]))
