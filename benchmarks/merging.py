"""Reverting a merge in many runs of every method, and dmarkov's merging from 1,000 states.

The number of runs for each method can be given: `python -m benchmarks.merging 200`.
"""

import sys

import numpy as np

import pfsastore as ps
from benchmarks.timing import seconds, table, timed
from tests.reverts import METHODS, check_revert, stored_run


def reverts(n_runs):
    """`check_revert` raises unless the result refines the head, verifies and reproduces."""
    for method in METHODS:
        dropping = 0
        for seed in range(n_runs):
            with ps.open(":memory:") as store:
                data, merges = stored_run(store, method, seed)
                check_revert(store, data, merges, seed)
                dropping += bool(store.version(merges[0].name).facts["dropped"])
        yield method, n_runs, dropping


def closest_rows():
    sparse = ps.learn(np.random.default_rng(0).integers(4, size=3000), "fixed", depth=5).machine
    data = sparse.sample(1_000_000)
    ps.learn(data[:100_000], "dmarkov", eta=0.01, split_states=300)  # loads the kernels
    time, run = timed(lambda: ps.learn(data, "dmarkov", eta=0.01), repeats=1)
    yield max(step.n_states for step in run.steps), run.machine.n_states, seconds(time)


def main(n_runs=10):
    header = ["method", "runs that passed", "in which a later merge had to go"]
    table("Reverting a random merge", header, reverts(n_runs))
    table("dmarkov with eta 0.01", ["split to", "merged to", "time"], closest_rows())


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
