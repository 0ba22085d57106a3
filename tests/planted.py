"""Generated signals, and faults to plant in them, for tests and benchmarks."""

import numpy as np
from scipy.signal import lfilter

from tests import sources


def autoregressive(n, seed, memory=0.9):
    noise = np.random.default_rng(seed).normal(size=n + 1000)
    return lfilter([1.0], [1.0, -memory], noise)[1000:]


def wave(n, seed):
    noise = np.random.default_rng(seed).normal(size=n)
    return np.sin(np.arange(n) * 2 * np.pi / 64 + seed) + 0.1 * noise


def switching(n, seed):
    rng = np.random.default_rng(seed)
    return np.cumsum(rng.random(n) < 0.01) % 2 + 0.05 * rng.normal(size=n)


def logistic(n, seed):
    return sources.logistic_signal(n, skip=1000 + seed * n)


def coupled(n, seed, extra=6, lag=0):
    """A valve, a flow that follows it after `lag` samples, and other channels."""
    valve, *others = (autoregressive(n + lag, 100 * seed + i) for i in range(1 + extra))
    flow = valve[:n] + 0.2 * np.random.default_rng(100 * seed + 99).normal(size=n)
    return np.column_stack([valve[lag:], flow, *(other[:n] for other in others)])


HEALTHY = {
    "noise": lambda n, seed: autoregressive(n, seed, 0),
    "heavy tails": lambda n, seed: np.random.default_rng(seed).standard_t(3, n),
    "wander": lambda n, seed: autoregressive(n, seed, 0).cumsum(),
    "schedule": lambda n, seed: 25.0 * (np.arange(n) % 288 > 100) + autoregressive(n, seed, 0),
    "constant": lambda n, seed: np.full(n, 45.0),
}

SIGNALS = {
    "autoregressive": autoregressive,
    "wave": wave,
    "switching": switching,
    "logistic": logistic,
}

FAULTS = {
    "frozen": lambda part, whole, rng: np.full(len(part), np.quantile(whole, 0.4)),
    "spike": lambda part, whole, rng: np.r_[whole.max() + np.ptp(whole), part[1:]],
    "shuffled": lambda part, whole, rng: rng.choice(whole, len(part)),
    "shifted": lambda part, whole, rng: part + 3 * whole.std(),
    "faded": lambda part, whole, rng: np.quantile(whole, 0.4) + (part - part.mean()) / 100,
}


def planted(signal, fault, start, stop, seed=0):
    faulty = signal.copy()
    faulty[start:stop] = FAULTS[fault](signal[start:stop], signal, np.random.default_rng(seed))
    return faulty
