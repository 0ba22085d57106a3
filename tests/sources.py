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


def random_minimal(rng, n_states, n_symbols, absent=0.0, apart=0.1):
    """A strongly connected machine in which any two rows lie at least `apart` from each other."""
    while True:
        present = rng.random((n_states, n_symbols)) >= absent
        morph = (rng.dirichlet([1.0] * n_symbols, n_states) + 0.05) * present
        if not present.any(axis=1).all() or not present.any(axis=0).all():
            continue
        morph /= morph.sum(axis=1, keepdims=True)
        gaps = np.abs(morph[:, None] - morph).sum(axis=2)[np.triu_indices(n_states, 1)]
        delta = np.where(present, rng.integers(n_states, size=present.shape), -1)
        if gaps.min() >= apart:
            machine = ps.Machine(range(n_symbols), delta, morph)
            if machine.stationary_is_unique and machine.stationary.min() > 0.005:
                return machine


def random_traces_machine(rng, n_states, n_symbols, fan_out=3):
    """A machine of traces: each state is reachable and has a few symbols, and some can end."""
    delta, morph = np.full((n_states, n_symbols + 1), -1), np.zeros((n_states, n_symbols + 1))
    for state in range(n_states):
        symbols = rng.choice(n_symbols, min(fan_out, n_symbols), replace=False)
        delta[state, symbols] = rng.integers(n_states, size=len(symbols))
        morph[state, symbols] = rng.dirichlet([2.0] * len(symbols))
        if state < n_states - 1:
            delta[state, symbols[0]] = state + 1
        if state == n_states - 1 or rng.random() < 0.5:
            delta[state, -1], morph[state, -1] = 0, rng.uniform(0.05, 0.4)
    return ps.Machine([*range(n_symbols), ps.END], delta, morph / morph.sum(axis=1, keepdims=True))
