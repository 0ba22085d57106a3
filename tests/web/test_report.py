import re
import subprocess
import sys

from playwright.sync_api import expect

import pfsastore as ps
from tests.web import histories
from tests.web.histories import opened, panels


def marked(page, side):
    states = page.locator(f"#panel .{side} .marked")
    return {int(state.get_attribute("data-state")) for state in states.all()}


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
    assert html.count("</script>") == html.count("<script") == 3
    assert page.title().startswith(f"Audit of {histories.NAME}:")
    expect(page.locator("main > .sides")).to_contain_text(histories.MARKUP)
    for symbol in histories.SYMBOLS:
        expect(page.locator("#panel .after svg")).to_contain_text(f"{symbol}: ")


def test_a_thousand_steps_fit_in_five_megabytes_and_open(page, tmp_path):
    with ps.open(tmp_path / "long.db") as store:
        html = ps.report(store, store.save("long", histories.thousand_splits()))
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


def test_an_address_shows_its_own_version_or_none(page, store, tmp_path):
    head = store.version("pump")
    opened(page, tmp_path, ps.report(store, "pump", max_steps=3), "#v2")
    expect(page.locator("#panel")).to_have_text(re.compile("^Version 2 is not in this report"))
    assert page.locator("#versions [aria-current]").count() == 0
    page.locator("#versions a").last.click()
    expect(page.locator("#panel h2")).to_contain_text(head.ref)


def test_back_and_forward_move_the_panel(page, store, tmp_path):
    opened(page, tmp_path, ps.report(store, "pump@prod"))
    heading, prod = page.locator("#panel h2"), store.version("pump@prod")
    page.click("#versions a[href='#v3']")
    page.get_by_role("link", name="Events").click()
    page.click("#next")
    expect(heading).to_contain_text("pump:4 ")
    for move, number in ("back", 3), ("back", 3), ("back", prod.number), ("forward", 3):
        getattr(page, f"go_{move}")()
        expect(heading).to_contain_text(f"pump:{number} ")


def test_stepping_shows_forks_and_rollbacks(page, store, tmp_path):
    head, prod = store.version("pump"), store.version("pump@prod")
    opened(page, tmp_path, ps.report(store, "pump"), f"#v{head.parent}")
    expect(page.locator("#panel .fork a")).to_have_text([str(head.parent + 1), str(head.number)])
    expect(page.locator("#panel")).not_to_contain_text("was rolled back")
    page.locator("#panel .fork a").first.click()
    expect(page.locator("#panel")).to_contain_text(f"moved the head from {prod.number} to")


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
