"""Merging beside a NumPy reading of Algorithm 4; scoring and sampling beside hmmlearn."""

from functools import partial

import numpy as np
from hmmlearn.hmm import CategoricalHMM

import pfsastore as ps
from benchmarks.timing import seconds, table, timed, warm
from tests import naive, sources

N = 1_000_000


def naive_merges(machine, data, eta):
    twin = naive.Merging(machine, data)
    return [pair for pair, _ in twin.run(eta)], twin.candidates


def merging():
    """Both sides count the data's words, and try the same candidates."""
    rng = np.random.default_rng(5)
    for name, source, eta in (
        ("lag-3", sources.lag3(), 0.001),
        ("random, 6 states", sources.random_minimal(rng, 6, 2), 0.003),
        ("random, order 8", sources.chain(rng.dirichlet([2, 2], 256)), 0.003),
    ):
        data = source.sample(N, 7)
        machine = ps.learn(data, "fixed", depth=8).machine
        ours, run = warm(partial(ps.reduce, machine, eta, data, method="dmarkov"))
        theirs, (pairs, tried) = timed(partial(naive_merges, machine, data, eta), repeats=1)
        yield (
            f"{name}, eta {eta}",
            f"{machine.n_states} to {run.machine.n_states}",
            f"{tried:,}",
            seconds(ours / tried),
            seconds(theirs / tried),
            f"{theirs / ours:.0f}",
            "yes" if [step.facts["pair"] for step in run.steps[1:]] == pairs else "no",
        )


def as_hmm(machine):
    """The same process as a hidden Markov model, whose states are the machine's transitions."""
    rows, symbols = np.nonzero(machine.morph)
    chances, n_symbols = machine.morph[rows, symbols], len(machine.alphabet)
    hmm = CategoricalHMM(len(rows), n_features=n_symbols)
    hmm.startprob_ = machine.stationary[rows] * chances
    hmm.transmat_ = (machine.delta[rows, symbols][:, None] == rows) * chances
    hmm.emissionprob_ = np.eye(n_symbols)[symbols]
    return hmm


def walking():
    machines = {"even": sources.even(), "rrxor": sources.rrxor(), "lag-3": sources.lag3()}
    machines["random"] = sources.random_minimal(np.random.default_rng(1), 20, 3, apart=0)
    for name, machine in machines.items():
        data, hmm, model = machine.sample(N, 3), as_hmm(machine), ps.Model(machine)
        ours, loss = warm(lambda m=model, x=data: m.log_loss(x), repeats=15)
        theirs, nats = warm(lambda h=hmm, x=data: h.score(x[:, None]), repeats=3)
        assert np.isclose(loss, -nats / np.log(2) / N)
        yield "scoring", name, machine.n_states, *per_symbol(ours, theirs)
        ours, _ = warm(lambda m=machine: m.sample(N), repeats=15)
        theirs, _ = timed(lambda h=hmm: h.sample(N, random_state=0), repeats=1)
        yield "sampling", name, machine.n_states, *per_symbol(ours, theirs)


def per_symbol(ours, theirs):
    return f"{ours * 1e9 / N:.1f} ns", f"{theirs * 1e9 / N:,.0f} ns", f"{theirs / ours:.0f}"


def main():
    header = ["source", "states", "candidates", "pfsastore", "NumPy", "ratio", "same merges"]
    table("dmarkov merging, for each candidate", header, merging())
    header = ["work", "source", "states", "pfsastore", "hmmlearn", "ratio"]
    table("A million symbols, for each symbol", header, walking())


if __name__ == "__main__":
    main()
