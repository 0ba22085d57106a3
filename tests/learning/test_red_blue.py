"""Red-blue folding beside a twin on plain dictionaries, with the Bayes factor in closed form."""

import math

import numpy as np
import pytest

from pfsastore.data.alphabet import END
from pfsastore.data.subsample import subsample
from pfsastore.data.symbols import Symbols
from pfsastore.learning.epsilon import red_blue
from tests import sources


class Node:
    def __init__(self):
        self.counts, self.after = {}, {}

    @property
    def total(self):
        return sum(self.counts.values())

    def newest_first(self):
        return list(self.counts)[::-1]


def marginal_bits(counts, k):
    """log2 of the probability of a row of counts under a symmetric Dirichlet prior."""
    strength = min(k / 2, 2)
    cells = sum(math.lgamma(c + strength / k) - math.lgamma(strength / k) for c in counts)
    return (cells + math.lgamma(strength) - math.lgamma(sum(counts) + strength)) / math.log(2)


def evidence(red, blue, k):
    pairs, total = [(red, blue, 1)], 0.0
    for x, y, depth in pairs:
        both = [x.counts.get(s, 0) + y.counts.get(s, 0) for s in range(k)]
        bits = marginal_bits(both, k)
        bits -= marginal_bits(x.counts.values(), k) + marginal_bits(y.counts.values(), k)
        total += bits
        if bits < -4 - math.log2(depth * blue.total / y.total) or total < -16:
            return -math.inf
        shared = [s for s in y.newest_first() if s in x.counts and s != k - 1]
        pairs += [(x.after[s], y.after[s], depth + 1) for s in shared]
    return total


def absorb(red, blue, k):
    pairs = [(red, blue)]
    while pairs:
        x, y = pairs.pop()
        for s in y.newest_first():
            if s in x.counts and s != k - 1:
                pairs.append((x.after[s], y.after[s]))
            x.counts[s] = x.counts.get(s, 0) + y.counts[s]
            x.after.setdefault(s, y.after[s])


def naive_fold(traces, k):
    root = Node()
    for trace in traces:
        node = root
        for s in [*trace, k - 1]:
            node.counts[s] = node.counts.get(s, 0) + 1
            node = node.after.setdefault(s, root if s == k - 1 else Node())
    reds, entered = [root], []
    while blues := [(r, s) for r in reds for s in r.newest_first() if r.after[s] not in reds]:
        parent, s = max(blues, key=lambda edge: edge[0].after[edge[1]].total)
        blue, scores = parent.after[s], []
        uses = [entered.count((s, red)) for red in reds]
        for red, used in zip(reds, uses, strict=True):
            parent.after[s] = red
            scores.append(
                evidence(red, blue, k) + math.log2((used + 0.02) / (np.mean(uses) + 0.02))
            )
        parent.after[s] = reds[np.argmax(scores)] if max(scores) > -4 else blue
        entered.append((s, parent.after[s]))
        reds.append(blue) if parent.after[s] is blue else absorb(parent.after[s], blue, k)
    delta = [[reds.index(r.after[s]) if s in r.after else -1 for s in range(k)] for r in reds]
    return delta, [[r.counts.get(s, 0) for s in range(k)] for r in reds]


def as_symbols(traces, k):
    codes = np.array([s for trace in traces for s in trace], np.int8)
    return Symbols.join(codes, np.cumsum([0, *map(len, traces)]), (*range(k), END))


def folded(symbols, most=100, effort=10**9):
    return red_blue.fold(symbols, symbols.starts, symbols.starts + symbols.lengths, most, effort)


@pytest.mark.parametrize("seed", range(20))
def test_folding_matches_the_twin_compiled_or_not(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    k = int(rng.integers(2, 5))
    source = sources.random_traces_machine(rng, int(rng.integers(2, 9)), k)
    traces = [trace for trace in source.sample(400, seed) if len(trace) < 7]
    for name in "_build", "_colour":
        kernel = getattr(red_blue, name)
        monkeypatch.setattr(red_blue, name, kernel.compiled if seed % 2 else kernel.interpreted)
    monkeypatch.setattr(
        red_blue, "_AT_ONCE", 50 if seed % 4 < 2 else 10**9
    )  # pauses change nothing
    delta, counts = folded(as_symbols(traces, k))
    assert (delta.tolist(), counts.tolist()) == naive_fold(traces, k + 1)


def test_folding_gives_up_at_its_bounds():
    symbols = as_symbols([[0, 1, 2]] * 100, 3)
    assert len(folded(symbols, most=4)[0]) == 4
    assert folded(symbols, most=3) is None
    assert folded(symbols, effort=2) is None


def test_a_sample_of_traces_keeps_their_shares_whatever_their_order():
    traces = [
        list(t) for t in sources.random_traces_machine(np.random.default_rng(0), 9, 4).sample(5000)
    ]
    whole = as_symbols(traces, 4)
    a, b = (subsample(as_symbols(given, 4), 20_000) for given in (traces, sorted(traces)))
    assert len(a) < 22_000 < len(whole) / 2
    assert (a.codes.tolist(), a.weights.tolist()) == (b.codes.tolist(), b.weights.tolist())
    shares = np.bincount(a.codes, np.repeat(a.weights, a.lengths)) / a.n_present()
    assert shares == pytest.approx(np.bincount(whole.codes) / len(whole), abs=0.01)


def test_a_sample_of_a_stream_reaches_every_part():
    codes = np.repeat(np.arange(8, dtype=np.int8), 10_000)
    sample = subsample(Symbols.join(codes, np.array([0, len(codes)]), tuple(range(8))), 1600)
    assert np.bincount(sample.codes[sample.codes >= 0]).tolist() == [200] * 8
