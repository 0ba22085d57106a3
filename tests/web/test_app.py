import html
import re
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

import pfsastore as ps
from pfsastore.store.query import listing
from pfsastore.web.app import create_app, server
from tests import sources
from tests.web import histories


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def store(request, location):
    """The pages are tested on each backend."""
    if request.param == "postgresql":
        url = request.getfixturevalue("postgres_server").new_database()
        with ps.open(location, read_only=True) as source, ps.open(url) as target:
            for name in source.names():
                target.absorb(source.dump(name))
        location = url
    with ps.open(location, read_only=True) as opened:
        yield opened


# For what the web browser or Flask does alone, whatever the backend.
one_backend = pytest.mark.parametrize("store", ["sqlite"], indirect=True)


def addresses(name):
    return {
        "search": "all",
        "model": urlencode({"name": name}),
        "verify": urlencode({"name": name}),
        "log": urlencode({"ref": name}),
        "version": urlencode({"ref": name}),
        "machine": urlencode({"ref": name}),
        "events": "page=1",
        "diff": urlencode({"a": f"{name}:1", "b": name}),
        "state": urlencode({"ref": name, "id": 1}),
    }


def path(view, query):
    return f"/{'' if view == 'search' else view}?{query}"


def test_search_step_diff_and_trace(page, site, store):
    prod = store.version("pump@prod")
    page.goto(site)
    expect(page.locator(".results tbody tr")).to_have_count(3)
    page.keyboard.press("/")
    page.keyboard.type("alias = 'prod' and tags.site = 'north'\n")
    expect(page.locator(".results tbody tr")).to_have_count(1)
    page.get_by_role("link", name=prod.ref).click()
    for key, number in ("ArrowLeft", prod.parent), ("ArrowRight", prod.number):
        page.wait_for_load_state()
        page.keyboard.press(key)
        expect(page.locator("h1")).to_contain_text(f"pump:{number}")
    expect(page.locator(".reason")).to_contain_text(prod.reason)

    page.fill("[name=a]", "pump:2")
    page.get_by_role("button", name="Diff").click()
    expect(page.locator("h1")).to_have_text(f"pump:2 → {prod.ref}")
    changes = store.diff("pump:2", prod).states
    expect(page.locator(".state-changes tbody tr")).to_contain_text([c.kind for c in changes])

    state, members = next(iter(store.classes(prod).items()))
    page.click(f".after [data-state='{state}']")
    expect(page.locator("h1")).to_have_text(f"State #{state} of {prod.ref}")
    page.locator("#ancestors").get_by_role("link", name=f"#{members[0]}", exact=True).first.click()
    expect(page.locator("#descendants")).to_contain_text(f"#{state}")


@one_backend
def test_a_click_on_a_chart_opens_that_version(page, site):
    page.goto(f"{site}/version?ref=pump")
    page.locator(".charts svg").first.click(position={"x": 5, "y": 60})
    expect(page.locator("h1")).to_have_text("pump:1")


@one_backend
def test_markup_stays_text_on_every_page(page, site):
    for view, query in addresses(histories.NAME).items():
        assert page.goto(site + path(view, query)).status == 200
        expect(page.locator("main")).to_contain_text(histories.NAME)
        assert page.locator("img").count() == 0
    for symbol in histories.SYMBOLS:
        expect(page.locator(".drawing svg")).to_contain_text(f"{symbol}: ")


@pytest.mark.parametrize(
    ("store", "name"),
    [("sqlite", histories.NAME), ("sqlite", "even"), ("postgresql", "pump")],
    indirect=["store"],
)
def test_every_link_leads_to_a_page_and_every_page_has_its_json(client, name):
    links = set()
    for view, query in addresses(name).items():
        text = client.get(path(view, query)).text
        assert f'href="/api/{view}?' in text
        links |= set(map(html.unescape, re.findall(r'<a [^>]*href="(/[^"]*)"', text)))
    if name == "pump":  # it has hundreds, so one of each that differ only in their numbers
        links = {re.sub(r"\d+", "", link): link for link in sorted(links)}.values()
    assert {link: client.get(link).status_code for link in links} == dict.fromkeys(links, 200)


def test_json_holds_the_stored_values(client, store):
    machine, data = store.load("pump:3").machine, client.get("/api/version?ref=pump:3").json
    assert (data["version"]["digest"], data["next"]) == (store.version("pump:3").digest, 4)
    graph = machine.to_networkx()
    served = {
        (state["id"], t["target"], t["symbol"], t["probability"])
        for state in data["states"]
        for t in state["transitions"]
    }
    assert served == set(graph.edges(keys=True, data="probability"))
    found = client.get("/api/search?q=states < 3").json["versions"]
    assert [version["ref"] for version in found] == [v.ref for v in store.search("states < 3")]


def test_next_goes_towards_the_head_at_a_fork(client, store):
    head = store.version("pump")
    assert client.get(f"/api/version?ref=pump:{head.parent}").json["next"] == head.number
    assert client.get("/api/version?ref=pump").json["next"] is None


@pytest.mark.parametrize(
    ("address", "status", "words"),
    [
        ("/version?ref=pumq", 404, "Did you mean 'pump'?"),
        ("/version?ref=pump:999", 404, "no version 999"),
        ("/version", 400, "No ref was given"),
        ("/version?ref=%00", 400, "NUL"),
        ("/search?q=states <", 400, "filter"),
        ("/search?page=9", 404, "The last is 1"),
        ("/log?ref=pump&page=x", 400, "whole number"),
        ("/state?ref=pump&id=999", 404, "state 999"),
        ("/state?ref=pump&id=" + "9" * 5000, 400, "whole number"),
        ("/diff?a=pump", 400, "No b was given"),
        ("/static/app.py", 404, "no page at this address"),
        ("/models.db", 404, "no page at this address"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_addresses_get_a_reason(client, address, status, words):
    shown, served = client.get(address.replace("/search", "/")), client.get("/api" + address)
    assert (shown.status_code, served.status_code) == (status, status)
    assert words in html.unescape(shown.text)
    assert words in served.json["error"] + served.json["hint"]


def test_empty_pages_say_what_to_do(client, tmp_path):
    assert "No version passes this filter" in client.get("/?q=states > 999").text
    with ps.open(tmp_path / "empty.db") as empty:
        empty.upgrade()
        assert "pfsastore demo" in create_app(empty).test_client().get("/").text


@pytest.mark.parametrize("address", ["/", "/api/search", "/nowhere"])
@one_backend
def test_other_host_names_are_refused(client, address):
    for host in "example.test", "localhost.example.test", "127.0.0.1.example.test:8765":
        response = client.get(address, headers={"Host": host})
        assert response.status_code == 400
        assert "host name is not served" in response.text
        assert "pump:" not in response.text
    assert client.get("/", headers={"Host": "localhost:8765"}).status_code == 200


@one_backend
def test_it_only_reads(client):
    for method in "POST", "PUT", "DELETE":
        assert client.open("/api/version?ref=pump", method=method).status_code == 405


@one_backend
def test_it_listens_on_loopback_and_names_a_port_in_use(store):
    with server(store, 0) as first:
        assert first.socket.getsockname()[0] == "127.0.0.1"
        with pytest.raises(ps.PfsaError, match=f"Port {first.port} cannot be used"):
            server(store, first.port)


def test_pages_read_only_their_own_versions(tmp_path, monkeypatch):
    read, describe = [], listing.describe

    def counting(session, keys):
        read.append(len(keys))
        return describe(session, keys)

    with ps.open(tmp_path / "many.db") as store:
        run = histories.thousand_splits()
        for _ in range(2):
            store.save("long", run)
        monkeypatch.setattr(listing, "describe", counting)
        client = create_app(store).test_client()
        last = client.get("/api/search?all").json["pages"]
        assert client.get(f"/api/search?all&page={last}").json["versions"][-1]["is_head"]
        second = client.get("/api/log?ref=long&page=2").json["versions"]
        assert [2 * len(run) - version["number"] for version in second] == list(range(50, 100))
        for view, query in addresses("long").items():
            read.clear()
            if view not in (
                "verify",
                "machine",
            ):  # the one reads them all, and the other lists none
                assert client.get(path(view, query)).status_code == 200
                assert sum(read) < len(run)


@one_backend
def test_after_back_the_box_holds_the_filter_of_the_rows(page, site):
    page.goto(f"{site}/?q=name = 'even'")
    page.fill("#filter", "name = 'pump'")
    page.check("[name=all]")
    page.keyboard.press("Enter")
    expect(page.locator(".results")).to_contain_text("pump:")
    page.go_back()
    expect(page.locator(".results tbody tr")).to_contain_text(["even:1"])
    expect(page.locator("#filter")).to_have_value("name = 'even'")
    expect(page.locator("[name=all]")).not_to_be_checked()


@pytest.mark.parametrize(
    ("typed", "ref"), [("even", "even:1"), ("EVE", "even:1"), ("pump:3", "pump:3")]
)
def test_a_name_or_a_ref_is_a_search(client, typed, ref):
    assert re.findall(r'href="/version\?ref=(.*?)"', client.get(f"/?q={typed}").text) == [ref]


def test_a_search_by_name_heeds_the_boxes_beside_it(client, store):
    def refs(**query):
        return [v["ref"] for v in client.get("/api/search", query_string=query).json["versions"]]

    assert refs(q="PUMP", all="on") == [version.ref for version in store.versions("pump")]
    then = store.history("pump", action="alias")[0].time.isoformat()
    assert refs(q="pump", at=then) == [store.version("pump@prod").ref]
    assert refs(q="%41") == [store.version(histories.NAME).ref]
    assert refs(q="p_mp") == refs(q="pump:999") == []
    example = re.search(r'name="at"[^>]* placeholder="(.*?)"', client.get("/").text)[1]
    assert refs(q="pump", at=example) == []


def test_a_store_file_that_was_replaced_is_served_anew(page, tmp_path):
    for name in "old", "new":
        with ps.open(tmp_path / name) as store:
            store.save(name, sources.even())
    with ps.open(tmp_path / "old", read_only=True) as store, histories.served(store) as site:
        page.goto(site)
        expect(page.locator(".results")).to_contain_text("old:1")
        (tmp_path / "new").replace(tmp_path / "old")
        page.reload()
        expect(page.locator(".results")).to_contain_text("new:1")


def test_a_version_says_that_it_forks_or_was_rolled_back(page, site, store):
    head, prod = store.version("pump"), store.version("pump@prod")
    page.goto(f"{site}/version?ref=pump:{head.parent}")
    expect(page.locator("main")).not_to_contain_text("was rolled back")
    page.locator(".fork a").first.click()
    expect(page.locator("main")).to_contain_text(f"moved the head from {prod.number} to")


def test_a_lineage_keeps_its_version_and_sets_other_branches_apart(page, site, store):
    head = store.version("pump")
    (made, members), *_ = store.classes(head).items()
    page.goto(f"{site}/state?ref={head.ref}&id={members[0]}")
    expect(page.locator("h1")).to_have_text(f"State #{members[0]} is no longer in {head.ref}")
    expect(page.locator("main")).to_contain_text(
        f"The last version to have it was pump:{head.parent}"
    )
    expect(page.locator("#descendants > div tbody").first.locator("tr")).to_contain_text(
        [f"#{made}"]
    )
    others = [
        link for link in store.trace(head, members[0]).descendants if link.number != head.number
    ]
    assert others
    expect(page.locator("#elsewhere tbody tr")).to_contain_text(["rolled back"] * len(others))


def test_a_tag_in_mid_run_is_in_the_tree(page, own, tmp_path):
    store, site = own
    store.save("pump", histories.example_2())
    store.tag("pump:4", {"checked": "yes"})
    page.goto(f"{site}/model?name=pump")
    expect(page.locator("#tree li").last).to_contain_text(re.compile("1.4.*checked = yes", re.S))
    histories.opened(page, tmp_path, ps.report(store, "pump"))
    expect(page.locator("#tree li").last).to_contain_text(re.compile("1.4.*checked = yes", re.S))


def test_archived_and_purged_models_lead_to_who_did_it(page, own):
    store, site = own
    for name in "shelved", "gone":
        store.save(name, sources.even())
        store.archive(name)
    store.purge("gone", confirm="gone")
    page.goto(f"{site}/?q=states < 5")
    page.get_by_role("link", name="Show their 1 version").click()
    page.get_by_role("link", name="Version tree").click()
    expect(page.locator(".notice")).to_contain_text("operator archived the model")
    for address, link in (
        ("?q=gone", "gone"),
        ("version?ref=gone:1", "History of"),
        ("events", "gone"),
    ):
        page.goto(f"{site}/{address}")
        page.get_by_role("link", name=link).first.click()
        expect(page.locator(".notice")).to_contain_text("operator purged 1 version")
    page.locator("main").get_by_role("link", name="Verify").click()
    expect(page.locator("#verdict")).to_contain_text("Verified")


@one_backend
def test_at_390_pixels_no_page_is_wider_and_no_main_column_is_crushed(page, site):
    page.set_viewport_size({"width": 390, "height": 800})
    for view, query in addresses("pump").items():
        page.goto(site + path(view, query))
        assert page.evaluate("document.documentElement.scrollWidth") <= 390, view
        widths = page.locator("td.main:visible").evaluate_all(
            "all => all.map(td => td.offsetWidth)"
        )
        assert min(widths, default=390) > 300, view
