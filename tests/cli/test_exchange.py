import json
from pathlib import Path

import pytest

import pfsastore as ps
from tests import sources


@pytest.fixture
def run(cli):
    learnt = ps.learn(sources.example1().sample(3000), "dmarkov", max_depth=3, max_states=2)
    with ps.open("pfsastore.db") as store:
        store.save("pump", learnt, tags={"site": "north"})
        store.alias("pump:2", "prod")
        store.rollback("pump:3")
    return learnt


@pytest.mark.parametrize("name", ["x.json", "x.graphml", "x.csv"])
def test_a_version_moves_to_another_store(cli, run, name):
    cli("export", "pump@prod", "-o", name)
    assert "--name" in cli("import", name, "--store", "other.db", code=1).err
    assert cli("import", name, "--name", "b", "--store", "other.db", "--json").json["ref"] == "b:1"
    with ps.open("other.db") as other:
        assert other.load("b") == run.model_at(1)


def test_a_history_comes_back_with_its_digests_and_events(cli, run):
    cli("export", "pump", "--history", "-o", "x.json")
    assert f"{len(run)} new versions" in cli("import", "x.json", "--store", "other.db").out
    assert "0 new versions" in cli("import", "x.json", "--store", "other.db").out
    with ps.open("pfsastore.db") as store, ps.open("other.db") as other:
        assert other.dump("pump") == store.dump("pump")
        assert other.load("pump@prod").digest == store.load("pump:2").digest
        assert not other.verify()


def test_an_edited_history_is_refused(cli, run):
    cli("export", "pump", "--history", "-o", "x.json")
    Path("x.json").write_text(Path("x.json").read_text().replace("dmarkov", "tree"))
    cli("import", "x.json", "--store", "other.db", code=1)
    assert not Path("other.db").exists()


def test_export_overwrites_only_when_asked(cli, run):
    Path("x.json").write_text("mine")
    assert "--overwrite" in cli("export", "pump", "-o", "x.json", code=1).err
    assert Path("x.json").read_text() == "mine"
    cli("export", "pump", "-o", "x.json", "--overwrite")
    assert json.loads(Path("x.json").read_text())["model"]["exported_from"]["ref"] == "pump:3"


def test_a_backup_holds_the_whole_store(cli, run):
    assert f"1 name, adding {len(run)} versions" in cli("backup", "other.db").out
    assert [one["events"] for one in cli("backup", "other.db", "--json").json] == [0]
    assert cli("checkpoint").out == cli("checkpoint", "--store", "other.db").out


def test_a_matrix_of_counts_is_imported(cli):
    Path("counts.csv").write_text(",dry,wet\ndry,50,10\nwet,12,30\n")
    assert "weather:1: 2 states" in cli("import", "counts.csv", "--name", "weather").out
