import re
import shutil
import sqlite3
from contextlib import closing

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


def statements():
    """In every table, the last row deleted and garbled; of versions and events, each column."""
    for table in schema.metadata.sorted_tables:
        key = [column.name for column in table.primary_key]
        order = ", ".join(f"{name} DESC" for name in key)
        named = ", ".join(key)
        last = f"({named}) = (SELECT {named} FROM {table.name} ORDER BY {order} LIMIT 1)"
        if table not in schema.MEASURES:  # an index, whose absence is no damage
            yield f"DELETE FROM {table.name} WHERE {last}"
        columns = [column.name for column in table.columns]
        for name in columns if table in (schema.versions, schema.events) else columns[-1:]:
            yield f"UPDATE {table.name} SET {name} = 'garbled' WHERE {last}"


@pytest.mark.parametrize("statement", list(statements()), ids=lambda text: text.split(" WHERE")[0])
def test_any_damage_gets_a_verdict_and_every_sound_version_is_drawn(sound, tmp_path, statement):
    with ps.open(sound, read_only=True) as store:
        last = store.version("m").number
    with damaged(sound, tmp_path, statement) as store:
        html, bad = ps.report(store, "m"), {n for one in store.verify("m") for n in one.versions}
        client = create_app(store).test_client()
        assert "Verification failed" in html
        assert "Verification failed" in client.get("/verify?name=m").text
        drawn = [panel for panel in histories.panels(html) if "<svg" in panel]
        numbers = [int(re.search(r"m:(\d+)", panel)[1]) for panel in drawn]
        nameless = "DELETE FROM pfsa_models" in statement
        assert numbers == [n for n in range(1, last + 1) if n not in bad and not nameless]
        for address in "/", "/model?name=m", "/version?ref=m", "/events":
            assert "The terminal that runs" not in client.get(address).text, address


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
def test_a_bad_head_is_marked_and_the_rest_is_drawn(page, tmp_path, statement):
    with ps.open(tmp_path / "sound.db") as store:
        head = store.save("pump", histories.example_2())
    with damaged(tmp_path / "sound.db", tmp_path, statement) as store:
        html = ps.report(store, "pump")
        assert sum("<svg" in panel for panel in histories.panels(html)) == head.number - 1
        histories.opened(page, tmp_path, html, "#v1")
        page.locator("#verdict").get_by_role("link", name=head.ref).first.click()
        expect(page.locator("#panel")).to_contain_text(re.compile(f"{head.ref}.*is damaged", re.S))
        expect(page.locator("#versions .bad")).to_have_count(1)
        page.click("#previous")
        expect(page.locator("#panel .after svg")).to_be_visible()
        with histories.served(store) as site:
            assert page.goto(f"{site}/verify?name=pump").status == 200
            expect(page.locator("#verdict")).to_contain_text(head.ref)
            page.goto(f"{site}/version?ref=pump:{head.parent}")
            expect(page.locator(".after svg")).to_be_visible()
