import json
import shutil
from contextlib import chdir
from functools import cache
from pathlib import Path
from typing import NamedTuple

import pytest

import pfsastore as ps
from pfsastore.cli.main import main
from tests import sources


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


@pytest.fixture(scope="session")
def prepared(tmp_path_factory):
    """Copy in the files that a function makes, and return its result. It runs only once."""

    @cache
    def made(make):
        with chdir(folder := tmp_path_factory.mktemp("prepared")), ps.open("pfsastore.db") as store:
            return folder, make(store)

    def copy(make):
        folder, result = made(make)
        shutil.copytree(folder, ".", dirs_exist_ok=True)
        return result

    return copy


def learn_pump(store):
    Path("pump.txt").write_text("".join("abc"[code] for code in sources.example1().sample(5000)))
    run = ps.learn(ps.read("pump.txt"), "dmarkov", max_depth=4, min_gain=1e-4, max_states=4)
    store.save("pump", run)
    return run


@pytest.fixture
def pump(cli, prepared):
    """A store that holds `pump`, a run of splits and merges on pump.txt. Returns the run."""
    return prepared(learn_pump)


@pytest.fixture
def store(cli):
    """The store that the commands use."""
    with ps.open("pfsastore.db") as opened:
        yield opened
