import io
import json
import sys
import time
from pathlib import Path
from subprocess import PIPE, Popen

import numpy as np
import pytest

import pfsastore as ps
from tests import planted


def write(name, values):
    times = np.datetime64("2026-01-01T00:00:00") + 60 * np.arange(len(values))
    rows = (f"{time},{value:.5f}\n" for time, value in zip(times, values, strict=True))
    Path(name).write_text("time,flow\n" + "".join(rows))


def learn_waves(store):
    run = ps.learn(planted.wave(5000, 0), "fixed", depth=2)
    store.save("pump", run)
    store.save("loud", ps.learn(planted.wave(5000, 0) * 3, like=run))
    store.save("other", ps.learn(planted.wave(5000, 0) * 3, "fixed"))
    write("calm.csv", planted.wave(1000, 1))
    write("loud.csv", planted.wave(1000, 1) * 3)
    write("frozen.csv", planted.planted(planted.wave(1000, 1), "frozen", 60, 120))


@pytest.fixture
def pump(cli, prepared):
    prepared(learn_waves)
    return cli


def test_anomalies_gives_times_and_the_version_that_raised_them(pump):
    (found,) = pump("anomalies", "pump", "frozen.csv", "--only", "stuck", "--json").json
    with ps.open("pfsastore.db") as store:
        model = store.load("pump")
    assert (found["start"], found["stop"], found["kind"]) == (60, 120, "stuck")
    assert (found["ref"], found["digest"]) == (model.ref, model.digest)
    assert found["start_time"].startswith("2026-01-01T01:00")
    assert sum(step["times"] for step in found["transitions"]) == 60
    shown = pump("anomalies", "pump", "frozen.csv", "--explain").out
    assert "2026-01-01 01:00:00" in shown
    assert "for 60 samples" in shown
    assert "first at" in shown


def test_normal_data_prints_nothing_unless_asked_for_its_worst(pump):
    result = pump("anomalies", "pump", "calm.csv")
    assert (result.out, "flags nothing" in result.err) == ("", True)
    assert len(pump("anomalies", "pump", "calm.csv", "--top", 2).out.splitlines()) == 3


def test_drift_takes_files_or_a_size(pump):
    calm, loud = pump("drift", "pump", "calm.csv", "loud.csv", "--json").json
    assert calm["states"] < 0.1 < 0.3 < loud["states"]
    assert len(pump("drift", "pump", "calm.csv", "--size", 250).out.splitlines()) == 5


def test_classify_names_a_model_for_each_file(pump):
    found = pump("classify", "calm.csv", "loud.csv", "-m", "pump", "-m", "loud", "--json").json
    assert [row["likeliest"] for row in found] == ["pump", "loud"]
    assert pump("classify", "loud.csv", "-m", "pump", "-m", "loud").out.split()[5] == "loud"
    assert "differ" in pump("classify", "calm.csv", "-m", "pump", "-m", "other", code=1).err


def test_unusual_needs_no_store(cli):
    cases = {f"T{i}": ["open", *["work"] * (1 + i % 3), "close"] for i in range(40)}
    cases["NA"] = ["open", "work", "close", "work", "close"]
    rows = (f"{case},{event}\n" for case, events in cases.items() for event in events)
    Path("log.csv").write_text("ticket,activity\n" + "".join(rows))
    command = "unusual", "log.csv", "--case", "ticket", "--folds", 2
    worst = cli(*command, "--json").json[0]
    assert (worst["case"], worst["event"], worst["flagged"]) == ("NA", "work", True)
    assert "1 of 41 cases" in cli(*command, "--top", 3).err
    assert not Path("pfsastore.db").exists()


def alarms(result):
    return [(line["event"], line["sample"]) for line in map(json.loads, result.out.splitlines())]


def test_monitor_resumes_a_file_that_has_grown(pump):
    values = planted.planted(planted.wave(1000, 1), "frozen", 600, 700)
    found = []
    for n in (650, 650, 1000):
        write("log.csv", values[:n])
        found.append(alarms(pump("monitor", "pump", "log.csv", "--state", "s", "--only", "stuck")))
    assert found == [[("open", 616)], [], [("close", 763)]]
    assert "another model" in pump("monitor", "loud", "log.csv", "--state", "s", code=1).err
    assert "no monitor's" in pump("monitor", "pump", "log.csv", "--state", "calm.csv", code=1).err


def test_monitor_answers_a_pipe_at_once_and_survives_a_kill(pump, monkeypatch):
    command = [sys.executable, "-m", "pfsastore", "monitor", "pump", "--state", "s"]
    with Popen(command, stdin=PIPE, stdout=PIPE, text=True) as process:
        print("time,flow\n12:00,0.1\n12:01,50", file=process.stdin, flush=True)
        line = json.loads(process.stdout.readline())
        while not Path("s").exists() and process.poll() is None:
            time.sleep(0.01)
        process.kill()
    assert (line["sample"], line["detail"][:21]) == (1, "The signal reaches 50")
    rest = "".join(f"{value}\n" for value in planted.wave(200, 1)) + "oops\n"
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(rest.encode())))
    result = pump("monitor", "pump", "--state", "s", code=1)
    assert [event for event, _ in alarms(result)] == ["close"]
    assert "'oops' is not a sample" in result.err


def test_running_cases_have_next_events_and_no_alarm(cli, store):
    store.save("tickets", ps.learn([["open", "work", "close"]] * 200, traces=True))
    Path("open.csv").write_text("id,step\nA,open\nB,open\nB,work\n")
    reading = "open.csv", "--case", "id", "--column", "step", "--json"
    found = cli("next-events", "tickets", *reading).json
    assert [(one["case"], one["event"], round(one["remaining"])) for one in found] == [
        ("A", "work", 2),
        ("B", "close", 1),
    ]
    assert cli("anomalies", "tickets", *reading, "--running").json == []
    assert not cli("unusual", "--model", "tickets", *reading, "--running").json[0]["flagged"]
