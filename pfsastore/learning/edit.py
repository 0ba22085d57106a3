"""`ps.reduce` and `ps.merge`: make any model smaller."""

from collections.abc import Iterable
from itertools import combinations
from typing import Any

from pfsastore.automaton.machine import Machine
from pfsastore.errors import LimitError, OptionError, option
from pfsastore.learning.continuation import Evidence, begin, finish
from pfsastore.learning.merge.closest_rows import merge_closest_rows
from pfsastore.learning.merge.least_loss import merge_least_loss
from pfsastore.learning.merge.merger import Reference, record
from pfsastore.learning.merge.partition import Partition
from pfsastore.learning.methods import catalog
from pfsastore.learning.unfolding import split_first
from pfsastore.lineage.run import Run
from pfsastore.model.model import as_model

_MOST_APART = 10_000  # pairs; every trial of a merge checks them all


def reduce(
    model: Any,
    eta: float | None = None,
    data: Any = None,
    *,
    max_states: int | None = None,
    method: str | None = None,
    keep_apart: Iterable[Any] | None = None,
) -> Run:
    """Merge the states of `model` by the rule of its own method, or of `method`.

    No merge may take d to `eta`; d is measured against `data`, or without data against the model.
    `max_states` is the most states that may be left. With neither limit, only merges that pay for
    themselves are taken. `keep_apart` lists states, by id or label, of which no two may merge; or
    it is a list of such lists.

    If `max_states` would collapse a model that was merged before, its states are split first. The
    counts are exact if `data` is the model's own, or if `model` is a run that holds a machine fine
    enough to go back to. Otherwise they are estimates, and the step says so.
    """
    history = model if isinstance(model, Run) and max_states else None
    model = as_model(model)
    given = catalog.checked({"eta": eta, "max_states": max_states})
    own = catalog.METHODS.get(model.provenance.method, catalog.method(None))
    rule = (own if method is None else catalog.method(method)).merge
    if rule is merge_closest_rows and not given:  # the closest rows merge until told to stop
        if method is not None:
            hint = "Give " + option("eta") + " or " + option("max_states") + "."
            raise OptionError(f"Merging by {method} needs a rule to stop by.", hint)
        rule = merge_least_loss
    groups = _groups(model.machine, keep_apart)
    apart = [pair for rows in groups for pair in combinations(rows, 2)]
    evidence = None if data is None else Evidence.of(model, data)
    recorder, reference = begin(model), _reference(model.machine, evidence)
    rule(recorder, reference, apart=apart, **given)
    if max_states and not apart and rule in (merge_least_loss, merge_closest_rows):
        size = given["max_states"]
        if rule is merge_closest_rows:  # its order gives way only to the first-order chain
            size = min(size, len(model.machine.alphabet))
        other, own_data = begin(model), evidence and evidence.if_counted_in(model)
        if split_first(other, recorder.machine, reference, history, own_data, size, eta):
            recorder = other
    if method is not None:
        recorder.details["merge_method"] = method
    ids = [[model.machine.state_ids[row] for row in rows] for rows in groups]
    arguments = {"method": method, "keep_apart": ids or None}
    limits = {"eta": None, "max_states": None} | given
    return finish(recorder, model, "reduce", evidence, arguments, history is not None, **limits)


def merge(model: Any, state_a: int | str, state_b: int | str, data: Any = None) -> Run:
    """Merge `state_a` and `state_b` of `model`, given by id or label, and all that this forces.

    The step's d is measured against `data`, or without data against the model.
    """
    model = as_model(model)
    a, b = model.machine.row(state_a), model.machine.row(state_b)
    if a == b:
        raise OptionError(f"State {state_a!r} cannot merge with itself.", "Name two states.")
    evidence = None if data is None else Evidence.of(model, data)
    recorder = begin(model)
    merged = Partition.of(model.machine).merge_all([(a, b)], "were named by the user")
    record(recorder, _reference(model.machine, evidence), merged)
    recorder.stop_reason = "the merge that was asked for is done"
    arguments = {"state_a": model.machine.state_ids[a], "state_b": model.machine.state_ids[b]}
    return finish(recorder, model, "merge", evidence, arguments)


def _reference(machine: Machine, evidence: Evidence | None) -> Reference:
    return Reference(machine if evidence is None else evidence.symbols)


def _groups(machine: Machine, keep_apart: Any) -> list[list[int]]:
    """The rows of each group of states that are to be kept apart."""

    def is_list(value: Any) -> bool:
        return isinstance(value, Iterable) and not isinstance(value, str)

    items = list(keep_apart) if is_list(keep_apart) else [keep_apart]
    if keep_apart is None or not items:
        return []
    named = items if all(map(is_list, items)) else [items]
    groups = [sorted({machine.row(state) for state in group}) for group in named]
    if min(map(len, groups)) < 2:
        raise OptionError(
            option("keep_apart") + " has a group of fewer than two different states.",
            "Name at least two states that must not merge with each other.",
        )
    if sum(len(rows) * (len(rows) - 1) // 2 for rows in groups) > _MOST_APART:
        raise LimitError(
            option("keep_apart") + f" names more than {_MOST_APART:,} pairs, which is the limit.",
            "Name fewer states.",
        )
    return groups
