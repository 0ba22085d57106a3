import subprocess
import sys

import numpy as np
import pytest

import pfsastore as ps
from pfsastore.learning.dependence import couplings, period_of
from pfsastore.symbolize.filtered import Filtered
from pfsastore.symbolize.kinds import from_record
from tests import planted


@pytest.mark.parametrize(("scale", "order", "lag"), [(1, 0, 1), (4, 1, 4), (8, 2, 8), (2, 1, 7)])
def test_a_filter_is_a_differenced_moving_mean(scale, order, lag):
    data = planted.autoregressive(300, 0)
    naive = np.convolve(data, np.ones(scale) / scale, "valid")
    for _ in range(order):
        naive = naive[lag:] - naive[:-lag]
    reads = Filtered(0, scale, order, lag).fit(data)
    assert reads.series(data) == pytest.approx(naive[::scale])
    assert from_record(reads.to_record()) == reads


def test_a_period_is_found_where_there_is_one():
    assert period_of(planted.HEALTHY["schedule"](700, 0)) == 288
    assert period_of(planted.wave(5000, 0)) == 64
    assert period_of(planted.autoregressive(5000, 0)) is period_of(np.ones(500)) is None


def test_only_channels_that_depend_are_coupled():
    assert couplings(planted.coupled(3000, 0, lag=5)) == [(1, 0, 5, 0)]
    assert couplings(np.random.default_rng(0).normal(size=(3000, 30)).cumsum(axis=0)) == []


def test_channels_that_switch_together_are_coupled():
    pump, noise = np.sign(np.sin(np.arange(6000) / 50)), planted.autoregressive(12_000, 0, 0)
    table = np.column_stack([pump, np.roll(pump, 3)]) + 0.1 * noise.reshape(-1, 2)
    assert couplings(table) == [(1, 0, 3, 0)]


def test_the_bank_is_learnt_by_default_reused_and_updated():
    data = planted.wave(1000, 0)
    run = ps.learn(data, "tree")
    bank = run.model.bank
    assert bank == run.model_at(0).bank == ps.reduce(run.model, max_states=1).model.bank != {}
    assert not ps.learn(data, "tree", bank=False).model.bank
    assert not ps.learn(data, "tree", symbolizer=ps.Quantile(3)).model.bank
    alike, updated = ps.learn(2 * data, like=run).model, ps.update(run.model, data).model
    for name, member in bank.items():
        assert alike.bank[name].symbolizer == member.symbolizer
        assert updated.bank[name].machine.counts.sum() > 1.8 * member.machine.counts.sum()
    with pytest.raises(ps.PfsaError, match="from a signal"):
        ps.learn("abab", bank=True)


def test_a_member_is_the_tree_of_its_symbols():
    data = planted.wave(3000, 0)
    member = ps.learn(data, "fixed").model.bank["0/change/1"]
    assert (
        member.machine == ps.learn(data, "tree", max_depth=4, symbolizer=member.symbolizer).machine
    )


def test_learning_symbols_and_scoring_need_none_of_the_detector():
    script = (
        "import sys, pfsastore as ps\n"
        "ps.Model(ps.Machine('ab', [[0, 0]], [[.5, .5]])).log_loss('ab')\n"
        "assert not any('anomaly' in name for name in sys.modules)\n"
        "ps.learn('acgtt' * 6000); assert 'pfsastore.model.anomaly.detector' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
