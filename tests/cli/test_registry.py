import shlex
import sqlite3
from contextlib import closing
from pathlib import Path

import pfsastore as ps


def test_rollback_names_the_aliases_that_it_leaves(cli, pump, store):
    cli("alias", "pump", "prod")
    assert f"pump@prod still means pump:{len(pump)}" in cli("rollback", "pump:2").out
    assert store.version("pump").number == 2
    assert "already" in cli("rollback", "pump:2").out
    cli("unalias", "pump", "prod")
    assert store.search("alias = 'prod'") == []


def test_at_reads_a_ref_as_it_was(cli, pump, store):
    cli("alias", "pump:2", "prod")
    then = cli("history", "pump", "--json").json[-1]["time"]
    cli("alias", "pump:3", "prod")
    assert cli("show", "pump@prod", "--at", then, "--json").json["number"] == 2
    assert cli("rollback", "pump@prod", "--at", then, "--json").json["head"]["number"] == 2


def test_tags_and_notes_are_set_removed_and_logged(cli, pump, store, monkeypatch):
    monkeypatch.setenv("PFSASTORE_AUTHOR", "nightly")
    cli("tag", "pump:2", "a=1", "b=")
    assert cli(*shlex.split("tag pump:2 c=3 --remove a")).out == "pump:2 has b=, c=3.\n"
    cli("note", "pump:2", "it's fine")
    assert store.version("pump:2").note == "it's fine"
    cli("note", "pump:2", "")
    assert store.version("pump:2").note is None
    assert cli("history").out.count("nightly") == 4


def test_an_archived_model_is_hidden_until_restored(cli, pump):
    cli("archive", "pump")
    assert cli("list", "--json").json == []
    assert "archived" in cli("list", "--archived").out
    cli("restore", "pump")
    assert len(cli("list", "--json").json) == 1


def test_purging_a_model_that_had_an_alias_needs_force(cli, pump, store):
    cli("alias", "pump", "prod")
    assert "--force" in cli("purge", "pump", "--confirm", "pump", code=1).err
    assert f"{len(pump)} versions" in cli(*shlex.split("purge pump --confirm pump --force")).out
    assert store.names() == []


def test_copy_keeps_digests_and_can_be_repeated(cli, pump, store):
    assert f"{len(pump)} versions" in cli("copy", "pump", "other.db").out
    assert "already" in cli("copy", "pump", "other.db").out
    with ps.open("other.db") as other:
        assert other.checkpoint() == store.checkpoint()


def test_upgrade_creates_a_store_and_then_leaves_it(cli):
    assert cli("upgrade", "--json").json["before"] is None
    assert "already" in cli("upgrade").out


def test_verify_fails_on_an_edited_row(cli, pump):
    assert cli("verify", "--json").json == []
    with closing(sqlite3.connect("pfsastore.db")) as database, database:
        database.execute("UPDATE pfsa_versions SET reason = 'edited' WHERE number = 3")
    assert cli("verify", "pump", code=1).out.startswith("pump:3")


def test_a_checkpoint_shows_a_rewritten_history(cli, pump, store):
    Path("kept.json").write_text(cli("checkpoint").out)
    digest = store.version("pump").digest
    with ps.open("forged.db") as forged:
        forged.save("pump", pump[0])
    for kept in ["--checkpoint", "kept.json"], ["--expect", digest]:
        assert "No problem" in cli("verify", *kept).out
        assert cli("verify", *kept, "--store", "forged.db", "--json", code=1).json


def test_check_data_knows_the_values_in_any_format(cli, pump):
    text = Path("pump.txt").read_text()
    Path("same.csv").write_text("\n".join(["symbol", *text]))
    Path("other.txt").write_text(text[1:])
    assert cli("check-data", "pump", "same.csv", "--json").json["same"]
    assert "is not" in cli("check-data", "pump", "other.txt", code=1).out
