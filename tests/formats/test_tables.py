import csv
import datetime as dt
import gzip
import io

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import pfsastore as ps
from pfsastore.formats.read import files, spool

HEADER = "time,state,value\n"
ROWS = (
    "2024-01-13 10:00:00,idle,1234.5\n2024-01-13 11:00:00,café,-2.25\n2024-01-13 12:00:00,idle,3\n"
)
CLEAN = HEADER + ROWS
TIMES = np.array(["2024-01-13T10", "2024-01-13T11", "2024-01-13T12"], "M8[us]")
SEMICOLONS = CLEAN.replace(",", ";")

SAVED = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "byte-order mark": "\ufeff" + CLEAN,
    "semicolons": SEMICOLONS,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "sep line": "sep=;\n" + SEMICOLONS,
    "decimal commas": SEMICOLONS.replace(".", ","),
    "thousands points": SEMICOLONS.replace(".", ",").replace("1234", "1.234"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "thousands spaces": CLEAN.replace("1234", "1\u00a0234"),
    "minus sign": CLEAN.replace("-2.25", "\u22122.25"),
    "spaces": CLEAN.replace(",", " , "),
    "quotes": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "spaced quotes": CLEAN.replace(",idle", ', "idle"'),
    "decomposed accent": CLEAN.replace("é", "e\u0301"),
    "upper-case header": HEADER.upper() + ROWS,
    "title": 'Pump 7, "north\n\n' + CLEAN,
    "metadata": "Device,Logger,A\nRate,100\n,,\n" + CLEAN,
    "group names": "When,What,What\n" + CLEAN,
    "units": HEADER + "UTC,,°C\n" + ROWS,
    "units in brackets": HEADER + ",,[m/s2]\n" + ROWS,
    "dashes for units": HEADER + ",,-\n" + ROWS,
    "comments": '# a 5" pipe\n' + CLEAN.replace("1234.5\n", '1234.5\n#off, "then, on\n'),
    "commented header": "# " + CLEAN,
    "empty rows": CLEAN.replace("1234.5\n", "1234.5\n\n  \n,,\n") + ",,\n\n",
    "header again": CLEAN.replace("1234.5\n", "1234.5\n" + HEADER),
    "total": CLEAN + "Total,,1235.25\n",
    "total in second column": CLEAN + ",Sum:,1235.25\n",
    "footer": CLEAN + "\nExported by the logger\n3 rows\n",
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "iso with offset": CLEAN.replace(" 10:00:00", "T12:00:00+02:00"),
    "day first": CLEAN.replace("2024-01-13", "13/01/2024"),
    "month first": CLEAN.replace("2024-01-13", "1/13/24").replace("12:00:00", "12:00 PM"),
    "dotted date": CLEAN.replace("2024-01-13", "13.01.2024"),
    "month name": CLEAN.replace("2024-01-13", "13 Jan 2024"),
    "fractions": CLEAN.replace("11:00:00", "11:00:00.000"),
    "comma in fractions": SEMICOLONS.replace(":00;", ":00,000;"),
    "long comments": "# note\n" * 500 + CLEAN,
    "date and time apart": "date," + HEADER + ROWS.replace(" ", ","),
    "date saved as midnight": "date," + HEADER + ROWS.replace(" ", " 00:00:00,"),
}


@pytest.mark.parametrize("name", ["data.csv", "data.txt"])
@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_a_table_as_people_save_it_reads_as_a_clean_one(read, text, name):
    signal, symbols = read(text, name, column="value"), read(text, name, column="state")
    assert list(signal) == [1234.5, -2.25, 3.0]
    assert list(symbols) == ["idle", "café", "idle"]
    assert_array_equal(signal.times, TIMES)
    assert (signal.source, signal.rate) == (name, 1 / 3600)


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("1.5\n2.5\n", [1.5, 2.5]),
        ("value\n1\n2\n", [1, 2]),
        ("value\n12,5\n13\n", [12.5, 13.0]),
        ("Report\n\nstate\nidle\nrun\nidle\nrun\n", ["idle", "run", "idle", "run"]),
        ("idle\nrun\nidle\n", ["idle", "run", "idle"]),
        ("state\nER Triage\nCRP\nER Triage\n", ["ER Triage", "CRP", "ER Triage"]),
        (",0\n0,1.5\n1,2.5\n", [1.5, 2.5]),
        ('"","x"\n"1",1.5\n"2",2.5\n', [1.5, 2.5]),
        ("t,x\n0,7\n1,5\n2,7\n", [7, 5, 7]),
        ("t x\n0.0   1.5\n0.1   2.5\n", [1.5, 2.5]),
        ("Unit,Value\nC,1.5\nC,2.5\n", [1.5, 2.5]),
        ("code\n007\n010\n007\n", ["007", "010", "007"]),
        (f"id\n{10**22}\n{10**22 + 1}\n", [str(10**22), str(10**22 + 1)]),
        (".\n-\n.\n", [".", "-", "."]),
        ("1.5,2.5,3.5\n", [1.5, 2.5, 3.5]),
        ('value\n1\n""\n\n2\nNA\n#DIV/0!\n3\n', [1, None, 2, None, None, 3]),
        ('state\nidle\nNA\n""\nidle\n', ["idle", "NA", None, "idle"]),
    ],
)
def test_the_only_column_of_data_needs_no_name(read, text, values):
    assert repr(np.asarray(read(text)).tolist()) == repr(values)


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        (CLEAN, {}, "2 columns.*'state', 'value'"),
        (CLEAN, {"column": "speed"}, "no column 'speed'.*'time', 'state', 'value'"),
        ("x,x\n1,2\n", {"column": "x"}, "2 columns named 'x'"),
        (CLEAN.replace("2024-01-13", "01/02/2024"), {"column": "value"}, "day or the month"),
        (CLEAN.replace("01-13 11", "13-45 11"), {"column": "value"}, "Row 3 .* among the times"),
        (CLEAN.replace("-2.25", "about 2"), {"column": "value"}, "Row 3 has 'about 2'"),
        ("value\nabout 1.5\n2.5\n3.5\n", {}, "Row 2 has 'about 1.5'"),
        ("value\n1\n2\n1\nERR\n", {}, "Row 5 has 'ERR'"),
        (("1," * 30_000 + "1\n") * 2, {}, "20,000 columns"),
        ("value\n1.5 °C\n2.5 °C\n", {}, "numbers with other characters"),
        ("t;x\n1;1,234\n2;5,678\n", {}, "comma could be a decimal mark"),
        ("t;x\n1;1.234\n2;5.678\n", {}, "point could be a decimal mark"),
        ("12,5\n13\n14,25\n", {}, "decimal marks or separators"),
        ("t,x\n1,1.5\n2,2,5\n3,1.5\n4,2.5\n", {}, "Row 3 has more cells"),
        (CLEAN.replace("café", '"café'), {"column": "value"}, "opens a quote"),
        (CLEAN.encode("cp1252"), {"column": "state"}, "encoding="),
        (CLEAN.encode("utf-16-le"), {"column": "state"}, "encoding="),
        (HEADER, {}, "no rows"),
        ("", {}, "empty"),
        ("t,x\n1,\n2,\n", {"column": "x"}, "All the values are missing"),
        (CLEAN, {"column": ["state", "value"]}, "'idle' among the numbers"),
        (CLEAN, {"format": "html"}, "The choices are"),
        (CLEAN, {"column": 1.5}, "Give a name"),
        (CLEAN, {"separator": ";;"}, "one character"),
        (CLEAN, {"encoding": "hex"}, "encoding= is 'hex'"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_doubt_and_damage_are_named(read, text, options, cause):
    with pytest.raises(ps.PfsaError, match=cause):
        read(text, **options)


def test_options_settle_doubt(read):
    dates = CLEAN.replace("2024-01-13", "01/02/2024")
    assert str(read(dates, column=2, day_first=True).times[0]).startswith("2024-02-01")
    assert str(read(dates, column=2, day_first=False).times[0]).startswith("2024-01-02")
    assert read(dates, column=2, time=False).times is None
    assert list(read("t;x\n1;1.234\n2;950\n", decimal=",")) == [1234, 950]
    assert list(read("12,5\n13\n", decimal=",")) == [12.5, 13]
    assert list(read("0\n1.5\n", header=True)) == [1.5]
    assert list(read("on\noff\nidle\n", header=False)) == ["on", "off", "idle"]
    assert list(read("x\n1\n2\nstop\n", kind="symbols")) == ["1", "2", "stop"]
    assert read("x\n1.0\n2.0\n", kind="symbols").values.dtype.kind == "i"
    assert read("x\n1\n2\n", kind="signal").is_signal
    assert len(read("a,b,c\na,c\nb\n", traces=True)) == 3
    for encoding in ("cp1252", "utf-16"):
        assert read(CLEAN.encode(encoding), column="state", encoding=encoding)[1] == "café"


def test_a_stray_byte_in_the_title_does_no_harm(read):
    assert list(read(b"Limit 26 \xb0C\n\nt,x\n1,1.5\n2,2.5\n")) == [1.5, 2.5]


def test_a_row_is_told_from_a_header_or_a_total(read):
    assert list(read("0,1\n0.5,0.25\n1.5,2.5\n", column=1)) == [0.25, 2.5]
    assert list(read("0,1\n1,2\n2,1\n", column=1)) == [1, 2, 1]
    assert len(read("step,case\nopen,1\nclose,1\nSum,2\n", case="case")) == 2


def test_codes_saved_with_a_decimal_point_stay_symbols(read):
    for text in ("t,x\n0,1.0\n1,\n2,6.0\n", "t;x\n0;1,00\n1;\n2;6,00\n", "1e+00\nnan\n6e+00\n"):
        assert repr(np.asarray(read(text)).tolist()) == "[1, None, 6]"
        assert read(text, kind="signal").is_signal
    assert read("x\n" + "1.0\n" * 20_000 + "1.5\n").is_signal
    assert read("x\n" + "".join(f"{i}.0\n" for i in range(65))).is_signal


@pytest.mark.parametrize("time", [None, "date", "time"])
def test_a_date_goes_with_its_time_of_day_whichever_is_named(read, time):
    text = (
        "case,event,date,time\n1,c,2024-01-14,08:00\n1,b,2024-01-13,17:00\n1,a,2024-01-13,09:00\n"
    )
    assert list(read(text, case="case", time=time)[0]) == ["a", "b", "c"]


@pytest.mark.parametrize("time", [None, "date"])
def test_a_duration_is_no_time_of_day(read, time):
    text = "case,event,date,duration\n1,a,2024-01-13,02:00\n1,b,2024-01-13,01:00\n"
    assert list(read(text, case="case", time=time)[0]) == ["a", "b"]


@pytest.mark.parametrize("size", range(200, 260, 7))
def test_columns_left_unread_hide_no_odd_row(read, monkeypatch, size):
    monkeypatch.setattr(files, "BLOCK", size * 4)
    rows = [f"{i},on,{i}.5,x\n" for i in range(900)]
    rows[500:500] = [",,,\n", "n,state,value,note\n", ",,,only a note\n"]
    text = "n,state,value,note\n" + "".join(rows)
    data = read(text + "Total,,9.5,\n", column="value", time=False)
    assert_array_equal(data, np.insert(np.arange(900) + 0.5, 500, np.nan))
    with pytest.raises(ps.PfsaError, match="Row 705 has more cells"):
        read(text.replace("700.5", "700,5"), column="value", time=False)


@pytest.mark.parametrize(
    "odd",
    [
        "",
        "\n,,\n",
        HEADER,
        "2024-01-01 08:20:00,7,NA\n",
        "2024-01-01 08:20:00,,\n",
        "2024-01-01 08:20:00,7.5,1 234.5\n",
        "2024-01-01T08:20,7,2\n",
        ",7,2\n",
    ],
)
@pytest.mark.parametrize("column", ["state", "value"])
def test_blocks_that_are_parsed_as_they_are_split_read_alike(read, monkeypatch, odd, column):
    rows = [f"2024-01-01 {i // 60:02}:{i % 60:02}:00,{i % 99},{i}.25\n" for i in range(700)]
    rows[500] = odd
    text = HEADER + "".join(rows) + "Total,,9\n"
    whole = read(text, column=column)
    monkeypatch.setattr(files, "BLOCK", 4000)
    data = read(text, column=column)
    assert repr(np.asarray(data).tolist()) == repr(np.asarray(whole).tolist())
    assert_array_equal(data.times, whole.times)
    assert data.notes == whole.notes


def test_a_fill_value_is_a_gap(read):
    assert_array_equal(read("x\n1.5\n-200\n-200.0\n2\n", fill=-200), [1.5, np.nan, np.nan, 2])
    assert list(read("x\n1\n-200\nerr\n2\n3\n", fill=[-200, "err"])) == [1, None, None, 2, 3]
    assert list(read("state\na\nNA\na\n", fill="NA")) == ["a", None, "a"]


def test_several_columns_are_channels(read):
    data = read("a,b,note\n1,2.5,x\n,4.5,y\n", column="*")
    assert_array_equal(data, [[1, 2.5], [np.nan, 4.5]])
    assert data.channels == ("a", "b")
    assert read("a,b\n1,2.5\n3,4.5\n", column=["b", "a"])[0].tolist() == [2.5, 1]


def series(seconds, values):
    return "t,x\n" + "".join(f"{t},{x}\n" for t, x in zip(seconds, values, strict=True))


def test_a_hole_in_a_named_time_column_is_a_gap(read):
    text = series([0, 1, 2, 3, 9, 10, 11, 12], "ababbaba")
    data = read(text, time="t")
    assert list(data) == [*"abab", None, *"baba"]
    assert data.times.tolist() == [0, 1, 2, 3, 4, 9, 10, 11, 12]
    assert ps.learn(data, "fixed", depth=1).machine.entropy_rate == 0
    assert "1 hole, the first after 3" in " ".join(data.notes)
    assert len(read(text)) == 8
    assert "1 hole" in " ".join(read(text).notes)
    assert np.isnan(read(series([0, 1, 2, 9, 10], [0.5] * 5), time="t")[3])


@pytest.mark.parametrize("form", ["%Y%m%d", "%Y%m%d%H%M", "%Y%m%d%H%M%S"])
def test_dates_written_as_numbers_leave_no_hole_between_months(read, tmp_path, form):
    days = np.datetime64("2024-01-29T00:00") + np.arange(6) * 1440
    stamps = [int(day.strftime(form)) for day in days.tolist()]
    assert_array_equal(read(series(stamps, [0.5] * 6), time="t").times, days)
    pl.DataFrame({"t": stamps, "x": 0.5}).write_parquet(path := tmp_path / "x.parquet")
    assert_array_equal(ps.read(path, time="t").times, days)


def test_times_of_day_do_not_mix_the_days(read):
    hours = range(0, 96, 6)
    assert list(read(series([f"{h % 24}:00" for h in hours], hours), time="t")) == list(hours)


def test_irregular_times_make_no_gaps(read):
    seconds = np.cumsum(np.random.default_rng(0).exponential(size=50))
    assert len(read(series(seconds, [0.5] * 50), time="t")) == 50


def test_ties_and_reversals_are_reported(read):
    data = read(series([0, 1, 1, 2, 3, 2, 3, 4], range(8)), time="t")
    assert list(data) == list(range(8))
    assert "1 row tied" in data.notes[1]
    assert "runs back 1 time" in data.notes[2]


def test_rows_out_of_order_are_put_in_order(read):
    newest_first = HEADER + "".join(reversed(ROWS.splitlines(keepends=True)))
    assert list(read(newest_first, column="value")) == [1234.5, -2.25, 3]
    shuffled = np.random.default_rng(0).permutation(30)
    assert list(read(series(shuffled, shuffled), time="t")) == list(range(30))


EVENTS = """Case ID;Activity;When;Who
NA;pay;2024-01-02;x
007;open;2024-01-01;y
NA;open;2024-01-01;x
7;open;2024-01-05;x
#12;open;2024-01-05;y
NA;close;2024-01-02;y
"""


def test_events_are_grouped_by_case_and_ordered_by_time(read):
    log = read(EVENTS, case="case id")
    assert log.traces
    assert log.case_ids == ("NA", "007", "7", "#12")
    assert [list(trace) for trace in log] == [["open", "pay", "close"], *[["open"]] * 3]
    assert "ran back 1 time" in log.notes[1]
    assert "1 event tied" in log.notes[2]
    assert list(read(EVENTS, case=0, time=False)[0]) == ["pay", "open", "close"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (EVENTS.replace("007;", ";"), "row 3 has no 'Case ID'"),
        (EVENTS.replace("open;2024-01-01;y", "open;;y"), "row 3 has no 'When'"),
        (EVENTS.replace(";x", ";2024-02-01").replace(";y", ";2024-02-02"), "'When', 'Who'"),
        (EVENTS.replace("Activity", "Step"), "'Step', 'Who'"),
    ],
)
def test_doubtful_events_are_named(read, text, cause):
    with pytest.raises(ps.PfsaError, match=cause):
        read(text, case="Case ID")


def test_symbols_that_look_alike_are_reported(read):
    assert "'idle', 'IDLE' as different" in read("state\nidle\nIDLE\nidle\n").notes[-1]


@pytest.mark.parametrize("seed", range(6))
def test_what_the_csv_module_writes_comes_back_through_small_blocks(read, monkeypatch, seed):
    monkeypatch.setattr(files, "BLOCK", 1500)
    monkeypatch.setattr(spool, "HELD", 100)
    rng = np.random.default_rng(seed)
    words = rng.choice(["a,b", 'say "x"', "two\nlines", "a;b", "NA", "#7", "é"], 300).tolist()
    numbers = [*range(150), *(rng.normal(size=150) * 10.0 ** rng.integers(-9, 9, 150)).tolist()]
    numbers[40] = numbers[200] = None
    times = np.datetime64("2024-01-01T00:00:00") + np.arange(300) * 7200
    stamps = [t.strftime(["%m/%d/%Y %H:%M", "%Y-%m-%dT%H:%M"][seed % 2]) for t in times.tolist()]
    text = io.StringIO()
    rows = zip(stamps, numbers, words, strict=True)
    csv.writer(text, delimiter=",;\t"[seed % 3]).writerows([("time", "number", "word"), *rows])
    assert list(read(text.getvalue(), column="word")) == words
    data = read(text.getvalue(), column="number")
    assert_array_equal(data, np.array(numbers, float))
    assert_array_equal(data.times, times)


def test_a_large_column_is_not_held_in_memory(read, monkeypatch):
    monkeypatch.setattr(files, "BLOCK", 5000)
    monkeypatch.setattr(spool, "HELD", 1000)
    monkeypatch.setattr("pfsastore.arrays._IN_MEMORY", 1000)
    symbols = np.random.default_rng(0).integers(4, size=9000)
    data = read(series(range(9000), symbols))
    assert_array_equal(data, symbols)
    assert data.values.itemsize == 1
    assert isinstance(data.values.base, np.memmap)
    assert isinstance(data.times.base, np.memmap)


def test_a_spool_widens_what_it_has_written(monkeypatch):
    monkeypatch.setattr(spool, "HELD", 10)
    pieces = [np.arange(20, dtype=np.int8), np.array([300]), np.empty(0), np.array([0.5])]
    growing = spool.Spool()
    for piece in pieces:
        growing.add(piece)
    assert_array_equal(growing.array(), np.concatenate(pieces), strict=True)


def test_a_packed_file_and_standard_input(read, monkeypatch):
    assert read(gzip.compress(CLEAN.encode()), "data.CSV.gz", column="value")[0] == 1234.5
    with pytest.raises(ps.PfsaError, match="gzip"):
        read(gzip.compress(CLEAN.encode())[:-9], "data.csv.gz")
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(CLEAN.encode())))
    data = ps.read("-", "value")
    assert (data[0], data.source) == (1234.5, "standard input")


def test_a_workbook_keeps_every_digit(tmp_path):
    book = pytest.importorskip("openpyxl").Workbook()
    book.active.append(["Read me"])
    sheet, values = book.create_sheet("Data"), [1.234567890123456e-12, 2.125, None, 4]
    for row in (["Pump 7"], [], ["Time", "Flow"], [None, "l/s"]):
        sheet.append(row)
    for hour, value in enumerate(values):
        sheet.append([dt.datetime(2024, 1, 2, hour), value])
    sheet.append(["Total", 6.125])
    book.save(path := tmp_path / "book.xlsx")
    for data in (ps.read(path, "flow"), ps.read(path, sheet="data")):
        assert_array_equal(data, np.array(values, float))
        assert_array_equal(data.times, np.datetime64("2024-01-02T00") + np.arange(4))
    with pytest.raises(ps.PfsaError, match="'Sheet', 'Data'"):
        ps.read(path)


def test_parquet_keeps_its_types(tmp_path):
    n, start = 1500, dt.datetime(2024, 1, 1, tzinfo=dt.UTC)
    frame = pl.DataFrame(
        {
            "at": [start + dt.timedelta(seconds=i) for i in range(n)],
            "case": np.arange(n) % 3,
            "level": [1.0, None, 2.0] * 500,
            "code": [1, None, 2] * 500,
            "text": ["1", None, "2"] * 500,
            "on": [True, None, False] * 500,
            "list": [[1]] * n,
        }
    )
    frame.write_parquet(path := tmp_path / "[1].parquet")
    assert_array_equal(ps.read(path, "level"), frame["level"].to_numpy())
    for name in ("code", "text", "on"):
        assert repr(np.asarray(ps.read(path, name)).tolist()) == repr(frame[name].to_list())
    assert ps.read(path, "code").times[-1] == np.datetime64("2024-01-01T00:24:59")
    assert ps.read(path, "text", case="case").case_ids == ("0", "1", "2")
    with pytest.raises(ps.PfsaError, match="of type List"):
        ps.read(path, "list")


def test_short_names_are_a_header_and_no_units(read):
    assert read("Station,North\nx,y\n0.5,1.5\n0.7,1.25\n", column="*").channels == ("x", "y")


def test_a_flawed_value_is_no_header(read):
    with pytest.raises(ps.PfsaError, match="Row 4 has 'OVERLOAD'"):
        read("x\n1\n2\nOVERLOAD\n2\n3\n4\n")


def test_a_second_table_is_named(read):
    with pytest.raises(ps.PfsaError, match="second table starts in row 6"):
        read(CLEAN + "\n" + CLEAN.replace("\n", ",1\n").replace("value,1", "value,pH"), column=2)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_a_byte_order_mark_names_the_encoding(read, encoding):
    assert read(("\ufeff" + CLEAN).encode(encoding), column="state")[1] == "café"


def test_a_name_in_another_encoding_is_blamed_on_that(read):
    with pytest.raises(ps.PfsaError, match="another encoding"):
        read("t,Temp °C\n1,0.5\n".encode("cp1252"), column="Temp °C")


@pytest.mark.parametrize(
    ("cells", "options", "values"),
    [
        ([1.1, 1.2, "end"], {"kind": "symbols"}, ["1.1", "1.2", "end"]),
        (["a", -99.9, "b", "a"], {"fill": -99.9}, ["a", None, "b", "a"]),
        ([1.234, 2.5], {"decimal": ","}, [1.234, 2.5]),
        ([1.234, "2,5"], {}, [1.234, 2.5]),
        ([1, "#N/A", 3], {}, [1, None, 3]),
        ([True, False, True], {}, [True, False, True]),
    ],
)
def test_workbook_cells_keep_their_types(tmp_path, cells, options, values):
    book = pytest.importorskip("openpyxl").Workbook()
    for cell in ["value", *cells]:
        book.active.append([cell])
    book.save(path := tmp_path / "book.xlsx")
    assert repr(np.asarray(ps.read(path, **options)).tolist()) == repr(values)


def test_a_merged_cell_holds_for_each_of_its_rows(tmp_path):
    book = pytest.importorskip("openpyxl").Workbook()
    for row in ([], [None, "n", "state"], [None, 1, "idle"], [None, 2], [None, 3, "run"]):
        book.active.append(row)
    book.active.merge_cells("C3:C4")
    book.save(path := tmp_path / "book.xlsx")
    assert list(ps.read(path, "state")) == ["idle", "idle", "run"]


def test_commented_names_above_commented_units(read):
    text = "#hh WDIR WSPD\n#hr degT m/s\n1 120 0.5\n2 130 1.5\n"
    assert list(read(text, "buoy.txt", column="WSPD")) == [0.5, 1.5]


def test_stray_bytes_matter_only_in_what_is_taken(read):
    text = "case,activity,who\n1,open,Zoë\n1,close,Zoé\n".encode("cp1252")
    assert list(read(text, case="case")[0]) == ["open", "close"]
    for options in ({"case": "who"}, {"column": "who"}):
        with pytest.raises(ps.PfsaError, match="another encoding"):
            read(text, **options)
