import inspect
import json
import re
import signal
import subprocess
import sys
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import numpy as np
import pytest

import pfsastore as ps
from pfsastore.cli.commands.viewing import plot
from tests import sources
from tests.web import histories


def learn_example(store):
    store.save("pump", histories.example_2())
    np.savetxt("today.csv", sources.logistic_signal(2000))


@pytest.fixture
def pump(cli, prepared):
    prepared(learn_example)


def test_the_command_can_give_every_plot_all_that_it_takes():
    flags = {parameter.name for parameter in plot.declared}
    for name in ps.plot.__all__:
        subject, *options = inspect.signature(getattr(ps.plot, name)).parameters
        assert subject in ("model", "run")
        assert set(options) <= flags | {"data", "k"}


@pytest.mark.parametrize(
    ("args", "words"),
    [
        ("automaton pump --max-states 3", "3 of 6 states"),
        ("context-tree pump", "Context tree"),
        ("tradeoff pump today.csv", "on the data given"),
        ("signal pump today.csv --start 10 --stop 30", "samples 10 to 29"),
    ],
)
def test_a_plot_gets_its_model_or_run_its_data_and_its_options(cli, pump, args, words):
    cli("plot", *args.split(), "-o", "out.svg")
    assert words in Path("out.svg").read_text("utf-8")


def test_step_shows_the_refs_own_step(cli, pump):
    cli("plot", "step", "pump:3", "-o", "out.svg")
    assert "Step 2, split" in Path("out.svg").read_text("utf-8")


@pytest.mark.parametrize(
    ("args", "words"),
    [
        ("signal pump -o out.png", "needs data"),
        ("steps pump today.csv -o out.png", "shows no data"),
        ("automaton pump --horizon 3 -o out.png", "It takes --state, --max-states"),
        ("automaton pump -o out.bmp", ".png, .svg or .pdf"),
        ("automaton pump --state 999 -o out.png", "no state 999"),
    ],
)
def test_a_bad_plot_writes_nothing(cli, pump, args, words):
    assert words in cli("plot", *args.split(), code=1).err
    assert not list(Path().glob("out.*"))


def test_report_keeps_an_existing_file(cli, pump):
    cli("report", "pump:2", "-o", "audit.html")
    assert "already exists" in cli("report", "pump:3", "-o", "audit.html", code=1).err
    assert "<title>Audit of pump:2 " in Path("audit.html").read_text("utf-8")


def test_ui_refuses_a_missing_store(cli):
    assert "typo.db" in cli("ui", "--store", "typo.db", code=1).err
    assert not Path("typo.db").exists()


@pytest.mark.skipif(sys.platform == "win32", reason="it sends SIGINT")
def test_ui_serves_until_interrupted(pump):
    # A test run in the background inherits an ignored SIGINT.
    code = (
        "import signal, sys; signal.signal(signal.SIGINT, signal.default_int_handler);"
        "from pfsastore.cli.main import main; sys.exit(main(['ui', '--port', '0']))"
    )
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE, text=True) as ui:
        try:
            site = re.search(r"http://127\.0\.0\.1:\d+/", ui.stdout.readline())[0]
            with build_opener(ProxyHandler({})).open(site + "api/search", timeout=60) as response:
                assert json.load(response)["versions"][0]["name"] == "pump"
        finally:
            ui.send_signal(signal.SIGINT)
    assert ui.returncode == 0
