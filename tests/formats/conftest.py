import pytest

import pfsastore as ps


@pytest.fixture
def read(tmp_path):
    """Read this text, or these bytes, from a file."""

    def read(content, name="data.csv", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return ps.read(path, **options)

    return read
