"""Updates that lose nothing and do not slow down, and how often `promote` is wrong.

The argument `accuracy` adds the tables that do not depend on the computer.
"""

import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

import pfsastore as ps
from benchmarks.timing import seconds, table
from pfsastore.model.gain import gain
from tests import postgres, sources

WRITERS, EACH, UPDATES, TRIALS = 16, 20, 1000, 1000


def batch(*seed):
    return np.random.default_rng(seed).integers(3, size=200)


def write(url, writer):
    with ps.open(url) as store:
        for k in range(EACH):
            store.update("m", batch(writer, k), key=f"{writer} {k}")


def concurrent(folder):
    urls = {"SQLite": f"{folder}/shared.db"}
    if postgres.binaries():
        urls["PostgreSQL"] = postgres.shared_server().new_database()
    for backend, url in urls.items():
        with ps.open(url) as store:
            store.save("m", ps.learn(batch(WRITERS, 0), "fixed", depth=0))
            start = time.perf_counter()
            with ProcessPoolExecutor(WRITERS, get_context("spawn")) as pool:
                list(pool.map(write, [url] * WRITERS, range(WRITERS)))
            took = time.perf_counter() - start
            kept = sum(store.check_data("m", batch(*seed)) for seed in np.ndindex(WRITERS, EACH))
            added = store.load("m").machine.counts.sum() - 200
            yield backend, kept, f"{added:,}", len(store.verify()), seconds(took)


def small_updates():
    def cycle(period):
        def draw(n, seed):
            noise = np.random.default_rng(seed).normal(0, 0.1, n)
            return np.sin(np.arange(n) * 2 * np.pi / period) + noise

        return draw

    draws = {
        "a daily cycle": cycle(24),
        "a cycle of 63": cycle(63),
        "lag-3": sources.lag3().sample,
        "even": sources.even().sample,
    }
    for name, draw in draws.items():
        data, held_out = draw(24 * (365 + UPDATES), 0), draw(50_000, 1)
        first, rest = np.split(data, [24 * 365])
        small = model = ps.learn(first, bank=False).model
        for piece in rest.reshape(UPDATES, 24):
            small = ps.update(small, piece).model
        losses = [m.log_loss(held_out) for m in (model, ps.update(model, rest).model, small)]
        yield name, model.machine.n_states, *(f"{loss:.4f}" for loss in losses)


def nth_update(folder):
    ways = {
        "`store.update`": lambda store, data: store.update("m", data),
        "load, update, save": lambda store, data: store.save("m", ps.update(store.load("m"), data)),
    }
    for k, (way, update) in enumerate(ways.items()):
        path, cells = Path(folder, f"{k}.db"), []
        with ps.open(path) as store:
            store.save("m", ps.learn(batch(0), "fixed", depth=2))
            for hundred in range(UPDATES // 100 + 1):
                start, size = time.process_time(), path.stat().st_size
                for n in range(100):
                    update(store, batch(hundred, n))
                took, grown = time.process_time() - start, path.stat().st_size - size
                cells.append(f"{seconds(took / 100)}, {grown / 1e5:.1f} kB")
        yield way, cells[1], cells[-1]


def equal_models():
    """Sources that stay the same when 0 and 1 are swapped, and so favour neither of two models that
    are mirror images."""

    def sticky(stay, n):
        return lambda rng: (rng.integers(2) + np.cumsum(rng.random(n) > stay)) % 2

    def regimes(rng):
        return (rng.random(20_000) < 0.3 + 0.4 * sticky(0.995, 20_000)(rng)).astype(int)

    def traces(rng):
        return [sticky(0.95, n)(rng) for n in rng.geometric(0.05, 40)]

    def coin(p):
        return ps.Machine([0, 1], [[0, 0]], [[p, 1 - p]])

    def ending(p):
        return ps.Machine([0, 1, ps.END], [[0, 0, 0]], [[0.95 * p, 0.95 * (1 - p), 0.05]])

    for name, draw, machine in [
        ("stays of 5, 500 symbols", sticky(0.8, 500), coin),
        ("stays of 50, 5,000 symbols", sticky(0.98, 5000), coin),
        ("hidden regimes of 200, 20,000 symbols", regimes, coin),
        ("40 traces with stays of 20", traces, ending),
    ]:
        a, b = ps.Model(machine(0.4)), ps.Model(machine(0.6))
        rngs = map(np.random.default_rng, range(TRIALS))
        low, high = np.array([gain(a, b, draw(rng), 0.95).interval for rng in rngs]).T
        yield name, f"{np.mean(low > 0):.1%}", f"{np.mean((low <= 0) & (high >= 0)):.1%}"


def main():
    with tempfile.TemporaryDirectory() as folder:
        columns = ["backend", "pieces in the head", "symbols added", "problems", "time"]
        table(f"{WRITERS} processes update one name {EACH} times each", columns, concurrent(folder))
        columns = ["CPU time and stored size", "updates 101 to 200", "1,001 to 1,100"]
        table("The n-th update", columns, nth_update(folder))
    if "accuracy" not in sys.argv[1:]:
        return
    columns = ["source", "states", "before", "one update", f"{UPDATES:,} of 24 values"]
    table("Held-out bits a symbol after updates", columns, small_updates())
    columns = ["data", "promoted", "the interval covers zero"]
    table(f"Equally good models at 95%, over {TRIALS:,} trials", columns, equal_models())


if __name__ == "__main__":
    main()
