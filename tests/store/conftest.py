import shutil
from functools import cache
from tempfile import TemporaryDirectory

import pytest

import pfsastore as ps
from tests import sources
from tests.postgres import postgres_server, postgres_url  # noqa: F401
from tests.store.histories import populate

SCRATCH = TemporaryDirectory()


@cache
def prepared(fill, server=None):
    """Where a store is that `fill` was called on. Copying it is far quicker than making it."""
    where = server.new_database() if server else f"{SCRATCH.name}/{fill.__name__}.db"
    with ps.open(where, author="tester") as store:
        fill(store)
    return where


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request, tmp_path):
    """Where a test's store is, on each backend. It has no models, unless the test uses `populated`,
    and does not exist yet if the test does not use `store`."""
    used = request.fixturenames
    fill = populate if "populated" in used else ps.Store.upgrade if "store" in used else None
    if request.param == "sqlite":
        if fill:
            shutil.copy(prepared(fill), tmp_path / "models.db")
        yield str(tmp_path / "models.db")
        return
    server = request.getfixturevalue("postgres_server")
    url = server.new_database(prepared(fill, server)) if fill else server.new_database()
    yield url
    server.drop(url)


@pytest.fixture
def store(url):
    with ps.open(url, author="tester") as store:
        yield store


@pytest.fixture
def populated(store):
    """The `store` begins with what `populate` saves."""


@pytest.fixture(scope="session")
def data():
    return sources.even().sample(20_000)


@pytest.fixture(scope="session")
def run(data):
    """Splits, then merges."""
    run = ps.learn(data, method="dmarkov", max_depth=4, min_gain=1e-5, max_states=5)
    assert len(run) >= 7
    assert run.steps[-1].op == "merge"
    return run


@pytest.fixture(scope="session")
def coin():
    return ps.Machine("HT", [[0, 0]], [[0.5, 0.5]])
