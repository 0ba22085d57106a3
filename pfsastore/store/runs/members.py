"""The members of banks. Each is stored once for a name, however many runs have it.

A member is known by the digest of its JSON document, from which it loads. Its states and
transitions also stand as rows, for queries.
"""

import hashlib
import json
from collections.abc import Mapping

from sqlalchemy import bindparam, exists, func, select

from pfsastore.store.db import fields
from pfsastore.store.db.schema import MEMBER_PARTS, banks, members, rows_of
from pfsastore.store.db.session import Row, Session
from pfsastore.store.values import DamagedError

_OF_BANK = (members.c.model_id == bindparam("model")) & (members.c.digest == banks.c.digest)
_BANK = (
    select(banks.c.place, banks.c.name, banks.c.digest, members.c.document)
    .outerjoin_from(banks, members, _OF_BANK)
    .where(banks.c.run_id == bindparam("run"))
    .order_by(banks.c.place)
)
_NEW = (
    select(banks.c.digest)
    .where(banks.c.run_id == bindparam("run"), ~exists().where(_OF_BANK))
    .order_by(banks.c.place)
)
_COUNT = select(func.max(members.c.member).label("last")).where(
    members.c.model_id == bindparam("model")
)
_ALL = rows_of(members, "model")
_ONE = select(members.c.member, members.c.document).where(
    members.c.model_id == bindparam("model"), members.c.digest == bindparam("digest")
)
_PARTS = [
    rows_of(table, "model").where(table.c.member == bindparam("member")) for table in MEMBER_PARTS
]


def digest_of(document: object) -> str | None:
    return hashlib.sha256(document.encode()).hexdigest() if isinstance(document, str) else None


def as_rows(document: str) -> list[list[Row]]:
    """A member's rows in each of `MEMBER_PARTS`."""
    from pfsastore.model.serialization import member_from_plain

    machine = member_from_plain(json.loads(document)).machine
    ids, symbols = machine.state_ids, list(map(str, machine.alphabet))
    fields.text("A member's symbol or label", "".join([*symbols, *machine.stored_labels]))
    transitions = [
        (ids[source], code, symbols[code], ids[target], count, probability)
        for source, code, target, probability, count in machine.transitions()
    ]
    return [list(zip(ids, machine.stored_labels, strict=True)), transitions]


def write(session: Session, model: int, run: int, documents: Mapping[str, str]) -> None:
    """Add the members that a run's bank names and the model lacks."""
    digests = dict.fromkeys(row.digest for row in session.rows(_NEW, model=model, run=run))
    new = list(enumerate(digests, (session.first(_COUNT, model=model).last or 0) + 1))
    session.insert(members, ((model, member, d, documents[d]) for member, d in new))
    for member, digest in new:
        for table, rows in zip(MEMBER_PARTS, as_rows(documents[digest]), strict=True):
            session.insert(table, map((model, member).__add__, rows))


def of_run(session: Session, model: int, run: int) -> dict[str, str]:
    """The document of each member of a run's bank, by its name."""
    rows = session.rows(_BANK, model=model, run=run)
    for place, row in enumerate(rows):
        if row.place != place or type(row.name) is not str or digest_of(row.document) != row.digest:
            raise DamagedError(f"its bank is damaged at the member {row.name!r}")
    return {row.name: row.document for row in rows}


def read_all(session: Session, model: int) -> dict[str, str]:
    """The document of each digest."""
    return dict(session.bulk(_ALL, model=model))


def read(session: Session, model: int, digest: str) -> tuple[str | None, list[list[Row]]]:
    """A member's document, if it is there, and its rows."""
    if (row := session.first(_ONE, model=model, digest=digest)) is None:
        return None, []
    return row.document, [session.bulk(part, model=model, member=row.member) for part in _PARTS]
