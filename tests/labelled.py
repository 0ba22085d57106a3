"""Public data with labels, for tests and benchmarks."""

import csv
import json

import numpy as np
import pandas as pd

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


def ucr(folder):
    """Each series' training part, its other part, and the anomaly's start and stop in that."""
    with np.load(folder / "anomaly_ucr/series.npz") as archive:
        for name, values in archive.items():
            n, start, stop = map(int, name.split("_")[-3:])
            yield values[:n].astype(float), values[n:].astype(float), start - n, stop - n


def ucr_hit(learnt, watched, start, stop):
    return start - 100 <= ps.learn(learnt).model.anomalies(watched, top=1)[0].peak <= stop + 100


def skab(folder):
    """F1, the share of normal rows flagged, and the share of the healthy run that is."""
    flags, labels = [], []
    for path in sorted((folder / "anomaly_skab").iterdir()):
        table = pd.read_csv(path, sep=";")
        n, values = 400 if "anomaly" in table else 2000, table.iloc[:, 1:9].to_numpy()
        flagged = ps.learn(values[:n]).model.anomaly_scores(values[n:]).flagged
        if "anomaly" in table:
            flags, labels = [*flags, *flagged], [*labels, *table["anomaly"][n:].gt(0)]
        else:
            healthy = flagged.mean()
    flags, labels = np.array(flags), np.array(labels)
    return 2 * (flags & labels).sum() / (flags.sum() + labels.sum()), flags[~labels].mean(), healthy


def nab(folder):
    """The standard profile's score of the alarms that open after the probationary period."""
    labels = json.loads((folder / "anomaly_nab/combined_windows.json").read_text())
    labels = {name.split("/")[1]: windows for name, windows in labels.items()}
    total = n_windows = 0
    for path in sorted((folder / "anomaly_nab").rglob("*.csv*")):
        table = pd.read_csv(path, parse_dates=["timestamp"])
        values, n = table["value"].to_numpy(float), min(750, int(0.15 * len(table)))
        windows = [
            np.flatnonzero(table["timestamp"].between(*window))[[0, -1]] - n
            for window in labels[path.name.removesuffix(".gz")]
        ]
        total += nab_score(ps.learn(values[:n]).model.monitor().feed(values[n:]).opened, windows)
        n_windows += len(windows)
    return 100 * (total + n_windows) / (2 * n_windows)


def nab_score(alarms, windows):
    """Lavin and Ahmad (2015): up to 1 for a window's first alarm, -1 for none, -0.11 if false."""

    def sigmoid(position):
        return 2 / (1 + np.exp(5 * position)) - 1 if position <= 3 else -1

    score = 0
    for first, last in windows:
        early = [(last + 1 - at) / (last + 1 - first) for at in alarms if first <= at <= last]
        score += sigmoid(-early[0]) / sigmoid(-1) if early else -1
    for at in alarms:
        if not any(first <= at <= last for first, last in windows):
            late = [(at - last) / (last - first) for first, last in windows if last < at]
            score += 0.11 * (sigmoid(late[-1]) if late else -1)
    return score
