"""Make a run again from the calls in its provenance, and tell whether it came out the same."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pfsastore.automaton.machine import Machine
from pfsastore.data.dataset import Dataset
from pfsastore.data.intake import joined
from pfsastore.errors import OptionError
from pfsastore.learning.edit import merge, reduce
from pfsastore.learning.learn import learn
from pfsastore.learning.split import split
from pfsastore.learning.update import update
from pfsastore.lineage.run import Run, fingerprint
from pfsastore.lineage.step import Step
from pfsastore.model.anomaly import calibration
from pfsastore.model.model import Model
from pfsastore.model.provenance import Provenance
from pfsastore.symbolize.mixture import as_mixture

Call = Mapping[str, Any]

_CONTINUATIONS: dict[str, Any] = {f.__name__: f for f in (update, reduce, merge, split)}
_TOLERANCE = 1e-9  # another processor may round a sum of floats differently; counts must be equal


def begins_afresh(calls: Sequence[Call]) -> bool:
    return bool(calls) and calls[0]["operation"] == "learn"


def calls_of_format_1(run: Run) -> list[Call]:
    """Format 1 kept only a run's last call, and that in other fields."""
    made, last = run.provenance, run.steps[-1]
    if made.operation == "given":
        return []
    arguments: dict[str, Any] = {}
    if made.operation == "learn":
        arguments = {**made.options, "method": made.method, "seed": made.seed, "bank": False}
        arguments |= {"traces": run.machine.traces, "symbolizer": run.model.symbolizer and "fitted"}
    elif made.operation == "reduce":
        arguments = {name: made.options.get(name) for name in ("eta", "max_states")}
        arguments["method"] = made.details.get("merge_method")
    elif made.operation == "merge":
        arguments = dict(zip(("state_a", "state_b"), last.facts.get("pair", ()), strict=False))
    elif made.operation == "split":
        arguments = {"state": next(iter(last.classes), None)}
    had_data = made.operation not in ("reduce", "merge") or last.against == "data"
    data = [made.data_digest] if had_data else []
    return [{"operation": made.operation, "arguments": arguments, "data": data, "start": None}]


def before_growing(stored: Model, calls: Sequence[Call]) -> Model:
    """The stored model with the symbolizer that it had before any of `calls` added classes."""
    k = next((call["grown_from"] for call in calls if "grown_from" in call), None)
    if k is None:
        return stored
    return replace(stored, symbolizer=as_mixture(stored.symbolizer).before_growing(k))


def redo(call: Call, start: Run | Model | None, parts: Sequence[Dataset], stored: Model) -> Run:
    """Make one call on `start`. `stored` supplies a symbolizer or a bank that `learn` was given."""
    data = joined(parts) if len(parts) > 1 else next(iter(parts), None)
    arguments = dict(call["arguments"])
    if call["operation"] == "learn":
        symbolizer = stored.symbolizer if arguments.get("symbolizer") else None
        if symbolizer is not None and arguments["symbolizer"] == "unfitted":
            symbolizer = symbolizer.with_arrays({})
        like = replace(stored, provenance=Provenance()) if arguments.get("like") else None
        arguments.update(symbolizer=symbolizer, like=like)
        return learn(data, **arguments)
    if call["operation"] not in _CONTINUATIONS:
        raise OptionError(f"There is no operation {call['operation']!r}.")
    run: Run = _CONTINUATIONS[call["operation"]](start, data=data, **arguments)
    return run


def step_taken_up(run: Run, wanted: str | None) -> Model:
    """The model of the step with this fingerprint, or else the run's result."""
    steps = (k for k in reversed(range(len(run))) if fingerprint(run[k]) == wanted)
    return run.model_at(next(steps, -1) if wanted else -1)


def first_difference(stored: Run, redone: Run, last: int) -> tuple[int, str] | None:
    """The first step up to `last` at which two runs differ, and how.

    A step's classes fix the coarser of its two machines from the finer. So machines are compared
    whole only where a series of splits or merges ends.
    """
    for k, step in enumerate(stored.steps[: last + 1]):
        if k == len(redone):
            return k, "the new run stops before this step"
        problem = _between_steps(step, redone.steps[k])
        if k == last or step.op != stored.steps[k + 1].op:
            problem = problem or _between_machines(stored[k], redone[k])
        if problem:
            return k, problem
    if last == len(stored) - 1 and len(redone) > len(stored):
        return last, "the new run goes on after this step"
    problem = _beside_the_machine(stored.model, redone.model)
    return (last, problem) if problem else None


def between_models(stored: Model, redone: Model) -> str | None:
    return _between_machines(stored.machine, redone.machine) or _beside_the_machine(stored, redone)


def between_claims(stored: Provenance, redone: Provenance) -> str | None:
    """What a provenance tells its readers must be what its calls did."""
    for name in "operation", "method", "options", "seed", "data_digest":
        if not _close(getattr(stored, name), getattr(redone, name)):
            return f"the provenance is wrong about the {name.replace('_', ' ')}"
    if [piece.digest for piece in stored.data] != [piece.digest for piece in redone.data]:
        return "the provenance lists other data than was counted"
    return None


def _between_steps(stored: Step, redone: Step) -> str | None:
    if (stored.op, stored.n_states) != (redone.op, redone.n_states):
        was, now = (f"{step.op} to {step.n_states:,} states" for step in (stored, redone))
        return f"the stored step is {was}, and the new one {now}"
    if stored.classes != redone.classes:
        return f"the new {redone.op} concerns other states"
    if not _close(stored.entropy_rate, redone.entropy_rate):
        return f"the entropy rate is {redone.entropy_rate:.6g}, not {stored.entropy_rate:.6g}"
    if stored.against and stored.against == redone.against:
        same = _close(stored.distance, redone.distance)
        return None if same else f"d is {redone.distance:.6g}, not {stored.distance:.6g}"
    return None


def _between_machines(stored: Machine, redone: Machine) -> str | None:
    if stored.alphabet != redone.alphabet:
        return "the symbols differ"
    before, after = stored.edges, redone.edges
    if not all(map(np.array_equal, before[:3], after[:3])):
        return "the transitions differ"
    if before.counts is not None:
        return None if np.array_equal(before.counts, redone.edge_flows) else "the counts differ"
    same = np.allclose(before.probabilities, after.probabilities, _TOLERANCE, _TOLERANCE)
    return None if same else "the probabilities differ"


def _beside_the_machine(stored: Model, redone: Model) -> str | None:
    symbolizers = (model.symbolizer and model.symbolizer.to_record() for model in (stored, redone))
    if stored.mode != redone.mode or not _close(*symbolizers):
        return "the symbolizer or the mode differs"
    for name in sorted(stored.bank.keys() | redone.bank.keys()):
        if name not in stored.bank or name not in redone.bank:
            return f"only one of the banks has the member {name}"
        if problem := between_models(stored.bank[name], redone.bank[name]):
            return f"in the bank's member {name}, {problem}"
    # Format 1 set its limits by a method that is gone, so they cannot be made again.
    if "calls" in stored.provenance.details and not _close(*map(_calibration, (stored, redone))):
        return "the calibration differs"
    return None


def _calibration(model: Model) -> dict[str, Any]:
    """As plain numbers, and without the channels' names, which the same values need not have."""
    record = {name: part for name, part in model.calibration.items() if name != "signal"}
    if "parts" in record.get(calibration.KEY, ()):
        parts = np.nan_to_num(calibration.Calibration.of(model).parts).ravel().tolist()
        record[calibration.KEY] = {**record[calibration.KEY], "parts": parts}
    return record


def _close(a: Any, b: Any) -> bool:
    """Whether two JSON values are equal but for rounding."""
    if isinstance(a, Mapping) and isinstance(b, Mapping):
        return a.keys() == b.keys() and all(_close(a[key], b[key]) for key in a)
    if isinstance(a, list | tuple) and isinstance(b, list | tuple):
        return len(a) == len(b) and all(map(_close, a, b))
    if isinstance(a, float) and isinstance(b, float):
        return math.isclose(a, b, rel_tol=_TOLERANCE, abs_tol=_TOLERANCE)
    return bool(a == b)
