"""What must hold of every run, whoever made it."""

import numpy as np
import pytest


def assert_sound(run):
    machines = list(run)
    assert run.ledger.machine_at(len(run) - 1).identical(run.machine)
    assert run.steps[0].op == "init"
    assert run.stop_reason
    for k, (step, machine) in enumerate(zip(run.steps, machines, strict=True)):
        assert step.reason
        assert step.n_states == machine.n_states
        assert step.entropy_rate == pytest.approx(machine.entropy_rate, abs=1e-9)
        before = machines[k - 1]
        if step.op == "split":
            assert_quotient(machine, before, step.classes)
            assert "gain" in step.facts
        elif step.op == "merge":
            assert_quotient(before, machine, step.classes)
            assert step.facts["forced"] == before.n_states - machine.n_states - 1
            assert 0 <= step.distance <= 1
            assert step.against in ("data", "start")
            a, b = (before.morph[before.row(state)] for state in step.facts["pair"])
            if before.counts is not None:
                assert step.facts["row_distance"] == pytest.approx(np.abs(a - b).sum())
        elif step.op == "prune":
            assert sorted(machine.state_ids + step.classes[None]) == list(before.state_ids)
        elif step.op == "recount":
            assert machine.state_ids == before.state_ids
            assert not step.classes


def assert_quotient(fine, coarse, classes):
    """The classes partition the states, agree with the transitions, and obey Equation 5."""
    class_of = {state: name for name, states in classes.items() for state in states}
    assert len(class_of) == sum(map(len, classes.values()))
    assert not set(classes) & set(fine.state_ids)
    assert not set(class_of) & set(coarse.state_ids)
    rows = np.array([coarse.row(class_of.get(state, state)) for state in fine.state_ids])
    assert set(rows) == set(range(coarse.n_states))
    for (state, symbol), target in np.ndenumerate(fine.delta):
        assert target < 0 or coarse.delta[rows[state], symbol] == rows[target]
    for row in range(coarse.n_states):
        members = rows == row
        assert ((fine.delta[members] >= 0).any(axis=0) == (coarse.delta[row] >= 0)).all()
        if fine.counts is not None:
            assert (fine.counts[members].sum(axis=0) == coarse.counts[row]).all()
        if fine.stationary_is_unique and fine.stationary[members].sum() > 1e-12:
            mixed = np.average(fine.morph[members], axis=0, weights=fine.stationary[members])
            np.testing.assert_allclose(coarse.morph[row], mixed, atol=1e-9)
