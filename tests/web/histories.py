"""Histories to look at."""

import pfsastore as ps
from tests import sources

MARKUP = "</script><img src=x onerror=alert(1)>\"'&amp;{{7*7}}"
NAME = "<img src=x>'/../\"?&#%41"
SYMBOLS = ["<img src=x>", "</svg>\"'&", "$\\frac$"]


def example_2():
    signal = sources.logistic_signal(20_000)
    return ps.learn(signal, "dmarkov", symbolizer=ps.Edges([0.7, 0.77]), max_depth=4, eta=0.01)


def pump(store):
    """Splits and merges; then back to the last split, and one merge on a new branch."""
    merged = store.save("pump", example_2(), tags={"site": "north"}, note="weekly refit")
    store.alias(merged, "prod")
    finest = store.rollback(max(store.log(merged), key=lambda version: version.n_states)).head
    model = store.load(finest)
    store.save("pump", ps.merge(model, "01", "11"))


def marked_up_run():
    data = [SYMBOLS[code] for code in sources.example1().sample(5000)]
    return ps.learn(data, "dmarkov", max_depth=2, eta=0.05)


def marked_up(store):
    store.alias(store.save(NAME, marked_up_run(), tags={"<img>": MARKUP}, note=MARKUP), "<img>")
