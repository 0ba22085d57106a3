import numpy as np
import pytest

import pfsastore as ps
from pfsastore.automaton.sampling import Sampler
from tests import sources


@pytest.mark.parametrize("seed", range(10))
def test_draws_match_the_twin(seed):
    rng = np.random.default_rng(seed)
    machine = sources.random_machine(rng, 6, rng.choice([2, 5, 30]))
    state, expected = 0, []
    for chance in np.random.default_rng(seed).random(500):
        expected.append(int((np.cumsum(machine.morph[state]) <= chance).sum()))
        state = machine.delta[state, expected[-1]]
    (codes,) = Sampler.of(machine).draw(last := np.array([0]), 500, np.random.default_rng(seed))
    assert (codes.tolist(), last) == (expected, state)


def test_a_sample_is_seeded_and_near_its_source():
    machine = sources.example1()
    assert (machine.sample(100, 3) == machine.sample(100, 3)).all()
    assert (machine.sample(100, 3) != machine.sample(100, 4)).any()
    assert ps.distance(machine, machine.sample(1_000_000)) < 0.003
    assert len(machine.sample(0)) == 0
    with pytest.raises(ps.PfsaError, match="at least 0"):
        machine.sample(-1)


def test_data_that_ends_in_a_long_run_is_no_trap():
    body = np.random.default_rng(0).choice(list("ACGT"), 2000)
    text = "".join(body).replace("AAA", "ACA").replace("AAA", "ACA") + "A" * 100
    machine = ps.learn(text, "fixed", depth=3).machine
    assert machine.morph[machine.row("AAA")].tolist() == [1, 0, 0, 0]
    assert machine.entropy_rate > 1.7
    share = (machine.sample(500_000) == "A").mean()
    assert share == pytest.approx(text.count("A") / len(text), abs=0.02)


def test_traces_come_whole():
    machine = ps.Machine(["a", ps.END], [[0, 0]], [[0.75, 0.25]])
    traces = machine.sample(30_000)
    assert len(traces) == 30_000
    assert np.mean([trace == [] for trace in traces]) == pytest.approx(0.25, abs=0.01)
    assert np.mean([len(trace) for trace in traces]) == pytest.approx(3, abs=0.1)
    endless = ps.Machine(["a", ps.END], [[1, 0], [1, -1]], [[0.5, 0.5], [1, 0]])
    with pytest.raises(ps.PfsaError, match="never end"):
        endless.sample(3)
