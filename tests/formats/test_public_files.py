"""Each public file, against the library that people usually read it with."""

import gzip
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import loadmat

import pfsastore as ps


def files(folder, pattern, expected):
    found = sorted(folder.glob(pattern))
    assert len(found) == expected
    return found


def check_columns(path, frame, times, **options):
    for name in frame:
        data = ps.read(path, name, kind="signal", **options)
        assert_array_equal(data, frame[name].to_numpy(float))
        assert_array_equal(data.times, times.to_numpy())


def test_timed_tables(public_data):
    for path in files(public_data, "anomaly_nab/*.csv", 3) + files(public_data, "*skab/*.csv", 1):
        separator = ";" if "skab" in path.parent.name else ","
        frame = pd.read_csv(path, sep=separator, index_col=0)
        check_columns(path, frame, pd.to_datetime(frame.index))


def test_air_quality(public_data):
    path = public_data / "formats/AirQualityUCI.csv"
    frame = pd.read_csv(path, sep=";", decimal=",", na_values=[-200], usecols=range(15))
    frame = frame.dropna(how="all")
    times = pd.to_datetime(frame.pop("Date") + frame.pop("Time"), format="%d/%m/%Y%H.%M.%S")
    check_columns(path, frame, times, fill=-200)
    book = pd.read_excel(path.with_suffix(".xlsx"), engine="openpyxl", nrows=500)
    data = ps.read(path.with_suffix(".xlsx"), "*")
    assert_array_equal(data[:500], book.iloc[:, 2:].to_numpy(float))
    assert_array_equal(data.times, times.to_numpy())


def test_logger_with_a_preamble(public_data):
    path = public_data / "formats/iButton.csv"
    frame, data = pd.read_csv(path, skiprows=14, encoding="latin-1"), ps.read(path)
    assert_array_equal(data, frame["Value"])
    assert_array_equal(data.times, pd.to_datetime(frame["Date/Time"], format="%m/%d/%Y %H:%M"))


def test_numbers_without_a_header(public_data):
    ecg = public_data / "formats/biosppy_ecg.txt"
    for path in [*files(public_data, "anomaly_hotsax/[!l]*", 3), ecg]:
        assert_array_equal(ps.read(path), np.loadtxt(path))
    assert ps.read(ecg).rate == 1000


def test_labels(public_data):
    path = public_data / "anomaly_hotsax/labels.csv"
    for name, column in pd.read_csv(path).items():
        assert list(ps.read(path, name)) == list(column)
    with pytest.raises(ps.PfsaError, match="one object"):
        ps.read(public_data / "anomaly_nab/combined_windows.json")


def test_sequences(public_data):
    for path in files(public_data, "sequences/*", 4):
        lines = [line for line in path.read_text().splitlines() if not line.startswith(">")]
        assert "".join(ps.read(path)) == "".join(lines)


def test_traces(public_data):
    for path in files(public_data, "hdfs/*", 3):
        lines = path.with_suffix("").read_text().splitlines()
        assert [t.tolist() for t in ps.read(path)] == [list(map(int, x.split())) for x in lines]


def test_event_log(public_data):
    path = public_data / "eventlog/sepsis.csv"
    frame = pd.read_csv(path, sep=";", dtype=str, keep_default_na=False)
    cases = frame.sort_values("Complete Timestamp", kind="stable").groupby("Case ID")["Activity"]
    log = ps.read(path, case="Case ID")
    assert dict(zip(log.case_ids, map(list, log), strict=True)) == cases.agg(list).to_dict()
    assert len(log) == 1050
    assert "NA" in log.case_ids


def test_arrays(public_data):
    for path in files(public_data, "vibration/*.mat", 6):
        (signal,) = (value for name, value in loadmat(path).items() if name.endswith("DE_time"))
        assert_array_equal(ps.read(path), signal.ravel())
    path = public_data / "formats/msl_C-2_train.npy"
    assert_array_equal(ps.read(path), np.load(path))


def test_wfdb(public_data):
    wfdb = pytest.importorskip("wfdb")
    for name in ("ecg/100.dat", "ecg/a03.hea", "formats/a103l.mat"):
        data = ps.read(public_data / name, "*")
        signal, facts = wfdb.rdsamp(str((public_data / name).with_suffix("")))
        assert_array_equal(data, signal)
        assert (data.rate, list(data.channels)) == (facts["fs"], facts["sig_name"])
    for record, ending in (("100", "atr"), ("a03", "fqrs")):
        marks = wfdb.read_annotations(public_data / "ecg" / record, annotator=ending)
        assert list(ps.read(public_data / "ecg" / f"{record}.{ending}")) == marks.symbol


def test_wav(public_data):
    path = public_data / "formats/0_jackson_0.wav"
    samples, rate = pytest.importorskip("soundfile").read(path)
    assert_array_equal(ps.read(path), samples)
    assert ps.read(path).rate == rate


def test_edf(public_data):
    pytest.importorskip("edfio")
    path = public_data / "formats/test_subsecond.edf"
    with pytest.importorskip("pyedflib").EdfReader(str(path)) as file:
        assert_allclose(ps.read(path), file.readSignal(0), atol=1e-9)
    with pytest.raises(ps.PfsaError, match="no signal, only annotations"):
        ps.read(public_data / "formats/test_edfann.edf")


def test_xes(public_data):
    path = public_data / "eventlog/helpdesk.xes.gz"
    with gzip.open(path) as file:
        traces = ElementTree.parse(file).findall("{*}trace")

    def name(element):
        return next(child.get("value") for child in element if child.get("key") == "concept:name")

    events = [[name(e) for e in trace if e.tag.endswith("event")] for trace in traces]
    log = ps.read(path)
    assert (len(log), len(log.values)) == (4580, 21348)
    assert list(map(list, log)) == events
    assert list(log.case_ids) == list(map(name, traces))


def test_labelled_rows(public_data):
    for path in files(public_data, "classification/*_TRAIN.txt.gz", 5):
        data, table = ps.read(path, rows=True), np.loadtxt(path)
        assert_array_equal(list(data), table[:, 1:])
        assert list(map(float, data.labels)) == table[:, 0].tolist()
