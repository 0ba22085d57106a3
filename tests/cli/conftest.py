import json
from typing import NamedTuple

import pytest

from pfsastore.cli.main import main


class Result(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Run a command in an empty folder. It must exit with `code`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PFSASTORE_URL", raising=False)

    def run(*args, code=0):
        capsys.readouterr()
        result = Result(main([str(arg) for arg in args]), *capsys.readouterr())
        assert result.code == code, result.err
        return result

    return run
