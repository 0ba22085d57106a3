import pytest

import pfsastore as ps
from tests.web import histories


def test_steps_of_format_1_that_hold_part_of_their_data_are_left_out_or_scored(tmp_path):
    with histories.format_1(tmp_path) as store:
        run = store.load_run("causal:1")
    totals = [machine.counts.sum() for machine in run]
    whole = [k for k, total in enumerate(totals) if total >= totals[-1]]
    assert 0 < len(whole) < len(run)
    assert [point.step for point in ps.tradeoff(run)] == whole
    assert ps.smallest(run, tolerance=10) in whole

    data = run.machine.sample(2_000, seed=0)
    losses = [run.model_at(k).log_loss(data) for k in range(len(run))]
    assert [point.loss for point in ps.tradeoff(run, data)] == pytest.approx(losses)
    assert losses[ps.smallest(run, 0.01, data)] <= min(losses) + 0.01
