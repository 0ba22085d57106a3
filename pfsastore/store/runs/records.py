"""A run as plain rows: what is written, hashed, verified and copied.

Rows have their table's columns without the surrogate keys, and are in the order of its key.
"""

from collections.abc import Mapping, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

from sqlalchemy import bindparam, delete, insert, select

from pfsastore.model.provenance import Provenance
from pfsastore.store.db import fields, schema
from pfsastore.store.db.schema import RUN_PARTS, content, events, rows_of, runs, versions
from pfsastore.store.db.session import Row, Session
from pfsastore.store.runs import members


class Header(NamedTuple):
    first_number: int
    last_number: int
    base_number: int | None
    save_key: str | None
    author: str
    created: str
    mode: str
    n_symbols: int
    operation: str
    method: str
    options: str
    seed: str | None
    package_version: str
    data_digest: str | None
    data_length: int | None
    source: str | None
    details: str
    stop_reason: str
    symbolizer: str | None
    calibration: str

    @property
    def steps(self) -> range:
        """The steps that are versions. A continuation's step 0 is a copy of its base."""
        first = int(self.base_number is not None)
        return range(first, first + self.last_number - self.first_number + 1)

    @property
    def numbers(self) -> range:
        return range(self.first_number, self.last_number + 1)


PROVENANCE = tuple(vars(Provenance()))
"""The columns of a run that hold its provenance."""
provenance_cells = attrgetter(*PROVENANCE)


def as_provenance(row: Sequence[Any]) -> Provenance:
    operation, method, options, seed, package, digest, length, source, details = row
    seed = None if seed is None else int(seed)
    options, details = fields.decode(options), fields.decode(details)
    return Provenance(operation, method, options, seed, package, digest, length, source, details)


class VersionRow(NamedTuple):
    number: int
    step: int
    parent: int | None
    op: str
    reason: str
    facts: str
    n_states: int
    entropy_rate: float
    distance: float | None
    against: str | None
    digest: str


class Record(NamedTuple):
    header: Header
    versions: list[VersionRow]
    symbols: list[Row]
    """code, kind, symbol"""
    states: list[Row]
    """last_step, state, first_step, node, label, context"""
    transitions: list[Row]
    """last_step, source, code, first_step, target_node, count, probability"""
    classes: list[Row]
    """step, fine_state, coarse_state"""
    banks: list[Row]
    """place, name, digest"""
    members: Mapping[str, str] = {}
    """For writing: the document of each digest in the bank."""


PARTS = {part: rows_of(table, "run") for part, table in RUN_PARTS.items()}
_HEADER = select(*content(runs)).where(runs.c.id == bindparam("run"))
_VERSIONS = rows_of(versions, "model").where(
    versions.c.run_id == bindparam("run"),
    versions.c.number.between(bindparam("first"), bindparam("last")),
)
_INSERT = (
    insert(runs)
    .values({name: bindparam(name) for name in ("model_id", *Header._fields)})
    .returning(runs.c.id)
)
_PURGE = select(events.c.sequence).where(
    events.c.model_id == bindparam("model"),
    events.c.sequence > bindparam("sequence"),
    events.c.action == "purge",
)
_OWN_RUNS = select(runs.c.id).where(runs.c.model_id == bindparam("model"))
_OF_MODEL = (*schema.REGISTRY.values(), versions, *schema.MEMBER_PARTS, schema.members, runs)
_OF_RUN = (*RUN_PARTS.values(), *schema.MEASURES)
_DELETE = [
    *(delete(table).where(table.c.run_id.in_(_OWN_RUNS)) for table in _OF_RUN),
    *(delete(table).where(table.c.model_id == bindparam("model")) for table in _OF_MODEL),
]


def purged_since(session: Session, model: int, sequence: int) -> bool:
    return session.first(_PURGE, model=model, sequence=sequence) is not None


def read_header(session: Session, run: int) -> Header:
    return Header._make(session.bulk(_HEADER, run=run)[0])


def read(session: Session, model: int, run: int) -> Record:
    header = read_header(session, run)
    span = {"first": header.first_number, "last": header.last_number}
    rows = session.bulk(_VERSIONS, model=model, run=run, **span)
    parts: dict[str, Any] = {part: session.bulk(query, run=run) for part, query in PARTS.items()}
    return Record(header, list(map(VersionRow._make, rows)), **parts)


def write(session: Session, model: int, record: Record) -> int:
    """Returns the run's id."""
    run: int = session.first(_INSERT, model_id=model, **record.header._asdict()).id
    session.insert(versions, ((model, row.number, run, *row[1:]) for row in record.versions))
    for part, table in RUN_PARTS.items():
        if rows := getattr(record, part):
            session.insert(table, map((run,).__add__, rows))
    if record.banks:
        members.write(session, model, run, record.members)
    return run


def delete_all(session: Session, model: int) -> None:
    """Delete a name's runs with all that hangs on them. Its events stay."""
    for statement in _DELETE:
        session.run(statement, model=model)
