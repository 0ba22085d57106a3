import math
import pickle

import numpy as np
import pytest

import pfsastore as ps
from tests import naive, sources


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("ab", [[0, 0]], [[0.5, 0.4]]), "state 0 sum to 0.9"),
        (("ab", [[0, 1]], [[0.5, 0.5]]), "State 0 on symbol 'b' leads to 1"),
        (("ab", [[0, -2]], [[1, 0]]), "no state"),
        (("ab", [[0, 0.5]], [[1, 0]]), "no state"),
        (("ab", [[0, -1]], [[0.5, 0.5]]), "'b' has probability 0.5 but no target"),
        (("ab", [[0, 0]], [[1.5, -0.5]]), "probability 1.5"),
        (("ab", [[0, 0]], [[np.nan, 1]]), "nan"),
        (("aa", [[0, 0]], [[0.5, 0.5]]), "twice"),
        (("ab", [[0]], [[1]]), "shape"),
        (("ab", [[0, 0], [0]], [[1, 0]]), "differ in length"),
        (("", [[]], [[]]), "empty"),
        (([0.5], [[0]], [[1]]), "float"),
        (([ps.END, 0], [[0, 0]], [[0.5, 0.5]]), "last symbol"),
        (([0, ps.END], [[1, 0], [0, 1]], [[0.5, 0.5]] * 2), "exactly one state"),
        ((range(10_001), [[0]], [[1]]), "limit"),
    ],
)
def test_an_invalid_machine_names_its_fault(arguments, words):
    with pytest.raises(ps.PfsaError, match=words):
        ps.Machine(*arguments)


def test_a_machine_never_changes():
    delta = np.array([[0, 0]])
    machine = ps.Machine("ab", delta, [[0.5, 0.5]])
    delta[0, 0] = 5
    for each in (machine, pickle.loads(pickle.dumps(machine))):
        assert each.delta[0, 0] == 0
        for array in (each.delta, each.morph, each.stationary):
            with pytest.raises(ValueError, match="WRITEABLE"):
                array.flags.writeable = True
        with pytest.raises(AttributeError):
            each.morph = None


def test_equality_sees_the_type_of_a_symbol():
    machines = [ps.Machine([s], [[0]], [[1]]) for s in (1, "1", True, 1)]
    assert len(set(machines)) == 3


def test_closed_forms():
    assert sources.example1().entropy_rate == pytest.approx(0.9818, abs=5e-5)
    assert sources.even().entropy_rate == pytest.approx(2 / 3)
    assert sources.even().complexity == pytest.approx(math.log2(3) - 2 / 3)
    assert sources.rrxor().stationary == pytest.approx([1 / 3] + [1 / 6] * 4)
    assert sources.lag3().entropy_rate == pytest.approx(0.469, abs=5e-4)
    depths = [m.depth for m in (sources.independent(), sources.lag3(), sources.even())]
    assert depths == [0, 3, None]


@pytest.mark.parametrize("seed", range(60))
def test_stationary_and_depth_match_the_twins(seed):
    rng = np.random.default_rng(seed)
    machine = sources.random_machine(rng, rng.integers(1, 8), rng.integers(1, 4), rng.random())
    chain = np.zeros((machine.n_states,) * 2)
    np.add.at(chain, (np.arange(machine.n_states)[:, None], machine.delta), machine.morph)
    lazy = (chain + np.eye(machine.n_states)) / 2  # the same long run, with no period
    limit = np.linalg.matrix_power(lazy, 1 << 18)
    np.testing.assert_allclose(machine.stationary, limit.mean(axis=0), atol=1e-8)
    assert machine.stationary_is_unique == np.allclose(limit, limit[0], atol=1e-8)
    assert machine.depth == naive.depth(machine.delta)


def test_large_chains_are_solved_whether_they_mix_or_not():
    ring = ps.Machine("a", np.roll(np.arange(20_000), -1)[:, None], np.ones((20_000, 1)))
    np.testing.assert_allclose(ring.stationary, 1 / 20_000)
    mixed = sources.random_machine(np.random.default_rng(0), 20_000, 3, absent=0)
    np.testing.assert_allclose(
        np.bincount(mixed.delta.ravel(), mixed.flows.ravel(), 20_000), mixed.stationary, atol=1e-12
    )


def test_a_state_for_each_symbol_needs_no_dense_table(monkeypatch, tmp_path):
    monkeypatch.setattr("pfsastore.limits.MAX_CELLS", 1000)
    words = [f"w{i % 50}" for i in range(2000)]
    with ps.open(tmp_path / "wide.db") as store:
        store.save("wide", ps.learn(words, "tree"))
        model = store.load("wide")
    assert model.machine.n_states == 50
    assert model.log_loss(words) < 0.1
    assert ps.diff(model, ps.learn(words[:1000], "tree").model).distance < 0.01
    with pytest.raises(ps.PfsaError, match="50 states by 50 symbols"):
        _ = model.machine.delta


def test_the_graph_has_every_transition():
    graph = ps.learn("aab" * 30, "fixed", depth=1).machine.to_networkx()
    assert dict(graph.nodes(data="label")) == {0: "a", 1: "b"}
    assert set(graph.edges(keys=True, data="count")) == {
        (0, 0, "a", 30),
        (0, 1, "b", 30),
        (1, 0, "a", 29),
    }
