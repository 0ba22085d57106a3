from marionette_driver import By, Wait
from marionette_driver.errors import NoSuchElementException, StaleElementException

import pfsastore as ps
from tests.web import histories


def find(firefox, selector):
    return firefox.find_element(By.CSS_SELECTOR, selector)


def expect(firefox, selector, words):
    passing = NoSuchElementException, StaleElementException
    Wait(firefox, 20, ignored_exceptions=passing).until(
        lambda _: words in find(firefox, selector).text, message=f"{selector} lacks {words!r}"
    )


def test_the_report_steps_and_goes_back(firefox, store, tmp_path):
    (tmp_path / "audit.html").write_text(ps.report(store, "pump@prod"), "utf-8")
    firefox.navigate((tmp_path / "audit.html").as_uri())
    expect(firefox, "#panel h2", store.version("pump@prod").ref)
    find(firefox, "#versions a[href='#v3']").click()
    expect(firefox, "#panel h2", "pump:3 ")
    find(firefox, "#next").click()
    expect(firefox, "#panel .reason", store.version("pump:4").reason)
    assert find(firefox, "#panel .after svg .marked").rect["width"] > 20
    for ref in "pump:3 ", store.version("pump@prod").ref:
        firefox.go_back()
        expect(firefox, "#panel h2", ref)


def test_after_back_the_box_holds_the_filter_of_the_rows(firefox, store):
    with histories.served(store) as site:
        firefox.navigate(f"{site}/?q=even")
        find(firefox, "#filter").clear()
        find(firefox, "#filter").send_keys("pump")
        find(firefox, "form button").click()
        expect(firefox, ".results", "pump:")
        firefox.go_back()
        expect(firefox, ".results", "even:1")
        assert find(firefox, "#filter").get_property("value") == "even"
