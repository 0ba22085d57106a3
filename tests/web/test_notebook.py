import html

import pytest

from tests.web import histories


@pytest.mark.parametrize(
    ("value", "words"),
    [
        (lambda store, name: store.load(name).machine, f"{histories.SYMBOLS[1]}: "),
        (lambda store, name: store.load(name), f"{histories.NAME}:"),
        (lambda store, name: store.load_run(name), "Entropy rate (bits per symbol)"),
        (lambda store, name: store.log(name), histories.MARKUP),
        (lambda store, name: store.search("states > 999"), "0 versions"),
        (lambda store, name: store.diff(f"{name}:1", name), "States that changed"),
    ],
)
def test_values_show_as_html_in_which_markup_is_text(store, value, words):
    cell = value(store, histories.NAME)._repr_html_()
    assert words in html.unescape(cell)
    assert "<img" not in cell
    assert "<script" not in cell
