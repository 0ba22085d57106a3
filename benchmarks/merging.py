"""Reverting a merge in many runs of every method, and dmarkov's merging from 1,000 states.

The number of runs for each method can be given: `python -m benchmarks.merging 200`.
"""

import sys
from functools import partial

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
    """The sources are chains counted on a little noise, and so lack many transitions."""
    for k, length, order, eta in (4, 3000, 5, 0.01), (3, 1500, 7, 0.01), (6, 3000, 4, 0.02):
        noise = np.random.default_rng(0).integers(k, size=length)
        data = ps.learn(noise, "fixed", depth=order).machine.sample(1_000_000)
        ps.learn(data[:100_000], "dmarkov", eta=eta, split_states=300)  # loads the kernels
        time, run = timed(partial(ps.learn, data, "dmarkov", eta=eta), repeats=1)
        yield k, eta, max(step.n_states for step in run.steps), run.machine.n_states, seconds(time)


def main(n_runs=10):
    header = ["method", "runs that passed", "in which a later merge had to go"]
    table("Reverting a random merge", header, reverts(n_runs))
    table("dmarkov with eta", ["symbols", "eta", "split to", "merged to", "time"], closest_rows())


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
