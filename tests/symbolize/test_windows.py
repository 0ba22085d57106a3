"""What holds for every symbolizer."""

import json
import subprocess
import sys

import numpy as np
import pytest

import pfsastore as ps
from pfsastore.symbolize.kinds import from_record
from pfsastore.symbolize.windows import Intervals
from tests.signals import triangle

SIGNAL = triangle(1500, period=60, noise=0.1)[0]
WINDOWED = [ps.GmmWindows(3, length=12), ps.Sax(3, segment=5), ps.Wavelet(3, scales=[1, 2])]
ALL = [*WINDOWED, ps.Sfnn(2), ps.Quantile(3), ps.Uniform(3), ps.Wavelet(3, "db2")]


@pytest.fixture(scope="module", params=ALL, ids=repr)
def fitted(request):
    return request.param.fit(SIGNAL)


def test_a_symbol_depends_only_on_samples_up_to_its_position(fitted):
    symbols, positions = fitted.transform(SIGNAL), fitted.positions(len(SIGNAL))
    assert len(symbols) == len(positions)
    assert len(set(symbols)) == fitted.n_symbols
    for i in (0, 1, 57, len(symbols) - 1):
        assert fitted.transform(SIGNAL[: positions[i] + 1]).tolist() == symbols[: i + 1].tolist()
        assert len(fitted.transform(SIGNAL[: positions[i]])) == i


@pytest.mark.parametrize("method", ["runs", "tree"])
def test_later_samples_never_change_an_earlier_forecast(fitted, method):
    model, now = ps.learn(SIGNAL, method, symbolizer=fitted).model, 1000
    changed = np.concatenate([SIGNAL[:now], 100 - 50 * SIGNAL[now:]])
    n = len(fitted.positions(now))
    bare = ps.Model(model.machine)
    for whole in (SIGNAL, changed):
        past = fitted.transform(whole)[:n]
        assert np.array_equal(bare.forecast(past, 20), model.forecast(SIGNAL[:now], 20))
        assert np.array_equal(model.surprisal(whole)[:n], model.surprisal(SIGNAL[:now]))
    assert not np.array_equal(model.surprisal(changed), model.surprisal(SIGNAL))


def test_exactly_the_windows_that_touch_a_gap_have_no_symbol(fitted):
    holed = SIGNAL.copy()
    holed[700] = np.nan
    symbols, positions = fitted.transform(holed), fitted.positions(len(SIGNAL))
    touched = (positions >= 700) & (positions - fitted.offset <= 700)
    assert np.array_equal(symbols.mask, touched)
    assert np.array_equal(symbols[~touched], fitted.transform(SIGNAL)[~touched])
    assert fitted.fit(holed).n_symbols == fitted.n_symbols


def test_a_record_gives_the_same_symbols(fitted):
    loaded = from_record(json.loads(json.dumps(fitted.to_record())))
    assert loaded == fitted
    assert hash(loaded) == hash(fitted)
    assert loaded != fitted.fit(SIGNAL[::-1] ** 3)
    assert np.array_equal(loaded.transform(SIGNAL), fitted.transform(SIGNAL))


def test_a_damaged_record_is_refused(fitted):
    for name, array in fitted.to_record()["arrays"].items():
        damages = [
            {"shape": [], "values": [1.0]},
            {**array, "values": [np.nan] * len(array["values"])},
        ]
        if name in ("edges", "weights", "scale", "whiteners"):
            damages.append({"shape": [2], "values": [0.0, 0.0]})
        for damage in damages:
            record = fitted.to_record()
            record["arrays"][name] = damage
            with pytest.raises(ps.PfsaError, match="cannot be read"):
                from_record(record)


@pytest.mark.parametrize("factor", [2.0**-600, 2.0**600])
def test_units_do_not_matter(fitted, factor):
    scaled = SIGNAL * factor
    assert np.mean(fitted.fit(scaled).transform(scaled) == fitted.transform(SIGNAL)) > 0.995


@pytest.mark.parametrize(
    "symbolizer", [*WINDOWED, ps.Sfnn(), ps.GmmWindows(), ps.Wavelet()], ids=repr
)
@pytest.mark.parametrize("signal", [[], [0.5, 0.2, 0.7], [np.nan] * 99, [0.1, 0.3, np.inf] * 99])
def test_a_signal_shorter_than_the_window_is_refused(symbolizer, signal):
    with pytest.raises(ps.PfsaError, match="shorter than the window"):
        symbolizer.fit(signal)


@pytest.mark.parametrize(
    "symbolizer", [ps.GmmWindows(), ps.Sax(), ps.Wavelet(), ps.Sfnn()], ids=repr
)
def test_a_constant_signal_has_one_symbol(symbolizer):
    machine = ps.learn(np.full(500, 0.1), "dwell", symbolizer=symbolizer).machine
    assert (machine.alphabet, machine.n_states) == ((0,), 1)


def test_windows_cross_neither_gaps_nor_sequences():
    values = np.arange(20.0)
    values[[3, 4, 19]] = np.nan
    intervals = Intervals.of(ps.Dataset(values, np.array([0, 9, 9, 11, 20])))
    assert intervals.places(3, 100).tolist() == [0, 5, 6, 11, 12, 13, 14, 15, 16]
    assert set(intervals.places(3, 4)) < set(intervals.places(3, 100))


def test_loading_imports_nothing_heavy():
    records = json.dumps([symbolizer.fit(SIGNAL).to_record() for symbolizer in WINDOWED])
    code = (
        "import json, sys\n"
        "from pfsastore.symbolize.kinds import from_record\n"
        "for record in json.load(sys.stdin): from_record(record).transform([0.5] * 50)\n"
        "print({'sklearn', 'scipy', 'pywt', 'numba'} & set(sys.modules))"
    )
    found = subprocess.check_output([sys.executable, "-c", code], input=records, text=True)
    assert found.strip() == "set()"
