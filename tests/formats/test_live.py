import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pfsastore as ps
from pfsastore.formats.read.live import Lines


@pytest.fixture(scope="module")
def model():
    return ps.learn(np.sin(np.arange(50)), "fixed", symbolizer=ps.Quantile(2)).model


@pytest.mark.parametrize("mark", [",", ";", "\t", "|", " , "])
@pytest.mark.parametrize("header", [[], ["time,flow"]])
def test_a_pipe_has_the_separators_of_a_file(model, mark, header):
    lines = [*header, "2024-05-14 09:00,0.5\r", "2024-05-14 09:01,", '2024-05-14 09:02,"-2"']
    (piece,) = Lines(model, 1, [], None).pieces([line.replace(",", mark) for line in lines])
    assert_array_equal(piece, [0.5, np.nan, -2])


@pytest.mark.parametrize("lines", [["0.5", "NA"], ["flow", " 0.5", "-"], ["9:00  0.5", "9:01 nan"]])
def test_a_pipe_of_bare_or_spaced_values(model, lines):
    (piece,) = Lines(model, 1, [], None).pieces(lines)
    assert_array_equal(piece, [0.5, np.nan])
