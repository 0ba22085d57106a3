"""Record 100 of the MIT-BIH Arrhythmia Database: the first half to learn, the second to test."""

import numpy as np
import pytest

import pfsastore as ps

HALF = 325_000


def test_from_a_record_to_forecasts(public_data):
    wfdb = pytest.importorskip("wfdb")
    signal = np.asarray(ps.read(public_data / "ecg" / "100.hea", column=0))
    windows = ps.GmmWindows(3, length=100).fit(signal[:HALF])
    train, test = windows.transform(signal[:HALF]), windows.transform(signal[HALF:])

    notes = wfdb.read_annotations(public_data / "ecg" / "100", annotator="atr")
    beats = notes.sample[np.isin(notes.symbol, list("NAV"))] - HALF - windows.offset
    beats = beats[(beats > 100) & (beats < len(test) - 100)]
    assert np.mean(test[beats + 50] != 0) > 0.99  # the window holds the beat
    assert np.mean(test[beats - 30] == 0) > 0.99  # it holds the pause before
    onsets = np.flatnonzero((test[:-1] == 0) & (test[1:] != 0))
    assert len(onsets) == pytest.approx(len(beats), rel=0.05)

    dwell, runs = (ps.learn(train, method).model for method in ("dwell", "runs"))
    plain, better = dwell.backtest(test, 100), runs.backtest(test, 100)
    assert plain.mean_accuracy[49] >= 0.8
    assert 1 - better.accuracy.mean() <= 0.5 * (1 - plain.accuracy.mean())

    for model, before, share in ((dwell, plain, 1), (runs, better, 0.75)):
        smaller = ps.reduce(model).model
        assert smaller.machine.n_states < share * model.machine.n_states
        assert np.max(before.accuracy - smaller.backtest(test, 100).accuracy) < 0.01
