"""What hard inputs cost `auto`. With the argument `accuracy`, also what it buys with a budget, and
how it stands beside plain chains."""

import os
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

import numpy as np

import pfsastore as ps
from benchmarks.timing import public_data, seconds, table, warm
from tests import sources

BUDGETS = 2, 4, 8, 16, 32, 64


def varied(n=30_000):
    """Twenty sources: each one's name, and symbols or traces to learn from and to hold out."""
    rng, t = np.random.default_rng(5), np.arange(2 * n)
    machines = {name: getattr(sources, name)() for name in ("even", "example1", "rrxor", "lag3")}
    machines["order 3"] = sources.chain(rng.dirichlet([0.5] * 3, 27))
    machines["order 2"] = sources.chain(rng.dirichlet([0.3] * 7, 49))
    for size, k in (6, 2), (12, 3), (25, 4), (40, 2), (80, 5):
        machines[f"random, {size} states"] = sources.random_machine(rng, size, k, absent=0.15)
    for name, machine in machines.items():
        yield name, machine.sample(n, 1), machine.sample(n, 2), False
    for size, k in (8, 4), (30, 8), (50, 12):
        machine = sources.random_traces_machine(rng, size, k)
        yield f"traces, {size} states", machine.sample(n // 10, 1), machine.sample(n // 10, 2), True
    noise = rng.normal(size=2 * n)
    signals = {
        "noisy sine": (np.sin(t / 10) + 0.1 * noise, 4),
        "two sines": (np.sin(t / 3) + np.sin(t / 17) + 0.2 * noise, 6),
        "sawtooth": (t % 23 + noise, 5),
        "moving average": (np.convolve(noise, np.ones(8), "same"), 4),
        "logistic": (sources.logistic_signal(2 * n), 3),
        "logistic, r = 3.9": (sources.logistic_signal(2 * n, r=3.9), 5),
    }
    for name, (signal, k) in signals.items():
        yield name, *np.split(ps.Quantile(k).fit(signal[:n]).transform(signal), 2), False


def chains(train, held_out, **options):
    """The size and held-out loss of each plain chain of up to some thousands of states."""
    for depth in range(9):
        model = ps.learn(train, "fixed", depth=depth, **options).model
        yield model.machine.n_states, model.log_loss(held_out)
        if model.machine.n_states > 2000:
            return


def budgets():
    for name, train, held_out, traces in varied():
        plain = list(chains(train, held_out, traces=traces))
        runs = (ps.learn(train, max_states=budget, traces=traces) for budget in BUDGETS)
        losses = np.array([run.model.log_loss(held_out) for run in runs])
        best = [min(loss for size, loss in plain if size <= budget) for budget in BUDGETS]
        rise, behind = (losses - np.minimum.accumulate(losses)).max(), (losses - best).max()
        yield name, f"{losses[0]:.4f}", f"{losses[-1]:.4f}", f"{rise:.4f}", f"{behind:+.4f}"


def example_2():
    for skip in range(0, 1_200_000, 200_000):
        symbols = np.digitize(sources.logistic_signal(10**6, skip), [0.70, 0.77])
        run = ps.learn(symbols, eta=0.0027)
        yield f"{skip:,}", run.machine.n_states, f"{run.steps[-1].distance:.4f}"


def beside_chains(folder):
    files = {path: ps.read(path) for path in sorted((folder / "sequences").iterdir())}
    files |= {path: ps.read(path) for path in sorted((folder / "eventlog").glob("*.xes.gz"))}
    sepsis = folder / "eventlog/sepsis.csv"
    files[sepsis] = ps.read(sepsis, column="Activity", case="Case ID")
    for path in folder / "hdfs/hdfs_train", folder / "hdfs/hdfs_test_abnormal":
        files[path] = ps.read(path, format="traces")
    for path, data in files.items():
        train, held_out = data[: 2 * len(data) // 3], data[2 * len(data) // 3 :]
        model = ps.learn(train).model
        size, best = min(chains(train, held_out), key=lambda chain: chain[1])
        loss = model.log_loss(held_out)
        ours = f"{model.machine.n_states:,}, {loss:.4f}"
        yield path.name, ours, f"{size:,}, {best:.4f}", f"{loss / best - 1:+.1%}"


def hard_inputs():
    rng = np.random.default_rng(0)
    library = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    inputs = {"source code": "".join(path.read_text("utf-8") for path in library)[: 10**6]}
    for k in 1500, 9000:
        chances = 1 / np.arange(1, k + 1)
        inputs[f"Zipf, {k:,} words"] = rng.choice(k, 10**5, p=chances / chances.sum()).astype(str)
    following, word = rng.integers(1500, size=(1500, 5)), 0
    walk = [word := following[word, choice] for choice in rng.integers(5, size=10**5)]
    inputs["a sparse chain of 1,500 words"] = np.array(walk).astype(str)
    for name, data in inputs.items():
        tree, auto = (
            warm(lambda x=data, m=method: ps.learn(x, m), repeats=2, clock=time.process_time)[0]
            for method in ("tree", "auto")
        )
        yield name, seconds(tree), seconds(auto), f"{auto / tree:.1f}"


def first_learn():
    """A new process with nothing compiled learns 30,000 bases of order 2."""
    source = sources.chain(np.random.default_rng(0).dirichlet([20.0] * 4, 16))
    bases = "".join("ACGT"[code] for code in source.sample(30_000))
    command = [sys.executable, "-c", "import pfsastore as ps; ps.learn(input())"]
    with tempfile.TemporaryDirectory() as cache:
        empty = os.environ | {"NUMBA_CACHE_DIR": cache}
        start = time.perf_counter()
        subprocess.run(command, input=bases, text=True, env=empty, check=True)
        return [[seconds(time.perf_counter() - start)]]


def main():
    table("Hard inputs", ["input", "tree", "auto", "ratio"], hard_inputs())
    table("The first learn after an install", ["time"], first_learn())
    if "accuracy" not in sys.argv[1:]:
        return
    header = ["source", "2 states", "64 states", "largest rise", "most behind a chain"]
    table("Held-out bits under budgets of 2 to 64 states", header, budgets())
    table("Example 2 with eta 0.0027", ["values skipped", "states", "d"], example_2())
    if folder := public_data():
        header = ["file", "auto", "the chain that does best on them", "loss beside it"]
        table("States and bits on the last third", header, beside_chains(folder))


if __name__ == "__main__":
    main()
