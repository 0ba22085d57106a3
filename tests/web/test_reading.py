"""Whether a person can read the pages: states told apart, and text as it was typed."""

import numpy as np
import pytest
from playwright.sync_api import expect

import pfsastore as ps

ACTIVITIES = [
    f"Emergency department {what} of the patient, {shift} shift"
    for what in ("registration", "triage", "blood test")
    for shift in ("day", "night")
]


def test_long_activities_and_their_states_are_told_apart(page, own):
    store, site = own
    rng = np.random.default_rng(0)
    cases = [[ACTIVITIES[2 * k + rng.integers(2)] for k in range(3)] for _ in range(300)]
    run = ps.learn(cases, "fixed", depth=2, traces=True)
    store.save("log", ps.reduce(run.model, max_states=4))
    page.goto(f"{site}/version?ref=log")
    arrows = page.locator(".after .arrow text").all_text_contents()
    assert len({text.rsplit(":", 1)[0] for text in arrows}) == len(ACTIVITIES) + 1
    boxes = page.locator(".after [data-state] title").all_text_contents()
    assert len({text.split(": ")[1] for text in boxes}) == 4
    assert any("triage" in text for text in boxes)
    page.locator(".after summary").click()
    expect(page.locator(".after dd")).to_have_text(sorted(ACTIVITIES))


def test_the_states_of_sepsis_are_told_apart(page, own, public_data):
    store, site = own
    log = ps.read(public_data / "eventlog/sepsis.csv", case="Case ID", column="Activity")
    store.save("sepsis", ps.learn(log, "causal").machine)
    page.goto(f"{site}/version?ref=sepsis")
    labels = page.locator(".states .named code").all_text_contents()
    assert len(set(labels)) == len(labels) > 20
    assert not [label for label in labels if label.endswith("…")]


def test_a_long_list_opens(page, own):
    store, site = own
    store.save("wide", ps.Machine(range(40), [[0] * 40], [[1 / 40] * 40]))
    page.goto(f"{site}/version?ref=wide")
    expect(page.locator(".states .chip:visible")).to_have_count(5)
    page.get_by_text("35 more").click()
    expect(page.locator(".states .chip:visible")).to_have_count(40)


@pytest.mark.parametrize("symbol", ["می\u200cشود", "受付\u3000開始", "👩\u200d🔧"])
def test_a_diff_shows_symbols_labels_and_small_probabilities_as_they_are(page, own, symbol):
    store, site = own
    for name, rare in ("אחד", 0.000005), ("שני", 0.00004):
        store.save(name, ps.Machine(["a", symbol], [[0, 0]], [[1 - rare, rare]], labels=["idle"]))
    page.goto(f"{site}/diff?a=אחד&b=שני")
    assert "\\u" not in page.locator("main").text_content()
    row = page.locator(".transition-changes tr", has_text=symbol)
    expect(row.locator("td")).to_contain_text([symbol, "#0 idle", "5e-06", "#0 idle", "4e-05"])
    first, second = (link.bounding_box()["x"] for link in page.locator("h1 a").all())
    assert first < second


def test_a_note_keeps_its_lines(page, own):
    store, site = own
    store.save("m", ps.Machine("a", [[0]], [[1]]), note="one\ntwo\x1b")
    page.goto(f"{site}/version?ref=m")
    assert page.locator(".note").inner_text() == "one\ntwo\\x1b"


def test_the_symbols_of_a_signal_are_explained(page, own, tmp_path):
    store, site = own
    rng = np.random.default_rng(0)
    running = rng.random(600) < 0.3
    signal = np.where(running[:, None], [60, 12], [10, 20]) + rng.normal(0, 0.001, (600, 2))
    np.savetxt(tmp_path / "a.csv", signal, delimiter=",", header="flow,level", comments="")
    mixture = ps.GmmWindows(2, 1, normalize=False)
    for name, data, symbolizer, cells in (
        ("plant", ps.read(tmp_path / "a.csv", column="*"), mixture, "flow level 0 10 20 1 60 12"),
        ("flow", signal[:, 0], ps.Edges([35.5]), "From Below 0 -∞ 35.5 1 35.5 ∞"),
    ):
        store.save(name, ps.learn(data, "fixed", depth=1, symbolizer=symbolizer))
        page.goto(f"{site}/version?ref={name}")
        expect(page.locator(".symbols :is(th, td)")).to_have_text(["Symbol", *cells.split()])
