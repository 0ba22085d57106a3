"""The size and speed of a long history's report, and of the browser over 100,000 versions."""

import shutil
import tempfile
import tracemalloc
from pathlib import Path

import numpy as np

import pfsastore as ps
from benchmarks.timing import seconds, table, timed
from pfsastore.web.app import create_app
from tests import sources
from tests.store.sizes import long_run


def opening(path):
    """Seconds until Chromium shows the first step, and its longest task meanwhile."""
    from tests.web.browsers import chromium

    watch = """window.longest = 0;
        new PerformanceObserver((tasks) => {
            for (const task of tasks.getEntries()) longest = Math.max(longest, task.duration);
        }).observe({type: "longtask", buffered: true});"""
    with chromium() as browser:
        page = browser.new_page()
        page.add_init_script(watch)
        took, _ = timed(lambda: (page.goto(path.as_uri()), page.wait_for_selector("#panel svg")))
        longest = page.evaluate("longest") / 1000
    return seconds(took), seconds(longest) if longest else "under 50 ms"


def report_rows(folder, runs):
    for name, run in runs.items():
        with ps.open(folder / "reports.db") as store:
            version = store.save(name, run)
            took, page = timed(lambda: ps.report(store, version), repeats=1)  # noqa: B023
        path = folder / "report.html"
        path.write_text(page, "utf-8")
        opened = opening(path) if shutil.which("chromium") else ("no Chromium", "")
        yield name, f"{len(run):,}", f"{path.stat().st_size / 1e6:.2f} MB", seconds(took), *opened


def page_rows(store):
    client, last = create_app(store).test_client(), -(-store.count(all_versions=True) // 50)
    pages = {
        "search, first page": "/?all",
        "search, last page": f"/?all&page={last}",
        "search with a filter": "/?q=op = 'split' and states > 1000",
        "version tree": "/model?name=pump",
        "log": "/log?ref=pump",
        "version of 1,024 states": "/version?ref=pump",
        "its whole machine": "/machine?ref=pump",
        "diff of 500 steps": "/diff?a=pump~500&b=pump",
        "lineage of a state": f"/state?ref=pump&id={store.load('pump').machine.state_ids[-1]}",
    }
    for name, url in pages.items():
        took, response = timed(lambda url=url: client.get(url))
        assert response.status_code == 200, response.text
        tracemalloc.start()
        client.get(url)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        yield name, seconds(took), f"{len(response.data) / 1e3:.0f} kB", f"{peak / 1e6:.1f} MB"


def main():
    splits = long_run()
    names = np.array(["register", "triage", "blood test", "antibiotics", "admission", "release"])
    data = names[sources.chain(np.random.default_rng(0).dirichlet([1] * 6, 36)).sample(300_000)]
    wordy = ps.learn(data, "dmarkov", max_depth=5, min_gain=0, split_states=5000)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        table(
            "The audit report",
            ["history", "steps", "size", "to write", "to open", "longest task"],
            report_rows(folder, {"splits of 2 symbols": splits, "splits of 6 long symbols": wordy}),
        )
        with ps.open(folder / "many.db") as store:
            for _ in range(-(-100_000 // len(splits))):
                store.save("pump", splits)
            table(
                f"The browser over {store.count(all_versions=True):,} versions of one name",
                ["page", "time", "size", "peak memory"],
                page_rows(store),
            )


if __name__ == "__main__":
    main()
