"""A run as plain rows: what is written, hashed, verified and copied.

Rows are the content of their tables, in the order of its key.
"""

from collections.abc import Mapping, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

from pfsastore.model.provenance import Provenance
from pfsastore.store.db import Row, Session, fields, schema
from pfsastore.store.db.schema import RUN_PARTS, Header, VersionRow
from pfsastore.store.runs import layers

PROVENANCE = tuple(vars(Provenance()))
"""The columns of a run that hold its provenance."""
provenance_cells = attrgetter(*PROVENANCE)

_INSERT = f"""
    INSERT INTO pfsa_runs (model_id, {", ".join(Header._fields)})
    VALUES (:model, :{", :".join(Header._fields)}) RETURNING id
"""
_OF_RUN = "model_id = :model AND run_id = :run AND number BETWEEN :first AND :last"


class Record(NamedTuple):
    header: Header
    versions: list[VersionRow]
    symbols: list[Row]
    states: list[Row]
    transitions: list[Row]
    classes: list[Row]
    banks: list[Row]
    layers: Mapping[str, Any]
    """The document of each digest in `banks`."""


def as_provenance(row: Sequence[Any]) -> Provenance:
    operation, method, options, seed, package, digest, length, source, details = row
    seed = None if seed is None else int(seed)
    options, details = fields.decode(options), fields.decode(details)
    return Provenance(operation, method, options, seed, package, digest, length, source, details)


def read_header(session: Session, run: int) -> Header:
    return Header._make(session.select(schema.runs, id=run)[0])


def read(session: Session, model: int, run: int, before: Record | None = None) -> Record:
    """The layers that it shares with the run `before` are not read again."""
    header, known = read_header(session, run), before.layers if before else {}
    span = {"first": header.first_number, "last": header.last_number}
    rows = session.select(schema.versions, _OF_RUN, model=model, run=run, **span)
    parts: dict[str, Any] = {p: session.select(table, run_id=run) for p, table in RUN_PARTS.items()}
    documents = {d: known.get(d) or layers.read(session, model, d) for _, d in parts["banks"]}
    return Record(header, list(map(VersionRow._make, rows)), **parts, layers=documents)


def write(session: Session, model: int, record: Record) -> int:
    """Returns the run's id."""
    run: int = session.value(_INSERT, model=model, **record.header._asdict())
    session.insert(schema.versions, (model, run), record.versions)
    for part, table in RUN_PARTS.items():
        session.insert(table, (run,), getattr(record, part))
    for _, digest in record.banks:
        layers.write(session, model, digest, record.layers[digest])
    return run


def delete_all(session: Session, model: int) -> None:
    """Delete a name's runs with all that hangs on them. Its events stay."""
    own_runs = "SELECT id FROM pfsa_runs WHERE model_id = :model"
    for table in reversed(schema.metadata.sorted_tables):
        if "model_id" not in table.c and "run_id" in table.c:
            session.run(f"DELETE FROM {table} WHERE run_id IN ({own_runs})", model=model)
        elif "model_id" in table.c and table is not schema.events:
            session.delete(table, model_id=model)
