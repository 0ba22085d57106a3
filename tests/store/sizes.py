"""A long history, and how to weigh one."""

import numpy as np

import pfsastore as ps


def long_run():
    """1,023 splits that lead to 1,024 states."""
    data = np.random.default_rng(0).integers(2, size=200_000)
    run = ps.learn(data, method="dmarkov", max_depth=10, min_gain=0, split_states=1024)
    assert run.machine.n_states == 1024
    return run


def deep_run(n_symbols, depth, **options):
    """A run on a source in which the oldest of `depth` symbols matters most."""
    rng, words = np.random.default_rng(0), np.arange(n_symbols**depth)
    delta = (words[:, None] * n_symbols + np.arange(n_symbols)) % len(words)
    weights = rng.uniform(1, 1.5, delta.shape)
    weights[words, words // n_symbols ** (depth - 1)] *= 3
    source = ps.Machine(range(n_symbols), delta, weights / weights.sum(1, keepdims=True))
    return ps.learn(source.sample(2_000_000), max_depth=depth, **options)


def bytes_of(path, run):
    """How much a new SQLite store grows when a run is saved."""
    with ps.open(path) as store:
        store.upgrade()
        empty = path.stat().st_size
        store.save("pump", run)
    return path.stat().st_size - empty
