"""`ps.read` beside the usual library, which is told what `ps.read` has to find out."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

import pfsastore as ps
from benchmarks.timing import public_data, seconds, table, timed, warm

STATES = np.array(["idle", "starting", "running", "stopping"])
PEAK = """
import sys, threading, time, psutil, pfsastore as ps
peak, process = [0], psutil.Process()
def watch():
    while True:
        memory = process.memory_info()
        peak[0] = max(peak[0], memory.rss - memory.shared)
        time.sleep(0.02)
threading.Thread(target=watch, daemon=True).start()
start = time.perf_counter()
rows = len(ps.read(sys.argv[1], "value"))
print(rows, time.perf_counter() - start, peak[0])
"""


def frame_of(n):
    rng = np.random.default_rng(0)
    times = np.datetime64("2024-01-01", "ms") + np.arange(n) * 1000
    states = pl.Series(STATES).gather(rng.integers(4, size=n))
    case = rng.integers(n // 15, size=n)
    return pl.DataFrame(
        {"time": times, "case": case, "state": states, "value": rng.normal(size=n).round(6)}
    )


def traces_by_pandas(path):
    events = pd.read_csv(path, usecols=["time", "case", "state"], parse_dates=["time"])
    return events.sort_values("time", kind="stable").groupby("case")["state"].agg(list)


def jobs(folder, n):
    """Each job's name, our way, the peer's name and the peer's way."""
    frame = frame_of(n)
    csv, parquet, text, lines, book = (
        folder / f"x.{e}" for e in ("csv", "parquet", "txt", "log", "xlsx")
    )
    frame.write_csv(csv, datetime_format="%Y-%m-%d %H:%M:%S")
    frame.write_parquet(parquet)
    frame.select("value").write_csv(text, include_header=False)
    traces = frame.group_by("case").agg(pl.col("state").str.join(" "))["state"]
    lines.write_text("\n".join(traces))
    for column in ("value", "state"):
        yield (
            f"CSV, times and {'numbers' if column == 'value' else 'text'}",
            lambda column=column: ps.read(csv, column),
            "pandas",
            lambda column=column: pd.read_csv(csv, usecols=["time", column], parse_dates=["time"]),
        )
    yield (
        "CSV, times and numbers",
        lambda: ps.read(csv, "value"),
        "Polars",
        lambda: pl.read_csv(csv, columns=["time", "value"], try_parse_dates=True),
    )
    yield (
        "CSV of events",
        lambda: ps.read(csv, "state", "case"),
        "pandas",
        lambda: traces_by_pandas(csv),
    )
    yield "one number a line", lambda: ps.read(text), "NumPy", lambda: np.loadtxt(text)
    yield (
        "one trace a line",
        lambda: ps.read(lines),
        "str.split",
        lambda: [line.split() for line in lines.read_text().splitlines()],
    )
    yield (
        "Parquet",
        lambda: ps.read(parquet, "value"),
        "pandas",
        lambda: pd.read_parquet(parquet, columns=["time", "value"]),
    )
    if n <= 10_000:
        frame.to_pandas().to_excel(book, index=False)
        yield (
            "xlsx",
            lambda: ps.read(book, "value"),
            "pandas",
            lambda: pd.read_excel(book, engine="openpyxl"),
        )


def comparisons(folder):
    for n in (10_000, 2_000_000):
        for name, ours, peer, theirs in jobs(folder, n):
            own, other = timed(ours, budget=2)[0], timed(theirs, budget=2)[0]
            yield name, f"{n:,}", seconds(own), peer, seconds(other), f"{other / own:.1f}"


def xes(path):
    """pm4py must find the same traces."""
    import pm4py

    own, log = warm(lambda: ps.read(path))
    other, events = warm(lambda: pm4py.read_xes(str(path), show_progress_bar=False))
    cases = events.groupby("case:concept:name", sort=False)["concept:name"].agg(list)
    assert cases.to_dict() == dict(zip(log.case_ids, map(list, log), strict=True))
    size = f"{len(log):,}", f"{len(log.values):,}"
    return path.name, *size, seconds(own), seconds(other), f"{other / own:.1f}"


def weighted(folder):
    rng, path = np.random.default_rng(0), folder / "paths.csv"
    routes = [" > ".join(rng.choice(STATES, rng.integers(1, 12))) for _ in range(1000)]
    for total in (10**4, 10**9):
        visits = rng.multinomial(total, rng.dirichlet(np.ones(1000)))
        pl.DataFrame({"route": routes, "visits": visits}).write_csv(path)
        took, run = warm(lambda: ps.learn(ps.read(path, split=">", weight="visits")), repeats=1)
        yield f"{total:,}", f"{run.machine.n_states:,}", seconds(took)


def growth(folder):
    """A usual size in each direction, and ten times that."""
    rng, path = np.random.default_rng(0), folder / "grown.csv"

    def events(rows, cases, symbols):
        event = pl.Series(rng.integers(symbols, size=rows)).cast(str) + "e"
        return frame_of(rows).with_columns(case=rng.integers(cases, size=rows), event=event)

    for name, usual, make, options in (
        ("rows", 10**5, frame_of, {"column": "value"}),
        ("columns", 300, lambda n: pl.DataFrame(rng.normal(size=(200, n))), {"column": "*"}),
        ("cases", 10**4, lambda n: events(5 * n, n, 20), {"case": "case"}),
        ("symbols", 900, lambda n: events(10**5, 10**3, n), {"case": "case"}),
    ):
        times = []
        for size in (usual, 10 * usual):
            make(size).write_csv(path)
            times.append(timed(partial(ps.read, path, **options), repeats=3, budget=1)[0])
        yield name, f"{usual:,}", *map(seconds, times), f"{times[1] / times[0]:.1f}"


def streaming(folder):
    piece = frame_of(1_000_000).select("state", "value").write_csv(include_header=False)
    for millions in (10, 100):
        with (path := folder / "large.csv").open("w") as file:
            file.writelines(["state,value\n", *[piece] * millions])
        done = subprocess.run([sys.executable, "-c", PEAK, path], capture_output=True, check=True)
        rows, took, peak = map(float, done.stdout.split())
        yield (
            f"{rows:,.0f}",
            f"{path.stat().st_size / 1e6:,.0f} MB",
            seconds(took),
            f"{peak / 1e6:.0f} MB",
        )


def main():
    with tempfile.TemporaryDirectory() as name:
        header = ("file", "rows", "ps.read", "peer", "peer's time", "times faster")
        table("Reading", header, comparisons(Path(name)))
        if folder := public_data():
            header = ("file", "cases", "events", "ps.read", "pm4py", "times faster")
            table("XES", header, map(xes, sorted(folder.glob("eventlog/*.xes.gz"))))
        header = ("sum of the weights", "states", "time to read and learn")
        table("A thousand weighted paths", header, weighted(Path(name)))
        header = ("more", "usual", "time", "time at ten times that", "ratio")
        table("Growth", header, growth(Path(name)))
        header = ("rows", "file", "time", "peak memory, without mapped pages")
        table("Streaming a large CSV", header, streaming(Path(name)))


if __name__ == "__main__":
    main()
