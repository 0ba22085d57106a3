"""Public data with labels, for tests and benchmarks."""

import csv
import json

import numpy as np

import pfsastore as ps

NAB = ("nyc_taxi", "machine_temperature_system_failure", "ambient_temperature_system_failure")
HOT_SAX = ("ecg0606_1.csv", "TEK16.txt", "dutch_power_demand.txt")


def series(folder):
    """For each series: its values, and the start and stop of each labelled anomaly."""
    found = {}
    windows = json.loads((folder / "anomaly_nab/combined_windows.json").read_text())
    for name in NAB:
        data = ps.read(folder / f"anomaly_nab/{name}.csv", kind="signal")
        inside = (
            np.flatnonzero((data.times >= np.datetime64(a)) & (data.times <= np.datetime64(b)))
            for a, b in windows[f"realKnownCause/{name}.csv"]
        )
        found[name] = np.asarray(data), [(rows[0], rows[-1] + 1) for rows in inside]
    labels = list(csv.DictReader((folder / "anomaly_hotsax/labels.csv").read_text().splitlines()))
    for name in HOT_SAX:
        spans = [(int(row["start"]), int(row["end"])) for row in labels if row["file"] == name]
        found[name.split(".")[0]] = np.loadtxt(folder / "anomaly_hotsax" / name), spans
    return found


def hits(stretches, labels):
    """How many of the labelled spans some stretch overlaps."""
    return sum(any(a < stop and start < b for a, b in stretches) for start, stop in labels)


def hdfs(folder, seed=None):
    """Four fifths of the normal traces, the last fifth, and the abnormal. A seed shuffles."""
    normal = ps.read(folder / "hdfs/hdfs_train", traces=True)
    order = np.arange(len(normal))
    if seed is not None:
        np.random.default_rng(seed).shuffle(order)
    learnt, held = np.split(order, [len(order) * 4 // 5])
    return normal[learnt], normal[held], ps.read(folder / "hdfs/hdfs_test_abnormal", traces=True)


def bearings(folder, load):
    """Pieces of 256 samples at one load, and the fault of each."""
    pieces, faults = [], []
    for fault in ("inner", "ball", "outer"):
        values = np.asarray(ps.read(folder / f"vibration/cwru_{fault}007_load{load}.mat"))
        pieces.append(values[: len(values) // 256 * 256].reshape(-1, 256))
        faults += [fault] * len(pieces[-1])
    return np.concatenate(pieces), np.array(faults)


def cut_short(folder):
    """Four fifths of the help desk's cases, and the others, each cut at a random event."""
    log, rng = ps.read(folder / "eventlog/helpdesk.xes.gz"), np.random.default_rng(0)
    learnt, held = np.split(rng.permutation(len(log)), [len(log) * 4 // 5])
    return log[learnt], [list(case[: rng.integers(1, len(case))]) for case in log[held]]
