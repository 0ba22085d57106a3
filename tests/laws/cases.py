"""Random data of every kind, and plain readings of a machine that owe nothing to the product."""

import math
import os
from collections import Counter

import numpy as np

import pfsastore as ps
from pfsastore.learning.methods.catalog import METHODS
from tests import sources

KINDS = "stream", "traces", "panel", "signal"
SEEDS = range(int(os.environ.get("PFSASTORE_LAW_SEEDS", "1")))
EVERY_CASE = [(kind, method, seed) for seed in SEEDS for kind in KINDS for method in METHODS]


class Case:
    """A random source of one kind, and a method to learn it with."""

    def __init__(self, kind, method, seed):
        self.kind, self.method = kind, method
        self.rng = rng = np.random.default_rng([KINDS.index(kind), seed, *method.encode()])
        n_states, n_symbols = int(rng.integers(2, 6)), int(rng.integers(2, 4))
        if kind == "traces":
            self.source = sources.random_traces_machine(rng, n_states, n_symbols + 1)
        else:
            self.source = sources.random_minimal(rng, n_states, n_symbols, rng.choice([0, 0.25]))
        self.period, self.noise = rng.uniform(8, 40), rng.uniform(0.05, 0.5)

    def draw(self, n=4_000):
        """About `n` symbols or samples of new data."""
        seed = int(self.rng.integers(2**31))
        if self.kind == "signal":
            wave = np.sin(2 * np.pi * (np.arange(n) / self.period + self.rng.random()))
            return wave + self.rng.normal(0, self.noise, n)
        if self.kind == "traces":
            return self.source.sample(n // 8, seed)
        symbols = self.source.sample(n, seed)
        return symbols if self.kind == "stream" else [p.tolist() for p in symbols.reshape(-1, 40)]

    def learn(self, data, **options):
        if self.kind == "signal":
            options.setdefault("symbolizer", ps.Quantile(3))
        if self.method == "fixed":
            options.setdefault("depth", 2)
        return ps.learn(data, self.method, traces=self.kind == "traces", **options)

    def sequences(self, model, data):
        """The data as lists of the model's codes, each trace with its end."""
        if self.kind == "signal":
            data = model.symbolizer.transform(data)
        code = {symbol: code for code, symbol in enumerate(model.machine.alphabet)}
        result = []
        for sequence in data if self.kind in ("traces", "panel") else [data.tolist()]:
            if model.mode == "jumps":
                sequence = [s for t, s in enumerate(sequence) if not t or s != sequence[t - 1]]
            result.append([code[s] for s in [*sequence, *[ps.END] * (self.kind == "traces")]])
        return result


def walk(machine, sequences):
    """Count each transition that the data surely takes, and the symbols whose state is in doubt."""
    delta, sure, doubtful = machine.delta.tolist(), Counter(), 0
    everywhere = set(range(machine.n_states))
    for sequence in sequences:
        possible = {machine.start} if machine.traces else everywhere
        for code in sequence:
            able = [state for state in possible if delta[state][code] >= 0]
            if len(able) == 1:
                sure[able[0], code] += 1
            else:
                doubtful += 1
            possible = {delta[state][code] for state in able} or everywhere
    return sure, doubtful


def entropy_rate(counts):
    rows = counts.tolist()
    return sum(n * math.log2(sum(row) / n) for row in rows for n in row if n) / counts.sum()
