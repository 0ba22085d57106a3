"""Signals and sequences of stays, for tests and benchmarks."""

import itertools
from dataclasses import replace

import numpy as np

import pfsastore as ps


def triangle(n, period=200, noise=0.05, seed=0):
    """A noisy triangle wave, and whether it rose into each sample."""
    phase = np.arange(n) % period
    clean = 1 - np.abs(4 * phase / period - 2)
    rising = (phase > 0) & (phase <= period / 2)
    return clean + noise * np.random.default_rng(seed).normal(size=n), rising


def independent_stays(n, seed=0, lengths=None):
    """Three symbols, whose stays have nothing to do with those before."""
    rng = np.random.default_rng(seed)
    lengths = rng.integers(3, 30, n) if lengths is None else lengths(rng, n)
    return np.repeat(np.cumsum(rng.integers(1, 3, n)) % 3, lengths)


def echoing_stays(n, seed=0):
    """A stay in 1 is short or long at random, and the stay in 0 after it is the same."""
    rng = np.random.default_rng(seed)
    lengths = np.repeat(rng.choice([5, 40], n), 2) + rng.integers(0, 3, 2 * n)
    return np.repeat(np.tile([1, 0], n), lengths)


def stay_lengths(sequence, symbol):
    """The lengths of a symbol's stays, but for those at the two ends."""
    stays = [(key, len(list(group))) for key, group in itertools.groupby(sequence.tolist())]
    return np.array([length for key, length in stays[1:-1] if key == symbol])


def unsmoothed(model):
    """The model without its counts, so that it forecasts by its plain frequencies."""
    old = model.machine
    return replace(model, machine=ps.Machine(old.alphabet, old.delta, old.morph))
