"""Anomalies beside STUMPY's matrix profile, planted faults, HDFS logs and bearings.

Labelled series: both tools see only the whole unlabelled series, and return as many stretches as
it has labels. A label is found if a stretch overlaps it. pfsastore runs with its defaults, and its
time covers learning. STUMPY has no default window, so it gets several, and its discords may not
overlap. Its time is that of one profile. Neither time includes compiling.
"""

import numpy as np

import pfsastore as ps
from benchmarks import timing
from tests import labelled, planted

WINDOWS = (24, 48, 100, 200, 336, 672)
TIMED_WINDOW = 200


def ours(values, k):
    return [(a.start, a.stop) for a in ps.learn(values).model.anomalies(values, top=k)]


def discords(values, k, window):
    import stumpy

    profile = np.nan_to_num(stumpy.stump(values, window)[:, 0].astype(float), posinf=-1)
    found = []
    for _ in range(k):
        start = int(profile.argmax())
        found.append((start, start + window))
        profile[max(0, start - window + 1) : start + window] = -1
    return found


def labelled_rows(folder):
    totals = 0
    for name, (values, labels) in labelled.series(folder).items():
        k = len(labels)
        ours(values, k)
        discords(values[:1000], 1, TIMED_WINDOW)
        own_time, own = timing.timed(lambda v=values, k=k: ours(v, k))
        peer = {
            w: timing.timed(lambda v=values, k=k, w=w: discords(v, k, w), repeats=1)
            for w in WINDOWS
        }
        found = [labelled.hits(stretches, labels) for _, stretches in peer.values()]
        counts = [k, labelled.hits(own, labels), sum(b - a for a, b in own), *found, max(found)]
        times = [own_time, peer[TIMED_WINDOW][0]]
        totals = totals + np.array([*counts, *times])
        yield [name, *counts, *map(timing.seconds, times)]
    yield ["all", *totals[:-2].astype(int), *map(timing.seconds, totals[-2:])]


def planted_rows(n=20_000, length=400, trials=10):
    for name, signal in planted.SIGNALS.items():
        alarms, watched, same = 0, *np.zeros((2, len(planted.FAULTS)), int)
        for seed in range(trials):
            model, fresh = ps.learn(signal(n, 2 * seed)).model, signal(n, 2 * seed + 1)
            alarms += len(model.anomalies(fresh))
            start = 1000 + seed * (n - 2000) // trials
            for i, fault in enumerate(planted.FAULTS):
                faulty = planted.planted(fresh, fault, start, start + length, seed)
                for tally, judge in ((watched, model), (same, ps.learn(faulty).model)):
                    found = [(a.start, a.stop) for a in judge.anomalies(faulty)]
                    tally[i] += labelled.hits(found, [(start, start + length)])
        yield [name, alarms / trials, *(f"{a}, {b}" for a, b in zip(watched, same, strict=True))]


def log_rows(folder):
    for seed in (None, *range(5)):
        learnt, normal, abnormal = labelled.hdfs(folder, seed)
        model = ps.learn(learnt).model
        shares = [f"{len(model.anomalies(log)) / len(log):.2%}" for log in (abnormal, normal)]
        yield ["in file order" if seed is None else f"shuffled, seed {seed}", *shares]


def bearing_rows(folder):
    learnt, tested = labelled.bearings(folder, 0), labelled.bearings(folder, 1)
    chain = ps.PfsaClassifier("fixed", depth=4, symbolizer=ps.Quantile(6))
    for name, classifier in (("defaults", ps.PfsaClassifier()), ("depth 4, six cells", chain)):
        classifier.fit(*learnt)
        states = ", ".join(str(model.machine.n_states) for model in classifier.models_.values())
        yield [name, states, len(tested[1]), f"{classifier.score(*tested):.2%}"]


def main():
    timing.table(
        "Planted faults flagged in 10 trials: learnt on clean data, learnt on the faulty data",
        ["signal", "false alarms in 20,000 samples", *planted.FAULTS],
        planted_rows(),
    )
    folder = timing.public_data()
    if folder is None:
        return
    peers = [*(f"STUMPY {w}" for w in WINDOWS), "STUMPY's best", "our time", "STUMPY's time"]
    header = ["series", "labels", "pfsastore", "samples listed", *peers]
    timing.table("Labelled anomalies found", header, labelled_rows(folder))
    timing.table("HDFS traces flagged", ["split", "abnormal", "normal"], log_rows(folder))
    header = ["classifier", "states", "pieces", "right"]
    timing.table("Bearings, learnt at load 0 and tested at load 1", header, bearing_rows(folder))


if __name__ == "__main__":
    main()
