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
from pfsastore.cli.commands.viewing import KINDS
from tests import sources
from tests.web import histories

WITH_DATA = {"signal", "shapes", "durations", "forecast", "accuracy", "anomalies", "distinctness"}


@pytest.fixture
def pump(cli):
    with ps.open("pfsastore.db") as store:
        store.save("pump", histories.example_2())
    np.savetxt("today.csv", sources.logistic_signal(2000))


@pytest.mark.parametrize("kind", KINDS)
def test_each_plot_is_written(cli, pump, kind):
    if kind == "distinctness":
        cli("learn", "today.csv", "--name", "pump", "--window", "4", "-k", "2", "-m", "tree")
    cli("plot", kind, "pump", *["today.csv"] * (kind in WITH_DATA), "-o", "out.svg")
    assert "<svg" in Path("out.svg").read_text("utf-8")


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
