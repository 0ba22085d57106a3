import inspect
import io
from pathlib import Path

import numpy as np
import pytest

import pfsastore as ps
from pfsastore.cli.options.reading import Reading

TABLE = "when;state;level\n" + "".join(
    f"01/02/2024 10:{minute:02};{'ab'[minute % 2]};{minute % 3},5\n" for minute in range(60)
)


@pytest.mark.parametrize(
    ("options", "hint"),
    [
        ((), "Choose with --column from 'state', 'level'"),
        (("-c", "level"), "Give --day-first or --month-first."),
        (("-c", "level", "--decimal", "."), "--fill, or give --kind symbols"),
    ],
)
def test_hints_name_flags(cli, options, hint):
    Path("x.csv").write_text(TABLE)
    assert hint in " ".join(cli("learn", "x.csv", "--name", "x", *options, code=1).err.split())


def test_every_option_of_read_has_a_flag():
    flags = {parameter.name for parameter in Reading.declared} - {"no_time", "no_by"}
    assert flags == set(inspect.signature(ps.read).parameters) - {"path", "traces", "like"}


def test_the_number_of_symbols_sizes_the_default_symbolizer_of_several_channels(cli):
    np.save("two.npy", np.random.default_rng(0).normal(size=(300, 2)))
    cli("learn", "two.npy", "-k", "3", "--name", "two")
    with ps.open("pfsastore.db") as store:
        assert len(store.load("two").machine.alphabet) == 3


def test_learn_says_what_it_read_and_score_reads_standard_input(cli, monkeypatch):
    Path("x.csv").write_text(TABLE)
    learnt = cli("learn", "x.csv", "-c", "STATE", "--day-first", "--name", "pump")
    assert "Took column 'state'; times from 'when'." in learnt.out + learnt.err
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"abab\n")))
    with ps.open("pfsastore.db") as store:
        assert cli("score", "pump", "-", "--json").json["log_loss"] == store.load("pump").log_loss(
            "abab"
        )
