"""What all runs that continue from a model share."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from pfsastore.automaton.machine import Machine
from pfsastore.data import coding
from pfsastore.data.dataset import Dataset
from pfsastore.data.intake import as_dataset
from pfsastore.data.symbols import Symbols
from pfsastore.learning.learn import refuse_empty
from pfsastore.lineage.recorder import Recorder
from pfsastore.lineage.run import Base, Run, call, descent, outcome
from pfsastore.model.encoding import as_seen_by, dataset_for, own_symbols
from pfsastore.model.model import Model
from pfsastore.model.provenance import Piece, Provenance
from pfsastore.model.recognition import find, pieces_of
from pfsastore.version import VERSION


class Evidence(NamedTuple):
    """Data that is brought to a model."""

    dataset: Dataset
    symbols: Symbols
    """As the model sees them, still in the data's own alphabet."""
    digest: str
    pieces: list[Piece]

    @classmethod
    def of(cls, model: Model, data: Any) -> "Evidence":
        signal, traces = model.symbolizer is not None, model.mode == "traces"
        # A signal is known by its digest as it was given, before its channels are put in order.
        given = as_dataset(data) if signal else dataset_for(model, data)
        dataset = dataset_for(model, given) if signal else given
        symbols = own_symbols(dataset, model.symbolizer, traces)
        refuse_empty(symbols)
        digest = coding.digest(given, None if signal else symbols)
        pieces = pieces_of(given, digest, signal, traces)
        return cls(dataset, as_seen_by(model, dataset, symbols), digest, pieces)

    def if_counted_in(self, model: Model) -> Symbols | None:
        """The symbols in the model's alphabet, if they are just the data in its counts."""
        made = model.provenance
        given = sorted(piece.digest for piece in _recognised(self, made))
        counted = sorted(piece["digest"] for piece in made.listed if piece["counted"])
        is_own = given == counted and not made.details.get("earlier_pieces")
        return self.symbols.recoded(model.machine.alphabet) if is_own else None


def begin(model: Model, machine: Machine | None = None) -> Recorder:
    return Recorder(machine or model.machine, f"continues from {model.ref or 'a given model'}")


def finish(
    recorder: Recorder,
    model: Model,
    operation: str,
    evidence: Evidence | None = None,
    arguments: Mapping[str, Any] | None = None,
    of_run: bool = False,
    grown_from: int | None = None,
    **options: Any,
) -> Run:
    """The run that `operation` made of `model`, whose method it keeps.

    `arguments` are the keywords, as JSON values, with which the operation can be called again.
    `options` are more of them, which also replace the method's own options. `of_run` says that
    the operation could look back through the model's run, and `grown_from` how many classes its
    mixture had before the operation added some.
    """
    if evidence is not None:
        recorder.measure(evidence.symbols)
    before, origin = model.provenance, descent(model)
    given = [] if evidence is None else evidence.pieces
    if evidence is not None and operation != "update":
        given = _recognised(evidence, before)
    own = call(operation, {**options, **(arguments or {})}, given, model.machine)
    if of_run:
        own["of_run"] = True
    if grown_from:
        own["grown_from"] = grown_from
    afresh = operation == "split" and any(step.op == "recount" for step in recorder.steps)
    if (estimated := before.details.get("estimated")) and not afresh:
        recorder.details["estimated"] = estimated + recorder.details.get("estimated", 0)
    measured = outcome(recorder.machine, recorder.steps[-1])
    provenance = replace(
        before,
        operation=operation,
        options={**before.options, **options},
        package_version=VERSION,
        details={**recorder.details, **origin, "calls": [*origin["calls"], own], **measured},
    ).with_pieces(*_pieces_after(before, operation, given))
    if evidence is not None and operation in ("update", "split"):
        provenance = replace(
            provenance,
            data_digest=evidence.digest,
            data_length=len(evidence.dataset.values),
            source=evidence.dataset.source,
        )
    result = replace(model, machine=recorder.machine, provenance=provenance, ref=None, digest=None)
    return recorder.run(result, Base.of(model))


def _recognised(evidence: Evidence, before: Provenance) -> list[Piece]:
    """Data that the model has seen keeps its pieces, though they are now given together."""
    found = [piece for piece, _ in find(evidence.dataset, (Piece(**p) for p in before.listed))]
    if not found or sum(piece.length for piece in found) < len(evidence.dataset.values):
        return evidence.pieces
    return [piece._replace(counted=True) for piece in found]


def _pieces_after(
    before: Provenance, operation: str, given: list[Piece]
) -> tuple[list[dict[str, Any]], int]:
    """An update adds its data to the counts, and a split leaves only its own in them."""
    held, earlier = before.listed, before.details.get("earlier_pieces", 0)
    if operation == "split":
        held, earlier = [piece for piece in held if not piece["counted"]], 0
    elif operation != "update":
        known = {piece["digest"] for piece in held}
        given = [piece._replace(counted=False) for piece in given if piece.digest not in known]
    return held + [piece._asdict() for piece in given], earlier
