"""Mixtures of windows, classification, and forecasts of values.

`python -m benchmarks.signals` times learning from an ECG (`speed`) and from many `channels`. The
tables of `accuracy` on ECGs, `classification` and `values` take some minutes, and run when named.
`classification` adds MiniRocket if aeon is installed. `speed peer` adds scikit-learn's mixture
fitted to every window, which takes over ten minutes and some gigabytes.
"""

import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from importlib.util import find_spec
from multiprocessing import get_context

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import pfsastore as ps
from benchmarks import timing

K, LENGTH, HORIZON = 3, 100, 200
STEPS = 10, 50, 100, 200


def record(name, column):
    return np.asarray(ps.read(timing.public_data() / "ecg" / f"{name}.hea", column=column))


def halves(signal):
    return signal[: len(signal) // 2], signal[len(signal) // 2 :]


def accuracy_rows(signal, fitted):
    train, test = map(fitted.transform, halves(signal))
    for method in ("dwell", "runs"):
        model = ps.learn(train, method).model
        for name, one in {f"`{method}`": model, "reduced": ps.reduce(model).model}.items():
            result = one.backtest(test, HORIZON)
            means = [f"{result.mean_accuracy[m - 1]:.3f}" for m in STEPS]
            yield name, one.machine.n_states, *means, f"{result.observed_every[49]:.3f}"
    means = [f"{result.mean_persistence[m - 1]:.3f}" for m in STEPS]
    yield "persistence", "", *means, f"{result.persistence_every[49]:.3f}"


def accuracy():
    header = ["forecaster", "states", *(f"M = {m}" for m in STEPS), "observing every 50"]
    for title, signal in (("100, first lead", record("100", 0)), ("a03", record("a03", "*"))):
        for symbolizer in (ps.GmmWindows(K, LENGTH), ps.GmmWindows()):
            fitted = symbolizer.fit(halves(signal)[0])
            setting = f"k = {fitted.n_symbols}, length = {fitted.length}"
            timing.table(f"Record {title}: {setting}", header, accuracy_rows(signal, fitted))


def every_window(signal):
    windows = sliding_window_view(signal, LENGTH)
    windows = windows - windows.mean(axis=1, keepdims=True)
    deviations = windows.std(axis=1, keepdims=True)
    windows /= np.where(deviations > 0, deviations, 1)
    return windows


def fit_ours(signal):
    return ps.learn(signal, "runs", symbolizer=ps.GmmWindows(K, LENGTH)).model.symbolizer


def fit_peer(signal):
    from sklearn.mixture import GaussianMixture

    return GaussianMixture(K, covariance_type="full", random_state=0).fit(every_window(signal))


def cost(fit):
    """Seconds, CPU seconds and peak megabytes on the whole record, in a process of its own."""
    signal = record("100", 0)
    ps.learn(signal[:3000], "runs", symbolizer=ps.GmmWindows(2, 10))  # imports and kernels
    wall, cpu = time.perf_counter(), time.process_time()
    fit(signal)
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return wall, cpu, peak / (1e6 if sys.platform == "darwin" else 1e6 / 1024)


def quality(fit):
    """Bits a window, and the accuracy of dwell and runs, on the second half from the first."""
    train, test = halves(record("100", 0))
    fitted = fit(train)
    if fit is fit_peer:
        bits = fitted.score(every_window(test)) / np.log(2)
        train, test = (fitted.predict(every_window(part)) for part in (train, test))
    else:
        bits, train, test = fitted.log_likelihood(test), *map(fitted.transform, (train, test))
    dwell, runs = (ps.learn(train, m).model.backtest(test, 100) for m in ("dwell", "runs"))
    return bits, dwell.mean_accuracy[49], runs.mean_accuracy[99]


def speed_rows():
    names = {fit_ours: "pfsastore: mixture, symbols and `runs`"}
    if "peer" in sys.argv[1:]:
        names[fit_peer] = "scikit-learn: mixture of every window"
    for fit, name in names.items():
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            wall, cpu, peak = pool.submit(cost, fit).result()
            bits, dwell, runs = pool.submit(quality, fit).result()
        times = map(timing.seconds, (wall, cpu))
        yield name, *times, f"{peak:,.0f} MB", f"{bits:.1f}", f"{dwell:.3f}", f"{runs:.3f}"


def speed():
    header = ["", "time", "CPU time", "peak memory", "held-out log2 density"]
    header += ["`dwell`, M = 50", "`runs`, M = 100"]
    timing.table("Learning from the 650,000 samples of record 100", header, speed_rows())


def channels():
    rows, rng = [], np.random.default_rng(0)
    ps.learn(rng.normal(size=(20_000, 3)).cumsum(axis=0))  # imports and kernels
    for n in (30, 300):
        signal, seconds = rng.normal(size=(20_000, n)).cumsum(axis=0), []
        for bank in (False, True):
            start = time.process_time()
            ps.learn(signal, bank=bank)
            seconds.append(time.process_time() - start)
        rows.append([n, *map(timing.seconds, seconds)])
    timing.table("Learning 20,000 rows, in CPU time", ["channels", "no bank", "default"], rows)


def labelled_sets():
    """Each set's name, and its rows and labels to learn from and to test on."""
    for path in sorted((timing.public_data() / "classification").glob("*_TRAIN*")):
        parts = (
            ps.read(str(path).replace("_TRAIN", end), rows=True) for end in ("_TRAIN", "_TEST")
        )
        yield path.name.split("_")[0], *((np.array(list(p)), np.array(p.labels)) for p in parts)
    records, parts = np.load(timing.public_data() / "vibration" / "cwru_nine_faults.npz"), []
    for load in "01":
        pieces = [records[n].reshape(-1, 1024) for n in sorted(records) if n.endswith(load)]
        parts.append((np.concatenate(pieces), np.repeat(range(9), list(map(len, pieces)))))
    yield "nine bearing faults, load 0 to 1", *parts


def minirocket(train, test):
    if find_spec("aeon") is None:
        return ""
    from aeon.classification.convolution_based import MiniRocketClassifier

    return f"{MiniRocketClassifier(random_state=0).fit(*train).score(*test):.1%}"


def classification_rows():
    for name, train, (rows, labels) in labelled_sets():
        classifier = ps.PfsaClassifier().fit(*train)
        chances = classifier.predict_proba(rows)
        right = classifier.classes_[chances.argmax(axis=1)] == labels
        plain = np.mean(np.array(ps.classify(classifier.models_, list(rows), each=True)) == labels)
        wrong = "" if right.all() else f"{chances.max(axis=1)[~right].mean():.2f}"
        peer = minirocket(train, (rows, labels))
        yield name, f"{right.mean():.1%}", classifier.rule_, wrong, f"{plain:.1%}", peer


def classification():
    header = ["set", "`PfsaClassifier`", "rule", "probability when wrong", "`classify`"]
    timing.table("Classification", [*header, "MiniRocket"], classification_rows())


def value_rows():
    """A series has a season if it is more like itself a day before than half a day before."""
    others = []
    for path in sorted((timing.public_data() / "anomaly_nab").rglob("*.csv*")):
        data = ps.read(path, column="value")
        signal = np.asarray(data, float)
        day, half = round(np.timedelta64(1, "D") / np.median(np.diff(data.times))), len(signal) // 2
        daily, opposite = (np.abs(signal[n:] - signal[:-n]).mean() for n in (day, day // 2))
        model, found = ps.learn(signal[:half]).model, []
        for now in range(half, len(signal) - day + 1, day):
            own, truth = model.forecast_values(signal[:now], day), signal[now : now + day]
            guesses = own.median, signal[now - 1], signal[now - day : now]
            inside = np.mean((own.low <= truth) & (truth <= own.high))
            found.append([*(np.abs(truth - guess).mean() for guess in guesses), inside])
        *errors, inside = np.mean(found, axis=0)
        if daily < 0.9 * opposite:
            yield path.name.split(".")[0], *(f"{error:.4g}" for error in errors), f"{inside:.0%}"
        elif errors[1]:
            others.append([*np.divide(errors, errors[1]), inside])
    for name, summary in ("mean", np.mean), ("greatest", np.max):
        *errors, inside = summary(others, axis=0)
        title = f"{len(others)} without a season, over the last value's: {name}"
        yield title, *(f"{error:.2f}" for error in errors), f"{inside:.0%}"


def values():
    header = ["series", "`forecast_values`", "last value", "last day", "within the 90% interval"]
    timing.table("Mean absolute error a day ahead", header, value_rows())


def main():
    named = sys.argv[1:] or ["speed", "channels"]
    # A child's peak memory starts from its parent's, so `speed` goes first.
    for part in (speed, channels, accuracy, classification, values):
        if part.__name__ not in named:
            continue
        if part is channels or timing.public_data() is not None:
            part()
        else:
            print(f"PFSASTORE_TEST_DATA is not set, so {part.__name__} has nothing to measure.")


if __name__ == "__main__":
    main()
