"""Weights stand for repeated sequences, and the order of the sequences says nothing."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

import pfsastore as ps
from pfsastore.data.intake import as_dataset
from pfsastore.learning.epsilon import futures
from pfsastore.learning.methods import catalog
from tests import sources


def weighted(seed, traces):
    """A dataset with weights, and its sequences repeated that often in a random order."""
    rng = np.random.default_rng(seed)
    rows = [list(row) for row in sources.random_traces_machine(rng, 6, 3).sample(60, seed)]
    rows = [[*row, 0, 1] for row in rows] if not traces else rows
    weights = rng.integers(1, 9, len(rows))
    repeated = [rows[i] for i in rng.permutation(np.arange(len(rows)).repeat(weights))]
    return replace(as_dataset(rows, traces=traces), weights=weights), repeated


@pytest.mark.parametrize("seed", range(4))
def test_d_of_traces_draws_each_next_trace_afresh(seed):
    data, repeated = weighted(seed, traces=True)
    machine = ps.learn(repeated, "fixed", traces=True).machine
    traces = Counter((*trace, ps.END) for trace in repeated)

    def continued(word, weight, length):
        if len(word) >= length:
            return Counter({word[:length]: weight})
        heads, found = Counter(), Counter()
        for trace, count in traces.items():
            heads[trace[: length - len(word)]] += count / len(repeated)
        for head, share in heads.items():
            found.update(continued(word + head, weight * share, length))
        return found

    def chance(word):
        belief = machine.stationary
        for code in map(machine.alphabet.index, word):
            flow = belief * machine.morph[:, code]
            belief = np.bincount(np.maximum(machine.delta[:, code], 0), flow, machine.n_states)
        return belief.sum()

    expected, total = 0.0, sum(len(trace) * count for trace, count in traces.items())
    for length in range(1, 6):
        words = Counter()
        for trace, count in traces.items():
            for start in range(len(trace)):
                words.update(continued(trace[start:], count / total, length))
        expected += sum(max(share - chance(word), 0) for word, share in words.items()) / 2**length
    for given in data, repeated:
        assert ps.distance(machine, given, length=5) == pytest.approx(expected)


@pytest.mark.parametrize("traces", [True, False])
@pytest.mark.parametrize("method", catalog.METHODS)
def test_weights_give_the_run_of_repeated_rows(method, traces):
    for seed in range(2):
        data, repeated = weighted(seed, traces)
        a, b = (ps.learn(given, method, traces=traces) for given in (data, repeated))
        assert a.machine == b.machine
        assert a.steps[-1].distance == pytest.approx(b.steps[-1].distance)
        assert a.provenance.details.get("skipped") == b.provenance.details.get("skipped")
        assert a.model.log_loss(data) == pytest.approx(a.model.log_loss(repeated))
        if traces:  # the start of a stream's sequence is in doubt, and is shared out at random
            assert ps.update(a, data).machine == ps.update(a, repeated).machine


def test_weights_that_add_up_to_billions_are_not_expanded():
    paths = [["home", "search", "buy"], ["home", "search"], ["home"]]
    data = replace(as_dataset(paths, traces=True), weights=np.array([1, 3, 6]) * 10**9)
    for method in "auto", "causal", "tree", "dmarkov":
        run = ps.learn(data, method, traces=True)
        assert run.machine.counts.sum() == 25 * 10**9
        assert 2 ** run.model.log_prob(paths) == pytest.approx([0.1, 0.3, 0.6])


def test_sorted_traces_give_the_same_machine_when_only_a_sample_is_searched(monkeypatch):
    monkeypatch.setattr(futures, "SEARCHED", 30_000)
    source = sources.random_traces_machine(np.random.default_rng(1), 12, 5)
    log = [list(trace) for trace in source.sample(10_000)]
    assert sum(map(len, set(map(tuple, log)))) > 2 * futures.SEARCHED
    a, b = (ps.learn(given, traces=True) for given in (log, sorted(log)))
    assert a.steps == b.steps
    assert a.machine.n_states == 12
