import os
import shutil
import threading

import pytest

import pfsastore as ps
from pfsastore.web.app import create_app, server
from tests import sources
from tests.web import chromium, histories


@pytest.fixture(scope="session")
def location(tmp_path_factory):
    """A store with `pump`, which has a rollback and a branch, and a model made of markup."""
    path = tmp_path_factory.mktemp("web") / "models.db"
    with ps.open(path, author=histories.MARKUP) as store:
        histories.pump(store)
        histories.marked_up(store)
        store.save("even", sources.even())
    return path


@pytest.fixture(scope="session")
def store(location):
    with ps.open(location, read_only=True) as opened:
        yield opened


@pytest.fixture(scope="session")
def client(store):
    return create_app(store).test_client()


@pytest.fixture(scope="session")
def site(store):
    with server(store, 0) as listening:
        thread = threading.Thread(target=listening.serve_forever, args=[0.05])
        thread.start()
        yield f"http://127.0.0.1:{listening.port}"
        listening.shutdown()
        thread.join()


# Playwright keeps an event loop running in its thread, which must not outlast these tests.
@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium"):
        required = os.environ.get("PFSASTORE_REQUIRE_BROWSER") == "1"
        (pytest.fail if required else pytest.skip)("chromium is not on PATH")
    with chromium.launched() as launched:
        yield launched


@pytest.fixture
def page(browser):
    """A page that must log no error, open no dialog, and load nothing but what it goes to."""
    page, faults = browser.new_page(viewport={"width": 1280, "height": 900}), []
    page.on("console", lambda line: line.type in ("error", "warning") and faults.append(line.text))
    page.on("pageerror", faults.append)
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda sent: sent.is_navigation_request() or faults.append(sent.url))
    yield page
    page.close()
    assert not faults
