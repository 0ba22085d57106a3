"""A store beside other software: a connection pooler, other roles, file tools and Ctrl-C."""

import os
import re
import shutil
import signal
import sqlite3
import threading
from contextlib import closing
from pathlib import Path

import pytest

import pfsastore as ps
from pfsastore.store.db import database, schema
from tests import postgres
from tests.store.plain_sql import connect, sql


def test_another_client_of_pgbouncer_is_unaffected(postgres_server, postgres_url, run, coin):
    import psycopg

    if not postgres.pgbouncer():
        postgres.lacking("PgBouncer")
    session = (
        "SELECT pg_backend_pid(), (SELECT count(*) FROM pg_prepared_statements), "
        "(SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()), "
        "(SELECT array_agg(name || setting ORDER BY name) FROM pg_settings)"
    )
    with (
        closing(postgres.Bouncer(postgres_server, postgres_url)) as bouncer,
        psycopg.connect(bouncer.url, autocommit=True, prepare_threshold=None) as other,
        ps.open(bouncer.url, timeout=7) as writer,
        ps.open(bouncer.url, read_only=True) as reader,
    ):
        other.execute("CREATE TABLE orders (n integer)")
        before = other.execute(session).fetchone()
        for n in range(8):  # psycopg would prepare a statement on its sixth use
            assert reader.load(writer.save("m", run if n else coin)).ref
            with pytest.raises(ps.PfsaError):
                writer.alias("m:999", "prod")
            other.execute("INSERT INTO orders VALUES (1)")
        assert (reader.load("m").machine, reader.verify()) == (run.machine, [])
        assert other.execute(session).fetchone() == before


def test_a_grant_on_the_tables_is_enough_after_an_upgrade(postgres_url, coin):
    from alembic import command
    from alembic.config import Config

    with ps.open(postgres_url) as owner:
        with owner._database.migrating() as session:
            config = Config(attributes={"connection": session.connection})
            config.set_main_option("script_location", str(database.migrations_folder()))
            command.upgrade(config, "0001")
        held = restore_format_1(postgres_url)
        assert owner.upgrade() == ("0001", schema.REVISION)
        assert owner.verify(expect=held) == []
    sql(postgres_url, "CREATE ROLE writer LOGIN PASSWORD 'x1y2'")
    sql(postgres_url, "GRANT ALL ON ALL TABLES IN SCHEMA public TO writer")
    with ps.open(re.sub("//.*@", "//writer:x1y2@", postgres_url)) as store:
        assert store.save("new", coin).number == 1
        assert store.verify(expect=held) == []


def restore_format_1(url):
    """Put the rows of the format 1 fixture into PostgreSQL, and return their checkpoint."""
    path = Path(__file__).parent / "formats" / "0001.sqlite"
    with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as old, connect(url) as new:
        names = {name for (name,) in old.execute("SELECT name FROM sqlite_master")}
        for table in names & schema.metadata.tables.keys():
            with new.cursor().copy(f"COPY {table} FROM STDIN") as copy:
                for row in old.execute(f"SELECT * FROM {table}"):
                    copy.write_row(row)
        return dict(old.execute("SELECT name, digest FROM pfsa_models"))


def test_ctrl_c_ends_the_wait_for_a_lock(store, url, coin):
    store.save("m", coin)
    interrupt = threading.Timer(0.2, signal.pthread_kill, [threading.get_ident(), signal.SIGINT])
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    with connect(url) as connection, ps.open(url, timeout=20) as waiting:
        connection.execute("BEGIN")
        connection.execute("UPDATE pfsa_models SET head = head")
        interrupt.start()
        try:
            with pytest.raises(KeyboardInterrupt):
                waiting.save("m", coin)
        finally:
            signal.signal(signal.SIGINT, usual)
        connection.execute("ROLLBACK")
        assert waiting.save("m", coin).number == 2
        if "://" not in url:  # SQLite's own wait, which hears nothing, is a small part of the whole
            with waiting._database.reading() as session:
                assert session.cursor.execute("PRAGMA busy_timeout").fetchone() == (100,)


def test_ctrl_c_ends_a_long_statement_and_undoes_its_change(store, coin):
    store.save("m", coin)
    endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT COUNT(*) FROM n"

    def work():
        with store._database.writing() as session:
            session.run("UPDATE pfsa_models SET archived = TRUE")
            threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
            session.run(endless)

    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            work()
    finally:
        signal.signal(signal.SIGINT, usual)
    assert store.names() == ["m"]


def test_a_writer_outwaits_a_reader_and_a_reader_a_writer(tmp_path, coin):
    path = tmp_path / "models.db"
    ps.open(path).save("m", coin)
    for lock, work in (
        ("BEGIN", lambda s: s.save("m", coin)),
        ("BEGIN EXCLUSIVE", lambda s: s.load("m")),
    ):
        with (
            closing(sqlite3.connect(path, check_same_thread=False)) as other,
            ps.open(path) as store,
        ):
            other.execute(lock)
            other.execute("SELECT * FROM pfsa_models").fetchall()
            release = threading.Timer(0.3, other.rollback)
            release.start()
            assert work(store).ref == "m:2"
            release.join()


def test_purged_text_leaves_the_file(tmp_path, monkeypatch):
    connect_plainly = sqlite3.connect

    def as_most_builds_do(*arguments, **options):
        connection = connect_plainly(*arguments, **options)
        connection.executescript("PRAGMA secure_delete = OFF")
        return connection

    monkeypatch.setattr(sqlite3, "connect", as_most_builds_do)
    with ps.open(path := tmp_path / "models.db") as store:
        store.save("m", ps.Machine(["confidential", "b"], [[0, 0]], [[0.5, 0.5]]))
        assert b"confidential" in path.read_bytes()
        store.purge("m", confirm="m")
    assert b"confidential" not in path.read_bytes()


@pytest.mark.parametrize("put", [Path.replace, shutil.copyfile], ids=["moved", "overwritten"])
def test_a_replaced_file_is_noticed(tmp_path, coin, put):
    old, new = tmp_path / "old.db", tmp_path / "new.db"
    for path in old, new:
        with ps.open(path) as store:
            store.save(path.stem, coin)
    with ps.open(old, read_only=True) as reader, ps.open(old) as writer:
        assert reader.names() == writer.names() == ["old"]
        put(new, old)
        writer.save("more", coin)
        assert reader.names() == ["more", "new"]
        old.unlink()
        with pytest.raises(ps.PfsaError, match="There is no store"):
            reader.names()
