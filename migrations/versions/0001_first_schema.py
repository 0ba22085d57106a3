"""Create the tables and the views."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

TEXT = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")

# Each index: its table, the end of its name, its columns, and whether it is unique. A last column
# marked "?" is indexed only where it is not NULL.
INDEXES = [
    ("models", "name", "name", True),
    ("runs", "first", "model_id first_number", True),
    ("runs", "base", "model_id base_number?", False),
    ("runs", "key", "model_id save_key?", True),
    ("runs", "author", "author", False),
    ("runs", "created", "created", False),
    ("runs", "method", "method", False),
    ("runs", "symbols", "n_symbols", False),
    ("versions", "step", "run_id step", True),
    ("versions", "op", "op", False),
    ("versions", "states", "n_states", False),
    ("versions", "entropy", "entropy_rate", False),
    ("versions", "distance", "distance?", False),
    ("states", "state", "run_id state", True),
    ("states", "node", "run_id node last_step", True),
    ("transitions", "source", "run_id source code last_step", True),
    ("aliases", "alias", "alias", False),
    ("aliases", "version", "model_id number", False),
    ("tags", "value", "tag value", False),
    ("tags", "amount", "tag amount?", False),
    ("events", "time", "time", False),
]

VIEWS = {
    "version_states": """
        SELECT m.name AS model, v.number AS version, s.state, s.label
        FROM pfsa_models m
        JOIN pfsa_versions v ON v.model_id = m.id
        JOIN pfsa_states s
          ON s.run_id = v.run_id AND s.last_step >= v.step AND s.first_step <= v.step
    """,
    "version_transitions": """
        SELECT m.name AS model, v.number AS version, t.source, a.symbol,
               (SELECT s.state FROM pfsa_states s
                WHERE s.run_id = t.run_id AND s.node = t.target_node AND s.last_step >= v.step
                ORDER BY s.last_step LIMIT 1) AS target,
               t.count, t.probability
        FROM pfsa_models m
        JOIN pfsa_versions v ON v.model_id = m.id
        JOIN pfsa_transitions t
          ON t.run_id = v.run_id AND t.last_step >= v.step AND t.first_step <= v.step
        LEFT JOIN pfsa_symbols a ON a.run_id = t.run_id AND a.code = t.code
    """,
    "version_classes": """
        SELECT m.name AS model, v.number AS version, c.coarse_state, c.fine_state
        FROM pfsa_models m
        JOIN pfsa_versions v ON v.model_id = m.id
        JOIN pfsa_classes c ON c.run_id = v.run_id AND c.step = v.step
    """,
}


def table(name, key, /, *parts, **columns):
    """Create a table. A type in a list makes a column that may be NULL."""
    serial = key == "id"
    op.create_table(
        f"pfsa_{name}",
        *[
            sa.Column(column, kind[0])
            if isinstance(kind, list)
            else sa.Column(column, kind, nullable=False, autoincrement=column == "id")
            for column, kind in columns.items()
        ],
        sa.PrimaryKeyConstraint(*key.split(), name=f"pfsa_{name}_pk"),
        *parts,
        sqlite_with_rowid=serial,
    )


def of(parent):
    return sa.ForeignKeyConstraint([f"{parent}_id"], [f"pfsa_{parent}s.id"])


def of_version():
    return sa.ForeignKeyConstraint(
        ["model_id", "number"], ["pfsa_versions.model_id", "pfsa_versions.number"]
    )


def create_lineage():
    table(
        "models",
        "id",
        id=sa.Integer,
        name=TEXT,
        head=[sa.Integer],
        last_number=sa.Integer,
        last_event=sa.Integer,
        archived=sa.Boolean,
        changed=TEXT,
        digest=TEXT,
    )
    table(
        "runs",
        "id",
        of("model"),
        id=sa.Integer,
        model_id=sa.Integer,
        first_number=sa.Integer,
        last_number=sa.Integer,
        base_number=[sa.Integer],
        save_key=[TEXT],
        author=TEXT,
        created=TEXT,
        mode=TEXT,
        n_symbols=sa.Integer,
        operation=TEXT,
        method=TEXT,
        options=TEXT,
        seed=[TEXT],
        package_version=TEXT,
        data_digest=[TEXT],
        data_length=[sa.BigInteger],
        source=[TEXT],
        details=TEXT,
        stop_reason=TEXT,
        symbolizer=[TEXT],
        calibration=TEXT,
    )
    table(
        "versions",
        "model_id number",
        of("model"),
        of("run"),
        model_id=sa.Integer,
        number=sa.Integer,
        run_id=sa.Integer,
        step=sa.Integer,
        parent=[sa.Integer],
        op=TEXT,
        reason=TEXT,
        facts=TEXT,
        n_states=sa.Integer,
        entropy_rate=sa.Double,
        distance=[sa.Double],
        against=[TEXT],
        digest=TEXT,
    )


def create_graph():
    def of_run(name, key, **columns):
        table(name, f"run_id {key}", of("run"), run_id=sa.Integer, **columns)

    of_run("symbols", "code", code=sa.Integer, kind=TEXT, symbol=TEXT)
    of_run(
        "states",
        "last_step state",
        last_step=sa.Integer,
        state=sa.Integer,
        first_step=sa.Integer,
        node=sa.Integer,
        label=TEXT,
        context=[TEXT],
    )
    of_run(
        "transitions",
        "last_step source code",
        last_step=sa.Integer,
        source=sa.Integer,
        code=sa.Integer,
        first_step=sa.Integer,
        target_node=sa.Integer,
        count=[sa.BigInteger],
        probability=sa.Double,
    )
    of_run(
        "classes",
        "step fine_state",
        step=sa.Integer,
        fine_state=sa.Integer,
        coarse_state=[sa.Integer],
    )


def create_registry():
    def of_model(name, key, parent, **columns):
        table(name, f"model_id {key}", parent, model_id=sa.Integer, **columns)

    of_model("aliases", "alias", of_version(), alias=TEXT, number=sa.Integer)
    of_model(
        "tags",
        "number tag",
        of_version(),
        number=sa.Integer,
        tag=TEXT,
        value=TEXT,
        amount=[sa.Double],
    )
    of_model("notes", "number", of_version(), number=sa.Integer, note=TEXT)
    of_model(
        "events",
        "sequence",
        of("model"),
        sequence=sa.Integer,
        time=TEXT,
        author=TEXT,
        action=TEXT,
        number=[sa.Integer],
        detail=TEXT,
        digest=TEXT,
    )


def upgrade():
    create_lineage()
    create_graph()
    create_registry()
    for name, suffix, spec, unique in INDEXES:
        columns = spec.rstrip("?").split()
        present = sa.text(f"{columns[-1]} IS NOT NULL") if spec.endswith("?") else None
        op.create_index(
            f"pfsa_{name}_{suffix}",
            f"pfsa_{name}",
            columns,
            unique=unique,
            sqlite_where=present,
            postgresql_where=present,
        )
    for name, query in VIEWS.items():
        op.execute(f"CREATE VIEW {name} AS {query}")


def downgrade():
    for name in VIEWS:
        op.execute(f"DROP VIEW {name}")
    registry = ["events", "notes", "tags", "aliases"]
    graph = ["classes", "transitions", "states", "symbols"]
    for name in [*registry, *graph, "versions", "runs", "models"]:
        op.drop_table(f"pfsa_{name}")
