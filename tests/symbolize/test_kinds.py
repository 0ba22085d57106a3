import numpy as np
import pytest

import pfsastore as ps
from tests.signals import triangle

SIGNAL = triangle(2000, period=45)[0]


def test_one_channel_gets_quantiles():
    assert ps.learn(SIGNAL, bank=False).model.symbolizer == ps.Quantile(4).fit(SIGNAL)


@pytest.mark.parametrize("method", ["jump", "dwell", "runs"])
def test_the_methods_of_stays_get_windows(method):
    assert ps.learn(SIGNAL[:900], method, bank=False).model.symbolizer.length == 15


def test_a_signal_of_few_values_keeps_them():
    model = ps.learn(np.tile([0.0, 0, 0, 2.5, 2.5], 50), "dwell", bank=False).model
    assert model.machine.labels == ("0:1", "0:2", "0:3", "1:1", "1:2")


def test_several_channels_get_clusters_of_their_samples():
    rng = np.random.default_rng(0)
    corners = np.tile([[0.0, 0], [1, 0], [0, 1000]], (400, 1))
    machine = ps.learn(corners + rng.normal(size=corners.shape) * [0.02, 20], bank=False).machine
    assert (len(machine.alphabet), machine.n_states, machine.entropy_rate) == (3, 3, 0)
