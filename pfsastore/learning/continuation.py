"""What all runs that continue from a model share."""

from dataclasses import replace
from typing import Any, NamedTuple

from pfsastore.automaton.machine import Machine
from pfsastore.data import coding
from pfsastore.data.dataset import Dataset
from pfsastore.data.symbols import Symbols
from pfsastore.learning.learn import refuse_empty
from pfsastore.lineage.recorder import Recorder
from pfsastore.lineage.run import Base, Run
from pfsastore.model.encoding import as_seen_by, dataset_for, own_symbols
from pfsastore.model.model import Model
from pfsastore.version import VERSION


class Evidence(NamedTuple):
    """Data that is brought to a model."""

    dataset: Dataset
    symbols: Symbols
    """As the model sees them, still in the data's own alphabet."""
    digest: str

    @classmethod
    def of(cls, model: Model, data: Any) -> "Evidence":
        dataset = dataset_for(model, data)
        symbols = own_symbols(dataset, model.symbolizer, model.mode == "traces")
        refuse_empty(symbols)
        digest = coding.digest(dataset, None if model.symbolizer else symbols)
        return cls(dataset, as_seen_by(model, dataset, symbols), digest)


def begin(model: Model, machine: Machine | None = None) -> Recorder:
    return Recorder(machine or model.machine, f"continues from {model.ref or 'a given model'}")


def finish(
    recorder: Recorder,
    model: Model,
    operation: str,
    evidence: Evidence | None = None,
    **options: Any,
) -> Run:
    """The run. It keeps the model's method, and names the data last brought to the model."""
    if model.ref is None and (origin := model.provenance.details.get("origin")):
        recorder.details["origin"] = origin
    elif base := Base.of(model):
        recorder.details["origin"] = base._asdict()
    provenance = replace(
        model.provenance,
        operation=operation,
        options={**model.provenance.options, **options},
        package_version=VERSION,
        details=recorder.details,
    )
    if evidence is not None:
        provenance = replace(
            provenance,
            data_digest=evidence.digest,
            data_length=len(evidence.dataset.values),
            source=evidence.dataset.source,
        )
    result = replace(model, machine=recorder.machine, provenance=provenance, ref=None, digest=None)
    return recorder.run(result, Base.of(model))
