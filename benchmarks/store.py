"""The store beside MLflow's registry on SQLite, and its size and speed as it grows.

Both keep their default durability. Times are CPU time, which leaves out the wait for the disk. The
argument `bytes` adds the table of sizes, which does not depend on the computer.
"""

import itertools
import logging
import os
import sqlite3
import sys
import tempfile
import time
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np

import pfsastore as ps
from benchmarks.timing import seconds, table, timed
from tests import sources
from tests.store.sizes import bytes_of, deep_run, long_run

TAGS = {"site": "north", "line": "4", "team": "pumps", "approved": "yes", "auc": "0.93"}
VERSIONS, NAMES = 10_000, 100


def cpu(work, repeats=200):
    work()
    return timed(work, repeats, clock=time.process_time)[0]


class Mlflow:
    """The least that MLflow needs: a machine's arrays in a .npz file, and a registered version."""

    def __init__(self, folder):
        os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
        from mlflow import MlflowClient
        from mlflow.store.model_registry.sqlalchemy_store import SqlAlchemyStore

        logging.disable(logging.INFO)
        self.folder, self.files = folder, itertools.count()
        self.client = MlflowClient(*[f"sqlite:///{folder}/mlflow.db"] * 2)
        self.client.create_registered_model("pump")
        # For a look-up, this layer below the client is MLflow's fastest route.
        self.registry = SqlAlchemyStore(f"sqlite:///{folder}/mlflow.db")

    def save(self, machine, tags=None):
        path = self.folder / f"{next(self.files)}.npz"
        np.savez(path, delta=machine.delta, morph=machine.morph, counts=machine.counts)
        return self.client.create_model_version("pump", str(path), tags=tags).version

    def load(self, version):
        with np.load(self.registry.get_model_version("pump", version).source) as arrays:
            return dict(arrays)

    def fill(self):
        """The same versions as in `fill`, written in bulk, since its client would take minutes."""
        for name in range(NAMES):
            self.client.create_registered_model(f"model{name}")
        rows = [(f"model{i % NAMES}", i // NAMES + 1, i) for i in range(VERSIONS)]
        with closing(sqlite3.connect(self.folder / "mlflow.db")) as database, database:
            database.executemany(
                "INSERT INTO model_versions (name, version, creation_time, last_updated_time, "
                "current_stage, source, status) VALUES (?, ?, ?3, ?3, 'None', 'file', 'READY')",
                rows,
            )
            database.executemany(
                "INSERT INTO model_version_tags (name, version, key, value) VALUES (?, ?, ?, ?)",
                [(name, n, *tag) for name, n, i in rows for tag in tags_of(i).items()],
            )


def tags_of(i):
    return {"site": f"s{i % 997}", "batch": f"b{i // 100}"}


def fill(store, machine, numbers):
    for i in numbers:
        store.save(f"model{i % NAMES}", machine, tags=tags_of(i))


def learnt_machine(n_states):
    machine = sources.random_machine(np.random.default_rng(0), n_states, 4, absent=0)
    return ps.Machine.from_counts(machine.alphabet, machine.delta, np.ceil(machine.morph * 1e4))


def row(work, ours, theirs):
    return work, seconds(ours), seconds(theirs), f"{theirs / ours:.1f}"


def saving(store, peer, machine, run):
    fresh = iter([learnt_machine(machine.n_states) for _ in range(201)])  # with no measure cached
    ours = cpu(lambda: store.save("pump", next(fresh), tags=TAGS))
    yield row("save 50 states with 5 tags", ours, cpu(lambda: peer.save(machine, TAGS)))
    ours = cpu(lambda: store.load("pump:100"))
    yield row("load a version", ours, cpu(lambda: peer.load(100)))
    ours = cpu(lambda: store.save("long", run), 5) / len(run)
    machines = itertools.cycle([run[k] for k in range(0, len(run), 20)])
    yield row(f"save {len(run):,} steps, each", ours, cpu(lambda: peer.save(next(machines)), 50))


def searching(store, peer):
    peer.fill()
    for key, prefix, found in ("site", "s", 10), ("batch", "b", 100):
        # Each call has a new filter, so that neither side can answer from a cache.
        filters = itertools.cycle(f"tags.{key} = '{prefix}{i}'" for i in range(30, 100))
        searches = (
            lambda filters=filters: store.search(next(filters), all_versions=True),
            lambda filters=filters: peer.client.search_model_versions(next(filters)),
        )
        assert [len(search()) for search in searches] == [found, found]
        times = [cpu(search, 60) for search in searches]
        yield row(f"search {VERSIONS:,} versions by tag, {found} found", *times)


def growing(store, machine):
    store.upgrade()
    # Only reads are timed in this store, so filling it need not wait for the disk.
    store._database.engine.raw_connection().execute("PRAGMA synchronous = OFF")
    for start, stop in itertools.pairwise([0, 100, 1_000, VERSIONS]):
        fill(store, machine, range(start, stop))
        yield f"{stop:,}", seconds(cpu(lambda: store.load("model7:1")))


def sizes(folder):
    learners = {
        "dmarkov": {"method": "dmarkov", "min_gain": 0, "split_states": 1024},
        "tree": {"method": "tree"},
        "auto, merged to at most 5 states": {"max_states": 5},
    }
    for (n_symbols, depth), name in itertools.product([(2, 10), (4, 5)], learners):
        run = deep_run(n_symbols, depth, **learners[name])
        largest = run[max(range(len(run)), key=lambda k: run.steps[k].n_states)]
        whole = bytes_of(folder / f"{n_symbols} {name} whole.db", run)
        alone = bytes_of(folder / f"{n_symbols} {name} alone.db", largest)
        counts = n_symbols, len(run), largest.n_states, whole, alone
        yield name, *(f"{count:,}" for count in counts), f"{whole / alone:.2f}"


def long_history(folder, run):
    with ps.open(folder / "whole.db") as store:
        store.save("pump", run)
        for number in 1, len(run) // 2, len(run):
            took = cpu(lambda number=number: store.load(f"pump:{number}"), 20)
            yield f"load version {number:,}", seconds(took)
        yield "log", seconds(cpu(lambda: store.log("pump"), 5))
        yield "verify", seconds(cpu(store.verify, 3))


def once(work):
    return timed(work, 1, clock=time.process_time)[0]


def verifying(folder):
    data = np.random.default_rng(0).integers(2, size=1_500_000)
    run = ps.learn(data, method="dmarkov", max_depth=14, min_gain=0, split_states=15_000)
    times = []
    for i in range(3):
        with ps.open(folder / f"longest {i}.db") as store:
            store.upgrade()
            calls = partial(store.save, "pump", run), partial(store.verify, "pump"), store.verify
            times.append(list(map(once, calls)))
    save, *checks = np.min(times, axis=0)
    for call, check in zip(("of the name", "of the store"), checks, strict=True):
        yield f"{len(run):,}", call, seconds(save), seconds(check), f"{check / save:.2f}"


def updates(folder):
    """A whole cycle of a bank's layers, on one channel."""
    signal = np.sin(np.arange(60_000) / 7) + np.random.default_rng(0).normal(0, 0.3, 60_000)
    run = ps.learn(signal[:20_000])
    for size in 50, 1_000:
        with ps.open(path := folder / f"updates of {size}.db") as store:
            store.save("pump", run)
            before, pieces = path.stat().st_size, signal[20_000:][: 32 * size].reshape(32, size)
            took = [once(partial(store.update, "pump", piece)) for piece in pieces]
        grown = (path.stat().st_size - before) / len(pieces)
        yield f"{size:,}", seconds(np.median(took)), f"{grown / 1000:.0f} kB"


def banks(folder):
    for channels in 1, 10, 100:
        walks = np.random.default_rng(0).normal(size=(10_000, channels)).cumsum(axis=0)
        run, path = ps.learn(walks, "tree", max_depth=2), folder / f"bank {channels}.db"
        transitions = sum(int((one.machine.delta >= 0).sum()) for one in run.model.bank.values())
        with ps.open(path) as store:
            store.upgrade()
            times = [
                once(lambda store=store, run=run: store.save("plant", run)),
                cpu(lambda store=store: store.load("plant"), 5),
                once(lambda store=store: dict(store.load("plant").bank)),
                once(store.verify),
            ]
        counts = channels, len(run.model.bank), transitions
        yield *(f"{count:,}" for count in counts), *map(seconds, times)


def main():
    machine, run = learnt_machine(50), long_run()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if "bytes" in sys.argv[1:]:
            columns = ["run", "symbols", "versions", "most states", "all", "largest alone", "ratio"]
            table("Bytes", columns, sizes(folder))
        table("The history of 1,024 states", ["", "measure"], long_history(folder, run))
        table("A long run", ["steps", "verify", "save", "time", "ratio"], verifying(folder))
        columns = ["channels", "members", "transitions", "save", "load", "build all", "verify"]
        table("A bank", columns, banks(folder))
        table("An update of a signal's model", ["samples", "time", "stored"], updates(folder))
        with ps.open(folder / "small.db") as small, ps.open(folder / "large.db") as large:
            table("A growing store", ["versions", "load"], growing(large, machine))
            peer = Mlflow(folder)
            rows = itertools.chain(saving(small, peer, machine, run), searching(large, peer))
            table("Beside MLflow", ["work", "pfsastore", "MLflow", "times faster"], rows)


if __name__ == "__main__":
    main()
