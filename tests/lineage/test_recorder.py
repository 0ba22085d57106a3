import numpy as np
import pytest

import pfsastore as ps


@pytest.mark.parametrize(("n_symbols", "length"), [(4, 8), (12, 5)])
def test_the_last_step_names_the_word_length_of_its_distance(n_symbols, length):
    data = np.random.default_rng(0).integers(n_symbols, size=600_000)
    run = ps.learn(data, "fixed")
    last = run.steps[-1]
    assert last.facts.get("word_length", 8) == length
    assert last.distance == pytest.approx(ps.distance(run, data, length))
