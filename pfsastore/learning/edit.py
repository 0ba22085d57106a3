"""`ps.reduce` and `ps.merge`: make any model smaller."""

from typing import Any

from pfsastore.errors import OptionError, option
from pfsastore.learning.continuation import Evidence, begin, finish
from pfsastore.learning.merge.closest_rows import merge_closest_rows
from pfsastore.learning.merge.least_loss import merge_least_loss
from pfsastore.learning.merge.merger import Yardstick, merge_pairs
from pfsastore.learning.methods import catalog
from pfsastore.lineage.run import Run
from pfsastore.model.model import Model, as_model


def reduce(
    model: Any,
    eta: float | None = None,
    data: Any = None,
    *,
    max_states: int | None = None,
    method: str | None = None,
) -> Run:
    """Merge states by the rule of the model's own method, or of `method`.

    No merge may take d to `eta`; d is measured against `data`, or without data against the model.
    With neither `eta` nor `max_states`, only merges that pay for themselves are taken.
    """
    model = as_model(model)
    limits = {"eta": None, "max_states": None} | catalog.checked(
        {"eta": eta, "max_states": max_states}
    )
    if method is not None:
        catalog.method(method)
    rule = method or model.provenance.method
    evidence = None if data is None else Evidence.of(model, data)
    recorder, yardstick = begin(model), _yardstick(model, evidence)
    if rule in ("dwell", "runs"):
        from pfsastore.learning.dwell.shrink import shrink

        symbols = None if evidence is None else evidence.symbols.recoded(model.machine.alphabet)
        shrink(recorder, model, symbols, against=yardstick, **limits)
    elif rule == "dmarkov" and (eta is not None or max_states is not None):
        merge_closest_rows(recorder, yardstick, **limits)
    elif method == "dmarkov":
        raise OptionError(
            "Merging by dmarkov needs a rule to stop by.",
            ("Give " + option("eta") + " or " + option("max_states") + "."),
        )
    else:
        merge_least_loss(recorder, yardstick, **limits)
    if method is not None:
        recorder.details["merge_method"] = method
    return finish(recorder, model, "reduce", evidence, **limits)


def merge(model: Any, state_a: int | str, state_b: int | str, data: Any = None) -> Run:
    """Merge two states, given by id or label, and all the states that this forces."""
    model = as_model(model)
    pair = model.machine.row(state_a), model.machine.row(state_b)
    if pair[0] == pair[1]:
        raise OptionError(f"State {state_a!r} cannot merge with itself.", "Name two states.")
    evidence = None if data is None else Evidence.of(model, data)
    recorder = begin(model)
    merge_pairs(recorder, _yardstick(model, evidence), [pair], "were named by the user")
    recorder.stop_reason = "the merge that was asked for is done"
    return finish(recorder, model, "merge", evidence)


def _yardstick(model: Model, evidence: Evidence | None) -> Yardstick:
    if evidence is None:
        return Yardstick.of_start(model.machine)
    return Yardstick.of_data(evidence.symbols)
