from pathlib import Path

import pytest

import pfsastore as ps
from pfsastore.cli.options.reading import Reading
from tests import sources


@pytest.fixture
def days(cli):
    for seed, day in enumerate(["mon", "tue", "wed"]):
        rows = "".join(f"0.5,{'xy'[code]}\n" for code in sources.lag3().sample(1000, seed))
        Path(f"{day}.csv").write_text("load,mode\n" + rows)
    cli("learn", "mon.csv", "-c", "mode", "--name", "m", "-m", "fixed", "--depth", 3, "--seed", 7)


def test_the_data_is_listed_found_and_reproduced_without_its_options(cli, days):
    cli("update", "m", "tue.csv", "-c", "mode")
    cli("reduce", "m", "--max-states", 2)
    assert all(day in cli("show", "m").out for day in ("mon.csv", "tue.csv"))
    for files in ["mon.csv"], ["tue.csv"], ["mon.csv", "tue.csv"]:
        cli("check-data", "m", *files)
        cli("check-data", "m", *files, "-c", "mode")
    cli("check-data", "m", "mon.csv", "wed.csv", code=1)
    assert [v["name"] for v in cli("trained-on", "mon.csv", "--json").json] == ["m"]
    assert "No model" in cli("trained-on", "wed.csv").err
    assert "is reproduced" in cli("reproduce", "m", "tue.csv", "mon.csv").out
    assert cli("reproduce", "m", "tue.csv", "mon.csv", "-c", "mode", "--json").json["ok"]
    assert "tue.csv" in cli("reproduce", "m", "mon.csv", code=1).out
    assert len(cli("reproduce", "m", "--json", code=1).json["missing"]) == 2
    like = cli("learn", "wed.csv", "-c", "mode", "--name", "n", "--like", "m", "--json").json
    assert like["provenance"]["seed"] == 7


def test_promote_is_a_gate(cli, days):
    cli("reduce", "m", "--max-states", 1)
    cli("alias", "m", "prod")
    held_out = "--data", "wed.csv", "-c", "mode"
    assert (
        "trained on" in cli("promote", "m:1", "prod", "--data", "mon.csv", "-c", "mode", code=1).err
    )
    row = cli("compare", "m@prod", "m:1", *held_out, "--json").json[1]
    assert cli("promote", "m:1", "prod", *held_out, "--json").json["interval"] == row["interval"]
    assert "still means m:1" in cli("promote", "m", "prod", *held_out, code=1).out


def test_no_command_drops_an_update_that_came_between(cli, days, store, monkeypatch):
    read = Reading.read

    def overtaken(*arguments):
        store.update("m", ps.read("wed.csv", "mode"))
        return read(*arguments)

    monkeypatch.setattr(Reading, "read", overtaken)
    cli("update", "m", "tue.csv", "-c", "mode")
    data = "--data", "mon.csv", "-c", "mode"
    assert "--branch" in cli("reduce", "m", "--max-states", 1, *data, code=1).err
    cli("merge", "m", 0, 1, *data, code=1)
    sources = [piece.source for piece in store.load("m").provenance.data]
    assert sources == ["mon.csv", "wed.csv", "tue.csv", "wed.csv", "wed.csv"]
    cli("merge", "m", 0, 1, *data, "--branch")
    assert len(store.load("m").provenance.data) == 5
