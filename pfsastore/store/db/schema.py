"""The tables as queries see them. Only the migrations create them; a test keeps both alike."""

from functools import cache
from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    ForeignKeyConstraint,
    Index,
    Integer,
    MetaData,
    Select,
    Table,
    Text,
    bindparam,
    select,
    text,
)

REVISION = "0002"
REVISION_TABLE = "pfsa_revision"

metadata = MetaData()
# Text is ordered by code point on both backends, whatever the server's locale.
_TEXT = Text().with_variant(Text(collation="C"), "postgresql")


def _required(kind: Any, *names: str) -> list[Column[Any]]:
    return [Column(name, kind, nullable=False) for name in names]


def _key(name: str, kind: Any = Integer, of: str | None = None) -> Column[Any]:
    parent = [ForeignKey(f"{of}.id")] if of else []
    return Column(name, kind, *parent, primary_key=True, autoincrement=False)


def _clustered(name: str, *parts: Any) -> Table:
    """A table that SQLite keeps in the order of its key, so that one run's rows lie together."""
    return Table(name, metadata, *parts, sqlite_with_rowid=False)


def _of_a_version() -> ForeignKeyConstraint:
    key = ["model_id", "number"]
    return ForeignKeyConstraint(key, [f"pfsa_versions.{name}" for name in key])


def _of_a_member() -> list[Any]:
    key = ["model_id", "member"]
    parent = ForeignKeyConstraint(key, [f"pfsa_members.{name}" for name in key])
    return [*map(_key, key), parent]


def _where(condition: str) -> dict[str, Any]:
    return {"sqlite_where": text(condition), "postgresql_where": text(condition)}


models = Table(
    "pfsa_models",
    metadata,
    Column("id", Integer, primary_key=True),
    *_required(_TEXT, "name"),
    Column("head", Integer),
    *_required(Integer, "last_number", "last_event"),
    *_required(Boolean, "archived"),
    *_required(_TEXT, "changed", "digest"),
    Index("pfsa_models_name", "name", unique=True),
)

runs = Table(
    "pfsa_runs",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("model_id", Integer, ForeignKey("pfsa_models.id"), nullable=False),
    *_required(Integer, "first_number", "last_number"),
    Column("base_number", Integer),
    Column("save_key", _TEXT),
    *_required(_TEXT, "author", "created", "mode"),
    *_required(Integer, "n_symbols"),
    *_required(_TEXT, "operation", "method", "options"),
    Column("seed", _TEXT),
    *_required(_TEXT, "package_version"),
    Column("data_digest", _TEXT),
    Column("data_length", BigInteger),
    Column("source", _TEXT),
    *_required(_TEXT, "details", "stop_reason"),
    Column("symbolizer", _TEXT),
    *_required(_TEXT, "calibration"),
    Index("pfsa_runs_first", "model_id", "first_number", unique=True),
    Index("pfsa_runs_base", "model_id", "base_number", **_where("base_number IS NOT NULL")),
    Index("pfsa_runs_key", "model_id", "save_key", unique=True, **_where("save_key IS NOT NULL")),
    Index("pfsa_runs_author", "author"),
    Index("pfsa_runs_created", "created"),
    Index("pfsa_runs_method", "method"),
    Index("pfsa_runs_symbols", "n_symbols"),
)

versions = _clustered(
    "pfsa_versions",
    _key("model_id", of="pfsa_models"),
    _key("number"),
    Column("run_id", Integer, ForeignKey("pfsa_runs.id"), nullable=False),
    *_required(Integer, "step"),
    Column("parent", Integer),
    *_required(_TEXT, "op", "reason", "facts"),
    *_required(Integer, "n_states"),
    *_required(Double, "entropy_rate"),
    Column("distance", Double),
    Column("against", _TEXT),
    *_required(_TEXT, "digest"),
    Index("pfsa_versions_step", "run_id", "step", unique=True),
    Index("pfsa_versions_op", "op"),
    Index("pfsa_versions_states", "n_states"),
    Index("pfsa_versions_entropy", "entropy_rate"),
    Index("pfsa_versions_distance", "distance", **_where("distance IS NOT NULL")),
)

symbols = _clustered(
    "pfsa_symbols",
    _key("run_id", of="pfsa_runs"),
    _key("code"),
    *_required(_TEXT, "kind", "symbol"),
)

# With the last step first in the key, loading a run's result reads only the rows that it needs.
states = _clustered(
    "pfsa_states",
    _key("run_id", of="pfsa_runs"),
    _key("last_step"),
    _key("state"),
    *_required(Integer, "first_step", "node"),
    *_required(_TEXT, "label"),
    Column("context", _TEXT),
    Index("pfsa_states_state", "run_id", "state", unique=True),
    Index("pfsa_states_node", "run_id", "node", "last_step", unique=True),
)

transitions = _clustered(
    "pfsa_transitions",
    _key("run_id", of="pfsa_runs"),
    _key("last_step"),
    _key("source"),
    _key("code"),
    *_required(Integer, "first_step", "target_node"),
    Column("count", BigInteger),
    *_required(Double, "probability"),
    Index("pfsa_transitions_source", "run_id", "source", "code", "last_step", unique=True),
)

classes = _clustered(
    "pfsa_classes",
    _key("run_id", of="pfsa_runs"),
    _key("step"),
    _key("fine_state"),
    Column("coarse_state", Integer),
)

depths = _clustered(
    "pfsa_depths", _key("run_id", of="pfsa_runs"), _key("step"), Column("depth", Integer)
)

shares = _clustered(
    "pfsa_shares",
    _key("run_id", of="pfsa_runs"),
    _key("step"),
    _key("state"),
    *_required(Double, "share"),
)

banks = _clustered(
    "pfsa_banks",
    _key("run_id", of="pfsa_runs"),
    _key("place"),
    *_required(_TEXT, "name", "digest"),
)

members = Table(
    "pfsa_members",
    metadata,
    _key("model_id", of="pfsa_models"),
    _key("member"),
    *_required(_TEXT, "digest", "document"),
    Index("pfsa_members_digest", "model_id", "digest", unique=True),
)

member_states = _clustered(
    "pfsa_member_states", *_of_a_member(), _key("state"), *_required(_TEXT, "label")
)

member_transitions = _clustered(
    "pfsa_member_transitions",
    *_of_a_member(),
    _key("source"),
    _key("code"),
    *_required(_TEXT, "symbol"),
    *_required(Integer, "target"),
    Column("count", BigInteger),
    *_required(Double, "probability"),
)

aliases = _clustered(
    "pfsa_aliases",
    _key("model_id"),
    _key("alias", _TEXT),
    *_required(Integer, "number"),
    _of_a_version(),
    Index("pfsa_aliases_alias", "alias"),
    Index("pfsa_aliases_version", "model_id", "number"),
)

tags = _clustered(
    "pfsa_tags",
    _key("model_id"),
    _key("number"),
    _key("tag", _TEXT),
    *_required(_TEXT, "value"),
    Column("amount", Double),
    _of_a_version(),
    Index("pfsa_tags_value", "tag", "value"),
    Index("pfsa_tags_amount", "tag", "amount", **_where("amount IS NOT NULL")),
)

notes = _clustered(
    "pfsa_notes", _key("model_id"), _key("number"), *_required(_TEXT, "note"), _of_a_version()
)

events = _clustered(
    "pfsa_events",
    _key("model_id", of="pfsa_models"),
    _key("sequence"),
    *_required(_TEXT, "time", "author", "action"),
    Column("number", Integer),
    *_required(_TEXT, "detail", "digest"),
    Index("pfsa_events_time", "time"),
)

RUN_PARTS = {
    "symbols": symbols,
    "states": states,
    "transitions": transitions,
    "classes": classes,
    "banks": banks,
}
MEMBER_PARTS = (member_states, member_transitions)
MEASURES = (depths, shares)
REGISTRY = {"aliases": aliases, "tags": tags, "notes": notes}

# Digests hash a row by position, and users keep digests. So these lists never change: a column
# that is added to a table stays out of them. Surrogate keys differ from store to store.
_CONTENT = {
    "pfsa_models": "name head last_number last_event archived changed digest",
    "pfsa_runs": (
        "first_number last_number base_number save_key author created mode n_symbols operation "
        "method options seed package_version data_digest data_length source details "
        "stop_reason symbolizer calibration"
    ),
    "pfsa_versions": (
        "number step parent op reason facts n_states entropy_rate distance against digest"
    ),
    "pfsa_symbols": "code kind symbol",
    "pfsa_states": "last_step state first_step node label context",
    "pfsa_transitions": "last_step source code first_step target_node count probability",
    "pfsa_classes": "step fine_state coarse_state",
    "pfsa_banks": "place name digest",
    "pfsa_members": "digest document",
    "pfsa_member_states": "state label",
    "pfsa_member_transitions": "source code symbol target count probability",
    "pfsa_aliases": "alias number",
    "pfsa_tags": "number tag value amount",
    "pfsa_notes": "number note",
    "pfsa_events": "sequence time author action number detail digest",
}


@cache
def content(table: Table) -> list[Column[Any]]:
    """The columns of a table that are hashed, dumped and copied."""
    return [table.c[name] for name in _CONTENT[table.name].split()]


def rows_of(table: Table, owner: str) -> Select[Any]:
    """The content that belongs to one `run` or `model`, in the order of the table's key."""
    query = select(*content(table)).where(table.c[f"{owner}_id"] == bindparam(owner))
    return query.order_by(*table.primary_key)
