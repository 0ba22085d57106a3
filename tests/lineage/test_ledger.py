import pickle

import numpy as np
import pytest

import pfsastore as ps
from tests import sources


def test_a_hub_that_merges_often_does_not_cost_n_squared_rows():
    n = 80
    # The root fans out into n paths of two states, whose last states are all alike.
    delta = np.full((2 * n + 1, n + 1), -1)
    delta[0, :n] = 1 + np.arange(n)
    delta[1 + np.arange(n), np.arange(n)] = n + 1 + np.arange(n)
    delta[n + 1 :, n] = 0
    machine = ps.Machine.from_counts(range(n + 1), delta, (delta >= 0) * 50)
    run = ps.reduce(machine)
    assert len(run) >= n
    assert len(run.ledger.transitions.sources) < 12 * n


def test_a_row_that_carries_on_is_held_once():
    run = ps.learn(sources.example1().sample(20_000), "dmarkov", min_gain=1e-4, max_states=3)
    rows = run.ledger.transitions
    table = list(zip(*(column.tolist() for column in rows), strict=True))
    assert not {(*row[:5], row[5]) for row in table} & {(*row[:5], row[6] + 1) for row in table}
    assert len(set(run.ledger.states.ids)) == len(run.ledger.states.ids)


def test_a_run_travels_and_is_indexed():
    run = ps.learn(sources.lag3().sample(5000), "tree")
    copy = pickle.loads(pickle.dumps(run))
    assert (list(copy), copy.steps) == (list(run), run.steps)
    assert run[-1] is run.machine
    assert run.model_at(0).machine.n_states == 1
    with pytest.raises(ps.PfsaError, match="no step 99"):
        run[99]
