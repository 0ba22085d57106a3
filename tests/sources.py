"""Sources with known answers, for tests and benchmarks."""

import itertools

import numpy as np

import pfsastore as ps


def logistic_signal(n, skip=0, r=3.75):
    values, x = np.empty(n + skip), 0.5
    for i in range(n + skip):
        values[i] = x
        x = r * x * (1 - x)
    return values[skip:]


def example1():
    delta = [[0, 1, 2], [-1, 0, -1], [-1, -1, 0]]
    return ps.Machine([0, 1, 2], delta, [[0.4, 0.3, 0.3], [0, 1, 0], [0, 0, 1]])


def even():
    return ps.Machine([0, 1], [[0, 1], [-1, 0]], [[0.5, 0.5], [0, 1]])


def rrxor():
    delta = [[1, 2], [3, 4], [4, 3], [0, -1], [-1, 0]]
    return ps.Machine([0, 1], delta, [[0.5, 0.5]] * 3 + [[1, 0], [0, 1]])


def chain(morph):
    """The Markov chain whose rows are the words of one length, in counting order."""
    n, k = np.shape(morph)
    return ps.Machine(range(k), (np.arange(n)[:, None] * k + np.arange(k)) % n, morph)


def lag3():
    return chain([[0.1, 0.9] if w[0] else [0.9, 0.1] for w in itertools.product([0, 1], repeat=3)])


def order5(seed=0):
    return chain(np.random.default_rng(seed).dirichlet([0.5] * 4, 1024))


def independent():
    return chain([[0.5, 0.3, 0.2]])


def random_machine(rng, n_states, n_symbols, absent=0.3):
    """Any valid machine: it may be periodic or reducible, and lack transitions."""
    present = rng.random((n_states, n_symbols)) >= absent
    present[np.arange(n_states), rng.integers(n_symbols, size=n_states)] = True
    weights = (rng.random(present.shape) + 0.1) * present
    delta = np.where(present, rng.integers(n_states, size=present.shape), -1)
    return ps.Machine(range(n_symbols), delta, weights / weights.sum(axis=1, keepdims=True))
