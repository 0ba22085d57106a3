"""From ECG records to forecasts.

`python -m benchmarks.signals accuracy` gives the tables of docs/ecg.md, and `speed` the cost of
learning. With no argument it runs both. `speed peer` adds scikit-learn's mixture fitted to every
window, which takes over ten minutes and some gigabytes.
"""

import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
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


def main():
    if timing.public_data() is None:
        print("PFSASTORE_TEST_DATA is not set, so there are no records to measure.")
        return
    for part in (speed, accuracy):  # a child's peak memory starts from its parent's
        if part.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            part()


if __name__ == "__main__":
    main()
