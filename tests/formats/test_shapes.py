"""Event logs, frames, and long and wide tables."""

import gzip
import json
import subprocess
import sys
import uuid

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import pfsastore as ps
from pfsastore.data.coding import digest, to_symbols
from pfsastore.formats.read import columns, files

EVENTS = {
    "id": [7, 8, 7, 8, 7],
    "event": ["fix", "open", "open", "close", "close"],
    "stage": ["start", "end", "end", None, "end"],
    "time": [f"2024-05-14T09:0{minute}:00Z" for minute in (2, 1, 0, 3, 4)],
}
TRACES = [["open", "fix", "close"], ["open", "close"]]
RECORDS = [dict(zip(EVENTS, row, strict=True)) for row in zip(*EVENTS.values(), strict=True)]
XES = """<?xml version="1.0"?>
<log xmlns="http://www.xes-standard.org/">
<global scope="event"><string key="concept:name" value="INVALID"/></global>
<string key="concept:name" value="the log"/>
<trace><string key="concept:name" value="one"><string key="concept:name" value="no"/></string>
<event><string key="concept:name" value="R&amp;D"/><string key="org:role" value="x"/>
  <date key="time:timestamp" value="2024-05-14T11:01:00.000+02:00"/></event>
<event><string key="concept:name" value="7"/><string key="org:role" value="y"/>
  <list key="more"><string key="concept:name" value="nested"/></list>
  <date key="time:timestamp" value="2024-05-14T09:00:00Z"/></event>
</trace>
<trace/>
</log>"""


def lists(data):
    return [sequence.tolist() for sequence in data]


@pytest.mark.parametrize(
    ("name", "pack"), [("a.xes", bytes), ("a.xes.gz", gzip.compress), ("a", bytes)]
)
def test_xes(read, name, pack):
    log = read(pack(XES.encode()), name)
    assert (lists(log), log.case_ids, log.traces) == ([["R&D", "7"], []], ("one", "2"), True)
    assert_array_equal(log.times, np.array(["2024-05-14T09:01", "2024-05-14T09:00"], "M8[us]"))


def test_options_of_xes(read):
    assert lists(read(XES, "a.xes", time="time:timestamp")) == [["7", "R&D"], []]
    assert lists(read(XES, "a.xes", column=["concept:name", "org:role"]))[0] == ["R&D+x", "7+y"]
    with pytest.raises(ps.PfsaError, match=r"no attribute 'cost'.*'org:role'"):
        read(XES, "a.xes", column="cost")
    with pytest.raises(ps.PfsaError, match="cannot be read as XES"):
        read(XES[:-20], "a.xes")


def test_xes_expands_and_fetches_no_entity(read, tmp_path):
    (secret := tmp_path / "secret").write_text("hidden")
    for entity in ('"inner"', f'SYSTEM "{secret.as_uri()}"'):
        text = XES.replace("<log ", f"<!DOCTYPE log [<!ENTITY e {entity}>]><log ")
        with pytest.raises(ps.PfsaError, match="DOCTYPE"):
            read(text.replace("R&amp;D", "&e;"), "a.xes")


@pytest.mark.parametrize("name", ["a.jsonl", "a.txt"])
@pytest.mark.parametrize(
    "text", [json.dumps(RECORDS, indent=1), "\n".join(map(json.dumps, RECORDS))]
)
def test_json_records_are_a_table(read, text, name):
    log = read(text, name, case="id")
    assert (lists(log), log.case_ids) == (TRACES, ("7", "8"))


def test_nested_records_and_lists(read):
    text = '{"a": {"b": 1.5}, "path": ["x", "y"]}\n{"a": {"b": 2}, "path": []}\n'
    assert list(read(text, "a.jsonl", column="a.b")) == [1.5, 2]
    assert lists(read(text, "a.jsonl", column="path", split=",")) == [["x", "y"], []]


@pytest.mark.parametrize(
    "frame",
    [
        pl.DataFrame(EVENTS),
        pl.LazyFrame(EVENTS),
        pd.DataFrame(EVENTS),
        pd.DataFrame(EVENTS).astype({"event": "category", "id": "Int64"}),
        pd.DataFrame(EVENTS).set_index(pd.to_datetime(EVENTS["time"])).drop(columns="time"),
        pd.DataFrame(EVENTS).assign(odd=[1, "a", None, 2.5, ()]),
    ],
)
def test_a_frame_reads_as_its_file(frame):
    log = ps.read(frame, case="id")
    assert (lists(log), log.case_ids, log.source) == (TRACES, ("7", "8"), None)
    both = ps.read(frame, ["event", "stage"], case="id")
    assert lists(both) == [["open+end", "fix+start", "close+end"], ["open+end", "close"]]


def test_uuids_are_case_ids(tmp_path):
    import pyarrow as pa
    import pyarrow.parquet as pq

    case = uuid.UUID(int=2**127)
    table = pa.table({"case": pa.array([case.bytes] * 2, pa.uuid()), "activity": ["a", "b"]})
    pq.write_table(table, path := tmp_path / "x.parquet")
    assert ps.read(path, case="case").case_ids == (str(case),)


def long_table(seed, name="Tag"):
    rng = np.random.default_rng(seed)
    wide = pd.DataFrame(rng.normal(size=(30, 3)).round(3), columns=["flow", "level", "heat"])
    wide.index = pd.date_range("2024-05-14", periods=30, freq="min", name="Time")
    return wide, wide.reset_index().melt("Time", var_name=name, value_name="Value")


@pytest.mark.parametrize("order", ["by tag", "by time", "shuffled, with holes", "scanned"])
def test_a_long_table_is_its_pivot(read, order):
    wide, long = long_table(0)
    if order == "scanned":
        long["Time"] += pd.to_timedelta(long.index // 30, "s")
    if order == "shuffled, with holes":
        long = long.sample(frac=0.9, random_state=0)
        wide = long.pivot(index="Time", columns="Tag", values="Value")
    text = (long if order == "by tag" else long.sort_values("Time")).to_csv(index=False)
    data = read(text, by="tag")
    assert_array_equal(data, wide[list(data.channels)])
    assert_array_equal(data.times, wide.index)
    assert_array_equal(read(text, by="Tag=level"), wide["level"].dropna())
    with pytest.raises(ps.PfsaError, match="by='Tag'"):
        read(text, column="Value")
    assert len(read(text, column="Value", by=False)) == len(long)


def test_a_long_table_that_gives_no_channels_says_why(read):
    _, long = long_table(1, "What")
    with pytest.raises(ps.PfsaError, match="by='What'"):
        read(long.to_csv(index=False), column="Value")
    with pytest.raises(ps.PfsaError, match="'flow' has two values at 2024-05-14T00:00"):
        ps.read(pd.concat([long, long[:1]]), by="What")
    with pytest.raises(ps.PfsaError, match="no tag 'speed'"):
        ps.read(long, by="What=flow,speed")
    long["Time"] += pd.to_timedelta(long.index // 30 * 95, "s")
    with pytest.raises(ps.PfsaError, match="not sampled at the same times"):
        ps.read(long, by="What")


WIDE = "person,y1,y2,y3\np1,school,job,job\np2,school,,idle\np3,job,job,\n"
YEARS = [["school", "job", "job"], ["school", None, "idle"], ["job", "job"]]


@pytest.mark.parametrize(
    "options",
    [{}, {"case": "person"}, {"column": "y1..y3", "case": 0}, {"column": "1..", "case": 0}],
)
def test_a_sequence_in_each_row(read, tmp_path, options):
    datasets = [read(text, rows=True, **options) for text in (WIDE, "Panel\n\n" + WIDE)]
    frame = pd.read_csv(tmp_path / "data.csv", skiprows=2)
    frame.to_excel(tmp_path / "x.xlsx", index=False)
    datasets += [ps.read(source, rows=True, **options) for source in (frame, tmp_path / "x.xlsx")]
    for data in datasets:
        assert (lists(data), data.case_ids, data.traces) == (YEARS, ("p1", "p2", "p3"), False)


def test_other_columns_and_rows_are_no_part_of_a_sequence(read):
    assert lists(read(WIDE + ",,,\n" + WIDE.replace("\np", "\nq"), rows=True)) == YEARS * 2
    with pytest.raises(ps.PfsaError, match=r"'age' may be no part.*column='y1\.\.y2'"):
        read("id,age,y1,y2\na,40,1,2\nb,40,2,1\nc,31,1,1\n", rows=True, case="id")


def test_a_title_of_several_cells_and_numbered_people_are_no_symbols(read):
    assert lists(read("Survey,2020\n" + WIDE, rows=True)) == YEARS
    assert lists(read("id,jan,feb\n1,1,2\n2,2,2\nTotal,3,4\n", rows=True)) == [[1, 2], [2, 2]]
    panel = read("".join(f"{i},1,2,{i % 3}\n" for i in range(9)), rows=True)
    assert lists(panel) == [[1, 2, i % 3] for i in range(9)]
    assert lists(read("path\na > b\nb > a\n", "x.txt", split=">")) == [["a", "b"], ["b", "a"]]


def test_rows_without_a_header(read, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "BLOCK", 40)
    sessions = read("s1,a,b,c\ns2,a,d\ns3,d,a,b,a\n" + "s4" + ",a" * 30, rows=True, traces=True)
    assert lists(sessions) == [[*"abc"], [*"ad"], [*"daba"], ["a"] * 30]
    assert (sessions.case_ids, sessions.traces) == (("s1", "s2", "s3", "s4"), True)
    series = read("1 0.5 0.25\n2 0.25 0.5\n1 0.75 NaN\n", "x.txt", rows=True)
    assert (lists(series), series.labels) == ([[0.5, 0.25], [0.25, 0.5], [0.75]], ("1", "2", "1"))
    assert lists(read("1,2,3\n3,2,1\n", rows=True)) == [[1, 2, 3], [3, 2, 1]]
    assert lists(read("id,2001,2002\na,1,2\nb,2,2\n", rows=True, case="id")) == [[1, 2], [2, 2]]
    np.save(path := tmp_path / "x.npy", [[9, 1, 2], [8, 2, 2]])
    panel = ps.read(path, rows=True, labels=0)
    assert (lists(panel), panel.labels) == ([[1, 2], [2, 2]], ("9", "8"))


@pytest.mark.parametrize(
    "units", [",kg,kg,kg", "-,m/s2,m/s2,%", "unit,[1/s],[1/s],[1/s]", "no,C,C,C"]
)
@pytest.mark.parametrize("values", [[[1, 2, 2], [2, 1, 1]], [[0.5, 1.5, 2.5], [1.5, 0.5, 0.25]]])
def test_a_row_of_units_is_no_sequence(read, tmp_path, units, values):
    rows = "".join(f"p{i},{','.join(map(str, row))}\n" for i, row in enumerate(values))
    text = f"id,jan,feb,mar\n{units}\n{rows}"
    found = [read(text, rows=True), read(text, rows=True, column="jan..", case="id")]
    for data in [*found, ps.read(pd.read_csv(tmp_path / "data.csv"), rows=True)]:
        assert (lists(data), data.case_ids) == (values, ("p0", "p1"))
        assert "gives the units" in " ".join(data.notes)


def test_a_row_that_may_be_units_above_symbols(read):
    assert lists(read(WIDE.replace("\n", "\n,state,state,state\n", 1), rows=True)) == YEARS
    text = "id,y1,y2\ntext,code,code\n" + "".join(f"p{i},job,idle\n" for i in range(6))
    with pytest.raises(ps.PfsaError, match=r"Row 2 could give units.*kind='symbols'"):
        read(text, rows=True)
    assert len(read(text, rows=True, kind="symbols")) == 7


@pytest.mark.parametrize(
    ("text", "values", "ids", "labels"),
    [
        ("a,b,a,s1\nb,a,s2\na,a,b,b,s3\n", ["aba", "ba", "aabb"], ("s1", "s2", "s3"), None),
        ("a,b,a,b,x\nb,a,y\na,a,b,z\n", ["ababx", "bay", "aabz"], None, None),
        ("jan,feb,person\na,b,Ann\nb,b,Bo\n", ["ab", "bb"], ("Ann", "Bo"), None),
        (
            "id,jan,feb,file\n7,a,b,f1\n8,b,b,f2\n9,a,a,f3\n",
            ["ab", "bb", "aa"],
            (*"789",),
            ("f1", "f2", "f3"),
        ),
        ("1,3,1\n2,2,2\n3,1,3\n3,2,4\n1,1,5\n", ["13", "22", "31", "32", "11"], (*"12345",), None),
        ("1,2,3\n2,3,4\n3,4,5\n4,5,6\n5,6,7\n", ["123", "234", "345", "456", "567"], None, None),
    ],
)
def test_an_id_at_the_end_of_a_row_is_no_symbol(read, text, values, ids, labels):
    data = read(text, rows=True)
    assert ["".join(map(str, row)) for row in data] == values
    assert (data.case_ids, data.labels) == (ids, labels)


def test_words_do_not_make_symbols_of_rows_of_decimals(read):
    assert lists(read("0.5,1.5,2.5,ok\n1.5,0.5,0.5,ok\n", rows=True))[0] == [0.5, 1.5, 2.5]
    with pytest.raises(ps.PfsaError, match="Row 2 has 'ERR' among the numbers"):
        read("0.5,1.5,2.5\n1.5,ERR,0.5\n", rows=True)
    with pytest.raises(ps.PfsaError, match=r"'x'.*column='\*'"):
        read("id,label,jan,feb,mar,note\n1,a,0.5,1.5,2.5,x\n2,b,1.5,0.5,0.5,y\n", rows=True)


PATHS = "route,visits\npaid ad > shop > pay,3\nmail > shop,2\nmail,0\n"


def test_weights_count_as_repeated_rows_do(read):
    paths = read(PATHS, split=">", weight="visits")
    assert lists(paths) == [["paid ad", "shop", "pay"], ["mail", "shop"]]
    assert paths.weights.tolist() == [3, 2]
    repeated = read("paid ad>shop>pay\n" * 3 + "mail>shop\n" * 2, "x.txt", split=">")
    assert ps.learn(paths, "fixed").machine == ps.learn(repeated, "fixed").machine


@pytest.mark.parametrize("name", ["x.csv", "x.txt"])
@pytest.mark.parametrize("mark", ["->", " > ", ",", " ", ""])
def test_paths_without_a_header(read, name, mark):
    assert lists(read(f"a{mark}b{mark}c\nb\n", name, split=mark)) == [[*"abc"], ["b"]]


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        (PATHS, {"split": ">", "rows": True}, "does not go with"),
        (PATHS, {}, "split='>'"),
        (PATHS, {"column": "route"}, "split='>'"),
        ('path\n"a,b,a"\n"a,b"\n"b,a,a,b"\n', {}, "split=','"),
        (PATHS, {"weight": "visits"}, "split="),
        *((PATHS.replace("3", n), {"split": ">", "weight": 1}, "row 2") for n in ("-1", "2.5", "")),
        (PATHS.replace("3", "9" * 17), {"split": ">", "weight": 1}, "more than"),
    ],
)
def test_doubtful_paths_and_weights_are_named(read, text, options, cause):
    with pytest.raises(ps.PfsaError, match=cause):
        read(text, **options)


LVM = """LabVIEW Measurement\t
Separator\tTab
Decimal_Separator\t,
***End_of_Header***\t

Channels\t2\t
Delta_X\t0,100\t0,100
***End_of_Header***\t\t
X_Value\tForce\tSpeed\tComment
\t1,250\t3
\t2,500\t4
"""


@pytest.mark.parametrize("name", ["x.lvm", "x.txt"])
def test_labview(read, name):
    data = read(LVM, name, column="*")
    assert (np.asarray(data).tolist(), data.rate) == ([[1.25, 3], [2.5, 4]], 10)
    assert data.channels == ("Force", "Speed")
    with pytest.raises(ps.PfsaError, match="second table starts in row 13"):
        read(LVM + LVM[LVM.index("\nChannels") :], name, column="Force")


@pytest.mark.parametrize(
    ("text", "like"),
    [
        ("abba\nab\naab\n", ["abba", "ab", "aab"] * 3),
        ("abba\nab\naab\n", "ab" * 3),
        ("a b a\n", "a b a"),
        ("idle\nrun\nidle\n", ["idle", "run"]),
    ],
)
def test_the_read_options_give_the_same_data_without_the_model(read, text, like):
    data = read(text, "x", like=ps.learn(like, "fixed"))
    again = read(text, "x", **json.loads(json.dumps(data.read_options)))
    assert digest(again, to_symbols(again)) == digest(data, to_symbols(data))
    assert ("like" in data.read_options) == ("idle" not in text)


def test_channels_are_taken_by_name(read, tmp_path):
    wide, _ = long_table(2)
    model = ps.learn(wide["level"].to_frame(), "fixed", symbolizer=ps.Quantile(2))
    data = read(wide.to_csv(), like=model)
    assert_array_equal(data, wide["level"])
    assert data.read_options["column"] == ["level"]
    both = ps.read([wide, wide[["heat", "flow", "level"]]], "*")
    assert_array_equal(both[0], both[1])


@pytest.mark.parametrize(
    "text", ["1 2 NA\n3\n" * 9, "0,5 1.234,5\n2\n", "a b\nb é a\n", "1.5\n-\n2\n"]
)
def test_small_and_large_text_are_read_alike(read, monkeypatch, text):
    options = {"decimal": "," if "," in text else None}
    small = read(text, "x", **options)
    monkeypatch.setattr(columns, "SMALL", 0)
    monkeypatch.setattr("pfsastore.formats.read.lines.SMALL", 0)
    assert repr(list(read(text, "x", **options))) == repr(list(small))


def test_small_plain_text_needs_neither_polars_nor_numba(tmp_path):
    texts = [
        "abab",
        "a b a",
        "a b\nb a a\n",
        "1.5\n2.5\n",
        "on\noff\non\n",
        "1 1\n1 1 a\n",
        ">x\nAC",
    ]
    for i, text in enumerate(texts):
        (tmp_path / str(i)).write_text(text)
    code = (
        "import sys, pathlib, pfsastore as ps\n"
        "for path in pathlib.Path(sys.argv[1]).iterdir(): ps.read(path)\n"
        "assert not {'polars', 'numba'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, tmp_path], check=True)
