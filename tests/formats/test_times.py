import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import pfsastore as ps

FORMS = [
    "%Y-%m-%dT%H:%M:%S.%f",
    "%Y-%m-%d %H:%M:%S+00:00",
    "%Y/%m/%d %H:%M:%S UTC",
    "%d.%m.%Y %H.%M.%S",
    "%d.%m.%y %H:%M:%S",
    "%m/%d/%Y %I:%M:%S %p",
    "%d-%b-%y %H:%M:%S",
    "%B %d, %Y %H:%M:%S",
    "%a %b %d %H:%M:%S %Y",
    "%a, %d %b %Y %H:%M:%S GMT",
    "[%d/%b/%Y:%H:%M:%S +0000]",
    "%Y%m%dT%H%M%S",
    "%Y%m%d%H%M%S",
    "%Y-%m-%d;%H:%M:%S",
    "%y%m%d;%H%M%S",
    "%Y;%m;%d;%H;%M;%S",
]
NAMES = {0: "time", 1: "date;time", 5: "year;month;day;hour;minute;second"}


def log(*times, names="time"):
    """A case whose events are called a, b, c... in the file's order."""
    rows = (f"1;{chr(97 + i)};{time}\n" for i, time in enumerate(times))
    return f"case;activity;{names}\n" + "".join(rows)


@pytest.mark.parametrize("form", FORMS)
def test_what_strftime_writes_orders_the_events(read, form):
    seconds = np.random.default_rng(0).choice(90 * 86_400, 25, replace=False)
    times = np.datetime64("2023-12-01T00:00:00") + seconds
    text = log(*(time.strftime(form) for time in times.tolist()), names=NAMES[form.count(";")])
    data = read(text, case="case")
    assert_array_equal(data.times, np.sort(times))
    assert list(data[0]) == [chr(97 + i) for i in np.argsort(times)]


@pytest.mark.parametrize(
    ("times", "order"),
    [
        (("2024-10-27 02:10:00 CET", "2024-10-27 02:40:00 CEST"), "ba"),
        (("Tue May 14 2024 09:30:00 GMT+0000", "Tue May 14 2024 11:00:00 GMT+0200 (CEST)"), "ba"),
        (("2024-05-14 11:00 IST", "2024-05-14 09:00 IST"), "ba"),
        (("2024-05-14 09:00:00.000000900", "2024-05-14 09:00:00.000000100"), "ba"),
        (("2024-10-27 01:50", "2024-10-27 02:40", "2024-10-27 02:10", "2024-10-27 03:10"), "abcd"),
        (("5/14/2024 12:30 p.m.", "5/14/2024 1:10\u202fPM", "5/14/2024 12:40 a.m."), "cab"),
        (("30-12-2010:11.02", "30-12-2010:10.06"), "ba"),
        (("2024-05-14 11:00 Europe/Berlin", "2024-05-14 09:00 Europe/Berlin"), "ba"),
        (("9999-12-31 00:00:00", "2024-05-14 09:00:00.000000100"), "ba"),
        (("2024-11-03 01:40", "2024-11-03 01:10"), "ab"),
        (("2024-10-20 02:40", "2024-10-20 02:10"), "ba"),
        (("2024-10-27 02:40Z", "2024-10-27 02:10Z"), "ba"),
        (("01.02.2024 09:00", "03.02.2024 09:00", "02.02.2024 09:00"), "acb"),
    ],
)
def test_the_order_of_events(read, times, order):
    assert "".join(read(log(*times), case="case")[0]) == order


@pytest.mark.parametrize(
    ("times", "cause"),
    [
        (("01.12.2024 09:00", "02.03.2024 09:00"), "day_first=True or day_first=False"),
        (("23.05.06 09:00", "23.05.07 09:00"), "year_first=True"),
        (("22:10", "06:00"), "no date or no year"),
        (("Dec 31 22:10:00", "Jan  1 06:00:00"), "no date or no year"),
        (("2024-05-14 11:00 IST", "2024-05-14 09:00 SGT"), "Row 3"),
        (("2024-05-14 11:00 Europe/Berlin", "2024-05-14 09:00 Asia/Tokyo"), "Row 3"),
        (("2024-05-14 11:00", "2024-05-14 25:00"), "Row 3"),
        (("14 mai 2024 11h00", "14 mai 2024 9h00"), "not understood as a time.*time=False"),
    ],
)
def test_events_are_not_ordered_by_a_doubtful_time(read, times, cause):
    with pytest.raises(ps.PfsaError, match=cause):
        read(log(*times), case="case")
    assert list(read(log(*times), case="case", time=False)[0]) == ["a", "b"]


@pytest.mark.parametrize(
    ("options", "day"),
    [
        ({"day_first": True}, "2007-06-05"),
        ({"day_first": False}, "2007-05-06"),
        ({"year_first": True}, "2005-06-07"),
    ],
)
@pytest.mark.parametrize("mark", "./-")
def test_a_given_order_of_the_date_wins(read, options, day, mark):
    data = read(log("05.06.07 09:00".replace(".", mark)), case="case", **options)
    assert data.times[0] == np.datetime64(f"{day}T09:00")


def test_a_date_without_a_year_over_several_columns(read):
    text = log("May;3;22:10:00", "May;4;06:00:00", "May;5;01:30:00", names="Month;Date;Time")
    data = read(text, case="case")
    assert list(data[0]) == ["a", "b", "c"]
    assert np.diff(data.times).tolist() == [dt.timedelta(minutes=m) for m in (470, 1170)]


def test_the_standard_name_of_the_time_settles_a_choice(read):
    text = log("2024-06-01;2024-05-15", "2024-06-02;2024-05-14", names="due;time:timestamp")
    assert list(read(text, case="case")[0]) == ["b", "a"]


def test_no_likely_time_is_passed_over(read):
    with pytest.raises(ps.PfsaError, match="'Zeit' is not understood"):
        read(log("14.05.2024 11:00 Uhr", "14.05.2024 09:00 Uhr", names="Zeit"), case="case")
    with pytest.raises(ps.PfsaError, match="2 columns that could order"):
        read(log("2024-05-14;0.75", "2024-05-14;0.25", names="date;time"), case="case")
    assert list(read(log(1715677300, 1715677200, names="created_at"), case=0)[0]) == ["b", "a"]
    assert list(read("time,x\n00:01.5,1.5\n00:02.0,2.5\n", column="x")) == [1.5, 2.5]


def test_a_cell_after_a_time_is_no_part_of_it(read):
    assert list(read("time;x\n29.01.24 22:00;a\n30.01.24 22:00;p\n", "x.txt")) == ["a", "p"]


def test_typed_nanoseconds_order_events(tmp_path):
    times = np.datetime64("2024-05-14", "ns") + np.array([900, 100])
    columns = {"case": [1, 1], "activity": ["b", "a"], "time": times}
    pl.DataFrame(columns).write_parquet(path := tmp_path / "x.parquet")
    for source in (path, pd.DataFrame(columns)):
        assert list(ps.read(source, case="case")[0]) == ["a", "b"]


def test_days_in_reverse_are_sorted_by_a_named_time(read):
    hours = [24 * day + hour for day in (2, 1, 0) for hour in range(24)]
    rows = (f"{np.datetime64('2024-05-14T00:00') + 60 * hour},{hour}.5\n" for hour in hours)
    assert_array_equal(read("time,load\n" + "".join(rows), time="time"), np.arange(72) + 0.5)


def test_a_series_says_that_its_times_were_not_understood(read):
    assert "not understood" in read("time,x\n9h00 le 3,0.5\n9h10 le 3,1.5\n", column="x").notes[1]


def test_dates_without_a_year_order_events_unless_a_year_could_have_turned(read):
    assert list(read(log("May  4 09:00:00", "May  3 10:00:00"), case="case")[0]) == ["b", "a"]


def test_elapsed_times_do_not_start_again():
    frame = pd.DataFrame({"case": 1, "activity": ["b", "a"], "time": pd.to_timedelta([50, 1], "h")})
    assert list(ps.read(frame, case="case")[0]) == ["a", "b"]
