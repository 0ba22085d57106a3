"""Histories to look at, and ways to open them."""

import base64
import gzip
import json
import re
import threading
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import pfsastore as ps
from pfsastore.web.app import server
from tests import sources
from tests.store.sizes import long_run

MARKUP = "</script><img src=x onerror=alert(1)>\"'&amp;{{7*7}}"
NAME = "<img src=x>'/../\"?&#%41"
SYMBOLS = ["<img src=x>", "</svg>\"'&", "$\\frac$"]

thousand_splits = cache(long_run)


@cache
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


def format_1(folder):
    """The store of every kind of model that the first release wrote, upgraded."""
    packed = Path(__file__).parents[1] / "store/formats/every_kind/0001.store.sqlite.gz"
    (folder / "old.db").write_bytes(gzip.decompress(packed.read_bytes()))
    store = ps.open(folder / "old.db")
    store.upgrade()
    return store


@contextmanager
def served(store):
    with server(store, 0) as listening:
        thread = threading.Thread(target=listening.serve_forever, args=[0.02])
        thread.start()
        try:
            yield f"http://127.0.0.1:{listening.port}"
        finally:
            listening.shutdown()
            thread.join()


def opened(page, folder, html, fragment=""):
    path = folder / "audit.html"
    path.write_text(html, "utf-8")
    page.goto("about:blank")
    page.goto(path.as_uri() + fragment)
    page.wait_for_selector("#panel h2")


def panels(html):
    embedded = re.search(r'id="panels" type="application/json">(.*?)</script>', html)
    bundles = json.loads(embedded[1])["bundles"] if embedded else []
    return [
        panel for text in bundles for panel in json.loads(gzip.decompress(base64.b64decode(text)))
    ]
