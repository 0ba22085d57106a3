import os
import shutil

import pytest

import pfsastore as ps
from pfsastore.web.app import create_app
from tests import sources
from tests.web import browsers, histories


@pytest.fixture(scope="session")
def location(tmp_path_factory):
    """A store with `pump`, which has a rollback and a branch, and a model made of markup."""
    path = tmp_path_factory.mktemp("web") / "models.db"
    with ps.open(path, author=histories.MARKUP) as store:
        histories.pump(store)
        histories.marked_up(store)
        store.save("even", sources.even())
    return path


@pytest.fixture(scope="module")
def store(location):
    with ps.open(location, read_only=True) as opened:
        yield opened


@pytest.fixture(scope="module")
def client(store):
    return create_app(store).test_client()


@pytest.fixture(scope="module")
def site(store):
    with histories.served(store) as address:
        yield address


@pytest.fixture
def own(tmp_path):
    """An empty store that the test may change, and its site."""
    with ps.open(tmp_path / "own.db", author="operator") as store, histories.served(store) as site:
        yield store, site


def require(program):
    if not shutil.which(program):
        required = os.environ.get("PFSASTORE_REQUIRE_BROWSER") == "1"
        (pytest.fail if required else pytest.skip)(f"{program} is not on PATH")


# Playwright keeps an event loop running in its thread, which must not outlast these tests.
@pytest.fixture(scope="package")
def browser():
    require("chromium")
    with browsers.chromium() as launched:
        yield launched


@pytest.fixture(scope="package")
def tab(browser):
    return browser.new_page()


@pytest.fixture
def page(tab):
    """A page that must log no error, open no dialog, and load nothing but what it goes to."""
    faults = []

    def logged(line):
        if line.type in ("error", "warning") and "responded with a status" not in line.text:
            faults.append(line.text)

    listeners = {
        "console": logged,
        "pageerror": lambda error: faults.append(error),
        "dialog": lambda dialog: (faults.append(dialog.message), dialog.dismiss()),
        "request": lambda sent: sent.is_navigation_request() or faults.append(sent.url),
    }
    tab.set_viewport_size({"width": 1280, "height": 900})
    for event, listener in listeners.items():
        tab.on(event, listener)
    yield tab
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert not faults


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    require("firefox-esr")
    with browsers.firefox(tmp_path_factory.mktemp("firefox")) as session:
        yield session
