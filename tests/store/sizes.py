"""A long history, and how to weigh one."""

import numpy as np

import pfsastore as ps


def long_run():
    """1,023 splits that lead to 1,024 states."""
    data = np.random.default_rng(0).integers(2, size=200_000)
    run = ps.learn(data, method="dmarkov", max_depth=10, min_gain=0, split_states=1024)
    assert run.machine.n_states == 1024
    return run


def bytes_of(path, run):
    """How much a new SQLite store grows when a run is saved."""
    with ps.open(path) as store:
        store.upgrade()
        empty = path.stat().st_size
        store.save("pump", run)
    return path.stat().st_size - empty
