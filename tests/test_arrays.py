import resource

import numpy as np
import pytest

import pfsastore as ps
from pfsastore import arrays


def test_a_temporary_file_that_cannot_have_its_room_is_an_error(monkeypatch):
    monkeypatch.setattr(arrays, "_IN_MEMORY", 1000)
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 25, before[1]))
    try:
        assert len(arrays.scratch(1 << 20, np.int8)) == 1 << 20
        with pytest.raises(ps.PfsaError, match="TMPDIR"):
            arrays.scratch(1 << 26, np.int8)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
