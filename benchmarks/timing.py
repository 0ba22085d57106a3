"""What all benchmarks share."""

import os
import statistics
import time
from pathlib import Path


def timed(work, repeats=5, budget=3.0, clock=time.perf_counter):
    """The median seconds of `work()` and its last result. It repeats while the budget lasts."""
    times = []
    while len(times) < repeats and sum(times) < budget:
        start = clock()
        result = work()
        times.append(clock() - start)
    return statistics.median(times), result


def warm(work, **options):
    """`timed`, after one call that loads the kernels."""
    work()
    return timed(work, **options)


def seconds(value):
    if value >= 1:
        return f"{value:.3g} s"
    return f"{value * 1e3:.3g} ms" if value >= 1e-3 else f"{value * 1e6:.3g} µs"


def table(title, header, rows):
    """Print a Markdown table, each row as soon as it is measured."""
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def public_data():
    """The folder of public data files, or None, in which case those rows are left out."""
    folder = os.environ.get("PFSASTORE_TEST_DATA")
    return Path(folder) if folder else None
