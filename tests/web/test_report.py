import base64
import gzip
import json
import re
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from playwright.sync_api import expect

import pfsastore as ps
from tests.store.sizes import long_run
from tests.web import histories


def opened(page, folder, html, fragment=""):
    path = folder / "audit.html"
    path.write_text(html, "utf-8")
    page.goto(path.as_uri() + fragment)
    page.wait_for_selector("#panel h2")


def marked(page, side):
    states = page.locator(f"#panel .{side} .marked")
    return {int(state.get_attribute("data-state")) for state in states.all()}


def panels(html):
    embedded = re.search(r'id="panels" type="application/json">(.*?)</script>', html)[1]
    bundles = json.loads(embedded)["bundles"]
    return [
        panel for text in bundles for panel in json.loads(gzip.decompress(base64.b64decode(text)))
    ]


def test_each_step_shows_its_reason_and_the_states_that_it_touched(page, store, tmp_path):
    opened(page, tmp_path, ps.report(store, "pump"), "#v1")
    versions = store.versions("pump")
    for version in versions[1:]:
        page.keyboard.press("ArrowRight")
        expect(page.locator("#panel h2")).to_contain_text(
            f"{version.ref} from version {version.parent}"
        )
        expect(page.locator("#panel .reason")).to_contain_text(version.reason)
        old, new = (
            set(store.load(f"pump:{n}").machine.state_ids) for n in (version.parent, version.number)
        )
        assert (marked(page, "before"), marked(page, "after")) == (old - new, new - old)
    assert page.url.endswith(f"#v{len(versions)}")
    expect(page.locator("#next")).to_be_disabled()


def test_buttons_slider_list_chart_and_tree_all_move_the_step(page, store, tmp_path):
    opened(page, tmp_path, ps.report(store, "pump@prod"))
    heading, prod = page.locator("#panel h2"), store.version("pump@prod").number
    expect(heading).to_contain_text(f"pump:{prod} ")
    page.click("#previous")
    expect(heading).to_contain_text(f"pump:{prod - 1} ")
    page.locator("#slider").fill("2")
    expect(heading).to_contain_text("pump:3 ")
    page.click("#versions a[href='#v5']")
    expect(heading).to_contain_text("pump:5 ")
    page.locator(".charts svg").first.click(position={"x": 5, "y": 60})
    expect(heading).to_contain_text("pump:1 a root")
    expect(page.locator(".cursor").first).to_have_attribute("transform", "translate(54)")
    page.locator("#tree a").first.click()
    expect(heading).to_contain_text(f"{store.version('pump').ref} ")


def test_it_shows_verification_provenance_and_the_tree(page, store, tmp_path):
    opened(page, tmp_path, ps.report(store, "pump@prod"))
    prod, head = store.version("pump@prod"), store.version("pump")
    expect(page.locator("#verdict")).to_contain_text("Verified")
    for fact in prod.digest, prod.provenance.data_digest, "weekly refit", "max_depth=4", "20,000":
        expect(page.locator("main > .sides")).to_contain_text(fact)
    rows = [f"{head.number}.*head", f"@prod.*left by a rollback to {head.parent}", "rolled back"]
    expect(page.locator("#tree li")).to_contain_text([re.compile(row, re.S) for row in rows])
    assert store.verify("pump", page.locator("footer code").first.inner_text()) == []


def test_markup_stays_text(page, store, tmp_path):
    html = ps.report(store, histories.NAME)
    opened(page, tmp_path, html)
    assert "<img" not in html + "".join(panels(html))
    assert html.count("</script>") == 2
    assert page.title().startswith(f"Audit of {histories.NAME}:")
    expect(page.locator("main > .sides")).to_contain_text(histories.MARKUP)
    for symbol in histories.SYMBOLS:
        expect(page.locator("#panel .after svg")).to_contain_text(f"{symbol}: ")


def test_a_thousand_steps_fit_in_five_megabytes_and_open(page, tmp_path):
    with ps.open(tmp_path / "long.db") as store:
        html = ps.report(store, store.save("long", long_run()))
    assert len(html.encode()) < 5_000_000
    opened(page, tmp_path, html, "#v700")
    expect(page.locator("#panel h2")).to_contain_text("long:700 ")
    expect(page.locator("#panel .after")).to_contain_text("of 701 states")
    expect(page.locator("#versions [aria-current]")).to_be_in_viewport()
    assert page.locator("#versions a").count() >= 1000
    assert page.locator(".drawing").count() == 3  # no other step is in the document


def test_the_versions_that_lead_to_the_ref_come_first(store):
    head, html = store.version("pump"), ps.report(store, "pump", max_steps=3)
    shown = [int(re.search(r"pump:(\d+)", panel)[1]) for panel in panels(html)]
    assert shown == [head.parent - 1, head.parent, head.number]
    assert "Only 3 versions" in html
    assert "Only " not in ps.report(store, "pump")


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE pfsa_transitions SET probability = probability / 2",
        "DELETE FROM pfsa_states WHERE state = 3",
        "DELETE FROM pfsa_classes",
        "DELETE FROM pfsa_events",
        "UPDATE pfsa_versions SET reason = 'a better reason'",
    ],
)
def test_a_damaged_history_gets_a_report_that_says_so(tmp_path, damage):
    with ps.open(tmp_path / "damaged.db") as store:
        store.save("pump", histories.example_2())
        with closing(sqlite3.connect(tmp_path / "damaged.db")) as database, database:
            for (name,) in list(
                database.execute("SELECT name FROM sqlite_master WHERE type = 'trigger'")
            ):
                database.execute(f"DROP TRIGGER {name}")
            database.execute(damage)
        html = ps.report(store, "pump")
        assert len(panels(html)) == store.log_length("pump")
    assert "Verification failed" in html
    assert "Verified." not in html


def test_it_needs_neither_flask_nor_matplotlib(location):

    code = (
        "import sys, pfsastore as ps\n"
        "sys.modules.update(flask=None, werkzeug=None, matplotlib=None);"
        "print('Verified' in ps.report(ps.open(sys.argv[1]), 'even'))\n"
        "try: import pfsastore.web.app\n"
        "except ps.PfsaError as error: print(error)"
    )
    printed = subprocess.check_output([sys.executable, "-c", code, location], text=True)
    assert printed.startswith("True\nThe browser needs the 'ui' extra.")
