"""The stored format is what docs/schema.md says, and stores of every format stay readable."""

import hashlib
import json
import re
import shutil
from pathlib import Path

import pytest

import pfsastore as ps
from pfsastore.lineage.step import OPS
from pfsastore.store.db import schema
from tests.store.fixture import FOLDER, contents
from tests.store.plain_sql import sql

PAGE = (Path(__file__).parents[2] / "docs" / "schema.md").read_text(encoding="utf-8")
DOCUMENTED = {
    table: columns.replace("*", "").split(", ")
    for table, columns in re.findall(r"^\| `(pfsa_\w+)` \| (.*) \|$", PAGE, re.MULTILINE)
}


@pytest.fixture
def current(tmp_path):
    path = shutil.copy(max(FOLDER.glob("*.sqlite")), tmp_path / "current.db")
    with ps.open(path) as store:
        store.upgrade()
    return str(path)


@pytest.mark.parametrize("kept", sorted(FOLDER.glob("*.sqlite")), ids=lambda path: path.stem)
def test_a_store_of_each_format_opens_whole(kept, store, tmp_path):
    held = json.loads(kept.with_suffix(".json").read_text())
    assert {version["op"] for version in held["versions"].values()} == set(OPS)
    with ps.open(shutil.copy(kept, tmp_path / "kept.db")) as old:
        old.upgrade()
        for name in held["checkpoint"]:
            old.copy(name, store)
        for each in old, store:
            assert each.verify(expect=held["checkpoint"]) == []
            assert contents(each) == held["versions"]


def test_the_documented_tables_are_the_declared_ones():
    assert schema.metadata.tables.keys() == DOCUMENTED.keys()
    for name, table in schema.metadata.tables.items():
        assert set(DOCUMENTED[name]) == set(table.c.keys())
        hashed = schema.names(table)
        assert hashed == tuple(column for column in DOCUMENTED[name] if column in hashed)


def test_the_recipes(current, store, url):
    with ps.open(current) as kept:
        kept.copy("pump", store)
    labelled, shares, in_use, line = (
        sql(url, q) for q in re.findall(r"(?s)```sql\n(.*?)```", PAGE)
    )
    machine, prod = store.load("pump:3").machine, store.version("pump@prod")
    assert labelled == [
        (
            machine.stored_labels[q],
            str(symbol),
            machine.stored_labels[machine.delta[q, s]],
            machine.morph[q, s],
        )
        for q in range(machine.n_states)
        for s, symbol in enumerate(machine.alphabet)
        if machine.delta[q, s] >= 0
    ]
    assert [float(share) for _, share in shares] == pytest.approx(machine.stationary)
    assert in_use == [("pump", prod.number, prod.n_states)]
    assert line == [(version.number,) for version in store.log("pump", newest_first=True)]


def test_the_digests_follow_from_the_documentation_alone(current):
    def sha(*values):
        return hashlib.sha256(json.dumps(values, separators=(",", ":")).encode()).hexdigest()

    def rows(table, where):
        hashed = [
            c
            for c in DOCUMENTED[f"pfsa_{table}"]
            if c not in ("id", "model_id", "run_id", "digest")
        ]
        return sql(
            current, f"SELECT {', '.join(hashed)} FROM pfsa_{table} WHERE {where} ORDER BY 1, 2, 3"
        )

    def born(run, step):
        new = [
            rows(table, f"run_id = {run} AND first_step = {step}")
            for table in ("states", "transitions")
        ]
        return [*new, rows("classes", f"run_id = {run} AND step = {step}")]

    for model, name, checkpoint in sql(current, "SELECT id, name, digest FROM pfsa_models"):
        digests, previous = {None: None}, ""
        versions = "SELECT number, parent, run_id, step, digest FROM pfsa_versions"
        for number, parent, run, step, stored in sql(
            current, f"{versions} WHERE model_id = {model} ORDER BY 1"
        ):
            (header,) = rows("runs", f"id = {run}")
            copy = None if header[2] is None else born(run, 0)
            bank = sql(current, f"SELECT place, digest FROM pfsa_banks WHERE run_id = {run}")
            banks = [sorted(bank)] if bank else []
            of_run = sha("run", name, header, rows("symbols", f"run_id = {run}"), copy, *banks)
            (row,) = rows("versions", f"run_id = {run} AND step = {step}")
            digests[number] = sha("version", digests[parent], of_run, row, born(run, step))
            assert digests[number] == stored
        for event in rows("events", f"model_id = {model}"):
            previous = sha("event", previous, name, event)
        assert previous == checkpoint
    for digest, document in sql(current, "SELECT digest, document FROM pfsa_layers"):
        assert hashlib.sha256(document.encode()).hexdigest() == digest
