"""Kill a writer at random moments, and check what it leaves."""

import multiprocessing
import random
import time
from collections import Counter

import pfsastore as ps
from pfsastore.store.values import NoStoreError
from tests import sources
from tests.store.plain_sql import sql

FORK = multiprocessing.get_context("fork")


def _write(url, run, seed, pipe):
    """Change the store without end, and acknowledge each change."""
    rng, store = random.Random(seed), ps.open(url)
    pipe.send(None)
    while True:
        version = store.save("m", run, tags={"seed": seed})
        pipe.send(("save", version.number, version.digest))
        if rng.random() < 0.5:
            head = store.rollback(f"m~{rng.randrange(1, len(run))}").head
            pipe.send(("rollback", head.number, head.digest))


def _killed(url, run, seed, wait_for_a_save, delay):
    """What a writer acknowledged before SIGKILL."""
    ours, theirs = FORK.Pipe(duplex=False)
    writer = FORK.Process(target=_write, args=(url, run, seed, theirs))
    writer.start()
    theirs.close()
    ours.recv()
    acknowledged = [ours.recv()] if wait_for_a_save else []
    time.sleep(delay)
    writer.kill()
    writer.join()
    assert writer.exitcode == -9
    try:
        while True:
            acknowledged.append(ours.recv())
    except EOFError:
        return acknowledged


def _check(url, run, acknowledged):
    with ps.open(url) as store:
        try:
            assert store.verify() == []
        except NoStoreError:
            catalog = "pg_class WHERE relname" if "://" in url else "sqlite_master WHERE name"
            assert not acknowledged
            assert not sql(url, f"SELECT 1 FROM {catalog} LIKE 'pfsa%'")
            return "left no store"
        logged = {(event.action, event.number) for event in store.history()}
        for action, number, digest in acknowledged:
            assert (action, number) in logged
            assert store.version(f"m:{number}").digest == digest
        for saved in store.runs("m") if logged else []:
            assert saved.last - saved.first + 1 == len(run)
            assert "seed" in saved.result.tags
    return "left a sound store"


def survive_kills(new_url, kills, seed=0):
    """Every fourth kill comes during a first save, and the others while the store is in use."""
    data = sources.even().sample(5_000)
    run = ps.learn(data, method="dmarkov", max_depth=4, min_gain=0, max_states=4)
    durations = []
    for _ in range(2):  # the first also pays for imports
        with ps.open(new_url()) as store:
            start = time.perf_counter()
            store.save("m", run)
            durations.append(time.perf_counter() - start)
    rng, outcomes = random.Random(seed), Counter()
    for kill in range(kills):
        if first := kill % 4 == 0:
            url, acknowledged = new_url(), []
        delay = rng.uniform(0, 1.5 * min(durations) if first else 0.03)
        new = _killed(url, run, kill, not first, delay)
        acknowledged += new
        outcomes.update({_check(url, run, acknowledged): 1, "acknowledged changes": len(new)})
    return outcomes
