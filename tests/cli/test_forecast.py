from pathlib import Path

import numpy as np
import pytest

import pfsastore as ps
from tests.signals import triangle


def test_forecast_prints_the_models_probabilities(cli, pump):
    expected = pump.model.forecast(Path("pump.txt").read_text(), 3)
    found = cli("forecast", "pump", "pump.txt", "--horizon", 3, "--json").json
    assert (found["alphabet"], found["probabilities"]) == (["a", "b", "c"], expected.tolist())
    assert found["values"] is None
    lines = cli("forecast", "pump", "pump.txt", "--horizon", 3).out.splitlines()
    assert lines[0].split() == ["step", "likeliest", "P('a')", "P('b')", "P('c')"]
    assert lines[3].split()[2:] == [f"{p:.4f}" for p in expected[2]]
    assert lines[4].startswith("The stay in")


def test_backtest_shows_persistence(cli, pump):
    expected = pump.model.backtest(Path("pump.txt").read_text(), 30)
    options = "forecast", "pump", "pump.txt", "--horizon", 30, "--backtest"
    found = cli(*options, "--json").json
    assert found["accuracy"] == expected.accuracy.tolist()
    assert found["persistence"] == expected.persistence.tolist()
    rows = [line.split() for line in cli(*options).out.splitlines()[1:]]
    assert [row[0] for row in rows] == ["1", "2", "5", "10", "20", "30"]
    assert rows[-1][3] == f"{expected.accuracy.mean():.4f}"


def test_paths(cli, pump):
    expected = pump.model.sample_paths(Path("pump.txt").read_text(), 10, 4, seed=3).tolist()
    options = "forecast", "pump", "pump.txt", "--paths", 4, "--seed", 3
    assert cli(*options, "--json").json["paths"] == expected
    assert [line.split() for line in cli(*options).out.splitlines()] == expected
    assert "do not go together" in cli(*options, "--backtest", code=1).err


def test_a_signal_is_forecast_in_its_units(cli):
    Path("x.txt").write_text("1.5\n7.0\n-2.0\n4.0\n" * 50)
    cli("learn", "x.txt", "--name", "x")
    values = cli("forecast", "x", "x.txt", "--horizon", 2, "--json").json["values"]
    assert values["mean"] == pytest.approx([1.5, 7])
    assert cli("forecast", "x", "x.txt").out.split()[6:9] == ["mean", "low", "high"]


def test_a_stay_without_end_is_still_json(cli, store):
    Path("a.txt").write_text("a" * 20)
    store.save("a", ps.learn("a" * 20))
    assert cli("forecast", "a", "a.txt", "--json").json["next_change"]["median"] is None


@pytest.mark.parametrize(
    ("options", "symbolizer"),
    [
        ("-k 3", ps.Quantile(3)),
        ("--symbolizer uniform", ps.Uniform(4)),
        ("--edges -0.5,0.25", ps.Edges([-0.5, 0.25])),
        ("--segment 5 -k 3", ps.Sax(3, 5)),
        ("--wavelet db2 --scales 2,4", ps.Wavelet(4, "db2", [2, 4])),
        ("--symbolizer sfnn --dimension 3", ps.Sfnn(2, 3)),
        ("--window 10 -k 2 --no-normalize --seed 4", ps.GmmWindows(2, 10, normalize=False, seed=4)),
        ("-k 2 --method runs", ps.GmmWindows(2)),
    ],
)
def test_learn_stores_the_symbolizer_that_was_asked_for(cli, store, options, symbolizer):
    signal = triangle(600, period=30)[0]
    np.savetxt("x.txt", signal)
    cli("learn", "x.txt", "--name", "x", *options.split())
    loaded = store.load("x").symbolizer
    assert repr(loaded) == repr(symbolizer)
    assert np.array_equal(loaded.transform(signal), symbolizer.fit(signal).transform(signal))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--symbolizer sax --window 5", "option of the gmm symbolizer"),
        ("--symbolizer edges", "Give --edges"),
        ("--edges 1;2", "commas"),
    ],
)
def test_symbolizer_options_that_do_not_fit(cli, options, message):
    Path("x.txt").write_text("0.5\n0.7\n" * 9)
    assert message in cli("learn", "x.txt", "--name", "x", *options.split(), code=1).err


@pytest.mark.parametrize(("option", "hint"), [("--symbolizer", "quantile"), ("--window", "25,100")])
def test_a_mistyped_symbolizer_option_is_a_usage_error(cli, option, hint):
    assert hint in cli("learn", "x.txt", "--name", "x", option, "filtered", code=2).err


def test_classes_are_listed_drawn_and_added(cli, store):
    signal = triangle(3000)[0]
    np.save("x.npy", signal)
    np.save("new.npy", np.append(signal, np.sin(np.arange(600) * 1.3)))
    cli("learn", "x.npy", "--name", "x", "--method", "dwell", "-k", 2, "--window", "10,40")
    expected = store.load("x").symbolizer.distinctness()
    assert cli("classes", "x", "--json").json == [row._asdict() for row in expected]
    cli("plot", "distinctness", "x", "x.npy", "-o", "x.png")
    cli("update", "x", "new.npy", "--new-classes")
    assert len(cli("classes", "x", "--json").json) > 2
