"""Questions across many models, beside loading each and asking it in Python. Times are CPU time.

The heads are random machines of 20 states and 4 symbols, half with counts and half without.
"""

import time

import numpy as np

import pfsastore as ps
from benchmarks.timing import seconds, table, timed

HEADS, STATES, SYMBOLS = 10_000, 20, "abcd"


def cpu(work, repeats=3):
    return timed(work, repeats, clock=time.process_time)


def random_machine(rng, counted):
    shape = STATES, len(SYMBOLS)
    counts = rng.integers(1, 200, shape) * (rng.random(shape) < 0.6)
    counts[np.arange(STATES), rng.integers(len(SYMBOLS), size=STATES)] += 1
    delta = np.where(counts > 0, rng.integers(STATES, size=shape), -1)
    machine = ps.Machine.from_counts(SYMBOLS, delta, counts)
    return machine if counted else ps.Machine(SYMBOLS, delta, machine.morph)


def chances(machine, word):
    rows, each = np.arange(machine.n_states), np.ones(machine.n_states)
    for code in map(machine.code, word):
        rows, each = machine.delta[rows, code], each * machine.morph[rows, code]
    return each


IN_PYTHON = {
    "emits('a', 'b')": lambda m: chances(m, "ab").any(),
    "not emits('c', 'c', 'c')": lambda m: not chances(m, "ccc").any(),
    "prob('a', 'b') > 0.1": lambda m: m.stationary @ chances(m, "ab") > 0.1,
    "max_prob('c') > 0.8": lambda m: chances(m, "c").max() > 0.8,
    "depth <= 3": lambda m: m.depth in (0, 1, 2, 3),
}


def searches(store, machines, loading):
    for text, test in IN_PYTHON.items():
        checking, expected = cpu(lambda test=test: [n for n in machines if test(machines[n])], 1)
        own, found = cpu(lambda text=text: store.search(text))
        assert [version.name for version in found] == expected
        python = loading + checking
        yield f"`{text}`", f"{len(found):,}", seconds(own), seconds(python), f"{python / own:.0f}"


def rankings(store, loading):
    model = store.load(store.names()[0])
    data = model.machine.sample(1_000)
    for name, work in {
        "`nearest`": lambda: store.nearest(model),
        "`explain`, 1,000 symbols": lambda: store.explain(data),
    }.items():
        own = cpu(work, 2)[0]
        yield name, seconds(own), seconds(loading), f"{own / loading:.2f}"


def diffs():
    """Two chains learnt from a source in which each of 1,000 symbols has 5 that may follow it."""
    rng = np.random.default_rng(0)
    following, symbol, data = rng.integers(1_000, size=(1_000, 5)).tolist(), 0, []
    for choice in rng.integers(5, size=100_000).tolist():
        symbol = following[symbol][choice]
        data.append(f"w{symbol}")
    a, b = (ps.learn(part, "fixed").model for part in (data, data[:50_000]))
    yield "`diff`, 1,000 symbols", seconds(cpu(lambda: ps.diff(a, b))[0])


def report(store):
    rng = np.random.default_rng(0)
    for k in range(HEADS):
        store.save(f"m{k}", random_machine(rng, counted=k % 2 == 0))
    loading, machines = cpu(lambda: {n: store.load(n).machine for n in store.names()}, 1)
    header = ["filter", "found", "search", "load and check", "times faster"]
    table(f"One graph test among {HEADS:,} heads", header, searches(store, machines, loading))
    header = ["call", "time", "loading each", "ratio"]
    table(f"The best 10 of {HEADS:,} heads", header, rankings(store, loading))
    table("A large diff", ["call", "time"], diffs())


if __name__ == "__main__":
    with ps.open(":memory:") as opened:
        report(opened)
