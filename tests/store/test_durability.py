import itertools
import pickle
import resource
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import pfsastore as ps
from pfsastore.store.db import engines
from pfsastore.store.runs import records
from tests.store.kills import FORK, survive_kills
from tests.store.plain_sql import connect, everything, sql

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


def in_forks(n, work):
    """What `work(i)` returns in each of n processes that start at the same moment."""
    barrier, results = FORK.Barrier(n), FORK.SimpleQueue()

    def child(i):
        barrier.wait()
        try:
            results.put(work(i))
        except BaseException as error:
            results.put(repr(error))

    children = [FORK.Process(target=child, args=(i,), daemon=True) for i in range(n)]
    for process in children:
        process.start()
    for process in children:
        process.join(120)
        assert process.exitcode == 0
    return [results.get() for _ in children]


def test_16_processes_open_a_new_store_and_save_to_one_name(url, run):
    ps.open(":memory:").save("m", run)  # so that the children inherit the imports

    def work(i):
        with ps.open(url) as store:
            return store.save("m", run, note=str(i)).number, store.save("one", run, key="k").number

    results = in_forks(16, work)
    assert sorted(results) == [(len(run) * i, len(run)) for i in range(1, 17)]
    with ps.open(url) as store:
        assert [v.number for v in store.versions("m")] == list(range(1, 16 * len(run) + 1))
        assert sorted(int(saved.result.note) for saved in store.runs("m")) == list(range(16))
        assert store.verify() == []


def test_threads_and_forked_workers_share_a_store(store, coin):
    def work(i):
        version = store.save("m", coin)
        assert store.load(version).machine == coin
        return store.alias(version, "latest").number

    with ThreadPoolExecutor(6) as pool:
        numbers = list(pool.map(work, range(12)))
    forked = threading.Event()

    def keep_writing():
        while not forked.wait(0.001):
            numbers.append(work(0))

    writer = threading.Thread(target=keep_writing)
    writer.start()
    try:
        numbers += in_forks(4, work)
    finally:
        forked.set()
        writer.join()
    with pickle.loads(pickle.dumps(store)) as twin:
        numbers.append(twin.save("m", coin).number)
    assert sorted(numbers) == list(range(1, len(numbers) + 1))
    assert store.verify() == []


def test_kills_lose_nothing_on_sqlite(tmp_path):
    files = (f"{tmp_path}/{i}.db" for i in itertools.count())
    assert survive_kills(files.__next__, 8)["acknowledged changes"] >= 6


def test_kills_lose_nothing_on_postgresql(postgres_server):
    assert survive_kills(postgres_server.new_database, 8)["acknowledged changes"] >= 6


def test_a_file_that_cannot_grow_loses_nothing(tmp_path, run):
    path = tmp_path / "models.db"
    store = ps.open(path)
    store.save("m", run)
    before = everything(str(path))

    def work(_):
        resource.setrlimit(resource.RLIMIT_FSIZE, (path.stat().st_size, resource.RLIM_INFINITY))
        store.save("m", run, note="x" * 50_000)

    assert "disk" in in_forks(1, work)[0]
    assert everything(str(path)) == before
    with store._database.reading() as session:
        session.cursor.execute("PRAGMA max_page_count = 1")
    with pytest.raises(ps.PfsaError, match="no room left"):
        store.save("m", run, note="x" * 50_000)
    assert everything(str(path)) == before
    assert store.verify() == []


def test_a_full_server_loses_nothing(postgres_url, run):
    with ps.open(postgres_url) as store:
        store.save("m", run)
        before = everything(postgres_url)
        sql(
            postgres_url,
            "CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql "
            "AS 'BEGIN RAISE disk_full; END';"
            "CREATE TRIGGER fail BEFORE INSERT ON pfsa_classes EXECUTE FUNCTION fail()",
        )
        with pytest.raises(ps.PfsaError, match="no room left"):
            store.save("m", run)
        assert everything(postgres_url) == before


def test_a_dropped_connection_loses_nothing(postgres_url, run, monkeypatch):
    def drop():
        others = "datname = current_database() AND pid <> pg_backend_pid()"
        sql(
            postgres_url,
            f"SELECT pg_terminate_backend(pid, 9000) FROM pg_stat_activity WHERE {others}",
        )

    with ps.open(postgres_url) as store:
        store.save("m", run)
        before, write = everything(postgres_url), records.write
        monkeypatch.setattr(records, "write", lambda *arguments: (write(*arguments), drop()))
        with pytest.raises(ps.PfsaError, match="connection was lost"):
            store.save("m", run)
        monkeypatch.undo()
        assert everything(postgres_url) == before
        assert store.version("m").number == len(run)
        drop()
        assert store.save("m", run).number == 2 * len(run)


def test_a_lock_that_is_held_too_long_is_named(store, url, coin):
    store.save("m", coin)
    with connect(url) as connection, ps.open(url, timeout=0.05) as impatient:
        connection.execute("BEGIN")
        connection.execute("UPDATE pfsa_models SET head = head")
        with pytest.raises(ps.PfsaError, match="locked"):
            impatient.save("m", coin)
        assert impatient.load("m").machine == coin
        connection.execute("ROLLBACK")
        assert impatient.save("m", coin).number == 2


def test_sqlite_keeps_its_journal_and_syncs_its_folder(tmp_path, coin, usual_pragmas, monkeypatch):
    monkeypatch.setattr(engines, "_PRAGMAS", usual_pragmas)
    with ps.open(tmp_path / "models.db") as store:
        store.save("m", coin)
        with store._database.reading() as session:
            names = "journal_mode", "synchronous", "foreign_keys"
            assert [session.cursor.execute(f"PRAGMA {n}").fetchone()[0] for n in names] == [
                "delete",
                3,
                1,
            ]
    assert [path.name for path in tmp_path.iterdir()] == ["models.db"]
