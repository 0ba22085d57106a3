import re
import shutil
import sqlite3
from contextlib import closing
from functools import cache
from unittest.mock import patch

import pytest
from playwright.sync_api import expect

import pfsastore as ps
from pfsastore.store.db import schema
from pfsastore.web.app import create_app
from tests import sources
from tests.web import histories

LAST_COUNT = """UPDATE pfsa_transitions SET count = count + 1 WHERE (last_step, source, code) = (
    SELECT last_step, source, code FROM pfsa_transitions ORDER BY first_step DESC LIMIT 1)"""


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    """One name with rows in every table: a bare machine, a signal with a bank, and a short run."""
    path = tmp_path_factory.mktemp("sound") / "sound.db"
    with ps.open(path) as store:
        store.save("m", sources.even())
        store.save("m", ps.learn(sources.logistic_signal(300), "fixed", depth=1))
        run = ps.learn(sources.even().sample(3000), "dmarkov", max_depth=3, max_states=3)
        store.alias(store.save("m", run, tags={"site": "north"}, note="first"), "prod")
    return path


def damaged(source, folder, statement):
    path = shutil.copy(source, folder / "damaged.db")
    with closing(sqlite3.connect(path)) as database, database:
        triggers = database.execute("SELECT name FROM sqlite_master WHERE type = 'trigger'")
        for (name,) in triggers.fetchall():
            database.execute(f"DROP TRIGGER {name}")
        assert database.execute(statement).rowcount
    return ps.open(path, read_only=True)


def last_row(table):
    key = ", ".join(column.name for column in table.primary_key)
    order = ", ".join(f"{column.name} DESC" for column in table.primary_key)
    return f"({key}) = (SELECT {key} FROM {table.name} ORDER BY {order} LIMIT 1)"


def deletion(table):
    return f"DELETE FROM {table.name} WHERE {last_row(table)}"


def edit(table, column, value):
    return f"UPDATE {table.name} SET {column} = {value} WHERE {last_row(table)}"


# A measure is an index, whose absence is no damage.
RECORDS = [table for table in schema.metadata.sorted_tables if table not in schema.MEASURES]
STATEMENTS = [
    *map(deletion, RECORDS),
    *(edit(table, table.c.keys()[-1], "'garbled'") for table in schema.metadata.sorted_tables),
    *(
        edit(table, column.name, "'garbled'")
        for table in (schema.versions, schema.events)
        for column in table.columns
    ),
    edit(schema.runs, "details", "'[]'"),
    edit(schema.versions, "distance", "1e999"),
    edit(schema.tags, "value", "x'ff00'"),
    edit(schema.notes, "note", "x'ff00'"),
    edit(schema.events, "author", "CAST(x'ff' AS TEXT)"),
]


def assert_a_verdict_and_every_sound_version(store, client, statement, last):
    with patch.object(store, "salvage", cache(store.salvage)):  # one verification for both pages
        bad = {number for problem in store.salvage("m").problems for number in problem.versions}
        pages = ps.report(store, "m"), client.get("/verify?name=m").text
    nameless = "DELETE FROM pfsa_models" in statement  # then no version can be checked
    expected = [] if nameless else [n for n in range(1, last + 1) if n not in bad]
    for html in pages:
        assert "Verification failed" in html
        drawn = [panel for panel in histories.panels(html) if "<svg" in panel]
        assert [int(re.search(r"m:(\d+)", panel)[1]) for panel in drawn] == expected


def named(statement):
    return statement.split(" WHERE")[0]


@pytest.fixture(scope="module")
def last(sound):
    with ps.open(sound, read_only=True) as store:
        return store.version("m").number


@pytest.mark.parametrize("statement", dict.fromkeys(STATEMENTS), ids=named)
def test_any_damage_gets_a_verdict_and_every_sound_version_is_drawn(
    sound, last, tmp_path, statement
):
    with damaged(sound, tmp_path, statement) as store:
        client = create_app(store).test_client()
        assert_a_verdict_and_every_sound_version(store, client, statement, last)
        for address in "/", "/model?name=m", "/version?ref=m", "/events":
            assert "The terminal that runs" not in client.get(address).text, address


def test_on_postgresql_too(sound, last, postgres_url):
    import psycopg

    edits = {
        schema.transitions: ("count", "count + 1"),
        schema.versions: ("facts", "'{'"),
        schema.events: ("time", "'garbled'"),
    }
    cases = [(table, deletion(table)) for table in RECORDS]
    cases += [(table, edit(table, *change)) for table, change in edits.items()]
    with ps.open(postgres_url) as store, ps.open(sound, read_only=True) as source:
        store.absorb(source.dump("m"))
        client = create_app(store).test_client()
        with psycopg.connect(postgres_url, autocommit=True) as database:
            database.execute("SET session_replication_role = replica")  # no triggers or keys
            for table, statement in cases:
                database.execute(f"CREATE TEMPORARY TABLE kept AS TABLE {table.name}")
                assert database.execute(statement).rowcount
                assert_a_verdict_and_every_sound_version(store, client, statement, last)
                database.execute(f"DELETE FROM {table.name}")
                database.execute(f"INSERT INTO {table.name} TABLE kept; DROP TABLE kept")
        assert store.verify("m") == []


@pytest.fixture(scope="module")
def pump(tmp_path_factory):
    with ps.open(path := tmp_path_factory.mktemp("pump") / "sound.db") as store:
        return path, store.save("pump", histories.example_2())


@pytest.mark.parametrize(
    "statement",
    [
        LAST_COUNT,
        "DELETE FROM pfsa_versions WHERE number = (SELECT head FROM pfsa_models)",
        "UPDATE pfsa_versions SET op = 'mrege' WHERE number = (SELECT head FROM pfsa_models)",
        "UPDATE pfsa_versions SET facts = '{' WHERE number = (SELECT head FROM pfsa_models)",
    ],
    ids=["count", "row", "op", "facts"],
)
def test_a_bad_head_is_marked_and_the_rest_is_drawn(page, pump, tmp_path, statement):
    path, head = pump
    store = damaged(path, tmp_path, statement)
    with store, histories.served(store) as site:
        for address in "report?ref=pump", "verify?name=pump":
            response = page.goto(f"{site}/{address}#v1")
            assert response.status == 200
            drawn = ["<svg" in panel for panel in histories.panels(response.text())]
            assert drawn == [True] * (head.number - 1) + [False]
            page.locator("#verdict").get_by_role("link", name=head.ref).first.click()
            expect(page.locator("#panel h2")).to_contain_text(head.ref)
            expect(page.locator("#panel")).to_contain_text("is damaged")
            expect(page.locator("#versions .bad")).to_have_count(1)
            page.keyboard.press("ArrowLeft")
            expect(page.locator("#panel .after svg")).to_be_visible()
        assert "<svg" in page.request.get(f"{site}/version?ref=pump:{head.parent}").text()
