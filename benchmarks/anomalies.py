"""Anomalies on public benchmarks and on generated signals, and the detector's speed.

Every figure uses the default settings. UCR: the model is learnt from each series' training part,
and a hit is a top stretch whose peak lies within 100 samples of the label. STUMPY gets a window of
100 and the whole series. Neither time includes compiling.

The tables that do not depend on time, and 300 channels, come with the argument `all`.
"""

import sys

import numpy as np

import pfsastore as ps
from benchmarks import timing
from tests import labelled, planted

STUMPY_WINDOW = 100


def ucr_rows(folder):
    import stumpy

    series = list(labelled.ucr(folder))
    for one in series[::10]:
        labelled.ucr_hit(*one)
    own, hits = timing.timed(lambda: [labelled.ucr_hit(*one) for one in series], repeats=1)
    whole = [np.concatenate(one[:2]) for one in series]
    stumpy.stump(whole[0][:1000], STUMPY_WINDOW)
    peer = timing.timed(lambda: [stumpy.stump(x, STUMPY_WINDOW) for x in whole], repeats=1)[0]
    yield [
        len(hits),
        f"{np.mean(hits):.1%}",
        *map(timing.seconds, (own, peer)),
        f"{peer / own:.1f}",
    ]


def public_rows(folder):
    f1, false_alarms, healthy = labelled.skab(folder)
    yield ["SKAB: F1", f"{f1:.3f}"]
    yield ["SKAB: normal rows flagged", f"{false_alarms:.1%}"]
    yield ["SKAB: the healthy run flagged", f"{healthy:.1%}"]
    yield ["NAB: standard profile", f"{labelled.nab(folder):.1f}"]
    learnt, running = labelled.cut_short(folder)
    flagged = ps.learn(learnt).model.anomalies(running, running=True)
    yield ["Help desk: running cases flagged", f"{len(flagged) / len(running):.1%}"]
    for seed in (None, *range(3)):
        learnt, normal, abnormal = labelled.hdfs(folder, seed)
        model = ps.learn(learnt).model
        shares = [f"{len(model.anomalies(log)) / len(log):.2%}" for log in (abnormal, normal)]
        split = "in file order" if seed is None else f"shuffled, seed {seed}"
        yield [f"HDFS {split}: abnormal and normal flagged", ", ".join(shares)]


def healthy_rows(lengths, n=10_000, trials=3):
    for name, signal in (planted.HEALTHY | planted.SIGNALS).items():
        rates = []
        for length in lengths:
            pieces = (np.split(signal(length + n, seed), [length]) for seed in range(trials))
            scores = (ps.learn(a, "tree").model.anomaly_scores(b) for a, b in pieces)
            rates.append(f"{np.mean([len(one.opened) for one in scores]):.1f}")
        yield [name, *rates]


def coupling_rows(trials=10):
    for lag in (0, 5):
        found = 0
        for seed in range(trials):
            learnt, data = np.split(planted.coupled(7000, seed, lag=lag), [5000])
            data[1000:1400, 1] = planted.autoregressive(400, 1000 + seed)
            worst = ps.learn(learnt, "tree").model.anomalies(data, top=1)[0]
            found += worst.score > 1 and 1000 <= worst.peak < 1400 and worst.channel == "1"
        yield [lag, f"{found} of {trials}"]


def speed_rows(widths):
    signal = planted.autoregressive(1_000_000, 0)
    for bank, name in ((False, "one machine"), (True, "a bank")):
        seconds, run = timing.warm(lambda bank=bank: ps.learn(signal, bank=bank))
        yield [f"Learn a million samples, {name}", timing.seconds(seconds)]
        feed, values = run.model.monitor().feed, signal[:10_000].tolist()
        seconds = timing.warm(lambda f=feed, v=values: list(map(f, v)))[0] / len(values)
        yield [f"One value through the monitor, {name}", timing.seconds(seconds)]
    table = planted.coupled(3000, 0)
    feed = ps.learn(table).model.monitor().feed
    seconds = timing.warm(lambda: list(map(feed, table)))[0] / len(table)
    yield ["One row of eight channels through the monitor, a bank", timing.seconds(seconds)]
    for channels in widths:
        table = planted.coupled(5000, 0, extra=channels - 2)
        seconds = timing.timed(lambda table=table: ps.learn(table), repeats=1)[0]
        yield [f"Learn 5,000 rows of {channels} channels", timing.seconds(seconds)]


def accuracy(folder):
    lengths = 700, 10_000
    header = ["signal", *(f"learnt from {length:,}" for length in lengths)]
    timing.table("Alarms opened in 10,000 healthy samples", header, healthy_rows(lengths))
    timing.table("A broken coupling among eight channels", ["lag", "found"], coupling_rows())
    if folder is not None:
        timing.table("Public benchmarks", ["measure", "result"], public_rows(folder))


def main():
    everything, folder = "all" in sys.argv[1:], timing.public_data()
    widths = (10, 100, 30, 300) if everything else (10, 100)
    timing.table("The detector's speed", ["work", "time"], speed_rows(widths))
    if everything:
        accuracy(folder)
    if folder is not None:
        header = ["series", "ranked first", "our time", "STUMPY's time", "times faster"]
        timing.table("The UCR anomaly archive", header, ucr_rows(folder))


if __name__ == "__main__":
    main()
