"""The pages of graph searches, lineage, promotions, reverts, banks and whole machines."""

from functools import cache

import numpy as np
import pytest
from playwright.sync_api import expect

import pfsastore as ps
from tests import sources
from tests.web import histories


def test_every_example_of_a_search_runs(page, site):
    page.goto(site)
    links = page.locator(".examples a").evaluate_all("all => all.map(link => link.href)")
    assert any("emits" in link for link in links)
    assert [page.request.get(link).status for link in links] == [200] * len(links)
    page.goto(f"{site}/?q=name = 'even' and not emits('0', '1', '0')")
    expect(page.locator(".results tbody tr")).to_contain_text(["even:1"])


def test_a_search_can_look_at_the_past(page, site, store):
    page.goto(f"{site}/?q=name = 'pump'")
    page.fill("[name=at]", store.history("pump", action="alias")[0].time.isoformat())
    page.keyboard.press("Enter")
    expect(page.locator(".results tbody tr")).to_contain_text([store.version("pump@prod").ref])


def test_every_model_of_format_1_shows_and_partial_versions_say_so(page, tmp_path):
    with histories.format_1(tmp_path) as store, histories.served(store) as site:
        for name in store.names():
            assert page.request.get(f"{site}/version", params={"ref": name}).ok, name
        partial = next(version for version in store.versions("causal") if version.partial)
        page.goto(f"{site}/version?ref={partial.ref}")
        expect(page.locator(".caution")).to_have_text(partial.caution)
        histories.opened(page, tmp_path, ps.report(store, "causal"), f"#v{partial.number}")
        expect(page.locator("#panel .caution")).to_have_text(partial.caution)


def test_a_version_lists_its_data_and_what_derives_from_it(page, own, tmp_path):
    store, site = own
    for seed, name in enumerate(["monday.txt", "tuesday.txt"]):
        (tmp_path / name).write_text(" ".join(map(str, sources.even().sample(2000, seed))))
    store.save("pump", ps.learn(ps.read(tmp_path / "monday.txt"), "fixed", depth=2))
    head = store.update("pump", ps.read(tmp_path / "tuesday.txt"))
    store.save("small", ps.reduce(store.load(head), max_states=2))
    page.goto(f"{site}/version?ref=pump")
    expect(page.locator(".pieces tbody tr")).to_contain_text(["tuesday.txt", "monday.txt"])
    page.locator("#derived").get_by_role("link", name="small:").click()
    expect(page.locator(".pieces tbody tr")).to_have_count(2)
    page.get_by_role("link", name=head.ref).click()
    expect(page.locator("h1")).to_contain_text(head.ref)
    assert "{" not in page.locator("main").inner_text()


def test_a_promotion_shows_its_evidence(page, own):
    store, site = own
    data, held_out = (sources.even().sample(5000, seed) for seed in (0, 1))
    store.alias(store.save("pump", ps.learn(data, "fixed", depth=0)), "prod")
    store.save("pump", ps.learn(data, "fixed", depth=3))
    promotion = store.promote("pump", "prod", data=held_out)
    page.goto(f"{site}/model?name=pump")
    page.locator("#aliases summary").click()
    for figure in promotion.gain, *promotion.interval:
        expect(page.locator("#aliases .evidence")).to_contain_text(f"{figure:.4g}")
    store.unalias("pump", "prod")
    page.reload()
    expect(page.locator("#aliases tbody tr").first).to_contain_text("removed @prod")


def test_the_costliest_merge_leads_to_its_step_and_a_revert_to_what_it_undid(page, own):
    store, site = own
    run = histories.example_2()
    store.save("pump", run)
    rates = np.diff([machine.entropy_rate for machine in run])
    worst = f"pump:{rates.argmax() + 2}"
    page.goto(f"{site}/version?ref=pump")
    expect(page.locator("#costliest a").first).to_have_text(worst)
    store.revert(worst)
    page.goto(f"{site}/version?ref=pump")
    page.locator("#panel .notice a").first.click()
    expect(page.locator("h1")).to_contain_text(worst)


def test_a_bank_shows_which_channel_follows_which(page, own, tmp_path):
    store, site = own
    valve, noise, other = np.random.default_rng(0).normal(size=(3, 800))
    signal = np.column_stack([valve, np.roll(valve, 5) + 0.1 * noise, other])
    np.savetxt(tmp_path / "a.csv", signal, delimiter=",", header="valve,flow,other", comments="")
    store.save("plant", ps.learn(ps.read(tmp_path / "a.csv", column="*"), "fixed", depth=0))
    page.goto(f"{site}/version?ref=plant")
    expect(page.locator("#bank .arrow title")).to_contain_text(["valve → flow"])
    expect(page.locator("#bank .arrow text")).to_have_text(["5 samples later"])
    page.locator("#bank summary").first.click()
    page.locator("#bank .members a").first.click()
    expect(page.locator(".map:visible .state").first).to_be_visible()


def test_the_whole_machine_pans_zooms_and_hides_rare_transitions(page, own):
    store, site = own
    machine = sources.random_machine(np.random.default_rng(0), 20, 3)
    store.save("m", machine)
    page.goto(f"{site}/machine?ref=m")
    shown = []
    for level in "0", page.locator("#detail").get_attribute("max"):
        page.locator("#detail").fill(level)
        shown.append(page.locator(".map:visible .arrow text").count())
    assert shown[0] < shown[1] == np.count_nonzero(machine.morph)
    state = page.locator(".map:visible .state rect").first
    before = state.bounding_box()
    page.mouse.move(before["x"] + 5, before["y"] + 5)
    page.mouse.down()
    page.mouse.move(before["x"] + 55, before["y"] + 5, steps=2)
    page.mouse.up()
    assert state.bounding_box()["x"] == pytest.approx(before["x"] + 50, abs=1)
    page.get_by_label("Zoom in").click()
    assert state.bounding_box()["width"] == pytest.approx(1.5 * before["width"], rel=0.02)
    page.get_by_role("button", name="Fit").click()
    assert state.bounding_box() == pytest.approx(before, abs=1)


def test_a_lineage_has_the_labels_of_the_versions_that_it_names(tmp_path):
    with histories.format_1(tmp_path) as store:
        for name in store.names():
            labels = cache(lambda n: store.load(f"{name}:{n}").machine.label)  # noqa: B023
            for link in store.trace(name, store.load(name).machine.state_ids[-1]).ancestors:
                assert link.after_label == labels(link.number)(link.after), name
