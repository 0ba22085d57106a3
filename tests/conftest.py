import os
from pathlib import Path

import pytest

from pfsastore.store.db import engines
from tests.postgres import postgres_server, postgres_url  # noqa: F401


@pytest.fixture(scope="session", autouse=True)
def usual_pragmas():
    """No test cuts the power, so SQLite need not wait for the disk. Gives its usual settings."""
    usual = engines._PRAGMAS
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(engines, "_PRAGMAS", usual | {"synchronous": "OFF"})
        yield usual


@pytest.fixture(scope="session")
def public_data():
    """The folder of public data files that PFSASTORE_TEST_DATA names."""
    folder = os.environ.get("PFSASTORE_TEST_DATA")
    if not folder:
        pytest.skip("PFSASTORE_TEST_DATA is not set")
    return Path(folder)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """Where the public data is named, a test of it that skips has failed."""
    report = yield
    named = os.environ.get("PFSASTORE_TEST_DATA")
    if report.skipped and named and "public_data" in getattr(item, "fixturenames", ()):
        report.outcome = "failed"
    return report
