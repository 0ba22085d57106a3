import numpy as np
import pytest

from pfsastore.text import isolated, printable, probability, shortened, visible


@pytest.mark.parametrize("text", ["می\u200cشود", "受付\u3000開始", "👩\u200d🔧", "a\xa0b", "שלום"])
def test_text_stays_as_typed(text):
    assert printable(text) == visible(text) == text


def test_control_characters_and_blanks_are_spelt_out():
    shown = [visible(text) for text in (" ", "", "\u200c", "a\n\x00\x9b\u202e\ud800")]
    assert shown == ["' '", "''", r"'\u200c'", r"a\n\x00\x9b\u202e\ud800"]


def test_right_to_left_words_are_isolated_and_nothing_else():
    assert isolated("אב גד:3 -> b:5") == "\u2068אב גד\u2069:3 -> b:5"


@pytest.mark.parametrize("seed", range(40))
def test_shortened_symbols_fit_and_stay_distinct(seed):
    rng = np.random.default_rng(seed)
    words = ["emergency ", "x" * 30, "lab_", "受付", "👩\u200d🔧", "(1)", "…", "1"]
    symbols = [1, *{"".join(rng.choice(words, rng.integers(1, 9))) for _ in range(60)}]
    width = int(rng.integers(8, 30))
    short = shortened(symbols, width)
    assert len(set(short)) == len(symbols)
    assert max(map(len, short)) <= width


def test_shortened_symbols_keep_the_words_that_differ():
    places = ["Emergency department", "Intensive care unit"]
    acts = ["laboratory test for lactic acid", "laboratory test for leucocytes"]
    short = shortened([f"{place} {act}" for place in places for act in acts], 26)
    assert short == [
        "Emergency…for lactic acid",
        "Emergency…for leucocytes",
        "Intensive…for lactic acid",
        "Intensive…for leucocytes",
    ]


def test_a_probability_reads_as_0_or_1_only_if_it_is():
    shown = [probability(p, 2) for p in (1, 0.99999, 0.998, 0.99, 0.5, 0.0123, 1e-7, 0)]
    assert shown == ["1.00", "0.99999", "0.998", "0.99", "0.50", "0.012", "1e-07", "0.00"]
