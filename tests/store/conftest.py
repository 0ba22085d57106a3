import pytest

import pfsastore as ps
from tests import sources
from tests.postgres import postgres_server, postgres_url  # noqa: F401


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request, tmp_path):
    """Where there is no store yet, on each backend."""
    if request.param == "sqlite":
        return str(tmp_path / "models.db")
    return request.getfixturevalue("postgres_url")


@pytest.fixture
def store(url):
    with ps.open(url, author="tester") as store:
        yield store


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
