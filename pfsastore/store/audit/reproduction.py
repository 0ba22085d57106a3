"""Redo every run behind a version from its data, and compare it with what is stored."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from pfsastore import progress
from pfsastore.data.dataset import Dataset
from pfsastore.errors import PfsaError
from pfsastore.learning import redo
from pfsastore.lineage.run import Run, fingerprint
from pfsastore.model.model import Model
from pfsastore.model.provenance import Piece, Provenance
from pfsastore.store.audit.reverting import reverted
from pfsastore.store.audit.training_data import Given
from pfsastore.store.db import Database, Session
from pfsastore.store.registry import refs
from pfsastore.store.registry.refs import Place, Ref
from pfsastore.store.runs import loading, pieces
from pfsastore.store.values import Reproduction
from pfsastore.version import VERSION


class Leg(NamedTuple):
    """A run behind a version, with the place at which the line leaves it."""

    place: Place
    made: Provenance
    calls: list[redo.Call]


class DifferenceError(Exception):
    """Carries the first step of a run that could not be made again, and why."""


def reproduce(database: Database, model: Model, data: Sequence[Any]) -> Reproduction:
    """Each run starts from the stored version before it, which has just been found right."""
    with database.reading() as session:
        target = refs.resolve(session, Ref.of(model))
        line = list(_line_back(session, target))[::-1]
    needed = [digest for leg in line for call in leg.calls for digest in call["data"]]
    known = {piece["digest"]: Piece(**piece) for leg in line for piece in leg.made.listed}
    wanted = [known.get(digest, Piece(digest, 0)) for digest in dict.fromkeys(needed)]
    found = Given(*data).pieces(wanted, model)
    missing = tuple(piece for piece in wanted if piece.digest not in found)
    writers = tuple(sorted({leg.made.package_version for leg in line} - {VERSION}))
    result = Reproduction(target.ref, False, missing=missing, other_versions=writers)
    if missing:
        return result
    if len(line) == 1 and line[0].made.operation == "given":
        return replace(result, differs=target.ref, problem="it was given, not learnt")

    def revert(head: Model, version: int) -> Run:
        with database.reading() as session:
            return reverted(session, refs.resolve(session, Ref.of(head)), version, lambda *_: found)

    run = None
    with progress.task("Reproducing", len(line)) as advance:
        for k, (place, _, calls) in enumerate(line):
            with database.reading() as session:
                start: Run | Model | None = run
                run = loading.load_run(session, place)
                run.model = pieces.completed(session, run.model)
                if k and not (calls and calls[0].get("of_run")):
                    start = pieces.completed(session, loading.load(session, line[k - 1].place))
            own = int(run.base is not None)  # a continuation's step 0 is no version of its own
            try:
                _check(run, place.step, calls, start, found, revert)
            except DifferenceError as difference:
                step, problem = difference.args
                differs = f"{place.name}:{place.number - place.step + max(step, own)}"
                return replace(result, differs=differs, problem=problem)
            result = replace(result, runs=k + 1, steps=result.steps + place.step + 1 - own)
            advance(1)
    return replace(result, ok=True)


def _line_back(session: Session, target: Place) -> Iterator[Leg]:
    """The runs behind a version, back through other names to a `learn`."""
    for ref, made in pieces.runs_back(session, target):
        place, calls = refs.resolve(session, ref), made.details.get("calls")
        if calls is None:
            calls = redo.calls_of_format_1(loading.load_run(session, place))
        yield Leg(place, made, calls)
        if redo.begins_afresh(calls):
            return


def _check(
    run: Run,
    last: int,
    calls: list[redo.Call],
    start: Run | Model | None,
    found: dict[str, Dataset],
    revert: Callable[..., Run],
) -> None:
    """Compare a stored run, up to its step `last`, with what its calls make of `start`."""
    if start is None and not redo.begins_afresh(calls):
        start = _given_start(run, calls)
    redone = None if start is None else Run.of(start)
    stored = redo.before_growing(run.model, calls)
    for call in calls:
        model = None if redone is None else redo.step_taken_up(redone, call["start"])
        try:
            if call["operation"] == "revert":
                redone = revert(start, **call["arguments"])
            else:
                given = redone if call.get("of_run") else model
                redone = redo.redo(call, given, [found[d] for d in call["data"]], stored)
        except (PfsaError, TypeError) as error:  # TypeError: the arguments of another version
            why = getattr(error, "message", str(error)).rstrip(".")
            raise DifferenceError(0, f"{call['operation']} now fails. {why}") from None
    assert redone is not None
    if len(run) == 1 and run.steps[0].reason == "given":  # a model, saved without its steps
        model = redo.step_taken_up(redone, fingerprint(run.machine))
        if problem := redo.between_models(run.model, model):
            raise DifferenceError(0, problem)
    elif difference := redo.first_difference(run, redone, last):
        raise DifferenceError(*difference)
    if "calls" in run.provenance.details and (
        problem := redo.between_claims(run.provenance, redone.provenance)
    ):
        raise DifferenceError(last, problem)


def _given_start(run: Run, calls: list[redo.Call]) -> Model:
    """A history may begin with the user's own machine, which is then taken as it is stored."""
    if origin := run.provenance.details.get("origin"):
        raise DifferenceError(0, f"it comes from {origin['ref']}, which is not in this store")
    if len(calls) > 1 or run.provenance.method != "given":
        raise DifferenceError(0, "it comes from a model that was never stored")
    return replace(run.model_at(0), provenance=Provenance())
