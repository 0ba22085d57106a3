import numpy as np
import pytest

import pfsastore as ps
from tests.sources import logistic_signal


@pytest.mark.parametrize("skip", [0, 5000])
def test_two_cells_keep_the_entropy_rate_of_the_logistic_map(skip):
    signal = logistic_signal(60_000, skip)
    run = ps.learn(signal, symbolizer=ps.Sfnn(2))
    assert run.machine.entropy_rate == pytest.approx(0.52, abs=0.02)
    assert ps.learn(signal, symbolizer=ps.Quantile(2)).machine.entropy_rate < 0.45


def test_three_cells_find_the_branches_of_a_map_with_three():
    x, signal = 0.1234, []
    for _ in range(5000):
        signal.append(x)
        x = x / 0.2 if x < 0.2 else (0.7 - x) / 0.5 if x < 0.7 else (x - 0.7) / 0.3
        x = 1e-6 + x * (1 - 2e-6)
    assert np.allclose(ps.Sfnn(3).fit(signal).edges, [0.2, 0.7], atol=0.03)
