"""A billion symbols in bounded memory, and how time grows with each kind of size."""

import signal
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import psutil

import pfsastore as ps
from benchmarks.timing import seconds, table, warm
from tests import sources

BILLION = 1_000_000_000
PIECE = 10_000_000


def write_symbols(path, machine):
    symbols = np.lib.format.open_memmap(path, "w+", np.int8, (BILLION,))
    for start in range(0, BILLION, PIECE):
        symbols[start : start + PIECE] = machine.sample(PIECE, seed=start)
    symbols.flush()


def write_signal(path):
    values = np.lib.format.open_memmap(path, "w+", np.float32, (BILLION,))
    wave, rng = np.sin(np.arange(PIECE) * (np.pi / 25)).astype(np.float32), np.random.default_rng(0)
    for start in range(0, BILLION, PIECE):
        values[start : start + PIECE] = wave + rng.random(PIECE, np.float32) / 4


def write_table(path, rows):
    """One block of noisy readings, written over and over."""
    values = np.sin(np.arange(1_000_000) / 20) + np.random.default_rng(0).normal(0, 0.3, 1_000_000)
    block = "".join(f"{value:.3f},ok\n" for value in values)
    with path.open("w") as file:
        file.writelines(["value,status\n", *[block] * (rows // len(values))])


def watched(arguments, interrupt_after=None):
    """Run a command. Returns its seconds, its cores in use, and its peak of unmapped memory."""
    command = [sys.executable, "-m", "pfsastore", *map(str, arguments)]
    process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    start, peak, cpu = time.perf_counter(), 0, 0.0
    while process.poll() is None:
        memory = process.memory_info()
        peak, cpu = max(peak, memory.rss - memory.shared), sum(process.cpu_times()[:2])
        if interrupt_after and time.perf_counter() - start > interrupt_after:
            process.send_signal(signal.SIGINT)
            start = time.perf_counter()
            assert process.wait() == 130
            return time.perf_counter() - start, 0, peak
        time.sleep(0.01)
    assert process.returncode == 0
    elapsed = time.perf_counter() - start
    return elapsed, cpu / elapsed, peak


def large(folder):
    store, path = folder / "large.db", folder / "large.npy"

    def row(name, *arguments):
        elapsed, cores, peak = watched(["learn", *arguments, "--name", "large", "--store", store])
        with ps.open(store) as opened:
            machine = opened.load("large").machine
        counted = f"{machine.counts.sum():,}"
        return name, counted, machine.n_states, seconds(elapsed), f"{cores:.1f}", f"{peak >> 20} MB"

    for name, machine in (("order-5", sources.order5()), ("Example 1", sources.example1())):
        write_symbols(path, machine)
        yield row(f"{name}, .npy, tree to depth 8", path, "--method", "tree", "--max-depth", 8)
        yield row(f"{name}, .npy, auto", path)
    waits = [
        watched(["learn", path, "--name", "stopped", "--store", store], after)[0]
        for after in (1, 2, 3, 5)
    ]
    with ps.open(store) as opened:
        assert not opened.verify()
        assert "stopped" not in opened.names()
    yield "the longest of four waits after Ctrl-C", "", "", seconds(max(waits)), "", ""
    write_signal(path)
    yield row("a signal, .npy, auto with its bank", path)
    path.unlink()
    write_table(folder / "large.csv", BILLION // 5)
    yield row("a signal, CSV, auto", folder / "large.csv", "--column", "value")


def growth():
    rng = np.random.default_rng(0)

    def chain(n_symbols, depth, n):
        machine = sources.chain(rng.dirichlet([0.5] * n_symbols, n_symbols**depth))
        return partial(ps.learn, machine.sample(n), alphabet=range(n_symbols))

    def steps(n):
        source = sources.chain(rng.dirichlet([0.5] * 2, 1 << 14)).sample(1_000_000)
        return partial(ps.learn, source, "dmarkov", max_depth=14, min_gain=0, split_states=n)

    def traces(n, length):
        """Each state ends a trace with the same chance, so `length` is their mean."""
        source = sources.random_minimal(np.random.default_rng(1), 8, 4)
        delta = np.column_stack([source.delta, np.zeros(8, int)])
        morph = np.column_stack([source.morph * (1 - 1 / length), np.full(8, 1 / length)])
        log = ps.Machine([*range(4), ps.END], delta, morph).sample(n)
        return partial(ps.learn, log, traces=True)

    for name, small, big in (
        ("traces: 20,000, 200,000", traces(20_000, 10), traces(200_000, 10)),
        ("events a trace: 10, 100", traces(20_000, 10), traces(20_000, 100)),
        ("symbols: a million, ten million", chain(4, 3, 10**6), chain(4, 3, 10**7)),
        ("alphabet and states: 20, 200", chain(20, 1, 10**6), chain(200, 1, 10**6)),
        ("states: 100, 1,000", chain(10, 2, 10**7), chain(10, 3, 10**7)),
        ("steps: 1,000, 10,000", steps(1000), steps(10_000)),
    ):
        usual, tenfold = warm(small)[0], warm(big)[0]
        yield name, seconds(usual), seconds(tenfold), f"{tenfold / usual:.1f}"


def main():
    table("Learning at ten times the size", ["size", "usual", "tenfold", "ratio"], growth())
    with tempfile.TemporaryDirectory() as folder:
        header = ["input", "symbols counted", "states", "time", "cores", "memory"]
        table("Very large inputs, whole process", header, large(Path(folder)))


if __name__ == "__main__":
    main()
