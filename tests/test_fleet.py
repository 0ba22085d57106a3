import multiprocessing
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import CancelledError, ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import pfsastore as ps
from pfsastore import progress
from pfsastore.data import words
from tests import sources
from tests.postgres import PASSWORD

SERIES = {f"pump-{seed}": sources.lag3().sample(3000, seed) for seed in range(6)}
OPTIONS = {"method": "tree", "max_depth": 4}


def assert_as_if_alone(outcomes):
    for name, data in SERIES.items():
        alone = ps.learn(data, **OPTIONS)
        assert outcomes[name].error is None
        assert outcomes[name].run.model == alone.model
        assert outcomes[name].run.steps == alone.steps


def test_one_bad_series_does_not_stop_the_rest(tmp_path):
    np.save(tmp_path / "one.npy", SERIES["pump-0"])
    series = {"empty": [], **SERIES, "lost": tmp_path / "lost.npy"}
    series |= {"pump-0": tmp_path / "one.npy", "pump-1": lambda: SERIES["pump-1"]}
    outcomes = ps.learn_many(series, **OPTIONS)
    assert list(outcomes) == list(series)
    assert "empty" in str(outcomes["empty"].error)
    assert "lost.npy" in str(outcomes["lost"].error)
    assert_as_if_alone(outcomes)


def test_processes_save_once_and_count_shards(tmp_path, monkeypatch):
    path, long = tmp_path / "fleet.db", sources.example1().sample(50_000)
    whole = ps.learn(long, "dmarkov")
    monkeypatch.setattr(words, "_SHARD", 3001)
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        first, again = (
            ps.learn_many(SERIES, pool, store=path, key="week 1", **OPTIONS) for _ in range(2)
        )
        sharded = ps.learn(long, "dmarkov", executor=pool)
    assert (sharded.model, sharded.steps) == (whole.model, whole.steps)
    assert_as_if_alone(first)
    assert [outcome.ref for outcome in first.values()] == [o.ref for o in again.values()]
    with ps.open(path) as store:
        assert [len(store.runs(name)) for name in SERIES] == [1] * len(SERIES)


@pytest.mark.parametrize(
    ("series", "options", "message"),
    [
        (["abab"], {}, "no names"),
        (None, {}, "no names"),
        ([("a", "abab"), ("a", "baba")], {}, "Two series"),
        ({}, {"method": "best"}, "no method"),
        ({}, {"store": 3}, "path or URL"),
    ],
)
def test_a_wrong_call_is_refused_as_a_whole(series, options, message):
    with pytest.raises(ps.PfsaError, match=message):
        ps.learn_many(series, **options)


def test_a_dask_cluster_survives_a_worker_that_dies_after_saving(
    postgres_url, tmp_path, monkeypatch
):
    distributed = pytest.importorskip("distributed")

    def die_after_saving(marker):
        """The worst moment: the save is committed, and the scheduler never hears of it."""
        save = ps.Store.save

        def fatal(store, name, *arguments, **options):
            version = save(store, name, *arguments, **options)
            if name == "pump-2" and not marker.exists():
                marker.touch()
                os.kill(os.getpid(), 9)
            return version

        ps.Store.save = fatal

    long = sources.example1().sample(50_000)
    whole = ps.learn(long, "dmarkov")
    monkeypatch.setattr(words, "_SHARD", 9001)
    settings = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": tmp_path}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **settings) as cluster,
        distributed.Client(cluster) as client,
    ):
        client.run(partial(die_after_saving, tmp_path / "died"))
        outcomes = ps.learn_many(
            SERIES | {"empty": [], "bad": no_such_pump}, client, store=postgres_url, **OPTIONS
        )
        sharded = ps.learn(long, "dmarkov", executor=client)
        logs = str([client.get_scheduler_logs(), client.get_worker_logs()])
    assert (tmp_path / "died").exists()
    assert "north/7" in str(outcomes["bad"].error)
    assert PASSWORD not in logs
    assert isinstance(outcomes["empty"].error, ps.PfsaError)
    assert_as_if_alone(outcomes)
    assert (sharded.model, sharded.steps) == (whole.model, whole.steps)
    with ps.open(postgres_url) as store:
        assert [len(store.runs(name)) for name in SERIES] == [1] * len(SERIES)
        assert store.load("pump-2") == outcomes["pump-2"].run.model
        assert not store.verify()


class NoSuchPumpError(Exception):
    def __init__(self, site, pump):
        super().__init__(f"{site}/{pump}")


def no_such_pump():
    raise NoSuchPumpError("north", 7)


FORKED = """
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
import polars
import pfsastore as ps
from tests.test_fleet import no_such_pump

path = Path({path!r})
path.write_text("state,n\\n" + "idle,1\\nrun,2\\n" * 200)
polars.read_csv(path)
def load():
    return ps.read(path, column="state")
with ProcessPoolExecutor(1, get_context("fork")) as pool:
    series = dict(bad=no_such_pump, loaded=load, lost=path.with_stem("lost"))
    for outcome in ps.learn_many(series, pool, method="fixed").values():
        print(outcome.error or outcome.run.machine.alphabet)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
def test_a_forked_pool_reads_tables_and_returns_every_error(tmp_path):
    script = FORKED.format(path=str(tmp_path / "a.csv"))
    root = Path(__file__).parents[1]
    lines = subprocess.check_output(
        [sys.executable, "-c", script], cwd=root, text=True, timeout=100
    )
    bad, loaded, lost = lines.splitlines()
    assert (bad, loaded) == ("NoSuchPumpError: north/7", "('idle', 'run')")
    assert "lost.csv" in lost


def test_cancelled_series_lose_no_finished_one():
    submitted = threading.Event()

    def series():
        yield "first", lambda: submitted.wait() and "abab"
        yield "second", "abab"
        pool.shutdown(wait=False, cancel_futures=True)
        submitted.set()
        yield "third", "abab"

    with ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()
        outcomes = ps.learn_many(series(), pool, method="fixed")
    assert list(outcomes) == ["first", "second", "third"]
    assert isinstance(outcomes["second"].error, CancelledError)
    assert isinstance(outcomes["third"].error, RuntimeError)
    assert outcomes["first"].run or isinstance(outcomes["first"].error, CancelledError)


def test_a_store_in_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert ps.learn_many({"a": "abab"}, store="~/a.db", method="fixed")["a"].ref == "a:1"
    assert (tmp_path / "a.db").exists()


def test_ctrl_c_stops_the_series_that_are_under_way():
    started, seen = threading.Event(), []

    def endless():
        started.set()
        with progress.task("Working") as advance:
            for _ in range(1000):
                advance(1)
                time.sleep(0.01)
        seen.append("the end")

    def series():
        yield "endless", endless
        started.wait()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        ps.learn_many(series())
    assert not seen
