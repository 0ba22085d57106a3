import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import inspect

import pfsastore as ps
from pfsastore.store.db import database, schema
from pfsastore.store.values import NoStoreError
from tests.store.plain_sql import everything, sql
from tests.store.test_durability import in_forks

ROOT = Path(__file__).parents[2]
NEXT = """
import sqlalchemy as sa
from alembic import op

revision, down_revision = "9999", "{}"

def upgrade():
    op.create_table("pfsa_extra", sa.Column("id", sa.Integer))
    if op.get_bind().dialect.name == "sqlite":
        op.execute("PRAGMA legacy_alter_table = ON")  # lets the views outlive the rebuilt table
        with op.batch_alter_table("pfsa_models", recreate="always") as batch:
            batch.add_column(sa.Column("extra", sa.Integer))
    {}
"""


def test_the_migrated_schema_is_the_declared_one(url):
    store = ps.open(url)
    assert store.upgrade() == (None, schema.REVISION)
    assert store.upgrade() == (schema.REVISION, schema.REVISION)
    with store._database.reading() as session:
        options = {"version_table": schema.REVISION_TABLE, "compare_type": True}
        options["include_name"] = lambda name, kind, parents: kind != "index"
        context = MigrationContext.configure(session.connection, opts=options)
        assert compare_metadata(context, schema.metadata) == []
        found = inspect(session.connection)
        for name, table in schema.metadata.tables.items():
            assert {c["name"] for c in found.get_columns(name)} == set(table.c.keys())
            assert (
                found.get_pk_constraint(name)["constrained_columns"]
                == table.primary_key.columns.keys()
            )
    store.close()


def test_the_alembic_command_makes_a_store(url, tmp_path, coin):
    command = [sys.executable, "-m", "alembic", "-c", ROOT / "alembic.ini", "upgrade", "head"]
    subprocess.run(command, env=os.environ | {"PFSASTORE_URL": url}, cwd=tmp_path, check=True)
    with ps.open(url) as store:
        assert store.search() == []
        assert store.save("m", coin).number == 1


def test_the_alembic_command_fails_plainly(tmp_path):
    where = f"url={tmp_path / 'absent' / 'models.db'}"
    alembic = [sys.executable, "-m", "alembic", "-c", ROOT / "alembic.ini", "-x", where]
    done = subprocess.run(
        [*alembic, "upgrade", "head"], capture_output=True, text=True, check=False
    )
    assert done.returncode == 1
    assert done.stderr.startswith("The folder")


def test_only_a_save_creates_a_store(tmp_path):
    store = ps.open(tmp_path / "models.db")
    for use in store.search, store.verify, lambda: store.load("m"), lambda: store.rollback("m"):
        with pytest.raises(NoStoreError, match="There is no store"):
            use()
    assert not list(tmp_path.iterdir())


def test_a_file_that_is_no_store_is_left_alone(tmp_path, coin):
    path = tmp_path / "data.csv"
    path.write_text("time,value\n" * 99)
    store = ps.open(path)
    for use in store.search, store.upgrade, lambda: store.save("m", coin):
        with pytest.raises(ps.PfsaError, match="not a store"):
            use()
    assert path.read_text() == "time,value\n" * 99


def test_another_tool_can_share_the_database(url, coin):
    store = ps.open(url)
    for table in "alembic_version", "runs":
        sql(url, f"CREATE TABLE {table} AS SELECT 7 AS version_num")
    with pytest.raises(NoStoreError, match="other tables"):
        store.search()
    store.save("m", coin)
    assert sql(url, "SELECT * FROM alembic_version, runs") == [(7, 7)]
    store.close()


def test_upgrade_is_one_transaction_and_keeps_every_row(store, url, run, tmp_path, monkeypatch):
    store.save("m", run, tags={"a": "b"})
    dump, current = store.dump("m"), schema.REVISION
    folder = shutil.copytree(database.migrations_folder(), tmp_path / "100%")
    monkeypatch.setattr(database, "migrations_folder", lambda: folder)
    monkeypatch.setattr(schema, "REVISION", "9999")
    for use in store.search, lambda: store.save("m", run):
        with pytest.raises(ps.PfsaError, match=r"older format.*pfsastore upgrade"):
            use()
    script, before = folder / "versions" / "9999.py", everything(url)
    script.write_text(NEXT.format(current, "op.execute('DELETE FROM pfsa_runs')"))
    with pytest.raises(ps.PfsaError):
        store.upgrade()
    assert everything(url) == before
    script.write_text(NEXT.format(current, ""))
    assert store.upgrade() == (current, "9999")
    assert store.dump("m") == dump
    monkeypatch.undo()
    for use in store.search, store.upgrade, lambda: store.save("m", run):
        with pytest.raises(ps.PfsaError, match=r"newer format.*Upgrade the pfsastore package"):
            use()


def test_a_store_opened_read_only_can_be_read(store, url, coin):
    store.save("m", coin)
    with ps.open(url, read_only=True) as reader:
        assert (reader.load("m").machine, reader.verify()) == (coin, [])
        for change in reader.upgrade, lambda: reader.save("m", coin), lambda: reader.archive("m"):
            with pytest.raises(ps.PfsaError, match="read-only"):
                change()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_write_protected_file_can_be_read(coin):
    def work(_):
        if os.geteuid() == 0:  # permissions do not bind root
            os.setuid(65534)
        store = ps.open(path)
        assert store.load("m").machine == coin
        store.save("m", coin)

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "models.db")
        with ps.open(path) as store:
            store.save("m", coin)
        path.chmod(0o444)
        path.parent.chmod(0o555)
        assert "is read-only" in in_forks(1, work)[0]
        path.parent.chmod(0o755)


def test_a_role_that_may_only_select_can_read(postgres_url, coin):
    with ps.open(postgres_url) as store:
        store.save("m", coin)
    sql(postgres_url, "CREATE ROLE reader LOGIN PASSWORD 'x1y2' IN ROLE pg_read_all_data")
    with ps.open(re.sub("//.*@", "//reader:x1y2@", postgres_url)) as store:
        assert (store.load("m").machine, store.verify()) == (coin, [])
        with pytest.raises(ps.PfsaError, match="permissions"):
            store.save("m", coin)
